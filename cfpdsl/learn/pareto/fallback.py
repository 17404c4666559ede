"""What would come of following the reference from some step of a run on."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from cfpdsl.answers.question import Question
from cfpdsl.model.table import TERMINATED, UNKNOWN, Table
from cfpdsl.ops import Return
from cfpdsl.sim.labels import Letter, step_labels

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer

Joint = tuple[int, ...]
Sums = tuple[float, ...]
"""What each machine that counts or sums has paid; then the return, if that is an objective."""
_STEPS: WeakKeyDictionary[Question, dict[tuple[Joint, Letter], tuple[Joint, Sums]]]
_STEPS = WeakKeyDictionary()


@dataclass(frozen=True)
class Fallback:
    finishes: bool
    scores: tuple[float | None, ...]
    """As an answer's. None where the table doesn't tell, or the run would never end."""
    breaks: tuple[str, ...]
    """The required formulas that it fails."""


class _Tail(NamedTuple):
    """The reference's run from some state of the environment and the machines, to its end."""

    steps: int
    sums: Sums
    joint: Joint
    edge: int
    letter: Letter


def fallbacks(answer: Answer) -> Iterator[Fallback | None]:
    """One for each deviation, in its place; None where the reference's way on is not known."""
    reader, run = _Reader(answer.question), answer.run
    joint: Joint = tuple(machine.initial for machine in reader.machines)
    sums, deviating = reader.nothing, set(run.deviating)
    for step, letter in enumerate(answer.trace[:-1]):
        joint, paid = reader.read(joint, letter, run.rewards[step - 1] if step else 0)
        sums = _plus(sums, paid)
        if step in deviating:
            yield reader.fallback(run.states[step], joint, step, sums)


def _plus(a: Sums, b: Sums) -> Sums:
    return a and tuple(map(operator.add, a, b))


class _Reader:
    """All the machines of a question, stepped as one."""

    def __init__(self, question: Question) -> None:
        self.question, self.machines = question, question.task.machines
        self.of_step = [atom for atom in question.task.atoms if atom.of_step]
        self.summed = [i for i, machine in enumerate(self.machines) if not machine.boolean]
        self.returns = any(isinstance(pref, Return) for pref in question.task.prefs)
        self.nothing: Sums = (0.0,) * (len(self.summed) + self.returns)
        self._steps = _STEPS.setdefault(question, {})
        self._tails: dict[tuple[int, Joint], _Tail] = {}  # those that end before any horizon

    def read(self, joint: Joint, letter: Letter, reward: float) -> tuple[Joint, Sums]:
        if (known := self._steps.get((joint, letter))) is None:
            moved = [machine.step(state, letter) for machine, state in zip(self.machines, joint)]
            known = tuple(state for state, _ in moved), tuple(moved[i][1] for i in self.summed)
            self._steps[joint, letter] = known
        return (known[0], (*known[1], float(reward))) if self.returns else known

    def fallback(self, state: int, joint: Joint, time: int, sums: Sums) -> Fallback | None:
        table, task = self.question.table, self.question.task
        if table is None:
            return None
        tail = self._tail(table, state, joint, task.horizon and task.horizon - time)
        if not isinstance(tail, _Tail):
            return tail
        edge = tail.edge
        last = table.end[edge] == TERMINATED, tail.letter, table.next[edge], table.reward[edge]
        sums = _plus(sums, tail.sums)
        totals, earned = iter(sums), sums[-1] if self.returns else math.nan
        scores = (
            float(at in machine.accepting)
            if machine.boolean
            else next(totals) + machine.end_reward(at)
            for machine, at in zip(self.machines, tail.joint)
        )
        returned = None if math.isnan(earned) else earned
        return Fallback(
            task.ending.is_met(time + tail.steps, *last),
            tuple(returned if isinstance(pref, Return) else next(scores) for pref in task.prefs),
            tuple(machine.name for machine in task.required if not next(scores)),
        )

    def _tail(
        self, table: Table, state: int, joint: Joint, left: int | None
    ) -> _Tail | Fallback | None:
        """With `left` steps to the horizon. A run that never ends has only a `Fallback`."""
        trail: list[tuple[tuple[int, Joint], Sums]] = []
        passed = set()
        while True:
            tail = self._tails.get(node := (state, joint))
            if tail and (left is None or len(trail) + tail.steps <= left):
                break
            if left is None and state in passed:
                return Fallback(False, (None,) * len(self.question.task.prefs), ())
            passed.add(state)
            move = table.policy[state]
            if move == UNKNOWN or table.next[edge := state * table.width + move] == UNKNOWN:
                return None
            letter, reward = table.letters[table.letter[edge]], table.reward[edge]
            if self.of_step:
                letter = letter.union(
                    step_labels(self.of_step, self.question.actions, move, reward)
                )
            joint, paid = self.read(joint, letter, math.nan if edge in table.unsteady else reward)
            state = table.next[edge]
            trail.append((node, paid))
            if table.end[edge] or len(trail) == left:
                tail = _Tail(0, self.nothing, joint, edge, letter)
                break
        for node, paid in reversed(trail):
            tail = _Tail(tail.steps + 1, _plus(paid, tail.sums), *tail[2:])
            if table.end[tail.edge]:
                self._tails[node] = tail
        return tail
