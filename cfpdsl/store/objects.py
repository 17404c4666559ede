"""Observations and memories of the user's own classes. Reading one imports and calls nothing."""

from __future__ import annotations

import dataclasses
import sys
from collections import namedtuple
from collections.abc import Hashable
from enum import Enum
from functools import lru_cache
from typing import Any

from cfpdsl.core.values import freeze


@dataclasses.dataclass(frozen=True, eq=False)
class Foreign:
    """Stands for an object whose class is not at hand. It prints as that did, and equals it."""

    form: str
    """One of "namedtuple", "enum", "dataclass" and "other"."""
    kind: str
    """The class, as `module:name`."""
    fields: dict[str, Any]
    shown: str

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["fields"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __eq__(self, other: object) -> bool:
        theirs = take_apart(other)
        return self._name == theirs._name and self._state() == theirs._state()

    def __hash__(self) -> int:
        """What the object itself hashes to, if it is an enum or a dataclass."""
        return hash(self.fields.get("name") if self.form == "enum" else self._state())

    def __repr__(self) -> str:
        return self.shown

    @property
    def _name(self) -> str:
        return self.kind.rpartition(":")[2]  # a script's module is `__main__` only while it runs

    def _state(self) -> Hashable:
        return freeze(list(self.fields.values())) if self.fields else self.shown


def take_apart(value: Any) -> Foreign:
    if isinstance(value, Foreign):
        return value
    kind: Any = type(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        form, fields = "namedtuple", dict(zip(kind._fields, value))
    elif isinstance(value, Enum):
        form, fields = "enum", {"name": value.name, "value": value.value}
    elif hasattr(kind, "__dataclass_fields__"):
        form, fields = "dataclass", {name: getattr(value, name) for name in _names(kind)}
    else:
        by_value = kind.__eq__ is not object.__eq__
        form, fields = "other", dict(getattr(value, "__dict__", {}) if by_value else {})
    shown = f"<{kind.__name__}>" if kind.__repr__ is object.__repr__ else repr(value)
    return Foreign(form, f"{kind.__module__}:{kind.__qualname__}", fields, shown)


def put_together(parts: Foreign) -> Any:
    """The object itself, if its class is plain data and already imported; else a stand-in."""
    module, _, path = parts.kind.partition(":")
    kind: Any = sys.modules.get(module)
    for name in path.split("."):
        kind = getattr(kind, "__dict__", {}).get(name)
    kind, fields = kind if isinstance(kind, type) else object, parts.fields
    if parts.form == "namedtuple":
        if not (issubclass(kind, tuple) and getattr(kind, "_fields", None) == tuple(fields)):
            kind = _record(path.rpartition(".")[2], tuple(fields))
        return tuple.__new__(kind, fields.values())
    if parts.form == "enum":
        if issubclass(kind, Enum) and fields["name"] in kind.__members__:
            return kind[fields["name"]]
    elif dataclasses.is_dataclass(kind) and _names(kind) == tuple(fields) and _inert(kind):
        made = object.__new__(kind)  # type: ignore[arg-type]
        for name, value in fields.items():
            object.__setattr__(made, name, value)
        return made
    return parts


def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _inert(kind: Any) -> bool:
    """Whether an instance can be made, filled in and dropped without running its code."""
    setters = any(isinstance(getattr(kind, name, None), property) for name in _names(kind))
    return kind.__new__ is object.__new__ and not (setters or hasattr(kind, "__del__"))


@lru_cache(maxsize=256)
def _record(name: str, fields: tuple[str, ...]) -> type:
    return namedtuple(name, fields, rename=True)
