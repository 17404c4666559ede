"""Copies of the environment, where the user has given a function that makes one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.problem import Problem
from cfpdsl.core.values import identity
from cfpdsl.errors import Error
from cfpdsl.learn.search.player import Player
from cfpdsl.sim.simulator import Simulator


class Recipe(NamedTuple):
    """All that it takes to pose a problem in another environment, or in another process."""

    problem: Problem
    make_env: Any
    arguments: dict[str, Any]
    limit: int | None
    masked: bool

    @classmethod
    def of(cls, problem: Problem) -> Recipe:
        own, bare = problem.live, replace(problem, simulator=None)
        return cls(bare, own.make_env, own.arguments, own.limit, own.masks.on)

    def make(self) -> Problem:
        simulator = Simulator(self.make_env, **self.arguments)
        simulator.limit, simulator.masks.on = self.limit, self.masked
        simulator.labeller.prepare(self.problem.task.atoms, simulator.actions)
        return replace(self.problem, simulator=simulator)


class Copies:
    """They are made on first use, and kept until `close`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._made = problem, list[Problem]()

    @contextmanager
    def using(self, count: int) -> Iterator[list[Problem]]:
        own = self.problem.live
        while len(self._made) < count:
            self._made.append(Recipe.of(self.problem).make())
        with own.unwatched(), ExitStack() as stack:  # copies seed the same global generators
            simulators = [stack.enter_context(copy.live) for copy in self._made[:count]]
            yield self._made[:count]
        for simulator in simulators:
            own.paid(simulator.best_step, False)
            own.paid(simulator.best_ending, True)

    def independent(self, count: int, reference: Episode, meter: Meter) -> bool:
        """Whether so many can be made, and two that take turns both repeat the reference's run.

        They don't if they, their labels or the policy share anything, such as a global generator.
        """
        with suppress(Error), meter.spending(), self.using(count) as problems:
            wanted = self.problem.monitor.reader.letters(reference)
            runs = (Player(problem, meter, False).play({}) for problem in problems[:2])
            return all(
                identity(node.step.obs) == identity(obs) and node.letter == letter
                for obs, letter, *nodes in zip(reference.observations, wanted, *runs)
                for node in nodes
            )
        return False

    def close(self) -> None:
        for copy in self._made:
            if copy.live.layers[-1] is not self.problem.live.layers[-1]:
                getattr(copy.live.env, "close", lambda: None)()
