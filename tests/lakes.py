"""Stochastic environments for tests, and their optima by a linear program over whole histories."""

import random

import gymnasium as gym
import numpy as np
from tables import Unseen

from cfpdsl import parse


def greedy(env, discount=0.95):
    """A good policy for a Gymnasium environment with `P`, by value iteration."""
    table = env.unwrapped.P
    width = len(table[0])
    rows = [(s * width + a, *entry) for s in table for a in table[s] for entry in table[s][a]]
    pair, weight, after, reward, ends = np.array(rows, float).T
    values = np.zeros(len(table))
    for _ in range(300):
        gain = weight * (reward + discount * (1 - ends) * values[after.astype(int)])
        q = np.bincount(pair.astype(int), gain).reshape(-1, width)
        values = q.max(axis=1)
    return (q >= values[:, None] - 1e-9 * np.abs(values[:, None])).argmax(axis=1).tolist()


class TableWorld(gym.Env):
    """Plays `table`, which has the form of `P`, and shows it as `P` only if asked to."""

    count, time = Unseen(), Unseen()

    def __init__(self, table, shown=None, limit=None):
        self.table, self.limit, self.count = table, limit, 0
        if shown is not None:
            self.P = shown
        self.observation_space = gym.spaces.Discrete(len(table))
        self.action_space = gym.spaces.Discrete(len(table[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.time = 0
        return 0, {}

    def step(self, action):
        entries, draw = self.table[self.at][action], self.np_random.random()
        for weight, self.at, reward, terminated in entries:  # noqa: B007
            if (draw := draw - weight) < 0:
                break
        self.time += 1
        self.count += 1
        return self.at, reward, terminated, self.time == self.limit, {}


def lake_of(table, row):
    """Gymnasium's FrozenLake on a map of one row, playing this table. Spare actions are copies."""
    env = gym.make("FrozenLake-v1", desc=[row], max_episode_steps=-1)
    env.unwrapped.P = {
        s: {a: own[a % len(own)] for a in range(4)} for s, own in table.items() if own
    }
    return env


def small_world(seed):
    """A table of six states, of which 4 is a pit and 5 the goal; a policy; and labels."""
    rng = random.Random(seed)

    def entries(state):
        weights = [rng.randint(1, 4) for _ in range(2)]
        afters = [rng.choice([0, 1, 2, 3, 1, 2, 3, 4, 5, 5]) for _ in weights]
        return [(w / sum(weights), to, float(to == 5), to >= 4) for w, to in zip(weights, afters)]

    table = {s: {a: entries(s) for a in range(2)} for s in range(6)}
    table[0][0] = [(0.5, 1, 0.0, False), (0.25, 2, 0.0, False), (0.25, 5, 1.0, True)]
    names = [{"a"}, {"b"}, {"a", "b"}, set(), set(), {"b"}]
    rng.shuffle(names)
    return table, [rng.randrange(2) for _ in table], names


def optimum(table, policy, names, formulas, horizon, bound=None):
    """The best probability of reaching the goal with all the formulas true; or, for a `bound` on
    that, the fewest expected deviations. There is no automaton: variables are (history, action).
    """
    from scipy.optimize import linprog

    formulas = [parse(text) for text in formulas]
    histories, wins, costs, flows = [((0,), None, 1.0)], [], [], []
    for row, (states, parent, weight) in enumerate(histories):
        if parent is not None:
            flows.append((row, parent, -weight))
        for action, entries in table[states[-1]].items():
            flows.append((row, len(wins), 1.0))
            costs.append(float(action != policy[states[-1]]))
            wins.append(0.0)
            for p, after, reward, terminated in entries:
                trace = [names[state] for state in (*states, after)]
                if terminated:
                    wins[-1] += p * (reward > 0 and all(f.holds(trace) for f in formulas))
                elif len(states) < horizon:
                    histories.append(((*states, after), len(wins) - 1, p))
    balance = np.zeros((len(histories), len(wins)))
    for row, column, value in flows:
        balance[row, column] = value
    equal = {"A_eq": balance, "b_eq": np.eye(len(histories))[0]}
    if bound is None:
        return -linprog(-np.array(wins), **equal).fun
    return linprog(costs, A_ub=[-np.array(wins)], b_ub=[1e-9 - bound], **equal).fun


def play(env, answer, policy, episodes, seed=0, rewards=False):
    """Episodes by `reset` and `step` alone, as (observations, rewards, terminated, deviations)."""
    for episode in range(episodes):
        obs, _ = env.reset(seed=seed)
        env.unwrapped.np_random = np.random.default_rng([7, episode])
        agent, seen, paid, deviations, over = answer.start(), [obs], [], 0, False
        while not over and len(paid) < answer.problem.task.horizon:
            action = agent(obs, paid[-1]) if rewards and paid else agent(obs)
            deviations += action != policy[obs]
            obs, reward, terminated, truncated, _ = env.step(action)
            seen.append(obs)
            paid.append(reward)
            over = terminated or truncated
        yield seen, paid, terminated, deviations


def near(claim, samples):
    """Whether a claimed mean is within four standard errors of the samples'."""
    return abs(claim - np.mean(samples)) <= (4 * np.std(samples) + 0.3) / len(samples) ** 0.5
