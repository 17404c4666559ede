"""What the commands print and write: text, JSON, files, warnings and errors."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from cfpdsl.cli import inputs
from cfpdsl.cli import options as o
from cfpdsl.errors import Error, SpecError, printable
from cfpdsl.files import check_writable, json_text, same_file

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result
    from cfpdsl.core.guarantee import Stop

_OF_POLICIES = "probability", "reference_probability", "best_probability", "finishes"


@dataclass(frozen=True)
class Outputs:
    diff: o.Diffs = None
    json: o.Json = False
    html: o.Html = None
    save: o.Save = None

    def __post_init__(self) -> None:
        for word in self.diff or ():
            check_position(word, "--diff", "all")

    def check(self, *more: Path | None) -> None:
        """Refuse, before the work and once the inputs are read, a file that must not be written."""
        paths = [path for path in (self.save, self.html, *more) if path]
        for path, other in combinations(paths, 2):
            if same_file(path, other) and (path.is_file() or not path.exists()):
                raise Error(f"Two options name the file {other}. Give each its own.")
        for path in filter(None, (self.save, self.html)):
            check_writable(path)

    def report(self, result: "Result") -> None:
        """Print the result and write its files. A closed pipe or a full disk doesn't cost those."""
        try:
            if not self.json:
                with working():
                    text = as_text(result)
                typer.echo(text)
            with working():
                diffs = {n: result[n].diff() for w in self.diff or () for n in positions(result, w)}
                text = as_json(summary(result, diffs)) if self.json else as_text(*titled(diffs))
            if text:
                typer.echo(text if self.json else f"\n{text}")
        finally:
            with working():
                if self.save:
                    result.save(self.save)
                if self.html:
                    result.to_html(self.html)


def exit_if_interrupted(stop: "Stop | None") -> None:
    if stop and stop.reason == "interrupt":
        raise typer.Exit(130)


def check_position(word: str, hint: str, *also: str) -> None:
    if word not in ("last", *also) and not word.removeprefix("-").isdecimal():
        words = " or ".join(["last", *also])
        raise typer.BadParameter(f"give an answer's number, or {words}.", param_hint=hint)


def positions(result: "Result", word: str) -> list[int]:
    if word == "all":
        return [number for number, answer in enumerate(result) if answer is not result.reference]
    try:
        return [range(len(result))[-1 if word == "last" else int(word)]]
    except (IndexError, ValueError):
        there = f"they go from 0 to {len(result) - 1}" if result else "the result has none"
        raise Error(f"There is no answer {word}: {there}.") from None


@contextmanager
def working() -> Iterator[None]:
    """Keep standard output for the answer, and give warnings and errors as plain lines."""

    def show(message: object, *_: object, **__: object) -> None:
        plain = str(message).removeprefix("\x1b[33mWARN: ").removesuffix("\x1b[0m")  # Gymnasium's
        typer.echo(f"warning: {printable(plain)}", err=True)

    gc.freeze()  # the libraries so far, which no collection need search again, even at exit
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr), inputs.running("It failed"):
            warnings.showwarning = show
            yield
    except SpecError:
        raise
    except Error as error:
        raise Error("\n".join(map(printable, str(error).splitlines()))) from error


def as_text(*parts: object) -> str:
    return "\n\n".join(str(part).rstrip("\n") for part in parts)


def as_json(data: Any) -> str:
    return json_text(data)


def titled(diffs: dict[int, Any], mark: str = "") -> list[Any]:
    return [part for number, shown in diffs.items() for part in (f"{mark}Answer {number}", shown)]


def summary(result: "Result", diffs: dict[int, Any]) -> dict[str, Any]:
    names = "question", "random", "exact", "exact_up_to", "stopped", "horizon", "rule"
    return {
        "environment": result.problem.environment,
        "preferences": result.names,
        **{name: getattr(result, name) for name in names},
        "reference": _row(result.reference),
        "answers": [
            _row(answer) | ({"diff": diffs[number].to_dict()} if number in diffs else {})
            for number, answer in enumerate(result)
        ],
        "conflicts": [
            {name: getattr(conflict, name) for name in ("names", "cause", "text", "horizon")}
            for conflict in result.conflicts
        ],
        "notes": result.notes,
    }


def _row(answer: "Answer") -> dict[str, Any]:
    names, actions = (
        ("satisfied", "scores", "deviations", "proven", "steps"),
        answer.problem.actions,
    )
    row = {name: getattr(answer, name) for name in names} | {"return": answer.total_reward}
    if answer.problem.stochastic:  # the figures are means
        row |= {name: getattr(answer, name) for name in _OF_POLICIES}
        row |= {"intervals": answer.evaluation.bounds and answer.intervals}
        return row | {"rules": list(map(str, answer.rules)), "failing_seed": answer.failing_seed}
    return row | {
        "lower_bound": answer.lower_bound,
        "ends": answer.run.end,
        "actions": list(map(actions.key, answer.actions)),
        "action_names": list(map(actions.name, answer.actions)),
    }
