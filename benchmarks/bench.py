"""What each section is given to work with."""

import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from program import LONGEST_RUN, PROBLEMS, Run, latentfem

FIRST_SEED = 301
SHORTENINGS = {
    "decode(": ("method.video.epochs=1",),
    '"neural"': ("method.neural.iterations=2", "method.neural.samples=16"),
}
Size = TypeVar("Size")


@dataclass(eq=False)
class Bench:
    scratch: Path
    data: Path = Path()
    is_quick: bool = False
    dapper_python: str = sys.executable
    # The seconds after which a fit is given up.
    limit: int = LONGEST_RUN
    # The runs so far of the built-in examples' problems, so that none is made twice.
    examples: dict[str, Run] = field(default_factory=dict)

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.is_quick else full

    def seeds(self, count: int) -> range:
        return range(FIRST_SEED, FIRST_SEED + self.size(count, 1))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def problem(self, text: str) -> Path:
        """A problem file in a folder of its own."""
        path = self.folder() / "problem.toml"
        path.write_text(text)
        return path

    def stock(self, example: str) -> Path:
        """An example's problem file, without its data."""
        return self.problem((PROBLEMS / f"{example}.toml").read_text("utf-8"))

    def fit(
        self,
        problem: Path,
        *settings: str,
        seed: int = FIRST_SEED,
        threads: int = 2,
        draws: int = 0,
    ) -> Run:
        settings += self.shortening(problem)
        words = ("fit", problem, f"--seed={seed}", f"--draws={draws}")
        return self.run(words, settings, threads)

    def example(self, name: str, *settings: str, threads: int = 2) -> Run:
        label = " ".join([name, *settings])
        if label not in self.examples:
            settings += self.shortening(PROBLEMS / f"{name}.toml")
            words = ("example", name, f"--seed={FIRST_SEED}")
            self.examples[label] = self.run(words, settings, threads)
        return self.examples[label]

    def run(self, words: Iterable[object], settings: Iterable[str], threads: int) -> Run:
        return latentfem(
            *words, out=self.folder(), settings=settings, threads=threads, limit=self.limit
        )

    def shortening(self, problem: Path) -> tuple[str, ...]:
        """The settings that cut training short in a quick run."""
        text = problem.read_text("utf-8") if self.is_quick else ""
        return tuple(
            own for sign, settings in SHORTENINGS.items() if sign in text for own in settings
        )
