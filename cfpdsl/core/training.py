"""What the online learner keeps of its training."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Training:
    """`result.training` after `Online`. `dataclasses.asdict` of it is fit for JSON."""

    steps: int
    """The steps taken in the environment while learning."""
    episodes: int
    settled: int
    """The step after which the answers' scores, deviations and steps no longer changed."""
    vectors: tuple[dict[str, float], ...]
    """The undominated value vectors at the start, by objective: "policy", then each preference."""
    reference_point: dict[str, float]
    """Where hypervolumes are measured from: below all that the machines can pay."""
    curve: tuple[tuple[int, float], ...] = field(repr=False)
    """(step, hypervolume of the vectors at the start). It holds level between its points."""
