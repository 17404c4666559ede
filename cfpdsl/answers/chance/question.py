"""What the answers of one result for a random environment have in common."""

from __future__ import annotations

from dataclasses import dataclass, field

from cfpdsl.answers.question import Question
from cfpdsl.learn.cmdp.product import Arena
from cfpdsl.model.estimator import Evidence


@dataclass(frozen=True, eq=False, kw_only=True)
class ChanceQuestion(Question):
    """Its `reference` is a typical run. Only a live one has a `table`, which holds no edges."""

    arena: Arena = field(repr=False)
    evidence: Evidence
    min_probability: float | None = None
    assumed_horizon: bool = False
    """Whether neither the user nor the environment set the horizon."""

    def named(self, target: int) -> tuple[str, ...]:
        return tuple(name for i, name in enumerate(self.names) if target >> i & 1)
