"""What `check` found in a file, and that as text, JSON or GitHub annotations."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cfpdsl.errors import Finding, Source, counted, printable, shorten
from cfpdsl.ops import Formula, Rule, Soft
from cfpdsl.rm import RewardMachine
from cfpdsl.show.english import english
from cfpdsl.spec import Entry, format_trace

_COLORS = {"error": 31, "warning": 33, "note": 36}
_CLASSES = {
    "safe": "safe (a violation is final)",
    "co-safe": "co-safe (success is final)",
    "both": "safe and co-safe (either verdict is final)",
    "neither": "neither safe nor co-safe (the end of the episode can decide)",
    "soft": "soft (it counts violations)",
    "numeric": "numeric (it sums rewards)",
}


@dataclass
class Summary:
    """One preference: its machine, and a shortest trace that satisfies it and one that doesn't."""

    entry: Entry
    machine: RewardMachine | None = None
    satisfying: list[frozenset[str]] | None = None
    violating: list[frozenset[str]] | None = None
    verified: bool = False

    def to_data(self) -> dict[str, Any]:
        entry, machine = self.entry, self.machine
        atoms = machine.atoms if machine else ()
        return {
            "name": entry.name,
            "role": entry.role,
            "line": entry.span.line,
            "formula": str(entry.value) if isinstance(entry.value, Formula | Soft | Rule) else None,
            "reading": english(entry.value),
            "class": machine and machine.kind,
            "states": machine and len(machine.states),
            "satisfying": self.satisfying and format_trace(self.satisfying, atoms),
            "violating": self.violating and format_trace(self.violating, atoms),
            "verified": self.verified,
        }

    def __str__(self) -> str:
        data = self.to_data()
        title = " ".join(filter(None, [data["role"], data["name"]]))
        lines = [f"{title}: {shorten(data['formula'], 200)}" if data["formula"] else title]
        lines.append(f"  {data['reading']}")
        if self.machine:
            states = counted(data["states"], "state", ",")
            proven = ", the same as MONA's" * self.verified
            lines.append(f"  {_CLASSES[data['class']]}, {states}{proven}")
        if self.satisfying or self.violating:
            lines.append(f"  satisfied by {shorten(data['satisfying'] or 'no trace', 400)}")
            lines.append(f"  violated by  {shorten(data['violating'] or 'no trace', 400)}")
        return "\n".join(map(printable, lines))


@dataclass(repr=False)
class Report:
    """What `check` found in one file. `written` lists the diagrams that it drew."""

    source: Source
    summaries: list[Summary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def __repr__(self) -> str:
        return as_text([self])


def as_text(reports: Sequence[Report], quiet: bool = False, color: bool = False) -> str:
    """Each file's preferences (unless `quiet`), then every finding, then a line of totals."""
    blocks = []
    for report in reports:
        if report.summaries and not quiet:
            body = "\n\n".join(map(str, report.summaries))
            indented = "\n".join(f"  {line}".rstrip() for line in body.split("\n"))
            blocks.append(f"{printable(report.source.path)}\n{indented}")
    findings = [finding for report in reports for finding in report.findings]
    counts = Counter(finding.severity for finding in findings)
    found = ", ".join(counted(counts[s], s, ",") for s in ("error", "warning", "note") if counts[s])
    roles = (summary.entry.role for report in reports for summary in report.summaries)
    kinds = Counter("rule" if role == "rule" else "preference" for role in roles)
    checked = " and ".join(counted(kinds[k], k, ",") for k in sorted(kinds) or ["preference"])
    files = counted(len(reports), "file", ",")
    totals = f"Checked {checked} in {files}: {found or 'no findings'}."
    if written := [path for report in reports for path in report.written]:
        folders = {path.parent for path in written}
        where = f" in {printable(str(folders.pop()))}" if len(folders) == 1 else ""
        totals += f" Drew {counted(len(written), 'diagram', ',')}{where}."
    return "\n\n".join([*blocks, *map(_painted if color else str, findings), totals])


def _painted(finding: Finding) -> str:
    """The finding with its code and its carets in the colour of its severity."""
    paint = f"\x1b[1;{_COLORS[finding.severity]}m{{}}\x1b[0m".format
    text = str(finding).replace(f": {finding.code} ", f": {paint(finding.code)} ", 1)
    return re.sub(r"(?m)^( +\| +)(\^+)$", lambda match: match[1] + paint(match[2]), text)


def _located(finding: Finding) -> dict[str, Any]:
    span = finding.span
    (line, column), (end_line, end_column) = map(span.source.locate, (span.start, span.end))
    place = {"line": line, "column": column, "end_line": end_line, "end_column": end_column}
    said = {"code": finding.code, "severity": finding.severity, "message": finding.message}
    return {"file": span.source.path, **place, **said, "help": finding.help or None}


def as_json(reports: Sequence[Report]) -> str:
    """One object, with the lists `findings`, `preferences` and `diagrams`."""
    data = {
        "findings": [_located(finding) for report in reports for finding in report.findings],
        "preferences": [
            {"file": report.source.path, **summary.to_data()}
            for report in reports
            for summary in report.summaries
        ],
        "diagrams": [str(path) for report in reports for path in report.written],
    }
    return json.dumps(data, indent=2)


def as_github(reports: Sequence[Report]) -> str:
    """A workflow command for each finding, which GitHub Actions shows on the line it concerns."""
    lines = []
    for finding in (finding for report in reports for finding in report.findings):
        at = _located(finding)
        file = _escaped(at["file"]).replace(":", "%3A").replace(",", "%2C")
        place = f"file={file},line={at['line']},endLine={at['end_line']}"
        if at["line"] == at["end_line"]:  # GitHub takes columns only within one line
            place += f",col={at['column']},endColumn={at['end_column']}"
        level = finding.severity.replace("note", "notice")
        text = "%0A".join(_escaped(part) for part in (finding.message, finding.help) if part)
        lines.append(f"::{level} title=cfpdsl {finding.code},{place}::{text}")
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
