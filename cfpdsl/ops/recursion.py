"""Room for the functions that recurse once for each level of a formula."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_RECURSION = 10_000

_LOCK = threading.Lock()
_LIMITS_BEFORE: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Python's limit holds for all threads, so the last to leave puts back what the first found."""
    with _LOCK:
        _LIMITS_BEFORE.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_LIMITS_BEFORE[-1], MAX_RECURSION))
    try:
        yield
    finally:
        with _LOCK:
            sys.setrecursionlimit(_LIMITS_BEFORE.pop())
