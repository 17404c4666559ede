"""Atoms: what a letter of a trace can say."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from numbers import Integral, Real
from typing import Any

from cfpdsl.errors import Error, LimitError

Value = str | int | float | tuple[Any, ...]
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_LABELS = {"prop": "{0}", "value": "{0}={1}", "did": "did({1})", "reward": "reward{0}{1}"}


@dataclass(frozen=True)
class Atom:
    """A proposition, a variable's value, an action taken, or a comparison of the step's reward.

    `label` is the string that stands for the atom in a letter. `domain` holds the declared values
    of the atom's variable, if any.
    """

    kind: str
    name: str = field(compare=False)
    value: Any = field(default=None, compare=False)
    domain: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    label: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", _LABELS[self.kind].format(self.name, self.value))

    @property
    def of_step(self) -> bool:
        """Whether the atom speaks of the step just taken, and so is false in the first letter."""
        return self.kind in ("did", "reward")

    def holds_for_reward(self, paid: Any) -> Any:
        """Compare a reward, or each of an array of rewards."""
        return COMPARISONS[self.name](paid, self.value)

    def __str__(self) -> str:
        from cfpdsl.ops.printing import ASCII

        return ASCII.atom(self)


def plain_name(name: object, what: str = "name") -> str:
    """The name as a non-empty `str`."""
    if not isinstance(name, str):
        raise TypeError(f"A {what} is a string, not {name!r}.")
    if not name:
        raise Error(f"A {what} can't be empty.")
    return str.__str__(name)


def plain_number(number: object) -> int | float:
    """A finite number in one spelling: an `int` if it is whole."""
    if isinstance(number, bool) or not isinstance(number, Real):
        raise TypeError(f"Expected a number, not {number!r}.")
    if isinstance(number, Integral):
        return int(number)
    real = float(number)
    if not math.isfinite(real):
        raise Error(f"Expected a finite number, not {real}.")
    return int(real) if real.is_integer() and abs(real) < 2**53 else real


def plain_value(value: Any, depth: int = 0) -> Value:
    """A variable's value or an action as plain data, whatever array or enum it came in."""
    if isinstance(value, Enum):
        value = value.value if isinstance(value, (int, str)) else value.name
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if isinstance(value, (tuple, list)):
        if not value:
            raise Error("A tuple of values can't be empty.")
        if depth == 8:
            raise LimitError("A tuple of values nests deeper than the limit of 8.")
        return tuple(plain_value(item, depth + 1) for item in value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(
            f"A value is a string, a number or a tuple of them, not {value!r}. "
            "For something that is true or false, use props()."
        )
    return plain_number(value)
