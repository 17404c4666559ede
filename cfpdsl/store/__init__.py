"""Saving and loading results, as versioned JSON. For models see `models`."""

from __future__ import annotations

import json
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.result import Result
from cfpdsl.files import StrPath, read_json
from cfpdsl.store import schema
from cfpdsl.store.document import MAX_FILE_BYTES, Data, blaming, opened, sealed, write_document
from cfpdsl.store.results import result_data, result_of


def save_result(result: Result, path: StrPath) -> None:
    write_document(path, sealed("result", result_data(result)))


def load_result(path: StrPath) -> Result:
    """Read what `result.save` wrote. It needs no environment, and runs no code from the file.

    Args:
        path: The file, which this release or any earlier one saved.
    """
    result: Result = from_data(read_json(path, MAX_FILE_BYTES), "result", str(path))
    return result


def to_data(saved: Result | Answer) -> Data:
    data: Data = json.loads(sealed("result", result_data(saved)))
    return data


def from_data(data: Any, what: str = "result", file: str = "<data>") -> Any:
    """A result, or with "answer" its one answer. Pickles name this function."""
    saved = opened(data, file, "result", schema.SavedResult)
    with blaming(file):
        return result_of(saved) if what == "result" else result_of(saved)[0]


def reduced(saved: Result | Answer) -> tuple[Any, ...]:
    """For `__reduce__`: pickling gives what saving and loading gives."""
    if isinstance(saved, Result):
        return from_data, (to_data(saved), "result")
    return from_data, (to_data(saved), "answer"), {"alone": saved.alone, "row": saved.row}
