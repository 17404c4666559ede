"""How large a machine may grow before we refuse to build it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cfpdsl.errors import LimitError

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
    """Decision diagrams recurse once for each proposition that a single guard tests."""
    try:
        yield
    except RecursionError:
        raise LimitError(
            "one step of the machine depends on too many propositions or nested operators; "
            f"the limit is about 900. {_WAY_OUT}"
        ) from None
