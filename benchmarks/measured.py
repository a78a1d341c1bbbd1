"""Fit non-linear equations to two real experiments.

FLUME holds Fig2{a..e}Fixed.out of github.com/WaterWavesModels/WaterWaves1D.jl (Hammack and Segur).
CELLS holds datat{0,16,32,48}.txt of github.com/ProfMJSimpson/Identifiability (Vittadello et al).
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from program import latentfem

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
PUBLISHED = {"D": "700", "kr": "0.025 to 0.030", "kg": "0.0725 to 0.075"}


def table(path: Path, header: str, rows: list[list[object]]) -> None:
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def expected(run: Path, distance: int) -> np.ndarray:
    """The mean and sd of each reading at one gauge."""
    with (run / "predictions.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["t"]) == distance]
    rows.sort(key=lambda row: float(row["s"]))
    return np.array([[float(row["mean"]), float(row["sd"])] for row in rows]).T


def flume(source: Path, folder: Path) -> None:
    gauges = {}
    for index, name in enumerate("abcde"):
        rows = np.loadtxt(source / f"Fig2{name}Fixed.out")
        gauges[1 + 50 * index] = rows[rows[:, 0] < 130]
    (folder / "problem.toml").write_text(FLUME)

    def write(shown: set[int]) -> None:
        # The models' gauges stand one depth further on than the records' clocks say.
        rows = [[x, s - 1, f if x in shown else ""] for x in gauges for s, f in gauges[x]]
        table(folder / "gauges.csv", "t,s,height", rows)

    write({1})
    exact = ('fields.f.equation="f_t - f*f_s - f_sss/6 = 0"',)
    latentfem("fit", folder / "problem.toml", out=folder / "alone", settings=exact)
    for hidden in (51, 101, 151):
        write(set(gauges) - {hidden})
        seconds = latentfem("fit", folder / "problem.toml", out=folder / "fit")["wall"]
        (mean, sd), heights = expected(folder / "fit", hidden), gauges[hidden][:, 1]
        error, alone = (
            np.linalg.norm(guess - heights) / np.linalg.norm(heights)
            for guess in (mean, expected(folder / "alone", hidden)[0])
        )
        inside = np.mean(np.abs(mean - heights) <= 1.96 * sd)
        scores = f"error {error:.0%}, the equation alone {alone:.0%}, inside the band {inside:.0%}"
        print(f"gauge at {hidden - 1} depths held out: {scores}, {seconds:.0f} s", flush=True)


def cells(source: Path, folder: Path) -> None:
    rows = [[t, *row] for t in (0, 16, 32, 48) for row in np.loadtxt(source / f"datat{t}.txt")]
    table(folder / "counts.csv", "t,x,red,green", rows)
    (folder / "problem.toml").write_text(CELLS)
    summary = latentfem("fit", folder / "problem.toml", out=folder / "fit")
    for name, published in PUBLISHED.items():
        estimate, low, high = (summary["parameters"][name][k] for k in ("estimate", "low", "high"))
        print(f"{name} = {estimate:.3g} ({low:.3g} to {high:.3g}); published {published}")
    print(f"{summary['wall']:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flume", type=Path)
    parser.add_argument("--cells", type=Path)
    arguments = parser.parse_args()
    for source, run in [(arguments.flume, flume), (arguments.cells, cells)]:
        if source:
            with tempfile.TemporaryDirectory() as folder:
                run(source, Path(folder))


if __name__ == "__main__":
    main()
