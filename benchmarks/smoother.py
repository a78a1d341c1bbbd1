"""The exact smoother's speed, alone and in the whole command."""

from pathlib import Path

import numpy as np
from arrays import Array, numbered, write_table
from bench import Bench
from program import built, latentfem, peer, run
from sheet import LINEAR, Sheet, number
from smoother_peers import DIFFUSIVITY, DT, NOISE, waves, with_gaps

SENSORS = 10
HEADER = f"t,{numbered('s', SENSORS)}"
GAPS = {"smooth": "every tenth", "ragged": "ragged"}


def log(stops: int, gaps: str) -> Array:
    return np.c_[DT * np.arange(stops), with_gaps(waves(SENSORS, stops), gaps == "ragged")]


def write_problem(bench: Bench, states: int, rows: Array) -> Path:
    text = f"""
        domain.x = [0, 1]
        method = {{ cells = {states - 1}, dt = {DT}, checks = false }}
        [fields.u]
        equation = "u_t = {DIFFUSIVITY}*u_xx + noise({NOISE})"
        initial = "noise(1, length=0)"
        boundary.all = "u = 0"
        [data.log]
        file = "log.csv"
    """
    observe = [f'observe.s{i} = "u(x={(i + 0.5) / SENSORS}) + noise(0.01)"' for i in range(SENSORS)]
    problem = bench.problem("\n".join([text, *observe]))
    write_table(problem.with_name("log.csv"), HEADER, rows)
    return problem


def smoother(bench: Bench, sheet: Sheet) -> None:
    """The smoother beside statsmodels and dynamax

    Smoothed means and variances of a stochastic heat equation. A tenth of the stops have no
    readings: every tenth, or ragged ones in no pattern, with which the covariances never settle.
    dynamax takes no gaps, and runs at 4,000 stops only if it won at 1,000. We run before and after
    each peer, and each side's best time counts.
    """
    large, small, stops = bench.size(
        ((200, 10, 1000), (32, 32, 10_000), 4000), ((12, 10, 50), (4, 4, 50), 60)
    )

    def compare(work: str, gaps: str, ours: float, peers: dict[str, float], target: float) -> None:
        times = {name: peers.get(name, "") for name in ("statsmodels", "dynamax")}
        sheet.row({"Seconds for": work, "Gaps": GAPS[gaps], "latentfem": ours, **times})
        sheet.at_least(
            f"Speed over the faster peer's: {work}; gaps {GAPS[gaps]}",
            min(peers.values()) / ours,
            target,
            "x",
        )

    differences, rivals = [], {"statsmodels"}
    for size, target in [(large, 10), (small, 3)]:
        peers = {"dynamax": peer("smoother_peers.py", "dynamax", "smooth", *size, 3)["seconds"]}
        for gaps in GAPS:
            command = ("env", "RAYON_NUM_THREADS=2", built("speed"), gaps, *size, 1, 3)
            before = run(*command).json()
            theirs = peer("smoother_peers.py", "statsmodels", gaps, *size, 3)
            ours, peers["statsmodels"] = (
                min(before["seconds"], run(*command).json()["seconds"]),
                theirs.pop("seconds"),
            )
            compare("{} states, {} sensors, {:,} stops".format(*size), gaps, ours, peers, target)
            differences += [abs(before[key] / value - 1) for key, value in theirs.items()]
            if size == large:
                rivals.add(min(peers, key=peers.__getitem__))
    sheet.note("Largest relative difference from statsmodels' results", number(max(differences)))
    for gaps in GAPS:
        problem = write_problem(bench, large[0], log(stops, gaps))
        first, arguments = bench.fit(problem).wall, (gaps, large[0], SENSORS, stops, 2)
        peers = {name: peer("smoother_peers.py", name, *arguments)["seconds"] for name in rivals}
        ours = min(first, bench.fit(problem).wall)
        compare(f"the whole `fit`, {large[0]} states, {stops:,} rows", gaps, ours, peers, 10)


def long_logs(bench: Bench, sheet: Sheet) -> None:
    """A million rows

    The whole of `fit` on the same equation, with 100 states and 10 sensors, and then `update` with
    ten more rows. Ragged gaps are measured on the shorter logs alone.
    """
    lengths = bench.size([10_000, 100_000, 1_000_000], [20, 200, 2000])
    for gaps, counts in [("ragged", lengths[:-1]), ("smooth", lengths)]:
        fits = []
        for count in counts:
            rows = log(count + 10, gaps)
            problem = write_problem(bench, 100, rows[:count])
            fits.append(fit := bench.fit(problem))
            cost = {"Seconds": fit.wall, "Processor seconds": fit.cpu, "MB": fit.megabytes}
            sheet.row({"Rows": f"{count:,}", "Gaps": GAPS[gaps], **cost})
        figure = f"Time for a row, over that in a tenth as many; gaps {GAPS[gaps]}"
        sheet.at_most(figure, fit.wall / fits[-2].wall / 10, LINEAR, "x")
    sheet.at_most(f"Memory for {count:,} rows", fit.megabytes / 1e3, 2, "GB")
    new, grown = problem.with_name("new.csv"), problem.with_name("log.csv")
    write_table(new, HEADER, rows[count:])
    with grown.open("a") as file:
        file.write(new.read_text().partition("\n")[2])
    for name, path in [("a file of their own", new), ("the grown file", grown)]:
        update = latentfem(
            "update", fit.folder, out=bench.folder(), settings=[f"data.log.file='{path}'"]
        )
        sheet.note(
            f"`update` from {name}", f"{number(update.wall, 's')}, {number(update.megabytes, 'MB')}"
        )
