"""The options that `cfpdsl query` and `cfpdsl verify` share, and what they name."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import typer

from cfpdsl.cli import inputs
from cfpdsl.cli import options as o


@dataclass(frozen=True)
class Setup:
    env: o.Env
    files: o.Files = None
    pref: o.Prefs = None
    env_arg: o.EnvArgs = None
    policy: o.Policy = None
    sb3: o.Sb3 = None
    labels: o.Labels = None
    state: o.State = None
    actions: o.Actions = None
    dialect: o.Syntax = None
    horizon: o.Horizon = None
    seed: o.Seed = 0
    min_probability: o.MinProbability = None
    sample: o.Sample = False

    def preferences(self, optional: bool = False) -> list[Any]:
        if not (self.files or self.pref or optional):
            text = "give a spec file, or a formula with --pref."
            raise typer.BadParameter(text, param_hint="SPEC")
        return inputs.preferences(self.files or (), self.pref or (), self.dialect)

    def world(self) -> dict[str, Any]:
        """The arguments that say what is asked about, as `load_model` takes them."""
        from cfpdsl.cli.labels import labels_from
        from cfpdsl.cli.policies import policy_from

        pairs = [argument.partition("=") for argument in self.env_arg or ()]
        for key, equals, _ in pairs:
            if not (equals and key.strip().isidentifier()):
                raise typer.BadParameter(f"write KEY=VALUE, not {key!r}.", param_hint="--env-arg")
        actions = self.actions and inputs.literal(self.actions)
        if not isinstance(actions, list | tuple | dict | None):
            raise typer.BadParameter("write a list, such as '[0, 1, 2]'.", param_hint="--actions")
        env = inputs.environment(self.env, [(key.strip(), text) for key, _, text in pairs])
        return {
            "env": env,
            "labels": labels_from(self.labels, env),
            "state": self.state and inputs.python_object(self.state, "--state"),
            "actions": actions,
            "policy": policy_from(self.policy, env, self.sb3, actions),
        }

    def ask(self, function: Callable[..., Any], prefs: list[Any], **more: Any) -> Any:
        """Call `cfpdsl.query` or `cfpdsl.verify`."""
        world = self.world()
        more |= {"min_probability": self.min_probability, "model": False if self.sample else None}
        first = world.pop("env"), world.pop("policy")
        return function(*first, *prefs, **world, **more, horizon=self.horizon, seed=self.seed)


def with_setup(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with an option for each field of `Setup` in place of its first parameter."""
    shared = inspect.signature(Setup).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(Setup(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return run
