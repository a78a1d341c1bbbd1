"""One command with all that it needs, which can be sent to another process."""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypedDict

from . import _native
from ._data import Given, given, tables
from ._errors import InputError

PathLike = str | os.PathLike[str]
Problem = PathLike | Mapping[str, Any]
Time = float | str | date
# A run's files, or its folder.
Earlier = dict[str, bytes] | str
Listener = Callable[[str, float | None, str], object]


class Options(TypedDict, total=False):
    set: Mapping[str, Any]
    seed: int
    draws: int
    threads: int | None
    device: Literal["auto", "cpu", "gpu"]
    out: PathLike | None
    force: bool
    progress: bool | Listener


@dataclass(frozen=True)
class Statement:
    text: str
    name: str
    folder: str
    settings: list[str]
    data: list[tuple[str | None, Given]]

    @classmethod
    def of(cls, problem: Problem, data: Any, settings: Mapping[str, Any]) -> "Statement":
        name, folder = "problem", os.getcwd()
        if isinstance(problem, Mapping):
            text = _native.to_toml(_json(problem), True)
        elif isinstance(problem, str) and _is_text(problem):
            text = problem
        else:
            name = os.fspath(problem)
            text, folder = _native.read_text(name), os.path.dirname(os.path.abspath(name))
        values = {key: _native.to_toml(_json(value), False) for key, value in settings.items()}
        return cls(
            text,
            name,
            folder,
            [f"{key}={value}" for key, value in values.items()],
            [(table, given(source)) for table, source in tables(data).items()],
        )


def _is_text(problem: str) -> bool:
    return (
        not problem or "\n" in problem or ("=" in problem and not problem.lower().endswith(".toml"))
    )


def _json(value: object) -> str:
    def plain(own: Any) -> object:
        if isinstance(own, Mapping):
            return dict(own)
        if isinstance(own, range):
            return list(own)
        if isinstance(own, os.PathLike):
            return os.path.abspath(own)
        if hasattr(own, "tolist"):
            return own.tolist()
        raise InputError(
            f"a problem cannot hold a {type(own).__name__}; give numbers, lists or text"
        )

    return json.dumps(value, default=plain)


@dataclass(frozen=True)
class Job:
    command: str
    statement: Statement
    run: Earlier | None
    until: str | None
    seed: int
    draws: int
    threads: int | None
    device: str
    out: str | None
    force: bool
    progress: bool | Listener

    @classmethod
    def of(
        cls,
        command: str,
        problem: Problem,
        data: Any,
        options: Options,
        run: Earlier | None = None,
        until: Time | None = None,
    ) -> "Job":
        known = Options.__annotations__
        for name in options.keys() - known:
            raise TypeError(f"there is no option `{name}`; choose from {', '.join(known)}")
        seed, draws = options.get("seed", 0), options.get("draws", 0)
        threads, out = options.get("threads"), options.get("out")
        counts = {
            "seed": (seed, 0),
            "draws": (draws, 0),
            "threads": (1 if threads is None else threads, 1),
        }
        for name, (count, least) in counts.items():
            if not (isinstance(count, Integral) and count >= least):
                raise InputError(f"{name} is {count!r}; give a whole number, {least} or more")
        return cls(
            command,
            Statement.of(problem, data, options.get("set", {})),
            run,
            None if until is None else str(until),
            seed,
            draws,
            threads,
            options.get("device", "auto"),
            None if out is None else os.path.abspath(out),
            options.get("force", False),
            options.get("progress", True),
        )

    def perform(self) -> dict[str, bytes]:
        """The run's files."""
        statement = self.statement
        key = repr((statement.text, statement.name, statement.settings, self.seed))
        checkpoint = Path(_checkpoints().name, hashlib.sha256(key.encode()).hexdigest())
        if callable(self.progress):
            return _native.perform(self, checkpoint, False, self.progress)
        if not (self.progress and "ipykernel" in sys.modules and _in_notebook()):
            return _native.perform(self, checkpoint, bool(self.progress), None)
        from ._notebook import progress_line

        with progress_line() as listener:
            return _native.perform(self, checkpoint, False, listener)


def _in_notebook() -> bool:
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@cache
def _checkpoints() -> "tempfile.TemporaryDirectory[str]":
    """For fits that have no `out`, for as long as the interpreter runs."""
    return tempfile.TemporaryDirectory(prefix="latentfem-")
