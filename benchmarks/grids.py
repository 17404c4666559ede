"""Generated Cliffwalking cases, and what the benchmarks share."""

import argparse
import random
import time

from cfpdsl import Budget, Error, query
from cfpdsl.envs import Cliffwalking
from cfpdsl.learn import jit
from cfpdsl.show.text import table_text

PLACES = "abcdefhijklmnopqrsuvwxyz"


def preferences(count):
    """Places to visit, and two ways to be careful."""
    if count == 3:
        return ["F treasure", "G safe", "F(a & F b)"]
    careful = ["G safe", "G(!safe -> WX safe)"][: 1 + (count < 10)]
    return ["F treasure", *careful, *(f"F {p}" for p in PLACES[: count - 1 - len(careful)])]


def grid(rows, columns, count, seed):
    """A map with a few cliffs and places, its preferences and its horizon."""
    rng = random.Random(f"{rows} {columns} {count} {seed}")
    while True:
        share = 0.02 if rows * columns > 1000 else 0.05
        cells = ["C" if rng.random() < share else "." for _ in range(rows * columns)]
        marks = "T" + PLACES[: max(2, count - 2)]
        for mark, cell in zip(marks, rng.sample(range((rows - 1) * columns), len(marks))):
            cells[cell] = mark
        cells[-columns], cells[-1] = "S", "G"
        text = "\n".join("".join(cells[r * columns : (r + 1) * columns]) for r in range(rows))
        try:
            env = Cliffwalking(text)
        except Error:  # the cliffs wall the goal off
            continue
        return env, preferences(count), (rows + columns) * (3 + count // 2)


def load_kernel():
    """From now on every sweep runs compiled, and no timed call pays for loading it."""
    env = Cliffwalking()
    with jit.forced(True):
        query(env, env.reference, budget=Budget(seconds=None))


def timed(work, *arguments):
    """The CPU time of one call, and its value."""
    began = time.process_time()
    value = work(*arguments)
    return time.process_time() - began, value


def best_of(work, repeats=5, seconds=3, fresh=tuple):
    """The least CPU time of a few runs, and the last value. `fresh` makes each run's arguments."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        spent, value = timed(work, *fresh())
        times.append(spent)
    return min(times), value


def table(rows):
    """Dicts as aligned text, with a column for each key of the first."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "-" if value is None else str(value)

    return table_text(list(rows[0]), [[cell(value) for value in row.values()] for row in rows])


def main(run, about, report=table, options=()):
    """Print the report of a benchmark's rows. `options` are more for the command line, by name."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    for name, settings in dict(options).items():
        parser.add_argument(name, **settings)
    print(report(run(**vars(parser.parse_args()))))
