"""Noise that one seed would hide, and `why_not` in stochastic environments."""

import random
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from lakes import TableWorld, greedy, near, play

from cfpdsl import Budget, query, verify, why_not

LAKE = gym.make("FrozenLake-v1")
POLICY = greedy(LAKE)
SMALL = Budget(steps=4_000)


def inside(truth, answer):
    low, high = answer.intervals["probability"]
    return low < truth < high


def test_a_generator_inside_a_simulator_is_noise():
    class Simulated(TableWorld):
        def reset(self, *, seed=None, options=None):
            self.sim = SimpleNamespace(parts=[{"rng": np.random.default_rng(seed)}])
            return super().reset(seed=seed)

        def step(self, action):
            won = self.sim.parts[0]["rng"].random() < 0.7
            return 2 - won, float(won), True, False, {}

    result = query(Simulated({0: [[]], 1: [], 2: []}), [0], horizon=1, budget=SMALL)
    assert (result.random, result.exact) == (True, False)
    assert inside(0.7, result.reference)


def test_a_rare_slip_from_the_global_generator_is_noise():
    class Slipping(TableWorld):
        def step(self, action):
            return 1 + (random.random() < 0.01), 1.0, True, False, {}

    random.seed(0)
    labels = {"fell": lambda obs: obs == 2}
    for _ in range(5):
        assert not verify(Slipping({0: [[]], 1: [], 2: []}), [0], "G !fell", labels=labels)


def test_the_dealers_hidden_card_is_not_the_seeds():
    def busts(total, ace):
        if (score := total + 10 * (ace and total <= 11)) >= 17:
            return score > 21
        return sum(busts(total + min(c, 10), ace or c == 1) for c in range(1, 14)) / 13

    env = gym.make("Blackjack-v1")
    assert env.reset(seed=0)[0][:2] == (11, 10)
    assert inside(busts(10, False), query(env, lambda obs: 0, goal="won", budget=SMALL).reference)


def test_a_fickle_passenger_is_fickle_once():
    env = gym.make("Taxi-v4", fickle_passenger=True)
    policy = greedy(env)
    result = query(env, policy, "F destination == G", seed=2, budget=Budget(steps=20_000))
    (answer,) = result.satisfying(0)
    assert answer.deviations < 0.5  # no detour can change their mind again
    assert inside(0.1, answer)


def test_why_not_takes_the_action_each_time():
    found = why_not(LAKE, POLICY, 14, "right")
    assert "Taking right in state 14, each time, can finish" in str(found)
    assert "each time" in found._repr_html_()
    assert found.diff().states[0].observation == 14
    episodes = play(LAKE, found.answer, POLICY, 100)
    assert near(found.answer.probability, [15 in seen for seen, *_ in episodes])
    assert "needs no change" in why_not(LAKE, POLICY, 3, "up").summary
    assert "leaves no way" in why_not(LAKE, POLICY, 14, "left", horizon=20).summary
