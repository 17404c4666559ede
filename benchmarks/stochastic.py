"""A slippery 50x50 grid with 3 preferences, beside Storm.

    python benchmarks/chance.py [--quick] [--seed N]

Times are CPU seconds, with numba loaded. Each side is given its own form of the model, and the
time to make that is left out, except in the last row.

- "best probabilities": for each of the 8 subsets, the best probability of reaching the goal within
  the horizon with the subset satisfied. Storm checks `Pmax=? [F<=H ...]` on the grid times three
  hand-written flags. We build each subset's product, and also find the plan and its deviations.
- "fewest deviations": for all three together, the fewest expected deviations within 0.01 of the
  best probability. Storm checks `multi(Rmin=? [C<=H], P>=b [F<=H ...])` at its default precision,
  in a process that is stopped after PATIENCE seconds. It also runs on a smaller grid.
- "whole query": `cfpdsl.query` from the environment: visiting every state, testing `P`, both of the
  above for every subset, each preference's own probability, and rollouts. Storm has no counterpart.
"""

import multiprocessing
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
from grids import main, timed
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from cfpdsl import Budget, query
from cfpdsl.learn.cmdp import kernel
from cfpdsl.learn.cmdp.product import Product
from cfpdsl.learn.cmdp.targets import SLACK
from cfpdsl.learn.cmdp.tradeoff import Tradeoff

PATIENCE = 60
PREFS = ("F key", "G !mud", "F camp")


def lake(size, seed):
    """A FrozenLake with 3% holes, its horizon, a reference that heads for the goal, and labels."""
    horizon = 12 * size
    desc = generate_random_map(size, p=0.97, seed=1 + seed)
    env = gym.make("FrozenLake-v1", desc=desc, max_episode_steps=horizon)
    table = env.unwrapped.P
    chance, after, reward, ends = np.moveaxis(
        [[(table[s][a] * 3)[:3] for a in range(4)] for s in table], -1, 0
    )
    values = np.zeros(len(table))
    for _ in range(horizon):
        q = (chance * (reward + 0.99 * (1 - ends) * values[after.astype(int)])).sum(axis=2)
        values = q.max(axis=1)

    def patch(row, column):
        return lambda s: (
            max(abs(s // size - row * size), abs(s % size - column * size)) <= size / 10
        )

    labels = {"key": patch(0.2, 0.6), "mud": patch(0.5, 0.5), "camp": patch(0.6, 0.9)}
    return env, horizon, q.argmax(axis=1).tolist(), labels


def storm_model(table, policy, tests, start=0):
    """`P` times a flag for each test that has held so far. "goal" labels a rewarded termination."""
    import stormpy

    def flags(before, state):
        return before | sum(bool(test(state)) << i for i, test in enumerate(tests))

    nodes = [(start, flags(0, start), None)]
    numbers, costs = {nodes[0]: 0}, []
    builder = stormpy.datastructures.SparseMatrixBuilder(
        force_dimensions=False, has_custom_row_grouping=True
    )
    for number, (state, seen, won) in enumerate(nodes):
        builder.new_row_group(len(costs))
        for action in table[state] if won is None else [None]:
            row = {} if won is None else {number: 1.0}
            for chance, after, reward, ends in table[state][action] if won is None else ():
                node = after, flags(seen, after), reward > 0 if ends else None
                if numbers.setdefault(node, len(nodes)) == len(nodes):
                    nodes.append(node)
                row[numbers[node]] = row.get(numbers[node], 0) + chance
            for column in sorted(row):
                builder.add_next_value(len(costs), column, row[column])
            costs.append(float(won is None and action != policy[state]))
    labelling = stormpy.models.StateLabeling(len(nodes))
    members = {"init": [0], "goal": [n for n, node in enumerate(nodes) if node[2]]}
    for i in range(len(tests)):
        members[f"seen{i}"] = [n for n, node in enumerate(nodes) if node[1] >> i & 1]
    for name, states in members.items():
        labelling.add_label(name)
        labelling.set_states(name, stormpy.datastructures.BitVector(len(nodes), states))
    rewards = {
        "deviations": stormpy.models.SparseRewardModel(optional_state_action_reward_vector=costs)
    }
    return stormpy.models.SparseMdp(
        stormpy.models.SparseModelComponents(builder.build(), labelling, rewards)
    )


def success(prefs, target, horizon):
    """Storm's path formula for a subset of preferences, each `F x` or `G !x`."""
    parts = [f'{"!" * p.startswith("G")}"seen{i}"' for i, p in enumerate(prefs) if target >> i & 1]
    return f"""F<={horizon} ({" & ".join(['"goal"', *parts])})"""


def storm_check(model, text):
    import stormpy

    (asked,) = stormpy.parse_properties(text)
    return stormpy.model_checking(model, asked, only_initial_states=True).get_value(0)


def storm_cheapest(model, path, horizon, bound):
    return storm_check(model, f"multi(Rmin=? [C<={horizon}], P>={bound:.12f} [{path}])")


def patiently(seconds, function, *arguments):
    """As `timed`, in a process of its own; or nothing if that takes longer than `seconds`."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(timed(function, *arguments)))
    child.start()
    found = ours.recv() if ours.poll(seconds) else (None, None)
    child.kill()
    child.join()
    return found


def compare(size, seed, patience, whole=True):
    env, horizon, policy, labels = lake(size, seed)

    def ask():
        return query(env, policy, *PREFS, labels=labels, budget=Budget(seconds=None))

    def best():
        return [Tradeoff(Product(arena, target)).best.probability for target in range(8)]

    def cheapest():
        mixture = Tradeoff(Product(arena, 7)).cheapest(bound)
        return sum(share * point.deviations for share, point in mixture)

    def row(task, ours, theirs, tolerance):
        gap = None if theirs[1] is None else float(np.max(np.abs(np.subtract(ours[1], theirs[1]))))
        assert gap is None or gap <= tolerance, f"{task}: we say {ours[1]}, and Storm {theirs[1]}"
        return {
            "case": f"{size}x{size}, horizon {horizon}",
            "task": task,
            "ours s": ours[0],
            "Storm s": theirs[0],
            "speedup": theirs[0] and theirs[0] / ours[0],
            "difference": gap,
        }

    seconds, result = timed(ask)
    assert result.exact
    arena, bound = result.question.arena, result.satisfying(*PREFS)[0].best_probability - SLACK
    probabilities = fewest = None, None
    if find_spec("stormpy"):
        model = storm_model(env.unwrapped.P, policy, list(labels.values()))
        paths = [success(PREFS, target, horizon) for target in range(8)]
        probabilities = timed(lambda: [storm_check(model, f"Pmax=? [{path}]") for path in paths])
        fewest = patiently(patience, storm_cheapest, model, paths[7], horizon, bound)
    ours = timed(cheapest)
    rows = [
        row("best probabilities", timed(best), probabilities, 1e-6),
        row("fewest deviations", ours, fewest, 0.01 * ours[1]),
    ]
    if fewest[0] is None and find_spec("stormpy"):
        rows[1]["Storm s"] = f"stopped after {patience}"
    return rows + [row("whole query", (seconds, None), (None, None), 0)] * whole


def run(quick=False, seed=0):
    kernel.compile_from_now_on()
    env, _, policy, labels = lake(8, seed)
    query(env, policy, *PREFS, labels=labels)
    size, patience = (20, 3) if quick else (50, PATIENCE)
    return compare(8, seed, PATIENCE, whole=False) + compare(size, seed, patience)


if __name__ == "__main__":
    main(run, __doc__)
