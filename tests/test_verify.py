"""`verify` answers for the agent, over all its starts."""

import random

import gymnasium as gym
import numpy as np
import pytest
from lakes import TableWorld, greedy
from mazes import Maze
from scipy.stats import binomtest

from cfpdsl import Budget, verify


def pump(obs):
    return 2 if obs[1] >= 0 else 0


def positions(env, seed):
    obs, over = env.reset(seed=seed)[0], False
    while not over:
        obs, _, terminated, truncated, _ = env.step(pump(obs))
        over = terminated or truncated
        yield float(obs[0])


def test_rates_intervals_and_the_failing_seed_are_those_of_a_plain_loop():
    env = gym.make("MountainCar-v0")
    least = [min(positions(env, seed)) for seed in range(60)]
    found = verify(env, pump, "G(obs[0] > -1.15)", "G(obs[0] > -2)", episodes=60)
    held = sum(x > -1.15 for x in least)
    assert (bool(found), found.satisfied) == (False, (False, True))
    assert found.probabilities == (held / 60, 1)
    assert found.intervals[0] == pytest.approx(binomtest(held, 60).proportion_ci())
    assert found.seeds == (next(s for s, x in enumerate(least) if x <= -1.15), None)
    assert found.margins[1].value == pytest.approx(min(least) + 2)
    again = verify(env, pump, "G(obs[0] > -1.15)", seed=found.seeds[0])
    assert (bool(again), again.exact, again.fails_at) == (False, True, found.fails_at[:1])
    assert f"seed {found.seeds[0]}" in str(found)


@pytest.mark.parametrize("draw", [random.random, np.random.random])
def test_a_reset_that_ignores_its_seed_is_covered_and_its_failure_replays(draw):
    class Anywhere(Maze):
        def reset(self, *, seed=None, options=None):
            self.cell = 0 if draw() < 0.1 else 2
            return self.cell, {}

    env = Anywhere(".mS.E")
    found = verify(env, lambda obs: 1, "G !m", labels=env.places, episodes=300)
    assert found.probabilities[0] == pytest.approx(0.9, abs=0.06)
    assert not verify(env, lambda obs: 1, "G !m", labels=env.places, seed=found.seeds[0])


def test_a_stochastic_policy_needs_no_key_and_no_list_of_actions():
    rng, env = np.random.default_rng(), gym.make("Pendulum-v1")

    def policy(obs):
        return rng.uniform(-2, 2, 1)

    found = verify(env, policy, "X(action[0] > 1)", horizon=2, episodes=400, min_probability=0.15)
    assert found.intervals[0][0] < 0.25 < found.intervals[0][1]
    assert found
    twice = verify(env, policy, "X(action[0] > 1)", horizon=2, episodes=400)
    assert (twice.probabilities, bool(twice)) == (found.probabilities, False)


def test_every_start_of_a_tabular_environment_is_played():
    env = gym.make("Taxi-v4")
    starts = np.flatnonzero(env.unwrapped.initial_state_distrib)
    seen = [env.reset(seed=seed)[0] for seed in range(1000)]
    rare = next(start for start in starts if start not in seen)
    assert not verify(env, greedy(env), f"obs != {rare}")


def test_a_declared_model_gives_exact_probabilities():
    env, policy = gym.make("FrozenLake-v1"), [0, 3, 0, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    exact, sampled = (verify(env, policy, "F goal", model=m) for m in (None, False))
    assert (exact.exact, sampled.exact) == (True, False)
    assert not verify(env, policy, "F goal", seed=exact.seeds[0], episodes=1, model=False)
    assert sampled.intervals[0][0] < exact.probabilities[0] < sampled.intervals[0][1]


def test_a_high_bound_gets_the_episodes_that_it_needs_and_a_budget_ends_them():
    env = Maze("S.E")
    assert verify(env, lambda obs: 1, "F(obs = 2)", min_probability=0.99)
    cut = verify(env, lambda obs: 1, "F(obs = 2)", min_probability=0.99, budget=Budget(steps=50))
    assert (bool(cut), cut.episodes) == (False, 25)


def bet(win):
    return {0: {0: [(win, 1, 1.0, True), (1 - win, 2, 0.0, True)]}, 1: {}, 2: {}}


class Redrawn(TableWorld):
    """Each seed has the same first observation, and `odds` gives its table."""

    def __init__(self, odds):
        super().__init__(bet(0.9), bet(0.9))
        self.odds = odds

    def reset(self, *, seed=None, options=None):
        begun = super().reset(seed=seed)
        self.P = self.table = bet(self.odds(self, seed))
        return begun


@pytest.mark.parametrize(
    ("odds", "rate"),
    [
        (lambda env, seed: 0.9 if seed % 2 else 0.1, 0.5),
        (lambda env, seed: 0.1 if env.np_random.random() < 1e-4 else 0.9, 0.9),
        (lambda env, seed: 0.1 if random.random() < 1e-4 else 0.9, 0.9),
    ],
    ids=["by the seed", "rarely", "by a global generator"],
)
def test_one_seeds_table_is_not_taken_for_every_seeds(odds, rate):
    found = verify(Redrawn(odds), [0] * 3, "F(obs = 1)", horizon=1, episodes=200)
    low, high = found.intervals[0]
    assert not found.exact and low < rate < high


def test_a_reset_that_draws_nothing_has_one_start():
    class Saving(Redrawn):
        def snapshot(self):
            return self.at

        def restore(self, saved):
            self.at = saved

    env = Saving(lambda env, seed: 0.9)
    found = verify(env, lambda obs: 0, "F(obs = 1)", horizon=50, episodes=20)
    assert found.exact and found.probabilities[0] == pytest.approx(0.9)
