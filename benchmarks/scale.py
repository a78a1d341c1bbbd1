"""Fit a two-field reaction-diffusion system at rank 128 to 512 sensors, beside a filter in SciPy.

The truth is drawn on 128 cells a side. The filter's own time, with each step's variances, is what
`output.filtered` adds to a fit.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from program import latentfem
from scale_scipy import DT, RANK, SENSOR_SD, SIDE, START_SD, Model, filtered
from waves import Array

STEPS, SENSORS = 20, 512
PROBLEM = """
domain = { x = [0, 50], y = [0, 50], t = [0, 2] }
data.log = { file = "log.csv", observe.value = "u + noise(0.01)" }
method = { rank = 128, dt = 0.1 }
[fields.u]
equation = "u_t = lap(u) + u - u^3 - v + noise(0.05, length=8)"
initial = "cos(pi*x/25)*cos(pi*y/50) + noise(0.1, length=8)"
boundary.all = "u_n = 0"
[fields.v]
equation = "v_t = 0.5*lap(v) + 0.2*u - 0.1*v + noise(0.02, length=8)"
initial = "0.3*cos(pi*y/25) + noise(0.05, length=8)"
boundary.all = "v_n = 0"
"""


def draw(sensors: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The readings, and the last true u by rows of x."""
    model, rows = Model(128, sensors), []
    state: Array = model.start() + model.root(START_SD) @ random.normal(size=RANK)
    for _ in range(STEPS):
        state = model.step(state, model.forcing @ random.normal(size=RANK))[0]
        rows.append(model.sensors @ state + SENSOR_SD * random.normal(size=SENSORS))
    return np.array(rows), on_coarse_grid(model.x, model.y, state[::2])


def on_coarse_grid(x: Array, y: Array, values: Array) -> Array:
    side = round(len(x) ** 0.5)
    return values[np.lexsort((y.round(6), x.round(6)))].reshape(side, side)[
        :: side // 64, :: side // 64
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", nargs="+", type=int, default=[64, 128, 256])
    parser.add_argument("--scipy-steps", type=int, default=4)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    sensors = random.uniform(0, SIDE, (SENSORS, 2))
    readings, truth = draw(sensors, random)
    times = np.repeat(DT * np.arange(1, STEPS + 1), SENSORS)
    rows = np.column_stack([times, np.tile(sensors, (STEPS, 1)), readings.ravel()])
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name) / "fit"
        np.savetxt(folder / "log.csv", rows, "%.9g", ",", header="t,x,y,value", comments="")
        (folder / "problem.toml").write_text(PROBLEM)
        for cells in arguments.cells:
            settings: tuple[str, ...] = (f"method.cells={cells}",)
            summary = latentfem(
                "fit", folder / "problem.toml", "--threads", 2, out=out, settings=settings
            )
            fields = dict(np.load(out / "fields.npz"))
            mean, sd = (
                on_coarse_grid(fields["x"], fields["y"], fields[key][-1])
                for key in ("u_mean", "u_sd")
            )
            print(
                f"{cells} cells a side: the whole fit {summary['wall'] / STEPS:.2f} s a step, "
                f"{summary['megabytes'] / 1e3:.1f} GB; "
                f"variance kept {summary['checks']['filter']['variance_kept']:.2%}; "
                f"u off by {np.sqrt(np.mean((mean - truth) ** 2)):.4f}, "
                f"{np.mean(np.abs(mean - truth) <= 1.96 * sd):.0%} inside the band",
                flush=True,
            )
        settings += ("output.filtered=true",)
        both = latentfem("fit", folder / "problem.toml", "--threads", 2, out=out, settings=settings)
    ours = (both["timing"]["smooth"] - summary["timing"]["smooth"]) / STEPS
    print(f"latentfem's filter: {ours:.2f} s a step", flush=True)
    if arguments.scipy_steps:
        model = Model(cells, sensors)
        began = time.perf_counter()
        list(filtered(model, readings[: arguments.scipy_steps]))
        theirs = (time.perf_counter() - began) / arguments.scipy_steps
        print(f"SciPy's filter: {theirs:.2f} s a step, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
