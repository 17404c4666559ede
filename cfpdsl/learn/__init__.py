"""From a model and machines to Q-sets and runs."""

from cfpdsl.learn.exact import Exact

__all__ = ["Exact"]
