"""An answer for a random environment as a closed-loop policy, which sees only observations."""

from __future__ import annotations

from typing import Any, NamedTuple

from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import Error
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.pareto.policy import Agent
from cfpdsl.learn.pareto.product import Row
from cfpdsl.model.table import UNKNOWN
from cfpdsl.sim.labels import Letter


class Memory(NamedTuple):
    state: int
    """The model's state, or UNKNOWN."""
    row: Row
    time: int
    inner: Any
    """The reference's own memory."""


class ChancePilot:
    """One of a strategy's plans, with its memory declared."""

    def __init__(
        self, question: ChanceQuestion, strategy: Strategy, plan: int, reference: Any = None
    ) -> None:
        self._question, self._strategy, self._plan = question, strategy, plan
        self._mdp, self._world = question.arena.mdp, question.world
        self._reference = question.policy(reference)

    def remember(self, memory: Memory | None, action: Any, obs: Any) -> Memory:
        return self.observe(memory, action, obs)[0]

    def act(self, memory: Memory, obs: Any) -> Any:
        return self.decide(memory, obs)[0]

    def observe(
        self, memory: Memory | None, action: Any, obs: Any, reward: float | None = None
    ) -> tuple[Memory, str | None]:
        """The memory after a step, and a caveat if that is a guess."""
        mdp, read, reference = self._mdp, self._strategy.read, self._reference
        inner = None
        if reference and reference.remember:
            inner = reference.remember(memory and memory.inner, action, obs)
        states = self._states(obs, inner)
        if memory is None:
            state = 0 if 0 in states else self._which(states, obs, inner)
            return Memory(state, read(None, self._letter(state, obs), None, 0), 0, inner), None
        move = self._question.actions.find(action)
        fits = []
        if memory.state != UNKNOWN and move is not None:
            fits = [o for o in mdp.outcomes(memory.state, move) if mdp.next.item(o) in states]
        if reward is not None and fits:
            gaps = [abs(mdp.reward[o] - reward) for o in fits]
            fits = [o for o, gap in zip(fits, gaps) if not gap > min(gaps)]
        state = self._which(sorted({int(mdp.next[o]) for o in fits}) or states, obs, inner)
        fits = [o for o in fits if mdp.next[o] == state] or fits
        chances: dict[tuple[int, Row], float] = {}
        for o in fits:
            node = (
                int(mdp.next[o]),
                read(memory.row, mdp.letters[mdp.letter[o]], move, mdp.reward[o]),
            )
            chances[node] = chances.get(node, 0) + mdp.chance[o]
        if not chances:
            chances[state, read(memory.row, self._letter(state, obs), move, reward or 0)] = 1
        caveat = "can't tell what the last step did, and assumes the likeliest"
        if reward is None:
            caveat += ". Pass the reward too: agent(obs, reward)"
        after = Memory(*max(chances, key=chances.__getitem__), memory.time + 1, inner)
        return after, caveat if len(chances) > 1 else None

    def decide(self, memory: Memory, obs: Any) -> tuple[Any, str | None]:
        """The action, and a caveat if the answer has no plan for where the agent is."""
        actions = self._question.actions
        move = self._strategy.move(self._plan, memory.state, memory.row, memory.time)
        caveat = "is outside its model, so it follows the reference" if move == UNKNOWN else None
        if move < 0 and memory.state != UNKNOWN:
            move = self._mdp.policy[memory.state]
        if move < 0:
            if self._reference is None:
                raise Error(
                    f"The agent has never seen state {brief(obs)}, and a loaded answer has no "
                    "reference to fall back on. Pass it: `answer.start(reference=policy)`."
                )
            move = actions.move(self._reference(memory.inner, obs))
        return actions.values[move], caveat

    def _states(self, obs: Any, inner: Any) -> list[int]:
        """The states that may give this observation."""
        if self._world and self._world.state:
            return [state for state in [self._keyed(obs, inner)] if state != UNKNOWN]
        return self._mdp.by_observation.get(freeze(obs), [])

    def _which(self, states: list[int], obs: Any, inner: Any) -> int:
        # An environment's own key is asked last: it may read another object than the agent is in.
        if len(states) == 1:
            return states[0]
        keyed = self._keyed(obs, inner) if states else UNKNOWN
        return keyed if keyed in states else UNKNOWN

    def _keyed(self, obs: Any, inner: Any) -> int:
        world, table = self._world, self._question.table
        if world is None or table is None:
            return UNKNOWN
        key = world.full_key(obs, inner)
        state = table.index.get(key, UNKNOWN)
        return state if state < len(self._mdp) else UNKNOWN

    def _letter(self, state: int, obs: Any) -> Letter:
        if state != UNKNOWN:
            return self._mdp.letters[self._mdp.state_letter[state]]  # type: ignore[no-any-return]
        return self._world.labeller.of_state(obs) if self._world else frozenset()


class ChanceAgent(Agent):
    """A policy for one episode: call it with each observation, from the one at reset.

    Pass the last reward too where a label is about a step that the observation doesn't show.
    """

    _pilot: Any

    def __call__(self, obs: Any, reward: float | None = None) -> Any:
        self._memory, guessed = self._pilot.observe(self._memory, self._action, obs, reward)
        self._action, lost = self._pilot.decide(self._memory, obs)
        self._warn(obs, guessed or lost)
        return self._action
