"""All the machines of a task, stepped as one, with its rule for finishing.

A *joint* numbers one state of each machine. A *mask* has bit i for preference i, and `REQUIRED` for
the constraints. *Sums* have an entry for each preference that is a count or a sum, in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.ending import Verdict
from cfpdsl.core.episode import Episode
from cfpdsl.core.letters import Reader
from cfpdsl.core.step import Letter
from cfpdsl.core.task import Task, strict
from cfpdsl.errors import Error
from cfpdsl.ops import Return
from cfpdsl.rm import RewardMachine

REQUIRED = 1 << 62
EPSILON = 1e-9
"""Sums that differ by less are equal."""
Sums = tuple[float, ...]
Row = tuple[int, ...]
"""A state of each of a task's machines."""


class Outcome(NamedTuple):
    """How a whole episode does on a task."""

    scores: tuple[float, ...]
    """For each preference, higher is better: 1 or 0, minus the violations, or the sum."""
    failed: int
    """The mask of the formulas that fail and the soft preferences that are violated."""
    verdict: Verdict
    breaks: tuple[int, ...] = ()
    """The positions of the required formulas that fail."""

    @property
    def finishes(self) -> bool:
        return self.verdict != Verdict.FAILS

    def meets(self, target: int = 0) -> bool:
        """Whether it finishes with the required formulas and these preferences satisfied."""
        return self.finishes and not self.breaks and not self.failed & target


class Tables(NamedTuple):
    """The machines over an alphabet, as one table whose rows are all their reachable states."""

    order: list[int]
    """Positions in `task.machines`. Those that count or sum come first."""
    numbers: list[dict[int, int]]
    """In that order, each machine's row for each of its states."""
    delta: Any
    """By row and letter: the next row."""
    gains: Any
    """By row and letter: the reward."""
    last_gains: Any
    """By row: the reward if the episode ends there."""
    lost: Any
    """By row: the machine's bit, if it can no longer accept."""
    fails: Any
    """By row: the machine's bit, if it doesn't accept there."""
    ceilings: Any
    """For each machine that counts or sums: the most that any trace can still gain."""

    def covers(self, row: Row) -> bool:
        return all(row[m] in numbers for m, numbers in zip(self.order, self.numbers))

    def number(self, row: Row) -> list[int]:
        """The table's row for each machine's state."""
        return [numbers[row[m]] for m, numbers in zip(self.order, self.numbers)]


class Monitor:
    """Joint 0 has read nothing. Give it the letter at reset first."""

    def __init__(self, task: Task, actions: Actions) -> None:
        self.task, self.machines = task, task.machines
        self.reader = Reader(task.atoms, actions)
        self.letter = self.reader.letter
        self.bits = [1 << i for i, p in enumerate(task.prefs) if isinstance(p, RewardMachine)]
        self.bits += [REQUIRED] * len(task.constraints)
        """For each machine, its bit in a mask."""
        self.summed = [pref for pref in task.prefs if not pref.boolean]
        self.zero: Sums = (0.0,) * len(self.summed)
        self.rows: list[Row] = []
        self.lost: list[int] = []
        """By joint, the mask of the formulas that nothing can satisfy any more."""
        self.fails: list[int] = []
        """By joint, the mask of the formulas that fail if the episode ends there."""
        self._returns = [(k, p) for k, p in enumerate(self.summed) if isinstance(p, Return)]
        self._joints: dict[Row, int] = {}
        self._steps: list[dict[Letter, tuple[int, Sums]]] = []
        self._verdicts: dict[tuple[bool, Letter], Verdict] = {}
        self.joint(tuple(machine.initial for machine in self.machines))

    def joint(self, row: Row) -> int:
        if row not in self._joints:
            lost = fails = 0
            for machine, bit, state in zip(self.machines, self.bits, row):
                lost |= bit * (machine.verdict(state) is False)
                fails |= bit * (machine.boolean and state not in machine.accepting)
            self.rows.append(row)
            self.lost.append(lost)
            self.fails.append(fails)
            self._steps.append({})
            self._joints[row] = len(self.rows) - 1
        return self._joints[row]

    def step(self, joint: int, letter: Letter, reward: Any = None) -> tuple[int, Sums]:
        """The next joint, and what each count or sum gains. `reward` is None at reset."""
        known = self._steps[joint].get(letter)
        if known is None:
            moved = [m.step(state, letter) for m, state in zip(self.machines, self.rows[joint])]
            after = self.joint(tuple(state for state, _ in moved))
            known = self._steps[joint][letter] = after, self._sums(paid for _, paid in moved)
        if reward is None or not self._returns:
            return known
        gains = list(known[1])
        for k, pref in self._returns:
            gains[k] = earned(pref, reward)
        return known[0], tuple(gains)

    def _sums(self, by_machine: Iterable[float]) -> Sums:
        paid = (x for machine, x in zip(self.machines, by_machine) if not machine.boolean)
        return tuple(0.0 if isinstance(pref, Return) else next(paid) for pref in self.summed)

    def last_gains(self, joint: int) -> Sums:
        """What each count or sum gains if the episode ends in this joint."""
        return self._sums(m.end_reward(at) for m, at in zip(self.machines, self.rows[joint]))

    def verdict(
        self, steps: int, terminated: bool, letter: Letter, obs: Any, reward: Any
    ) -> Verdict:
        """Whether an episode's ending finishes the task, from its length and its last step."""
        ending, key = self.task.ending, (terminated, letter)
        if ending.kind != "goal":
            return ending.judge(steps, terminated, letter, obs, reward)
        if key not in self._verdicts:
            self._verdicts[key] = ending.judge(steps, terminated, letter, obs, reward)
        return self._verdicts[key]

    def outcome(self, joint: int, sums: Sums, verdict: Verdict) -> Outcome:
        """The outcome of an episode that ends in this joint, having gained these sums."""
        task, failed, scores = self.task, self.fails[joint], []
        totals = iter(map(add, sums, self.last_gains(joint)) if sums else ())
        for i, pref in enumerate(task.prefs):
            scores.append(float(not failed >> i & 1) if pref.boolean else next(totals))
            failed |= (pref.kind == "soft" and scores[-1] < 0) << i
        breaks: list[int] = []
        if failed & REQUIRED:
            states = zip(task.constraints, self.rows[joint][-len(task.constraints) :])
            breaks = [k for k, (machine, at) in enumerate(states) if at not in machine.accepting]
        if len(task.required) in breaks:  # a declared failure
            verdict, breaks = Verdict.FAILS, breaks[:-1]
        return Outcome(tuple(scores), failed & ~REQUIRED, verdict, tuple(breaks))

    def judge(self, episode: Episode) -> Outcome:
        letters = self.reader.letters(episode)
        joint, sums = self.step(0, letters[0])
        for letter, reward in zip(letters[1:], episode.rewards):
            joint, gains = self.step(joint, letter, reward)
            sums = sums and tuple(map(add, sums, gains))
        last = letters[-1], episode.observations[-1], episode.rewards[-1]
        verdict = self.verdict(len(episode), episode.end == "terminated", *last)
        return self.outcome(joint, sums, Verdict.FAILS if episode.end == "loops" else verdict)

    def events(self, episode: Episode, machine: RewardMachine) -> list[tuple[int, bool]]:
        """The steps after which a preference is met (True) or broken (False).

        A formula has one, where its verdict becomes final or else at the end. A soft preference has
        one for each violation, or is met at the end. A sum has none.
        """
        state, last, found = machine.initial, len(episode), []
        for step, letter in enumerate(self.reader.covering(machine.atoms).letters(episode)):
            state, paid = machine.step(state, letter)
            if (verdict := machine.verdict(state)) is not None:
                return [(step, verdict)]
            found += [(step, False)] * round(-paid * (machine.kind == "soft"))
        if machine.kind != "soft":
            return [(last, state in machine.accepting)] * machine.boolean
        return found + [(last, False)] * round(-machine.end_reward(state)) or [(last, True)]

    def settled(self, episode: Episode, machine: RewardMachine) -> bool:
        """Whether no further steps could change a formula's verdict on an episode."""
        state = machine.initial
        for letter in self.reader.covering(machine.atoms).letters(episode):
            state = machine.step(state, letter)[0]
        return machine.verdict(state) is not None

    def margin(self, episode: Episode, machine: RewardMachine) -> Any:
        """A formula's robustness, as `ops.margin` gives it; None if it compares no numbers."""
        from cfpdsl.ops import margin

        formula = None if machine.kind == "numeric" else strict(machine).formula
        if formula is None or not any(atom.variables for atom in formula.atoms):
            return None
        reader = self.reader.covering(machine.atoms)
        return margin(formula, reader.letters(episode), reader.signals(episode))

    def tables(self, letters: Sequence[Letter], roots: Sequence[Row]) -> Tables:
        """For the kernels: the states that these letters can reach from these rows."""
        order = sorted(range(len(self.machines)), key=lambda m: self.machines[m].boolean)
        numbers, delta, gains, ends, lost, fails, ceilings = [], [], [], [], [], [], []  # type: ignore[var-annotated]
        for m in order:
            machine, bit = self.machines[m], self.bits[m] * self.machines[m].boolean
            rows = _tabulate(machine, letters, {row[m] for row in roots}, len(lost), delta, gains)
            numbers.append(rows)
            lost += [bit * (machine.verdict(state) is False) for state in rows]
            fails += [bit * (state not in machine.accepting) for state in rows]
            ends += map(machine.end_reward, rows)
            if not machine.boolean:  # from the whole machine, since more letters may turn up
                ceilings.append(_ceiling(machine, {row[m] for row in roots}))
        return Tables(
            order,
            numbers,
            delta=np.array(delta, np.int32),
            gains=np.array(gains, float),
            last_gains=np.array(ends, float),
            lost=np.array(lost, np.int64),
            fails=np.array(fails, np.int64),
            ceilings=np.array(ceilings, float),
        )


def _ceiling(machine: RewardMachine, roots: set[int]) -> float:
    """The most that any trace can gain from one of these states, by Bellman-Ford."""
    if max(*(paid for _, paid in machine.outcomes), *machine.end_rewards) <= 0:
        return 0.0
    table, best = machine.table, list(machine.end_rewards)
    for _ in range(min(len(best) + 1, 1 + 10**6 // (len(table.nodes) + len(best)))):
        # The nodes come first, and the leaves last and reversed, so that a reference is an index.
        gains = [0.0] * len(table.nodes) + [paid + best[to] for to, paid in machine.outcomes[::-1]]
        for node, (_, low, high) in enumerate(table.nodes):
            gains[node] = max(gains[low], gains[high])
        before, best = best, [max(end, gains[root]) for end, root in zip(best, table.roots)]
        if best == before:
            return max(best[state] for state in roots)
    return math.inf


def _tabulate(
    machine: RewardMachine,
    letters: Sequence[Letter],
    roots: set[int],
    first: int,
    delta: list[int],
    gains: list[float],
) -> dict[int, int]:
    """Append a row for each state that the letters can reach from the roots."""
    read = frozenset(atom.label for atom in machine.atoms)
    seen = [read & letter for letter in letters]
    distinct = dict.fromkeys(seen)
    states = sorted(roots)
    numbers = {state: first + i for i, state in enumerate(states)}
    for state in states:
        after, paid = {}, {}
        for letter in distinct:
            to, paid[letter] = machine.step(state, letter)
            if to not in numbers:
                numbers[to] = first + len(states)
                states.append(to)
            after[letter] = numbers[to]
        delta += map(after.__getitem__, seen)
        gains += map(paid.__getitem__, seen)
    return numbers


def earned(pref: Return, reward: Any) -> float:
    """What a reward adds to a return, or to one component of it."""
    size = np.size(reward) if type(reward) is np.ndarray else 1
    if pref.component is None and size == 1:
        return float(reward)
    if pref.component is not None and 1 < size > pref.component:
        return float(reward[pref.component])
    raise Error(
        f"The rewards are vectors of {size}, so an objective is one component: `RETURN[0]` to "
        f"`RETURN[{size - 1}]`."
        if size > 1
        else "The rewards are single numbers. Pass `RETURN`, with no index."
    )


def dominates(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether one vector is as high as another everywhere, and higher somewhere."""
    gaps = [a - b for a, b in zip(ours, theirs)]
    return min(gaps) >= -EPSILON and max(gaps) > EPSILON
