"""MiniGrid DoorKey-8x8: what if the agent had shut the door behind it, or put the key down?

Needs `pip install ".[minigrid]"`. The agent's view hides most of the state, so the ready
profile reads the real grid.
"""

import gymnasium as gym
import minigrid  # noqa: F401  (registers its environments)

from cfpdsl import query

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE = range(6)
AHEAD = [(1, 0), (0, 1), (-1, 0), (0, -1)]

env = gym.make("MiniGrid-DoorKey-8x8-v0")


def planner(obs):
    """Take a shortest way to the key, then to the door, then to the goal."""
    world = env.unwrapped
    locked = any(getattr(thing, "is_locked", False) for thing in world.grid.grid)
    wanted = "goal" if not locked else "door" if world.carrying else "key"
    queue = [(*map(int, world.agent_pos), world.agent_dir, None)]
    seen = set()
    for x, y, way, first in queue:
        if (x, y, way) in seen:
            continue
        seen.add((x, y, way))
        ahead = x + AHEAD[way][0], y + AHEAD[way][1]
        thing = world.grid.get(*ahead)
        if thing is None or thing.can_overlap():
            moves = [(*ahead, way, FORWARD)]
        elif thing.type == "door" and (wanted == "door" or not thing.is_locked):
            moves = [(*ahead, way, TOGGLE)]
        elif thing.type == "key":
            moves = [(*ahead, way, PICKUP)]
        else:
            moves = []
        if thing is not None and thing.type == wanted:
            return moves[0][-1] if first is None else first
        moves += [(x, y, (way - 1) % 4, LEFT), (x, y, (way + 1) % 4, RIGHT)]
        queue += [(*pose, action if first is None else first) for *pose, action in moves]
    return LEFT


result = query(env, planner, "F(goal & !door_open)", "F(goal & !has_key)", seed=0)

print(result)
print(result[-1].diff())
