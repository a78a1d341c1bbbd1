"""One command through the Python package. Prints the seconds of the call alone.

Arguments, as for crates/latentfem/examples/command.rs: COMMAND THREADS PROBLEM OUT [RUN [UNTIL]]
"""

import sys
import time
from typing import Any

from latentfem import check, fit, predict, simulate, update


def main(
    command: str, threads: str, problem: str, out: str, run: str = "", until: str = ""
) -> None:
    options: dict[str, Any] = {
        "threads": int(threads),
        "out": out,
        "force": True,
        "progress": False,
    }
    calls = {
        "check": lambda: check(problem),
        "simulate": lambda: simulate(problem, **options),
        "fit": lambda: fit(problem, **options),
        "predict": lambda: predict(run, problem=problem, until=float(until), **options),
        "update": lambda: update(run, problem=problem, **options),
    }
    began = time.perf_counter()
    calls[command]()
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
