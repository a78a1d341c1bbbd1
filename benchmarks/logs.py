"""Constants and intervals from sensor logs, real and simulated."""

from pathlib import Path

import numpy as np
from arrays import Array, coverage, error, holds, write_table
from bench import FIRST_SEED, Bench
from program import Run, built, latentfem, run, two_at_a_time
from sheet import Sheet, number, with_range

COARSE = ["method.cells=6", "method.guard=false", "method.checks=false"]
ROD = """
domain.x = [{near}, {far}]
parameters.D = "loguniform({least}, {most})"
fields.T.equation = "T_t = D*T_xx + noise()"
fields.T.initial = "rod.near + noise(2, length={length})"
fields.T.boundary = {{ xmin = "T = rod.near", xmax = "T_n = 0" }}
data.rod.file = '{file}'
data.rod.rename = {{ t = "timestamp/s", near = "thermistor_0/C" }}
"""
THERMISTORS = dict(enumerate([0.008, 0.013, 0.018, 0.023, 0.028, 0.033, 0.043], start=1))
AUTHORS = {"al_40s.csv": 9.28e-5, "al_35s.csv": 9.18e-5, "al_5s.csv": 5.63e-5}
BEACH = """
domain.x = [12.64, 23.23]
parameters.h = "interp(x, [15.04, 19.4, 22.33, 23.23], [0.218, 0.13574, 0.1162, 0.04697])"
fields.eta.equation = "eta_tt = d(9.81*h*eta_x, x) + noise()"
fields.eta.initial = 0
fields.eta.initial_t = 0
fields.eta.boundary = {{ xmin = "eta = gauges.G4_M", xmax = "eta_n = 0" }}
data.gauges.file = '{file}'
output.x = [20.86]
"""
WAVE_RECORD = "flume-beach/ts3a.txt"
GAUGES = {"G5_M": 15.04, "G6_M": 17.22, "G7_M": 19.4, "G9_M": 22.33, "G10_M": 22.8}
ICE = """
domain.z = [1, 10]
parameters.kappa = "loguniform(1e-8, 1e-4)"
fields.T.equation = "T_t = kappa*T_zz + noise()"
fields.T.initial = "-10 + noise(10, length=2)"
fields.T.boundary = {{ zmin = "T_n = noise()", zmax = "T_n = noise()" }}
data.log.file = '{file}'
"""


def rod(bench: Bench, file: Path, sensors: list[int], metre: float = 1, second: float = 1) -> Path:
    """The problem, in units in which a metre and a second have these sizes."""
    lengths = {"near": 0.003 * metre, "far": 0.046 * metre, "length": 0.01 * metre}
    unit = metre**2 / second
    lines = [ROD.format(file=file, least=1e-6 * unit, most=1e-3 * unit, **lengths)]
    for i in sensors:
        model = f"T(x={THERMISTORS[i] * metre}) + b{i} + noise()"
        lines += [
            f'parameters.b{i} = "normal(0, 0.3)"',
            f'data.rod.observe."thermistor_{i}/C" = "{model}"',
        ]
    return bench.problem("\n".join(lines + bench.size([], COARSE)))


def rods(bench: Bench, sheet: Sheet) -> None:
    """Real rods

    An aluminium rod driven at one end, logged by Yash Pincha and Isaac Reid of Imperial College
    London ([nonlinear-heat](https://github.com/yashpincha/nonlinear-heat)). The model is `T_t =
    D*T_xx + noise()`, with the first thermistor as one boundary, the other end insulated, and an
    unknown offset for each of the other seven. The files are unedited, and D is in m²/s.
    """

    def describe(label: str, fit: Run, theirs: float, unit: float = 1) -> None:
        found = {"D": with_range(fit.interval("D") / unit), "The authors' D": theirs}
        checks = {"Verdict": fit.summary["checks"]["verdict"], "Processor seconds": fit.cpu}
        sheet.row({"Log": label, **found, **checks})

    every, fits = list(THERMISTORS), {}
    for name, theirs in AUTHORS.items():
        fit = fits[name] = bench.fit(rod(bench, bench.data / "rod" / name, every))
        describe(f"`{name}`", fit, theirs)
        estimate, low, high = found = fit.interval("D")
        if name == "al_5s.csv":
            verdict = fit.summary["checks"]["verdict"]
            sheet.judge(f"`{name}`: verdict", verdict, "does-not-fit", verdict == "does-not-fit")
            continue
        sheet.at_most(f"`{name}`: D off the authors' by", abs(estimate / theirs - 1), 0.15, "%")
        sheet.judge(
            f"`{name}`: interval",
            with_range(found),
            f"holds {number(theirs)}",
            holds(found, theirs),
        )
        sheet.at_most(f"`{name}`: half-width", (high - low) / 2 / estimate, 0.25, "%")
        sheet.at_most(f"`{name}`: time", fit.wall, 10, "s")

    name, converted, unit = "al_40s.csv", bench.folder() / "minutes.csv", 60e6
    source = bench.data / "rod" / name
    header, rows = source.read_text().splitlines()[3], np.loadtxt(source, delimiter=",", skiprows=4)
    write_table(converted, header, rows[:, 0] / 60, rows[:, 1:], form="%.12g")
    fit = bench.fit(rod(bench, converted, every, 1000, 1 / 60))
    describe(f"`{name}` in millimetres and minutes", fit, AUTHORS[name], unit)
    change = np.abs(fit.interval("D") / unit / fits[name].interval("D") - 1).max()
    sheet.at_most("Change of D and its interval with the units", change, 0.01, "%")
    lone = bench.size([1, 4, 7], [1])
    singles = two_at_a_time(lambda i: bench.fit(rod(bench, source, [i]), threads=1), lone)
    for i, fit in zip(lone, singles, strict=True):
        describe(f"`{name}`, thermistor {i} alone", fit, AUTHORS[name])


def predict_gauge(bench: Bench, file: Path, offset: str = "0") -> Run:
    lines = [BEACH.format(file=file)]
    for name, x in GAUGES.items():
        lines.append(f'parameters.b{name} = "{offset}"')
        lines.append(f'data.gauges.observe.{name} = "eta(x={x}) + b{name} + noise()"')
    return bench.fit(bench.problem("\n".join(lines + bench.size([], COARSE))), threads=1)


def judge_gauge(sheet: Sheet, label: str, fit: Run, held_out: Array) -> None:
    found = fit.fields()
    noise = np.mean([fit.interval(f"gauges.{name}.noise")[0] for name in GAUGES])
    mean, sd = found["eta_mean"].ravel(), np.hypot(found["eta_sd"].ravel(), noise)
    sheet.at_most(f"{label}: error at G8", error(mean, held_out), 0.16, "%")
    sheet.at_least(f"{label}: inside the band", coverage(mean, sd, held_out), 0.9, "%")
    sheet.note(f"{label}: processor time", number(fit.cpu, "s"))


def beach(bench: Bench, sheet: Sheet) -> None:
    """A real wave on a beach

    A solitary wave in a flume of the US Army Corps of Engineers' Coastal and Hydraulics Laboratory
    (`ts3a.txt` in
    [nthmp-benchmark-problems](https://github.com/rjleveque/nthmp-benchmark-problems)). The model is
    `eta_tt = d(9.81*h*eta_x, x) + noise()` from rest, with gauge G4 as the boundary. G8 is held
    out, and its band has the other gauges' mean noise.
    """
    source = bench.data / WAVE_RECORD
    rows = np.loadtxt(source, skiprows=7)
    judge_gauge(sheet, "The file as it is", predict_gauge(bench, source), rows[:, 5])
    exact = bench.problem(BEACH.format(file=source).replace(" + noise()", ""))
    settings = (
        f"method.cells={bench.size(160, 10)}",
        "method.dt=0.01",
        f"output.t={rows[:, 0].tolist()}",
    )
    alone = latentfem("simulate", exact, out=bench.folder(), settings=settings).fields()["eta_mean"]
    sheet.note("The equation alone: error at G8", number(error(alone.ravel(), rows[:, 5]), "%"))


def beach_offsets(bench: Bench, sheet: Sheet) -> None:
    """The beach's offsets

    Each gauge of [the beach](#a-real-wave-on-a-beach) has an offset. Here they are subtracted from
    the file, or else are unknowns; no fit can know that of G8, which is then left in.
    """
    source, levelled = bench.data / WAVE_RECORD, bench.folder() / "levelled.csv"
    rows = np.loadtxt(source, skiprows=7)
    still = (rows - np.r_[0, rows[:20, 1:].mean(0)]).round(6)
    write_table(levelled, ",".join(["t", *(f"G{i}_M" for i in range(4, 11))]), still)
    cases = [(levelled, "0"), (source, "normal(0, 0.001)")]
    fits = two_at_a_time(lambda case: predict_gauge(bench, *case), cases)
    for label, fit, table in zip(["Subtracted", "As unknowns"], fits, [still, rows], strict=True):
        judge_gauge(sheet, label, fit, table[:, 5])


def ice(bench: Bench, sheet: Sheet) -> None:
    """Real ice with a failing sensor

    Temperatures from a weather station of the Geological Survey of Denmark and Greenland
    (`test_raw1.txt` in [pypromice](https://github.com/GEUS-Glaciology-and-Climate/pypromice)). The
    model is `T_t = kappa*T_zz + noise()` from 1 to 10 m, with an unknown flux at each end. The
    sensor at 1 m fails without a flag.
    """

    def fit(depths: list[int]) -> Run:
        lines = [ICE.format(file=bench.data / "logger-toa5/test_raw1.txt")]
        lines += [f'data.log.observe.TemperatureIce{z}m_Avg = "T(z={z}) + noise()"' for z in depths]
        short = bench.size([], ["domain.t=[0, 3e4]", "method.cells=9"])
        return bench.fit(bench.problem("\n".join(lines)), *short, threads=1)

    sound = [2, 3, 4, 5, 6, 7, 10]
    whole, without = two_at_a_time(fit, [[1, *sound], sound])
    failing = " ".join(whole.warnings("failing-sensor"))
    named = [f"{z} m" for z in [1, *sound] if f"TemperatureIce{z}m_Avg" in failing]
    sheet.judge("Sensors named as failing", ", ".join(named) or "none", "1 m", "1 m" in named)
    sheet.at_most("Sound sensors among them", len(set(named) - {"1 m"}), 0)
    found, reference = whole.interval("kappa"), without.interval("kappa")
    sheet.note("kappa without that column, m²/s", with_range(reference))
    sheet.judge(
        "kappa with it", with_range(found), "inside that interval", holds(reference, found[0])
    )
    sheet.note("Processor time", number(whole.cpu, "s"))


def intervals(bench: Bench, sheet: Sheet) -> None:
    """Intervals on simulated rods

    `crates/latentfem/examples/coverage` fits `u_t = D*u_xx + noise()` to 200 logs of four sensors
    and 100 rows, for each kind of truth. `Forced` and `Quiet` follow the model, with and without
    noise in the equation. `Loss` adds `-h*u` and `Source` a local heater. In `Drift` each sensor's
    zero takes a random walk, and in `Ramp` it moves steadily. A lower interval score is better, and
    the physics-only band is that of `simulate` under the prior.
    """
    printed = run(built("coverage"), bench.size(200, 2), FIRST_SEED).printed
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in printed.strip().splitlines()
    )
    table = [dict(zip(header, row, strict=True)) for row in rows]
    for row in table:
        sheet.row(row)

    def column(name: str, rows: list[dict[str, str]]) -> list[float]:
        return [float(row[name].replace("%", "e-2")) for row in rows]

    right = [row for row in table if row["Truth"] in ("Forced", "Quiet")]
    wrong = [row for row in table if row not in right]
    for name in ("D held", "Field held"):
        sheet.calibrated(f"{name}, with the right model", column(name, right))
        sheet.at_least(f"{name}, with a wrong model", column(name, wrong), 0.85, "%")
    sheet.at_most("Width over the prior's", column("Width / prior's", table), 0.25, "%")
    ratios = np.divide(column("Interval score", table), column("Physics-only score", table))
    sheet.at_most("Interval score over the physics-only band's", ratios, 1, "x")
