"""The runs that a search has found, and the subsets of preferences that it aims for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from operator import ge
from typing import Any, NamedTuple

from cfpdsl.core.monitor import EPSILON, Outcome
from cfpdsl.core.task import Task

_EVERY_SUBSET = 4
"""With more preferences than this, the targets are the subsets near those that are answered."""


class Run(NamedTuple):
    """A whole episode, as the overrides that make it. It holds no observations."""

    overrides: dict[int, Any]
    outcome: Outcome
    steps: int
    distance: float

    def matches(self, other: Run) -> bool:
        """Whether it counts, and does as well as another on every preference."""
        scores = zip(self.outcome.scores, other.outcome.scores)
        return self.outcome.meets() and all(ours >= theirs - EPSILON for ours, theirs in scores)

    def replaces(self, other: Run) -> bool:
        """Whether the other is no answer beside it. Distance, then length, breaks a tie."""
        if len(self.overrides) > len(other.overrides) or not self.matches(other):
            return False
        tied = len(self.overrides) == len(other.overrides) and other.matches(self)
        return not tied or (self.distance, self.steps) <= (other.distance, other.steps)


class Front:
    """The runs that count, of which none replaces another."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.runs: list[Run] = []
        for run in runs:
            self.add(run)

    def admits(self, run: Run) -> bool:
        return run.outcome.meets() and not any(known.replaces(run) for known in self.runs)

    def add(self, run: Run) -> None:
        if self.admits(run):
            self.runs = [*(known for known in self.runs if not run.replaces(known)), run]


class Target(NamedTuple):
    """A part of the question, which one job works on."""

    mask: int
    """The preferences that must hold."""
    trades: bool = False
    """Whether every count and sum is an objective beside the deviations."""

    def vector(self, run: Run, task: Task) -> tuple[float, ...]:
        """A run's objectives, of which more is better."""
        scores = zip(run.outcome.scores, task.prefs)
        return -len(run.overrides), *(x for x, pref in scores if self.trades and not pref.boolean)

    def best(self, runs: Sequence[Run], task: Task) -> dict[tuple[float, ...], Run]:
        """The runs that meet it, by their undominated vectors. Of equals, the last is kept."""
        met = {self.vector(run, task): run for run in runs if run.outcome.meets(self.mask)}
        return {
            vector: run
            for vector, run in met.items()
            if not any(other != vector and all(map(ge, other, vector)) for other in met)
        }


def targets(task: Task, runs: Sequence[Run]) -> list[Target]:
    """The whole set of preferences, then each subset that is at most one larger than an answered.

    A subset that has no answer holds back those that contain it, which can only be harder.
    Until some run finishes the task, that is the only target.
    """
    bits = [1 << i for i, pref in enumerate(task.prefs) if pref.kind != "numeric"]
    whole = sum(bits)
    held = {whole & ~run.outcome.failed for run in runs}
    masks = {0, *bits, *held, *(mask ^ bit for mask in held for bit in bits)}
    if len(bits) <= _EVERY_SUBSET:
        masks = {sum(part) for part in product(*((0, bit) for bit in bits))}

    def answered(mask: int) -> bool:
        return any(not mask & ~each for each in held)

    near = [m for m in masks if all(answered(m & ~bit) for bit in bits if m & bit)]
    near.sort(key=lambda mask: (mask.bit_count(), mask))
    ordered = dict.fromkeys([whole, *near] if runs else [0])
    found = list(map(Target, ordered))
    formulas = sum(1 << i for i, pref in enumerate(task.prefs) if pref.boolean)
    if not all(pref.boolean for pref in task.prefs):
        found += [Target(mask, True) for mask in dict.fromkeys(m & formulas for m in ordered)]
    return found
