"""The Kalman smoother on your own matrices."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from . import _native
from ._data import Floats


class Estimate(NamedTuple):
    """The states at each row. Each array begins with a run axis if the readings do."""

    mean: Floats
    variance: Floats
    covariance: Floats | None
    log_likelihood: Any


@dataclass(frozen=True, kw_only=True)
class LinearModel:
    """A state x, read by sensors at each row k:

        x[0] ~ N(initial_mean, initial_covariance)
        mass x[k+1] = transition x[k] + forcing + N(0, transition_covariance)
               y[k] = observation x[k] + N(0, observation_covariance)

    A square matrix may be a number or a vector, for its diagonal. With one more axis in front, an
    array has a value for each row or step. Covariances may be singular.

    Readings are shaped `[run,] row [, sensor]`, and NaN is missing.
    """

    transition: ArrayLike
    transition_covariance: ArrayLike
    observation: ArrayLike
    observation_covariance: ArrayLike
    initial_mean: ArrayLike
    initial_covariance: ArrayLike
    forcing: ArrayLike | None = None
    mass: ArrayLike | None = None

    def smooth(self, readings: ArrayLike, *, covariances: bool = False) -> Estimate:
        """The states given all readings. For n states, `covariances` cost n/2 times as much."""
        return self._estimate(readings, False, covariances)

    def filter(self, readings: ArrayLike, *, covariances: bool = False) -> Estimate:
        """The states given the readings up to each row."""
        return self._estimate(readings, True, covariances)

    def _estimate(self, readings: ArrayLike, filtered: bool, covariances: bool) -> Estimate:
        mean, variance, covariance, each = _native.estimate(self, readings, filtered, covariances)
        return Estimate(mean, variance, covariance, each[()])

    def log_likelihood(self, readings: ArrayLike) -> float:
        """Of all runs together."""
        return _native.log_likelihood(self, readings)

    def gradient(self, readings: ArrayLike) -> tuple[float, dict[str, Floats]]:
        """The log likelihood, and its exact derivative for each array, in that array's shape."""
        value, slopes = _native.gradient(self, readings)
        return value, {name: slope for name, slope in slopes.items() if slope is not None}
