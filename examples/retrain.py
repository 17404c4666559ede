"""Retrain on a preference: Q-learning on an environment that also pays for the treasure."""

from collections import defaultdict

import numpy as np

from cfpdsl.envs import Cliffwalking, WithPreferences

env = WithPreferences(Cliffwalking("other-side"), "F(treasure)", weights=20)
q = defaultdict(lambda: np.full(4, 20.0))  # optimism does the exploring

for _ in range(1500):
    obs, _ = env.reset()
    steps, done = 0, False
    while not done:
        values = q[obs["observation"], *obs["machines"]]
        action = values.argmax()
        obs, reward, terminated, truncated, info = env.step(action)
        future = 0 if terminated else q[obs["observation"], *obs["machines"]].max()
        values[action] = reward + future
        steps, done = steps + 1, terminated or truncated

print(f"The last episode took {steps} steps. Treasure found: {info['satisfied'][0]}.")
print(env.unwrapped.render())
