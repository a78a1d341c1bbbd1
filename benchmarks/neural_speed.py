"""How fast the published adversarial recipe trains."""

import numpy as np
from bench import Bench
from program import Run, latentfem, peer
from sheet import Sheet, number


def play(bench: Bench, example: str, points: int, rounds: int, device: str, threads: int) -> Run:
    own = ("optimiser=adam", f"iterations={rounds}", f"collocation={points}", "samples=2")
    words, settings = (
        ("example", example, f"--device={device}"),
        [f"method.neural.{key}" for key in own],
    )
    return latentfem(*words, out=bench.folder(), settings=settings, threads=threads)


def recipe(bench: Bench, sheet: Sheet) -> None:
    """The adversarial recipe beside JAX

    A round is one step of the discriminator and five of the generator, on Burgers' equation with
    10,000 points and networks of 4 by 50. latentfem and `benchmarks/neural_jax.py` take three
    turns, and each side's best counts. The ODE's small case has 100 points.
    """

    def milliseconds(example: str, points: int, rounds: int, threads: int = 2) -> float:
        fit = play(bench, example, points, rounds, "cpu", threads)
        return 1e3 * float(fit.summary["timing"]["train"]) / rounds

    turns, points, rounds = bench.size((3, 10_000, 100), (1, 100, 5))
    flags = (f"--points={points}", f"--rounds={rounds // 5}")
    pairs = [
        (
            milliseconds("burgers-random", points, rounds),
            peer("neural_jax.py", *flags)["ms_per_iteration"],
        )
        for _ in range(turns)
    ]
    ours, theirs = np.min(pairs, axis=0)
    sheet.note("A round: latentfem, JAX", f"{number(ours, 'ms')}, {number(theirs, 'ms')}")
    sheet.at_least("Speed over JAX's", theirs / ours, 4.5, "x")
    small = [
        [milliseconds("ode-published", 100, 10 * rounds, count) for count in (1, 2)]
        for _ in range(turns)
    ]
    one, two = np.min(small, axis=0)
    sheet.note("A round of the ODE: one thread, two", f"{number(one, 'ms')}, {number(two, 'ms')}")
    sheet.at_most("Its time on two threads over that on one", two / one, 1, "x")
