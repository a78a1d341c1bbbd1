"""Score the default and the published video model on clips whose start is withheld.

Each seed draws its own clips and its own wall. Prints the median and the range over the seeds.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from program import PROBLEMS, latentfem
from scipy.ndimage import gaussian_filter
from scipy.optimize import isotonic_regression
from waves import Array, bumps, side_view, spoiled, two_bumps, write_starts

EXAMPLES = {"default": "wave", "noisy": "wave", "one": "wave-one-clip", "published": "wave-speed"}
WITHHELD = """
fields.u.initial = "noise(0.5, length=0)"
data.clips = {{ file = "new.npy", dt = 0.01, observe.frames = "{decode}" }}
"""


def error(estimate: Array, truth: Array) -> float:
    return float(100 * np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def speed(summary: dict[str, Any]) -> dict[str, float]:
    c = summary["parameters"]["c"]
    return {
        "seconds": summary["timing"]["total"],
        "c": c["estimate"],
        "half-width of c's interval": (c["high"] - c["low"]) / 2,
        "4 is inside it": c["low"] <= 4 <= c["high"],
    }


def shape_errors(estimate: Array, truth: Array) -> dict[str, float]:
    """The least errors over shifts of up to a cell."""
    straight, monotone, values = [], [], truth.ravel()
    for cells in np.linspace(-1, 1, 21):
        turn = np.exp(2j * np.pi * np.arange(17) * cells / 32)
        moved = np.fft.irfft(np.fft.rfft(estimate) * turn).ravel()
        line = np.polyval(np.polyfit(moved, values, 1), moved)
        ordered = values[np.argsort(line)]
        straight.append(error(line, values))
        monotone.append(error(isotonic_regression(ordered).x, ordered))
    return {"% error, gain and offset": min(straight), "% error, remapped": min(monotone)}


def trial(case: str, seed: int, folder: Path) -> dict[str, float]:
    random = np.random.default_rng(seed)
    wall = gaussian_filter(random.normal(size=(32, 32)), random.uniform(0.5, 3))
    wall = np.clip(0.3 + 0.13 * wall / wall.std(), 0, 0.65)

    def film(name: str, field: Array) -> None:
        frames = side_view(field)
        np.save(folder / name, spoiled(frames, wall, random) if case == "noisy" else frames)

    centres = random.random(1 if case == "one" else 500)
    write_starts(folder, centres)
    film("clips.npy", bumps(centres))
    problem = shutil.copy(PROBLEMS / f"{EXAMPLES[case]}.toml", folder)
    summary = latentfem("fit", problem, "--seed", seed, out=folder / "fit")
    scores = speed(summary)
    if case == "one":
        return scores | shape_errors(np.load(folder / "fit/fields.npz")["u_mean"], bumps(centres))

    decode = summary["problem"]["data"]["clips"]["observe"]["frames"]
    (folder / "new.toml").write_text(WITHHELD.format(decode=decode))
    for name, truth in {
        "new clips": bumps(random.random(50)),
        "two bumps": two_bumps(random, 50),
    }.items():
        film("new.npy", truth)
        latentfem("predict", folder / "fit", folder / "new.toml", out=folder / "new")
        fields = np.load(folder / "new/fields.npz")
        inside = np.abs(fields["u_mean"] - truth) <= 1.96 * fields["u_sd"]
        scores[f"% error, {name}"] = error(fields["u_mean"], truth)
        scores[f"% inside the band, {name}"] = 100 * inside.mean()
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=EXAMPLES, default=list(EXAMPLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 106))
    arguments = parser.parse_args()
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            trials = [trial(case, seed, Path(folder)) for seed in arguments.seeds]
        print(case)
        for name in trials[0]:
            low, median, high = np.quantile([float(scores[name]) for scores in trials], [0, 0.5, 1])
            print(f"  {name:32}{median:8.4g}  ({low:.4g} to {high:.4g})", flush=True)


if __name__ == "__main__":
    main()
