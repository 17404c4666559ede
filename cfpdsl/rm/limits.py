"""How large a machine may grow before we refuse to build it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cfpdsl.errors import LimitError

MAX_STATES = 100_000
MAX_NODES = 1_000_000
MAX_RECURSION = 10_000
MAX_MACHINE_BYTES = 1_000_000
MAX_DOT_BYTES = 200_000

_WAY_OUT = "Split the preference into smaller ones, or lower its bounds."


def too_many_states() -> LimitError:
    return LimitError(f"the machine grows past the limit of {MAX_STATES:,} states. {_WAY_OUT}")


def too_many_nodes() -> LimitError:
    return LimitError(
        f"the machine's guards grow past the limit of {MAX_NODES:,} decision nodes. {_WAY_OUT}"
    )


_LOCK = threading.Lock()
_LIMITS_BEFORE: list[int] = []


@contextmanager
def bounded_depth() -> Iterator[None]:
    """Room to recurse once for each operator that nests and each proposition that a guard tests.

    Python's limit holds for all threads, so the last one to leave puts back what the first found.
    """
    with _LOCK:
        _LIMITS_BEFORE.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_LIMITS_BEFORE[-1], MAX_RECURSION))
    try:
        yield
    except RecursionError:
        raise LimitError(
            "one step of the machine depends on too many propositions; "
            f"the limit is about 9,000. {_WAY_OUT}"
        ) from None
    finally:
        with _LOCK:
            sys.setrecursionlimit(_LIMITS_BEFORE.pop())
