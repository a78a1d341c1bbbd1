"""The Python package beside the command line, and beside filterpy."""

import sys

import numpy as np
from bench import Bench
from program import HERE, latentfem, run
from sheet import Sheet, number

IMPORT = "import numpy, timeit; print(timeit.timeit('from latentfem import fit', number=1))"
RESULTS = ("fields.npz", "predictions.csv", "weights.safetensors")


def python(bench: Bench, sheet: Sheet) -> None:
    """From Python

    `fit` with `out` takes turns with the command line on built-in examples, and each side's best
    time counts. The filter has 4 states and 2 sensors. Ctrl-C comes two seconds into five long
    examples.
    """
    imports = [run(sys.executable, "-c", IMPORT).json() for _ in range(bench.size(5, 1))]
    sheet.at_most("Import, beyond NumPy's", float(np.median(imports)), 0.2, "s")
    parts = (sys.executable, HERE / "python_parts.py")
    for kind, (ours, theirs) in run(*parts, "step", bench.size(20_000, 100)).json().items():
        sheet.note(f"A filter's step, {kind} sensors", number(1e6 * ours, "µs"))
        sheet.at_least(f"Its speed over filterpy's, {kind} sensors", theirs / ours, 5, "x")
    long = bench.size(
        [2, "wave", "kdv", "reaction-diffusion", "burgers", "lorenz-video"], [0.5, "kdv"]
    )
    delays = [delay for delay in run(*parts, "interrupt", *long).json() if delay is not None]
    sheet.at_most("From Ctrl-C to `KeyboardInterrupt`", delays, 1, "s")
    are_same = []
    for name, turns in bench.size(
        {"steady": 7, "ode-exact": 5, "rod": 3, "wave": 2}, {"steady": 1}
    ).items():
        problem, outs = (
            bench.example(name).folder / "problem.toml",
            [bench.folder(), bench.folder()],
        )
        call = (sys.executable, HERE / "python_command.py", "fit", 2, problem, outs[0])
        pairs = [
            (run(*call).json(), latentfem("fit", problem, out=outs[1]).wall) for _ in range(turns)
        ]
        ours, theirs = np.min(pairs, axis=0)
        sheet.at_most(
            f"`{name}`: time over the command's {number(theirs, 's')}", ours / theirs, 1.05, "x"
        )
        files = [[path.read_bytes() for own in RESULTS for path in out.glob(own)] for out in outs]
        are_same.append(files[0] == files[1])
    sheet.always("Fits whose fields, predictions and weights are the same bytes", are_same)
