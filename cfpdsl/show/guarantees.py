"""What a result claims, in words: its question, its rule for finishing, and how sure it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cfpdsl.errors import argument, counted, listing
from cfpdsl.show.voice import advice, quoted

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.core.ending import Ending
    from cfpdsl.core.guarantee import Doubt, Guarantee, Stop
    from cfpdsl.core.problem import Problem

_REASONS = {
    "interrupt": "it was interrupted",
    "incomplete": "the model is not whole",
    "ties": "every answer has the fewest deviations, but a shorter run was not ruled out",
    "converged": "the search stopped when it no longer improved",
    "online": "it was learnt from {:,.0f} steps of ε-greedy play",
    "estimated": "the model is estimated from {:,.0f} steps",
    "sampled": "there is no model to compute with",
    "targets": "only {:,.0f} subsets of the preferences are solved",
    "untested": "the budget is too small to test it",
    "unreached": "real steps never reached some of its states, which count as failures",
}


def stopped_text(guarantee: Guarantee) -> str:
    """Why a result is not exact, as a clause."""
    reasons = list(map(_doubt, guarantee.doubts))
    if stop := guarantee.stop:
        of_model = guarantee.source and stop.reason not in ("targets", "recorded")
        reasons.insert(0, f"the model is {_source(guarantee)}, but " * bool(of_model) + _stop(stop))
    reasons += ["an answer may hold a deviation that it can do without"] * guarantee.unpruned
    return "; ".join(reasons) or "the search ended first"


def _source(guarantee: Guarantee) -> str:
    return advice(guarantee.source or "") or "the declared table of transitions"


def _stop(stop: Stop) -> str:
    if stop.reason == "memory":  # which may be a forecast
        return f"{argument('budget.memory', stop.amount)} is too small" + advice(
            f" (fewer preferences, or {quoted('max_deviations')}, need less)"
        )
    if stop.reason in ("states", "steps", "seconds"):
        return f"{argument(f'budget.{stop.reason}', stop.amount)} ran out"
    if stop.reason == "max_deviations":
        most = None if stop.amount is None else int(stop.amount)
        return f"{argument(stop.reason, most)} ends the search"
    return stop.text or _REASONS.get(stop.reason, "it stopped").format(stop.amount or 0)


def _doubt(doubt: Doubt) -> str:
    subjects = listing([f"`{name}`" for name in doubt.subjects]) if doubt.subjects else ""
    if doubt.assumption == "determinism":
        return f"{subjects or 'a random generator'} drew numbers, so a step may be random" + advice(
            f" (if none is, pass {quoted('deterministic', True)})"
        )
    if doubt.assumption == "policy":
        return "the reference draws random numbers" + advice(" (pass its greedy form)")
    if doubt.assumption == "markov":
        what = f"{subjects}, which {'vary' if doubt.subjects[1:] else 'varies'} within a state"
        return (
            f"the checks could not rule out that the state key misses {what}"
            if subjects
            else "the checks could not rule out that the state key misses something"
        ) + advice(f" (pass the whole state as {quoted('state')})")
    return f"the saved model may be out of date{f' in {subjects}' * bool(subjects)}" + advice(
        f" (pass {quoted('recheck', True)} to explore again, or {quoted('recheck', False)} if "
        "nothing has changed)"
    )


def rule_text(ending: Ending) -> str:
    """What a run must do to finish the task, after "must"."""
    if ending.text is not None:
        return ending.text
    bonus = ending.bonus < math.inf
    if ending.kind == "goal":
        goal = ending.place if ending.goal is None else str(ending.goal)
        text = "terminate" + f" where {goal} holds" * (goal != "true")
    elif ending.kind == "reference":
        text = "terminate where the reference does" + f" ({ending.place})" * (
            "array>" not in ending.place
        )
        text += f", or with a final reward of at least {ending.bonus:g}" * bonus
    elif not ending.least:
        text = "end in any way"
    else:
        steps = counted(ending.least, "step")
        text = f"last {steps} without terminating"
        text = f"last at least {steps}, as the reference does" if ending.may_terminate else text
        text += f", or terminate with a reward above {round(ending.bonus, 12):g}" * bonus
    return text + f", with no step where {ending.avoid} holds" * bool(ending.avoid)


def must(problem: Problem) -> str:
    """The rule for finishing, and the required formulas."""
    required = "".join(f", and satisfy {machine.name}" for machine in problem.task.required)
    return rule_text(problem.task.ending) + required


def scope(problem: Problem) -> str:
    """Which of the three questions is answered, as the start of a sentence."""
    return {
        "start": f"From the start of seed {problem.seed}",
        "hindsight": f"In hindsight, with the luck of seed {problem.seed}",
        "starts": "From any start",
    }[problem.question]


def hindsight(problem: Problem) -> list[str]:
    caveat = "This holds for that episode alone: with other draws, the same actions may fail."
    return [caveat] * (problem.question == "hindsight")


def rejection(guarantee: Guarantee) -> list[str]:
    """Why the environment's own model is not used, if it isn't."""
    table = advice("env.unwrapped.P") or "The declared table of transitions"
    return [f"{table} is not used: {guarantee.rejected}."] * bool(guarantee.rejected)


def randomness(reference: Answer) -> str:
    """A sentence and a space, if episodes from one start were seen to differ."""
    evaluation = reference.evaluation
    varies = evaluation.bounds is None or len(evaluation.examples) > 1
    if evaluation.bounds and evaluation.episodes > 1:
        low, high = evaluation.bounds
        varies |= high.steps - low.steps > 1e-9 or f"{low.total_reward}" != f"{high.total_reward}"
    return "The environment is random. " * (varies and reference.problem.question != "starts")


def certainty(answers: Sequence[Answer]) -> str:
    """What is proven of some answers to one question, where their figures are from, the horizon."""
    problem, guarantee = answers[0].problem, answers[0].guarantee
    why, up_to = stopped_text(guarantee), guarantee.exact_up_to
    if counts := sorted({a.evaluation.episodes for a in answers if a.evaluation.bounds}):
        many = " to ".join(dict.fromkeys(f"{n:,}" for n in (counts[0], counts[-1])))
        sure = f"Not exact: {why}. Figures are from {many} fresh episodes, with 95% intervals"
        jointly = any(a.evaluation.confidence > 0.95 for a in answers)
        sure += " that hold for all the answers at once." if jointly else "."
    elif guarantee.source:
        basis = f"for {_source(guarantee)}, which {guarantee.steps:,} real steps agree with"
        sure = f"Exact {basis}." if up_to is None else f"Not exact: {why}. Figures are {basis}."
    elif up_to is None:
        sure = "Exact."
    else:
        extent = f"Exact only up to {counted(up_to, 'deviation')}" if up_to > 0 else "Not exact"
        sure = f"{extent}: {why}."
    if unproven := [a for a in answers if not (a.proven or problem.stochastic)]:
        marks = dict.fromkeys('"at least"' if a.lower_bound else "?" for a in unproven)
        sure += f" Answers marked {' or '.join(marks)} are real runs, but better ones may exist."
    if not problem.task.horizon:
        return f"{sure} No horizon."
    assumed = ", as there is no time limit" + advice(f"; {argument('horizon')} sets another")
    horizon = counted(problem.task.horizon, "step") + assumed * problem.assumed_horizon
    return f"{sure} Horizon: {horizon}."
