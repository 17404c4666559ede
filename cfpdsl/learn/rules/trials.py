"""Plays patches on numbered starts, and scores each episode for one set of preferences."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import add
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict
from cfpdsl.core.monitor import REQUIRED
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Step
from cfpdsl.core.task import strict
from cfpdsl.learn.rules.features import Clauses, Effect, Features, digits
from cfpdsl.ops import margin
from cfpdsl.sim.patch import Patch, Unanswered
from cfpdsl.sim.rollout import Start, rollout

FAILURE = 0.8  # the loss of an episode that fails
DEVIATIONS = 0.7  # and of one that has nothing but deviations
_NARROW = 0.15  # and of one that only just succeeds
_RULE, _CONDITION, _DIGIT = 0.004, 0.001, 0.0001
_SHORTEST = 20  # deviations count as a share of an episode at least this long
_RESET = 5  # the work of starting an episode, in steps


@dataclass(slots=True)
class ScoredRun:
    """What the search keeps of an episode."""

    rows: Any
    deviating: Any
    """For each step, whether it deviates."""
    deviations: int
    succeeds: bool
    finishes: bool
    violations: list[float]
    """For each formula of the target, how badly it fails; 0 if it holds."""
    slacks: list[float]
    """For each, its margin where real numbers decide it."""
    blame: int
    """The step at which it went wrong, or came closest to that."""
    lost: bool
    """Whether a formula had failed for good by then."""

    @property
    def violated(self) -> bool:
        return any(self.violations)


@dataclass(eq=False)
class Individual:
    clauses: Clauses
    size: float
    """What its rules, conditions and digits add to its loss."""
    runs: dict[int, ScoredRun] = field(default_factory=dict)
    patch: Patch | None = None


class Trials:
    """Episodes of patches for a target. All patches share the starts, and with them the draws."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        target: int,
        start: Callable[[int], Start],
        meter: Meter,
    ) -> None:
        self.problem, self.features, self.target = problem, features, target
        self.start, self.meter, self.monitor = start, meter, problem.monitor
        self.labeller = problem.live.labeller.only([*problem.task.atoms, *features.atoms])
        bits = zip(self.monitor.bits, self.monitor.machines)
        self.machines = [(bit, m) for bit, m in bits if bit & (target | REQUIRED)]
        self.formulas = [strict(machine).formula for _, machine in self.machines]
        self._real = {features.columns[i].name for i in features.real}
        self.steps = self.overhead = 0
        """The steps taken; and the work that takes none, in steps of a cheap environment."""
        self.weight, self.shaping = DEVIATIONS, 1.0
        """How much deviations count, and how much it counts how badly an episode fails."""
        self.parsimony = 1.0
        """How much a patch's size counts: more on few starts, which are easy to overfit."""
        self.usual = [1.0] * len(self.machines)
        self.widths = [0.0] * len(self.machines)
        self.length = math.inf
        self.reference = self.individual(())

    def calibrate(self, starts: Iterable[int]) -> None:
        """Take the reference's length and violations as the units of the loss."""
        runs = [self.run(self.reference, start) for start in starts]
        self.length = fmean(len(run.rows) for run in runs)
        columns = zip(*(run.violations for run in runs))
        self.usual = [fmean([x for x in column if x] or [1]) for column in columns]

    def adapt(self, best: Individual) -> None:
        """Fit the loss to how well the best patch does by now."""
        good = [run for run in best.runs.values() if run.succeeds]
        self.parsimony = max(1, math.sqrt(50 / len(best.runs)))
        self.shaping = max(0.2, 1 - 2 * len(good) / len(best.runs))
        for k, column in enumerate(zip(*(run.slacks for run in good))):
            if len(slacks := sorted(filter(math.isfinite, column))) >= 4:
                spread = pstdev(slacks[: max(4, len(slacks) // 2)])
                self.widths[k] = 0.5 * spread * min(1, math.sqrt(30 / len(slacks)))

    @property
    def work(self) -> int:
        return max(self.steps, self.overhead)

    @property
    def cost(self) -> float:
        """The work of an episode."""
        return max(self.length, 2 * _RESET)

    def individual(self, clauses: Clauses) -> Individual:
        columns, size = self.features.columns, 0.0
        for tests, (kind, target, a, b) in clauses:
            numbers = [a, b, *(x for test in tests for x in (test.value, test.weight))]
            read = [c for test in tests for c in (test.column, test.other)[: 1 + bool(test.weight)]]
            read += [target] * 3 * (kind == "ask")
            size += _RULE + _CONDITION * sum(1 + columns[i].cost for i in read)
            size += _CONDITION * (kind == "ask" and a not in (0, 1) and b != 0)
            size += _DIGIT * sum(test.absolute for test in tests)
            size += _DIGIT * sum(map(digits, numbers))
        return Individual(clauses, size)

    def loss(self, run: ScoredRun) -> float:
        """A narrow success counts as part of a failure, so that few starts stand for many."""
        effort = self.weight * run.deviations / (run.deviations + max(self.length, _SHORTEST))
        if run.succeeds:
            close = (math.exp(-slack / w) for slack, w in zip(run.slacks, self.widths) if w)
            return effort + _NARROW * max(close, default=0)
        badness = sum(x / (x + usual) for x, usual in zip(run.violations, self.usual))
        badness /= len(self.usual) or 1
        return (
            0.3 * effort + FAILURE + self.shaping * (badness if run.finishes else 1 + badness / 5)
        )

    def score(self, individual: Individual, count: int, forgiven: int = 0) -> float:
        """The mean loss on the first starts, but for so many of the worst."""
        losses = sorted(self.loss(self.run(individual, i)) for i in range(count))
        return fmean(losses[: count - forgiven]) + self.parsimony * individual.size

    def run(
        self,
        individual: Individual,
        start: int,
        parent: Individual | None = None,
        cut: bool = False,
    ) -> ScoredRun:
        """The episode from a start. It is the parent's, if the change makes no difference there.

        With `cut`, one that the parent passes ends as soon as it is clearly worse.
        """
        if start not in individual.runs:
            known = parent.runs.get(start) if parent else None
            self.overhead += 1
            if parent and known and self._same(individual.clauses, parent.clauses, known):
                individual.runs[start] = known
            else:
                individual.runs[start] = self._play(individual, start, known, cut)
        return individual.runs[start]

    def equals(self, child: Individual, parent: Individual) -> bool:
        """Whether it would have acted alike in all of the parent's episodes. It takes no step."""
        return all(self._same(child.clauses, parent.clauses, run) for run in parent.runs.values())

    def _same(self, clauses: Clauses, others: Clauses, run: ScoredRun) -> bool:
        numbers: dict[Effect, int] = {}
        ours, theirs = (self._overrides(each, run.rows, numbers) for each in (clauses, others))
        return bool(((ours == theirs) | ((ours < 0) & ~run.deviating)).all())

    def _overrides(self, clauses: Clauses, rows: Any, numbers: dict[Effect, int]) -> Any:
        """For each step, the number of the effect that may change its action; or -1."""
        found, first = np.full(len(rows), -1), self.features.proposed
        for tests, effect in reversed(clauses):
            number: Any = numbers.setdefault(effect, len(numbers))
            if effect.kind == "do":
                number = np.where(rows[:, first] == effect.target, -1, number)
            elif effect.kind == "clamp":
                part = rows[:, first + effect.target]
                number = np.where((effect.a <= part) & (part <= effect.b), -1, number)
            found = np.where(self.features.holds(tests, rows), number, found)
        return found

    def _play(
        self, individual: Individual, start: int, known: ScoredRun | None, cut: bool
    ) -> ScoredRun:
        monitor, wanted = self.monitor, self.target | REQUIRED
        individual.patch = individual.patch or self.features.patch(individual.clauses)
        longest = 2 * max(self.length, len(known.rows)) + 20 if known else math.inf
        if self.problem.task.ending.kind == "survive" or (known and not known.finishes):
            longest = math.inf
        cut = cut and known is not None and known.succeeds
        letters, joint, sums, blame = list[Any](), 0, monitor.zero, None

        def watch(step: Step, _: object) -> bool:
            nonlocal joint, sums, blame
            letters.append(monitor.letter(step.valuation, step.action, step.reward))  # type: ignore[arg-type]
            joint, gains = monitor.step(joint, letters[-1], step.reward)
            sums = sums and tuple(map(add, sums, gains))
            if blame is None and monitor.lost[joint] & wanted:
                blame = len(letters) - 1
            return len(letters) > longest or (cut and blame is not None)

        options: dict[str, Any] = {"meter": self.meter, "watch": watch, "labeller": self.labeller}
        try:
            episode = rollout(self.problem, individual.patch, *self.start(start), **options)
        except Unanswered:  # so no rule may ask, lest it fail where the search didn't look
            self.features.askable, individual.size = [], math.inf
            return self.run(self.reference, start)
        self.steps, self.overhead = self.steps + len(episode), self.overhead + _RESET
        last = letters[-1], episode.observations[-1], episode.rewards[-1]
        verdict = monitor.verdict(len(episode), episode.end == "terminated", *last)
        outcome = monitor.outcome(joint, sums, Verdict.FAILS if len(letters) > longest else verdict)
        signals = monitor.reader.signals(episode) if monitor.reader.variables else {}
        violations, slacks, closest = [], [], []
        for (bit, machine), formula in zip(self.machines, self.formulas):
            state = monitor.rows[joint][monitor.machines.index(machine)]
            fails = state not in machine.accepting if machine.boolean else outcome.failed & bit
            size, slack, step = 1.0, math.inf, len(episode)
            if formula is not None and (fails or any(atom.variables for atom in formula.atoms)):
                value, step, atom, _ = margin(formula, letters, signals)
                size = max(-value, 1e-9) if math.isfinite(value) else 1.0
                slack = value if atom and self._real.intersection(atom.variables) else math.inf
                step = step if atom and (math.isfinite(value) or step) else len(episode)
            violations.append(size if fails else 0.0)
            slacks.append(slack)
            closest.append((not fails, slack, step))
        succeeds, deviating = outcome.meets(self.target), np.zeros(len(episode), bool)
        deviating[list(episode.deviating)] = True
        lost = blame is not None or not (outcome.finishes or any(violations))
        if blame is None:
            blame = len(episode) if lost or not closest else min(closest)[-1]
        finishes = outcome.finishes or (cut and lost and episode.end != "terminated")
        return ScoredRun(
            *(self.features.rows(episode), deviating, len(episode.deviating), succeeds, finishes),
            *(violations, slacks, blame, lost),
        )
