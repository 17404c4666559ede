"""Which environments have a ready profile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cfpdsl.envs import box2d, control, toy_text
from cfpdsl.envs.highway import highway
from cfpdsl.envs.minigrid import minigrid
from cfpdsl.sim.profile import Profile

_GYMNASIUM: dict[str, Callable[[Any], Profile]] = {
    "toy_text.blackjack.BlackjackEnv": toy_text.blackjack,
    "toy_text.cliffwalking.CliffWalkingEnv": toy_text.cliff_walking,
    "toy_text.frozen_lake.FrozenLakeEnv": toy_text.frozen_lake,
    "toy_text.taxi.TaxiEnv": toy_text.taxi,
    "classic_control.acrobot.AcrobotEnv": control.acrobot,
    "classic_control.cartpole.CartPoleEnv": control.cart_pole,
    "classic_control.continuous_mountain_car.Continuous_MountainCarEnv": control.mountain_car,
    "classic_control.mountain_car.MountainCarEnv": control.mountain_car,
    "classic_control.pendulum.PendulumEnv": control.pendulum,
    "box2d.bipedal_walker.BipedalWalker": box2d.bipedal_walker,
    "box2d.car_racing.CarRacing": box2d.car_racing,
    "box2d.lunar_lander.LunarLander": box2d.lunar_lander,
}


def ready(env: Any) -> Profile | None:
    """The labels, task, action names and state key of a well-known environment, else None.

    Only MiniGrid's subclasses have one, since any other may mean anything by its state.

    Args:
        env: An environment, with or without wrappers. The profile is that of `env.unwrapped`.
    """
    env = getattr(env, "unwrapped", env)
    names = [f"{kind.__module__}.{kind.__name__}" for kind in type(env).__mro__]
    if "minigrid.minigrid_env.MiniGridEnv" in names:
        return minigrid(env)
    if names[0].startswith("highway_env.envs."):
        return highway(env)
    library, _, name = names[0].partition(".envs.")
    if library == "gymnasium" and name in _GYMNASIUM:
        return replace(_GYMNASIUM[name](env), stock=True)
    return None
