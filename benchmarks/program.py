"""Builds and runs the programs that are measured: ours, and the peers' scripts."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from arrays import Array

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PROBLEMS = ROOT / "crates/latentfem/src/examples/problems"
LONGEST_RUN = 1800
Case = TypeVar("Case")
Result = TypeVar("Result")


class Failed(Exception):
    """A program ended with an error."""


class TooSlow(Failed):
    """A program was stopped at its time limit."""


@dataclass
class Process:
    wall: float
    cpu: float
    megabytes: float
    printed: str

    def json(self) -> Any:
        return json.loads(self.printed.strip().splitlines()[-1])


@dataclass
class Run(Process):
    folder: Path
    threads: int
    summary: dict[str, Any]

    def fields(self) -> dict[str, Array]:
        with np.load(self.folder / "fields.npz") as file:
            return dict(file)

    def warnings(self, code: str) -> list[str]:
        return [own["message"] for own in self.summary["warnings"] if own["code"] == code]

    def interval(self, name: str) -> Array:
        """The estimate, and the low and high ends."""
        found = self.summary["parameters"][name]
        return np.array([found[key] for key in ("estimate", "low", "high")], float)


@functools.cache
def built(name: str) -> Path:
    """The command, or a Rust example or bench. One in $LATENTFEM_PROGRAMS is taken as it is."""
    ready = os.environ.get("LATENTFEM_PROGRAMS")
    return Path(ready, name) if ready and Path(ready, name).exists() else build()[name]


@functools.cache
def build() -> dict[str, Path]:
    # The whole workspace with its examples has the features of test.sh, and so shares its build.
    command = "cargo build --release --workspace --bins --examples --bench training"
    flags = ["--message-format=json-render-diagnostics"]
    messages = map(
        json.loads, subprocess.check_output(command.split() + flags, cwd=ROOT).splitlines()
    )
    return {
        own["target"]["name"]: Path(own["executable"]) for own in messages if own.get("executable")
    }


def run(
    *command: object, limit: int = LONGEST_RUN, environment: Mapping[str, str] = os.environ
) -> Process:
    words = [str(word) for word in command]
    meter = [sys.executable, "-IS", str(HERE / "meter.py"), str(limit)]
    done = subprocess.run(meter + words, env=environment, capture_output=True, text=True)
    printed, _, last = done.stdout.rstrip().rpartition("\n")
    status, wall, cpu, peak = (
        (done.returncode, 0, 0, 0) if done.returncode else map(float, last.split())
    )
    if status:
        kind = TooSlow if wall >= limit else Failed
        raise kind(f"{' '.join(words):.400} ended with {status:.0f}:\n{done.stderr[-2000:]}")
    return Process(wall, cpu, peak / 1e6, printed)


def latentfem(
    *arguments: object,
    out: Path,
    settings: Iterable[str] = (),
    threads: int = 2,
    limit: int = LONGEST_RUN,
) -> Run:
    options = ["--out", out, "--force", "--quiet", f"--threads={threads}"]
    process = run(
        built("latentfem"), *arguments, *options, *(f"--set={own}" for own in settings), limit=limit
    )
    return Run(
        **vars(process),
        folder=out,
        threads=threads,
        summary=json.loads((out / "summary.json").read_text("utf-8")),
    )


def peer(script: str, *arguments: object, python: str = sys.executable) -> Any:
    """The JSON that a baseline's script prints."""
    # In its favour, BLAS picks its own kernels and freed memory is kept for the next call.
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")
    }
    environment |= {f"MALLOC_{name}_THRESHOLD_": str(2**34) for name in ("MMAP", "TRIM")}
    return run(python, HERE / script, *arguments, environment=environment).json()


def two_at_a_time(work: Callable[[Case], Result], cases: Iterable[Case]) -> Iterator[Result]:
    """For runs on one thread whose time has no target."""
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(work, cases)
