"""Sets of undominated vectors, their backups, and the scores that choose among actions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import add, ge, mul

from cfpdsl.learn.online.rewards import Paid, Vector
from cfpdsl.learn.pareto.kernel import EPSILON

MOST_VECTORS = 16
"""Of those that a node keeps for their value. Past this, a vector must dominate one to get in."""
EXACT_DIMENSIONS = 5
"""An exact hypervolume takes exponential time, so one with more objectives is estimated."""
_SAMPLES = 2048


@dataclass(eq=False, slots=True)
class Way:
    """A way to finish the task: a move, and the way that it was backed up from."""

    value: Vector
    """The discounted rewards."""
    tally: Vector
    """The plain counts, as in `Paid`."""
    move: int = -1
    rest: Way | None = None

    def after(self, move: int, paid: Paid, discounts: Vector) -> Way:
        """The backup: this way, with one step put before it."""
        value = tuple(map(add, paid.value, map(mul, discounts, self.value)))
        return Way(value, tuple(map(add, paid.tally, self.tally)), move, self)

    def track(self) -> Iterator[int]:
        """The moves that earn the vector."""
        way = self
        while way.rest is not None:
            yield way.move
            way = way.rest


class Node:
    """What is learnt of a state with one state of each machine."""

    __slots__ = ("by_tally", "by_value", "qsets", "room", "scores", "sources", "ways")

    def __init__(self, width: int, *ways: Way) -> None:
        self.by_value, self.by_tally = list(ways), list(ways)
        self.room: float = MOST_VECTORS
        self.ways = ways
        """Those that are undominated by value or by tally. A change makes a new tuple."""
        self.qsets: list[dict[Way, Way]] = [{} for _ in range(width)]
        """For each move, its Q-set, keyed by the ways that it was backed up from."""
        self.sources: list[tuple[Way, ...]] = [()] * width
        self.scores: list[float | None] = [0.0] * width

    def back_up(self, move: int, paid: Paid, after: Node, discounts: Vector, most: Vector) -> bool:
        """Q(move) = reward + discount * ND(after), less the ways past `most` deviations or steps.

        Says whether the node's own set has changed.
        """
        old, qset, changed = self.qsets[move], {}, False
        deviations, steps = -most[0] - paid.tally[0], 1 - most[1]
        for rest in after.ways:
            if rest in old:
                qset[rest] = old[rest]
            elif rest.tally[0] >= deviations and rest.tally[1] >= steps:
                way = qset[rest] = rest.after(move, paid, discounts)
                changed |= self._admit(way)
        self.qsets[move], self.sources[move], self.scores[move] = qset, after.ways, None
        if changed:
            self.ways = tuple(dict.fromkeys(self.by_tally + self.by_value))
        return changed

    def _admit(self, way: Way) -> bool:
        value, tally, admitted = way.value, way.tally, False
        slack = [x - EPSILON for x in value]
        if not any(all(map(ge, other.value, slack)) for other in self.by_value):
            kept = [other for other in self.by_value if not all(map(ge, value, other.value))]
            if len(kept) < self.room:
                self.by_value, admitted = [*kept, way], True
        slack = [x - EPSILON for x in tally]
        if not any(all(map(ge, other.tally, slack)) for other in self.by_tally):
            kept = [other for other in self.by_tally if not all(map(ge, tally, other.tally))]
            self.by_tally, admitted = [*kept, way], True
        return admitted

    def hypervolumes(self, floor: Vector) -> list[float]:
        """For each move, the volume that its Q-set dominates."""
        for move, score in enumerate(self.scores):
            if score is None:
                values = [way.value for way in self.qsets[move].values()]
                self.scores[move] = hypervolume(values, floor)
        return self.scores  # type: ignore[return-value]

    def cardinalities(self) -> list[float]:
        """For each move, how many of the node's undominated vectors its Q-set holds."""
        best = {way.value for way in self.by_value}
        return [len(best.intersection(way.value for way in q.values())) for q in self.qsets]


def hypervolume(values: Sequence[Vector], floor: Vector) -> float:
    import moocore

    if not values:
        return 0.0
    if len(floor) <= EXACT_DIMENSIONS:
        return float(moocore.hypervolume(values, ref=floor, maximise=True))
    return float(moocore.hv_approx(values, ref=floor, maximise=True, nsamples=_SAMPLES))


def answers(ways: Sequence[Way]) -> list[Way]:
    """The shortest way to each undominated (deviations, scores)."""
    kept: dict[Vector, Way] = {}
    for way in sorted(ways, key=lambda way: way.tally[1], reverse=True):
        kept.setdefault(tuple(round(x, 8) for x in (way.tally[0], *way.tally[2:])), way)
    return [
        way
        for row, way in kept.items()
        if not any(other != row and all(map(ge, other, row)) for other in kept)
    ]
