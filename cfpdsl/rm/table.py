"""Transition tables: a decision diagram for each state, so that letters are never enumerated.

A reference is an index into `nodes`, or `~k` for the leaf k. Children come before their parents.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from cfpdsl.ops import Atom
from cfpdsl.rm.bdd import Bdd, Node
from cfpdsl.rm.limits import MAX_NODES, too_many_nodes


@dataclass(frozen=True)
class TransitionTable:
    """For each state, a function from letters to leaves. Level i tests `atoms[i]`."""

    atoms: tuple[Atom, ...]
    nodes: Sequence[Node]
    roots: Sequence[int]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(atom.label for atom in self.atoms)

    def leaf(self, state: int, letter: Container[str]) -> int:
        """The leaf that `letter` selects in `state`."""
        nodes, labels, at = self.nodes, self.labels, self.roots[state]
        while at >= 0:
            level, low, high = nodes[at]
            at = high if labels[level] in letter else low
        return ~at

    def leaves(self) -> set[int]:
        """The leaves that some state can select."""
        below = (at for node in self.nodes for at in node[1:])
        return {~at for references in (self.roots, below) for at in references if at < 0}

    def conditions(self, state: int, bdd: Bdd, memo: dict[int, dict[int, int]]) -> dict[int, int]:
        """For each leaf of `state`, the letters that select it. `memo` goes with `bdd`."""

        def visit(at: int) -> dict[int, int]:
            if at < 0:
                return {~at: 1}
            if at not in memo:
                level, low, high = self.nodes[at]
                no, yes = visit(low), visit(high)
                memo[at] = {k: bdd.node(level, no.get(k, 0), yes.get(k, 0)) for k in no | yes}
            return memo[at]

        return visit(self.roots[state])


def predecessors(
    nodes: Sequence[Node], roots: Sequence[int]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each reference of an automaton: the nodes above it, and the states whose root it is."""
    parents: list[list[int]] = [[] for _ in range(len(nodes) + len(roots))]
    owners: list[list[int]] = [[] for _ in parents]
    for at, (_, low, high) in enumerate(nodes):
        parents[low].append(at)
        parents[high].append(at)
    for state, root in enumerate(roots):
        owners[root].append(state)
    return parents, owners


def cutter(
    bdd: Bdd, depth: int, leaf: Callable[[int], int], nodes: dict[Node, int]
) -> Callable[[int], int]:
    """A function that copies the top `depth` levels of a BDD into `nodes`, and gives a reference.

    Each function that hangs below those levels becomes the leaf that `leaf` numbers.
    """
    source = bdd.nodes
    copied: dict[int, int] = {}

    def cut(f: int) -> int:
        found = copied.get(f)
        if found is None:
            level, low, high = source[f]
            if level >= depth:
                found = ~leaf(f)
            else:
                low, high = cut(low), cut(high)
                found = low if low == high else nodes.setdefault((level, low, high), len(nodes))
                if found > MAX_NODES:
                    raise too_many_nodes()
            copied[f] = found
        return found

    return cut
