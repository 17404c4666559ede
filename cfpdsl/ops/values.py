"""Names, numbers and values as plain data."""

from __future__ import annotations

import math
from enum import Enum
from numbers import Integral, Real
from typing import Any

from cfpdsl.errors import Error, LimitError

Value = str | int | float | tuple[Any, ...]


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
