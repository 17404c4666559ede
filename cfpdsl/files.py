"""Reading and writing users' files."""

from __future__ import annotations

import os
from pathlib import Path

from cfpdsl.errors import Error, LimitError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, with no BOM and with `\\n` line ends."""
    try:
        if os.stat(path).st_size > limit:
            raise LimitError(f"{path}: the file is larger than the limit of {limit:,} bytes.")
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise Error(f"{path}: can't read the file: {error.strerror}.") from None


def write_atomic(path: StrPath, data: str | bytes) -> None:
    """Write the file whole, or leave what was there."""
    raw = data.encode() if isinstance(data, str) else data
    try:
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
