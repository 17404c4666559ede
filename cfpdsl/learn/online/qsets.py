"""Sets of non-dominated vectors, their backups, and the scores that choose among actions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import add, ge, mul

from cfpdsl.core.monitor import EPSILON
from cfpdsl.learn.online.rewards import Vector, VectorReward

MOST_VECTORS = 16
"""Of those that a node keeps for their value. Past this, a vector must dominate one to get in."""
EXACT_DIMENSIONS = 5
"""An exact hypervolume takes exponential time, so one with more objectives is estimated."""
_SAMPLES = 2048


@dataclass(eq=False, slots=True)
class QVector:
    """The value of a run that finishes: its first action, and the vector it was backed up from."""

    value: Vector
    """The discounted rewards."""
    counts: Vector
    """The undiscounted counts, as in `VectorReward`."""
    action: int = -1
    rest: QVector | None = None

    def after(self, action: int, paid: VectorReward, discounts: Vector) -> QVector:
        """The backup: this vector, with one step put before it."""
        value = tuple(map(add, paid.value, map(mul, discounts, self.value)))
        return QVector(value, tuple(map(add, paid.counts, self.counts)), action, self)

    def track(self) -> Iterator[int]:
        """The actions that earn the vector."""
        vector = self
        while vector.rest is not None:
            yield vector.action
            vector = vector.rest


class QSets:
    """The Q-sets of a node: a state with one state of each machine."""

    __slots__ = ("by_counts", "by_value", "qsets", "room", "scores", "sources", "vectors")

    def __init__(self, width: int, *vectors: QVector) -> None:
        self.by_value, self.by_counts = list(vectors), list(vectors)
        self.room: float = MOST_VECTORS
        self.vectors = vectors
        """Those that are non-dominated by value or by counts. A change makes a new tuple."""
        self.qsets: list[dict[QVector, QVector]] = [{} for _ in range(width)]
        """For each action, its Q-set, keyed by the vectors that it was backed up from."""
        self.sources: list[tuple[QVector, ...]] = [()] * width
        self.scores: list[float | None] = [0.0] * width

    def back_up(
        self, action: int, paid: VectorReward, after: QSets, discounts: Vector, most: Vector
    ) -> bool:
        """Q(action) = reward + discount * ND(after), within `most` deviations and steps.

        Says whether the node's own set has changed.
        """
        old, qset, changed = self.qsets[action], {}, False
        deviations, steps = -most[0] - paid.counts[0], 1 - most[1]
        for rest in after.vectors:
            if rest in old:
                qset[rest] = old[rest]
            elif rest.counts[0] >= deviations and rest.counts[1] >= steps:
                vector = qset[rest] = rest.after(action, paid, discounts)
                changed |= self._admit(vector)
        self.qsets[action], self.sources[action], self.scores[action] = qset, after.vectors, None
        if changed:
            self.vectors = tuple(dict.fromkeys(self.by_counts + self.by_value))
        return changed

    def _admit(self, vector: QVector) -> bool:
        value, counts, admitted = vector.value, vector.counts, False
        slack = [x - EPSILON for x in value]
        if not any(all(map(ge, other.value, slack)) for other in self.by_value):
            kept = [other for other in self.by_value if not all(map(ge, value, other.value))]
            if len(kept) < self.room:
                self.by_value, admitted = [*kept, vector], True
        slack = [x - EPSILON for x in counts]
        if not any(all(map(ge, other.counts, slack)) for other in self.by_counts):
            kept = [other for other in self.by_counts if not all(map(ge, counts, other.counts))]
            self.by_counts, admitted = [*kept, vector], True
        return admitted

    def hypervolumes(self, floor: Vector) -> list[float]:
        """For each action, the volume that its Q-set dominates."""
        for action, score in enumerate(self.scores):
            if score is None:
                values = [vector.value for vector in self.qsets[action].values()]
                self.scores[action] = hypervolume(values, floor)
        return self.scores  # type: ignore[return-value]

    def cardinalities(self) -> list[float]:
        """For each action, how many of the node's non-dominated vectors its Q-set holds."""
        best = {vector.value for vector in self.by_value}
        return [len(best.intersection(vector.value for vector in q.values())) for q in self.qsets]


def hypervolume(values: Sequence[Vector], floor: Vector) -> float:
    import moocore

    if not values:
        return 0.0
    if len(floor) <= EXACT_DIMENSIONS:
        return float(moocore.hypervolume(values, ref=floor, maximise=True))
    return float(moocore.hv_approx(values, ref=floor, maximise=True, nsamples=_SAMPLES))


def answers(vectors: Sequence[QVector]) -> list[QVector]:
    """The vector with the fewest steps for each non-dominated (deviations, scores)."""
    kept: dict[Vector, QVector] = {}
    for vector in sorted(vectors, key=lambda vector: vector.counts[1], reverse=True):
        kept.setdefault(tuple(round(x, 8) for x in (vector.counts[0], *vector.counts[2:])), vector)
    return [
        vector
        for row, vector in kept.items()
        if not any(other != row and all(map(ge, other, row)) for other in kept)
    ]
