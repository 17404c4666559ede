"""What a stochastic model tells beyond its answers. It needs no environment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cfpdsl.core.ending import ANY_END
from cfpdsl.core.problem import Analysis, Cause
from cfpdsl.core.step import Valuation
from cfpdsl.core.task import strict, weakened
from cfpdsl.learn.cmdp.lagrangian import Lagrangian
from cfpdsl.learn.cmdp.product import LabelledMdp, ProductMdp

CURVE_PRECISION = 0.001
"""The most by which a policy's probability can exceed a curve."""


class CmdpAnalysis(Analysis):
    """`beyond` has the best probability of each minimal target that is too unlikely."""

    def __init__(self, labelled: LabelledMdp, beyond: Mapping[int, float], exact: bool) -> None:
        super().__init__()
        self.labelled, self.beyond, self.exact = labelled, dict(beyond), exact

    def cause(self, target: int) -> Cause:
        best, task = self.beyond.get(target), self.labelled.problem.task
        if best == 0:
            prefs = [strict(pref) for i, pref in enumerate(task.prefs) if target >> i & 1]
            weak = weakened([*prefs, *task.required])
            if weak and self._lagrangian(0, prefs=(), required=weak).best.probability > 0:
                return Cause("strong-next", 0.0)
        return Cause("environment" if self.exact and best is not None else "budget", best, False)

    def curve(self, target: int) -> Sequence[tuple[float, float]]:
        vertices = Lagrangian(ProductMdp(self.labelled, target)).vertices(CURVE_PRECISION)
        return [(vertex.deviations, vertex.probability) for vertex in vertices]

    def holds(self, target: int) -> float:
        return self._lagrangian(target, required=(), ending=ANY_END).reference.probability

    def _lagrangian(self, target: int, **changes: Any) -> Lagrangian:
        problem = self.labelled.problem
        problem = replace(problem, task=replace(problem.task, **changes))
        return Lagrangian(ProductMdp(LabelledMdp(problem, self.labelled.mdp), target))

    @property
    def valuations(self) -> Sequence[Valuation]:
        return self.labelled.mdp.valuations

    @property
    def states(self) -> Iterator[tuple[Any, Valuation]]:
        mdp = self.labelled.mdp
        return zip(mdp.observations, map(mdp.valuations.__getitem__, mdp.state_valuation))

    @property
    def whole(self) -> bool:
        return self.exact
