"""Score a KdV wave from the side and a cooling plate from above, on clips whose start is withheld.

Each seed draws its own constants and clips. The truth comes from spectral solutions.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from program import latentfem
from video_accuracy import error
from waves import Array

FRAMES, CLIPS, NEW_CLIPS = 40, 30, 6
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
WITHHELD = """
fields.u.initial = "noise(0.5, length={length})"
data.clips = {{ file = "new.npy", dt = 0.05, observe.frames = "decode(u)" }}
[output]
{grid}
"""
COLUMNS, CENTRES = 8 * np.arange(64) / 64, (np.arange(32) + 0.5) / 32
# From constants and a count: the clips' starts, their fields and their frames.
Clips = Callable[[dict[str, float], int, np.random.Generator], tuple[Array, Array, np.ndarray]]


def waves(
    constants: dict[str, float], count: int, random: np.random.Generator
) -> tuple[Array, Array, np.ndarray]:
    """Humps that steepen into a soliton and a tail, white below the curve."""
    starts = random.uniform([0.4, 0, 0.7], [0.7, 8, 1.1], (count, 3))
    (h, m, w), x, k = starts.T[:, :, None], np.arange(256) / 32, np.pi / 4 * np.arange(129)
    modes, dt, fields = np.fft.rfft(h * np.exp(-((((x - m + 4) % 8 - 4) / w) ** 2))), 0.001, []
    turn = np.exp(0.5j * constants["b"] * k**3 * dt)

    def rate(modes: np.ndarray) -> np.ndarray:
        return -0.5j * constants["a"] * k * np.fft.rfft(np.fft.irfft(modes) ** 2)

    for step in range(50 * FRAMES):
        if step % 50 == 0:
            fields.append(np.fft.irfft(modes)[:, ::4])
        modes = turn * modes
        modes = turn * (modes + dt * rate(modes + dt / 2 * rate(modes)))
    field, heights = np.stack(fields, 1), 1.2 - 1.4 * CENTRES
    return starts, field, np.uint8(255) * (field[:, :, None, :] > heights[:, None])


def spots(
    constants: dict[str, float], count: int, random: np.random.Generator
) -> tuple[Array, Array, np.ndarray]:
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
    "kdv": (KDV, "h,m,w", waves, {"a": 2.5, "b": 0.04}, 0.3, {"x": COLUMNS}),
    "plate": (PLATE, "h,p,q,w", spots, {"D": 0.015}, 0.15, {"x": CENTRES, "y": CENTRES}),
}


def trial(case: str, seed: int, folder: Path) -> str:
    (problem, header, clips, usual, length, grid), random = CASES[case], np.random.default_rng(seed)
    constants = {name: value * random.uniform(0.8, 1.2) for name, value in usual.items()}
    starts, _, frames = clips(constants, CLIPS, random)
    rows = np.column_stack([np.arange(CLIPS), starts])
    np.savetxt(folder / "starts.csv", rows, "%.9g", ",", header=f"run,{header}", comments="")
    np.save(folder / "clips.npy", frames)
    (folder / "problem.toml").write_text(problem + DATA)
    summary = latentfem("fit", folder / "problem.toml", "--seed", seed, out=folder / "fit")

    _, truth, frames = clips(constants, NEW_CLIPS, random)
    np.save(folder / "new.npy", frames)
    places = "\n".join(f"{axis} = {values.tolist()}" for axis, values in grid.items())
    (folder / "new.toml").write_text(WITHHELD.format(length=length, grid=places))
    latentfem("predict", folder / "fit", folder / "new.toml", out=folder / "new")
    mean, sd = (np.load(folder / "new/fields.npz")[f"u_{part}"] for part in ("mean", "sd"))
    parts = [f"field off by {error(mean, truth):.1f}%"]
    parts.append(f"{np.mean(np.abs(mean - truth) <= 1.96 * sd):.0%} inside the band")
    for name, value in constants.items():
        found = summary["parameters"][name]
        off, low, high = (100 * (found[key] / value - 1) for key in ("estimate", "low", "high"))
        parts.append(f"{name} off by {off:+.1f}% ({low:+.1f} to {high:+.1f})")
    return ", ".join([*parts, f"{summary['wall']:.0f} s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    arguments = parser.parse_args()
    for case in arguments.cases:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{case}, seed {seed}: {trial(case, seed, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
