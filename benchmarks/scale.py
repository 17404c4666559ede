"""Time and memory of `model.query` as the product grows, each size in a process of its own.

    python benchmarks/scale.py [--quick] [--seed N]

The formulas are compiled beforehand. The memory is the whole process's peak.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from grids import best_of, grid, load_kernel, main

from cfpdsl import explore, to_rm

SHAPES = [(32, 32, 3), (100, 100, 3), (316, 316, 3), (1000, 1000, 3), (20, 20, 14)]


def measure(height, width, count, seed):
    load_kernel()
    env, prefs, horizon = grid(height, width, count, seed)
    exploring, model = best_of(lambda: explore(env, env.reference), 1)
    machines = [to_rm(pref) for pref in prefs]
    seconds, result = best_of(lambda: model.query(*machines, horizon=horizon))
    assert result.exact
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "states": len(result.analysis.table),
        "preferences": count,
        "answers": len(result),
        "explore s": exploring,
        "query s": seconds,
        "peak MB": round(peak / (1e6 if sys.platform == "darwin" else 1e3)),
    }


def run(quick=False, seed=0):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return [
            pool.submit(measure, *shape, seed).result() for shape in SHAPES[: 2 if quick else 9]
        ]


if __name__ == "__main__":
    main(run, __doc__)
