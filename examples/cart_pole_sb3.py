"""A Stable-Baselines3 agent on CartPole: what if it had taken the cart 0.3 m to the left?

Needs `pip install ".[sb3]"`. To ask about an agent of your own, pass `PPO.load("agent.zip")`, or
`cfpdsl.normalized(PPO.load("agent.zip"), "vecnormalize.pkl")` if it needs statistics.
"""

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from cfpdsl import Budget, query

torch.set_num_threads(1)  # threads only slow a network this small
training = VecNormalize(make_vec_env("CartPole-v1", n_envs=8, seed=0))
settings = {"n_steps": 64, "batch_size": 128, "learning_rate": 0.002, "gae_lambda": 0.9}
agent = PPO("MlpPolicy", training, seed=0, device="cpu", **settings).learn(20_000)

# The agent's normalisation is applied. The task is to keep the pole up for all 500 steps.
env = gym.make("CartPole-v1")
result = query(env, agent, "F(x < -0.3)", seed=0, budget=Budget(steps=100_000))

print(result)
print(result[-1].diff())
