"""A fitted run that takes its readings one row at a time."""

from collections.abc import Mapping

from . import _native
from ._data import Floats
from ._result import Result


class Live:
    """Follows a fitted run as its readings arrive. Of several runs, it continues the last."""

    def __init__(self, run: Result) -> None:
        self._first, self._live = run, _native.Live(run._run)

    def __reduce__(self) -> tuple[type["Live"], tuple[Result]]:
        return Live, (self.result(),)

    def step(self, t: float, values: Mapping[str, float]) -> dict[str, Floats]:
        """The arrays at a later time, given the readings and inputs then, by `table.column`."""
        return dict(self._live.step(t, list(values.items())))

    def result(self) -> Result:
        """The run as it stands, to save or to predict from."""
        files = self._live.files()
        return self._first if files is None else Result(files)
