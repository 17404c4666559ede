"""A patch as a policy: the first rule whose guard holds gives the action, or else the reference."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.letters import Reader, component
from cfpdsl.core.policy import FOLLOW, Policy
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Step, Valuation
from cfpdsl.core.values import identity, keep
from cfpdsl.errors import Error, listing, said
from cfpdsl.ops import PROPOSED, AsIf, Atom, Clamp, Do, Formula, Rule, variable_path
from cfpdsl.ops.formula import PAST
from cfpdsl.sim.introspection import parts
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.masks import Masks
from cfpdsl.sim.places import MASK, Place
from cfpdsl.sim.rollout import rollout

_Operator = Callable[[list[bool], Sequence[int], Sequence[bool], int], bool]
# Each takes the truth of the nodes now, its arguments' numbers, the truth before, and its own.
# Before the first step all is False, even the last entry.
_OPERATORS: dict[str, _Operator] = {
    "true": lambda now, args, was, own: True,
    "false": lambda now, args, was, own: False,
    "not": lambda now, args, was, own: not now[args[0]],
    "and": lambda now, args, was, own: all(map(now.__getitem__, args)),
    "or": lambda now, args, was, own: any(map(now.__getitem__, args)),
    "xor": lambda now, args, was, own: now[args[0]] != now[args[1]],
    "iff": lambda now, args, was, own: now[args[0]] == now[args[1]],
    "implies": lambda now, args, was, own: not now[args[0]] or now[args[1]],
    "previously": lambda now, args, was, own: was[args[0]],
    "once": lambda now, args, was, own: now[args[0]] or was[own],
    "historically": lambda now, args, was, own: now[args[0]] and (was[own] or not was[-1]),
    "since": lambda now, args, was, own: now[args[1]] or (now[args[0]] and was[own]),
}


class Unanswered(Error):
    """The reference failed on an observation that a rule made up."""


class Rules(tuple[Rule, ...]):
    """Rules in order. They print as the statements of a `.cfp` file."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


class _Memory(NamedTuple):
    truth: list[bool]
    """Of each node of the guards, but those that wait for the proposed action; and then True."""
    numbers: dict[str, float] | None
    mask: tuple[bool, ...] | None


class _Instance:
    """The environment object that labels read. It must move on whenever the observation does."""

    def __init__(self, problem: Problem, labels: list[str]) -> None:
        self._layers, self._labels = problem.live.layers, labels
        self._last: tuple[Hashable, Any] | None = None
        stale = list[bool]()

        def watch(step: Step, _: object) -> bool:
            stale.append(self._stale(step))
            return len(stale) > 5

        rollout(problem, FOLLOW, 0, watch=watch)
        self._visible = not any(stale)  # a state that is all in C tells nothing

    def _stale(self, step: Step) -> bool:
        last, now = self._last, (identity(step.obs), _contents(self._layers, 3))
        self._last = now
        return bool(last and step.action is not None and last[0] != now[0] and last[1] == now[1])

    def check(self, step: Step) -> None:
        if self._visible and self._stale(step):
            raise Error(
                f"The patch reads {listing(self._labels)} from the environment object that it was "
                "made with, and another is being played. Make an agent for each environment: "
                "`cfpdsl.patched(env, policy, answer.rules, labels=...)`."
            )


def _contents(holder: Any, depth: int) -> Any:
    """The values that an object holds, as far as they are quick to read."""
    if isinstance(holder, int | float | str | np.generic | np.ndarray):
        return identity(holder)
    held = islice(parts(holder).values(), 100 if depth else 0)
    return id(holder), [_contents(part, depth - 1) for part in held]


def names_of(atom: Atom) -> tuple[str, ...]:
    """The labels and variables that an atom reads."""
    return () if atom.kind == "did" else atom.names


def is_proposed(atom: Atom) -> bool:
    return any(variable_path(name)[0] == PROPOSED for name in names_of(atom))


def atoms_of(rules: Iterable[Rule]) -> list[Atom]:
    """The guards' atoms, and one on each term that a rule asks with."""
    atoms: list[Atom] = []
    for rule in rules:
        atoms += rule.guard.atoms
        for _, term in rule.effect.changes if isinstance(rule.effect, AsIf) else ():
            atoms += [Atom.comparison(term, ">", 0)] if term.variables else []
    return list(dict.fromkeys(atoms))


class Patch(Policy):
    """Rules over the reference.

    Args:
        rules: The rules, in order.
        actions: The environment's actions.
        places: Where variables are in the observation. Those are always read from it.
        needs: What it may need beyond the observation. It keeps those that its rules do need.
        labeller: Gives the other labels, where a step comes without them. A loaded patch has none.
        masks: Tells which actions a mask allows.
    """

    stateful = True
    remembering = False
    """Whether the reference is known to have a memory of its own."""
    _instance: _Instance | None = None

    def __init__(
        self,
        rules: Iterable[Rule],
        actions: Actions,
        places: Mapping[str, Place],
        needs: Iterable[str] = (),
        labeller: Labeller | None = None,
        masks: Masks | None = None,
    ) -> None:
        self._rules, self.actions, self._masks = Rules(rules), actions, masks
        atoms = atoms_of(self._rules)
        asked = [n for r in self._rules if isinstance(r.effect, AsIf) for n, _ in r.effect.changes]
        self.places: dict[str, Place] = {}
        self.labelled: list[str] = []
        """The names that only the labels give."""
        roots = {MASK}
        for name in dict.fromkeys([*(name for atom in atoms for name in names_of(atom)), *asked]):
            root, keys = variable_path(name)
            if name in places or root == "obs":
                self.places[name] = places.get(name, Place(keys))
            elif name in asked:
                raise Error(
                    f"`{name}` was not seen to equal an entry of the observation, so the agent "
                    "can't be asked as if it were different. Name the entry, as in `obs[0]`."
                )
            elif root not in (PROPOSED, "action"):
                roots |= {root, name} if root != "info" else {root}
                self.labelled += [name] * (root != "reward")
        self.needs = tuple(sorted(roots & {*needs, "reward", "info"}))
        self.masked = MASK in self.needs
        self._labeller = labeller and labeller.only(atoms)
        self._flags = [a.name for a in atoms if a.kind == "prop" and a.name in self.places]
        self._reader = Reader([atom for atom in atoms if not is_proposed(atom)], actions)
        self._numbers = Reader([atom for atom in atoms if atom.variables], actions)
        self._proposed = [n for n in self._numbers.variables if variable_path(n)[0] == PROPOSED]
        self._numeric = bool(asked or self._proposed)
        self.taken = [self._checked(rule.effect) for rule in self._rules]
        """For each rule that names an action, that action."""
        self._compile()

    @property
    def rules(self) -> Rules:
        return self._rules

    def deploy(self, problem: Problem) -> None:
        """Ready it for use outside the simulator. This may take a few steps."""
        simulator = problem.live
        self.remembering = simulator.reference.stateful and not simulator.reference.masked
        hidden = {*self.needs} - {MASK, "reward", "info", *dict(simulator.labeller.step_tests)}
        self._instance = _Instance(problem, sorted(hidden)) if hidden else None

    def with_rules(self, rules: Iterable[Rule]) -> Patch:
        """The patch of some of its rules."""
        return Patch(rules, self.actions, self.places, self.needs, self._labeller, self._masks)

    def _checked(self, effect: Do | Clamp | AsIf) -> Any:
        actions = self.actions
        if isinstance(effect, Clamp):
            if actions.bounds is None:
                raise Error(f"`{effect}` is for continuous actions. {actions.listing()}")
            if effect.index is not None and not 0 <= effect.index < np.size(actions.like):
                raise Error(f"`{effect}` names no part of an action. {actions.listing()}")
            part = slice(None) if effect.index is None else effect.index
            low, high = (np.ravel(bound)[part] for bound in actions.bounds)
            if np.any(effect.low > high) or np.any(effect.high < low):
                raise Error(f"`{effect}` leaves no action within the space's bounds.")
        return self.action(effect.action) if isinstance(effect, Do) else None

    def action(self, given: Any) -> Any:
        """An action that a rule names, as `env.step` takes it."""
        actions = self.actions
        if actions.bounds is None or actions.find(given) is not None:
            return actions.values[actions.index(given)]
        legal = actions.legal(given)
        if legal is None or np.any(legal < actions.bounds[0]) or np.any(legal > actions.bounds[1]):
            raise Error(f"{given!r} is not an action in the space's bounds. {actions.listing()}")
        return legal.astype(actions.like.dtype)

    def _compile(self) -> None:
        """Number the guards' nodes, and part them by whether they wait for the proposed action."""
        numbers: dict[Formula, int] = {}
        self._early: list[tuple[int, Any, Any]] = []
        self._late: list[tuple[int, Any, Any]] = []
        for node in (node for rule in self._rules for node in rule.guard.walk()):
            if node in numbers:
                continue
            own = numbers[node] = len(numbers)
            late = any(map(is_proposed, node.atoms))
            if late and node.op in PAST:
                raise Error(
                    f"`{node}` looks back at `{PROPOSED}`, which a patch doesn't remember. "
                    "`did(...)` is the action that was taken."
                )
            entry: tuple[int, Any, Any]
            if node.atom is None:
                entry = own, _OPERATORS[node.op], [numbers[arg] for arg in node.args]
            elif late and not node.atom.variables:
                entry = own, None, self.actions.key(self.action(node.atom.value))
            else:
                entry = own, None, node.atom if late else node.atom.label
            (self._late if late else self._early).append(entry)
        self._guards = [numbers[rule.guard] for rule in self._rules]
        self._before = [False] * (len(numbers) + 1)

    def remember(self, memory: Any, step: Step) -> Any:
        valuation = self._valuation(step)
        letter = self._reader.letter(valuation, step.action, step.reward)
        was = self._before if memory is None else memory.truth
        now = [*self._before[1:], True]
        for own, operator, args in self._early:
            now[own] = operator(now, args, was, own) if operator else args in letter
        numbers = None
        if self._numeric:
            numbers = self._numbers.numbers(valuation, step.action, step.reward)
        return _Memory(now, numbers, step.mask if self.masked else None)

    def _valuation(self, step: Step) -> Valuation:
        try:
            values = tuple([(name, place.read(step.obs)) for name, place in self.places.items()])
        except (LookupError, TypeError, ValueError) as error:
            raise Error(
                f"The patch can't read {listing(list(self.places))} from the observation: "
                f"{said(error)}"
            ) from error
        labels, others = step.valuation or self._label(step)
        if not self.labelled:
            labels, others = frozenset(), ()
        if self._flags:
            labels = labels.difference(self._flags)
            labels |= {name for name, value in values if value and name in self._flags}
        return Valuation(labels, others + values)

    def _label(self, step: Step) -> Valuation:
        """What the labels say of a step of a deployed agent."""
        given = {"reward": step.action is None or step.reward is not None}
        given |= {"info": step.action is None or bool(step.info), MASK: step.mask is not None}
        if missing := [name for name in self.needs if not given.get(name, True)]:
            raise Error(
                f"The patch needs {listing(missing)}. Call `agent(obs, reward, info, mask=...)`."
            )
        if (self.labelled and not self._labeller) or (self.masked and not self._masks):
            raise Error(
                f"The patch needs {listing(self.labelled or [MASK])}, and a loaded answer has no "
                "environment. Use `cfpdsl.patched(env, policy, answer.rules, labels=...)`."
            )
        if not (self.labelled and self._labeller):
            return Valuation()
        if self._instance:
            self._instance.check(step)
        try:
            # A step's labels include those of the declared task, which may read the reward.
            of_step = any(name in self.needs for name, _ in self._labeller.step_tests)
            if of_step or "info" in self.needs:
                return self._labeller.of_step(step)
            return self._labeller.of_state(step.obs)
        except Exception as error:
            raise Error(f"The patch's labels failed: {said(error)}") from error

    def fired(self, memory: Any, agent: Any) -> int | None:
        """The position of the rule that applies."""
        now = memory.truth
        if self._late:
            now, numbers = now.copy(), self._with_proposed(memory, agent)
            for own, operator, args in self._late:
                if operator:
                    now[own] = operator(now, args, now, own)
                elif isinstance(args, Atom):
                    now[own] = numbers.keys() >= {*args.variables} and args.holds(numbers)
                else:
                    now[own] = self.actions.key(agent.proposed) == args
        for position, guard in enumerate(self._guards):
            if now[guard]:
                return position
        return None

    def _with_proposed(self, memory: Any, agent: Any) -> Any:
        if not self._proposed:
            return memory.numbers
        given = {n: component(n, agent.proposed, variable_path(n)[1]) for n in self._proposed}
        return memory.numbers | given

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        position = self.fired(memory, agent)
        if position is None:
            return agent.proposed
        effect = self._rules[position].effect
        if isinstance(effect, Do):
            action = keep(self.taken[position])
        elif isinstance(effect, Clamp):
            action = np.array(agent.proposed, np.result_type(agent.proposed, self.actions.like))
            flat = action.reshape(-1)
            part = slice(None) if effect.index is None else slice(effect.index, effect.index + 1)
            flat[part] = np.minimum(np.maximum(flat[part], effect.low), effect.high)
        else:
            numbers = self._with_proposed(memory, agent)
            for name, term in effect.changes:
                if not numbers.keys() >= {*term.variables}:  # as a reward at reset
                    return agent.proposed
                obs = self.places[name].changed(obs, term.at(numbers))
            try:
                action = agent.ask(obs)
            except Error as error:
                raise Unanswered(f"In `{self._rules[position]}`: {error}") from error
        if memory.mask and self._masks and not self._masks.allows(memory.mask, action):
            return agent.proposed
        return action
