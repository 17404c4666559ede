"""Digests of the code and data that an object is made of, to tell later whether it has changed."""

from __future__ import annotations

import dis
import hashlib
import marshal
import re
import sys
import sysconfig
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_DEEPEST_NAME = 4  # what lies deeper goes into the digest of the part that holds it
_NO_BEARING = re.compile(
    r"_np_random|(_cached_)?spec|_saved_kwargs|render_mode|checked_\w+|_abc_impl"
)
_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent.parent),
)
_Parts = Iterator[tuple[str | None, Any]]


def fingerprint(name: str, value: Any, apart: Iterable[Any] = ()) -> tuple[dict[str, str], bool]:
    """A digest for each named part of a value, and whether it refers to any of those `apart`.

    It follows attributes, closures, and the code and globals of the user's own functions. An
    installed package counts by its version. Files, processes and C objects are out of its sight.
    """
    digests: dict[tuple[str, ...], Any] = {}
    outside, touches = set(map(id, apart)), False
    seen: dict[int, Any] = {}
    waiting = deque[tuple[tuple[str, ...], Any]]([((name,), value)])
    while waiting:
        path, value = waiting.popleft()
        digest = digests.get(path) or digests.setdefault(path, hashlib.sha256())
        if id(value) in outside:
            touches = True
        elif (data := _plain(value)) is not None:
            digest.update(data)
        elif id(value) not in seen:
            seen[id(value)] = value
            digest.update(type(value).__name__.encode())
            for key, part in _parts(value):
                if key is not None and len(path) < _DEEPEST_NAME:
                    waiting.append(((*path, key), part))
                else:
                    waiting += (path, key), (path, part)
    return {".".join(path): d.hexdigest()[:12] for path, d in digests.items()}, touches


def _plain(value: Any) -> bytes | None:
    """The bytes of a value that holds nothing but numbers and text."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return None
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, array | range | slice | np.dtype | Path | re.Pattern):
        return value.tobytes() if isinstance(value, array) else repr(value).encode()
    if isinstance(value, CodeType) or _has_names(value):
        return None
    try:
        return marshal.dumps(value, 2)  # later versions write down which objects are shared
    except (ValueError, BufferError):
        return None


def _has_names(value: Any) -> bool:
    return isinstance(value, dict) and len(value) <= 50 and set(map(type, value)) == {str}


def _parts(value: Any) -> _Parts:
    """What a value is made of. A part may have a name."""
    if isinstance(value, FunctionType):
        yield from _function(value)
    elif isinstance(value, CodeType):
        yield None, (value.co_code, value.co_names, value.co_argcount)
        yield from ((None, constant) for constant in value.co_consts)
    elif isinstance(value, ModuleType):
        yield None, _release(value.__name__)
    elif isinstance(value, type):
        yield from _class(value)
    elif isinstance(value, MethodType):
        yield None, value.__func__
        yield None, value.__self__
    elif isinstance(value, partial):
        yield None, (value.func, value.args, value.keywords)
    elif isinstance(value, property | staticmethod | classmethod):
        yield None, value.fget if isinstance(value, property) else value.__func__
    elif isinstance(value, Enum):
        yield None, (value.name, value.value)
    elif _has_names(value):
        yield from value.items()
    elif isinstance(value, Mapping):
        yield from ((None, part) for pair in value.items() for part in pair)
    elif isinstance(value, set | frozenset):
        yield from ((None, item) for item in sorted(value, key=repr))
    elif isinstance(value, list | tuple | deque | np.ndarray):
        yield from ((None, item) for item in getattr(value, "flat", value))
    elif type(value).__module__.startswith("torch") and hasattr(value, "detach"):
        yield None, value.detach().cpu().double().numpy()
    elif not type(value).__module__.startswith(("logging", "threading")):
        yield from _instance(value)


def _instance(value: Any) -> _Parts:
    kind = type(value)
    yield "<class>", kind
    if kind.__module__ in ("builtins", "numpy"):  # a function written in C, such as `table.get`
        yield None, (getattr(value, "__name__", None), getattr(value, "__self__", None))
    elif kind.__module__ in ("operator", "fractions", "decimal"):
        yield None, repr(value)
    attributes = dict(getattr(value, "__dict__", {}))
    for name in (slot for owner in kind.__mro__ for slot in vars(owner).get("__slots__", ())):
        if not name.startswith("__"):
            attributes[name] = getattr(value, name, None)
    yield from ((k, v) for k, v in attributes.items() if not _NO_BEARING.fullmatch(str(k)))


def _class(kind: type) -> _Parts:
    for owner in kind.__mro__[:-1]:
        if _installed(owner.__module__):
            yield None, (owner.__qualname__, _release(owner.__module__))
        else:
            for name, member in vars(owner).items():
                special = name.startswith("__") and not isinstance(member, FunctionType)
                if not (special or _NO_BEARING.fullmatch(name)):
                    yield name, member


def _function(function: FunctionType) -> _Parts:
    code, scope = function.__code__, function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # not bound yet
            yield name, cell.cell_contents
    if _installed(module := scope.get("__name__", "")):
        yield None, (code.co_qualname, _release(module))
        return
    yield None, code
    yield None, (function.__defaults__, function.__kwdefaults__)
    uses = dict.fromkeys(_uses(code))
    for name in (name for name, is_global in uses if is_global and name in scope):
        yield name, (found := scope[name])
        if isinstance(found, ModuleType) and not _installed(found.__name__):
            yield from ((f"{name}.{n}", vars(found)[n]) for n, _ in uses if n in vars(found))


def _uses(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each name that the code reads, and whether it is a global and not an attribute."""
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname:
            yield step.argval, step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        elif isinstance(step.argval, CodeType):
            yield from _uses(step.argval)


def _installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    built_in = module.partition(".")[0] in sys.stdlib_module_names
    return module != "__main__" and (file.startswith(_INSTALLED) if file else built_in)


def _release(module: str) -> str:
    package = sys.modules.get(module.partition(".")[0])
    return str(getattr(package, "__dict__", {}).get("__version__", ""))
