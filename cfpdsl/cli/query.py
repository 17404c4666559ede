"""`cfpdsl query`, `cfpdsl verify` and `cfpdsl diff`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cfpdsl
from cfpdsl.cli import inputs
from cfpdsl.cli import options as o
from cfpdsl.cli.output import as_json, as_text, summary, titled, working
from cfpdsl.cli.setup import Setup, with_setup
from cfpdsl.errors import Error

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result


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
    with working():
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
            typer.echo(as_text(result))
        with working():
            diffs = {n: result[n].diff() for word in diff or () for n in _positions(result, word)}
            text = as_json(summary(result, diffs)) if json else as_text(*titled(diffs))
        if text:
            typer.echo(text if json else f"\n{text}")
    finally:  # a closed pipe must not cost the files
        with working():
            if save:
                result.save(save)
            if html:
                result.to_html(html)
    from cfpdsl.core.budget import INTERRUPTED

    if result.stopped == INTERRUPTED:
        raise typer.Exit(130)


@with_setup
def verify(setup: Setup, json: o.Json = False) -> None:
    """Say whether the policy, as it is, satisfies each preference.

    Exits with 0 if it does, with 1 if it breaks one or the input has an error, or with 2 for
    misuse.
    """
    with working():
        verdict = setup.ask(cfpdsl.verify, setup.preferences())
        text = as_json(verdict.to_dict()) if json else as_text(verdict)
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
    with working():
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
            text = as_json(only.to_dict()) if json else as_text(*shown)
        elif markdown:
            text = as_text(*titled(dict(zip(diffs, shown)), "## "))
        else:
            text = as_json(summary(result, diffs)) if json else as_text(result, *titled(diffs))
    typer.echo(text)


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
