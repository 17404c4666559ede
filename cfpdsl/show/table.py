"""A result as a table: an answer per row, a preference per column, and what stands under it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cfpdsl.core.task import SLACK
from cfpdsl.errors import counted, listing
from cfpdsl.show import guarantees, words
from cfpdsl.show.blocks import Block, Notes, Paragraph, Row, TableBlock, as_text
from cfpdsl.show.notes import notes
from cfpdsl.show.patches import patch_blocks
from cfpdsl.show.svg import colour
from cfpdsl.show.words import amount, figure, follows, number, percent

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result


class ResultRow(NamedTuple):
    """A row of a result. Every view calls it by the same key, and gives it the same colour."""

    key: str
    """"reference", or the answer's number."""
    answer: Answer

    @property
    def title(self) -> str:
        return f"Answer {self.key}" if self.key.isdigit() else self.key.capitalize()

    @property
    def colour(self) -> str:
        return colour(self.answer.row or int(not follows(self.answer)))


def entries(result: Result) -> list[ResultRow]:
    """The reference, as its first answer if it has one, and then the other answers."""
    rows = [ResultRow(str(n), answer) for n, answer in enumerate(result)]
    own = rows.pop(0).answer if rows and follows(rows[0].answer) else result.reference
    return [ResultRow("reference", own), *rows]


def best(result: Result) -> ResultRow:
    """The cheapest answer that meets the most preferences, the most often; or else the reference.

    If the reference meets as many, it is the one with the best counts and sums.
    """
    rows = entries(result)
    rows = rows[not (result and follows(result[0])) :] or rows
    most = max((sum(row.answer.target), row.answer.probability) for row in rows)
    rows = [row for row in rows if (sum(row.answer.target), row.answer.probability) == most]
    return max(rows, key=lambda row: row.answer.scores) if follows(rows[0].answer) else rows[0]


def result_text(result: Result) -> str:
    return as_text(result_blocks(result))


def result_blocks(result: Result) -> Iterator[Block]:
    yield Paragraph(nothing_found(result), "headline")
    yield answers_table(result)
    yield Notes(footer(result) + notes(result))
    yield from patch_list(result)


def patch_list(result: Result) -> Iterator[Block]:
    for n, answer in enumerate(result):
        if answer.rules:
            yield from patch_blocks(answer, f"Answer {n}")


def nothing_found(result: Result) -> str:
    """The headline, if something is amiss and no answer differs from the reference."""
    if not all(map(follows, result)):
        return ""
    if not result:
        return "No answer exists." if result.exact and not result.random else "No answer was found."
    met = [any(answer.target[i] for answer in result) for i in range(len(result.names))]
    verdicts = zip(result.names, result.reference.satisfied, met)
    failed = [name for name, own, ever in verdicts if own is not None and not ever]
    if not failed:
        return ""
    rates = zip(result.names, result.reference.probabilities)
    more = " more often" * any(rate for name, rate in rates if name in failed)
    return f"No change to the reference was found that satisfies {' or '.join(failed)}{more}."


def answers_table(result: Result) -> TableBlock:
    """The reference has a row even if it is no answer."""
    rows = []
    for key, answer in entries(result):
        title = key + " (no change)" * follows(answer)
        if key == "reference":
            counts = bool(result) and result[0] is answer
            title = "0 (reference)" if counts else "reference" + "*" * (not result.random)
        columns = (_policy_columns if result.random else _run_columns)(result, answer)
        rows.append(Row([title, *(cell for _, cell in columns)], key=key))
    return TableBlock(["answer", *(header for header, _ in columns)], rows, "answers", result.names)


def _run_columns(result: Result, answer: Answer) -> list[tuple[str, str]]:
    return [
        *zip(result.names, map(_verdict, answer.satisfied, answer.violations, answer.scores)),
        ("deviations", words.cost(answer)),
        *[("distance", number(answer.distance))] * result.problem.actions.continuous,
        ("steps", str(answer.steps)),
        ("return", amount(answer.total_reward)),
        ("ends", words.ENDS[answer.run.end]),
    ]


def _verdict(met: bool | None, violations: float | None, score: float) -> str:
    if violations:
        return counted(round(violations), "violation")
    return amount(score) if met is None else "yes" if met else "no"


def _policy_columns(result: Result, answer: Answer) -> list[tuple[str, str]]:
    rates = (
        number(score) if aimed is None else percent(rate) + "*" * aimed
        for rate, score, aimed in zip(answer.probabilities, answer.scores, answer.satisfied)
    )
    patches, most = any(a.rules for a in result), answer.best_probability
    bounded = any(a.best_probability is not None for a in (result.reference, *result))
    return [
        *zip(result.names, rates),
        ("finishes", percent(answer.finishes)),
        ("success", figure(answer, "probability")),
        ("reference", percent(answer.reference_probability)),
        *[("best", "-" if most is None else percent(most))]
        * (bounded and (patches or not result.sampled)),
        *[("rules", str(len(answer.rules)))] * patches,
        ("deviations", figure(answer, "deviations")),
        *[("distance", number(answer.distance))] * result.problem.actions.continuous,
        ("steps", number(answer.steps)),
        ("return", number(answer.total_reward)),
    ]


def footer(result: Result) -> list[str]:
    """How sure the result is, which question it answers, and which runs counted."""
    problem, reference = result.problem, result.reference
    sure = guarantees.certainty([reference, *result])
    scope, must = guarantees.scope(problem), guarantees.must(problem)
    if result.random:
        starred = ", with each preference marked * satisfied" * any(a.mask for a in result)
        success = f"{guarantees.randomness(reference)}{scope}, success is to {must}{starred}."
        return [success, *_choice(result), sure]
    lines = [sure, f"{scope}, runs must {must}.", *guarantees.hindsight(problem)]
    if not (result and follows(result[0])):
        breaks = problem.monitor.judge(reference.run).breaks
        broken = [problem.task.required[k].name for k in breaks]
        if broken or not reference.finishes:
            why = f"breaks {listing(broken)}" if broken else "doesn't finish the task"
            lines.append(f"* The reference is no answer: it {why}.")
    return lines


def _choice(result: Result) -> list[str]:
    """How a policy was chosen for each target, where a model chose it."""
    stop, least = result.guarantee.stop, result.problem.task.min_probability
    if result.question == "starts" or (stop and stop.reason == "sampled") or not result:
        return []
    bound = (
        f"of at least {100 * least:g}%" if least else f"within {100 * SLACK:g} point of the best"
    )
    hedge = " in the estimated model" * result.sampled
    return [f"Each answer has the fewest expected deviations for a success rate {bound}{hedge}."]
