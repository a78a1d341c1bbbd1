"""One round of the published adversarial recipe, beside a JAX program for the same work.

The baseline is a script that prints {"ms_per_iteration": ...} for Burgers' equation, with 10,000
collocation points, 150 data points and networks of 4 x 50.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from program import PROBLEMS, latentfem


def ours(*arguments: object, rounds: int, threads: int) -> float:
    settings = ("optimiser=adam", f"iterations={rounds}", "samples=2")
    with tempfile.TemporaryDirectory() as folder:
        summary = latentfem(
            *arguments,
            f"--threads={threads}",
            out=Path(folder) / "run",
            settings=tuple(f"method.neural.{setting}" for setting in settings),
        )
    return 1e3 * summary["timing"]["train"] / rounds


def baseline(script: str) -> float:
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
    printed = subprocess.check_output([sys.executable, script], env=environment)
    return json.loads(printed)["ms_per_iteration"]


def main() -> None:
    burgers = ("fit", PROBLEMS / "burgers-random.toml")
    pairs = [(ours(*burgers, rounds=100, threads=2), baseline(sys.argv[1])) for _ in range(3)]
    own, other = (median(times) for times in zip(*pairs, strict=True))
    print(f"Burgers: {own:.1f} ms a round, JAX {other:.1f} ms: {other / own:.2f} times as fast")
    for threads in (1, 2):
        times = [ours("example", "ode-published", rounds=1000, threads=threads) for _ in range(3)]
        print(f"ODE on {threads} threads: {median(times):.2f} ms a round")


if __name__ == "__main__":
    main()
