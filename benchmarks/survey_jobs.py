"""The survey's jobs. None is a built-in example, and each has a size that is 1 or 10."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from arrays import Array, numbered, write_table
from numpy.random import Generator
from program import run
from scipy.integrate import odeint

NEW_ROWS = 10
WITHOUT_UPDATE = ("check", "simulate", "fit", "predict")


@dataclass
class Job:
    problem: str
    truths: dict[str, float]
    # A time to forecast to.
    until: float
    commands: tuple[str, ...] = (*WITHOUT_UPDATE, "update")

    def with_known_constants(self) -> str:
        text = self.with_known_noise()
        for name, value in self.truths.items():
            text = re.sub(rf'\b{name} = "\w+\(.*?\)"', f"{name} = {value}", text)
        return text

    def with_known_noise(self) -> str:
        """`simulate` has no data from which to work out the levels."""
        return self.problem.replace('+ noise()"', '+ noise(0.01)"').replace(
            "= noise()", "= noise(0.01, length=0.2)"
        )


def logged(
    folder: Path, problem: str, times: Array, readings: Array, models: list[str], **truths: float
) -> Job:
    """Writes the log, and its last rows apart for `update`."""
    rows, header = np.column_stack([times, readings]), f"t,{numbered('s', len(models))}"
    write_table(folder / "log.csv", header, rows[:-NEW_ROWS])
    write_table(folder / "new.csv", header, rows[-NEW_ROWS:])
    observe = [f'data.log.observe.s{i} = "{model} + noise()"' for i, model in enumerate(models)]
    return Job("\n".join([problem, 'data.log.file = "log.csv"', *observe]), truths, 1.1 * times[-1])


def spring(folder: Path, size: int, random: Generator) -> Job:
    """ODE log: 3 sensors, 300 rows"""
    problem = """
    parameters = { k = "loguniform(0.5, 50)", g = "loguniform(0.02, 2)" }
    fields.q.equation = "q_tt = -k*q - g*q_t + sin(1.3*t) + noise()"
    fields.q.initial = 1
    fields.q.initial_t = 0
    """
    times = 0.1 * np.arange(300 * size + NEW_ROWS)
    states = odeint(lambda s, t: [s[1], -5 * s[0] - 0.3 * s[1] + np.sin(1.3 * t)], [1, 0], times)
    readings = random.normal(states[:, [0, 0, 1]], 0.03)
    return logged(folder, problem, times, readings, ["q", "q", "q_t"], k=5, g=0.3)


def soil(folder: Path, size: int, random: Generator) -> Job:
    """1D PDE log: 7 sensors, 200 rows"""
    problem = """
    domain.z = [0, 1]
    parameters.D = "loguniform(0.01, 10)"
    fields.T.equation = "T_t = D*T_zz + noise()"
    fields.T.initial = "noise(1, length=0.3)"
    fields.T.boundary = { zmin = "T = cos(2*t)", zmax = "T_n = 0" }
    """
    times, depths, k = (
        0.1 * np.arange(200 * size + NEW_ROWS),
        np.arange(1, 8) / 8,
        (2j / 0.2) ** 0.5,
    )
    field = np.real(np.outer(np.exp(2j * times), np.cosh(k * (1 - depths)) / np.cosh(k)))
    return logged(
        folder, problem, times, random.normal(field, 0.02), [f"T(z={z})" for z in depths], D=0.2
    )


def neuron(folder: Path, size: int, random: Generator) -> Job:
    """Non-linear log: 2 sensors, 120 rows"""
    problem = """
    parameters = { a = "loguniform(0.3, 3)", b = "loguniform(0.3, 3)" }
    fields.u = { equation = "u_t = a*(u - u^3 - v) + noise()", initial = "1 + noise(0.2)" }
    fields.v = { equation = "v_t = b*u + noise()", initial = "0.5 + noise(0.2)" }
    """
    times = 0.2 * np.arange(120 * size + NEW_ROWS)
    states = odeint(lambda s, _: [1.1 * (s[0] - s[0] ** 3 - s[1]), 0.8 * s[0]], [1.1, 0.4], times)
    return logged(folder, problem, times, random.normal(states, 0.04), ["u", "v"], a=1.1, b=0.8)


def slab(folder: Path, size: int, random: Generator) -> Job:
    """2D mesh: 11 sensors, 20 rows, 100 nodes"""
    problem = f"""
    domain = {{ x = [0, 2], y = [0, 1] }}
    parameters.D = "loguniform(0.005, 0.5)"
    fields.u.equation = "u_t = D*lap(u) + noise(0.01, length=0.4)"
    fields.u.initial = "cos(pi*x/2) + cos(pi*x)*cos(pi*y) + noise(0.05, length=0.4)"
    fields.u.boundary.all = "u_n = 0"
    method.cells = {round((100 * size) ** 0.5) - 1}
    """
    times, (x, y) = 0.1 * np.arange(20 + NEW_ROWS), random.uniform(0, [2, 1], (11, 2)).T
    decay = np.exp(-0.05 * np.pi**2 * np.outer(times, [0.25, 2]))
    field = decay @ [np.cos(np.pi * x / 2), np.cos(np.pi * x) * np.cos(np.pi * y)]
    models = [f"u(x={across}, y={up})" for across, up in zip(x, y, strict=True)]
    return logged(folder, problem, times, random.normal(field, 0.02), models, D=0.05)


def ripple(folder: Path, size: int, random: Generator) -> Job:
    """Grey video: 15 clips of 23 frames, 45 by 27"""
    problem = """
    domain = { x = [0, 1], periodic = ["x"] }
    parameters.c = "uniform(0.2, 2)"
    fields.u.equation = "u_t + c*u_x = noise()"
    fields.u.initial = "0.9*exp(2*cos(2*pi*(x - starts.m)) - 2) + noise(0.01, length=0.1)"
    data.starts.file = "starts.csv"
    data.clips = { file = "clips.npy", dt = 0.03, observe.frames = "decode(u)" }
    method.video.epochs = 20
    """
    centres, times = random.random(15 * size), 0.03 * np.arange(23)
    phases = np.arange(45) / 45 - 0.7 * times[:, None] - centres[:, None, None]
    field, heights = 0.9 * np.exp(2 * np.cos(2 * np.pi * phases) - 2), np.linspace(1, 0, 27)
    np.save(folder / "clips.npy", np.uint8(200) * (field[:, :, None] > heights[:, None]))
    write_table(folder / "starts.csv", "run,m", np.arange(len(centres)), centres)
    return Job(problem, {"c": 0.7}, 1.0, WITHOUT_UPDATE)


def buoy(folder: Path, size: int, random: Generator) -> Job:
    """Colour video file: 250 frames, 51 by 37"""
    problem = """
    parameters.w = "uniform(1, 10)"
    fields.h.equation = "h_tt = -w^2*h + noise()"
    fields.h.initial = "noise(1)"
    fields.h.initial_t = "noise(4)"
    data.film = { file = "film.mp4", observe.frames = "decode(h)" }
    method.video.epochs = 20
    """
    times, (rows, columns) = np.arange(250 * size) / 25, np.mgrid[:37, :51]
    heights = 18 + 11 * np.cos(3.7 * times)[:, None, None]
    ball = np.exp(-((rows - heights) ** 2 + (columns - 25) ** 2) / 14)[..., None]
    frames = random.uniform(40, 90, (37, 51, 3)) + ball * [160, 70, -30]
    frames.astype(np.uint8).tofile(folder / "film.rgb")
    source = [
        "-v",
        "error",
        "-y",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        "51x37",
        "-r",
        "25",
        "-i",
    ]
    run("ffmpeg", *source, folder / "film.rgb", "-pix_fmt", "yuv444p", folder / "film.mp4")
    return Job(problem, {"w": 3.7}, 1.1 * times[-1], WITHOUT_UPDATE)


def front(folder: Path, size: int, random: Generator) -> Job:
    """Neural: 45 readings, 500 points, layers of 19 and 13"""
    problem = f"""
    domain = {{ x = [0, 1], t = [0, 1] }}
    parameters.D = "loguniform(0.01, 1)"
    fields.u = {{ equation = "u_t = D*u_xx", initial = "sin(pi*x)", boundary.all = "u = 0" }}
    data.log = {{ file = "log.csv", observe.value = "u + noise(0.01)" }}
    method.engine = "neural"
    method.neural = {{ iterations = 40, collocation = {500 * size}, hidden = [19, 13] }}
    """
    t, x = random.random((2, 45 * size))
    field = np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t)
    write_table(folder / "log.csv", "t,x,value", t, x, random.normal(field, 0.01))
    return Job(problem, {"D": 0.1}, 1.0, WITHOUT_UPDATE)


Writer = Callable[[Path, int, Generator], Job]
SMALL_SENSOR_JOBS: list[Writer] = [spring, soil, neuron]
# `simulate` is timed under their priors too.
PRIOR_JOBS: list[Writer] = [spring, soil, slab, ripple]
JOBS: list[Writer] = [*SMALL_SENSOR_JOBS, slab, ripple, buoy, front]
