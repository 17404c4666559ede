"""Reading and writing users' files."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from cfpdsl.errors import Error, LimitError

StrPath = str | os.PathLike[str]
_INPUTS: ContextVar[list[StrPath]] = ContextVar("inputs")


@contextmanager
def keeping_inputs() -> Iterator[None]:
    """In this block, no file that has been read can be replaced."""
    token = _INPUTS.set([])
    try:
        yield
    finally:
        _INPUTS.reset(token)


def note_input(path: StrPath) -> None:
    _INPUTS.get([]).append(path)


@contextmanager
def reading(path: StrPath, limit: int) -> Iterator[None]:
    """Around the reading of a file of at most `limit` bytes."""
    note_input(path)
    try:
        if os.stat(path).st_size > limit:
            raise LimitError(f"{path}: the file is larger than the limit of {limit:,} bytes.")
        yield
    except OSError as error:
        raise Error(f"{path}: can't read the file: {error.strerror}.") from None


def read_text(path: StrPath, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, with no BOM and with `\\n` line ends."""
    try:
        with reading(path, limit):
            return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: StrPath, limit: int, **options: Any) -> Any:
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


def strict_json(data: Any) -> Any:
    """The data in JSON's own types. A number that is not finite becomes text, such as "NaN"."""
    return json.loads(json.dumps(data, default=_plain), parse_constant=str)


def json_text(data: Any, **options: Any) -> str:
    """`strict_json` of the data, as text."""
    try:
        return json.dumps(data, default=_plain, allow_nan=False, check_circular=False, **options)
    except ValueError:
        return json.dumps(strict_json(data), **options)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)


def same_file(path: StrPath, other: StrPath) -> bool:
    """Whether two paths name one file, through any links. It need not exist yet."""
    with suppress(OSError, ValueError):
        return os.path.samefile(path, other)
    with suppress(OSError, ValueError):
        return os.path.realpath(path) == os.path.realpath(other)
    return False


def check_writable(path: StrPath) -> None:
    """Refuse to replace a read-only file, or an input."""
    if not os.path.isfile(path):
        return
    if not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise Error(f"{path}: the file is read-only. Choose another name, or make it writable.")
    for source in _INPUTS.get([]):
        if same_file(path, source):
            raise Error(f"Writing {path} would replace the input {source}. Choose another name.")


def write_atomic(path: StrPath, data: str | bytes) -> None:
    """Write the file whole, or leave what was there."""
    raw = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    try:
        check_writable(path)
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(raw)  # a pipe or a device is written to, never replaced
        else:
            _replace(Path(os.path.realpath(path)), raw)
    except OSError as error:
        raise Error(f"{path}: can't write the file: {error.strerror}.") from None


def _replace(target: Path, raw: bytes) -> None:
    scratch = target.parent / f".cfpdsl-{os.urandom(6).hex()}.tmp"
    try:
        with open(scratch, "xb") as file:
            if target.is_file():
                scratch.chmod(target.stat().st_mode)
            file.write(raw)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
