"""The ready profiles of Gymnasium's classic-control environments.

An observation rounds the state to 32 bits. So a label that says why an episode ends reads the
state, as `step` does.
"""

from __future__ import annotations

from dataclasses import replace
from math import atan2, cos, hypot, radians
from typing import Any

import numpy as np

from cfpdsl.core.ending import SURVIVE
from cfpdsl.envs.variables import Variables, profile_with
from cfpdsl.sim.profile import Profile

_ROUNDING = 1e-5


def _control(env: Any, seen: Variables, hidden: Variables, shown: str) -> Profile:
    """`step` replaces `env.state` and never writes into it, so a snapshot needs no copy."""

    def restore(snapshot: Any) -> None:
        env.state = snapshot

    return replace(
        profile_with(seen, hidden, shown),
        observe=lambda: np.array(env.state, np.float32),
        state_key=lambda _: tuple(map(float, env.state)),
        default_goal="goal" if "goal" in hidden else SURVIVE,
        snapshot=lambda: env.state,
        restore=restore,
        stepper=env,
    )


def cart_pole(env: Any) -> Profile:
    def restore(snapshot: Any) -> None:
        env.state, env.steps_beyond_terminated = snapshot

    def may_follow(before: Any, after: Any) -> bool:
        reach = env.tau * np.maximum(abs(before), abs(after))[1::2] + _ROUNDING
        return bool((abs(after - before)[::2] <= reach).all() or abs(after).max() <= 0.05)

    seen: Variables = {
        "x": (0, "the cart's position, in m"),
        "v": (1, "the cart's velocity, in m/s"),
        "angle": (2, "the pole's angle from upright, in rad; positive to the right"),
        "spin": (3, "the pole's angular velocity, in rad/s"),
        "left": (lambda obs: float(obs[0]) < -0.5, "x < -0.5"),
        "centre": (lambda obs: abs(float(obs[0])) <= 0.5, "abs(x) <= 0.5"),
        "right": (lambda obs: float(obs[0]) > 0.5, "x > 0.5"),
        "upright": (lambda obs: abs(float(obs[2])) <= radians(3), "the pole is within 3 degrees"),
    }
    hidden: Variables = {
        "fallen": (
            lambda _: abs(float(env.state[2])) > env.theta_threshold_radians,
            "the pole has tilted so far that the episode ends",
        ),
        "off_track": (
            lambda _: abs(float(env.state[0])) > env.x_threshold,
            "the cart has gone so far that the episode ends",
        ),
    }
    return replace(
        _control(env, seen, hidden, "x v angle spin fallen off_track"),
        action_names=("left", "right"),
        may_follow=may_follow,
        snapshot=lambda: (env.state, env.steps_beyond_terminated),
        restore=restore,
    )


def mountain_car(env: Any) -> Profile:
    def goal(_: Any) -> bool:
        x, v = env.state
        rounded = type(x) if type(x) is np.float32 else float  # as the continuous car's state is
        return bool(x >= rounded(env.goal_position) and v >= rounded(env.goal_velocity))

    def may_follow(before: Any, after: Any) -> bool:
        return bool(abs(after[0] - before[0]) <= env.max_speed + _ROUNDING or after[1] == 0)

    wall = env.min_position
    seen: Variables = {
        "x": (0, f"the position, from {wall} at the wall to {env.goal_position} at the flag"),
        "v": (1, f"the velocity, at most {env.max_speed} either way"),
        "wall": (lambda obs: bool(np.float32(obs[0]) <= np.float32(wall)), "at the left end"),
    }
    profile = _control(env, seen, {"goal": (goal, "at the flag")}, "x v")
    profile = replace(profile, may_follow=may_follow)
    if env.action_space.shape:  # the continuous car hands out its state as the observation
        return replace(profile, snapshot=lambda: env.state.copy())
    return replace(profile, action_names=("left", "coast", "right"))


def _on_circle(_: Any, obs: Any) -> bool:
    """Whether an observation starts with a cosine and a sine."""
    return abs(hypot(obs[0], obs[1]) - 1) <= _ROUNDING


def acrobot(env: Any) -> Profile:
    def angle1(obs: Any) -> float:
        return atan2(obs[1], obs[0])

    def angle2(obs: Any) -> float:
        return atan2(obs[3], obs[2])

    seen: Variables = {
        "angle1": (angle1, "the upper link's angle from hanging, from -pi to pi"),
        "angle2": (angle2, "the lower link's angle to the upper one, from -pi to pi"),
        "w1": (4, "the angular velocity of angle1, in rad/s"),
        "w2": (5, "the angular velocity of angle2, in rad/s"),
        "height": (
            lambda obs: -float(obs[0]) - cos(angle1(obs) + angle2(obs)),
            "the tip's height over the pivot, from -2 to 2",
        ),
        "cos1": (0, "the cosine of angle1"),
        "sin1": (1, "the sine of angle1"),
        "cos2": (2, "the cosine of angle2"),
        "sin2": (3, "the sine of angle2"),
    }
    hidden: Variables = {"goal": (lambda _: env._terminal(), "height > 1")}
    return replace(
        _control(env, seen, hidden, "angle1 angle2 w1 w2"),
        observe=env._get_ob,
        may_follow=_on_circle,
        action_names=("negative", "zero", "positive"),
    )


def pendulum(env: Any) -> Profile:
    def angle(obs: Any) -> float:
        return atan2(obs[1], obs[0])

    seen: Variables = {
        "angle": (angle, "the angle from upright, from -pi to pi"),
        "w": (2, "the angular velocity, in rad/s"),
        "cos": (0, "the cosine of the angle"),
        "sin": (1, "the sine of the angle"),
        "upright": (lambda obs: abs(angle(obs)) <= 0.2, "abs(angle) <= 0.2"),
    }
    return replace(_control(env, seen, {}, "angle w"), observe=env._get_obs, may_follow=_on_circle)
