"""The neural engine on other equations with exact solutions."""

from collections.abc import Callable

import numpy as np
from arrays import error
from bench import Bench
from numpy import cos, cosh, exp, pi, sin, tanh
from program import two_at_a_time
from scipy.special import erf
from sheet import Sheet

RING = "x = [0, '2*pi'], t = [0, 1], periodic = ['x']"
LINE = "x = [0, 1], t = [0, 1]"
# The domain, the field u, and the solution as a function of the arrays' axes.
CASES: dict[str, tuple[str, str, Callable[..., object]]] = {
    "heat in SI units": (
        "x = [0, 0.001], t = [0, 2]",
        "equation = 'u_t = 1e-7*u_xx', initial = '293 + sin(1000*pi*x)', boundary.all = 'u = 293'",
        lambda t, x: 293 + sin(1000 * pi * x) * exp(-0.1 * pi**2 * t),
    ),
    "heat from a step": (
        "x = [-1, 1], t = [0, 1]",
        "equation = 'u_t = 0.01*u_xx', initial = 'step(x)', boundary.all = 'u_n = 0'",
        lambda t, x: (1 + erf((x + 1e-12) / (0.04 * t + 1e-300) ** 0.5)) / 2,
    ),
    "fast advection": (
        RING,
        "equation = 'u_t + 40*u_x = 0', initial = 'sin(x)'",
        lambda t, x: sin(x - 40 * t),
    ),
    "wave": (
        LINE,
        "equation = 'u_tt = 4*u_xx', initial = 'sin(pi*x) + 0.5*sin(4*pi*x)', initial_t = 0, "
        "boundary.all = 'u = 0'",
        lambda t, x: sin(pi * x) * cos(2 * pi * t) + 0.5 * sin(4 * pi * x) * cos(8 * pi * t),
    ),
    "Helmholtz": (
        "x = [-1, 1], y = [-1, 1]",
        "equation = 'lap(u) + u = (1 - 17*pi^2)*sin(pi*x)*sin(4*pi*y)', boundary.all = 'u = 0'",
        lambda x, y: sin(pi * x) * sin(4 * pi * y),
    ),
    "KdV soliton": (
        "x = [-15, 15], t = [0, 4], periodic = ['x']",
        "equation = 'u_t + 6*u*u_x + u_xxx = 0', initial = '0.5*sech((x + 2)/2)^2'",
        lambda t, x: 0.5 / cosh((x + 2 - t) / 2) ** 2,
    ),
    "Fisher front": (
        "x = [-25, 45], t = [0, 10]",
        "equation = 'u_t = u_xx + u*(1 - u)', initial = '(1 + exp(x/sqrt(6)))^-2', "
        "boundary.all = 'u = (1 + exp(x/sqrt(6) - 5*t/6))^-2'",
        lambda t, x: (1 + exp(x / 6**0.5 - 5 * t / 6)) ** -2,
    ),
    "boundary layer": (
        "x = [0, 1]",
        "equation = 'u*u_x = 0.005*u_xx', boundary.xmin = 'u = 0', boundary.xmax = 'u = -1'",
        lambda x: -tanh(100 * x),
    ),
    "plate": (
        "x = [0, 1], y = [0, 1]",
        "equation = 'lap(lap(u)) = 4*pi^4*sin(pi*x)*sin(pi*y)', "
        "boundary.all = ['u = 0', 'lap(u) = 0']",
        lambda x, y: sin(pi * x) * sin(pi * y),
    ),
    "heat in a cube": (
        "x = [0, 1], y = [0, 1], z = [0, 1], t = [0, 1]",
        "equation = 'u_t = 0.05*lap(u)', initial = 'cos(pi*x)*cos(pi*y)*cos(pi*z)', "
        "boundary.all = 'u_n = 0'",
        lambda t, x, y, z: cos(pi * x) * cos(pi * y) * cos(pi * z) * exp(-0.15 * pi**2 * t),
    ),
}


def equations(bench: Bench, sheet: Sheet) -> None:
    """Other equations by networks

    Each has an exact solution. Errors are relative to its variation about its mean.
    """

    def solve(name: str) -> dict[str, object]:
        domain, field, exact = CASES[name]
        text = f'domain = {{{domain}}}\nfields.u = {{{field}}}\nmethod.engine = "neural"'
        fit = bench.fit(bench.problem(text), threads=1)
        found = fit.fields()
        axes = np.meshgrid(*(found[axis] for axis in "txyz" if axis in found), indexing="ij")
        truth = np.asarray(exact(*axes))
        miss = error(found["u_mean"] - truth.mean(), truth - truth.mean())
        return {"Equation": name, "Error": miss, "Processor seconds": fit.cpu}

    for cells in two_at_a_time(solve, CASES):
        sheet.row(cells)
