"""Learns a stochastic environment: from a declared model if that holds up, else from samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.guarantee import Guarantee, Stop
from cfpdsl.errors import Error, named
from cfpdsl.model.declared import DeclaredModel, Disagreement, check_form, declared
from cfpdsl.model.gather import Distributions, gather, within
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.sampler import Sampler, too_many
from cfpdsl.model.table import GOES_ON, TERMINATED, UNKNOWN, Table
from cfpdsl.sim.masks import MasksNeeded
from cfpdsl.sim.simulator import Simulator

SAMPLES = 100_000
"""The steps that estimate a model, unless `Budget(steps=)` is given: then half of what is left."""
_ENOUGH_TRIES = 4096  # of each pair, by default
_CHECKS, _STOCK_CHECKS = 40_000, 2_000  # the steps that test a declared model
_FIRST_EPISODES, _RETESTS = 5, 4
_NOVEL_STEPS = 300  # nearly all with a real number never seen before, which shows a continuum
_STAGES = (2_000, 0.95), (8_000, 0.75), (math.inf, 0.25)
"""Of estimation: the steps, and the share of them that may find a new state."""
_SHARE = 1 / 3  # of the time that is left, for one stage of sampling


class StochasticModel:
    """What is known of an environment from a seed's start. Use it inside `with simulator:`.

    `given` is the argument `model=`. With several seeds, it has all their starts.
    """

    def __init__(self, simulator: Simulator, seed: int | list[int], given: Any = None) -> None:
        check_form(given)
        if not len(simulator.actions):
            raise too_many("its actions can't be listed")
        self.simulator, self.given = simulator, given
        self.sampler = Sampler(simulator, seed if isinstance(seed, list) else [seed])
        self.declared = declared(self.sampler, given)
        """The declared model, until real steps contradict it."""
        self.mdp: Mdp | None = None
        self.horizon: int | None = None
        """The horizon within which `mdp` is whole."""
        self.guarantee = Guarantee(-1)
        """What holds of figures that are computed from `mdp`."""
        self.revisions = 0
        """How often `mdp` was made. Each time, it may rest on all episodes so far."""
        self._rejected: str | None = None

    def learn(self, horizon: int, meter: Meter, reference_only: bool = False) -> Mdp:
        """A model of all that is within the horizon: of every action, or of the reference's."""
        sampler = self.sampler
        if (self.horizon or 0) < horizon or sampler.reference_only > reference_only:
            self.mdp = None
        meter.status = lambda: f"sampling, {len(self.sampler.table):,} states"
        while self.mdp is None:
            self.sampler.reference_only = reference_only
            with self.testing():
                self._learn(horizon, meter)
        self.simulator.limit = self.sampler.limit or self.simulator.limit
        for terminated in (False, True):
            paid = self.mdp.reward[self.mdp.end == (TERMINATED if terminated else GOES_ON)]
            self.simulator.paid(float(np.fmax.reduce(paid, initial=-math.inf)), terminated)
        return self.mdp

    def resume(
        self, table: Table, mdp: Mdp, horizon: int, guarantee: Guarantee, limit: int | None
    ) -> bool:
        """Go on from a model that was estimated earlier, unless it had another start."""
        sampler = Sampler(self.simulator, self.sampler.seeds, table)
        sampler.words, sampler.cells = dict(enumerate(mdp.words)), dict(enumerate(mdp.cells or ()))
        try:
            sampler.restart()
        except Error:
            return False
        sampler.limit, self._rejected = limit, guarantee.rejected
        self.sampler, self.declared = sampler, None
        self.mdp, self.horizon, self.guarantee = mdp, horizon, guarantee
        return True

    def retest(self, horizon: int, meter: Meter) -> None:
        """Test the declared model on all steps so far, and take more where the counts are odd."""
        sampler, model = self.sampler, self.declared
        if model is None:
            return
        with meter.spending():
            for _ in range(_RETESTS):
                odd = model.test()
                if not odd or model.stock or meter.steps_left < 1:
                    return
                model.quotas = {pair: 3 * sampler.tries[pair] for pair in odd}
                seconds = _SHARE * meter.seconds_left
                with meter.at_most(min(SAMPLES, meter.steps_left - 1), seconds):
                    gather(sampler, model, horizon, 0, meter)
        model.quotas = {}
        model.test()

    @contextmanager
    def testing(self) -> Iterator[None]:
        """Leave the block if its steps contradict what the model rests on, and forget the model."""
        try:
            yield
        except MasksNeeded:
            self.sampler, self.mdp = Sampler(self.simulator, self.sampler.seeds), None
            self.declared = self.declared and declared(self.sampler, self.given)
        except Disagreement as why:
            if self.given is not None:
                raise Error(
                    f"The environment disagrees with `model=`: {why}. Its states are the "
                    f"observations, or the values of {named('state')}. Without it, the model is "
                    "estimated."
                ) from why
            self._rejected = str(why)
            self.declared = self.sampler.watch = self.mdp = None

    def _learn(self, horizon: int, meter: Meter) -> None:
        sampler, model, table = self.sampler, self.declared, self.sampler.table
        steps = max(meter.steps_left // 2, 1) if meter.budget.steps else SAMPLES
        tested, last = False, sampler.steps + steps
        meter.size = lambda: (len(table), 500 * len(table) * table.width)
        with meter.spending():
            with meter.at_most(steps, _SHARE * meter.seconds_left):
                self._follow(horizon, meter, 1 if model and model.stock else _FIRST_EPISODES)
            if model:
                tested = self._confirm(model, horizon, last - sampler.steps, meter)
            elif not sampler.reference_only:
                self._estimate(horizon, last - sampler.steps, meter)
        source: Distributions = model or sampler
        mdp = sampler.mdp(dict(within(sampler, source, horizon)))
        stop: Stop | None = Stop("estimated", sampler.steps)
        if model:
            model.test()
            unreached = Stop("unreached") if (mdp.next == UNKNOWN).any() else None
            stop = meter.stopped or unreached or (None if tested else Stop("untested"))
        elif sampler.reference_only:
            stop = Stop("sampled")
        self.mdp, self.horizon, self.revisions = mdp, horizon, self.revisions + 1
        self.guarantee = Guarantee(
            -1 if stop else None,
            stop,
            (),
            model.title if model else None,
            sampler.steps,
            self._rejected,
        )

    def _follow(self, horizon: int, meter: Meter, episodes: int) -> None:
        """Episodes of the reference, which show a hidden time limit or a continuum."""
        sampler, simulator, table = self.sampler, self.simulator, self.sampler.table
        reals: set[float] = set()
        novel = steps = 0
        for episode in range(episodes):
            sampler.restart()
            while not sampler.over and simulator.time < horizon:
                if simulator.steps >= meter.due:
                    meter.check()
                states, numbers = len(table), len(reals)
                sampler.draw(table.policy[sampler.state])
                if len(table) > states and not self.declared:
                    reals.update(_reals(simulator.last.obs))
                if episode:  # the first is new all the way in any environment
                    novel, steps = novel + (len(reals) > numbers), steps + 1
                if novel >= _NOVEL_STEPS and novel > 0.9 * steps:
                    raise too_many(f"{novel} of {steps} steps showed a number never seen before")

    def _confirm(self, model: DeclaredModel, horizon: int, steps: float, meter: Meter) -> bool:
        """Visit the model's states and test it. False if the budget cut the test short."""
        sampler, began = self.sampler, self.sampler.steps
        checks = _STOCK_CHECKS if model.stock else _CHECKS
        with meter.at_most(math.inf if sampler.saved and not meter.budget.steps else steps):
            gather(sampler, model, horizon, 0 if model.stock else 1, meter)
        if (left := min(checks, steps) - (sampler.steps - began)) > 0:
            self._spread(model, horizon, left, math.inf, meter)
        return sampler.steps - began >= checks

    def _estimate(self, horizon: int, steps: float, meter: Meter) -> None:
        sampler, most = self.sampler, math.inf if meter.budget.steps else _ENOUGH_TRIES
        last = sampler.steps + steps
        for stage, most_new in _STAGES:
            with meter.at_most(
                min(stage / 10, steps / 10, last - sampler.steps), _SHARE * meter.seconds_left / 10
            ):
                self._follow(horizon, meter, _ENOUGH_TRIES)  # answers go mostly where it does
            states, began = len(sampler.table), sampler.steps
            self._spread(sampler, horizon, min(stage, last - began), most, meter)
            found, taken = len(sampler.table) - states, sampler.steps - began
            if taken >= 2_000 and found > taken * most_new:
                raise too_many(f"{taken:,} steps found {found:,} new states")

    def _spread(
        self, source: Distributions, horizon: int, steps: float, most: float, meter: Meter
    ) -> None:
        """Spend the steps evenly over the pairs, until each has had `most` tries."""
        sampler, quota = self.sampler, 1
        with meter.at_most(steps, _SHARE * meter.seconds_left):
            while quota <= most:
                # Without snapshots, the episodes themselves head for the least tried.
                gather(sampler, source, horizon, quota if sampler.saved else most, meter)
                quota += (quota + 3) // 4


def _reals(obs: Any) -> list[float]:
    """Some of the real numbers in an observation."""
    if isinstance(obs, Mapping | tuple | list):
        parts = obs.values() if isinstance(obs, Mapping) else obs
        return [x for part in parts for x in _reals(part)]
    numbers = np.ravel(obs)[:256]
    return numbers[np.isfinite(numbers)].tolist() if numbers.dtype.kind == "f" else []
