"""Any preference to its DFA or its reward machine."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from cfpdsl.errors import Error
from cfpdsl.ops import LAST, F, Formula, MachineSpec, Soft
from cfpdsl.rm.dfa import DFA, compile_formula
from cfpdsl.rm.direct import direct_machine
from cfpdsl.rm.machine import RewardMachine, reward_machine
from cfpdsl.rm.soft import soft_machine


def to_dfa(formula: Any) -> DFA:
    """The minimal complete DFA of a formula, of its text, or of an ltlf2dfa formula."""
    source = _source(formula)
    if isinstance(source, Formula):
        return _dfa(source, _appearance(source))
    dfa = source.dfa if isinstance(source, RewardMachine) else source
    if not isinstance(dfa, DFA):
        raise Error(f"{source} counts or sums, so it has no DFA. Use to_rm() for its machine.")
    return dfa


def past_dfa(formula: Formula) -> DFA:
    """The DFA that accepts a trace if `formula`, which has no future operator, holds at its end."""
    if formula.future:
        raise Error(f"{formula} looks at the future, so the run so far can't decide it.")
    return to_dfa(F(LAST & formula))


def to_rm(preference: Any) -> RewardMachine:
    """The reward machine of anything that `to_dfa` takes, a soft preference, a machine or a DFA."""
    source = _source(preference)
    if isinstance(source, RewardMachine):
        return source
    return _machine(source, None if isinstance(source, DFA) else _appearance(source))


def _source(given: Any) -> Formula | Soft | MachineSpec | DFA | RewardMachine:
    if isinstance(given, Formula | Soft | MachineSpec | DFA | RewardMachine):
        return given
    if isinstance(given, str):
        from cfpdsl.spec import parse

        return parse(given)
    if any(kind.__module__.startswith("ltlf2dfa.") for kind in type(given).__mro__):
        from cfpdsl.rm.mona import from_ltlf2dfa

        return from_ltlf2dfa(given)
    raise Error(
        f"{given!r} has no machine. Give a formula, its text, soft(...), machine(...) or a DFA."
    )


def _appearance(source: Formula | Soft | MachineSpec) -> object:
    """What equality ignores, and a cached machine must still have right."""
    return source.name, tuple((a.name, a.value, a.domain, a.term.domains) for a in source.atoms)


@lru_cache(maxsize=1024)
def _dfa(formula: Formula, appearance: object) -> DFA:
    return replace(compile_formula(formula), given_name=formula.name)


@lru_cache(maxsize=256)
def _machine(source: Formula | Soft | MachineSpec | DFA, appearance: object) -> RewardMachine:
    if isinstance(source, Soft):
        return soft_machine(source)
    if isinstance(source, MachineSpec):
        return direct_machine(source)
    return reward_machine(to_dfa(source))
