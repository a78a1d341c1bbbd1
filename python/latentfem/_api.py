"""The public names."""

from ._commands import check, example, examples, fit, predict, simulate, update
from ._errors import CasesFailed, ComputationError, Error, FitWarning, InputError
from ._linear import Estimate, LinearModel
from ._live import Live
from ._many import cross_validate, fit_many
from ._matrices import Matrices, Sparse, matrices
from ._native import VERSION as __version__
from ._native import KalmanFilter
from ._result import Interval, Result, load

__all__ = [
    "CasesFailed",
    "ComputationError",
    "Error",
    "Estimate",
    "FitWarning",
    "InputError",
    "Interval",
    "KalmanFilter",
    "LinearModel",
    "Live",
    "Matrices",
    "Result",
    "Sparse",
    "__version__",
    "check",
    "cross_validate",
    "example",
    "examples",
    "fit",
    "fit_many",
    "load",
    "matrices",
    "predict",
    "simulate",
    "update",
]
