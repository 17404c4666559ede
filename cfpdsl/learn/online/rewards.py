"""The paper's vector reward: the policy machine beside the machine of each preference."""

from __future__ import annotations

from typing import NamedTuple

from cfpdsl.core.task import Objective, Task
from cfpdsl.ops import Return
from cfpdsl.rm import PolicyMachine
from cfpdsl.sim.labels import Letter

Vector = tuple[float, ...]
LOST = -1
"""The joint of a run that has broken a required formula for good."""


class Paid(NamedTuple):
    """What one step pays, in both of the ways that a run is measured. Higher is better."""

    value: Vector
    """The rewards: of the policy machine, then of each preference."""
    tally: Vector
    """Minus its deviations and steps; then each sum, or 1 for a formula that ends satisfied."""


class Rewards:
    """Steps all the machines together. A *joint* numbers one state of each, as they are met."""

    def __init__(self, task: Task, policy: PolicyMachine, gamma: float, first: Letter) -> None:
        self.task, self.policy = task, policy
        self.discounts = (gamma, *(gamma if _can_gain(p) else 1.0 for p in task.prefs))
        """By objective. A penalty is not discounted, or putting it off would count as a gain."""
        self.rows: list[tuple[int, ...]] = []
        self._joints: dict[tuple[int, ...], int] = {}
        self._machines = task.machines
        self._steps: dict[tuple[object, ...], tuple[int, Paid | None]] = {}
        self.start, paid = self._read(tuple(m.initial for m in self._machines), first)
        self.opening = (0.0, *self._by_preference(paid, 0.0))
        """What the first letter pays."""

    @property
    def names(self) -> list[str]:
        """A name for each objective. One that is already taken gets a prime."""
        names = ["policy"]
        for pref in self.task.prefs:
            name = pref.name
            while name in names:
                name += "'"
            names.append(name)
        return names

    def step(
        self, joint: int, step: tuple[Letter, bool, float], last: bool
    ) -> tuple[int, Paid | None]:
        """The next joint and the pay, which is None if the run can't count."""
        key = joint, step, last
        if key not in self._steps:
            self._steps[key] = self._step(joint, *step, last)
        return self._steps[key]

    def _step(
        self, joint: int, letter: Letter, follows: bool, reward: float, last: bool
    ) -> tuple[int, Paid | None]:
        after, paid = self._read(self.rows[joint], letter)
        if after == LOST:
            return after, None
        states = list(zip(self._machines, self.rows[after]))
        if last:
            required = states[len(states) - len(self.task.required) :]
            if not all(state in machine.accepting for machine, state in required):
                return after, None
            paid = [x + machine.end_reward(state) for x, (machine, state) in zip(paid, states)]
        scores = [
            float(last and state in machine.accepting) if machine.boolean else x
            for x, (machine, state) in zip(paid, states)
        ]
        return after, Paid(
            (float(self.policy.reward(follows, True)), *self._by_preference(paid, reward)),
            (follows - 1.0, -1.0, *self._by_preference(scores, reward)),
        )

    def _read(self, row: tuple[int, ...], letter: Letter) -> tuple[int, list[float]]:
        moved = [machine.step(state, letter) for machine, state in zip(self._machines, row)]
        row, paid = tuple(state for state, _ in moved), [x for _, x in moved]
        required = zip(self.task.required[::-1], row[::-1])
        if any(machine.verdict(state) is False for machine, state in required):
            return LOST, paid
        if row not in self._joints:
            self._joints[row] = len(self.rows)
            self.rows.append(row)
        return self._joints[row], paid

    def _by_preference(self, by_machine: list[float], reward: float) -> list[float]:
        numbers = iter(by_machine)
        return [reward if isinstance(p, Return) else next(numbers) for p in self.task.prefs]

    def floor(self, steps: int, lowest_reward: float) -> Vector:
        """A point 1 below the least that each objective can pay in so many steps."""
        spans = [steps if d == 1 else (1 - d**steps) / (1 - d) for d in self.discounts]
        least = [self.policy.deviate * spans[0]]
        for pref, span in zip(self.task.prefs, spans[1:]):
            if isinstance(pref, Return):
                least.append(min(0, lowest_reward) * span)
                continue
            step, end = min(0, *(x for _, x in pref.outcomes)), min(0, *pref.end_rewards)
            least.append(min(step, end) if pref.boolean else step * (span + 1) + end)
        return tuple(x - 1.0 for x in least)


def _can_gain(pref: Objective) -> bool:
    return isinstance(pref, Return) or max(*(x for _, x in pref.outcomes), *pref.end_rewards) > 0
