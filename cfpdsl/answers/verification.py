"""What `verify` finds: each preference's verdict on the policy's own run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.verdicts import breaks_at
from cfpdsl.rm import RewardMachine


@dataclass(frozen=True, repr=False)
class Verification:
    """True if the policy breaks no preference."""

    reference: Answer

    @property
    def names(self) -> tuple[str, ...]:
        return self.reference.question.names

    @property
    def satisfied(self) -> tuple[bool | None, ...]:
        return self.reference.satisfied

    @property
    def fails_at(self) -> tuple[int | None, ...]:
        """For each broken preference, the number of steps after which it is lost."""
        return tuple(
            breaks_at(pref, self.reference.trace)
            if met is False and isinstance(pref, RewardMachine)
            else None
            for pref, met in zip(self.reference.question.task.prefs, self.satisfied)
        )

    def __bool__(self) -> bool:
        return False not in self.satisfied

    def to_dict(self) -> dict[str, Any]:
        run = self.reference.run
        rows = zip(self.names, self.satisfied, self.fails_at)
        return {
            "holds": bool(self),
            "steps": len(run),
            "ends": run.end,
            "preferences": [
                {
                    "name": name,
                    "satisfied": met,
                    "fails_at": at,
                    "state": None if at is None else run.words[at],
                }
                for name, met, at in rows
            ],
        }

    def __repr__(self) -> str:
        from cfpdsl.show.summaries import verification_text

        return verification_text(self)
