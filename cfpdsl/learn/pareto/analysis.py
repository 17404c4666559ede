"""What a table tells beyond the answers: the causes of conflicts, ties and fallbacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cfpdsl.core.ending import ANY_END
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation
from cfpdsl.core.monitor import Monitor, Outcome
from cfpdsl.core.problem import Analysis, Candidate, Cause, Problem
from cfpdsl.core.step import Valuation
from cfpdsl.core.subsets import satisfiable
from cfpdsl.core.task import FAR, Task, strict, weakened
from cfpdsl.learn.pareto.fallback import Fallbacks
from cfpdsl.learn.pareto.front import TableFront
from cfpdsl.learn.pareto.policy import TablePolicy
from cfpdsl.learn.pareto.product import LazyProduct
from cfpdsl.model.table import UNKNOWN, Table

_STALLING = 2_000_000  # the most states times steps that are searched for a run that only stalls


class TableAnalysis(Analysis):
    """Of a table that has every run from `start` with at most `known` deviations.

    `memory` bounds the bytes of a sweep. `play` replays runs, each given by its edges.
    """

    def __init__(
        self,
        problem: Problem,
        table: Table,
        start: int = 0,
        known: int = -1,
        memory: float | None = None,
        *,
        causes: Mapping[int, Cause] | None = None,
        play: Callable[[Iterable[Sequence[int]]], Iterator[Episode]] | None = None,
    ) -> None:
        super().__init__(causes)
        self.problem, self.table, self.start, self.known = problem, table, start, known
        self.memory, self._play = memory, play
        self.affordable = True
        """False if the query's own sweep ran out of time or memory, so that no more are made."""

    def candidate(self, episode: Episode, outcome: Outcome | None = None) -> Candidate:
        """A replayed run of the table, with its policy."""
        policy = TablePolicy(self.problem, self.table, episode, self.start, self.memory)
        return Candidate(policy, evaluation=Evaluation.of(self.problem.monitor, episode, outcome))

    def cause(self, target: int) -> Cause:
        if target not in self.causes and self.affordable:
            task = self.problem.task
            wanted = [strict(pref) for i, pref in enumerate(task.prefs) if target >> i & 1]
            self.causes[target] = self._cause(task.demanding(wanted))
        return super().cause(target)

    def _product(self, task: Task) -> LazyProduct:
        return LazyProduct(self.table, Monitor(task, self.problem.actions), self.memory)

    def _front(self, task: Task) -> TableFront:
        return self._product(task).front(self.start, self.known)

    def _cause(self, task: Task) -> Cause:
        """Why no answer has a run of this task, which only requires formulas."""
        front = self._front(task)
        if front.plans:
            needed = front.plans[0].deviations
            return (
                Cause("deviations", needed) if needed > self.problem.task.most else Cause("budget")
            )
        logic, unbounded = not satisfiable(task.required), None
        beyond = self.past_horizon and task.horizon and task.ending.kind != "survive"
        if front.exact and not logic and beyond:
            unbounded = self._product(replace(task, horizon=None)).shortest(self.start)
            if unbounded.plans:
                steps = len(unbounded.plans[0].edges)
                return Cause("horizon", steps, unbounded.proven >= steps - 1)
        weak = weakened(task.required) if logic or front.exact else ()
        if weak and self._front(replace(task, required=weak)).plans:
            return Cause("strong-next")
        if logic or not front.exact:
            return Cause("logic" if logic else "budget")
        lasting = task.horizon or len(self.table) + 1
        horizon = lasting if lasting * len(self.table) <= _STALLING else None
        stalls = task.required and self._front(replace(task, ending=ANY_END, horizon=horizon)).plans
        certain = task.horizon is None or (unbounded is not None and unbounded.exact)
        return Cause("unfinished" if stalls else "environment", None, certain)

    def _edges(self, episode: Episode) -> list[int] | None:
        """The episode's edges, if it is a run of the table."""
        edges, state = [], self.start
        for index in map(self.problem.actions.find, episode.actions):
            if index is None:
                return None
            edges.append(state * self.table.width + index)
            if (state := self.table.next[edges[-1]]) == UNKNOWN:
                return None
        return edges

    @cached_property
    def _fallbacks(self) -> Fallbacks:
        return Fallbacks(self.table, self.problem.monitor)

    def fallbacks(self, episode: Episode) -> Sequence[Outcome | None]:
        edges = self._edges(episode)
        if not edges:
            return super().fallbacks(episode)
        return self._fallbacks.along(edges, episode.deviating)

    def ties(self, episode: Episode) -> Iterator[Candidate]:
        own = self._edges(episode)
        if own and self._play and self.affordable:
            runs = self._product(self.problem.task).ties(self.start, own)
            yield from map(self.candidate, self._play(run for run in runs if run != own))

    @property
    def valuations(self) -> Sequence[Valuation]:
        return self.table.valuations

    @property
    def states(self) -> Iterator[tuple[Any, Valuation]]:
        return zip(self.table.obs, map(self.valuations.__getitem__, self.table.state_valuation))

    @property
    def whole(self) -> bool:
        return self.known == FAR

    @property
    def unsteady(self) -> bool:
        return bool(self.table.unsteady)
