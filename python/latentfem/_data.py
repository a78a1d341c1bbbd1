"""Data frames, arrays and paths, in the form that the readers take."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Floats = NDArray[np.float64]
# A path, or each array's name, shape, type, bytes, and any names of its axes.
Given = str | list[tuple[str, tuple[int, ...], str, bytes, list[str] | None]]
# Every cell of a column takes the room of its longest, and no number, time or label is longer.
LONGEST_CELL = 200


def numbers(values: Any) -> Floats:
    """In C's order, with NaN where they are masked or missing."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    elif _is(values, "pandas", "DataFrame", "Series", "Index"):
        values = values.to_numpy(float, na_value=np.nan)
    return np.require(
        np.ma.filled(np.ma.asarray(values).astype(float), np.nan), float, ["C", "A", "E"]
    )


def tables(data: Any) -> Mapping[str | None, Any]:
    """By their names, or under None if the problem must say."""
    if data is None:
        return {}
    if not isinstance(data, dict):
        return {None: data}

    def is_column(own: Any) -> bool:
        is_vector = isinstance(own, np.ndarray) and own.ndim == 1 and not own.dtype.names
        return is_vector or isinstance(own, list | tuple | range)

    return {None: data} if len(data) > 1 and all(map(is_column, data.values())) else data


def given(source: Any) -> Given:
    if isinstance(source, str | os.PathLike):
        return os.path.abspath(source)
    arrays = []
    for name, values in _arrays(source).items():
        own = _plain(values)
        axes = list(map(str, values.dims)) if _is(values, "xarray", "Variable") else None
        arrays.append((str(name), own.shape, own.dtype.str, own.tobytes(), axes))
    return arrays


def _is(value: object, module: str, *classes: str) -> bool:
    """Imports nothing: whoever has such an object has imported its module."""
    own = sys.modules.get(module)
    return own is not None and isinstance(value, tuple(getattr(own, name) for name in classes))


def _arrays(source: Any) -> Mapping[Any, Any]:
    if _is(source, "xarray", "Dataset"):
        return _frames(source["frames"]) if "frames" in source else dict(source.variables)
    if _is(source, "xarray", "DataArray"):
        is_table = source.ndim < 3
        return (
            _arrays(source.to_dataset(name=source.name or "value")) if is_table else _frames(source)
        )
    if _is(source, "pandas", "DataFrame", "Series"):
        return _columns(source.to_frame() if source.ndim == 1 else source)
    if isinstance(source, Mapping):
        return source
    if hasattr(source, "columns"):
        return {name: source[name] for name in source.columns}
    array = np.asanyarray(source)
    if array.ndim == 0:
        kind = type(source).__name__
        raise InputError(f"data cannot be a {kind}; give a path, an array, a table or a dict")
    return {name: array[name] for name in array.dtype.names or ()} or {"": array}


def _columns(frame: Any) -> Mapping[Any, Any]:
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"the data have several columns called `{name}`; rename all but one")
    if None in frame.index.names[:-1]:
        raise InputError("name the outer levels of the index: `run` for separate records")
    columns = dict(frame.items())
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        # Whole numbers with no name only count the rows.
        if name is not None or values.dtype.kind not in "iu":
            usual = "time" if values.dtype.kind in "fm" else "(index)"
            columns.setdefault(usual if name is None else name, values)
    return columns


def _frames(film: Any) -> Mapping[Any, Any]:
    """Shaped [run,] [t,] row, column [, colour], with the highest y on top."""
    clock = [name for name in ("t", "time") if name in film.dims][:1]
    rest = [name for name in film.dims if name not in clock]
    has_colour = (
        len(rest) > 2 and film.sizes[rest[-1]] in (1, 3, 4) and rest[-1] not in ("x", "y", "run")
    )
    colour = rest[-1:] if has_colour else []
    sides = [name for name in rest if name not in ("run", *colour)][-2:]
    if {"x", "y"} <= set(rest):
        sides = ["y", "x"]
        for axis in set(sides) & set(film.coords):
            film = film.sortby(axis, ascending=axis == "x")
    film = film.transpose(..., *clock, *sides, *colour)
    times = {"t": film[clock[0]].values} if set(clock) & set(film.coords) else {}
    return {"frames": film.values} | times


def _plain(values: Any) -> NDArray[Any]:
    """As numbers, times or text."""
    if _is(values, "pandas", "Series", "Index"):
        values = _of_pandas(values)
    if np.ma.is_masked(values) and values.dtype.kind in "biuf":
        return numbers(values)
    array = np.asarray(values)
    if array.dtype.kind not in "OT":
        return array
    cells = [
        b"" if item is None else str(item)[:LONGEST_CELL].encode(errors="replace")
        for item in array.flat
    ]
    return np.array(cells, "S").reshape(array.shape)


def _of_pandas(values: Any) -> Any:
    column = values.array
    if _is(values.dtype, "pandas", "PeriodDtype"):
        column = column.to_timestamp()
    if column.dtype.kind in "biuf":
        return np.asarray(values) if isinstance(values.dtype, np.dtype) else numbers(values)
    if column.dtype.kind == "m":
        return column.to_numpy("m8[ns]") / np.timedelta64(1, "s")
    if column.dtype.kind == "M":
        stamps = column.to_numpy("M8[us]")
        days = stamps.astype("M8[D]")
        # As text, plain dates can be joined to a column of clock times.
        return days.astype("S") if (days == stamps).all() else stamps
    return np.where(column.isna(), None, column.to_numpy(object))
