"""Every mutant is a patch that runs, reads back, and fires where the search believes it does."""

import random

import gymnasium as gym
import numpy as np
import pytest

from cfpdsl import Budget
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Meter
from cfpdsl.core.policy import FOLLOW, Agent
from cfpdsl.core.step import Step
from cfpdsl.core.task import task_of
from cfpdsl.learn.rules.features import Clause, Effect, Features
from cfpdsl.learn.rules.features import Test as Condition
from cfpdsl.learn.rules.mutations import Mutations
from cfpdsl.learn.rules.simpler import simpler
from cfpdsl.learn.rules.trials import Trials
from cfpdsl.pipeline import sampled_problem
from cfpdsl.sim.rollout import rollout
from cfpdsl.spec import loads

CASES = {
    "CartPole-v1": (lambda obs: int(obs[2] > 0), "G(abs(x) > 0.02 & did(left) -> F(x + v < 0))"),
    "Pendulum-v1": (lambda obs: obs[1:2], "G(obs[2] > 1 -> obs[0] < 0) & F upright"),
    "Blackjack-v1": (lambda obs: int(obs[0] < 19), "G(player <= 21)"),
    "Taxi-v4": (lambda obs: obs // 7 % 4, "G(row = 2 -> WX(passenger = R))"),
}


def sample(name):
    policy, pref = CASES[name]
    simulator = simulator_of(gym.make(name), policy, None, None, None)
    task, meter = task_of([pref], horizon=15), Meter(Budget(seconds=None), simulator)
    simulator.labeller.prepare(task.atoms, simulator.actions)
    with simulator:
        problem = sampled_problem(simulator, task, 0, "starts", meter)
        episodes = [rollout(problem, FOLLOW, seed) for seed in range(20)]
        features = Features(problem, episodes, 20)
        trials = Trials(problem, features, 1, lambda seed: (seed, None), meter)
        runs = [trials.run(trials.reference, seed) for seed in range(20)]
    return simulator, features, episodes, runs


@pytest.mark.parametrize("name", CASES)
def test_mutants(name):
    simulator, features, episodes, runs = sample(name)
    mutations = Mutations(features, list(features.literals.values()), 3, random.Random(0))
    clauses, fired = (), 0
    for number in range(400):
        episode, run = episodes[number % 20], runs[number % 20]
        clauses = mutations.mutate(mutations.draw(clauses, run), clauses, run, runs)
        if number % 10 == 9:
            clauses = random.Random(number).choice([(), *simpler(features, clauses, [run.rows])])
        patch = features.patch(clauses)
        assert tuple(loads(str(patch.rules)).rules) == patch.rules
        assert "abs(abs(" not in str(patch.rules)
        agent, positions = Agent(patch, simulator.reference), []
        for obs, action in zip(episode.observations[:-1], (None, *episode.actions)):
            agent.observe(Step(obs, action))
            assert simulator.env.action_space.contains(patch.act(agent.memory, obs, agent))
            positions.append(patch.fired(agent.memory, agent))
        believed = features.firing(clauses, run.rows)
        assert positions == [None if at < 0 else at for at in believed], patch.rules
        fired += np.any(believed >= 0)
    assert fired > 100


@pytest.mark.parametrize("sign, relation", [(1, ">"), (-1, "<")])
def test_a_sum_that_one_variable_decides_becomes_a_bound_on_it(sign, relation):
    _, features, _, runs = sample("CartPole-v1")
    x, v = ([column.name for column in features.columns].index(name) for name in "xv")
    clause = Clause((Condition(x, ">", 100, v, sign * 1000),), Effect("do", 0))
    found = simpler(features, (clause,), [run.rows for run in runs])
    bounds = [test for each in found for rule in each for test in rule.tests if not test.weight]
    assert [(bound.column, bound.relation) for bound in bounds] == [(v, relation)]
    assert bounds[0].value == pytest.approx(sign * 0.1, abs=0.1)
