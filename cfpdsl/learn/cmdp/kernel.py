"""The two passes over a product MDP: backward induction, and the flow of probability mass.

A node's *choices* are its action indices, rotated so that choice 0 is the reference's. A *table* is
a deterministic policy: a row for each time, with a choice for each live node.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from cfpdsl.learn.jit import Kernel


class ChoiceGraph(NamedTuple):
    """The edges of a node's choice are those from `first[choice * nodes + node]`.

    So the reference's, which are read the most, lie together.
    """

    first: Any
    after: Any
    """A node, or one of the sinks that come after the nodes."""
    probability: Any
    letter: Any
    first_near: Any
    near: Any
    """From `first_near[node]`: all that a deviation in the node can lead to."""
    depth: Any
    """By live node, rising: the earliest time at which a run is there."""
    width: int


def backward(
    graph: ChoiceGraph, multiplier: float, values: Any, table: Any, begin: int, end: int
) -> None:
    """Fill a table's rows, from before `end`, to maximise `multiplier` * probability - deviations.

    `values` has a half for even times and one for odd. Each has three blocks, by node: that
    objective, the probability, and the deviations.
    """
    first, after, weight, _, first_near, near, depth, width = graph
    size, nodes, live = len(values) // 6, len(first_near) - 1, len(depth)
    for time in range(end - 1, begin - 1, -1):
        now, later = values[time % 2 * 3 * size :], values[(time + 1) % 2 * 3 * size :]
        now_wins, now_costs = now[size:], now[2 * size :]
        wins, costs, row = later[size:], later[2 * size :], table[time * live :]
        for node in range(live):
            if depth[node] > time:
                break
            chosen = 0
            probability = deviations = highest = 0.0
            for edge in range(first[node], first[node + 1]):
                probability += weight[edge] * wins[after[edge]]
                deviations += weight[edge] * costs[after[edge]]
            best = multiplier * probability - deviations + 1 + 1e-9
            if best < multiplier:  # or else even certain success would not pay for a deviation
                for edge in range(first_near[node], first_near[node + 1]):
                    highest = max(highest, later[near[edge]])
            if highest > best:
                for choice in range(1, width):
                    value, pair = 0.0, choice * nodes + node
                    for edge in range(first[pair], first[pair + 1]):
                        value += weight[edge] * later[after[edge]]
                    if value > best:
                        best, chosen = value, choice
                if chosen:
                    probability, deviations, pair = 0.0, 1.0, chosen * nodes + node
                    for edge in range(first[pair], first[pair + 1]):
                        probability += weight[edge] * wins[after[edge]]
                        deviations += weight[edge] * costs[after[edge]]
                    row[node] = chosen
            now[node] = multiplier * probability - deviations
            now_wins[node], now_costs[node] = probability, deviations


def forward(
    graph: ChoiceGraph, table: Any, delta: Any, masses: Any, visits: Any, begin: int, end: int
) -> bool:
    """Move the mass through a table, beside one more machine. False once it is all in the sinks.

    `masses` has a half for even times and one for odd, each with a block for each of that machine's
    states, by node. `delta` gives the next block's offset, by state and letter. `visits` gains the
    expected count of each node's choices.
    """
    first, after, weight, letter, _, _, depth, width = graph
    half, nodes, live = len(masses) // 2, len(visits) // width, len(depth)
    states = half // (nodes + SINKS)
    for time in range(begin, end):
        now, later, moving = masses[time % 2 * half :], masses[(time + 1) % 2 * half :], False
        row = table[time * live :]
        for state in range(states):
            block, offset = now[state * (nodes + SINKS) :], delta[state * (len(delta) // states) :]
            for node in range(nodes):
                mass = block[node]
                if mass > 0:
                    block[node] = 0.0
                    if mass > 1e-20:
                        moving = True
                        pair = node + (row[node] * nodes if node < live else 0)
                        visits[pair] += mass
                        for edge in range(first[pair], first[pair + 1]):
                            later[after[edge] + offset[letter[edge]]] += mass * weight[edge]
        if not moving:
            return False
    return True


SINKS = 3
BACKWARD, FORWARD = Kernel(backward, credit=3_000_000), Kernel(forward, credit=3_000_000)
"""A unit of work is a visit to an edge."""
