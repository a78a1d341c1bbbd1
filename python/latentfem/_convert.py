"""A result in the types of other libraries, each imported only when asked for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._result import Result

if TYPE_CHECKING:
    import pandas
    import xarray


def _stamps(result: Result, seconds: NDArray[Any]) -> NDArray[Any]:
    return np.round((result.summary["origin"] + seconds) * 1e6).astype("datetime64[us]")


def to_xarray(result: Result) -> "xarray.Dataset":
    import xarray

    arrays = {name: (result.dimensions(name), result[name]) for name in result}
    coordinates = {name: arrays.pop(name) for name in result.coordinates}
    attributes = {key: result.summary[key] for key in ("command", "seed", "version")}
    data = xarray.Dataset(arrays, coordinates, attributes)
    if "run" in data.dims:
        names = result.summary["runs"]
        is_numbered = all(name.isdecimal() for name in names)
        data.coords["run"] = [int(name) for name in names] if is_numbered else names
    if "t" in data.coords and result.summary["origin"] is not None:
        data.coords["time"] = (data["t"].dims, _stamps(result, data["t"].values))
    # On a line, the nodes are as good an axis as a grid's.
    axes = [name for name, own in data.coords.items() if own.dims == ("node",)]
    return data.swap_dims(node=axes[0]) if len(axes) == 1 else data


def _predictions(result: Result) -> "pandas.DataFrame":
    import pandas

    table = pandas.DataFrame(result.predictions)
    if len(table) and result.summary["origin"] is not None:
        # Next to `t`, and also for runs whose file has no such column.
        table = table.drop(columns="time", errors="ignore")
        table.insert(2, "time", _stamps(result, result.predictions["t"]))
    return table


def _parameters(result: Result) -> "pandas.DataFrame":
    import pandas

    rows = {
        name + (str(list(index)) if index else ""): [
            np.asarray(end)[index] for end in (own.estimate, own.low, own.high)
        ]
        for name, own in result.parameters.items()
        for index in np.ndindex(np.shape(own.estimate))
    }
    return pandas.DataFrame.from_dict(rows, orient="index", columns=["estimate", "low", "high"])


def _fields(result: Result) -> "pandas.DataFrame":
    data = to_xarray(result).drop_dims("draw", errors="ignore")
    return data.to_dataframe() if data.dims else data.expand_dims("row").to_dataframe()


TABLES: dict[str, Callable[[Result], "pandas.DataFrame"]] = {
    "predictions": _predictions,
    "parameters": _parameters,
    "fields": _fields,
}


def to_arviz(result: Result) -> Any:
    import arviz
    import xarray

    sampler = result.summary["checks"].get("sampler", {})
    posterior = xarray.Dataset()
    for name, draws in result.draws().items():
        chains = sampler["chains"] if sampler.get("samples") == len(draws) else 1
        places = result.parameters[name].places if name in result.parameters else {}
        axes = [*places, *(f"{name}_{axis}" for axis in range(len(places), draws.ndim - 1))]
        posterior[name] = xarray.DataArray(
            draws.reshape(chains, -1, *draws.shape[1:]), places, ["chain", "draw", *axes]
        )
    groups: dict[str, Any] = {"posterior": posterior} if posterior else {}
    fields = to_xarray(result)
    sampled = {
        name: str(name).removesuffix("_draws") for name in fields if "draw" in fields[name].dims
    }
    if sampled:
        groups["predictions"] = fields[list(sampled)].rename(sampled).expand_dims("chain")
    groups = {
        name: own.assign_coords({axis: np.arange(own.sizes[axis]) for axis in ("chain", "draw")})
        for name, own in groups.items()
    }
    # From version 1, ArviZ works on xarray's own trees.
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)
