"""A saved file as a JSON document: its header, its checksum, and errors that name it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from cfpdsl.errors import Error, LimitError, printable, shorten
from cfpdsl.files import StrPath, json_text, strict_json, write_atomic

VERSION = 2
"""Goes up whenever the layout changes. Every older version stays readable."""
MAX_FILE_BYTES = 2_000_000_000
_LOADERS = {"cfpdsl result": "load_result", "cfpdsl model": "load_model"}
_HEADER = "format", "version", "checksum"
_text = partial(json_text, separators=(",", ":"))

Data = dict[str, Any]


def sealed(what: str, body: Data) -> str:
    """The document of a "result" or a "model", with a line for each top-level key."""
    texts = _canonical(body)
    header = {"format": f"cfpdsl {what}", "version": VERSION, "checksum": _checksum(texts)}
    lines = (  # the episodes are most of a result, and the order of their keys means nothing
        f'"{key}": {texts[key] if key == "episodes" else _text(value)}'
        for key, value in (header | body).items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _canonical(body: Data) -> dict[str, str]:
    return {key: _text(value, sort_keys=True) for key, value in body.items()}


def _checksum(texts: dict[str, str]) -> str:
    """Of the content, so that an editor may change the spacing and the order of keys."""
    text = ",".join(f"{_text(key)}:{texts[key]}" for key in sorted(texts))
    return hashlib.sha256(f"{{{text}}}".encode()).hexdigest()


def write_document(path: StrPath, text: str) -> None:
    if len(text) > MAX_FILE_BYTES:
        raise LimitError(
            f"{path}: the file would be larger than the limit of {MAX_FILE_BYTES:,} bytes."
        )
    write_atomic(path, text)


def opened(data: Any, file: str, what: str, schema: Any) -> Any:
    """The body of a document of any version, in today's layout and checked against its schema."""
    found = str(data.get("format")) if isinstance(data, dict) else None
    if found not in _LOADERS:
        raise Error(f"{file} is not a saved {what}. `{what}.save(path)` writes one.")
    if found != f"cfpdsl {what}":
        raise Error(f"{file} holds a {found}, not a {what}. Read it with `{_LOADERS[found]}`.")
    if type(version := data.get("version")) is int and version > VERSION:
        raise Error(
            f"{file} is in format version {shorten(str(version))}, and this release reads up to "
            f"{VERSION}. Upgrade cfpdsl to read it."
        )
    with blaming(file):
        body = {key: value for key, value in data.items() if key not in _HEADER}
        if version == 1:
            from cfpdsl.store.migration import migrated

            body = migrated(what, strict_json(body))
        elif version != VERSION or data["checksum"] != _checksum(_canonical(body)):
            raise ValueError("it has changed since it was saved, as its checksum shows")
        return msgspec.convert(body, schema, strict=False)  # lax reads "NaN" as a number


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Blame the file for whatever goes wrong in the block."""
    try:
        yield
    except LimitError as error:
        raise LimitError(f"{file}: {error}") from None
    except MemoryError:
        raise LimitError(f"{file}: there is not enough memory to unpack it.") from None
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise Error(printable(f"{file}: the file is damaged: {shorten(cause, 200)}.")) from error


def need(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"expected {what}")
