"""Wording for a reader who didn't ask the question, and so has no arguments to change."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cfpdsl.errors import SPELLING, argument

_PROSE = {
    "budget.states": "the budget of {:,.10g} states",
    "budget.steps": "the budget of {:,.10g} steps",
    "budget.seconds": "the budget of {:,.10g} seconds",
    "budget.memory": "the budget of {:,.10g} bytes",
    "max_deviations": "the limit on deviations",
    "min_probability": "the {} that was asked for",
    "require": "the requirements",
}


def _in_prose(name: str, value: Any) -> str:
    return _PROSE.get(name, name).format(value or 0)


@contextmanager
def for_a_reader() -> Iterator[None]:
    """Leave Python's names, and advice on what to pass, out of the views made in the block."""
    token = SPELLING.set(_in_prose)
    try:
        yield
    finally:
        SPELLING.reset(token)


def advice(words: str) -> str:
    return "" if SPELLING.get(None) is _in_prose else words


def quoted(name: str, value: Any = None) -> str:
    """An argument, in backticks where it is code."""
    return advice(f"`{argument(name, value)}`") or argument(name, value)


def holder(attribute: str) -> str:
    """The start of a sentence about what is not shown, as in "result.conflicts has 3 more"."""
    return "Not shown:" if SPELLING.get(None) else f"{attribute} has"
