"""Every command on every kind of job, through each interface."""

import itertools
import sys
from pathlib import Path

import numpy as np
from bench import FIRST_SEED, Bench
from program import HERE, Failed, Process, TooSlow, built, run
from sheet import LINEAR, Sheet, number
from survey_jobs import JOBS, PRIOR_JOBS, SMALL_SENSOR_JOBS, Job, Writer

LONGEST, SHORT = 60, 4
COMMAND_LINE = "Command line"
PROBLEM_FILES = {"simulate": "stated.toml", "predict": "empty.toml", "update": "new.toml"}
# A process, or why there is none.
Cost = Process | str
Prepared = tuple[Job, Path]


def prepare(bench: Bench, write: Writer, size: int) -> Prepared:
    folder = bench.folder()
    job = write(folder, size, np.random.default_rng(FIRST_SEED))
    texts = {
        "problem": job.problem,
        "stated": job.with_known_constants(),
        "empty": "",
        "new": 'data.log.file = "new.csv"',
    }
    for name, text in texts.items():
        (folder / f"{name}.toml").write_text(text)
    return job, folder


def measure(job: Job, folder: Path, command: str, interface: str, threads: int) -> Cost:
    """`predict` and `update` follow the folder's last `fit`."""
    problem, out = folder / PROBLEM_FILES.get(command, "problem.toml"), folder / command
    earlier: list[object] = [folder / "fit"] if command in ("predict", "update") else []
    until = [job.until] if command == "predict" else []
    if earlier and not (folder / "fit/summary.json").exists():
        return "no fit"
    words: list[object]
    if interface == COMMAND_LINE:
        words = [built("latentfem"), command, *earlier, problem, f"--threads={threads}"]
        words += [] if command == "check" else ["--out", out, "--force", "--quiet"]
        words += [f"--until={time}" for time in until]
    else:
        words = (
            [built("command")]
            if interface == "Rust"
            else [sys.executable, HERE / "python_command.py"]
        )
        words += [command, threads, problem, out, *earlier, *until]
    try:
        return run(*words, limit=LONGEST)
    except Failed as failure:
        print(failure, file=sys.stderr)
        return f"over {LONGEST}" if isinstance(failure, TooSlow) else "failed"


def shown(cost: Cost, key: str = "wall") -> str:
    return cost if isinstance(cost, str) else number(getattr(cost, key), digits=2)


def compare(
    bench: Bench, command: str, small: Prepared, large: Prepared
) -> tuple[dict[str, str], list[Cost]]:
    """A row's cells, and its costs: first the command line's on two threads, small and large."""

    def on_threads(job: Prepared, interface: str) -> list[Cost]:
        two = measure(*job, command, interface, 2)
        return (
            [measure(*job, command, interface, 1), two]
            if is_short(two) and not bench.is_quick
            else [two]
        )

    costs = {COMMAND_LINE: on_threads(small, COMMAND_LINE)}
    usual = costs[COMMAND_LINE][-1]
    costs |= {own: on_threads(small, own) if is_short(usual) else [] for own in ("Rust", "Python")}
    costs["Large"] = [usual] if bench.is_quick else on_threads(large, COMMAND_LINE)
    larger = costs["Large"][-1]
    cells = {name: ", ".join(map(shown, own)) for name, own in costs.items()}
    cells["Growth"] = number(ratio, "x", 2) if (ratio := growth(usual, larger)) else ""
    cells["MB: small, large"] = ", ".join(shown(cost, "megabytes") for cost in (usual, larger))
    return cells, [usual, larger, *itertools.chain(*costs.values())]


def is_short(cost: Cost) -> bool:
    return isinstance(cost, Process) and cost.wall < SHORT


def growth(small: Cost, large: Cost) -> float | None:
    return (
        large.wall / small.wall
        if isinstance(small, Process) and isinstance(large, Process)
        else None
    )


def survey(bench: Bench, sheet: Sheet) -> None:
    """Every command, small and large

    Seconds for a whole process, reading files and writing the report included, on one thread and on
    two. Python's include its start and its imports. The jobs, in `benchmarks/survey_jobs.py`, are
    not built-in examples; their networks train for a stated length, so that the work follows the
    size. A large job has ten times the rows, nodes, clips, frames or points. It goes through the
    command line alone, and a run of over 4 s is made just once, there and on two threads.
    `simulate` is given the true constants unless a row says otherwise, and `update` takes neither
    video nor networks.
    """
    have_run = []
    for write in JOBS:
        name, _, sizes = (write.__doc__ or "").partition(": ")
        small, large = prepare(bench, write, 1), prepare(bench, write, bench.size(10, 1))
        job, folder = small
        for command in job.commands:
            cells, (usual, larger, *costs) = compare(bench, command, small, large)
            sheet.row({"Job": name, "Command": f"`{command}`", **cells})
            have_run += [isinstance(cost, Process) for cost in costs]
            if command == "fit" and write in SMALL_SENSOR_JOBS and isinstance(usual, Process):
                sheet.at_most(f"{name}: the small fit, in all", usual.wall, 1, "s")
            if command == "fit" and (ratio := growth(usual, larger)):
                sheet.at_most(f"{name}: growth of the fit's time", ratio, 10 * LINEAR, "x")
        under_priors = ""
        if write in PRIOR_JOBS[: bench.size(None, 1)]:
            (folder / "stated.toml").write_text(job.with_known_noise())
            under_priors = shown(measure(job, folder, "simulate", COMMAND_LINE, 2))
        sheet.row({"Job": name, "Small size": sizes, "`simulate` under the priors": under_priors})
    sheet.always(f"Commands that succeed within {LONGEST} s", have_run)
