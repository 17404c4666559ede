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
    dead: int | None = None

    def join(x: int, y: int) -> int:
        nonlocal dead
        if x == a_dead or y == b_dead:
            if dead is None:
                dead = ~states.number((x, y), False)
            return dead
        level, x0, x1 = a_nodes[x]
        other, y0, y1 = b_nodes[y]
        if level < other:
            y0 = y1 = y
        elif other < level:
            level, x0, x1 = other, x, x
        elif level == _LEAF:
            yes = a_yes[~x] != b_yes[~y] if differ else a_yes[~x] and b_yes[~y]
            found = done[x][y] = ~states.number((a_roots[~x], b_roots[~y]), yes)
            return found
        # Node 0 looks like a miss, and is found again; that is quicker than testing for None.
        found = done[x0].get(y0) or join(x0, y0)
        high = done[x1].get(y1) or join(x1, y1)
        if found != high:
            found = nodes.setdefault((level, found, high), len(nodes))
            if found > MAX_NODES:
                raise too_many_nodes()
        done[x][y] = found
        return found

    roots = [done[x].get(y) or join(x, y) for x, y in states.keys]  # which grows meanwhile
    done.clear()  # `join` refers to itself, so this would wait for the cycle collector
    return Automaton(list(nodes), roots, states.accepting)


def _operand(a: Automaton, differ: bool) -> tuple[list[Node], int]:
    """The nodes, with one for each leaf, and the leaf that decides the product alone, if any."""
    nodes, roots, accepting = a
    dead = len(nodes)
    for state, root in enumerate(() if differ else roots):
        if root == ~state and not accepting[state]:
            dead = root
    return [*nodes, *[(_LEAF, 0, 0)] * len(roots)], dead


def minimal(raw: Automaton) -> Automaton:
    """The minimal automaton of any. A product with `true` keeps just what can be reached."""
    return minimise(product(raw, Automaton([], [~0], [True])))


def intersection(parts: Sequence[Automaton]) -> Automaton:
    """The minimal automaton of the traces that all accept, given minimal ones."""
    groups = independent(parts, lambda part: {level for level, _, _ in part.nodes})
    factors = [_multiply(group, False) if len(group) > 1 else group[0] for group in groups]
    return _multiply(factors, len(factors) > 1 and all(map(_keeps_minimal, factors)))


def _multiply(parts: Sequence[Automaton], stays_minimal: bool) -> Automaton:
    """The smallest two go first. Minimising waits until the size has doubled since it was done."""
    heap = [(len(part.roots), i, part, len(part.roots)) for i, part in enumerate(parts)]
    heapify(heap)
    for i in range(len(parts), 2 * len(parts) - 1):  # of equal sizes, the oldest go first
        (_, _, a, m), (_, _, b, n) = heappop(heap), heappop(heap)
        both, minimised = product(a, b), max(m, n, 8)
        if not stays_minimal and (not heap or len(both.roots) > 2 * minimised):
            both = minimise(both)
            minimised = len(both.roots)
        heappush(heap, (len(both.roots), i, both, minimised))
    return heap[0][2]


def _keeps_minimal(a: Automaton) -> bool:
    """Two conditions under which a product of minimal automata with no atom in common is minimal.

    Each accepted trace can go on for one more letter, so a state that accepts anything accepts
    traces of every length from some point on. And states that move differently have a letter that
    takes them to states that again do, so traces longer than any bound tell them apart. Such a
    trace, beside equally long ones that the other factors accept, tells two product states apart.
    """
    nodes, roots, accepting = a
    verdicts, _ = relabel(nodes, [yes is True for yes in accepting])
    if any(yes and verdicts[root] == ~0 for root, yes in zip(roots, accepting)):
        return False
    alike = dict(zip(roots, range(len(roots))))
    if len(alike) == len(roots):
        return True
    moves, _ = relabel(nodes, [alike[root] for root in roots])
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
