"""Time `simulate` with its defaults against reference solutions, and solve on Gmsh files.

SOLUTIONS holds burgers_shock.mat and AC.mat of github.com/maziarraissi/PINNs. MESHES is any folder
of .msh files, on each of which a linear field is recovered from its slopes on the boundary.
"""

from pathlib import Path

import numpy as np
from program import latentfem, run_on_folders
from scipy.io import loadmat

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
REFERENCES = [("burgers_shock.mat", BURGERS, "t", "usol"), ("AC.mat", ALLEN_CAHN, "tt", "uu")]


def solutions(source: Path, folder: Path) -> None:
    for name, problem, times, values in REFERENCES:
        arrays = loadmat(source / name)
        t, x = (arrays[key].ravel().tolist() for key in (times, "x"))
        (folder / "problem.toml").write_text(f"{problem}output = {{ t = {t}, x = {x} }}")
        summary = latentfem("simulate", folder / "problem.toml", out=folder / "run")
        miss = np.load(folder / "run/fields.npz")["u_mean"] - arrays[values].T
        relative = np.linalg.norm(miss) / np.linalg.norm(arrays[values])
        print(
            f"{name}: relative error {relative:.1e}, largest {np.abs(miss).max():.1e}, "
            f"{summary['resolution']['cells']} cells, {summary['wall']:.2f} s"
        )


def meshes(source: Path, folder: Path) -> None:
    for path in sorted(source.resolve().rglob("*.msh")):
        (folder / "problem.toml").write_text(f"domain.mesh = '{path}'{RAMP}")
        latentfem("simulate", folder / "problem.toml", out=folder / "run")
        fields = np.load(folder / "run/fields.npz")
        miss = np.abs(fields["u_mean"] - fields["x"] - 2 * fields["y"]).max()
        print(f"{path.name}: {len(fields['x'])} nodes, largest error {miss:.0e}")


if __name__ == "__main__":
    run_on_folders(__doc__, solutions, meshes)
