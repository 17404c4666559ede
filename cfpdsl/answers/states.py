"""The states in which two policies for a stochastic environment differ."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cfpdsl.core.evaluation import Visit
from cfpdsl.core.values import identity

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer


@dataclass(frozen=True)
class Difference:
    """A state in which the answer takes an action that the other takes less often, or never."""

    state: str
    observation: Any
    other_action: str
    action: str
    visits: float
    """The expected number of visits in which the two differ so."""
    share: float
    """Of all the answer's visits to the state. A policy may depend on the time and the history."""


def differences(answer: Answer, other: Answer) -> tuple[Difference, ...]:
    """By expected visits. Where the other never goes, it is taken to follow the reference."""
    theirs, name, found = _by_state(other), answer.problem.actions.name, []
    for state, visits in _by_state(answer).items():
        first, total = visits[0], sum(visit.visits for visit in visits)
        ours = _shares(answer, visits)
        usual = _shares(other, theirs[state]) if state in theirs else {name(first.proposed): 1.0}
        excess = {action: ours.get(action, 0) - usual.get(action, 0) for action in ours | usual}
        instead = min(excess, key=excess.__getitem__)
        found += [
            Difference(first.state, first.observation, instead, action, share * total, share)
            for action, share in excess.items()
            if share * total > 1e-12
        ]
    return tuple(sorted(found, key=lambda difference: -difference.visits))


def _by_state(answer: Answer) -> dict[Any, list[Visit]]:
    states, key = defaultdict(list), answer.problem.actions.key
    for visit in answer.evaluation.occupancy:
        if visit.visits:
            states[visit.state, identity(visit.observation), key(visit.proposed)].append(visit)
    return states


def _shares(answer: Answer, visits: list[Visit]) -> dict[str, float]:
    shares, total = defaultdict[str, float](float), sum(visit.visits for visit in visits)
    for visit in visits:
        shares[answer.problem.actions.name(visit.action)] += visit.visits / total
    return shares
