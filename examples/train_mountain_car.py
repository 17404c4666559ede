"""Train a small neural network on MountainCar, with numpy alone and the cross-entropy method.

python examples/train_mountain_car.py [FILE.npz]
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

HIDDEN, POPULATION, ELITE, STARTS = 8, 40, 8, 4
SHAPES = {"w1": (2, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, 3), "b2": (3,)}


def act(net, obs):
    return int((np.tanh(obs @ net["w1"] + net["b1"]) @ net["w2"] + net["b2"]).argmax())


def network(vector):
    """The weights in a vector, scaled for a speed that is a tenth of the position."""
    ends = np.cumsum([np.prod(shape) for shape in SHAPES.values()])
    net = {name: part.reshape(SHAPES[name]) for name, part in zip(SHAPES, np.split(vector, ends))}
    return net | {"w1": net["w1"] * [[2], [50]]}


def mean_return(env, net, seeds):
    total = 0.0
    for seed in seeds:
        obs, over = env.reset(seed=int(seed))[0], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(act(net, obs))
            total, over = total + reward, terminated or truncated
    return total / len(seeds)


def train(generations=25, seed=0):
    env, rng = gym.make("MountainCar-v0"), np.random.default_rng(seed)
    size = sum(np.prod(shape) for shape in SHAPES.values())
    mean, spread = np.zeros(size), np.ones(size)
    for generation in range(generations):
        seeds, drawn = (
            rng.integers(2**31, size=STARTS),
            rng.normal(mean, spread, (POPULATION, size)),
        )
        returns = np.array([mean_return(env, network(vector), seeds) for vector in drawn])
        elite = drawn[np.argsort(-returns)[:ELITE]]
        mean, spread = elite.mean(0), 0.7 * spread + 0.3 * elite.std(0)
        print(f"generation {generation}: best return {returns.max():.0f}")
    return network(mean)


if __name__ == "__main__":
    net = train()
    np.savez(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("mountain_car.npz"), **net)
    print(f"Mean return: {mean_return(gym.make('MountainCar-v0'), net, range(100)):.1f}")
