"""A picture, and the few SVG elements that pictures are made of."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cfpdsl.errors import Error, printable
from cfpdsl.files import StrPath, write_atomic

INK, FAINT, RULE = "#1f2933", "#5f6b7a", "#dde2e8"
COLOURS = ("#2563c9", "#d9480f", "#0b8a5c", "#8b3fc7", "#b88700", "#c2377f", "#0e8ea3", "#5c6670")
"""The first is the reference's."""


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture. It shows itself in a notebook, and `save` writes it."""

    svg: str

    def save(self, path: StrPath) -> None:
        """Write the picture as SVG."""
        if Path(path).suffix.lower() != ".svg":
            raise Error(f"{path}: this picture is written as SVG. End the name with .svg.")
        write_atomic(path, self.svg)

    def saved(self, path: StrPath | None) -> Drawing:
        """The picture, after writing it if there is a path."""
        if path is not None:
            self.save(path)
        return self

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Drawing: show it in a notebook, or call .save('name.svg')>"


def drawing(width: float, height: float, about: str, parts: Iterable[str]) -> Drawing:
    """A picture on white. `about` is what a screen reader says of it."""
    w, h = round(width), round(height)
    return Drawing(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{w}" height="{h}" viewBox="0 0 {w} {h}" '
        f'role="img" aria-label="{escape(about)}" font-family="Helvetica,Arial,sans-serif" '
        f'font-size="13" fill="{INK}"><rect width="{w}" height="{h}" rx="6" fill="#fff"/>'
        f"{''.join(parts)}</svg>\n"
    )


def escape(words: str) -> str:
    """A user's text, as text in HTML or SVG."""
    return html.escape(printable(words))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.5g}" y="{y:.5g}"{" " * bool(style)}{style}>{escape(words)}</text>'


def path(data: str, style: str) -> str:
    return f'<path d="{data}" {style}/>' if data else ""


def text_width(words: str) -> float:
    """Generously, at the picture's own font size."""
    return sum(
        13 if ord(c) > 0x2E7F else 9.5 if c.isupper() or c in "mw&@%" else 6.8 for c in words
    )
