"""Local search by replays, for simulators with no snapshots.

A plan is a list of segments, each an override over an interval. A segment may apply only while a
comparison is near its threshold, which lets one mutation mend a hundred steps. A plan costs its
deviations plus a penalty for its distance from the target. Mutations are accepted by the Metropolis
rule, at a temperature of one deviation. With copies of the environment, several trials go on in
lockstep, so that the reference is asked once for all of them.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.ending import Verdict
from cfpdsl.core.monitor import REQUIRED
from cfpdsl.core.task import FAR, strict
from cfpdsl.learn.search.overrides import Override, draw, log_uniform
from cfpdsl.learn.search.player import Lane, Player, lockstep
from cfpdsl.learn.search.runs import Front, Run, Target
from cfpdsl.learn.search.violation import edit_distance
from cfpdsl.ops import Atom, F
from cfpdsl.rm import to_rm

_PATIENCE = 80  # replays without progress, after which a chain starts again
_MUTATIONS = {"add": 4, "remove": 1, "resize": 4, "shift": 2, "tune": 2, "redraw": 1, "split": 1}


class Segment(NamedTuple):
    start: int
    stop: int
    override: Override
    stride: int = 1
    atom: Atom | None = None
    side: float = 1
    slack: float = 0
    """With an atom, it applies only while `side` times that atom's margin is above `-slack`."""


Plan = tuple[Segment, ...]


class Trial(NamedTuple):
    """A plan, and how it did."""

    plan: Plan
    run: Run
    violation: float
    """0 if the run satisfies the target's formulas and the required ones."""
    unfinished: float
    """0 if it finishes the task, else at least 1."""
    edits: list[int]
    """The positions at which its trace would have to differ."""
    margins: dict[Atom, Any]


class Chain(NamedTuple):
    """What a local search needs to go on, in a later job."""

    reference: Trial
    scales: dict[Atom, float]
    current: Trial
    stalled: int = 0


class LocalSearch:
    def __init__(
        self, players: Sequence[Player], target: Target, known: Sequence[Run], rng: random.Random
    ) -> None:
        self.players, player = players, players[0]
        self.player, self.target, self.rng, self.task = player, target, rng, player.problem.task
        self.found = Front()
        self.best = list(target.best(known, self.task).values())
        self.chain: Chain | None = None
        aimed = [strict(pref) for i, pref in enumerate(self.task.prefs) if target.mask >> i & 1]
        self._dfas = [m.dfa for m in (*aimed, *self.task.constraints) if m.dfa is not None]
        goal = self.task.ending.goal
        self._goal = to_rm(F(goal)).dfa if goal is not None and goal.atoms else None
        dfas = [*self._dfas, *([self._goal] if self._goal else [])]
        self._atoms = list(dict.fromkeys(atom for dfa in dfas for atom in dfa.atoms))
        self._compared = [atom for atom in self._atoms if atom.variables]
        self._scales: dict[Atom, float] = {}
        self._prices = [2 ** rng.uniform(-2, 2) for _ in player.monitor.summed]

    def search(self, steps: float, chain: Chain | None) -> None:
        """Spend about so many steps. `self.chain` says where it got to."""
        end = self.player.meter.steps + steps
        if chain is None:
            lockstep([self._begin()], self.player)
        else:
            self._reference, self._scales, *_ = self.chain = chain
        end -= (len(self.players) - 1) * self._reference.run.steps / 2  # for the trials under way
        lockstep([self._trials(player, end) for player in self.players], self.player)

    def _begin(self) -> Lane[None]:
        reference = yield from self._try(self.player, ())
        assert reference is not None
        self._reference = reference
        self.chain = Chain(reference, self._scales, reference, _PATIENCE * bool(self.best))

    def _trials(self, player: Player, end: float) -> Lane[None]:
        """One trial after another, each of which may move the chain that all players share."""
        rng = self.rng
        while self.chain and player.meter.steps < end:
            current = self.chain.current
            if self.chain.stalled >= _PATIENCE:
                self.chain = self.chain._replace(stalled=0)
                known = self.best and rng.random() < 0.5
                trial = yield from self._try(
                    player, self._plan_of(rng.choice(self.best)) if known else ()
                )
                self.chain = self.chain._replace(current=trial or self._reference, stalled=0)
                continue
            afresh, noise = rng.random() < (0.1 if self.best else 0.3), rng.expovariate(1)
            most = self._cost(current) + noise if self.best and not self.target.trades else math.inf
            plan = self._mutated(self._reference if afresh else current)
            safe = most < math.inf and not (current.violation or current.unfinished)
            trial = yield from self._try(player, plan, most, safe)
            _, _, current, stalled = self.chain
            before, stalled = self._cost(current), stalled + 1
            if trial and (cost := self._cost(trial)) <= before + noise:
                current, stalled = trial, stalled * (before - cost < 0.02 * abs(before) + 2)
            self.chain = self.chain._replace(current=current, stalled=stalled)

    def _cost(self, trial: Trial) -> float:
        """A violation as large as the reference's weighs as two answers, or four episodes."""
        reference = self._reference
        share = trial.violation / (reference.violation or 1)
        fewest = max((len(run.overrides) for run in self.best), default=0)
        weight, power = (2 * fewest, 0.5) if fewest else (4 * reference.run.steps, 1)
        cost = len(trial.run.overrides) + weight * (share**power + trial.unfinished)
        sums, own = (self.target.vector(each.run, self.task)[1:] for each in (trial, reference))
        return float(cost - sum(p * (x - y) for p, x, y in zip(self._prices, sums, own)))

    def _try(
        self, player: Player, plan: Plan, most: float = math.inf, safe: bool = False
    ) -> Lane[Trial | None]:
        """Play a plan. None if it takes more than so many deviations, or if `safe` and it loses
        a formula.
        """
        reader, lost = player.monitor.reader, player.monitor.lost
        numbers, letters, used = list[dict[str, float]](), list[Any](), set[int]()
        first = min((segment.start for segment in plan), default=FAR)
        node, kept = player.start(), (self.target.mask | REQUIRED) * safe
        while True:
            step: Any = node.step
            letters.append(node.letter)
            numbers.append(reader.numbers(step.valuation, step.action, step.reward))
            if node.outcome is not None:
                break
            proposed, deviations, override = (yield node), node.deviations, None
            for i in reversed(range(len(plan))) if node.time >= first else ():
                if _applies(plan[i], node.time, numbers[-1]):
                    override = plan[i].override
                    break
            node = player.advance(node, proposed, override)
            if node.deviations > deviations:
                used.add(i)
            if node.deviations > most or lost[node.joint] & kept:
                return None
        deviations = node.deviations
        run = player.run(node)
        excess = max(0, deviations - (self.task.max_deviations or FAR))
        if not excess:
            self._record(run)
        margins = self._margins(numbers, letters)
        violation, edits = excess / (deviations or 1), list[int]()
        if not run.outcome.meets(self.target.mask):
            for dfa in self._dfas:
                distance, positions = edit_distance(dfa, margins, len(numbers))
                violation, edits = violation + distance, edits + positions
        unfinished = 0.0
        if run.outcome.verdict == Verdict.FAILS:
            unfinished = 2 - min(1, run.steps / (self.task.ending.least or 1))
            if self._goal:
                unfinished += edit_distance(self._goal, margins, len(numbers))[0]
            edits = edits or [run.steps]
        plan = tuple(plan[i] for i in sorted(used))
        return Trial(plan, run, violation, unfinished, sorted(edits), margins)

    def _record(self, run: Run) -> None:
        self.found.add(run)
        self.best = list(self.target.best([*self.best, run], self.task).values())

    def _margins(self, numbers: list[dict[str, float]], letters: list[Any]) -> dict[Atom, Any]:
        """Each atom's margins. The first run, which is the reference's, sets their units."""
        names = {name for atom in self._compared for name in atom.variables}
        signals = {name: np.array([row.get(name, math.nan) for row in numbers]) for name in names}
        margins = {}
        for atom in self._atoms:
            if not atom.variables:
                margins[atom] = np.array([1.0 if atom.label in x else -1.0 for x in letters])
                continue
            margin = atom.margin(signals)
            if atom not in self._scales:
                known = margin[np.isfinite(margin)]
                spread = len(known) and (known.std() or abs(known[0]))
                self._scales[atom] = float(spread) if spread > 1e-12 else 1.0
            margins[atom] = np.nan_to_num(margin / self._scales[atom], nan=-1, posinf=1, neginf=-1)
        return margins

    def _plan_of(self, run: Run) -> Plan:
        plan: list[Segment] = []
        differ = self.player.actions.differ
        for time, action in run.overrides.items():
            if plan and plan[-1].stop == time and not differ(plan[-1].override, action):
                plan[-1] = plan[-1]._replace(stop=time + 1)
            else:
                plan.append(Segment(time, time + 1, action))
        return tuple(plan)

    def _mutated(self, trial: Trial) -> Plan:
        rng, plan, steps = self.rng, list(trial.plan), trial.run.steps
        kind = rng.choices(list(_MUTATIONS), list(_MUTATIONS.values()))[0] if plan else "add"
        if kind == "add":
            # Margins say nothing of how to finish, so there it may take several at once.
            for _ in range(log_uniform(rng, 5) if trial.unfinished else 1):
                plan.insert(rng.randint(0, len(plan)), self._segment(trial))
            return tuple(plan)
        i, sign = rng.randrange(len(plan)), rng.choice([-1, 1])
        old = plan[i]
        start, stop = old.start, min(old.stop, steps)
        by = log_uniform(rng, steps // 8 if kind == "shift" else max(2, (stop - start) // 2))
        new = []
        if kind == "resize" and rng.random() < 0.5:
            new = [old._replace(start=max(0, start + sign * by))]
        elif kind == "resize":
            new = [old._replace(stop=stop + sign * by)]
        elif kind == "shift":
            new = [old._replace(start=max(0, start + sign * by), stop=old.stop + sign * by)]
        elif kind == "tune" and old.atom:
            new = [old._replace(slack=old.slack * 2 ** rng.gauss(0, 0.5))]
        elif kind == "tune":
            new = [old._replace(stride=old.stride + (sign if old.stride > 1 else 1))]
        elif kind == "redraw":
            new = [old._replace(override=draw(self.player.actions, rng))]
        elif kind == "split":
            cut = rng.randint(min(start, stop), stop)
            new = [old._replace(stop=cut), old._replace(start=cut + by)]
        return (*plan[:i], *new, *plan[i + 1 :])

    def _segment(self, trial: Trial) -> Segment:
        """A new segment, which starts before a position that needs an edit."""
        rng, steps, edits = self.rng, trial.run.steps, trial.edits
        at = rng.choice([edits[0], rng.choice(edits)]) if edits else rng.randint(1, steps)
        start = max(0, at - log_uniform(rng, at)) if rng.random() < 0.6 else rng.randint(0, at)
        reuses = trial.plan and rng.random() < 0.3
        override = rng.choice(trial.plan).override if reuses else draw(self.player.actions, rng)
        stride = rng.choice([1, 1, 1, 2, 4])
        if not self._compared or rng.random() < 0.4:
            return Segment(start, start + log_uniform(rng, 2 + steps // 4), override, stride)
        atom, stop = rng.choice(self._compared), rng.choice([start + log_uniform(rng, steps), FAR])
        if not self.best and rng.random() < 0.5:  # first any answer: the most that a guard can do
            start, stop, stride = rng.randint(0, start), FAR, 1
        side, slack = math.copysign(1, trial.margins[atom][at]), 2 ** rng.uniform(-4, 1)
        return Segment(start, stop, override, stride, atom, side, slack * self._scales[atom])


def _applies(segment: Segment, time: int, numbers: dict[str, float]) -> bool:
    start, stop, _, stride, atom, side, slack = segment
    if not start <= time < stop or (time - start) % stride:
        return False
    with suppress(KeyError):  # a variable may have no value
        return atom is None or bool(side * atom.margin(numbers) > -slack)
    return False
