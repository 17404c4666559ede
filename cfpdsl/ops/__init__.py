"""The preference language: formulas, their operators, their printing and their meaning."""

from cfpdsl.ops.atoms import COMPARISONS, Atom
from cfpdsl.ops.builders import (
    FALSE,
    LAST,
    TRUE,
    WX,
    F,
    G,
    R,
    U,
    W,
    X,
    all_of,
    any_of,
    at_least,
    at_most,
    did,
    historically,
    once,
    previously,
    props,
    since,
)
from cfpdsl.ops.formula import MAX_BOUND, MAX_DEPTH, MAX_SIZE, Formula
from cfpdsl.ops.meaning import Trace, as_trace, polarities, weaken
from cfpdsl.ops.objectives import RETURN, MachineSpec, Return, Soft, machine, soft
from cfpdsl.ops.robustness import Margin, margin
from cfpdsl.ops.rules import AsIf, Clamp, Do, Effect, Rule
from cfpdsl.ops.terms import PROPOSED, Term, variable_path
from cfpdsl.ops.values import Value
from cfpdsl.ops.variables import Quantity, Variable, reward, var

__all__ = [
    "COMPARISONS", "FALSE", "LAST", "MAX_BOUND", "MAX_DEPTH", "MAX_SIZE", "PROPOSED", "RETURN",
    "TRUE", "WX", "AsIf", "Atom", "Clamp", "Do", "Effect", "F", "Formula", "G", "MachineSpec",
    "Margin", "Quantity", "R", "Return", "Rule", "Soft", "Term", "Trace", "U",
    "Value", "Variable", "W", "X", "all_of", "any_of", "as_trace", "at_least", "at_most", "did",
    "historically", "machine", "margin", "once", "polarities", "previously", "props", "reward",
    "since", "soft", "var", "variable_path", "weaken",
]  # fmt: skip
