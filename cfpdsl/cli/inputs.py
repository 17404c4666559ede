"""From words on the command line to environments, Python objects and preferences."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import typer

from cfpdsl.errors import Error, did_you_mean
from cfpdsl.files import note_input, read_text

_MAX_ARGUMENT_BYTES = 50_000_000
_REGISTRARS = ("minigrid", "mo_gymnasium", "highway_env")  # importing one registers its ids


@contextmanager
def running(what: str) -> Iterator[None]:
    """Turn what the user's own code raises into an error that gives its line."""
    try:
        yield
    except (Error, typer.BadParameter):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            f for f in frames if not f.filename.startswith(("<", sys.prefix, sys.base_prefix))
        ]
        where = f" ({theirs[-1].filename}:{theirs[-1].lineno})" if theirs else ""
        if where.startswith(f" ({Path(__file__).parent}"):
            where = ""
        raise Error(f"{what}: {type(error).__name__}: {error}{where}") from error


def literal(text: str) -> Any:
    """The value that the text spells in JSON or in Python; else the text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text.strip())
    return text


def python_object(given: str, option: str, forms: str = "") -> Any:
    """What `file.py:name` or `module:name` names."""
    source, _, name = given.rpartition(":")
    if not (source and all(part.isidentifier() for part in name.split("."))):
        raise Error(f"{option} takes FILE.py:NAME or MODULE:NAME{forms}, not {given!r}.")
    module = _module(source)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        hint = did_you_mean(name, (known for known in vars(module) if known[0] != "_"))
        raise Error(f"{source} has no {name!r}.{hint}") from None


def _module(source: str) -> ModuleType:
    """A file is run once, however many options name it, and may import its neighbours."""
    path = Path(source).resolve() if source.endswith(".py") else None
    if (folder := str(path.parent) if path else os.getcwd()) not in sys.path:
        sys.path.insert(0, folder)
    with running(f"{source} can't be imported"):
        if path is None:
            return importlib.import_module(source)
        if not path.is_file():
            raise Error(f"There is no file {source}.")
        for name in (path.stem, f"_cfpdsl{path}".replace(".", "_")):
            if name not in sys.modules:
                break
            if getattr(sys.modules[name], "__file__", None) == str(path):
                return sys.modules[name]
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def environment(given: str, pairs: Iterable[tuple[str, str]]) -> Any:
    """A registered id; `module:id`; or an environment, its class or a function that makes it."""
    import gymnasium

    import cfpdsl.envs  # noqa: F401  (registers the paper's domains)

    arguments: dict[str, Any] = {
        key: read_text(text[1:], _MAX_ARGUMENT_BYTES) if text.startswith("@") else literal(text)
        for key, text in pairs
    }
    for value in arguments.values():
        if isinstance(value, str) and os.path.isfile(value):
            note_input(value)
    source, _, name = given.rpartition(":")
    if source:
        _module(source)
    for package in () if source else _REGISTRARS:
        if not _registered(name) and importlib.util.find_spec(package):
            _module(package)
    with running(f"{given} can't be made"):
        if _registered(name):
            return gymnasium.make(name, disable_env_checker=True, **arguments)
        if not (source and name.replace(".", "_").isidentifier()):
            raise Error(
                f"No environment is registered as {name!r}.{did_you_mean(name, gymnasium.registry)}"
                f" If a package registers it, install that and pass --env PACKAGE:{name}. For your"
                " own, pass --env FILE.py:NAME."
            )
        found = python_object(given, "--env")
        if callable(found):
            return found(**arguments)
        if arguments:
            raise Error(f"{given} is already made, so it takes no --env-arg.")
        return found


def _registered(name: str) -> bool:
    import gymnasium

    return any(name in (full, full.rpartition("-v")[0]) for full in gymnasium.registry)


def preferences(files: Iterable[Path], texts: Iterable[str], dialect: str | None) -> list[Any]:
    """Specs, machine files, and formulas typed inline."""
    from cfpdsl.ops import RETURN
    from cfpdsl.rm.load import MACHINE_SUFFIXES, load_machine
    from cfpdsl.spec import load, parse

    return [
        *(
            load_machine(f) if f.suffix.lower() in MACHINE_SUFFIXES else load(f, dialect)
            for f in files
        ),
        *(RETURN if text.strip() == "return" else parse(text, dialect) for text in texts),
    ]


def python_files() -> list[str]:
    """The source of every module that is loaded."""
    files = (getattr(m, "__dict__", {}).get("__file__") for m in [*sys.modules.values()])
    return [file for file in files if isinstance(file, str)]
