"""Train the published CNN on 2 threads, 32 clips a batch, beside each setting of PyTorch."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from program import PROBLEMS, latentfem
from waves import bumps, side_view, write_starts

CLIPS = 1600
SETTINGS = ("method.video.batch=32", "method.video.epochs=3", "method.checks=false")


def pytorch(flags: list[str]) -> float:
    """Frames a second, or 0 if this setting does not work here."""
    # In the baseline's favour, large buffers stay on the heap and BLAS picks its own kernels.
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
    command = [sys.executable, str(Path(__file__).with_name("video_torch.py")), *flags]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    rate = 0.0 if done.returncode else float(done.stdout)
    result = f"{rate:10.0f} frames/s" if rate else f"{'failed':>10}"
    print(f"PyTorch {' '.join(flags):48}{result}", flush=True)
    return rate


def best_pytorch(chunks: list[int], *fixed: str, modes: tuple[str, ...] = ("--compile",)) -> float:
    sizes = [f"--chunk={chunk}" for chunk in chunks]
    choices = itertools.product(sizes, ["", *modes], ["", "--bf16"])
    best = max(pytorch([flag for flag in (*fixed, *flags) if flag]) for flags in choices)
    if not best:
        raise SystemExit("PyTorch failed in every setting")
    return best


def write_clips(folder: Path, count: int) -> Path:
    """Gives the problem file."""
    centres = np.random.default_rng(0).random(count)
    write_starts(folder, centres)
    np.save(folder / "clips.npy", side_view(bumps(centres)))
    return Path(shutil.copy(PROBLEMS / "wave-published.toml", folder))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        problem = write_clips(folder, CLIPS)
        summary = latentfem("fit", problem, "--threads", 2, out=folder / "fit", settings=SETTINGS)
    ours = summary["checks"]["training"]["frames_per_second"]
    frames, peak = CLIPS * 40 * 1024 / 1e6, summary["megabytes"]
    print(f"{'latentfem':56}{ours:10.0f} frames/s; {peak:.0f} MB, of which frames {frames:.0f}")
    best = best_pytorch([80, 160])
    print(f"latentfem is {ours / best:.2f} times as fast as the best")


if __name__ == "__main__":
    main()
