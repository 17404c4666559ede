"""How close the search gets on published agents, and how random search and CMA-ES compare.

    python benchmarks/search.py FOLDER [--parts known held-out landers peers first] [--quick]

FOLDER is as `agents.py` describes it. Every answer is played again without cfpdsl. "own time" is
the query's CPU time beyond that of the environment's `step` and the policy, as a share of theirs.

A peer searches over six bursts, each a start, a length and an action. It minimises deviations plus
the penalty that our local search uses, from the same margins, and is not charged for the steps
before its first deviation. It gets four times our steps.
"""

import argparse
import sys
import time
import warnings

import agents
import numpy as np
from grids import table

from cfpdsl import Budget, CfpWarning, query, to_rm, vectorized
from cfpdsl.learn.search.violation import edit_distance

BURSTS, POPULATION = 6, 16


class Timed:
    """A function that counts its calls, and notes the CPU time of one in `every`."""

    def __init__(self, function, every=1):
        self.function, self.every, self.calls, self.times = function, every, 0, []
        self.clock = np.median([-time.thread_time() + time.thread_time() for _ in range(99)])

    def __call__(self, argument):
        self.calls += 1
        if self.calls % self.every:
            return self.function(argument)
        began = time.thread_time()
        result = self.function(argument)
        self.times.append(time.thread_time() - began - self.clock)
        return result


def ask(name, task, seed, steps):
    env, policy, _ = task.build()
    inner = env.unwrapped
    step, act = Timed(inner.step, 16), Timed(policy)
    # The class's method is replaced, since an attribute of the environment would count as state.
    kind, original = type(inner), type(inner).step
    kind.step = lambda _, action: step(action)
    hindsight, began = "box2d" in kind.__module__, time.thread_time()
    try:
        budget = Budget(steps=steps, seconds=None)
        result = query(
            env, vectorized(act), task.pref, seed=seed, budget=budget, hindsight=hindsight
        )
    finally:
        kind.step = original
    seconds = time.thread_time() - began
    theirs = np.median(step.times) * step.calls + sum(act.times)  # a sample may hold a collection
    answer = next(iter(result.satisfying(task.pref)), None)
    if answer:
        check(task, seed, answer)
    return {
        "task": name,
        "seed": seed,
        "deviations": answer.deviations if answer else "none",
        "fewest known": task.fewest[seed] if task.fewest else "",
        "steps": step.calls,
        "CPU s": seconds,
        "own time %": 100 * (seconds / theirs - 1),
    }


def check(task, seed, answer):
    env, policy, _ = task.build()
    actions = iter(answer.actions)
    succeeds, _ = task.play(lambda obs: next(actions), seed, env, policy)
    judged = not any(word in task.file.stem for word in ("Pendulum", "Walker"))
    assert succeeds or not judged, f"{task.pref} fails on seed {seed}"


class Bursts:
    """The peers' objective. It plays a population in step, and notes the best run."""

    def __init__(self, zoo, task, seed):
        self.envs = [task.build()[0] for _ in range(POPULATION)]
        self.policy, self.seed, self.dfa = task.build()[1], seed, to_rm(task.pref).dfa
        self.space, self.survives = self.envs[0].action_space, "CartPole" in task.file.stem
        self.places = zoo.ENVS[task.file.stem.split("-")[1]][1]
        self.steps, self.best = 0, None
        ((trace, _, _),) = self.play([{}])
        self.length = len(trace) - 1
        self.scales = {atom: margin.std() for atom, margin in self.margins(trace).items()}
        self.unit = self.violation(trace)

    def margins(self, trace):
        signals = {name: np.array(trace, float)[:, i] for name, i in self.places.items()}
        return {atom: atom.margin(signals) for atom in self.dfa.atoms}

    def violation(self, trace):
        margins = {atom: x / self.scales[atom] for atom, x in self.margins(trace).items()}
        return edit_distance(self.dfa, margins, len(trace))[0]

    def overrides(self, genes):
        """From numbers between 0 and 1. A third of the lengths are 0, and the rest log-uniform."""
        found = {}
        for start, length, action in np.reshape(genes, (-1, 3)):
            if self.space.shape:
                value = np.clip(3 * action - 1.5, -1, 1) * self.space.high
            else:
                value = min(int(action * self.space.n), self.space.n - 1)
            first, count = int(start * self.length), int((self.length / 4) ** (1.5 * length - 0.5))
            found |= dict.fromkeys(range(first, first + count), value)
        return found

    def play(self, plans):
        """For each plan: its observations, its deviations, and whether it terminates."""
        runs = [[[env.reset(seed=self.seed)[0]], 0, False] for env, _ in zip(self.envs, plans)]
        live, now = list(range(len(plans))), 0
        while live:
            proposals, going = self.policy([runs[i][0][-1] for i in live]), []
            for i, own in zip(live, proposals if self.space.shape else proposals.tolist()):
                run, action = runs[i], plans[i].get(now, own)
                run[1] += action is not own and bool(np.any(action != own))
                obs, _, run[2], _, _ = self.envs[i].unwrapped.step(action)
                run[0].append(obs)
                self.steps += run[1] > 0
                going += [i] * (not run[2] and now + 1 < self.envs[i].spec.max_episode_steps)
            live, now = going, now + 1
        return runs

    def __call__(self, population):
        costs = []
        for trace, deviations, terminated in self.play(list(map(self.overrides, population))):
            violation, fails = self.violation(trace), terminated == self.survives
            if not (violation or fails):
                self.best = min(self.best or deviations, deviations)
            unfinished = fails * (2 - len(trace) / self.length if self.survives else 1)
            weight, power = (2 * self.best, 0.5) if self.best else (4 * self.length, 1)
            costs.append(deviations + weight * ((violation / self.unit) ** power + unfinished))
        return costs


def random_search(objective, steps, rng):
    while objective.steps < steps:
        objective([rng.random(3 * rng.integers(1, BURSTS + 1)) for _ in range(POPULATION)])


def cma_es(objective, steps, rng):
    from cmaes import CMA

    while objective.steps < steps:
        bounds, seed = np.tile([0.0, 1.0], (3 * BURSTS, 1)), int(rng.integers(2**31))
        cma = CMA(rng.random(3 * BURSTS), 0.25, bounds, seed=seed, population_size=POPULATION)
        while objective.steps < steps and not cma.should_stop():
            population = [cma.ask() for _ in range(POPULATION)]
            cma.tell(list(zip(population, objective(population))))


def compare(zoo, name, seed, steps):
    task = zoo.TASKS[name]
    row = {"task": name, "seed": seed, "ours": ask(name, task, seed, steps)["deviations"]}
    for peer in (random_search, cma_es):
        objective = Bursts(zoo, task, seed)
        peer(objective, 4 * steps, np.random.default_rng(seed))
        row[peer.__name__.replace("_", " ")] = objective.best or "none"
    return row


def first_answer(name, task, seed):
    """The smallest budget, of those that double from 10,000 steps, that gives an answer."""
    rows = (ask(name, task, seed, 10_000 * 2**k) for k in range(6))
    return next((row for row in rows if row["deviations"] != "none"), {"task": name})


def rows_of(part, zoo, seeds, steps, only):
    names = agents.LANDERS if part == "landers" else agents.CLASSIC
    tasks = agents.held_out(zoo) if part == "held-out" else {n: zoo.TASKS[n] for n in names}
    for name in (name for name in only or tasks if name in tasks):
        for seed in (1, 2) if part == "landers" else seeds:
            if part == "peers":
                yield compare(zoo, name, seed, steps // 4)
            elif part == "first":
                yield first_answer(name, tasks[name], seed)
            else:
                yield ask(name, tasks[name], seed, steps)


if __name__ == "__main__":
    parts = ["known", "held-out", "landers", "peers", "first"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tasks", nargs="+", help="only these")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--quick", action="store_true", help="seed 0 alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore", CfpWarning)
    zoo, seeds = agents.load(options.folder), [0] if options.quick else [0, 1, 2]
    for part in options.parts:
        rows = []
        for row in rows_of(part, zoo, seeds, options.steps, options.tasks):
            print(*row.values(), file=sys.stderr, flush=True)
            rows.append(row)
        print(f"\n== {part}\n{table(rows)}", flush=True)
        if part == "known":
            found = [row for row in rows if row["deviations"] != "none"]
            ratio = agents.geometric_mean(row["deviations"] / row["fewest known"] for row in found)
            print(f"{len(found)} of {len(rows)} answered, at {ratio:.3f} times the fewest known.")
