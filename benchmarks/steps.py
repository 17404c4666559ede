"""Environment steps for each transition learnt, checks and replays included, and our time per step.

    python benchmarks/steps.py [--quick] [--seed N]

"walk" hides everything but `reset` and `step`. The overhead is the query's time for each step, less
that of a bare loop over `step`. The formulas are compiled beforehand.
"""

import random

import gymnasium as gym
from grids import best_of, grid, main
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


def bare_step(env):
    moves = random.Random(0).choices(range(env.action_space.n), k=20_000)

    def loop():
        env.reset()
        for move in moves:
            if any(env.step(move)[2:4]):
                env.reset()

    return best_of(loop)[0] / len(moves)


def measure(name, env, prefs, horizon):
    prefs = [to_rm(pref) for pref in prefs]
    for mode, seen in (("walk", bare(env, False)), ("snapshots", bare(env, True))):

        def ask(seen=seen):
            return query(seen, env.reference, *prefs, labels=env.labels, horizon=horizon)

        seconds, result = best_of(ask)
        steps, known = result.problem.simulator.steps, result.analysis.table.known
        assert result.exact
        yield {
            "case": name,
            "mode": mode,
            "transitions": known,
            "steps each": steps / known,
            "query ms": 1e3 * seconds,
            "overhead µs": 1e6 * (seconds / steps - bare_step(seen)),
        }


def run(quick=False, seed=0):
    cases = [(e.name, e.env, e.prefs, 30) for e in EXPERIMENTS.values()]
    for height, width in [(30, 30)] if quick else [(100, 100), (40, 250)]:
        cases.append((f"{height}x{width}", *grid(height, width, 3, seed)))
    return [row for case in cases for row in measure(*case)]


if __name__ == "__main__":
    main(run, __doc__)
