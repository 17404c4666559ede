"""How far a trace is from satisfying a formula: a weighted edit distance on its automaton.

To change an atom at one step costs its margin there, in units of its spread along the reference's
run, or 1 if it compares no numbers. The distance is the cheapest edit that the automaton accepts.
So it sums the violations of `G p`, and is the nearest miss of `F p`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from cfpdsl.ops import Atom
from cfpdsl.rm import DFA

_STATES = 32  # the cheapest that are followed at each step
Edits = tuple["Edits", int] | None


def edit_distance(dfa: DFA, margins: Mapping[Atom, Any], length: int) -> tuple[float, list[int]]:
    """The distance, and the positions edited. A margin is above 0 where its atom holds."""
    table = dfa.table

    @cache
    def costs(at: int) -> dict[int, Any]:
        """By position, what it costs to reach each state from this node of the diagram."""
        if at < 0:
            return {} if ~at in dfa.sinks - dfa.accepting else {~at: np.zeros(length)}
        level, low, high = table.nodes[at]
        found: dict[int, Any] = {}
        for branch, sign in ((low, 1), (high, -1)):
            flip = np.maximum(sign * margins[table.atoms[level]], 0)
            for state, rest in costs(branch).items():
                found[state] = np.minimum(found.get(state, math.inf), flip + rest)
        return found

    @cache
    def edges(state: int) -> list[tuple[int, list[float]]]:
        return [(to, cost.tolist()) for to, cost in costs(table.roots[state]).items()]

    best: dict[int, tuple[float, Edits]] = {dfa.initial: (0.0, None)}
    for time in range(length):
        before, best = best, {}
        for state, (total, edits) in before.items():
            for to, cost in edges(state):
                if to not in best or total + cost[time] < best[to][0]:
                    best[to] = total + cost[time], (edits, time) if cost[time] else edits
        if len(best) > _STATES:
            best = dict(sorted(best.items(), key=lambda item: item[1][0])[:_STATES])
    ends = [best[state] for state in best if state in dfa.accepting]
    total, edits = min(ends, key=lambda end: end[0], default=(float(length), (None, length - 1)))
    positions = []
    while edits is not None:
        edits, time = edits
        positions.append(time)
    return total, positions[::-1]
