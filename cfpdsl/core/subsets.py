"""The sets of preferences that no answer satisfies, and whether logic alone rules them out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from cfpdsl.core.task import Task
from cfpdsl.errors import LimitError
from cfpdsl.rm import RewardMachine, witness


def minimal_sets(failures: Iterable[int]) -> list[list[int]]:
    """The minimal sets of positions that hold a bit of each answer's failures, smallest first."""
    sets, seen = [0], list[int]()
    for failed in sorted(set(failures), key=int.bit_count):
        if any(earlier & ~failed == 0 for earlier in seen):
            continue
        seen.append(failed)
        hit = [s for s in sets if s & failed]
        grown = [s | 1 << i for s in sets if not s & failed for i in _bits(failed)]
        sets = hit + [g for g in grown if all(s & ~g for s in hit)]
    return sorted(map(_bits, sets), key=lambda members: (len(members), members))


def _bits(mask: int) -> list[int]:
    return [i for i in range(mask.bit_length()) if mask >> i & 1]


def satisfiable(machines: Sequence[RewardMachine]) -> bool:
    """False only if no trace satisfies them all."""
    try:
        return not machines or witness(*machines) is not None
    except LimitError:  # too large to settle in logic
        return True


def all_that_logic_allows(task: Task, failures: Collection[int]) -> bool:
    """Whether no run could do better on the preferences than answers with these failure masks."""
    if 0 in failures and all(pref.kind != "numeric" for pref in task.prefs):
        return True
    # A count or a sum may always be better, and labels may not keep to declared values.
    if not all(pref.boolean for pref in task.prefs) or any(atom.domain for atom in task.atoms):
        return False
    absent = minimal_sets(failures)
    return not any(satisfiable([*task.required, *(task.machines[i] for i in s)]) for s in absent)
