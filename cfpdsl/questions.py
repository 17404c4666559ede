"""Two narrower questions: does the policy satisfy these, and why not that action?"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.contrast import Contrast
from cfpdsl.answers.verification import Verification
from cfpdsl.api import Model, world_of
from cfpdsl.core.budget import Budget
from cfpdsl.core.ending import ANY_END
from cfpdsl.core.task import Request, request
from cfpdsl.core.values import brief
from cfpdsl.errors import CfpWarning, Error
from cfpdsl.learn.pareto.solver import Exact
from cfpdsl.model.diagnostics import HiddenState
from cfpdsl.model.signs import least_probability, unless_random
from cfpdsl.ops import LAST, WX, F, Formula, G, X, did, props
from cfpdsl.rm import to_rm
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import World


def verify(
    env: Any,
    policy: Any,
    *prefs: Any,
    labels: Labels | None = None,
    horizon: int | None = None,
    seed: int = 0,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    min_probability: float | None = None,
    model: Any = None,
) -> Verification:
    """Whether the policy as it is satisfies each preference, and where it first fails.

    In a random environment each must hold always, or else with at least `min_probability`.
    """
    least = least_probability(min_probability)
    asked = request(prefs, horizon=horizon)
    at_goal = [to_rm(F(LAST & asked.goal)).named("goal")] if isinstance(asked.goal, Formula) else []
    asked = replace(
        asked, prefs=(*asked.prefs, *asked.required, *at_goal), required=(), goal=ANY_END
    )
    if not asked.prefs:
        raise Error("There is nothing to verify. Pass at least one preference.")
    world = world_of(env, policy, labels, state, actions, seed)
    found = unless_random(world, lambda: Verification(_own_run(world, asked)), model)
    if found is None:
        found = Model(world).random(model).verify(asked, least)
    for atom in found.reference.question.unseen:
        if not world.labeller.declares(atom):
            text = f"{atom} is never true on the policy's run. Is it a name that the labels give?"
            warnings.warn(text, CfpWarning, stacklevel=2)
    return found


def _own_run(world: World, asked: Request) -> Answer:
    try:
        reference = Model(world).reference(asked)
    except HiddenState:  # a single run needs no key: let the time tell its states apart
        world.policy = world.policy.timed()
        reference = Model(world).reference(asked)
    if reference.run.end == "loops":
        raise Error(
            f"The policy goes round in a loop after {reference.steps} steps, and a verdict needs "
            "an end. Pass `horizon=`."
        )
    return reference


def why_not(
    env: Any,
    policy: Any,
    state: Any,
    action: Any,
    *prefs: Any,
    labels: Labels | None = None,
    goal: Any = None,
    require: Any = (),
    horizon: int | None = None,
    seed: int = 0,
    key: Callable[[Any], Hashable] | None = None,
    max_deviations: int | None = None,
    actions: Any = None,
    budget: Budget | None = None,
) -> Contrast:
    """The closest run that takes `action` in `state`, and what follows from it.

    `state` is an observation, a function `obs -> bool`, or a formula about one state. `key` is
    what `query` calls `state=`.
    """
    world = world_of(env, policy, labels, key, actions, seed)
    move = world.actions.move(action)
    with world:
        named = isinstance(world.reset(), str)
    if isinstance(state, Formula) or (isinstance(state, str) and not named):
        here = request((), goal=state).goal
        assert isinstance(here, Formula)
        where = f"where {here}"
    else:
        where = "in the given state" if callable(state) else f"in state {brief(state)}"
        world.labeller.define("<here>", state if callable(state) else _equal_to(state))
        here = props("<here>")
    taking = f"Taking {world.actions.names[move]} {where}"
    taken = did(world.actions.plain[move])

    def forcing(formula: Formula) -> Request:
        return request(prefs, [require, formula.named(taking)], goal, horizon, max_deviations)

    def once() -> Contrast:
        result = model.answer(asked := forcing(F(here & X(taken))), Exact())
        # If it rules out finishing, what it leads to instead is the very thing to show.
        anyhow = None if result else model.answer(replace(asked, goal=ANY_END), Exact())
        return Contrast(taking, result, anyhow)

    model = Model(world, budget)
    found = unless_random(world, once)
    if found is None:
        from cfpdsl.answers.chance.contrast import ChanceContrast

        found = ChanceContrast(taking, model.random().answer(forcing(G(~here | WX(taken)))))
    question = found.result.question
    for atom, text in zip(question.unseen, question.warnings):
        warnings.warn(
            text.replace(str(atom), f"Being {where}") if atom.label == "<here>" else text,
            CfpWarning,
            stacklevel=2,
        )
    return found


def _equal_to(state: Any) -> Callable[[Any], bool]:
    return lambda obs: _same(obs, state)


def _same(obs: Any, typed: Any) -> bool:
    """Whether an observation is the one that the user typed, in whatever containers."""
    if isinstance(obs, Mapping):
        alike = isinstance(typed, Mapping) and obs.keys() == typed.keys()
        return alike and all(_same(obs[name], typed[name]) for name in obs)
    if isinstance(obs, tuple | list):
        return len(obs) == len(typed) and all(map(_same, obs, typed))
    if isinstance(obs, np.ndarray) and obs.dtype.kind == "f":
        typed = np.asarray(typed, obs.dtype)
    if np.shape(obs) != np.shape(typed):
        raise Error(f"the state {brief(typed)} is not shaped like an observation")
    return bool(np.array_equal(obs, typed))
