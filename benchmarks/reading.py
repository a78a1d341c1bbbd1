"""The time and memory that large files take."""

from pathlib import Path

import numpy as np
from arrays import numbered
from bench import FIRST_SEED, Bench
from program import built, run
from sheet import Sheet, number, with_range
from video_accuracy import filmed_pendulum

SENSORS = 10
LOG = "\n".join(
    [
        'fields.u = { equation = "u_t = -u + noise(1)", initial = "noise(1)" }',
        'data.log.file = "log.csv"',
        *(f'data.log.observe.s{i} = "u + noise(1)"' for i in range(SENSORS)),
    ]
)
STILLS = """
random.z = "normal(zeros(2), 1)"
data.pictures = { file = "pictures.npy", observe.frames = "decode(z)" }
"""
SWING_SECONDS = 2


def write_swings(folder: Path, height: int, swings: int) -> Path:
    """One swing of a ball is encoded, and then copied."""
    swing, film = folder / "swing.mp4", folder / "film.mp4"
    scene = f"color=gray:s={height * 16 // 9}x{height}:r=30:d={SWING_SECONDS}[wall];"
    scene += f"color=red:s={height // 6}x{height // 6}[ball];"
    scene += f"[wall][ball]overlay=x=W/2+W/4*sin(2*PI*t/{SWING_SECONDS}):y=H/2:shortest=1"
    run(
        "ffmpeg",
        "-v",
        "error",
        "-filter_complex",
        scene,
        "-preset",
        "veryfast",
        "-pix_fmt",
        "yuv420p",
        swing,
    )
    run("ffmpeg", "-v", "error", "-stream_loop", swings - 1, "-i", swing, "-c", "copy", film)
    return film


def reading(bench: Bench, sheet: Sheet) -> None:
    """Reading files

    `check` reads each table or array whole. The film is ten minutes of a swinging ball in 1080p
    H.264, at 30 frames a second, and is fitted as a pendulum; a plain scene decodes faster than
    real footage. Its memory is that of the larger process, ours or ffmpeg.
    """

    def check(label: str, problem: Path, file: Path) -> None:
        done = run(built("latentfem"), "check", problem, "--threads=2")
        cost = {"Seconds": done.wall, "Processor seconds": done.cpu, "MB": done.megabytes}
        sheet.row({"Input": label, "File": number(file.stat().st_size / 1e6, "MB"), **cost})
        file.unlink()

    random, (rows, frames) = (
        np.random.default_rng(FIRST_SEED),
        bench.size((10**6, 80_000), (2000, 50)),
    )
    block = [
        ",".join(f"{value:.6f}" for value in row) for row in random.normal(size=(1000, SENSORS))
    ]
    stamps = np.datetime_as_string(np.datetime64("2024-01-01T00:00:00") + np.arange(rows))
    for label, times, marks in [
        (f"CSV of {rows:,} rows and {SENSORS + 1} columns", np.arange(rows).astype(str), ",."),
        ("The same with timestamps and decimal commas", stamps, ";,"),
    ]:
        problem = bench.problem(LOG)
        lines = [
            f"t,{numbered('s', SENSORS)}\n",
            *(f"{time},{block[i % 1000]}\n" for i, time in enumerate(times)),
        ]
        (file := problem.with_name("log.csv")).write_text(
            "".join(lines).translate(str.maketrans(",.", marks))
        )
        check(label, problem, file)
    problem = bench.problem(STILLS)
    np.save(file := problem.with_name("pictures.npy"), random.random((frames, 32, 32), np.float32))
    check(f"{frames:,} `float32` frames of 32 by 32", problem, file)

    film = write_swings(bench.folder(), *bench.size((1080, 300), (180, 5)))
    fit = bench.fit(filmed_pendulum(bench, film))
    sheet.at_most("The film: memory of the fit", fit.megabytes / 1e3, 2, "GB")
    sheet.note(
        "Its time to read, and in all",
        f"{number(fit.summary['timing']['read'], 's')}, {number(fit.wall, 's')}",
    )
    truth = 9.81 * (SWING_SECONDS / 2 / np.pi) ** 2
    sheet.note(f"L, truly {number(truth, 'm', 4)}", with_range(fit.interval("L"), "m", 4))
