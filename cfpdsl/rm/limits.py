"""How large a machine may grow before we refuse to build it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cfpdsl.errors import LimitError
from cfpdsl.ops.recursion import deep_recursion

MAX_STATES = 100_000
MAX_NODES = 1_000_000
MAX_MACHINE_BYTES = 1_000_000
MAX_DOT_BYTES = 200_000

_WAY_OUT = "Split the preference into smaller ones, or lower its bounds."


def too_many_states() -> LimitError:
    return LimitError(f"the machine grows past the limit of {MAX_STATES:,} states. {_WAY_OUT}")


def too_many_nodes() -> LimitError:
    return LimitError(
        f"the machine's guards grow past the limit of {MAX_NODES:,} decision nodes. {_WAY_OUT}"
    )


@contextmanager
def bounded_depth() -> Iterator[None]:
    """Room to recurse once for each operator that nests and each proposition that a guard tests."""
    try:
        with deep_recursion():
            yield
    except RecursionError:
        raise LimitError(
            "one step of the machine depends on too many propositions; "
            f"the limit is about 9,000. {_WAY_OUT}"
        ) from None
