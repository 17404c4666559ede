"""No result is exact while the state key may hide something, whatever that is called."""

import itertools

import numpy as np
import pytest
from mazes import Maze, paying, summary

from cfpdsl import Budget, Error, query
from cfpdsl.model.diagnostics import HiddenState

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")


class Vault(Maze):
    """The cell d lets through only when `opens()`. `note` is told of each cell."""

    def __init__(self, size):
        floor = ["k." * (size // 2)] * (size - 1)
        rows = ["S" + "." * (size - 2) + "E", *floor, *(c + "#" * (size - 1) for c in "dt")]
        super().__init__(*rows, pay=paying(-1, exit=10))
        self.policy = Maze(*rows).heading("E")

    def reset(self, **options):
        self.begin()
        return super().reset(**options)

    def step(self, action):
        if self.cells[self.neighbour(self.cell, action)] == "d" and not self.opens():
            action = 3
        done = super().step(action)
        self.note(self.cell)
        return done


def vault(size, begin, note, opens):
    kind = type("Vault", (Vault,), {"begin": begin, "note": note, "opens": opens})
    return kind(size)


def clock(name, wait):
    return (
        lambda env: setattr(env, name, 0),
        lambda env, cell: setattr(env, name, getattr(env, name) + 1),
        lambda env: getattr(env, name) >= wait,
    )


class Game:
    pass


class Won(Game):
    pass


def game(**fields):
    made = Game()
    vars(made).update(fields, table=TABLE)
    return made


TABLE = tuple(range(2_000))
HIDDEN = {
    "a clock named as a limit": (14, *clock("max_steps", 45)),
    "a clock named as a check": (6, *clock("checked_at", 20)),
    "a set with many values": (
        8,
        lambda env: setattr(env, "keys", set()),
        lambda env, cell: env.keys.update([cell] * (env.cells[cell] == "k")),
        lambda env: len(env.keys) > 11,
    ),
    "a large array": (
        6,
        lambda env: setattr(env, "dust", np.zeros(400_000)),
        lambda env, cell: env.dust.__setitem__(0, env.dust[0] or cell == 17),
        lambda env: env.dust[0],
    ),
    "an attribute that appears late": (
        6,
        lambda env: vars(env).pop("pass_", None),
        lambda env, cell: cell == 17 and setattr(env, "pass_", True),
        lambda env: hasattr(env, "pass_"),
    ),
    "an iterator": (
        6,
        lambda env: setattr(env, "tickets", itertools.count()),
        lambda env, cell: cell == 17 and repr(env.tickets) == "count(0)" and next(env.tickets),
        lambda env: repr(env.tickets) != "count(0)",
    ),
    "a field of a large object": (
        6,
        lambda env: setattr(env, "game", game(key=False)),
        lambda env, cell: cell == 17 and setattr(env.game, "key", True),
        lambda env: env.game.key,
    ),
    "a field that a large object gains": (
        6,
        lambda env: setattr(env, "game", game()),
        lambda env, cell: cell == 17 and setattr(env.game, "key", True),
        lambda env: hasattr(env.game, "key"),
    ),
    "the class of a large object": (
        6,
        lambda env: setattr(env, "game", game()),
        lambda env, cell: cell == 17 and setattr(env.game, "__class__", Won),
        lambda env: isinstance(env.game, Won),
    ),
    "an item deep inside": (
        6,
        lambda env: setattr(env, "bag", {"a": [{"b": [[{"key": False}]]}]}),
        lambda env, cell: cell == 17 and env.bag["a"][0]["b"][0][0].update(key=True),
        lambda env: env.bag["a"][0]["b"][0][0]["key"],
    ),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_what_varies_within_a_state_is_refused_or_left_in_doubt(kind):
    env = vault(*HIDDEN[kind])
    try:
        result = env.ask("F t", policy=env.policy, horizon=90, budget=Budget(steps=30_000))
    except HiddenState as error:
        assert "state=" in str(error)
    else:
        assert (result.exact, result.conflicts[0].cause) == (False, "budget")
        assert "state=" in result.stopped


def test_a_clock_that_nothing_reads_is_cleared_by_a_finished_exploration_or_by_the_user():
    small, large = (vault(size, *clock("t", 0)) for size in (4, 30))
    assert small.ask("F t", policy=small.policy, horizon=16).exact
    options = {"policy": large.policy, "horizon": 200}
    doubted = large.ask("F t", budget=Budget(steps=60_000), **options)
    vouched = large.ask("F t", state=lambda obs: obs, **options)
    assert (doubted.exact, vouched.exact, list(doubted)) == (False, True, list(vouched))
    assert [doubt.subjects for doubt in doubted.guarantee.doubts] == [("env.unwrapped.t",)]


def test_a_doubt_names_the_field_of_a_large_object_that_varies():
    env = vault(
        30,
        lambda env: setattr(env, "game", game(t=0)),
        lambda env, cell: setattr(env.game, "t", env.game.t + 1),
        lambda env: True,
    )
    result = env.ask("F t", policy=env.policy, horizon=200, budget=Budget(steps=60_000))
    assert [doubt.subjects for doubt in result.guarantee.doubts] == [("env.unwrapped.game.t",)]


def test_one_deviation_is_minimal_whatever_the_key_hides():
    env = vault(30, *clock("t", 0))
    result = env.ask("F k", policy=env.policy, horizon=200, budget=Budget(steps=40_000))
    assert (summary(result), result.exact) == ([((False,), 0), ((True,), 1)], True)


class Ledge(Maze):
    """Walking into the edge of the map is an error."""

    def mask(self):
        return np.array([self.neighbour(self.cell, a) != self.cell for a in range(4)], np.int8)

    def step(self, action):
        if not self.mask()[action]:
            raise ValueError("that is no legal action")
        return super().step(action)


class MaskedByMethod(Ledge):
    action_masks = Ledge.mask


class MaskedByInfo(Ledge):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.mask()}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.mask()}


@pytest.mark.parametrize("kind", [MaskedByMethod, MaskedByInfo])
def test_a_masked_action_is_never_taken(kind):
    rows, stays = ("a..", "S.E"), "F(obs = 3 & X(obs = 3))"
    assert summary(Maze(*rows).ask("F a", stays))[-1] == ((True, True), 2)
    result = kind(*rows).ask("F a", stays)
    assert (summary(result), result.exact) == ([((False, False), 0), ((True, False), 1)], True)


def test_an_error_that_no_mask_explains_is_reported():
    with pytest.raises(Error, match="no legal action"):
        query(Ledge("S.E"), lambda obs: 1, "F(obs = 1)", horizon=5)
