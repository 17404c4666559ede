"""A shortest trace that several automata all accept, found without building their product.

A* walks the automata's decision diagrams one after another, fixing the atoms of a letter as it
goes. The estimate is the largest distance to acceptance of any one automaton.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from heapq import heappop, heappush
from math import prod
from typing import Any

from cfpdsl.errors import LimitError
from cfpdsl.ops import Formula, Soft, all_of
from cfpdsl.rm.build import to_dfa, to_rm
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.letters import Alphabet
from cfpdsl.rm.machine import RewardMachine
from cfpdsl.rm.product import independent
from cfpdsl.rm.table import TransitionTable, predecessors

MAX_SEARCH = 1_000_000
"""How many partial letters `witness` may try."""

Letters = list[frozenset[str]]
Goal = tuple[DFA, bool]
Goals = tuple[Goal, ...]
_NEVER = 1 << 40
_FIRST_TRY = 30  # steps for each goal
_SMALL_PRODUCT = 10_000  # states


def witness(*holding: Any, failing: Iterable[Any] = ()) -> Letters | None:
    """A shortest trace that satisfies all of `holding` and none of `failing`, or None.

    Each is a formula, its text, a DFA or a Boolean machine. Only traces that can occur count: a
    variable has one value at a time, and exactly one if its values are declared; a step takes one
    action; some numbers give the comparisons their truth values; and no step leads to the first
    letter.

    `f` implies `g` if `witness(f, failing=[g])` is None.
    """
    return WitnessSearch().witness(*holding, failing=failing)


class _Hard(Exception):
    """One attempt has used the steps that it was given."""


class WitnessSearch:
    """Several questions that share what is found, and one limit on the steps that they take."""

    def __init__(self, limit: int = MAX_SEARCH) -> None:
        self.limit = self.left = limit
        self._recall = cache(self.solve)

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise LimitError(
                f"looking for a trace is past the limit of {self.limit:,} steps. "
                "Ask about fewer preferences at once."
            )

    def witness(self, *holding: Any, failing: Iterable[Any] = ()) -> Letters | None:
        wanted = [*((f, True) for f in holding), *((f, False) for f in failing)]
        goals = tuple(dict.fromkeys(g for f, verdict in wanted for g in _goals(f, verdict)))
        parts = [tuple(part) for part in independent(goals, lambda goal: goal[0].subjects)]
        traces: list[Letters] = [[] for _ in parts]
        length = 1
        for _ in range(8):  # independent parts need only agree on a length
            for i, part in enumerate(parts):
                if len(traces[i]) < length:
                    found = self._recall(part, length)
                    if found is None:
                        return None
                    traces[i], length = found, len(found)
            if all(len(trace) == length for trace in traces):
                return [frozenset().union(*(trace[i] for trace in traces)) for i in range(length)]
        return self.solve(goals, length)

    def solve(
        self, goals: Goals, shortest: int = 1, alphabet: Alphabet | None = None
    ) -> Letters | None:
        """A shortest trace of at least `shortest` letters that meets the goals.

        Its letters can occur over all of the alphabet, which by default has the goals' atoms.
        """
        steps = _FIRST_TRY * len(goals) if len(goals) > 2 else _NEVER
        alphabet = alphabet or Alphabet(atom for dfa, _ in goals for atom in dfa.atoms)
        with suppress(_Hard):
            return _search(goals, alphabet, shortest, steps, self)
        # A conflict is usually among a few. Add the goals that the last trace missed, one at a
        # time, and when one makes the search hard, start again from it.
        hard: Goals = ()
        chosen = goals[:1]
        while True:
            try:
                trace = self._attempt(chosen, alphabet, shortest, steps)
            except _Hard:
                chosen = hard = tuple(dict.fromkeys((chosen[0], *hard)))
                steps *= 3
                continue
            missed = trace and next((g for g in goals if g[0].reads(trace) != g[1]), None)
            if not trace or not missed:
                return trace
            chosen, shortest = (missed, *chosen), len(trace)

    def _attempt(
        self, goals: Goals, alphabet: Alphabet, shortest: int, steps: int
    ) -> Letters | None:
        """Where the search is hard and the product is small, the product is the quicker way."""
        try:
            return _search(goals, alphabet, shortest, steps, self)
        except _Hard:
            parts = [d.formula if yes else ~d.formula for d, yes in goals if d.formula is not None]
            live = [sum(far < _NEVER for far in _distances(*g)[-len(g[0].states) :]) for g in goals]
            if len(parts) < len(goals) or prod(live) > _SMALL_PRODUCT:
                raise
        whole = to_dfa(all_of(parts))
        self.spend(prod(live) + len(whole.table.nodes) // 4)
        return _search(((whole, True),), alphabet, shortest, _NEVER, self)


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


@lru_cache(maxsize=2048)
def _distances(dfa: DFA, verdict: bool) -> list[int]:
    """For each reference of the table, the fewest further letters to a state with this verdict."""
    nodes, roots = dfa.table.nodes, dfa.table.roots
    distance = [_NEVER] * (len(nodes) + len(roots))
    parents, owners = predecessors(nodes, roots)
    layer, steps = [~s for s in dfa.states if (s in dfa.accepting) == verdict], 0
    while layer:
        following: list[int] = []
        for at in layer:  # grows meanwhile
            if distance[at] == _NEVER:
                distance[at] = steps
                layer += parents[at]
                following += [~state for state in owners[at]]
        layer, steps = following, steps + 1
    return distance


def _levels(
    alphabet: Alphabet, tables: Sequence[TransitionTable]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each table and level: the atom's bit, and the bits that still matter from there."""
    bits = [[alphabet.bit[label] for label in table.labels] for table in tables]
    matter, tied, mask = [], alphabet.tied[1], 0
    for row in reversed(bits):
        matter.append([mask := mask | (tied[b].mask if b in tied else b) for b in row[::-1]][::-1])
    return bits, matter[::-1]


def _search(
    goals: Goals, alphabet: Alphabet, shortest: int, steps: int, search: WitnessSearch
) -> Letters | None:
    tables = [dfa.table for dfa, _ in goals]
    bits, matters = _levels(alphabet, tables)
    distances = [_distances(*goal) for goal in goals]
    last = len(goals) - 1
    search.spend(len(goals))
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
            bit, matter = bits[i][level], matters[i][level]
            rest = states[:i] + states[i + 1 :]
            key = (min(length, shortest), rest, i, at, true & matter, false & matter)
            group = alphabet.tied[length > 0].get(bit)
            moves = [
                (distances[i][child], i, child, yes, no)
                for child, yes, no in ((high, true | bit, false), (low, true, false | bit))
                if not yes & no and (group is None or group.allows(yes, no))
            ]
        if key in seen:
            continue
        seen.add(key)
        search.spend(1)
        if len(seen) > steps:
            raise _Hard
        if len(moves) == 2 and moves[0][0] < moves[1][0]:
            moves.reverse()  # the last is tried first: the nearer to its goal, else the false side
        for ahead, i, at, true, false in moves:
            if ahead < _NEVER:
                order -= 1
                estimate = max(bound, length + 1 + ahead)
                heappush(heap, (estimate, order, length, path, states, i, at, true, false))
    return None


def _spell(alphabet: Alphabet, path: Any) -> Letters:
    letters = []
    while path:
        path, true, false = path
        letters.append(alphabet.letter(path is not None, true, false))
    return letters[::-1]
