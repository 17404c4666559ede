"""The default solver: explore by deviations, and sweep until nothing unexplored can matter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict
from cfpdsl.core.guarantee import Guarantee, Stop
from cfpdsl.core.monitor import Outcome
from cfpdsl.core.problem import Problem, Solution, Solver
from cfpdsl.core.subsets import all_that_logic_allows
from cfpdsl.core.task import FAR, Task
from cfpdsl.core.training import Training
from cfpdsl.learn.pareto.analysis import TableAnalysis
from cfpdsl.learn.pareto.front import Plan, TableFront
from cfpdsl.learn.pareto.product import LazyProduct

if TYPE_CHECKING:
    from cfpdsl.model.deterministic import DeterministicModel

TIE_STEPS = 50_000
"""Once every answer is minimal, at least so many steps are spent on shorter runs that tie."""
_FIRST_STEPS = 20_000  # that may pass before the first sweep, in the middle of a round


@dataclass(frozen=True)
class Exact:
    """Multi-objective label-setting over the product, with exploration directed by deviations.

    It finds the fixed point of PQL-RM's backups, and stops once nothing unexplored can change it.
    """

    def solver(self, model: DeterministicModel, explore: bool = True) -> Solver:
        """The solver for a model.

        Args:
            model: What is known of the environment.
            explore: Whether to add to the model, or to solve it as it stands.
        """
        return LabelSetting(model, explore)


@dataclass(frozen=True)
class LabelSetting:
    model: DeterministicModel
    explore: bool

    def solve(self, problem: Problem, meter: Meter) -> Solution:
        front, task = self._front(problem, meter), problem.task
        if self.explore:
            front = self._deepen(problem, meter, front)
            unmet = front.exact and all(plan.failed for plan in front.plans)
            if unmet and task.max_deviations is None:
                self.model.explorer.look_beyond(task.horizon, meter)
        if front.swept < FAR and not meter.interrupted and meter.whole.seconds_left > 0:
            front = front.extended(self._beam(problem, meter))
        return solution(self.model, problem, front, meter, explored=self.explore)

    def _beam(self, problem: Problem, meter: Meter) -> TableFront:
        """Where the product is too large to sweep: runs that meet more, with no proof."""
        model, task = self.model, problem.task
        with meter.spending(), meter.at_most(max(_FIRST_STEPS, 3 * meter.steps), share=0.25):
            while self.explore and model.explorer.widen(task.horizon, task.most, meter):
                pass
        product = LazyProduct(model.table, problem.monitor, meter.budget.memory)
        return product.beam(model.recorder.start, meter)

    def _deepen(self, problem: Problem, meter: Meter, front: TableFront) -> TableFront:
        """Explore and sweep in turn, each time until the table has doubled."""
        explorer, table, task = self.model.explorer, self.model.table, problem.task
        more, last = True, math.inf
        while more and not (front.exact or front.swept < FAR or meter.stopped):
            if front.stop and front.stop.reason == "ties":
                last = min(last, meter.steps + max(TIE_STEPS, 4 * meter.steps))
            if meter.steps >= last:
                break
            edges, steps = table.known, min(max(_FIRST_STEPS, 3 * meter.steps), last - meter.steps)
            with meter.spending(), meter.at_most(steps):
                while more and table.known <= 2 * edges:
                    more = explorer.widen(task.horizon, task.most, meter)
            front = self._front(problem, meter).extended(front)
        return front

    def _front(self, problem: Problem, meter: Meter) -> TableFront:
        model, task = self.model, problem.task
        product = LazyProduct(model.table, problem.monitor, meter.budget.memory)
        front = product.front(model.recorder.start, model.explorer.known(task.horizon), meter)
        furthest = max((plan.deviations for plan in front.plans), default=0)
        if front.exact or front.swept < FAR or furthest > front.proven + 1:
            return front
        failures = [plan.failed for plan in front.plans]  # which say nothing of sums
        if problem.monitor.summed or not all_that_logic_allows(task, failures):
            return front
        if furthest <= front.proven or not front.plans:
            return TableFront(front.plans, FAR)
        return front._replace(stop=Stop("ties"))


def solution(
    model: DeterministicModel,
    problem: Problem,
    front: TableFront,
    meter: Meter,
    *,
    explored: bool = True,
    training: Training | None = None,
) -> Solution:
    """Replay the plans while time allows: the one that meets most, and then the cheapest first.

    A model that was not `explored` further has had its checks, which makes its replays quicker.
    """
    start, known = model.recorder.start, model.explorer.known(problem.task.horizon)
    play = partial(model.replays, checked=False)
    analysis = TableAnalysis(problem, model.table, start, known, meter.budget.memory, play=play)
    plans, candidates = sorted(front.plans, key=lambda plan: plan.deviations), []
    if plans:
        best = min(range(len(plans)), key=lambda i: plans[i].failed.bit_count())
        plans.insert(0, plans.pop(best))
    episodes = model.replays([plan.edges for plan in plans], checked=not explored)
    with meter.closing(0.5):
        for episode, plan in zip(episodes, plans):
            candidates.append(analysis.candidate(episode, _outcome(problem.task, plan)))
            if meter.whole.seconds_left < 0 or meter.interrupted:
                meter.check()
    proven = min([front.proven, *(plan.deviations - 1 for plan in plans[len(candidates) :])])
    analysis.affordable = front.swept == FAR and len(candidates) == len(plans)
    if proven == FAR:
        return Solution(candidates, Guarantee(), analysis, training=training)
    stop = (front.swept < FAR and front.stop) or meter.stopped or front.stop
    return Solution(candidates, Guarantee(proven, stop), analysis, training=training)


def _outcome(task: Task, plan: Plan) -> Outcome | None:
    """The outcome of a plan's run, where the plan tells all of it."""
    if plan.sums or task.ending.kind == "reference":
        return None
    scores = tuple([0.0 if plan.failed >> i & 1 else 1.0 for i in range(len(task.prefs))])
    return Outcome(scores, plan.failed, Verdict.FINISHES)
