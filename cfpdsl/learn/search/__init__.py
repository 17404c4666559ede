"""Search for close runs in the simulator itself, where no model can be finished."""

from cfpdsl.learn.search.solver import Search

__all__ = ["Search"]
