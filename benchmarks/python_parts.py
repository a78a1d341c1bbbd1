"""Times the Python package in an interpreter of its own, and prints the result as JSON.

Arguments: `step COUNT`, beside filterpy, or `interrupt SECONDS EXAMPLE...`
"""

import json
import signal
import sys
import threading
import time
import timeit
from functools import partial

import latentfem as lf
import numpy as np
from filterpy.kalman import KalmanFilter


def interrupt(after: float, example: str) -> float | None:
    """The seconds from Ctrl-C to the exception, unless the example ends first."""
    # A process that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, signal.raise_signal, [signal.SIGINT])
    pressed = time.perf_counter() + after
    timer.start()
    try:
        lf.example(example, progress=False, threads=2)
        timer.cancel()
    except KeyboardInterrupt:
        return time.perf_counter() - pressed
    return None


def step(count: int, correlation: float) -> list[float]:
    """The seconds of our step and of filterpy's, with four states and two sensors."""
    transition = np.kron(np.eye(2), [[1, 0.1], [0, 1]])
    observation, noise = np.eye(4)[[0, 2]], 0.01 * np.kron(np.eye(2), [[0.3, 0.5], [0.5, 1]])
    errors = np.array([[1, correlation], [correlation, 1]])
    readings = list(np.random.default_rng(0).normal(size=(count, 2)).cumsum(axis=0))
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

    def follow() -> None:
        for reading in readings:
            ours.step(reading)

    def follow_in_filterpy() -> None:
        for reading in readings:
            theirs.predict()
            theirs.update(reading)

    once = partial(timeit.timeit, number=1)
    seconds = np.min([(once(follow), once(follow_in_filterpy)) for _ in range(3)], axis=0)
    assert np.allclose(ours.mean, theirs.x.ravel())
    return list(seconds / count)


if __name__ == "__main__":
    work, size, *examples = sys.argv[1:]
    if work == "step":
        print(json.dumps({"independent": step(int(size), 0), "correlated": step(int(size), 0.5)}))
    else:
        print(json.dumps([interrupt(float(size), example) for example in examples]))
