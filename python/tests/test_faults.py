"""A run's folder through a kill at each change to it, a failing disk, and rival processes."""

import itertools
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import latentfem as lf
import pytest

PROBLEM = """
fields.u = { equation = "u_t = noise(1)", initial = "noise(1)" }
data.log = { file = "log.csv", observe.y = "u + noise(1)" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_text(PROBLEM)
    (tmp_path / "log.csv").write_text("t,y\n0,1\n1,3\n2,2\n")


def fit(level):
    return ["latentfem", "fit", "p.toml", "--quiet", "--out=run", f"--set=fields.u.initial={level}"]


def level_of_a_whole_run():
    run = lf.load("run")
    level = run.summary["problem"]["fields"]["u"]["initial"]
    assert run["u_mean"][0] == run.predictions["mean"][0] == level
    assert lf.predict("run", progress=False)["u_mean"][0] == level
    return level


@pytest.mark.skipif(not shutil.which("strace"), reason="strace injects the faults")
@pytest.mark.parametrize(
    ("calls", "fault"),
    [
        ("/^rename", "signal=KILL"),
        ("/^unlink", "signal=KILL"),
        ("/^rename", "error=EIO"),
        ("fsync", "signal=KILL"),
        ("fsync", "error=ENOSPC"),
        ("write", "error=ENOSPC"),
    ],
)
def test_a_fault_at_any_call_leaves_one_whole_run(calls, fault, tmp_path):
    subprocess.run(fit(0), check=True)
    (tmp_path / "run/notes.txt").write_text("mine")
    before = 0
    for call in itertools.count(1):
        strace = ["strace", "-fo", "trace", f"--inject={calls}:{fault}:when={call}"]
        done = subprocess.run([*strace, *fit(call), "--force", "--threads=1"], capture_output=True)
        status = done.returncode
        # Calls are counted for each thread, so the message is a first write too.
        if status and "ENOSPC" in fault and call > 1:
            assert status == 1
            assert re.fullmatch(rb"error: cannot write .*; free some space.*\n", done.stderr)
        level = level_of_a_whole_run()
        assert level == call or (status != 0 and level == before)
        assert (tmp_path / "run/notes.txt").read_text() == "mine"
        if status == 0:
            break
        before = level
    assert call > 3
    assert not list(tmp_path.rglob(".latentfem-staging-*"))


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_rivals_leave_one_whole_run(force):
    rivals = [subprocess.Popen(fit(level) + force) for level in range(6)]
    winners = [level for level, rival in enumerate(rivals) if rival.wait() == 0]
    assert len(winners) == (6 if force else 1)
    assert level_of_a_whole_run() in winners


def test_rival_updates_of_one_folder_lose_no_rows(tmp_path):
    """With no times in the files, each one's rows follow on from whichever came before."""
    constant = PROBLEM.replace("u_t = noise(1)", "u_t = 0").replace("file =", "dt = 1, file =")
    lf.fit(constant, {"log": {"y": [0.5, -0.5]}}, out="run", progress=False)
    for level in range(1, 7):
        (tmp_path / f"{level}.csv").write_text(f"y\n{level}\n{level / 2}\n")

    def update(level):
        if level % 2:
            return lf.update("run", f"{level}.csv", out="run", force=True, progress=False)
        words = ["update", "run", "--out=run", "--force", f"--set=data.log.file={level}.csv"]
        return subprocess.run(["latentfem", *words], check=True)

    with ThreadPoolExecutor(6) as rivals:
        list(rivals.map(update, range(1, 7)))
    run = lf.load("run")
    assert run["t"][-1] == 13
    assert run["u_mean"][-1] == pytest.approx(1.5 * 21 / 15)
