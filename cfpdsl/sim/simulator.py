"""The user's environment, reference policy and labels, checked and brought to one form."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from cfpdsl.core.problem import Grid
from cfpdsl.core.step import Cell, Step, Valuation
from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import Error, said
from cfpdsl.sim.driver import Driver
from cfpdsl.sim.environments import may_act
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.policies import policy_of
from cfpdsl.sim.profile import Labels, Profile


class Simulator(Driver):
    """It drives the user's own object, never a copy. Use it inside `with simulator:`.

    Args:
        env: An environment, or a function that makes one.
        policy: The reference, in any form that `policy_of` takes.
        ready: Gives the ready profile of an environment, if it has one.
        labels, state, actions, deterministic: As `query` takes them.
    """

    def __init__(
        self,
        env: Any,
        policy: Any,
        *,
        ready: Callable[[Any], Profile | None] = lambda env: None,
        labels: Labels | None = None,
        state: Callable[[Any], Hashable] | None = None,
        actions: Any = None,
        deterministic: bool = False,
    ) -> None:
        if state is not None and not callable(state):
            raise Error("`state=` takes a function from an observation to a hashable value.")
        super().__init__(env, policy, ready, actions, deterministic)
        self.arguments = {"policy": policy, "ready": ready, "labels": labels, "state": state}
        self.arguments |= {"actions": actions, "deterministic": deterministic}
        """With `make_env`, all that it takes to build the same simulator in another process."""
        space = getattr(self.env, "observation_space", None)
        self.reference = policy_of(policy, self.actions, space, self.name, self.profile.may_follow)
        self.labeller = Labeller(labels, self.profile)
        self.masks.on |= self.reference.masked
        self.state = state
        own = state or self.profile.state_key
        self.key: Callable[[Any], Hashable] = _frozen(own) if own else freeze
        keyed = own is not None and self.profile.key_covers is None
        beside = [*filter(may_act, self.layers[:-1]), *([] if keyed else self.layers[-1:])]
        self.unkeyed = [] if state else beside
        """The layers that may hold state for which nobody has vouched that the key accounts."""
        self.own_key = not (state or beside)
        """Whether the key is the environment's own, and nothing beside it may hold state."""
        self.policy_drew = False
        """Whether the reference was seen to draw. No table of transitions vouches for that."""
        self._grid: tuple[int, Grid] | None = None  # the last one asked for, with its seed

    def consult(self, ask: Callable[..., Any], *arguments: Any) -> Any:
        """Ask the reference, and note whether it draws."""
        before = self.generators.position()
        action = ask(*arguments)
        self.policy_drew |= self.generators.position() != before
        return action

    # The state that the environment is in

    def label(self, step: Step, labeller: Labeller | None = None) -> Valuation:
        """Label the step just taken, or the reset. `labeller.only(atoms)` gives a quicker one."""
        try:
            valuation = step.valuation = (labeller or self.labeller).of_step(step)
        except Exception as error:
            raise self.failure("The labels", step.obs, error) from error
        for _, value in valuation.values:
            if value != value:
                self.labeller.check_numbers(valuation, self.time)
        return valuation

    def full_key(self, obs: Any, memory: Any) -> Hashable:
        """A state's key in a model, where the reference's memory is part of the state."""
        try:
            key = self.key(obs)
        except Exception as error:
            raise self.failure("The state key", obs, error) from error
        return (key, freeze(memory)) if self.reference.stateful else key

    def words(self, obs: Any) -> str:
        try:
            return str(self.profile.describe(obs)) if self.profile.describe else brief(obs)
        except Exception as error:
            raise Error(f"`describe` failed in state {brief(obs)}: {said(error)}") from error

    def cell(self, obs: Any) -> Cell:
        try:
            row, column = map(int, self.profile.locate(obs))  # type: ignore[misc]
        except Exception as error:
            raise self.failure("`locate`", obs, error) from error
        return row, column

    def grid(self, seed: int) -> Grid | None:
        """The environment's map at the start of an episode."""
        profile = self.profile
        if not (profile.grid_map and profile.locate):
            return None
        if self._grid is None or self._grid[0] != seed:
            self.restart(seed)
            walls = tuple(profile.grid_walls() if profile.grid_walls else ())
            legend = tuple((profile.grid_legend or {}).items())
            self._grid = seed, Grid(tuple(profile.grid_map()), walls, legend)
        return self._grid[1]

    def name(self, obs: Any) -> str:
        """For an error message."""
        return f"{brief(obs)} ({self.words(obs)})" if self.profile.describe else brief(obs)

    def failure(self, who: str, obs: Any, error: Exception) -> Error:
        return Error(f"{who} failed in state {self.name(obs)}: {said(error)}")


def _frozen(key_of: Callable[[Any], Any]) -> Callable[[Any], Hashable]:
    return lambda obs: key if type(key := key_of(obs)) is int else freeze(key)
