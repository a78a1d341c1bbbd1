"""Runs the release build of latentfem, for the benchmarks."""

import argparse
import functools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROBLEMS = ROOT / "crates/latentfem/src/examples/problems"


@functools.cache
def executable(features: str = "") -> Path:
    command = ["cargo", "build", "--release", "--quiet", f"--features={features}"]
    subprocess.run(command, cwd=ROOT, check=True)
    return ROOT / "target/release/latentfem"


def latentfem(
    *arguments: object, out: Path, settings: tuple[str, ...] = (), features: str = ""
) -> dict[str, Any]:
    """The run's summary, with the process's peak `megabytes`, `wall` and `cpu` seconds."""
    command = [executable(features), *arguments, "--out", out, "--force", "--quiet"]
    command += [f"--set={setting}" for setting in settings]
    began = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {process.args!r}")
    spent = {"megabytes": usage.ru_maxrss * 1024 / 1e6, "wall": time.perf_counter() - began}
    spent["cpu"] = usage.ru_utime + usage.ru_stime
    return {**json.loads((out / "summary.json").read_text()), **spent}


def run_on_folders(description: str | None, *studies: Callable[[Path, Path], None]) -> None:
    """Runs each study whose name is given as an option, on that folder and a scratch one."""
    parser = argparse.ArgumentParser(description=description)
    for study in studies:
        parser.add_argument(f"--{study.__name__}", type=Path)
    sources = vars(parser.parse_args())
    for study in studies:
        if sources[study.__name__]:
            with tempfile.TemporaryDirectory() as folder:
                study(sources[study.__name__], Path(folder))
