"""The two passes over a random product: interpreted while that is cheap, and then compiled.

A graph is `(first, after, chance, advice)`: the edges of a node's move are those from
`first[node * width + move]`, and lead to the nodes or sinks in `after`. A plan has a row for each
time, holding 0 to follow the reference's `advice`, or else the move plus 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cfpdsl.learn.pareto.engine import jit

INTERPRETED_WORK = 4_000_000
"""The edge visits that are interpreted before numba is loaded: about what loading it costs."""
_credit = INTERPRETED_WORK


def backward(
    first: Any, after: Any, chance: Any, advice: Any, width: int, live: int, horizon: int,
    price: float, now: Any, later: Any, plan: Any,
) -> tuple[float, float]:  # fmt: skip
    """Fill an empty plan so as to maximise `price` * probability - deviations, and give those two.

    `now` and `later` come holding each node's value at the horizon, in the first of three blocks,
    and its probability in the second. The third is for deviations.
    """
    size = len(now) // 3
    now_wins, now_costs = now[size : 2 * size], now[2 * size :]
    wins, costs = later[size : 2 * size], later[2 * size :]
    for time in range(horizon - 1, -1, -1):
        row = plan[time * live : (time + 1) * live]
        for node in range(live):
            pair = node * width
            usual = chosen = advice[node]
            probability = deviations = 0.0
            for edge in range(first[pair + usual], first[pair + usual + 1]):
                probability += chance[edge] * wins[after[edge]]
                deviations += chance[edge] * costs[after[edge]]
            best = price * probability - deviations + 1 + 1e-9
            if best < price:  # or else even certain success would not pay for a deviation
                for move in range(width):
                    if move != usual:
                        value = 0.0
                        for edge in range(first[pair + move], first[pair + move + 1]):
                            value += chance[edge] * later[after[edge]]
                        if value > best:
                            best, chosen = value, move
                if chosen != usual:
                    probability, deviations = 0.0, 1.0
                    for edge in range(first[pair + chosen], first[pair + chosen + 1]):
                        probability += chance[edge] * wins[after[edge]]
                        deviations += chance[edge] * costs[after[edge]]
                    row[node] = chosen + 1
            now[node] = price * probability - deviations
            now_wins[node], now_costs[node] = probability, deviations
        now, later = later, now
        now_wins, wins, now_costs, costs = wins, now_wins, costs, now_costs
    return wins[0], costs[0]


def forward(
    first: Any, after: Any, chance: Any, advice: Any, width: int, live: int, horizon: int,
    plan: Any, letter: Any, delta: Any, states: int, now: Any, later: Any, flow: Any,
) -> None:  # fmt: skip
    """Move the mass in `now` through a plan, beside one more machine, whose table is `delta`.

    Mass is kept by node and machine state; what is left at the end is the sum of `now` and `later`.
    `flow` gains the expected count of each node's moves.
    """
    for time in range(horizon):
        moving = False
        for node in range(len(advice)):
            for state in range(states):
                mass = now[node * states + state]
                now[node * states + state] = 0.0
                if mass > 1e-25:
                    moving = True
                    move = plan[time * live + node] - 1 if node < live else -1
                    pair = node * width + (advice[node] if move < 0 else move)
                    flow[pair] += mass
                    for edge in range(first[pair], first[pair + 1]):
                        to = after[edge] * states + delta[letter[edge] * states + state]
                        later[to] += mass * chance[edge]
        if not moving:
            break
        now, later = later, now


def run(kernel: Callable[..., Any], work: int, *arguments: Any) -> Any:
    """Call a kernel that will visit about `work` edges."""
    global _credit
    _credit -= work if work < INTERPRETED_WORK // 20 else INTERPRETED_WORK
    if _credit <= 0:
        return jit(kernel)(*arguments)
    return kernel(*(a.data if isinstance(a, np.ndarray) else a for a in arguments))


def compile_from_now_on() -> None:
    global _credit
    _credit = 0
