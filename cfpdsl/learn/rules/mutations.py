"""Random changes to a patch, drawn from the states that its episodes pass through."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cfpdsl.learn.rules.features import MAX_TESTS, Clause, Clauses, Effect, Features, Test, rounded
from cfpdsl.learn.rules.trials import ScoredRun

_SIGN = {">": 1, "<": -1}
# The weight of each change, for an episode that fails and for one that succeeds.
_CHANGES = {"add": (3.5, 0.8), "drop": (0.7, 0.7), "effect": (1, 1), "tune": (2, 2)}
_CHANGES |= {"nudge": (5, 1), "shake": (2, 1), "tilt": (1.5, 2), "tighten": (0.7, 5)}
_CHANGES |= {"narrow": (1.3, 4), "widen": (1.3, 1), "retest": (0.7, 0.3), "latch": (0.7, 0.3)}


class Mutations:
    """`literals` are the target's atoms as tests, whose variables are tried most often."""

    def __init__(
        self, features: Features, literals: Sequence[Test], max_rules: int, rng: random.Random
    ) -> None:
        self.features, self.literals, self.max_rules, self.rng = features, literals, max_rules, rng
        self.columns, self.scales = features.columns, features.scales
        names = {name for test in literals for name in self.columns[test.column].term.variables}
        self.focus = [i for i, column in enumerate(self.columns) if column.name in names]
        self.focus += [test.column for test in literals if test.column not in self.focus]
        self.focus += [i for i, column in enumerate(self.columns) if not column.name]
        plain = (i for i in features.real if self.columns[i].term.variable)
        self._summands = [i for i in plain if i < features.proposed]
        # Each label is as likely as any other, however many values or entries it has.
        roots = [column.name.partition("[")[0] for column in self.columns]
        self.shares = [
            roots.count(root) ** -(1 if c.kind == "flag" else 0.5)
            * (1 if c.kind == "real" else 0.5)
            for root, c in zip(roots, self.columns)
        ]

    def draw(self, clauses: Clauses, run: ScoredRun) -> str:
        """A kind of change that suits an episode."""
        weights = [pair[run.succeeds] for pair in _CHANGES.values()]
        untouched = not (run.succeeds or run.deviations) and self.rng.random() < 0.3
        return "add" if untouched or not clauses else self.rng.choices([*_CHANGES], weights)[0]

    def mutate(
        self,
        change: str,
        clauses: Clauses,
        run: ScoredRun,
        runs: Sequence[ScoredRun],
        at: int | None = None,
    ) -> Clauses:
        """Change the rule `at`, or any, with an eye to one of the runs. It may stay as it was."""
        rng, changed = self.rng, list(clauses)
        if change == "add":
            if len(changed) == self.max_rules:
                changed.pop(rng.randrange(len(changed)))
            changed.insert(rng.choice([0, len(changed)]), self._rule(run, runs))
            return tuple(changed)
        at = rng.randrange(len(clauses)) if at is None else at
        # A boundary that turned about the failing episode's states would leave that as it is.
        run = rng.choice(runs) if change in ("tilt", "shake") else run
        if change == "drop":
            del changed[at]
        elif change in ("tighten", "halve", "narrow"):
            changed[at] = self._trimmed(change, clauses, at, runs)
        else:
            firing = np.flatnonzero(self.features.firing(clauses, run.rows) == at)
            step = rng.choice(firing.tolist() or range(len(run.rows)))
            changed[at] = self._change(change, clauses[at], run, step)
        return tuple(changed)

    def _change(self, change: str, clause: Clause, run: ScoredRun, step: int) -> Clause:
        tests, effect, rows = list(clause.tests), clause.effect, run.rows
        if change == "shake":
            tests, effect = [self._nudge(test, run, rows) for test in tests], self._tune(effect)
        elif change == "effect":
            effect = self._effect(rows[step])
        elif change == "tune":
            effect = self._tune(effect)
        elif tests:
            test = tests.pop(self.rng.randrange(len(tests)))
            held = rows[self.features.holds(tests, rows)]
            if change == "retest":
                tests.append(self._test(rows, step))
            elif change == "latch":  # between "it holds" and "it has held so far"
                latched = test.negated()._replace(past=0 if test.past else -1)
                tests.append(latched if test.column < self.features.proposed else test)
            elif change == "nudge":
                tests.append(self._nudge(test, run, held if len(held) else rows))
            elif change == "tilt":
                tests.append(self._tilt(test, held if len(held) else rows))
        return Clause.of(tests, effect)

    def _trimmed(self, change: str, clauses: Clauses, at: int, runs: Sequence[ScoredRun]) -> Clause:
        """With a tighter bound, or a new test, that cuts off a share of the rule's deviations."""
        rng, (tests, effect) = self.rng, clauses[at]
        some = rng.sample(runs, min(len(runs), 8))
        parts = [r.rows[r.deviating & (self.features.firing(clauses, r.rows) == at)] for r in some]
        rows, bounds = np.concatenate(parts), [test for test in tests if test.relation in _SIGN]
        if not len(rows):
            return clauses[at]
        if bounds and change != "narrow":
            test = rng.choice(bounds)
            share = rng.uniform(0.2, 0.8) if change == "halve" else 0.4 * 40 ** -rng.random()
        else:
            test = self._present(rows, rng.randrange(len(rows)))._replace(other=0, weight=0.0)
            if self.literals and rng.random() < 0.5:
                test = self._literal(some[0].rows)
            share = 0.5 * 8 ** -rng.random()
        if test.past:
            test = self._moved(test, 0.6 * abs(self._step()) * test.past)
        elif test.relation in _SIGN:
            values = np.nan_to_num(test.term(rows), posinf=0, neginf=0)
            value = np.quantile(values, share if test.relation == ">" else 1 - share)
            test = self._moved(test._replace(value=value), 0)
        kept = [other for other in tests if other != test._replace(value=other.value)]
        return Clause.of([*rng.sample(kept, min(len(kept), MAX_TESTS - 1)), test], effect)

    # New rules

    def guesses(self, run: ScoredRun) -> Iterator[Clauses]:
        """Where a bound was never reached: until it is, ask as if its variable were far off."""
        for test in () if run.lost else self.literals:
            if test.column in self.features.askable and "=" not in test.relation:
                until = self._unmet(test, run.rows)._replace(past=-1)
                for shift in np.array([-6, -2, 2, 6]) * self.scales[test.column]:
                    effect = Effect("ask", test.column, 1, rounded(shift, 3 * abs(shift)))
                    yield (Clause((until,), effect),)

    def _rule(self, run: ScoredRun, runs: Sequence[ScoredRun]) -> Clause:
        """A rule that changes a step before the blamed one, most often shortly before it."""
        rng, rows, last = self.rng, run.rows, min(max(run.blame, 1), len(run.rows))
        lag = rng.randint(1, last) if rng.random() < 0.5 else int((last + 1) ** rng.random())
        step, style = last - min(lag, last), rng.random()
        if style < (0.4 if self.features.real else 0.15) and self.literals:
            tests = self._from_target(run, rows[min(last, len(rows) - 1)])
            tests += [self._test(rows, step)] * (rng.random() < 0.4)
        elif style < 0.7 and run.lost:
            step = last - int(min(last, 3) ** rng.random()) if not self.features.real else step
            tests = self._separating(run, step, runs)
        else:
            tests = [self._test(rows, step) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3]))]
        # What is to hold for a whole stretch of the episode is more often a matter of asking.
        asking = 0.7 if all(test.past for test in tests) else 0.35
        return Clause.of(tests[-MAX_TESTS:], self._effect(rows[step], asking))

    def _from_target(self, run: ScoredRun, row: Any) -> list[Test]:
        """Near the violation; or, where something was still to happen, until it has."""
        rng, tests = self.rng, []
        for test in rng.sample(self.literals, min(len(self.literals), rng.randint(2, MAX_TESTS))):
            until = rng.random() < (0.1 if run.lost else 0.8)
            if self.features.holds([test], run.rows[:1])[0] and (until or rng.random() < 0.8):
                test = test.negated()
            elif not until and "=" not in test.relation and rng.random() < 0.2:
                test = test if self.features.holds([test], row[None])[0] else test.negated()
            if until:
                tests.append(test._replace(past=rng.choice([-1, -1, -1, 1])))
            else:
                tests.append(self._moved(test, -1.5 * abs(self._step())))
        bounds = [t for t in tests if t.column in self._summands and t.relation in _SIGN]
        if len(bounds) == 2 and not any(test.past for test in bounds) and rng.random() < 0.5:
            # Two bounds meet in a corner, which one slanted bound cuts off sooner.
            first, second = sorted(bounds)
            unit = self.scales[first.column] / self.scales[second.column]
            size = _SIGN[first.relation] * _SIGN[second.relation] * unit * 10 ** rng.gauss(0, 0.4)
            weight = rounded(size, unit)
            value = first.value + weight * second.value
            return [self._moved(Test(*first[:2], value, second.column, weight), 0)]
        return tests

    def _separating(self, run: ScoredRun, step: int, runs: Sequence[ScoredRun]) -> list[Test]:
        """Tests that hold at this step, often as long before other failures, and seldom else."""
        others, lag = self.rng.sample(runs, min(len(runs), 30)), run.blame - step
        bad = [r.rows[r.blame - lag] for r in others if not r.succeeds and r.blame >= lag > 0]
        before, usual = np.array([run.rows[step], *bad]), np.concatenate([r.rows for r in others])
        usual, tests = usual[:: len(usual) // 300 + 1], list[Test]()
        for _ in range(self.rng.choice([1, 2, MAX_TESTS, MAX_TESTS])):
            drawn = [self._present(run.rows, step) for _ in range(min(2 * len(self.columns), 60))]
            held = [[self.features.holds([t], rows) for rows in (before, usual)] for t in drawn]
            gains = [ours.mean() - (theirs.mean() if len(usual) else 1) for ours, theirs in held]
            if gains[best := int(np.argmax(gains))] <= 0:
                break
            tests.append(drawn[best])
            before, usual = before[held[best][0]], usual[held[best][1]]
        return tests

    def _test(self, rows: Any, step: int) -> Test:
        """A test that holds at this step."""
        if self.literals and self.rng.random() < 0.1:
            test = self._literal(rows)
            held = self.features.holds([test], rows[: step + 1]).any()
            return test._replace(past=1 if held else -1)
        return self._present(rows, step)

    def _literal(self, rows: Any) -> Test:
        return self._unmet(self.rng.choice(self.literals), rows)

    def _unmet(self, test: Test, rows: Any) -> Test:
        """The test or its negation, whichever is false as the episode begins."""
        return test.negated() if self.features.holds([test], rows[:1])[0] else test

    def _present(self, rows: Any, step: int) -> Test:
        rng, column = self.rng, self._column(range(len(self.columns)))
        kind, value = self.columns[column].kind, float(rows[step, column])
        if kind == "flag" or not math.isfinite(value) or (kind == "category" and value < 0):
            return Test(column, "=" if value == 1 else "!=", 1 if kind == "flag" else 0)
        if kind == "category" or (kind == "integer" and rng.random() < 0.5):
            return Test(column, "=", value)
        test = Test(column, rng.choice("<>"), 0, absolute=kind == "real" and rng.random() < 0.1)
        if rng.random() < 0.15:
            test = self._tilt(test, rows, spread=1)
        values = np.nan_to_num(test.term(rows), posinf=0, neginf=0)
        if rng.random() < 0.6:
            test = test._replace(relation="<" if values[step] < values.mean() else ">")
        return self._moved(test._replace(value=values[step]), -abs(rng.gauss(0, 0.6)))

    def _column(self, among: Sequence[int]) -> int:
        focus = [i for i in self.focus if i in among]
        if focus and self.rng.random() < 0.5:
            return self.rng.choice(focus)
        return self.rng.choices(among, [self.shares[i] for i in among])[0]

    def _effect(self, row: Any, asking: float = 0.35) -> Effect:
        rng, features, actions = self.rng, self.features, self.features.actions
        if features.askable and rng.random() < asking:
            column = self._column(features.askable)
            if rng.random() < 0.3:
                return Effect("ask", column, rng.choice([0, 0.5, 1.5, 2, 3, 5, -1]))
            shift = rng.choice([-1, 1]) * self.scales[column] * 10 ** rng.uniform(-0.5, 1)
            return Effect("ask", column, 1, rounded(shift, 3 * abs(shift)))
        if actions.values:
            others = [i for i in range(len(actions)) if i != row[features.proposed]]
            return Effect("do", rng.choice(others or [0]))
        part = rng.randrange(np.size(actions.like))
        low, high = self._bounds(part)
        value = rng.choice([low, high, self._within(part, rng.uniform(low, high))])
        above = value > row[features.proposed + part]
        return Effect("clamp", part, *((value, high) if above else (low, value)))

    def _bounds(self, part: int) -> tuple[float, float]:
        """Those of a part of the action. An infinite one stands far beyond the reference's."""
        far = rounded(reach := 100 * self.scales[self.features.proposed + part], reach)
        low, high = (float(str(np.ravel(b)[part])) for b in self.features.actions.bounds or ())
        return low if low > -math.inf else min(high, 0) - far, high if high < math.inf else far

    def _within(self, part: int, value: float) -> float:
        low, high = self._bounds(part)
        return min(max(rounded(value, (high - low) / 2 or 1), low), high)

    # Numbers

    def _step(self) -> float:
        return float(self.rng.gauss(0, 1) * 10 ** self.rng.uniform(-1.3, 0))

    def _moved(self, test: Test, by: float) -> Test:
        """With its threshold tighter by so many of its column's scales."""
        if "=" in test.relation:
            return test
        scale = self.scales[test.column]
        value = test.value + _SIGN[test.relation] * by * scale
        real = self.columns[test.column].kind == "real"
        return test._replace(value=rounded(value, scale) if real else float(round(value)))

    def _nudge(self, test: Test, run: ScoredRun, rows: Any) -> Test:
        """Most often so that the rule fires more after a violation, and else less."""
        if test.weight and self.rng.random() < 0.5:
            return self._tilt(test, rows)
        if self.columns[test.column].kind == "integer":
            if self.rng.random() < 0.3:
                return test._replace(relation=self.rng.choice("<>="))
            return test._replace(value=test.value + self.rng.choice([-2, -1, -1, 1, 1, 2]))
        tighter = run.violated == (self.rng.random() < 0.15)
        return self._moved(test, 0.6 * abs(self._step()) * (test.past or 1) * (2 * tighter - 1))

    def _tilt(self, test: Test, rows: Any, spread: float = 0) -> Test:
        """Turn the boundary about the states nearest to it, by weighing in a second variable."""
        own = self._summands
        if test.column not in own or len(own) < 2 or "=" in test.relation:
            return test
        other = test.other if test.weight else self._column([i for i in own if i != test.column])
        unit = self.scales[test.column] / self.scales[other]
        turn = self.rng.gauss(0, spread) if spread else 1.5 * self._step()
        weight = rounded(test.weight + turn * unit, unit)
        weight = weight if abs(weight) > unit / 8 else 0.0  # which would only clutter the guard
        turned = test._replace(other=other if weight else 0, weight=weight)
        near = rows[np.argsort(abs(test.term(rows) - test.value))[:3]]
        shift = np.nan_to_num((turned.term(near) - test.term(near)).mean(), posinf=0, neginf=0)
        return self._moved(turned._replace(value=test.value + shift), 0)

    def _tune(self, effect: Effect) -> Effect:
        kind, target, a, b = effect
        if kind == "clamp":
            low, high = self._bounds(target)
            by = self._step() * (high - low) / 2
            if b == high and a > low:
                return Effect(kind, target, self._within(target, a + by), b)
            return Effect(kind, target, a, max(a, self._within(target, b + by)))
        if kind == "ask" and self.rng.random() < (0.15 if a == 1 else 0.7):
            return effect._replace(a=rounded(a + self._step() * max(1, abs(a)), 2))
        if kind == "ask":
            scale = max(abs(b), self.scales[target])
            return effect._replace(b=rounded(b + self._step() * scale, scale))
        return effect


def shape(clause: Clause) -> tuple[Any, ...]:
    """A rule without its thresholds."""
    tests = [(t.column, t.relation, t.past, t.value * ("=" in t.relation)) for t in clause.tests]
    return clause.effect[:2], *tests
