"""How close the search gets on trained agents, and how random search and CMA-ES compare.

    python benchmarks/search.py FOLDER [--parts known held-out landers peers others first] [--quick]

FOLDER is as `agents.py` describes it; "others" trains its agents into `--trained`, in about 90 s.
Every answer is played again without cfpdsl. The landers get the default budget.

Time is told apart by sampling the stack on a CPU timer, so no call is wrapped. The environment's
is all under Gymnasium's code, wrappers and `reset` included. "own %" is the rest of the whole
`query`, as a share of the environment's and the policy's time. The user's label functions are
nobody's: "labels %" gives them as the same share.

A peer searches over six bursts, each a start, a length and an action. It minimises deviations plus
the penalty that our local search uses, from the same margins, and is not charged for the steps
before its first deviation. It gets four times our steps, and is stopped at 16 times with those
counted too. If it gets as close, its steps until then are set against the smallest of
our budgets, halving, that does.
"""

import argparse
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import agents
import numpy as np
from grids import table

from cfpdsl import Budget, CfpWarning, query, to_rm, vectorized
from cfpdsl.learn.search.violation import edit_distance

BURSTS, POPULATION = 6, 16


@contextmanager
def sampled():
    """Counts, by whose code is running, the ticks of a CPU timer."""
    ticks = Counter()

    def tick(_, frame):
        owner = "own"
        while frame and not (module := frame.f_globals.get("__name__", "")).startswith("cfpdsl"):
            if module.startswith("gymnasium"):
                owner = "theirs"
            elif module == "zoo":
                owner = "labels" if frame.f_code.co_name == "<lambda>" else "theirs"
            frame = frame.f_back
        ticks[owner] += 1

    signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    try:
        yield ticks
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def ask(name, task, seed, steps):
    """With no `steps`, within the default budget."""
    env, policy, labels = task.build()
    options = {
        "labels": labels,
        "seed": seed,
        "budget": steps and Budget(steps=steps, seconds=None),
    }
    if "box2d" in type(env.unwrapped).__module__:
        env, options["hindsight"] = env.spec.make, True
    began = time.process_time()
    with sampled() as ticks:
        result = query(env, vectorized(policy), task.pref, **options)
    seconds = time.process_time() - began
    answer = next(iter(result.satisfying(task.pref)), None)
    if answer:
        check(task, seed, answer)
    return {
        "task": name,
        "seed": seed,
        "deviations": answer.deviations if answer else "none",
        "fewest known": task.fewest[seed] if task.fewest else "",
        "pruned": not result.guarantee.unpruned,
        "steps": result.problem.live.steps,
        "CPU s": seconds,
        "own %": 100 * ticks["own"] / max(ticks["theirs"], 1),
        "labels %": 100 * ticks["labels"] / max(ticks["theirs"], 1),
    }


def survives(task):
    return any(word in task.file.stem for word in ("CartPole", "Pendulum"))


def check(task, seed, answer):
    """Its overrides, over the agent, finish the task with the preference met."""
    env, policy, _ = task.build()
    overrides = answer.evaluation.examples[0].episode.overrides
    met, over = [task.condition(obs := env.reset(seed=seed)[0])], False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(overrides.get(len(met) - 1, policy(obs)))
        met.append(task.condition(obs))
        over = terminated or truncated
    finishes = not terminated if survives(task) else terminated and reward > -100
    assert finishes and (all if task.pref[0] == "G" else any)(met), f"{task.pref}, seed {seed}"
    assert len(overrides) == answer.deviations


class Bursts:
    """The peers' objective. It plays a population in step, and notes the best run."""

    def __init__(self, zoo, task, seed):
        self.envs = [task.build()[0] for _ in range(POPULATION)]
        self.policy, self.seed, self.dfa = task.build()[1], seed, to_rm(task.pref).dfa
        self.space, self.survives = self.envs[0].action_space, survives(task)
        self.places = zoo.ENVS[task.file.stem.split("-")[1]][1]
        self.steps, self.played, self.best = 0, 0, None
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
                self.steps, self.played = self.steps + (run[1] > 0), self.played + 1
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


def random_search(objective, rng):
    while True:
        yield objective([rng.random(3 * rng.integers(1, BURSTS + 1)) for _ in range(POPULATION)])


def cma_es(objective, rng):
    from cmaes import CMA

    while True:
        bounds, seed = np.tile([0.0, 1.0], (3 * BURSTS, 1)), int(rng.integers(2**31))
        cma = CMA(rng.random(3 * BURSTS), 0.25, bounds, seed=seed, population_size=POPULATION)
        while not cma.should_stop():
            population = [cma.ask() for _ in range(POPULATION)]
            yield cma.tell(list(zip(population, objective(population))))


def compare(zoo, name, task, seed, steps):
    ours, least = ask(name, task, seed, steps)["deviations"], steps
    row = {"task": name, "seed": seed, "ours": ours, "random_search": "", "cma_es": ""}
    matched = False
    for peer in (random_search, cma_es) if ours else ():
        objective = Bursts(zoo, task, seed)
        for _ in peer(objective, np.random.default_rng(seed)):
            close = objective.best and (ours == "none" or objective.best <= ours)
            if close or objective.steps >= 4 * steps or objective.played >= 16 * steps:
                break
        matched |= bool(close)
        row[peer.__name__] = f"{objective.best or 'none'} at {objective.steps:,}"
    while matched and ours != "none":
        deviations = ask(name, task, seed, least // 2)["deviations"]
        if deviations == "none" or deviations > ours:
            break
        least //= 2
    return row | {"our budget": least}


def first_answer(name, task, seed):
    """The smallest budget, of those that double from 10,000 steps, that gives an answer."""
    rows = (ask(name, task, seed, 10_000 * 2**k) for k in range(6))
    return next((row for row in rows if row["deviations"] != "none"), {"task": name})


def rows_of(part, zoo, options):
    names = agents.LANDERS if part == "landers" else agents.CLASSIC
    tasks = agents.held_out(zoo) if part == "held-out" else {n: zoo.TASKS[n] for n in names}
    tasks = agents.other_algorithms(zoo, options.trained) if part == "others" else tasks
    for name in (name for name in options.tasks or tasks if name in tasks):
        for seed in (1, 2) if part == "landers" else [0] if options.quick else range(3):
            if part in ("peers", "others"):
                yield compare(zoo, name, tasks[name], seed, options.steps // 4)
            elif part == "first":
                yield first_answer(name, tasks[name], seed)
            else:
                yield ask(name, tasks[name], seed, None if part == "landers" else options.steps)


if __name__ == "__main__":
    parts = ["known", "held-out", "landers", "peers", "others", "first"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tasks", nargs="+", help="only these")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--trained", default=Path(tempfile.gettempdir()) / "cfpdsl-agents")
    parser.add_argument("--quick", action="store_true", help="seed 0 alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore", CfpWarning)
    zoo = agents.load(options.folder)
    for part in options.parts:
        rows = []
        for row in rows_of(part, zoo, options):
            print(*row.values(), file=sys.stderr, flush=True)
            rows.append(row)
        print(f"\n== {part}\n{table(rows)}", flush=True)
        if part == "known":
            found = [row for row in rows if row["deviations"] != "none"]
            ratio = agents.geometric_mean(row["deviations"] / row["fewest known"] for row in found)
            print(f"{len(found)} of {len(rows)} answered, at {ratio:.3f} times the fewest known.")
