"""Time latentfem's smoother beside statsmodels, and dynamax if it is installed, on one model.

The model is the stochastic heat equation of crates/kalman/examples/speed.rs. A tenth of the stops
have no readings, except for dynamax, which takes no gaps. Each time is the best of several calls
that return smoothed means and variances. One line of JSON is printed for each case. Run it on an
idle machine: under load the peers' threads spin, and they seem far slower than they are.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from statsmodels.tsa.statespace import kalman_smoother

Array = NDArray[np.floating[Any]]
DT, DIFFUSIVITY, NOISE = 1e-3, 0.1, 0.05
ROOT = Path(__file__).resolve().parents[1]
# The peers run fastest when freed memory is kept for the next call.
MALLOC = {f"MALLOC_{name}_THRESHOLD_": str(1 << 34) for name in ["MMAP", "TRIM"]}
Size = tuple[int, int, int]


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


def run(program: str, *arguments: object) -> tuple[str, float]:
    """What one of the built programs prints, and its peak memory in GB."""
    environment = {k: v for k, v in os.environ.items() if k not in MALLOC}
    command = [str(ROOT / "target/release" / program), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{program} failed")
    return printed, usage.ru_maxrss * 1024 / 1e9


def time_command(size: Size, ragged: bool, repeats: int) -> dict[str, float]:
    """The whole of `latentfem fit` on the same equation, from a CSV file to a report."""
    states, sensors, stops = size
    places = (np.arange(sensors) + 0.5) / sensors
    observe = [f'observe.s{i} = "u(x={x}) + noise(0.01)"' for i, x in enumerate(places)]
    problem = f"""
        domain.x = [0, 1]
        method = {{ cells = {states - 1}, dt = {DT}, checks = false }}
        [fields.u]
        equation = "u_t = {DIFFUSIVITY}*u_xx + noise({NOISE})"
        initial = "noise(1, length=0)"
        boundary.all = "u = 0"
        [data.log]
        file = "log.csv"
    """
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as name:
        folder = Path(name)
        (folder / "p.toml").write_text("\n".join([problem, *observe]))
        header = ",".join(["t", *(f"s{i}" for i in range(sensors))])
        table = np.c_[DT * np.arange(stops), with_gaps(waves(sensors, stops), ragged)]
        np.savetxt(folder / "log.csv", table, "%.9g", ",", header=header, comments="")
        arguments = ["fit", folder / "p.toml", "--out", folder / "run", "--force", "--quiet"]
        seconds, (_, memory) = best_time(lambda: run("latentfem", *arguments), repeats)
    return {"seconds": seconds, "gigabytes": memory}


def time_statsmodels(model: Heat, ragged: bool, repeats: int) -> dict[str, float]:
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


def compare(size: Size, whole_command: bool, repeats: int) -> None:
    model, peers = heat(*size), {}
    if importlib.util.find_spec("dynamax"):
        peers["dynamax"] = time_dynamax(model, 3)
    for ragged in False, True:
        theirs = time_statsmodels(model, ragged, 3)
        peers["statsmodels"] = theirs.pop("seconds")
        line: dict[str, Any] = {"size": size, "gaps": "ragged" if ragged else "every tenth"}
        if whole_command:
            ours = time_command(size, ragged, repeats)
        else:
            work = "ragged" if ragged else "smooth"
            ours = json.loads(run("examples/speed", work, *size, 1, repeats)[0])
            line["difference"] = max(abs(ours[key] / value - 1) for key, value in theirs.items())
        line["seconds"] = {"fit" if whole_command else "latentfem": ours["seconds"], **peers}
        line["times_faster"] = min(peers.values()) / ours["seconds"]
        print(json.dumps(line), flush=True)


def grow() -> None:
    for stops in 10_000, 100_000, 1_000_000:
        size = (100, 10, stops)
        print(json.dumps({"size": size, **time_command(size, False, 1)}), flush=True)


def main() -> None:
    cases: dict[str, Callable[[], None]] = {
        # First, since a child's peak memory counts this process's own.
        "growth": grow,
        "large": lambda: compare((200, 10, 1000), False, 5),
        "small": lambda: compare((32, 32, 10_000), False, 5),
        "command": lambda: compare((200, 10, 4000), True, 3),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    chosen = parser.parse_args().only
    # These are read at start-up. OpenBLAS's can pin the peers to slower kernels.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | MALLOC
    if environment != dict(os.environ):
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))
    build = [
        "cargo",
        "build",
        "--quiet",
        "--release",
        "--workspace",
        "--bins",
        "--example",
        "speed",
    ]
    subprocess.check_call(build, cwd=ROOT)
    for name, case in cases.items():
        if name in chosen:
            case()


if __name__ == "__main__":
    main()
