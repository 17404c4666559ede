"""No Two Dirty Tables: what if the waiter had never let both tables be dirty at once?

The restaurant is a reconstruction: it fits the paper's prose and gives its number of policies.
"""

from cfpdsl import G, query, var
from cfpdsl.envs import Restaurant

left, right = var("left"), var("right")
env = Restaurant()
result = query(env, env.reference, G(~((left == "dirty") & (right == "dirty"))))

print(result)
print(result[-1].diff())
