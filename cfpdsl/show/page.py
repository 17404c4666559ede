"""A result as one page that needs no other file."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.answers.diff import Diff
from cfpdsl.answers.words import amount
from cfpdsl.errors import LimitError, counted, printable
from cfpdsl.rm import RewardMachine
from cfpdsl.show import diagram, pictures
from cfpdsl.show.board import Board
from cfpdsl.show.frames import Frames
from cfpdsl.show.markup import asset, diff_html, result_html
from cfpdsl.show.svg import COLOURS, drawing, escape
from cfpdsl.show.table import ENDS

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

_MOST_EDGES = 80  # of a larger machine, the page gives the state's number alone
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class _Page(str):
    """Text that doesn't flood a notebook or a prompt when `to_html(path)` ends a cell."""

    def __repr__(self) -> str:
        return f"<an HTML page of {len(self):,} characters>"


def page(result: Result) -> str:
    question, shown = result.question, pictures.numbered(result)
    title = escape(f"{question.environment}: {counted(len(result), 'answer')}")
    charted = len(shown) > 2 or result.random  # two points make no trade-off, but a curve does
    figures = [pictures.overview(result), result.plot().svg if charted else ""]
    diffs = [f'<template id="diff-{key}">{_diff(answer)}</template>' for key, answer in shown]
    data = json.dumps(_data(result, shown), separators=(",", ":")).replace("<", "\\u003c")
    body = asset("page.html").format(
        title=title,
        table=result_html(result),
        figures="".join(f"<figure>{svg}</figure>" for svg in figures if svg),
        machines="".join(_machines(result)),
        diffs="\n".join(diffs),
    )
    return _Page(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{asset('tables.css')}{asset('page.css')}</style></head>\n"
        f'<body>{body}<script id="data" type="application/json">{data}</script>\n'
        f"<script>{asset('page.js')}</script></body></html>\n"
    )


def _diff(answer: Answer) -> str:
    """The player has the paths already. Other kinds of diff are shown as they show themselves."""
    diff = answer.diff()
    return diff_html(diff, picture=False) if type(diff) is Diff else diff._repr_html_()


def _machines(result: Result) -> Iterator[str]:
    task = result.question.task
    for i, machine in enumerate(task.machines):
        svg = ""
        with suppress(LimitError):
            svg = diagram.render(machine, title="", prefix=f"m{i}-", max_edges=_MOST_EDGES).decode()
        name = "required: " * (i >= len(task.machines) - len(task.required)) + machine.name
        yield (
            f'<figure class="machine"><figcaption><b>{escape(name)}</b> <span></span></figcaption>'
            f"{svg}</figure>"
        )


class _Pool(dict[Hashable, int]):
    """Values that repeat, each kept once."""

    def numbers(self, values: Iterable[Hashable]) -> list[int]:
        return [self.setdefault(value, len(self)) for value in values]


def _data(result: Result, shown: list[pictures.Titled]) -> dict[str, Any]:
    """What the player needs. Most of a run is numbers in `pool`.

    The page opens on the answer that meets the most, and frames go first to such answers.
    """
    question, pool = result.question, _Pool()
    answers = [answer for _, answer in shown]
    order = sorted(range(len(answers)), key=lambda i: (i > 0, -sum(answers[i].target), -i))
    frames = Frames(question, [] if result.random else [answers[i].run for i in order])
    filmed = dict(zip(order, frames.of_run))
    board = None
    if question.grid and pictures.on_grid(result.reference):
        board = Board(question.grid, [answer.run for answer in answers], 480)
    runs = []
    for i, (key, answer) in enumerate(shown):
        run = answer.run
        returns = [0.0, *accumulate(np.asarray(run.rewards, float))]
        stages = zip(*(_stages(machine, answer) for machine in question.task.machines))
        runs.append(
            {
                "key": key,
                "title": f"Answer {key}" if i else "Reference",
                "summary": printable(pictures.summary(key, answer)),
                "meets": [int(bool(met)) for met in answer.satisfied],
                "words": pool.numbers(map(printable, run.words)),
                "moves": run.moves,
                "instead": {step: run.advised[step] for step in run.deviating},
                "returns": pool.numbers(map(amount, returns)),
                "stages": pool.numbers(tuple(pool.numbers(stage)) for stage in stages),
                "end": ENDS[run.end],
                "frames": filmed.get(i),
                "cells": board and pool.numbers(run.cells or ()),
                "track": board and board.track(run, COLOURS[i > 0], 0, 5),
            }
        )
    ground = board and drawing(
        board.width + 4, board.height + 4, "The map", [board.placed(2, 2, [board.ground()])]
    )
    typical = "The environment is random: each side plays one typical run." * result.random
    return {
        "runs": runs,
        "opening": order[:2][-1],
        "pool": list(pool),
        "actions": list(map(printable, question.actions.names)),
        "names": [
            printable(name) if met is not None else None
            for name, met in zip(result.names, result.reference.satisfied)
        ],
        "frames": frames.images,
        "ground": ground and ground.svg,
        "note": printable(typical or frames.note),
    }


def _stages(machine: RewardMachine, answer: Answer) -> Iterator[tuple[int, str, str]]:
    """After each letter: the machine's state, what that means, and its tone."""
    state, total, last = machine.initial, 0.0, len(answer.trace) - 1
    for step, letter in enumerate(answer.trace):
        state, paid = machine.step(state, letter)
        total += paid + (machine.end_reward(state) if step == last else 0)
        if machine.kind == "numeric":
            yield state, f"sum {total + 0:.6g}", ""
        elif machine.kind == "soft":
            yield state, counted(round(-total), "violation"), "bad" if total else "good"
        elif step == last or machine.verdict(state) is not None:
            yield (state, "met", "good") if state in machine.accepting else (state, "failed", "bad")
        else:
            yield state, "holds so far" if state in machine.accepting else "not yet", ""
