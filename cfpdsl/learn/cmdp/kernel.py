"""The two passes over a product MDP: backward induction, and the flow of probability mass.

A *table* is a deterministic policy. It has a row for each time and an entry for each live node: 0
to follow the reference, or else the action index plus 1.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from cfpdsl.learn.jit import Kernel


class Graph(NamedTuple):
    """The edges of a node's action are those from `first[node * width + index]`."""

    first: Any
    after: Any
    """A node, or one of the sinks that come after the nodes."""
    probability: Any
    letter: Any
    proposed: Any
    """By node: the index of the reference's action."""
    width: int
    live: int


def backward(
    graph: Graph, multiplier: float, values: Any, table: Any, begin: int, end: int
) -> None:
    """Fill a table's rows, from before `end`, to maximise `multiplier` * probability - deviations.

    `values` has a half for even times and one for odd. Each has three blocks, by node: that
    objective, the probability, and the deviations.
    """
    first, after, weight, _, proposed, width, live = graph
    size = len(values) // 6
    for time in range(end - 1, begin - 1, -1):
        now, later = values[time % 2 * 3 * size :], values[(time + 1) % 2 * 3 * size :]
        now_wins, now_costs = now[size:], now[2 * size :]
        wins, costs, row = later[size:], later[2 * size :], table[time * live :]
        for node in range(live):
            pair = node * width
            usual = chosen = proposed[node]
            probability = deviations = 0.0
            for edge in range(first[pair + usual], first[pair + usual + 1]):
                probability += weight[edge] * wins[after[edge]]
                deviations += weight[edge] * costs[after[edge]]
            best = multiplier * probability - deviations + 1 + 1e-9
            if best < multiplier:  # or else even certain success would not pay for a deviation
                for index in range(width):
                    if index != usual:
                        value = 0.0
                        for edge in range(first[pair + index], first[pair + index + 1]):
                            value += weight[edge] * later[after[edge]]
                        if value > best:
                            best, chosen = value, index
                if chosen != usual:
                    probability, deviations = 0.0, 1.0
                    for edge in range(first[pair + chosen], first[pair + chosen + 1]):
                        probability += weight[edge] * wins[after[edge]]
                        deviations += weight[edge] * costs[after[edge]]
                    row[node] = chosen + 1
            now[node] = multiplier * probability - deviations
            now_wins[node], now_costs[node] = probability, deviations


def forward(
    graph: Graph,
    table: Any,
    delta: Any,
    states: int,
    masses: Any,
    visits: Any,
    begin: int,
    end: int,
) -> bool:
    """Move the mass through a table, beside one more machine. False once it is all in the sinks.

    `masses` has a half for even times and one for odd, each by node and then by that machine's
    state. `visits` gains the expected count of each node's actions.
    """
    first, after, weight, letter, proposed, width, live = graph
    half = len(masses) // 2
    for time in range(begin, end):
        now, later, moving = masses[time % 2 * half :], masses[(time + 1) % 2 * half :], False
        for node in range(len(proposed)):
            for state in range(states):
                mass = now[node * states + state]
                now[node * states + state] = 0.0
                if mass > 1e-25:
                    moving = True
                    index = table[time * live + node] - 1 if node < live else -1
                    pair = node * width + (proposed[node] if index < 0 else index)
                    visits[pair] += mass
                    for edge in range(first[pair], first[pair + 1]):
                        to = after[edge] * states + delta[letter[edge] * states + state]
                        later[to] += mass * weight[edge]
        if not moving:
            return False
    return True


BACKWARD, FORWARD = Kernel(backward, credit=3_000_000), Kernel(forward, credit=3_000_000)
"""A unit of work is a visit to an edge."""
