"""What counts as an environment, and its layers of wrappers."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cfpdsl.core.values import brief
from cfpdsl.errors import Error, said

OLD_GYM = (
    "This environment follows the old `gym` API. Gymnasium's `reset(seed=...)` returns "
    "(obs, info), and its `step` five values. Make yours do so, pass one from "
    "`gymnasium.make(...)`, or wrap an old one in `shimmy.GymV21CompatibilityV0(env=env)`."
)
_RECORDERS = ("Monitor", "RecordEpisodeStatistics", "RecordVideo")
_PASSIVE = (*_RECORDERS, "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "WithPreferences")


def may_act(wrapper: Any) -> bool:
    """Whether a wrapper may do anything that the state of the layers inside it doesn't decide."""
    kind = type(wrapper)
    ours = kind.__module__.startswith(("gymnasium.", "stable_baselines3.", "cfpdsl."))
    return not (ours and kind.__name__ in _PASSIVE) or "step" in vars(wrapper)


def environment(env: Any) -> tuple[Any, Callable[[], Any] | None]:
    """The environment to drive, and the function that made it, if one was given."""
    make = env if callable(env) and (isinstance(env, type) or not hasattr(env, "step")) else None
    if make:
        try:
            env = make()
        except Exception as error:
            raise Error(f"Making the environment raised {said(error)}") from error
    _check(env)
    while type(env).__name__ in _RECORDERS and type(env).__module__.startswith(
        ("gymnasium", "stable_b")
    ):
        env = env.env  # exploring is no part of the user's record
    return env, make


def registering(make_env: Callable[[], Any]) -> Callable[[], Any]:
    """The same function, for a worker that is first to learn the ids that are registered here."""
    import cloudpickle
    from gymnasium import registry

    specs = {}
    for id, spec in registry.items():
        with suppress(Exception):  # one that can't be sent concerns only a batch that uses it
            specs[id] = cloudpickle.dumps(spec)

    def make() -> Any:
        import gymnasium

        for id in specs.keys() - gymnasium.registry.keys():
            with suppress(Exception):
                gymnasium.registry[id] = cloudpickle.loads(specs[id])
        return make_env()

    return make


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    layers = [env]
    while len(layers) < 100:
        inner = getattr(layers[-1], "__dict__", {}).get("env")  # which may be a map, or a name
        if not all(hasattr(inner, name) for name in ("reset", "step", "action_space")):
            break
        layers.append(inner)
    return layers


def _check(env: Any) -> None:
    if "num_envs" in dir(env):
        raise Error(
            "This is a vectorised environment. Pass a single one: `gymnasium.make(...)`, or "
            "`env.envs[0]`. If it was normalised, apply `env.normalize_obs` inside the policy."
        )
    if any(kind.__module__.partition(".")[0] == "gym" for kind in type(env).__mro__):
        raise Error(OLD_GYM)
    if isinstance(env, type) or not all(hasattr(env, a) for a in ("reset", "step", "action_space")):
        example = env if isinstance(env, str) else "Taxi-v4"
        raise Error(
            f"{brief(env)} is not an environment. Pass one, such as `gymnasium.make({example!r})`."
        )
    if getattr(env, "render_mode", None) == "human":
        raise Error(
            "This environment would draw every step that is explored. Make it without "
            "`render_mode='human'`."
        )
