"""Products and minimisation of automata whose leaves are states, and whose state 0 is initial."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple

from cfpdsl.rm.bdd import BOTTOM, Node
from cfpdsl.rm.limits import MAX_NODES, MAX_STATES, too_many_nodes, too_many_states


class Automaton(NamedTuple):
    nodes: Sequence[Node]
    roots: Sequence[int]
    accepting: Sequence[bool]

    def negated(self) -> Automaton:
        return Automaton(self.nodes, self.roots, [not yes for yes in self.accepting])

    def sink(self, verdict: bool) -> int | None:
        """The state that has this verdict and is never left, if there is one."""
        for state, root in enumerate(self.roots):
            if root == ~state and self.accepting[state] == verdict:
                return state
        return None


def product(a: Automaton, b: Automaton, differ: bool = False) -> Automaton:
    """An automaton of the traces that both accept, or with `differ` exactly one. Not minimal."""
    a_nodes, b_nodes = (
        [*x.nodes, *((BOTTOM, at, at) for at in range(-len(x.roots), 0))] for x in (a, b)
    )
    a_dead, b_dead = (None if differ or (s := x.sink(False)) is None else ~s for x in (a, b))
    nodes: list[Node] = []
    pairs = [(0, 0)]
    done: list[dict[int, int]] = [{} for _ in a_nodes]
    dead = 0

    def join(x: int, y: int) -> int:
        nonlocal dead
        level, x0, x1 = a_nodes[x]
        other, y0, y1 = b_nodes[y]
        if x == a_dead or y == b_dead:
            if not dead:
                dead = ~len(pairs)
                pairs.append((~x, 0) if x == a_dead else (0, ~y))
            found = dead
        elif level == other == BOTTOM:
            found = ~len(pairs)
            pairs.append((~x, ~y))
        else:
            if level < other:
                y0 = y1 = y
            elif other < level:
                level, x0, x1 = other, x, x
            # Node 0 looks like a miss, and is made again; that is quicker than testing for None.
            found = done[x0].get(y0) or join(x0, y0)
            high = done[x1].get(y1) or join(x1, y1)
            if found != high:
                nodes.append((level, found, high))
                found = len(nodes) - 1
                if found > MAX_NODES:
                    raise too_many_nodes()
        done[x][y] = found
        return found

    a_roots, b_roots, a_yes, b_yes = a.roots, b.roots, a.accepting, b.accepting
    roots = []
    for p, q in pairs:  # grows meanwhile
        x, y = a_roots[p], b_roots[q]
        roots.append(done[x].get(y) or join(x, y))
        if len(pairs) > MAX_STATES:
            raise too_many_states()
    accepting = [a_yes[p] != b_yes[q] if differ else a_yes[p] and b_yes[q] for p, q in pairs]
    done.clear()  # `join` refers to itself, so this would wait for the cycle collector
    return Automaton(nodes, roots, accepting)


def intersection(parts: Sequence[Automaton]) -> Automaton:
    """The minimal automaton of the traces that all accept, given two or more minimal ones.

    The smallest two are multiplied first. Minimising costs more than a product, so it waits until
    the size has doubled since it was last done.
    """
    heap = [(len(part.roots), i, part, len(part.roots)) for i, part in enumerate(parts)]
    heapify(heap)
    while len(heap) > 1:
        (_, i, a, m), (_, _, b, n) = heappop(heap), heappop(heap)
        both, minimal = product(a, b), max(m, n, 8)
        if not heap or len(both.roots) > 2 * minimal:
            both = minimise(both)
            minimal = len(both.roots)
        heappush(heap, (len(both.roots), i, both, minimal))
    return heap[0][2]


def minimise(raw: Automaton) -> Automaton:
    """The minimal automaton, given one whose states are all reachable and whose 0 is never entered.

    Traces are not empty, so state 0 merges with any state that moves as it does.
    """
    nodes, roots, accepting = raw
    # Moore's rounds. Blocks are numbered as the result's states, so the last round writes it out.
    blocks = [0, *accepting[1:]]
    for rounds in count(1):
        if rounds == 7:
            _refine_locally(raw, blocks)
        renamed, reduced = _relabel(nodes, blocks)
        moves = [renamed[root] for root in roots]
        keys = list(zip(blocks, moves))
        twin = moves.index(moves[0], 1) if moves.count(moves[0]) > 1 else 0
        keys[0] = keys[twin] if twin else (-1, 0)
        split: dict[tuple[int, int], int] = {}
        finer = [split.setdefault(key, len(split)) for key in keys]
        if finer == blocks:
            break
        blocks = finer
    members = dict(zip(blocks, range(len(roots)))).values()  # the last state of each block
    return Automaton(list(reduced), [moves[s] for s in members], [accepting[s] for s in members])


def _relabel(nodes: Sequence[Node], leaves: list[int]) -> tuple[list[int], dict[Node, int]]:
    """Rename the leaves and reduce. Gives each old reference's new one, and the new nodes."""
    renamed = [0] * len(nodes) + [-1 - leaf for leaf in reversed(leaves)]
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
    renamed, unique = _relabel(nodes, blocks)
    parents: list[list[int]] = [[] for _ in renamed]
    owners: dict[int, list[int]] = {}
    for at, (_, low, high) in enumerate(nodes):
        parents[low].append(at)
        parents[high].append(at)
    sizes = [0] * (max(blocks) + 1)
    for state, root in enumerate(roots):
        owners.setdefault(root, []).append(state)
        sizes[blocks[state]] += 1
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
                for state in part:
                    blocks[state] = len(sizes)
                    renamed[~state] = ~len(sizes)
                    stale.append(~state)
                sizes[block] -= len(part)
                sizes.append(len(part))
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
        touched = [state for at in stale for state in owners.get(at, ())]


def reachable(raw: Automaton) -> Automaton:
    """The part that can be reached from state 0, which stays as a start that is never entered."""
    nodes: list[Node] = []
    states, copied = [0], dict[int, int]()

    def copy(at: int) -> int:
        if at not in copied:
            if at < 0:
                copied[at] = ~len(states)
                states.append(~at)
            else:
                level, low, high = raw.nodes[at]
                nodes.append((level, copy(low), copy(high)))
                copied[at] = len(nodes) - 1
        return copied[at]

    roots = [copy(raw.roots[state]) for state in states]  # `states` grows meanwhile
    return Automaton(nodes, roots, [raw.accepting[state] for state in states])
