"""Run every experiment of the statFEM-KVAE report, and the default model's, into runs/report."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from program import ROOT, latentfem

FILMS = """circling wave-published wave-speed wave-uninformed wave-above-published wave-above-linear
wave-schemes wave wave-above wave-noisy wave-misspecified heat string pendulum"""


def field_error(folder: Path) -> str:
    """Against the field that was filmed, with the starts given."""
    if not (folder / "truth.npz").exists():
        return ""
    truth, fields = np.load(folder / "truth.npz"), np.load(folder / "fields.npz")
    estimate = fields["u_mean"]
    if "x" in fields:
        units = np.eye(len(fields["x"]))
        estimate = estimate @ np.array([np.interp(truth["x"], fields["x"], unit) for unit in units])
    return f"field off by {np.linalg.norm(estimate - truth['u']) / np.linalg.norm(truth['u']):.1%}"


def run(example: str, label: str, *settings: str) -> None:
    folder = ROOT / "runs/report" / label
    summary = latentfem("example", example, out=folder, settings=settings)
    findings = [f"{summary['timing']['total']:.0f} s", field_error(folder)]
    if training := summary["checks"].get("training"):
        findings.append(f"ELBO {training['train_elbo']:.1f} / {training['test_elbo']:.1f}")
    if check := summary["checks"].get("held_out_frames"):
        findings.append(f"forecast {check['forecast']:.3f}, physics {check['physics_only']:.3f}")
    for name in {"c", "D", "L"} & summary["parameters"].keys():
        value = summary["parameters"][name]
        findings.append(
            f"{name} {value['estimate']:.4g} ({value['low']:.4g} to {value['high']:.4g})"
        )
    print(f"{label:22}", "; ".join(filter(None, findings)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, help="an IDX file of MNIST's pictures")
    mnist = parser.parse_args().mnist
    stills: dict[str, list[str]] = {"ball": []}
    if mnist:
        stills["mnist"] = [f"data.pictures.file='{mnist}'"]
    for example, data in stills.items():
        for network, size in itertools.product(["mlp", "cnn"], [2, 4, 8]):
            settings = f"method.video.network={network}", f"parameters.size={size}"
            run(example, f"{example}-{network}-{size}", *data, *settings)
        run(example, f"{example}-gaussian", *data, "method.video.likelihood=gaussian")
    for example in FILMS.split():
        run(example, example)


if __name__ == "__main__":
    main()
