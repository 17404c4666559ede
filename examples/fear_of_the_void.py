"""Fear of the Void: what if the agent had glanced over the edge, but never lingered there?

The map is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import F, G, X, props, query
from cfpdsl.envs import Cliffwalking

safe = props("safe")
glance = F(safe & X(~safe) & X(X(safe))).named("glance")
step_back = G((~safe).implies(X(safe))).named("step back")

env = Cliffwalking("fear-of-the-void")
result = query(env, env.reference, glance, step_back)

print(env.render())
print(result)
print(result[-1].diff())
