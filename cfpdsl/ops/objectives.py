"""Preferences that count or sum, where a formula is only met or not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import ClassVar, NoReturn

from cfpdsl.errors import Error
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.builders import G
from cfpdsl.ops.formula import Formula, operand, refuse
from cfpdsl.ops.meaning import Trace, truth
from cfpdsl.ops.values import plain_name, plain_number

State = int | str


class _Objective:
    _as_operand = "It is a preference of its own: pass it to query() beside the formulas."

    def _misused(self, other: object = None) -> NoReturn:
        refuse(self)

    __and__ = __or__ = __xor__ = __invert__ = _misused


@dataclass(frozen=True, repr=False)
class Soft(_Objective):
    """`G(body)` as a count: each position where `body` fails is one violation."""

    body: Formula
    name: str | None = field(default=None, compare=False)

    def named(self, name: str) -> Soft:
        """The same preference, shown under this name."""
        return replace(self, name=plain_name(name))

    @property
    def atoms(self) -> tuple[Atom, ...]:
        return self.body.atoms

    def violations(self, trace: Trace) -> list[int]:
        """The positions of the trace at which the body fails."""
        return [i for i, holds in enumerate(truth(self.body, trace)) if not holds]

    def __repr__(self) -> str:
        return f"soft({G(self.body)})"

    def unicode(self) -> str:
        return f"soft({G(self.body).unicode()})"

    def latex(self) -> str:
        return rf"\operatorname{{soft}}({G(self.body).latex()})"


def soft(always: Formula) -> Soft:
    """Count the steps that violate `G(body)`, where the strict form fails once and for all."""
    if operand(always).op != "G" or always.bound is not None:
        raise Error(
            "soft() takes a formula of the form G(...), with no `within`, and counts the steps at "
            "which the inside fails: soft(G(safe))."
        )
    return Soft(always.args[0], always.name)


@dataclass(frozen=True)
class MachineSpec(_Objective):
    """A reward machine written directly. Each edge is (source, target, guard, reward).

    The first edge whose guard holds is taken. If none does, the machine ends, or stays where it is
    when `missing` is "stay". It pays nothing more once it is in a `terminal` state.
    """

    name: str | None = field(compare=False)
    initial: State
    edges: tuple[tuple[State, State, Formula, float], ...]
    terminal: tuple[State, ...] = ()
    missing: str = "end"

    def __post_init__(self) -> None:
        if self.missing not in ("end", "stay"):
            raise Error(f'missing is "end" or "stay", not {self.missing!r}.')
        edges = tuple(map(_edge, self.edges))
        object.__setattr__(self, "edges", edges)
        object.__setattr__(self, "terminal", tuple(sorted(set(self.terminal), key=repr)))

    def named(self, name: str) -> MachineSpec:
        """The same machine, shown under this name."""
        return replace(self, name=plain_name(name))

    @property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(atom for edge in self.edges for atom in edge[2].atoms))

    def leaving(self) -> dict[State, list[int]]:
        """The indices of each state's edges. The initial state is first."""
        leaving: dict[State, list[int]] = {self.initial: []}
        for i, (source, target, _, _) in enumerate(self.edges):
            leaving.setdefault(source, []).append(i)
            leaving.setdefault(target, [])
        return leaving

    def __str__(self) -> str:
        return self.name or "machine"


def _edge(edge: tuple[State, State, Formula, float]) -> tuple[State, State, Formula, float]:
    if len(edge) != 4 or not all(isinstance(state, State) for state in edge[:2]):
        raise Error(f"An edge is (source, target, guard, reward), with int or str states: {edge!r}")
    source, target, guard, paid = edge
    if operand(guard).temporal:
        raise Error(f"A guard speaks of one step, so it can't have a temporal operator: {guard}")
    return source, target, guard, float(plain_number(paid))


def machine(
    edges: Iterable[tuple[State, State, Formula, float]],
    *,
    initial: State | None = None,
    terminal: Iterable[State] = (),
    missing: str = "end",
    name: str | None = None,
) -> MachineSpec:
    """A reward machine from its edges. By default it starts at the source of the first edge."""
    listed = tuple(map(_edge, edges))
    if not listed:
        raise Error("A machine needs at least one edge.")
    start = listed[0][0] if initial is None else initial
    if all(edge[0] != start for edge in listed):
        raise Error(f"No edge leaves the initial state {start!r}.")
    ends = (terminal,) if isinstance(terminal, State) else tuple(terminal)
    for state in ends:
        if all(edge[1] != state for edge in listed):
            raise Error(f"No edge enters the terminal state {state!r}.")
    return MachineSpec(name, start, listed, ends, missing)


@dataclass(frozen=True, repr=False)
class Return(_Objective):
    """The environment's own return, as an objective: `RETURN`, or `RETURN[i]` for one component."""

    name: str = field(default="return", compare=False)
    component: int | None = None
    atoms: tuple[Atom, ...] = field(default=(), init=False)
    # What a reward machine says of itself: this one is a sum, with no verdict.
    kind: ClassVar[str] = "numeric"
    boolean: ClassVar[bool] = False

    def named(self, name: str) -> Return:
        """The same objective, shown under this name."""
        return replace(self, name=plain_name(name))

    def __getitem__(self, component: int) -> Return:
        """The return of one component of a vector reward, counted from 0."""
        whole = isinstance(component, Integral) and not isinstance(component, bool)
        if not whole or component < 0 or self.component is not None:
            raise Error("The return takes one index, a whole number from 0, as in `return[1]`.")
        return Return(f"return[{int(component)}]", int(component))

    __iter__ = None

    def __repr__(self) -> str:
        return "return" if self.component is None else f"return[{self.component}]"


RETURN = Return()
