"""Learns a random environment: from a declared model if that holds up, and else from samples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cfpdsl.core.budget import Budget, Meter
from cfpdsl.errors import Error
from cfpdsl.model.declared import Declared, Disagreement, check_form, declared
from cfpdsl.model.gather import Source, gather, within
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.sampler import Sampler, endless
from cfpdsl.model.table import UNKNOWN, Table
from cfpdsl.sim.simulator import World

SAMPLES = 100_000
"""The steps that estimate a model, unless `Budget(steps=)` is given: then half of what is left."""
_ENOUGH_TRIES = 4096  # of each move, by default
_CHECKS, _STOCK_CHECKS = 40_000, 2_000  # the steps that test a declared model
_RARE_CHECKS = 500  # more of them, with loaded dice
_FIRST_EPISODES, _RETESTS = 5, 4


@dataclass(frozen=True)
class Evidence:
    """What a model rests on."""

    source: str | None
    """The name of the declared model, or None if it was estimated."""
    steps: int
    doubt: str | None = None
    """Why figures that are computed from it would not be exact."""
    rejected: str | None = None
    """Why the environment's own model was not used."""


class Survey:
    """Call it inside `with world:`."""

    def __init__(self, world: World, budget: Budget, given: Any = None) -> None:
        check_form(given)
        self.world, self.budget, self.given = world, budget, given
        self.sampler = Sampler(world)
        self.declared: Declared | None = declared(self.sampler, given)
        self.known: tuple[int, Mdp, Evidence] | None = None
        """The model so far, and the horizon up to which it is whole."""
        self._rejected: str | None = None
        self._began = 0

    def begin(self) -> None:
        """Start a question, with the whole budget of steps."""
        self._began = self.sampler.steps

    @property
    def left(self) -> float:
        """The steps that the question may still take."""
        return (self.budget.steps or math.inf) - (self.sampler.steps - self._began)

    def learn(self, horizon: int) -> tuple[Mdp, Evidence]:
        """A model of all that is within the horizon."""
        while self.known is None or self.known[0] < horizon:
            with self.doubting():
                steps = max(self.left // 2, 1) if self.budget.steps else SAMPLES
                self.known = horizon, *self._learn(horizon, steps)
        return self.known[1:]

    def resume(self, table: Table, known: tuple[int, Mdp, Evidence], limit: int | None) -> bool:
        """Go on from a model that was estimated earlier, unless it had another start."""
        sampler, (_, mdp, evidence) = Sampler(self.world, table), known
        if sampler.restart() != 0:
            return False
        sampler.words, sampler.cells = dict(enumerate(mdp.words)), dict(enumerate(mdp.cells or ()))
        sampler.limit = limit
        self.sampler, self.declared, self.known = sampler, None, known
        self._rejected = evidence.rejected
        return True

    def retest(self, horizon: int) -> None:
        """Test the declared model on all steps so far, and take more where the counts are odd."""
        sampler, model = self.sampler, self.declared
        if model is None:
            return
        meter = Meter(self.budget, sampler)
        with meter.spending():
            for _ in range(_RETESTS):
                if not (odd := model.test()) or model.stock:
                    return
                model.quotas = {pair: 3 * sampler.tries[pair] for pair in odd}
                with meter.at_most(min(SAMPLES, self.left), self._seconds / _RETESTS):
                    gather(sampler, model, horizon, 0, meter)
                model.quotas = {}
        model.test()

    @property
    def _seconds(self) -> float:
        """The most that one stage of sampling takes."""
        return (self.budget.seconds or math.inf) / 3

    @contextmanager
    def doubting(self) -> Iterator[None]:
        """Leave the block if its steps contradict the declared model, and forget that model."""
        try:
            yield
        except Disagreement as why:
            if self.given is not None:
                raise Error(
                    f"The environment disagrees with `model=`: {why}. Its states are the "
                    "observations, or the values of `state=`. Without it, the model is estimated."
                ) from why
            self._rejected = f"env.unwrapped.P is not used: {why}."
            self.declared = self.sampler.watch = self.known = None

    def _learn(self, horizon: int, steps: float) -> tuple[Mdp, Evidence]:
        sampler, model, budget = self.sampler, self.declared, self.budget
        meter = Meter(budget, sampler)
        tested, last = False, sampler.steps + steps
        with meter.spending():
            with meter.at_most(steps):
                self._follow(horizon, meter)
            steps = last - sampler.steps
            if model:
                tested = self._confirm(model, horizon, steps, meter)
            elif not sampler.following:
                self._estimate(horizon, steps, meter)
        source: Source = model or sampler
        outcomes = dict(within(sampler, source, horizon))
        mdp = sampler.mdp(outcomes)
        doubt: str | None = f"the model is estimated from {sampler.steps:,} steps"
        if sampler.following:
            doubt = "there is no model to compute with"
        if model:
            model.test()
            doubt = meter.stopped or (None if tested else "the budget is too small to test it")
            if (mdp.next == UNKNOWN).any():
                doubt = "real steps never reached some of its states, which count as failures"
            doubt = doubt and f"the model is {model.title}, but {doubt}"
        return mdp, Evidence(model.title if model else None, sampler.steps, doubt, self._rejected)

    def _follow(self, horizon: int, meter: Meter) -> None:
        """A few episodes of the reference, which meet a hidden time limit if there is one."""
        sampler = self.sampler
        for _ in range(_FIRST_EPISODES):
            sampler.restart()
            while not sampler.over and sampler.time < horizon:
                if sampler.steps >= meter.due:
                    meter.check()
                sampler.draw(sampler.table.policy[sampler.state])

    def _confirm(self, model: Declared, horizon: int, steps: float, meter: Meter) -> bool:
        """Visit the model's states and test it. False if the budget cut the test short."""
        sampler, began = self.sampler, self.sampler.steps
        checks = _STOCK_CHECKS if model.stock else _CHECKS
        jumps, rare = sampler.saved and not self.budget.steps, min(_RARE_CHECKS, steps // 10)
        steps -= rare
        with meter.at_most(math.inf if jumps else steps, math.inf):
            gather(sampler, model, horizon, 1, meter)
        if (left := min(checks, steps) - (sampler.steps - began)) > 0:
            self._spread(model, horizon, left, math.inf, meter)
        model.patience *= 2
        with sampler.loaded():
            self._spread(model, horizon, rare, math.inf, meter)
        return sampler.steps - began >= checks

    def _estimate(self, horizon: int, steps: float, meter: Meter) -> None:
        sampler, most = self.sampler, math.inf if self.budget.steps else _ENOUGH_TRIES
        for share in (0.1, 0.9):
            states, began = len(sampler.table), sampler.steps
            self._spread(sampler, horizon, share * steps, most, meter)
            found, taken = len(sampler.table) - states, sampler.steps - began
            if taken > 2_000 and found > taken * (0.9 if share < 0.5 else 0.25):
                raise endless(f"{taken:,} steps found {found:,} new states")

    def _spread(
        self, source: Source, horizon: int, steps: float, most: float, meter: Meter
    ) -> None:
        """Spend the steps evenly over the pairs, until each has had `most` tries."""
        sampler, quota = self.sampler, 1
        with meter.at_most(steps, self._seconds):
            while quota <= most:
                # On foot, the walk itself heads for the least tried.
                gather(sampler, source, horizon, quota if sampler.saved else most, meter)
                quota += (quota + 3) // 4
