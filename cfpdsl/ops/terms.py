"""Numeric terms: weighted sums of variables and of absolute values, and the variables' names."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops.values import plain_number

MAX_PARTS = 200
MAX_NESTING = 8
PROPOSED = "proposed"
BUILT_IN = ("obs", "info", "action", "reward", PROPOSED)
"""The variables that need no label."""

Key = int | str
_KEY = r"""\[(?:(-?[0-9]{1,18})|("(?:[^"\\]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")|'([^']*)')\]"""
_PATH = re.compile(rf"([^\[\]]+)((?:{_KEY})+)")


@lru_cache(maxsize=4096)
def variable_path(name: str) -> tuple[str, tuple[Key, ...]]:
    """A variable's root and the keys into it: `("info", ("lives",))`, or `(name, ())`."""
    path = _PATH.fullmatch(name)
    if not path:
        return name, ()
    return path[1], tuple(
        int(index) if index else json.loads(double, strict=False) if double else single
        for index, double, single in re.findall(_KEY, path[2])
    )


def variable_name(root: str, keys: Iterable[Key]) -> str:
    """The name whose `variable_path` this is."""
    return root + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in keys)


def is_of_step(name: str) -> bool:
    """Whether the variable describes a step, and so has no value in the first letter."""
    return variable_path(name)[0] in ("reward", "action")


@lru_cache(maxsize=4096)
def exact(number: float) -> Fraction:
    """The number that was written, so that 0.3 - 0.1 is 0.2."""
    return Fraction(str(number))


def rounded(number: Fraction | float) -> float:
    """The nearest float, as an `int` if it is whole."""
    try:
        return plain_number(float(number))
    except OverflowError:
        raise Error("This number is too large.") from None


@dataclass(frozen=True)
class Term:
    """`constant` plus each part times its coefficient.

    A part is a variable's name, or a term that stands for its own absolute value. `domains` has
    the values of each variable whose values are declared.
    """

    parts: tuple[tuple[str | Term, float], ...] = ()
    constant: float = 0
    domains: tuple[tuple[str, tuple[float, ...]], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if self._size > MAX_PARTS:
            raise LimitError(f"The term has more parts than the limit of {MAX_PARTS}.")
        if self._nesting > MAX_NESTING:
            raise LimitError(f"The term nests abs() deeper than the limit of {MAX_NESTING}.")

    @cached_property
    def _size(self) -> int:
        return sum(1 if isinstance(part, str) else part._size for part, _ in self.parts)

    @cached_property
    def _nesting(self) -> int:
        return max((p._nesting + 1 for p, _ in self.parts if isinstance(p, Term)), default=0)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The names that it reads, in order of first appearance."""
        each = ((part,) if isinstance(part, str) else part.variables for part, _ in self.parts)
        return tuple(dict.fromkeys(name for names in each for name in names))

    @property
    def variable(self) -> str | None:
        """The name, if the term is one variable and no more."""
        alone = self.variables and self.parts == ((self.variables[0], 1),) and not self.constant
        return self.variables[0] if alone else None

    def at(self, values: Mapping[str, Any]) -> Any:
        """The term's value, given a float or an array of them for each variable."""
        total: Any = 0
        for part, weight in self.parts:
            total = total + weight * (
                values[part] if isinstance(part, str) else abs(part.at(values))
            )
        return total + self.constant

    def plus(self, other: Term) -> Term:
        parts = dict(self.parts)
        for part, weight in other.parts:
            parts[part] = rounded(exact(parts[part]) + exact(weight)) if part in parts else weight
        constant = rounded(exact(self.constant) + exact(other.constant))
        domains = tuple(dict(self.domains + other.domains).items())
        return Term(tuple(item for item in parts.items() if item[1]), constant, domains)

    def scaled(self, factor: Fraction | int) -> Term:
        parts = [(part, rounded(exact(weight) * factor)) for part, weight in self.parts]
        constant = rounded(exact(self.constant) * factor)
        return Term(tuple(item for item in parts if item[1]), constant, self.domains)

    def times(self, other: Term) -> Term:
        if self.parts and other.parts:
            raise Error("A term is linear, so it can't multiply variables. Label their product.")
        term, factor = (other, self) if other.parts else (self, other)
        return term.scaled(exact(factor.constant))

    def over(self, other: Term) -> Term:
        if other.parts:
            raise Error("A term is linear, so it can't divide by a variable. Label the quotient.")
        if not other.constant:
            raise Error("A term can't divide by zero.")
        return self.scaled(1 / exact(other.constant))

    def absolute(self) -> Term:
        if not self.parts:
            return Term((), abs(self.constant))
        return Term(((self.scaled(-1) if self.parts[0][1] < 0 else self, 1),), 0, self.domains)

    def __str__(self) -> str:
        from cfpdsl.ops.printing import ASCII

        return ASCII.term(self)

    __repr__ = __str__
