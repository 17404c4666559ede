"""Environments given as tables, and the definition of the front by brute force."""

import json
import weakref
from pathlib import Path

import gymnasium as gym

from cfpdsl import query

CASES = Path(__file__).parent / "cases"


def load_case(name):
    return json.loads(next(CASES.glob(f"*/{name}.json")).read_text())


def small_cases():
    return [json.loads(line) for line in (CASES / "small.jsonl").read_text().splitlines()]


class Unseen:
    """An attribute that is kept outside its object: a test's bookkeeping, and no state."""

    def __init__(self):
        self.values = weakref.WeakKeyDictionary()

    def __get__(self, env, kind):
        return self.values.get(env, 0)

    def __set__(self, env, value):
        self.values[env] = value


class TableEnv(gym.Env):
    """A case's table behind `reset` and `step` alone. It counts its steps."""

    count, time, over = Unseen(), Unseen(), Unseen()

    def __init__(self, case, limit=None):
        self.case, self.terminal, self.limit = case, set(case["terminal"]), limit
        self.observation_space = gym.spaces.Discrete(len(case["next"]))
        self.action_space = gym.spaces.Discrete(len(case["next"][0]))
        self.count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.time, self.over = self.case["start"], 0, False
        return self.at, {}

    def step(self, action):
        assert not self.over, "stepped after the end of an episode"
        reward, self.at = self.case["reward"][self.at][action], self.case["next"][self.at][action]
        self.time += 1
        self.count += 1
        terminated, truncated = self.at in self.terminal, self.time == self.limit
        self.over = terminated or truncated
        return self.at, reward, terminated, truncated, {}


class SnapshotEnv(TableEnv):
    def snapshot(self):
        return self.at

    def restore(self, saved):
        self.at, self.time, self.over = saved, 0, False


def arguments(case):
    return {"labels": case["labels"].__getitem__, "horizon": case["horizon"]}


def ask(case, *prefs, env=None, **options):
    """Query a case: by default, about its own preferences."""
    env = env or TableEnv(case)
    return query(env, case["policy"], *(prefs or case["prefs"]), **arguments(case) | options)


def rows(result):
    return [(list(a.satisfied), a.deviations, a.steps) for a in result]


def expected(case):
    return [(row["satisfied"], row["deviations"], row["steps"]) for row in case["front"]]


def all_runs(case, start=None):
    """Every whole episode, as (states, actions, rewards)."""
    stack = [([case["start"] if start is None else start], [], [])]
    while stack:
        states, actions, rewards = stack.pop()
        if actions and (states[-1] in case["terminal"] or len(actions) == case["horizon"]):
            yield states, actions, rewards
            continue
        for action, to in enumerate(case["next"][states[-1]]):
            paid = case["reward"][states[-1]][action]
            stack.append(([*states, to], [*actions, action], [*rewards, paid]))


def deviations(case, states, actions):
    return sum(action != case["policy"][state] for state, action in zip(states, actions))


def finishing_rule(case):
    """The default ending rule as a test on a run, or None if the reference shows none."""
    states, _, rewards = next(r for r in all_runs(case) if not deviations(case, *r[:2]))
    ends = set(case["terminal"])
    if len(rewards) > 1 and min(rewards) > 0:
        return lambda s, a, r: len(r) >= len(rewards) and (states[-1] in ends or s[-1] not in ends)
    if states[-1] in ends:
        return lambda s, a, r: s[-1] in ends and (s[-1] == states[-1] or 0 != r[-1] >= rewards[-1])
    return None


def brute_front(case, counts, scores, start=None):
    """The sorted (deviations, steps, scores) of the undominated runs among those that count."""
    best = {}
    for run in all_runs(case, start):
        if counts(*run):
            vector = (*scores(*run), -deviations(case, *run[:2]))
            best[vector] = min(best.get(vector, len(run[1])), len(run[1]))
    return sorted(
        (-v[-1], steps, v[:-1])
        for v, steps in best.items()
        if not any(w != v and all(a >= b for a, b in zip(w, v)) for w in best)
    )
