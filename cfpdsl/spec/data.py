"""What a spec file holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cfpdsl.errors import Error, Source, Span, did_you_mean
from cfpdsl.ops import Formula, Rule
from cfpdsl.spec.traces import Steps


@dataclass(frozen=True, eq=False)
class Entry:
    """One statement that has a `role` ("pref", "require", "goal" or "rule"), located.

    `value` is a Formula, Soft, MachineSpec, Return or Rule, or the RewardMachine read from a file.
    `parts` locates each subformula written in place, by `id`, and `edges` each edge of a machine.
    """

    role: str
    name: str | None
    value: Any
    span: Span
    parts: dict[int, Span] = field(default_factory=dict, repr=False)
    edges: tuple[Span, ...] = ()
    says_missing: bool = False  # whether a machine's writer chose what a missing edge does

    @property
    def title(self) -> str:
        """The name, or else the formula's text."""
        return self.name or str(self.value)


@dataclass(frozen=True)
class Expectation:
    """An `expect` line: the verdict (a bool) or total reward (a number) wanted on a trace."""

    entry: Entry
    wanted: bool | float
    steps: Steps
    span: Span


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """A loaded `.cfp` file. Pass it to `query`, or pick one preference with `spec["name"]`."""

    source: Source
    entries: tuple[Entry, ...]
    expectations: tuple[Expectation, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def prefs(self) -> tuple[Any, ...]:
        """The preferences, in the order written, each under its name."""
        return self._values("pref")

    @property
    def requires(self) -> tuple[Formula, ...]:
        """The formulas that every run must satisfy."""
        return self._values("require")

    @property
    def goal(self) -> Formula | None:
        """What must hold where the episode terminates, if the file says."""
        return next(iter(self._values("goal")), None)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of a patch, in the order written."""
        return self._values("rule")

    def _values(self, role: str) -> tuple[Any, ...]:
        return tuple(entry.value for entry in self.entries if entry.role == role)

    def __getitem__(self, name: str) -> Any:
        named = {entry.name: entry.value for entry in self.entries if entry.name}
        if name not in named:
            raise Error(f"{self.path} has nothing named {name!r}.{did_you_mean(str(name), named)}")
        return named[name]

    __iter__ = None  # so that `*spec` can't drop the requirements unseen; use `spec.prefs`

    def __repr__(self) -> str:
        return f"<Spec {self.path}: {', '.join(entry.title for entry in self.entries)}>"
