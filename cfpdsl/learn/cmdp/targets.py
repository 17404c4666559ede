"""Which subsets of the preferences are worth solving, and the undominated answers among them."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfpdsl.learn.cmdp.product import Arena, Product
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.cmdp.tradeoff import PRECISION, Mixture, Tradeoff

SLACK = 0.01
"""By default, an answer gives up this much of the best probability to save deviations."""
MAX_TARGETS = 1024
TINY = 1e-9


@dataclass(frozen=True)
class Figures:
    """A policy's probabilities, and its means over episodes."""

    probability: float
    """Of finishing with the target and the required formulas satisfied."""
    probabilities: tuple[float, ...]
    finishes: float
    deviations: float
    steps: float
    total_reward: float


@dataclass(frozen=True)
class Solution:
    target: int
    strategy: Strategy
    """Its plans attend to a part of the target. The rest comes with that for free."""
    figures: Figures
    flow: Any
    """By the model's pair: how often it is taken, on average."""
    best: float
    baseline: float
    """The reference's probability for the target."""


@dataclass
class Solutions:
    found: list[Solution] = field(default_factory=list)
    beyond: list[tuple[int, float]] = field(default_factory=list)
    """The minimal targets that are too unlikely for an answer, each with its best probability."""
    stopped: str | None = None
    solves: int = 0


def measure(product: Product, mixture: Mixture) -> tuple[Figures, Any, int]:
    """A mixture's figures, its flow, and the preferences that hold whenever it meets its target."""
    count = len(product.arena.task.prefs)
    holds, spoils, sums = np.zeros(count), np.zeros(count), np.zeros(5)
    flows = []
    for share, point in mixture:
        held, spoilt, finishes, flow = product.watch(product.solve(point.price)[1], range(count))
        totals = point.probability, finishes, point.deviations, flow.sum(), flow @ product.pays
        holds += share * held
        spoils += spoilt
        sums += share * np.array(totals)
        flows.append(share * flow)
    probability, *others = sums.tolist()
    free = sum(1 << pref for pref in range(count) if spoils[pref] <= TINY * probability)
    return Figures(probability, tuple(holds.clip(0, 1).tolist()), *others), sum(flows), free


def solve_reference(arena: Arena) -> Solution:
    """The reference, as an answer for the empty target."""
    tradeoff = Tradeoff(Product(arena, 0))
    own, mixture = tradeoff.reference, ((1.0, tradeoff.reference),)
    figures, flow, _ = measure(tradeoff.product, mixture)
    strategy = Strategy(arena, 0, mixture)
    return Solution(0, strategy, figures, flow, tradeoff.best.probability, own.probability)


def solve_targets(arena: Arena, least: float | None, seconds: float | None) -> Solutions:
    """Grow targets from the empty one, a preference at a time.

    A target that is too unlikely rules out its supersets. And where some preferences hold anyway,
    under both a target's answer and its likeliest plan, adding them changes neither.
    """
    count, began = len(arena.task.prefs), time.monotonic()
    result, waiting, queued = Solutions(), deque([0]), {0}
    while waiting:
        target = waiting.popleft()
        if any(part & ~target == 0 for part, _ in result.beyond) or any(
            known.strategy.solved & ~target == 0 == target & ~known.target for known in result.found
        ):
            continue
        if result.solves == MAX_TARGETS:
            result.stopped = f"only {MAX_TARGETS:,} subsets of the preferences are solved"
        elif result.solves and seconds and time.monotonic() - began > seconds:
            result.stopped = f"Budget(seconds={seconds:g}) ran out before every subset was solved"
        if result.stopped:
            break
        result.solves += 1
        tradeoff = Tradeoff(Product(arena, target))
        best = tradeoff.best.probability
        if best <= SLACK if least is None else best < least * (1 - TINY):
            result.beyond.append((target, best))
            continue
        solution = _solve(tradeoff, target, best - SLACK if least is None else least)
        result.found.append(solution)
        wider = [target | 1 << pref for pref in range(count) if not solution.target >> pref & 1]
        waiting += [grown for grown in wider if grown not in queued]
        queued.update(wider)
    result.found = _undominated(result.found)
    return result


def _solve(tradeoff: Tradeoff, target: int, bound: float) -> Solution:
    product, best = tradeoff.product, tradeoff.best
    mixture = tradeoff.cheapest(bound)
    figures, flow, free = measure(product, mixture)
    plans = [product.solve(point.price)[1] for _, point in mixture]
    strategy = Strategy(product.arena, target, mixture, plans)
    free = _still_free(product, best.price, free & ~target)
    # The reference may break what the answer gets for free.
    broken = free & ~_still_free(product, 0, free)
    own = Tradeoff(Product(product.arena, target | broken)) if broken else tradeoff
    baseline = own.reference.probability
    return Solution(target | free, strategy, figures, flow, best.probability, baseline)


def _still_free(product: Product, price: float, free: int) -> int:
    """Those of the preferences that hold whenever the plan at this price meets its target."""
    prefs = [pref for pref in range(free.bit_length()) if free >> pref & 1]
    spoils = product.watch(product.solve(price)[1], prefs).spoils if prefs else ()
    return sum(1 << pref for pref, spoilt in zip(prefs, spoils) if spoilt <= TINY)


def covers(ours: Figures, theirs: Figures) -> bool:
    """Whether the first is as likely as the second, with no more deviations."""
    slack = 2 * PRECISION * max(1, theirs.deviations)
    likely = ours.probability >= theirs.probability * (1 - TINY)
    return likely and ours.deviations <= theirs.deviations + slack


def _undominated(found: list[Solution]) -> list[Solution]:
    kept: list[Solution] = []
    for solution in sorted(found, key=lambda s: -s.target.bit_count()):
        if not any(
            solution.target & ~other.target == 0 and covers(other.figures, solution.figures)
            for other in kept
        ):
            kept.append(solution)
    return kept
