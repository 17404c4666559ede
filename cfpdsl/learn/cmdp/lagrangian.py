"""Probability against expected deviations, for one target.

What policies can achieve is convex, and each Pareto vertex is a deterministic policy that is best
for some Lagrange multiplier. Between two vertices, nothing does better than a mix of them.
"""

from __future__ import annotations

from functools import cached_property

from cfpdsl.learn.cmdp.product import ProductMdp, Vertex

LEXICOGRAPHIC = 1e12
"""The multiplier for which probability comes first, and deviations only break ties."""
PRECISION = 1e-4
"""How far above the fewest the expected deviations may be: as a share of them, if they exceed 1."""
Mixture = tuple[tuple[float, Vertex], ...]
"""Policies, each with the share of episodes that follow it, the larger share first."""


class Lagrangian:
    def __init__(self, product: ProductMdp) -> None:
        self.product = product

    @cached_property
    def reference(self) -> Vertex:
        return self.product.solve(0)[0]

    @cached_property
    def best(self) -> Vertex:
        return self.product.solve(LEXICOGRAPHIC)[0]

    def cheapest(self, bound: float) -> Mixture:
        """The fewest expected deviations with a probability of at least `bound`, or of the best."""
        low, high = self.reference, self.best
        if low.probability >= min(bound, high.probability) - 1e-12:
            return ((1.0, low),)
        low, high = self._around(bound, low, high)
        share = (bound + 1e-13 - low.probability) / (high.probability - low.probability)
        if share > 1 - 1e-9:
            return ((1.0, high),)
        return tuple(sorted([(share, high), (1 - share, low)], reverse=True))

    def vertices(self, precision: float) -> list[Vertex]:
        """From the reference to the best, such that no policy is far above their line."""
        found, waiting = [self.reference], [self.best]
        while waiting and waiting[-1].probability > found[-1].probability:
            low, high = found[-1], waiting[-1]
            apart = high.probability - low.probability > precision
            if apart and (vertex := self._between(low, high, precision)):
                waiting.append(vertex)
            else:
                found.append(waiting.pop())
        return found

    def _around(self, bound: float, low: Vertex, high: Vertex) -> tuple[Vertex, Vertex]:
        """Two vertices on either side of the bound, whose mix no policy betters by PRECISION."""
        while high.probability > bound:
            cost = low.deviations + _slope(low, high) * (bound - low.probability)
            # Weak duality: each multiplier shows how cheap any policy can be.
            floor = max(v.deviations + v.multiplier * (bound - v.probability) for v in (low, high))
            if cost - floor <= PRECISION * max(1, cost) or not (vertex := self._between(low, high)):
                break
            low, high = (low, vertex) if vertex.probability >= bound else (vertex, high)
        return low, high

    def _between(self, low: Vertex, high: Vertex, gap: float = 1e-14) -> Vertex | None:
        """A vertex that is more than `gap` above the line from `low` to `high`, in probability."""
        vertex = self.product.solve(multiplier := _slope(low, high))[0]
        gain = multiplier * (vertex.probability - low.probability - gap)
        inside = low.probability < vertex.probability < high.probability
        return vertex if inside and gain > vertex.deviations - low.deviations else None


def _slope(low: Vertex, high: Vertex) -> float:
    """The multiplier for which the two are worth the same."""
    return max((high.deviations - low.deviations) / (high.probability - low.probability), 0)
