"""The page of figures: a head that is worked out, and a text for each section."""

import contextlib
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from program import ROOT
from sheet import MISSED, table

INCOMPLETE = "**This section ended in an error, so figures may be missing.**"
HEAD = """# Figures

`python benchmarks/figures.py --data DIR` measures everything here and writes this page;
[the benchmarks](../benchmarks/README.md) say what it needs. Its last run was on
{machine}.

- Settings are the defaults, on two threads. Errors are relative L2; intervals and bands are 95%.
- Several seeds are given as the median and the range. A target is met only if all meet it.
- Runs whose time has no target may go two at a time, on one thread each.
- A cost is called linear if it outgrows its job by at most a quarter.
- The real files are the ones that the methods were developed on. Seeds, from 301 on, are fresh.
- Speed on a [GPU](gpu.md) is not measured, nor is any other processor's.

## Missed targets

"""


def machine() -> str:
    name, flags = platform.machine(), set()
    with contextlib.suppress(OSError):
        facts = dict(
            re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        )
        name, flags = facts.get("model name", name), set(facts.get("flags", "").split())
    sets = {"avx2": "AVX2", "avx512f": "AVX-512"}
    has = [f"{'with' if flag in flags else 'without'} {own}" for flag, own in sets.items() if flags]
    return ", ".join([name, *has])


def code() -> str:
    """The last commit that changed what is measured."""
    command = "git log -1 --format=%h -- crates python Cargo.toml Cargo.lock"
    return subprocess.run(command.split(), cwd=ROOT, capture_output=True, text=True).stdout.strip()


def link(title: str) -> str:
    anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


class Page:
    def __init__(self, path: Path, titles: Iterable[str]) -> None:
        self.path, self.code = path, code()
        parts = path.read_text("utf-8").split("\n## ") if path.exists() else []
        old = {title: text.strip() for title, _, text in (part.partition("\n") for part in parts)}
        self.texts = {title: old.get(title, "Not measured yet.") for title in titles}

    def put(self, title: str, paragraphs: Iterable[str], name: str, seconds: float) -> None:
        stamp = f"*Section `{name}`: {seconds:.0f} s at commit {self.code}, on {machine()}.*"
        self.texts[title] = "\n\n".join(filter(None, [*paragraphs, stamp]))
        sections = (f"\n\n## {title}\n\n{text}" for title, text in self.texts.items())
        draft = self.path.with_suffix(".draft")
        draft.write_text(self.head() + "".join(sections) + "\n", "utf-8")
        draft.replace(self.path)

    def head(self) -> str:
        misses = [
            [link(title), *line.removeprefix("| ").split(" | ")[:3]]
            for title, text in self.texts.items()
            for line in text.splitlines()
            if MISSED in line
        ]
        parts = [table(["Section", "Figure", "Measured", "Target"], misses) if misses else "None."]
        for fault, titles in {
            "Ended in an error": [
                title for title, text in self.texts.items() if INCOMPLETE in text
            ],
            "Not measured by this command": [
                title for title, text in self.texts.items() if " at commit " not in text
            ],
        }.items():
            parts += [f"{fault}: {', '.join(map(link, titles))}."] if titles else []
        return HEAD.format(machine=machine()) + "\n\n".join(parts)
