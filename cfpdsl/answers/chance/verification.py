"""What `verify` finds in a random environment: how likely the policy is to satisfy each one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.chance.answer import ChanceAnswer
from cfpdsl.answers.verification import Verification
from cfpdsl.core.episode import Run


@dataclass(frozen=True, repr=False)
class ChanceVerification(Verification):
    """True if each preference holds always, or else with at least `min_probability`.

    If the figures are sampled, "always" means in every rollout, and it is the low end of the
    confidence interval that must reach `min_probability`.
    """

    reference: ChanceAnswer
    runs: tuple[Run, ...]
    """For each preference, a real run that breaks it, if one was seen."""
    min_probability: float | None = None

    @property
    def probabilities(self) -> tuple[float, ...]:
        return self.reference.probabilities

    @property
    def exact(self) -> bool:
        return self.reference.proven

    @property
    def satisfied(self) -> tuple[bool, ...]:
        least, bounds = self.min_probability or 1, self.reference.claim.bounds
        chances = bounds[0].probabilities if bounds and least < 1 else self.probabilities
        return tuple(chance >= least - 1e-12 for chance in chances)

    @property
    def fails_at(self) -> tuple[int | None, ...]:
        """For each preference, the steps after which its run in `runs` has lost it."""
        question = self.reference.question
        return tuple(
            Verification(Answer(question, run)).fails_at[i] for i, run in enumerate(self.runs)
        )

    def to_dict(self) -> dict[str, Any]:
        intervals = (self.reference.intervals or {}).get("probabilities")
        return {
            "holds": bool(self),
            "exact": self.exact,
            "min_probability": self.min_probability,
            "steps": self.reference.steps,
            "preferences": [
                {
                    "name": self.names[i],
                    "satisfied": self.satisfied[i],
                    "probability": self.probabilities[i],
                    "interval": intervals and list(intervals[i]),
                    "fails_at": at,
                    "state": None if at is None else self.runs[i].words[at],
                }
                for i, at in enumerate(self.fails_at)
            ],
        }

    def __repr__(self) -> str:
        from cfpdsl.show.chance.table import verification_text

        return verification_text(self)
