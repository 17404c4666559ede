"""The functions and objects that build formulas in Python."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.formula import MAX_BOUND, Formula, operand
from cfpdsl.ops.values import plain_name, plain_value

TRUE = Formula("true")
FALSE = Formula("false")
LAST = Formula("last")


def props(names: str | Iterable[str]) -> Any:
    """Propositions: `a, b = props("a b")` and `a = props("a")`.

    A list of names always gives a tuple, and its names may hold spaces and commas.
    """
    listed = names.replace(",", " ").split() if isinstance(names, str) else names
    made = tuple(Formula("atom", atom=Atom("prop", plain_name(name))) for name in listed)
    if isinstance(names, str) and not made:
        raise Error('props() needs at least one name, as in props("safe treasure").')
    return made[0] if isinstance(names, str) and len(made) == 1 else made


def did(action: Any) -> Formula:
    """The step just taken was this action, given by value or by name. False in the first letter."""
    return Formula("atom", atom=Atom("did", "did", plain_value(action)))


def X(f: Formula) -> Formula:
    """Strong next: there is a next step, and `f` holds there."""
    return Formula("X", (operand(f),))


def WX(f: Formula) -> Formula:
    """Weak next: if there is a next step, `f` holds there."""
    return Formula("WX", (operand(f),))


def F(f: Formula, within: int | None = None) -> Formula:
    """Eventually; with `within=n`, now or in the next n steps, before the episode ends."""
    return Formula("F", (operand(f),), bound=None if within is None else _count(within))


def G(f: Formula, within: int | None = None) -> Formula:
    """Always; with `within=n`, now and in the next n steps, as far as the episode goes."""
    return Formula("G", (operand(f),), bound=None if within is None else _count(within))


def U(f: Formula, g: Formula) -> Formula:
    """Until: `g` holds at some step, and `f` at every step before it."""
    return Formula("U", (operand(f), operand(g)))


def W(f: Formula, g: Formula) -> Formula:
    """Weak until: `f` holds at every step before `g` does, or to the end if `g` never does."""
    return Formula("W", (operand(f), operand(g)))


def R(f: Formula, g: Formula) -> Formula:
    """Release: `g` holds up to and including the first step where `f` does, or to the end."""
    return Formula("R", (operand(f), operand(g)))


def previously(f: Formula) -> Formula:
    """There is a step before this one, and `f` held there."""
    return Formula("previously", (operand(f),))


def once(f: Formula) -> Formula:
    """`f` holds now, or held at some earlier step."""
    return Formula("once", (operand(f),))


def historically(f: Formula) -> Formula:
    """`f` holds now, and held at every earlier step."""
    return Formula("historically", (operand(f),))


def since(f: Formula, g: Formula) -> Formula:
    """`g` holds now or held earlier, and `f` has held at every step after that one."""
    return Formula("since", (operand(f), operand(g)))


def at_least(n: int, f: Formula) -> Formula:
    """`f` holds at `n` or more of the steps from here on."""
    return Formula("at_least", bound=_count(n), args=(operand(f),))


def at_most(n: int, f: Formula) -> Formula:
    """`f` holds at no more than `n` of the steps from here on."""
    return Formula("at_most", bound=_count(n), args=(operand(f),))


def all_of(formulas: Iterable[Formula]) -> Formula:
    """The conjunction of any number of formulas."""
    return _join("and", formulas, TRUE)


def any_of(formulas: Iterable[Formula]) -> Formula:
    """The disjunction of any number of formulas."""
    return _join("or", formulas, FALSE)


def _join(op: str, formulas: Iterable[Formula], empty: Formula) -> Formula:
    args = [operand(f) for f in formulas]
    return Formula(op, args) if len(args) > 1 else args[0] if args else empty


def _count(n: object) -> int:
    if isinstance(n, bool) or not isinstance(n, Integral):
        raise TypeError(f"Expected a whole number, as in F(p, within=3) or at_most(3, p): {n!r}.")
    if int(n) < 0:
        raise Error(f"A count of steps can't be negative: {n}.")
    if int(n) > MAX_BOUND:
        raise LimitError(f"A count of steps is past the limit of {MAX_BOUND:,}.")
    return int(n)
