"""Questions about published agents, for the benchmarks that take their folder as an argument.

The folder holds PPO agents of RL Baselines3 Zoo as `.npz` files, and `zoo.py`, which loads them and
has nine tasks. The tasks in `held_out` are ours, and no setting of a solver was chosen on them.
"""

import importlib.util
import math
import sys
from pathlib import Path

from cfpdsl import vectorized

CLASSIC = ("cart-stay", "cart-visit", "car-wall", "car-gentle", "acrobot-calm", "throttle-gentle")
LANDERS = ("lander-soft", "lander-detour", "thrust-slow")


def load(folder):
    """The folder's `zoo` module."""
    path = Path(folder) / "zoo.py"
    if not path.is_file():
        sys.exit(f"There is no {path}. Pass the agents' folder.")
    spec = importlib.util.spec_from_file_location("zoo", path)
    sys.modules["zoo"] = zoo = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(zoo)
    return zoo


def held_out(zoo):
    """Other thresholds, variables and environments. `Task.play` can't judge the last two."""
    rows = {
        "cart-right": ("CartPole", "F(x > 0.6)", lambda o: o[0] > 0.6),
        "cart-lean": ("CartPole", "F(angle > 0.15)", lambda o: o[2] > 0.15),
        "car-slow": ("MountainCar", "G(v < 0.045)", lambda o: o[1] < 0.045),
        "acrobot-upper": ("Acrobot", "G(abs(w1) < 2.8)", lambda o: abs(o[4]) < 2.8),
        "throttle-wall": ("MountainCarContinuous", "G(x > -1)", lambda o: o[0] > -1),
        "pendulum-spin": ("Pendulum", "F(w < -7)", lambda o: o[2] < -7),
        "walker-level": ("BipedalWalker", "G(hull < 0.35)", lambda o: o[0] < 0.35),
    }
    return {name: zoo.Task(zoo.ppo(env), *rest) for name, (env, *rest) in rows.items()}


def build(task):
    """The environment, and the policy, which takes batches. The variables are ready ones."""
    env, policy, _ = task.build()
    return env, vectorized(policy)


def geometric_mean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values)) if values else math.nan
