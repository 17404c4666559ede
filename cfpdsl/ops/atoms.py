"""Atoms: what a letter of a trace can say."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cfpdsl.ops.terms import Term, is_of_step

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_LABELS = {"prop": "{0}", "value": "{0}={1}", "did": "did({1})", "compare": "{0}{2}{1}"}
_TIE = sys.float_info.min


@dataclass(frozen=True)
class Atom:
    """A proposition, a variable's value, an action taken, or a comparison of numbers.

    `kind` is "prop", "value", "did" or "compare", and `label` is the string that stands for the
    atom in a letter. `domain` holds the declared values of a "value" atom's variable, if any.
    A comparison says `term relation value`, and its `name` is the term's text.
    """

    kind: str
    name: str = field(compare=False)
    value: Any = field(default=None, compare=False)
    domain: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    relation: str = field(default="=", compare=False)
    term: Term = field(default=Term(), compare=False, repr=False)
    label: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        label = _LABELS[self.kind].format(self.name, self.value, self.relation)
        object.__setattr__(self, "label", label)

    @classmethod
    def comparison(cls, term: Term, relation: str, threshold: float) -> Atom:
        return cls("compare", str(term), threshold, (), relation, term)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the numbers that a comparison reads."""
        return self.term.variables

    @property
    def names(self) -> tuple[str, ...]:
        """The variables of a comparison, or the one name of any other atom."""
        return self.variables or (self.name,)

    @cached_property
    def of_step(self) -> bool:
        """Whether the atom speaks of the step just taken, and so is false in the first letter."""
        return self.kind == "did" or any(map(is_of_step, self.variables))

    def holds(self, values: Mapping[str, Any]) -> Any:
        """Whether the comparison holds, given a float or an array of them for each variable."""
        return COMPARISONS[self.relation](self.term.at(values), self.value)

    def margin(self, values: Mapping[str, Any]) -> Any:
        """How far the term is from its threshold: above 0 if the comparison holds, else below.

        At the threshold it is the smallest normal float, with the sign of the verdict.
        """
        relation, above = self.relation, self.term.at(values) - self.value
        distance = -abs(above) if relation == "=" else above if relation[0] == ">" else -above
        return distance + (distance == 0) * (_TIE if "=" in relation else -_TIE)

    def __str__(self) -> str:
        from cfpdsl.ops.printing import ASCII

        return ASCII.atom(self)
