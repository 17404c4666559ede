"""Formulas to minimal DFAs to reward machines, and the files that hold them.

`cfpdsl.rm.mona` has `verify(formula)`, which checks our DFA against MONA's.
"""

from cfpdsl.rm.build import past_dfa, to_dfa, to_rm
from cfpdsl.rm.coverage import Gap, Overlap, missing_guards, overlapping_guards
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.guards import Edge, edges
from cfpdsl.rm.load import load_machine
from cfpdsl.rm.machine import PolicyMachine, RewardMachine
from cfpdsl.rm.search import witness

__all__ = [
    "DFA", "Edge", "Gap", "Overlap", "PolicyMachine", "RewardMachine", "edges", "load_machine",
    "missing_guards", "overlapping_guards", "past_dfa", "to_dfa", "to_rm", "witness",
]  # fmt: skip
