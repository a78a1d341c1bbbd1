"""The video models on a wave whose truth is known, and on a real pendulum."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from arrays import Array, coverage, error, holds
from bench import FIRST_SEED, Bench
from program import PROBLEMS, Run, latentfem, two_at_a_time
from scipy.ndimage import gaussian_filter
from scipy.optimize import isotonic_regression
from sheet import Sheet, number, spread, with_range
from waves import SPEED, bumps, side_view, spoiled, two_bumps, write_starts

FILM = "pendulum/film2_vga.mp4"
WITHHELD = """
fields.u.initial = "noise(0.5, length={length})"
data.clips = {{ file = "new.npy", dt = {dt}, observe.frames = "{frames}" }}
"""


@dataclass
class Trial:
    """A fit, and the error and coverage of its `predict` on each kind of new clip."""

    fit: Run
    errors: list[float]
    coverages: list[float]


def withheld(
    bench: Bench, fit: Run, frames: Array, truth: Array, length: float, *settings: str
) -> tuple[float, float]:
    """The error and the coverage on new clips, of whose start only a length scale is told."""
    clips = fit.summary["problem"]["data"]["clips"]
    problem = bench.problem(WITHHELD.format(length=length, dt=clips["dt"], **clips["observe"]))
    np.save(problem.with_name("new.npy"), frames)
    words = ("predict", fit.folder, problem)
    found = latentfem(*words, out=bench.folder(), settings=settings, threads=fit.threads).fields()
    return error(found["u_mean"], truth), coverage(found["u_mean"], found["u_sd"], truth)


@functools.cache
def trial(bench: Bench, example: str, seed: int, is_spoiled: bool = False) -> Trial:
    random, problem = np.random.default_rng(seed), bench.stock(example)
    wall = gaussian_filter(random.normal(size=(32, 32)), random.uniform(0.5, 3))
    wall = np.clip(0.3 + 0.13 * wall / wall.std(), 0, 0.65)

    def film(field: Array) -> Array:
        return spoiled(side_view(field), wall, random) if is_spoiled else side_view(field)

    centres, count = random.random(bench.size(500, 10)), bench.size(50, 2)
    write_starts(problem.parent, centres)
    np.save(problem.with_name("clips.npy"), film(bumps(centres)))
    fit = bench.fit(problem, seed=seed, threads=1 if is_spoiled else 2)
    truths = bumps(random.random(count)), two_bumps(random, count)
    scores = [withheld(bench, fit, film(truth), truth, 0) for truth in truths]
    return Trial(fit, [own for own, _ in scores], [own for _, own in scores])


def judge_speed(sheet: Sheet, fits: list[Run]) -> None:
    found = np.array([fit.interval("c") for fit in fits])
    sheet.at_most("Error of c", abs(found[:, 0] / SPEED - 1), 0.01, "%")
    sheet.note("Half-width of its interval", spread((found[:, 2] - found[:, 1]) / 2 / SPEED, "%"))


def clips(bench: Bench, sheet: Sheet) -> None:
    """A wave from video

    The default model trains on 500 `wave_side` clips with known starts and c in (1, 8). `predict`
    is scored on 50 new clips whose start is withheld, and on 50 of two bumps of other widths and
    heights. Each of five seeds draws its own clips.
    """
    example = bench.example("wave")
    sheet.at_most(
        "`example wave`: error of c", abs(example.interval("c")[0] / SPEED - 1), 0.05, "%"
    )
    sheet.at_most("`example wave`: time", example.wall, 120, "s")
    trials = [trial(bench, "wave", seed) for seed in bench.seeds(5)]
    sheet.at_most("Time to fit", [own.fit.wall for own in trials], 60, "s")
    sheet.at_most("Error of the field", [own.errors[0] for own in trials], 0.03, "%")
    sheet.calibrated("Truth inside the band", [own.coverages[0] for own in trials])
    sheet.at_most("Error on two bumps", [own.errors[1] for own in trials], 0.05, "%")
    sheet.calibrated("Two bumps inside the band", [own.coverages[1] for own in trials])
    judge_speed(sheet, [own.fit for own in trials])
    sheet.always("Intervals that hold c", [holds(own.fit.interval("c"), SPEED) for own in trials])


def spoiled_clips(bench: Bench, sheet: Sheet) -> None:
    """Spoiled footage

    The same, before a textured wall, with pixel noise of sd 0.2 and a quarter of the frames
    missing.
    """
    trials = list(two_at_a_time(lambda seed: trial(bench, "wave", seed, True), bench.seeds(5)))
    bench.examples["wave-noisy"] = trials[0].fit
    sheet.at_most("Error of the field", [own.errors[0] for own in trials], 0.06, "%")
    sheet.calibrated("Truth inside the band", [own.coverages[0] for own in trials])
    sheet.note("Error on two bumps", spread([own.errors[1] for own in trials], "%"))
    sheet.note("Two bumps inside the band", spread([own.coverages[1] for own in trials], "%"))
    sheet.note("c, truly 4", spread([own.fit.interval("c")[0] for own in trials], digits=4))
    sheet.note("Processor time", spread([own.fit.cpu for own in trials], "s"))


def shape_errors(estimate: Array, truth: Array) -> tuple[float, float]:
    """The least errors over shifts of up to a cell."""
    straight, monotone, values = [], [], truth.ravel()
    for cells in np.linspace(-1, 1, 21):
        turn = np.exp(2j * np.pi * np.arange(17) * cells / 32)
        moved = np.fft.irfft(np.fft.rfft(estimate) * turn).ravel()
        line = np.polyval(np.polyfit(moved, values, 1), moved)
        ordered = values[np.argsort(line)]
        straight.append(error(line, values))
        monotone.append(error(isotonic_regression(ordered).x, ordered))
    return min(straight), min(monotone)


def one_clip(bench: Bench, sheet: Sheet) -> None:
    """One clip

    One clip of the wave, with its start unknown, on five seeds. Nothing anchors the field, so its
    shape is scored after the best shift.
    """

    def fit(seed: int) -> tuple[Run, float, float]:
        truth, problem = bumps(np.random.default_rng(seed).random(1)), bench.stock("wave-one-clip")
        np.save(problem.with_name("clips.npy"), side_view(truth))
        run = bench.fit(problem, seed=seed, threads=1)
        return run, *shape_errors(run.fields()["u_mean"], truth)

    fits, straight, remapped = map(list, zip(*two_at_a_time(fit, bench.seeds(5)), strict=True))
    bench.examples["wave-one-clip"] = fits[0]
    judge_speed(sheet, fits)
    held = sum(holds(own.interval("c"), SPEED) for own in fits)
    sheet.note("Intervals that hold c", f"{held} of {len(fits)}")
    sheet.at_most("Error of the shape, after a monotone remapping", remapped, 0.08, "%")
    sheet.note("The same after a gain and an offset", spread(straight, "%"))


def filmed_pendulum(bench: Bench, film: Path) -> Path:
    equations = (PROBLEMS / "pendulum.toml").read_text().partition("[data.")[0]
    return bench.problem(
        f"{equations}[data.film]\nfile = '{film}'\nobserve.frames = 'decode(theta)'"
    )


def pendulum(bench: Bench, sheet: Sheet) -> None:
    """A real pendulum

    The `pendulum` example's equation is fitted to `film2_vga.mp4` of
    [bartekpacia/pendulum](https://github.com/bartekpacia/pendulum), on five seeds. The reference,
    L = 0.637 m, comes from tracking the ball by its colour.
    """
    problem = filmed_pendulum(bench, bench.data / FILM)
    fits = [bench.fit(problem, seed=seed) for seed in bench.seeds(5)]
    sheet.at_most("Error of L", [abs(own.interval("L")[0] / 0.637 - 1) for own in fits], 0.02, "%")
    sheet.at_most("Time", [own.wall for own in fits], 60, "s")
    sheet.note("L and its interval, on the first seed", with_range(fits[0].interval("L"), "m", 4))
    sheet.note("Memory", spread([own.megabytes for own in fits], "MB"))


def published_model(bench: Bench, sheet: Sheet) -> None:
    """The published model beside the default

    One seed of [A wave from video](#a-wave-from-video), with statFEM-KVAE as published, for 30
    epochs.
    """
    for example in ("wave", "wave-speed"):
        own = trial(bench, example, FIRST_SEED)
        sheet.row(
            {
                "Problem": f"`{example}`",
                "Error": number(own.errors[0], "%"),
                "Inside the band": number(own.coverages[0], "%"),
                "Error on two bumps": number(own.errors[1], "%"),
                "Inside their band": number(own.coverages[1], "%"),
                "c, truly 4": with_range(own.fit.interval("c"), digits=4),
                "Seconds": own.fit.wall,
                "MB": own.fit.megabytes,
                "Verdict": own.fit.summary["verdict"]["level"],
            }
        )
