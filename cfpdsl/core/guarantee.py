"""What is proven of a result, and why no more, as data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Reason = Literal[
    "states",  # these four: that limit of the budget ran out
    "steps",
    "seconds",
    "memory",
    "interrupt",
    "max_deviations",
    "incomplete",  # the model is not whole
    "ties",  # every answer is minimal, but a shorter run with as many deviations may exist
    "converged",  # a search no longer improved
    "online",  # the answers were learnt from `amount` steps of ε-greedy play
    "estimated",  # the model is estimated from `amount` steps
    "sampled",  # there is no model, and the figures come from episodes
    "targets",  # only `amount` subsets of the preferences were solved
    "untested",  # the budget was too small to test the declared model
    "unreached",  # real steps never reached some of the declared model's states
    "recorded",  # a saved file has the reason only as `text`
]
Assumption = Literal["determinism", "policy", "markov", "current"]


class Stop(NamedTuple):
    """Why a solver's answers may not be the best."""

    reason: Reason
    amount: int | float | None = None
    text: str = ""


INTERRUPTED = Stop("interrupt")


class Doubt(NamedTuple):
    """An assumption that was neither refuted nor discharged.

    - "determinism": a random generator advanced. `deterministic=True` vouches for it.
    - "policy": under noise, the reference drew random numbers. Its greedy form would not.
    - "markov": the attributes in `subjects` vary within a state. `state=` vouches for the key.
    - "current": a saved model may be out of date. `recheck=` settles it.
    """

    assumption: Assumption
    subjects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Guarantee:
    exact_up_to: int | None = None
    """The front is right up to this many deviations: -1 for none of it, and None for all."""
    stop: Stop | None = None
    doubts: tuple[Doubt, ...] = ()
    source: str | None = None
    """For a stochastic environment, the name of the declared model that the figures come from."""
    steps: int = 0
    """The real steps that bear out that model."""
    rejected: str | None = None
    """What was seen that contradicts the environment's own model."""
    unpruned: bool = False
    """Whether a search ended before it had tried to drop each deviation of each answer."""

    @property
    def exact(self) -> bool:
        return self.exact_up_to is None

    def doubting(self, *doubts: Doubt, known: int) -> Guarantee:
        """The guarantee that is left under these doubts, of which `known` deviations are free."""
        if not doubts:
            return self
        up_to = known if self.exact_up_to is None else min(known, self.exact_up_to)
        return replace(self, exact_up_to=up_to, doubts=(*self.doubts, *doubts))
