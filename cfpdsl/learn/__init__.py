"""From a model and machines to Q-sets and runs."""

from cfpdsl.learn.exact import Exact
from cfpdsl.learn.online import Online
from cfpdsl.learn.training import Training

__all__ = ["Exact", "Online", "Training"]
