"""An answer's policy: a mix of one or two tables, which their multipliers give again at need."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

from cfpdsl.core.policy import Policy
from cfpdsl.core.step import Step, Valuation
from cfpdsl.core.values import identity
from cfpdsl.learn.cmdp.lagrangian import Mixture
from cfpdsl.learn.cmdp.product import LabelledMdp, ProductMdp
from cfpdsl.model.table import UNKNOWN, Table


class MixedPolicy(Policy):
    """`solved` is the target that its tables attend to. `states` has the live model's keys."""

    def __init__(
        self,
        labelled: LabelledMdp,
        solved: int,
        mixture: Mixture,
        states: Table | None = None,
        product: ProductMdp | None = None,
    ) -> None:
        self.labelled, self.solved, self.mixture, self.states = labelled, solved, mixture, states
        self._components = tuple((s, _Component(self, v.multiplier)) for s, v in mixture)
        if product:
            self.product = product
            for _, component in self._components:
                component.table = product.solve(component.multiplier)[1]

    @property
    def components(self) -> tuple[tuple[float, Policy], ...]:
        return self._components

    @cached_property
    def product(self) -> ProductMdp:
        return ProductMdp(self.labelled, self.solved)

    # Where nothing draws a component, it stands for the likelier.

    stateful = True

    def remember(self, memory: Any, step: Step) -> Any:
        return self._components[0][1].remember(memory, step)

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        return self._components[0][1].act(memory, obs, agent)


class _Tracked(NamedTuple):
    state: int
    """The model's state, or UNKNOWN."""
    joint: int
    time: int
    reference_memory: Any
    caveat: str | None = None
    """Says so, if this is a guess."""


class _Component(Policy):
    """One table. Deployed, it tells the state and the letter from the model's transitions."""

    stateful = True

    def __init__(self, mixed: MixedPolicy, multiplier: float) -> None:
        self.mixed, self.multiplier = mixed, multiplier
        self._problem, self._mdp = mixed.labelled.problem, mixed.labelled.mdp
        self._nodes: dict[int, Any] = {}

    @cached_property
    def table(self) -> Any:
        return self.mixed.product.solve(self.multiplier)[1]

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        state, joint, time, _, caveat = memory
        product, values = self.mixed.product, self._problem.actions.values
        if joint not in self._nodes:
            self._nodes[joint] = product.nodes(self._problem.monitor.rows[joint])
        nodes, late = self._nodes[joint], time >= self.mixed.labelled.horizon
        node = nodes.item(state) if 0 <= state < len(nodes) else UNKNOWN
        index = UNKNOWN if state == UNKNOWN else self._mdp.policy.item(state)
        if 0 <= node < product.live and not late:
            index = (index + self.table.item(time * product.live + node)) % self._mdp.width
        action = agent.proposed if index == UNKNOWN else values[index]
        if caveat or (node == UNKNOWN and not late):
            agent.warn(caveat or "is outside its model, so it follows the reference")
        return action

    def remember(self, memory: Any, step: Step) -> Any:
        simulator, starts = self._problem.simulator, step.action is None
        last = _Tracked(UNKNOWN, 0, -1, None) if starts else memory
        inner = None
        if simulator and simulator.reference.stateful:
            inner = simulator.reference.remember(last.reference_memory, step)
        if step.valuation is not None and simulator and self.mixed.states:
            state, joint = self._keyed(step, inner), self._read(last, step.valuation, step)
            return tuple.__new__(_Tracked, (state, joint, last.time + 1, inner, None))
        guesses, caveat = self._guesses(last, step, inner), None
        if len(guesses) > 1:
            caveat = "can't tell what the last step did, and assumes the likeliest"
            caveat += ". Pass the reward too: agent(obs, reward)" * (step.reward is None)
        return _Tracked(*max(guesses, key=guesses.__getitem__), last.time + 1, inner, caveat)

    def _read(self, last: _Tracked, valuation: Valuation, step: Step, reward: Any = None) -> int:
        monitor, reward = self._problem.monitor, step.reward if reward is None else reward
        return monitor.step(last.joint, monitor.letter(valuation, step.action, reward))[0]

    def _keyed(self, step: Step, inner: Any) -> int:
        simulator, states = self._problem.simulator, self.mixed.states
        if simulator is None or states is None:
            return UNKNOWN
        state = states.index.get(simulator.full_key(step.obs, inner), UNKNOWN)
        return state if state < len(self._mdp.policy) else UNKNOWN

    def _guesses(self, last: _Tracked, step: Step, inner: Any) -> dict[tuple[int, int], float]:
        """The probability of each state and joint, given the observation and the reward."""
        mdp, simulator = self._mdp, self._problem.simulator
        states = mdp.by_observation.get(identity(step.obs), [])
        if simulator and simulator.state:
            states = [state for state in [self._keyed(step, inner)] if state != UNKNOWN]
        index = None if step.action is None else self._problem.actions.find(step.action)
        fits = []
        if last.state != UNKNOWN and index is not None:
            fits = [t for t in mdp.transitions(last.state, index) if mdp.next.item(t) in states]
        if step.reward is not None and fits:
            gaps = [abs(mdp.reward[t] - step.reward).max() for t in fits]
            fits = [t for t, gap in zip(fits, gaps) if not gap > min(gaps)]
        states = sorted({mdp.next.item(t) for t in fits}) or states
        if step.action is None and 0 in states:
            states = [0]
        # An environment's own key is asked last: it may read another object than the agent is in.
        state = self._keyed(step, inner) if len(states) > 1 else next(iter(states), UNKNOWN)
        state = state if state in states else UNKNOWN
        guesses: dict[tuple[int, int], float] = {}
        for t in [t for t in fits if mdp.next[t] == state] or fits:
            joint = self._read(last, mdp.valuations[mdp.valuation[t]], step, mdp.reward.item(t))
            node = mdp.next.item(t), joint
            guesses[node] = guesses.get(node, 0) + mdp.probability[t]
        if guesses:
            return guesses
        if state != UNKNOWN:
            valuation = mdp.valuations[mdp.state_valuation[state]]
        else:
            valuation = simulator.labeller.of_state(step.obs) if simulator else Valuation()
        return {(state, self._read(last, valuation, step)): 1.0}
