"""An answer's policy: one or two plans, which can be worked out again from their prices."""

from __future__ import annotations

import random
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from cfpdsl.learn.cmdp.product import Arena, Product
from cfpdsl.learn.cmdp.tradeoff import Mixture
from cfpdsl.learn.pareto.product import Row
from cfpdsl.model.table import UNKNOWN
from cfpdsl.sim.labels import Letter, step_labels

FOLLOW = -2
"""In place of a move: do as the reference does."""


class Strategy:
    def __init__(
        self, arena: Arena, solved: int, mixture: Mixture, plans: list[Any] | None = None
    ) -> None:
        self.arena, self.solved, self.mixture = arena, solved, mixture
        if plans:
            self._plans = plans
        self.follows = all(point.price == 0 for _, point in mixture)
        """Whether it is the reference."""
        self._rows: dict[Hashable, Row] = {}

    @cached_property
    def product(self) -> Product:
        return Product(self.arena, self.solved)

    @cached_property
    def _plans(self) -> list[Any]:
        return [self.product.solve(point.price)[1] for _, point in self.mixture]

    def toss(self, coin: random.Random) -> int:
        """The plan for one episode."""
        return int(coin.random() >= self.mixture[0][0])

    def move(self, plan: int, state: int, row: Row, time: int) -> int:
        """A move or FOLLOW; or UNKNOWN where the model has no way from the start to here."""
        if self.follows or time >= self.arena.horizon:
            return FOLLOW
        product = self.product
        node = product.node(state, row)
        if node == UNKNOWN:
            return UNKNOWN
        entry = int(self._plans[plan][time * product.live + node]) if node < product.live else 0
        return entry - 1 if entry else FOLLOW

    def read(self, row: Row | None, letter: Letter, move: int | None, reward: float) -> Row:
        """The machines' states after a letter. The first has no row before it, and no move."""
        key, task = (row, letter, move, reward), self.arena.task
        if key not in self._rows:
            if move is not None:
                letter = letter.union(step_labels(task.atoms, self.arena.actions, move, reward))
            before = row or [machine.initial for machine in task.machines]
            self._rows[key] = tuple(m.step(at, letter)[0] for m, at in zip(task.machines, before))
        return self._rows[key]
