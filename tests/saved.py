"""What the tests of saved files share: an environment with any observations, and damage."""

import copy
import hashlib
import json
import random

import gymnasium as gym

JUNK = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2**40,
    10**400,
    0.5,
    "NaN",
    "-Infinity",
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [0],
    {},
    {"x": 1},
]


class Corridor(gym.Env):
    """Two lanes of four cells. `show` turns (lane, place) into the observation."""

    action_space = gym.spaces.Discrete(2)
    action_names = ("on", "across")

    def __init__(self, show=lambda lane, place: 4 * lane + place, pay=lambda place: -1):
        self.show, self.pay = show, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lane = self.place = 0
        return self.show(0, 0), {}

    def step(self, action):
        self.lane, self.place = self.lane ^ action, self.place + 1 - action
        return self.show(self.lane, self.place), self.pay(self.place), self.place == 3, False, {}

    def labels(self, _):
        return ["far"] * self.lane + ["end"] * (self.place == 3)


def play(env, agent, forced=(), most=100):
    """The actions of an episode, whose first ones may be forced."""
    (obs, _), actions, over = env.reset(seed=0), [], False
    while not over and len(actions) < most:
        chosen = agent(obs)
        actions.append(forced[len(actions)] if len(actions) < len(forced) else chosen)
        obs, _, terminated, truncated, _ = env.step(actions[-1])
        over = terminated or truncated
    return tuple(actions)


def resealed(document):
    """The document with the checksum that the manual defines, so that only the schema is tested."""
    body = {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
    text = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return document | {"checksum": hashlib.sha256(text.encode()).hexdigest()}


def damaged(document, count, seed=0):
    """Copies of a JSON document, each with one part dropped, doubled, nudged or replaced."""
    rng = random.Random(seed)
    for _ in range(count):
        parent = root = copy.deepcopy(document)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            value = parent[key]
            if not (value and isinstance(value, dict | list)) or rng.random() < 0.12:
                break
            parent = value
        how = rng.random()
        if how < 0.15:
            del parent[key]
        elif how < 0.6 and type(value) in (int, bool):
            parent[key] = not value if type(value) is bool else value + rng.choice([-2, -1, 1, 7])
        elif how < 0.4 and isinstance(value, str | list):
            parent[key] = value[: len(value) // 2] if how < 0.3 else value * 2
        else:
            parent[key] = rng.choice(JUNK)
        yield root
