"""What is raised and warned of."""

import warnings
from collections.abc import Iterable
from typing import Any


class Error(Exception):
    """Any of latentfem's errors. The message is the command line's."""


class InputError(Error, ValueError):
    """The problem, the data or a setting is wrong."""


class ComputationError(Error, RuntimeError):
    """The computation failed."""


class CasesFailed(Error):
    """Some of many fits failed. `results` has every case's `Result`, or else its exception."""

    def __init__(self, message: str, results: Any = None) -> None:
        super().__init__(message)
        self.results = results


class FitWarning(UserWarning):
    """Something to know before trusting a result."""


def warn(messages: Iterable[str], depth: int) -> None:
    """`depth` counts the package's calls that lie between the user's and this."""
    for message in messages:
        warnings.warn(message, FitWarning, stacklevel=depth + 2)
