"""The groups of options that commands share, and what they name."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import typer

import cfpdsl
from cfpdsl.cli import inputs
from cfpdsl.cli import options as o
from cfpdsl.files import note_input


def clash(option: str, given: object, others: dict[str, object]) -> None:
    """Refuse an option together with any of these."""
    for other, also in others.items():
        if given and also:
            raise typer.BadParameter(f"it can't go with {other}.", param_hint=option)


def environment_maker(env: str, arguments: list[str] | None) -> Callable[[], Any]:
    """The function that makes what --env and --env-arg name."""
    pairs = [argument.partition("=") for argument in arguments or ()]
    for key, equals, _ in pairs:
        if not (equals and key.strip().isidentifier()):
            raise typer.BadParameter(f"write KEY=VALUE, not {key!r}.", param_hint="--env-arg")
    return functools.partial(inputs.environment, env, [(k.strip(), v) for k, _, v in pairs])


@dataclass(frozen=True)
class Setup:
    env: o.Env
    files: o.Files = None
    pref: o.Prefs = None
    env_arg: o.EnvArgs = None
    policy: o.Policy = None
    sb3: o.Sb3 = None
    vec_normalize: o.VecNormalize = None
    labels: o.Labels = None
    actions: o.Actions = None
    dialect: o.Syntax = None
    horizon: o.Horizon = None
    min_probability: o.MinProbability = None

    def preferences(self, optional: bool = False) -> list[Any]:
        if not (self.files or self.pref or optional):
            text = "give a spec file, or a formula with --pref."
            raise typer.BadParameter(text, param_hint="SPEC")
        return inputs.preferences(self.files or (), self.pref or (), self.dialect)

    def world(self, state: str | None = None, workers: bool = False) -> dict[str, Any]:
        """The arguments that say what is asked about. `workers` each make their own environment."""
        from cfpdsl.cli.labels import labels_from
        from cfpdsl.cli.policies import policy_from

        make = environment_maker(self.env, self.env_arg)
        actions = self.actions and inputs.literal(self.actions)
        if not isinstance(actions, list | tuple | dict | None):
            raise typer.BadParameter("write a list, such as '[0, 1, 2]'.", param_hint="--actions")
        if self.vec_normalize and not self.sb3:
            raise typer.BadParameter("it needs --sb3.", param_hint="--vec-normalize")
        env = make()
        world = {
            "env": make if workers and make() is not env else env,
            "policy": policy_from(self.policy, env, self.sb3, self.vec_normalize, actions),
            "labels": labels_from(self.labels, env),
            "actions": actions,
            "state": state and inputs.python_object(state, "--state"),
        }
        for file in inputs.python_files():
            note_input(file)
        return world

    def ask(self, function: Any, prefs: list[Any], world: dict[str, Any], **more: Any) -> Any:
        """Call `query`, `repair` or `verify`. An option that is None leaves the default."""
        more |= {"horizon": self.horizon, "min_probability": self.min_probability}
        env, policy = world.pop("env"), world.pop("policy")
        given = {name: value for name, value in (world | more).items() if value is not None}
        return function(env, policy, *prefs, **given)


@dataclass(frozen=True)
class Demands:
    goal: o.Goal = None
    survive: o.Survive = False
    require: o.Require = None

    def __post_init__(self) -> None:
        clash("--survive", self.survive, {"--goal": self.goal})

    def arguments(self, dialect: str | None) -> dict[str, Any]:
        goal = self.goal and cfpdsl.parse(self.goal, dialect)
        required = inputs.preferences((), self.require or (), dialect)
        return {"goal": cfpdsl.SURVIVE if self.survive else goal, "require": required}


@dataclass(frozen=True)
class Limits:
    max_states: o.MaxStates = None
    max_steps: o.MaxSteps = None
    max_seconds: o.MaxSeconds = None
    max_memory: o.MaxMemory = None

    def budget(self, default: Any) -> Any:
        """The default budget, with these limits."""
        given = {name.removeprefix("max_"): x for name, x in vars(self).items() if x is not None}
        limits = {name: x * 1e9 if name == "memory" else x for name, x in given.items()}
        changes: Any = {name: x or None for name, x in limits.items()}
        return replace(default, **changes)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with an option for each field in place of each parameter that is a dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if is_dataclass(p.annotation)}
    parts = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in parts[name]})
        command(**given)

    every = [p for name in own for p in parts.get(name, {name: own[name]}).values()]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    return run
