"""The rules about the formulas of one file together: which imply others, and which conflict.

A pool of sample traces settles most pairs with a bit operation; only the rest need a search.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache, reduce
from operator import attrgetter
from random import Random

from cfpdsl.check.formulas import lasting, mention
from cfpdsl.errors import Finding
from cfpdsl.ops import Formula
from cfpdsl.rm import DFA, witness
from cfpdsl.rm.letters import Alphabet
from cfpdsl.rm.product import independent
from cfpdsl.rm.search import Letters, WitnessSearch
from cfpdsl.spec import Entry

MAX_PARTNERS = 3  # conflicts reported for one preference
MAX_STEPS = 300_000  # of the search for conflicts among three or more
MAX_NEARBY = 6
MAX_POOL = 2_000
_rank = attrgetter("rank")


@dataclass(eq=False)
class Member:
    """A formula that some traces satisfy and others don't.

    `samples` has a bit for each pooled trace that does. Hard members have the lowest `rank`.
    """

    entry: Entry
    formula: Formula | DFA
    dfa: DFA
    example: Letters
    samples: int = 0
    rank: int = 0

    @property
    def hard(self) -> bool:
        return self.entry.role != "pref"

    def __str__(self) -> str:
        return f"{mention(self.entry)} (line {self.entry.span.line})"


class Relations:
    def __init__(self, members: Sequence[Member]) -> None:
        self.members = sorted(members, key=lambda member: not member.hard)
        self.about: dict[object, list[Member]] = {}
        for rank, member in enumerate(self.members):
            member.rank = rank
            for subject in member.dfa.subjects:
                self.about.setdefault(subject, []).append(member)
        self.alphabet = Alphabet(atom for member in members for atom in member.dfa.atoms)
        free = [atom.label for atom in self.alphabet.atoms if atom.kind == "prop"]
        self.tied = {a.label: bit for g in self.alphabet.groups[1] for bit, a in g.atoms.items()}
        self.random, self.pooled = Random(0), 0
        self.can_fail_at = cache(lambda member, n: witness(lasting(n), failing=[member.dfa]))
        for _ in range(min(len(members), 200)):
            rate, length = self.random.random() ** 2, self.random.randint(1, 8)
            self.pool([{p for p in free if self.random.random() < rate} for _ in range(length)])
        self.pool([letter for member in members for letter in member.example])  # each task in turn

    def near(self, subjects: Iterable[object]) -> list[Member]:
        """The members that speak of any of these, in order."""
        return sorted({one for subject in subjects for one in self.about[subject]}, key=_rank)

    def pool(self, trace: Sequence[Set[str]] | None) -> bool:
        """Keep the trace, if any, filled in so that it can occur over all of the file's atoms."""
        if trace and self.pooled < MAX_POOL and len(trace) < MAX_POOL:
            whole = [self._fill(letter, later=i > 0) for i, letter in enumerate(trace)]
            for member in self.members:
                if member.dfa.reads(whole):
                    member.samples |= 1 << self.pooled
            self.pooled += 1
        return trace is not None

    def _fill(self, letter: Set[str], later: bool) -> frozenset[str]:
        asked, true = sum(self.tied.get(label, 0) for label in letter), 0
        for group in self.alphabet.groups[later]:
            fitting = [option for option in group.options if not asked & group.mask & ~option]
            if group.options:
                true |= self.random.choice(fitting or group.options)
            else:
                true |= group.option(asked, 0) or group.option(0, 0) or 0
        return frozenset([*(x for x in letter if x not in self.tied), *self.alphabet.labels(true)])

    def implies(self, f: Member, g: Member) -> bool:
        if f.samples & ~g.samples:
            return False
        if f.dfa.subjects.isdisjoint(g.dfa.subjects) and self.can_fail_at(g, len(f.example)):
            return False
        return not self.pool(witness(f.dfa, failing=[g.dfa]))

    def redundancies(self) -> Iterator[Finding]:
        """For each formula, one other that makes it say nothing new."""
        for member in self.members:
            if member.entry.role == "goal":
                continue
            finding, name, span = None, mention(member.entry), member.entry.span
            samples = member.samples
            for other in [one for one in self.members if one.samples & samples == one.samples]:
                if other is member or member.hard > other.hard or not self.implies(other, member):
                    continue
                if not self.implies(member, other):
                    hint = "Every run that counts satisfies it." * other.hard
                    hint = hint or "It still tells runs apart where the stronger one fails."
                    finding = finding or Finding(
                        "W203", f"{name} is implied by {other}", span, hint
                    )
                elif other.rank < member.rank:
                    hint = "The same traces satisfy both. Remove one."
                    finding = Finding("W202", f"{name} is equivalent to {other}", span, hint)
                    break
            if finding:
                yield finding

    def conflicts(self) -> Iterator[Finding]:
        """Minimal sets that can't hold together, until what is left of the file can."""
        fitting = []
        for member in self.members:
            partners = 0
            for other in self.near(member.dfa.subjects):
                if other.rank >= member.rank or member.samples & other.samples:
                    continue
                if not self.pool(witness(other.dfa, member.dfa)):
                    yield _conflict(member, [other])
                    if (partners := partners + 1) == MAX_PARTNERS:
                        break
            if not partners:
                fitting.append(member)
        search, left = WitnessSearch(MAX_STEPS), set(fitting)
        if len(left) > 2 * MAX_NEARBY and not _easy(fitting):
            for member in fitting:
                if member in left and (core := self._nearby_conflict(member, left, search)):
                    yield _conflict(core[0], core[:0:-1])
                    left.remove(core[0])
        # Small groups come first, in case the limit ends the search. Groups that share no name
        # can still disagree about the run's length.
        fitting = sorted(left, key=_rank)
        for group in [*independent(fitting, lambda member: member.dfa.subjects), fitting]:
            while core := _minimal_conflict([one for one in group if one in left], search):
                yield _conflict(core[0], core[:0:-1])
                left.remove(core[0])

    def _nearby_conflict(
        self, member: Member, left: set[Member], search: WitnessSearch
    ) -> list[Member]:
        """A small conflict, found by adding one at a time the members that the last trace broke."""
        chosen, trace = [member], member.example
        for _ in range(MAX_NEARBY):
            about = frozenset[object]().union(*(one.dfa.subjects for one in chosen))
            idle = [frozenset[str]()] * len(trace)
            near = (one for one in self.near(about) if one in left)
            broken = [one for one in near if not one.dfa.reads(trace) and one.dfa.reads(idle)]
            if not broken:
                break
            chosen.append(min(broken, key=lambda other: len(other.dfa.subjects - about)))
            if not (trace := search.witness(*(one.formula for one in chosen)) or []):
                return _minimal_conflict(sorted(chosen, key=_rank), search)
        return []


def _easy(members: list[Member]) -> bool:
    return bool(reduce(int.__and__, (member.samples for member in members), -1))


def _minimal_conflict(members: list[Member], search: WitnessSearch) -> list[Member]:
    """A set that can't hold, though it can without any one member, latest first; or nothing."""

    def clash(some: list[Member]) -> bool:
        return not _easy(some) and search.witness(*(one.formula for one in some)) is None

    core: list[Member] = []
    if clash(members):
        while not clash(core):  # the shortest prefix that clashes ends in a member of the set
            ends = range(len(members) - 1)
            last = bisect_left(ends, True, key=lambda n: clash(core + members[: n + 1]))
            core.append(members[last])
            members = members[:last]
    return core


def _conflict(member: Member, others: Sequence[Member]) -> Finding:
    message = f"{mention(member.entry)} can't hold together with {' and '.join(map(str, others))}"
    if member.hard:
        return Finding("E203", message, member.entry.span, "No run can count.")
    hint = "No answer will satisfy " + ("both." if len(others) == 1 else "all of them.")
    if all(other.hard for other in others):
        hint = "No run that counts can satisfy it."
    return Finding("W204", message, member.entry.span, hint)
