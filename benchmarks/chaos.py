"""Lorenz's systems at the field's standard settings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from arrays import Array, numbered, write_table
from bench import FIRST_SEED, Bench
from program import peer
from sheet import Sheet, number, spread

BURN_IN = 200


@dataclass
class System:
    equation: str
    rate: Callable[[Array], Array]
    start: Array
    start_sd: float
    dt: float
    steps: int
    variance: float
    dapper: str


def rate_96(x: Array) -> Array:
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8


def rate_63(s: Array) -> Array:
    x, y, z = s
    return np.array([10 * (y - x), 28 * x - y - x * z, x * y - 8 / 3 * z])


RING = [f"(x[{(i + 1) % 40}] - x[{(i - 2) % 40}])*x[{(i - 1) % 40}]" for i in range(40)]
LORENZ_96 = System(
    f"x_t = [{', '.join(RING)}] - x + 8",
    rate_96,
    start=np.eye(40)[0],
    start_sd=0.001**0.5,
    dt=0.05,
    steps=1,
    variance=1,
    dapper="Lorenz96.sakov2008",
)
LORENZ_63 = System(
    "x_t = [10*(x[1] - x[0]), x[0]*(28 - x[2]) - x[1], x[0]*x[1] - 8/3*x[2]]",
    rate_63,
    start=np.array([1.509, -1.531, 25.46]),
    start_sd=2**0.5,
    dt=0.01,
    steps=25,
    variance=2,
    dapper="Lorenz63.sakov2012",
)
# Each with its members, iterations, tuned inflation and published score.
CASES = {
    "Lorenz-96": (LORENZ_96, 24, 1, 1.018, 0.18),
    "Lorenz-63": (LORENZ_63, 10, 1, 1.02, 0.60),
    "Lorenz-63, iterated": (LORENZ_63, 10, 10, 1.02, 0.31),
}


def write(bench: Bench, system: System, stops: int, seed: int) -> tuple[Path, Array]:
    """A problem with its readings, and the truth."""
    random, size, h = np.random.default_rng(seed), len(system.start), system.dt
    x, truth = system.start + system.start_sd * random.normal(size=size), np.empty((stops, size))
    for step in range(stops * system.steps):
        a = system.rate(x)
        b = system.rate(x + h / 2 * a)
        c = system.rate(x + h / 2 * b)
        x = x + h / 6 * (a + 2 * b + 2 * c + system.rate(x + h * c))
        truth[step // system.steps] = x
    times, sd = h * system.steps * np.arange(1, stops + 1), system.variance**0.5
    lines = [
        f"domain.t = [0, {times[-1] + h}]",
        f"fields.x.size = {size}",
        f'fields.x.equation = "{system.equation}"',
        f'fields.x.initial = "{system.start.tolist()} + noise({system.start_sd})"',
        "output.filtered = true",
        "method.checks = false",
        'data.log.file = "log.csv"',
        *(f'data.log.observe.y{i} = "x[{i}] + noise({sd})"' for i in range(size)),
    ]
    problem = bench.problem("\n".join(lines))
    write_table(
        problem.with_name("log.csv"), f"t,{numbered('y', size)}", times, random.normal(truth, sd)
    )
    return problem, truth


def ours(bench: Bench, problem: Path, truth: Array, *method: str) -> list[float]:
    """The filter's error, the smoother's, the seconds that both take, and those of the whole."""
    fit = bench.fit(problem, *(f"method.{setting}" for setting in method))
    errors = [fit.fields()[name] - truth for name in ("x_filtered_mean", "x_mean")]
    scores = [np.sqrt((error**2).mean(1))[BURN_IN:].mean() for error in errors]
    return [*scores, fit.summary["timing"]["smooth"], fit.wall]


def chaos(bench: Bench, sheet: Sheet) -> None:
    """Lorenz's systems

    The score is the time average of the filtered RMSE over three runs of 3,000 readings, after a
    burn-in, at the standard settings of [DAPPER](https://github.com/nansencenter/DAPPER). Its
    target is the published score plus 5%. Speeds are for each reading: DAPPER runs its filter
    alone, on 1,000 readings, and we smooth as well.
    """
    stops, their_stops = bench.size((3000, 1000), (BURN_IN + 10, 10))
    speeds = []
    for name, (system, members, iterations, inflation, published) in CASES.items():
        stated = (f"dt={system.dt}", f"members={members}", f"iterations={iterations}")
        methods = {
            f"inflation {inflation}": (*stated, f"inflation={inflation}"),
            "adaptive inflation": stated,
        }
        logs = [write(bench, system, stops, seed) for seed in bench.seeds(3)]
        for label, method in (methods | ({"no `[method]`": ()} if iterations == 1 else {})).items():
            filtered, smoothed, seconds, whole = np.transpose(
                [ours(bench, *log, *method) for log in logs]
            )
            scores = {"Filtered": spread(filtered), "Smoothed": spread(smoothed)}
            sheet.row(
                {"System": name, "Method": label, **scores, "Whole `fit`": spread(whole, "s")}
            )
            if label.startswith("inflation"):
                sheet.at_most(f"{name}, {members} members", filtered.mean(), 1.05 * published)
                speeds.append((name, np.median(seconds) / stops, np.median(whole) / stops))
    for name, own, whole in speeds:
        system, *settings, _ = CASES[name]
        arguments = (system.dapper, *settings, their_stops, FIRST_SEED)
        theirs = peer("chaos_dapper.py", *arguments, python=bench.dapper_python)
        sheet.note(f"{name}: DAPPER's time for a reading", number(1e3 * theirs, "ms"))
        sheet.at_least(f"{name}: speed over DAPPER's", theirs / own, 10, "x")
        sheet.at_least(
            f"{name}: the same of the whole `fit`, with its files", theirs / whole, 10, "x"
        )
