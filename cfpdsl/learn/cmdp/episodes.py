"""Real episodes of several policies, with common random numbers. The model sees every step."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Example, Sample
from cfpdsl.core.policy import FOLLOW, Policy
from cfpdsl.core.problem import Problem
from cfpdsl.model.sampler import Sampler
from cfpdsl.model.table import UNKNOWN
from cfpdsl.sim.rollout import rollout


class PairedSamples:
    """A sample for the reference and for each policy. Their n-th episodes have the same noise."""

    def __init__(self, problem: Problem, sampler: Sampler, policies: list[Policy]) -> None:
        self._problem, self._sampler = problem, sampler
        self.samples = {policy: Sample(problem.monitor) for policy in (FOLLOW, *policies)}
        self._visits = {policy: Counter[int]() for policy in self.samples}
        self._baselines: dict[int | None, Episode] = {}

    def play(
        self,
        noises: Iterator[int],
        enough: Callable[[Policy], bool],
        meter: Meter,
        steps: float,
        seconds: float,
    ) -> None:
        """Rounds of an episode each, until each has enough or the steps or seconds are spent.

        The first round doesn't heed those, and the reference's first episode heeds nothing.
        """
        last = meter.steps + steps
        with meter.closing(0.4):
            self._round(list(self.samples), next(noises), meter)
            with meter.at_most(last - meter.steps, seconds):
                # A time limit that comes to light makes the whole question void.
                while (self._sampler.limit or math.inf) >= (self._problem.task.horizon or 0):
                    others = [p for p in self.samples if p is not FOLLOW and not enough(p)]
                    if not others and enough(FOLLOW):
                        break
                    self._round([FOLLOW, *others], next(noises), meter)

    def _round(self, policies: list[Policy], noise: int, meter: Meter) -> None:
        problem, sampler, pairs, states = self._problem, self._sampler, list[int](), list[int]()
        # The model has each state's words and cell, unless its states are coarser than those.
        labeller = None if problem.live.state else problem.live.labeller

        def watch(step: Any, _: Any) -> None:
            pairs.append(sampler.observe(step))
            states.append(sampler.state)

        for policy in policies:
            sample, heeded = self.samples[policy], meter if self.samples[FOLLOW] else None
            pairs.clear()
            states.clear()
            episode = rollout(
                problem, policy, problem.seed, noise, meter=heeded, watch=watch, labeller=labeller
            )
            if labeller:
                cells = tuple(map(sampler.cells.__getitem__, states)) if sampler.cells else None
                words = tuple(map(sampler.words.__getitem__, states))
                episode = replace(episode, words=words, cells=cells)
            sample.add(episode)
            self._visits[policy].update(pairs)
            if policy is FOLLOW:
                baseline = episode
            if sample.kept[-1][1] is episode:
                self._baselines[noise] = baseline

    def examples(self, policy: Policy, target: int) -> tuple[Example, ...]:
        found = self.samples[policy].examples(target)
        return tuple(e._replace(baseline=self._baselines[e.episode.noise]) for e in found)

    def visits(self, policy: Policy, pairs: int) -> Any:
        """How often the policy took each of the first so many pairs, on average."""
        visits = np.zeros(pairs)
        for pair, count in self._visits[policy].items():
            if UNKNOWN < pair < pairs:
                visits[pair] = count / len(self.samples[policy])
        return visits

    def lead(self, policy: Policy, target: int) -> tuple[int, int]:
        """In how many rounds the policy alone met the target, and in how many the reference."""
        rounds = zip(self.samples[policy].outcomes, self.samples[FOLLOW].outcomes)
        met = Counter(ours.meets(target) - theirs.meets(target) for ours, theirs in rounds)
        return met[1], met[-1]
