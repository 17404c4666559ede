"""`repair`: a few rules that make an agent comply from any start. `patched` applies rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from cfpdsl.answers.result import Result, warned
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Budget, Meter, budget_of
from cfpdsl.core.policy import FOLLOW
from cfpdsl.core.task import Task, task_of
from cfpdsl.errors import Error, named, whole
from cfpdsl.ops import Rule
from cfpdsl.pipeline import sampled_problem
from cfpdsl.pipeline.patches import solve_rules
from cfpdsl.pipeline.problems import problem_of
from cfpdsl.sim.patch import Patch, atoms_of, is_proposed
from cfpdsl.sim.patched import Patched
from cfpdsl.sim.places import Observed
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.rollout import rollout
from cfpdsl.sim.spaces import check_overrides

REPAIRING = Budget(steps=400_000, seconds=58)
"""The default budget of `repair`."""
MAX_RULES = 20
_SAMPLE = 3, 100, 1_000  # that show where the variables are: the fewest episodes, the most, steps


def repair(
    env: Any,
    policy: Any,
    *prefs: Any,
    labels: Labels | None = None,
    goal: Any = None,
    require: Any = (),
    horizon: int | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    seed: int = 0,
    max_rules: int = 4,
    min_probability: float | None = None,
) -> Result:
    """For each subset of the preferences, a few rules over the policy that work from any start.

    An answer is a patch, whose figures come from seeds that the search never saw.

    Args:
        env: A Gymnasium environment, or a function that makes one.
        policy: The reference, in any form that `query` takes. It may be stochastic.
        *prefs: As `query` takes them, but for sums. A soft one must never be violated.
        labels: As `query` takes them. A rule may test these, and the observation's entries.
        goal: A Boolean formula that holds where a run must terminate, or `SURVIVE`. By default it
            is the environment's declared task, a label named `goal`, or what the reference shows.
        require: A formula, or several, without which an episode is no success.
        horizon: The most steps; by default, the environment's time limit, or else 1,000.
        actions: The actions that a rule may take, as a list or by name.
        budget: Bounds the whole call; by default, 400,000 steps and 58 seconds.
        seed: Seeds the search, and picks the starts that it and the measurement use.
        max_rules: The most rules in a patch.
        min_probability: The success that an answer must show, down to which the search gives up
            success for fewer deviations. By default it aims for the highest.
    """
    task = task_of(prefs, require, goal, horizon, None, min_probability)
    if whole("max_rules", max_rules, 1) > MAX_RULES:
        raise Error(f"{named('max_rules')} is at most {MAX_RULES}, not {max_rules}.")
    budget, seed = budget_of(budget, REPAIRING), whole("seed", seed, 0)
    simulator = simulator_of(env, policy, labels, None, actions)
    check_overrides(simulator.actions, simulator.env.action_space)
    simulator.labeller.prepare(task.atoms, simulator.actions)
    with simulator, Meter(budget, simulator).running() as meter:
        problem = sampled_problem(simulator, task, seed, "starts", meter)
        result = solve_rules(problem, meter, max_rules)
    return warned(result)


def patched(
    env: Any, policy: Any, rules: Any, *, labels: Labels | None = None, actions: Any = None
) -> Patched:
    """The policy with rules over it, as an agent for `verify`, Stable-Baselines3 or export.

    Args:
        env: The environment. A few episodes are played in it, to see which entry of the
            observation each variable is. Labels that read the environment read this one, and
            the agent then refuses to play another.
        policy: The reference, in any form that `query` takes.
        rules: An answer's `rules`, a loaded spec, the text of one, or a list of `ops.Rule`.
        labels: Those that the rules read, as `query` takes them.
        actions: Gives names to actions, as in `query`.
    """
    rules, (fewest, most, steps) = _rules_of(rules), _SAMPLE
    simulator = simulator_of(env, policy, labels, None, actions)
    atoms = [atom for atom in atoms_of(rules) if not is_proposed(atom)]
    simulator.labeller.prepare(atoms, simulator.actions)
    with simulator:
        problem = problem_of(simulator, Task((), horizon=steps), 0, "starts")
        episodes = [rollout(problem, FOLLOW, seed) for seed in range(fewest)]
        while len(episodes) < most and sum(map(len, episodes)) < steps:
            episodes.append(rollout(problem, FOLLOW, len(episodes)))
        observed = Observed.of(simulator, episodes)
        valuations = [valuation for episode in episodes for valuation in episode.valuations]
        simulator.labeller.unseen(atoms, valuations, whole=False)  # refuses a misspelt name
        patch = Patch(rules, simulator.actions, *observed, simulator.labeller, simulator.masks)
        patch.deploy(problem)
    return Patched(patch, simulator.reference, getattr(simulator.env, "observation_space", None))


def _rules_of(given: Any) -> list[Rule]:
    if isinstance(given, str):
        from cfpdsl.spec import loads

        if given.endswith(".cfp") and "\n" not in given:
            raise Error(f"{given!r} looks like a file. Pass `cfpdsl.load({given!r})`.")
        given = loads(given)
    given = getattr(given, "rules", given)
    rules = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(rule, Rule) for rule in rules):
        raise Error(
            "`rules` takes an answer's `rules`, a loaded spec, or text such as "
            "'when x > 0.3: do left'."
        )
    return rules
