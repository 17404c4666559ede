import sys
from types import SimpleNamespace
from unittest.mock import Mock

import gymnasium as gym

from cfpdsl.sim.generators import Generators


def test_importing_torch_does_not_change_the_environments_draws(monkeypatch):
    def draw(torch):
        env = gym.make("Blackjack-v1").unwrapped
        monkeypatch.setitem(sys.modules, "torch", torch)
        generators = Generators([env], None)
        generators.find()
        generators.seed(0, 1)
        number = env.np_random.random()
        generators.put_back()
        return number

    generator = Mock(spec=["manual_seed", "get_state", "set_state"])
    assert draw(None) == draw(SimpleNamespace(default_generator=generator))
    generator.manual_seed.assert_called_once()
