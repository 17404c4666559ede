"""A result for a random environment as a table, and `verify`'s."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cfpdsl.answers.words import percent
from cfpdsl.errors import counted, printable
from cfpdsl.learn.cmdp.targets import SLACK
from cfpdsl.show.text import table_text

if TYPE_CHECKING:
    from cfpdsl.answers.chance.answer import ChanceAnswer
    from cfpdsl.answers.chance.result import ChanceResult
    from cfpdsl.answers.chance.verification import ChanceVerification


def number(value: float) -> str:
    """A mean, to about three digits."""
    if value != value:
        return "-"
    return (
        f"{value + 0:.0f}"
        if abs(value) >= 100
        else "<0.001"
        if 0 < value < 1e-3
        else f"{value + 0:.3g}"
    )


def figure(answer: ChanceAnswer, name: str, pref: int | None = None) -> str:
    """One of an answer's figures, with its interval if it has one."""
    value, interval = getattr(answer, name), (answer.intervals or {}).get(name)
    if pref is not None:
        value, interval = value[pref], interval and interval[pref]
    if name in ("probability", "probabilities", "finishes"):
        ends = interval and "-".join(f"{100 * end:.1f}" for end in interval)
        return percent(value) + (f" ({ends})" if ends else "")
    return number(value) + (f" ±{interval[1] - value:.2g}" if interval and value else "")


def chance_table(result: ChanceResult) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows. The reference comes first, as an answer or not."""
    answers: list[Any] = list(result)
    titled = [(f"{n}{' (reference)' * a.strategy.follows}", a) for n, a in enumerate(answers)]
    if not any(answer.strategy.follows for answer in answers):
        titled.insert(0, ("reference", result.reference))
    rows = [
        [
            title,
            *(f"{percent(p)}{'*' * aim}" for p, aim in zip(answer.probabilities, answer.target)),
            percent(answer.finishes),
            figure(answer, "probability"),
            percent(answer.reference_probability),
            *([] if result.sampled else [percent(answer.best_probability)]),
            figure(answer, "deviations"),
            number(answer.steps),
            number(answer.total_reward),
        ]
        for title, answer in titled
    ]
    success = ["success", "reference", *([] if result.sampled else ["best"])]
    return ["answer", *result.names, "finishes", *success, "deviations", "steps", "return"], rows


def certainty(answers: list[ChanceAnswer], stopped: str | None) -> str:
    """Where the figures come from, and the horizon."""
    question = answers[0].question
    evidence, horizon = question.evidence, counted(question.arena.horizon, "step")
    if evidence.doubt:
        counts = sorted({answer.claim.episodes for answer in answers})
        many = " to ".join(dict.fromkeys(f"{n:,}" for n in (counts[0], counts[-1])))
        sure = f"Not exact: {stopped}. Figures are from {many} fresh episodes, with 95% intervals."
    else:
        basis = f"for {evidence.source}, which {evidence.steps:,} real steps agree with"
        sure = f"Not exact: {stopped}. Figures are {basis}." if stopped else f"Exact {basis}."
    assumed = ", as there is no time limit; horizon= sets another" * question.assumed_horizon
    return f"{sure} Horizon: {horizon}{assumed}."


def chance_footer(result: ChanceResult) -> list[str]:
    question, answers = result.question, list[Any](result)
    required = "".join(f", and satisfy {machine.name}" for machine in question.task.required)
    starred = ", with each preference marked * satisfied" * any(any(a.target) for a in answers)
    least = question.min_probability
    bound = (
        f"of at least {100 * least:g}%" if least else f"within {100 * SLACK:g} point of the best"
    )
    return [
        f"The environment is random. Success is to {result.rule}{required}{starred}.",
        f"Each answer has the fewest expected deviations for a success rate {bound}"
        f"{' in the estimated model' * result.sampled}.",
        certainty([result.reference, *answers], result.stopped),
        *result.notes,
    ]


def verification_text(found: ChanceVerification) -> str:
    reference, least = found.reference, found.min_probability
    rows = [
        [
            found.names[i],
            "yes" if found.satisfied[i] else "no",
            figure(reference, "probabilities", i),
            "" if at is None else f"step {at}: {found.runs[i].words[at]}",
        ]
        for i, at in enumerate(found.fails_at)
    ]
    meaning = "always" if found.exact else "in every episode that was played"
    if least and least < 1:
        meaning = f"with a probability of at least {least:g}"
    evidence = reference.question.evidence
    lines = [
        f"The environment is random. A preference must hold {meaning}.",
        certainty([reference], evidence.doubt),
        *filter(None, [evidence.rejected]),
    ]
    table = table_text(["preference", "holds", "probability", "one run fails at"], rows)
    return "\n".join([table, "", *map(printable, lines)])
