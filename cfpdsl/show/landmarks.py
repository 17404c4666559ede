"""The cells of a map that the preferences are about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from cfpdsl.ops import Formula, Soft
from cfpdsl.rm import RewardMachine

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.core.step import Cell, Letter, Valuation

_MOST_STATES = 50_000  # of a model, that are looked at


def landmarks(answers: Sequence[Answer]) -> dict[str, list[Cell]]:
    """For each condition that the cell alone decides, the cells that are the exception.

    They are those that the answers' runs, and the model as far as it can be placed, have seen.
    """
    problem, letters = answers[0].problem, defaultdict["Cell", set["Letter"]](set)
    for cell, valuation in set(_placed(answers)):
        letters[cell].add(problem.monitor.letter(valuation))
    machines = [
        m for m in (*problem.task.prefs, *problem.task.required) if isinstance(m, RewardMachine)
    ]
    sources = [m.source.body if isinstance(m.source, Soft) else m.source for m in machines]
    pending, found = [f for f in reversed(sources) if isinstance(f, Formula)], {}
    seen, kinds = set[Formula](), set().union(*letters.values())
    while pending:
        if (formula := pending.pop()) in seen:
            continue
        seen.add(formula)
        if not (formula.temporal or formula.op == "not" or any(a.of_step for a in formula.atoms)):
            truth = {letter: formula.holds([letter]) for letter in kinds}
            verdicts = {cell: {truth[letter] for letter in here} for cell, here in letters.items()}
            if all(len(here) == 1 for here in verdicts.values()):
                holds = 2 * sum(True in here for here in verdicts.values()) <= len(verdicts)
                if cells := sorted(cell for cell, here in verdicts.items() if holds in here):
                    found[f"{formula} {'holds' if holds else 'does not hold'}"] = cells
                continue
        pending += reversed(formula.args)
    return found


def _placed(answers: Sequence[Answer]) -> Iterator[tuple[Cell, Valuation]]:
    """A model keeps no cells, so its states are placed by a rule that the runs bear out."""
    grid, runs = (
        answers[0].problem.grid,
        [e.episode for a in answers for e in a.evaluation.examples],
    )
    known = [
        state for run in runs for state in zip(run.cells or (), run.observations, run.valuations)
    ]
    yield from ((cell, valuation) for cell, _, valuation in known)

    def by_labels(obs: Any, valuation: Valuation) -> Any:
        numbers = valuation.numbers()
        return (int(numbers["row"]), int(numbers["col"])) if {"row", "col"} <= {*numbers} else None

    def by_index(obs: Any, valuation: Valuation) -> Any:
        return divmod(obs, len(grid.rows[0])) if grid and type(obs) is int else None

    for place in (by_labels, by_index):
        if all(place(obs, valuation) == cell for cell, obs, valuation in known):
            states = islice(answers[0].analysis.states, _MOST_STATES)
            yield from ((cell, v) for obs, v in states if (cell := place(obs, v)))
            return
