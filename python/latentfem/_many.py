"""Many fits, here or on any `concurrent.futures` executor."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar, Unpack, cast, overload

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
    cases = [{"set": {"method.fold": [fold + 1, folds]}} for fold in range(folds)]
    return fit_many(problem, cases, data, executor=executor, **options)


def _job(problem: Problem, data: Any, shared: Case, case: Case) -> Job:
    options = {**shared, **case, "set": {**shared.get("set", {}), **case.get("set", {})}}
    own = options.pop("data", data)
    if isinstance(data, dict) and isinstance(own, dict):
        own = data | own
    return Job.of("fit", options.pop("problem", problem), own, cast(Options, options))


def _perform(job: Job) -> Result | Exception:
    try:
        return Result(job.perform())
    except Error as error:
        return error


def _perform_all(jobs: list[Job], executor: Executor | None) -> list[Result | BaseException]:
    if executor is None:
        return [_perform(job) for job in jobs]
    futures = [executor.submit(_perform, job) for job in jobs]
    try:
        return [future.exception() or future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise
