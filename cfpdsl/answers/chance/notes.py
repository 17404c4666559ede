"""What is absent from a result for a random environment, and what else its reader should know."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.conflicts import Cause, Conflict, weakened
from cfpdsl.answers.words import SHOWN_CONFLICTS, STRONG_NEXT, percent, them_and_met
from cfpdsl.core.subsets import satisfiable
from cfpdsl.errors import counted
from cfpdsl.learn.cmdp.product import Arena, Product
from cfpdsl.learn.cmdp.targets import SLACK
from cfpdsl.learn.cmdp.tradeoff import Tradeoff
from cfpdsl.rm import RewardMachine

if TYPE_CHECKING:
    from cfpdsl.answers.chance.result import ChanceResult


def conflicts(result: ChanceResult) -> list[Conflict]:
    return [_explain(result, target, best) for target, best in result.beyond]


def notes(result: ChanceResult) -> list[str]:
    lines = [_explain(result, *beyond).text for beyond in result.beyond[:SHOWN_CONFLICTS]]
    if (more := len(result.beyond) - SHOWN_CONFLICTS) > 0:
        lines.append(f"result.conflicts has {counted(more, 'more set')} with no answer.")
    return lines + list(filter(None, [result.question.evidence.rejected, _misfit(result)]))


def _misfit(result: ChanceResult) -> str | None:
    """Say so if an answer does far worse in its rollouts than the estimated model promised."""
    answers: list[Any] = list(result)
    for number, answer in enumerate(answers if result.sampled else ()):
        promised = sum(share * point.probability for share, point in answer.strategy.mixture)
        if promised > answer.intervals["probability"][1] + 2 * SLACK:
            return (
                f"The model promised {percent(promised)} for answer {number}, so better answers "
                "may exist. It needs more samples, from Budget(steps=...), or the state hides "
                "something, which state= can add."
            )
    return None


def _explain(result: ChanceResult, target: int, best: float) -> Conflict:
    question, task = result.question, result.question.task
    names, least = question.named(target), question.min_probability
    machines = [task.machines[m] for m in question.arena.members(target)]
    shown = names or tuple(machine.name for machine in task.required)
    them, met = them_and_met(shown)
    cause: Cause = "budget" if result.sampled else "environment"
    hedge = " in the estimated model" * result.sampled
    if best == 0 and _best_if_weak(question.arena, machines) > 0:
        cause, text = "strong-next", f"can't be {met} {STRONG_NEXT}"
    elif best == 0 and not satisfiable(machines):
        cause, text = (
            "logic",
            f"can't be {met} in any environment: that is a contradiction in logic",
        )
    elif best == 0 and result.sampled:
        text = f"can't be {met} in what was sampled, which doesn't prove it impossible"
    elif best == 0:
        allowed = counted(question.arena.horizon, "step")
        text = f"can't be {met}{' by a run that finishes' * bool(shown)} within {allowed}"
    else:
        text = f"can be {met} with a probability of at most {best:.4g}{hedge}"
        text += f", below min_probability={least:g}" if least else ""
        text += f". For an answer below {SLACK:g}, pass min_probability=" * (least is None)
    return Conflict(names, cause, f"{them} {text}.")


def _best_if_weak(arena: Arena, machines: list[RewardMachine]) -> float:
    if not (weak := weakened(machines)):
        return 0
    task = replace(arena.task, prefs=(), required=weak)
    return Tradeoff(
        Product(Arena(arena.mdp, arena.actions, task, arena.memory), 0)
    ).best.probability
