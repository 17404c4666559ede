"""The six experiments, the whole query, beside morl-baselines' PQL at the paper's budget.

    python benchmarks/pql.py [--quick] [--seed N]

Times are CPU seconds, with imports done. Ours run from the formulas' text to replayed answers, and
compile their machines afresh: the default's is the median of five runs. PQL's is its training
alone, on a product that was tabulated beforehand; tracking its policies is not counted.
"""

import argparse
import time
from statistics import geometric_mean, median

import numpy as np
from paper_cases import EXPERIMENTS, Product, VectorRewards

from cfpdsl.rm import build
from cfpdsl.show.table import table_text


def timed(ask, **options):
    build._machine.cache_clear()
    build._dfa.cache_clear()
    start = time.process_time()
    result = ask(**options)
    return time.process_time() - start, result


def pql(experiment, floor, seed):
    """PQL's seconds, and how many of the known rows are among the policies that it tracks."""
    from morl_baselines.multi_policy.pareto_q_learning.pql import PQL

    options, product = experiment.learner, Product(experiment, experiment.prefs)
    env = VectorRewards(product, options.c)
    agent = PQL(
        env,
        np.array(floor),
        gamma=options.gamma,
        initial_epsilon=options.epsilon,
        epsilon_decay_steps=options.decay_steps,
        final_epsilon=options.final_epsilon,
        seed=seed,
        log=False,
    )
    start = time.process_time()
    vectors = agent.train(options.steps, eval_env=env, action_eval="hypervolume")
    seconds, rows = time.process_time() - start, set()
    for vector in vectors:
        agent.track_policy(vector, env)
        rows.add(product.row(env.actions))
    return seconds, len(rows & experiment.rows)


def run(quick=False, seed=0):
    """A row for each experiment; if `quick`, for the first alone."""
    rows = []
    for experiment in list(EXPERIMENTS.values())[: 1 if quick else None]:
        experiment.online(steps=200)  # loads what is imported on first use
        exact = [timed(experiment.exact) for _ in range(5)]
        seconds, online = timed(experiment.online, seed=seed)
        floor = list(online.training.reference_point.values())
        row = {"case": experiment.name, "budget": experiment.learner.steps}
        row["rows"] = len(experiment.rows)
        row |= {"ours": median(t for t, _ in exact), "ours_rows": experiment.found(exact[0][1])}
        row |= {"online": seconds, "online_rows": experiment.found(online)}
        row["pql"], row["pql_rows"] = pql(experiment, floor, seed)
        assert row["ours_rows"] == row["rows"], f"{experiment.name}: the default missed a row"
        rows.append(row)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    rows = run(**vars(parser.parse_args()))
    names = {"ours": "default", "online": "Online", "pql": "PQL"}
    lines = [
        [row["case"]]
        + [f"{1000 * row[k]:,.1f} ms, {row[k + '_rows']} of {row['rows']} rows" for k in names]
        + [f"{row['pql'] / row[k]:.0f}x" for k in ("ours", "online")]
        for row in rows
    ]
    print(table_text(["case", *names.values(), "PQL / default", "PQL / Online"], lines))
    for key in ("ours", "online"):
        mean = geometric_mean(row["pql"] / row[key] for row in rows)
        print(f"PQL / {names[key]} = {mean:.1f}, geometric mean of {len(rows)}")


if __name__ == "__main__":
    main()
