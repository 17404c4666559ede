"""The pipeline for random environments, which `query`, `explore` and `verify` turn to."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.chance.answer import ChanceAnswer, Claim
from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.answers.chance.result import ChanceResult
from cfpdsl.answers.chance.rollouts import Rollouts
from cfpdsl.answers.chance.verification import ChanceVerification
from cfpdsl.answers.question import grid_of
from cfpdsl.answers.result import warned
from cfpdsl.core.budget import Budget
from cfpdsl.core.task import Request, request
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.learn.cmdp.product import Arena
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.cmdp.targets import (
    SLACK,
    TINY,
    Solution,
    Solutions,
    solve_reference,
    solve_targets,
)
from cfpdsl.learn.cmdp.task import task_of
from cfpdsl.model.estimator import Survey
from cfpdsl.model.signs import least_probability
from cfpdsl.sim.simulator import World

if TYPE_CHECKING:
    from cfpdsl.store.document import Node

ASSUMED_HORIZON = 1_000
"""The horizon where neither the user nor the environment sets one."""
ROLLOUTS, ROLLOUT_STEPS = 1_000, 50_000
"""By default, a sampled result's episodes for each answer, or the steps that are enough for it."""
_CHECK_STEPS = 30_000  # of all exact answers together, to test the model where it matters
_EXAMPLES, _EXAMPLE_STEPS = 5, 3_000  # where it needs no test: to find a typical success in


class ChanceModel:
    """What is known of a random environment and a policy, from one start."""

    def __init__(self, world: World, budget: Budget, model: Any = None) -> None:
        self.world = world
        self.horizon: int | None = None
        with world:
            self.survey = Survey(world, budget, model)

    @property
    def budget(self) -> Budget:
        return self.survey.budget

    @budget.setter
    def budget(self, budget: Budget) -> None:
        self.survey.budget = budget

    def learn(self, asked: Request) -> ChanceModel:
        """Learn everything within the horizon."""
        self.horizon = asked.horizon
        with self.world:
            self.survey.begin()
            self.survey.learn(asked.horizon_in(self.world) or ASSUMED_HORIZON)
        return self

    def query(
        self,
        *prefs: Any,
        goal: Any = None,
        require: Any = (),
        horizon: int | None = None,
        max_deviations: int | None = None,
        min_probability: float | None = None,
    ) -> ChanceResult:
        """As `cfpdsl.query`, with no environment step beyond the answers' rollouts."""
        horizon = self.horizon if horizon is None else horizon
        asked = request(prefs, require, goal, horizon, max_deviations)
        return warned(self.answer(asked, least_probability(min_probability)))

    def save(self, path: StrPath) -> None:
        """Write the model as JSON, for `load_model`."""
        from cfpdsl.store.surveys import save_survey

        with self.world:
            save_survey(self.survey, self.horizon, path)

    @classmethod
    def load(
        cls, root: Node, world: World, budget: Budget, model: Any, recheck: bool | None
    ) -> ChanceModel:
        """The model in a document that `save` wrote, or else a fresh one of the same world."""
        from cfpdsl.store.surveys import resume_survey

        loaded = cls(world, budget, model)
        with world:
            horizon = resume_survey(root, loaded.survey, recheck)
        return loaded.learn(request((), horizon=horizon))

    def answer(self, asked: Request, least: float | None = None) -> ChanceResult:
        return self._answer(asked, least, solving=True)[0]

    def verify(self, asked: Request, least: float | None = None) -> ChanceVerification:
        """The reference's own probabilities, with no other action tried."""
        self.survey.sampler.following = True
        result, rollouts = self._answer(asked, None, solving=False)
        broken = [
            rollouts.typical(lambda episode: not episode.holds >> pref & 1)  # noqa: B023
            for pref in range(len(asked.prefs))
        ]
        return ChanceVerification(result.reference, tuple(broken), least)

    def _answer(
        self, asked: Request, least: float | None, solving: bool
    ) -> tuple[ChanceResult, Rollouts]:
        _check(asked)
        survey, sampler = self.survey, self.survey.sampler
        with self.world as world:
            world.labeller.check(asked.atoms, world.actions)
            survey.begin()
            while True:  # until the rollouts bear out the model and its time limit
                with survey.doubting():
                    mdp, evidence = survey.learn(self._horizon(asked) or ASSUMED_HORIZON)
                    horizon = self._horizon(asked)
                    task = task_of(
                        asked, mdp, horizon or ASSUMED_HORIZON, world.profile.default_goal
                    )
                    unseen = world.labeller.unseen(task.atoms, mdp.letters, not evidence.doubt)
                    arena = Arena(mdp, world.actions, task, self.budget.memory)
                    found = (
                        solve_targets(arena, least, self.budget.seconds) if solving else Solutions()
                    )
                    solutions = [solve_reference(arena), *found.found]
                    claims, rollouts = self._claims(solutions, evidence.doubt is not None)
                    survey.retest(arena.horizon)
                    if horizon == self._horizon(asked):
                        break
            question = ChanceQuestion(
                *(task, world.actions, claims[0][1].run, world.title, world.seed, grid_of(world)),
                *(sampler.table, world, self.budget.memory),
                unseen=tuple(unseen),
                arena=arena,
                evidence=replace(evidence, steps=sampler.steps) if evidence.source else evidence,
                min_probability=least,
                assumed_horizon=horizon is None,
            )
        reference = ChanceAnswer(question, *claims[0])
        answers = [ChanceAnswer(question, *claim, reference) for claim in claims[1:]]
        if evidence.doubt:  # rollouts may rank them otherwise than the model did
            answers = [a for a in answers if not any(b.dominates(a) for b in answers)]
            if not answers and reference.probability >= (least or SLACK):
                answers = [reference]
        stopped = "; ".join(filter(None, [evidence.doubt, found.stopped])) or None
        return ChanceResult(reference, answers, found.beyond, stopped), rollouts

    def _horizon(self, asked: Request) -> int | None:
        limits = asked.horizon_in(self.world), self.survey.sampler.limit
        return min(filter(None, limits), default=None)

    def _claims(
        self, solutions: list[Solution], sampled: bool
    ) -> tuple[list[tuple[Strategy, Claim]], Rollouts]:
        """Play the reference and each answer in the real environment. Also gives the first's."""
        own, *others = solutions
        playing = [own, *(other for other in others if not other.strategy.follows)]
        played = {
            solution.strategy: self._play(solution, sampled, len(playing), len(playing) - done)
            for done, solution in enumerate(playing)
        }
        reference = played[own.strategy]
        claims = []
        for solution in solutions:
            target, rollouts = solution.target, played.get(solution.strategy, reference)
            # The reference is shown failing if that is what it mostly does.
            usual = solution is not own or reference.share(0) >= 0.5
            run = rollouts.typical(lambda episode: episode.meets(target) == usual)  # noqa: B023
            count = len(rollouts.episodes)
            if sampled:
                figures, low, high = rollouts.figures(target)
                flow, baseline = rollouts.flow(), reference.share(target)
                claim = Claim(target, figures, baseline, None, flow, run, count, (low, high))
            else:
                figures, flow = solution.figures, solution.flow
                claim = Claim(target, figures, solution.baseline, solution.best, flow, run, count)
            claims.append((solution.strategy, claim))
        return claims, reference

    def _play(self, solution: Solution, sampled: bool, policies: int, waiting: int) -> Rollouts:
        """One policy's episodes, within its share of the budget."""
        survey, budget = self.survey, self.budget
        rollouts = Rollouts(survey.sampler, solution.strategy)
        deadline = time.monotonic() + (budget.seconds or math.inf) / 2 / policies

        def enough(episodes: int, steps: int) -> bool:
            if time.monotonic() > deadline:
                return True
            if sampled:
                return not budget.steps and (episodes >= ROLLOUTS or steps >= ROLLOUT_STEPS)
            if survey.declared and not survey.declared.stock:
                return steps >= _CHECK_STEPS / policies
            if survey.sampler.following:  # `verify` shows a failure, which may be rare
                fallible = [i for i, p in enumerate(solution.figures.probabilities) if p < 1 - TINY]
                return steps >= 2 * _EXAMPLE_STEPS or all(map(rollouts.breaks, fallible))
            successes = rollouts.share(solution.target) * episodes
            return steps >= _EXAMPLE_STEPS or successes >= _EXAMPLES or episodes >= ROLLOUTS // 2

        return rollouts.play(enough, survey.left / waiting)


def _check(asked: Request) -> None:
    for pref in asked.prefs:
        if not pref.boolean:
            raise Error(
                f"The environment is random, so each preference gets a probability, and "
                f"{pref.name} is a count or a sum. Bound a count with `at_most(n, ...)`. The table "
                "shows the expected return anyway."
            )
    if asked.max_deviations is not None:
        raise Error(
            "The environment is random, so deviations are a mean, and `max_deviations=` doesn't "
            "apply. Pass a lower `min_probability=` to get fewer; `answer.curve()` shows how many."
        )
