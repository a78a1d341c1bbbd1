"""How fast the video networks train."""

import re
import sys
from pathlib import Path

import numpy as np
from bench import FIRST_SEED, Bench
from program import Failed, Run, built, latentfem, peer, run
from sheet import Sheet, number
from waves import bumps, side_view, write_starts

Flags = tuple[str, ...]


def pytorch(flags: Flags) -> float:
    """Frames a second, or 0 if this setting does not work here."""
    try:
        return float(peer("video_torch.py", *flags))
    except Failed as failure:
        print(failure, file=sys.stderr)
        return 0.0


def write_clips(bench: Bench, count: int) -> Path:
    """Gives the problem file."""
    problem, centres = (
        bench.stock("wave-published"),
        np.random.default_rng(FIRST_SEED).random(count),
    )
    write_starts(problem.parent, centres)
    np.save(problem.with_name("clips.npy"), side_view(bumps(centres)))
    return problem


def train(problem: Path, batch: int, epochs: int, device: str = "cpu", threads: int = 2) -> Run:
    settings = (
        f"method.video.batch={batch}",
        f"method.video.epochs={epochs}",
        "method.checks=false",
    )
    words = ("fit", problem, f"--device={device}")
    return latentfem(*words, out=problem.with_name("run"), settings=settings, threads=threads)


def frame_rate(fit: Run) -> float:
    return float(fit.summary["checks"]["training"]["frames_per_second"])


def training(bench: Bench, sheet: Sheet) -> None:
    """Video training beside PyTorch

    The published CNN trains on 32 clips of 40 frames a batch, filter and optimiser included.
    `benchmarks/video_torch.py` is tried on 4 clips with and without bf16, then at each chunk, and
    then compiled at its best chunk. The best setting takes turns with latentfem, and each side's
    best rate counts. Memory is that of a fit to 5,000 clips.
    """
    batch, count = bench.size((32, 5000), (2, 4))
    peak, frames = train(write_clips(bench, count), batch, 1).megabytes, count * 40 * 32 * 32 / 1e6
    sheet.at_most(f"Memory beyond the {number(frames, 'MB')} of frames", peak - frames, 300, "MB")

    def tried(*flags: str) -> float:
        rate = pytorch(flags)
        sheet.row(
            {"PyTorch's setting": f"`{' '.join(flags)}`", "Frames a second": rate or "failed"}
        )
        return rate

    few = f"--clips={bench.size(4, 1)}"
    kinds: list[Flags] = [(), ("--bf16",)] if 2 * tried(few, "--bf16") > tried(few) else [()]
    chunks = [(f"--clips={batch}", f"--chunk={chunk}") for chunk in bench.size([40, 80, 160], [80])]
    rates = {chunk + kind: tried(*chunk, *kind) for chunk in chunks for kind in kinds}
    compiled = (*max(rates, key=rates.__getitem__), "--compile")
    rates[compiled] = tried(*compiled)
    best, problem = max(rates, key=rates.__getitem__), write_clips(bench, bench.size(640, 4))
    turns = [(frame_rate(train(problem, batch, 2)), pytorch(best)) for _ in range(bench.size(2, 1))]
    ours, theirs = np.max([*turns, (0, rates[best])], axis=0)
    sheet.note("Frames a second: latentfem, PyTorch", f"{number(ours)}, {number(theirs)}")
    if not theirs:
        raise Failed("PyTorch failed in every setting")
    sheet.at_least("Speed over PyTorch's", ours / theirs, 4, "x")


def kernels(_: Bench, sheet: Sheet) -> None:
    """The networks' share of the processor's peak

    `crates/nn/benches/training.rs` times whole training steps beside a loop of multiply-adds. The
    default networks, `mesh` and `objects`, should come as close to that peak as the published CNN.
    """
    printed = run("env", "RAYON_NUM_THREADS=2", built("training")).printed
    lines = re.findall(
        r"^(\S+) +(\d+) frames/s +(\d+) GFLOP/s +(\d+)% of peak", printed, re.MULTILINE
    )
    shares = {name: int(share) / 100 for name, _, _, share in lines}
    for name, rate, speed, share in lines:
        cells = {"Frames a second": float(rate), "GFLOP/s": speed, "Of the peak": f"{share}%"}
        sheet.row({"Network": f"`{name}`", **cells})
        if name.startswith(("mesh", "objects")):
            sheet.at_least(f"`{name}`", shares[name], shares["cnn"], "%")
