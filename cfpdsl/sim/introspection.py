"""What an object holds: for finding an environment's random generators and its attributes."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any


def fields(holder: Any) -> dict[str, Any]:
    """An object's own attributes, slots included."""
    if isinstance(holder, (type, ModuleType)):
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
    """What a container, a closure, a method or any other object holds."""
    if isinstance(holder, dict):
        return holder
    if isinstance(holder, (list, tuple, deque)):
        return dict(enumerate(holder))
    if isinstance(holder, (MethodType, BuiltinMethodType)):
        return {"__self__": holder.__self__}
    if isinstance(holder, functools.partial):
        return {"func": holder.func, "args": holder.args, "keywords": holder.keywords}
    if isinstance(holder, FunctionType):
        held: dict[Any, Any] = dict(enumerate(holder.__defaults__ or ()))
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or ()):
            with suppress(ValueError):  # not bound yet
                held[name] = cell.cell_contents
        return held
    return fields(holder)
