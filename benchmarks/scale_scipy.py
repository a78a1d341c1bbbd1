"""A low-rank extended Kalman filter for FitzHugh and Nagumo's equations, in SciPy.

It makes the most of the square: Kronecker products give the matrices and the noise's modes, the
reaction is taken at the nodes, each step factors once, in nested-dissection order and without
pivoting, and the solves share two threads.

`scale_scipy.py CELLS FILE.npz` prints the seconds of a step.
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from arrays import Array
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

SIDE, DT, RANK, LENGTH = 50.0, 0.1, 128, 8.0
START_SD, NOISE_SD, SENSOR_SD = (0.1, 0.05), (0.05, 0.02), 0.01


def dissected(nodes: np.ndarray) -> np.ndarray:
    if nodes.size <= 16:
        return nodes.ravel()
    nodes = nodes if nodes.shape[0] >= nodes.shape[1] else nodes.T
    cut = len(nodes) // 2
    return np.concatenate([dissected(nodes[:cut]), dissected(nodes[cut + 1 :]), nodes[cut]])


class Model:
    """The state holds u and v at each node in turn, with the nodes in the order of elimination."""

    def __init__(self, cells: int, sensors: Array) -> None:
        n, h = cells + 1, SIDE / cells
        x, ends = h * np.arange(n), np.r_[0.5, np.ones(n - 2), 0.5]
        order = dissected(np.arange(n * n).reshape(n, n))
        m = sparse.diags([h / 6, 2 * h / 3 * ends, h / 6], [-1, 0, 1], (n, n))
        k = sparse.diags([-1 / h, 2 / h * ends, -1 / h], [-1, 0, 1], (n, n))
        mass, stiffness = (
            matrix.tocsr()[order][:, order]
            for matrix in (sparse.kron(m, m), sparse.kron(m, k) + sparse.kron(k, m))
        )
        self.mass = sparse.kron(mass, np.eye(2), "csr")
        self.linear = sparse.kron(stiffness, np.diag([1, 0.5]), "csr")
        self.linear -= sparse.kron(mass, [[1, -1], [0.2, -0.1]], "csr")
        self.cubic = sparse.kron(mass, np.diag([1.0, 0]), "csr")
        for matrix in (self.mass, self.linear, self.cubic):
            matrix.eliminate_zeros()
        self.x, self.y = x[order // n], x[order % n]

        powers, shapes = linalg.eigh(np.exp(-((x[:, None] - x) ** 2) / (2 * LENGTH**2)))
        line = (shapes * powers.clip(0) ** 0.5)[:, -24:]
        i, j = np.divmod(np.argsort(-np.outer(powers[-24:], powers[-24:]), None)[: RANK // 2], 24)
        self.modes = line[order // n][:, i] * line[order % n][:, j]
        self.forcing = DT**0.5 * (self.mass @ self.root(NOISE_SD))

        hats = [np.maximum(0, 1 - np.abs(at[:, None] - x) / h) for at in sensors.T]
        rows = [sparse.kron(sparse.csr_matrix(a), b, "csr") for a, b in zip(*hats, strict=True)]
        self.sensors = sparse.kron(sparse.vstack(rows, "csr")[:, order], [[1.0, 0]], "csr")

    def root(self, sds: tuple[float, float]) -> Array:
        return np.einsum("ik,ab->iabk", self.modes, np.diag(sds)).reshape(-1, RANK)

    def start(self) -> Array:
        waves = np.cos(np.pi * self.x / 25) * np.cos(np.pi * self.y / 50)
        return np.column_stack([waves, 0.3 * np.cos(np.pi * self.y / 25)]).ravel()

    def step(self, state: Array, push: Array | float = 0.0) -> tuple[Array, Any, Any]:
        """Crank-Nicolson. Also gives the two sides of its tangent, the left one factored."""
        slope = DT / 2 * (self.linear + self.cubic @ sparse.diags(3 * state**2))
        options = {"SymmetricMode": True}
        left = splu((self.mass + slope).tocsc(), "NATURAL", 0.0, options=options)
        new, change = state.copy(), np.ones(1)
        while np.abs(change).max() > 1e-8:
            middle = (state + new) / 2
            rate = self.linear @ middle + self.cubic @ (middle * middle * middle)
            change = left.solve(self.mass @ (state - new) - DT * rate + push)
            new += change
        return new, self.mass - slope, left


def filtered(model: Model, readings: Array) -> Iterator[Array]:
    """The mean after each row of readings, which are one step apart from the first step on."""
    mean, root, pool = model.start(), model.root(START_SD), ThreadPoolExecutor(2)
    wide = np.empty((len(mean), 2 * RANK), order="F")
    for row in readings:
        mean, right, left = model.step(mean)

        def solve(first: int, root: Array = root, right: Any = right, left: Any = left) -> None:
            part = slice(first % RANK, first % RANK + 16)
            sides = right @ root[:, part] if first < RANK else model.forcing[:, part]
            wide[:, first : first + 16] = left.solve(sides)

        list(pool.map(solve, range(0, 2 * RANK, 16)))
        seen = np.column_stack([model.sensors @ column for column in wide.T]) / SENSOR_SD
        upper = linalg.cholesky(np.eye(2 * RANK) + seen.T @ seen)
        transform = linalg.solve_triangular(upper, np.eye(2 * RANK))
        errors = (row - model.sensors @ mean) / SENSOR_SD
        mean = mean + wide @ (transform @ (transform.T @ (seen.T @ errors)))
        leading = linalg.eigh(transform.T @ (wide.T @ wide) @ transform)[1][:, -RANK:]
        root = wide @ (transform @ leading)
        yield mean


if __name__ == "__main__":
    given = dict(np.load(sys.argv[2]))
    steps = filtered(Model(int(sys.argv[1]), given["sensors"]), given["readings"])
    began = time.perf_counter()
    count = sum(1 for _ in steps)
    print((time.perf_counter() - began) / count)
