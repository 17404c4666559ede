"""A result for a random environment, as plain data.

It holds the model and each plan's price. The plans are worked out from those when they are needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cfpdsl.answers.chance.answer import ChanceAnswer, Claim
from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.answers.chance.result import ChanceResult
from cfpdsl.core.budget import Budget
from cfpdsl.learn.cmdp.product import Arena, Point
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.cmdp.targets import Figures
from cfpdsl.model.estimator import Evidence
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import GOES_ON, TRUNCATED, UNKNOWN
from cfpdsl.store import questions, tables
from cfpdsl.store.document import Data, Node
from cfpdsl.store.values import array_at, column_at, encode, encode_column, pack

_ARRAYS = "first", "chance", "next", "letter", "reward", "end", "policy", "state_letter"


def result_data(result: ChanceResult) -> Data:
    return {
        "exact": result.exact,
        "stopped": result.stopped,
        "beyond": [list(pair) for pair in result.beyond],
        **_answers_data(result.reference, list[Any](result)),
    }


def result_at(root: Node) -> ChanceResult:
    reference, answers = _answers_at(root)
    stop = 1 << len(reference.question.names)
    pairs = (item.each(2) for item in root["beyond"].each())
    beyond = [(target.whole(0, stop), _probability_at(best)) for target, best in pairs]
    result = ChanceResult(reference, answers, beyond, _text_at(root["stopped"]))
    agrees = root["exact"].flag() == result.exact and not (result.exact and result.sampled)
    root["exact"].need(agrees, "what `stopped` and the evidence imply")
    root["beyond"].need(answers or beyond, "the reason that there is no answer")
    return result


def answer_data(answer: ChanceAnswer) -> Data:
    return _answers_data(answer.reference, [answer])


def answer_at(root: Node) -> ChanceAnswer:
    return _answers_at(root)[1][0]


def _answers_data(reference: ChanceAnswer, answers: Sequence[ChanceAnswer]) -> Data:
    question = reference.question
    return {
        "environment": question.environment,
        "seed": question.seed,
        **questions.task_data(question.task),
        "min_probability": question.min_probability,
        "assumed_horizon": question.assumed_horizon,
        "evidence": asdict(question.evidence),
        "actions": tables.actions_data(question.actions),
        "grid": questions.grid_data(question.grid),
        "reference": _answer_data(reference),
        "answers": list(map(_answer_data, answers)),
        "model": mdp_data(question.arena.mdp),
    }


def _answers_at(root: Node) -> tuple[ChanceAnswer, list[ChanceAnswer]]:
    actions = tables.actions_at(root["actions"])
    task, least = questions.task_at(root, actions), root["min_probability"]
    root["horizon"].whole(1)
    root["preferences"].need(all(p.boolean for p in task.prefs), "formulas")
    mdp, memory = mdp_at(root["model"], len(actions)), Budget().memory
    with root["model"].reading():
        arena = Arena(mdp, actions, task, memory)
    question = ChanceQuestion(
        task,
        actions,
        questions.run_at(root["reference"]["run"], actions),
        root["environment"].text(),
        root["seed"].whole(),
        questions.grid_at(root["grid"]),
        memory=memory,
        arena=arena,
        evidence=evidence_at(root["evidence"]),
        min_probability=_probability_at(least) if least else None,
        assumed_horizon=root["assumed_horizon"].flag(),
    )
    reference = _answer_at(root["reference"], question, None)
    return reference, [_answer_at(node, question, reference) for node in root["answers"].each()]


def _answer_data(answer: ChanceAnswer) -> Data:
    claim, strategy = answer.claim, answer.strategy
    return {
        "target": list(answer.target),
        **_figures_data(claim.figures),
        "bounds": claim.bounds and list(map(_figures_data, claim.bounds)),
        "reference_probability": claim.baseline,
        "best_probability": claim.best,
        "episodes": claim.episodes,
        "solved": strategy.solved,
        "plans": [{"share": share, **point._asdict()} for share, point in strategy.mixture],
        "flow": pack(claim.flow),
        "run": questions.run_data(claim.run),
    }


def _answer_at(node: Node, question: ChanceQuestion, reference: Any) -> ChanceAnswer:
    count, mdp = len(question.names), question.arena.mdp
    mixture = tuple(
        (_probability_at(plan["share"]), Point(*(_amount_at(plan[n]) for n in Point._fields)))
        for plan in node["plans"].each()
    )
    whole = len(mixture) < 3 and abs(sum(share for share, _ in mixture) - 1) < 1e-9
    node["plans"].need(whole, "one or two plans whose shares sum to 1")
    bounds: Any = None
    if question.evidence.doubt is not None:
        bounds = tuple(_figures_at(end, count) for end in node["bounds"].each(2))
    claim = Claim(
        sum(aim.flag() << i for i, aim in enumerate(node["target"].each(count))),
        _figures_at(node, count),
        _probability_at(node["reference_probability"]),
        None if bounds else _probability_at(node["best_probability"]),
        _array_at(node["flow"], np.float64, len(mdp) * mdp.width, 0, np.inf),
        questions.run_at(node["run"], question.actions),
        node["episodes"].whole(1),
        bounds,
    )
    strategy = Strategy(question.arena, node["solved"].whole(0, 1 << count), mixture)
    return ChanceAnswer(question, strategy, claim, reference)


def _figures_data(figures: Figures) -> Data:
    return vars(figures) | {
        "probabilities": list(figures.probabilities),
        "total_reward": encode(figures.total_reward),
    }


def _figures_at(node: Node, count: int) -> Figures:
    return Figures(
        _probability_at(node["probability"]),
        tuple(map(_probability_at, node["probabilities"].each(count))),
        _probability_at(node["finishes"]),
        _amount_at(node["deviations"]),
        _amount_at(node["steps"]),
        tables.number_at(node["total_reward"]),
    )


def evidence_at(node: Node) -> Evidence:
    source, doubt, rejected = (_text_at(node[name]) for name in ("source", "doubt", "rejected"))
    return Evidence(source, node["steps"].whole(), doubt, rejected)


def mdp_data(mdp: Mdp) -> Data:
    return {
        "letters": [sorted(letter) for letter in mdp.letters],
        **{name: pack(getattr(mdp, name)) for name in _ARRAYS},
        "observations": encode_column(mdp.observations),
        "words": list(mdp.words),
        "cells": mdp.cells and questions.cells_data(mdp.cells),
    }


def mdp_at(node: Node, width: int) -> Mdp:
    words = node["words"].texts()
    letters = tuple(frozenset(letter.texts()) for letter in node["letters"].each())
    states = len(words)
    first = _array_at(node["first"], np.int64, states * width + 1, 0, 2**31)
    node["first"].need(states and first[0] == 0 <= np.diff(first).min(), "counts that rise from 0")
    count = int(first[-1])
    mdp = Mdp(
        width,
        letters,
        first,
        _array_at(node["chance"], np.float64, count, 0, 1 + 1e-9),
        _array_at(node["next"], np.int32, count, UNKNOWN, states),
        _array_at(node["letter"], np.int32, count, 0, len(letters)),
        _array_at(node["reward"], np.float64, count),
        _array_at(node["end"], np.int8, count, GOES_ON, TRUNCATED + 1),
        _array_at(node["policy"], np.int32, states, UNKNOWN, width),
        _array_at(node["state_letter"], np.int32, states, 0, len(letters)),
        tuple(column_at(node["observations"], states)),
        words,
        questions.cells_at(node["cells"], states) if node["cells"] else None,
    )
    sums = np.bincount(mdp.pair, mdp.chance, states * width)[np.diff(first) > 0]
    node["chance"].need(np.allclose(sums, 1), "probabilities that sum to 1")
    return mdp


def _array_at(node: Node, dtype: Any, count: int, *bounds: float) -> Any:
    values = array_at(node)
    node.need(
        values.shape == (count,) and values.dtype.kind == np.dtype(dtype).kind, f"{count} numbers"
    )
    if bounds:
        node.need(((bounds[0] <= values) & (values < bounds[1])).all(), "numbers in range")
    return values.astype(dtype)


def _amount_at(node: Node, most: float = 1e300) -> float:
    value = tables.number_at(node)
    node.need(0 <= value <= most, f"a number from 0 to {most:.3g}")
    return value


def _probability_at(node: Node) -> float:
    return _amount_at(node, 1 + 1e-9)


def _text_at(node: Node) -> str | None:
    return node.text() if node else None
