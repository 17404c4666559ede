"""A result for a deterministic environment, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.conflicts import Conflict, unmet
from cfpdsl.answers.question import Question
from cfpdsl.answers.result import Result
from cfpdsl.core.budget import Budget
from cfpdsl.core.episode import Run
from cfpdsl.core.training import Training
from cfpdsl.core.values import weigh
from cfpdsl.model.table import FAR, Table
from cfpdsl.store import questions, tables
from cfpdsl.store.document import Data, Node
from cfpdsl.store.values import encode

WHOLE_TABLE_BYTES = 16_000_000
"""Of a table that takes more memory, a result keeps its runs and the reference's from them."""
_FEW_CONFLICTS = 20  # more are left to be worked out from the table, if anyone asks


def result_data(result: Result) -> Data:
    table = result.question.table
    later = table and _is_modest(table) and "conflicts" not in vars(result)
    conflicts = None if later and len(unmet(result)) > _FEW_CONFLICTS else result.conflicts
    return {
        "exact": result.exact,
        "exact_up_to": result.exact_up_to,
        "stopped": result.stopped,
        "notes": result.notes,
        "conflicts": conflicts and [_conflict_data(conflict) for conflict in conflicts],
        **_answers_data(result.question, list(result)),
        "training": _training_data(result.training),
    }


def result_at(root: Node) -> Result:
    question, answers = _answers_at(root)
    proven, stopped, conflicts = root["exact_up_to"], root["stopped"], root["conflicts"]
    result = Result(
        question,
        answers,
        proven.whole(-1) if proven else None,
        stopped.text() if stopped else None,
        _training_at(root["training"]),
    )
    root["exact"].need(root["exact"].flag() == result.exact, "what `exact_up_to` implies")
    result.notes = list(root["notes"].texts())
    if conflicts or question.table is None:
        result.conflicts = [_conflict_at(conflict) for conflict in conflicts.each()]
        conflicts.need(answers or result.conflicts, "the reason that there is no answer")
    return result


def answer_data(answer: Answer) -> Data:
    return _answers_data(answer.question, [answer])


def answer_at(root: Node) -> Answer:
    return _answers_at(root)[1][0]


def _is_modest(table: Table) -> bool:
    each = weigh(table.obs[0]) + weigh(table.memory[0]) + 17 * table.width
    return len(table) * each <= WHOLE_TABLE_BYTES


def _answers_data(question: Question, answers: Sequence[Answer]) -> Data:
    task, table, known = question.task, question.table, question.known
    runs = [question.reference, *(answer.run for answer in answers)]
    if table and not _is_modest(table):
        kept = tables.continuations(table, (state for run in runs for state in run.states))
        table, known = tables.part(table, kept), -1
        number = table.index
        runs = [replace(run, states=tuple(number[s] for s in run.states)) for run in runs]
        task = replace(task, ending=replace(task.ending, state=number.get(task.ending.state, -1)))
    return {
        "environment": question.environment,
        "seed": question.seed,
        **questions.task_data(task),
        "actions": tables.actions_data(question.actions),
        "grid": questions.grid_data(question.grid),
        "reference": questions.run_data(runs[0]),
        "answers": [
            {
                "satisfied": list(answer.satisfied),
                "deviations": answer.deviations,
                "proven": bool(answer.proven),
                "run": questions.run_data(run),
            }
            for answer, run in zip(answers, runs[1:])
        ],
        "unseen": [atom.label for atom in question.unseen],
        "known": None if known >= FAR else int(known),
        "table": None if table is None else tables.table_data(table),
    }


def _answers_at(root: Node) -> tuple[Question, list[Answer]]:
    actions = tables.actions_at(root["actions"])
    table = tables.table_at(root["table"], len(actions)) if root["table"] else None

    def run_at(node: Node) -> Run:
        run = questions.run_at(node, actions, FAR if table is None else len(table))
        if table is not None:
            edges = [state * table.width + move for state, move in zip(run.states, run.moves)]
            letters = [table.state_letter[run.states[0]], *map(table.letter.__getitem__, edges)]
            follows = tuple(map(table.next.__getitem__, edges)) == run.states[1:]
            advised = tuple(map(table.policy.__getitem__, run.states[:-1])) == run.advised
            node.need(follows and advised, "a run that agrees with the table")
            labelled = tuple(map(table.letters.__getitem__, letters)) == run.letters
            node["labels"].need(labelled, "the labels that the table has")
        return run

    task, unseen = questions.task_at(root, actions), root["unseen"].texts()
    question = Question(
        task,
        actions,
        run_at(root["reference"]),
        root["environment"].text(),
        root["seed"].whole(),
        questions.grid_at(root["grid"]),
        table,
        memory=Budget().memory,
        known=root["known"].whole(-1, FAR) if root["known"] else FAR,
        unseen=tuple(atom for atom in task.atoms if atom.label in unseen),
    )
    answers = []
    for node in root["answers"].each():
        answer = Answer(question, run_at(node["run"]), node["proven"].flag())
        with node.reading():
            found = {"satisfied": list(answer.satisfied), "deviations": answer.deviations}
        for key, value in found.items():
            node[key].need(node[key].value == value, "what its run gives")
        answers.append(answer)
    return question, answers


def _conflict_data(conflict: Conflict) -> Data:
    return {
        "names": list(conflict.names),
        "cause": conflict.cause,
        "text": conflict.text,
        "horizon": conflict.horizon,
    }


def _conflict_at(node: Node) -> Conflict:
    cause: Any = node["cause"].text()
    horizon = node["horizon"].whole(1) if node["horizon"] else None
    return Conflict(node["names"].texts(), cause, node["text"].text(), horizon)


def _training_data(training: Training | None) -> Data | None:
    def point(values: dict[str, float]) -> Data:
        return {name: encode(float(value)) for name, value in values.items()}

    if training is None:
        return None
    return {
        "steps": training.steps,
        "episodes": training.episodes,
        "settled": training.settled,
        "vectors": list(map(point, training.vectors)),
        "reference_point": point(training.reference_point),
        "curve": [[step, encode(float(volume))] for step, volume in training.curve],
    }


def _training_at(node: Node) -> Training | None:
    def point(values: Node) -> dict[str, float]:
        values.need(isinstance(values.value, dict), "an object")
        return {name: tables.number_at(values[name]) for name in values.value}

    if not node:
        return None
    curve = (pair.each(2) for pair in node["curve"].each())
    return Training(
        steps=node["steps"].whole(),
        episodes=node["episodes"].whole(),
        settled=node["settled"].whole(),
        vectors=tuple(map(point, node["vectors"].each())),
        reference_point=point(node["reference_point"]),
        curve=tuple((step.whole(), tables.number_at(volume)) for step, volume in curve),
    )
