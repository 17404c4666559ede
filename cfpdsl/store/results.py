"""A result as plain data, whatever solver made it. Episodes are listed once, and named by position.

Policies are stored as what they can be worked out from: the result's model and a few numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.conflicts import unmet
from cfpdsl.answers.result import Result
from cfpdsl.core.budget import Budget
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation, Example, Figures, Visit
from cfpdsl.core.policy import FOLLOW, Policy, Script
from cfpdsl.core.problem import Analysis, Candidate, Problem, Solution
from cfpdsl.core.values import weigh
from cfpdsl.learn.cmdp.analysis import CmdpAnalysis
from cfpdsl.learn.cmdp.policy import MixedPolicy
from cfpdsl.learn.cmdp.product import LabelledMdp, Vertex
from cfpdsl.learn.pareto.analysis import TableAnalysis
from cfpdsl.learn.pareto.policy import TablePolicy
from cfpdsl.model.table import UNKNOWN
from cfpdsl.store import schema, tables
from cfpdsl.store.document import Data, need
from cfpdsl.store.problems import data_of, problem_data, problem_of
from cfpdsl.store.values import decode, decode_column, encode, encode_column

WHOLE_TABLE_BYTES = 16_000_000
"""Of a table that takes more memory, a result keeps its runs and the reference's from them."""
_OF_STEPS = "actions", "proposed", "rewards"


def result_data(saved: Result | Answer) -> Data:
    """An answer is stored as a result that has no other."""
    result = saved if isinstance(saved, Result) else None
    episodes: dict[Episode, int] = {}
    answers = [saved] if isinstance(saved, Answer) else saved
    reference, *others = (
        _candidate_data(answer, episodes) for answer in (saved.reference, *answers)
    )
    model, causes = _model_data(saved.analysis, episodes), dict(saved.analysis.causes)
    if result is not None and (model is None or model.get("known") == -1):  # else it tells them
        masks = (sum(1 << i for i in members) for members in unmet(result))
        causes = {mask: saved.analysis.cause(mask) for mask in masks}
    return {
        "problem": problem_data(saved.problem),
        "guarantee": saved.guarantee,
        "reference": reference,
        "answers": others,
        "episodes": list(map(_episode_data, episodes)),
        "causes": sorted(causes.items()),
        "unseen": [atom.label for atom in getattr(result, "unseen", ())],
        "training": getattr(result, "training", None),
        "model": model,
    }


def result_of(saved: schema.SavedResult) -> Result:
    problem = problem_of(saved.problem)
    episodes = list(map(_episode_of, saved.episodes))
    analysis = _analysis_of(saved.model, problem)
    need(all(np.isfinite(float(c.amount or 0)) for _, c in saved.causes), "finite causes")
    analysis.causes |= dict(saved.causes)
    reference, *answers = (
        _candidate_of(each, problem, analysis, episodes)
        for each in (saved.reference, *saved.answers)
    )
    solution = Solution(answers, saved.guarantee, analysis, reference, saved.training)
    return Result(problem, solution, (a for a in problem.task.atoms if a.label in saved.unseen))


def _model_data(analysis: Analysis, episodes: Iterable[Episode]) -> Data | None:
    if isinstance(analysis, CmdpAnalysis):
        mdp, beyond = tables.mdp_data(analysis.labelled.mdp), list(analysis.beyond.items())
        return {"type": "mdp", "mdp": mdp, "beyond": beyond, "exact": analysis.exact}
    if not isinstance(analysis, TableAnalysis):
        return None
    table, start, known = analysis.table, analysis.start, analysis.known
    each = weigh(table.obs[0]) + weigh(table.memory[0]) + 17 * table.width
    if len(table) * each > WHOLE_TABLE_BYTES:
        table = tables.trimmed(table, (s for run in episodes for s in _states(analysis, run)))
        start, known = table.index[start], -1
    data = {"type": "table", "start": start, "known": known, "affordable": analysis.affordable}
    return data | {"table": tables.table_data(table)}


def _states(analysis: TableAnalysis, episode: Episode) -> list[int]:
    """The states of an episode, for as long as it is a run of the table."""
    table, states = analysis.table, [analysis.start]
    for index in map(analysis.problem.actions.find, episode.actions):
        if index is None or (state := table.next[states[-1] * table.width + index]) == UNKNOWN:
            break
        states.append(state)
    return states


def _analysis_of(
    saved: schema.SavedTableAnalysis | schema.SavedMdpAnalysis | None, problem: Problem
) -> Analysis:
    if saved is None:
        return Analysis()
    if isinstance(saved, schema.SavedMdpAnalysis):
        need(problem.task.horizon and all(p.boolean for p in problem.task.prefs), "formulas")
        labelled = LabelledMdp(problem, tables.mdp_of(saved.mdp, len(problem.actions)))
        return CmdpAnalysis(labelled, dict(saved.beyond), saved.exact)
    table = tables.table_of(saved.table, len(problem.actions))
    need(saved.start < len(table), "a start in the table")
    analysis = TableAnalysis(problem, table, saved.start, saved.known, Budget().memory)
    analysis.affordable = saved.affordable
    return analysis


def _episode_data(episode: Episode) -> Data:
    columns = {name: encode_column(getattr(episode, name)) for name in (*_OF_STEPS, "observations")}
    valuations = tables.valuations_data(episode.valuations)
    return data_of(episode, **columns, valuations=valuations)


def _episode_of(saved: schema.SavedEpisode) -> Episode:
    steps = len(saved.words) - 1
    need(len(saved.valuations) == len(saved.cells or saved.words) == steps + 1, "as many of each")
    need(all(step < steps for step in saved.deviating), "deviations within the episode")
    columns = {name: tuple(decode_column(getattr(saved, name), steps)) for name in _OF_STEPS}
    need(np.array(columns["rewards"]).dtype.kind in "biuf", "rewards that are numbers")
    observations = tuple(decode_column(saved.observations, steps + 1))
    valuations = tuple(tables.valuations_of(saved.valuations))
    return saved.make(Episode, **columns, observations=observations, valuations=valuations)


def _candidate_data(answer: Answer, episodes: dict[Episode, int]) -> Data:
    def number(episode: Episode | None) -> int | None:
        return None if episode is None else episodes.setdefault(episode, len(episodes))

    def figures(given: Figures) -> Data:
        return data_of(given, total_reward=encode(given.total_reward))

    evaluation = answer.evaluation
    visits: Data = dict(zip(Visit._fields, zip(*evaluation.occupancy)))
    visits |= {name: encode_column(visits[name]) for name in list(visits)[1:-1]}
    evaluated = data_of(
        evaluation,
        figures=figures(evaluation.figures),
        examples=[(number(run), bool(met), number(twin)) for run, met, twin in evaluation.examples],
        bounds=evaluation.bounds and list(map(figures, evaluation.bounds)),
        occupancy=visits or None,
    )
    return data_of(answer.candidate, policy=_policy_data(answer, number), evaluation=evaluated)


def _policy_data(answer: Answer, number: Callable[[Episode | None], int | None]) -> Data:
    """The reference is stored as what the result knows of it, so that it runs once loaded."""
    policy = answer.policy
    if policy is FOLLOW and isinstance(answer.analysis, CmdpAnalysis):
        return {"type": "mixed", "solved": 0, "mixture": [(1.0, (0.0, answer.probability, 0.0))]}
    if policy is FOLLOW and not answer.problem.stochastic:
        policy = Script.of(answer.run)
    if isinstance(policy, TablePolicy):
        return {"type": "table", "episode": number(policy.episode)}
    if isinstance(policy, Script):
        overrides = [(step, encode(action)) for step, action in policy.overrides.items()]
        return {"type": "script", "overrides": overrides, "episode": number(policy.episode)}
    if isinstance(policy, MixedPolicy):
        return {"type": "mixed", "solved": policy.solved, "mixture": policy.mixture}
    from cfpdsl.sim.patch import Patch

    if isinstance(policy, Patch):
        rules = list(map(str, policy.rules))
        kept = {"places": policy.places, "needs": policy.needs, "remembering": policy.remembering}
        return {"type": "patch", "rules": rules, **kept}
    assert policy is FOLLOW
    return {"type": "follow"}


def _candidate_of(
    saved: schema.SavedCandidate, problem: Problem, analysis: Analysis, episodes: Sequence[Episode]
) -> Candidate:
    evaluation = _evaluation_of(saved.evaluation, problem, saved.target or 0, episodes)
    policy, count = _policy_of(saved.policy, problem, analysis, episodes), len(problem.task.prefs)
    need((saved.target or 0) < 1 << count, "a target among the preferences")
    return saved.make(Candidate, policy=policy, evaluation=evaluation)


def _evaluation_of(
    saved: schema.SavedEvaluation, problem: Problem, target: int, episodes: Sequence[Episode]
) -> Evaluation:
    def figures(given: schema.SavedFigures) -> Figures:
        counts = len(given.probabilities), len(given.scores), len(problem.task.prefs)
        need(len(set(counts)) == 1, "a figure for each preference")
        return given.make(Figures, total_reward=decode(given.total_reward) + 0.0)

    def example(run: int, met: bool | None, twin: int | None) -> Example:
        met = problem.monitor.judge(episodes[run]).meets(target) if met is None else met
        return Example(episodes[run], met, None if twin is None else episodes[twin])

    if saved.figures is None:
        return Evaluation.of(problem.monitor, episodes[saved.examples[0][0]])
    return saved.make(
        Evaluation,
        figures=figures(saved.figures),
        examples=tuple(example(*each) for each in saved.examples),
        bounds=saved.bounds and tuple(map(figures, saved.bounds)),
        occupancy=saved.occupancy.make(_visits) if saved.occupancy else (),
    )


def _visits(state: list[str], visits: list[float], **columns: Any) -> list[Visit]:
    read = (decode_column(column, len(state)) for column in columns.values())
    return [Visit(*row) for row in zip(state, *read, visits, strict=True)]


def _policy_of(saved: Any, problem: Problem, analysis: Any, episodes: Sequence[Episode]) -> Policy:
    match saved:
        case schema.SavedTablePolicy(number):
            run = episodes[number]
            need(len(_states(analysis, run)) == len(run) + 1, "a run that agrees with the table")
            return TablePolicy(problem, analysis.table, run, analysis.start, analysis.memory)
        case schema.SavedScript(overrides, number):
            actions = {step: decode(action) for step, action in overrides}
            return Script(actions, None if number is None else episodes[number])
        case schema.SavedMixedPolicy(solved, mixture):
            need(abs(sum(share for share, _ in mixture) - 1) < 1e-9, "shares that sum to 1")
            vertices = tuple((share, Vertex(*vertex)) for share, vertex in mixture)
            return MixedPolicy(analysis.labelled, solved, vertices)
        case schema.SavedPatch(texts, places, needs, remembering):
            from cfpdsl.sim.patch import Patch
            from cfpdsl.spec import loads

            need(all(text.startswith("when ") and text.isprintable() for text in texts), "rules")
            patch = Patch(loads("\n".join(texts)).rules, problem.actions, places, needs)
            patch.remembering = remembering
            return patch
    return FOLLOW
