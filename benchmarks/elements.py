"""Finite elements against reference solutions, and on other people's meshes."""

import numpy as np
from arrays import error
from bench import Bench
from neural_accuracy import shock_reference
from program import latentfem
from sheet import Sheet, number

BURGERS = """
domain = { x = [-1, 1], t = [0, 1] }
fields.u.equation = "u_t + u*u_x = 0.01/pi*u_xx"
fields.u.initial = "-sin(pi*x)"
fields.u.boundary.all = "u = 0"
"""
ALLEN_CAHN = """
domain = { x = [-1, 1], t = [0, 1], periodic = ["x"] }
fields.u = { equation = "u_t = 1e-4*u_xx + 5*u - 5*u^3", initial = "x^2*cos(pi*x)" }
"""
RAMP = """
method = { cells = 1, element = "quadratic" }
fields.u = { equation = "u - lap(u) = x + 2*y", boundary.all = "u_n = n[0] + 2*n[1]" }
"""


def elements(bench: Bench, sheet: Sheet) -> None:
    """Finite elements

    `simulate` is set against `burgers_shock.mat` and `AC.mat` of [Raissi's
    PINNs](https://github.com/maziarraissi/PINNs). On each of the Gmsh files of scikit-fem, MFEM and
    meshio, it recovers a linear field from its slopes on the boundary.
    """

    def solve(name: str, text: str) -> tuple[float, float]:
        settings, truth = shock_reference(bench, name)
        run = latentfem("simulate", bench.problem(text), out=bench.folder(), settings=settings)
        return error(run.fields()["u_mean"], truth), run.wall

    miss, seconds = solve("burgers", BURGERS)
    sheet.at_most("Burgers: error", miss, 1e-4)
    sheet.at_most("Burgers: time", seconds, 2, "s")
    miss, seconds = solve("allen-cahn", ALLEN_CAHN)
    sheet.note("Allen-Cahn: error, time", f"{number(miss)}, {number(seconds, 's')}")
    misses = []
    for path in sorted(bench.data.glob("meshes/**/*.msh"))[: bench.size(None, 2)]:
        problem = bench.problem(f"domain.mesh = '{path}'{RAMP}")
        found = latentfem("simulate", problem, out=bench.folder()).fields()
        misses.append(np.abs(found["u_mean"] - found["x"] - 2 * found["y"]).max())
    sheet.at_most(f"Largest error on each of {len(misses)} meshes", misses, 1e-9)


def pinned(bench: Bench, sheet: Sheet) -> None:
    """What the tests pin

    `./test.sh` fails if any of these does not hold.

    - The smoother equals one dense Gaussian over all times to 1e-9, and the report's (2.11) equals
      the likelihood that is trained on. Low rank at full rank equals the exact filter.
    - Orders of convergence are within 0.1 of theory on one axis, and within 0.2 for every element,
      dimension and kind of boundary.
    - Gradients match central differences, and the GPU back end matches the CPU on a software
      driver.
    - An impossible request stops early, with its cause and remedy.
    - A DataFrame reaches a plotted fit in six lines, and fits on Dask equal the serial ones though
      a worker is killed.
    """
