"""Figures, states and runs in words, as results of every kind say them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.core.step import FAILURE, GOAL
from cfpdsl.core.values import brief
from cfpdsl.errors import counted
from cfpdsl.ops import Return

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.problem import Grid, Problem
    from cfpdsl.core.step import Valuation
    from cfpdsl.core.task import Objective
    from cfpdsl.ops.robustness import Margin

ENDS = {
    "terminated": "terminates",
    "truncated": "is truncated",
    "horizon": "reaches the horizon",
    "loops": "loops",
}
_PLACES = {"#": "wall", "S": "start", "G": "goal", "C": "hazard", "T": "treasure"}
_SHARES = ("probability", "probabilities", "finishes")
_LISTED = 10  # groups of equal actions, in a folded stretch
_VARIABLES = 4  # in a state's words, unless the preferences mention more


def amount(reward: object, digits: int = 6) -> str:
    """A reward or a return, which may be a vector."""
    parts = [f"{part + 0:.{digits}g}" for part in np.ravel(np.asarray(reward, float)).tolist()]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def signed(change: object, digits: int = 6) -> str:
    """A change in a number or a vector; nothing if there is none."""
    text = "0" if change is None else amount(change, digits)
    return "" if text == "0" else "+" * text[0].isdigit() + text


def percent(probability: float) -> str:
    """A probability, never rounded to certainty."""
    if probability < 0.0005 or probability >= 0.9995:
        sure = min(probability, 1 - probability) < 1e-12
        return [["<0.1%", "0%"], [">99.9%", "100%"]][int(probability > 0.5)][int(sure)]
    return f"{probability:.1%}"


def number(value: Any) -> str:
    """A mean, to about three digits."""
    if np.ndim(value):
        return f"({', '.join(map(number, value))})"
    if value != value:
        return "-"
    if abs(value) >= 100:
        return f"{value + 0:.0f}"
    return "<0.001" if 0 < value < 1e-3 else f"{value + 0:.3g}"


def mean_count(value: float, noun: str) -> str:
    return f"{number(value)} {noun}{'s' * (number(value) != '1')}"


def figure(answer: Answer, name: str, pref: int | None = None) -> str:
    """One of a policy's figures, with its interval if it is an estimate."""
    value, (low, high) = getattr(answer, name), (None, None)
    if pref is not None:
        value = value[pref]
    if answer.evaluation.bounds:
        low, high = answer.intervals[name] if pref is None else answer.intervals[name][pref]
    if name in _SHARES:
        ends = "" if low is None or high is None else f" ({100 * low:.1f}-{100 * high:.1f})"
        return percent(value) + ends
    reach = 0 if high is None or np.ndim(value) else high - value
    return number(value) + f" ±{float(f'{reach:.2g}'):g}" * bool(reach)


def cost(answer: Answer) -> str:
    """A run's deviations, with the fewest that may do if that is less."""
    if answer.proven:
        return f"{answer.deviations}"
    return f"{answer.deviations}" + (f"; at least {n}" if (n := answer.lower_bound) else "?")


def follows(answer: Answer) -> bool:
    """Whether it is the reference policy, whatever it aims for."""
    return not (answer.deviations or answer.rules)


def aim(answer: Answer) -> list[str]:
    """The names of all that a policy's success satisfies."""
    task = answer.problem.task
    wanted = [name for name, aimed in zip(task.names, answer.target) if aimed]
    return wanted + [machine.name for machine in task.required]


def margin_text(margin: Margin | None, broken: bool) -> str:
    """The reading that decides a formula; nothing if no number does."""
    if margin is None or margin.reading is None:
        return ""
    return f"{'worst' if broken else 'closest call'}: {margin}"


def is_broken(problem: Problem, run: Episode, pref: Objective) -> bool:
    """Whether a run violates a preference, rather than ending before it is met."""
    if isinstance(pref, Return) or pref.kind == "numeric":
        return False
    if all(met for _, met in problem.monitor.events(run, pref)):
        return False
    return not pref.boolean or problem.monitor.settled(run, pref)


def mentioned(problem: Problem) -> list[str]:
    """The numeric variables that the question reads, in its order."""
    return list(dict.fromkeys(name for atom in problem.task.atoms for name in atom.variables))


def state(problem: Problem, run: Episode, step: int) -> str:
    return described(problem, run.words[step], run.observations[step], run.valuations[step])


def is_bare(words: str) -> bool:
    """Whether an observation's own text tells a reader nothing: an array, or unnamed floats."""
    return bool(re.search(r"array>|\d\.\d|\de-\d|\.\.\.$", words))


def described(problem: Problem, words: str, obs: Any, valuation: Valuation) -> str:
    """A state in the variables that the question reads, or else in the environment's own words."""
    real = dict(valuation.values)
    numbers = valuation.numbers()
    first = [name for name in mentioned(problem) if name in numbers]
    bare = words == brief(obs) and is_bare(words)
    if not bare and (problem.grid or not real.keys() & first):
        return words
    names = list(dict.fromkeys([*first, *real]))[: max(_VARIABLES - bool(first), len(first))]
    parts = [f"{name} = {numbers[name]:.4g}" for name in names]
    if not parts:
        read = {atom.label for atom in problem.task.atoms}
        labels = sorted(valuation.labels - {GOAL, FAILURE}, key=lambda x: (x not in read, x))
        small = "array>" not in words
        parts = [*labels[:_VARIABLES], *islice(_entries("obs", obs), _VARIABLES * small)]
    return ", ".join(parts[: max(_VARIABLES, len(first))]) or "no label holds"


def _entries(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _entries(f'{name}["{key}"]', part)
    elif isinstance(value, tuple | list) or np.ndim(value):
        for index, part in enumerate(value):
            yield from _entries(f"{name}[{index}]", part)
    else:
        yield f"{name} = {brief(value)}"


def places(grid: Grid) -> dict[str, str]:
    """What the map's characters are called."""
    return _PLACES | dict(grid.legend)


def last_state(problem: Problem, run: Episode) -> str:
    """Where a run ends, with the name of that place if it is the goal or a hazard."""
    words, grid = state(problem, run, len(run)), problem.grid
    if grid and run.cells and 0 <= (cell := run.cells[-1])[0] < len(grid.rows):
        mark = grid.rows[cell[0]][cell[1] : cell[1] + 1]
        if mark in ("G", "C") and places(grid)[mark] not in words:
            return f"{words} ({places(grid)[mark]})"
    return words


def ending(problem: Problem, run: Episode) -> str:
    """As in: terminates after 6 steps, in state "row 1, column 1 (hole)"."""
    steps = counted(len(run), "step")
    return f'{ENDS[run.end]} after {steps}, in state "{last_state(problem, run)}"'


def actions(problem: Problem, run: Episode, steps: range) -> str:
    """The actions at these steps, as in "up, right x3"; of many, the first few."""
    if problem.actions.continuous and len(steps) > 2:
        return counted(len(steps), "continuous action")
    names = map(problem.actions.name, run.actions[steps.start : steps.stop])
    groups = [(name, len(list(same))) for name, same in groupby(names)]
    words = [name if times == 1 else f"{name} x{times}" for name, times in groups]
    if len(words) > _LISTED:
        words[5:] = [f"and {sum(times for _, times in groups[5:])} more"]
    unnamed = re.match(r"[-(\d]", groups[0][0])
    return f"action{'s' * (len(groups) > 1)} " * bool(unnamed) + ", ".join(words)


def some(numbers: Sequence[int]) -> str:
    """The first few of a list."""
    more = f" and {len(numbers) - 8} more" * (len(numbers) > 8)
    return ", ".join(map(str, numbers[:8])) + more
