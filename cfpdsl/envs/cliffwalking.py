"""The paper's Cliffwalking, on any map."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Sequence
from functools import cache
from types import MappingProxyType
from typing import Literal

import numpy as np

from cfpdsl.envs.table import PAPER_LIMIT, BuiltInPolicy, TableEnv
from cfpdsl.errors import Error, LimitError, did_you_mean
from cfpdsl.files import read_text

# Reconstructions: they fit the paper's prose and give its counts of policies.
MAPS: dict[str, tuple[str, ...]] = {
    "other-side": (
        ".........",
        "...CCC...",
        "S..CCC..G",
        "...CCC...",
        "...CCC...",
        "....T....",
    ),
    "staying-safe": (
        "......T.....",
        "............",
        "............",
        "............",
        "............",
        "S.CCCCCCCC.G",
    ),
    "unsafe-treasure": (
        "............",
        ".....CTC....",
        "............",
        "............",
        "............",
        "S.CCCCCCCC.G",
    ),
    "fear-of-the-void": (
        ".............",
        ".............",
        ".............",
        ".............",
        ".............",
        "....CCCCC....",
        "....CCCCC....",
        "....CCCCC....",
        "....CCCCC....",
        "S...........G",
    ),
}
MAX_CELLS = 4_000_000

_NAMES = {"C": "cliff", "G": "goal", "T": "treasure"}
_PREFERRED = [1, 2, 3, 0]  # the reference's ties go right, down, left, up
_LEGEND = (
    "A map has . for floor, # for a wall, S for the start, G for a goal, C for a cliff, "
    "T for a treasure, and a-z for named places."
)

Map = str | Sequence[str] | os.PathLike[str]


class Cliffwalking(TableEnv):
    """Walk from S to G. A step pays -1; a cliff pays -100 and ends the episode.

    `map` is a name in `MAPS`, the text of a map, its rows, or a `Path`. An episode on a named map
    is cut at 30 steps, and on any other not at all, unless `max_steps` says otherwise. The
    observation is `row * width + column`.
    """

    action_names = ("up", "right", "down", "left")
    grid_legend = MappingProxyType({"C": "cliff"})

    def __init__(
        self,
        map: Map = "staying-safe",
        *,
        max_steps: int | Literal["auto"] | None = "auto",
        render_mode: str | None = None,
    ) -> None:
        if max_steps == "auto":
            max_steps = PAPER_LIMIT if isinstance(map, str) and map in MAPS else None
        self._rows = _rows(map)
        self._cells = "".join(self._rows)
        self._width = len(self._rows[0])

        cells = np.frombuffer(self._cells.encode(), "S1")
        here = np.arange(len(cells), dtype=np.intc)
        edged = np.pad(here.reshape(-1, self._width), 1, mode="edge")
        sides = [edged[:-2, 1:-1], edged[1:-1, 2:], edged[2:, 1:-1], edged[1:-1, :-2]]
        moves = np.stack(sides, axis=-1).reshape(-1, 4)
        moves = np.where(cells[moves] == b"#", here[:, None], moves)
        successors = array("i", moves.tobytes())

        cliff = cells == b"C"
        self._unsafe = (cliff | cliff[moves].any(axis=1)).tobytes()
        goals = np.flatnonzero(cells == b"G").tolist()
        endings = dict.fromkeys(np.flatnonzero(cliff).tolist(), -100.0) | dict.fromkeys(goals, -1.0)
        start = self._cells.index("S")
        super().__init__(successors, endings, start, max_steps, render_mode)

        distance = _distances(successors, goals, bytearray(cliff.tobytes()))
        if distance[start] == len(cells):
            raise Error("No path on this map leads from S to a G: cliffs or walls cut it off.")
        best = np.array(distance)[moves[:, _PREFERRED]].argmin(axis=1)
        self.reference = BuiltInPolicy(np.array(_PREFERRED, np.uint8)[best].tobytes())
        places = sorted(filter(str.islower, set(self._cells)))
        self.propositions = ("safe", *_NAMES.values(), *places)

    def labels(self, obs: int) -> frozenset[str]:
        """What is in the cell, and `safe` if neither it nor any neighbour is a cliff."""
        return _labels(self._cells[obs], self._unsafe[obs])

    def grid_map(self) -> tuple[str, ...]:
        """The rows of the map."""
        return self._rows

    def locate(self, obs: int) -> tuple[int, int]:
        """The row and the column."""
        return divmod(int(obs), self._width)


@cache
def _labels(cell: str, unsafe: int) -> frozenset[str]:
    names = [_NAMES.get(cell, cell)] if cell in _NAMES or cell.islower() else []
    return frozenset(names if unsafe else [*names, "safe"])


def _distances(successors: Sequence[int], goals: list[int], closed: bytearray) -> list[int]:
    """Each cell's steps to a goal, or the number of cells if none can be reached.

    Every move can be undone, so the search may run outwards from the goals.
    """
    distance = [len(closed)] * len(closed)
    for goal in goals:
        distance[goal], closed[goal] = 0, 1
    queue = list(goals)
    for cell in queue:
        for near in successors[4 * cell : 4 * cell + 4]:
            if not closed[near]:
                distance[near], closed[near] = distance[cell] + 1, 1
                queue.append(near)
    return distance


def _rows(map: Map) -> tuple[str, ...]:
    """The rows of a map, checked."""
    if isinstance(map, os.PathLike):
        text = read_text(map, 4 * MAX_CELLS)
    elif isinstance(map, str):
        if map in MAPS:
            return MAPS[map]
        if re.fullmatch(r"[^\n]{0,200}", map) and re.search("[a-z]{3}", map) and "G" not in map:
            raise Error(
                f"There is no map named {map!r}.{did_you_mean(map, MAPS)} The names are "
                f"{', '.join(MAPS)}. For a map of your own, pass its text or a pathlib.Path."
            )
        text = map
    elif isinstance(map, Sequence) and all(isinstance(row, str) for row in map):
        text = "\n".join(map)
    else:
        raise Error(f"A map is a name, a text or a list of rows, not {type(map).__name__}.")

    rows = tuple(filter(None, (row.strip() for row in text.lstrip("\ufeff").splitlines())))
    if sum(len(row) for row in rows) > MAX_CELLS:
        raise LimitError(f"The map is larger than the limit of {MAX_CELLS:,} cells.")
    for number, row in enumerate(rows):
        if bad := re.search("[^.#SGCTa-z]", row):
            raise Error(f"The map has {bad[0]!r} at row {number}, column {bad.start()}. {_LEGEND}")
        if len(row) != len(rows[0]):
            raise Error(
                f"Row {number} of the map has {len(row)} cells, and row 0 has {len(rows[0])}. "
                "Make the rows equally long."
            )
    if (starts := text.count("S")) != 1:
        raise Error(f"The map needs exactly one start S, and has {starts}. {_LEGEND}")
    if "G" not in text:
        raise Error(f"The map needs a goal G. {_LEGEND}")
    return rows
