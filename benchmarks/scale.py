"""A two-field reaction-diffusion system of a hundred thousand unknowns."""

import numpy as np
from arrays import Array, coverage, write_table
from bench import FIRST_SEED, Bench
from program import peer
from scale_scipy import DT, RANK, SENSOR_SD, SIDE, START_SD, Model
from sheet import LINEAR, Sheet, number

SENSORS = 512
PROBLEM = """
domain = { x = [0, 50], y = [0, 50] }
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


def draw(model: Model, steps: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The readings, and the last true u."""
    state, rows = model.start() + model.root(START_SD) @ random.normal(size=RANK), []
    for _ in range(steps):
        state = model.step(state, model.forcing @ random.normal(size=RANK))[0]
        rows.append(random.normal(model.sensors @ state, SENSOR_SD))
    return np.array(rows), state[::2]


def on_grid(cells: int, x: Array, y: Array, values: Array) -> Array:
    side = round(len(x) ** 0.5)
    square = values[np.lexsort((y.round(6), x.round(6)))].reshape(side, side)
    return square[:: side // cells, :: side // cells]


def scale(bench: Bench, sheet: Sheet) -> None:
    """Scale

    FitzHugh and Nagumo's two fields are fitted at rank 128 to 512 sensors, over 20 steps. The truth
    is drawn on 128 cells a side, and the targets are for 256 (132,098 states). Our filter's time is
    what `output.filtered` adds to a fit. The baseline is the same filter in
    `benchmarks/scale_scipy.py`.
    """
    sizes, steps = bench.size(([64, 128, 256], 20), ([12, 24], 2))
    random, problem = np.random.default_rng(FIRST_SEED), bench.problem(PROBLEM)
    sensors = random.uniform(0, SIDE, (SENSORS, 2))
    model = Model(sizes[1], sensors)
    readings, last = draw(model, steps, random)
    truth, times = on_grid(sizes[0], model.x, model.y, last), DT * np.arange(1, steps + 1)
    columns = np.repeat(times, SENSORS), np.tile(sensors, (steps, 1)), readings.ravel()
    write_table(problem.with_name("log.csv"), "t,x,y,value", *columns)
    fits, span = [], f"domain.t=[0, {steps * DT}]"
    for cells in sizes:
        fits.append(fit := bench.fit(problem, span, f"method.cells={cells}"))
        found = fit.fields()
        mean, sd = (
            on_grid(sizes[0], found["x"], found["y"], found[key][-1]) for key in ("u_mean", "u_sd")
        )
        sheet.row(
            {
                "Cells a side": cells,
                "The whole `fit`, a step": number(fit.wall / steps, "s"),
                "Memory": number(fit.megabytes / 1e3, "GB"),
                "Variance kept": number(fit.summary["checks"]["filter"]["variance_kept"], "%", 4),
                "Truth inside the band": number(coverage(mean, sd, truth), "%"),
            }
        )
    both = bench.fit(problem, span, f"method.cells={cells}", "output.filtered=true")
    ours = (both.summary["timing"]["smooth"] - fit.summary["timing"]["smooth"]) / steps
    sheet.at_most("The filter, a step", ours, 1, "s")
    sheet.at_most("The whole `fit`, a step", fit.wall / steps, 2, "s")
    sheet.at_most("Memory", max(fit.megabytes, both.megabytes) / 1e3, 4, "GB")
    sheet.at_most(
        "Time for a cell, over that on a quarter as many", fit.wall / fits[-2].wall / 4, LINEAR, "x"
    )
    np.savez(problem.with_name("log.npz"), sensors=sensors, readings=readings[:3])
    theirs = peer("scale_scipy.py", cells, problem.with_name("log.npz"))
    sheet.note("SciPy's filter, a step", number(theirs, "s"))
    sheet.at_least("Speed over SciPy's", theirs / ours, 3, "x")
