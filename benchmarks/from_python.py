"""The Python package: its import, its fits beside the command line's, Ctrl-C, and a filter's step
beside filterpy's. Needs the package itself, and filterpy."""

import signal
import subprocess
import sys
import tempfile
import threading
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import latentfem as lf
import numpy as np
from filterpy.kalman import KalmanFilter
from program import latentfem as command


def seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, number=1)


def importing() -> None:
    code = "import numpy, timeit; print(timeit.timeit('from latentfem import fit', number=1))"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    print(f"import, beyond NumPy: {np.median(times):.3f} s")


def fitting(name: str, repeats: int, folder: Path) -> None:
    command("example", name, out=folder / name)
    problem, ours, theirs = folder / name / "problem.toml", [], []
    for _ in range(repeats):
        theirs.append(command("fit", problem, "--seed=7", out=folder / "command")["wall"])
        ours.append(
            seconds(
                lambda: lf.fit(problem, seed=7, out=folder / "python", force=True, progress=False)
            )
        )
    files = [lf.load(folder / side).files for side in ("python", "command")]
    same = all(
        files[0].get(own) == files[1].get(own)
        for own in ("fields.npz", "predictions.csv", "weights.safetensors")
    )
    print(f"{name}: {min(ours):.3f} s, {min(ours) / min(theirs):.3f} of the command; same: {same}")


def interrupting(name: str, after: float) -> None:
    pressed = []

    def press() -> None:
        pressed.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(after, press)
    timer.start()
    try:
        lf.example(name, progress=False)
        timer.cancel()
    except KeyboardInterrupt:
        delay, spent = time.perf_counter() - pressed[0], time.process_time()
        time.sleep(0.5)
        print(f"Ctrl-C in {name}: {delay:.2f} s, then {time.process_time() - spent:.2f} s of work")


def stepping() -> None:
    transition = np.kron(np.eye(2), [[1, 0.1], [0, 1]])
    observation, noise = np.eye(4)[[0, 2]], 0.01 * np.kron(np.eye(2), [[0.3, 0.5], [0.5, 1]])
    readings = list(np.random.default_rng(0).normal(size=(20_000, 2)).cumsum(axis=0))
    for kind, errors in [
        ("independent", np.eye(2)),
        ("correlated", np.array([[1, 0.5], [0.5, 1]])),
    ]:
        ours = lf.KalmanFilter(
            lf.LinearModel(
                transition=transition,
                transition_covariance=noise,
                observation=observation,
                observation_covariance=errors,
                initial_mean=np.zeros(4),
                initial_covariance=1,
            )
        )
        theirs = KalmanFilter(4, 2)
        theirs.F, theirs.Q, theirs.H, theirs.R = transition, noise, observation, errors

        def follow(own: lf.KalmanFilter = ours) -> None:
            for reading in readings:
                own.step(reading)

        def peer(own: KalmanFilter = theirs) -> None:
            for reading in readings:
                own.predict()
                own.update(reading)

        fast, slow = np.min([(seconds(follow), seconds(peer)) for _ in range(3)], axis=0) / len(
            readings
        )
        assert np.allclose(ours.mean, theirs.x.ravel())
        print(f"a step, {kind} sensors: {1e6 * fast:.2f} us, {slow / fast:.1f}x filterpy")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.FitWarning)
    importing()
    stepping()
    for example in ("wave", "kdv", "lorenz", "reaction-diffusion", "burgers", "bayesian-network"):
        interrupting(example, 2.0)
    with tempfile.TemporaryDirectory() as scratch:
        for example, count in [("steady", 7), ("rod", 5), ("ode", 5), ("wave", 2)]:
            fitting(example, count, Path(scratch))
