"""Simpler patches that may do the same as a given one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from cfpdsl.learn.rules.features import Clause, Clauses, Effect, Features, Test, digits, rounded


def simpler(features: Features, clauses: Clauses, episodes: list[Any]) -> Iterator[Clauses]:
    """Without a rule, a test, a weight or a digit, or with a plainer effect. Each episode is given
    by its rows.
    """
    for at in range(len(clauses)):
        yield clauses[:at] + clauses[at + 1 :]
    for at, clause in enumerate(clauses):
        for others in (_refitted(features, clause, episodes), _plainer(features, clause)):
            for other in others:
                yield (*clauses[:at], other, *clauses[at + 1 :])


def _plainer(features: Features, clause: Clause) -> Iterator[Clause]:
    tests, effect = clause
    if effect.kind == "ask":
        for index in range(min(len(features.actions), 8)):
            yield Clause(tests, Effect("do", index))
        for a, b in ((effect.a, 0), (1, effect.b), (_coarser(effect.a), _coarser(effect.b))):
            yield Clause(tests, effect._replace(a=a, b=b))
    for at, test in enumerate(tests):
        rest = [*tests[:at], *tests[at + 1 :]]
        yield Clause.of(rest, effect)
        if test.absolute:  # one side of it
            side = test._replace(absolute=False)
            yield Clause.of([*rest, side], effect)
            yield Clause.of([*rest, side.negated()._replace(value=-test.value)], effect)
        if features.columns[test.column].kind == "real":
            yield Clause.of([*rest, test._replace(value=_coarser(test.value))], effect)


def _coarser(number: float) -> float:
    return float(f"{number:.{max(digits(number) - 1, 1)}g}")


def _refitted(features: Features, clause: Clause, episodes: list[Any]) -> Iterator[Clause]:
    """With some of its tests replaced by a bound on one of their variables, which is fitted so
    that the rule fires at about the same steps.
    """
    tests, effect = clause
    real = [test for test in tests if test.column in features.real]
    for count in range(len(real), 0, -1):
        for old in combinations(real, count):
            if count == 1 and not old[0].weight:
                continue
            rest = [test for test in tests if test not in old]
            rows, held, fires = map(
                np.concatenate,
                zip(*((r, features.holds(rest, r), features.holds(old, r)) for r in episodes)),
            )
            if effect.kind == "do":
                held &= rows[:, features.proposed] != effect.target
            columns = {test.column for test in old} | {test.other for test in old if test.weight}
            fits = [_stump(rows[held, i], fires[held], features, i) for i in columns if held.any()]
            for errors, test in sorted(fits)[:1]:
                if errors < fires[held].sum():
                    yield Clause.of([*rest, test], effect)


def _stump(values: Any, wanted: Any, features: Features, column: int) -> tuple[int, Test]:
    """The bound on a column that errs on the fewest values, after the number of those."""
    order = np.argsort(values := np.nan_to_num(values, posinf=0, neginf=0))
    above = np.cumsum(2 * wanted[order] - 1) + (~wanted).sum()  # errors of "> each value"
    errors = np.array([above, len(values) - above])
    side, at = np.unravel_index(errors.argmin(), errors.shape)
    value = rounded(values[order[at : at + 2]].mean(), features.scales[column])
    return int(errors[side, at]), Test(column, "><"[side], value)
