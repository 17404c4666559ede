"""Where two runs part and rejoin."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from cfpdsl.core.actions import Actions
from cfpdsl.core.episode import Episode
from cfpdsl.core.values import identity


@dataclass(frozen=True)
class Stretch:
    """Steps of two runs. Together, they take the same actions in the same states."""

    together: bool
    steps: range
    other_steps: range
    rejoins: bool = False
    """Whether runs that are apart are in the same state again after these steps."""


def stretches(run: Episode, other: Episode, actions: Actions) -> tuple[Stretch, ...]:
    """The runs, cut where they part and where they rejoin, which is as early as they can."""
    ours, theirs = _steps(run, actions), _steps(other, actions)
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


def same_start(run: Episode, other: Episode) -> bool:
    return next(_states(run)) == next(_states(other))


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


def _steps(run: Episode, actions: Actions) -> list[Hashable]:
    """The run's states with the actions taken there, which is none in the last."""
    return list(zip(_states(run), [*map(actions.key, run.actions), None]))


def _states(run: Episode) -> Iterator[Hashable]:
    """States go by all that they show."""
    return zip(map(identity, run.observations), run.words)
