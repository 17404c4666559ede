"""When the environment or policy does something new in a known state: find out why, and say so."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from cfpdsl.core.actions import Actions
from cfpdsl.core.step import Valuation
from cfpdsl.core.values import brief
from cfpdsl.errors import Error, named
from cfpdsl.sim.simulator import Simulator

if TYPE_CHECKING:
    from cfpdsl.model.recorder import Recorder

REPLAYS = 20
"""How often a history is replayed to tell whether it is stochastic."""


def _pass_state() -> str:
    return (
        f"Pass {named('state')}, a function that returns all that the future depends on; it may "
        "read the environment, as `lambda obs: (obs, env.unwrapped.has_key)` does."
    )


class Stochastic(Error):
    """The same actions from the same start had different effects."""


class StochasticPolicy(Error):
    """The reference chose different actions in one state."""


class HiddenState(Error):
    """Two states that behave differently have one key."""


class TooManyStates(Error):
    """No table can hold the model: its states, or the reference's actions, are countless."""


def contradiction(recorder: Recorder, edge: int, first: list[int], second: list[int]) -> Error:
    """The error for an edge that did one thing after `first` and another after `second`."""
    simulator, (state, index) = recorder.simulator, divmod(edge, recorder.table.width)
    where = f"action {simulator.actions.names[index]} in state {brief(recorder.table.obs[state])}"
    noise = Stochastic(f"The environment is random: {where} has more than one effect.")
    outcomes = []
    for history in (first, second) if first else (second,):
        seen = [_play(recorder, history) for _ in range(REPLAYS)]
        if len({signature for signature, _ in seen}) > 1:
            return noise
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
            "If that is a time limit, only truncate there, or pass "
            f"{named('horizon', longer - 1)}. "
            if timely and (a if len(first) == longer else b)[2]
            else ""
        )
        return HiddenState(
            f"The state key hides something: {where} has two effects.\n"
            f"  After {_spell(simulator, first[:-1])}, it {outcomes[0][1]}.\n"
            f"  After {_spell(simulator, second[:-1])}, it "
            f"{outcomes[1][1]}.\n{advice}{_pass_state()}"
        )
    if simulator.drew():
        return noise
    suspects = (
        "its `snapshot` or `restore` leaves something out, " if simulator.profile.snapshot else ""
    )
    return HiddenState(
        f"The environment disagrees with what it did before: {where} now {outcomes[1][1]}. Either "
        f"{suspects}it has changed, `reset` leaves something behind, it is rarely random, or the "
        f"state key hides something. {_pass_state()}"
    )


def other_labels(recorder: Recorder, state: int, number: int) -> Error:
    simulator, table, history = recorder.simulator, recorder.table, recorder.history()
    was = table.bare.get(state, table.state_valuation[state])
    changed = sorted(_said(table.valuations[number]) ^ _said(table.valuations[was]))
    where = f"state {brief(table.obs[state])}"
    if len({_play(recorder, history)[0] for _ in range(REPLAYS)}) > 1:
        where += ", at random"
    return HiddenState(
        f"The state key hides something that the labels read: {', '.join(changed)} is sometimes "
        f"true and sometimes false in {where}. It changed after {_spell(simulator, history)}.\n"
        f"{_pass_state()} For a label about the last step, use `on_step`."
    )


def other_action(simulator: Simulator, first: Any, second: Any, same: bool) -> Error:
    if not same:
        return HiddenState(
            f"The state key hides something that the policy reads: {brief(first)} and "
            f"{brief(second)} have one key, and it acts differently in them. Make {named('state')} "
            "tell them apart."
        )
    return StochasticPolicy(
        f"The policy is random, or keeps hidden memory: it chose different actions in state "
        f"{simulator.name(second)}. Pass its greedy form, or declare the memory with an object "
        "that has `remember(memory, action, obs)` and `act(memory, obs)`. If it reads the "
        f"environment, add what it reads to {named('state')}. `verify` and `repair` take it as it "
        "is."
    )


def restless_start(seed: int, first: Any, second: Any) -> Error:
    return Error(
        f"`reset(seed={seed})` gave two different starts: {brief(first)} and "
        f"{brief(second)}. Draw the start from `self.np_random` after `super().reset(seed=seed)`, "
        "and freeze any wrapper that keeps running statistics."
    )


def unlisted(actions: Actions, action: Any) -> Error:
    return TooManyStates(
        f"The policy chose {actions.name(action)}, which is not in {named('actions')}, and a model "
        "needs all its actions listed. `query` takes it as it is."
    )


def _said(valuation: Valuation) -> set[str]:
    return {*map(str, valuation.labels), *(f"{name}={x}" for name, x in valuation.values)}


def _play(recorder: Recorder, history: Sequence[int]) -> tuple[tuple[Any, ...], str]:
    """All that can be seen of a history, and its last step in words."""
    simulator, recorder.over = recorder.simulator, True
    simulator.restart(recorder.seed)
    seen: list[Hashable] = []
    for index in history:
        step = simulator.step(simulator.actions.values[index])
        valuation = simulator.label(step)
        seen.append((simulator.key(step.obs), valuation, step.terminated, step.truncated))
        if step.terminated or step.truncated:
            break
    verb = (
        "terminates in" if step.terminated else "is truncated in" if step.truncated else "leads to"
    )
    said = sorted(_said(valuation)) if simulator.labeller.reads_steps else ()
    return tuple(
        seen
    ), f"{verb} {simulator.name(step.obs)}" + f", labelled {', '.join(said)}" * bool(said)


def _spell(simulator: Simulator, indices: Sequence[int]) -> str:
    parts = [
        simulator.actions.names[index] + (f" x{count}" if count > 1 else "")
        for index, count in ((index, len(list(same))) for index, same in itertools.groupby(indices))
    ]
    if len(parts) > 40:
        parts[20:-20] = ["..."]
    return f"[{', '.join(parts)}]" if parts else "reset"
