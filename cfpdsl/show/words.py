"""Figures and phrases that results of every kind say alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cfpdsl.errors import listing

SHOWN_CONFLICTS = 3
STRONG_NEXT = (
    "only because X is false at the last step. If the end of the episode may excuse it, write WX"
)


def amount(reward: object) -> str:
    """A reward or a return, which may be a vector."""
    parts = [f"{part + 0:.6g}" for part in np.ravel(np.asarray(reward, float)).tolist()]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def percent(probability: float) -> str:
    """A probability, never rounded to certainty."""
    if probability < 0.0005 or probability >= 0.9995:
        sure = min(probability, 1 - probability) < 1e-12
        return [["<0.1%", "0%"], [">99.9%", "100%"]][probability > 0.5][sure]
    return f"{probability:.1%}"


def them_and_met(names: Sequence[str]) -> tuple[str, str]:
    """The subject and the verb of a sentence about a conflict. With no names it is the task's."""
    if not names:
        return "The task", "finished"
    return listing(names), "met together" if len(names) > 1 else "met"
