"""`fit` on problem files, against other programs' smoothers.

state[k+1] = transition state[k] + drift + N(0, process)
reading[k] = the first components of state[k] + offset + N(0, variances)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from arrays import Array, numbered, write_table
from bench import Bench
from scipy.linalg import toeplitz
from sheet import Sheet, number

NILE = """
parameters = {{ q = "loguniform(1, 1000)", r = "loguniform(1, 1000)" }}
fields.s = {{ equation = "next(s) = s + noise(q)", initial = "noise(1e5)" }}
data.log = {{ file = '{file}', observe.volume = "s + noise(r)" }}
"""


@dataclass
class Model:
    readings: Array
    transition: Array
    process: Array
    variances: Array
    start: Array
    drift: Array | float = 0
    offsets: Array | float = 0


# A model, with the other program's smoothed states, their accuracy, and any log likelihood.
Case = tuple[str, Model, Array, float, float | None]


def noise(covariance: Array) -> str:
    is_diagonal = np.array_equal(covariance, np.diag(np.diag(covariance)))
    root = np.sqrt(covariance) if is_diagonal else np.linalg.cholesky(covariance)
    return f"{root.tolist()}@noise(1)"


def write(bench: Bench, model: Model) -> Path:
    size, sensors = len(model.transition), len(model.variances)
    step = f"{model.transition.tolist()}@s + {(model.drift + np.zeros(size)).tolist()}"
    lines = [
        f"fields.s.size = {size}",
        f'fields.s.equation = "next(s) = {step} + {noise(model.process)}"',
        f'fields.s.initial = "{noise(model.start)}"',
        'data.log.file = "log.csv"',
    ]
    for i, (offset, variance) in enumerate(np.broadcast(model.offsets, model.variances)):
        error = f" + noise({variance**0.5})" if variance else ""
        lines.append(f'data.log.observe.y{i} = "s[{i}] + {offset}{error}"')
    problem, times = bench.problem("\n".join(lines)), np.arange(len(model.readings))
    write_table(
        problem.with_name("log.csv"),
        f"t,{numbered('y', sensors)}",
        times,
        model.readings,
        form="%.17g",
    )
    return problem


def columns(path: Path, *stems: str) -> Array:
    header, *rows = (line.replace('"', "").split(",") for line in path.read_text().splitlines())
    chosen = [i for i, name in enumerate(header) if name.startswith(stems)]
    return np.array([[float(row[i].replace("NA", "") or "nan") for i in chosen] for row in rows])


def without(readings: Array, *holes: tuple[int, int, int]) -> Array:
    """Each hole is a column, and its first and last rows, counted from 1."""
    kept = readings.copy()
    for column, first, last in holes:
        kept[first - 1 : last, column - 1] = np.nan
    return kept


def autoregressions(folder: Path) -> Iterator[Case]:
    stata = folder / "results_wpi1_ar3_stata.csv"
    readings = np.diff(columns(stata, "wpi"), axis=0)
    transition = np.array([[0.5270715, 0.0952613, 0.2580355], [1, 0, 0], [0, 1, 0]])
    rest = (
        transition,
        np.diag([0.5307459, 0, 0]),
        np.zeros(1),
        toeplitz([1.58276997, 1.24351589, 1.12706975]),
    )
    yield "Stata: AR(3)", Model(readings, *rest), columns(stata, "sm")[1:], 6.1e-6, None
    gapped = Model(without(readings, (1, 10, 20)), *rest)
    matlab = np.loadtxt(folder / "results_wpi1_missing_ar3_matlab_ssm.csv", delimiter=",")
    yield "MATLAB: AR(3) with a gap", gapped, matlab[:, 4:7], 3.4e-6, None
    kfas = columns(folder / "results_smoothing3_R.csv", "alphahat")
    yield "KFAS: AR(3) with a gap", gapped, kfas, 4e-15, -130.0310409


def economies(folder: Path) -> Iterator[Case]:
    levels = columns(folder / "macrodata.csv", "realgdp", "realcons", "realinv")
    holes = [(1, 1, 50), (1, 120, 130), (2, 20, 70), (3, 40, 90), (3, 120, 130)]
    unit, growth = np.eye(3), np.diff(np.log(levels), axis=0)
    walk = unit, unit, np.ones(3), 1e6 * unit
    transition = np.array(
        [
            [-0.1119908792, 0.8441841604, 0.0238725303],
            [0.2629347724, 0.4996718412, -0.0173023305],
            [-3.2192369082, 4.1536028244, 0.4514379215],
        ]
    )
    process = 1e-10 * np.array(
        [[640649, 388496, 2148769], [388496, 572802, 15550], [2148769, 15550, 17088585]]
    )
    scaled = without(levels / levels.std(0, ddof=1), *holes)
    for name, model, accuracy, likelihood in [
        ("smoothing", Model(without(np.diff(levels, axis=0), *holes), *walk), 2.4e-9, -205310.9767),
        (
            "smoothing2",
            Model(growth, transition, process, np.diag(process), 1e6 * unit),
            3e-9,
            1695.34872,
        ),
        (
            "intercepts",
            Model(scaled, *walk, np.arange(4, 7), np.arange(1, 4)),
            2.2e-10,
            -7924.03893566,
        ),
    ]:
        yield (
            f"KFAS: `{name}`",
            model,
            columns(folder / f"results_{name}_R.csv", "alphahat"),
            accuracy,
            likelihood,
        )

    level, trend = (
        np.r_[first, np.ones(10 - len(first))][:, None]
        for first in ([10.2394], [10.2394, 4.2039, 6.123123])
    )
    slope = np.array([[1, 1], [0, 1]]), np.diag([8.253, 2.334]), np.array([1.993]), 1e8 * np.eye(2)
    pair, coupling = 400 * growth[:20, :2], (np.array([[0.5, 0.3], [0.2, 0.4]]), np.diag([2, 3]))
    gapped = without(pair, (1, 1, 5), (1, 9, 12), (2, 9, 12))
    for name, model in {
        "local_level": Model(
            level, np.eye(1), 8.253 * np.eye(1), np.array([1.993]), 1e8 * np.eye(1)
        ),
        "local_linear_trend": Model(trend, *slope),
        "local_linear_trend_missing": Model(without(trend, (1, 2, 2)), *slope),
        "var1_measurement_error": Model(pair, *coupling, np.array([4, 5]), 1e8 * np.eye(2)),
        "var1_missing": Model(gapped, *coupling, np.zeros(2), 1e10 * np.eye(2)),
    }.items():
        path = folder / f"results_exact_initial_{name}_R.csv"
        # A diffuse start's likelihood leaves out the density of that start.
        likelihood = columns(path, "llf")[0, 0] - np.log(2 * np.pi * np.diag(model.start)).sum() / 2
        yield f"KFAS, diffuse: `{name}`", model, columns(path, "alphahat")[:-1], 3e-7, likelihood


def outside(bench: Bench, sheet: Sheet) -> None:
    """Other programs' smoothers

    `fit` on problem files, against the results that
    [statsmodels](https://github.com/statsmodels/statsmodels) keeps in
    `tsa/statespace/tests/results`. A figure is the largest difference in a smoothed state. It is
    rounded like its target, which is what a plain smoother in NumPy reaches, given the published
    digits and a wide start in place of a diffuse one. The Nile's variances are Durbin and
    Koopman's.
    """
    misses = []
    cases = [*autoregressions(bench.data / "kalman-ar3"), *economies(bench.data / "kalman-kfas")]
    for name, model, states, accuracy, likelihood in cases:
        fit = bench.fit(write(bench, model))
        miss = np.abs(fit.fields()["s_mean"].reshape(states.shape) - states).max()
        decimals = len(f"{accuracy:e}".split("e")[0].rstrip("0")) - 2
        sheet.at_most(name, float(f"{miss:.{decimals}e}"), accuracy)
        misses += [abs(fit.summary["log_likelihood"] / likelihood - 1)] if likelihood else []
    sheet.note(f"Largest relative difference in {len(misses)} log likelihoods", number(max(misses)))
    nile = bench.fit(bench.problem(NILE.format(file=bench.data / "kalman-nile/nile.csv")))
    for name, published in {"q": 1469.1, "r": 15099}.items():
        sheet.at_most(
            f"The Nile: {name}² off {published} by",
            abs(nile.interval(name)[0] ** 2 / published - 1),
            1e-3,
            "%",
        )
