"""Ready profiles agree with what the environments really do."""

import math
import random
import subprocess
import sys
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence

from cfpdsl import SURVIVE, parse
from cfpdsl.core.step import FAILURE, GOAL, Step
from cfpdsl.core.values import freeze
from cfpdsl.envs import ready
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.profile import profile_of

TAXI = "Taxi-v4"
TOYS = [TAXI, "CliffWalking-v1", "FrozenLake-v1", "FrozenLake8x8-v1"]
CONTROL = ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1", "Pendulum-v1"]
BOX2D = ["LunarLander-v3", "LunarLanderContinuous-v3", "BipedalWalker-v3"]
GRIDS = ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-LavaCrossingS9N1-v0", "MiniGrid-FourRooms-v0"]
TASKS = ["MiniGrid-ObstructedMaze-1Dlh-v0", "MiniGrid-MemoryS7-v0", "MiniGrid-GoToDoor-5x5-v0"]
TASKS += ["MiniGrid-Fetch-5x5-N2-v0", "MiniGrid-PutNear-6x6-N2-v1", "MiniGrid-RedBlueDoors-6x6-v0"]
TASKS += ["BabyAI-OpenRedBlueDoors-v0", "BabyAI-PutNextLocalS5N3-v0", "BabyAI-GoToSeqS5R2-v0"]
ROADS = ["highway-fast-v0", "merge-v1", "roundabout-v1", "two-way-v0", "u-turn-v1"]


def make(name, seed=0, wrap=lambda env: env, **options):
    if name.startswith(("MiniGrid", "BabyAI")):
        pytest.importorskip("minigrid")
    elif name.startswith(("Lunar", "Bipedal", "CarRacing")):
        pytest.importorskip("Box2D")
    elif name.islower():
        pytest.importorskip("highway_env")
    env = wrap(gym.make(name, **({"is_slippery": False} if "Lake" in name else options)))
    profile = profile_of(env, ready(env))
    env.action_space.seed(0)
    return env, profile, env.reset(seed=seed)[0]


def wander(env, steps, profile=None, policy=None, seeds=(0,)):
    """Steps, each given while the environment is in its state. One with no action is a reset."""
    advance, rng = (profile and profile.advance) or env.step, random.Random(0)
    obs = env.reset(seed=seeds[0])[0]
    for _ in range(steps):
        action = policy(obs) if policy else env.action_space.sample()
        obs, reward, terminated, truncated, info = advance(action)
        yield Step(obs, action, reward, terminated, info, truncated)
        if terminated or truncated:
            obs = env.reset(seed=rng.choice(seeds))[0]
            yield Step(obs)


def said(profile, step):
    """The labels and the numbers of a step, or of an observation."""
    return Labeller(None, profile).of_step(step if isinstance(step, Step) else Step(step))


def flat(env):
    return wrappers.FlattenObservation(env)


def images(env):
    return pytest.importorskip("minigrid.wrappers").ImgObsWrapper(env)


def rescaled(env):
    return wrappers.DtypeObservation(wrappers.RescaleAction(env, 0.0, 1.0), np.float64)


def unpaid(env):
    return wrappers.TransformReward(env, lambda reward: 1.0)


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        *((name, lambda env: env) for name in TOYS + CONTROL + GRIDS + TASKS + ROADS),
        *[(TAXI, flat), (GRIDS[0], images), ("Pendulum-v1", rescaled)],
    ],
)
def test_a_snapshot_continues_as_plain_stepping_does(name, wrap):
    env, profile, _ = make(name, wrap=wrap)
    steps = wander(env, 6 if name in ROADS else 200, seeds=range(9))
    trail = [(step, profile.snapshot(), said(profile, step)) for step in steps]
    pairs = [pair for pair in pairwise(trail) if pair[1][0].action is not None]
    random.Random(0).shuffle(pairs)
    env.reset(seed=10)
    for (_, snapshot, _), (step, _, labels) in pairs * 2:
        profile.restore(snapshot)
        obs, reward, terminated, truncated, info = profile.stepper.step(step.action)
        assert data_equivalence((obs, info), (step.obs, step.info), exact=True)
        assert (terminated, truncated) == (step.terminated, False)
        assert reward == step.reward or (profile.timed_rewards and reward > step.reward > 0)
        assert said(profile, Step(obs, step.action, reward, terminated, info)) == labels


@pytest.mark.parametrize("name", [*TASKS, "BabyAI-PutNextS5N2Carrying-v1"])
def test_branches_from_snapshots_leave_nothing_behind(name):
    (env, profile, obs), (twin, plain, _) = make(name), make(name)
    waiting, keys = [((), profile.snapshot())], {profile.state_key(obs)}
    edges = []
    for path, snapshot in waiting:
        for action in range(env.action_space.n if len(keys) < 40 else 0):
            twin.reset(seed=0)
            terminated = [twin.step(a)[2] for a in (*path, action)][-1]
            edges.append((snapshot, action, terminated, key := plain.state_key(None)))
            if not (terminated or key in keys):
                keys.add(key)
                profile.restore(snapshot)
                env.step(action)
                waiting.append(((*path, action), profile.snapshot()))
    for snapshot, action, terminated, key in random.Random(0).choices(edges, k=600):
        profile.restore(snapshot)
        assert (env.step(action)[2], profile.state_key(None)) == (terminated, key)


@pytest.mark.parametrize("name", TOYS + CONTROL + GRIDS + TASKS)
def test_the_state_key_fixes_what_happens_next(name):
    env, profile, obs = make(name)
    key, seen = profile.state_key(obs), {}
    for step in wander(env, 400, seeds=range(3)):
        valuation = said(profile, step.obs)
        assert profile.propositions is None or valuation.labels <= set(profile.propositions)
        assert profile.describe(step.obs)
        before, key = key, profile.state_key(step.obs)
        if step.action is not None:
            outcome = key, freeze(step.obs), step.terminated, valuation
            assert seen.setdefault((before, freeze(step.action)), outcome) == outcome
    assert len(seen) > 10


@pytest.mark.parametrize("name", [*TOYS, "Blackjack-v1", *CONTROL, *BOX2D])
def test_observed_variables_hold_in_another_instance_and_under_wrappers(name):
    env, profile, _ = make(name)
    _, other, _ = make(name, seed=5)
    wrapped = wrappers.TransformObservation(env, lambda obs: 0, None)
    hidden = profile_of(wrapped, ready(wrapped))
    assert hidden.observed is None

    def observed(valuation):
        labels = {label for label in valuation.labels if label.split("=")[0] in profile.observed}
        return labels, {k: v for k, v in valuation.values if k in profile.observed}

    for step in wander(env, 120):
        own = said(profile, step.obs)
        assert observed(said(other, step.obs)) == observed(own)
        for variable, index in profile.observed.items():
            assert index is None or own.numbers()[variable] == step.obs[index]
        assert said(hidden, 0) == own
        assert hidden.describe(0) == profile.describe(step.obs)


@pytest.mark.parametrize(
    "name", [*TOYS, "Blackjack-v1", *CONTROL, *BOX2D, "CarRacing-v3", GRIDS[0], ROADS[0]]
)
def test_every_ready_name_can_be_written_in_a_preference(name):
    _, profile, _ = make(name)
    for label in profile.meanings:
        assert [atom.label for atom in parse(f"G({label})").atoms] == [label]
    for action in profile.action_names or ():
        assert [atom.value for atom in parse(f"F(did({action}))").atoms] == [action]


def pump(obs):
    return 2 if obs[1] >= 0 else 0


@pytest.mark.parametrize("wrap", [lambda env: env, unpaid], ids=["plain", "unpaid"])
@pytest.mark.parametrize(
    ("name", "policy", "finishes", "steps"),
    [
        ("MountainCar-v0", pump, lambda reward: True, 400),
        ("MountainCarContinuous-v0", lambda o: np.float32([pump(o) - 1]), lambda r: r > 0, 400),
        ("MountainCarContinuous-v0", lambda o: np.float64([pump(o) - 1]), lambda r: r > 0, 400),
        ("Acrobot-v1", lambda obs: 2 * int(obs[5] > 0), lambda reward: reward == 0, 400),
        ("Blackjack-v1", None, lambda reward: reward > 0, 50),
        ("FrozenLake-v1", None, lambda reward: reward == 1, 2000),
        ("MiniGrid-GoToDoor-5x5-v0", None, lambda reward: reward > 0, 300),
        ("MiniGrid-Fetch-5x5-N2-v0", None, lambda reward: reward > 0, 500),
        ("MiniGrid-LavaGapS5-v0", None, lambda reward: reward > 0, 2000),
        ("BabyAI-GoToRedBallGrey-v0", None, lambda reward: reward > 0, 600),
        ("BipedalWalker-v3", lambda obs: np.zeros(4), lambda reward: reward > -100, 300),
    ],
)
def test_the_declared_goal_is_where_the_environment_pays_for_it(
    name, policy, finishes, steps, wrap
):
    env, profile, _ = make(name, wrap=wrap)
    twin, _, _ = make(name)
    both = (wander(e, steps, p, policy, range(50)) for e, p in [(env, profile), (twin, None)])
    verdicts = set()
    for step, own in zip(*both):
        at_goal = GOAL in said(profile, step).labels
        assert at_goal == (own.terminated and finishes(own.reward))
        verdicts |= {at_goal} if own.terminated else set()
    assert verdicts >= {"Walker" not in name}


@pytest.mark.parametrize("name", BOX2D[:2])
def test_a_lander_lands_or_crashes_as_its_last_reward_says(name):
    env, profile, _ = make(name)
    from gymnasium.envs.box2d.lunar_lander import heuristic

    paid = set()
    for policy in (None, lambda obs: heuristic(env, obs)):
        for step in wander(env, 500, policy=policy):
            ending = said(profile, step).labels & {"landed", "crashed", GOAL}
            expected = {100: {"landed", GOAL}, -100: {"crashed"}}
            assert ending == (expected[step.reward] if step.terminated else set())
            paid |= {step.reward} if step.terminated else set()
    assert paid == {100, -100}


def test_a_walker_past_the_end_has_finished():
    env, profile, _ = make("BipedalWalker-v3")
    for body in (env.unwrapped.hull, *env.unwrapped.legs):
        body.position = body.position.x + 84.5, body.position.y + 5
    step = Step(*env.step(np.zeros(4))[:1], np.zeros(4), 0.0, True)
    assert GOAL in said(profile, step).labels
    assert env.step(np.zeros(4))[2]


def test_a_racing_car_leaves_the_road_and_finishes_a_lap():
    env, profile, obs = make("CarRacing-v3", continuous=False)
    assert not said(profile, obs).labels
    for _ in range(10):
        obs = env.step(profile.action_names.index("gas"))[0]
    numbers = said(profile, obs).numbers()
    assert numbers["speed"] > 1 > numbers["progress"] > 0
    env.unwrapped.new_lap = True
    obs, reward, terminated, _, info = env.step(0)
    assert info["lap_finished"]
    assert GOAL in said(profile, Step(obs, 0, reward, terminated)).labels


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "MiniGrid-Playground-v0", ROADS[0]])
def test_tasks_of_survival(name):
    assert make(name)[1].default_goal is SURVIVE


@pytest.mark.parametrize("name", [*CONTROL, "BipedalWalker-v3"])
def test_normalised_observations_are_told_from_real_ones(name):
    env, profile, _ = make(name)
    real = np.array([step.obs for step in wander(env, 1200, seeds=range(50))])
    assert all(map(profile.may_follow, real, real[1:]))
    normal = ((real - real.mean(0)) / real.std(0)).astype(np.float32)
    passing = [
        profile.may_follow(a, b) and b in env.observation_space for a, b in zip(real, normal)
    ]
    assert np.mean(passing) < 0.01


def test_angles_agree_with_the_state():
    env, profile, obs = make("Pendulum-v1")
    env.unwrapped.state = np.array([2 * math.pi + 0.04, 0])
    obs = env.step(np.zeros(1))[0]
    assert profile.describe(obs) == "angle = 0.0415, w = 0.03"
    assert "upright" in said(profile, obs).labels
    env, profile, _ = make("Acrobot-v1")
    for step in wander(env, 200, policy=lambda obs: 2 * int(obs[5] > 0)):
        numbers = said(profile, step).numbers()
        state = [numbers[name] for name in ("angle1", "angle2", "w1", "w2")]
        assert state == pytest.approx(env.unwrapped.state, abs=1e-5)
        assert (numbers["height"] > 1) == step.terminated


def test_blackjack():
    env, profile, _ = make("Blackjack-v1")
    keys = set()
    for step in wander(env, 1500, seeds=range(500)):
        labels, hand = said(profile, step).labels, env.unwrapped.player
        assert ("bust" in labels) == (sum(hand) > 21)
        assert f"dealer={env.unwrapped.dealer[0]}" in labels
        assert ("won" in labels, "lost" in labels) == (step.reward == 1, step.reward == -1)
        keys.add((profile.state_key(step.obs), sorted(hand) == [1, 10]))
    assert len(dict(keys)) == len(keys)
    assert profile.describe((14, 6, 1)) == "player = 14, dealer = 6, usable_ace"


def test_the_highway_in_numbers():
    env, profile, _ = make("highway-fast-v0")
    ends = set()
    for policy in (profile.action_names.index("faster"), profile.action_names.index("slower")):
        for time, step in enumerate(wander(env, 30, policy=lambda obs, a=policy: a), 1):
            said_ = said(profile, step)
            own, *others = env.unwrapped.road.vehicles
            numbers, (x, y) = said_.numbers(), own.position
            assert (numbers["speed"], numbers["lane"]) == (step.info["speed"], round(y / 4))
            assert ("crashed" in said_.labels) == step.terminated
            near = [v.position[0] - x for v in others if abs(v.position[1] - 4 * round(y / 4)) <= 3]
            assert numbers["gap"] == pytest.approx(min([205, *(d for d in near if d >= 0)]) - 5)
            if step.terminated or step.truncated:
                ends.add(step.terminated or time)
                break
    assert ends == {True, profile.time_limit}


def test_a_road_with_an_end_and_one_with_an_exit():
    env, profile, _ = make("merge-v1")
    ends = set()
    for action in ("lane_left", "faster"):
        for step in wander(env, 25, policy=lambda obs, a=action: profile.action_names.index(a)):
            arrived = step.terminated and not step.info["crashed"]
            assert (GOAL in said(profile, step).labels) == arrived
            ends |= {arrived} if step.terminated else set()
    assert ends == {True, False}
    env, profile, _ = make("exit-v1", config={"duration": 2, "vehicles_count": 0})
    failed = [FAILURE in said(profile, step).labels for step in wander(env, 2)]
    assert failed == [False, True, False]


@pytest.mark.parametrize("name", TOYS)
def test_toy_text_labels_agree_with_the_transition_table(name):
    env, profile, _ = make(name)
    toy = env.unwrapped
    for state, actions in toy.P.items():
        if {"goal", "hole"} & profile.labels(state):
            continue
        row, col = profile.locate(state)
        for action, [(_, after, reward, terminated)] in actions.items():
            labels = profile.labels(after)
            assert terminated == bool({"goal", "hole"} & labels)
            assert "row={}".format(*profile.locate(after)) in labels
            way = profile.action_names[action]
            moved = profile.locate(after)[0] - row, profile.locate(after)[1] - col
            if moved != (0, 0) and reward > -100:
                ways = {(-1, 0): "up north", (1, 0): "down south", (0, -1): "left west"}
                assert way in ways.get(moved, "right east")
            if way == "east" and col < 4:
                assert (moved == (0, 0)) == (((row, col), (row, col + 1)) in profile.grid_walls())


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize("wrap", [lambda env: env, flat, unpaid], ids=["plain", "flat", "unpaid"])
def test_a_fall_from_the_stock_cliff_is_a_failure(wrap, slippery):
    env, profile, _ = make("CliffWalking-v1", wrap=wrap, is_slippery=slippery)
    twin, _, _ = make("CliffWalking-v1", is_slippery=slippery)
    falls = 0
    for step, own in zip(wander(env, 200, profile), wander(twin, 200)):
        labels = said(profile, step).labels
        assert ("cliff" in labels) == (FAILURE in labels) == (own.reward == -100)
        falls += own.reward == -100
    assert falls > 5
    assert "step" not in vars(env.unwrapped)


def test_taxi_in_words():
    env, profile, _ = make(TAXI)
    env.unwrapped.s = env.unwrapped.encode(2, 3, 0, 3)
    assert profile.describe(env.unwrapped.s) == "taxi at (2, 3), passenger at R, going to B"
    assert profile.grid_map() == ("r...g", ".....", "...S.", ".....", "y..b.")


def test_cart_pole_ends_where_its_labels_say():
    env, profile, _ = make("CartPole-v1")
    for step in wander(env, 200):
        assert step.terminated == bool({"fallen", "off_track"} & said(profile, step).labels)


def test_door_key_labels():
    env, profile, obs = make("MiniGrid-DoorKey-5x5-v0")
    assert profile.grid_map() == ("#####", "#.d.#", "#k#.#", "#S#G#", "#####")
    assert (profile.time_limit, profile.default_goal) == (250, "goal")
    seen = []
    for name in "right pickup forward forward right toggle forward forward".split():  # noqa: SIM905
        obs = env.step(profile.action_names.index(name))[0]
        seen.append({label for label in profile.labels(obs) if label[:3] not in "rowcolfac"})
    key, door = {"has_key", "carrying=key"}, {"door_open", "yellow_door_open"}
    assert seen[0] == {"room=0"}
    assert seen[1] == seen[4] == {"room=0"} | key
    assert seen[5:] == [{place} | key | door for place in ("room=0", "doorway", "room=1")]
    assert profile.describe(obs) == (
        "row 1, column 3 (room 1), facing east, with the yellow key, yellow door open"
    )


def test_no_two_states_of_door_key_read_alike():
    env, profile, obs = make("MiniGrid-DoorKey-5x5-v0")
    assert profile.describe(obs) == "row 3, column 1 (room 0), facing west, yellow door locked"
    keys, waiting = {profile.state_key(None)}, [profile.snapshot()]
    words = {profile.describe(None)}
    for snapshot in waiting:
        for action in range(6):
            profile.restore(snapshot)
            over = env.step(action)[2]
            if (key := profile.state_key(None)) not in keys:
                keys.add(key)
                words.add(profile.describe(None))
                waiting += [] if over else [profile.snapshot()]
    assert len(words) == len(keys) > 100
    assert "row 3, column 3 (goal), facing south, yellow door shut, yellow key at (1, 1)" in words


@pytest.mark.parametrize("seed", range(5))
def test_four_rooms_are_numbered_in_reading_order(seed):
    env, profile, _ = make("MiniGrid-FourRooms-v0", seed)
    for room, cell in enumerate([(1, 1), (17, 1), (1, 17), (17, 17)]):
        env.unwrapped.agent_pos = cell
        assert f"room={room}" in profile.labels(None)


def test_the_key_holds_what_a_babyai_mission_remembers():
    env, profile, _ = make("BabyAI-OpenRedBlueDoors-v0")
    before = profile.state_key(None)
    env.unwrapped.instrs.a_done = "success"
    assert profile.state_key(None) != before
    assert profile.default_goal == "success"


def test_the_key_tells_missions_apart_in_the_same_grid():
    env, profile, _ = make("MiniGrid-GoToDoor-5x5-v0")
    targets = {}
    for seed in (73, 237):
        env.reset(seed=seed)
        targets[profile.state_key(None)] = env.unwrapped.grid.encode().tobytes()
    assert (len(targets), len(set(targets.values()))) == (2, 1)


def test_moving_obstacles_are_described():
    env, profile, _ = make("MiniGrid-Dynamic-Obstacles-5x5-v0")
    for step in wander(env, 20):
        cells = sorted((int(y), int(x)) for x, y in (o.cur_pos for o in env.unwrapped.obstacles))
        assert profile.describe(step.obs).endswith(", ".join(f"obstacle at {c}" for c in cells))
        assert "o" not in "".join(profile.grid_map())
        assert said(profile, step.obs) == said(profile_of(images(env), ready(env)), 0)


def test_a_subclass_of_minigrid_is_not_vouched_for():
    class Shaped(type(make("MiniGrid-LavaGapS5-v0")[0].unwrapped)):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, reward + 0.01, *rest

    env = Shaped(5)
    profile, ends = profile_of(env, ready(env)), set()
    assert not (profile.stock or profile.snapshot) and "grid" in profile.key_covers
    env.action_space.seed(0)
    for step in wander(env, 2000, seeds=range(9)):
        labels = said(profile, step).labels
        assert (GOAL in labels) == ("goal" in labels)
        ends |= labels & {"goal", "lava"}
    assert ends == {"goal", "lava"}


def test_subclasses_of_gymnasium_environments_are_not_guessed_at():
    class Mine(type(gym.make("CartPole-v1").unwrapped)):
        pass

    assert ready(Mine()) is None
    assert ready(object()) is None


def test_minigrid_is_not_imported_for_others():
    code = (
        "import sys, gymnasium, cfpdsl.envs\n"
        "assert cfpdsl.envs.ready(gymnasium.make('CartPole-v1'))\n"
        "assert not {'minigrid', 'numba', 'sympy', 'lark'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
