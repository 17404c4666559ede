"""The ready profile of MiniGrid's environments. It reads the real grid, not the agent's view."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cfpdsl.core.step import Cell
from cfpdsl.sim.profile import Profile, on_step

_FACING = ("east", "south", "west", "north")
_COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
_CARRIED = ("key", "ball", "box")
_MARKS = {"wall": "#", "goal": "G", "lava": "C", "door": "d", "key": "k", "ball": "o", "box": "b"}
_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_KEYED = ("agent_pos", "agent_dir", "carrying", "grid", "mission", "instrs", "step_count")
_FEW_DOORS = 2  # of more, a description leaves out those that are merely shut


def minigrid_profile(env: Any) -> Profile:
    """The profile of an unwrapped `MiniGridEnv`."""
    view = _View(env)
    plain = type(env).step.__qualname__ == "MiniGridEnv.step"  # else it sets a task of its own
    names = tuple(action.name for action in env.actions)[: env.action_space.n]
    profile = Profile(
        labels=view.labels,
        propositions=(
            *("goal", "lava", "near_lava", "has_key", "door_open", "doorway"),
            *(f"{colour}_door_open" for colour in _COLOURS),
            *(f"carrying={kind}" for kind in _CARRIED),
            *(f"facing={way}" for way in _FACING),
            *(f"row={row}" for row in range(env.height)),
            *(f"col={col}" for col in range(env.width)),
            *(f"room={room}" for room in range(((env.width - 2) * (env.height - 2) + 1) // 2)),
        ),
        step_labels={"success": on_step(lambda step: step.terminated and step.reward > 0)},
        state_key=view.state_key,
        default_goal="goal" if plain else "success",
        # A BabyAI level sets its limit anew at each reset.
        time_limit=env.max_steps if getattr(env, "fixed_max_steps", True) else None,
        timed_rewards=True,
        action_names=names if len(names) == env.action_space.n else None,
        describe=view.describe,
        grid_map=view.grid_map,
        grid_legend={"C": "lava"},
        locate=view.locate,
    )
    if not type(env).__module__.startswith("minigrid.envs."):
        return replace(profile, key_covers=_KEYED)
    if plain:
        profile = replace(profile, snapshot=view.snapshot, restore=view.restore, stepper=env)
    return replace(profile, stock=True)


class _View:
    def __init__(self, env: Any) -> None:
        self.env = env
        self.grid = None
        self.rooms: dict[Cell, int] = {}
        self.doors: list[Any] = []
        self.by_lava: set[Cell] = set()

    def survey(self) -> None:
        """Look at the layout again if a reset has built a new grid."""
        if self.grid is not self.env.grid:
            self.grid = self.env.grid
            width, cells = self.env.grid.width, self.env.grid.grid
            at = {divmod(i, width): thing for i, thing in enumerate(cells) if thing is not None}
            self.doors = [thing for thing in at.values() if thing.type == "door"]
            lava = [cell for cell, thing in at.items() if thing.type == "lava"]
            self.by_lava = {(row + r, col + c) for row, col in lava for r, c in _SIDES}
            shut = [thing is not None and thing.type in ("wall", "door") for thing in cells]
            self.rooms = _rooms(bytes(shut), width)

    def locate(self, _: Any = None) -> Cell:
        col, row = self.env.agent_pos
        return int(row), int(col)

    def labels(self, _: Any) -> list[str]:
        self.survey()
        env = self.env
        row, col = cell = self.locate()
        names = [f"row={row}", f"col={col}", f"facing={_FACING[env.agent_dir]}"]
        names.append(f"room={self.rooms[cell]}" if cell in self.rooms else "doorway")
        if (under := env.grid.get(col, row)) is not None and under.type in ("goal", "lava"):
            names.append(under.type)
        if cell in self.by_lava:
            names.append("near_lava")
        if (held := env.carrying) is not None and held.type in _CARRIED:
            names += [f"carrying={held.type}"] + ["has_key"] * (held.type == "key")
        if colours := {door.color for door in self.doors if door.is_open}:
            names += ["door_open", *(f"{c}_door_open" for c in _COLOURS if c in colours)]
        return names

    def state_key(self, _: Any) -> Hashable:
        env = self.env
        cells = env.grid.grid
        return (
            *self.locate(),
            int(env.agent_dir),
            env.mission,
            _thing(env.carrying),
            bytes([thing is None for thing in cells]),
            tuple([(i, _thing(t)) for i, t in enumerate(cells) if t and t.type != "wall"]),
            _progress(getattr(env, "instrs", None)),
        )

    def describe(self, _: Any) -> str:
        """The agent, then the doors and whatever has been moved."""
        self.survey()
        env = self.env
        row, col = cell = self.locate()
        if (under := env.grid.get(col, row)) is not None and under.type in ("goal", "lava"):
            place = f" ({under.type})"
        elif cell not in self.rooms:
            place = " (doorway)"
        else:
            place = f" (room {self.rooms[cell]})" * any(self.rooms.values())
        parts = [f"row {row}, column {col}{place}", f"facing {_FACING[env.agent_dir]}"]
        if held := env.carrying:
            parts.append(f"with the {held.color} {held.type}")
        for door in self.doors:
            state = "open" if door.is_open else "locked" if door.is_locked else "shut"
            if state != "shut" or len(self.doors) <= _FEW_DOORS:
                parts.append(f"{door.color} door {state}")
        for i, thing in enumerate(env.grid.grid):
            at = divmod(i, env.grid.width)
            if thing is not None and thing.type in _CARRIED and _origin(thing) != at[::-1]:
                parts.append(f"{thing.color} {thing.type} at {at}")
        return ", ".join(parts)

    def grid_map(self) -> tuple[str, ...]:
        grid = self.env.grid
        marks = [_MARKS.get(thing.type, ".") if thing else "." for thing in grid.grid]
        row, col = self.locate()
        marks[row * grid.width + col] = "S"
        return tuple("".join(marks[i : i + grid.width]) for i in range(0, len(marks), grid.width))

    def snapshot(self) -> object:
        """Of the stock objects, only a door changes in place."""
        self.survey()
        env = self.env
        doors = [(door, door.is_open, door.is_locked) for door in self.doors]
        agent = self.locate()[::-1], env.agent_dir, env.carrying, env.mission
        return env.grid, tuple(env.grid.grid), doors, agent

    def restore(self, snapshot: Any) -> None:
        env = self.env
        env.grid, cells, doors, agent = snapshot
        env.grid.grid = list(cells)
        for door, is_open, is_locked in doors:
            door.is_open, door.is_locked = is_open, is_locked
        env.agent_pos, env.agent_dir, env.carrying, env.mission = agent
        env.step_count = 0


def _thing(thing: Any) -> Hashable:
    """An object's looks, its contents, and its first place, which tells it from its doubles."""
    if thing is None:
        return None
    return thing.encode(), _origin(thing), _thing(thing.contains)


def _origin(thing: Any) -> tuple[int, int] | None:
    """The column and the row where it was first put."""
    return None if thing.init_pos is None else (int(thing.init_pos[0]), int(thing.init_pos[1]))


def _progress(part: Any) -> Hashable:
    """How far a BabyAI instruction has got."""
    if part is None or isinstance(part, str | int):
        return part
    if type(part).__module__.startswith("minigrid.envs.babyai"):
        return tuple(_progress(value) for name, value in vars(part).items() if name != "env")
    if hasattr(part, "init_pos"):
        return _thing(part)
    if hasattr(part, "tolist"):
        return _progress(part.tolist())
    return tuple(map(_progress, part)) if isinstance(part, list | tuple) else None


@lru_cache(maxsize=16)
def _rooms(shut: bytes, width: int) -> dict[Cell, int]:
    """The room of each cell, numbered in reading order. Doors and gaps in walls are in none."""
    free = {divmod(i, width) for i, blocked in enumerate(shut) if not blocked}

    def narrow(row: int, col: int, r: int, c: int) -> bool:
        """Whether the cell is walled in on both sides of the direction (r, c)."""
        return (row + c, col + r) not in free and (row - c, col - r) not in free

    def gap(row: int, col: int, r: int, c: int) -> bool:
        ends = (row + r, col + c), (row - r, col - c)
        return narrow(row, col, r, c) and all(e in free and not narrow(*e, r, c) for e in ends)

    floor = {cell for cell in free if not gap(*cell, 0, 1) and not gap(*cell, 1, 0)}
    rooms: dict[Cell, int] = {}
    count = 0
    for first in sorted(floor):
        if first not in rooms:
            queue = [first]
            for row, col in queue:
                if (row, col) in floor and (row, col) not in rooms:
                    rooms[row, col] = count
                    queue += [(row + r, col + c) for r, c in _SIDES]
            count += 1
    return rooms
