"""What `query`, `verify` and `diff` print: text, JSON, warnings and errors."""

from __future__ import annotations

import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import typer

from cfpdsl.cli import inputs
from cfpdsl.errors import Error, SpecError, printable

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

_OF_CHANCE = "probability", "reference_probability", "best_probability", "finishes", "intervals"
_IN_A_SHELL = {
    r"`goal=cfpdsl\.SURVIVE`": "`--survive`",
    r"`labels=\{.*?\}`": "`--labels FILE.py:NAME`",
    r"`state=lambda.*?`": "`--env FILE.py:env --state FILE.py:key`",
    r"`actions=(\[.*?\])`": r"`--actions '\1'`",
    r"`(goal|labels|state|actions|horizon|require|seed)=`": r"`--\1`",
    r"`(min|max)_(probability|deviations)=`": r"`--\1-\2`",
    r" Save it again afterwards, or pass recheck=False if .*?\.": "",  # the command saves it
    r"`goal=(?=')": "`--goal ",
    r"\bpass require=": "pass --require ",
    r"\bmin_probability=": "--min-probability ",
    r"\bmax_deviations=": "--max-deviations ",
    r"\bBudget\((states|steps|seconds)=(\d[\d_.e+]*)\)": r"--max-\1 \2",
}


def in_a_shell(text: str) -> str:
    """A message of the library's, with options in place of Python's arguments."""
    for pattern, option in _IN_A_SHELL.items():
        text = re.sub(pattern, option, text)
    return text


@contextmanager
def working() -> Iterator[None]:
    """Keep standard output for the answer, and give warnings and errors as plain lines."""

    def show(message: object, *_: object, **__: object) -> None:
        plain = re.sub(r"\x1b\[\d+m(WARN: )?", "", str(message))  # Gymnasium colours its own
        typer.echo(f"warning: {printable(in_a_shell(plain))}", err=True)

    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr), inputs.running("It failed"):
            warnings.showwarning = show
            yield
    except SpecError:
        raise
    except Error as error:
        lines = in_a_shell(str(error)).splitlines()
        raise Error("\n".join(map(printable, lines))) from error


def as_text(*parts: object) -> str:
    return in_a_shell("\n\n".join(str(part).rstrip("\n") for part in parts))


def as_json(data: Any) -> str:
    """Strict JSON: a number that is not finite becomes text."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=str))


def titled(diffs: dict[int, Any], mark: str = "") -> list[Any]:
    return [part for number, shown in diffs.items() for part in (f"{mark}Answer {number}", shown)]


def summary(result: Result, diffs: dict[int, Any]) -> dict[str, Any]:
    return {
        "environment": result.question.environment,
        "preferences": result.names,
        "random": result.random,
        "exact": result.exact,
        "exact_up_to": result.exact_up_to,
        "stopped": result.stopped,
        "horizon": result.horizon,
        "rule": result.rule,
        "reference": _row(result.reference, result.random),
        "answers": [
            _row(answer, result.random)
            | ({"diff": diffs[number].to_dict()} if number in diffs else {})
            for number, answer in enumerate(result)
        ],
        "conflicts": [vars(conflict) for conflict in result.conflicts],
        "notes": result.notes,
    }


def _row(answer: Answer, random: bool) -> dict[str, Any]:
    import numpy as np

    actions, moves = answer.question.actions, answer.run.moves
    row = {
        "satisfied": answer.satisfied,
        "scores": answer.scores,
        "deviations": answer.deviations,
        "proven": answer.proven,
        "steps": answer.steps,
        "return": np.asarray(answer.total_reward).tolist(),
    }
    if random:  # the figures are means
        return row | {name: getattr(answer, name) for name in _OF_CHANCE}
    return row | {
        "ends": answer.run.end,
        "actions": [actions.plain[move] for move in moves],
        "action_names": [actions.names[move] for move in moves],
    }
