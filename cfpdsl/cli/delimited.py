"""A policy as delimited text: for each state, a row of Q-values or an action.

The environment says how many states and actions there are, and so whether a file has a header and
an index. Where that leaves two readings, the file is refused.
"""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from cfpdsl.cli.states import MAX_TEXT_BYTES, every_state, sizes_of, state_of
from cfpdsl.core.actions import Actions
from cfpdsl.errors import Error, counted, shorten
from cfpdsl.files import read_text

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # as with a thousands separator
_NUMBERS = re.compile(r"[-+(\[]*[\d.][-+\d.,eE \])]*|[-+]?(inf|nan)")  # one, or a tuple of them


class TextRow(NamedTuple):
    line: int
    cells: list[str]


def read_table(path: str, env: Any, actions: Actions) -> dict[Hashable, Any]:
    rows, space = _rows(path, actions), getattr(env, "observation_space", None)
    if not (rows and actions):
        raise Error(
            f"{path}: " + ("the actions can't be listed." if rows else "the file is empty.")
        )
    header, body = _parted(rows, actions)
    if not body:
        raise Error(f"{path}: no row holds Q-values or an action.")
    plain, states = list(map(str, actions.plain)), every_state(space)
    if len(body) > 1 and sorted(body[0].cells) == sorted(plain) and not header:
        if states is None or len(body) != len(states) + 1:
            raise Error(
                f"{path}:{body[0].line}: this row may be a header or the first state's Q-values. "
                "Add a column of states, or a header of names."
            )
        header, body = body[0].cells, body[1:]
    width = len(body[0].cells)
    for line, cells in body:
        if len(cells) != width:
            has = counted(len(cells), "value")
            raise Error(f"{path}:{line}: this row has {has}, and line {body[0].line} has {width}.")
    if header and len(header) == width and (wanted := _selected(header, actions)):
        header, width = [header[n] for n in wanted], len(wanted)
        body = [TextRow(line, [cells[n] for n in wanted]) for line, cells in body]
    index = _index_width(path, header, body, env, actions)
    keys = _states(path, body, index, states, env)
    if width - index == 1 < len(actions):
        return {key: _action(path, row, actions) for key, row in zip(keys, body)}
    order = _order(path, header[index - width :] if header else [], actions)
    values = _numbers(path, [TextRow(line, cells[index:]) for line, cells in body])
    return {key: [row[column] for column in order] for key, row in zip(keys, values)}


def _rows(path: str, actions: Actions) -> list[TextRow]:
    """The rows that have anything in them, without the empty cells at their ends."""
    lines = read_text(path, MAX_TEXT_BYTES).replace("−", "-").split("\n")
    lines = [_uncommented(line.strip(" "), actions) for line in lines]
    sample = re.sub(r'"[^"]*"', "", "\n".join([line for line in lines if line.strip()][-5:]))
    found = [
        mark for mark in ";|\t," if mark in re.sub(r"\t+(?=[,;\n]|$)|(?<=[,;])\t+", "", sample)
    ]
    reader = csv.reader(lines, delimiter=(found or " ")[0], skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            rows += [TextRow(reader.line_num, cells)] if cells else []
    except csv.Error as error:
        raise Error(f"{path}:{reader.line_num}: {error}.") from None
    margin = min((next(n for n, c in enumerate(row.cells) if c) for row in rows), default=0)
    return [TextRow(line, cells[margin:]) for line, cells in rows] if margin else rows


def _uncommented(line: str, actions: Actions) -> str:
    """A comment counts only if it names the actions, as a header by `numpy.savetxt` does."""
    if line[:2].rstrip() != "#":
        return line
    names = (rf"(?<![^\W_]){re.escape(name)}\b" for name in actions.names)
    return line[2:] if all(re.search(name, line, re.IGNORECASE) for name in names) else ""


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _parted(rows: list[TextRow], actions: Actions) -> tuple[list[str] | None, list[TextRow]]:
    """The header and the body. Titles come first, and are narrower than those."""
    header, width = None, len(rows[-1].cells)
    for n, (_, cells) in enumerate(rows):
        named = len(cells) == 1 and _find(cells[0], actions) is not None
        fractions = len(cells) == width and any((_number(cell) or 0) % 1 for cell in cells)
        if named or fractions or _NUMBERS.fullmatch(cells[0]) or len(header or ()) == width > 1:
            return header, rows[n:]
        header = cells
    return header, []


def _selected(header: list[str], actions: Actions) -> list[int] | None:
    """The columns to read, where the header names the state's and those that go with it."""
    names, named = [cell.casefold() for cell in header], _columns(header, actions)
    states = [n for n, name in enumerate(names) if name in ("state", "obs", "observation")]
    values = [n for n, name in enumerate(names) if name == "action" or named[n] is not None]
    one = len(values) == 1 and names[values[0]] == "action"
    every = len(values) == len(actions) and {named[n] for n in values} == {*range(len(actions))}
    return states + values if len(states) == 1 and (one or every) else None


def _find(cell: str, actions: Actions) -> int | None:
    """The index of an action, by its name in any case or by its value."""
    names = [name.casefold() for name in actions.names]
    if cell.casefold() in names:
        return names.index(cell.casefold())
    return None if (number := _number(cell)) is None else actions.find(number)


def _index_width(path: str, header: Any, body: list[TextRow], env: Any, actions: Actions) -> int:
    """How many columns name the state: none, one, or one for each of its parts."""
    width, parts = len(body[0].cells), len(sizes_of(getattr(env, "observation_space", None))) or 1
    fits = [n for n in dict.fromkeys((0, 1, parts)) if width - n in (1, len(actions))]
    if not fits:
        raise Error(
            f"{path}: the rows have {counted(width, 'value')}. Give {len(actions)} Q-values or "
            "one action in each, after the state if you like."
        )
    if header and fits[1:]:
        if None not in _columns(header[-len(actions) :], actions):
            fits = [n for n in fits if width - n == len(actions)]
        elif header[-1].casefold() in ("action", "policy") or not header[0]:
            fits = [n for n in fits if width - n == 1]
    counts = [n for n in fits if not n or _may_be_index([row.cells[:n] for row in body])]
    if counts[1:] or (counts == [0] and width > 1 and _counts_up(body)):
        raise Error(
            f"{path}: the first columns may be states or Q-values. Give {len(actions)} Q-values "
            f"under a header that names the actions ({shorten(','.join(actions.names))}), or one "
            "action under the header state,action."
        )
    return (counts or fits)[0]


def _may_be_index(keys: list[list[str]]) -> bool:
    texts = list(map(_state_text, keys))
    return all(re.fullmatch(r"[-\d, ()\[\]]+", t) for t in texts) and len(set(texts)) == len(keys)


def _state_text(cells: list[str]) -> str:
    """Whole numbers may be written as floats, as `numpy.savetxt` does."""
    numbers = [None if "(" in cell or "[" in cell else _number(cell) for cell in cells]
    parts = (
        c if x is None else f"{x:.0f}" if x % 1 == 0 else str(x) for c, x in zip(cells, numbers)
    )
    return ",".join(parts)


def _counts_up(body: list[TextRow]) -> bool:
    return len(body) > 3 and [_number(row.cells[0]) for row in body] == [*range(len(body))]


def _states(path: str, body: list[TextRow], index: int, states: Any, env: Any) -> list[Hashable]:
    if not index:
        if states is not None and len(states) != len(body):
            raise Error(f"{path}: there are {counted(len(body), 'row')} for {len(states)} states.")
        return list(states or range(len(body)))
    lines: dict[Hashable, int] = {}
    for line, cells in body:
        state = state_of(_state_text(cells[:index]), f"{path}:{line}", env)
        if lines.setdefault(state, line) != line:
            raise Error(f"{path}:{line}: the state {state} is on line {lines[state]} too.")
    return list(lines)


def _action(path: str, row: TextRow, actions: Actions) -> Any:
    if (index := _find(row.cells[-1], actions)) is None:
        shown = shorten(repr(row.cells[-1]))
        raise Error(f"{path}:{row.line}: {shown} is not an action. {actions.listing()}")
    return actions.values[index]


def _columns(header: list[str], actions: Actions) -> list[int | None]:
    """The action that each cell names, as in "left", "Q(left)" or "a0"."""
    cells = (re.sub(r"(?i)^(q|action|a(?=\d))[-_ (\[]*(?=\w)|[)\]]$", "", cell) for cell in header)
    return [
        _find(cell if _find(whole, actions) is None else whole, actions)
        for whole, cell in zip(header, cells)
    ]


def _order(path: str, header: list[str], actions: Actions) -> list[int]:
    """Each action's column. A header that names none of them leaves them in order."""
    named, every = _columns(header, actions), list(range(len(actions)))
    if set(named) == set(every):
        return [named.index(action) for action in every]
    numbered = [re.sub(r"^\D*", "", cell) for cell in header] == [str(n + 1) for n in every]
    if not numbered and any(action not in (None, column) for column, action in enumerate(named)):
        shown = shorten(", ".join(header))
        raise Error(f"{path}: the header {shown} doesn't name each action. {actions.listing()}")
    return every


def _numbers(path: str, rows: list[TextRow]) -> list[list[float]]:
    """A comma is the decimal mark, if any cell shows that it is no thousands separator."""
    commas = [(line, cell) for line, cells in rows for cell in cells if "," in cell]
    if commas and all(_GROUPED.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise Error(
            f"{path}:{line}: the comma in {cell} may mark decimals or thousands. Write decimals "
            "with a point, and thousands with no mark."
        )
    values = [list(map(_number, cells)) for _, cells in rows]
    for (line, cells), numbers in zip(rows, values):
        for cell, number in zip(cells, numbers):
            if number is None or math.isnan(number):
                raise Error(f"{path}:{line}: {shorten(repr(cell))} is not a Q-value.")
    return values  # type: ignore[return-value]
