"""`cfpdsl query`, `cfpdsl repair`, `cfpdsl verify` and `cfpdsl diff`."""

import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cfpdsl
from cfpdsl.cli import options as o
from cfpdsl.cli.output import (
    Outputs,
    as_json,
    as_text,
    check_position,
    exit_if_interrupted,
    positions,
    summary,
    titled,
    working,
)
from cfpdsl.cli.setup import Demands, Limits, Setup, clash, with_groups
from cfpdsl.errors import Error
from cfpdsl.files import check_writable, keeping_inputs, write_atomic

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result


@with_groups
def query(
    setup: Setup,
    demands: Demands,
    limits: Limits,
    outputs: Outputs,
    seed: o.Seed = 0,
    state: o.State = None,
    max_deviations: o.MaxDeviations = None,
    hindsight: o.Hindsight = False,
    deterministic: o.Deterministic = False,
    sample: o.Sample = False,
    online: o.Online = False,
    jobs: o.Jobs = 1,
    model_file: o.ModelFile = None,
    recheck: o.Recheck = None,
) -> None:
    """Find the policies that satisfy the preferences with the fewest deviations, from one start.

    Exits with 0, with 1 for an error in the input, or with 2 for misuse.
    """
    others = {"--online": online, "--sample": sample, "--hindsight": hindsight, "--jobs": jobs != 1}
    clash("--model-file", model_file, dict(others))
    if recheck is not None and not model_file:
        raise typer.BadParameter("it needs --model-file.", param_hint="--recheck")
    with working():
        prefs = setup.preferences(optional=bool(demands.require))
        asked = demands.arguments(setup.dialect) | {"max_deviations": max_deviations}
        world = setup.world(state, workers=jobs != 1) | {"deterministic": deterministic}
        outputs.check(model_file)
        if model_file:
            model, explored = _model(model_file, world, seed, setup.horizon, limits, recheck)
            result = model.query(*prefs, **asked, min_probability=setup.min_probability)
        else:
            from cfpdsl import learn

            asked |= {"learner": learn.Online() if online else None}
            asked |= {"budget": limits.budget(cfpdsl.Budget())}
            asked |= {"model": False if sample else None, "hindsight": hindsight, "n_jobs": jobs}
            result = setup.ask(cfpdsl.query, prefs, world, **asked, seed=seed)
    outputs.report(result)
    if model_file and model.stopped:  # the result's own reason may come from the file
        exit_if_interrupted(model.stopped if explored else None)
    else:
        exit_if_interrupted(result.guarantee.stop)


@with_groups
def repair(
    setup: Setup,
    demands: Demands,
    limits: Limits,
    outputs: Outputs,
    seed: o.SearchSeed = 0,
    max_rules: o.MaxRules = None,
    patch: o.Patch = None,
    choose: o.Choose = None,
) -> None:
    """Find a few rules that make the policy satisfy the preferences from any start.

    Exits with 0, with 1 for an error in the input or if --patch has nothing to write, or with 2
    for misuse.
    """
    from cfpdsl.repairs import REPAIRING

    check_position(choose or "last", "--choose")
    if choose and not patch:
        raise typer.BadParameter("it needs --patch.", param_hint="--choose")
    with working():
        prefs = setup.preferences(optional=bool(demands.require))
        asked = demands.arguments(setup.dialect) | {"seed": seed, "max_rules": max_rules}
        world = setup.world()
        outputs.check(patch)
        if patch:
            check_writable(patch)
        result = setup.ask(cfpdsl.repair, prefs, world, **asked, budget=limits.budget(REPAIRING))
    try:
        outputs.report(result)
    finally:
        if patch:
            _write_patch(patch, result, choose)
    exit_if_interrupted(result.guarantee.stop)


def _write_patch(path: Path, result: "Result", choose: str | None) -> None:
    if choose:
        found = [result[number] for number in positions(result, choose)]
    else:
        found = result.satisfying(*range(len(result.names)))
    if not (found and found[0].rules):
        why = "that answer has no rules" if found else "no answer aims for every preference"
        typer.echo(f"error: {path} is not written: {why}. Pick one with --choose N.", err=True)
        exit_if_interrupted(result.guarantee.stop)
        raise typer.Exit(1)
    write_atomic(path, "".join(f"{rule}\n" for rule in found[0].rules))


@with_groups
def verify(
    setup: Setup,
    limits: Limits,
    seed: o.OneSeed = None,
    episodes: o.Episodes = None,
    state: o.State = None,
    sample: o.Sample = False,
    json: o.Json = False,
) -> None:
    """Say whether the policy, with any rules in the specs, satisfies each preference.

    Exits with 0 if it does, with 1 if it breaks one or the input has an error, or with 2 for
    misuse.
    """
    with working():
        asked = {"seed": seed, "episodes": episodes, "model": False if sample else None}
        prefs, budget = setup.preferences(), limits.budget(cfpdsl.Budget(None, None, None, None))
        verdict = setup.ask(cfpdsl.verify, prefs, setup.world(state), **asked, budget=budget)
        text = as_json(verdict.to_dict()) if json else as_text(verdict)
    typer.echo(text)
    exit_if_interrupted(verdict.reference.guarantee.stop)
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
    clash("--markdown", markdown, {"--json": json})
    check_position(answer or "all", "ANSWER", "all")
    check_position(other or "reference", "OTHER", "reference")
    with working():
        result = cfpdsl.load_result(file)
        base = result.reference
        if other not in (None, "reference"):
            base = result[positions(result, str(other))[0]]
        diffs = {n: result[n].diff(base) for n in positions(result, answer or "all")}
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
    atexit.register(gc.freeze)  # no user's code has run, so nothing waits for a last collection
    typer.echo(text)


def _model(
    path: Path, world: dict[str, Any], seed: int, horizon: Any, limits: Limits, recheck: bool | None
) -> tuple[Any, bool]:
    """The model in the file, and whether it had to be explored. Then it is written."""
    from cfpdsl.api import EXPLORING, simulator_of
    from cfpdsl.reload import reloaded

    explored = True
    if path.exists():
        with keeping_inputs():  # of all the inputs, this one alone may be written again
            model, explored = reloaded(path, simulator_of(**world), recheck=recheck)
        if model.seed != seed:
            raise Error(f"{path} was explored with --seed {model.seed}, not {seed}.")
    else:
        model = cfpdsl.explore(**world, horizon=horizon, seed=seed, budget=limits.budget(EXPLORING))
    if explored:
        model.save(path)
    model.horizon, model.budget = horizon, limits.budget(model.budget)
    return model, explored
