"""From a model and machines to Q-sets and runs."""

from cfpdsl.core.training import Training
from cfpdsl.learn.online.solver import Online
from cfpdsl.learn.pareto.solver import Exact

__all__ = ["Exact", "Online", "Training"]
