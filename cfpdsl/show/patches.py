"""A patch: its rules as they are written in a file, and what they achieve."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cfpdsl.errors import listing
from cfpdsl.show.blocks import Block, Code, Paragraph, Terms
from cfpdsl.show.english import english
from cfpdsl.show.words import aim, figure, mean_count, number, percent

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer


def patch_blocks(answer: Answer, title: str) -> Iterator[Block]:
    yield Paragraph(f"{title} {achievement(answer)}")
    uses = uses_text(answer)
    width = max(len(str(rule)) for rule in answer.rules)
    lines = [
        f"{rule!s:{width}}  # {use}" if use else str(rule) for rule, use in zip(answer.rules, uses)
    ]
    yield Code([*lines, "# otherwise follow the reference"])


def readings(answer: Answer) -> Terms:
    """The rules in words."""
    pairs = [
        (str(rule), english(rule) + f" It {use}." * bool(use))
        for rule, use in zip(answer.rules, uses_text(answer))
    ]
    return Terms([*pairs, ("otherwise", "Follow the reference.")])


def uses_text(answer: Answer) -> list[str]:
    """For each rule, how often it fires and what is lost without it, if that was measured."""
    return [
        f"fires on {mean_count(use.fires, 'step')} an episode"
        + ("" if math.isnan(use.without) else f"; without it, {percent(use.without)}")
        for use in answer.evaluation.rule_uses
    ] or [""] * len(answer.rules)


def success(answer: Answer) -> str:
    """What a policy aims for, as in "finishes with G(safe) satisfied"."""
    return f"finishes with {listing(names)} satisfied" if (names := aim(answer)) else "finishes"


def ceiling(answer: Answer) -> str:
    """The exact optimum, after a space, where it is known."""
    most = answer.best_probability
    return "" if most is None else f" No policy does better than {percent(most)}."


def achievement(answer: Answer) -> str:
    """The sentences about a patch, without their subject."""
    text = (
        f"{success(answer)} in {figure(answer, 'probability')} of "
        f"{answer.evaluation.episodes:,} fresh episodes (the reference: "
        f"{percent(answer.reference_probability)}), overriding {number(answer.deviations)} of "
        f"{mean_count(answer.steps, 'step')} on average."
    )
    if answer.failing_seed is not None:
        text += f" It still fails on seed {answer.failing_seed}."
    text += ceiling(answer)
    if needs := getattr(answer.policy, "needs", ()):
        text += f" Its rules read {listing(needs)}, which the observation doesn't give."
    return text
