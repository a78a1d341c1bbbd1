"""Track Lorenz's systems at the field's standard settings, beside DAPPER if it is installed.

The score is the time average of the filtered RMSE after a burn-in. latentfem is timed on its filter
and smoother, and on the whole `fit` with its files; DAPPER on its filter alone.
"""

import argparse
import importlib.util
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import latentfem
from waves import Array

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


def write(system: System, stops: int, seed: int, folder: Path) -> Array:
    """Writes a problem and its readings, and gives the truth."""
    random, size, h = np.random.default_rng(seed), len(system.start), system.dt
    x, truth = system.start + system.start_sd * random.normal(size=size), np.empty((stops, size))
    for step in range(stops * system.steps):
        a = system.rate(x)
        b = system.rate(x + h / 2 * a)
        c = system.rate(x + h / 2 * b)
        x = x + h / 6 * (a + 2 * b + 2 * c + system.rate(x + h * c))
        truth[step // system.steps] = x
    times, sd = h * system.steps * np.arange(1, stops + 1), system.variance**0.5
    rows = np.column_stack([times, truth + sd * random.normal(size=truth.shape)])
    header = ",".join(["t"] + [f"y{i}" for i in range(size)])
    np.savetxt(folder / "log.csv", rows, "%.7g", ",", header=header, comments="")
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
    (folder / "problem.toml").write_text("\n".join(lines))
    return truth


def ours(folder: Path, truth: Array, *method: str) -> list[float]:
    """The filter's error, the smoother's, the seconds that both take, and those of the whole."""
    settings = tuple(f"method.{setting}" for setting in method)
    summary = latentfem("fit", folder / "problem.toml", out=folder / "fit", settings=settings)
    fields = np.load(folder / "fit/fields.npz")
    errors = [fields[name] - truth for name in ("x_filtered_mean", "x_mean")]
    scores = [np.sqrt((error**2).mean(1))[BURN_IN:].mean() for error in errors]
    return [*scores, summary["timing"]["smooth"], summary["wall"]]


def dapper(
    system: System, members: int, iterations: int, inflation: float, stops: int, seed: int
) -> list[float]:
    import dapper
    from dapper import da_methods
    from dapper.tools import progressbar

    # In its favour, it computes no statistic but the error.
    progressbar.disable_progbar, dapper.rc.comps["error_only"] = True, True
    model = importlib.import_module(f"dapper.mods.{system.dapper}").HMM
    model.tseq.Ko, model.tseq.BurnIn = stops - 1, BURN_IN * system.dt * system.steps
    dapper.set_seed(seed)
    kind = da_methods.EnKF if iterations == 1 else da_methods.iEnKS
    method, data = kind("Sqrt", N=members, infl=inflation, rot=True), model.simulate()
    began = time.perf_counter()
    method.assimilate(model, *data, liveplots=False)
    seconds = time.perf_counter() - began
    method.stats.average_in_time()
    return [method.avrgs.err.rms.a.val, np.nan, seconds, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=3000)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    parser.add_argument("--alone", action="store_true", help="leave DAPPER out")
    arguments = parser.parse_args()
    for name, (system, members, iterations, inflation, published) in CASES.items():
        stated = (f"dt={system.dt}", f"members={members}", f"iterations={iterations}")
        methods = {
            f"inflation {inflation}": (*stated, f"inflation={inflation}"),
            "adaptive inflation": stated,
        } | ({} if iterations > 1 else {"no [method] at all": ()})
        rows: dict[str, list[list[float]]] = {label: [] for label in methods}
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                truth = write(system, arguments.stops, seed, Path(folder))
                for label, method in methods.items():
                    rows[label].append(ours(Path(folder), truth, *method))
        if not arguments.alone and importlib.util.find_spec("dapper"):
            settings = (members, iterations, inflation, arguments.stops, arguments.seeds[0])
            rows["DAPPER, one seed"] = [dapper(system, *settings)]
        print(f"{name}, {members} members: published {published}")
        for label, trials in rows.items():
            filtered, smoothed, seconds, whole = np.median(trials, 0)
            worst = np.max(trials, 0)[0]
            scores = f"{filtered:.3f} (worst {worst:.3f}), smoothed {smoothed:.3f}"
            print(f"  {label:22}{scores}, {seconds:.2f} s, in all {whole:.2f} s", flush=True)


if __name__ == "__main__":
    main()
