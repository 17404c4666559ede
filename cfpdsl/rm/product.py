"""Products of automata."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import heapify, heappop, heappush
from typing import TypeVar

from cfpdsl.rm.automaton import Automaton, States
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.limits import MAX_NODES, too_many_nodes
from cfpdsl.rm.minimise import minimise, relabel

T = TypeVar("T")
_LEAF = 1 << 29  # below every atom's level


def product(a: Automaton, b: Automaton, differ: bool = False) -> Automaton:
    """An automaton of the traces that both accept, or with `differ` exactly one. Not minimal."""
    a_nodes, a_dead = _operand(a, differ)
    b_nodes, b_dead = _operand(b, differ)
    (_, a_roots, a_yes), (_, b_roots, b_yes) = a, b
    states = States((a_roots[0], b_roots[0]))
    nodes: dict[Node, int] = {}
    done: list[dict[int, int]] = [{} for _ in a_nodes]
    dead = 0

    def leaf(x: int, y: int) -> int:
        nonlocal dead
        if x != a_dead and y != b_dead:
            yes = a_yes[~x] != b_yes[~y] if differ else a_yes[~x] and b_yes[~y]
            return ~states.number((a_roots[~x], b_roots[~y]), yes)
        dead = dead or ~states.number((x, y), False)
        return dead

    def join(x: int, y: int) -> int:
        level, x0, x1 = a_nodes[x]
        other, y0, y1 = b_nodes[y]
        row = done[x]
        # Node 0 looks like a miss, and is found again; that is quicker than testing for None.
        if level > other >= 0:
            level, found, high = other, row.get(y0) or join(x, y0), row.get(y1) or join(x, y1)
        elif other > level >= 0:
            found, high = done[x0].get(y) or join(x0, y), done[x1].get(y) or join(x1, y)
        elif x >= 0 and y >= 0:
            found, high = done[x0].get(y0) or join(x0, y0), done[x1].get(y1) or join(x1, y1)
        else:
            found = high = leaf(x, y)
        if found != high:
            found = nodes.setdefault((level, found, high), len(nodes))
            if found > MAX_NODES:
                raise too_many_nodes()
        row[y] = found
        return found

    roots = [done[x].get(y) or join(x, y) for x, y in states.keys]  # which grows meanwhile
    done.clear()  # `join` refers to itself, so this would wait for the cycle collector
    return Automaton(list(nodes), roots, states.accepting)


def _operand(a: Automaton, differ: bool) -> tuple[list[Node], int]:
    """The nodes, with one for each leaf, and the leaf that decides the product alone, or 0.

    That leaf lies above every level, so that nothing is tested beside it.
    """
    nodes, dead = [*a.nodes, *[(_LEAF, 0, 0)] * len(a.roots)], 0
    for state, root in enumerate(() if differ else a.roots):
        if root == ~state and not a.accepting[state]:
            nodes[root], dead = (-1, 0, 0), root
    return nodes, dead


def minimal(raw: Automaton) -> Automaton:
    """The minimal automaton of any. A product with `true` keeps just what can be reached."""
    return minimise(product(raw, Automaton([], [~0], [True])))


def intersection(automata: Iterable[Automaton]) -> Automaton:
    """The minimal automaton of the traces that all accept, given minimal ones."""
    parts, factors = [], []
    for part in automata:
        if not any(part.accepting):
            return part  # and the rest needn't be built
        parts.append(part)
    for group in independent(parts, lambda part: {level for level, _, _ in part.nodes}):
        factors.append(_multiply(group, False) if len(group) > 1 else group[0])
        if not any(factors[-1].accepting):
            return factors[-1]
    return _multiply(factors, len(factors) > 1 and _stays_minimal(factors))


def _multiply(parts: Sequence[Automaton], stays_minimal: bool) -> Automaton:
    """The minimal product. The smallest two go first."""
    heap = [(len(part.nodes), i, part) for i, part in enumerate(parts)]
    heapify(heap)
    for i in range(len(parts), 2 * len(parts) - 1):  # of equal sizes, the oldest go first
        both = product(heappop(heap)[2], heappop(heap)[2])
        both = both if stays_minimal else minimise(both)
        heappush(heap, (len(both.nodes), i, both))
    return heap[0][2]


def _stays_minimal(factors: Sequence[Automaton]) -> bool:
    """Conditions under which a product of minimal automata with no atom in common is minimal.

    A trace that tells two states of a factor apart does so in the product, beside equally long ones
    that the other factors accept. If each accepted trace can go on for one more letter, those exist
    for every length from some point on; and from 1, unless a state has no way to accept at once.
    """
    slow = set()
    for i, (nodes, roots, accepting) in enumerate(factors):
        verdicts, _ = relabel(nodes, [~1 if yes else ~0 for yes in accepting])
        for state, root in enumerate(roots):
            if verdicts[root] == ~0 and root != ~state:
                if accepting[state]:
                    return False
                slow.add(i)
    return all(_differences_last(a) for i, a in enumerate(factors) if slow - {i})


def _differences_last(a: Automaton) -> bool:
    """Whether states that move differently have a letter that takes them to states that again do.

    If so, traces longer than any bound tell them apart.
    """
    nodes, roots, _ = a
    alike = dict(zip(roots, range(len(roots))))
    if len(alike) == len(roots):
        return True
    moves, _ = relabel(nodes, [~alike[root] for root in roots])
    return len({moves[root] for root in alike}) == len(alike)


def independent(items: Sequence[T], subjects: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """The items in groups that share no subject, smallest group first."""
    leader = list(range(len(items)))  # a later item of the same group, or the item itself
    latest: dict[Hashable, int] = {}
    for i, item in enumerate(items):
        for subject in subjects(item):
            at, latest[subject] = latest.get(subject, i), i
            while at != i:
                leader[at], at = i, leader[at]
    for i in reversed(range(len(items))):
        leader[i] = leader[leader[i]]
    groups: dict[int, list[T]] = {}
    for last, item in zip(leader, items):
        groups.setdefault(last, []).append(item)
    return sorted(groups.values(), key=len)
