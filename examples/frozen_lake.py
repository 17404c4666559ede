"""Gymnasium's slippery FrozenLake: what if the agent had kept off the thin ice, or seen the corner?

The ice is random, so an answer is a policy, with a probability and a mean number of deviations.
"""

import gymnasium as gym

from cfpdsl import query

LEFT, DOWN, RIGHT, UP = range(4)
policy = [LEFT, UP, LEFT, UP, LEFT, LEFT, LEFT, LEFT, UP, DOWN, LEFT, LEFT, LEFT, RIGHT, DOWN, LEFT]
labels = {"thin_ice": lambda obs: obs == 6, "corner": lambda obs: obs == 3}

env = gym.make("FrozenLake-v1")
result = query(env, policy, "G !thin_ice", "F corner", labels=labels)
print(result, end="\n\n")

(both,) = result.satisfying("G !thin_ice", "F corner")
print(both.diff(), end="\n\n")

# The answer is a policy: play it.
successes, episodes = 0, 200
for episode in range(episodes):
    agent, over = both.start(), False
    seen = [env.reset(seed=episode)[0]]
    while not over:
        obs, reward, terminated, truncated, _ = env.step(agent(seen[-1]))
        seen.append(obs)
        over = terminated or truncated
    successes += reward == 1 and 3 in seen and 6 not in seen
print(f"Claimed {both.probability:.1%}, and saw {successes / episodes:.1%} in {episodes} episodes.")
