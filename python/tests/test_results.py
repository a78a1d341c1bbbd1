"""Results in other libraries' types, in figures and in a notebook."""

import arviz
import latentfem as lf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel


def plane(**more):
    """Its solution is u = x + 2 y."""
    field = {"equation": "-lap(u) = 0", "boundary": {"all": "u = x + 2*y"}}
    return {
        "domain": {"x": [0, 1], "y": [0, 2]},
        "fields": {"u": field},
        "method": {"cells": 4},
        **more,
    }


ROD = """
domain = { x = [0, 1], t = [0, 0.1] }
fields.u = { equation = "u_t = u_xx", initial = "sin(pi*x)", boundary.all = "u = 0" }
"""


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_xarray_has_the_right_coordinates():
    for problem in (plane(), plane(output={"x": [0.1, 0.5, 0.7], "y": [0.2, 1.0, 1.5]})):
        data = lf.simulate(problem).to_xarray()
        assert abs(data.u_mean - data.x - 2 * data.y).max() < 1e-9
    data = lf.simulate(ROD).to_xarray()
    assert data.u_mean.dims == ("t", "x")
    assert abs(data.u_mean - np.exp(-(np.pi**2) * data.t) * np.sin(np.pi * data.x)).max() < 1e-3


def test_runs_at_different_times_keep_their_names_and_clocks(cooling, log):
    start = pd.Timestamp("2026-05-01 12:00")
    log = log.assign(run=["a", "b"] * 30, t=start + pd.to_timedelta(log.t, unit="s"))
    result = lf.fit(cooling, log)
    own = result.to_xarray().sel(run="b")
    assert list(own.time.values) == list(log.t[1::2].to_numpy())
    table = result.to_pandas().sort_values("time")
    assert list(table.reading) == list(log.probe)
    assert list(table.time) == list(log.t)
    assert result.to_pandas("fields").T_mean.count() == 60
    (line, readings) = result.plot("probe", run=1).axes[0].lines
    assert list(readings.get_ydata()) == list(log.probe[1::2])
    assert line.get_ydata() == pytest.approx(own.T_mean.values)


@pytest.mark.parametrize("settings", [{}, {"method.posterior": "nuts", "method.samples": 800}])
def test_arviz_gives_the_same_intervals(cooling, log, settings):
    result = lf.fit(cooling, log[:12], set=settings, draws=5)
    data, table = result.to_arviz(), result.to_pandas("parameters")
    assert data.posterior.sizes["chain"] == (4 if settings else 1)
    assert data.posterior.tau.values == pytest.approx(1 / data.posterior.k.values)
    for name, (_, low, high) in table.iterrows():
        ends = np.quantile(data.posterior[name], [0.025, 0.975])
        assert ends == pytest.approx([low, high], abs=0.1 * (high - low))
    assert data.predictions["T"].shape == (1, 5, 12)
    assert set(arviz.summary(data, kind="stats").index) == set(table.index)


def test_every_kind_of_field_is_drawn_with_labelled_axes():
    solid = plane() | {"domain": {"x": [0, 1], "y": [0, 2], "z": [0, 1]}}
    pair = 'domain.t = [0, 1]\nfields.s = { size = 2, equation = "s_t = -s", initial = [1, 2] }'
    for problem, t, labels in [
        (ROD, None, ("t", "x")),
        (ROD, 0.05, ("x", "u")),
        (plane(), None, ("x", "y")),
        (plane(output={"x": [0, 0.5, 1], "y": [0, 2]}), None, ("x", "y")),
        (solid, None, ("x", "y")),
        (pair, None, ("t", "s")),
    ]:
        figure = lf.simulate(problem).plot(t=t)
        figure.draw_without_rendering()
        assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == labels
    x, u = lf.simulate(ROD).plot("u", t=0.1, ax=plt.subplots()[1]).axes[0].lines[0].get_data()
    assert u == pytest.approx(np.exp(-0.1 * np.pi**2) * np.sin(np.pi * x), abs=1e-3)


def test_a_generators_band_is_its_quantiles():
    result = lf.example("ode", set={"method.neural.samples": 200})
    assert list(result.to_xarray().coords) == ["x"]
    band = result.plot("u").axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (result["u_low"].min(), result["u_high"].max())


def test_a_columns_name_stays_text(cooling, log):
    name = '$\\bad{$"><script>'
    result = lf.fit(
        cooling,
        log.rename(columns={"probe": name}),
        set={"data.log.observe": {name: "T + noise()"}},
    )
    result.plot().draw_without_rendering()
    assert "<script>" not in result._repr_html_()


def test_a_notebook_shows_progress_then_the_report(cooling, log):
    manager, client = start_new_kernel()
    shown = []
    try:
        code = f"import latentfem\nlatentfem.fit({cooling!r}, {{'log': {log.to_dict('list')}}})"
        client.execute_interactive(code, output_hook=shown.append, timeout=300)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    pages = [own["content"].get("data", {}).get("text/html", "") for own in shown]
    assert any("<progress" in page for page in pages)
    assert any(page.startswith("<iframe") and "&lt;html" in page for page in pages)
