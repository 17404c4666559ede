"""A result as one page that needs no other file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from cfpdsl.errors import LimitError
from cfpdsl.show import diagram, patches, pictures, policydiff, regions, rundiff, signals
from cfpdsl.show.axes import PANEL
from cfpdsl.show.blocks import Paragraph, as_html, asset
from cfpdsl.show.opening import explained_table, headline, opening
from cfpdsl.show.player import Playback, machines
from cfpdsl.show.svg import Drawing, escape
from cfpdsl.show.table import ResultRow
from cfpdsl.show.tradeoffs import rates, tradeoff
from cfpdsl.show.voice import for_a_reader

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result

_MOST_EDGES = 80  # of a larger machine, the page gives the state's number alone
_MOST_COMPARED = 60_000  # steps, in the diffs of all pairs of answers
_MOST_RATES = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class _Page(str):
    """Text that doesn't flood a notebook or a prompt when `to_html(path)` ends a cell."""

    def __repr__(self) -> str:
        return f"<an HTML page of {len(self):,} characters>"


def page(result: Result) -> str:
    with for_a_reader():
        player, title = Playback(result), escape(headline(result))
        key = player.board.key() if player.board else signals.key(result.problem)
        body = asset("page.html").format(
            environment=escape(result.problem.environment),
            headline=title,
            opening=as_html(opening(result)),
            table=as_html(explained_table(result)),
            figures="".join(_overview(player)),
            plots=_figures(plot.drawing() for plot in player.plots),
            key=_key(key) if player.board or player.plots else "",
            preferences="".join(_preferences(result)),
            machines="".join(_machines(result)),
            diffs="\n".join(_diffs(player.rows)),
        )
        data = json.dumps(player.data(), separators=(",", ":")).replace("<", "\\u003c")
    return _Page(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(result.problem.environment)}: {title}</title>"
        f"<style>{asset('tables.css')}{asset('page.css')}</style></head>\n"
        f'<body>{body}<script id="data" type="application/json">{data}</script>\n'
        f"<script>{asset('player.js')}{asset('page.js')}</script></body></html>\n"
    )


def _figures(drawings: Iterable[Drawing]) -> str:
    return "".join(f"<figure>{drawing.svg}</figure>" for drawing in drawings)


def _key(items: Iterable[Drawing]) -> str:
    return f'<div class="key">{"".join(item.svg for item in items)}</div>'


def _overview(player: Playback) -> Iterator[str]:
    result, rows, board = player.result, player.rows, player.board
    tracks = [pictures.Track("", entry.answer.run, entry.colour) for entry in rows]
    if board and rows[1:] and not (result.random or pictures.tangled([t.run for t in tracks])):
        yield f"<figure>{pictures.lanes(board, tracks).svg}{_key(board.key())}</figure>"
    if result.sampled and 1 < len(rows) <= _MOST_RATES:
        yield _figures([rates(rows[1:])])
    patched = any(entry.answer.rules for entry in rows)
    if len(rows) > 2 or (result.random and result and not patched):  # two points are no trade-off
        yield _figures([tradeoff(result, width=PANEL)])


def _diffs(rows: list[ResultRow]) -> Iterator[str]:
    """Each answer against the reference, and against each other one if that is not too much."""
    steps = sum(len(entry.answer.run) + 100 for entry in rows)
    others = rows if len(rows) * steps <= _MOST_COMPARED else rows[:1]
    for entry in rows:
        answer = entry.answer
        if answer.rules:
            yield f'<template id="rules-{entry.key}">{_rules(entry)}</template>'
        for other in (other for other in others if other is not entry or other is rows[0]):
            diff = answer.diff(other.answer)
            blocks = policydiff.blocks(diff) if answer.problem.stochastic else rundiff.blocks(diff)
            yield f'<template id="diff-{entry.key}-{other.key}">{as_html(blocks)}</template>'


def _rules(entry: ResultRow) -> str:
    claim = Paragraph(f"{entry.title} {patches.achievement(entry.answer)}")
    plots, key = regions.regions(entry.answer, entry.colour)
    words = as_html([claim, patches.readings(entry.answer)])
    return f'{words}<div class="figures">{_figures(plots)}</div>{_key(key)}'


def _preferences(result: Result) -> Iterator[str]:
    for title, _ in machines(result.problem):
        yield f'<li><span class="badge"></span><b>{escape(title)}</b><p class="events"></p></li>'


def _machines(result: Result) -> Iterator[str]:
    for i, (title, machine) in enumerate(machines(result.problem)):
        svg = ""
        with suppress(LimitError):
            svg = diagram.render(machine, title="", prefix=f"m{i}-", max_edges=_MOST_EDGES).decode()
        caption = f"<figcaption>{escape(title)}<span></span></figcaption>"
        yield f'<figure class="machine">{caption}{svg}</figure>'
