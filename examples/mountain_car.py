"""A neural agent races over MountainCar's summit. Which rule would make it arrive gently?

`train_mountain_car.py` trained the agent.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np

from cfpdsl import Budget, repair, verify

net = dict(np.load(Path(__file__).with_name("mountain_car.npz")))


def agent(obs):
    return (np.tanh(obs @ net["w1"] + net["b1"]) @ net["w2"] + net["b2"]).argmax()


env, gentle = gym.make("MountainCar-v0"), "G(x > 0.45 -> v < 0.03)"
print(verify(env, agent, gentle, episodes=100), end="\n\n")

result = repair(env, agent, gentle, max_rules=1, seed=2, budget=Budget(steps=100_000, seconds=None))
print(result, end="\n\n")

patch = result.satisfying(gentle)[0]
print(patch.to_python())
