"""The paper's two domains, ready profiles for well-known environments, a wrapper to retrain on.

Importing this package registers `cfpdsl/Cliffwalking-v0` and `cfpdsl/Restaurant-v0`.
"""

import gymnasium

from cfpdsl.envs.cliffwalking import MAPS, Cliffwalking
from cfpdsl.envs.known import ready
from cfpdsl.envs.restaurant import Restaurant
from cfpdsl.envs.wrapper import WithPreferences

__all__ = ["MAPS", "Cliffwalking", "Restaurant", "WithPreferences", "ready"]

gymnasium.register("cfpdsl/Cliffwalking-v0", "cfpdsl.envs:Cliffwalking")
gymnasium.register("cfpdsl/Restaurant-v0", "cfpdsl.envs:Restaurant")
