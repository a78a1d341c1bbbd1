"""Runs the release build of latentfem, for the benchmarks."""

import functools
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROBLEMS = ROOT / "crates/latentfem/src/examples/problems"


@functools.cache
def executable() -> Path:
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target/release/latentfem"


def latentfem(*arguments: object, out: Path, settings: tuple[str, ...] = ()) -> dict[str, Any]:
    """The run's summary, with the process's peak `megabytes`, `wall` and `cpu` seconds."""
    command = [executable(), *arguments, "--out", out, "--force", "--quiet"]
    command += [f"--set={setting}" for setting in settings]
    began = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {process.args!r}")
    spent = {"megabytes": usage.ru_maxrss * 1024 / 1e6, "wall": time.perf_counter() - began}
    spent["cpu"] = usage.ru_utime + usage.ru_stime
    return {**json.loads((out / "summary.json").read_text()), **spent}
