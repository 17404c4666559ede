"""A result in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cfpdsl.show import pictures
from cfpdsl.show.blocks import Figure, for_notebook
from cfpdsl.show.table import result_blocks

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result


def result_card(result: Result) -> str:
    return for_notebook([*result_blocks(result), Figure(lambda: pictures.overview(result))])
