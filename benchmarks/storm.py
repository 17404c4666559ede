"""`model.query` on a known model, beside scipy's Dijkstra and Storm on a product built with numpy.

    python benchmarks/storm.py [--quick] [--seed N]

All three solve the same problem, with no horizon, and the answers of the timed calls must agree.
All start from compiled automata, so no cache of compiled formulas plays a part.

- Ours tabulates the automata, sweeps, tracks each answer's run, replays it in the environment and
  builds the result, with the kernel loaded. "solver" is the part up to the replays.
- The peers get the model and the automata as arrays for nothing, and give no runs. Dijkstra gives
  deviations and steps. Storm gives deviations, by one `Rmin` query on the reversed product, and
  "solving" is that call alone.
- A peer builds either the whole product or its reachable part, whichever is faster for the case.
"""

from functools import partial
from statistics import geometric_mean

import numpy as np
from grids import best_of, grid, load_kernel, main, timed

from cfpdsl import explore, to_rm
from cfpdsl.learn.pareto.product import LazyProduct

SHAPES = [(20, 20, 3), (20, 20, 6), (100, 100, 3), (20, 20, 10)]
OTHER_SHAPES = [(8, 60, 4), (45, 30, 7), (200, 150, 3)]
DEVIATION = 2**20
"""Its weight, where a step weighs 1."""


def tables(env, machines):
    """The environment and the automata as arrays. A state that ends the episode leads to itself."""
    states, letters = range(env.observation_space.n), {}
    letter = [letters.setdefault(env.labels(state), len(letters)) for state in states]

    def successor(state, action):
        env.restore(state)
        return state if env.labels(state) & {"goal", "cliff"} else env.step(action)[0]

    return {
        "start": env.reset()[0],
        "next": np.array([[successor(s, a) for a in range(4)] for s in states], np.int32),
        "policy": np.array([env.reference(state) for state in states]),
        "letter": np.array(letter),
        "goals": np.flatnonzero(["goal" in env.labels(state) for state in states]),
        "delta": [
            np.array([[m.step(q, x)[0] for x in letters] for q in m.states]) for m in machines
        ],
        "accepting": [np.isin(m.states, list(m.accepting)) for m in machines],
    }


def product(t, reachable):
    """By node, the successors and which of them deviate; the root; the goal nodes, with masks."""
    states, width = t["next"].shape
    sizes = [len(delta) for delta in t["delta"]]
    digits = np.unravel_index(np.arange(np.prod(sizes)), sizes)
    joint = np.ravel_multi_index([delta[q] for delta, q in zip(t["delta"], digits)], sizes)
    masks = sum(accepting[q] << i for i, (accepting, q) in enumerate(zip(t["accepting"], digits)))
    first = (joint * states).astype(np.int32)
    after = (first.take(t["letter"][t["next"]], axis=1) + t["next"]).reshape(-1, width)
    deviates = np.tile(np.arange(width) != t["policy"][:, None], (len(joint), 1))
    root = first[0, t["letter"][t["start"]]] + t["start"]
    ends = (np.arange(len(joint))[:, None] * states + t["goals"]).ravel()
    if not reachable:
        return after, deviates, root, ends, masks[ends // states]
    from scipy.sparse.csgraph import breadth_first_order

    nodes = breadth_first_order(matrix(after, np.ones(after.shape)), root, True, False)
    number = np.full(len(after), -1, np.int32)
    number[nodes] = np.arange(len(nodes))
    ends = ends[number[ends] >= 0]
    return number[after[nodes]], deviates[nodes], 0, number[ends], masks[ends // states]


def matrix(after, weights):
    from scipy.sparse import csr_array

    rows = np.arange(0, after.size + 1, after.shape[1], dtype=np.int32)
    return csr_array((weights.ravel(), after.ravel(), rows), (len(after), len(after)))


def pareto(rows):
    """The non-dominated among (deviations, mask, ...), each with its least remainder."""
    front = []
    for row in sorted(rows, key=lambda row: (row[0], -row[1], row[2:])):
        if all(row[1] & ~better[1] for better in front):
            front.append(row)
    return sorted(front)


def dijkstra_front(t, reachable):
    from scipy.sparse.csgraph import dijkstra

    after, deviates, root, ends, masks = product(t, reachable)
    costs = dijkstra(matrix(after, deviates * float(DEVIATION) + 1), indices=root)[ends]
    deviations, steps = np.divmod(costs[costs < np.inf].astype(int), DEVIATION)
    return pareto(zip(deviations.tolist(), masks[costs < np.inf].tolist(), steps.tolist()))


def storm_front(t, reachable):
    """The front, and the seconds of Storm's own solving."""
    import stormpy

    after, deviates, root, ends, masks = product(t, reachable)
    # The product is reversed. Loops would slow Storm, but every node needs a choice.
    nodes = np.arange(len(after))
    source, action = np.nonzero(after != nodes[:, None])
    target, cost = after[source, action], deviates[source, action]
    bare = np.flatnonzero(np.bincount(target, minlength=len(nodes)) == 0)
    source, target = np.append(source, bare), np.append(target, bare)
    cost = np.append(cost, np.ones(len(bare)))
    order = np.argsort(target, kind="stable")
    groups = np.searchsorted(target[order], nodes)

    builder = stormpy.datastructures.SparseMatrixBuilder(
        len(order), len(nodes), len(order), has_custom_row_grouping=True, row_groups=len(nodes)
    )
    builder.add_next_values(
        range(len(order)), source[order].tolist(), [1.0] * len(order), groups.tolist()
    )
    labelling = stormpy.models.StateLabeling(len(nodes))
    labelling.add_label("init")
    labelling.add_label_to_state("init", int(root))
    rewards = stormpy.models.SparseRewardModel(
        optional_state_action_reward_vector=cost[order].tolist()
    )
    mdp = stormpy.models.SparseMdp(
        stormpy.models.SparseModelComponents(builder.build(), labelling, {"": rewards})
    )
    formula = stormpy.parse_properties('Rmin=? [F "init"]')[0]
    seconds, values = timed(stormpy.model_checking, mdp, formula)
    costs = zip(map(values.get_value, ends.tolist()), masks.tolist())
    return pareto((round(cost), mask) for cost, mask in costs if cost < np.inf), seconds


def measure(height, width, count, seed):
    env, prefs, _ = grid(height, width, count, seed)
    model, machines = explore(env, env.reference), [to_rm(pref) for pref in prefs]
    ours, result = best_of(partial(model.query, *machines), 20)
    known = result.analysis
    solver, _ = best_of(
        lambda: LazyProduct(known.table, result.problem.monitor, None).front(known.start), 20
    )
    masks = [sum(met << i for i, met in enumerate(answer.satisfied)) for answer in result]
    rows = sorted((a.deviations, mask, a.steps) for a, mask in zip(result, masks))
    given, solving, ways = tables(env, machines), [], (False, True)

    def storm(reachable):
        front, seconds = storm_front(given, reachable)
        solving.append(seconds)
        return front

    dijkstra, front = min(best_of(partial(dijkstra_front, given, way), 20) for way in ways)
    assert result.exact and front == rows
    script, front = min(best_of(partial(storm, way), 10, 2) for way in ways)
    assert front == [row[:2] for row in rows]
    seconds = {"ours": ours, "solver": solver, "Dijkstra": dijkstra}
    seconds |= {"Storm script": script, "Storm solving": min(solving)}
    return {
        "case": f"{height}x{width}, {count} preferences",
        "answers": len(result),
        **{f"{name} ms": 1e3 * spent for name, spent in seconds.items()},
        "Dijkstra / ours": dijkstra / ours,
        "Dijkstra / solver": dijkstra / solver,
        "solving / ours": min(solving) / ours,
    }


def run(quick=False, seed=0):
    load_kernel()
    rows = [measure(*shape, seed) for shape in (SHAPES[:2] if quick else SHAPES + OTHER_SHAPES)]
    means = {key: geometric_mean(row[key] for row in rows) for key in rows[0] if "/" in key}
    return [*rows, dict.fromkeys(rows[0]) | {"case": "geometric mean"} | means]


if __name__ == "__main__":
    main(run, __doc__)
