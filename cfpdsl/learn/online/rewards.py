"""The paper's vector reward: the policy machine beside the machine of each preference."""

from __future__ import annotations

from collections.abc import Iterable
from operator import add
from typing import Any, NamedTuple

from cfpdsl.core.monitor import REQUIRED, Monitor, Sums, earned
from cfpdsl.core.step import Letter
from cfpdsl.core.task import Objective
from cfpdsl.ops import Return
from cfpdsl.rm import PolicyMachine

Vector = tuple[float, ...]
LOST = -1
"""The joint of a run that has broken a required formula for good."""


class Reading(NamedTuple):
    """What the machines read of a step."""

    letter: Letter
    follows: bool
    """Whether its action is the reference's."""
    returns: Sums
    """What it adds to each return; 0 for the other sums."""


class VectorReward(NamedTuple):
    """What one step pays, in both of the ways that a run is measured. Higher is better."""

    value: Vector
    """The rewards: of the policy machine, then of each preference."""
    counts: Vector
    """Minus its deviations and steps; then each sum, or 1 for a formula that ends satisfied."""


class Rewards:
    """What each step pays in each of the monitor's joints."""

    def __init__(
        self, monitor: Monitor, policy: PolicyMachine, gamma: float, first: Letter
    ) -> None:
        self.monitor, self.prefs, self.policy = monitor, monitor.task.prefs, policy
        self.discounts = (gamma, *(gamma if _can_gain(p) else 1.0 for p in self.prefs))
        """By objective. A penalty is not discounted, or putting it off would count as a gain."""
        self._steps: dict[tuple[int, Reading, bool], tuple[int, VectorReward | None]] = {}
        start, gains = monitor.step(0, first)
        self.start = LOST if monitor.lost[start] & REQUIRED else start
        self.opening = (0.0, *self._values(0, first, gains, False))
        """What the first letter pays."""

    @property
    def names(self) -> list[str]:
        """A name for each objective. One that is already taken gets a prime."""
        names = ["policy"]
        for pref in self.prefs:
            name = pref.name
            while name in names:
                name += "'"
            names.append(name)
        return names

    def returns(self, reward: Any) -> Sums:
        summed = self.monitor.summed
        return tuple(earned(pref, reward) if isinstance(pref, Return) else 0.0 for pref in summed)

    def step(self, joint: int, step: Reading, last: bool) -> tuple[int, VectorReward | None]:
        """The next joint and the reward, which is None if the run can't count."""
        key = joint, step, last
        if key not in self._steps:
            self._steps[key] = self._step(joint, step, last)
        return self._steps[key]

    def _step(self, joint: int, step: Reading, last: bool) -> tuple[int, VectorReward | None]:
        monitor = self.monitor
        after, gains = monitor.step(joint, step.letter)
        if (monitor.fails if last else monitor.lost)[after] & REQUIRED:
            return LOST, None
        ending = monitor.last_gains(after) if last else monitor.zero
        gains = tuple(map(add, map(add, gains, step.returns), ending))
        sums, failed = iter(gains), monitor.fails[after]
        scores = [
            float(last and not failed >> i & 1) if pref.boolean else next(sums)
            for i, pref in enumerate(self.prefs)
        ]
        own = float(self.policy.reward(step.follows, True))
        value = own, *self._values(joint, step.letter, gains, last)
        return after, VectorReward(value, (step.follows - 1.0, -1.0, *scores))

    def _values(self, joint: int, letter: Letter, gains: Sums, last: bool) -> Iterable[float]:
        """Each preference's reward. The monitor doesn't tell what a formula's machine pays."""
        sums, states = iter(gains), iter(self.monitor.rows[joint])
        for pref in self.prefs:
            if isinstance(pref, Return):
                yield next(sums)
            else:
                state, paid = pref.step(next(states), letter)
                yield paid + last * pref.end_reward(state) if pref.boolean else next(sums)

    def floor(self, steps: int, lowest: Sums) -> Vector:
        """A point 1 below the least that each objective can pay in so many steps."""
        spans = [steps if d == 1 else (1 - d**steps) / (1 - d) for d in self.discounts]
        least, rewards = [self.policy.deviate * spans[0]], iter(lowest)
        for pref, span in zip(self.prefs, spans[1:]):
            reward = 0 if pref.boolean else next(rewards)
            if isinstance(pref, Return):
                least.append(reward * span)
                continue
            step, end = min(0, *(x for _, x in pref.outcomes)), min(0, *pref.end_rewards)
            least.append(min(step, end) if pref.boolean else step * (span + 1) + end)
        return tuple(x - 1.0 for x in least)


def _can_gain(pref: Objective) -> bool:
    return isinstance(pref, Return) or max(*(x for _, x in pref.outcomes), *pref.end_rewards) > 0
