"""The six experiments, the whole query, beside morl-baselines' PQL at the paper's budget.

    python benchmarks/pql.py [--quick] [--seed N] [--patience SECONDS]

Times are CPU seconds, with imports done. Ours run from the formulas' text to replayed answers, and
compile their machines afresh: the default's is the median of five runs. PQL's is its training
alone, on a product that was tabulated beforehand; tracking its policies is not counted. Its sets
can swell for minutes, so it is stopped when its patience runs out. Its time is then a lower bound,
and its rows are those that it had by then.
"""

import time
from contextlib import suppress
from functools import cache
from statistics import geometric_mean, median

import gymnasium as gym
import numpy as np
from grids import main, table, timed
from paper_cases import EXPERIMENTS, Product, VectorRewards

from cfpdsl import spec
from cfpdsl.rm import build


def uncached(ask, **options):
    for cached in (spec._parse, build._dfa, build._machine):
        cached.cache_clear()
    return timed(lambda: ask(**options))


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

    def train():
        with suppress(OutOfTime):
            agent.train(options.steps, eval_env=env, action_eval="hypervolume")

    seconds, vectors = timed(train)[0], agent.get_local_pcs(0)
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
        exact = [uncached(experiment.exact) for _ in range(5)]
        seconds, online = uncached(experiment.online, seed=seed)
        floor = list(online.training.reference_point.values())
        row = {"case": experiment.name, "budget": experiment.learner.steps}
        row["rows"] = len(experiment.rows)
        row |= {"ours": median(t for t, _ in exact), "ours_rows": experiment.found(exact[0][1])}
        row |= {"online": seconds, "online_rows": experiment.found(online)}
        row |= pql(experiment, floor, seed, patience)
        assert row["ours_rows"] == row["rows"], f"{experiment.name}: the default missed a row"
        rows.append(row)
    return rows


def report(rows):
    names, ours = {"ours": "default", "online": "Online", "pql": "PQL"}, ("ours", "online")
    shown = [
        {
            "case": row["case"],
            **{
                name: f"{1e3 * row[key]:,.1f} ms, {row[key + '_rows']} of {row['rows']} rows"
                for key, name in names.items()
            },
            **{f"PQL / {names[key]}": f"{row['pql'] / row[key]:.0f}x" for key in ours},
            "PQL's steps": f"{row['pql_steps']:,} of {row['budget']:,}",
            "vectors": row["pql_vectors"],
        }
        for row in rows
    ]
    lines = [table(shown)]
    for key in ours:
        mean = geometric_mean(row["pql"] / row[key] for row in rows)
        lines.append(f"PQL / {names[key]} = {mean:.1f}, geometric mean of {len(rows)}")
    if any(row["pql_steps"] < row["budget"] for row in rows):
        lines.append("Where PQL was stopped short, its time and ratios are lower bounds.")
    return "\n".join(lines)


if __name__ == "__main__":
    main(run, __doc__, report, {"--patience": {"type": float, "default": 30}})
