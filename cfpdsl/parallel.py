"""Many queries at once, through joblib: on local cores, or on a Dask or Ray cluster."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from cfpdsl.answers.result import Result
from cfpdsl.api import query
from cfpdsl.errors import CfpWarning, Error, said
from cfpdsl.sim.environments import registering

Item = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Failure:
    """In a batch, in place of the result of a query that failed. It is false."""

    index: int
    message: str
    traceback: str = ""

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Query {self.index} failed: {self.message}"


def batch(
    make_env: Callable[[], Any], items: Iterable[Item], *, n_jobs: int = -1, **common: Any
) -> list[Result | Failure]:
    """Run a query for each item, each in an environment of its own, and keep their order.

    Args:
        make_env: A function that makes the environment.
        items: Each a mapping of `query`'s arguments, `policy` and `prefs` among them, or a function
            from the environment to one.
        n_jobs: The number of workers, or -1 for all.
        **common: The arguments that all items share.
    """
    if not callable(make_env):
        raise Error(
            "A batch takes a function that makes the environment, such as "
            "`lambda: gymnasium.make('Taxi-v4')`, since environments can't be copied safely."
        )
    if not isinstance(items, Iterable) or isinstance(items, Mapping):
        raise Error("A batch takes a list of items, each a mapping of `query`'s arguments.")
    if not (isinstance(n_jobs, int) and n_jobs):
        raise Error("`n_jobs=` takes a number of workers, or -1 for all.")
    outcomes = _spread(registering(make_env), list(enumerate(items)), common, n_jobs)
    for outcome, messages in outcomes:
        for message in [*messages, *([repr(outcome)] if isinstance(outcome, Failure) else [])]:
            warnings.warn(message, CfpWarning, stacklevel=2)
    return [outcome for outcome, _ in outcomes]


def _spread(
    make_env: Callable[[], Any],
    items: Sequence[tuple[int, Item]],
    common: Mapping[str, Any],
    n_jobs: int,
) -> list[tuple[Result | Failure, list[str]]]:
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs)
    try:
        return list(parallel(delayed(_run)(make_env, *item, common) for item in items))
    except Exception as error:  # a worker died, or something could not be sent: find out whose
        if len(items) <= 1:
            return [(_failure(index, error), []) for index, _ in items]
    half = len(items) // 2
    return [
        done
        for part in (items[:half], items[half:])
        for done in _spread(make_env, part, common, n_jobs)
    ]


def _run(
    make_env: Callable[[], Any], index: int, item: Item, common: Mapping[str, Any]
) -> tuple[Result | Failure, list[str]]:
    try:
        with closing(make_env()) as env, warnings.catch_warnings():
            warnings.simplefilter("ignore", CfpWarning)
            arguments = {**common, **(item(env) if callable(item) else item)}
            if "policy" not in arguments:
                raise Error("it has no `policy`.")
            result = query(env, arguments.pop("policy"), arguments.pop("prefs", ()), **arguments)
            return result, [f"Query {index}: {text}" for text in result.warnings]
    except Exception as error:
        return _failure(index, error), []


def _failure(index: int, error: Exception) -> Failure:
    return Failure(index, said(error), "".join(traceback.format_exception(error)))
