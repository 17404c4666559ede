"""Directs a sampler to the moves that need more tries: by snapshots, or else on foot."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.model.sampler import Sampler, Weighted
from cfpdsl.model.table import GOES_ON, UNKNOWN

_DISCOUNT, _FORESIGHT = 0.97, 300


class Source(Protocol):
    """Where probabilities come from: a sampler's counts, or a declared model."""

    def outcomes(self, pair: int) -> Weighted: ...
    def missing(self, pair: int) -> bool: ...


def within(
    sampler: Sampler,
    source: Source,
    horizon: int,
    prepare: Callable[[int], None] = lambda pair: None,
) -> Iterator[tuple[int, Weighted]]:
    """Each pair that a run may take within the horizon, nearest first, and its outcomes."""
    depths, states = {0: 0}, [0]
    for state in states:
        depth = depths[state] + 1
        for pair in sampler.pairs(state):
            prepare(pair)
            outcomes = source.outcomes(pair)
            yield pair, outcomes
            for _, (after, _, _, end) in outcomes:
                if after not in depths and after != UNKNOWN and end == GOES_ON and depth < horizon:
                    depths[after] = depth
                    states.append(after)


def gather(sampler: Sampler, source: Source, horizon: int, quota: float, meter: Meter) -> None:
    """Try each pair `quota` times in all, and until none of its outcomes is missing.

    Only the meter ends this where some state is all but out of reach.
    """
    tries = sampler.tries

    def wanted(pair: int) -> bool:
        return tries[pair] < quota or source.missing(pair)

    def fill(pair: int) -> None:
        state, move = divmod(pair, sampler.table.width)
        while wanted(pair):
            if sampler.steps >= meter.due:
                meter.check()
            sampler.restore(state, sampler.saved[state])
            sampler.draw(move)

    sampler.restart()
    if not sampler.saved:
        _walk(sampler, source, horizon, wanted, meter)
        return
    for _ in within(sampler, source, horizon, fill):
        pass


def _walk(
    sampler: Sampler, source: Source, horizon: int, wanted: Callable[[int], bool], meter: Meter
) -> None:
    """Play episodes that head for the least tried of the wanted pairs."""
    width, tries = sampler.table.width, sampler.tries

    def urge(pair: int) -> float:
        return wanted(pair) / (1 + tries[pair])

    while True:
        known = dict(within(sampler, source, horizon))
        urges = np.zeros(len(sampler.table) * width)
        urges[list(known)] = list(map(urge, known))
        if not urges.any():
            return
        ahead = _prospects(known, urges, width, horizon)
        until = sampler.steps + max(100, sum(map(len, known.values())))
        while sampler.steps < until:
            if sampler.steps >= meter.due:
                meter.check()
            if sampler.over or sampler.time >= horizon:
                sampler.restart()
            pairs = sampler.pairs(sampler.state)
            worth = [urge(pair) + (ahead[pair] if pair < len(ahead) else 0) for pair in pairs]
            if max(worth) > 0 or not sampler.time:
                sampler.draw(pairs[worth.index(max(worth))] % width)
            else:
                sampler.over = True


def _prospects(
    known: dict[int, Weighted], urges: np.ndarray, width: int, horizon: int
) -> list[float]:
    """For each pair, the discounted urge of the best pair that it can lead to."""
    rows = [
        (pair, chance, after)
        for pair, outcomes in known.items()
        for chance, (after, _, _, end) in outcomes
        if end == GOES_ON and after != UNKNOWN
    ]
    pairs, chances, afters = np.array(rows).reshape(-1, 3).T
    pairs, afters = pairs.astype(int), afters.astype(int)
    ahead: Any = np.zeros(len(urges))
    for _ in range(min(horizon, len(urges) // width, _FORESIGHT)):
        values = np.maximum(urges, ahead).reshape(-1, width).max(axis=1)
        ahead = _DISCOUNT * np.bincount(pairs, chances * values[afters], len(urges))
    return ahead.tolist()  # type: ignore[no-any-return]
