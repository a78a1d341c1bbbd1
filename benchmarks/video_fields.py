"""A KdV wave from the side and a cooling plate from above, with spectral solutions as the truth."""

import itertools
from collections.abc import Callable

import numpy as np
from arrays import Array, holds, write_table
from bench import Bench
from program import Run, two_at_a_time
from sheet import Sheet, spread
from video_accuracy import withheld

FRAMES = 40
DATA = """
data.starts.file = "starts.csv"
data.clips = { file = "clips.npy", dt = 0.05, observe.frames = "decode(u)" }
"""
KDV = """
domain = { x = [0, 8], periodic = ["x"] }
parameters = { a = "uniform(0.5, 6)", b = "loguniform(0.005, 0.3)" }
fields.u.equation = "u_t + a*u*u_x + b*u_xxx = noise()"
fields.u.initial = '''starts.h*exp(-((mod(x - starts.m + 4, 8) - 4)/starts.w)^2)
    + noise(0.01, length=0.3)'''
"""
PLATE = """
domain = { x = [0, 1], y = [0, 1] }
parameters.D = "loguniform(0.001, 0.1)"
fields.u.equation = "u_t = D*lap(u) + noise()"
fields.u.initial = '''starts.h*exp(-((x - starts.p)^2 + (y - starts.q)^2)/starts.w^2)
    + noise(0.01, length=0.15)'''
fields.u.boundary.all = "u_n = 0"
"""
COLUMNS, CENTRES = 8 * np.arange(64) / 64, (np.arange(32) + 0.5) / 32
# From constants and a count: the clips' starts, their fields and their frames.
Clips = Callable[[dict[str, float], int, np.random.Generator], tuple[Array, Array, Array]]


def waves(
    constants: dict[str, float], count: int, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Humps that steepen into a soliton and a tail, white below the curve."""
    starts = random.uniform([0.4, 0, 0.7], [0.7, 8, 1.1], (count, 3))
    (h, m, w), x, k = starts.T[:, :, None], np.arange(256) / 32, np.pi / 4 * np.arange(129)
    modes, dt, fields = np.fft.rfft(h * np.exp(-((((x - m + 4) % 8 - 4) / w) ** 2))), 0.001, []
    turn = np.exp(0.5j * constants["b"] * k**3 * dt)

    def rate(modes: Array) -> Array:
        # Shorter waves hold nothing, and would resonate with the step.
        return -0.5j * constants["a"] * k * (k < 35) * np.fft.rfft(np.fft.irfft(modes) ** 2)

    for step in range(50 * FRAMES):
        if step % 50 == 0:
            fields.append(np.fft.irfft(modes)[:, ::4])
        modes = turn * modes
        modes = turn * (modes + dt * rate(modes + dt / 2 * rate(modes)))
    field, heights = np.stack(fields, 1), 1.2 - 1.4 * CENTRES
    return starts, field, np.uint8(255) * (field[:, :, None, :] > heights[:, None])


def spots(
    constants: dict[str, float], count: int, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Hot spots that spread, in a palette that is no straight scale, with pixel noise."""
    starts = random.uniform([0.6, 0.25, 0.25, 0.18], [1, 0.75, 0.75, 0.3], (count, 4))
    (h, p, q, w), k = starts.T[:, :, None], np.pi * np.arange(32)
    cosines = np.cos(np.outer(CENTRES, k))
    decay = np.exp(-constants["D"] * np.outer(0.05 * np.arange(FRAMES), k**2))

    def spread(centre: Array) -> Array:
        modes = np.exp(-(((CENTRES - centre) / w) ** 2)) @ np.linalg.inv(cosines).T
        return (modes[:, None] * decay) @ cosines.T

    field = h[..., None, None] * spread(p)[..., :, None] * spread(q)[..., None, :]
    upright = field.swapaxes(2, 3)[:, :, ::-1]
    colours = np.stack([np.tanh(2 * upright), upright**2, 0.4 * (1 - upright)], -1)
    colours = 0.08 + 0.84 * colours + random.normal(0, 0.02, colours.shape)
    return starts, field, (255 * colours.clip(0, 1)).round().astype(np.uint8)


CASES: dict[str, tuple[str, str, Clips, dict[str, float], float, dict[str, Array]]] = {
    "KdV": (KDV, "h,m,w", waves, {"a": 2.5, "b": 0.04}, 0.3, {"x": COLUMNS}),
    "Plate": (PLATE, "h,p,q,w", spots, {"D": 0.015}, 0.15, {"x": CENTRES, "y": CENTRES}),
}


def trial(bench: Bench, case: str, seed: int) -> tuple[Run, dict[str, float], float, float]:
    """The fit, the true constants, and the error and coverage on new clips."""
    (text, header, clips, usual, length, grid), random = CASES[case], np.random.default_rng(seed)
    constants = {name: value * random.uniform(0.8, 1.2) for name, value in usual.items()}
    starts, _, frames = clips(constants, bench.size(30, 2), random)
    problem = bench.problem(text + DATA)
    write_table(problem.with_name("starts.csv"), f"run,{header}", np.arange(len(starts)), starts)
    np.save(problem.with_name("clips.npy"), frames)
    fit = bench.fit(problem, *bench.size([], ["method.cells=8"]), seed=seed, threads=1)
    _, truth, frames = clips(constants, bench.size(6, 2), random)
    places = [f"output.{axis}={values.tolist()}" for axis, values in grid.items()]
    return fit, constants, *withheld(bench, fit, frames, truth, length, *places)


def filmed_fields(bench: Bench, sheet: Sheet) -> None:
    """A KdV wave and a cooling plate from video

    Each trains on 30 clips with known starts, and `predict` is scored on 6 new ones whose start is
    withheld. Each of two seeds draws its own constants and clips.
    """
    seeds = bench.seeds(2)
    trials = two_at_a_time(lambda pair: trial(bench, *pair), itertools.product(CASES, seeds))
    for case in CASES:
        fits, constants, errors, coverages = zip(*itertools.islice(trials, len(seeds)), strict=True)
        pairs = zip(fits, constants, strict=True)
        found = [fit.interval(name) / true for fit, own in pairs for name, true in own.items()]
        sheet.at_most(f"{case}: error of the field", errors, 0.06, "%")
        sheet.at_most(
            f"{case}: error of the constants", [abs(own[0] - 1) for own in found], 0.03, "%"
        )
        sheet.always(f"{case}: intervals that hold them", [holds(own, 1) for own in found])
        sheet.calibrated(f"{case}: truth inside the band", coverages)
        sheet.note(f"{case}: processor time", spread([fit.cpu for fit in fits], "s"))
