"""The built-in examples, each once."""

import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from arrays import error
from bench import Bench
from program import PROBLEMS, Run
from sheet import Sheet, number, with_range

MNIST = "mnist/t10k-images-idx3-ubyte.gz"
PUBLISHED_FILMS = [
    "circling",
    "wave-published",
    "wave-uninformed",
    "wave-above-published",
    "wave-above-linear",
]
IN_OTHER_SECTIONS = [
    *PUBLISHED_FILMS,
    *["ball", "mnist", "wave-speed", "ode-weights", "burgers-readings", "burgers-published"],
]
# An example's name, and its settings.
Example = tuple[str, ...]


def field_error(fit: Run) -> float:
    """Against the field that was filmed, with the starts given."""
    truth, fields = np.load(fit.folder / "truth.npz"), fit.fields()
    estimate = fields["u_mean"]
    if "x" in fields:
        units = np.eye(len(fields["x"]))
        estimate = estimate @ np.array([np.interp(truth["x"], fields["x"], unit) for unit in units])
    return error(estimate, truth["u"])


def findings(fit: Run) -> str:
    checks, parameters = fit.summary["checks"], fit.summary["parameters"]
    constants = [
        name
        for name, own in parameters.items()
        if "." not in name and np.ndim(own["estimate"]) == 0
    ]
    found = [f"{name} = {with_range(fit.interval(name), digits=4)}" for name in constants]
    if (fit.folder / "truth.npz").exists() and not fit.warnings("unanchored"):
        found.append(f"field off by {number(field_error(fit), '%', 2)}")
    held_out = checks.get("held_out_frames") or {}
    if held_out.get("forecast") and held_out.get("physics_only"):
        found.append("forecast {forecast:.2g}, physics alone {physics_only:.2g}".format(**held_out))
    elif (checks.get("training") or {}).get("test_elbo"):
        found.append("ELBO {train_elbo:.1f}, held out {test_elbo:.1f}".format(**checks["training"]))
    return "; ".join(found)


def label_of(example: Example) -> str:
    return "-".join(word.split("=")[-1] for word in example if not word.startswith("data."))


def describe(sheet: Sheet, label: str, fit: Run) -> None:
    cost = {
        "Threads": fit.threads,
        "Seconds": fit.wall,
        "Processor seconds": fit.cpu,
        "MB": fit.megabytes,
    }
    sheet.row(
        {
            "Example": f"`{label}`",
            **cost,
            "Verdict": fit.summary["verdict"]["level"],
            "Found": findings(fit),
        }
    )


def run_all(bench: Bench, sheet: Sheet, chosen: Iterable[Example]) -> None:
    """One example's failure leaves the others' rows."""
    failures = []
    with ThreadPoolExecutor(2) as pool:
        runs = {label_of(own): pool.submit(bench.example, *own, threads=1) for own in chosen}
        for label, future in runs.items():
            try:
                describe(sheet, label, future.result())
            except Exception as failure:
                failures.append(failure)
    if failures:
        raise ExceptionGroup("some examples failed", failures)


def still_pictures(mnist: Path | None) -> list[Example]:
    sources: list[Example] = [("ball",), ("mnist", f"data.pictures.file='{mnist}'")]
    shapes = itertools.product(["mlp", "cnn"], [2, 4, 8])
    variants: list[Example] = [
        (f"method.video.network={net}", f"parameters.size={size}") for net, size in shapes
    ]
    variants.append(("method.video.likelihood=gaussian",))
    return [source + variant for source in sources[: 2 if mnist else 1] for variant in variants]


def examples(bench: Bench, sheet: Sheet) -> None:
    """The built-in examples

    Those with a section of their own below are left out. Where a section above has fitted an
    example's problem, its run is the one shown. `latentfem example` gives the true constants. A
    video's field is scored with its starts given, and a forecast's error is that of the pixels in
    held-out frames.
    """
    names = sorted({path.stem for path in PROBLEMS.glob("*.toml")} - set(IN_OTHER_SECTIONS))
    quick = [name for name in names if name in bench.examples or name in ("steady", "wave-schemes")]
    run_all(bench, sheet, [(name,) for name in bench.size(names, quick)])


def stills(bench: Bench, sheet: Sheet) -> None:
    """The static VAE

    The report's networks at each latent size, for 20 epochs, on a ball and on the 10,000 test
    pictures of MNIST (LeCun, Cortes and Burges). The ELBO is for each picture.
    """
    run_all(bench, sheet, still_pictures(bench.data / MNIST)[:: bench.size(1, 7)])


def published_films(bench: Bench, sheet: Sheet) -> None:
    """The other published video models

    The rest of the statFEM-KVAE report, at 500 clips or fewer. `python benchmarks/reproduce.py
    --mnist FILE` runs all of its experiments, and keeps their reports.
    """
    run_all(bench, sheet, [(name,) for name in bench.size(PUBLISHED_FILMS, ["wave-above-linear"])])


def weights(bench: Bench, sheet: Sheet) -> None:
    """The recipe's two weights

    `latentfem example ode-weights` gives the mean KL divergence, and in brackets the
    discriminator's loss, which is ln 4 where it can tell nothing. λ = 1 turns the entropy bound
    off, and β = 0 the physics.
    """
    fit = bench.example("ode-weights")
    for physics, row in zip([0, 1, 2, 5], fit.summary["checks"]["weights"], strict=True):
        pairs = zip([1, 1.5, 2, 5], np.array(row, float), strict=True)
        sheet.row(
            {
                "β": physics,
                **{f"λ = {own}": f"{number(kl)} ({loss:.3f})" for own, (kl, loss) in pairs},
            }
        )
    describe(sheet, "ode-weights", fit)
