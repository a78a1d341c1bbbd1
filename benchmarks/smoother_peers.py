"""The baselines: smoothed means and variances in statsmodels and in dynamax, which takes no gaps.

Arguments: statsmodels|dynamax smooth|ragged STATES SENSORS STOPS REPEATS. The model and the line of
JSON that is printed are those of crates/kalman/examples/speed.rs.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from arrays import Array

DT, DIFFUSIVITY, NOISE = 1e-3, 0.1, 0.05


@dataclass
class Heat:
    transition: Array
    noise: Array
    design: Array
    sensor_noise: Array
    readings: Array


def waves(sensors: int, stops: int) -> Array:
    return 0.01 * np.sin(0.1 * np.arange(stops)[:, None] + np.arange(sensors))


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
        readings=waves(sensors, stops),
    )


def best_time(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    best, result = float("inf"), None
    for _ in range(repeats):
        # Freed now, its memory serves the next call without page faults.
        result = None
        began = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - began)
    return best, result


def with_gaps(readings: Array, ragged: bool) -> Array:
    stops = np.arange(len(readings))
    turns = stops * stops % 10_007 if ragged else stops
    return np.where(turns[:, None] % 10 == 0, np.nan, readings)


def time_statsmodels(model: Heat, ragged: bool, repeats: int) -> dict[str, float]:
    from statsmodels.tsa.statespace import kalman_smoother

    sensors, states = model.design.shape
    readings = with_gaps(model.readings, ragged)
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


def time_dynamax(model: Heat, _: bool, repeats: int) -> dict[str, float]:
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import inference

    states = len(model.transition)
    start = np.zeros(states), np.eye(states)
    parameters = inference.make_lgssm_params(
        *start, model.transition, model.noise, model.design, model.sensor_noise
    )
    smooth = jax.jit(inference.lgssm_smoother)
    seconds = best_time(lambda: jax.block_until_ready(smooth(parameters, model.readings)), repeats)[
        0
    ]
    return {"seconds": seconds}


if __name__ == "__main__":
    timed = {"statsmodels": time_statsmodels, "dynamax": time_dynamax}[sys.argv[1]]
    states, sensors, stops, repeats = map(int, sys.argv[3:])
    print(json.dumps(timed(heat(states, sensors, stops), sys.argv[2] == "ragged", repeats)))
