"""The manual: its snippets run, its links lead somewhere, and the schema agrees with the program.

Each page runs from top to bottom in an empty folder. Fenced blocks go by their language:

    sh      runs in bash, but for the lines that NOT_RUN names
    python  runs in one namespace for the page
    toml    fits the schema; is saved if it opens with `# NAME.toml`, and else passes `check`
    csv     is saved under the name that it opens with
    rust    is a doctest of the crate
    text    is only shown
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "crates/latentfem/src/examples/problems").glob("*.toml"))
SCHEMA = json.loads((ROOT / "docs/problem.schema.json").read_text("utf-8"))
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# What installs, what runs these tests, and the benchmarks.
NOT_RUN = ("pip install ", "cargo install ", "./test.sh", "python benchmarks/")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def run_shell(code):
    lines = [line for line in code.splitlines() if not line.startswith(NOT_RUN)]
    script = "\n".join(lines).replace("cargo run --release --", "latentfem")
    output("bash", "-euo", "pipefail", "-c", script)


def save(code):
    """Whether the block opens with a file's name, under which it is then saved."""
    named = re.match(r"# (\S+\.(toml|csv))\n", code)
    if named:
        Path(named[1]).write_text(code, "utf-8")
    return bool(named)


@each_page
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(FENCE.finditer(text))
    assert 2 * len(blocks) == text.count("```"), "a fence is indented, or has more than a language"
    for block in blocks:
        language, code = block.groups()
        if language == "sh":
            run_shell(code)
        elif language == "python":
            # With the lines above it kept blank, a traceback points into the page.
            above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(above + code, str(page), "exec"), namespace)
        elif language == "toml":
            VALIDATOR.validate(tomllib.loads(code))
            if not save(code):
                Path("snippet.toml").write_text(code, "utf-8")
                output("latentfem", "check", "snippet.toml")
        elif language == "csv":
            assert save(code)
        elif language == "rust":
            assert page.samefile(ROOT / "crates/latentfem/src/rust.md"), "it is no doctest"
        else:
            assert language == "text"


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each link within the repository."""
    for found in re.findall(r"\]\(([^)\s]+)\)|src=\"([^\"]+)\"", prose(page)):
        path, _, anchor = "".join(found).partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_committed_schema_is_current():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    remedy = "run `latentfem schema > docs/problem.schema.json`"
    assert json.loads(output("latentfem", "schema")) == SCHEMA, remedy


def words(schema):
    """Each key and each choice of value, with its part of the schema."""
    for key, inner in schema.get("properties", {}).items():
        yield key, inner
        yield from words(inner)
    yield from ((choice["const"], choice) for choice in schema.get("oneOf", []))
    if isinstance(schema.get("additionalProperties"), dict):
        yield from words(schema["additionalProperties"])


def test_every_key_and_choice_is_described_and_in_the_reference():
    spans = re.findall(r"`([^`]+)`", prose(ROOT / "docs/problem-file.md"))
    named = {word for span in spans for word in re.findall(r"[\w-]+", span)}
    found = list(words(SCHEMA))
    assert {"initial_t", "values", "low-rank", "hidden"} <= {word for word, _ in found}
    assert [word for word, schema in found if "description" not in schema] == []
    assert [word for word, _ in found if word not in named] == []


def test_every_example_fits_the_schema():
    assert len(EXAMPLES) == len(output("latentfem", "example").splitlines())
    for example in EXAMPLES:
        VALIDATOR.validate(tomllib.loads(example.read_text("utf-8")))


SOUND = """
domain = { r = [0, "2*pi"], periodic = ["r"], t = [0, 1] }
fields.u = { equation = "u_t = u_rr", initial = 0 }
data.log = { file = "log.csv", sheet = 1, decimal = ".", observe.y = "u(r=1) + noise(1)" }
output = { r = [1, 2], filtered = true }
method = { cells = 8, dt = 0.5, scheme = "implicit-euler", video.epochs = 2, neural.hidden = [4] }
"""


def verdicts(text, folder):
    """Whether the schema and the program take a problem."""
    (folder / "log.csv").write_text("t,y\n0,1\n1,2\n")
    (folder / "p.toml").write_text(text)
    status = subprocess.run(["latentfem", "check", folder / "p.toml"]).returncode
    return VALIDATOR.is_valid(tomllib.loads(text)), {0: True, 2: False}[status]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("method", "methods"),
        ("periodic", "perodic"),
        ('"2*pi"', "1, 2"),
        ("initial", "inital"),
        ('equation = "u_t = u_rr", ', ""),
        ("observe", "observes"),
        ("sheet = 1", "sheet = 1.5"),
        ("filtered", "filterd"),
        ("cells", "cels"),
        ("cells = 8", "cells = 0"),
        ("dt = 0.5", "dt = 0"),
        ("implicit-euler", "implicit"),
        ("epochs", "epoch"),
        ("[4]", "4"),
    ],
)
def test_the_schema_and_the_program_refuse_the_same_slips(right, wrong, tmp_path):
    assert verdicts(SOUND, tmp_path) == (True, True)
    assert verdicts(SOUND.replace(right, wrong), tmp_path) == (False, False)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", ["predict"]),
        ("example lor", ["lorenz", "lorenz-video"]),
        ("fit p.toml --dr", ["--draws"]),
        ("completions z", ["zsh"]),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        source <(latentfem completions bash)
        COMP_WORDS=(latentfem {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        handler=$(complete -p latentfem | sed 's/.*-F //; s/ .*//')
        $handler latentfem "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert output("bash", "-c", script).split() == offered
