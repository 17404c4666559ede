"""A shortest trace that several automata all accept, found without building their product.

A* walks the automata's decision diagrams one after another, fixing the atoms of a letter as it
goes. The estimate is the largest distance to acceptance of any one automaton.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from heapq import heappop, heappush
from typing import Any

from cfpdsl.errors import LimitError
from cfpdsl.ops import Atom, Formula, Soft
from cfpdsl.rm.build import to_dfa, to_rm
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.letters import Group, groups
from cfpdsl.rm.machine import RewardMachine

MAX_SEARCH = 1_000_000
"""How many partial letters one search may try."""

Letters = list[frozenset[str]]
Goal = tuple[DFA, bool]
_NEVER = 1 << 40


def witness(*holding: Any, failing: Iterable[Any] = ()) -> Letters | None:
    """A shortest trace that satisfies all of `holding` and none of `failing`, or None.

    Each is a formula, its text, a DFA or a Boolean machine. Only traces that can occur count: a
    variable has one value at a time, and exactly one if its values are declared; a step takes one
    action and pays one reward; and no step leads to the first letter.

    `f` implies `g` if `witness(f, failing=[g])` is None.
    """
    wanted = [*((f, True) for f in holding), *((f, False) for f in failing)]
    goals = list(dict.fromkeys(goal for f, verdict in wanted for goal in _goals(f, verdict)))
    parts = _independent(goals)
    traces: list[Letters] = [[] for _ in parts]
    length = 1
    for _ in range(8):  # independent parts need only agree on a length
        for i, part in enumerate(parts):
            if len(traces[i]) < length:
                found = _solve(part, length)
                if found is None:
                    return None
                traces[i], length = found, len(found)
        if all(len(trace) == length for trace in traces):
            return [frozenset().union(*(trace[i] for trace in traces)) for i in range(length)]
    found = _solve(tuple(goals), length)
    return found and list(found)


def _goals(given: Any, verdict: bool) -> Iterator[Goal]:
    """Conjuncts stay apart, so that their product is never built."""
    pending = [(given, verdict)]
    while pending:
        f, verdict = pending.pop()
        if isinstance(f, str | RewardMachine):
            machine = to_rm(f)
            f = machine.dfa or machine.source
        if isinstance(f, Soft):  # no violation at all
            f = Formula("G", (f.body,))
        op = f.op if isinstance(f, Formula) else None
        if op == "not":
            pending.append((f.args[0], not verdict))
        elif op == ("and" if verdict else "or") and f.temporal:
            pending += [(arg, verdict) for arg in reversed(f.args)]
        elif op == "implies" and not verdict:
            pending += [(f.args[1], False), (f.args[0], True)]
        else:
            yield to_dfa(f), verdict


def _independent(goals: Sequence[Goal]) -> list[tuple[Goal, ...]]:
    """The goals in groups that share no proposition or variable, smallest group first."""
    parts: list[tuple[set[object], list[Goal]]] = []
    for goal in goals:
        about: set[object] = {a.kind if a.of_step else (a.kind, a.name) for a in goal[0].atoms}
        linked = [part for part in parts if not about.isdisjoint(part[0])]
        parts = [part for part in parts if about.isdisjoint(part[0])]
        members = [member for part in linked for member in part[1]]
        parts.append((about.union(*(part[0] for part in linked)), [*members, goal]))
    return sorted((tuple(members) for _, members in parts), key=len)


@lru_cache(maxsize=2048)
def _distances(dfa: DFA, verdict: bool) -> list[int]:
    """For each reference of the table, the fewest further letters to a state with this verdict."""
    nodes, roots = dfa.table.nodes, dfa.table.roots
    distance = [_NEVER] * (len(nodes) + len(roots))
    parents: list[list[int]] = [[] for _ in distance]
    owners: list[list[int]] = [[] for _ in distance]
    for at, (_, low, high) in enumerate(nodes):
        parents[low].append(at)
        parents[high].append(at)
    for state, root in enumerate(roots):
        owners[root].append(~state)
    layer, steps = [~s for s in dfa.states if (s in dfa.accepting) == verdict], 0
    while layer:
        following = []
        for at in layer:  # grows meanwhile
            if distance[at] == _NEVER:
                distance[at] = steps
                layer += parents[at]
                following += owners[at]
        layer, steps = following, steps + 1
    return distance


class _Alphabet:
    """The atoms of several automata, numbered together."""

    def __init__(self, dfas: Sequence[DFA]) -> None:
        known: dict[str, Atom] = {}
        for atom in (atom for dfa in dfas for atom in dfa.atoms):
            if atom.domain or atom.label not in known:
                known[atom.label] = atom
        self.atoms = list(known.values())
        bit = {label: 1 << i for i, label in enumerate(known)}
        self.groups = groups(self.atoms, first=True), groups(self.atoms)
        self.tied = [
            {b: g for g in found for b in bit.values() if g.mask & b} for found in self.groups
        ]
        # For each automaton and level: the atom's bit, and the bits that still matter from there.
        self.bits = [[bit[label] for label in dfa.table.labels] for dfa in dfas]
        self.matter: list[list[int]] = []
        mask = 0
        for bits in reversed(self.bits):
            masks = [mask := mask | self._with_group(b) for b in reversed(bits)]
            self.matter.insert(0, masks[::-1])

    def _with_group(self, bit: int) -> int:
        return self.tied[1][bit].mask if bit in self.tied[1] else bit

    def letter(self, later: bool, true: int, false: int) -> frozenset[str]:
        """A letter that can occur with these atoms true and false, and little else."""
        unnamed = set()
        for group in self.groups[later]:
            option = _option(group, true, false)
            assert option is not None
            true |= option
            members = [a for i, a in enumerate(self.atoms) if group.mask >> i & 1]
            values = [str(value) for atom in members for value in atom.domain]
            if values and not option:
                named = {str(atom.value) for atom in members}
                unnamed.add(f"{members[0].name}={next(v for v in values if v not in named)}")
        return frozenset(unnamed | {a.label for i, a in enumerate(self.atoms) if true >> i & 1})


def _option(group: Group, true: int, false: int) -> int | None:
    true &= group.mask
    return next((o for o in group.options if o & true == true and not o & false), None)


@lru_cache(maxsize=4096)
def _solve(goals: tuple[Goal, ...], shortest: int) -> Letters | None:
    """A shortest trace of at least `shortest` letters that meets the goals."""
    if len(goals) <= 2:
        return _search(goals, shortest, MAX_SEARCH)
    budget = 30 * len(goals)
    with suppress(LimitError):
        return _search(goals, shortest, budget)
    # A conflict is usually among a few. Add the goals that the last trace missed, one at a time,
    # and when one makes the search hard, start again from it.
    hard: tuple[Goal, ...] = ()
    chosen = goals[:1]
    while True:
        try:
            trace = _search(chosen, shortest, budget)
        except LimitError:
            if budget == MAX_SEARCH:
                raise
            chosen = hard = tuple(dict.fromkeys((chosen[0], *hard)))
            budget = min(3 * budget, MAX_SEARCH)
            continue
        missed = trace and next((g for g in goals if _accepts(g[0], trace) != g[1]), None)
        if not trace or not missed:
            return trace
        chosen, shortest = (missed, *chosen), len(trace)


def _accepts(dfa: DFA, trace: Letters) -> bool:
    return reduce(dfa.step, trace, dfa.initial) in dfa.accepting


def _search(goals: tuple[Goal, ...], shortest: int, budget: int) -> Letters | None:
    alphabet = _Alphabet([dfa for dfa, _ in goals])
    tables = [dfa.table for dfa, _ in goals]
    distances = [_distances(*goal) for goal in goals]
    last = len(goals) - 1
    seen = set()
    # An entry: the bound on the trace's length; a tie-break that goes deep; the letters read, as a
    # count and a linked list; the states; and within this letter, which automaton is where.
    start = (0,) * len(goals)
    heap: list[Any] = [(shortest, 0, 0, None, start, 0, tables[0].roots[0], 0, 0)]
    order = 0
    while heap:
        bound, _, length, path, states, i, at, true, false = heappop(heap)
        while at < 0:  # this automaton has read the letter
            states = (*states[:i], ~at, *states[i + 1 :])
            if i == last:
                break
            i += 1
            at = tables[i].roots[states[i]]
        if at < 0:
            length, path = length + 1, (path, true, false)
            if length >= shortest and not any(d[~s] for d, s in zip(distances, states)):
                return _spell(alphabet, path)
            key: object = (min(length, shortest), states)
            ahead = max(d[table.roots[s]] for d, table, s in zip(distances, tables, states))
            moves = [(ahead, 0, tables[0].roots[states[0]], 0, 0)]
        else:
            level, low, high = tables[i].nodes[at]
            bit, matter = alphabet.bits[i][level], alphabet.matter[i][level]
            rest = states[:i] + states[i + 1 :]
            key = (min(length, shortest), rest, i, at, true & matter, false & matter)
            group = alphabet.tied[length > 0].get(bit)
            moves = [
                (distances[i][child], i, child, yes, no)
                for child, yes, no in ((high, true | bit, false), (low, true, false | bit))
                if not yes & no and (group is None or _option(group, yes, no) is not None)
            ]
        if key in seen:
            continue
        seen.add(key)
        if len(seen) > budget:
            raise LimitError(
                f"the search for a trace is past the limit of {MAX_SEARCH:,} steps. "
                "Ask about fewer preferences at once."
            )
        for ahead, i, at, true, false in moves:
            if ahead < _NEVER:
                order -= 1
                estimate = max(bound, length + 1 + ahead)
                heappush(heap, (estimate, order, length, path, states, i, at, true, false))
    return None


def _spell(alphabet: _Alphabet, path: Any) -> Letters:
    letters = []
    while path:
        path, true, false = path
        letters.append(alphabet.letter(path is not None, true, false))
    return letters[::-1]
