"""The pictures of a result or a diff: paths over the grid, and the trade-off."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.errors import Error, LimitError, counted, did_you_mean
from cfpdsl.show.board import Board
from cfpdsl.show.chart import Line, Point, chart
from cfpdsl.show.rundiff import titles
from cfpdsl.show.svg import COLOURS, FAINT, Drawing, drawing, path, text, text_width
from cfpdsl.show.words import amount

if TYPE_CHECKING:
    from cfpdsl.answers.curve import Curve
    from cfpdsl.answers.diff import Diff
    from cfpdsl.answers.result import Result

ON_ONE_MAP = 5
"""The most paths through one cell of a shared map, unless the user says otherwise."""
_SAMPLED, _MOST = 12, 400
_EDGE = 14
Titled = tuple[str, Answer]


def on_grid(answer: Answer) -> bool:
    return bool(answer.problem.grid and answer.problem.grid.rows and answer.run.cells)


def numbered(result: Result) -> list[Titled]:
    """The reference, then each answer that isn't the reference, with its number."""
    others = [(str(n), a) for n, a in enumerate(result) if a.deviations]
    return [("reference", result.reference), *others]


def draw_result(result: Result, answers: Any = None, apart: bool | None = None) -> Drawing:
    reference, *rest = numbered(result)
    note = ""
    if answers is not None:
        chosen = (
            answers if isinstance(answers, Iterable) and not isinstance(answers, str) else [answers]
        )
        rest = [titled for one in chosen if (titled := _chosen(result, one))[1] != reference[1]]
        if len(rest) > _MOST:
            raise LimitError(f"A picture holds at most {_MOST} answers, not {len(rest)}.")
    elif len(rest) >= _SAMPLED:
        note = f"{_SAMPLED} of {len(result)} answers; answers= chooses others."
        rest = [rest[round(i)] for i in np.linspace(0, len(rest) - 1, _SAMPLED - 1)]
    runs = [(summary(title, answer), answer) for title, answer in (reference, *rest)]
    note = "One typical run of each. " * result.random + note
    return paths(runs, _tangled(runs) if apart is None else apart, note)


def overview(result: Result) -> str:
    """The SVG of the paths, if they are few."""
    few = on_grid(result.reference) and len(numbered(result)) <= ON_ONE_MAP
    return draw_result(result).svg if few else ""


def _tangled(runs: Sequence[Titled]) -> bool:
    passes = Counter(cell for _, answer in runs for cell, _ in groupby(answer.run.cells or ()))
    return max([len(runs), *passes.values()]) > ON_ONE_MAP


def _chosen(result: Result, one: Any) -> Titled:
    if isinstance(one, int | np.integer):
        return str(one % max(1, len(result))), result[int(one)]
    if not isinstance(one, Answer) or one.problem.grid != result.problem.grid:
        raise Error(f"`answers=` takes answers on this map, or their numbers, not {one!r}.")
    return next((str(n) for n, answer in enumerate(result) if answer == one), "other"), one


def draw_diff(diff: Diff) -> Drawing:
    runs = list(zip(titles(diff), (diff.other, diff.answer)))
    same_map = diff.answer.problem.grid == diff.other.problem.grid and on_grid(diff.other)
    return paths(runs, _tangled(runs)) if same_map else paths(runs[1:], False, first=1)


def diff_svg(diff: Diff) -> str:
    return draw_diff(diff).svg if on_grid(diff.answer) else ""


def summary(title: str, answer: Answer) -> str:
    """What an answer costs and what it achieves, in a line."""
    if not isinstance(spent := answer.deviations, int):
        title += f" (probability {answer.probability:.3g}, {spent:.3g} deviations)"
    elif spent:
        title += f" ({counted(spent, 'deviation')})"
    return ": ".join(filter(None, [title, achieved(answer)]))


def achieved(answer: Answer, but: int | None = None) -> str:
    parts = []
    for i, (name, met) in enumerate(zip(answer.problem.task.names, answer.satisfied)):
        if i != but and (met or met is None or answer.violations[i]):
            figure = (
                counted(round(n), "violation")
                if (n := answer.violations[i])
                else amount(answer.scores[i])
            )
            parts.append(name if met else f"{name} {figure}")
    return ", ".join(parts)


def paths(runs: Sequence[Titled], apart: bool, note: str = "", first: int = 0) -> Drawing:
    """The runs on one map over a legend, or each on its own map with the first run under it."""
    problem = runs[0][1].problem
    if problem.grid is None or not all(on_grid(answer) for _, answer in runs):
        raise Error(
            f"{problem.environment} has no map to draw on. Give it `grid_map()` and "
            "`locate(obs)`, or see the runs with `answer.diff()` or `result.to_html(path)`."
        )
    across = (2 if len(runs) in (2, 4) else min(3, len(runs))) if apart else 1
    board = Board(
        problem.grid, [answer.run for _, answer in runs], {1: 560, 2: 400, 3: 290}[across]
    )
    width, height, parts = _apart(board, runs, across) if apart else _together(board, runs, first)
    key = [
        f'<circle cx="{_EDGE + 11}" cy="{height + 8:.5g}" r="4.5" fill="#fff" '
        f'stroke="{FAINT}" stroke-width="2"/>',
        text(
            _EDGE + 30,
            height + 12,
            f"a deviation. {note}" if note else "a deviation",
            f'fill="{FAINT}"',
        ),
    ]
    width = max(width, 140 + text_width(note))
    return drawing(width, height + 28, f"Paths on the map of {problem.environment}", parts + key)


def _together(board: Board, runs: Sequence[Titled], first: int) -> tuple[float, float, list[str]]:
    gap = min(8, 24 / len(runs))
    colours = [
        COLOURS[i and 1 + (i - 1) % (len(COLOURS) - 1)] for i in range(first, first + len(runs))
    ]
    lanes = [gap * (i - (len(runs) - 1) / 2) for i in range(len(runs))]
    if len(runs) <= 2:  # room for the ways back
        lanes = [lane * 1.5 for lane in lanes]
    tracks = [
        board.track(a.run, c, lane, gap * 0.4) for (_, a), c, lane in zip(runs, colours, lanes)
    ]
    parts = [board.placed(_EDGE, _EDGE, [board.ground(), *tracks])]
    width, y = board.width, board.height + _EDGE + 10
    for (title, _), colour in zip(runs, colours):
        parts.append(
            path(
                f"M{_EDGE + 2} {y + 8:.5g}h18",
                f'stroke="{colour}" stroke-width="3.5" stroke-linecap="round"',
            )
        )
        for row in _wrapped(title, max(board.width, 520) - 30):
            parts.append(text(_EDGE + 30, y + 12, row))
            width, y = max(width, 30 + text_width(row)), y + 19
    return width + 2 * _EDGE, y, parts


def _apart(board: Board, runs: Sequence[Titled], across: int) -> tuple[float, float, list[str]]:
    width, parts, y = max(board.width, 200), [], float(_EDGE)
    under = f'<g opacity=".3">{board.track(runs[0][1].run, COLOURS[0], -6, 3)}</g>'
    under *= not _tangled([runs[0]] * 2)
    ground = board.ground()
    for start in range(0, len(runs), across):
        captions = [_wrapped(title, width) for title, _ in runs[start : start + across]]
        y += 17 * max(map(len, captions)) + 4
        for i, rows in enumerate(captions):
            x, run = _EDGE + i * (width + _EDGE), runs[start + i][1].run
            parts += [text(x, y - 7 - 17 * n, row) for n, row in enumerate(reversed(rows))]
            tracks = (
                [under, board.track(run, COLOURS[1], 3)]
                if start + i
                else [board.track(run, COLOURS[0])]
            )
            parts.append(board.placed(x, y, [ground, *tracks]))
        y += board.height + _EDGE
    return across * (width + _EDGE) + _EDGE, y - 6, parts


def _wrapped(title: str, width: float) -> list[str]:
    letters = int(width * len(title) / text_width(title))
    return textwrap.wrap(title, letters, max_lines=4, placeholder=" ...")


def tradeoff(result: Result, y: str | None = None) -> Drawing:
    """Each answer's deviations against what they buy, with the best for each number of them."""
    if y is None and result.random and 0 < len(result) <= 8 and not any(a.rules for a in result):
        return plot_curves([(str(n), a.curve()) for n, a in enumerate(result)])
    names, shown = result.names, numbered(result)
    prefs = result.problem.task.prefs
    if y is None:
        graded = [pref.name for pref in prefs if not pref.boolean]
        y = "probability" if result.random else graded[0] if graded else "met" if prefs else "steps"
    position, sign, title = names.index(y) if y in names else None, 1, y
    if position is not None:
        if prefs[position].kind == "soft":
            sign, title = -1, f"violations of {y}"
        values = [sign * answer.scores[position] for _, answer in shown]
    elif y == "met":
        title, values = "preferences met", [sum(answer.target) for _, answer in shown]
    elif y == "steps":
        sign, values = -1, [answer.steps for _, answer in shown]
    elif y == "probability":
        values = [answer.probability for _, answer in shown]
    elif y == "return" and not np.ndim(result.reference.total_reward):
        values = [answer.total_reward for _, answer in shown]
    else:
        known = [*names, "met", "steps", *["return"] * (y != "return")]
        raise Error(
            f"`y=` takes one of {', '.join(known)}, not {y!r}.{did_you_mean(str(y), known)}"
        )
    points = [
        Point(
            a.deviations,
            value,
            ": ".join(filter(None, [n, achieved(a, position)])),
            COLOURS[i > 0],
            n,
        )
        for i, ((n, a), value) in enumerate(zip(shown, values))
    ]
    stairs: list[tuple[float, float]] = []
    counting = points if result and not result[0].deviations else points[1:]
    for point in sorted(counting, key=lambda p: (p.x, -sign * p.y)):
        if not stairs or sign * point.y > sign * stairs[-1][1]:
            stairs += [*((point.x, level) for _, level in stairs[-1:]), (point.x, point.y)]
    lines = [Line(stairs)] * (not result.random)
    return chart(points, "expected " * result.random + "deviations", title, lines)


_UNSEEN = 0.002  # a gain in probability that is too small to stretch the chart for


def plot_curves(curves: Sequence[tuple[str, Curve]]) -> Drawing:
    """A line for each curve, and a point with the given label for its answer."""
    end = max((_reach(curve) for _, curve in curves), default=0)
    lines, points = [], []
    for number, (key, curve) in enumerate(curves):
        colour = COLOURS[number % len(COLOURS)]
        shown = [*(p for p in curve.points if p[0] < end), (end, curve.probability_at(end))]
        aim = f"{key}: " * bool(key) + ", ".join(("finish", *curve.names))
        lines.append(Line([(x, 100 * y) for x, y in shown], colour, aim))
        if curve.chosen:
            points.append(Point(curve.chosen[0], 100 * curve.chosen[1], key, colour, key))
    estimated = " (lines are for the estimated model)" * any(c.estimated for _, c in curves)
    return chart(points, f"expected deviations{estimated}", "success (%)", lines)


def _reach(curve: Curve) -> float:
    top = curve.points[-1][1]
    flat = next(deviations for deviations, chance in curve.points if chance >= top - _UNSEEN)
    return max(flat, curve.chosen[0] if curve.chosen else 0)
