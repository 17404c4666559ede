"""What the kernel reads and writes, as named flat arrays.

A *joint* is one state of every machine, and a *node* is a state of the model with a joint. A
*label* is a non-dominated vector (deviations, steps, sums) with which some run arrives at a node.
"""

from __future__ import annotations

from typing import Any, NamedTuple

Array = Any


class TableGraph(NamedTuple):
    """The model. The edge of a state's action is `state * width + action`."""

    width: int
    end: int
    """The number of states, and so the number of the extra state in which runs finish."""
    next: Array
    """By edge: a state; `end`; `end + 1`, to finish however short the run; UNKNOWN; or BLOCKED."""
    letter: Array
    reward: Array
    """By edge. It only breaks ties."""
    returns: Array
    """By edge, a row with the reward of each return objective."""
    reference: Array
    """By state, the reference's action."""
    to_go: Array
    """By state, a lower bound on the steps to finish. It is read only if `SweepRules.timed`."""


class Automata(NamedTuple):
    """The machines, with all their states in one table. Those that sum come first."""

    size: int
    """How many machines there are."""
    summed: int
    letters: int
    next: Array
    """By state and letter."""
    reward: Array
    end_reward: Array
    lost: Array
    """By state, the machine's bit if it can never accept again."""
    fails: Array
    """By state, the machine's bit if it doesn't accept there."""
    rank: Array
    """By state, how far it is from accepting. Only a beam reads it."""
    losable: int
    """The bits in any `lost`."""
    ceiling: Array
    """For each sum, the machines' and then the returns, a bound on what any run can gain."""


class SweepRules(NamedTuple):
    """Which runs count. FAR lifts a limit."""

    start_time: int
    horizon: int
    """No run goes on past this step."""
    longest: int
    """The sweep gives up at an answer with more steps than this."""
    least: int
    """A run with fewer steps doesn't finish."""
    survive: bool
    """Whether reaching the horizon finishes."""
    ticks: int
    """Up to this step, the time is part of a node."""
    timed: bool
    """Whether fewer steps can make up for more deviations, as they can under a horizon."""
    max_deviations: int
    known: int
    """Every run with at most this many deviations is in the graph."""
    beam: int
    """Of the joints with the same sum of ranks, only the first so many are followed."""


class Labels(NamedTuple):
    """In order of deviations, and then of steps."""

    node: Array
    """`joint << 32 | state`."""
    steps: Array
    arrival: Array
    """Its latest arrival; NONE at the start; DOMINATED once a label of its level is better."""
    rival: Array
    """The node's previous label, or NONE."""
    sums: Array


class Arrivals(NamedTuple):
    """The edges that reach a label with exactly its vector."""

    source: Array
    edge: Array
    other: Array
    """The label's previous arrival, or NONE."""


class Joints(NamedTuple):
    states: Array
    """A row with each machine's state."""
    next: Array
    """A row with the joint that follows on each letter, or UNKNOWN."""
    lost: Array
    fails: Array
    open: Array
    """The fewest deviations with which a run may leave what the sweep knows from here."""
    bound: Array
    """The deviations of an answer that has all that is still possible here, or FAR."""
    compared: Array
    """With how many of `Answers.bounding` it has been compared."""


class Answers(NamedTuple):
    """The non-dominated labels that finish. Those that tie in everything are all kept."""

    label: Array
    deviations: Array
    failed: Array
    bounding: Array
    """The answers that can bound a joint."""


class Store(NamedTuple):
    """All that a sweep has done, so that the next call goes on from there."""

    labels: Labels
    arrivals: Arrivals
    joints: Joints
    answers: Answers
    label_index: Array
    """A hash table from a node to 1 + its latest label. Its size is a power of 2."""
    dense: bool
    """Whether it has a slot for every node that there can be, so that none collide."""
    joint_index: Array
    """The same, from a row of states to 1 + its joint."""
    beam: Array
    """How many joints have each sum of ranks."""
    at: Array
    """The counters that the kernel names."""


class Trail(NamedTuple):
    """Scratch space for tracking an answer, with a place for each label."""

    queue: Array
    place: Array
    """By label, 1 + its place in the queue. It is all zeros between calls."""
    edge: Array
    onward: Array
    total: Array
