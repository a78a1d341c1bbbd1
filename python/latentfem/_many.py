"""Many fits, here or on any `concurrent.futures` executor."""

import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar, Unpack, cast, overload

from ._data import tables
from ._errors import CasesFailed, Error, InputError, warn
from ._job import Job, Options, Problem
from ._result import Result

Key = TypeVar("Key")
Case = Mapping[str, Any]


@overload
def fit_many(
    problem: Problem,
    cases: Mapping[Key, Case],
    data: Any = None,
    *,
    executor: Executor | None = None,
    **options: Unpack[Options],
) -> dict[Key, Result]: ...
@overload
def fit_many(
    problem: Problem,
    cases: Sequence[Case],
    data: Any = None,
    *,
    executor: Executor | None = None,
    **options: Unpack[Options],
) -> list[Result]: ...
def fit_many(
    problem: Problem,
    cases: Any,
    data: Any = None,
    *,
    executor: Executor | None = None,
    **options: Unpack[Options],
) -> Any:
    """Fits each case: a dict of those arguments of `fit` that differ from the shared ones.

    A dict of cases gives a dict of results, and a list a list. `executor` may be Dask's `Client`
    or any other with `submit`; each fit then takes one thread, unless `threads` says otherwise.
    If some fail, the rest still finish, and `CasesFailed` holds them all.
    """
    named = dict(cases) if isinstance(cases, Mapping) else dict(enumerate(cases))
    shared = ({"threads": 1, "progress": False} if executor else {}) | options
    jobs = {key: _job(problem, data, shared, case) for key, case in named.items()}
    folders = [job.out for job in jobs.values() if job.out]
    if len(set(folders)) < len(folders):
        raise InputError("several cases have one `out`; give each case its own")
    outcomes = dict(zip(jobs, _perform_all(list(jobs.values()), executor), strict=True))
    results = outcomes if isinstance(cases, Mapping) else list(outcomes.values())
    failures = {key: own for key, own in outcomes.items() if isinstance(own, Exception)}
    for key, own in outcomes.items():
        if isinstance(own, Result):
            warn((f"case {key!r}: {message}" for message in own.warnings), depth=1)
    for key, failure in failures.items():
        count = f"{len(failures)} of {len(jobs)} cases failed, and `results` has the rest"
        raise CasesFailed(f"{count}. Case {key!r}: {failure}", results) from failure
    return results


def cross_validate(
    problem: Problem,
    data: Any = None,
    *,
    folds: int = 5,
    executor: Executor | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Fits without each block of the readings in turn. `summary["checks"]["fold"]` scores each."""
    if folds < 2:
        raise InputError(f"folds is {folds}; give 2 or more")
    out = options.get("out")
    cases = [
        {"set": {"method.fold": [fold, folds]}, "out": out and Path(out, f"fold-{fold}")}
        for fold in range(1, folds + 1)
    ]
    return fit_many(problem, cases, data, executor=executor, **options)


def _job(problem: Problem, data: Any, shared: Case, case: object) -> Job:
    if not isinstance(case, Mapping):
        raise InputError("a case is a dict of `fit`'s arguments, as in {'data': frame}")
    options = {**shared, **case, "set": {**shared.get("set", {}), **case.get("set", {})}}
    own = options.pop("data", data)
    if None not in tables(data) and None not in tables(own):
        own = {**tables(data), **tables(own)}
    return Job.of("fit", options.pop("problem", problem), own, cast(Options, options))


def _perform(job: Job, _ticket: str = "") -> Result | Exception:
    try:
        return Result(job.perform())
    except Error as error:
        return error


def _perform_all(jobs: list[Job], executor: Executor | None) -> list[Result | BaseException]:
    if executor is None:
        return [_perform(job) for job in jobs]
    # Dask answers a call that it has seen from memory, though the files may have changed.
    futures = [executor.submit(_perform, job, uuid.uuid4().hex) for job in jobs]
    try:
        return [future.exception() or future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise
