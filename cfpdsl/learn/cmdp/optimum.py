"""The best that any policy achieves over many starts: a yardstick for a patch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from cfpdsl.core.budget import Meter
from cfpdsl.core.problem import ASSUMED_HORIZON, Problem
from cfpdsl.errors import Error
from cfpdsl.learn.cmdp.lagrangian import Lagrangian
from cfpdsl.learn.cmdp.product import LabelledMdp, ProductMdp
from cfpdsl.model.estimator import StochasticModel


def optimum(
    problem: Problem, seeds: Iterable[int], targets: Iterable[int], meter: Meter
) -> dict[int, tuple[float, float]]:
    """For each target, the best probability and the fewest expected deviations that reach it.

    Each seed's start has the same weight. A target is left out unless the figures are exact: that
    takes one of Gymnasium's tabular environments, a deterministic reference, and enough budget.
    """
    simulator, found = problem.live, dict[int, tuple[float, float]]()
    if not isinstance(getattr(simulator.layers[-1], "P", None), Mapping):
        return found
    with suppress(Error), meter.spending():
        model = StochasticModel(simulator, list(seeds))
        # Any other environment may have another `P` for each seed.
        if not (model.declared and model.declared.stock):
            return found
        mdp = model.learn(problem.task.horizon or ASSUMED_HORIZON, meter)
        counts = Counter(map(model.sampler.starts.__getitem__, model.sampler.seeds))
        labelled = LabelledMdp(problem, mdp, {s: n / counts.total() for s, n in counts.items()})
        labelled.meter = meter
        for target in targets if model.guarantee.exact else ():
            found[target] = Lagrangian(ProductMdp(labelled, target)).best[1:]
    return found
