"""Run every experiment of the statFEM-KVAE report, and the default model's, into runs/report."""

import argparse
from pathlib import Path

from examples import PUBLISHED_FILMS, describe, label_of, still_pictures
from program import ROOT, latentfem
from sheet import Sheet

OTHER_FILMS = (
    "wave-speed wave-schemes wave wave-above wave-noisy wave-misspecified heat string pendulum"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mnist", type=lambda text: Path(text).resolve(), help="an IDX file of MNIST's pictures"
    )
    films = [(name,) for name in PUBLISHED_FILMS + OTHER_FILMS.split()]
    for example in [*still_pictures(parser.parse_args().mnist), *films]:
        label, (name, *settings) = label_of(example), example
        describe(
            Sheet(),
            label,
            latentfem("example", name, out=ROOT / "runs/report" / label, settings=settings),
        )


if __name__ == "__main__":
    main()
