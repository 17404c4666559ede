"""Formulas to minimal DFAs to reward machines, and the files that hold them."""

from cfpdsl.rm.build import to_dfa, to_rm
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.machine import PolicyMachine, RewardMachine
from cfpdsl.rm.search import witness

__all__ = ["DFA", "PolicyMachine", "RewardMachine", "to_dfa", "to_rm", "witness"]
