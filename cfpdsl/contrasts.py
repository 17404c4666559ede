"""`why_not`: what would follow from another action in some state?"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from cfpdsl.answers.contrast import Contrast
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Budget, Meter, budget_of
from cfpdsl.core.ending import Goal
from cfpdsl.core.task import Task, task_of
from cfpdsl.core.values import brief, same
from cfpdsl.errors import CfpWarning, Error, whole
from cfpdsl.ops import WX, F, Formula, G, X, did, props
from cfpdsl.pipeline import Model
from cfpdsl.rm import to_rm
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import Simulator
from cfpdsl.spec import parse

_HERE = "<here>"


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
    hindsight: bool = False,
    deterministic: bool = False,
) -> Contrast:
    """The closest run that takes an action in a state, and what follows from it.

    Args:
        env, policy, *prefs: As `query` takes them.
        state: An observation, a function `obs -> bool`, or a formula about one state.
        action: The action, or its name.
        key: What `query` calls `state=`.
        labels, goal, require, horizon, seed, max_deviations, actions, budget, hindsight,
        deterministic: As `query` takes them.
    """
    simulator = simulator_of(env, policy, labels, key, actions, deterministic)
    budget, seed, space = budget_of(budget, Budget()), whole("seed", seed, 0), simulator.actions
    legal = space.legal(action) if space.continuous else None
    action = space.values[space.index(action)] if legal is None else legal
    model = Model(simulator, seed, budget, hindsight=hindsight)
    with simulator, Meter(budget, simulator).running() as meter:
        here, where = _place(simulator, state, seed)
        taking, taken = f"Taking {space.name(action)} {where}", did(space.key(action))

        def forcing(formula: Formula) -> Task:
            return task_of(prefs, [require, formula.named(taking)], goal, horizon, max_deviations)

        once, anyhow = forcing(F(here & X(taken))), None
        # No policy can be sure of reaching a state under noise, so there it acts each time.
        result = model.answer(once, meter.part(0.7), noisy=forcing(G(~here | WX(taken))))
        if not (result or result.random) and (failure := result.problem.task.ending.avoid):
            # If the step in question is a declared failure, then the question has named that one.
            fails: Any = parse(failure)
            only = G(X(fails).implies(here & X(taken))).named(f"no other {failure}")
            named = replace(once, required=(to_rm(only), *once.required))
            result = model.answer(named, meter.part(0.5)) or result
        if not (result or result.random):  # then what the action leads to is the thing to show
            anyhow = model.answer(replace(once, goal=Goal.ANY), meter)
    for atom, text in zip(result.unseen, result.warnings):
        text = text.replace(str(atom), f"Being {where}") if atom.label == _HERE else text
        warnings.warn(text, CfpWarning, stacklevel=2)
    return Contrast(taking, result, anyhow)


def _place(simulator: Simulator, state: Any, seed: int) -> tuple[Formula, str]:
    """A formula that holds in the state, and words for it."""
    obs = simulator.restart(seed).obs
    if isinstance(state, Formula) or (isinstance(state, str) and not isinstance(obs, str)):
        here = task_of((), goal=state).goal
        assert isinstance(here, Formula)
        return here, f"where {here}"
    if callable(state):
        simulator.labeller.define(_HERE, state)
        return props(_HERE), "in the given state"
    if not isinstance(obs, dict | tuple | list) and np.shape(obs) != np.shape(state):
        raise Error(f"The state {brief(state)} is not shaped like an observation, {brief(obs)}.")
    simulator.labeller.define(_HERE, lambda obs: same(obs, state))
    return props(_HERE), f"in state {brief(state)}"
