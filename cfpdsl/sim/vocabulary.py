"""The names that a labelling defines, and the errors for a question that uses others."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from cfpdsl.core.actions import Actions
from cfpdsl.core.step import FAILURE, GOAL, Valuation
from cfpdsl.errors import Error, did_you_mean, named
from cfpdsl.ops import Atom, variable_path

_BUILT_IN = ("obs", "info", "reward", "action")


class Vocabulary:
    """`names` each have a function, and `listed` are the labels that the environment can give.

    An `open` labelling may give names that are not known in advance. `dropped` is the profile's.
    """

    def __init__(self, names: set[str], listed: set[str], open: bool, dropped: str | None) -> None:
        self.names, self._listed, self.open, self._dropped = names, listed, open, dropped
        self._compared: set[str] = set()

    def declares(self, name: str) -> bool:
        """Whether the labelling is known to define this label, or this variable."""
        return name in self.names or name in self._listed or name in map(name_of, self._listed)

    def check_atoms(self, atoms: Collection[Atom], actions: Actions) -> None:
        """Refuse an atom of the question that is known to be undefined."""
        for atom in atoms:
            if atom.kind == "did" and not (
                actions.continuous and actions.legal(atom.value) is not None
            ):
                actions.index(atom.value)
            for name in atom.variables or ([atom.name] if atom.kind == "value" else []):
                root = variable_path(name)[0] if atom.variables else name
                if not (self.open or root in _BUILT_IN or self.declares(root)):
                    raise self._undefined(root, self.names | self._listed)
            if atom.kind in ("prop", "value") and not self.open and atom.label not in self._listed:
                listed_values = any(label.startswith(f"{atom.name}=") for label in self._listed)
                if listed_values or (atom.kind == "prop" and atom.name not in self.names):
                    raise self._undefined(atom.label, self.names | self._listed)
        self._compared = {name for atom in atoms for name in atom.variables}

    def check_numbers(self, valuation: Valuation, time: int | None) -> None:
        """Refuse a NaN in a variable that the question compares."""
        for name, value in valuation.values:
            if value != value and name in self._compared:
                when = "in an explored state" if time is None else f"at step {time}"
                raise Error(f"{name} is NaN {when}, so it can't be compared with a number.")

    def unseen(
        self, atoms: Iterable[Atom], valuations: Collection[Valuation], whole: bool = True
    ) -> list[Atom]:
        """The atoms of which no valuation says anything. One that can only be a slip is an error.

        Unless the model is whole, it is no surprise to miss a label that the environment lists.
        """
        letters = {valuation.labels for valuation in valuations}
        seen = set().union(*letters) - {GOAL, FAILURE}
        for label in seen:
            if not isinstance(label, str):
                raise Error(f"The labels gave {label!r}, which is not a name. Give strings.")
        atoms = [atom for atom in atoms if not atom.of_step]
        real = {pair for valuation in valuations for pair in valuation.values}
        numeric = {name for name, _ in real}
        self.check_numbers(Valuation(values=tuple(real)), None)
        for name in dict.fromkeys(atom.name for atom in atoms if atom.kind == "value"):
            read = {atom.label for atom in atoms if atom.name == name and atom.kind == "value"}
            clashes = (sorted(read & x) for x in letters if len(read & x) > 1)
            if len(read) > 1 and (both := next(clashes, None)):
                raise Error(
                    f"The labels give {both[0]} and {both[1]} at once, and a variable has one "
                    "value at a time. Give each a name of its own."
                )
        if any(atom.variables for atom in atoms):
            numeric |= Valuation(frozenset(seen)).numbers().keys()
        missing = []
        for atom in atoms:
            if atom.variables:
                absent = [name for name in atom.variables if name not in numeric]
                self._check_variables(absent, seen, numeric)
                missing += [atom] if absent else []
            elif atom.label not in self._listed:
                self._check_label(atom, seen, numeric)
                unmet = atom.label not in seen and (atom.name, atom.value) not in real
                missing += [atom] if unmet else []
            elif whole and atom.label not in seen:
                missing.append(atom)
        return missing

    def _check_variables(self, absent: list[str], seen: set[str], numeric: set[str]) -> None:
        for name in absent:
            if name in map(name_of, seen):
                raise Error(
                    f"The label {name!r} gives no number, so it can't be compared with one."
                )
            if any(_slip(name, other) for other in numeric) and not self.declares(name):
                raise self._undefined(name, numeric)

    def _check_label(self, atom: Atom, seen: set[str], numeric: set[str]) -> None:
        if atom.kind == "value" and atom.name in seen and atom.label not in seen:
            raise Error(f"{atom.name!r} is true or false: write it without `= {atom.value}`.")
        values = sorted(label for label in seen if label.startswith(f"{atom.name}="))
        values += [f"{atom.name} > 0"] if atom.name in numeric else []
        if atom.kind == "prop" and values and (atom.name in self.names or atom.name not in seen):
            raise Error(
                f"The label {atom.name!r} gives values, as in `{values[0]}`. Compare it with "
                "one, or wrap what its function returns in `bool(...)`."
            )
        unknown = atom.label not in seen and atom.label not in self.names
        if unknown and any(_slip(atom.label, label) for label in seen):
            raise self._undefined(atom.label, seen)

    def _undefined(self, label: str, known: Collection[str]) -> Error:
        names = sorted({name_of(label) for label in known})
        values = sorted(k for k in known if k.startswith(f"{name_of(label)}="))
        shown = values or names
        listing = ", ".join(shown[:15]) + (", ..." if len(shown) > 15 else "")
        example = named("labels", python=f"{{{name_of(label)!r}: lambda obs: ...}}")
        return Error(
            f"No labelling defines {label!r}.{did_you_mean(label, known)} "
            + (f"There are: {listing}. " if known else "")
            + (self._dropped or f"To define it, pass {example}.")
        )


def name_of(label: str) -> str:
    """The label itself, or the variable of one such as "cell=3"."""
    return label.partition("=")[0]


def _slip(typed: str, label: str) -> bool:
    """Whether two names differ as a misspelling does, and not as `room_a` and `room_b` do."""
    ours, theirs = (re.findall(r"[^\W\d_]+|.", text.casefold()) for text in (typed, label))
    if len(ours) != len(theirs):
        return False
    differing = [(a, b) for a, b in zip(ours, theirs) if a != b]
    return (len(typed) > 2 and not differing) or (
        len(differing) == 1
        and all(
            min(len(a), len(b)) >= 3
            and abs(len(a) - len(b)) <= 1
            and SequenceMatcher(None, a, b).ratio() >= 0.85
            for a, b in differing
        )
    )
