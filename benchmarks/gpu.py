"""Both kinds of training on a GPU, beside PyTorch and JAX on the same one and beside the CPU.

At a scale of 1 a step of the published CNN takes 32 clips, and Burgers' equation has 10,000 points.
"""

import argparse
import itertools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import Bench
from neural_speed import play
from program import Run, peer
from video_speed import frame_rate, pytorch, train, write_clips

BATCHES_IN_THE_FILM = 5
THREADS = os.cpu_count() or 1


def ours(
    fit: Callable[[str, int], Run], seconds: Callable[[Run, int], float], length: int
) -> tuple[dict[str, float], bool]:
    """The seconds for a unit of length on each device, and whether the GPU is a real one.

    They come from the difference of two fits, which leaves out compiling as the baselines do.
    """
    found, codes = {}, set()
    for device, short in (("gpu", length), ("cpu", max(1, length // 10))):
        trial = fit(device, 1).summary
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


def video(bench: Bench, scale: float, arguments: argparse.Namespace) -> None:
    clips = max(1, round(32 * scale))
    problem = write_clips(bench, BATCHES_IN_THE_FILM * clips)
    print(f"\nThe published CNN, {clips} clips a step")
    each, is_real = ours(
        lambda device, epochs: train(problem, clips, epochs, device, THREADS),
        lambda fit, epochs: epochs / frame_rate(fit),
        max(1, arguments.steps // BATCHES_IN_THE_FILM),
    )
    for name, frame in each.items():
        print(f"{f'latentfem on {name}':56}{1 / frame:10.0f} frames/s", flush=True)
    chunks = [frames for frames in (160, 640, 2560) if frames < 40 * clips] + [40 * clips]
    fixed, best = (f"--device={arguments.torch_device}", f"--clips={clips}"), 0.0
    modes, kinds = ["", "--compile", "--graph"], ["", "--bf16"]
    for chunk, mode, kind in itertools.product(chunks, modes, kinds):
        setting = f"--chunk={chunk} {mode} {kind}"
        rate = pytorch((*fixed, *setting.split()))
        print(
            f"PyTorch {setting:48}" + (f"{rate:10.0f} frames/s" if rate else "failed"), flush=True
        )
        best = max(best, rate)
    if not best:
        raise SystemExit("PyTorch failed in every setting")
    compare(1 / next(iter(each.values())) / best, is_real and arguments.torch_device != "cpu")


def neural(bench: Bench, scale: float, arguments: argparse.Namespace) -> None:
    points = max(1, round(10_000 * scale))
    print(f"\nThe adversarial recipe, {points} points")
    each, is_real = ours(
        lambda device, rounds: play(bench, "burgers-random", points, rounds, device, THREADS),
        lambda fit, _: fit.summary["timing"]["train"],
        arguments.steps,
    )
    for name, seconds in each.items():
        print(f"{f'latentfem on {name}':56}{1e3 * seconds:10.2f} ms a round", flush=True)
    jax = peer("neural_jax.py", f"--points={points}", f"--rounds={arguments.steps}")
    print(f"{'JAX on ' + jax['device']:56}{jax['ms_per_iteration']:10.2f} ms a round")
    ratio = jax["ms_per_iteration"] / 1e3 / next(iter(each.values()))
    compare(ratio, is_real and jax["platform"] != "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--steps", type=int, default=200, help="steps or rounds in a short fit")
    parser.add_argument("--torch-device", default="cuda")
    arguments = parser.parse_args()
    for workload in (video, neural):
        for scale in arguments.scales:
            with tempfile.TemporaryDirectory() as folder:
                workload(Bench(Path(folder)), scale, arguments)


if __name__ == "__main__":
    main()
