"""One step of an environment, and what the labels say of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

Letter = frozenset[str]
"""The labels of the atoms that hold at one position of a trace."""
Cell = tuple[int, int]
GOAL, FAILURE = "<goal>", "<failure>"
"""The labels of a step that reaches the environment's declared goal, and of one that fails it."""


class Valuation(NamedTuple):
    """What the labelling says of a state, whatever the question.

    A string or an integer is a category, and gives the label "name=value". A real number stays a
    number, in `values`.
    """

    labels: Letter = frozenset()
    values: tuple[tuple[str, float], ...] = ()

    def numbers(self) -> dict[str, float]:
        """Every variable that has a numeric value."""
        return dict(_numbers(self.labels) + self.values)


@lru_cache(maxsize=4096)
def _numbers(labels: Letter) -> tuple[tuple[str, float], ...]:
    found = []
    for label in labels:
        name, _, value = str(label).rpartition("=")
        if name and value.lstrip("-")[:1].isdigit():
            try:
                found.append((name, float(value)))
            except ValueError:
                continue
    return tuple(sorted(found))  # a set's order differs between processes


@dataclass(slots=True)
class Step:
    """A step, with the observation that it leads to. At reset, `action` and `reward` are None."""

    obs: Any
    action: Any = None
    reward: Any = None
    terminated: bool = False
    info: Mapping[str, Any] = field(default_factory=dict)
    truncated: bool = False
    mask: tuple[bool, ...] | None = None
    """Which actions of the space may be taken next, where masks are in force."""
    valuation: Valuation | None = None
    """None where nothing has labelled the step, as when an agent is deployed."""
