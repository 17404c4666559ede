"""A Stable-Baselines3 agent on CartPole: what if it had not let the cart drift from the centre?

Needs `pip install ".[sb3]"`. To ask about an agent of your own, replace `fitted(env)` by
`PPO.load("agent.zip")`.
"""

import gymnasium as gym
import torch
from stable_baselines3 import PPO

from cfpdsl import query


def fitted(env):
    """A PPO agent whose network imitates a linear controller: a second's work, and it balances."""
    agent = PPO("MlpPolicy", env, seed=0, device="cpu")
    states = torch.randn(1024, 4) * torch.tensor([0.5, 0.5, 0.05, 0.5])
    actions = (states @ torch.tensor([0.1, 0.5, 10.0, 2.0]) > 0).long()
    optimiser = torch.optim.Adam(agent.policy.parameters(), lr=0.01)
    for _ in range(200):
        optimiser.zero_grad()
        (-agent.policy.get_distribution(states).log_prob(actions).mean()).backward()
        optimiser.step()
    return agent


torch.set_num_threads(1)  # threads only slow a network this small
env = gym.make("CartPole-v1")
agent = fitted(gym.make("CartPole-v1"))

# Every step pays, so the task is to survive: an answer lasts as long as the agent's own run.
result = query(env, agent, "G(centre)", seed=0)

print(result)
print(result[-1].diff())
