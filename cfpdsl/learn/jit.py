"""Runs a numeric kernel: interpreted while that is cheaper than loading numba, then compiled.

A kernel takes numbers, flat arrays and named tuples of those, and allocates nothing. Its helpers
live in its own file, since that file alone tells numba when the cache on disk is out of date.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from cfpdsl.errors import argument

LOADING, COMPILING = 1.0, 12
"""The seconds that must be left to load numba, and to compile a kernel that is not in its cache."""
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
"""No reference counts, and no test for division by 0."""
_forced: bool | None = None


@contextmanager
def forced(compiled: bool) -> Iterator[None]:
    """Run every kernel compiled, or every kernel interpreted, whatever its work."""
    global _forced
    before, _forced = _forced, compiled
    try:
        yield
    finally:
        _forced = before


class _NoTime(Exception):
    pass


class Kernel:
    """`function`, which calls `helpers`. Up to `credit` units of work in all are interpreted."""

    def __init__(
        self, function: Callable[..., Any], *, helpers: Sequence[Any] = (), credit: int
    ) -> None:
        self._function, self._helpers, self._credit = function, list(helpers), credit
        self._loaded: Callable[..., Any] | None = None
        self._needs = 0.0

    @property
    def compiled(self) -> bool:
        """Whether the next call is sure to run machine code."""
        return _forced is not False and self._loaded not in (None, self._function)

    def __call__(self, *arguments: Any, work: int, seconds: float = math.inf) -> Any:
        """Call it for about `work` units. It won't compile unless that fits into `seconds`."""
        self._credit -= work * (_forced is None)
        wanted = self._credit < 0 if _forced is None else _forced
        if wanted and self._loaded is None:
            self._load(arguments, seconds)
        if self._loaded and self.compiled:
            return self._loaded(*arguments)
        return self._function(*map(_viewed, arguments))

    def _load(self, arguments: Sequence[Any], seconds: float) -> None:
        if seconds < max(self._needs, LOADING * ("numba" not in sys.modules)):
            return
        import numba.extending

        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            self._loaded = self._function
            return
        while self._helpers:
            numba.extending.register_jitable(forceinline=True, **_OPTIONS)(self._helpers.pop())
        try:
            self._loaded = _compile(self._function, arguments, seconds >= COMPILING)
        except _NoTime:
            self._needs = COMPILING
            _say(
                "the solver is not compiled yet, and this budget is too short to compile it. "
                "It will be slow until a large query has "
                f"{argument('budget.seconds', 2 * COMPILING)} or more."
            )


def _compile(function: Callable[..., Any], arguments: Sequence[Any], has_time: bool) -> Any:
    """The function's machine code, from the cache if that holds a readable copy."""
    import numba
    from numba.core import event

    class CacheMiss(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func is function:
                if not has_time:
                    raise _NoTime
                _say(f"compiling the solver's {function.__name__}, for a few seconds, this once")

        def on_end(self, ended: Any) -> None:
            pass

    signature = tuple(map(numba.typeof, arguments))
    cached: Any = numba.jit(function, nogil=True, **_OPTIONS)
    with event.install_listener("numba:compile", CacheMiss()):
        for _ in range(2):
            try:
                cached.enable_caching()
                cached.compile(signature)
            except _NoTime:
                raise
            except Exception:  # the cache is damaged, or there is nowhere to write it
                if not cached.signatures:
                    with suppress(OSError):
                        cached.recompile()  # which empties the cache
            if cached.signatures:
                return cached
        uncached: Any = numba.jit(function, nogil=True, **_OPTIONS)
        uncached.compile(signature)
        return uncached


def _say(text: str) -> None:
    with suppress(OSError, AttributeError):  # standard error may be full, or absent
        sys.stderr.write(f"cfpdsl: {text}\n")


def _viewed(argument: Any) -> Any:
    """Indexing a memoryview gives plain numbers, several times faster than indexing an array."""
    if isinstance(argument, tuple):
        return argument._make(map(_viewed, argument))  # type: ignore[attr-defined]
    return argument.data if isinstance(argument, np.ndarray) else argument
