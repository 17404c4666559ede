"""Room for the functions that recurse once for each level of a formula."""

from __future__ import annotations

import sys
import threading

MAX_RECURSION = 10_000

_LOCK = threading.Lock()
_LIMITS_BEFORE: list[int] = []


class deep_recursion:
    """Python's limit holds for all threads, so the last to leave puts back what the first found."""

    def __enter__(self) -> None:
        with _LOCK:
            _LIMITS_BEFORE.append(sys.getrecursionlimit())
            sys.setrecursionlimit(max(_LIMITS_BEFORE[-1], MAX_RECURSION))

    def __exit__(self, *_: object) -> None:
        with _LOCK:
            sys.setrecursionlimit(_LIMITS_BEFORE.pop())
