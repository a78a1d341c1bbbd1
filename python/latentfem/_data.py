"""Data frames, arrays and paths, in the form that the readers take."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Floats = NDArray[np.float64]
# A path, or the name, shape, type and bytes of each array.
Given = str | list[tuple[str, tuple[int, ...], str, bytes]]


def numbers(values: Any) -> Floats:
    """With NaN where they are masked or missing."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    elif _is(values, "pandas", "DataFrame", "Series", "Index"):
        values = values.to_numpy(float, na_value=np.nan)
    return np.asarray(np.ma.filled(np.ma.asarray(values).astype(float), np.nan))


def given(source: Any) -> Given:
    if isinstance(source, str | os.PathLike):
        return os.path.abspath(source)
    arrays = {str(name): _plain(values) for name, values in _arrays(source).items()}
    return [(name, own.shape, own.dtype.str, own.tobytes()) for name, own in arrays.items()]


def _is(value: object, module: str, *classes: str) -> bool:
    """Imports nothing: whoever has such an object has imported its module."""
    own = sys.modules.get(module)
    return own is not None and isinstance(value, tuple(getattr(own, name) for name in classes))


def _arrays(source: Any) -> Mapping[Any, Any]:
    if _is(source, "xarray", "DataArray", "Dataset"):
        return _of_xarray(source)
    if _is(source, "pandas", "DataFrame", "Series"):
        return _of_pandas(source.to_frame() if source.ndim == 1 else source)
    if isinstance(source, Mapping):
        return source
    if hasattr(source, "columns"):
        return {name: source[name] for name in source.columns}
    array = np.asanyarray(source)
    if array.ndim == 0:
        kind = type(source).__name__
        raise InputError(f"data cannot be a {kind}; give a path, an array, a table or a dict")
    return {name: array[name] for name in array.dtype.names or ()} or {"": array}


def _of_pandas(frame: Any) -> Mapping[Any, Any]:
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"the data have several columns called `{name}`; rename all but one")
    columns = dict(frame.items())
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if _is(values, "pandas", "PeriodIndex"):
            values = values.to_timestamp()
        # Whole numbers with no name only count the rows.
        if name is not None or values.dtype.kind in "fmM":
            columns.setdefault("time" if name is None else name, values)
    return columns


def _of_xarray(source: Any) -> Mapping[Any, Any]:
    if _is(source, "xarray", "Dataset") and "frames" in source:
        source = source["frames"]
    if _is(source, "xarray", "Dataset") or source.ndim < 3:
        if _is(source, "xarray", "DataArray"):
            source = source.to_dataset(name=source.name or "value")
        return _of_pandas(source.to_dataframe())
    clock = next((name for name in ("t", "time") if name in source.dims), None)
    if clock is None:
        return {"frames": source.values}
    # The time axis goes before the picture's, and after a run's.
    source = (
        source.transpose(*(["run"] if "run" in source.dims else []), clock, ...)
        if source.dims.index(clock) > 1
        else source
    )
    times = {"t": source[clock].values} if clock in source.coords else {}
    return {"frames": source.values} | times


def _plain(values: Any) -> NDArray[Any]:
    """As numbers, times or text."""
    if _is(values, "pandas", "Series", "Index"):
        if values.dtype.kind in "biuf":
            return values.to_numpy() if isinstance(values.dtype, np.dtype) else numbers(values)
        if values.dtype.kind in "mM":
            return values.to_numpy(values.dtype.kind + "8[us]")
        return np.where(values.isna(), "", values.to_numpy(object)).astype(str)
    if np.ma.is_masked(values) and values.dtype.kind in "biuf":
        return numbers(values)
    array = np.asarray(values)
    if array.dtype.kind in "OT":
        texts = ["" if item is None else str(item) for item in array.flat]
        return np.array(texts).reshape(array.shape)
    return array
