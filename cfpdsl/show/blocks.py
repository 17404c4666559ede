"""The blocks that views are made of. Each prints as terminal text, as Markdown and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import NamedTuple, Protocol

from cfpdsl.errors import printable
from cfpdsl.show.svg import escape
from cfpdsl.show.text import WIDTH, fitted, markdown_table, markdown_text, table_text

_TONES = {"yes": "good", "gained": "good", "no": "bad", "lost": "bad"}


class Block(Protocol):
    def text(self) -> str: ...
    def markdown(self) -> str: ...
    def html(self) -> str: ...


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, (block.text() for block in blocks)))


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, (block.markdown() for block in blocks))) + "\n"


def as_html(blocks: Iterable[Block]) -> str:
    return "".join(block.html() for block in blocks)


def for_notebook(blocks: Iterable[Block]) -> str:
    return f'<style>{asset("tables.css")}</style><div class="cfpdsl">{as_html(blocks)}</div>'


@cache
def asset(name: str) -> str:
    return (files("cfpdsl.show") / "assets" / name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class Paragraph:
    words: str
    kind: str = ""
    """"headline", "note" or nothing."""

    def text(self) -> str:
        return _filled(self.words)

    def markdown(self) -> str:
        return markdown_text(self.words)

    def html(self) -> str:
        kind = f' class="{self.kind}"' * bool(self.kind)
        return f"<p{kind}>{escape(self.words)}</p>" * bool(self.words)


@dataclass(frozen=True)
class Heading:
    words: str

    def text(self) -> str:
        return printable(self.words)

    def markdown(self) -> str:
        return f"### {markdown_text(self.words)}"

    def html(self) -> str:
        return f"<h2>{escape(self.words)}</h2>"


@dataclass(frozen=True)
class Terms:
    """Pieces of code, each with what it means."""

    pairs: Sequence[tuple[str, str]]

    def text(self) -> str:
        return "\n".join(
            f"{printable(code)}\n{_filled(words, '    ')}" for code, words in self.pairs
        )

    def markdown(self) -> str:
        return "\n".join(f"- {markdown_text(f'{code}: {words}')}" for code, words in self.pairs)

    def html(self) -> str:
        items = (f"<dt><code>{escape(c)}</code></dt><dd>{escape(w)}</dd>" for c, w in self.pairs)
        return f"<dl>{''.join(items)}</dl>" * bool(self.pairs)


@dataclass(frozen=True)
class Notes:
    """Sentences that each keep to one line of a terminal, where a program may look for them."""

    lines: Sequence[str]
    kind: str = "note"

    def text(self) -> str:
        return "\n".join(map(printable, self.lines))

    def markdown(self) -> str:
        return "\n\n".join(map(markdown_text, self.lines))

    def html(self) -> str:
        return as_html(Paragraph(line, self.kind) for line in self.lines)


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]

    def text(self) -> str:
        return "\n".join(f"    {printable(line)}" for line in self.lines)

    markdown = text

    def html(self) -> str:
        return f"<pre>{'&#10;'.join(map(escape, self.lines))}</pre>"


@dataclass(frozen=True)
class Figure:
    """A picture, made only when it is printed: as SVG in HTML, and else in characters."""

    svg: Callable[[], str] = str
    lines: Callable[[], Sequence[str]] = list

    def text(self) -> str:
        return "\n".join(self.lines())

    def markdown(self) -> str:
        return f"```text\n{drawn}\n```" if (drawn := self.text()) else ""

    def html(self) -> str:
        return f"<figure>{drawn}</figure>" if (drawn := self.svg()) else ""


class Row(NamedTuple):
    """A row with only two cells, in a wider table, is a label and a sentence across the columns."""

    cells: Sequence[str]
    kind: str = ""
    key: str = ""
    """The answer or the step that it is about, for a page to link to."""


@dataclass(frozen=True)
class TableBlock:
    headers: Sequence[str]
    rows: Sequence[Row]
    kind: str = ""
    names: Sequence[str] = ()
    """Headers that a terminal lists above the table if they are too wide."""
    wraps: bool = False
    """Whether cells wrap to fit a terminal."""

    @classmethod
    def of(
        cls, headers: Sequence[str], rows: Iterable[Sequence[str]], wraps: bool = False
    ) -> TableBlock:
        return cls(headers, [Row(cells) for cells in rows], wraps=wraps)

    def _spans(self, row: Row) -> bool:
        return len(row.cells) < len(self.headers)

    def text(self) -> str:
        if not self.wraps:
            return table_text(self.headers, [row.cells for row in self.rows], self.names)
        spanning = [len(row.cells[0]) for row in self.rows if self._spans(row)]
        width = max(len(self.headers[0]), *spanning, 0)
        whole = [[r.cells[0].ljust(width), *r.cells[1:]] for r in self.rows if not self._spans(r)]
        width = max(width, *(len(cells[0]) for cells in whole), 0)
        parts = fitted(self.headers, whole)
        aligned = iter(table_text(self.headers, [p for row in parts for p in row]).split("\n"))
        heights, lines = map(len, parts), list(islice(aligned, 2 * bool(whole)))
        for row in self.rows:
            if self._spans(row):
                label, words = row.cells
                lines.append(_filled(words, f"{label:{width}}  " * bool(label)))
            else:
                lines += islice(aligned, next(heights))
        return "\n".join(lines)

    def markdown(self) -> str:
        rows = []
        for row in self.rows:
            cells = list(map(markdown_text, row.cells))
            if self._spans(row):
                cells[1:] = [f"*{cells[1]}*", *[""] * (len(self.headers) - 2)]
            rows.append(cells)
        return markdown_table(list(map(markdown_text, self.headers)), rows)

    def html(self) -> str:
        head = "".join(f"<th>{escape(header)}</th>" for header in self.headers)
        return (
            f'<div class="scroll {self.kind}"><table><thead><tr>{head}</tr></thead>'
            f"<tbody>{''.join(map(self._row, self.rows))}</tbody></table></div>"
        )

    def _row(self, row: Row) -> str:
        if self._spans(row):
            label, words = map(escape, row.cells)
            across = len(self.headers) - bool(label)
            cells = f"<td>{label}</td>" * bool(label) + f'<td colspan="{across}">{words}</td>'
        else:
            cells = "".join(map(_cell, row.cells))
        marks = {"class": row.kind, "data-key": row.key}
        marked = "".join(f' {name}="{escape(value)}"' for name, value in marks.items() if value)
        return f"<tr{marked}>{cells}</tr>"


def _cell(words: str) -> str:
    tone = _TONES.get(words.partition(":")[0])
    return f'<td class="{tone}">{escape(words)}</td>' if tone else f"<td>{escape(words)}</td>"


def _filled(words: str, first: str = "") -> str:
    return textwrap.fill(
        printable(words),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )
