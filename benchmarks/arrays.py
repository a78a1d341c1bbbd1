"""Scores of an estimate against the truth, and tables for the program to read."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def error(estimate: Array, truth: Array) -> float:
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def coverage(mean: Array, sd: Array, truth: Array) -> float:
    return float(np.mean(np.abs(mean - truth) <= 1.96 * sd))


def holds(interval: Array, truth: float) -> bool:
    """Of an estimate with its low and high ends."""
    return bool(interval[1] <= truth <= interval[2])


def write_table(path: Path, header: str, *columns: Any, form: str = "%.9g") -> None:
    """A column may be a matrix of several. NaN is a missing reading."""
    np.savetxt(path, np.column_stack(columns), form, ",", header=header, comments="")


def numbered(stem: str, count: int) -> str:
    return ",".join(f"{stem}{index}" for index in range(count))
