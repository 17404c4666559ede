"""`query` and `explore`: the pipeline from preferences to answers."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.question import Question, grid_of
from cfpdsl.answers.result import Result, warned
from cfpdsl.core.budget import INTERRUPTED, Budget, Meter
from cfpdsl.core.episode import Run
from cfpdsl.core.task import Request, Task, request
from cfpdsl.envs import ready
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.learn.pareto.front import Front, Learner
from cfpdsl.learn.pareto.solver import Exact, Known, look_beyond
from cfpdsl.model.checks import UNCLEARED, audit
from cfpdsl.model.diagnostics import RandomEnvironment
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.recorder import Probe
from cfpdsl.model.replay import Replayer
from cfpdsl.model.rewards import check_rewards
from cfpdsl.model.signs import least_probability, unless_random
from cfpdsl.model.table import FAR
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import World

if TYPE_CHECKING:
    from cfpdsl.chance import ChanceModel

EXPLORING = Budget(states=5_000_000, seconds=None)
"""The default budget of `explore`."""


def query(
    env: Any,
    policy: Any,
    *prefs: Any,
    labels: Labels | None = None,
    goal: Any = None,
    require: Any = (),
    horizon: int | None = None,
    seed: int = 0,
    state: Callable[[Any], Hashable] | None = None,
    max_deviations: int | None = None,
    learner: Learner | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    min_probability: float | None = None,
    model: Any = None,
) -> Result:
    """The policies that satisfy each achievable subset of `prefs` with the fewest deviations.

    In a random environment an answer has the fewest expected deviations for a probability of at
    least `min_probability`: by default, within 0.01 of the best. `model` gives the transitions in
    the form of `env.unwrapped.P`, or is False to estimate them from samples.
    """
    least = least_probability(min_probability)
    asked = request(prefs, require, goal, horizon, max_deviations)
    world = world_of(env, policy, labels, state, actions, seed)
    if isinstance(learner, type) or not (learner is None or hasattr(learner, "learn")):
        raise Error("`learner=` takes a learner from `cfpdsl.learn`, such as `Online()`.")
    known = Model(world, budget)
    result = unless_random(world, lambda: known.answer(asked, learner or Exact()), model)
    if result is not None:
        return warned(result)
    if not isinstance(learner, Exact | None):
        raise RandomEnvironment(
            "The environment is random, and only the default learner solves that."
        )
    return warned(known.random(model).answer(asked, least))


def explore(
    env: Any,
    policy: Any,
    *,
    labels: Labels | None = None,
    horizon: int | None = None,
    seed: int = 0,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    model: Any = None,
) -> Model | ChanceModel:
    """Learn the whole reachable model once, to ask it many questions."""
    world = world_of(env, policy, labels, state, actions, seed)
    known, asked = Model(world, budget or EXPLORING), request((), horizon=horizon)
    learnt = unless_random(world, lambda: known.learn(asked), model)
    return learnt or known.random(model).learn(asked)


def world_of(env: Any, policy: Any, labels: Any, state: Any, actions: Any, seed: int) -> World:
    return World(env, policy, ready=ready, labels=labels, state=state, actions=actions, seed=seed)


class Model:
    """What is known of an environment and a policy, from one start."""

    def __init__(
        self, world: World, budget: Budget | None = None, probe: Probe | None = None
    ) -> None:
        if not isinstance(budget, Budget | None):
            raise Error("`budget=` takes a `cfpdsl.Budget`, such as `Budget(seconds=600)`.")
        self.world, self.budget, self.probe = world, budget or Budget(), probe or Probe(world)
        self.explorer, self.replayer = Explorer(self.probe), Replayer(self.probe)
        self.horizon: int | None = None
        self.stopped: str | None = None

    def learn(self, asked: Request) -> Model:
        """Explore everything within the horizon."""
        meter, self.horizon = Meter(self.budget, self.probe), asked.horizon
        with self.world as world:
            self.replayer.reference(asked.horizon_in(world))
            with meter.spending():
                self.explorer.explore(FAR, asked.horizon_in(world), meter)
            self.stopped = meter.stopped
            look_beyond(self.explorer, asked.horizon_in(world), meter)
            self._audit(asked.horizon_in(world), meter, exact=not self.stopped)
        return self

    def query(
        self,
        *prefs: Any,
        goal: Any = None,
        require: Any = (),
        horizon: int | None = None,
        max_deviations: int | None = None,
    ) -> Result:
        """As `cfpdsl.query`, with no environment step beyond replaying the answers."""
        horizon = self.horizon if horizon is None else horizon
        return warned(self.answer(request(prefs, require, goal, horizon, max_deviations), Known()))

    def random(self, model: Any = None) -> ChanceModel:
        """A fresh model of the same world, which expects chance."""
        from cfpdsl.chance import ChanceModel

        return ChanceModel(self.world, self.budget, model)

    def save(self, path: StrPath) -> None:
        """Write the model as JSON, for `load_model`."""
        from cfpdsl.store.models import save_model

        save_model(self, path)

    def answer(self, asked: Request, learner: Learner) -> Result:
        """The pipeline: the reference's run, the rule for finishing, the front, its replays."""
        table, meter = self.probe.table, Meter(self.budget, self.probe)
        with self.world as world:
            world.labeller.check(asked.atoms, world.actions)
            while True:
                reference = self.replayer.reference(asked.horizon_in(world))
                revisions, task = table.revisions, asked.task(world, reference)
                check_rewards(table, task, bool(world.profile.timed_rewards))
                front = learner.learn(self.explorer, task, meter)
                runs = self._confirm(task, front, meter, explored=not isinstance(learner, Known))
                if table.revisions == revisions:
                    break
                self.explorer.doubt()  # say, a replay came upon a hidden time limit
            question = self._question(task, reference)
        if (self.stopped or "").startswith(UNCLEARED):
            front = replace(front, proven=min(front.proven, 0))
        elif front.exact and self.stopped == INTERRUPTED:  # so the checks are not complete
            front = replace(front, proven=max((plan.deviations for plan in front.plans), default=0))
        answers = [
            Answer(question, run, plan.deviations <= front.proven, plan.failed)
            for plan, run in zip(front.plans, runs)
        ]
        if front.exact:
            return Result(question, answers)
        stopped = self.stopped or meter.stopped or front.stopped
        return Result(question, answers, front.proven, stopped, front.record)

    def reference(self, asked: Request) -> Answer:
        """The reference's own run, with nothing else explored."""
        with self.world as world:
            world.labeller.check(asked.atoms, world.actions)
            run = self.replayer.reference(asked.horizon_in(world))
            return Answer(self._question(asked.task(world, run), run), run)

    def _confirm(self, task: Task, front: Front, meter: Meter, explored: bool) -> list[Run]:
        """Test what the front rests on, and replay its plans in the real environment."""
        self._audit(task.horizon, meter, front.exact)
        if task.ending.kind == "survive" and task.ending.may_terminate and not self.world.limit:
            self.replayer.outlast(task.horizon)
        runs = self.replayer.confirm([plan.moves for plan in front.plans], again=explored)
        check_rewards(self.probe.table, task)
        return runs

    def _audit(self, horizon: int | None, meter: Meter, exact: bool) -> None:
        with meter.spending():
            self.stopped = audit(self.explorer, horizon, meter, exact) or self.stopped
        if meter.stopped == INTERRUPTED:
            self.stopped = INTERRUPTED

    def _question(self, task: Task, reference: Run) -> Question:
        world, table = self.world, self.probe.table
        known = self.explorer.known(task.horizon)
        unseen = tuple(world.labeller.unseen(task.atoms, table.letters, known == FAR))
        return Question(
            *(task, world.actions, reference, world.title, world.seed, grid_of(world)),
            *(table, world, self.budget.memory, known, unseen),
        )
