"""The statFEM matrices of an equation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._data import Floats
from ._errors import InputError
from ._job import Problem, Statement
from ._linear import LinearModel


@dataclass(frozen=True)
class Sparse:
    """A sparse matrix, which NumPy takes for a dense one."""

    shape: tuple[int, int]
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    values: Floats

    def toarray(self) -> Floats:
        dense = np.zeros(self.shape)
        dense[self.rows, self.columns] = self.values
        return dense

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.toarray(), dtype)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, (self.rows, self.columns)), self.shape)


@dataclass(frozen=True)
class Matrices:
    """mass dx/dt + stiffness x = load + noise, as things are at the start.

    A row with no mass is a constraint, such as a boundary's value. The noise's `covariance` is per
    unit of time, but in a constraint. `fields["u"]` takes the state x to u at the `places`.
    """

    mass: Sparse
    stiffness: Sparse
    load: Floats
    covariance: Sparse
    initial_mean: Floats
    initial_covariance: Sparse
    places: dict[str, Floats]
    fields: dict[str, Sparse]
    step: dict[str, Any] | None
    """The arrays of a `LinearModel` that take one step of `method.dt`."""

    def linear_model(
        self, observation: ArrayLike, observation_covariance: ArrayLike
    ) -> LinearModel:
        """The equation in steps of `method.dt`, with these sensors."""
        if self.step is None:
            raise InputError("a linear model needs method.dt, and laws with u_t but no t in them")
        return LinearModel(
            observation=observation,
            observation_covariance=observation_covariance,
            initial_mean=self.initial_mean,
            initial_covariance=self.initial_covariance,
            **self.step,
        )


def matrices(
    problem: Problem, data: Any = None, *, set: Mapping[str, Any] | None = None
) -> Matrices:
    """Assembles a linear problem whose parameters and noise levels are all numbers."""
    parts, step = _native.matrices(Statement.of(problem, data, set or {}))
    return Matrices(**parts, step=step)
