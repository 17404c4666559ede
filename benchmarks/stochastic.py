"""The whole query on a slippery 50x50 grid with 3 preferences, beside Storm.

    python benchmarks/stochastic.py [--quick] [--seed N]

Both sides answer the same question for each of the 8 subsets: the best probability of reaching the
goal within the horizon with the subset satisfied, and the fewest expected deviations within 0.01 of
that. Times are CPU seconds, with numba and Storm loaded. The sides take turns for 3 rounds, and the
round with the median ratio is shown.

- Ours is all of `cfpdsl.query`, from the environment. It also visits every state, tests `P`, finds
  the policies and each preference's own probability, and plays episodes. Its answers are checked.
- Storm gets one product for each subset, pruned as ours is: every run that has lost the subset is
  in one sink. It checks `Pmax=? [F<=H "won"]` and `multi(Rmin=? [C<=H], P>=b [F<=H "won"])` at its
  default precision. Only that checking is timed, and not the Python that builds the products.
"""

import itertools
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
from grids import main, timed
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from cfpdsl import Budget, query
from cfpdsl.core.task import SLACK
from cfpdsl.learn import jit

PREFS = ("F key", "G !mud", "F camp")


def lake(size, seed):
    """A FrozenLake with 3% holes, its horizon, a reference that heads for the goal, and labels."""
    horizon = 12 * size
    desc = generate_random_map(size, p=0.97, seed=1 + seed)
    env = gym.make("FrozenLake-v1", desc=desc, max_episode_steps=horizon)
    table = env.unwrapped.P
    probability, after, reward, ends = np.moveaxis(
        [[(table[s][a] * 3)[:3] for a in range(4)] for s in table], -1, 0
    )
    values = np.zeros(len(table))
    for _ in range(horizon):
        q = (probability * (reward + 0.99 * (1 - ends) * values[after.astype(int)])).sum(axis=2)
        values = q.max(axis=1)

    def patch(row, column):
        return lambda s: (
            max(abs(s // size - row * size), abs(s % size - column * size)) <= size / 10
        )

    labels = {"key": patch(0.2, 0.6), "mud": patch(0.5, 0.5), "camp": patch(0.6, 0.9)}
    return env, horizon, q.argmax(axis=1).tolist(), labels


def storm_model(table, policy, prefs, labels, start=0):
    """`P` times the preferences, each `F x` or `G !x`. "won" is a paid ending that meets them."""
    import stormpy

    visits = [labels[pref[2:]] for pref in prefs if pref.startswith("F ")]
    avoids = [labels[pref[3:]] for pref in prefs if pref.startswith("G !")]

    def node(seen, state, reward=0, ends=False):
        seen |= sum(bool(test(state)) << i for i, test in enumerate(visits))
        if any(test(state) for test in avoids):
            return "lost"
        won = reward > 0 and seen + 1 == 1 << len(visits)
        return (seen, state) if not ends else "won" if won else "lost"

    nodes, costs = [node(0, start), "won", "lost"], []
    numbers = {each: number for number, each in enumerate(nodes)}
    builder = stormpy.datastructures.SparseMatrixBuilder(
        force_dimensions=False, has_custom_row_grouping=True
    )
    for number, each in enumerate(nodes):
        builder.new_row_group(len(costs))
        sink = isinstance(each, str)
        for action in [None] if sink else table[each[1]]:
            row = {number: 1.0} if sink else {}
            for probability, *effect in () if sink else table[each[1]][action]:
                if numbers.setdefault(to := node(each[0], *effect), len(nodes)) == len(nodes):
                    nodes.append(to)
                row[numbers[to]] = row.get(numbers[to], 0) + probability
            for column in sorted(row):
                builder.add_next_value(len(costs), column, row[column])
            costs.append(float(not sink and action != policy[each[1]]))
    labelling = stormpy.models.StateLabeling(len(nodes))
    for number, name in enumerate(["init", "won"]):
        labelling.add_label(name)
        labelling.set_states(name, stormpy.datastructures.BitVector(len(nodes), [number]))
    rewards = {
        "deviations": stormpy.models.SparseRewardModel(optional_state_action_reward_vector=costs)
    }
    return stormpy.models.SparseMdp(
        stormpy.models.SparseModelComponents(builder.build(), labelling, rewards)
    )


def storm_check(model, text):
    import stormpy

    (asked,) = stormpy.parse_properties(text)
    return stormpy.model_checking(model, asked, only_initial_states=True).get_value(0)


def storm_best(model, horizon):
    return storm_check(model, f'Pmax=? [F<={horizon} "won"]')


def storm_fewest(model, horizon, bound):
    return storm_check(model, f'multi(Rmin=? [C<={horizon}], P>={bound:.12f} [F<={horizon} "won"])')


def compare(size, seed):
    env, horizon, policy, labels = lake(size, seed)
    targets = list(itertools.product([False, True], repeat=len(PREFS)))
    subsets = [list(itertools.compress(PREFS, t)) for t in targets] if find_spec("stormpy") else []
    models = [storm_model(env.unwrapped.P, policy, subset, labels) for subset in subsets]

    def one_round():
        options = {"labels": labels, "budget": Budget(seconds=None)}
        ours, result = timed(lambda: query(env, policy, *PREFS, **options))
        assert result.exact
        row = {"case": f"{size}x{size}, horizon {horizon}", "whole query s": ours}
        if not models:
            return row
        first, best = timed(lambda: [storm_best(model, horizon) for model in models])
        bounds = [probability - SLACK for probability in best]
        second, fewest = timed(lambda: [*map(storm_fewest, models, [horizon] * 8, bounds)])
        gaps = []
        for answer in result:
            at = targets.index(answer.target)
            assert abs(answer.best_probability - best[at]) < 1e-6, (answer, best[at])
            gaps.append(abs(answer.deviations - fewest[at]))
            assert gaps[-1] < 0.01 * max(1, fewest[at]), (answer, fewest[at])
        return row | {
            "Storm Pmax s": first,
            "Storm multi s": second,
            "speedup": (first + second) / ours,
            "deviations differ by": max(gaps),
        }

    rounds = [one_round() for _ in range(3)]
    return sorted(rounds, key=lambda row: row.get("speedup", row["whole query s"]))[1]


def run(quick=False, seed=0):
    with jit.forced(True):
        env, _, policy, labels = lake(8, seed)
        query(env, policy, *PREFS, labels=labels)
        return [compare(size, seed) for size in ((8, 20) if quick else (8, 20, 50))]


if __name__ == "__main__":
    main(run, __doc__)
