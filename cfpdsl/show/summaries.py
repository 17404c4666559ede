"""What `verify`, `over_starts` and `why_not` find."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cfpdsl.answers.conflicts import excused
from cfpdsl.errors import counted
from cfpdsl.show import guarantees, words
from cfpdsl.show.blocks import Block, Notes, TableBlock, as_text, for_notebook
from cfpdsl.show.diff import diff_blocks
from cfpdsl.show.voice import quoted
from cfpdsl.show.words import amount, figure, follows, percent

if TYPE_CHECKING:
    from cfpdsl.answers.contrast import Contrast
    from cfpdsl.answers.result import Result
    from cfpdsl.answers.starts import Share, Starts
    from cfpdsl.answers.verification import Verification


def verification_text(found: Verification) -> str:
    reference, problem = found.reference, found.reference.problem
    positions, sampled = range(len(found.names)), problem.stochastic
    columns = {"preference": list(found.names), "holds": [_holds(found, i) for i in positions]}
    if sampled:
        columns["probability"] = [
            "" if met is None else figure(reference, "probabilities", i)
            for i, met in enumerate(found.satisfied)
        ]
    columns["one run fails at" if sampled else "fails"] = [_fails(found, i) for i in positions]
    if any(margins := [_margin(found, i) for i in positions]):
        columns["margin"] = margins
    return as_text([TableBlock.of(list(columns), zip(*columns.values())), Notes(_basis(found))])


def _holds(found: Verification, i: int) -> str:
    if found.satisfied[i] is not None:
        return "yes" if found.satisfied[i] else "no"
    reference = found.reference
    return (
        figure(reference, "scores", i)
        if reference.problem.stochastic
        else amount(reference.scores[i])
    )


def _fails(found: Verification, i: int) -> str:
    reference, at, run = found.reference, found.fails_at[i], found.runs[i]
    if at is None:
        return ""
    when = f"step {at}: {words.state(reference.problem, run, at)}"
    if reference.problem.stochastic:
        return f"seed {found.seeds[i]}, " * (found.seeds[i] is not None) + when
    weak = " (only because X is false at the last step; WX would hold)" * excused(reference, i)
    return "at the end, " * (at == len(run)) + when + weak


def _margin(found: Verification, i: int) -> str:
    problem, at, run = found.reference.problem, found.fails_at[i], found.runs[i]
    text = words.margin_text(found.margins[i], words.is_broken(problem, run, problem.task.prefs[i]))
    return text + f" of seed {run.seed}" * bool(
        text and at is None and problem.question == "starts"
    )


def _basis(found: Verification) -> list[str]:
    reference, least = found.reference, found.min_probability
    problem = reference.problem
    if not problem.stochastic:
        run = reference.run
        ending = f"The run {words.ENDS[run.end]} after {counted(len(run), 'step')}."
        lines = [f"{ending} It is that of seed {problem.seed}, with its own luck."]
        lines = lines if problem.question == "hindsight" else [ending]
        doubts = f"Not exact: {guarantees.stopped_text(reference.guarantee)}."
        return lines + [doubts] * bool(reference.guarantee.doubts)
    meaning = "always" if found.exact else "in every episode that was played"
    if least and least < 1:
        meaning = f"with a probability of at least {least:g}"
    opening = guarantees.randomness(reference) + guarantees.scope(problem)
    return [
        f"{opening}, a preference must hold {meaning}.",
        guarantees.certainty([reference]),
        *guarantees.rejection(reference.guarantee),
    ]


def starts_text(starts: Starts) -> str:
    headers = ["preference", "reference does", "can be made to", "mean deviations", "most"]
    inexact = sum(not result.exact for result in starts.values())
    sure = f"Not exact on {inexact:,}." if inexact else "Exact on each."
    lines = [f"Over {counted(len(starts), 'seed', ',')}. {sure}"]
    if any(result.question == "hindsight" for result in starts.values()):
        lines.append("In hindsight: each answer holds for its own episode alone.")
    if starts.failures:
        seed, error = next(iter(starts.failures.items()))
        lines.append(f"{len(starts.failures):,} more could not be answered. Seed {seed}: {error}")
    if starts.skipped:
        lines.append(f"{len(starts.skipped):,} more were not reached in time.")
    return as_text([TableBlock.of(headers, map(_share_row, starts.shares)), Notes(lines)])


def _share_row(share: Share) -> list[str]:
    unknown = f" (and {share.unknown:.1%} unknown)" if share.unknown else ""
    costs = share.mean_deviations, share.max_deviations
    shown = ("-" if n is None else f"{n:.3g}" for n in costs)
    return [share.name, f"{share.reference:.1%}", f"{share.achievable:.1%}{unknown}", *shown]


def contrast_text(contrast: Contrast) -> str:
    return as_text(_contrast_blocks(contrast))


def contrast_html(contrast: Contrast) -> str:
    return for_notebook(_contrast_blocks(contrast))


def _contrast_blocks(contrast: Contrast) -> Iterator[Block]:
    yield Notes([contrast_summary(contrast)], "")
    if contrast.answer and not follows(contrast.answer):
        yield from diff_blocks(contrast.diff())


def contrast_summary(contrast: Contrast) -> str:
    problem = contrast.result.problem
    # One required formula forces the action, and any others are the user's.
    under = f" under {quoted('require')}" * (len(problem.task.required) > 1)
    text = (_policy_contrast if problem.stochastic else _run_contrast)(contrast, under)
    return " ".join([contrast.taking + text, *guarantees.hindsight(problem)])


def _run_contrast(contrast: Contrast, under: str) -> str:
    result, answer, reference = contrast.result, contrast.answer, contrast.result.reference
    if answer is None:
        if not (searched := result if contrast.anyhow is None else contrast.anyhow).exact:
            return f" happens in no run that was found{under}.{_incomplete(searched)}"
        return f" happens in no run{under}: none reaches that state and goes on."
    if not answer.deviations and contrast.finishes:
        return " is what the reference already does."
    cost = (
        f"{counted(int(answer.deviations), 'deviation')}, {counted(len(answer.run), 'step')} "
        f"against {reference.steps}, and a return of {amount(answer.total_reward)} against "
        f"{amount(reference.total_reward)}"
    )
    if contrast.finishes:
        return (
            f" can still finish the task, with {cost}.{_incomplete(result) * (not answer.proven)}"
        )
    verdict = f"leaves no way to finish the task{under}"
    if not result.exact:
        verdict = f"finishes the task{under} in no run that was found"
    elif needed := result.conflicts[0].horizon:
        verdict += f" within {counted(result.horizon or 0, 'step')} (it needs {needed})"
    return f" {verdict}. The closest run has {cost}.{_incomplete(result)}"


def _incomplete(result: Result) -> str:
    return "" if result.exact else f" The search was not complete: {result.stopped}."


def _policy_contrast(contrast: Contrast, under: str) -> str:
    result, answer = contrast.result, contrast.answer
    if answer is None:
        best = result.analysis.cause(0).amount or 0
        found = f"finishes the task{under} in at most {percent(best)} of episodes."
        if not result.exact:
            found = f"was not found to finish the task{under} in over {percent(best)} of episodes."
        elif not best:
            found = f"leaves no way to finish the task{under}."
    elif follows(answer):
        found = (
            f"needs no change: the reference finishes{under} without doing otherwise there in "
            f"{figure(answer, 'probability')} of episodes."
        )
    else:
        found = (
            f"can finish the task{under} in {figure(answer, 'probability')} of episodes, with "
            f"{figure(answer, 'deviations')} deviations on average."
        )
    usual = f"The reference finishes in {figure(result.reference, 'finishes')}."
    inexact = f" This is not exact: {result.stopped}." * (not result.exact)
    return f", each time, {found} {usual}{inexact}"
