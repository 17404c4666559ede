"""Saving and loading results, as versioned JSON. For models see `models` and `surveys`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.result import Result
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.store.document import Data, header, opened, read_json, write_document

KINDS = {"deterministic": ("Result", "Answer"), "chance": ("ChanceResult", "ChanceAnswer")}
"""Each kind of result, with the names of its classes.

The module `store.<kind>` has `result_data(result)` and `answer_data(answer)`, which give the keys
of a document but for its header, and `result_at(root)` and `answer_at(root)`, which read them.
"""


def save_result(result: Result, path: StrPath) -> None:
    write_document(path, to_data(result))


def load_result(path: StrPath) -> Result:
    """Read what `result.save` wrote. It needs no environment, and runs no code from the file."""
    result: Result = from_data(read_json(path), "result", str(path))
    return result


def to_data(saved: Result | Answer) -> Data:
    what, name = "result" if isinstance(saved, Result) else "answer", type(saved).__name__
    for kind, classes in KINDS.items():
        if name in classes:
            write = getattr(import_module(f"{__name__}.{kind}"), f"{what}_data")
            return {**header("result", kind), **write(saved)}
    raise Error(f"A {name} can't be saved.")


def from_data(data: Any, what: str = "result", file: str = "<data>") -> Any:
    root = opened(data, file, "result", KINDS)
    return getattr(import_module(f"{__name__}.{root['kind'].value}"), f"{what}_at")(root)


def reduced(saved: Result | Answer) -> tuple[Any, ...]:
    """For `__reduce__`: pickling gives what saving and loading gives."""
    return from_data, (to_data(saved), "result" if isinstance(saved, Result) else "answer")
