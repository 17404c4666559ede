"""The ready profiles of Gymnasium's toy-text environments."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from cfpdsl.core.step import Cell
from cfpdsl.envs.variables import Variables, profile_with
from cfpdsl.sim.profile import Profile, on_step

_STANDS = "RGYB"
_CELL = {"row": "from 0 at the top", "col": "from 0 at the left"}


def _tabular(env: Any, names_of: Callable[[int], Iterable[str]], **meanings: str) -> Profile:
    labels = cache(lambda state: frozenset(names_of(state)))
    every = sorted(set().union(*map(labels, range(env.observation_space.n))))

    def restore(snapshot: Any) -> None:
        env.s = snapshot

    return Profile(
        labels=lambda obs: labels(int(obs)),
        propositions=every,
        observed=dict.fromkeys(label.partition("=")[0] for label in every),
        meanings=_CELL | meanings,
        observe=lambda: int(env.s),
        state_key=int,
        default_goal="goal",
        snapshot=lambda: env.s,
        restore=restore,
        stepper=env,
    )


def _grid(
    env: Any, rows: tuple[str, ...], hazard: str | None, actions: str, **meanings: str
) -> Profile:
    kinds = {"S": "start", "G": "goal"} | ({"C": hazard} if hazard else {})
    width = len(rows[0])

    def labels(state: int) -> list[str]:
        row, col = divmod(state, width)
        near = rows[row][max(col - 1, 0) : col + 2]
        near += "".join(line[col] for line in rows[max(row - 1, 0) : row + 2])
        names = [name for cell, name in kinds.items() if cell == rows[row][col]]
        return [f"row={row}", f"col={col}", *names] + ["safe"] * ("C" not in near)

    return replace(
        _tabular(env, labels, start="on a start square", goal="on a goal square", **meanings),
        action_names=tuple(actions.split()),
        describe=lambda obs: "row {}, column {}".format(*divmod(int(obs), width)),
        grid_map=lambda: rows,
        locate=lambda obs: divmod(int(obs), width),
    )


def cliff_walking(env: Any) -> Profile:
    # The cliff is no state: a step into it pays -100 and leads to the start.
    rows = ("." * 12,) * 3 + (f"S{'C' * 10}G",)
    meanings = {"safe": "not beside the cliff", "cliff": "a fall, which leads back to the start"}
    profile = _grid(env, rows, None, "up right down left", **meanings)
    fell = on_step(lambda step: bool(step.reward <= -100))
    return replace(
        profile, step_labels={"cliff": fell}, failure="cliff", grid_legend={"C": "cliff"}
    )


def frozen_lake(env: Any) -> Profile:
    rows = tuple(b"".join(row).decode().replace("F", ".").replace("H", "C") for row in env.desc)
    meanings = {"safe": "not in or beside a hole", "hole": "in a hole, which ends the episode"}
    profile = _grid(env, rows, "hole", "left down right up", **meanings)
    return replace(profile, grid_legend={"C": "hole"})


def taxi(env: Any) -> Profile:
    stands = dict(zip(env.locs, _STANDS))

    def labels(state: int) -> list[str]:
        row, col, passenger, destination = env.decode(state)
        names = [f"row={row}", f"col={col}", f"destination={_STANDS[destination]}"]
        names.append(f"passenger={[*_STANDS, 'taxi'][passenger]}")
        if (row, col) in stands:
            names.append(f"at={stands[row, col]}")
        return names + ["carrying"] * (passenger == 4) + ["goal"] * (passenger == destination)

    def locate(obs: Any) -> Cell:
        row, col, *_ = env.decode(int(obs))
        return row, col

    def describe(obs: Any) -> str:
        *_, passenger, destination = env.decode(int(obs))
        where = "aboard" if passenger == 4 else f"at {_STANDS[passenger]}"
        return f"taxi at {locate(obs)}, passenger {where}, going to {_STANDS[destination]}"

    def grid_map() -> tuple[str, ...]:
        marks = {locate(env.s): "S"} | {cell: name.lower() for cell, name in stands.items()}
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

    def fickle_restore(snapshot: Any) -> None:
        env.s, env.fickle_step = snapshot

    profile = _tabular(
        env,
        labels,
        at="the stand that the taxi is at",
        passenger="where the passenger is",
        destination="where the passenger is going",
        carrying="the passenger is aboard",
        goal="the passenger is delivered",
        illegal="a pickup or dropoff that pays -10",
    )
    if getattr(env, "fickle_passenger", False):
        profile = replace(
            profile,
            state_key=fickle_key,
            snapshot=lambda: (env.s, env.fickle_step),
            restore=fickle_restore,
            redraw=redraw,
        )
    return replace(
        profile,
        step_labels={"illegal": on_step(lambda step: bool(step.reward == -10))},
        action_names=("south", "north", "east", "west", "pickup", "dropoff"),
        describe=describe,
        grid_map=grid_map,
        locate=locate,
        grid_legend={name.lower(): f"stand {name}" for name in _STANDS},
        grid_walls=grid_walls,
    )


def blackjack(env: Any) -> Profile:
    from gymnasium.envs.toy_text.blackjack import draw_card

    def redraw() -> None:
        env.dealer[1] = draw_card(env.np_random)  # type: ignore[no-untyped-call]

    def state_key(obs: Any) -> Hashable:
        """A natural is paid differently from another 21."""
        return (*obs, "natural") if obs[0] == 21 and len(env.player) == 2 else tuple(obs)

    seen: Variables = {
        "player": (lambda obs: int(obs[0]), "the sum of the player's cards"),
        "dealer": (lambda obs: int(obs[1]), "the dealer's open card; an ace is 1"),
        "usable_ace": (lambda obs: bool(obs[2]), "the player has an ace that counts 11"),
        "bust": (lambda obs: bool(obs[0] > 21), "the player's sum is over 21"),
    }
    profile = profile_with(seen, {}, "player dealer usable_ace")
    outcomes = {"won": "the game ends in a win", "lost": "the game ends in a loss"}
    return replace(
        profile,
        step_labels={
            "won": on_step(lambda step: bool(step.reward > 0)),
            "lost": on_step(lambda step: bool(step.reward < 0)),
        },
        meanings={**(profile.meanings or {}), **outcomes},
        observe=env._get_obs,
        state_key=state_key,
        default_goal="won",
        action_names=("stick", "hit"),
        redraw=redraw,
    )
