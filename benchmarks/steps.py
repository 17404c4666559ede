"""Environment steps for each transition learnt, checks and replays included, and our time per step.

    python benchmarks/steps.py [--quick] [--seed N]

"walk" hides everything but `reset` and `step`. A "table" holds its transitions as an attribute,
which the Markov check reads unless `state=` is given. The corridors show how the time grows with
the length of an episode. The overhead is the query's time for each step, less that of a bare loop
over `step`. The formulas are compiled, and the kernel is loaded, beforehand.
"""

import random

import gymnasium as gym
from grids import best_of, grid, load_kernel, main
from paper_cases import EXPERIMENTS

from cfpdsl import query, to_rm


def bare(env, snapshots):
    """A built-in environment with nothing in sight but `reset`, `step` and perhaps snapshots."""

    class Bare(gym.Env):
        action_space, observation_space = env.action_space, env.observation_space

        def reset(self, *, seed=None, options=None):
            return env.reset(seed=seed)

        def step(self, action):
            return env.step(action)

    class Saving(Bare):
        def snapshot(self):
            return env.snapshot()

        def restore(self, saved):
            env.restore(saved)

    return Saving() if snapshots else Bare()


class Tabulated(gym.Env):
    def __init__(self, env):
        self.action_space, self.observation_space = env.action_space, env.observation_space
        self.table = [
            [env.restore(state) or env.step(action)[:3] for action in range(env.action_space.n)]
            for state in range(env.observation_space.n)
        ]
        self.start = self.at = env.reset()[0]

    def reset(self, *, seed=None, options=None):
        self.at = self.start
        return self.at, {}

    def step(self, action):
        self.at, reward, terminated = self.table[self.at][action]
        return self.at, reward, terminated, False, {}


class Corridor(gym.Env):
    """Two lanes. Action 0 goes on, and action 1 across."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length, self.observation_space = length, gym.spaces.Discrete(2 * length + 2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self.at, {}

    def step(self, action):
        self.at = self.at ^ 1 if action else self.at + 2
        return self.at, -1, self.at >= 2 * self.length, False, {}

    def labels(self, at):
        return {"far": at % 2 == 1, "halfway": at == self.length | 1, "goal": at >= 2 * self.length}


def bare_step(env):
    moves = random.Random(0).choices(range(env.action_space.n), k=20_000)

    def loop():
        env.reset()
        for move in moves:
            if any(env.step(move)[2:4]):
                env.reset()

    return best_of(loop)[0] / len(moves)


def measure(name, mode, env, policy, prefs, **options):
    machines = [to_rm(pref) for pref in prefs]
    seconds, result = best_of(lambda: query(env, policy, *machines, **options))
    steps, known = result.problem.simulator.steps, result.analysis.table.known
    assert result.exact
    return {
        "case": name,
        "mode": mode,
        "transitions": known,
        "steps each": steps / known,
        "query ms": 1e3 * seconds,
        "overhead µs": 1e6 * (seconds / steps - bare_step(env)),
    }


def run(quick=False, seed=0):
    load_kernel()
    cases, rows = [(e.name, e.env, e.prefs, 30) for e in EXPERIMENTS.values()], []
    for height, width in [(30, 30)] if quick else [(100, 100), (40, 250)]:
        cases.append((f"{height}x{width}", *grid(height, width, 3, seed)))
    for name, env, prefs, horizon in cases:
        modes = {"walk": (bare(env, False), None), "snapshots": (bare(env, True), None)}
        if name in ("30x30", "100x100"):
            modes |= {"table": (Tabulated(env), None), "table, state=": (Tabulated(env), int)}
        for mode, (seen, state) in modes.items():
            options = {"labels": env.labels, "horizon": horizon, "state": state}
            rows.append(measure(name, mode, seen, env.reference, prefs, **options))
    for length in (300,) if quick else (300, 3_000):
        env = gym.wrappers.TimeLimit(Corridor(length), 2 * length)
        question = env, lambda obs: 0, ["F halfway", "G !far"]
        rows.append(measure(f"corridor of {length}", "walk", *question, labels=env.env.labels))
    return rows


if __name__ == "__main__":
    main(run, __doc__)
