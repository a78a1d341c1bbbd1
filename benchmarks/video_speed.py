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
    # In the baseline's favour, large buffers stay on the heap and BLAS picks its own kernels.
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
    command = [sys.executable, str(Path(__file__).with_name("video_torch.py")), *flags]
    rate = float(subprocess.check_output(command, env=environment))
    print(f"PyTorch {' '.join(flags):32}{rate:8.0f} frames/s", flush=True)
    return rate


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, centres = Path(name), np.random.default_rng(0).random(CLIPS)
        write_starts(folder, centres)
        np.save(folder / "clips.npy", side_view(bumps(centres)))
        problem = shutil.copy(PROBLEMS / "wave-published.toml", folder)
        summary = latentfem("fit", problem, "--threads", 2, out=folder / "fit", settings=SETTINGS)
    ours = summary["checks"]["training"]["frames_per_second"]
    frames, peak = CLIPS * 40 * 1024 / 1e6, summary["megabytes"]
    print(f"{'latentfem':40}{ours:8.0f} frames/s; {peak:.0f} MB, of which frames {frames:.0f}")
    choices = itertools.product(["--chunk=80", "--chunk=160"], ["", "--compile"], ["", "--bf16"])
    best = max(pytorch([flag for flag in flags if flag]) for flags in choices)
    print(f"latentfem is {ours / best:.2f} times as fast as the best")


if __name__ == "__main__":
    main()
