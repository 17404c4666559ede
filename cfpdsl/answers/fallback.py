"""What would come of following the reference from some step of a run on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from cfpdsl.answers.question import Question
from cfpdsl.model.labels import OWN_GOAL, Letter, step_labels
from cfpdsl.model.table import TERMINATED, UNKNOWN
from cfpdsl.ops import Return

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer

Joint = tuple[int, ...]
Paid = tuple[tuple[int, float], ...]
"""The machines that count or sum and paid something, each with its reward."""
_STEPS: WeakKeyDictionary[Question, dict[tuple[Joint, Letter], tuple[Joint, Paid]]]
_STEPS = WeakKeyDictionary()


@dataclass(frozen=True)
class Fallback:
    finishes: bool
    scores: tuple[float | None, ...]
    """As an answer's. None where the table doesn't tell, or the run would never end."""
    breaks: tuple[str, ...]
    """The required formulas that it fails."""


def fallbacks(answer: Answer) -> Iterator[Fallback | None]:
    """One for each deviation, in its place; None where the reference's way on is not known."""
    reader, run = _Reader(answer.question), answer.run
    joint: Joint = tuple(machine.initial for machine in reader.machines)
    sums, earned, deviating = [0.0] * len(joint), 0.0, set(run.deviating)
    wants_return = any(isinstance(pref, Return) for pref in answer.question.task.prefs)
    for step, letter in enumerate(answer.trace[:-1]):
        joint = reader.read(joint, letter, sums)
        if step in deviating:
            yield reader.follow(run.states[step], step, joint, list(sums), earned)
        if wants_return:
            earned += float(run.rewards[step])


class _Reader:
    """All the machines of a question, stepped as one."""

    def __init__(self, question: Question) -> None:
        self.question, self.machines = question, question.task.machines
        self.steps = _STEPS.setdefault(question, {})
        self.of_step = [atom for atom in question.task.atoms if atom.of_step]

    def read(self, joint: Joint, letter: Letter, sums: list[float]) -> Joint:
        if (known := self.steps.get((joint, letter))) is None:
            moved = [machine.step(state, letter) for machine, state in zip(self.machines, joint)]
            paid = tuple((i, r) for i, (_, r) in enumerate(moved) if r and not self.machines[i].dfa)
            known = self.steps[joint, letter] = tuple(state for state, _ in moved), paid
        for i, reward in known[1]:
            sums[i] += reward
        return known[0]

    def follow(
        self, state: int, time: int, joint: Joint, sums: list[float], earned: float
    ) -> Fallback | None:
        table, task = self.question.table, self.question.task
        if table is None:
            return None
        for _ in range(len(table) if task.horizon is None else task.horizon - time):
            move = table.policy[state]
            if move == UNKNOWN or table.next[edge := state * table.width + move] == UNKNOWN:
                return None
            letter, reward = table.letters[table.letter[edge]], table.reward[edge]
            if self.of_step:
                letter = letter.union(
                    step_labels(self.of_step, self.question.actions, move, reward)
                )
            joint, state, time = self.read(joint, letter, sums), table.next[edge], time + 1
            earned += math.nan if edge in table.unsteady else reward
            if table.end[edge] or time == task.horizon:
                break
        else:  # more steps than there are states: a loop
            return Fallback(False, (None,) * len(task.prefs), ())
        ending = task.ending
        at_goal = ending.meets_goal(letter if ending.goal is None else letter - {OWN_GOAL})
        ended = ending.finishes(table.end[edge] == TERMINATED, at_goal, state, reward)
        scores = (
            float(at in machine.accepting) if machine.boolean else total + machine.end_reward(at)
            for machine, at, total in zip(self.machines, joint, sums)
        )
        returned = None if math.isnan(earned) else earned
        return Fallback(
            bool(ended) and time >= ending.least,
            tuple(returned if isinstance(pref, Return) else next(scores) for pref in task.prefs),
            tuple(machine.name for machine in task.required if not next(scores)),
        )
