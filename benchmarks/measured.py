"""Non-linear equations fitted to two real experiments."""

import csv

import numpy as np
from arrays import Array, coverage, error, write_table
from bench import Bench
from program import two_at_a_time
from sheet import Sheet, number, with_range

# KdV for waves that are recorded at fixed gauges. It steps along the flume, so `t` is the distance
# in depths, and `s` is the time since the front would have passed. `f` is 3/2 the height in depths.
FLUME = """
domain = { s = [-20, 140], periodic = ["s"], t = [0, 201] }
fields.f.equation = "f_t - f*f_s - f_sss/6 = noise()"
fields.f.initial = "-0.0375*(tanh(0.925*s) - tanh(0.925*(s - 12.2))) + noise(0.01, length=1.5)"
data.gauges = { file = "gauges.csv", observe.height = "f + noise()" }
method = { cells = 128, dt = 2.5, checks = false }
"""
CELLS = """
domain.x = [0, 1242]
[parameters]
D = "loguniform(10, 10000)"
kr = "loguniform(0.001, 1)"
kg = "loguniform(0.001, 1)"
outside = "1 - step(x - 400)*step(900 - x)"
[fields.u]
equation = "u_t = D*u_xx - kr*u + 2*kg*v*(1 - u - v) + noise()"
initial = "0.055*outside + noise(0.01, length=100)"
boundary.all = "u_n = 0"
[fields.v]
equation = "v_t = D*v_xx + kr*u - kg*v*(1 - u - v) + noise()"
initial = "0.055*outside + noise(0.01, length=100)"
boundary.all = "v_n = 0"
[data.counts]
file = "counts.csv"
observe = { red = "u + noise()", green = "v + noise()" }
"""
# The ends of the published values, and the width of each prior as a factor.
PUBLISHED = {"D": (700, 700), "kr": (0.025, 0.03), "kg": (0.0725, 0.075)}
PRIOR_FACTOR = 1000


def flume(bench: Bench, sheet: Sheet) -> None:
    """A real KdV wave

    Hammack and Segur's wave passes five gauges (`Fig2?Fixed.out` in
    [WaterWaves1D.jl](https://github.com/WaterWavesModels/WaterWaves1D.jl), each for its first 130
    units of time). KdV is stepped along the flume, with its noise fitted anew without each middle
    gauge. The target is the error of the equation alone, started from the first gauge.
    """
    gauges = {}
    for index, name in enumerate("abcde"):
        rows = np.loadtxt(bench.data / f"flume-kdv/Fig2{name}Fixed.out")
        gauges[1 + 50 * index] = rows[rows[:, 0] < 130]
    coarse = bench.size([], ["method.cells=24", "method.dt=25"])

    def predictions(shown: set[int], *settings: str) -> dict[int, Array]:
        """The mean and sd of each reading, by gauge."""
        problem = bench.problem(FLUME)
        # The models' gauges stand one depth further on than the records' clocks say.
        rows = [[x, s - 1, f if x in shown else np.nan] for x in gauges for s, f in gauges[x]]
        write_table(problem.with_name("gauges.csv"), "t,s,height", np.array(rows))
        with (
            bench.fit(problem, *coarse, *settings, threads=1).folder / "predictions.csv"
        ).open() as file:
            found = [
                [float(row[key]) for key in ("t", "s", "mean", "sd")]
                for row in csv.DictReader(file)
            ]
        return {x: np.transpose([row[2:] for row in sorted(found) if row[0] == x]) for x in gauges}

    alone = predictions({1}, 'fields.f.equation="f_t - f*f_s - f_sss/6 = 0"')
    middles = bench.size([51, 101, 151], [101])
    fits = two_at_a_time(lambda hidden: predictions(set(gauges) - {hidden}), middles)
    for hidden, found in zip(middles, fits, strict=True):
        (mean, sd), heights, name = found[hidden], gauges[hidden][:, 1], f"At {hidden - 1} depths"
        sheet.at_most(f"{name}: error", error(mean, heights), error(alone[hidden][0], heights), "%")
        sheet.at_least(f"{name}: inside the band", coverage(mean, sd, heights), 0.85, "%")


def cells(bench: Bench, sheet: Sheet) -> None:
    """Real cells

    Vittadello and others counted two kinds of cell as they closed a scratch (`datat*.txt` in
    [ProfMJSimpson/Identifiability](https://github.com/ProfMJSimpson/Identifiability)). D is in
    µm²/h and the rates in 1/h. Each prior is log-uniform, and "much narrower" is taken as a quarter
    of it.
    """
    source, problem = bench.data / "cells", bench.problem(CELLS)
    rows = [[t, *row] for t in (0, 16, 32, 48) for row in np.loadtxt(source / f"datat{t}.txt")]
    write_table(problem.with_name("counts.csv"), "t,x,red,green", np.array(rows))
    fit = bench.fit(
        problem, *bench.size([], ["method.cells=6", "method.dt=16", "method.guard=false"])
    )
    for name, (least, most) in PUBLISHED.items():
        _, low, high = found = fit.interval(name)
        published = " to ".join(dict.fromkeys(map(number, (least, most))))
        sheet.judge(name, with_range(found), f"meets {published}", low <= most and least <= high)
        width = np.log(high / low) / np.log(PRIOR_FACTOR)
        sheet.at_most(f"{name}: width over the prior's, in logarithms", width, 0.25, "%")
    sheet.note("Time", number(fit.wall, "s"))
