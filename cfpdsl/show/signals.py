"""A control task's variables over time, with the thresholds of the preferences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.ops import Term
from cfpdsl.show.axes import PANEL, Axes
from cfpdsl.show.svg import FAINT, HALO, INK, Drawing, caption, dots, path, text

if TYPE_CHECKING:
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.problem import Problem

_MOST = 6  # plots of one run
_DASHED = f'stroke="{INK}" stroke-dasharray="5 4"'


def numbers(problem: Problem, run: Episode) -> dict[str, Any]:
    """Each variable of a run over time. Where the labels give none, a small observation does."""
    reader, last = problem.monitor.reader, run.valuations[-1]
    named = dict.fromkeys([*reader.variables, *dict(last.values), *sorted(last.numbers())])
    found = reader.signals(run, named)
    first = run.observations[0]
    if isinstance(first, np.ndarray) and first.dtype.kind == "f" and first.ndim == 1:
        for i, column in enumerate(np.array(run.observations, float).T[:32]):
            found.setdefault(f"obs[{i}]", column)
    return found


class Signal:
    """One term's plot, on scales that suit all of some runs."""

    def __init__(self, term: Term, thresholds: Sequence[float], series: dict[Episode, Any]) -> None:
        self._thresholds, self._series = sorted(set(thresholds)), series
        values = np.concatenate([*series.values(), thresholds])
        self.axes = Axes([0, max(map(len, series))], values, ("step", str(term)), (PANEL, 200))

    def track(self, run: Episode, colour: str) -> str:
        values, axes, steps = self._series[run], self.axes, list(run.deviating)
        marks = axes.spots(steps, values[steps])
        line = axes.line(
            range(len(values)), values, f'class="signal" stroke="{colour}" stroke-width="1.6"'
        )
        return line + dots(marks, colour, 6 if len(marks) < 40 else 4, 'class="deviations"')

    def drawing(self, tracks: Sequence[str] = ()) -> Drawing:
        axes, lines, labels = self.axes, [], []
        for value in self._thresholds:
            data = f"M{axes.left:.5g} {axes.y(value):.5g}H{axes.right}"
            lines.append(path(data, f'class="threshold" {_DASHED}'))
            labels.append(text(axes.left + 4, axes.y(value) - 4, f"{value:g}", HALO))
        return axes.drawing([*lines, f'<g class="tracks">{"".join(tracks)}</g>', *labels])


def signals(problem: Problem, runs: Sequence[Episode]) -> list[Signal]:
    """A plot for each term that the question compares; or else for each real variable."""
    values = {run: numbers(problem, run) for run in runs}
    shared = set.intersection(*map(set, values.values()))
    terms: dict[Term, list[float]] = {}
    for atom in problem.task.atoms:
        if atom.variables:
            terms.setdefault(atom.term, []).append(atom.value)
    if not terms:
        names = dict(runs[0].valuations[-1].values) or [
            name for name in values[runs[0]] if name.startswith("obs[")
        ]
        terms = {Term(((name, 1),)): [] for name in names if name in shared}
    return [
        Signal(term, thresholds, {run: term.at(values[run]) for run in runs})
        for term, thresholds in list(terms.items())[:_MOST]
    ]


def key(problem: Problem) -> Iterator[Drawing]:
    yield caption("a deviation", PANEL, dots([(0, 0)], FAINT, 6), f'fill="{FAINT}"')
    if any(atom.variables for atom in problem.task.atoms):
        yield caption("a threshold", PANEL, path("M-9 0h18", _DASHED), f'fill="{FAINT}"')
