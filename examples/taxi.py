"""Taxi, with a Q-table: what if the driver had avoided the junction at (2, 3), or called at G?"""

import gymnasium as gym
import numpy as np

from cfpdsl import query

env = gym.make("Taxi-v4")

# A Q-table by value iteration. Yours can come from anywhere.
table = np.array([[moves[0] for moves in state.values()] for state in env.unwrapped.P.values()])
_, successor, reward, done = table.transpose(2, 0, 1)
q = np.zeros_like(reward)
for _ in range(50):
    q = reward + 0.95 * (1 - done) * q.max(axis=1)[successor.astype(int)]

# The seed picks the start. The labels and the goal come ready.
result = query(env, q, "G(!(row == 2 & col == 3))", 'F(at == "G")', seed=0)

print(result)
print(result[-1].diff())
