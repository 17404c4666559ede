"""The minimal DFA of a formula."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from cfpdsl.errors import counted
from cfpdsl.ops import Atom, Formula, Trace, as_trace
from cfpdsl.ops.values import plain_name
from cfpdsl.rm.automaton import Automaton
from cfpdsl.rm.base import Machine
from cfpdsl.rm.limits import bounded_depth
from cfpdsl.rm.progression import Compiler
from cfpdsl.rm.table import TransitionTable


@dataclass(frozen=True, eq=False, repr=False)
class DFA(Machine):
    """A minimal complete DFA over non-empty traces. A letter is a set of atoms' labels."""

    table: TransitionTable
    accepting: frozenset[int]
    formula: Formula | None = None
    given_name: str | None = None

    @classmethod
    def of(cls, atoms: tuple[Atom, ...], minimal: Automaton, formula: Formula | None = None) -> DFA:
        """The DFA of a minimal automaton whose levels test `atoms`."""
        nodes, roots, accepting = minimal
        final = frozenset(state for state, yes in enumerate(accepting) if yes)
        if accepting[0] is None:
            # Only the empty trace ends in state 0. A safe formula reads best if that is accepted.
            undecided = [accepting[s] for s in range(1, len(roots)) if roots[s] != ~s]
            final = final | {0} if undecided and all(undecided) else final
        return cls(TransitionTable(atoms, nodes, roots), final, formula)

    @property
    def name(self) -> str:
        """The given name, else the formula's text."""
        return self.given_name or ("automaton" if self.formula is None else str(self.formula))

    def named(self, name: str) -> DFA:
        """The same automaton, shown under this name."""
        return replace(self, given_name=plain_name(name))

    @cached_property
    def sinks(self) -> frozenset[int]:
        """The states whose verdict is final: at most one accepting and one rejecting."""
        return frozenset(s for s, root in enumerate(self.table.roots) if root == ~s)

    @cached_property
    def kind(self) -> str:
        """It is "safe" if a violation is final, "co-safe" if success is, "both" or "neither"."""
        undecided = self.table.leaves() - self.sinks
        safe, co_safe = undecided <= self.accepting, undecided.isdisjoint(self.accepting)
        return ("both" if co_safe else "safe") if safe else "co-safe" if co_safe else "neither"

    @cached_property
    def subjects(self) -> frozenset[object]:
        """The names of the propositions and variables that it speaks of; "did" for the action."""
        return frozenset(name for atom in self.atoms for name in atom.names)

    def step(self, state: int, letter: Container[str]) -> int:
        """The state after reading one letter."""
        return self.table.leaf(state, letter)

    def run(self, trace: Trace) -> list[int]:
        """The state after each letter."""
        state = self.initial
        return [state := self.step(state, letter) for letter in as_trace(trace, self.atoms)]

    def accepts(self, trace: Trace) -> bool:
        """Whether the trace satisfies the formula."""
        return self.run(trace)[-1] in self.accepting

    def reads(self, letters: Iterable[Container[str]]) -> bool:
        """`accepts`, for letters that are known to be sets of labels."""
        return reduce(self.table.leaf, letters, self.initial) in self.accepting

    def to_hoa(self) -> str:
        """The automaton in the Hanoi Omega-Automata format, to be read on finite words."""
        from cfpdsl.rm.hoa import to_hoa

        return to_hoa(self)

    def __repr__(self) -> str:
        return f"<DFA of {self.name}: {counted(len(self.states), 'state', ',')}>"


def compile_formula(formula: Formula) -> DFA:
    """The minimal DFA, with no cache."""
    compiler = Compiler()
    with bounded_depth():
        minimal = compiler.automaton(formula)
    return DFA.of(tuple(compiler.atoms), minimal, formula)
