"""Directs a sampler to the pairs that need more tries: by snapshots, or else by whole episodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.model.sampler import Distribution, Sampler
from cfpdsl.model.table import GOES_ON, UNKNOWN

_DISCOUNT, _FORESIGHT = 0.97, 300


class Distributions(Protocol):
    """Where probabilities come from: a sampler's counts, or a declared model."""

    def distribution(self, pair: int) -> Distribution: ...
    def missing(self, pair: int) -> bool: ...


def within(
    sampler: Sampler,
    source: Distributions,
    horizon: int,
    prepare: Callable[[int], None] = lambda pair: None,
) -> Iterator[tuple[int, Distribution]]:
    """Each pair that a run may take within the horizon, nearest first, and its distribution."""
    depths = dict.fromkeys(sampler.starts.values(), 0)
    for state in (states := list(depths)):
        depth = depths[state] + 1
        for pair in sampler.pairs(state):
            prepare(pair)
            distribution = source.distribution(pair)
            yield pair, distribution
            for _, (after, _, _, end) in distribution:
                if after not in depths and after != UNKNOWN and end == GOES_ON and depth < horizon:
                    depths[after] = depth
                    states.append(after)


def gather(
    sampler: Sampler, source: Distributions, horizon: int, quota: float, meter: Meter
) -> None:
    """Try each pair `quota` times in all, and until none of its transitions is missing.

    Only the meter ends this where some state is all but out of reach.
    """
    tries, simulator = sampler.tries, sampler.simulator

    def wanted(pair: int) -> bool:
        return tries[pair] < quota or source.missing(pair)

    def fill(pair: int) -> None:
        state, index = divmod(pair, sampler.table.width)
        while wanted(pair):
            if simulator.steps >= meter.due:
                meter.check()
            sampler.jump(state)
            sampler.draw(index)

    sampler.restart()
    if not sampler.saved:
        _play(sampler, source, horizon, wanted, meter)
        return
    for _ in within(sampler, source, horizon, fill):
        pass


def _play(
    sampler: Sampler,
    source: Distributions,
    horizon: int,
    wanted: Callable[[int], bool],
    meter: Meter,
) -> None:
    """Play episodes that head for the least tried of the wanted pairs."""
    width, tries, simulator = sampler.table.width, sampler.tries, sampler.simulator

    def bonus(pair: int) -> float:
        return wanted(pair) / (1 + tries[pair])

    while True:
        known = dict(within(sampler, source, horizon))
        bonuses = np.zeros(len(sampler.table) * width)
        bonuses[list(known)] = list(map(bonus, known))
        if not bonuses.any():
            return
        prospects = _prospects(known, bonuses, width, horizon)
        until = simulator.steps + max(100, sum(map(len, known.values())))
        while simulator.steps < until:
            if simulator.steps >= meter.due:
                meter.check()
            if sampler.over or simulator.time >= horizon:
                sampler.restart()
            pairs = sampler.pairs(sampler.state)
            ahead = prospects[min(horizon - simulator.time, len(prospects)) - 1]
            # An untried pair comes first, or there would always be a better one further on.
            worth = [
                bonus(p) + (1 if not tries[p] else ahead[p] if p < len(ahead) else 0) for p in pairs
            ]
            if max(worth) > 0 or not simulator.time:
                sampler.draw(pairs[worth.index(max(worth))] % width)
            else:
                sampler.over = True


def _prospects(
    known: dict[int, Distribution], bonuses: np.ndarray, width: int, horizon: int
) -> list[Any]:
    """By the steps left after it, the discounted bonus of the best pair that each can lead to."""
    rows = [
        (pair, p, after)
        for pair, distribution in known.items()
        for p, (after, _, _, end) in distribution
        if end == GOES_ON and after != UNKNOWN
    ]
    pairs, probabilities, afters = np.array(rows).reshape(-1, 3).T
    pairs, afters = pairs.astype(int), afters.astype(int)
    ahead: Any = np.zeros(len(bonuses))
    prospects = [ahead.data]
    for _ in range(min(horizon - 1, len(bonuses) // width, _FORESIGHT)):
        values = np.maximum(bonuses, ahead).reshape(-1, width).max(axis=1)
        ahead = _DISCOUNT * np.bincount(pairs, probabilities * values[afters], len(bonuses))
        prospects.append(ahead.data)
    return prospects
