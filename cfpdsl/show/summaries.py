"""What `verify` and `over_starts` find, as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cfpdsl.answers.notes import excused
from cfpdsl.answers.words import amount
from cfpdsl.errors import counted, printable
from cfpdsl.show.table import ENDS
from cfpdsl.show.text import table_text

if TYPE_CHECKING:
    from cfpdsl.answers.survey import Share, Survey
    from cfpdsl.answers.verification import Verification


def verification_text(found: Verification) -> str:
    reference, rows = found.reference, []
    for i, (met, at) in enumerate(zip(found.satisfied, found.fails_at)):
        when = ""
        if at is not None:
            when = "at the end, " * (at == reference.steps)
            when += f"step {at}: {reference.run.words[at]}"
            if excused(reference, i):
                when += " (only because X is false at the last step; WX would hold)"
        verdict = amount(reference.scores[i]) if met is None else "yes" if met else "no"
        rows.append([found.names[i], verdict, when])
    ending = f"The run {ENDS[reference.run.end]} after {counted(reference.steps, 'step')}."
    return f"{table_text(['preference', 'holds', 'fails'], rows)}\n\n{ending}"


def survey_text(survey: Survey) -> str:
    headers = ["preference", "reference does", "can be made to", "mean deviations", "most"]
    inexact = sum(not result.exact for result in survey.values())
    sure = f"Not exact on {inexact:,}." if inexact else "Exact on each."
    lines = [f"Over {counted(len(survey), 'seed', ',')}. {sure}"]
    if survey.failures:
        seed, error = next(iter(survey.failures.items()))
        lines.append(f"{len(survey.failures):,} more could not be answered. Seed {seed}: {error}")
    table = table_text(headers, list(map(_share_row, survey.shares)))
    return "\n".join([table, "", *map(printable, lines)])


def _share_row(share: Share) -> list[str]:
    unknown = f" (and {share.unknown:.1%} unknown)" if share.unknown else ""
    costs = share.mean_deviations, share.max_deviations
    shown = ("-" if n is None else f"{n:.3g}" for n in costs)
    return [share.name, f"{share.reference:.1%}", f"{share.achievable:.1%}{unknown}", *shown]
