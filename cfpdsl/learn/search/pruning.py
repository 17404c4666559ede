"""Takes out of a run the deviations that it can do without, and shortens continuous ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cfpdsl.learn.search.player import Node, Player, deviations_of
from cfpdsl.learn.search.runs import Run


def pruned(player: Player, run: Run) -> Iterator[Run]:
    """Ever closer runs that do as well. No single deviation can be dropped from the last.

    As in delta debugging, it first drops blocks, for as long as that works.
    """
    size, needed = max(1, len(run.overrides) // 8), set[int]()
    while times := sorted(run.overrides.keys() - needed, reverse=True):
        before, nodes = run, _nodes(player, run)  # the last go first, so that these stay valid
        for i in range(0, len(times), size):
            block = times[i : i + size]
            rest = {time: action for time, action in run.overrides.items() if time not in block}
            if closer := _matching(player, run, rest, nodes.get(block[-1])):
                needed.clear()
                yield (run := closer)
            elif len(block) == 1:
                needed.update(block)
        size = 1 if run is before else max(1, size // 2)


def shortened(player: Player, run: Run) -> Iterator[Run]:
    """Runs that do as well, with continuous overrides nearer to what the reference proposes."""
    for share in (0.5, 0.25, 0.125):
        nodes = _nodes(player, run)
        *_, last = player.play(run.overrides)
        for time, action, proposed in reversed(deviations_of(last.path)):
            overrides = run.overrides | {time: action + share * (proposed - action)}
            closer = _matching(player, run, overrides, nodes.get(time))
            if closer and closer.replaces(run):
                yield (run := closer)


def _nodes(player: Player, run: Run) -> dict[int, Node]:
    """The node before each deviation, if it can be returned to."""
    nodes = player.play(run.overrides) if player.snapshots else ()
    return {node.time: node for node in nodes if node.time in run.overrides}


def _matching(
    player: Player, run: Run, overrides: dict[int, Any], start: Node | None
) -> Run | None:
    other = player.replay(overrides, ~run.outcome.failed, start)
    if not (other and other.matches(run)):
        return None
    return _matching(player, run, overrides, None) if start else other  # a snapshot may miss state
