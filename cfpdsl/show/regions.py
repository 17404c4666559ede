"""Where each rule of a patch fires, over the states that its episodes visit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.core.step import Step
from cfpdsl.ops import Formula
from cfpdsl.show.axes import PANEL, Axes
from cfpdsl.show.signals import numbers
from cfpdsl.show.svg import FAINT, Drawing, caption, colour, dots, flow, path, stroke
from cfpdsl.show.words import mentioned

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.core.episode import Episode

_UNFIRED = "#8d97a5"


def firing(answer: Answer, run: Episode) -> list[int | None]:
    """For each step of a patch's run, the position of the rule that applies."""
    patch: Any = answer.policy
    memory, found = None, []
    taken = zip(run.observations, (None, *run.actions), (None, *run.rewards), run.valuations)
    for (obs, action, reward, valuation), proposed in zip(taken, run.proposed):
        memory = patch.remember(memory, Step(obs, action, reward, valuation=valuation))
        found.append(patch.fired(memory, SimpleNamespace(proposed=proposed)))
    return found


def regions(answer: Answer, shade: str) -> Iterator[Drawing]:
    """A titled plot for each rule, over two variables that it reads. With none, there are none."""
    problem, examples = answer.problem, answer.evaluation.examples
    runs = [example.episode for example in examples]
    values = [numbers(problem, run) | {"step": np.arange(len(run) + 1)} for run in runs]
    twins = [
        numbers(problem, twin) | {"step": np.arange(len(twin) + 1)}
        for example in examples
        if (twin := example.baseline)
    ]
    fired = np.concatenate([np.array([*firing(answer, run), None], float) for run in runs])
    known = [name for name in values[0] if all(name in each for each in values + twins)]
    for position, rule in enumerate(answer.rules if known[1:] else ()):
        own = [name for atom in rule.guard.atoms for name in atom.variables or [atom.name]]
        names = [n for n in dict.fromkeys([*own, *mentioned(problem), *known]) if n in known][:2]
        x, y = sorted(names, key=lambda name: (name != "step", known.index(name)))
        spans = (np.concatenate([each[name] for each in values + twins]) for name in (x, y))
        axes = Axes(next(spans), next(spans), (x, y), (PANEL, 260))
        xs, ys = (np.concatenate([each[name] for each in values]) for name in (x, y))
        parts = [
            path(_area(axes, rule.guard, x, y), f'class="region" fill="{shade}" opacity=".16"'),
            *(axes.line(twin[x], twin[y], f'stroke="{colour(0)}" opacity=".7"') for twin in twins),
            dots(axes.spots(xs, ys), _UNFIRED, 3.5),
            dots(
                axes.spots(xs[fired == position], ys[fired == position]), shade, 6, 'class="fires"'
            ),
        ]
        yield flow([caption(f"{position + 1}. {rule}", PANEL), axes.drawing(parts)], gap=(0, 0))


def key(shade: str) -> Iterator[Drawing]:
    signs = {
        "its conditions on these axes hold": path(
            "M-8-8h16v16h-16z", f'fill="{shade}" opacity=".16"'
        ),
        "the rule fires": dots([(0, 0)], shade, 6),
        "other states visited": dots([(0, 0)], _UNFIRED, 3.5),
        "the reference": stroke(colour(0)),
    }
    return (caption(words, PANEL, sign, f'fill="{FAINT}"') for words, sign in signs.items())


def _area(axes: Axes, guard: Formula, x: str, y: str) -> str:
    """The pixels in which the guard's conjuncts on these two variables hold, as a path."""
    conjuncts = [
        part
        for part in (guard.args if guard.op == "and" else [guard])
        if not part.temporal and all(a.variables and {x, y} >= {*a.variables} for a in part.atoms)
    ]
    if not conjuncts:
        return ""
    columns, rows = np.arange(int(axes.left), axes.right), np.arange(axes.top, axes.floor)
    grid = np.meshgrid(_inverse(axes.x, columns + 0.5), _inverse(axes.y, rows + 0.5))
    inside = np.ones(grid[0].shape, bool)
    for part in conjuncts:
        inside &= part.fold(lambda node, args: _truth(node, args, dict(zip((x, y), grid))))
    edges = (np.flatnonzero(np.diff(row, prepend=False, append=False)).tolist() for row in inside)
    data, top = [], axes.top
    for ends, alike in groupby(edges):
        height = len(list(alike))
        for start, stop in zip(ends[::2], ends[1::2]):
            data.append(f"M{columns[0] + start} {top}h{stop - start}v{height}h{start - stop}z")
        top += height
    return "".join(data)


def _inverse(scale: Any, pixels: Any) -> Any:
    return (pixels - scale(0)) / (scale(1) - scale(0))


def _truth(node: Formula, args: Sequence[Any], values: dict[str, Any]) -> Any:
    if node.atom:
        return node.atom.holds(values)
    if node.op in ("and", "or"):
        return {"and": np.all, "or": np.any}[node.op](np.broadcast_arrays(*args), axis=0)
    if node.op == "not":
        return ~args[0]
    if args:
        return {"implies": np.less_equal, "iff": np.equal, "xor": np.not_equal}[node.op](*args)
    return np.bool_(node.op == "true")
