"""Environment steps for each transition learnt, checks and replays included, and our time per step.

    python benchmarks/steps.py [--quick] [--seed N]

"walk" hides everything but `reset` and `step`. The overhead is the query's time for each step, less
that of a bare loop over `step`. The formulas are compiled beforehand.
"""

import random

from grids import Bare, best_of, grid, main
from paper_cases import EXPERIMENTS

from cfpdsl import query, to_rm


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
    for mode, seen in (("walk", Bare(env)), ("snapshots", Saving(env))):

        def ask(seen=seen):
            seen.count = 0
            return query(seen, env.reference, *prefs, labels=env.labels, horizon=horizon)

        seconds, result = best_of(ask)
        steps, known = seen.count, result.analysis.table.known
        assert result.exact
        yield {
            "case": name,
            "mode": mode,
            "transitions": known,
            "steps each": steps / known,
            "query ms": 1e3 * seconds,
            "overhead µs": 1e6 * (seconds / steps - bare_step(seen)),
        }


class Saving(Bare):
    def snapshot(self):
        return self.inner.snapshot()

    def restore(self, saved):
        self.inner.restore(saved)


def run(quick=False, seed=0):
    cases = [(e.name, e.env, e.prefs, 30) for e in EXPERIMENTS.values()]
    for height, width in [(30, 30)] if quick else [(100, 100), (40, 250)]:
        cases.append((f"{height}x{width}", *grid(height, width, 3, seed)))
    return [row for case in cases for row in measure(*case)]


if __name__ == "__main__":
    main(run, __doc__)
