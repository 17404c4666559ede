"""Mazes whose true goal is known, under many styles of reward."""

from collections import deque

import gymnasium as gym

from cfpdsl import query

STEPS = (-1, 0), (0, 1), (1, 0), (0, -1)


class Maze(gym.Env):
    """S is the start, E the exit, P a pit, # a wall. Any lower-case letter is a label."""

    def __init__(self, *rows, pay=lambda maze, old, new: -1, slip=0.0):
        self.rows, self.pay, self.slip = rows, pay, slip
        self.cells = "".join(rows)
        self.observation_space = gym.spaces.Discrete(len(self.cells))
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.cells.index("S")
        return self.cell, {}

    def step(self, action):
        if self.slip and self.np_random.random() < self.slip:
            action = self.np_random.integers(4)
        old, self.cell = self.cell, self.neighbour(self.cell, action)
        return self.cell, self.pay(self, old, self.cell), self.cells[self.cell] in "EP", False, {}

    def neighbour(self, cell, action):
        row, column = map(sum, zip(divmod(cell, len(self.rows[0])), STEPS[action]))
        inside = 0 <= row < len(self.rows) and 0 <= column < len(self.rows[0])
        return (
            row * len(self.rows[0]) + column if inside and self.rows[row][column] != "#" else cell
        )

    def distances(self, kind):
        """The steps from each cell to the nearest of a kind, by no other ending."""
        found = {cell: 0 for cell, own in enumerate(self.cells) if own == kind}
        waiting = deque(found)
        while waiting:
            cell = waiting.popleft()
            for near in (self.neighbour(cell, action) for action in range(4)):
                if near not in found and self.cells[near] not in "EP":
                    found[near] = found[cell] + 1
                    waiting.append(near)
        return found

    def heading(self, kind):
        """A policy that takes a shortest path to a cell of this kind."""
        far = self.distances(kind)
        return [
            min(range(4), key=lambda action: far.get(self.neighbour(cell, action), 999))
            for cell in range(len(self.cells))
        ]

    @property
    def places(self):
        cells = self.cells
        return {c: lambda obs, c=c: cells[obs] == c for c in set(cells) if c.islower()}

    def ask(self, *prefs, policy=None, horizon=30, labels=(), **options):
        policy, labels = policy or self.heading("E"), self.places | dict(labels)
        return query(self, policy, *prefs, labels=labels, horizon=horizon, **options)


def paying(step, exit=None, pit=None):
    pays = {"E": step if exit is None else exit, "P": step if pit is None else pit}
    return lambda maze, old, new: pays.get(maze.cells[new], step)


def shaped(exit):
    """Pays for getting nearer to the exit as the crow flies, and no more for a pit."""

    def pay(maze, old, new):
        width, goal = len(maze.rows[0]), maze.cells.index("E")
        far = [abs(c // width - goal // width) + abs(c % width - goal % width) for c in (old, new)]
        return exit if new == goal else far[0] - far[1]

    return pay


def summary(result):
    return [(answer.satisfied, answer.deviations) for answer in result]
