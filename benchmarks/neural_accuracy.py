"""The neural engine's accuracy, on its examples' problems with fresh readings."""

from pathlib import Path

import neural_truths as truths
import numpy as np
from arrays import Array, error, write_table
from bench import FIRST_SEED, Bench
from program import Run, two_at_a_time
from scipy.io import loadmat
from scipy.stats import wasserstein_distance
from sheet import Sheet, number, spread


def grid(**axes: Array) -> list[str]:
    return [f"output.{axis}={values.ravel().tolist()}" for axis, values in axes.items()]


def shock_reference(bench: Bench, name: str) -> tuple[list[str], Array]:
    """The settings for the grid of one of Raissi's solutions, and its values by time and place."""
    file, times, values = {
        "burgers": ("burgers_shock.mat", "t", "usol"),
        "allen-cahn": ("AC.mat", "tt", "uu"),
    }[name]
    arrays = loadmat(bench.data / "pde-solutions" / file)
    return grid(t=arrays[times], x=arrays["x"]), arrays[values].T


def divergence(bench: Bench, example: str, seed: int) -> tuple[float, float]:
    """The mean KL divergence of the ODE's marginals from the reference's, and the seconds."""
    problem, ends = bench.stock(example), np.random.default_rng(seed).normal(0, 0.05, 40)
    write_table(problem.with_name("ends.csv"), "x,value", np.repeat([-1, 1], 20), ends)
    fit = bench.examples[example] = bench.fit(problem, *grid(x=np.linspace(-1, 1, 201)), seed=seed)
    found, draws = fit.fields(), loadmat(bench.data / "uqpinn/ODE2000.mat")["U"]
    ratio, shift = found["u_sd"] / draws.std(0), (found["u_mean"] - draws.mean(0)) / draws.std(0)
    return np.mean((ratio**2 + shift**2 - 1) / 2 - np.log(ratio)), fit.wall


def random_ends(bench: Bench, sheet: Sheet) -> None:
    """An ODE with random ends

    The mean KL divergence of Gaussian fits to our marginals from those of `ODE2000.mat`, of Yang
    and Perdikaris's [UQPINNs](https://github.com/PredictiveIntelligenceLab/UQPINNs), on ten seeds.
    `ode` has 20 fresh readings at each end, and `ode-random` states their distribution.
    """
    read, stated = (
        np.array([divergence(bench, example, seed) for seed in bench.seeds(10)])
        for example in ("ode", "ode-random")
    )
    sheet.at_most("`ode`: the median divergence", float(np.median(read[:, 0])), 0.09)
    sheet.at_most("`ode`: each divergence", read[:, 0], 0.3)
    sheet.at_most("`ode-random`: each divergence", stated[:, 0], 0.01)
    sheet.at_most("Time", [*read[:, 1], *stated[:, 1]], 20, "s")


def shocks(bench: Bench, sheet: Sheet) -> None:
    """Burgers and Allen-Cahn by networks

    Nothing is random. The references are `burgers_shock.mat` and `AC.mat` of
    [Raissi's PINNs](https://github.com/maziarraissi/PINNs).
    """
    for name, limit, seconds in [("burgers", 2e-5, 300), ("allen-cahn", 1e-3, 600)]:
        settings, truth = shock_reference(bench, name)
        fit = bench.examples[name] = bench.fit(bench.stock(name), *settings)
        sheet.at_most(f"`{name}`: error", error(fit.fields()["u_mean"], truth), limit)
        sheet.at_most(f"`{name}`: time", fit.wall, seconds, "s")


def moment_errors(fit: Run, field: str, draws: Array) -> tuple[float, float]:
    found = fit.fields()
    return error(found[f"{field}_mean"], draws.mean(0)), error(found[f"{field}_sd"], draws.std(0))


def random_burgers(bench: Bench, sheet: Sheet, example: str, problem: Path) -> tuple[float, float]:
    """Notes the cost and the distances at the shock, and gives the errors of the mean and sd."""
    x, draws = truths.burgers_draws(*bench.size((200, 5), (10, 1)))
    fit = bench.fit(problem, *grid(x=x, t=truths.TIMES), draws=bench.size(512, 4))
    ours, bench.examples[example] = fit.fields()["u_draws"], fit
    shock = [(row, column) for row in (10, 15, 20) for column in np.flatnonzero(abs(x) < 0.051)]
    distances = [wasserstein_distance(ours[:, *place], draws[:, *place]) for place in shock]
    sheet.note(f"`{example}`: Wasserstein distances about the shock", spread(distances))
    sheet.note(f"`{example}`: time", number(fit.wall, "s"))
    return moment_errors(fit, "u", draws)


def random_inputs(bench: Bench, sheet: Sheet) -> None:
    """Random inputs

    Burgers' equation with a random start is set against 200 stratified solutions by finite
    differences, and a wall with 24 random inputs against 40,000 solutions by quadrature.
    """
    mean, sd = random_burgers(bench, sheet, "burgers-random", bench.stock("burgers-random"))
    sheet.at_most("`burgers-random`: error of the mean", mean, 0.01, "%")
    sheet.at_most("`burgers-random`: error of the sd", sd, 0.1, "%")
    x = np.linspace(0, 1, 401)
    fit = bench.examples["random-wall"] = bench.fit(bench.stock("random-wall"), *grid(x=x))
    errors = moment_errors(fit, "T", truths.wall(x, bench.size(40_000, 100), FIRST_SEED))
    sheet.note(
        "`random-wall`: errors of the mean and the sd",
        ", ".join(number(own, "%") for own in errors),
    )
    sheet.note("`random-wall`: time", number(fit.wall, "s"))


def darcy(bench: Bench, sheet: Sheet) -> None:
    """Darcy flow

    K(u) is learned from 1,000 pressures with 5% noise, on three seeds. The published reference is
    ten times the `k` of `nonlinear2d_data.npz` in UQPINNs. That file's pressures miss their own
    equation by 0.3 of the noise's sd, so the same soil is also solved exactly, by quadrature.
    """
    file = np.load(bench.data / "uqpinn/nonlinear2d_data.npz")
    places = file["X"]

    def score(u: Array, truth: Array, seed: int) -> tuple[float, float, float]:
        random, problem = np.random.default_rng(seed), bench.stock("darcy")
        chosen = random.choice(len(u), 1000, replace=False)
        noisy = random.normal(u[chosen], 0.05 * u.std())
        write_table(problem.with_name("wells.csv"), "x,y,pressure", places[chosen], noisy)
        fit = bench.examples["darcy"] = bench.fit(problem, seed=seed)
        at = fit.summary["parameters"]["K"]["at"]
        found, low, high = (np.interp(u, at, own) for own in fit.interval("K"))
        return error(found, truth), float(np.mean((low <= truth) & (truth <= high))), fit.wall

    for label, (u, truth) in {
        "Published pressures": (file["u"].ravel(), 10 * file["k"].ravel()),
        "Exact pressures": truths.seepage(places[:, 0]),
    }.items():
        errors, coverages, seconds = np.transpose([score(u, truth, own) for own in bench.seeds(3)])
        sheet.at_most(f"{label}: error of K", errors, 0.05, "%")
        sheet.note(f"{label}: K inside the band", spread(coverages, "%"))
        sheet.note(f"{label}: time", spread(seconds, "s"))


def from_readings(bench: Bench, sheet: Sheet, example: str) -> None:
    random, problem = np.random.default_rng(FIRST_SEED), bench.stock(example)
    x = np.concatenate([random.uniform(-1, 1, 100), np.repeat([-1, 1], 50)])
    t = np.concatenate([np.zeros(100), random.random(100)])
    start = truths.burgers_start(x, random.normal(0, 0.1, 200))
    write_table(problem.with_name("edges.csv"), "t,x,value", t, x, np.where(t == 0, start, 0))
    errors = random_burgers(bench, sheet, example, problem)
    sheet.note("Errors of the mean and the sd", ", ".join(number(own, "%") for own in errors))


def burgers_readings(bench: Bench, sheet: Sheet) -> None:
    """Burgers from scattered readings

    The random start is known only from 100 readings, each of another realisation, which cannot show
    how it moves as a whole. The reference is that of [Random inputs](#random-inputs).
    """
    from_readings(bench, sheet, "burgers-readings")


def burgers_published(bench: Bench, sheet: Sheet) -> None:
    """Burgers by the published recipe

    The same readings, and 30,000 rounds of the adversarial recipe.
    """
    from_readings(bench, sheet, "burgers-published")


def samplers(bench: Bench, sheet: Sheet) -> None:
    """A Bayesian network

    The `bayesian-network` example has 37 weights and two precisions. Each of our samplers is set
    against NumPyro's NUTS, by ratios but for the mean.
    """
    random, problem = np.random.default_rng(FIRST_SEED), bench.stock("bayesian-network")
    x, places = random.uniform(-1, 1, 100), np.linspace(-1, 1, 101)
    y = random.normal(np.sin(np.pi * x[:, None] * [2, 1, 16]) @ [2, 8, 0.5], 0.3)
    write_table(problem.with_name("samples.csv"), "x,value", x, y)
    nuts = truths.bayesian_network(x, y, places, bench.size(3000, 30), FIRST_SEED)
    mean, sd = nuts["g"].mean(0), nuts["g"].std(0)
    names = {"adam": "a network (`adam`)", "gauss-newton": "NUTS (the default)"}

    def sample(optimiser: str) -> Run:
        return bench.fit(
            problem, f"method.neural.optimiser={optimiser}", *grid(x=places), threads=1
        )

    for name, fit in zip(names.values(), two_at_a_time(sample, names), strict=True):
        found = fit.fields()
        ends = {
            f"Ends of {own}'s interval": ", ".join(
                map(number, fit.interval(own)[1:] / np.quantile(nuts[own], [0.025, 0.975]))
            )
            for own in ("lambda", "gamma")
        }
        off = number(np.sqrt(np.mean(((found["g_mean"] - mean) / sd) ** 2)), "sd")
        curve = {"The curve's mean is off by": off, "Its sd": float(np.mean(found["g_sd"] / sd))}
        sheet.row({"Sampler": name, **curve, **ends, "Processor seconds": fit.cpu})
