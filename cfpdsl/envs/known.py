"""Ready profiles for Gymnasium's toy-text and classic-control environments.

Every function here ignores its `obs` and reads the unwrapped environment, so that it holds under
observation wrappers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cache
from math import cos, degrees
from typing import Any

from cfpdsl.core.ending import SURVIVE
from cfpdsl.core.step import Cell
from cfpdsl.envs.minigrid import minigrid_profile
from cfpdsl.sim.profile import Profile, on_step

_STANDS = "RGYB"
_Tests = dict[str, Callable[..., object]]


def ready(env: Any) -> Profile | None:
    """The labels, state key, goal and action names of a well-known environment, else None.

    Gymnasium's classes are matched exactly, since a subclass may mean anything by its state.
    """
    env = getattr(env, "unwrapped", env)
    names = [f"{kind.__module__}.{kind.__name__}" for kind in type(env).__mro__]
    if "minigrid.minigrid_env.MiniGridEnv" in names:
        return minigrid_profile(env)
    build = _PROFILES.get(names[0])
    return replace(build(env), stock=True) if build else None


def _saved(env: Any, *names: str) -> Profile:
    """Snapshots of the attributes that make up the whole state."""

    def restore(snapshot: Any) -> None:
        for name, value in zip(names, snapshot):
            setattr(env, name, copy(value))

    return Profile(
        snapshot=lambda: tuple([copy(getattr(env, name)) for name in names]),
        restore=restore,
        stepper=env,
    )


def _toy_text(env: Any, names_of: Callable[[int], Iterable[str]], *more_state: str) -> Profile:
    labels = cache(lambda state: frozenset(names_of(state)))
    return replace(
        _saved(env, "s", *more_state),
        labels=lambda _: labels(int(env.s)),
        propositions=sorted(set().union(*map(labels, range(env.observation_space.n)))),
        state_key=lambda _: int(env.s),
        default_goal="goal",
    )


def _grid(env: Any, rows: tuple[str, ...], hazard: str | None, actions: str) -> Profile:
    kinds = {"S": "start", "G": "goal"} | ({"C": hazard} if hazard else {})
    width = len(rows[0])

    def labels(state: int) -> list[str]:
        row, col = divmod(state, width)
        near = rows[row][max(col - 1, 0) : col + 2]
        near += "".join(line[col] for line in rows[max(row - 1, 0) : row + 2])
        names = [name for cell, name in kinds.items() if cell == rows[row][col]]
        return [f"row={row}", f"col={col}", *names] + ["safe"] * ("C" not in near)

    return replace(
        _toy_text(env, labels),
        action_names=tuple(actions.split()),
        describe=lambda _: "row {}, column {}".format(*divmod(int(env.s), width)),
        grid_map=lambda: rows,
        locate=lambda _: divmod(int(env.s), width),
    )


def _cliff_walking(env: Any) -> Profile:
    # The cliff is no state: a step into it pays -100 and leads to the start.
    profile = _grid(env, ("." * 12,) * 3 + (f"S{'C' * 10}G",), None, "up right down left")
    fell = on_step(lambda step: step.reward <= -100)
    return replace(
        profile, step_labels={"cliff": fell}, failure="cliff", grid_legend={"C": "cliff"}
    )


def _frozen_lake(env: Any) -> Profile:
    rows = tuple(b"".join(row).decode().replace("F", ".").replace("H", "C") for row in env.desc)
    return replace(_grid(env, rows, "hole", "left down right up"), grid_legend={"C": "hole"})


def _taxi(env: Any) -> Profile:
    stands = dict(zip(env.locs, _STANDS))

    def labels(state: int) -> list[str]:
        row, col, passenger, destination = env.decode(state)
        names = [f"row={row}", f"col={col}", f"destination={_STANDS[destination]}"]
        names.append(f"passenger={[*_STANDS, 'taxi'][passenger]}")
        if (row, col) in stands:
            names.append(f"at={stands[row, col]}")
        return names + ["carrying"] * (passenger == 4) + ["goal"] * (passenger == destination)

    def locate(_: Any) -> Cell:
        row, col, *_ = env.decode(int(env.s))
        return row, col

    def describe(obs: Any) -> str:
        *_, passenger, destination = env.decode(int(env.s))
        where = "aboard" if passenger == 4 else f"at {_STANDS[passenger]}"
        return f"taxi at {locate(obs)}, passenger {where}, going to {_STANDS[destination]}"

    def grid_map() -> tuple[str, ...]:
        marks = {locate(None): "S"} | {cell: name.lower() for cell, name in stands.items()}
        return tuple("".join(marks.get((r, c), ".") for c in range(5)) for r in range(5))

    def grid_walls() -> list[tuple[Cell, Cell]]:
        gaps = [(r, c) for r in range(5) for c in range(4)]
        return [((r, c), (r, c + 1)) for r, c in gaps if env.desc[r + 1, 2 * c + 2] == b"|"]

    def redraw() -> None:
        env.fickle_step = env.np_random.random() < getattr(env, "fickle_probability", 0.3)

    last, ridden = [0] * 4, False

    def fickle_key(_: Any) -> tuple[int, bool]:
        """The passenger can change their mind only on the first move of the first ride."""
        nonlocal last, ridden
        now = list(env.decode(int(env.s)))
        ridden = env.lastaction is not None and (ridden or (last[2] == 4 and last[:2] != now[:2]))
        last = now
        return int(env.s), ridden

    fickle = getattr(env, "fickle_passenger", False)
    profile = _toy_text(env, labels, *["fickle_step"] * bool(fickle))
    return replace(
        profile,
        state_key=fickle_key if fickle else profile.state_key,
        step_labels={"illegal": on_step(lambda step: step.reward == -10)},
        action_names=("south", "north", "east", "west", "pickup", "dropoff"),
        describe=describe,
        grid_map=grid_map,
        locate=locate,
        grid_walls=grid_walls,
        redraw=redraw if fickle else None,
    )


def _blackjack(env: Any) -> Profile:
    from gymnasium.envs.toy_text.blackjack import draw_card

    def redraw() -> None:
        env.dealer[1] = draw_card(env.np_random)  # type: ignore[no-untyped-call]

    return Profile(action_names=("stick", "hit"), redraw=redraw)


def _control(env: Any, words: str, tests: _Tests, *more_state: str) -> Profile:
    """`words` and `tests` take the numbers of the state, which the observation rounds."""

    def labels(_: Any) -> list[str]:
        state = tuple(map(float, env.state))
        return [name for name, test in tests.items() if test(*state)]

    return replace(
        _saved(env, "state", *more_state),
        labels=labels,
        propositions=tuple(tests),
        state_key=lambda _: tuple(map(float, env.state)),
        default_goal="goal" if "goal" in tests else SURVIVE,
        describe=lambda _: words.format(*env.state),
    )


def _cart_pole(env: Any) -> Profile:
    tests: _Tests = {
        "left": lambda x, *_: x < -0.5,
        "centre": lambda x, *_: abs(x) <= 0.5,
        "right": lambda x, *_: x > 0.5,
        "upright": lambda x, v, angle, *_: abs(degrees(angle)) <= 3,
        "fallen": lambda x, v, angle, *_: abs(angle) > env.theta_threshold_radians,
        "off_track": lambda x, *_: abs(x) > env.x_threshold,
    }
    words = "cart at {0:+.3f} m, pole at {2:+.3f} rad"
    profile = _control(env, words, tests, "steps_beyond_terminated")
    return replace(profile, action_names=("left", "right"))


def _mountain_car(env: Any) -> Profile:
    tests: _Tests = {
        "goal": lambda x, v, *_: x >= env.goal_position and v >= env.goal_velocity,
        "wall": lambda x, v, *_: x <= env.min_position,
    }
    profile = _control(env, "car at {:+.3f}, speed {:+.4f}", tests)
    return replace(profile, action_names=("left", "coast", "right"))


def _acrobot(env: Any) -> Profile:
    tests: _Tests = {"goal": lambda a, b, *_: -cos(a) - cos(b + a) > 1}
    return _control(env, "joints at {0:+.3f} and {1:+.3f} rad", tests)


def _pendulum(env: Any) -> Profile:
    tests: _Tests = {"upright": lambda angle, *_: cos(angle) >= cos(0.2)}
    return _control(env, "angle {:+.3f} rad, speed {:+.3f}", tests)


_PROFILES: dict[str, Callable[[Any], Profile]] = {
    "gymnasium.envs.toy_text.blackjack.BlackjackEnv": _blackjack,
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv": _cliff_walking,
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv": _frozen_lake,
    "gymnasium.envs.toy_text.taxi.TaxiEnv": _taxi,
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": _cart_pole,
    "gymnasium.envs.classic_control.mountain_car.MountainCarEnv": _mountain_car,
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": _acrobot,
    "gymnasium.envs.classic_control.pendulum.PendulumEnv": _pendulum,
}
