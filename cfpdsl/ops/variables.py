"""Variables and arithmetic in Python. Comparing them gives formulas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

from cfpdsl.errors import Error, did_you_mean
from cfpdsl.ops.atoms import COMPARISONS, Atom
from cfpdsl.ops.builders import FALSE, TRUE, any_of
from cfpdsl.ops.formula import PARENTHESES, Formula, refuse
from cfpdsl.ops.terms import BUILT_IN, Term, rounded, variable_name, variable_path
from cfpdsl.ops.values import Value, plain_name, plain_number, plain_value

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


def compare(left: Term, relation: str, right: Term) -> Formula:
    """The comparison, with its variables on the left, and the first one's coefficient positive."""
    term = left.plus(right.scaled(-1))
    if not term.parts:
        return TRUE if COMPARISONS[relation](term.constant, 0) else FALSE
    if term.parts[0][1] < 0:
        term, relation = term.scaled(-1), _MIRRORED[relation]
    term, threshold = replace(term, constant=0), -term.constant
    name = term.variable
    if relation == "=" and name and name != "reward" and not variable_path(name)[1]:
        domain = dict(term.domains).get(name, ())
        return Formula("atom", atom=Atom("value", name, threshold, domain))
    return Formula("atom", atom=Atom.comparison(term, relation, threshold))


def as_term(number: object) -> Term:
    """The term of a number or of a `Quantity`."""
    if isinstance(number, Formula):
        raise TypeError(f"Expected a number, not the formula {number}. {PARENTHESES}")
    return number.term if isinstance(number, Quantity) else Term((), rounded(plain_number(number)))


class Quantity:
    """A number that changes along a run. It has `+`, `-`, `abs`, and `*` and `/` by a constant."""

    _as_operand = f"Compare it with a value. {PARENTHESES}"
    __array_ufunc__ = None
    __iter__ = None
    term: Term

    def __getitem__(self, key: int | str) -> Quantity:
        name = self.term.variable
        if name is None or isinstance(key, bool) or not isinstance(key, Integral | str):
            raise TypeError(f"A variable takes a whole number or a string as an index: {key!r}.")
        indexed = variable_name(name, [key if isinstance(key, str) else int(key)])
        if not variable_path(indexed)[1]:
            raise Error(f"{name!r} can't take the index {key!r}.")
        return Expression(Term(((indexed, 1),)))

    def __add__(self, other: Quantity | float) -> Quantity:
        return Expression(self.term.plus(as_term(other)))

    def __sub__(self, other: Quantity | float) -> Quantity:
        return Expression(self.term.plus(as_term(other).scaled(-1)))

    def __rsub__(self, other: float) -> Quantity:
        return -self + other

    def __mul__(self, other: float) -> Quantity:
        return Expression(self.term.times(as_term(other)))

    def __truediv__(self, other: float) -> Quantity:
        return Expression(self.term.over(as_term(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Quantity:
        return Expression(self.term.scaled(-1))

    def __abs__(self) -> Quantity:
        return Expression(self.term.absolute())

    def __lt__(self, other: Quantity | float) -> Formula:
        return compare(self.term, "<", as_term(other))

    def __le__(self, other: Quantity | float) -> Formula:
        return compare(self.term, "<=", as_term(other))

    def __gt__(self, other: Quantity | float) -> Formula:
        return compare(self.term, ">", as_term(other))

    def __ge__(self, other: Quantity | float) -> Formula:
        return compare(self.term, ">=", as_term(other))

    def __eq__(self, other: object) -> Formula:  # type: ignore[override]
        return compare(self.term, "=", as_term(other))

    def __ne__(self, other: object) -> Formula:  # type: ignore[override]
        return ~(self == other)

    def isin(self, values: Iterable[Any]) -> Formula:
        """It has one of these values."""
        if isinstance(values, str):
            raise TypeError(f"isin() takes a list of values, as in isin([{values!r}]).")
        return any_of(self == value for value in values)

    def _misused(self, other: object = None) -> NoReturn:
        refuse(self)

    __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __invert__ = __bool__ = _misused

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return str(self.term)


class Expression(Quantity):
    """A result of arithmetic. Were `Variable` its subclass, Python would mirror `x + 1 < y`."""

    def __init__(self, term: Term) -> None:
        self.term = term


class Variable(Quantity):
    """A name that has one value at a time: a number, or for `==`, `!=` and `.isin` any value."""

    def __init__(self, name: str, values: str | Iterable[Any] = ()) -> None:
        self.name = plain_name(name)
        listed = values.replace(",", " ").split() if isinstance(values, str) else values
        self._by_text = {str(value): value for value in map(plain_value, listed)}
        self.values: tuple[Value, ...] = tuple(self._by_text.values())
        root, keys = variable_path(self.name)
        self.numeric = root == "reward" or (root in BUILT_IN and bool(keys))
        if self.numeric and self.values:
            raise Error(f"`{name}` is a built-in number. Give the variable another name.")

    @property
    def term(self) -> Term:  # type: ignore[override]
        numbers = tuple(value for value in self.values if isinstance(value, int | float))
        if len(numbers) < len(self.values):
            raise TypeError(f"{self.name}'s values have no order. Write {self.name}.isin([...]).")
        name = variable_name(*variable_path(self.name))
        return Term(((name, 1),), 0, ((name, numbers),) if numbers else ())

    def __eq__(self, value: object) -> Formula:  # type: ignore[override]
        if self.numeric or isinstance(value, Formula | Quantity):
            return super().__eq__(value)
        plain = plain_value(value)
        if self.values and str(plain) not in self._by_text:
            shown = ", ".join([*self._by_text][:12]) + ", ..." * (len(self.values) > 12)
            hint = did_you_mean(str(plain), self._by_text)
            raise Error(f"{self.name} has no value {plain!r}. Its values are {shown}.{hint}")
        plain = self._by_text.get(str(plain), plain)
        return Formula("atom", atom=Atom("value", self.name, plain, self.values))

    __hash__ = Quantity.__hash__

    def __repr__(self) -> str:
        return f"var({self.name!r})"


def var(name: str, values: str | Iterable[Any] = ()) -> Variable:
    """A variable: `var("speed") < 0.5`, `var("obs")[3] > 0`, `var("left") == "dirty"`.

    `name` is a label's name, or "obs", "info" or "action". If its `values` are given, as a list or
    as words in a string, it has exactly one of them at each step.
    """
    return Variable(name, values)


reward = Expression(Term((("reward", 1),)))
"""The reward of the step just taken. Every comparison of it is false in the first letter."""
