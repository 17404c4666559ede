"""When the environment or policy does something new in a known state: find out why, and say so."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from cfpdsl.core.values import brief
from cfpdsl.errors import Error
from cfpdsl.model.table import Table
from cfpdsl.sim.profile import Step
from cfpdsl.sim.simulator import World

REPLAYS = 20
"""How often a history is replayed to tell whether chance is at work."""

_PASS_STATE = (
    "Pass `state=`, a function that returns all that the future depends on; it may read the "
    "environment, as in `state=lambda obs: (obs, env.unwrapped.has_key)`."
)


class RandomEnvironment(Error):
    """The same actions from the same start had different effects."""


class HiddenState(Error):
    """Two states that behave differently have one key."""


def contradiction(
    world: World, table: Table, edge: int, first: list[int], second: list[int]
) -> Error:
    """The error for an edge that did one thing after `first` and another after `second`."""
    state, move = divmod(edge, table.width)
    where = f"action {world.actions.names[move]} in state {brief(table.obs[state])}"
    chance = RandomEnvironment(f"The environment is random: {where} has more than one effect.")
    before = world.dice.position()
    outcomes = []
    for history in (first, second) if first else (second,):
        seen = [_play(world, history) for _ in range(REPLAYS)]
        if len({signature for signature, _ in seen}) > 1:
            return chance
        outcomes.append(seen[0])
    if not first:
        return HiddenState(
            f"The environment disagrees with the stored model: {where} now {outcomes[0][1]}. "
            "Explore it again."
        )
    if outcomes[0][0][-1] != outcomes[1][0][-1]:
        (*_, a), (*_, b) = outcomes[0][0], outcomes[1][0]
        longer = max(len(first), len(second))
        timely = a[0] == b[0] and a[2] != b[2]
        advice = (
            f"If that is a time limit, only truncate there, or pass `horizon={longer - 1}`. "
            if timely and (a if len(first) == longer else b)[2]
            else ""
        )
        return HiddenState(
            f"The state key hides something: {where} has two effects.\n"
            f"  After {_spell(world, first[:-1])}, it {outcomes[0][1]}.\n"
            f"  After {_spell(world, second[:-1])}, it {outcomes[1][1]}.\n{advice}{_PASS_STATE}"
        )
    if world.dice.position() != before:
        return chance
    suspects = (
        "its `snapshot` or `restore` leaves something out, " if world.profile.snapshot else ""
    )
    return HiddenState(
        f"The environment disagrees with what it did before: {where} now {outcomes[1][1]}. Either "
        f"{suspects}it has changed, `reset` leaves something behind, or it is rarely random."
    )


def other_labels(world: World, table: Table, state: int, letter: int, history: list[int]) -> Error:
    changed = sorted(map(str, table.letters[letter] ^ table.letters[table.state_letter[state]]))
    where = f"state {brief(table.obs[state])}"
    if len({_play(world, history)[0] for _ in range(REPLAYS)}) > 1:
        where += ", at random"
    return HiddenState(
        f"The state key hides something that the labels read: {', '.join(changed)} is sometimes "
        f"true and sometimes false in {where}. It changed after {_spell(world, history)}.\n"
        f"{_PASS_STATE} For a label about the last step, use `on_step`."
    )


def other_advice(world: World, first: Any, second: Any, same: bool) -> Error:
    if not same:
        return HiddenState(
            f"The state key hides something that the policy reads: {brief(first)} and "
            f"{brief(second)} have one key, and it acts differently in them. Make `state=` tell "
            "them apart."
        )
    return Error(
        f"The policy is random, or keeps hidden memory: it chose different actions in state "
        f"{world.name(second)}. Pass its greedy form, or declare the memory with an object that "
        "has `remember(memory, action, obs)` and `act(memory, obs)`. If it reads the environment, "
        "add what it reads to `state=`."
    )


def restless_start(world: World, first: Any, second: Any) -> Error:
    return Error(
        f"`reset(seed={world.seed})` gave two different starts: {brief(first)} and "
        f"{brief(second)}. Draw the start from `self.np_random` after `super().reset(seed=seed)`, "
        "and freeze any wrapper that keeps running statistics."
    )


def _play(world: World, history: Sequence[int]) -> tuple[tuple[Any, ...], str]:
    """All that can be seen of a history, and its last step in words."""
    world.reset()
    seen: list[Hashable] = []
    for move in history:
        action = world.actions.values[move]
        obs, reward, terminated, truncated, info = world.env.step(action)
        letter = world.labeller.of_step(Step(obs, action, reward, terminated, info))
        seen.append((world.key(obs), letter, bool(terminated), bool(truncated)))
        if terminated or truncated:
            break
    verb = "terminates in" if terminated else "is truncated in" if truncated else "leads to"
    labels = (
        f", labelled {', '.join(sorted(letter))}" if world.labeller.step_tests and letter else ""
    )
    return tuple(seen), f"{verb} {world.name(obs)}{labels}"


def _spell(world: World, moves: Sequence[int]) -> str:
    parts = [
        world.actions.names[move] + (f" x{count}" if count > 1 else "")
        for move, count in ((move, len(list(same))) for move, same in itertools.groupby(moves))
    ]
    if len(parts) > 40:
        parts[20:-20] = ["..."]
    return f"[{', '.join(parts)}]" if parts else "reset"
