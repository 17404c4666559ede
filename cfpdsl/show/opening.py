"""A result in plain sentences: what was asked, what the agent does, and the best to be had."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from cfpdsl.errors import counted, listing
from cfpdsl.ops import Formula, Return, Soft
from cfpdsl.show import guarantees, patches, pictures, words
from cfpdsl.show.blocks import Block, Figure, Heading, Notes, Paragraph, Terms, for_notebook
from cfpdsl.show.english import english
from cfpdsl.show.notes import absences, cautions
from cfpdsl.show.table import answers_table, best, entries, footer, nothing_found, patch_list
from cfpdsl.show.words import amount, figure, follows, mean_count, percent

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result
    from cfpdsl.core.problem import Problem
    from cfpdsl.core.task import Objective

_QUESTIONS = {
    "start": "what is the closest behaviour that",
    "hindsight": "what is the closest run that",
    "starts": "what few rules make the agent behave in a way that",
}
_GLOSSARY = (
    "The reference is the agent as it is today. A deviation is a step on which an answer takes "
    "another action than the reference would have taken there."
)
_COLUMNS = (
    'Under a preference is how often it holds, however the episode ends. Under "reference" is how '
    "often the reference has that row's success"
)
_DISTANCE = "Distance sums how far each action is from the reference's, as a share of its range."
_NAMED = 48  # the most letters of preferences' names in a headline


def result_card(result: Result) -> str:
    """For a notebook: with the runs, if they are few."""
    few = len(entries(result)) <= pictures.TOGETHER and pictures.drawable(result.reference)
    return for_notebook(
        [
            Paragraph(headline(result), "headline"),
            *opening(result),
            *explained_table(result),
            *patch_list(result),
            Figure(lambda: pictures.draw_result(result).svg if few else ""),
        ]
    )


def explained_table(result: Result) -> Iterator[Block]:
    """The table, and the notes that the opening doesn't give."""
    table = answers_table(result)
    most = ', and under "best" the most that any policy has' * ("best" in table.headers)
    columns = [f"{_COLUMNS}{most}."] * result.random + [_DISTANCE] * ("distance" in table.headers)
    yield table
    yield Notes([*footer(result), *columns, *cautions(result)])


def headline(result: Result) -> str:
    if nothing := nothing_found(result):
        return nothing
    answer = best(result).answer
    names, met = words.aim(answer), sum(answer.target)
    judged = sum(verdict is not None for verdict in answer.satisfied)
    what = f"satisfy {listing(names)}" if names else "finish the task"
    if len("".join(names)) > _NAMED:
        every = {0: "what is required", 1: "the preference", 2: "both preferences"}
        share = every.get(met, f"all {met} preferences") if met == judged else None
        what = f"satisfy {share or f'{met} of the {judged} preferences'}"
    what = "finish and " * (result.random and bool(names)) + what
    played = f"{answer.evaluation.episodes:,} test " * result.sampled
    often = f" in {percent(answer.probability)} of {played}episodes" * result.random
    if follows(answer):
        return f"As it is, the agent can already {what}{often}."
    if not result.random and not (set(names) - set(_met(result.reference))):
        scores = zip(result.names, answer.scores, result.reference.scores)
        if better := [name for name, ours, theirs in scores if ours > theirs]:
            what = f"do better on {listing(better)}"
    cost = counted(len(answer.rules), "rule") if answer.rules else _deviations(answer)
    hindsight = " in this episode" * (result.question == "hindsight")
    return f"With {cost}, the agent can {what}{often}{hindsight}."


def opening(result: Result) -> Iterator[Block]:
    problem, task = result.problem, result.problem.task
    yield Paragraph(_GLOSSARY, "note")
    yield Heading("What was asked")
    yield Paragraph(
        f"{guarantees.scope(problem)} in {problem.environment}, {_QUESTIONS[result.question]} "
        f"finishes the task{' and meets these preferences' * bool(task.prefs or task.required)}?"
    )
    required = [_reading(machine, "required: ") for machine in task.required]
    yield Terms([*map(_reading, task.prefs), *required])
    yield Paragraph(_meanings(problem), "note")
    yield Paragraph(f"To finish is to {guarantees.rule_text(task.ending)}.")
    yield Heading("What the agent does today")
    yield Paragraph((_rates_today if result.random else _run_today)(result.reference))
    yield Heading(f"The best that {'can be had' if result.exact else 'was found'}")
    yield from _best(result)
    yield Notes([*absences(result), *guarantees.hindsight(problem)], "")


def _reading(pref: Objective, prefix: str = "") -> tuple[str, str]:
    source = pref if isinstance(pref, Return) else pref.source
    formula = str(source) if isinstance(source, Formula | Soft) else pref.name
    return prefix + ": ".join(dict.fromkeys([pref.name, formula])), english(source)


def _meanings(problem: Problem) -> str:
    """What the environment says of its own labels that the question reads."""
    if problem.simulator is None or callable(given := problem.simulator.labeller.given):
        return ""
    known = problem.simulator.profile.meanings or {}
    names = dict.fromkeys(name for a in problem.task.atoms for name in a.names)
    return " ".join(f"{n}: {known[n]}." for n in names if n in known and n not in (given or ()))


def _met(answer: Answer) -> list[str]:
    return [name for name, met in zip(answer.problem.task.names, answer.satisfied) if met]


def _deviations(answer: Answer) -> str:
    if answer.problem.stochastic:
        return f"{mean_count(answer.deviations, 'deviation')} on average"
    return counted(int(answer.deviations), "deviation")


def _run_today(reference: Answer) -> str:
    problem, run = reference.problem, reference.run
    done = "finishes" if reference.finishes else "doesn't finish"
    text = f"It {done} the task: its run {words.ending(problem, run)}."
    return text + _verdicts(reference, problem.task.required)


def _verdicts(answer: Answer, required: Sequence[Objective] = ()) -> str:
    """Sentences on how a run does on each preference, each after a space."""
    problem, run = answer.problem, answer.run
    clauses: dict[str, list[str]] = {"satisfies": [], "breaks": [], "never meets": [], "scores": []}
    for pref, score in zip(
        (*problem.task.prefs, *required), (*answer.scores, *[0] * len(required))
    ):
        if isinstance(pref, Return) or pref.kind == "numeric":
            clauses["scores"].append(f"{amount(score)} on {pref.name}")
        elif not (lost := [at for at, met in problem.monitor.events(run, pref) if not met]):
            clauses["satisfies"].append(pref.name)
        elif not words.is_broken(problem, run, pref):
            clauses["never meets"].append(pref.name)
        else:
            when = f"{len(lost)} times, from" if lost[1:] else "at"
            clauses["breaks"].append(f"{pref.name} {when} step {lost[0]}")
    return "".join(f" It {verb} {listing(names)}." for verb, names in clauses.items() if names)


def _rates_today(reference: Answer) -> str:
    rates = [
        f"{name} in {figure(reference, 'probabilities', i)}"
        for i, name in enumerate(reference.problem.task.names)
        if reference.satisfied[i] is not None
    ]
    text = f"It finishes the task in {figure(reference, 'finishes')} of episodes."
    if rates:
        text += f" However an episode ends, it satisfies {listing(rates)}."
    ranges = " Each range is a 95% confidence interval." * bool(reference.evaluation.bounds)
    return text + ranges


def _best(result: Result) -> Iterator[Block]:
    entry = best(result)
    answer, reference = entry.answer, result.reference
    if follows(answer):
        yield Paragraph("No answer differs from the reference." * reference.alone * bool(result))
    elif answer.rules:
        yield Paragraph(f"{entry.title} {patches.achievement(answer)}")
        yield patches.readings(answer)
    elif result.random:
        yield Paragraph(
            f"{entry.title} {patches.success(answer)} in {figure(answer, 'probability')} of "
            f"episodes, where the reference does in {percent(answer.reference_probability)}. It "
            f"takes {_deviations(answer)}.{patches.ceiling(answer) * result.exact}"
        )
    else:
        least = counted(int(answer.lower_bound), "deviation")
        floor = f"; it would need at least {least}" * bool(answer.lower_bound)
        sure = "No run does as well with fewer deviations."
        sure = sure if answer.proven else f"A closer run may exist{floor}."
        yield Paragraph(
            f"{entry.title} takes {_deviations(answer)}, and {counted(len(answer.run), 'step')} "
            f"against the reference's {reference.steps}.{_verdicts(answer)} {sure}"
        )
