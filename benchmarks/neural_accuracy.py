"""The neural engine's accuracy and time, under default settings.

The folder of references holds `uqpinn/ODE2000.mat` and `uqpinn/nonlinear2d_data.npz` from
PredictiveIntelligenceLab/UQPINNs, and `pde-solutions/burgers_shock.mat` and `pde-solutions/AC.mat`
from maziarraissi/PINNs.
"""

import argparse
import functools
import shutil
import tempfile
from pathlib import Path
from typing import Any

import neural_truths as truths
import numpy as np
from neural_truths import Array
from program import PROBLEMS, latentfem
from scipy.io import loadmat
from scipy.stats import wasserstein_distance

TIMES = np.linspace(0, 1, 21)


def error(found: Array, truth: Array) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


@functools.cache
def burgers_draws() -> tuple[Array, Array]:
    return truths.burgers_draws(TIMES, stride=5)


class Cases:
    def __init__(self, references: Path, folder: Path, seed: int) -> None:
        self.references, self.folder, self.seed = references, folder, seed
        self.random = np.random.default_rng(seed)
        self.summary: dict[str, Any] = {}

    def table(self, name: str, **columns: Array) -> None:
        rows = np.column_stack(list(columns.values()))
        np.savetxt(self.folder / name, rows, delimiter=",", header=",".join(columns), comments="")

    def fit(self, example: str, *options: object, **grid: Array) -> dict[str, Array]:
        problem = shutil.copy(PROBLEMS / f"{example}.toml", self.folder)
        settings = tuple(f"output.{key}={own.ravel().tolist()}" for key, own in grid.items())
        out = self.folder / "run"
        arguments = ("fit", problem, "--seed", self.seed, *options)
        self.summary = latentfem(*arguments, out=out, settings=settings)
        return dict(np.load(out / "fields.npz"))

    def ode(self, example: str = "ode") -> dict[str, float]:
        self.table("ends.csv", x=np.repeat([-1, 1], 20), value=self.random.normal(0, 0.05, 40))
        found = self.fit(example, x=np.linspace(-1, 1, 201))
        draws = loadmat(self.references / "uqpinn/ODE2000.mat")["U"]
        ratio, shift = (
            found["u_sd"] / draws.std(0),
            (found["u_mean"] - draws.mean(0)) / draws.std(0),
        )
        return {"KL": np.mean((ratio**2 + shift**2 - 1) / 2 - np.log(ratio))}

    def ode_random(self) -> dict[str, float]:
        return self.ode("ode-random")

    def ode_published(self) -> dict[str, float]:
        return self.ode("ode-published")

    def burgers(self) -> dict[str, float]:
        file = loadmat(self.references / "pde-solutions/burgers_shock.mat")
        found = self.fit("burgers", x=file["x"], t=file["t"])
        return {"error": error(found["u_mean"], file["usol"].T)}

    def allen_cahn(self) -> dict[str, float]:
        file = loadmat(self.references / "pde-solutions/AC.mat")
        found = self.fit("allen-cahn", x=file["x"], t=file["tt"])
        return {"error": error(found["u_mean"], file["uu"].T)}

    def burgers_random(self, example: str = "burgers-random") -> dict[str, float]:
        x, draws = burgers_draws()
        found = self.fit(example, "--draws", 512, x=x, t=TIMES)
        shock = [(row, column) for row in (10, 15, 20) for column in np.flatnonzero(abs(x) < 0.051)]
        distances = [
            wasserstein_distance(found["u_draws"][:, row, column], draws[:, row, column])
            for row, column in shock
        ]
        return {
            "mean": error(found["u_mean"], draws.mean(0)),
            "sd": error(found["u_sd"], draws.std(0)),
            "Wasserstein": float(np.mean(distances)),
            "worst Wasserstein": max(distances),
        }

    def burgers_readings(self, example: str = "burgers-readings") -> dict[str, float]:
        x = np.concatenate([self.random.uniform(-1, 1, 100), np.repeat([-1, 1], 50)])
        t = np.concatenate([np.zeros(100), self.random.random(100)])
        start = truths.burgers_start(x, self.random.normal(0, 0.1, 200))
        self.table("edges.csv", t=t, x=x, value=np.where(t == 0, start, 0))
        return self.burgers_random(example)

    def burgers_published(self) -> dict[str, float]:
        return self.burgers_readings("burgers-published")

    def random_wall(self) -> dict[str, float]:
        x = np.linspace(0, 1, 401)
        found, draws = self.fit("random-wall", x=x), truths.wall(x, 40_000, self.seed)
        return {
            "mean": error(found["T_mean"], draws.mean(0)),
            "sd": error(found["T_sd"], draws.std(0)),
        }

    def darcy(self) -> dict[str, float]:
        file = np.load(self.references / "uqpinn/nonlinear2d_data.npz")
        u, truth = file["u"].ravel(), 10 * file["k"].ravel()
        chosen = self.random.choice(len(u), 1000, replace=False)
        noisy = u[chosen] + self.random.normal(0, 0.05 * u.std(), 1000)
        self.table("wells.csv", x=file["X"][chosen, 0], y=file["X"][chosen, 1], pressure=noisy)
        self.fit("darcy")
        k = self.summary["parameters"]["K"]
        found, low, high = (np.interp(u, k["at"], k[key]) for key in ("estimate", "low", "high"))
        return {"K": error(found, truth), "covered": np.mean((low <= truth) & (truth <= high))}

    def bayesian_network(self, optimiser: str = "adam") -> dict[str, float]:
        x, places = self.random.uniform(-1, 1, 100), np.linspace(-1, 1, 101)
        y = np.sin(np.pi * x[:, None] * [2, 1, 16]) @ [2, 8, 0.5] + self.random.normal(0, 0.3, 100)
        self.table("samples.csv", x=x, value=y)
        found = self.fit("bayesian-network", f"--set=method.neural.optimiser={optimiser}", x=places)
        nuts = truths.bayesian_network(x, y, places, self.seed)
        mean, sd = nuts["g"].mean(0), nuts["g"].std(0)
        scores = {
            "mean off by sds": np.sqrt(np.mean(((found["g_mean"] - mean) / sd) ** 2)),
            "sd ratio": np.mean(found["g_sd"] / sd),
        }
        for name in ("lambda", "gamma"):
            own, (low, high) = (
                self.summary["parameters"][name],
                np.quantile(nuts[name], [0.025, 0.975]),
            )
            scores |= {
                f"{name} low ratio": own["low"] / low,
                f"{name} high ratio": own["high"] / high,
            }
        return scores

    def bayesian_nuts(self) -> dict[str, float]:
        return self.bayesian_network("gauss-newton")


def main() -> None:
    usual = "ode ode_random burgers allen_cahn burgers_random burgers_readings random_wall darcy"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references", type=Path)
    parser.add_argument("cases", nargs="*", default=[*usual.split(), "bayesian_network"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    arguments = parser.parse_args()
    for case in arguments.cases:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                cases = Cases(arguments.references, Path(folder), seed)
                scores = getattr(cases, case)() | {
                    key: cases.summary[key] for key in ("wall", "cpu")
                }
            figures = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
            print(f"{case} seed {seed}: {figures}", flush=True)


if __name__ == "__main__":
    main()
