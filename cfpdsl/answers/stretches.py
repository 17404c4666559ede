"""Where two runs part and rejoin."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cfpdsl.core.values import freeze
from cfpdsl.errors import Error

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer


@dataclass(frozen=True)
class Stretch:
    """Steps of two runs. Together, they take the same actions in the same states."""

    together: bool
    steps: range
    other_steps: range
    rejoins: bool = False
    """Whether runs that are apart are in the same state again after these steps."""


def stretches(answer: Answer, other: Answer) -> tuple[Stretch, ...]:
    """The runs, cut where they part and where they rejoin, which is as early as they can."""
    ours, theirs = _steps(answer, other)
    places: dict[Hashable, list[int]] = {}
    for j, step in enumerate(theirs):
        places.setdefault(step, []).append(j)
    n, m, i, j = len(ours) - 1, len(theirs) - 1, 0, 0
    found = []
    while i < n or j < m:
        same = 0
        while i + same < n and ours[i + same] == theirs[j + same]:
            same += 1
        meeting = (i + same, j + same) if same else _meeting(ours, places, i, j)
        a, b = meeting or (n, m)
        found.append(Stretch(bool(same), range(i, a), range(j, b), not same and bool(meeting)))
        i, j = a, b
    return tuple(found)


def same_start(answer: Answer, other: Answer) -> bool:
    ours, theirs = _states(answer, other, slice(1))
    return ours == theirs


def _meeting(
    ours: Sequence[Hashable], places: dict[Hashable, list[int]], i: int, j: int
) -> tuple[int, int] | None:
    """The equal steps from (i, j) on that leave the fewest steps apart."""
    best = None
    for a in range(i, len(ours)):
        if best and a + j >= sum(best):
            break
        later = places.get(ours[a], [])
        if (k := bisect_left(later, j)) < len(later) and (not best or a + later[k] < sum(best)):
            best = a, later[k]
    return best


def _steps(answer: Answer, other: Answer) -> list[list[Hashable]]:
    """Each run's states with the actions taken there, which is none in the last."""
    return [
        list(zip(states, [*map(side.question.actions.plain.__getitem__, side.run.moves), None]))
        for side, states in zip((answer, other), _states(answer, other, slice(None)))
    ]


def _states(answer: Answer, other: Answer, part: slice) -> list[Sequence[Hashable]]:
    """State numbers mean nothing outside their table, and they include a policy's memory.

    Where they can't be used, states go by all that they show.
    """
    runs, table = (answer.run, other.run), answer.question.table
    if table is None:
        numbered = answer.question is other.question
    else:
        memories = (table.memory[state] for run in runs for state in run.states[part])
        numbered = table is other.question.table and all(memory is None for memory in memories)
    if numbered:
        return [run.states[part] for run in runs]
    return [list(zip(map(_key, run.observations[part]), run.words)) for run in runs]


def _key(obs: object) -> Hashable:
    try:
        return freeze(obs)
    except Error:  # only `state=` could tell it from another
        return repr(obs)
