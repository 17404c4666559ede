"""What the answers of one result have in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cfpdsl.core.actions import Actions
from cfpdsl.core.episode import Run
from cfpdsl.core.task import Objective, Task
from cfpdsl.learn.pareto.product import Product
from cfpdsl.model.table import Table
from cfpdsl.ops import Atom, Return
from cfpdsl.sim.policies import Policy, policy_of
from cfpdsl.sim.profile import Cell
from cfpdsl.sim.simulator import World


@dataclass(frozen=True)
class Grid:
    """A map, one character for each cell, and the thin walls between cells."""

    rows: tuple[str, ...]
    walls: tuple[tuple[Cell, Cell], ...] = ()


@dataclass(frozen=True, eq=False)
class Question:
    task: Task
    actions: Actions
    reference: Run
    environment: str
    """The environment's name."""
    seed: int
    grid: Grid | None = None
    table: Table | None = field(default=None, repr=False)
    """What was explored. The runs' state numbers are its own."""
    world: World | None = field(default=None, repr=False)
    """The live environment and policy, which a loaded result doesn't have."""
    memory: float | None = None
    """The memory budget, for later sweeps."""
    known: int = -1
    """Every run within the horizon with at most this many deviations is in the table."""
    unseen: tuple[Atom, ...] = ()
    """The propositions that are true in no explored state."""

    @property
    def warnings(self) -> list[str]:
        return [f"{atom} is never true in any explored state." for atom in self.unseen]

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each preference."""
        return tuple(pref.name for pref in self.task.prefs)

    @property
    def subjects(self) -> tuple[Any, ...]:
        """What each preference asks for, whatever it is called."""
        return tuple(map(subject, self.task.prefs))

    def policy(self, given: Any = None) -> Policy | None:
        """The reference for an agent to fall back on: the one given, else the live one, if any."""
        if given is not None:
            return policy_of(given, self.actions)
        return self.world.policy if self.world else None

    def product(self, task: Task | None = None) -> Product:
        """The product of the table with this task, or with a variation on it."""
        assert self.table is not None
        return Product(self.table, self.actions, task or self.task, self.memory)


def subject(pref: Objective) -> Any:
    if isinstance(pref, Return):
        return pref
    return pref.name if pref.source is None else pref.source


def grid_of(world: World) -> Grid | None:
    """The environment's map at the start of an episode."""
    profile = world.profile
    if not (profile.grid_map and profile.locate):
        return None
    world.reset()
    return Grid(
        tuple(profile.grid_map()), tuple(profile.grid_walls() if profile.grid_walls else ())
    )
