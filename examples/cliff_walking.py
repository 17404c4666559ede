"""Gymnasium's CliffWalking: what if the agent had turned back to the start just short of the goal?

This cliff is no state. A step into it pays -100 and puts the agent back at the start, which makes
it a shortcut. Answers avoid it, unless the question names `cliff`.
"""

import gymnasium as gym

from cfpdsl import query

UP, RIGHT, DOWN = 0, 1, 2


def along_the_edge(obs):
    row, col = divmod(obs, 12)
    if row == 3:
        return UP
    return DOWN if row < 2 or col == 11 else RIGHT


env = gym.make("CliffWalking-v1")
there_and_back = "F(row == 2 & col == 10 & F(start))"

reckless = query(env, along_the_edge, there_and_back, require="at_most(1, cliff)")
print(reckless)

result = query(env, along_the_edge, there_and_back)
print(result)
print(result[-1].diff())
