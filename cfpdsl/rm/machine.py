"""Reward machines: of a preference, and of the reference policy."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cfpdsl.errors import Error, counted
from cfpdsl.ops import Formula, MachineSpec, Soft, Trace, as_trace
from cfpdsl.ops.values import plain_name
from cfpdsl.rm.base import Machine
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.table import TransitionTable


@dataclass(frozen=True, eq=False, repr=False)
class RewardMachine(Machine):
    """A machine that reads a trace, letter by letter, and pays rewards. `to_rm` builds one.

    `kind` is "safe", "co-safe", "both" or "neither" for a formula, "soft" for a count of
    violations, and "numeric" for a machine written directly.
    """

    kind: str
    table: TransitionTable
    outcomes: tuple[tuple[int, float], ...]
    """The (next state, reward) that each leaf of the table stands for."""
    end_rewards: tuple[float, ...]
    source: Formula | Soft | MachineSpec | None = None
    given_name: str | None = None
    dfa: DFA | None = None
    """For a Boolean machine, the DFA with the same states."""
    state_names: tuple[str, ...] = ()
    """For a machine written directly, what its author called each state."""

    @cached_property
    def name(self) -> str:
        """The given name, else the preference's text."""
        return self.given_name or ("automaton" if self.source is None else str(self.source))

    def named(self, name: str) -> RewardMachine:
        """The same machine, shown under this name."""
        return replace(self, given_name=plain_name(name), dfa=self.dfa and self.dfa.named(name))

    @property
    def formula(self) -> Formula | None:
        return self.source if isinstance(self.source, Formula) else None

    @property
    def boolean(self) -> bool:
        """Whether the machine gives a verdict, and not a count or a sum."""
        return self.dfa is not None

    @property
    def accepting(self) -> frozenset[int]:
        """The states in which a trace that ends there is satisfied."""
        return frozenset() if self.dfa is None else self.dfa.accepting

    def step(self, state: int, letter: Container[str]) -> tuple[int, float]:
        """The next state and the reward for reading one letter."""
        return self.outcomes[self.table.leaf(state, letter)]

    def end_reward(self, state: int) -> float:
        """What is paid if the episode ends in this state."""
        return self.end_rewards[state]

    def verdict(self, state: int) -> bool | None:
        """The verdict if it is final whatever follows, else None."""
        final = self.dfa is not None and state in self.dfa.sinks
        return state in self.accepting if final else None

    def run(self, trace: Trace) -> list[int]:
        """The state after each letter."""
        state = self.initial
        return [state := self.step(state, letter)[0] for letter in as_trace(trace, self.atoms)]

    def holds(self, trace: Trace) -> bool:
        """Whether the trace satisfies the preference; for a soft one, with no violation."""
        if self.dfa is not None:
            return self.dfa.accepts(trace)
        if self.kind == "soft":
            return self.total(trace) == 0
        raise Error(f"{self.name} pays rewards and gives no verdict. Call .total(trace).")

    def total(self, trace: Trace) -> float:
        """The sum of the rewards along the trace, that for its end included."""
        state, total = self.initial, 0.0
        for letter in as_trace(trace, self.atoms):
            state, paid = self.step(state, letter)
            total += paid
        return total + self.end_reward(state)

    def to_data(self) -> dict[str, Any]:
        """The machine as plain data, fit for JSON."""
        from cfpdsl.rm.data import to_data

        return to_data(self)

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> RewardMachine:
        """The machine that `to_data` wrote. Anything else is an `Error`."""
        from cfpdsl.rm.data import from_data

        return from_data(data)

    def __repr__(self) -> str:
        states = counted(len(self.states), "state", ",")
        return f"<RewardMachine of {self.name}: {self.kind}, {states}>"


def reward_machine(dfa: DFA) -> RewardMachine:
    """Pay where the verdict becomes final, else when the episode ends.

    Success pays +1 if it can become final, unless the formula is safe. Failure pays -1 if it can
    become final, unless the formula is co-safe, and whenever success pays nothing.
    """
    final = {state in dfa.accepting for state in dfa.sinks}
    win = 1.0 if True in final and dfa.kind != "safe" else 0.0
    lose = -1.0 if not win or (False in final and dfa.kind != "co-safe") else 0.0
    worth = [win if state in dfa.accepting else lose for state in dfa.states]
    outcomes = [(s, worth[s] if s in dfa.sinks else 0.0) for s in dfa.states]
    roots = list(dfa.table.roots)
    for sink in sorted(dfa.sinks):
        roots[sink] = ~len(outcomes)
        outcomes.append((sink, 0.0))
        if sink != dfa.initial:  # a constant formula never enters its sink, so it pays at the end
            worth[sink] = 0.0
    if dfa.initial not in dfa.table.leaves():
        worth[0] = 0.0  # only the empty trace ends here
    table = TransitionTable(dfa.atoms, dfa.table.nodes, roots)
    return RewardMachine(
        dfa.kind, table, tuple(outcomes), tuple(worth), dfa.formula, dfa.given_name, dfa
    )


@dataclass(frozen=True)
class PolicyMachine:
    """The one-state machine that pays for keeping to the reference policy.

    By default its total is minus the number of deviations. The paper's is `PolicyMachine(1, -5)`.
    """

    follow: float = 0
    deviate: float = -1

    def __post_init__(self) -> None:
        if not self.deviate < self.follow:
            raise Error(f"Deviating must pay less than following: {self.deviate}, {self.follow}.")

    def reward(self, action: Any, reference: Any) -> Any:
        """The reward for taking `action` where the policy takes `reference`. Arrays work too."""
        return (action == reference) * self.follow + (action != reference) * self.deviate

    def total(self, steps: int, deviations: int) -> float:
        """The undiscounted sum over a run."""
        return (steps - deviations) * self.follow + deviations * self.deviate
