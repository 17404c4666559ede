"""Staying Safe: what if the agent had wanted the treasure, or kept away from the edge, or both?

The map is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import F, G, props, query
from cfpdsl.envs import Cliffwalking

safe, treasure = props("safe treasure")
env = Cliffwalking("staying-safe")
result = query(env, env.reference, F(treasure), G(safe))

print(env.render())
print(result)
print(result[-1].diff())
