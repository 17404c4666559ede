"""Questions about published agents, for the benchmarks that take their folder as an argument.

The folder holds PPO agents of RL Baselines3 Zoo as `.npz` files, and `zoo.py`, which loads them and
has nine tasks. The tasks in `held_out` and `other_algorithms` are ours, and no setting of a solver
was chosen on them.
"""

import importlib.util
import math
import sys
from pathlib import Path

import numpy as np

from cfpdsl import vectorized

CLASSIC = ("cart-stay", "cart-visit", "car-wall", "car-gentle", "acrobot-calm", "throttle-gentle")
LANDERS = ("lander-soft", "lander-detour", "thrust-slow")
TRAINING = {  # the environment, its copies, the steps, and the settings that aren't SB3's defaults
    "a2c-CartPole": ("CartPole-v1", 8, 100_000, {}),
    "dqn-Acrobot": (
        "Acrobot-v1",
        1,
        50_000,
        {"learning_rate": 1e-3, "batch_size": 128, "target_update_interval": 250},
    ),
    "sac-Pendulum": (
        "Pendulum-v1",
        1,
        7_000,
        {"learning_rate": 2e-3, "batch_size": 128, "policy_kwargs": {"net_arch": [64, 64]}},
    ),
}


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


def other_algorithms(zoo, folder):
    """Tasks on agents of A2C, DQN and SAC, which are trained unless the folder has them."""
    rows = {
        "a2c-right": ("a2c-CartPole", "F(x > 0.5)", lambda o: o[0] > 0.5),
        "a2c-lean": ("a2c-CartPole", "F(angle > 0.12)", lambda o: o[2] > 0.12),
        "dqn-calm": ("dqn-Acrobot", "G(abs(w2) < 6)", lambda o: abs(o[5]) < 6),
        "dqn-upper": ("dqn-Acrobot", "G(abs(w1) < 3)", lambda o: abs(o[4]) < 3),
        "sac-spin": ("sac-Pendulum", "F(w < -7.5)", lambda o: o[2] < -7.5),
        "sac-slow": ("sac-Pendulum", "G(abs(w) < 4.5)", lambda o: abs(o[2]) < 4.5),
    }
    return {
        name: zoo.Task(trained(Path(folder) / f"{agent}.npz"), *rest)
        for name, (agent, *rest) in rows.items()
    }


def trained(file):
    """The file of an agent in `TRAINING`, in the form that `zoo.agent` reads."""
    if file.exists():
        return file
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env

    name, (env, copies, steps, settings) = file.stem[:3], TRAINING[file.stem]
    algorithm = getattr(sb3, name.upper())
    model = algorithm("MlpPolicy", make_vec_env(env, copies, seed=0), seed=0, **settings)
    policy = model.learn(steps).policy
    if name == "a2c":
        layers = [*policy.mlp_extractor.policy_net, policy.action_net]
    else:
        layers = policy.q_net.q_net if name == "dqn" else [*policy.actor.latent_pi, policy.actor.mu]
    arrays = {"relu": name != "a2c", "squash": name == "sac"}
    for i, layer in enumerate(layers[::2]):
        arrays |= {f"w{i}": layer.weight.detach().T, f"b{i}": layer.bias.detach()}
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **arrays)
    return file


def build(task):
    """The environment, and the policy, which takes batches. The variables are ready ones."""
    env, policy, _ = task.build()
    return env, vectorized(policy)


def geometric_mean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values)) if values else math.nan
