"""The charts of what deviations buy: points, Pareto curves, and success rates with intervals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.errors import Error, counted, did_you_mean
from cfpdsl.show.axes import PANEL
from cfpdsl.show.chart import Line, Point, chart
from cfpdsl.show.svg import (
    FAINT,
    MIDDLE,
    RULE,
    SMALL,
    Drawing,
    caption,
    colour,
    dots,
    flow,
    path,
    text,
)
from cfpdsl.show.table import ResultRow, entries
from cfpdsl.show.words import aim, amount, figure, follows, number, percent

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.curve import Curve
    from cfpdsl.answers.result import Result

_MOST_CURVES = 8
_UNSEEN = 0.002  # a gain in probability that is too small to stretch the chart for


def achieved(answer: Answer, but: int | None = None) -> str:
    """The preferences that an answer meets, and its counts and sums."""
    parts = []
    for i, (name, met) in enumerate(zip(answer.problem.task.names, answer.satisfied)):
        count = 0 if answer.problem.stochastic else round(answer.violations[i] or 0)
        if i != but and (met or met is None or count):
            score = counted(count, "violation") if count else amount(answer.scores[i])
            parts.append(name if met else f"{name} {score}")
    return ", ".join(parts)


def summary(title: str, answer: Answer) -> str:
    """What an answer costs and what it achieves, in a line."""
    costs = [counted(len(answer.rules), "rule")] * bool(answer.rules)
    if answer.problem.stochastic:
        costs.insert(
            0, f"{'succeeds' if aim(answer) else 'finishes'} in {percent(answer.probability)}"
        )
        costs += [f"{number(answer.deviations)} deviations"] * (not follows(answer))
    elif answer.deviations:
        costs.append(counted(int(answer.deviations), "deviation"))
    title += f" ({', '.join(costs)})" * bool(costs)
    return ": ".join(filter(None, [title, achieved(answer)]))


def tradeoff(result: Result, y: str | None = None, width: int = 640) -> Drawing:
    """Each answer's deviations against what they buy, with the best for each number of them."""
    shown = entries(result)
    if y is None and result.random and 0 < len(result) <= _MOST_CURVES:
        with suppress(Error):  # there is no model to give curves
            curves = [(str(n), a.row, a.curve()) for n, a in enumerate(result)]
            return plot_curves(curves, width)
    title, sign, values = _heights(result, y, [entry.answer for entry in shown])
    but = {name: i for i, name in enumerate(result.names)}.get(title.removeprefix("violations of "))
    points = [
        Point(
            a.deviations, value, ": ".join(filter(None, [key, achieved(a, but)])), row.colour, key
        )
        for row, (key, a), value in zip(shown, shown, values)
    ]
    stairs: list[tuple[float, float]] = []
    counting = points if result and follows(result[0]) else points[1:]
    for point in sorted(counting, key=lambda p: (p.x, -sign * p.y)):
        if not stairs or sign * point.y > sign * stairs[-1][1]:
            stairs += [*((point.x, level) for _, level in stairs[-1:]), (point.x, point.y)]
    lines = [Line(stairs)] * (not result.random)
    return chart(points, "expected " * result.random + "deviations", title, lines, width)


def _heights(
    result: Result, y: str | None, answers: Sequence[Answer]
) -> tuple[str, int, list[float]]:
    """The title of the upward axis, 1 if higher is better and else -1, and each answer's value."""
    names, prefs = result.names, result.problem.task.prefs
    if y is None:
        graded = [pref.name for pref in prefs if not pref.boolean]
        y = "probability" if result.random else graded[0] if graded else "met" if prefs else "steps"
    if y in names:
        soft = prefs[names.index(y)].kind == "soft"
        scores = [answer.scores[names.index(y)] * (-1 if soft else 1) for answer in answers]
        return (f"violations of {y}", -1, scores) if soft else (y, 1, scores)
    if y == "met":
        return "preferences met", 1, [sum(answer.target) for answer in answers]
    if y == "steps":
        return y, -1, [answer.steps for answer in answers]
    if y == "probability":
        return y, 1, [answer.probability for answer in answers]
    if y == "return" and not np.ndim(result.reference.total_reward):
        return y, 1, [answer.total_reward for answer in answers]
    known = [*names, "met", "steps", *["return"] * (y != "return")]
    raise Error(f"`y=` takes one of {', '.join(known)}, not {y!r}.{did_you_mean(str(y), known)}")


def plot_curves(curves: Sequence[tuple[str, int, Curve]], width: int = 640) -> Drawing:
    """A line for each curve, and a point for its answer, whose number and row go with it."""
    end = max(_reach(curve) for *_, curve in curves)
    lines, points = [], []
    for key, row, curve in curves:
        shown = [*(p for p in curve.points if p[0] < end), (end, curve.probability_at(end))]
        label = f"{key}: " * bool(key) + ", ".join(("finish", *curve.names))
        lines.append(Line([(x, 100 * y) for x, y in shown], colour(row), label))
        if curve.chosen:
            points.append(Point(curve.chosen[0], 100 * curve.chosen[1], key, colour(row), key))
    estimated = " (lines: the estimated model)" * any(curve.estimated for *_, curve in curves)
    return chart(points, f"expected deviations{estimated}", "success (%)", lines, width)


def _reach(curve: Curve) -> float:
    top = curve.points[-1][1]
    flat = next(deviations for deviations, rate in curve.points if rate >= top - _UNSEEN)
    return max(flat, curve.chosen[0] if curve.chosen else 0)


def rates(rows: Sequence[ResultRow]) -> Drawing:
    """Each answer's rate of success with its interval, beside the reference's for the same aim."""
    left, span = 14, PANEL - 36
    parts = [caption("success rate, with its interval", PANEL, style='font-weight="bold"')]
    for row in rows:
        answer, rules = row.answer, counted(len(row.answer.rules), "rule")
        low, high = (left + span * end for end in answer.intervals["probability"])
        bar = f"M{low:.5g} 3v10m0-5H{high:.5g}m0-5v10"
        body = [
            path(f"M{left} 8h{span}", f'stroke="{RULE}" stroke-width="2"'),
            dots([(left + span * answer.reference_probability, 8)], colour(0), 9),
            path(bar, f'class="interval" stroke="{row.colour}" stroke-width="2" fill="none"'),
            dots([(left + span * answer.probability, 8)], row.colour, 9),
        ]
        label = f"{row.title}{f', {rules}' * bool(answer.rules)}: {figure(answer, 'probability')}"
        wanted = caption(f"for {', '.join(aim(answer)) or 'finishing'}", PANEL, style=SMALL)
        parts += [caption(label, PANEL), wanted, Drawing(PANEL, 20, "".join(body))]
    scale = (text(left + span * n / 4, 11, f"{25 * n}%", f"{MIDDLE} {SMALL}") for n in range(5))
    legend = caption(
        "the reference, for the same aim", PANEL, dots([(0, 0)], colour(0), 9), f'fill="{FAINT}"'
    )
    return flow([*parts, Drawing(PANEL, 18, "".join(scale)), legend], gap=(0, 2))
