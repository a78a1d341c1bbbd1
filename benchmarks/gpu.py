"""Both kinds of training on a GPU, beside PyTorch and JAX on the same one and beside the CPU.

At a scale of 1 a step of the published CNN takes 32 clips, and Burgers' equation has 10,000 points.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from program import PROBLEMS, latentfem
from video_speed import best_pytorch, write_clips

BATCHES_IN_THE_FILM = 5
Summary = dict[str, Any]


def ours(
    fit: Callable[[str, int], Summary], seconds: Callable[[Summary, int], float], length: int
) -> tuple[dict[str, float], bool]:
    """The seconds for a unit of length on each device, and whether the GPU is a real one.

    They come from the difference of two fits, which leaves out compiling as the baselines do.
    """
    found, codes = {}, set()
    for device, short in (("gpu", length), ("cpu", max(1, length // 10))):
        trial = fit(device, 1)
        name = trial.get("adapter", "the CPU")
        codes |= {warning["code"] for warning in trial["warnings"]}
        first, second = (seconds(fit(device, count), count) for count in (short, 3 * short))
        found[name] = (second - first) / (2 * short)
    return found, not codes & {"software-gpu", "gpu-unused"}


def compare(ratio: float, both_on_a_gpu: bool) -> None:
    if both_on_a_gpu:
        print(f"latentfem is {ratio:.2f} times as fast as the best")
    else:
        print("No ratio: the two did not both run on a real GPU")


def video(folder: Path, scale: float, arguments: argparse.Namespace) -> None:
    clips = max(1, round(32 * scale))
    problem = write_clips(folder, BATCHES_IN_THE_FILM * clips)
    print(f"\nThe published CNN, {clips} clips a step")

    def fit(device: str, epochs: int) -> Summary:
        settings = (f"video.batch={clips}", f"video.epochs={epochs}", "checks=false")
        return run(problem, folder, device, [f"method.{setting}" for setting in settings])

    def seconds(summary: Summary, epochs: int) -> float:
        return epochs / float(summary["checks"]["training"]["frames_per_second"])

    each, is_real = ours(fit, seconds, max(1, arguments.steps // BATCHES_IN_THE_FILM))
    for name, frame in each.items():
        print(f"{f'latentfem on {name}':56}{1 / frame:10.0f} frames/s", flush=True)
    chunks = [frames for frames in (160, 640, 2560) if frames < 40 * clips] + [40 * clips]
    fixed = (f"--device={arguments.torch_device}", f"--clips={clips}")
    best = best_pytorch(chunks, *fixed, modes=("--compile", "--graph"))
    compare(1 / next(iter(each.values())) / best, is_real and arguments.torch_device != "cpu")


def neural(folder: Path, scale: float, arguments: argparse.Namespace) -> None:
    points = max(1, round(10_000 * scale))
    print(f"\nThe adversarial recipe, {points} points")

    def fit(device: str, rounds: int) -> Summary:
        settings = ("optimiser=adam", f"iterations={rounds}", f"collocation={points}", "samples=2")
        problem = PROBLEMS / "burgers-random.toml"
        return run(problem, folder, device, [f"method.neural.{setting}" for setting in settings])

    each, is_real = ours(fit, lambda summary, _: summary["timing"]["train"], arguments.steps)
    for name, seconds in each.items():
        print(f"{f'latentfem on {name}':56}{1e3 * seconds:10.2f} ms a round", flush=True)
    command = [sys.executable, str(Path(__file__).with_name("neural_jax.py"))]
    command += [f"--points={points}", f"--rounds={arguments.steps}"]
    peer = json.loads(subprocess.check_output(command))
    print(f"{'JAX on ' + peer['device']:56}{peer['ms_per_iteration']:10.2f} ms a round")
    ratio = peer["ms_per_iteration"] / 1e3 / next(iter(each.values()))
    compare(ratio, is_real and peer["platform"] != "cpu")


def run(problem: Path, folder: Path, device: str, settings: list[str]) -> Summary:
    words = ("fit", problem, f"--device={device}")
    return latentfem(*words, out=folder / "fit", settings=tuple(settings), features="gpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--steps", type=int, default=200, help="steps or rounds in a short fit")
    parser.add_argument("--torch-device", default="cuda")
    arguments = parser.parse_args()
    for workload in (video, neural):
        for scale in arguments.scales:
            with tempfile.TemporaryDirectory() as folder:
                workload(Path(folder), scale, arguments)


if __name__ == "__main__":
    main()
