"""The rules of a patch as syntax: when a guard holds, an effect overrides the reference policy."""

from __future__ import annotations

from dataclasses import dataclass

from cfpdsl.errors import Error
from cfpdsl.ops.formula import Formula, operand
from cfpdsl.ops.printing import ASCII
from cfpdsl.ops.terms import PROPOSED, Term, is_of_step, variable_path
from cfpdsl.ops.values import Value, plain_number, plain_value


@dataclass(frozen=True)
class Do:
    """Take this action, given by value or by name."""

    action: Value

    def __post_init__(self) -> None:
        object.__setattr__(self, "action", plain_value(self.action))

    def __str__(self) -> str:
        return f"do {ASCII.value(self.action)}"


@dataclass(frozen=True)
class Clamp:
    """Keep part `index` of the proposed action, or with None every part, from `low` to `high`."""

    index: int | None
    low: float
    high: float

    def __post_init__(self) -> None:
        for bound in ("low", "high"):
            object.__setattr__(self, bound, plain_number(getattr(self, bound)))
        if self.low > self.high:
            raise Error(f"The interval is empty. Write it as [{self.high}, {self.low}].")

    def __str__(self) -> str:
        part = "" if self.index is None else f"[{self.index}]"
        return f"clamp action{part} to [{self.low}, {self.high}]"


@dataclass(frozen=True)
class AsIf:
    """Ask the reference what it would do if each variable had its term's value.

    Every term reads the true values, so the order of the changes doesn't matter.
    """

    changes: tuple[tuple[str, Term], ...]

    def __post_init__(self) -> None:
        names = [name for name, _ in self.changes]
        if not names or len(set(names)) < len(names):
            raise Error("A rule that asks as if changes one or more variables, each of them once.")
        for name in names:
            if is_of_step(name) or variable_path(name)[0] in (PROPOSED, "info"):
                raise Error(f"The policy doesn't observe `{name}`. Change a part of `obs`.")

    def __str__(self) -> str:
        changes = (f"{ASCII.variable(name)} = {term}" for name, term in self.changes)
        return f"ask as if {', '.join(changes)}"


Effect = Do | Clamp | AsIf


@dataclass(frozen=True, repr=False)
class Rule:
    """Where `guard` holds of the run so far, `effect` gives the action. It prints as in a file.

    In the guard, the variable `proposed` is the action that the reference would take.
    """

    guard: Formula
    effect: Effect

    def __post_init__(self) -> None:
        if operand(self.guard).future:
            raise Error(
                "A rule's guard can't look at the future. It may use previously, once, "
                "historically and since."
            )

    def __repr__(self) -> str:
        return f"when {self.guard}: {self.effect}"
