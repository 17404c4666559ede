"""Reduced ordered binary decision diagrams. A function is an int: 0 is false and 1 is true."""

from __future__ import annotations

from collections.abc import Sequence

from cfpdsl.rm.limits import MAX_NODES, too_many_nodes

Node = tuple[int, int, int]
"""A test: (the variable's level, where to go if it is false, where to go if it is true)."""

_BOTTOM = 1 << 60


class Bdd:
    """A store of functions, in which equal functions are the same int. One thread uses it."""

    def __init__(self) -> None:
        self.nodes: list[Node] = [(_BOTTOM, 0, 0), (_BOTTOM, 1, 1)]
        self._unique: dict[Node, int] = {}
        self._done: dict[tuple[int, int, int], int] = {}

    def node(self, level: int, low: int = 0, high: int = 1) -> int:
        """The function that tests `level`, which lies above all that `low` and `high` test."""
        if low == high:
            return low
        key, new = (level, low, high), len(self.nodes)
        found = self._unique.setdefault(key, new)
        if found == new:
            self.nodes.append(key)
        return found

    def ite(self, f: int, g: int, h: int) -> int:
        """If f then g, else h."""
        if f < 2:
            return g if f else h
        if g == h:
            return g
        if g == 1 and h == 0:
            return f
        key = (f, g, h)
        found = self._done.get(key)
        if found is None:
            nodes = self.nodes
            top, f0, f1 = nodes[f]
            gv, g0, g1 = nodes[g]
            hv, h0, h1 = nodes[h]
            if gv < top or hv < top:
                top, f0, f1 = gv if gv < hv else hv, f, f
            if gv != top:
                g0 = g1 = g
            if hv != top:
                h0 = h1 = h
            low = self.ite(f0, g0, h0) if f0 > 1 else g0 if f0 else h0
            high = self.ite(f1, g1, h1) if f1 > 1 else g1 if f1 else h1
            found = self._done[key] = self.node(top, low, high)
            if len(self._done) > MAX_NODES:
                raise too_many_nodes()
        return found

    def negate(self, f: int) -> int:
        return self.ite(f, 0, 1)

    def both(self, f: int, g: int) -> int:
        return self.ite(f, g, 0)

    def either(self, f: int, g: int) -> int:
        return self.ite(f, 1, g)

    def connect(self, op: str, args: Sequence[int]) -> int:
        """Apply a Boolean operator, or give a constant."""
        if op in ("and", "true", "or", "false"):
            result = every = int(op in ("and", "true"))
            for f in reversed(args):  # later operands tend to lie lower, so each join is short
                result = self.ite(f, result, 0) if every else self.ite(f, 1, result)
            return result
        if op == "not":
            return self.negate(args[0])
        f, g = args
        if op == "implies":
            return self.ite(f, g, 1)
        return self.ite(f, g, self.negate(g)) if op == "iff" else self.ite(f, self.negate(g), g)
