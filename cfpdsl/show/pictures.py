"""The picture of a result or a diff: paths over a map, or variables over time, and any rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.errors import Error, LimitError
from cfpdsl.show import regions, signals
from cfpdsl.show.axes import PANEL
from cfpdsl.show.board import Board
from cfpdsl.show.landmarks import landmarks
from cfpdsl.show.policydiff import example_title
from cfpdsl.show.rundiff import titles
from cfpdsl.show.svg import FAINT, Drawing, caption, colour, flow, stroke
from cfpdsl.show.table import ResultRow, best, entries
from cfpdsl.show.tradeoffs import rates, summary
from cfpdsl.show.words import aim

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff
    from cfpdsl.answers.result import Result
    from cfpdsl.core.episode import Episode

TOGETHER = 5
"""The most runs in one picture, and paths through one cell, unless the user says otherwise."""
_SAMPLED, _MOST = 12, 400
_WIDE = 2 * PANEL + 14


class Track(NamedTuple):
    title: str
    run: Episode
    colour: str
    under: Episode | None = None
    """The reference's run, to draw faintly beneath it where each has a picture of its own."""


def on_grid(answer: Answer) -> bool:
    return bool(answer.problem.grid and answer.problem.grid.rows and answer.run.cells)


def drawable(answer: Answer) -> bool:
    return on_grid(answer) or bool(signals.signals(answer.problem, [answer.run]))


def draw_result(result: Result, answers: Any = None, apart: bool | None = None) -> Drawing:
    reference, *rest = entries(result)
    note, most = "", _SAMPLED // (1 + result.random)
    if answers is not None:
        many = isinstance(answers, Iterable) and not isinstance(answers, str)
        chosen = (_chosen(result, one) for one in (answers if many else [answers]))
        rest = [entry for entry in chosen if entry.answer != reference.answer]
        if len(rest) > _MOST:
            raise LimitError(f"A picture holds at most {_MOST} answers, not {len(rest)}.")
    elif len(rest) >= most:
        note = f"{most} of {len(result)} answers; answers= chooses others."
        rest = [rest[round(i)] for i in np.linspace(0, len(rest) - 1, most - 1)]
    if any(entry.answer.rules for entry in rest):
        return _framed(_patches(rest, [best(result)] if answers is None else rest), note)
    shown = [reference, *rest]
    if result.random:
        tracks = [track for entry in shown for track in _examples(entry)]
        return _framed([_runs(shown, tracks, apart is not False)], note)
    tracks = [Track(summary(*e), e.answer.run, e.colour, reference.answer.run) for e in shown]
    return _framed([_runs(shown, tracks, apart)], note)


def _chosen(result: Result, one: Any) -> ResultRow:
    if isinstance(one, int | np.integer):
        return ResultRow(str(one % max(1, len(result))), result[int(one)])
    if not isinstance(one, Answer) or one.problem.grid != result.problem.grid:
        raise Error(f"`answers=` takes answers on this map, or their numbers, not {one!r}.")
    return next(
        (entry for entry in entries(result) if entry.answer == one), ResultRow("other", one)
    )


def draw_diff(diff: Diff) -> Drawing:
    other, answer = map(ResultRow, titles(diff), (diff.other, diff.answer))
    if answer.answer.rules:
        return _framed(_patches([answer], [answer]))
    if answer.answer.problem.stochastic:
        return _framed([_runs([answer], list(_examples(answer)), True)])
    own = answer.colour if answer.colour != other.colour else colour(diff.answer.row + 1)
    tracks = [Track(answer.key, diff.answer.run, own)]
    ours, theirs = diff.answer.problem, diff.other.problem
    if (ours.grid, ours.environment) == (theirs.grid, theirs.environment):
        under = diff.other.run if diff.against_reference else None
        tracks = [Track(other.key, diff.other.run, other.colour), tracks[0]._replace(under=under)]
    return _framed([_runs([answer, other][: len(tracks)], tracks, None)])


def diff_svg(diff: Diff) -> str:
    return draw_diff(diff).svg if diff.answer.rules or drawable(diff.answer) else ""


def _framed(parts: Iterable[Drawing], note: str = "") -> Drawing:
    return flow([*parts, caption(note, _WIDE, style=f'fill="{FAINT}"')], gap=(0, 12), edge=12)


def _examples(entry: ResultRow) -> Iterator[Track]:
    """A success and a failure, each over the reference's episode with the same luck."""
    for example in entry.answer.evaluation.examples:
        words = f"{entry.title}: {example_title(entry.answer, example)}"
        words += f" for {', '.join(names)}" if (names := aim(entry.answer)) else ""
        yield Track(words, example.episode, entry.colour, example.baseline)


def _patches(rated: Sequence[ResultRow], detailed: Sequence[ResultRow]) -> Iterator[Drawing]:
    yield rates(rated)
    for entry in detailed:
        plots, key = regions.regions(entry.answer, entry.colour)
        yield caption(summary(entry.title, entry.answer), _WIDE, style='font-weight="bold"')
        yield flow([flow(plots, _WIDE), flow(key, _WIDE)])
        if drawable(entry.answer):
            yield _runs([entry], list(_examples(entry)), True)


def _runs(rows: Sequence[ResultRow], tracks: Sequence[Track], apart: bool | None) -> Drawing:
    """The runs in one picture over a legend, or each in its own."""
    answers = [entry.answer for entry in rows]
    problem = answers[0].problem
    if not drawable(answers[0]):
        raise Error(
            f"{problem.environment} has no map and no numeric variables to draw. Give it "
            "`grid_map()` and `locate(obs)`, or see the runs with `answer.diff()` or "
            "`result.to_html(path)`."
        )
    apart = tangled([track.run for track in tracks]) if apart is None else apart
    tracks = [t if apart and _has_room(t) else t._replace(under=None) for t in tracks]
    draw = _maps if on_grid(answers[0]) else _plots
    pictures, key = draw(answers, tracks, apart)
    width = max(pictures.width, PANEL)
    legend = [caption(t.title, width, stroke(t.colour)) for t in tracks if not apart]
    if any(track.under for track in tracks):
        words = "the reference" + ", with the same luck" * problem.stochastic
        key.insert(0, caption(words, width, stroke(colour(0)), f'fill="{FAINT}"'))
    whole = flow([pictures, flow(legend, gap=(0, 1)), flow(key, width, (14, 1))])
    return replace(
        whole, about=f"Runs in {problem.environment}: {'; '.join(t.title for t in tracks)}"
    )


def _has_room(track: Track) -> bool:
    """Whether the reference's run adds something beneath this one, and leaves it legible."""
    return bool(track.under and track.run.deviating and not tangled([track.under] * 2))


def tangled(runs: Sequence[Episode]) -> bool:
    passes = Counter(cell for run in runs for cell, _ in groupby(run.cells or ()))
    return max([len(runs), *passes.values()]) > TOGETHER


def board_of(answers: Sequence[Answer], runs: Sequence[Episode], across: float) -> Board:
    assert answers[0].problem.grid
    return Board(answers[0].problem.grid, runs, across, landmarks(answers))


def lanes(board: Board, tracks: Sequence[Track]) -> Drawing:
    """The runs on one map, each in a lane of its own."""
    gap = min(8, 24 / len(tracks))
    room = 1.5 if len(tracks) <= 2 else 1  # for the ways back
    offsets = (room * gap * (i - (len(tracks) - 1) / 2) for i in range(len(tracks)))
    return board.drawing(
        [board.track(t.run, t.colour, x, gap * 0.4) for t, x in zip(tracks, offsets)]
    )


def _maps(
    answers: Sequence[Answer], tracks: Sequence[Track], apart: bool
) -> tuple[Drawing, list[Drawing]]:
    in_pairs = len(tracks) in (2, 4) or answers[0].problem.stochastic
    across = min(len(tracks), 2 if in_pairs else 3) if apart else 1
    runs = [run for track in tracks for run in (track.run, track.under) if run]
    board = board_of(answers, runs, {1: 560, 2: 400, 3: 290}[across])
    if not apart:
        return lanes(board, tracks), list(board.key())
    width, maps = max(board.width + 4, 200), []
    captions = [caption(track.title, width) for track in tracks]
    for title, track in zip(captions, tracks):
        paths = [board.track(track.run, track.colour, 3)]
        if track.under:
            paths.insert(0, f'<g opacity=".35">{board.track(track.under, colour(0), -6, 3)}</g>')
        title = replace(title, width=width, height=max(each.height for each in captions))
        maps.append(flow([title, board.drawing(paths)], gap=(0, 2)))
    return flow(maps, across * (width + 14), (14, 10)), list(board.key())


def _plots(
    answers: Sequence[Answer], tracks: Sequence[Track], apart: bool
) -> tuple[Drawing, list[Drawing]]:
    problem = answers[0].problem
    plots = signals.signals(problem, [run for t in tracks for run in (t.run, t.under) if run])

    def draw(group: Sequence[Track]) -> Drawing:
        runs = [(t.under, colour(0)) for t in group if t.under] + [t[1:3] for t in group]
        return flow((plot.drawing([plot.track(*run) for run in runs]) for plot in plots), _WIDE)

    titled = (
        flow([caption(t.title, PANEL * min(2, len(plots))), draw([t])], gap=(0, 0)) for t in tracks
    )
    return flow(titled, _WIDE, (14, 12)) if apart else draw(tracks), list(signals.key(problem))
