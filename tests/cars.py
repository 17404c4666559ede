"""Results on MountainCar for the views, with answers that are given and not searched for."""

import math
from dataclasses import replace
from functools import cache

import gymnasium as gym

from cfpdsl import query
from cfpdsl.answers.result import Result
from cfpdsl.core.evaluation import RuleUse
from cfpdsl.core.guarantee import Guarantee, Stop
from cfpdsl.core.policy import FOLLOW, Script
from cfpdsl.core.problem import Candidate, Solution
from cfpdsl.sim.patch import Patch
from cfpdsl.sim.rollout import evaluate, rollout
from cfpdsl.spec import loads

RULES = "when x > -0.1 & v > 0.014: do left\nwhen v < -0.03 & proposed = left: do coast"


def first_rule(obs, proposed):
    """Which of RULES applies."""
    x, v = map(float, obs)
    return 0 if x > -0.1 and v > 0.014 else 1 if v < -0.03 and proposed == 0 else None


def _plain():
    env, pump = gym.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0)
    return query(env, pump, "G(x > 0.45 -> v < 0.02)", max_deviations=0)


@cache
def searched():
    """The reference, and the run that RULES make of it."""
    plain = _plain()
    problem, own = plain.problem, plain.solution.reference
    run = rollout(problem, Patch(loads(RULES).rules, problem.actions, {}), 0)
    found = Candidate(Script.of(run), evaluation=own.evaluation.of(problem.monitor, run))
    return Result(problem, Solution([own, found], Guarantee(0, Stop("converged")), reference=own))


@cache
def patches():
    """The reference and RULES, over eight starts."""
    problem = replace(_plain().problem, question="starts", stochastic=True)

    def candidate(policy, target, *uses):
        found = evaluate(problem, policy, [(seed, None) for seed in range(8)]).evaluation(target)
        twins = [
            e._replace(baseline=rollout(problem, FOLLOW, e.episode.seed)) for e in found.examples
        ]
        return Candidate(policy, target, replace(found, examples=tuple(twins), rule_uses=uses))

    patch = Patch(loads(RULES).rules, problem.actions, {})
    own, found = candidate(FOLLOW, 0), candidate(patch, 1, RuleUse(3, 0.25), RuleUse(9, math.nan))
    problem = replace(problem, simulator=None)  # so that its page renders no frames
    return Result(problem, Solution([own, found], Guarantee(-1, Stop("sampled")), reference=own))
