"""Unsafe Treasure: the treasure lies between two cliffs, so no policy has it both ways.

The map is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import F, G, props, query
from cfpdsl.envs import Cliffwalking

safe, treasure = props("safe treasure")
env = Cliffwalking("unsafe-treasure")
result = query(env, env.reference, F(treasure), G(safe))

print(env.render())
print(result)
print(result[-1].diff())
