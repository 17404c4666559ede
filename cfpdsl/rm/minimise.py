"""Minimisation of automata, by Moore's algorithm on their decision diagrams."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import count

from cfpdsl.rm.automaton import Automaton
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.table import predecessors


def minimise(raw: Automaton) -> Automaton:
    """The minimal automaton, given one whose states are all reachable and whose nodes are reduced.

    If nothing enters state 0, it merges with any state that moves as it does.
    """
    nodes, roots, accepting = raw
    # Blocks are named as the result's leaves, so the last round writes it out.
    blocks = [~1 if yes else ~0 for yes in accepting]
    for rounds in count(1):
        if rounds == 7:
            _refine_locally(raw, blocks)
        renamed, reduced = relabel(nodes, blocks)
        moves = [renamed[root] for root in roots]
        keys = list(zip(moves, accepting))
        if accepting[0] is None and moves.count(moves[0]) > 1:
            keys[0] = keys[moves.index(moves[0], 1)]
        split: dict[tuple[int, bool | None], int] = {}
        finer = [split.setdefault(key, ~len(split)) for key in keys]
        if len(split) == len(roots):
            return raw
        if finer == blocks:
            break
        blocks = finer
    return Automaton(list(reduced), [root for root, _ in split], [yes for _, yes in split])


def relabel(nodes: Sequence[Node], leaves: list[int]) -> tuple[list[int], dict[Node, int]]:
    """Put `leaves[k]` for ~k, and reduce. Gives each old reference's new one, and the new nodes."""
    renamed = [0] * len(nodes) + leaves[::-1]
    unique: dict[Node, int] = {}
    intern = unique.setdefault
    for at, (level, low, high) in enumerate(nodes):
        low, high = renamed[low], renamed[high]
        renamed[at] = low if low == high else intern((level, low, high), len(unique))
    return renamed, unique


def _refine_locally(raw: Automaton, blocks: list[int]) -> None:
    """Split the blocks to the end. Long chains need many rounds, so each round
    here revisits only what leads to a state that changed block.
    """
    nodes, roots, _ = raw
    renamed, unique = relabel(nodes, blocks)
    parents, owners = predecessors(nodes, roots)
    sizes = Counter(blocks)
    touched: Sequence[int] = range(len(roots))
    while touched:
        splits: dict[int, dict[int, list[int]]] = {}
        for state in touched:
            splits.setdefault(blocks[state], {}).setdefault(renamed[roots[state]], []).append(state)
        stale: list[int] = []
        for block, split in splits.items():
            parts = sorted(split.values(), key=len)
            if sum(map(len, parts)) == sizes[block]:
                parts.pop()  # the largest part keeps the block, unless untouched states do
            for part in parts:
                new = ~len(sizes)
                sizes[block], sizes[new] = sizes[block] - len(part), len(part)
                for state in part:
                    blocks[state] = renamed[~state] = new
                    stale.append(~state)
        above: set[int] = set()
        for at in stale:  # grows meanwhile
            for parent in parents[at]:
                if parent not in above:
                    above.add(parent)
                    stale.append(parent)
        for at in sorted(above):
            level, low, high = nodes[at]
            low, high = renamed[low], renamed[high]
            renamed[at] = low if low == high else unique.setdefault((level, low, high), len(unique))
        touched = [state for at in stale for state in owners[at]]
