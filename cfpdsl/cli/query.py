"""`cfpdsl query`, `cfpdsl verify` and `cfpdsl diff`."""

import json as jsonlib
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cfpdsl
from cfpdsl.cli import inputs
from cfpdsl.cli import options as o
from cfpdsl.cli.setup import Setup, with_setup
from cfpdsl.errors import Error, SpecError, printable

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

_OF_CHANCE = "probability", "reference_probability", "best_probability", "finishes", "intervals"


@with_setup
def query(
    setup: Setup,
    goal: o.Goal = None,
    survive: o.Survive = False,
    require: o.Require = None,
    max_deviations: o.MaxDeviations = None,
    max_states: o.MaxStates = None,
    max_steps: o.MaxSteps = None,
    max_seconds: o.MaxSeconds = None,
    max_memory: o.MaxMemory = None,
    online: o.Online = False,
    model_file: o.ModelFile = None,
    diff: o.Diffs = None,
    json: o.Json = False,
    html: o.Html = None,
    save: o.Save = None,
) -> None:
    """Find the policies that satisfy the preferences with the fewest deviations.

    Exits with 0, with 1 for an error in the input, or with 2 for misuse.
    """
    if goal and survive:
        raise typer.BadParameter("it can't go with --goal.", param_hint="--survive")
    if model_file and (online or setup.sample or setup.min_probability is not None):
        text = "it can't go with --online, --sample or --min-probability."
        raise typer.BadParameter(text, param_hint="--model-file")
    for word in diff or ():
        _check_position(word, "--diff", "all")
    spend = {"states": max_states, "steps": max_steps, "seconds": max_seconds}
    spend["memory"] = max_memory and max_memory * 1e9
    limits: dict[str, Any] = {name: x or None for name, x in spend.items() if x is not None}
    with _working():
        prefs = setup.preferences(optional=bool(require))
        asked: dict[str, Any] = {
            "goal": cfpdsl.SURVIVE if survive else goal and cfpdsl.parse(goal, setup.dialect),
            "require": inputs.preferences((), require or (), setup.dialect),
            "max_deviations": max_deviations,
        }
        if model_file:
            result = _model(model_file, setup, limits).query(*prefs, **asked)
        else:
            from cfpdsl import learn

            learner, budget = learn.Online() if online else None, cfpdsl.Budget(**limits)
            result = setup.ask(cfpdsl.query, prefs, **asked, learner=learner, budget=budget)
    try:
        if not json:
            typer.echo(_as_text(result))
        with _working():
            diffs = {n: result[n].diff() for word in diff or () for n in _positions(result, word)}
            text = _as_json(_summary(result, diffs)) if json else _as_text(*_titled(diffs))
        if text:
            typer.echo(text if json else f"\n{text}")
    finally:  # a closed pipe must not cost the files
        with _working():
            if save:
                result.save(save)
            if html:
                result.to_html(html)
    from cfpdsl.model.budget import INTERRUPTED

    if result.stopped == INTERRUPTED:
        raise typer.Exit(130)


@with_setup
def verify(setup: Setup, json: o.Json = False) -> None:
    """Say whether the policy, as it is, satisfies each preference.

    Exits with 0 if it does, with 1 if it breaks one or the input has an error, or with 2 for
    misuse.
    """
    with _working():
        verdict = setup.ask(cfpdsl.verify, setup.preferences())
        text = _as_json(verdict.to_dict()) if json else _as_text(verdict)
    typer.echo(text)
    if not verdict:
        raise typer.Exit(1)


def diff(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A saved result.")],
    answer: Annotated[
        str | None, typer.Argument(help="An answer's number, or last. By default, each in turn.")
    ] = None,
    other: Annotated[
        str | None, typer.Argument(help="The answer to compare with. By default, the reference.")
    ] = None,
    json: o.Json = False,
    markdown: o.Markdown = False,
    html: o.Html = None,
) -> None:
    """Show how the answers of a saved result differ. It needs no environment."""
    if json and markdown:
        raise typer.BadParameter("it can't go with --json.", param_hint="--markdown")
    _check_position(answer or "all", "ANSWER", "all")
    _check_position(other or "reference", "OTHER", "reference")
    with _working():
        result = cfpdsl.load_result(file)
        base = result.reference
        if other not in (None, "reference"):
            base = result[_positions(result, str(other))[0]]
        diffs = {n: result[n].diff(base) for n in _positions(result, answer or "all")}
        if html:
            result.to_html(html)
        shown = [d.to_markdown() if markdown else d for d in diffs.values()]
        if answer not in (None, "all"):
            (only,) = diffs.values()
            text = _as_json(only.to_dict()) if json else _as_text(*shown)
        elif markdown:
            text = _as_text(*_titled(dict(zip(diffs, shown)), "## "))
        else:
            text = _as_json(_summary(result, diffs)) if json else _as_text(result, *_titled(diffs))
    typer.echo(text)


@contextmanager
def _working() -> Iterator[None]:
    """Keep standard output for the answer, and give warnings and errors as plain lines."""

    def show(message: object, *_: object, **__: object) -> None:
        plain = re.sub(r"\x1b\[\d+m(WARN: )?", "", str(message))  # Gymnasium colours its own
        typer.echo(f"warning: {printable(o.in_a_shell(plain))}", err=True)

    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr), inputs.running("It failed"):
            warnings.showwarning = show
            yield
    except SpecError:
        raise
    except Error as error:
        lines = o.in_a_shell(str(error)).splitlines()
        raise Error("\n".join(map(printable, lines))) from error


def _model(path: Path, setup: Setup, limits: dict[str, Any]) -> Any:
    """The model in the file, which is written whenever it had to be explored."""
    from cfpdsl.api import EXPLORING, Model

    model: Any
    if path.exists():
        model = cfpdsl.load_model(path, **setup.world())
        if model.world.seed != setup.seed:
            raise Error(f"{path} was explored with --seed {model.world.seed}, not {setup.seed}.")
    else:
        more: dict[str, Any] = {"horizon": setup.horizon, "seed": setup.seed}
        model = cfpdsl.explore(**setup.world(), **more, budget=replace(EXPLORING, **limits))
    if not (path.exists() and isinstance(model, Model)) or model.probe.steps:
        model.save(path)
    model.horizon, model.budget = setup.horizon, replace(model.budget, **limits)
    return model


def _check_position(word: str, hint: str, also: str) -> None:
    if word not in ("last", also) and not word.removeprefix("-").isdecimal():
        raise typer.BadParameter(f"give an answer's number, last or {also}.", param_hint=hint)


def _positions(result: "Result", word: str) -> list[int]:
    if word == "all":
        return [number for number, answer in enumerate(result) if answer is not result.reference]
    try:
        return [range(len(result))[-1 if word == "last" else int(word)]]
    except (IndexError, ValueError):
        there = f"they go from 0 to {len(result) - 1}" if result else "the result has none"
        raise Error(f"There is no answer {word}: {there}.") from None


def _summary(result: "Result", diffs: dict[int, Any]) -> dict[str, Any]:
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


def _row(answer: "Answer", random: bool) -> dict[str, Any]:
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


def _titled(diffs: dict[int, Any], mark: str = "") -> list[Any]:
    return [part for number, shown in diffs.items() for part in (f"{mark}Answer {number}", shown)]


def _as_text(*parts: object) -> str:
    return o.in_a_shell("\n\n".join(str(part).rstrip("\n") for part in parts))


def _as_json(data: Any) -> str:
    """Strict JSON: a number that is not finite becomes text."""
    return jsonlib.dumps(jsonlib.loads(jsonlib.dumps(data), parse_constant=str))
