"""Physical fields, constants and forecasts, with intervals, from an equation and your data.

>>> result = latentfem.fit("rod.toml", frame)
>>> result.parameters["D"]
>>> result.plot()
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # The names load on first use, so that the command starts without NumPy.
    def __getattr__(name: str) -> object:
        if name in ("__all__", "__version__") or not name.startswith("_"):
            api = import_module("._api", __name__)
            globals().update({own: getattr(api, own) for own in ["__all__", *api.__all__]})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
