"""Tables as aligned text and as Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from cfpdsl.errors import columns_of, printable

WIDTH = 100
_WIDEST_NAMES = 64  # past this, the columns are numbered and the names listed above


def table_text(
    headers: Sequence[str], rows: Sequence[Sequence[str]], names: Sequence[str] = ()
) -> str:
    """Aligned columns. If `names`, which head some of them, are too wide, they become a legend."""
    legend, headers = [], list(headers)
    if sum(map(len, names)) > _WIDEST_NAMES:
        column = 1
        for number, name in enumerate(names, 1):
            legend.append(f"P{number} = {printable(name)}")
            column = headers.index(name, column)
            headers[column] = f"P{number}"
        legend.append("")
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(columns_of, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(c + " " * (w - columns_of(c)) for c, w in zip(row, widths)) for row in cells]
    return "\n".join(legend + [line.rstrip() for line in lines])


def fitted(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[list[Sequence[str]]]:
    """Each row as one or more, with the widest columns wrapped until the table fits."""
    widths = [max(len(printable(cell)) for cell in column) for column in zip(headers, *rows)]
    room = WIDTH - 2 * (len(widths) - 1)
    cap = next((n for n in range(room, 20, -1) if sum(min(w, n) for w in widths) <= room), 20)
    return [
        list(zip_longest(*(_broken(printable(c), cap) for c in row), fillvalue="")) for row in rows
    ]


def _broken(cell: str, width: int) -> list[str]:
    """Lines of at most `width`, broken after a comma or before a bracket where that can be."""
    lines: list[str] = []
    for piece in (
        re.split(r"(?<=,) (?![-.\d])|(?<=\d) (?=\()", cell) if len(cell) > width else [cell]
    ):
        if lines and len(lines[-1]) + len(piece) < width:
            lines[-1] += f" {piece}"
        else:
            lines += textwrap.wrap(piece, width) if len(piece) > width else [piece]
    return lines


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~$]|&(?=[#\w])|\b_|_\b", r"\\\g<0>", printable(text).strip())
