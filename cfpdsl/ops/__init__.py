"""The preference language: formulas, their operators, their printing and their meaning."""

from cfpdsl.ops.atoms import COMPARISONS, Atom, Value
from cfpdsl.ops.builders import (
    FALSE,
    LAST,
    TRUE,
    WX,
    F,
    G,
    R,
    U,
    Variable,
    W,
    X,
    all_of,
    any_of,
    at_least,
    at_most,
    did,
    props,
    reward,
    var,
)
from cfpdsl.ops.formula import MAX_BOUND, MAX_DEPTH, MAX_SIZE, Formula
from cfpdsl.ops.meaning import Trace, as_trace, polarities, weaken
from cfpdsl.ops.objectives import RETURN, MachineSpec, Preference, Return, Soft, machine, soft

__all__ = [
    "COMPARISONS", "FALSE", "LAST", "MAX_BOUND", "MAX_DEPTH", "MAX_SIZE", "RETURN", "TRUE", "WX",
    "Atom", "F", "Formula", "G", "MachineSpec", "Preference", "R", "Return", "Soft", "Trace", "U",
    "Value", "Variable", "W", "X", "all_of", "any_of", "as_trace", "at_least", "at_most", "did",
    "machine", "polarities", "props", "reward", "soft", "var", "weaken",
]  # fmt: skip
