"""The Other Side: what if the agent had fetched the treasure below the cliffs?

The map is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import query
from cfpdsl.envs import Cliffwalking

env = Cliffwalking("other-side")
result = query(env, env.reference, "F(treasure)")

print(env.render())
print(result)
print(result[-1].diff())
