"""A function for each of the command line's commands."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from . import _native
from ._errors import warn
from ._job import Earlier, Job, Options, PathLike, Problem, Statement, Time
from ._result import Result


def _result(job: Job) -> Result:
    result = Result(job.perform())
    warn(result.warnings, depth=2)
    return result


def fit(problem: Problem, data: Any = None, **options: Unpack[Options]) -> Result:
    """Infers the fields and the unknowns from the data.

    Args:
        problem: a problem file's path, its text, or its tables as a dict.
        data: stands in for the `file` of the one observed table: a path, a NumPy array, or a
            pandas or xarray object. A dict gives several, by their tables' names; each of
            those may be a dict of columns too.
        set: overrides keys of the problem, as in `{"method.cells": 64}`.
        seed: of all random numbers.
        draws: how many joint samples of the fields to keep.
        threads: by default, one for each core.
        device: "auto", "cpu" or "gpu", for the networks.
        out: a folder in which to save the run too.
        force: whether to replace a run that is there.
        progress: False hides it. A function is called with (stage, share or None, message).
    """
    return _result(Job.of("fit", problem, data, options))


def simulate(problem: Problem, data: Any = None, **options: Unpack[Options]) -> Result:
    """Solves forward with no readings: the prior mean and sd. The arguments are `fit`'s."""
    return _result(Job.of("simulate", problem, data, options))


def predict(
    run: Result | PathLike,
    data: Any = None,
    *,
    problem: Problem = "",
    until: Time | None = None,
    **options: Unpack[Options],
) -> Result:
    """Applies a fitted run to other data, or carries it on to `until`: a time or a date.

    `problem` need only state what differs from the fitted one. The other arguments are `fit`'s.
    """
    return _result(Job.of("predict", problem, data, options, _earlier(run), until))


def update(
    run: Result | PathLike,
    data: Any = None,
    *,
    problem: Problem = "",
    until: Time | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds new rows to a run, at the cost of those rows. The arguments are `predict`'s."""
    return _result(Job.of("update", problem, data, options, _earlier(run), until))


def _earlier(run: Result | PathLike) -> Earlier:
    return run.files if isinstance(run, Result) else os.path.abspath(run)


def check(problem: Problem, data: Any = None, *, set: Mapping[str, Any] | None = None) -> str:
    """What was understood of a problem: its equations, unknowns, data, method and size."""
    return _native.check(Statement.of(problem, data, set or {}))


def examples() -> dict[str, str]:
    """The built-in examples' names, and what each shows."""
    return dict(_native.examples())


def example(name: str, data: Any = None, **options: Unpack[Options]) -> Result:
    """Runs a built-in example. With `out`, its problem file and data are saved there too."""
    job = Job.of("example", "", data, options)
    return _result(replace(job, statement=replace(job.statement, name=name)))
