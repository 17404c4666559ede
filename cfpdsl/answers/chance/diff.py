"""How one policy for a random environment differs from another."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfpdsl.answers.chance.answer import ChanceAnswer
from cfpdsl.answers.diff import Change, Deviation, Diff, Standing, plain_data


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


class ChanceDiff(Diff):
    """`states` and `changes` compare the policies. The other fields are of their typical runs."""

    answer: ChanceAnswer
    other: ChanceAnswer

    @property
    def against_reference(self) -> bool:
        return self.other.strategy.follows

    @cached_property
    def states(self) -> tuple[Difference, ...]:
        """Where the policies differ, by expected visits. Where the other never goes, it is taken
        to follow the reference.
        """
        mdp, names = self.answer.question.arena.mdp, self.answer.question.actions.names
        flow = self.answer.claim.flow.reshape(-1, mdp.width)
        visited = np.flatnonzero(flow.any(axis=1))
        found = []
        for state, theirs in zip(visited.tolist(), self._other_shares(visited)):
            excess = flow[state] / flow[state].sum() - theirs
            for move in np.flatnonzero(excess * flow[state].sum() > 1e-12):
                share = float(excess[move])
                where = mdp.words[state], mdp.observations[state]
                visits = share * float(flow[state].sum())
                found.append(Difference(*where, names[excess.argmin()], names[move], visits, share))
        return tuple(sorted(found, key=lambda difference: -difference.visits))

    def _other_shares(self, states: Any) -> Any:
        """For each of the answer's states, how the other's visits divide among the moves."""
        ours, theirs = self.answer.question.arena.mdp, self.other.question.arena.mdp
        shares = np.zeros((len(states), ours.width))
        shares[np.arange(len(states)), ours.policy[states]] = 1
        if self.answer.question.actions.plain != self.other.question.actions.plain:
            return shares
        numbers = {words: state for state, words in enumerate(theirs.words)}
        flow = self.other.claim.flow.reshape(-1, theirs.width)
        for row, state in enumerate(states.tolist()):
            same = state if ours is theirs else numbers.get(ours.words[state])
            if same is not None and flow[same].any():
                shares[row] = flow[same] / flow[same].sum()
        return shares

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        return _deviations(self.answer)

    @cached_property
    def other_deviations(self) -> tuple[Deviation, ...]:
        return _deviations(self.other)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """The answer's preferences. A score is a probability, and `satisfied` marks a target."""
        question, sides = self.answer.question, (self.answer, self.other)
        standings = [
            {
                subject: Standing(aim, probability, None)
                for subject, aim, probability in zip(a.question.subjects, a.target, a.probabilities)
            }
            for a in sides
        ]
        return tuple(
            Change(name, "formula", standings[0][subject], standings[1].get(subject))
            for name, subject in zip(question.names, question.subjects)
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON."""
        states = [
            {name: value for name, value in vars(difference).items() if name != "observation"}
            for difference in self.states
        ]
        data: dict[str, Any] = super().to_dict() | {"states": states}
        for side in ("answer", "other"):
            for name in ("target", "probability", "probabilities", "intervals"):
                data[side][name] = plain_data(getattr(getattr(self, side), name))
        return data

    def to_markdown(self) -> str:
        from cfpdsl.show.chance.diff import diff_markdown

        return diff_markdown(self)

    def _repr_html_(self) -> str:
        from cfpdsl.show.chance.diff import diff_html

        return diff_html(self)

    def __repr__(self) -> str:
        from cfpdsl.show.chance.diff import diff_text

        return diff_text(self)


def _deviations(answer: ChanceAnswer) -> tuple[Deviation, ...]:
    run, names = answer.run, answer.question.actions.names
    return tuple(
        Deviation(i, run.words[i], names[run.advised[i]], names[run.moves[i]], None, (), None)
        for i in run.deviating
    )
