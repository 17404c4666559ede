"""The ready profiles of Gymnasium's Box2D environments.

A Box2D world keeps contacts and impulses out of Python's reach, so there is no snapshot and no key.
"""

from __future__ import annotations

from dataclasses import replace
from math import hypot
from typing import Any

import numpy as np

from cfpdsl.envs.variables import Variables, profile_with
from cfpdsl.sim.profile import Profile


def lunar_lander(env: Any) -> Profile:
    from gymnasium.envs.box2d.lunar_lander import FPS, LEG_DOWN, SCALE, VIEWPORT_H, VIEWPORT_W

    half_width, half_height = VIEWPORT_W / SCALE / 2, VIEWPORT_H / SCALE / 2

    def observe() -> Any:
        lander = env.lander
        (x, y), (vx, vy) = lander.position, lander.linearVelocity
        place = (x - half_width) / half_width, (y - env.helipad_y - LEG_DOWN / SCALE) / half_height
        motion = vx * half_width / FPS, vy * half_height / FPS
        turn = lander.angle, 20 * lander.angularVelocity / FPS
        legs = (leg.ground_contact for leg in env.legs)
        return np.array([*place, *motion, *turn, *legs], np.float32)

    def crashed(_: Any) -> bool:
        away = abs(env.lander.position.x - half_width) >= half_width
        return bool((env.game_over or away) and env.lander.awake)

    seen: Variables = {
        "x": (0, "the position, 0 over the pad, and -1 and 1 at the edges"),
        "y": (1, "the height over the pad, about 1.4 at the start"),
        "vx": (2, "the horizontal velocity"),
        "vy": (3, "the vertical velocity, negative downwards"),
        "angle": (4, "the tilt, in rad; positive to the left"),
        "spin": (5, "the angular velocity, in units of 2.5 rad/s"),
        "leg1": (lambda obs: bool(obs[6]), "the first leg touches the ground"),
        "leg2": (lambda obs: bool(obs[7]), "the second leg touches the ground"),
    }
    hidden: Variables = {
        "landed": (lambda _: not env.lander.awake, "it has come to rest, on the pad or off it"),
        "crashed": (crashed, "its body has hit the ground, or it has flown out of sight"),
    }
    return replace(
        profile_with(seen, hidden, "x y vx vy angle landed crashed"),
        observe=observe,
        default_goal="landed",
        may_follow=lambda _, obs: obs[6] in (0, 1) and obs[7] in (0, 1),  # the legs
        action_names=None if env.continuous else ("idle", "left", "main", "right"),
    )


def bipedal_walker(env: Any) -> Profile:
    from gymnasium.envs.box2d import bipedal_walker as source

    end = (source.TERRAIN_LENGTH - source.TERRAIN_GRASS) * source.TERRAIN_STEP

    def observe() -> Any:
        hull, scale = env.hull, 0.3 / source.SCALE / source.FPS
        vx, vy = hull.linearVelocity
        values = [hull.angle, 2 * hull.angularVelocity / source.FPS]
        values += [scale * vx * source.VIEWPORT_W, scale * vy * source.VIEWPORT_H]
        for hip, knee, lower in zip(env.joints[::2], env.joints[1::2], env.legs[1::2]):
            values += [hip.angle, hip.speed / source.SPEED_HIP]
            values += [knee.angle + 1, knee.speed / source.SPEED_KNEE, lower.ground_contact]
        return np.array(values + [ray.fraction for ray in env.lidar], np.float32)

    def renew() -> None:
        """`reset` reuses the world, with which a seed's episode differs from time to time."""
        env._destroy()
        env.world = type(env.world)()

    def fallen(_: Any) -> bool:
        return bool(env.game_over or env.hull.position.x < 0)

    seen: Variables = {
        "hull": (0, "the hull's tilt, in rad; positive backwards"),
        "spin": (1, "the hull's angular velocity, in units of 25 rad/s"),
        "vx": (2, "the forward velocity"),
        "vy": (3, "the vertical velocity"),
        "hip1": (4, "the first hip's angle, in rad"),
        "knee1": (6, "the first knee's angle plus 1, in rad"),
        "leg1": (lambda obs: bool(obs[8]), "the first leg touches the ground"),
        "hip2": (9, "the second hip's angle, in rad"),
        "knee2": (11, "the second knee's angle plus 1, in rad"),
        "leg2": (lambda obs: bool(obs[13]), "the second leg touches the ground"),
    }
    hidden: Variables = {
        "x": (lambda _: env.hull.position.x, f"the hull's position; the course ends at {end:.1f}"),
        "fallen": (fallen, "the hull has hit the ground, or gone off the left edge"),
        "goal": (lambda _: env.hull.position.x > end and not fallen(_), "past the course's end"),
    }
    return replace(
        profile_with(seen, hidden, "x vx vy hull fallen"),
        observe=observe,
        may_follow=lambda _, obs: obs[8] in (0, 1),
        renew=renew,
        default_goal="goal",
    )


def car_racing(env: Any) -> Profile:
    from gymnasium.envs.box2d.car_racing import PLAYFIELD

    def lapped(_: Any) -> bool:
        inside = max(map(abs, env.car.hull.position)) <= PLAYFIELD
        return bool(inside and (env.new_lap or env.tile_visited_count == len(env.track)))

    hidden: Variables = {
        "progress": (
            lambda _: env.tile_visited_count / len(env.track),
            "the share of the track's tiles that the car has touched",
        ),
        "speed": (lambda _: hypot(*env.car.hull.linearVelocity), "the speed; the road is 13 wide"),
        "off_road": (
            lambda _: not any(wheel.tiles for wheel in env.car.wheels),
            "no wheel is on the road",
        ),
        "goal": (lapped, "the lap is finished"),
    }
    return replace(
        profile_with({}, hidden, "progress speed off_road"),
        observe=lambda: env.state,
        default_goal="goal",
        action_names=None if env.continuous else ("idle", "right", "left", "gas", "brake"),
    )
