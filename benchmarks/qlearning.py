"""The paper's baseline: Q-learning from scratch, with the preferences added to the reward.

The state holds the machines' states, as the paper's holds a flag for the treasure. The paper gives
no weights and no learning rate. A machine's reward counts `WEIGHT` times, and the rate is 1, which
is the fastest in a deterministic environment. The budget, γ and ε are the experiment's.
"""

import random
from typing import NamedTuple

from paper_cases import Product

WEIGHT = 20
EVERY = 20
"""The steps between two runs of the greedy policy."""


class Learnt(NamedTuple):
    curve: list
    """(step, discounted return of the greedy policy)."""
    converged: int | None
    """The step from which the greedy policy stays optimal."""
    row: tuple | None
    """The last greedy run's (satisfied, deviations, steps), if it reaches the goal."""


def q_learning(experiment, prefs, seed):
    product, options, rng = Product(experiment, prefs), experiment.learner, random.Random(seed)
    horizon, gamma = experiment.table["horizon"], options.gamma
    edges = [[(to, x + WEIGHT * sum(paid)) for to, x, _, paid in row] for row in product.edges]
    q = [[0.0] * len(row) for row in edges]

    def greedy_run():
        node, total, actions = 0, 0.0, []
        while node is not None and len(actions) < horizon:
            action = q[node].index(max(q[node]))
            node, reward = edges[node][action]
            total += gamma ** len(actions) * reward
            actions.append(action)
        return total, actions

    curve, node, time = [(0, greedy_run()[0])], 0, 0
    for step in range(1, options.steps + 1):
        values, explores = q[node], rng.random() < options.epsilon_at(step - 1)
        top = max(values)
        action = rng.choice([a for a, value in enumerate(values) if explores or value == top])
        node, reward = edges[node][action]
        values[action] = reward if node is None else reward + gamma * max(q[node])
        time += 1
        if node is None or time == horizon:
            node = time = 0
        if step % EVERY == 0:
            curve.append((step, greedy_run()[0]))
    best = optimum(edges, gamma, horizon)
    last_miss = max((step for step, total in curve if total < best - 1e-9), default=-EVERY)
    converged = last_miss + EVERY if last_miss < curve[-1][0] else None
    return Learnt(curve, converged, product.row(greedy_run()[1]))


def optimum(edges, gamma, horizon):
    """The best discounted return of any run, by backward induction."""
    values = [0.0] * len(edges)
    for _ in range(horizon):
        values = [max(x if to is None else x + gamma * values[to] for to, x in r) for r in edges]
    return values[0]
