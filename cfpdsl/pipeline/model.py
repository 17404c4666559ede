"""What is known of an environment and a policy, and which solver a question about them takes."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from cfpdsl.answers.result import Result, warned
from cfpdsl.core.budget import Budget, Meter
from cfpdsl.core.guarantee import Doubt, Stop
from cfpdsl.core.problem import Question
from cfpdsl.core.task import FAR, Task, task_of
from cfpdsl.errors import Error, named
from cfpdsl.files import StrPath
from cfpdsl.learn import Exact
from cfpdsl.model.deterministic import DeterministicModel
from cfpdsl.model.diagnostics import Stochastic, StochasticPolicy, TooManyStates
from cfpdsl.model.recorder import NoTimeLimit
from cfpdsl.model.signs import declares_randomness
from cfpdsl.pipeline import runs
from cfpdsl.pipeline.problems import (
    policy_draws,
    problem_of,
    reference_episodes,
    sampled_problem,
    with_ending,
)
from cfpdsl.pipeline.results import result_of
from cfpdsl.sim.masks import MasksNeeded
from cfpdsl.sim.simulator import Simulator
from cfpdsl.sim.spaces import check_overrides

if TYPE_CHECKING:
    from cfpdsl.model.estimator import StochasticModel

Method = Literal["pareto", "search", "cmdp", "rules"]
_AGAIN = MasksNeeded, NoTimeLimit  # after these, the same method begins again


class Model:
    """An environment and a policy from one start, with all that has been learnt of them.

    It first takes them to be deterministic and finite, unless they declare otherwise, and gives up
    each of the two once a step refutes it.
    """

    def __init__(
        self,
        simulator: Simulator,
        seed: int,
        budget: Budget,
        given: Any = None,
        *,
        hindsight: bool = False,
        n_jobs: int = 1,
    ) -> None:
        check_overrides(simulator.actions, simulator.env.action_space)
        self.simulator, self.seed, self.budget, self.given = simulator, seed, budget, given
        self.question: Question = "hindsight" if hindsight else "start"
        self.n_jobs = n_jobs
        self.model: DeterministicModel | StochasticModel | None = None
        self.horizon: int | None = None
        self.stopped: Stop | None = None
        """Why `learn` could not finish."""
        self.doubts: tuple[Doubt, ...] = ()
        """Those of a saved model."""
        self.varying: tuple[str, ...] = ()
        """The attributes that a saved model's key leaves out, which holds within its horizon."""
        declared = declares_randomness(simulator) if given is None else given is not False
        self._noisy = declared and not simulator.deterministic
        self._finite = bool(simulator.actions)

    @property
    def method(self) -> Method:
        if self.question == "hindsight" and self._noisy:
            return "search"  # a state's key doesn't hold the draws that are to come
        if self.stochastic:
            return "cmdp" if self._finite else "rules"
        return "pareto" if self._finite else "search"

    @property
    def stochastic(self) -> bool:
        return self._noisy or not isinstance(self.model, DeterministicModel | None)

    def from_seed(self, seed: int) -> Model:
        """The same from another start, with nothing learnt."""
        other = copy.copy(self)
        other.seed, other.model = seed, None
        return other

    def query(
        self,
        *prefs: Any,
        goal: Any = None,
        require: Any = (),
        horizon: int | None = None,
        max_deviations: int | None = None,
        min_probability: float | None = None,
    ) -> Result:
        """As `cfpdsl.query`, with no environment step beyond replaying the answers.

        Args:
            *prefs, goal, require, max_deviations, min_probability: As `cfpdsl.query` takes them.
            horizon: The most steps; by default, those that were explored.
        """
        horizon = self.horizon if horizon is None else horizon
        task = task_of(prefs, require, goal, horizon, max_deviations, min_probability)
        with self.simulator, Meter(self.budget, self.simulator).running() as meter:
            return warned(self.answer(task, meter, explore=False))

    def save(self, path: StrPath) -> None:
        """Write the model to `path` as JSON, for `load_model`."""
        from cfpdsl.store.models import save_model

        save_model(self, path)

    def learn(self, horizon: int | None, meter: Meter | None = None) -> Model:
        """Explore everything within the horizon."""
        self.horizon, simulator = horizon, self.simulator
        with simulator, (meter or Meter(self.budget, simulator)).running() as meter:
            while not self._learn(meter):
                pass
        return self

    def _learn(self, meter: Meter) -> bool:
        if not self._finite:
            raise Error(f"A model needs finitely many actions. List them with {named('actions')}.")
        problem = problem_of(
            self.simulator, Task((), horizon=self.horizon), self.seed, "start", self.stochastic
        )
        horizon = problem.task.horizon
        try:
            if self.stochastic:
                self._stochastic_model().learn(horizon or 0, meter)
                return True
            model = self._deterministic_model()
            model.reference(horizon, meter)
            with meter.spending():
                model.explorer.explore(FAR, horizon, meter)
            self.stopped = meter.stopped
            model.explorer.look_beyond(horizon, meter)
            model.check(horizon, [], meter)
        except (Stochastic, *_AGAIN) as error:
            self._give_up(error)
            return False
        return True

    def answer(
        self,
        task: Task,
        meter: Meter,
        learner: Any = None,
        explore: bool = True,
        noisy: Task | None = None,
    ) -> Result:
        """Call it inside `with simulator`. `noisy` replaces the task if answers are policies."""
        explore |= not self._define(task, meter)
        while True:
            asked = noisy if noisy and self.method in ("cmdp", "rules") else task
            try:
                return self._answer(asked, meter, learner, explore)
            except (Stochastic, StochasticPolicy, TooManyStates, *_AGAIN) as error:
                self._give_up(error)
                explore = True

    def _define(self, task: Task, meter: Meter) -> bool:
        """Check the task's atoms, and give the model any new variable. False with no model."""
        simulator, model = self.simulator, self.model
        new = simulator.labeller.prepare(task.atoms, simulator.actions)
        if new and model is not None:
            more = None if simulator.state else simulator.labeller.of_observation(new)
            if more is None or not isinstance(model, DeterministicModel):
                self._noisy, self.model = self.stochastic, None
                self.learn(self.horizon, meter)
            else:
                model.extend(more)
        return self.model is not None

    def _give_up(self, error: Error) -> None:
        """Drop the assumption that an error refutes, or raise it if there is no other way."""
        method, hindsight = self.method, self.question == "hindsight"
        if isinstance(error, TooManyStates):
            self._finite = False
        elif isinstance(error, StochasticPolicy) and not hindsight:
            raise error
        elif isinstance(error, NoTimeLimit):
            self.simulator.limit = min(self.simulator.limits, default=None)
            self.simulator.untimed = True
        elif not isinstance(error, MasksNeeded):
            if self.simulator.deterministic:
                raise Error(
                    f"{error} So {named('deterministic', True)} is not true of it."
                ) from None
            self._noisy = True
        self._noisy, self.model, self.doubts = self.stochastic, None, ()
        if self.method == method and not isinstance(error, _AGAIN):
            raise error

    def _answer(self, task: Task, meter: Meter, learner: Any, explore: bool) -> Result:
        simulator, method = self.simulator, self.method
        if method != "pareto" and not isinstance(learner, Exact | None):
            kind = "is random" if self._noisy else "has continuous actions"
            raise Error(f"The environment {kind}, and only the default learner solves that.")
        if method == "search":
            return runs.searched(
                simulator, task, meter, seed=self.seed, question=self.question, n_jobs=self.n_jobs
            )
        if method == "pareto":
            longer = bool(self.varying) and (task.horizon or FAR) > (self.horizon or FAR)
            doubts = (*self.doubts, *[Doubt("markov", self.varying)] * longer)
            result = runs.tabular(
                self._deterministic_model(), task, meter, question=self.question, learner=learner,
                explore=explore, doubts=doubts, n_jobs=self.n_jobs,
            )  # fmt: skip
            result.analysis.past_horizon &= not self.varying
            return self._settled(result, explore)
        from cfpdsl.learn.cmdp.solver import check

        check(task)
        if method == "cmdp":
            return self.constrained(task, meter)
        from cfpdsl.pipeline.patches import solve_rules

        return solve_rules(sampled_problem(simulator, task, self.seed, "start", meter), meter)

    def _settled(self, result: Result, explored: bool) -> Result:
        guarantee = result.guarantee
        if self.question == "hindsight" and Doubt("determinism") in guarantee.doubts:
            raise Stochastic("The runs were not made with the episode's own draws.")
        if explored or guarantee.exact or not self.stopped:
            return result
        solution = replace(result.solution, guarantee=replace(guarantee, stop=self.stopped))
        return Result(result.problem, solution, result.unseen)

    def constrained(self, task: Task, meter: Meter, reference_only: bool = False) -> Result:
        """Solve the constrained MDP, and again if its model changes the horizon or the ending."""
        from cfpdsl.learn.cmdp.analysis import CmdpAnalysis
        from cfpdsl.learn.cmdp.solver import Cmdp

        simulator, model = self.simulator, self._stochastic_model()
        while True:
            limit, problem = simulator.limit, problem_of(simulator, task, self.seed, "start", True)
            seen: Any = model.learn(problem.task.horizon or 0, meter, reference_only).valuations
            if simulator.limit != limit:
                continue
            references = cache(lambda: reference_episodes(problem, meter))  # noqa: B023
            decided = with_ending(problem, references, seen)
            solution = Cmdp(model, reference_only).solve(decided, meter)
            guarantee, analysis = solution.guarantee, solution.analysis
            assert isinstance(analysis, CmdpAnalysis)
            later = with_ending(decided, references, analysis.valuations)
            if simulator.limit == limit and analysis.labelled.judges_as(later):
                break
            if meter.interrupted:
                guarantee = replace(guarantee, exact_up_to=-1, stop=meter.stopped)
                break
        draws = guarantee.exact and not reference_only and policy_draws(decided)
        guarantee = guarantee.doubting(*self.doubts, *[Doubt("policy")] * draws, known=-1)
        return result_of(decided, replace(solution, guarantee=guarantee))

    def _deterministic_model(self) -> DeterministicModel:
        if not isinstance(self.model, DeterministicModel):
            self.model = DeterministicModel(self.simulator, self.seed)
        self.model.recorder.trusts_p = self.given is not False
        return self.model

    def _stochastic_model(self) -> StochasticModel:
        from cfpdsl.model.estimator import StochasticModel

        if not isinstance(self.model, StochasticModel):
            self.model = StochasticModel(self.simulator, self.seed, self.given)
        return self.model
