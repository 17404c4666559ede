"""Things that show at one place only, off every answer's run, and must still be noticed."""

import random

import gymnasium as gym
import numpy as np
import pytest
from tables import SnapshotEnv, TableEnv, ask, brute_front, rows

from cfpdsl import RETURN, SURVIVE, Budget, Error, over_starts, query, verify, why_not
from cfpdsl.model.diagnostics import HiddenState
from cfpdsl.spec import loads

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
VAULT = {"labels": {"vault": lambda obs: obs == 36}}


class Room(gym.Env):
    """A 6x6 grid with the exit at the top right. Action 4 at the door may lead to a vault."""

    observation_space, action_space = gym.spaces.Discrete(37), gym.spaces.Discrete(5)

    def __init__(self, door):
        self.door = door

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.last, self.gem, self.t = 0, None, False, 0
        return 0, {}

    def step(self, action):
        if self.at == 36:
            self.at = self.door
        elif action == 4:
            self.at = 36 if self.at == self.door and self.opens() else self.at
        else:
            row, column = divmod(self.at, 6)
            row, column = (
                row + (action == 2) - (action == 0),
                column + (action == 1) - (action == 3),
            )
            self.at = 6 * min(max(row, 0), 5) + min(max(column, 0), 5)
        self.last, self.gem = action, self.gem or self.at == self.door
        self.t += 1
        return self.at, self.pays() if self.at == 5 else 0, self.at == 5, False, {}

    def opens(self):
        return False

    def pays(self):
        return 1


def room(door, **methods):
    return gym.wrappers.TimeLimit(type("Room", (Room,), methods)(door), 24)


def heading(obs):
    return 0 if obs > 5 else 1


@pytest.mark.parametrize("door", [19, 28, 30])
@pytest.mark.parametrize(
    "opens", [lambda self: self.np_random.integers(2), lambda self: random.random() < 0.5]
)
def test_a_door_that_opens_by_chance(door, opens):
    random.seed(door)
    result = query(room(door, opens=opens), heading, "F vault", budget=Budget(steps=6000), **VAULT)
    assert result.random


@pytest.mark.parametrize("door", [19, 28, 30])
@pytest.mark.parametrize(
    "opens",
    [lambda self: self.last == 2, lambda self: self.t % 7 == 0, lambda self: self.t > 18],
    ids=["run-up", "periodic", "late"],
)
def test_a_door_that_opens_by_the_clock_or_the_last_action(door, opens):
    with pytest.raises(HiddenState, match="state="):
        query(room(door, opens=opens), heading, "F vault", **VAULT)


def test_hidden_state_that_changes_only_a_reward():
    env = room(30, pays=lambda self: 1 + 10 * self.gem)
    with pytest.raises(Error, match="has paid both 1 and 11"):
        query(env, heading, RETURN)
    assert (
        query(env, heading, RETURN, state=lambda obs: (obs, env.unwrapped.gem))[-1].total_reward
        == 11
    )


class Wet(gym.Wrapper):
    """Each seed wets another cell of a stock environment."""

    def reset(self, *, seed=None, options=None):
        self.wet = (4, 3)[seed % 2]
        return self.env.reset(seed=seed)


def test_a_ready_key_is_not_believed_under_a_wrapper_with_state():
    env = Wet(gym.make("FrozenLake-v1", is_slippery=False))
    policy = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
    survey = over_starts(env, policy, "G !wet", labels={"wet": lambda obs: obs == env.wet}, seeds=4)
    assert survey.shares[0].reference == 0.5


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_states_that_truncate_and_hidden_limits_against_brute_force(kind):
    rng = random.Random(0)
    for _ in range(150):
        size, limit = rng.randint(4, 9), rng.randint(3, 7)
        fence, pit = rng.sample(range(1, size), 2)
        case = {
            "start": 0,
            "horizon": limit,
            "terminal": [pit],
            "next": [[rng.randrange(size) for _ in range(2)] for _ in range(size)],
            "reward": [[1, 1]] * size,
            "labels": [["a"] * (rng.random() < 0.3) for _ in range(size)],
            "policy": [rng.randrange(2) for _ in range(size)],
        }

        class Fenced(kind):
            def step(self, action):
                obs, paid, terminated, truncated, info = super().step(action)
                return obs, paid, terminated, truncated or obs == self.case["fence"], info

            snapshot = getattr(kind, "snapshot", None)

        result = ask(
            case | {"fence": fence}, "F a", env=Fenced(case | {"fence": fence}, limit), goal=SURVIVE
        )
        truth = brute_front(
            case | {"terminal": [pit, fence]},
            lambda states, moves, _, pit=pit, limit=limit: (
                states[-1] != pit and len(moves) == limit
            ),
            lambda states, *_, case=case: (any(case["labels"][s] for s in states),),
        )
        assert [(a.deviations, a.steps, a.scores) for a in result] == truth


def test_a_track_that_truncates_at_its_end_has_no_time_limit():
    lanes = [[s + 1, 6 if s == 0 else s + 1] for s in range(14)] + [[14, 14]]
    case = {"start": 0, "terminal": [], "next": lanes, "reward": [[1, 1]] * 15, "horizon": None}
    case |= {"labels": [["far"] * (s == 14) for s in range(15)], "policy": [0] * 15}

    class Track(TableEnv):
        def step(self, action):
            obs, paid, terminated, _, info = super().step(action)
            return obs, paid, terminated, obs in (5, 14), info

    result = ask(case, "F far", env=Track(case))
    assert (rows(result), result.horizon) == ([([False], 0, 5), ([True], 1, 9)], None)


def test_a_q_table_keeps_its_columns_whatever_the_actions_to_try():
    table = np.eye(5)[[heading(obs) for obs in range(37)]]
    for actions in ([4, 3, 2, 1, 0], {"right": 1, "up": 0}):
        assert (
            verify(room(0), table, "G !vault", actions=actions, **VAULT).reference.actions
            == (1,) * 5
        )


@pytest.mark.parametrize(
    ("space", "pack", "unpack"),
    [
        (
            gym.spaces.Dict(move=gym.spaces.Discrete(5)),
            lambda m: {"move": m},
            lambda a: a.pop("move"),
        ),
        (gym.spaces.Tuple([gym.spaces.Discrete(5)] * 2), lambda m: (m, 0), lambda a: a[0]),
    ],
)
def test_dict_and_tuple_actions_even_if_changed_in_place(space, pack, unpack):
    env = gym.wrappers.TransformAction(room(0), unpack, space)
    result = query(
        env, lambda obs: pack(heading(obs)), "F low", labels={"low": lambda obs: obs == 6}
    )
    assert result[-1].actions[:2] == (pack(2), pack(0))


def test_labels_that_are_no_proposition_or_no_variable():
    with pytest.raises(Error, match="gives values"):
        query(room(0), heading, "G !hurt", labels={"hurt": lambda obs: obs == 30 or obs % 3})
    with pytest.raises(Error, match="one value at a time"):
        query(
            room(0), heading, "F(has = key & has = map)", labels=lambda obs: ["has=key", "has=map"]
        )


def test_verify_needs_an_end_and_no_key_and_checks_a_specs_goal():
    with pytest.raises(Error, match="horizon="):
        verify(Room(0), lambda obs: 0, "at_most(3, !vault)", **VAULT)
    env = room(0, opens=lambda self: self.t == 3)
    assert verify(env, lambda obs: 4, "G !vault", **VAULT).fails_at == (4,)
    spec = loads("goal: out\npref ok: G true")
    assert verify(room(0), heading, spec, labels={"out": lambda obs: obs == 5})
    assert not verify(room(0), lambda obs: 0, spec, labels={"out": lambda obs: obs == 5})


def test_why_not_takes_an_observation_in_any_container():
    env = gym.wrappers.TransformObservation(
        room(0), lambda obs: {"at": np.array(divmod(obs, 6), np.int32)}, None
    )
    answer = why_not(env, lambda obs: 0 if obs["at"][0] else 1, {"at": [0, 2]}, 2).answer
    assert answer.actions[:4] == (1, 1, 2, 0)


def test_logic_ends_the_search_in_an_endless_space():
    env = gym.make("Acrobot-v1", max_episode_steps=30)
    result = query(
        env, lambda obs: 0, "G !did(1)", "F did(1)", goal=SURVIVE, budget=Budget(states=5000)
    )
    assert ([a.deviations for a in result], result.exact) == ([0, 1], True)


def test_huge_bounds_are_no_bounds():
    assert query(room(0), heading, "F vault", max_deviations=10**10, horizon=10**12, **VAULT).exact
