"""`cfpdsl labels`: what a preference can say about an environment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

from cfpdsl.cli import options as o
from cfpdsl.cli.output import as_json, working
from cfpdsl.cli.setup import environment_maker
from cfpdsl.errors import printable

if TYPE_CHECKING:
    from cfpdsl.sim.simulator import Simulator

_STEPS = 50  # at random, for the names and the kinds that the start doesn't show
_MOST_VALUES = 8


def labels(
    env: o.Env, env_arg: o.EnvArgs = None, labels: o.Labels = None, json: o.Json = False
) -> None:
    """List an environment's labels, variables, actions and task."""
    from cfpdsl.api import simulator_of
    from cfpdsl.cli.labels import labels_from

    with working():
        made = environment_maker(env, env_arg)()
        given = labels_from(labels, made)
        with simulator_of(made, lambda _: None, given, None, None) as simulator:
            found = _vocabulary(simulator)
    typer.echo(as_json(found) if json else "\n".join(map(printable, _lines(found))))


def _vocabulary(simulator: "Simulator") -> dict[str, Any]:
    from cfpdsl.core.step import FAILURE, GOAL

    profile, labeller, actions = simulator.profile, simulator.labeller, simulator.actions
    replaced = callable(labeller.given)
    texts, numbers = set(() if replaced else profile.propositions or ()), set[str]()
    texts -= {text for text in texts if text.partition("=")[0] in labeller.names}
    step = simulator.reset(0)
    start, infos = simulator.words(step.obs), set[Any]()
    simulator.env.action_space.seed(0)
    for time in range(_STEPS):
        valuation = simulator.label(step)
        texts |= {str(label) for label in valuation.labels - {GOAL, FAILURE}}
        numbers |= {name for name, _ in valuation.values}
        infos |= {key for key in step.info if isinstance(key, str)}
        if step.terminated or step.truncated:
            step = simulator.reset(time)
        elif step.mask:
            step = simulator.step(actions.values[simulator.masks.allowed(step.mask)[0]])
        else:
            step = simulator.step(simulator.env.action_space.sample())
    values: dict[str, list[str]] = {name: [] for name, _ in labeller.state_tests}
    for name, _, value in (text.partition("=") for text in sorted(texts | numbers)):
        values.setdefault(name, []).extend([value] if value else [])
    of_step = [name for name, _ in labeller.step_tests]
    values |= {name: values.pop(name, []) for name in of_step}
    meanings = {} if replaced else dict(profile.meanings or {})
    meanings |= dict.fromkeys(labeller.given, "") if isinstance(labeller.given, Mapping) else {}
    goal = profile.default_goal
    return {
        "environment": simulator.title,
        "labels": [
            {
                "name": name,
                "values": _kind(found, name in numbers, bool(profile.propositions)),
                "of": "step" if name in of_step else "state",
                "meaning": meanings.get(name, ""),
            }
            for name, found in values.items()
        ],
        "all_listed": not labeller.open,
        "note": profile.dropped,
        "info": sorted(infos),
        "actions": actions.names if actions else str(simulator.env.action_space),
        "goal": goal if isinstance(goal, str | None) else "SURVIVE",
        "failure": profile.failure,
        "time_limit": simulator.limit,
        "start": start,
    }


def _kind(values: Sequence[str], real: bool, whole: bool) -> str:
    """`whole` says that the values are all there are."""
    if real or not values:
        return "number" if real else "true or false"
    if all(value.lstrip("-").isdigit() for value in values):
        return f"{min(map(int, values))} to {max(map(int, values))}" if whole else "whole number"
    more = len(values) > _MOST_VALUES or not whole
    return ", ".join([*values[:_MOST_VALUES], *["..."] * more])


def _lines(found: dict[str, Any]) -> Iterator[str]:
    rows = [
        (row["name"], row["values"] + " (of a step)" * (row["of"] == "step"), row["meaning"])
        for row in found["labels"]
    ]
    if rows:
        rows.insert(0, ("label", "values", "meaning"))
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, tuple("-" * width for width in widths))  # type: ignore[arg-type]
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    else:
        yield f"{found['environment']} has no labels of its own. Define some with --labels."
    yield ""
    if not found["all_listed"]:
        yield f"A function gives the labels, so these are only those seen in {_STEPS} steps."
    if found["note"]:
        yield found["note"]
    infos = "".join(f', info["{key}"]' for key in found["info"][:_MOST_VALUES])
    yield f"With no label: obs, reward, action, did(...){infos}."
    actions = found["actions"]
    if not isinstance(actions, str):
        actions = ", ".join(actions[:20]) + ", ..." * (len(actions) > 20)
    yield f"Actions: {actions}."
    task = {
        None: "none is declared, so it is inferred; or pass --goal or --survive",
        "SURVIVE": "last to the horizon",
    }.get(found["goal"], f"terminate where {found['goal']} holds")
    yield f"Task: {task}" + (f", with no {found['failure']}." if found["failure"] else ".")
    if found["time_limit"]:
        yield f"Time limit: {found['time_limit']:,} steps."
    yield f"Start of seed 0: {found['start']}."
