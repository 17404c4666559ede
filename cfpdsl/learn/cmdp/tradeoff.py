"""Probability against expected deviations, for one target.

What policies can achieve is convex, and each corner is a deterministic plan that is best at some
price. Between two corners, the best that any policy can do is to toss a coin between them.
"""

from __future__ import annotations

from functools import cached_property

from cfpdsl.learn.cmdp.product import Point, Product

PRICELESS = 1e12
"""The price at which probability comes first, and deviations only break ties."""
PRECISION = 1e-5
"""How far above the fewest the expected deviations may be: as a share of them, if they exceed 1."""
Mixture = tuple[tuple[float, Point], ...]
"""Plans, each with the share of episodes that follow it, the larger share first."""


class Tradeoff:
    def __init__(self, product: Product) -> None:
        self.product = product

    @cached_property
    def reference(self) -> Point:
        return self.product.solve(0)[0]

    @cached_property
    def best(self) -> Point:
        return self.product.solve(PRICELESS)[0]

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

    def corners(self, precision: float) -> list[Point]:
        """Corners from the reference to the best, such that no policy is far above their line."""
        found, waiting = [self.reference], [self.best]
        while waiting and waiting[-1].probability > found[-1].probability:
            low, high = found[-1], waiting[-1]
            apart = high.probability - low.probability > precision
            if apart and (corner := self._between(low, high, precision)):
                waiting.append(corner)
            else:
                found.append(waiting.pop())
        return found

    def _around(self, bound: float, low: Point, high: Point) -> tuple[Point, Point]:
        """Two plans on either side of the bound, whose mix no policy betters by PRECISION."""
        while high.probability > bound:
            cost = low.deviations + _slope(low, high) * (bound - low.probability)
            # A plan that is best at a price shows how cheap any other policy can be.
            floor = max(p.deviations + p.price * (bound - p.probability) for p in (low, high))
            if cost - floor <= PRECISION * max(1, cost) or not (corner := self._between(low, high)):
                break
            low, high = (low, corner) if corner.probability >= bound else (corner, high)
        return low, high

    def _between(self, low: Point, high: Point, gap: float = 1e-14) -> Point | None:
        """A corner that is more than `gap` above the line from `low` to `high`, in probability."""
        corner = self.product.solve(price := _slope(low, high))[0]
        gain = price * (corner.probability - low.probability - gap)
        inside = low.probability < corner.probability < high.probability
        return corner if inside and gain > corner.deviations - low.deviations else None


def _slope(low: Point, high: Point) -> float:
    """The price at which the two plans are worth the same."""
    return max((high.deviations - low.deviations) / (high.probability - low.probability), 0)
