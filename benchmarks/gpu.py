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
from sheet import Sheet, number
from video_speed import Flags, frame_rate, pytorch, train, write_clips

BATCHES_IN_THE_FILM = 5
THREADS = os.cpu_count() or 1
TARGET = 2


def ours(
    fit: Callable[[str, int], Run], seconds: Callable[[Run, int], float], length: int
) -> list[float]:
    """The seconds for a unit of length on the GPU and on the CPU.

    They come from the difference of two fits, which leaves out compiling as the baselines do.
    """
    trial = fit("gpu", 1)
    if faults := trial.warnings("software-gpu") + trial.warnings("gpu-unused"):
        raise SystemExit(faults[0])

    def slope(device: str, short: int) -> float:
        first, second = (seconds(fit(device, count), count) for count in (short, 3 * short))
        return (second - first) / (2 * short)

    return [slope("gpu", length), slope("cpu", max(1, length // 5))]


def compare(sheet: Sheet, work: str, gpu: float, cpu: float, peers: dict[str, float]) -> None:
    """Of seconds for a step."""
    for name, own in {
        "latentfem": gpu,
        f"latentfem on {THREADS} CPU threads": cpu,
        **peers,
    }.items():
        sheet.row({"Work": work, "Program": name, "Time": number(1e3 * own, "ms")})
    sheet.at_least(f"{work}: speed over the best peer's", min(peers.values()) / gpu, TARGET, "x")


def video(bench: Bench, sheet: Sheet, scale: int, steps: int) -> None:
    clips = 32 * scale
    frames, problem = 40 * clips, write_clips(bench, BATCHES_IN_THE_FILM * clips)
    gpu, cpu = ours(
        lambda device, epochs: train(problem, clips, epochs, device, THREADS),
        lambda fit, epochs: epochs * frames / frame_rate(fit),
        max(1, steps // BATCHES_IN_THE_FILM),
    )

    def rate(flags: Flags) -> float:
        return pytorch(("--device=cuda", f"--clips={clips}", *flags))

    chunks = [f"--chunk={chunk}" for chunk in (frames // 4, frames)]
    settings: list[Flags] = [*zip(chunks), *itertools.product(chunks, ["--bf16"])]
    rates = {flags: rate(flags) for flags in settings}
    best = max(rates, key=rates.__getitem__)
    tried = {best: rates[best]} | {
        (*best, own): rate((*best, own)) for own in ("--compile", "--graph")
    }
    peers = {f"PyTorch `{' '.join(flags)}`": frames / own for flags, own in tried.items() if own}
    if not peers:
        raise SystemExit("PyTorch failed in every setting")
    compare(sheet, f"A step of {clips} clips", gpu, cpu, peers)


def neural(bench: Bench, sheet: Sheet, scale: int, steps: int) -> None:
    points = 10_000 * scale
    gpu, cpu = ours(
        lambda device, rounds: play(bench, "burgers-random", points, rounds, device, THREADS),
        lambda fit, _: fit.summary["timing"]["train"],
        steps,
    )
    jax = peer("neural_jax.py", f"--points={points}", f"--rounds={steps}")
    if jax["platform"] == "cpu":
        raise SystemExit("JAX found no GPU")
    peers = {f"JAX on {jax['device']}": jax["ms_per_iteration"] / 1e3}
    compare(sheet, f"A round of {number(points)} points", gpu, cpu, peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--steps", type=int, default=200, help="in a short fit at a scale of 1")
    arguments, sheet = parser.parse_args(), Sheet()
    for workload, scale in itertools.product([video, neural], arguments.scales):
        with tempfile.TemporaryDirectory() as folder:
            workload(Bench(Path(folder)), sheet, scale, max(50, arguments.steps // scale))
    print(sheet.markdown())


if __name__ == "__main__":
    main()
