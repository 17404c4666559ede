"""A picture, the few SVG elements that pictures are made of, and how pictures are put together."""

from __future__ import annotations

import colorsys
import html
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cfpdsl.errors import Error, printable
from cfpdsl.files import StrPath, write_atomic

PAPER, INK, FAINT, RULE = "#fff", "#1f2933", "#5f6b7a", "#dde2e8"
"""The page's style sheet replaces these four in dark mode. All other colours suit both modes."""
MIDDLE, SMALL = 'text-anchor="middle"', f'fill="{FAINT}" font-size="12"'
HALO = f'stroke="{PAPER}" stroke-width="3" paint-order="stroke"'
_COLOURS = ("#3b7de0", "#e0590f", "#12966a", "#9d5bd9", "#b08400", "#d6458f", "#1596ad")
_LINE = 18


def colour(row: int) -> str:
    """The colour of a result's row. The first is the reference's."""
    if row < len(_COLOURS):
        return _COLOURS[row]
    shades = colorsys.hls_to_rgb(row * 0.618034 % 1, 0.45, 0.5)
    return "#" + "".join(f"{round(255 * shade):02x}" for shade in shades)


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture. It shows itself in a notebook, and `save` writes it."""

    width: float
    height: float
    body: str
    about: str = ""
    """What a screen reader says of it."""

    @property
    def svg(self) -> str:
        w, h = round(self.width), round(self.height)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{w}" height="{h}" '
            f'viewBox="0 0 {w} {h}" role="img" aria-label="{escape(self.about)}" '
            f'font-family="Helvetica,Arial,sans-serif" font-size="13" fill="{INK}">'
            f'<rect width="{w}" height="{h}" rx="6" fill="{PAPER}"/>{self.body}</svg>\n'
        )

    def save(self, path: StrPath) -> None:
        """Write the picture to `path` as SVG."""
        if Path(path).suffix.lower() != ".svg":
            raise Error(f"{path}: this picture is written as SVG. End the name with .svg.")
        write_atomic(path, self.svg)

    def saved(self, path: StrPath | None) -> Drawing:
        """The picture, after writing it if there is a `path`."""
        if path is not None:
            self.save(path)
        return self

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Drawing: show it in a notebook, or call .save('name.svg')>"


def flow(
    drawings: Iterable[Drawing], width: float = 0, gap: tuple[int, int] = (14, 6), edge: int = 0
) -> Drawing:
    """Pictures from left to right, in rows of at most `width`; by default, one under another."""
    parts, abouts, x, y, right, bottom = [], [], 0.0, 0.0, 0.0, 0.0
    for one in (one for one in drawings if one.body):
        if x and x + one.width > width:
            x, y = 0, bottom + gap[1]
        parts.append(f'<g transform="translate({x + edge:.5g} {y + edge:.5g})">{one.body}</g>')
        abouts.append(one.about)
        right, bottom = max(right, x + one.width), max(bottom, y + one.height)
        x += one.width + gap[0]
    about = ". ".join(dict.fromkeys(filter(None, abouts)))
    return Drawing(right + 2 * edge, bottom + 2 * edge, "".join(parts), about)


def caption(words: str, width: float, sign: str = "", style: str = "") -> Drawing:
    """Wrapped text. A `sign` is SVG that is drawn about the origin, and put before the text."""
    indent = 26 * bool(sign)
    letters = int((width - indent) * len(words) / (text_width(words) or 1))
    rows = textwrap.wrap(words, max(letters, 12), max_lines=4, placeholder=" ...")
    body = f'<g transform="translate(10 9)">{sign}</g>' * bool(sign)
    body += "".join(text(indent, 13.5 + _LINE * i, row, style) for i, row in enumerate(rows))
    return Drawing(indent + max(map(text_width, rows), default=0), _LINE * len(rows), body, words)


def stroke(shade: str) -> str:
    """A short line, as the sign of a run."""
    return path("M-8 0h16", f'stroke="{shade}" stroke-width="3.5" stroke-linecap="round"')


def escape(words: str) -> str:
    """A user's text, as text in HTML or SVG."""
    return html.escape(printable(words))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.5g}" y="{y:.5g}"{" " * bool(style)}{style}>{escape(words)}</text>'


def path(data: str, style: str) -> str:
    return f'<path d="{data}" {style}/>' if data else ""


def dots(spots: Iterable[tuple[float, float]], shade: str, size: float, style: str = "") -> str:
    """Many discs, as one path."""
    data = "".join(dict.fromkeys(f"M{x:.1f} {y:.1f}h0" for x, y in spots))
    return path(data, f'stroke="{shade}" stroke-width="{size}" stroke-linecap="round" {style}')


def text_width(words: str) -> float:
    """Generously, at the picture's own font size."""
    return sum(
        13 if ord(c) > 0x2E7F else 9.5 if c.isupper() or c in "mw&@%" else 6.8 for c in words
    )
