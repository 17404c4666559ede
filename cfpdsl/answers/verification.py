"""What `verify` finds: how often the policy, as it is, satisfies each preference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.core.episode import Episode
from cfpdsl.rm import RewardMachine


@dataclass(frozen=True, repr=False)
class Verification:
    """True if each preference holds always, or else with at least `min_probability`.

    If the figures are sampled, "always" means in every episode, and it is the low end of the
    confidence interval that must reach `min_probability`.
    """

    reference: Answer
    runs: tuple[Episode, ...]
    """For each preference, a real episode that breaks it, or else the one that came closest."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.reference.problem.task.names

    @property
    def min_probability(self) -> float | None:
        return self.reference.problem.task.min_probability

    @property
    def episodes(self) -> int:
        return self.reference.evaluation.episodes

    @property
    def exact(self) -> bool:
        """Whether the figures are exact, and not estimates."""
        return self.reference.evaluation.bounds is None

    @property
    def probabilities(self) -> tuple[float, ...]:
        return self.reference.probabilities

    @property
    def intervals(self) -> tuple[tuple[float, float], ...]:
        """For each preference, the exact 95% interval of its probability."""
        return self.reference.intervals["probabilities"]  # type: ignore[no-any-return]

    @property
    def satisfied(self) -> tuple[bool | None, ...]:
        least = self.min_probability or 1
        lows = [low for low, _ in self.intervals] if least < 1 else self.probabilities
        return tuple(
            None if pref.kind == "numeric" else low >= least - 1e-12
            for pref, low in zip(self.reference.problem.task.prefs, lows)
        )

    @cached_property
    def fails_at(self) -> tuple[int | None, ...]:
        """For each preference that its episode in `runs` breaks, the steps after which it does."""
        events = self._each(self.reference.problem.monitor.events)
        return tuple(next((step for step, met in some or () if not met), None) for some in events)

    @property
    def seeds(self) -> tuple[int | None, ...]:
        """For each broken preference, a seed whose own episode breaks it, if one was seen."""
        return tuple(
            run.seed if at is not None and run.noise is None else None
            for run, at in zip(self.runs, self.fails_at)
        )

    @cached_property
    def margins(self) -> tuple[Any, ...]:
        """For each formula that compares numbers, its margin on its episode in `runs`."""
        return self._each(self.reference.problem.monitor.margin)

    def _each(self, read: Any) -> tuple[Any, ...]:
        pairs = zip(self.runs, self.reference.problem.task.prefs)
        return tuple(read(run, p) if isinstance(p, RewardMachine) else None for run, p in pairs)

    def __bool__(self) -> bool:
        return False not in self.satisfied

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON."""
        from cfpdsl.answers.diff import margin_data

        return {
            "holds": bool(self),
            "exact": self.exact,
            "question": self.reference.problem.question,
            "episodes": self.episodes,
            "min_probability": self.min_probability,
            "steps": self.reference.steps,
            "ends": self.reference.run.end,
            "preferences": [
                {
                    "name": self.names[i],
                    "satisfied": self.satisfied[i],
                    "probability": self.probabilities[i],
                    "interval": None if self.exact else list(self.intervals[i]),
                    "seed": self.seeds[i],
                    "fails_at": at,
                    "state": None if at is None else self.runs[i].words[at],
                    "margin": margin_data(self.margins[i]),
                }
                for i, at in enumerate(self.fails_at)
            ],
        }

    def __repr__(self) -> str:
        from cfpdsl.show.summaries import verification_text

        return verification_text(self)
