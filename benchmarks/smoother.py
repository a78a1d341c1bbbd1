"""Time latentfem's smoother beside statsmodels, and dynamax if it is installed, on one model.

The model is the stochastic heat equation of crates/kalman/examples/speed.rs. Every tenth stop has
no readings, except for dynamax, which takes no gaps. Each time is the best of several calls that
return smoothed means and variances. One line of JSON is printed for each size.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from statsmodels.tsa.statespace import kalman_smoother

Array = NDArray[np.float64]
DT, DIFFUSIVITY, NOISE = 1e-3, 0.1, 0.05
SIZES = [(200, 10, 1000), (32, 32, 10_000)]


@dataclass
class Heat:
    transition: Array
    noise: Array
    design: Array
    sensor_noise: Array
    readings: Array


def heat(states: int, sensors: int, stops: int) -> Heat:
    def tridiagonal(middle: float, side: float) -> Array:
        return middle * np.eye(states) + side * (np.eye(states, k=1) + np.eye(states, k=-1))

    h = 1 / (states + 1)
    mass = tridiagonal(4 * h / 6, h / 6)
    half_step = DT / 2 * tridiagonal(2 * DIFFUSIVITY / h, -DIFFUSIVITY / h)
    left = mass + half_step
    nodes = (2 * np.arange(sensors) + 1) * states // (2 * sensors)
    return Heat(
        transition=np.linalg.solve(left, mass - half_step),
        noise=DT * NOISE**2 * np.linalg.solve(left, np.linalg.solve(left, mass).T),
        design=np.eye(states)[nodes],
        sensor_noise=1e-4 * np.eye(sensors),
        readings=0.01 * np.sin(0.1 * np.arange(stops)[:, None] + np.arange(sensors)),
    )


def best_time(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    best, result = float("inf"), None
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - began)
    return best, result


def time_latentfem(size: tuple[int, int, int], repeats: int) -> dict[str, float]:
    cargo = ["cargo", "run", "--quiet", "--release", "-p", "latentfem-kalman", "--example", "speed"]
    command = [*cargo, "--", "smooth", *map(str, size), "1", str(repeats)]
    result: dict[str, float] = json.loads(
        subprocess.check_output(command, cwd=Path(__file__).resolve().parents[1])
    )
    return result


def time_statsmodels(model: Heat, repeats: int) -> dict[str, float]:
    sensors, states = model.design.shape
    readings = model.readings.copy()
    readings[::10] = np.nan
    smoother = kalman_smoother.KalmanSmoother(sensors, states)
    smoother.bind(readings)
    smoother["transition"], smoother["state_cov"] = model.transition, model.noise
    smoother["design"], smoother["obs_cov"] = model.design, model.sensor_noise
    smoother["selection"] = np.eye(states)
    smoother.initialize_known(np.zeros(states), np.eye(states))
    output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    seconds, result = best_time(lambda: smoother.smooth(smoother_output=output), repeats)
    node, stop = states // 2, len(readings) // 2
    return {
        "seconds": seconds,
        "log_likelihood": result.llf,
        "mean": result.smoothed_state[node, stop],
        "variance": result.smoothed_state_cov[node, node, stop],
    }


def time_dynamax(model: Heat, repeats: int) -> float:
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import inference

    states = len(model.transition)
    start = np.zeros(states), np.eye(states)
    parameters = inference.make_lgssm_params(
        *start, model.transition, model.noise, model.design, model.sensor_noise
    )
    smooth = jax.jit(inference.lgssm_smoother)
    return best_time(lambda: jax.block_until_ready(smooth(parameters, model.readings)), repeats)[0]


def compare(size: tuple[int, int, int], repeats: int) -> dict[str, Any]:
    model = heat(*size)
    ours, theirs = time_latentfem(size, repeats), time_statsmodels(model, repeats)
    peers = {"statsmodels": theirs.pop("seconds")}
    if importlib.util.find_spec("dynamax"):
        peers["dynamax"] = time_dynamax(model, repeats)
    return {
        **dict(zip(["states", "sensors", "stops"], size, strict=True)),
        "seconds": {"latentfem": ours["seconds"], **peers},
        "times_faster": min(peers.values()) / ours["seconds"],
        "relative_difference": max(abs(ours[key] / value - 1) for key, value in theirs.items()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, metavar=("STATES", "SENSORS", "STOPS"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    # OpenBLAS reads these when it loads, and they can pin the peers to slower kernels.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    if len(environment) < len(os.environ):
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))
    for size in [tuple(arguments.size)] if arguments.size else SIZES:
        print(json.dumps(compare(size, arguments.repeats)), flush=True)


if __name__ == "__main__":
    main()
