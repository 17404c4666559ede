"""What the page's script needs to play any two answers side by side."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.errors import counted, printable
from cfpdsl.rm import RewardMachine
from cfpdsl.show import pictures, regions, signals, words
from cfpdsl.show.frames import Frames
from cfpdsl.show.policydiff import example_title
from cfpdsl.show.table import ResultRow, best, entries
from cfpdsl.show.tradeoffs import summary

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.evaluation import Example
    from cfpdsl.core.problem import Problem

_REPLAYED = 6  # the most rows whose policies are played with each other's luck


def machines(problem: Problem) -> list[tuple[str, RewardMachine]]:
    """The user's machines, with their titles."""
    own = [(pref.name, pref) for pref in problem.task.prefs if isinstance(pref, RewardMachine)]
    return own + [(f"required: {machine.name}", machine) for machine in problem.task.required]


class _Pool(dict[Hashable, int]):
    """Values that repeat, each kept once."""

    def numbers(self, values: Iterable[Hashable]) -> list[int]:
        return [self.setdefault(value, len(self)) for value in values]


class Playback:
    """`runs` has every episode that can be played, with the row whose policy made it."""

    def __init__(self, result: Result) -> None:
        self.result, self.problem, self.rows = result, result.problem, entries(result)
        self.opening = best(result)
        self.runs: dict[Episode, ResultRow] = {}
        self._pool = _Pool()
        # Frames go first to the reference, and then to the answers that meet the most.
        order = sorted(self.rows, key=lambda e: (e is not self.rows[0], -sum(e.answer.target)))
        self._episodes = {entry.key: self._own(entry) for entry in order}
        runs, answers = list(self.runs), [entry.answer for entry in self.rows]
        on_grid = pictures.on_grid(result.reference)
        self.board = pictures.board_of(answers, runs, 480) if on_grid else None
        self.plots = [] if on_grid else signals.signals(self.problem, runs)

    def _own(self, entry: ResultRow) -> list[tuple[Example, dict[str, Episode]]]:
        """An answer's episodes, each with those of other rows that had the same luck."""
        found = []
        for example in entry.answer.evaluation.examples:
            self.runs.setdefault(example.episode, entry)
            twins = {}
            for other in self.rows if self.result.random else ():
                if other.key != entry.key and (twin := self._twin(example, other)):
                    twins[other.key] = twin
                    self.runs.setdefault(twin, other)
            found.append((example, twins))
        return found

    def _twin(self, example: Example, other: ResultRow) -> Episode | None:
        from cfpdsl.sim.rollout import rollout

        if example.baseline and other is self.rows[0]:
            return example.baseline
        if self.problem.simulator is None or len(self.rows) > _REPLAYED:
            return None
        run = example.episode
        with self.problem.simulator:
            return rollout(self.problem, other.answer.policy, run.seed, run.noise)

    def data(self) -> dict[str, Any]:
        """Most of a run is numbers in `pool`."""
        result, numbers = self.result, {run: n for n, run in enumerate(self.runs)}
        first = [
            run
            for example, twins in self._episodes[self.opening.key]
            for run in (twins.get("reference", self.rows[0].answer.run), example.episode)
        ]
        frames = Frames(self.problem, list(dict.fromkeys([*first, *self.runs])))
        answers = [
            {
                "key": entry.key,
                "title": entry.title,
                "summary": printable(summary(*entry)),
                "colour": entry.colour,
                "meets": [int(bool(met)) for met in entry.answer.satisfied],
                "episodes": [
                    {
                        "key": "success" if example.succeeds else "failure",
                        "title": example_title(entry.answer, example) * result.random,
                        "run": numbers[example.episode],
                        "twins": {key: numbers[twin] for key, twin in twins.items()},
                    }
                    for example, twins in sorted(
                        self._episodes[entry.key], key=lambda e: e[0] is not entry.answer.example
                    )
                ],
            }
            for entry in self.rows
        ]
        runs = [
            self._run(*item) | {"frames": frames.of_run.get(item[0])} for item in self.runs.items()
        ]
        return {
            "answers": answers,
            "runs": runs,
            "opening": self.opening.key,
            "random": result.random,
            "numbered": bool(result) and result[0] is self.rows[0].answer,
            "pool": list(self._pool),
            "names": [
                printable(name) if met is not None else None
                for name, met in zip(result.names, result.reference.satisfied)
            ],
            "frames": frames.images,
            "ground": self.board and self.board.drawing().svg,
            "plots": [
                {"start": plot.axes.x(0), "stride": plot.axes.x(1) - plot.axes.x(0)}
                | {"top": plot.axes.top, "floor": plot.axes.floor}
                for plot in self.plots
            ],
            "note": printable(frames.note),
        }

    def _run(self, run: Episode, entry: ResultRow) -> dict[str, Any]:
        problem, pool = self.problem, self._pool
        returns = [0.0, *accumulate(np.asarray(run.rewards, float))]
        letters = problem.monitor.reader.letters(run)
        stages = zip(*(_stages(machine, letters) for _, machine in machines(problem)))
        states = (printable(words.state(problem, run, step)) for step in range(len(run) + 1))
        done = "Finishes" if problem.monitor.judge(run).finishes else "Doesn't finish"
        return {
            "outcome": printable(f"{done} the task: it {words.ending(problem, run)}."),
            "words": pool.numbers(states),
            "doing": pool.numbers(map(printable, _doing(entry, run))),
            "deviations": run.deviating,
            "returns": pool.numbers(map(words.amount, returns)),
            "stages": pool.numbers(tuple(pool.numbers(stage)) for stage in stages),
            "events": [_events(problem, run, machine) for _, machine in machines(problem)],
            "cells": self.board and pool.numbers(run.cells or ()),
            "track": self.board and self.board.track(run, entry.colour, 0, 5),
            "signals": [plot.track(run, entry.colour) for plot in self.plots],
        }


def _doing(entry: ResultRow, run: Episode) -> Iterator[str]:
    name, deviating = entry.answer.problem.actions.name, set(run.deviating)
    rules = regions.firing(entry.answer, run) if entry.answer.rules else [None] * len(run)
    for step, (action, proposed, rule) in enumerate(zip(run.actions, run.proposed, rules)):
        instead = f", instead of {name(proposed)}" * (step in deviating)
        yield f"Next: {name(action)}{instead}{'' if rule is None else f' (rule {rule + 1})'}"
    yield f"The run {words.ENDS[run.end]} at step {len(run)}."


def _events(problem: Problem, run: Episode, machine: RewardMachine) -> dict[str, Any]:
    """The steps at which a preference is met or broken, and the words that go before them."""
    events = problem.monitor.events(run, machine)
    steps, met = list(dict.fromkeys(step for step, _ in events)), all(met for _, met in events)
    final = problem.monitor.settled(run, machine)
    if machine.kind == "soft" and not met:
        phrase = f"{counted(len(events), 'violation')}, at"
    elif final:
        phrase = "met at" if met else "broken at"
    else:
        phrase = "held to the end," if met else "not met by the end,"
    broken = not met and (final or machine.kind == "soft")
    margin = words.margin_text(problem.monitor.margin(run, machine), broken)
    return {"words": phrase * bool(steps), "steps": steps, "met": met, "margin": printable(margin)}


def _stages(machine: RewardMachine, letters: Sequence[Any]) -> Iterator[tuple[int, str, str]]:
    """After each letter: the machine's state, what that means, and its tone."""
    state, total, last = machine.initial, 0.0, len(letters) - 1
    for step, letter in enumerate(letters):
        state, paid = machine.step(state, letter)
        total += paid + (machine.end_reward(state) if step == last else 0)
        if machine.kind == "numeric":
            yield state, f"sum {total + 0:.6g}", ""
        elif machine.kind == "soft":
            yield state, counted(round(-total), "violation"), "bad" if total else "good"
        elif step == last or machine.verdict(state) is not None:
            yield (state, "met", "good") if state in machine.accepting else (state, "failed", "bad")
        else:
            yield state, "holds so far" if state in machine.accepting else "not yet", ""
