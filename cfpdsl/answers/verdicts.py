"""When a trace loses a preference."""

from __future__ import annotations

from collections.abc import Sequence

from cfpdsl.rm import RewardMachine
from cfpdsl.sim.labels import Letter


def breaks_at(machine: RewardMachine, trace: Sequence[Letter]) -> int | None:
    """The number of steps after which the preference is lost; None if it isn't, or is a sum.

    A formula is lost once nothing that follows could save it, or else at the end of the trace. A
    soft preference is lost at its first violation.
    """
    if machine.kind == "numeric":
        return None
    state = machine.initial
    for step, letter in enumerate(trace):
        state, paid = machine.step(state, letter)
        if machine.verdict(state) is False or (machine.kind == "soft" and paid):
            return step
    failed = state not in machine.accepting if machine.boolean else machine.end_reward(state)
    return len(trace) - 1 if failed else None
