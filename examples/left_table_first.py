"""Left Table First: what if the waiter had served the left table before the right one?

The restaurant is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import F, query, var
from cfpdsl.envs import Restaurant

left, right = var("left"), var("right")
env = Restaurant()
result = query(env, env.reference, F((left == "served") & (right == "waiting")))

print(result)
print(result[-1].diff())
