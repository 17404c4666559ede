"""An environment that plays a table of transitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import gymnasium

from cfpdsl.errors import Error

PAPER_LIMIT = 30


@dataclass(frozen=True)
class BuiltInPolicy:
    """The reference policy of a built-in environment: `obs -> action`."""

    table: bytes = field(repr=False)

    def __call__(self, obs: int) -> int:
        return self.table[obs]


class TableEnv(gymnasium.Env[Any, Any]):
    """States are numbers. The reward, and whether the episode ends, go by the state arrived at."""

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    action_names: tuple[str, ...]
    default_goal = "goal"

    def __init__(
        self,
        successors: Sequence[int],
        endings: dict[int, float],
        start: int,
        max_steps: int | None,
        render_mode: str | None,
    ) -> None:
        """`successors` has an entry per state and action; `endings` pays each terminal state."""
        if max_steps is not None and (not isinstance(max_steps, Integral) or max_steps < 1):
            raise Error(f"max_steps is a number of steps, from 1 up, or None; not {max_steps!r}.")
        if render_mode not in (None, "ansi"):
            raise Error(f"The only render mode is 'ansi', which gives text; not {render_mode!r}.")
        self._actions = range(len(self.action_names))
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))
        self.observation_space = gymnasium.spaces.Discrete(len(successors) // len(self._actions))
        self.render_mode = render_mode
        self.time_limit = max_steps
        self._successors, self._endings = successors, endings
        self._state = self._start = start
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._start, 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        try:
            column = self._actions.index(action)
        except ValueError:
            legal = ", ".join(f"{i} ({name})" for i, name in enumerate(self.action_names))
            raise Error(f"{action!r} is not an action. The actions are {legal}.") from None
        state = self._state = self._successors[self._state * len(self._actions) + column]
        self._steps += 1
        if state in self._endings:
            return state, self._endings[state], True, False, {}
        return (
            state,
            -1.0,
            False,
            self.time_limit is not None and self._steps >= self.time_limit,
            {},
        )

    def observe(self) -> int:
        """The current observation."""
        return self._state

    def state_key(self, obs: int) -> int:
        """The observation is the whole state."""
        return obs

    def snapshot(self) -> int:
        """The state, without the clock."""
        return self._state

    def restore(self, snapshot: int) -> None:
        """Go to a saved state, with the step count at 0."""
        self._state, self._steps = snapshot, 0

    def grid_map(self) -> tuple[str, ...]:
        raise NotImplementedError

    def locate(self, obs: int) -> tuple[int, int]:
        raise NotImplementedError

    def describe(self, obs: int) -> str:
        """A state in a few words."""
        return "row {}, column {}".format(*self.locate(obs))

    def render(self) -> Any:
        """The map as text, with `@` for the agent, over a line that describes the state."""
        rows = list(self.grid_map())
        row, col = self.locate(self._state)
        rows[row] = f"{rows[row][:col]}@{rows[row][col + 1 :]}"
        return "\n".join([*rows, self.describe(self._state), ""])
