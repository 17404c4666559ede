"""The ready profile of highway-env's environments. It reads the road, not the observation.

It is not marked as stock, since `configure` changes an environment behind its id.
"""

from __future__ import annotations

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from itertools import accumulate, repeat
from typing import Any

from cfpdsl.core.ending import SURVIVE
from cfpdsl.core.values import identity
from cfpdsl.envs.variables import Variables, profile_with
from cfpdsl.sim.profile import Profile

# By the name of the module.
_TO_ARRIVE = {"intersection_env", "merge_env", "parking_env", "random_road_env"}
_TO_SURVIVE = {"exit_env", "highway_env", "lane_keeping_env", "racetrack_env", "roundabout_env"}
_TO_SURVIVE |= {"two_way_env", "u_turn_env"}
_UNTIMED = {"lane_keeping_env", "merge_env", "random_road_env", "two_way_env"}
_ALL_ON_THE_ROAD = {"highway_env", "merge_env", "roundabout_env", "two_way_env", "u_turn_env"}
_UNKEYED = {"road", "lane", "history"}  # `lane_index` names the lane, and the history is only drawn


def highway(env: Any) -> Profile | None:
    """The profile of an unwrapped environment, if it has one controlled vehicle."""
    kind = type(env).__module__.rpartition(".")[2]
    if kind not in _TO_ARRIVE | _TO_SURVIVE or env.config.get("controlled_vehicles", 1) != 1:
        return None

    def gap(_: Any) -> float:
        own = env.vehicle
        ahead = env.road.neighbour_vehicles(own)[0]
        if ahead is None:
            return float(env.PERCEPTION_DISTANCE)
        between = own.lane_distance_to(ahead) - (own.LENGTH + ahead.LENGTH) / 2
        return float(min(between, env.PERCEPTION_DISTANCE))

    def arrived(_: Any) -> bool:
        lost = env.config.get("offroad_terminal") and not env.vehicle.on_road
        return bool(env._is_terminated() and not (env.vehicle.crashed or lost))

    hidden: Variables = {
        "lane": (lambda _: int(env.vehicle.lane_index[2]), "the lane, from 0 at the left"),
        "speed": (lambda _: float(env.vehicle.speed), "the speed, in m/s"),
        "gap": (gap, f"the free road ahead in the lane, in m, up to {env.PERCEPTION_DISTANCE:g}"),
        "crashed": (lambda _: bool(env.vehicle.crashed), "the vehicle has collided"),
        "off_road": (lambda _: not env.vehicle.on_road, "the vehicle has left the road"),
    }
    if kind in _TO_ARRIVE:
        hidden = {**hidden, "goal": (arrived, "the vehicle has arrived, or parked")}
    if kind == "exit_env":  # it doesn't terminate at the exit
        why = "the time is up, and the vehicle has not taken the exit"
        hidden = {
            **hidden,
            "missed": (lambda _: env._is_truncated() and not env._is_success(), why),
        }
    names = getattr(env.action_type, "actions", None) or {}
    profile = replace(
        profile_with({}, hidden, "lane speed gap crashed off_road"),
        observe=lambda: None,  # nothing here reads it
        default_goal="goal" if kind in _TO_ARRIVE else SURVIVE,
        failure="missed" if kind == "exit_env" else None,
        time_limit=None if kind in _UNTIMED else _steps(env.config),
        action_names=tuple(names[i].lower() for i in range(len(names))) or None,
    )
    # A grayscale observation keeps earlier frames.
    if kind in _ALL_ON_THE_ROAD and env.config["observation"]["type"] != "GrayscaleObservation":
        return _with_state(env, profile)
    return profile


def _steps(config: Any) -> int | None:
    """The step at which the environment's own sum of floats reaches its duration."""
    if config["duration"] * config["policy_frequency"] > 1e6:
        return None
    times = accumulate(repeat(1 / config["policy_frequency"]))
    return next(step for step, time in enumerate(times, 1) if time >= config["duration"])


def _with_state(env: Any, profile: Profile) -> Profile:
    """The key and the snapshots, where the vehicles and obstacles are all that a step changes."""

    def state_key(_: Any) -> Hashable:
        return tuple(
            tuple([identity(value) for name, value in vars(thing).items() if name not in _UNKEYED])
            for thing in (*env.road.vehicles, *env.road.objects)
        )

    def copied(road: Any, controlled: Any) -> Any:
        """Steps change neither the network nor its lanes."""
        shared = road.network, *road.network.lanes_list()
        memo = {id(part): part for part in shared} | {id(road.np_random): env.np_random}
        return deepcopy((road, controlled), memo)

    def restore(snapshot: Any) -> None:
        env.road, env.controlled_vehicles = copied(*snapshot)
        env.time = env.steps = 0

    return replace(
        profile,
        state_key=state_key,
        snapshot=lambda: copied(env.road, env.controlled_vehicles),
        restore=restore,
        stepper=env,
    )
