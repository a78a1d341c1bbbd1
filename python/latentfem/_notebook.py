"""Progress in a notebook, whose cells are no terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

from IPython.display import DisplayHandle

from ._job import Listener


@contextmanager
def progress_line() -> Iterator[Listener]:
    handle = DisplayHandle()
    handle.display({"text/plain": ""}, raw=True)

    def show(stage: str, share: float | None, message: str) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        html = f"{escape(stage)} <progress{value}></progress> {escape(message)}"
        handle.update({"text/plain": f"{stage} {message}", "text/html": html}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
