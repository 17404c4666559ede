"""From a task and a simulator to a result: the one place that picks the solver."""

from cfpdsl.pipeline.model import Model
from cfpdsl.pipeline.problems import sampled_problem
from cfpdsl.pipeline.results import result_of

__all__ = ["Model", "result_of", "sampled_problem"]
