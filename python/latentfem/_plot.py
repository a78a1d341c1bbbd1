"""Matplotlib figures of a result."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ._data import Floats
from ._errors import InputError
from ._result import Interval, Result

Z95 = NormalDist().inv_cdf(0.975)
MOST_PANELS = 12
MOST_CURVES = 8
# Between so few, a band would suggest values that were never worked out.
FEW_PLACES = 8


def plot(
    result: Result, name: str | None, run: int | str, t: float | None, ax: Axes | None
) -> Figure:
    runs = result.summary["runs"] or [""]
    run = runs.index(run) if run in runs else run
    if isinstance(run, str) or not -len(runs) <= run < len(runs):
        raise InputError(f"there is no run {run}; give one from 0 to {len(runs) - 1}")
    panels: dict[str, Callable[[Axes], None]] = {}
    for key in result:
        if key.endswith("_mean") and not key.endswith("_filtered_mean"):
            field = key.removesuffix("_mean")
            panels[field] = partial(_field, result, field, run, t)
    for key, own in result.parameters.items():
        if len(own.places) == np.ndim(own.estimate) == 1:
            panels[key] = partial(_function, own, key)
    table = result.predictions
    if table:
        sensors = np.char.add(np.char.add(table["table"], "."), table["column"])
        is_shown = table["run"] == runs[run]
        for key in dict.fromkeys(sensors[is_shown].tolist()):
            panels[key] = partial(_sensor, table, is_shown & (sensors == key), key)
    if name is None:
        # Fields that the fit added have a dot in their names.
        shown = [key for key in panels if "." not in key or f"{key}_mean" not in result]
    else:
        shown = [key for key in panels if key == name] or [
            key for key in panels if key.split(".", 1)[-1] == name
        ]
    if not shown or (ax is not None and len(shown) > 1):
        raise InputError(f"name one thing to plot, from {', '.join(panels)}")
    shown = shown[:MOST_PANELS]
    axes = [ax] if ax is not None else _grid(len(shown))
    for key, own_axes in zip(shown, axes, strict=True):
        panels[key](own_axes)
        # A column's name is text, even if it holds dollar signs.
        own_axes.yaxis.label.set_parse_math(False)
    return axes[0].figure.figure


def _grid(count: int) -> list[Axes]:
    columns = min(count, 2 if count < 5 else 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(4.6 * columns, 3.2 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, 1 + index) for index in range(count)]


def _band(ax: Axes, x: Floats, mean: Floats, low: Floats, high: Floats, label: str) -> None:
    order = np.argsort(x, kind="stable")
    (line,) = ax.plot(x[order], mean[order], label=label)
    ax.fill_between(
        x[order], low[order], high[order], color=line.get_color(), alpha=0.25, linewidth=0
    )


def _function(own: Interval, name: str, ax: Axes) -> None:
    ((axis, places),) = own.places.items()
    _band(ax, places, own.estimate, own.low, own.high, name)
    ax.set(xlabel=axis, ylabel=name)


def _sensor(table: dict[str, Any], rows: Any, name: str, ax: Axes) -> None:
    own = {key: column[rows] for key, column in table.items()}
    keys = list(own)
    moving = [key for key in keys[1 : keys.index("table")] if len(np.unique(own[key])) > 1]
    x, label = (own[moving[0]], moving[0]) if len(moving) == 1 else (own["mean"], "expected")
    if len(np.unique(x)) > FEW_PLACES:
        _band(ax, x, own["mean"], own["low"], own["high"], "fit, 95%")
    else:
        ax.vlines(x, own["low"], own["high"], "#a9cce3", linewidth=6, label="fit, 95%", zorder=0)
    ax.plot(
        x,
        own["reading"],
        ".",
        color="0.2",
        markersize=2 if len(x) > 100 else 5,
        label="readings",
    )
    ax.set(xlabel=label, ylabel=name)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize="small", frameon=False)


def _field(result: Result, name: str, run: int, t: float | None, ax: Axes) -> None:
    dimensions = result.dimensions(f"{name}_mean")
    mean, reach = result[f"{name}_mean"], Z95 * result[f"{name}_sd"]
    # A generator's bands are its quantiles.
    ends = [result[key] for key in (f"{name}_low", f"{name}_high") if key in result]
    bands = np.stack([mean, *(ends or [mean - reach, mean + reach])])
    if "run" in dimensions:
        bands = bands[:, run]
    has_time = "t" in dimensions or "step" in dimensions
    axes = [
        key for key in result.coordinates if key != "t" and result.dimensions(key)[0] in dimensions
    ]
    places = [result[axis] for axis in axes]
    if "node" not in dimensions:
        places = [grid.ravel() for grid in np.meshgrid(*places, indexing="ij")]
    times = (result["t"][run] if "step" in dimensions else result["t"]) if has_time else np.zeros(1)
    # Mean, low and high, by time, place and component.
    bands = bands.reshape(3, len(times), len(places[0]) if places else 1, -1)
    is_there = np.isfinite(bands[0]).any(axis=(1, 2))
    bands, times = bands[:, is_there], times[is_there]
    if len(axes) == 1 and len(times) > 1 and t is None:
        order = np.argsort(places[0])
        image = ax.pcolormesh(
            times, places[0][order], bands[0, :, :, 0].T[order], shading="nearest", rasterized=True
        )
        ax.figure.colorbar(image, ax=ax, label=_label(name, 0, bands))
        ax.set(xlabel="t", ylabel=axes[0])
    elif axes:
        row = -1 if t is None else int(np.abs(times - t).argmin())
        if len(axes) == 1:
            _curves(ax, axes[0], places[0], bands[:, row], name)
        else:
            _map(
                ax,
                axes,
                places,
                bands[0, row, :, 0],
                _label(name, 0, bands),
                "mesh" in result.summary["problem"].get("domain", {}),
            )
        if has_time:
            ax.set_title(f"t = {times[row]:.6g}")
    elif len(times) > 1:
        _curves(ax, "t", times, bands[:, :, 0], name)
    else:
        mean, low, high = bands[:, 0, 0]
        ax.vlines(np.arange(len(mean)), low, high)
        ax.plot(mean, "o")
        ax.set(xlabel="component", ylabel=name)


def _label(name: str, component: int, bands: Floats) -> str:
    return name if bands.shape[-1] == 1 else f"{name}[{component}]"


def _curves(ax: Axes, axis: str, x: Floats, bands: Floats, name: str) -> None:
    for component, (mean, low, high) in enumerate(np.moveaxis(bands, -1, 0)[:MOST_CURVES]):
        _band(ax, x, mean, low, high, _label(name, component, bands))
    ax.set(xlabel=axis, ylabel=name)
    if bands.shape[-1] > 1:
        ax.legend(fontsize="small")


def _map(
    ax: Axes,
    axes: list[str],
    places: list[Floats],
    values: Floats,
    label: str,
    may_have_holes: bool,
) -> None:
    x, y, *rest = places
    for z in rest:
        # The tenth of a solid's nodes that lies nearest its middle.
        depth = np.abs(z - (z.min() + z.max()) / 2)
        is_near = depth <= np.quantile(depth, 0.1)
        x, y, values, label = (
            x[is_near],
            y[is_near],
            values[is_near],
            f"{label}, half-way along {axes[2]}",
        )
    image: Any
    if may_have_holes or min(np.ptp(x), np.ptp(y)) == 0:
        image = ax.scatter(x, y, c=values, s=min(60, 25000 / len(x)), linewidths=0)
    else:
        image = ax.tripcolor(x, y, values, shading="gouraud", rasterized=True)
    ax.figure.colorbar(image, ax=ax, label=label)
    ax.set(xlabel=axes[0], ylabel=axes[1], aspect="equal")
