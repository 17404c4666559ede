"""A diff as blocks: of two runs, or of two policies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cfpdsl.show import pictures, policydiff, rundiff
from cfpdsl.show.blocks import Block, Figure, as_markdown, as_text, for_notebook
from cfpdsl.show.patches import patch_blocks
from cfpdsl.show.textmap import text_maps

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


def diff_text(diff: Diff) -> str:
    return as_text(diff_blocks(diff))


def diff_markdown(diff: Diff) -> str:
    return as_markdown(diff_blocks(diff))


def diff_html(diff: Diff) -> str:
    return for_notebook(diff_blocks(diff))


def diff_blocks(diff: Diff) -> Iterator[Block]:
    answer = diff.answer
    if answer.problem.stochastic:
        if answer.rules:
            yield from patch_blocks(answer, "This patch")
        yield from policydiff.blocks(diff)
        for example in answer.evaluation.examples:
            yield from policydiff.example_blocks(answer, example)
    else:
        yield from rundiff.blocks(diff)
    yield Figure(lambda: pictures.diff_svg(diff), lambda: _maps(diff))


def _maps(diff: Diff) -> list[str]:
    answer, grid = diff.answer, diff.answer.problem.grid
    if answer.problem.stochastic:
        examples = answer.evaluation.examples
        titled = [(policydiff.example_title(answer, e), e.episode) for e in examples]
    else:
        titled = list(zip(rundiff.titles(diff), (diff.other.run, answer.run)))
        same = grid != diff.other.problem.grid or all(s.together for s in diff.stretches)
        titled = titled[same:]
    return text_maps(grid, titled) if grid and all(run.cells for _, run in titled) else []
