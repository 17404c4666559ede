"""Looking inside an environment: what an object holds, and where its code reads an attribute."""

from __future__ import annotations

import dis
import functools
from collections import deque
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

_NOT_DYNAMICS = ("reset", "render", "snapshot", "__init__", "__repr__")


def fields(holder: Any) -> dict[str, Any]:
    """An object's own attributes, slots included."""
    if isinstance(holder, type | ModuleType):
        return {}
    found: dict[str, Any] = getattr(holder, "__dict__", {})
    if slots := _slots(holder.__class__):
        found = found | {name: getattr(holder, name) for name in slots if hasattr(holder, name)}
    return found


@functools.lru_cache(256)
def _slots(kind: Any) -> list[str]:
    members = (m for base in kind.__mro__ if "__slots__" in vars(base) for m in vars(base).items())
    return [name for name, slot in members if isinstance(slot, MemberDescriptorType)]


def parts(holder: Any) -> Mapping[Any, Any]:
    """What a container, a method or any other object holds."""
    if isinstance(holder, dict):
        return holder
    if isinstance(holder, list | tuple | deque):
        return dict(enumerate(holder))
    if isinstance(holder, MethodType | BuiltinMethodType):
        return {"__self__": holder.__self__}
    return fields(holder)


def readings(holders: list[Any], name: str) -> Iterator[list[dis.Instruction]]:
    """The code after each place where the holders' methods read an attribute, but to update it."""
    for kind in {kind for holder in holders for kind in type(holder).__mro__}:
        for title, method in vars(kind).items():
            code = getattr(getattr(method, "fget", method), "__code__", None)
            if code and name in code.co_names and not any(word in title for word in _NOT_DYNAMICS):
                steps = list(dis.get_instructions(code))
                for i, step in enumerate(steps):
                    if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == name:
                        after = steps[i + 1 : i + 9]
                        stored = any(
                            s.opname == "STORE_ATTR" and s.argval == name for s in after[:4]
                        )
                        if not (stored or steps[i - 1].opname == "COPY"):  # as in `self.t += 1`
                            yield after
