"""The commands from Python, against the command line and against exact answers."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import latentfem as lf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

ROOT = Path(__file__).resolve().parents[2]


def command(*words):
    return subprocess.run(["latentfem", *map(str, words)], capture_output=True, text=True)


def undated(result):
    """The predictions, without the column of dates that timestamps add."""
    rows = [row.split(b",") for row in result.files.get("predictions.csv", b"").splitlines()]
    return [row[:-1] for row in rows] if rows and rows[0][-1] == b"time" else rows


def assert_same(one, other):
    assert one.files["fields.npz"] == other.files["fields.npz"]
    assert undated(one) == undated(other)
    assert one.files.get("weights.safetensors") == other.files.get("weights.safetensors")
    for key in ("parameters", "log_likelihood", "warnings"):
        assert one.summary[key] == other.summary[key]


@pytest.fixture(scope="module")
def pictures():
    """A blob at a random place in each, and the place."""
    places = np.random.default_rng(0).uniform(3, 12, (400, 1, 1))
    rows, columns = np.mgrid[:8, :16]
    blobs = np.exp(-((columns - places) ** 2 + (rows - 4) ** 2) / 8)
    return (255 * blobs).astype(np.uint8), places.ravel()


VAE = {
    "random": {"z": "normal(zeros(3), 1)"},
    "data": {"pictures": {"observe": {"frames": "decode(z)"}}},
    "method": {"video": {"network": "mlp", "epochs": 60, "learning_rate": 3e-3}},
}


def test_a_frame_gives_the_command_lines_result_bit_for_bit(cooling, log, tmp_path):
    (tmp_path / "p.toml").write_text(cooling)
    log.to_csv(tmp_path / "log.csv", index=False)
    words = ["--set=data.log.file=log.csv", "--seed=3", "--draws=2", "--out", tmp_path / "run"]
    printed = command("fit", tmp_path / "p.toml", *words).stdout
    result = lf.fit(cooling, log, seed=3, draws=2, threads=1)
    assert_same(result, lf.load(tmp_path / "run"))
    assert result.parameters["k"].low < 0.3 < result.parameters["k"].high
    assert printed.splitlines()[0] in repr(result)


def test_so_does_a_video(pictures, tmp_path):
    np.save(tmp_path / "pictures.npy", pictures[0])
    text = 'random.z = "normal(zeros(1), 1)"\ndata.pictures.observe.frames = "decode(z)"\n'
    (tmp_path / "p.toml").write_text(text)
    words = ["--set=data.pictures.file=pictures.npy", "--set=method.video.epochs=2"]
    command("fit", tmp_path / "p.toml", *words, "--out", tmp_path / "run").check_returncode()
    for frames in (pictures[0], np.asfortranarray(pictures[0]), xr.DataArray(pictures[0])):
        result = lf.fit(text, frames, set={"method.video.epochs": 2})
        assert_same(result, lf.load(tmp_path / "run"))


def test_every_form_of_problem_and_data_gives_one_result(cooling, log, tmp_path):
    log.loc[7, "probe"] = np.nan
    log.to_csv(tmp_path / "a=b.csv", index=False)
    (tmp_path / "a=b.toml").write_text(cooling)
    expected = lf.fit(cooling, log)
    for problem in (tmp_path / "a=b.toml", str(tmp_path / "a=b.toml"), tomllib.loads(cooling)):
        assert_same(lf.fit(problem, log), expected)
    stamps = pd.Timestamp("2026-03-29 00:59:55", tz="UTC") + pd.to_timedelta(log.t, unit="s")
    masked = np.ma.array(log.probe.fillna(1e6), mask=log.probe.isna())
    for data in [
        tmp_path / "a=b.csv",
        {"log": log},
        {"log": {"t": list(log.t), "probe": masked}},
        {"t": list(log.t), "probe": log.probe.to_numpy()},
        log.assign(notes=[["é", b"\xff"]] * len(log)),
        log.set_index("t").to_xarray().assign(unused=(("t", "side"), np.zeros((len(log), 2)))),
        log.to_records(index=False),
        log.set_index("t"),
        log.set_index("t").probe,
        log.set_index("t").rename_axis(None),
        log.set_index("t").to_xarray(),
        log.set_index("t").to_xarray().probe,
        log.sample(frac=1, random_state=0),
        log.convert_dtypes(),
        log.astype(object),
        log.assign(t=pd.to_timedelta(log.t, unit="s")),
        log.assign(t=stamps),
        log.assign(t=stamps.dt.strftime("%Y-%m-%d %H:%M:%S.%f")),
        # The clocks go forward within this record.
        log[["probe"]].set_index(pd.DatetimeIndex(stamps).tz_convert("Europe/London").rename(None)),
    ]:
        assert_same(lf.fit(cooling, data), expected)
    plain = lf.fit(cooling, log.to_numpy(), set={"data.log.rename": {"t": "1", "probe": "2"}})
    assert_same(plain, expected)


def test_a_variable_counts_once_on_a_larger_grid(tmp_path):
    """Its posterior precision is 1, and 1 for each reading."""
    data = xr.Dataset({"a": ("t", [1.0, 2]), "b": (("t", "n"), np.ones((2, 3)))}, {"t": [0, 1]})
    data["unused"] = (("t", "m"), np.zeros((2, 9)))
    data.to_netcdf(tmp_path / "log.nc", engine="scipy")
    field = {"u": {"equation": "u_t = 0", "initial": "noise(1)"}}
    for source in (data, tmp_path / "log.nc"):
        for columns, readings in [("a", 2), ("ab", 8)]:
            table = {"observe": dict.fromkeys(columns, "u + noise(1)")}
            result = lf.fit({"fields": field, "data": {"log": table}}, source)
            assert result["u_sd"] == pytest.approx([(1 + readings) ** -0.5] * 2)


def test_frames_are_turned_by_their_axes_names():
    x, y = np.arange(0.5, 6) / 6, np.arange(0.5, 5) / 5
    film = 10 * xr.DataArray(x, {"x": x}) + xr.DataArray(y, {"y": y})
    film = film.expand_dims(t=[0, 1])
    problem = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "fields": {"T": {"equation": "T_t = 0", "initial": "noise(20, length=1)"}},
        "data": {"camera": {"observe": {"frames": "T + noise(0.02)"}}},
        "method": {"cells": 2, "checks": False},
    }
    for own in (film, film.transpose("y", "t", "x"), film.isel(y=slice(None, None, -1))):
        found = lf.fit(problem, own).to_xarray()
        assert abs(found.T_mean - 10 * found.x - found.y).max() < 0.1


def test_an_index_keeps_its_days():
    days = pd.to_datetime(["2026-01-01", "2026-01-02", "2026-01-11"])
    problem = 'fields.u = { equation = "u_t = 0", initial = "noise(1)" }\n'
    problem += 'data.log.observe.y = "u + noise(1)"'
    frame = pd.DataFrame({"y": [1.0, 2, 3]})
    for index in (days, days.date, days.strftime("%Y-%m-%d"), days.to_period("D")):
        assert list(lf.fit(problem, frame.set_index(index))["t"] / 86400) == [0, 1, 10]
    timed = frame.set_index(days).assign(time=["00:00", "12:00", "06:00"])
    assert list(lf.fit(problem, timed)["t"] / 86400) == [0, 1.5, 10.25]


def test_an_input_needs_no_table_of_its_own():
    problem = {
        "domain": {"t": [0, 2]},
        "fields": {"u": {"equation": "u_t = plan.rate", "initial": np.float32(1)}},
        "output": {"t": np.array([1.0, 2.0])},
    }
    result = lf.simulate(problem, {"plan": {"t": [0, 2], "rate": [0, 4]}})
    assert result["u_mean"] == pytest.approx([2, 5])


def test_errors_are_the_command_lines(cooling, log, tmp_path):
    path = tmp_path / "p.toml"
    path.write_text(cooling.replace("T - 20", "T - room") + 'file = "log.csv"')
    with pytest.raises(lf.InputError) as caught:
        lf.fit(path, log)
    assert command("check", path).stderr == f"error: {caught.value}\n"
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)
    with pytest.raises(lf.ComputationError):
        lf.simulate('domain.t = [0, 2]\nfields.u = { equation = "u_t = u^2", initial = 1 }')


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: {"data": {"lgo": log}, "set": {"data.log.file": "x"}}, "lgo"),
        (lambda log: {"data": log.rename(columns={"probe": "prob"})}, "<data> has no column"),
        (lambda log: {"data": log[["t", "probe", "probe"]]}, "several columns"),
        (lambda log: {"data": log.iloc[:0]}, "<data>"),
        (lambda log: {"data": log.astype(complex)}, "probe|<data>"),
        (lambda log: {"data": {"lgo": log}}, "lgo"),
        (lambda log: {"data": pd.concat({"a": log, "b": log})}, "outer levels"),
        (lambda log: {"data": 3}, "give a path"),
        (lambda log: {"data": log, "set": {"method.cells": None}}, "leave that key out"),
        (lambda log: {"data": log, "set": {"data.b.observe.y": "T"}}, "log, b"),
        (lambda log: {"data": log, "device": "tpu"}, "tpu"),
        (lambda log: {"data": log, "threads": 0}, "threads"),
    ],
)
def test_wrong_arguments_are_named(cooling, log, change, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(cooling, **change(log))


def test_results_save_load_and_pickle_whole(cooling, log, tmp_path):
    result = lf.fit(cooling, log, out=tmp_path / "run")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    assert lf.load(tmp_path / "run").files == result.files
    assert pickle.loads(pickle.dumps(result)).files == result.files
    other = lf.fit(cooling, log[:30])
    for replace in (
        lambda: other.save(tmp_path / "run"),
        lambda: lf.fit(cooling, log, out=tmp_path / "run"),
    ):
        with pytest.raises(lf.InputError, match=r"exists already.* force=True$"):
            replace()
    other.save(tmp_path / "run", force=True)
    assert lf.load(tmp_path / "run").files == other.files
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"
    command("predict", tmp_path / "run", "--until=20", "--out", tmp_path / "on").check_returncode()
    assert_same(lf.predict(other, until=20), lf.load(tmp_path / "on"))


def test_a_forecast_runs_to_a_date_and_prints_its_values(cooling, log, tmp_path):
    start = pd.Timestamp("2026-05-01 23:59:40")
    result = lf.fit(
        cooling, log.assign(t=start + pd.to_timedelta(log.t, unit="s")), out=tmp_path / "run"
    )
    assert list(result.predictions["time"]) == list(start + pd.to_timedelta(log.t, unit="s"))
    for until in (20, "2026-05-02", start + pd.Timedelta(20, "s"), "2 May 2026 01:00+01:00"):
        assert lf.predict(result, until=until)["t"][-1] == 20
    with pytest.raises(lf.InputError, match="no time of this run"):
        lf.predict(result, until="02/05/2026")
    printed = command("forecast", tmp_path / "run", "--until=2026-05-02", "--out", tmp_path / "on")
    value, verdict, _ = printed.stdout.splitlines()
    assert float(value.split()[2].rstrip(",")) == pytest.approx(20 + 62 * np.exp(-6), abs=0.05)
    assert verdict == f"verdict: {lf.load(tmp_path / 'on').verdict}"


def test_the_first_format_opens():
    runs = list((ROOT / "crates/latentfem/tests/saved").rglob("summary.json"))
    assert runs
    for path in runs:
        result = lf.load(path.parent)
        assert result.parameters.keys() == json.loads(path.read_text())["parameters"].keys()
        assert result.draws().keys() == result.parameters.keys()


def test_updates_and_live_steps_equal_one_pass(cooling, log):
    problem = cooling.replace("noise()", "noise(0.3)").replace('"loguniform(0.01, 10)"', "0.3")
    first, whole = lf.fit(problem, log[:40]), lf.fit(problem, log)
    assert lf.update(first, log[40:])["T_mean"] == pytest.approx(whole["T_mean"][40:], rel=1e-4)
    live = lf.Live(first)
    for t, probe in log[40:].itertuples(index=False):
        now = live.step(t, {"log.probe": probe})
        live = pickle.loads(pickle.dumps(live)) if t % 1 == 0 else live
    assert now["T_sd"] == pytest.approx(whole["T_sd"][-1:], rel=1e-3)
    assert live.result().log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-3)


def test_the_encoder_and_decoder_work_alone(pictures):
    frames, places = pictures
    result = lf.fit(VAE, frames[:300])
    codes = result.encode(frames[300:])
    # The codes tell the blob's place.
    _, (misfit,), *_ = np.linalg.lstsq(np.c_[codes, np.ones(100)], places[300:])
    assert misfit / 100 < 0.1 * places.var()
    rebuilt = result.decode(codes)
    assert rebuilt.shape == (100, 8, 16)
    assert np.std(rebuilt - frames[300:]) < 0.4 * np.std(frames[300:] - frames.mean(axis=0))
    with pytest.warns(lf.FitWarning, match="same camera"):
        result.encode(255 - frames)
    with pytest.raises(lf.InputError, match="last axis of 3"):
        result.decode([1.0, 2.0])


def test_ctrl_c_keeps_the_checkpoint_and_the_fit_resumes(pictures, tmp_path):
    out, checkpoint = tmp_path / "run", tmp_path / "run.checkpoint"
    options = {"set": {"method.video.epochs": 150}, "threads": 1}

    def press(stage, share, message):
        if checkpoint.exists():
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lf.fit(VAE, pictures[0], out=out, progress=press, **options)
    assert checkpoint.exists()
    assert not out.exists()
    resumed = lf.fit(VAE, pictures[0], out=out, **options)
    assert not checkpoint.exists()
    assert_same(resumed, lf.fit(VAE, pictures[0], **options))


def test_python_runs_beside_a_fit_and_can_end_it(cooling, log):
    """The fit would take hours, and only a thread that holds the GIL can end it."""
    began = threading.Event()
    presser = threading.Thread(target=lambda: began.wait() and os.kill(os.getpid(), signal.SIGINT))
    presser.start()
    endless = {"method.posterior": "nuts", "method.samples": 1_000_000, "method.dt": 1e-3}
    with pytest.raises(KeyboardInterrupt):
        lf.fit(cooling, log, set=endless, progress=lambda *news: began.set())
    presser.join()


def test_the_command_starts_without_numpy_and_the_module_needs_nothing_else():
    code = """
import sys, latentfem.__main__
assert "numpy" not in sys.modules
from latentfem import *
simulate({"domain": {"t": [0, 1]}, "fields": {"u": {"equation": "u_t = 1", "initial": 0}}})["t"]
assert not {"pandas", "xarray", "matplotlib", "scipy", "IPython"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
