"""Where each rule of a patch fires, over the states that its episodes visit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.core.step import Step
from cfpdsl.ops import Formula
from cfpdsl.show.axes import PANEL, Axes
from cfpdsl.show.board import Board
from cfpdsl.show.signals import numbers
from cfpdsl.show.svg import FAINT, Drawing, caption, colour, dots, flow, path, stroke
from cfpdsl.show.words import mentioned

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.core.episode import Episode

_UNFIRED, _FIRES = "#8d97a5", 'class="fires"'


def firing(answer: Answer, run: Episode) -> list[int | None]:
    """For each step of a patch's run, the position of the rule that applies."""
    patch: Any = answer.policy
    memory, found = None, []
    taken = zip(run.observations, (None, *run.actions), (None, *run.rewards), run.valuations)
    for (obs, action, reward, valuation), proposed in zip(taken, run.proposed):
        memory = patch.remember(memory, Step(obs, action, reward, valuation=valuation))
        found.append(patch.fired(memory, SimpleNamespace(proposed=proposed)))
    return found


def regions(answer: Answer, shade: str) -> tuple[list[Drawing], list[Drawing]]:
    """A titled picture for each rule, and their key. They need a map, or variables."""
    runs = [example.episode for example in answer.evaluation.examples]
    fired = np.concatenate([np.array([*firing(answer, run), None], float) for run in runs])
    fires = [fired == position for position in range(len(answer.rules))]
    signs = {"the rule fires": dots([(0, 0)], shade, 6)}
    signs["other states visited"] = dots([(0, 0)], _UNFIRED, 3.5)
    if (grid := answer.problem.grid) and runs[0].cells:
        board, cells = Board(grid, runs, 260, {}), [c for run in runs for c in run.cells or ()]
        seen = board.discs(cells, _UNFIRED, 7)
        pictures = [
            board.drawing([seen, board.discs(compress(cells, here), shade, 16, _FIRES)])
            for here in fires
        ]
    else:
        pictures = list(_plots(answer, shade, fires))
        area = path("M-8-8h16v16h-16z", f'fill="{shade}" opacity=".16"')
        signs |= {"its conditions on these axes hold": area, "the reference": stroke(colour(0))}
    titles = (caption(f"{n}. {rule}", PANEL) for n, rule in enumerate(answer.rules, 1))
    key = [caption(words, PANEL, sign, f'fill="{FAINT}"') for words, sign in signs.items()]
    titled = [replace(flow(pair, gap=(0, 0)), width=PANEL) for pair in zip(titles, pictures)]
    return titled, key * bool(titled)


def _plots(answer: Answer, shade: str, fires: Sequence[Any]) -> Iterator[Drawing]:
    """Each is over two variables: the rule's own, then the preferences', then any that vary."""
    problem, examples = answer.problem, answer.evaluation.examples
    runs = [e.episode for e in examples] + [e.baseline for e in examples if e.baseline]
    values = [numbers(problem, run) | {"step": np.arange(len(run) + 1)} for run in runs]
    shared = [name for name in values[0] if all(name in each for each in values)]
    joined = {name: np.concatenate([each[name] for each in values]) for name in shared}
    varying = [name for name in shared if np.ptp(joined[name]) != 0]
    for rule, here in zip(answer.rules if varying[1:] else (), fires):
        own = [name for atom in rule.guard.atoms for name in atom.names]
        names = [n for n in dict.fromkeys([*own, *mentioned(problem), *varying]) if n in varying]
        x, y = sorted(names[:2], key=lambda name: (name != "step", varying.index(name)))
        bounds = [atom for atom in rule.guard.atoms if atom.variables]
        spans = [[*joined[n], *(a.value for a in bounds if a.term.variable == n)] for n in (x, y)]
        axes = Axes(spans[0], spans[1], (x, y), (PANEL, 240))
        xs, ys = joined[x][: len(here)], joined[y][: len(here)]
        twins = values[len(examples) :]
        yield axes.drawing(
            [
                path(_area(axes, rule.guard, x, y), f'class="region" fill="{shade}" opacity=".16"'),
                *(axes.line(twin[x], twin[y], f'stroke="{colour(0)}"') for twin in twins),
                dots(axes.spots(xs, ys), _UNFIRED, 3.5),
                dots(axes.spots(xs[here], ys[here]), shade, 6, _FIRES),
            ]
        )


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
