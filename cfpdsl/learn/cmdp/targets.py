"""Which subsets of the preferences are worth solving, and what the model says of each answer."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfpdsl.core.ending import Verdict
from cfpdsl.core.evaluation import Figures
from cfpdsl.core.policy import FOLLOW, Policy
from cfpdsl.core.task import SLACK
from cfpdsl.learn.cmdp.lagrangian import PRECISION, Lagrangian, Mixture
from cfpdsl.learn.cmdp.policy import MixedPolicy
from cfpdsl.learn.cmdp.product import LabelledMdp, ProductMdp, Vertex
from cfpdsl.model.table import Table

MAX_TARGETS = 1024
TINY = 1e-9


@dataclass(frozen=True)
class Proposal:
    """A target's answer, with its figures in the model."""

    target: int
    solved: int
    """The part of the target that the policy attends to. The rest comes with that for free."""
    policy: Policy
    figures: Figures
    visits: Any
    """By the model's pair: how often it is taken, on average."""
    best: float
    reference_probability: float
    best_visits: Any = 0
    """The visits of the likeliest policy, where an ambiguous ending may count towards `best`."""


@dataclass
class Targets:
    """Grows targets from the empty one, a preference at a time. It keeps what it has if stopped.

    A target that is too unlikely rules out its supersets. And where some preferences hold anyway,
    under both a target's answer and its likeliest policy, adding them changes neither.
    """

    labelled: LabelledMdp
    states: Table
    reference: Proposal | None = None
    found: list[Proposal] = field(default_factory=list)
    beyond: dict[int, float] = field(default_factory=dict)
    """The minimal targets that are too unlikely for an answer, each with its best probability."""
    waiting: deque[int] = field(default_factory=lambda: deque([0]))

    def solve(self, reference_only: bool) -> None:
        least, count = self.labelled.problem.task.min_probability, self._count
        root, queued = Lagrangian(ProductMdp(self.labelled, 0)), {0}
        own = root.reference
        figures, visits, _ = self._measure(root.product, ((1.0, own),))
        self.reference = Proposal(
            0, 0, FOLLOW, figures, visits, root.best.probability, own.probability
        )
        if reference_only:
            self.waiting.clear()
        while self.waiting and len(self.found) + len(self.beyond) < MAX_TARGETS:
            target = self.waiting[0]
            if not self._settled(target):
                lagrangian = Lagrangian(ProductMdp(self.labelled, target)) if target else root
                best = lagrangian.best.probability
                if best <= SLACK if least is None else best < least * (1 - TINY):
                    self.beyond[target] = best
                else:
                    self.found.append(proposal := self._proposal(lagrangian, target, least))
                    wider = [target | 1 << i for i in range(count) if not proposal.target >> i & 1]
                    self.waiting += [grown for grown in wider if grown not in queued]
                    queued.update(wider)
            self.waiting.popleft()

    @property
    def _count(self) -> int:
        return len(self.labelled.problem.task.prefs)

    def _settled(self, target: int) -> bool:
        return any(part & ~target == 0 for part in self.beyond) or any(
            known.solved & ~target == 0 == target & ~known.target for known in self.found
        )

    def _proposal(self, lagrangian: Lagrangian, target: int, least: float | None) -> Proposal:
        product, best = lagrangian.product, lagrangian.best
        certain = best.probability > 1 - 1e-12
        mixture = lagrangian.cheapest(least or (1.0 if certain else best.probability - SLACK))
        # The slack saves deviations, and is no licence to break what needn't ever be broken.
        if not (least or certain) and _safe(product, best):
            safe = all(_safe(product, vertex) for _, vertex in mixture)
            mixture = mixture if safe else lagrangian.cheapest(best.probability)
        figures, visits, free = self._measure(product, mixture)
        policy: Policy = FOLLOW
        if figures.deviations:
            policy = MixedPolicy(self.labelled, target, mixture, self.states, product)
        free = _still_free(product, best.multiplier, free & ~target)
        # The reference may break what the answer gets for free.
        if broken := free & ~_still_free(product, 0, free):
            lagrangian = Lagrangian(ProductMdp(self.labelled, target | broken))
        likeliest = 0
        if Verdict.AMBIGUOUS in self.labelled.verdict:
            likeliest = product.occupancy(product.solve(best.multiplier)[1], ()).visits
        product.forget()
        rest = best.probability, lagrangian.reference.probability, likeliest
        return Proposal(target | free, target, policy, figures, visits, *rest)

    def _measure(self, product: ProductMdp, mixture: Mixture) -> tuple[Figures, Any, int]:
        """A mixture's figures, its visits, and the preferences that hold whenever it succeeds."""
        mdp, shares = self.labelled.mdp, [share for share, _ in mixture]
        tables = (product.solve(vertex.multiplier)[1] for _, vertex in mixture)
        parts = [product.occupancy(table, range(self._count)) for table in tables]
        visits, accepts, spoils, finishes = (np.dot(shares, column) for column in zip(*parts))
        _, probability, deviations = np.dot(shares, [vertex for _, vertex in mixture]).tolist()
        holds = tuple(accepts.clip(0, 1).tolist())
        paid = float(visits[mdp.pair] @ (mdp.probability * mdp.reward))
        figures = Figures(
            probability, holds, holds, float(finishes), deviations, float(visits.sum()), paid
        )
        return figures, visits, sum(1 << i for i, x in enumerate(spoils) if x <= TINY * probability)


def _safe(product: ProductMdp, vertex: Vertex) -> bool:
    """Whether the target's formulas hold at the start, and this policy never breaks one."""
    labelled, members = product.labelled, product.members
    if not members or any(labelled.fails[labelled.roots[0][m]] for m in members):
        return False
    accepts = product.occupancy(product.solve(vertex.multiplier)[1], members).accepts
    return bool(accepts.min() > 1 - 1e-12)


def _still_free(product: ProductMdp, multiplier: float, free: int) -> int:
    """Those of the preferences that hold whenever the policy for this multiplier succeeds."""
    prefs = [i for i in range(free.bit_length()) if free >> i & 1]
    spoils = product.occupancy(product.solve(multiplier)[1], prefs).spoils if prefs else ()
    return sum(1 << i for i, spoilt in zip(prefs, spoils) if spoilt <= TINY)


def undominated(rows: list[tuple[int, Figures]]) -> list[int]:
    """The positions of the (target, figures) that no other matches in all three respects."""
    kept: list[int] = []
    order = [(-target.bit_count(), -f.probability, f.deviations) for target, f in rows]
    for position in sorted(range(len(rows)), key=order.__getitem__):
        target, figures = rows[position]
        most = figures.deviations + 2 * PRECISION * max(1, figures.deviations)
        if not any(
            target & ~wider == 0
            and other.probability >= figures.probability * (1 - TINY)
            and other.deviations <= most
            for wider, other in map(rows.__getitem__, kept)
        ):
            kept.append(position)
    return kept
