"""A run's folder through a kill at each change to it, a failing disk, and rival processes."""

import itertools
import shutil
import subprocess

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
        ("fsync", "error=ENOSPC"),
    ],
)
def test_a_fault_at_any_call_leaves_one_whole_run(calls, fault, tmp_path):
    subprocess.run(fit(0), check=True)
    (tmp_path / "run/notes.txt").write_text("mine")
    before = 0
    for call in itertools.count(1):
        strace = ["strace", "-fo", "trace", f"--inject={calls}:{fault}:when={call}"]
        status = subprocess.run([*strace, *fit(call), "--force", "--threads=1"]).returncode
        level = level_of_a_whole_run()
        assert level == call or (status != 0 and level == before)
        assert (tmp_path / "run/notes.txt").read_text() == "mine"
        if status == 0:
            break
        before = level
    assert call > 3


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_rivals_leave_one_whole_run(force):
    rivals = [subprocess.Popen(fit(level) + force) for level in range(6)]
    winners = [level for level, rival in enumerate(rivals) if rival.wait() == 0]
    assert len(winners) == (6 if force else 1)
    assert level_of_a_whole_run() in winners
