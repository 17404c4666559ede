"""`query` and `explore`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from cfpdsl.answers.result import Result, warned
from cfpdsl.core.budget import Budget, Meter, budget_of
from cfpdsl.core.task import task_of
from cfpdsl.envs import ready
from cfpdsl.errors import Error, whole
from cfpdsl.pipeline import Model
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import Simulator

EXPLORING = Budget(states=5_000_000, seconds=None)
"""The default budget of `explore`."""


def query(
    env: Any,
    policy: Any,
    *prefs: Any,
    labels: Labels | None = None,
    goal: Any = None,
    require: Any = (),
    horizon: int | None = None,
    seed: int = 0,
    state: Callable[[Any], Hashable] | None = None,
    max_deviations: int | None = None,
    learner: Any = None,
    actions: Any = None,
    budget: Budget | None = None,
    min_probability: float | None = None,
    model: Any = None,
    hindsight: bool = False,
    deterministic: bool = False,
    n_jobs: int = 1,
) -> Result:
    """From one start, the policies that satisfy each achievable subset with the fewest deviations.

    Args:
        env: A Gymnasium environment, or a function that makes one.
        policy: The reference: a function, a table, a Q-table, a Stable-Baselines3 model, a torch
            module, an object with `remember` and `act`, or an earlier answer.
        *prefs: Formulas, their text, loaded specs, soft preferences, machines, `RETURN`, lists of
            these, or a dict of them by name.
        labels: A mapping of names to functions of the observation, which adds to the environment's
            own labels; or a function from the observation to names, which replaces them.
        goal: A Boolean formula that holds where a run must terminate, or `SURVIVE`. By default it
            is the environment's declared task, a label named `goal`, or what the reference shows.
        require: A formula, or several, that every answer satisfies.
        horizon: The most steps; by default, the environment's time limit.
        seed: Picks the start.
        state: A function of the observation that gives all that the future depends on. Passing it
            vouches for that.
        max_deviations: Ends the search at runs with so many deviations.
        learner: `cfpdsl.learn.Exact()`, the default, or `cfpdsl.learn.Online(...)`.
        actions: The actions that may replace the reference's, as a list or by name.
        budget: Bounds the whole call.
        min_probability: Under noise, the probability that each answer must reach; by default,
            within 0.01 of the best.
        model: The transition probabilities, in the form of `env.unwrapped.P`; or False not to use
            the environment's own.
        hindsight: Whether to ask about the seed's very episode, with the draws that it had.
        deterministic: Vouches that the steps are deterministic, though they draw random numbers.
        n_jobs: The processes that a search may use, or -1 for all; `env` must be a function.
    """
    task = task_of(prefs, require, goal, horizon, max_deviations, min_probability)
    if isinstance(learner, type) or not (learner is None or hasattr(learner, "solver")):
        raise Error("`learner=` takes a learner from `cfpdsl.learn`, such as `Online()`.")
    simulator = simulator_of(env, policy, labels, state, actions, deterministic)
    if n_jobs != 1 and not (isinstance(n_jobs, int) and n_jobs and simulator.make_env):
        raise Error(
            "`n_jobs=` takes a number of workers, or -1 for all, and needs `env` as a function "
            "that makes one, such as `lambda: gymnasium.make('CartPole-v1')`."
        )
    budget, seed = budget_of(budget, Budget()), whole("seed", seed, 0)
    known = Model(simulator, seed, budget, model, hindsight=hindsight, n_jobs=n_jobs)
    with simulator, Meter(budget, simulator).running() as meter:
        result = known.answer(task, meter, learner)
    return warned(result)


def explore(
    env: Any,
    policy: Any,
    *,
    labels: Labels | None = None,
    horizon: int | None = None,
    seed: int = 0,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    model: Any = None,
    deterministic: bool = False,
) -> Model:
    """Learn the whole reachable model once, to ask it many questions.

    Args:
        env, policy, labels, horizon, seed, state, actions, model, deterministic: As `query` takes
            them.
        budget: Bounds the exploration, and each later query; by default 5,000,000 states.
    """
    simulator = simulator_of(env, policy, labels, state, actions, deterministic)
    known = Model(simulator, whole("seed", seed, 0), budget_of(budget, EXPLORING), model)
    return known.learn(task_of((), horizon=horizon).horizon)


def simulator_of(
    env: Any, policy: Any, labels: Any, state: Any, actions: Any, deterministic: bool = False
) -> Simulator:
    """The simulator, with the environment's ready profile."""
    return Simulator(
        env,
        policy,
        ready=ready,
        labels=labels,
        state=state,
        actions=actions,
        deterministic=deterministic,
    )
