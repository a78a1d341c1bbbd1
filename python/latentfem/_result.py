"""What every command returns: a run's files, in memory."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import Floats, given
from ._errors import InputError, warn
from ._job import PathLike

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Interval:
    """An estimate with its 95% interval: numbers, or arrays. A bound is NaN where there is none."""

    estimate: Any
    low: Any
    high: Any
    places: dict[str, Floats] = field(default_factory=dict)
    """For a function of space or of a field, the values along each of its axes."""

    def __repr__(self) -> str:
        if np.ndim(self.estimate):
            return f"<estimates of shape {self.estimate.shape}>"
        return _native.describe(self.estimate, self.low, self.high) or "unknown"


class Result:
    """The estimates of a run. `result["T_mean"]` is one of the arrays of `fields.npz`."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        """The bytes of each file that `save` writes."""
        self.summary: dict[str, Any] = json.loads(files["summary.json"])

    def __reduce__(self) -> tuple[type["Result"], tuple[dict[str, bytes]]]:
        return Result, (self.files,)

    @cached_property
    def parameters(self) -> dict[str, Interval]:
        def interval(own: dict[str, Any]) -> Interval:
            arrays = [np.array(own[key], float) for key in ("estimate", "low", "high")]
            estimate, low, high = (array if array.ndim else float(array) for array in arrays)
            places = {axis: np.array(own[axis]) for axis in "xyz" if axis in own}
            if "of" in own:
                places[own["of"]] = np.array(own["at"], float)
            return Interval(estimate, low, high, places)

        return {name: interval(own) for name, own in self.summary["parameters"].items()}

    @property
    def log_likelihood(self) -> float | None:
        value: float | None = self.summary["log_likelihood"]
        return value

    @property
    def warnings(self) -> list[str]:
        return [warning["message"] for warning in self.summary["warnings"]]

    @property
    def verdict(self) -> str:
        """Whether to trust the result, in plain words."""
        own = self.summary.get("verdict", {})
        return " ".join(own[key] for key in ("headline", "reason") if key in own)

    @property
    def html(self) -> str:
        """The report, as one self-contained page."""
        return self.files["report.html"].decode()

    @cached_property
    def _fields(self) -> Any:
        return np.load(io.BytesIO(self.files["fields.npz"]))

    def keys(self) -> list[str]:
        return list(self._fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __getitem__(self, name: str) -> Floats:
        if name not in self:
            raise KeyError(f"there is no array `{name}`; choose from {', '.join(self.keys())}")
        return np.asarray(self._fields[name])

    @property
    def coordinates(self) -> list[str]:
        """The names of the arrays that hold times and places."""
        return list(takewhile(lambda name: not name.endswith("_mean"), self))

    def dimensions(self, name: str) -> list[str]:
        """The names of an array's axes."""
        named: list[str] | None = self.summary.get("dimensions", {}).get(name)
        return [f"{name}_{axis}" for axis in range(self[name].ndim)] if named is None else named

    @cached_property
    def predictions(self) -> dict[str, NDArray[Any]]:
        """The columns of `predictions.csv`: each reading, and what the fit expects of it."""
        if "predictions.csv" not in self.files:
            return {}
        header, *rows = csv.reader(io.StringIO(self.files["predictions.csv"].decode(), newline=""))

        def column(name: str, cells: list[str]) -> NDArray[Any]:
            if name in ("run", "table", "column"):
                # Without the apostrophe that keeps a spreadsheet from seeing a formula.
                names = {cell: re.sub(r"^'(?=[=+\-@\t\r])", "", cell) for cell in set(cells)}
                return np.array([names[cell] for cell in cells])
            if name == "time" and self.summary["origin"] is not None:
                return np.array(cells, "datetime64[us]")
            return np.array([cell or "nan" for cell in cells], float)

        return {name: column(name, [row[at] for row in rows]) for at, name in enumerate(header)}

    def save(self, folder: PathLike, *, force: bool = False) -> None:
        """Writes the run's folder, whole or not at all. Only `force` replaces an earlier run."""
        _native.save(self.files, folder, force)

    @cached_property
    def _run(self) -> _native.Run:
        return _native.Run(self.files)

    def draws(self) -> dict[str, Floats]:
        """Joint draws of the parameters, along each array's first axis."""
        return dict(self._run.draws()) if "state.msgpack" in self.files else {}

    def encode(self, frames: Any) -> Floats:
        """What a video's trained encoder reads from each of these frames, given as for `fit`."""
        codes, warning = self._run.encode(given(frames))
        warn([warning] if warning else [], depth=1)
        return codes

    def decode(self, codes: ArrayLike) -> Floats:
        """The trained decoder's frame for each of these codes, in the video's own units."""
        return self._run.decode(codes)

    def to_xarray(self) -> "xarray.Dataset":
        """The fields, with their coordinates."""
        from ._convert import to_xarray

        return to_xarray(self)

    def to_pandas(
        self, what: Literal["predictions", "parameters", "fields"] = "predictions"
    ) -> "pandas.DataFrame":
        """A row for each reading, for each parameter, or for each time and place."""
        from ._convert import TABLES

        if what not in TABLES:
            raise InputError(f"there is no table `{what}`; choose from {', '.join(TABLES)}")
        return TABLES[what](self)

    def to_arviz(self) -> Any:
        """The parameters' draws as `posterior`, and any of the fields as `predictions`."""
        from ._convert import to_arviz

        return to_arviz(self)

    def plot(
        self,
        name: str | None = None,
        *,
        run: int | str = 0,
        t: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draws the fields, the parameters that are functions, and the readings against the fit.

        `name` picks one of those, which may go on your own `ax`. `run` is an index or
        a name, and `t` picks the nearest time.
        """
        from ._plot import plot

        return plot(self, name, run, t, ax)

    def __repr__(self) -> str:
        lines = [f"{name} = {own!r}" for name, own in self.parameters.items()]
        head = f"latentfem {self.summary['command']}: {', '.join(self.keys())}"
        return "\n".join([head, *lines[:40], self.verdict]).rstrip()

    def _repr_html_(self) -> str:
        frame = 'title="latentfem report" sandbox="allow-scripts" width="100%" height="640"'
        return f'<iframe {frame} style="border: 0" srcdoc="{escape(self.html)}"></iframe>'


def load(folder: PathLike) -> Result:
    """Reads a run that Python or the command line saved."""
    return Result(_native.load(folder))
