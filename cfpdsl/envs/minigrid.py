"""The ready profile of MiniGrid's environments. It reads the real grid, not the agent's view."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cfpdsl.core.ending import SURVIVE
from cfpdsl.core.step import Cell, Step
from cfpdsl.sim.profile import Profile, on_step

_FACING = ("east", "south", "west", "north")
_COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
_CARRIED = ("key", "ball", "box")
_MARKS = {"wall": "#", "goal": "G", "lava": "C", "door": "d", "key": "k", "ball": "o", "box": "b"}
_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_FEW_DOORS = 2  # of more, a description leaves out those that are merely shut
# What the `step` of MiniGrid's own tasks reads, beside the grid, the agent and `instrs`.
_TARGETS = (
    *("mission", "obj", "door", "red_door", "blue_door", "target_pos", "success_pos"),
    *("failure_pos", "targetType", "targetColor", "target_type", "target_color", "move_type"),
    "moveColor",
)
# The step count only cuts an episode, and scales its last reward.
_KEYED = ("agent_pos", "agent_dir", "carrying", "grid", "instrs", "step_count", *_TARGETS)
_MEANINGS = {
    "row": "from 0 at the top",
    "col": "from 0 at the left",
    "room": "the area that walls and doors enclose, from 0 in reading order",
    "doorway": "in a door, or a gap in a wall",
    "goal": "on the goal square",
    "near_lava": "beside lava",
    "door_open": "some door is open",
    "success": "the step completes the mission",
}


def minigrid(env: Any) -> Profile:
    """The profile of an unwrapped `MiniGridEnv`."""
    plain = type(env).step.__qualname__ == "MiniGridEnv.step"  # else it sets a task of its own
    library, _, module = type(env).__module__.partition(".envs.")
    stock = library == "minigrid"
    fixed = stock and (plain or module == "dynamicobstacles")  # the grid decides the mission
    view = _View(env, () if fixed else _TARGETS)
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
        step_labels={"success": on_step(view.success)},
        meanings=_MEANINGS,
        observe=lambda: None,  # the grid is read instead
        state_key=view.state_key,
        default_goal="goal" if plain else "success",
        # A BabyAI level sets its limit anew at each reset.
        time_limit=env.max_steps if getattr(env, "fixed_max_steps", True) else None,
        timed_rewards=True,
        action_names=names if len(names) == env.action_space.n else None,
        describe=view.describe,
        grid_map=view.grid_map,
        grid_legend={mark: kind for kind, mark in _MARKS.items() if mark not in "#G"},
        locate=view.locate,
    )
    if not stock:
        return replace(profile, key_covers=_KEYED)
    if module == "playground":  # it has no goal
        profile = replace(profile, default_goal=SURVIVE)
    if module == "dynamicobstacles":
        return _with_obstacles(env, profile, view)
    return replace(profile, stock=True, snapshot=view.snapshot, restore=view.restore, stepper=env)


def _with_obstacles(env: Any, profile: Profile, view: _View) -> Profile:
    """It has `front`, which a patch can read from the observation."""
    from minigrid.core.constants import IDX_TO_OBJECT

    def front(obs: Any) -> str:
        if obs is None:
            return str(getattr(env.grid.get(*env.front_pos), "type", "empty"))
        image = obs["image"]  # the agent is in the middle of the last row, and faces the first
        return str(IDX_TO_OBJECT[image[len(image) // 2][-2][0]])

    kinds = (f"front={kind}" for kind in ("ball", "empty", "goal", "wall"))
    return replace(
        profile,
        labels=lambda obs: [*view.labels(obs), f"front={front(obs)}"],
        propositions=(*(profile.propositions or ()), *kinds),
        observed={"front": None},
        meanings=_MEANINGS | {"front": "what is in the next cell; an obstacle is a ball"},
        stock=True,
        key_covers=_KEYED,  # not the order in which they move, which would multiply the states
    )


class _View:
    def __init__(self, env: Any, targets: tuple[str, ...]) -> None:
        self.env, self.targets = env, targets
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

    def success(self, step: Step) -> bool:
        """A subclass may add a bonus to every step, even to one into lava."""
        if not (step.terminated and step.reward > 0):
            return False
        under = self.env.grid.get(*self.env.agent_pos)
        return under is None or under.type != "lava"

    def state_key(self, _: Any) -> Hashable:
        env = self.env
        cells = env.grid.grid
        key = (
            *self.locate(),
            int(env.agent_dir),
            _thing(env.carrying),
            bytes([thing is None for thing in cells]),
            tuple([(i, _thing(t)) for i, t in enumerate(cells) if t and t.type != "wall"]),
            _progress(getattr(env, "instrs", None)),
        )
        if not self.targets:
            return key
        attributes = vars(env)
        targets = [attributes[name] for name in self.targets if name in attributes]
        # After a drop that is blocked, BabyAI reads the last place of what is carried.
        return *key, _progress([*targets, getattr(env.carrying, "cur_pos", None)])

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
            if thing is None or thing.type not in _CARRIED:
                continue
            if self.moves(thing):  # each move gives it a new origin
                parts.append(f"obstacle at {at}")
            elif _origin(thing) != at[::-1]:
                parts.append(f"{thing.color} {thing.type} at {at}")
        return ", ".join(parts)

    def moves(self, thing: Any) -> bool:
        obstacles = getattr(self.env, "obstacles", None)
        return isinstance(obstacles, list) and any(thing is other for other in obstacles)

    def grid_map(self) -> tuple[str, ...]:
        grid = self.env.grid
        marks = [_MARKS.get(t.type, ".") if t and not self.moves(t) else "." for t in grid.grid]
        row, col = self.locate()
        marks[row * grid.width + col] = "S"
        return tuple("".join(marks[i : i + grid.width]) for i in range(0, len(marks), grid.width))

    def snapshot(self) -> object:
        """Of the stock objects, a door, what is carried and an instruction change in place."""
        self.survey()
        env = self.env
        doors = [(door, door.is_open, door.is_locked) for door in self.doors]
        own = vars(env)
        saved = [(env, {name: own[name] for name in (*_KEYED, "max_steps") if name in own})]
        saved += [(part, dict(vars(part))) for part in _instructions(own.get("instrs"))]
        saved += [(env.carrying, {"cur_pos": env.carrying.cur_pos})] if env.carrying else []
        return tuple(env.grid.grid), doors, saved

    def restore(self, snapshot: Any) -> None:
        env = self.env
        cells, doors, saved = snapshot
        for holder, attributes in saved:
            vars(holder).update(attributes)
        env.grid.grid = list(cells)
        for door, is_open, is_locked in doors:
            door.is_open, door.is_locked = is_open, is_locked
        env.step_count = 0


def _thing(thing: Any) -> Hashable:
    """An object's looks, its contents, and its first place, which tells it from its doubles."""
    if thing is None:
        return None
    return thing.encode(), _origin(thing), _thing(thing.contains)


def _origin(thing: Any) -> tuple[int, int] | None:
    """The column and the row where it was first put."""
    return None if thing.init_pos is None else (int(thing.init_pos[0]), int(thing.init_pos[1]))


def _instructions(part: Any) -> Iterator[Any]:
    """A BabyAI instruction, and the instructions and descriptions of objects that it holds."""
    if type(part).__module__ == "minigrid.envs.babyai.core.verifier":
        yield part
        for inner in vars(part).values():
            yield from _instructions(inner)


def _progress(part: Any) -> Hashable:
    """A target, or how far a BabyAI instruction has got, as plain data."""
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
