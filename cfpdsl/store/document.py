"""A saved file as a JSON document: its header, and reading it with errors that name the place."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from cfpdsl.errors import Error, LimitError, printable, shorten
from cfpdsl.files import StrPath, read_text, write_atomic

VERSION = 1
"""Goes up when an older release would misread a new file. Every older version stays readable."""
MAX_FILE_BYTES = 2_000_000_000
_LOADERS = {"cfpdsl result": "load_result", "cfpdsl model": "load_model"}

Data = dict[str, Any]


class Damaged(Error):
    """A saved file is not as it was written."""


class Node:
    """A part of a document, and where it is. Each getter checks what it returns."""

    def __init__(self, value: Any, file: str, place: str = "") -> None:
        self.value, self.file, self.place = value, file, place

    def fail(self, cause: str) -> NoReturn:
        where = f" at {self.place.lstrip('.')}" if self.place else ""
        raise Damaged(printable(f"{self.file}: the file is damaged{where}: {cause}.")) from None

    def need(self, condition: object, what: str) -> None:
        if not condition:
            self.fail(f"expected {what}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Blame this place for whatever goes wrong in the block."""
        try:
            yield
        except Damaged:
            raise
        except LimitError as error:
            raise LimitError(f"{self.file}: at {self.place.lstrip('.')}: {error}") from None
        except MemoryError:
            where = f"{self.file}: at {self.place.lstrip('.')}"
            raise LimitError(f"{where}: there is not enough memory to unpack it.") from None
        except KeyError as error:
            self.fail(f"it lacks {shorten(str(error))}")
        except (Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as e:
            self.fail(shorten(str(e).rstrip("."), 200))
        except RecursionError:
            self.fail("it is nested too deeply")

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> Node:
        self.need(isinstance(self.value, dict), "an object")
        if key not in self.value:
            self.fail(f"it lacks {key!r}")
        return Node(self.value[key], self.file, f"{self.place}.{key}")

    def each(self, count: int | None = None) -> list[Node]:
        return [
            Node(item, self.file, f"{self.place}[{i}]") for i, item in enumerate(self._list(count))
        ]

    def _list(self, count: int | None) -> list[Any]:
        self.need(isinstance(self.value, list), "a list")
        self.need(count in (None, len(self.value)), f"{count} items, not {len(self.value)}")
        return self.value  # type: ignore[no-any-return]

    def whole(self, least: int = 0, stop: float = math.inf) -> int:
        bounds = f"from {least}" + (f" to {stop - 1}" if stop < math.inf else "")
        self.need(
            type(self.value) is int and least <= self.value < stop, f"a whole number {bounds}"
        )
        return int(self.value)

    def wholes(self, count: int | None, stop: float = math.inf) -> tuple[int, ...]:
        items = self._list(count)
        if all(type(item) is int and 0 <= item < stop for item in items):
            return tuple(items)
        return tuple(item.whole(0, stop) for item in self.each())

    def flag(self) -> bool:
        self.need(isinstance(self.value, bool), "true or false")
        return bool(self.value)

    def text(self) -> str:
        self.need(isinstance(self.value, str), "text")
        return str(self.value.encode(errors="replace").decode())

    def texts(self, count: int | None = None) -> tuple[str, ...]:
        items = self._list(count)
        if all(type(item) is str and item.isascii() for item in items):
            return tuple(items)
        return tuple(item.text() for item in self.each())

    def choice(self, options: Collection[str]) -> Any:
        self.need(self.text() in options, f"one of {', '.join(options)}")
        return self.value


def header(what: str, kind: str) -> Data:
    return {"format": f"cfpdsl {what}", "version": VERSION, "kind": kind}


def write_document(path: StrPath, data: Data) -> None:
    """Write strict JSON, with a line for each top-level key."""
    dumps = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
    text = "{\n" + ",\n".join(f"{dumps(k)}: {dumps(v)}" for k, v in data.items()) + "\n}\n"
    if len(text) > MAX_FILE_BYTES:
        raise LimitError(
            f"{path}: the file would be larger than the limit of {MAX_FILE_BYTES:,} bytes."
        )
    write_atomic(path, text)


def read_json(path: StrPath, limit: int = MAX_FILE_BYTES, **options: Any) -> Any:
    text = read_text(path, limit)
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = f"this is not JSON ({error.msg.removesuffix(' at')})"
        if cut or (text.startswith('{\n"format": "cfpdsl') and not text.rstrip().endswith("\n}")):
            cause = "the file is cut short" if text.strip() else "the file is empty"
        raise Error(f"{path}:{error.lineno}:{error.colno}: {cause}.") from None
    except (RecursionError, ValueError):
        raise LimitError(f"{path}: the JSON is nested too deeply, or has a huge number.") from None


def opened(data: Any, file: str, what: str, kinds: Collection[str]) -> Node:
    """The document, if its header says that this release can read it as a `what`."""
    root, found = Node(data, file), str(data.get("format")) if isinstance(data, dict) else None
    if found in _LOADERS and found != f"cfpdsl {what}":
        raise Error(f"{file} holds a {found}, not a {what}. Read it with `{_LOADERS[found]}`.")
    if found not in _LOADERS:
        raise Error(f"{file} is not a saved {what}. `{what}.save(path)` writes one.")
    version, upgrade = root["version"].whole(1), "Upgrade cfpdsl to read it."
    if version > VERSION:
        raise Error(
            f"{file} is in format version {version}, and this release reads up to {VERSION}. "
            + upgrade
        )
    if (kind := root["kind"].text()) not in kinds:
        raise Error(f"{file} holds a {what} of the unknown kind {shorten(kind)!r}. {upgrade}")
    return root
