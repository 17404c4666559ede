"""`model.query` on a known model, beside Storm as an expert would use it.

    python benchmarks/storm.py [--quick] [--seed N]

Storm's side gets the table and the DFAs for nothing. It builds the reachable product with numpy,
reverses its edges, and finds the fewest deviations for all subsets with one `Rmin` query; it gives
no policies and ignores the horizon. Our side starts from the preferences' text, with the kernel
loaded, and also tracks each policy and replays it in the environment.
"""

from statistics import geometric_mean

import numpy as np
from grids import best_of, grid, main

from cfpdsl import explore, to_dfa
from cfpdsl.learn.pareto import engine

SHAPES = [(20, 20, 3), (20, 20, 6), (100, 100, 3), (20, 20, 10)]
OTHER_SHAPES = [(8, 60, 4), (45, 30, 7), (200, 150, 3)]


def tables(model, prefs):
    """The model and the DFAs as arrays."""
    table = model.probe.table
    shape = len(table), table.width
    dfas = [to_dfa(pref) for pref in prefs]
    return {
        "start": model.probe.start,
        "next": np.reshape(table.next, shape),
        "policy": np.array(table.policy),
        "letter": np.array(table.state_letter),
        "goal": np.array(["goal" in table.letters[letter] for letter in table.state_letter]),
        "delta": [
            np.array([[d.step(q, x) for x in table.letters] for q in d.states]) for d in dfas
        ],
        "accepting": [np.isin(d.states, list(d.accepting)) for d in dfas],
    }


def storm_front(t):
    import stormpy

    states, width = t["next"].shape
    sizes = [len(delta) for delta in t["delta"]]
    digits = np.unravel_index(np.arange(np.prod(sizes)), sizes)
    joint = np.ravel_multi_index([delta[q] for delta, q in zip(t["delta"], digits)], sizes)
    masks = sum(accepting[q] << i for i, (accepting, q) in enumerate(zip(t["accepting"], digits)))

    frontier = np.array([joint[0, t["letter"][t["start"]]] * states + t["start"]])
    seen, edges = np.zeros(len(joint) * states, bool), []
    seen[frontier], root = True, frontier[0]
    while len(frontier):
        frontier = frontier[t["policy"][frontier % states] >= 0]
        q, s = np.divmod(frontier, states)
        to = t["next"][s]
        to = joint[q[:, None], t["letter"][to]] * states + to
        edges.append(
            (
                np.repeat(frontier, width),
                to.ravel(),
                (np.arange(width) != t["policy"][s, None]).ravel(),
            )
        )
        frontier = np.unique(to[~seen[to]])
        seen[frontier] = True
    nodes, number = np.flatnonzero(seen), np.cumsum(seen) - 1
    source, target, cost = (np.concatenate(part) for part in zip(*edges))
    source, target, cost = np.append(source, root), np.append(target, root), np.append(cost, 0)
    order = np.argsort(target, kind="stable")
    groups = np.searchsorted(target[order], nodes)

    builder = stormpy.datastructures.SparseMatrixBuilder(
        len(order), len(nodes), len(order), has_custom_row_grouping=True, row_groups=len(nodes)
    )
    builder.add_next_values(
        range(len(order)), number[source[order]].tolist(), [1.0] * len(order), groups.tolist()
    )
    labelling = stormpy.models.StateLabeling(len(nodes))
    labelling.add_label("init")
    labelling.add_label_to_state("init", int(number[root]))
    rewards = stormpy.models.SparseRewardModel(
        optional_state_action_reward_vector=cost[order].astype(float).tolist()
    )
    mdp = stormpy.models.SparseMdp(
        stormpy.models.SparseModelComponents(builder.build(), labelling, {"": rewards})
    )
    values = stormpy.model_checking(mdp, stormpy.parse_properties('Rmin=? [F "init"]')[0])

    ends = np.flatnonzero(t["goal"][nodes % states]).tolist()
    outcomes = sorted({(round(values.get_value(n)), -int(masks[nodes[n] // states])) for n in ends})
    front = []
    for deviations, mask in outcomes:
        if all(-mask & ~better for _, better in front):
            front.append((deviations, -mask))
    return sorted(front)


def run(quick=False, seed=0):
    engine.compiled()
    rows = []
    for height, width, count in SHAPES[:2] if quick else SHAPES + OTHER_SHAPES:
        env, prefs, horizon = grid(height, width, count, seed)
        model = explore(env, env.reference)
        ours, result = best_of(lambda m=model, p=prefs, h=horizon: m.query(*p, horizon=h), 10)
        given = tables(model, prefs)
        theirs, front = best_of(lambda given=given: storm_front(given), 10)
        unbounded = model.query(*prefs)
        masks = [sum(met << i for i, met in enumerate(a.satisfied)) for a in unbounded]
        assert front == sorted(zip((a.deviations for a in unbounded), masks))
        rows.append(
            {
                "case": f"{height}x{width}, {count} preferences",
                "answers": len(result),
                "horizon binds": result != unbounded,
                "ours ms": 1e3 * ours,
                "Storm ms": 1e3 * theirs,
                "speedup": theirs / ours,
            }
        )
    mean = geometric_mean(row["speedup"] for row in rows)
    return [*rows, dict.fromkeys(rows[0]) | {"case": "geometric mean", "speedup": mean}]


if __name__ == "__main__":
    main(run, __doc__)
