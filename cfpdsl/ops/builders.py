"""The functions and objects that build formulas in Python."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NoReturn

from cfpdsl.errors import Error, LimitError, did_you_mean
from cfpdsl.ops.atoms import Atom, Value, plain_name, plain_number, plain_value
from cfpdsl.ops.formula import MAX_BOUND, PARENTHESES, Formula, operand, refuse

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


class _Compared:
    """Something that is a formula only once it is compared with a value."""

    _as_operand = f"Compare it with a value. {PARENTHESES}"
    __array_ufunc__ = None

    def _misused(self, other: object = None) -> NoReturn:
        refuse(self)

    __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __invert__ = __bool__ = _misused


class Variable(_Compared):
    """A name that has one value at a time. `==`, `!=` and `.isin` give formulas."""

    def __init__(self, name: str, values: str | Iterable[Any] = ()) -> None:
        self.name = plain_name(name)
        if self.name == "reward":
            raise Error("`reward` is the reward of the step. Give the variable another name.")
        listed = values.replace(",", " ").split() if isinstance(values, str) else values
        self._by_text = {str(value): value for value in map(plain_value, listed)}
        self.values: tuple[Value, ...] = tuple(self._by_text.values())

    def __eq__(self, value: object) -> Formula:  # type: ignore[override]
        if isinstance(value, (Formula, _Compared)):
            raise TypeError(f"Compare {self.name} with a value, not with {value!r}. {PARENTHESES}")
        plain = plain_value(value)
        if self.values and str(plain) not in self._by_text:
            shown = ", ".join([*self._by_text][:12]) + ", ..." * (len(self.values) > 12)
            hint = did_you_mean(str(plain), self._by_text)
            raise Error(f"{self.name} has no value {plain!r}. Its values are {shown}.{hint}")
        plain = self._by_text.get(str(plain), plain)
        return Formula("atom", atom=Atom("value", self.name, plain, self.values))

    def __ne__(self, value: object) -> Formula:  # type: ignore[override]
        return ~(self == value)

    def __lt__(self, value: object) -> NoReturn:
        raise TypeError(f"A variable's values have no order. Write {self.name}.isin([...]).")

    __le__ = __gt__ = __ge__ = __lt__

    def isin(self, values: Iterable[Any]) -> Formula:
        """The variable has one of these values."""
        if isinstance(values, str):
            raise TypeError(f"isin() takes a list of values, as in isin([{values!r}]).")
        return any_of(self == value for value in values)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"var({self.name!r})"


def var(name: str, values: str | Iterable[Any] = ()) -> Variable:
    """A finite-valued variable. Given its `values`, it has exactly one of them at each step."""
    return Variable(name, values)


class _Reward(_Compared):
    """The reward of the step just taken. Every comparison is false in the first letter."""

    def _compare(self, comparison: str, number: object) -> Formula:
        return Formula("atom", atom=Atom("reward", comparison, plain_number(number)))

    def __lt__(self, number: float) -> Formula:
        return self._compare("<", number)

    def __le__(self, number: float) -> Formula:
        return self._compare("<=", number)

    def __gt__(self, number: float) -> Formula:
        return self._compare(">", number)

    def __ge__(self, number: float) -> Formula:
        return self._compare(">=", number)

    def __eq__(self, number: object) -> Formula:  # type: ignore[override]
        return self._compare("=", number)

    def __ne__(self, number: object) -> Formula:  # type: ignore[override]
        return ~(self == number)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return "reward"


reward = _Reward()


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
