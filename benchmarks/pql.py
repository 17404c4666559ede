"""The six experiments, the whole query, beside morl-baselines' PQL at the paper's budget.

    python benchmarks/pql.py [--quick] [--seed N] [--patience SECONDS]

Times are CPU seconds, with imports done. Ours run from the formulas' text to replayed answers, and
compile their machines afresh: the default's is the median of five runs. PQL's is its training
alone, on a product that was tabulated beforehand; tracking its policies is not counted. Its sets
can swell for minutes, so it is stopped when its patience runs out. Its time is then a lower bound,
and its rows are those that it had by then.
"""

import argparse
import time
from contextlib import suppress
from functools import cache
from statistics import geometric_mean, median

import gymnasium as gym
import numpy as np
from paper_cases import EXPERIMENTS, Product, VectorRewards

from cfpdsl import spec
from cfpdsl.rm import build
from cfpdsl.show.table import table_text


def timed(ask, **options):
    for cached in (spec._parse, build._dfa, build._machine):
        cached.cache_clear()
    start = time.process_time()
    result = ask(**options)
    return time.process_time() - start, result


class OutOfTime(Exception):
    pass


class Deadline(gym.Wrapper):
    def __init__(self, env, seconds):
        super().__init__(env)
        self.deadline = time.process_time() + seconds

    def step(self, action):
        if time.process_time() > self.deadline:
            raise OutOfTime
        return self.env.step(action)


def tracked(agent, env, vectors):
    """The actions that `agent.track_policy` takes for each vector. It is too slow on large sets."""

    @cache
    def choices(node):
        actions, rests = zip(
            *((a, q) for a, qs in enumerate(agent.non_dominated[node]) for q in qs)
        )
        return actions, rests, agent.avg_reward[node, actions] + agent.gamma * np.array(rests)

    for target in vectors:
        (node,), over = env.reset()[0], False
        while not over:
            actions, rests, values = choices(node)
            distances = np.abs(values - target).sum(axis=1)
            nearest = np.where(distances < 1e-3, 0, distances).argmin()
            (node,), _, terminated, truncated, _ = env.step(actions[nearest])
            target, over = rests[nearest], terminated or truncated
        yield env.actions


def pql(experiment, floor, seed, patience):
    """PQL's seconds, its steps, its vectors, and how many known rows their policies give."""
    from morl_baselines.multi_policy.pareto_q_learning.pql import PQL

    options, product = experiment.learner, Product(experiment, experiment.prefs)
    env = VectorRewards(product, options.c)
    agent = PQL(
        Deadline(env, patience),
        np.array(floor),
        gamma=options.gamma,
        initial_epsilon=options.epsilon,
        epsilon_decay_steps=options.decay_steps,
        final_epsilon=options.final_epsilon,
        seed=seed,
        log=False,
    )
    start = time.process_time()
    with suppress(OutOfTime):
        agent.train(options.steps, eval_env=env, action_eval="hypervolume")
    seconds, vectors = time.process_time() - start, agent.get_local_pcs(0)
    rows = set(map(product.row, tracked(agent, env, vectors)))
    return {
        "pql": seconds,
        "pql_steps": agent.global_step,
        "pql_vectors": len(vectors),
        "pql_rows": len(rows & experiment.rows),
    }


def run(quick=False, seed=0, patience=30):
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
        row |= pql(experiment, floor, seed, patience)
        assert row["ours_rows"] == row["rows"], f"{experiment.name}: the default missed a row"
        rows.append(row)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=30)
    rows = run(**vars(parser.parse_args()))
    names = {"ours": "default", "online": "Online", "pql": "PQL"}
    lines = [
        [row["case"]]
        + [f"{1000 * row[k]:,.1f} ms, {row[k + '_rows']} of {row['rows']} rows" for k in names]
        + [f"{row['pql'] / row[k]:.0f}x" for k in ("ours", "online")]
        + [f"{row['pql_steps']:,} of {row['budget']:,}", str(row["pql_vectors"])]
        for row in rows
    ]
    headers = ["case", *names.values(), "PQL / default", "PQL / Online", "PQL's steps", "vectors"]
    print(table_text(headers, lines))
    for key in ("ours", "online"):
        mean = geometric_mean(row["pql"] / row[key] for row in rows)
        print(f"PQL / {names[key]} = {mean:.1f}, geometric mean of {len(rows)}")
    if any(row["pql_steps"] < row["budget"] for row in rows):
        print("Where PQL was stopped short of its budget, its time and ratios are lower bounds.")


if __name__ == "__main__":
    main()
