"""Every registered environment that can be made gets an answer or an `Error`, and nothing else."""

import itertools
from contextlib import suppress
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest

from cfpdsl import SURVIVE, Budget, Error, F, did, query, var, verify
from cfpdsl.envs import ready

pytestmark = pytest.mark.filterwarnings("ignore")
LIBRARIES = "gymnasium", "minigrid", "mo_gymnasium", "cfpdsl"
for library in LIBRARIES:
    with suppress(ImportError):
        import_module(library)
IDS = [
    name
    for name, spec in gym.registry.items()
    if str(spec.entry_point).partition(".")[0] in LIBRARIES
]
STEPS = 3


@pytest.mark.parametrize("name", IDS)
def test_verify_and_query(name):
    try:
        env = gym.make(name, disable_env_checker=True)
        env.reset(seed=0)
    except (ImportError, gym.error.DependencyNotInstalled):
        pytest.skip("it needs another package")
    if name.startswith("mo-highway"):  # for time: a step among 50 vehicles takes 0.3 s
        env.unwrapped.configure({"vehicles_count": 3})
    space = env.action_space
    if isinstance(space, gym.spaces.Discrete):
        own, pref = 0, F(did(1))
    else:
        own = np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
        pref = F(var("action")[0] > float(own[0]) + 0.1)
    checked = verify(env, lambda obs: own, pref, horizon=STEPS, episodes=2)
    assert not checked and str(checked)

    options = {"horizon": STEPS, "budget": Budget(steps=100, seconds=None)}
    if ready(env) is None:
        with suppress(Error):  # three steps seldom show the task
            assert str(query(env, lambda obs: own, pref, **options))
    else:  # the task is declared, so there is nothing to refuse
        assert str(query(env, lambda obs: own, pref, **options))
    try:
        result = query(env, lambda obs: own, pref, goal=SURVIVE, **options)
    except Error:
        assert ready(env) is None
    else:
        assert str(result) and not result.reference.satisfied[0]
        assert all(a.deviations > 0 or a.probability == 0 for a in result.satisfying(0))


def to_the_goal(env):
    """On LavaGapS5's seed 0: east to the gap, which is in the top row, and then south."""

    def policy(_):
        (x, y), facing = env.unwrapped.agent_pos, env.unwrapped.agent_dir
        gap = env.unwrapped.gap_pos[1]
        way = (1 if y < gap else 3) if x < 2 and y != gap else 0 if x < 3 else 1
        return 2 if facing == way else 1

    return policy


def play(env, actions, seed):
    env.reset(seed=seed)
    return [env.step(action) for action in actions]


@pytest.mark.parametrize("wrapper", ["PositionBonus", "ActionBonus", "NoDeath"])
def test_minigrids_goal_holds_under_its_reward_wrappers(wrapper):
    wrappers = pytest.importorskip("minigrid.wrappers")
    options = {"no_death_types": ("lava",)} if wrapper == "NoDeath" else {}
    env = getattr(wrappers, wrapper)(gym.make("MiniGrid-LavaGapS5-v0"), **options)
    result = query(env, to_the_goal(env), "F(lava)", "F(facing = west)", horizon=12)
    assert {answer.satisfied[0] for answer in result} == {False, wrapper == "NoDeath"}
    assert result.satisfying(1)
    for answer in result:
        assert play(env, answer.actions, 0)[-1][2]
        assert tuple(env.unwrapped.agent_pos) == (3, 3)


def test_a_mission_holds_under_a_bonus_for_every_step():
    wrappers = pytest.importorskip("minigrid.wrappers")
    plain = gym.make("MiniGrid-GoToDoor-5x5-v0")
    env = wrappers.PositionBonus(gym.make("MiniGrid-GoToDoor-5x5-v0"))
    fronts = []
    for asked in (plain, env):  # the reference gives up at once, which the bonus pays for
        result = query(asked, lambda obs: 6, "F(did(left))", horizon=8, seed=73)
        fronts.append([(answer.satisfied, answer.deviations) for answer in result])
        assert all(play(plain, answer.actions, 73)[-1][1] > 0 for answer in result)
    assert fronts[0] == fronts[1] != []


def test_a_highway_draws_nothing_and_its_key_is_whole():
    pytest.importorskip("highway_env")
    env, pref = (
        gym.make("highway-fast-v0", config={"vehicles_count": 4}),
        "F(lane = 0 & speed < 24)",
    )
    result = query(env, lambda obs: 1, pref, horizon=3, budget=Budget(seconds=None))
    fewest = []
    for actions in itertools.product((0, 1, 4), repeat=3):  # left, idle and slower
        infos = [step[-1] for step in play(env, actions, 0)]
        vehicle = env.unwrapped.vehicle
        if vehicle.lane_index[2] == 0 and infos[-1]["speed"] < 24 and not vehicle.crashed:
            fewest.append(sum(action != 1 for action in actions))
    assert result.exact and result.satisfying(0)[0].deviations == min(fewest)


def test_the_cliff_is_no_shortcut_under_clipped_rewards():
    policy = [(2 if s % 12 == 11 or s < 24 else 1) if s < 36 else 0 for s in range(48)]
    env = gym.wrappers.ClipReward(gym.make("CliffWalking-v1"), -1, 1)
    answer = query(env, policy, "F(col = 6 & F start)")[-1]
    assert (answer.satisfied, answer.deviations) == ((True,), 7)
    assert all(step[1] == -1 for step in play(gym.make("CliffWalking-v1"), answer.actions, 0))
