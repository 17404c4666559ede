"""Tables as aligned text and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cfpdsl.errors import columns_of, printable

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


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~$]|&(?=[#\w])|\b_|_\b", r"\\\g<0>", printable(text).strip())
