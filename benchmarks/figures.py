"""Measure every figure, and write docs/figures.md. benchmarks/README.md says what this needs."""

import argparse
import inspect
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import chaos
import elements
import examples
import from_python
import logs
import measured
import neural_accuracy
import neural_equations
import neural_speed
import outside
import reading
import scale
import smoother
import survey
import video_accuracy
import video_fields
import video_speed
from bench import Bench
from page import INCOMPLETE, Page
from program import ROOT, built
from sheet import Sheet

# A section's docstring is its title and its method.
Section = Callable[[Bench, Sheet], None]
# In order of importance, each with the minutes to allow for it on two cores.
MINUTES: dict[Section, float] = {
    video_accuracy.clips: 0.9,
    video_accuracy.spoiled_clips: 1.7,
    video_accuracy.one_clip: 0.3,
    video_accuracy.pendulum: 1.8,
    video_speed.training: 3,
    video_speed.kernels: 0.2,
    logs.rods: 0.5,
    logs.beach: 0.3,
    logs.ice: 0.2,
    logs.intervals: 2.8,
    outside.outside: 0.1,
    smoother.smoother: 2,
    smoother.long_logs: 1.1,
    neural_speed.recipe: 1.1,
    neural_accuracy.random_ends: 0.2,
    neural_accuracy.shocks: 1.8,
    neural_accuracy.random_inputs: 2.2,
    neural_accuracy.darcy: 0.2,
    elements.elements: 0.2,
    chaos.chaos: 1,
    measured.flume: 1,
    measured.cells: 0.5,
    scale.scale: 1.7,
    video_fields.filmed_fields: 4.5,
    from_python.python: 1.3,
    reading.reading: 1.3,
    elements.pinned: 0,
    survey.survey: 6,
    examples.examples: 4,
    video_accuracy.published_model: 1.6,
    logs.beach_offsets: 1.5,
    neural_accuracy.burgers_readings: 0.8,
    neural_accuracy.samplers: 1.5,
    neural_equations.equations: 3.5,
    examples.stills: 5,
    examples.published_films: 7,
    examples.weights: 8,
    neural_accuracy.burgers_published: 27,
}
ON_REQUEST = [neural_accuracy.burgers_published]
BY_NAME = {section.__name__.replace("_", "-"): section for section in MINUTES}


def title_and_method(section: Section) -> tuple[str, str]:
    title, _, method = (inspect.getdoc(section) or "").partition("\n\n")
    return title, method


def measure(name: str, bench: Bench, page: Page) -> bool:
    """Whether the section ran to its end. If it gave nothing at all, the page keeps its text."""
    section, sheet, began, fault = BY_NAME[name], Sheet(), time.monotonic(), ""
    bench.limit = round(60 * max(3, 3 * MINUTES[section]))
    try:
        section(bench, sheet)
    except Exception:
        traceback.print_exc()
        fault = INCOMPLETE
    if sheet.markdown() or not fault:
        title, method = title_and_method(section)
        page.put(title, [method, sheet.markdown(), fault], name, time.monotonic() - began)
    return not fault


def parse() -> argparse.Namespace:
    listed = ", ".join(f"{name} ({MINUTES[section]:g})" for name, section in BY_NAME.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"Sections, with their minutes: {listed}"
    )
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help="by default, all but burgers-published"
    )
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder of other people's data"
    )
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="skip what would end later"
    )
    parser.add_argument(
        "--dapper-python", default=sys.executable, help="an interpreter that has DAPPER"
    )
    parser.add_argument(
        "--quick", action="store_true", help="try tiny sizes, into runs/quick-figures.md"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(BY_NAME):
        parser.error(f"no section {', '.join(unknown)}; there are {', '.join(BY_NAME)}")
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is no folder")
    return arguments


def main() -> None:
    arguments = parse()
    usual = [name for name, section in BY_NAME.items() if section not in ON_REQUEST]
    path = ROOT / ("runs/quick-figures.md" if arguments.quick else "docs/figures.md")
    path.parent.mkdir(exist_ok=True)
    page = Page(path, [title_and_method(section)[0] for section in MINUTES])
    began, left = time.monotonic(), dict[str, list[str]](failed=[], skipped=[])
    built("latentfem")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            Path(scratch), arguments.data.resolve(), arguments.quick, arguments.dapper_python
        )
        for name in arguments.sections or usual:
            minutes = (time.monotonic() - began) / 60
            if minutes + MINUTES[BY_NAME[name]] > arguments.minutes:
                left["skipped"].append(name)
                continue
            print(f"{name}, after {minutes:.1f} minutes", flush=True)
            if not measure(name, bench, page):
                left["failed"].append(name)
    print(
        f"Wrote {path}",
        *(f"{how}: {' '.join(names)}" for how, names in left.items() if names),
        sep="\n",
    )
    sys.exit(bool(left["failed"]))


if __name__ == "__main__":
    main()
