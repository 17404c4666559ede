"""The diagrams of a checked file: where each goes, and whether those on disk are current."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from cfpdsl.errors import Error, Finding, LimitError, Span
from cfpdsl.files import write_atomic
from cfpdsl.show.diagram import is_current, render
from cfpdsl.show.findings import Report
from cfpdsl.spec import Steps, labels_of

SUFFIXES = {"svg": "svg", "png": "png", "pdf": "pdf", "dot": "dot", "mermaid": "mmd", "hoa": "hoa"}
_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # not file names on Windows


def _tagged(text: str, key: str) -> str:
    """A safe file name like `text`, kept apart from others by a digest of `key`."""
    plain = re.sub(r"[^\w-]+", "_", text).strip("_-")[:40]
    return f"{plain or 'pref'}-{sha256(key.encode(errors='surrogatepass')).hexdigest()[:8]}"


def folder_of(path: str) -> Path:
    """A file's own folder under the output: its path from the working folder, less `.cfp`."""
    whole = Path(os.path.abspath(path))
    if path.startswith("<"):
        return Path(path.strip("<>"))
    if not whole.is_relative_to(Path.cwd()):
        return Path(_tagged(whole.stem, str(whole)))
    inside = whole.relative_to(Path.cwd())
    plain = inside.suffix == ".cfp" and inside.stem.strip(".")
    return inside.with_name(inside.stem if plain else inside.name.replace(".", "-") + "-machines")


def _stems(report: Report) -> list[str]:
    """Each summary's file name: its own name if that is safe and free, whatever the case."""
    stems, used = [], set()
    for i, summary in enumerate(report.summaries):
        stem = summary.entry.name or f"{summary.entry.role}-{i + 1}"
        safe = re.fullmatch(r"\w[\w-]{0,49}", stem) and not _DEVICE.fullmatch(stem)
        key = stem
        while not safe or stem.casefold() in used:
            stem, key, safe = _tagged(stem, key), key + "/", True
        used.add(stem.casefold())
        stems.append(stem)
    return stems


def draw(
    report: Report, out: Path, formats: Sequence[str], steps: Steps | None, compare: bool
) -> Iterator[Finding]:
    """Write each DFA and reward machine under `out`. With `compare`, only look."""
    folder, expected = out / folder_of(report.source.path), set()
    for summary, stem in zip(report.summaries, _stems(report)):
        machine, span = summary.machine, summary.entry.span
        if machine is None:
            continue
        trace = labels_of(steps, machine.atoms) if steps else None
        drawings = [
            (drawn, format, folder / f"{stem}.{kind}.{SUFFIXES[format]}")
            for format in formats
            for kind, drawn in (("dfa", machine.dfa), ("rm", machine))
            if drawn is not None and (kind, format) != ("rm", "hoa")
        ]
        refusal = None
        for drawn, format, path in drawings:
            try:
                current = compare and is_current(drawn, path, trace=trace)
                data = b"" if compare else render(drawn, format, trace=trace)
            except LimitError as error:
                refusal = Finding("W301", f"not drawn: {error}", span)
                continue
            expected.add(path)
            if not compare:
                _write(path, data)
                report.written.append(path)
            elif not current and (path.exists() or _drawable(drawn, format)):
                state = "stale" if path.exists() else "missing"
                hint = "Run the same command without --check-stale, and commit the result."
                yield Finding("E302", f"{path} is {state}", span, hint)
        if refusal:
            yield refusal
    if compare and not report.errors:
        for format in formats:
            for kind in ("dfa", "rm"):
                for path in sorted(set(folder.glob(f"*.{kind}.{SUFFIXES[format]}")) - expected):
                    message = f"{path} belongs to no preference"
                    yield Finding("E302", message, Span(report.source), "Delete it.")


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"{path.parent}: can't make the folder: {error.strerror}.") from None
    write_atomic(path, data)


def _drawable(machine: object, format: str) -> bool:
    """A machine that is too large to draw can't be missing its diagram."""
    try:
        return bool(render(machine, format))
    except LimitError:
        return False
