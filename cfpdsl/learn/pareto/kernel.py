"""Multi-objective label-setting over the product: the fixed point of PQL-RM's backups.

`sweep` finds every label, best first, and keeps each edge that arrives with exactly a label's
vector. `track` backs one answer's vector up those edges, which gives the Q-sets that hold it and no
others, and follows it from the start. `layout` describes the arrays.
"""

from __future__ import annotations

from cfpdsl.core.monitor import EPSILON, REQUIRED
from cfpdsl.core.task import FAR
from cfpdsl.learn.pareto.layout import (
    Array,
    Arrivals,
    Automata,
    Labels,
    Store,
    SweepRules,
    TableGraph,
    Trail,
)
from cfpdsl.model.table import UNKNOWN

NONE, DOMINATED, BLOCKED = -1, -2, -2
STATE = (1 << 32) - 1
INDEX = (1 << 62) - 1
"""`& INDEX` changes no index. It shows the compiler that one is not negative, which is faster."""
PAUSED, DONE, FULL, UNBOUNDED, TOO_LONG = range(5)
LABELS, ARRIVALS, JOINTS, ANSWERS, NODES, BOUNDING, INDEXED_LABELS, INDEXED_JOINTS = range(8)
"""In `Store.at`, how many there are of each."""
DEVIATIONS, LEVEL, OLDER, NEWER, OFFERED, FINAL, CLOSED, WORK = range(8, 16)
"""The level in hand and its first label; the next label to deviate from, to follow the reference
from, and to offer as an answer; the answers of finished levels; the next joint to close; and the
work left in this call."""


def sweep(graph: TableGraph, automata: Automata, rules: SweepRules, store: Store) -> int:
    """Go on until the work is spent, an array is full or the front is whole, and say which.

    The labels with d deviations come from those with d - 1 by a deviation, and from each other by
    the reference's action. Merging the two keeps them sorted, so a label is final when it is made.
    """
    labels, joints, answers, at = store.labels, store.joints, store.answers, store.at
    reindex(graph, automata, rules, store)
    while at[WORK] > 0:
        at[WORK] -= 1
        older, level, newer, count = at[OLDER], at[LEVEL], at[NEWER], at[LABELS]
        room = min(len(labels.node) - count, len(store.arrivals.source) - at[ARRIVALS])
        full = min(room, len(joints.lost) - at[JOINTS]) < graph.width
        if full or at[ANSWERS] == len(answers.label):
            return FULL
        if older < level or newer < count:
            most = min(room // graph.width, at[WORK] // 2 + 1)
            if not expand(graph, automata, rules, store, most):
                return UNBOUNDED
        elif at[OFFERED] < count:
            offer(graph, automata, store)
        elif at[LEVEL] < count:
            for answer in range(at[FINAL], at[ANSWERS]):
                if labels.steps[answers.label[answer]] > rules.longest:
                    return TOO_LONG
                if can_bound(automata, store, answer):
                    answers.bounding[at[BOUNDING]] = answer
                    at[BOUNDING] += 1
            at[FINAL], at[OLDER], at[LEVEL] = at[ANSWERS], at[LEVEL], count
            at[DEVIATIONS] += 1
        elif at[CLOSED] < at[JOINTS]:
            if joints.open[at[CLOSED]] < FAR:
                is_bounded(store, at[CLOSED])
            at[CLOSED] += 1
        else:
            return DONE
    return PAUSED


def reindex(graph: TableGraph, automata: Automata, rules: SweepRules, store: Store) -> None:
    """Enter the joints and the labels into a new store's indexes, as far as the work goes."""
    labels, at = store.labels, store.at
    while at[WORK] > 0 and at[INDEXED_JOINTS] < max(at[JOINTS], 1):
        at[WORK] -= 1
        index_joint(automata, rules, store)
    while at[WORK] > 0 and at[INDEXED_LABELS] < at[LABELS]:
        label, at[WORK] = at[INDEXED_LABELS], at[WORK] - 1
        slot = find(graph, rules, store, labels.node[label], min(labels.steps[label], rules.ticks))
        store.label_index[slot] = at[INDEXED_LABELS] = label + 1


def expand(
    graph: TableGraph, automata: Automata, rules: SweepRules, store: Store, most: int
) -> bool:
    """Extend the next labels, each by every deviation or else by the reference's action.

    False if a run has looped with a gain, and could for ever.
    """
    labels, arrivals, joints, at = store.labels, store.arrivals, store.joints, store.at
    older, level, newer, count = at[OLDER], at[LEVEL], at[NEWER], at[LABELS]
    arrived, nodes, deviations = at[ARRIVALS], at[NODES], at[DEVIATIONS]
    end, width, dimensions = graph.end, graph.width, len(automata.ceiling)
    several = rules.timed or dimensions > 0  # or else a node has only one label
    at[WORK] -= 2 * most
    while most > 0 and (older < level or newer < count):
        deviate = older < level and (
            newer == count or labels.steps[older & INDEX] <= labels.steps[newer & INDEX]
        )
        source = (older if deviate else newer) & INDEX
        older, newer, most = older + deviate, newer + 1 - deviate, most - 1
        state, joint = labels.node[source] & STATE, labels.node[source] >> 32 & STATE
        steps = labels.steps[source] + 1
        if several and rules.horizon == FAR and steps - 1 - rules.start_time > nodes:
            return False
        if state == end or (several and labels.arrival[source] == DOMINATED):
            continue
        if is_bounded(store, joint):
            continue
        usual, last = graph.reference[state], rules.survive and steps == rules.horizon
        tick, skipped = min(steps, rules.ticks), usual & INDEX
        for i in range(width - (usual >= 0) if deviate else int(usual >= 0)):
            edge = (state * width + (i + (i >= skipped) if deviate else usual)) & INDEX
            to = graph.next[edge]
            if to < 0 or to >= end or last:
                if to == UNKNOWN and rules.known < FAR:
                    joints.open[joint] = min(joints.open[joint], max(deviations, rules.known + 1))
                if to < 0 or (to == end and steps < rules.least):
                    continue
                to = end
            elif rules.timed and steps + graph.to_go[to] > rules.horizon:
                continue
            letter = graph.letter[edge]
            after = joints.next[(joint * automata.letters + letter) & INDEX]
            if after != joint or to == end:
                if after == UNKNOWN:
                    after = step_joint(automata, rules, store, joint, letter)
                    most *= len(joints.lost) - at[JOINTS] >= width
                if is_bounded(store, after & INDEX):
                    continue
                if to == end and joints.fails[after] & REQUIRED:
                    continue
            node, new = after << 32 | to, count & INDEX
            slot = find(graph, rules, store, node, tick)
            label = latest = store.label_index[slot] - 1
            if several:
                add_gains(graph, automata, store, source, edge, node, new)
                label = rival_of(store, new, latest, steps, dimensions, rules.timed and to != end)
                labels.rival[new] = latest
                if label == DOMINATED:
                    continue
            elif label != NONE and (label < level or labels.steps[label & INDEX] != steps):
                continue
            if label == NONE:
                if deviations > rules.max_deviations:
                    joints.open[after] = min(joints.open[after], deviations)
                    continue
                labels.node[new], labels.steps[new], labels.arrival[new] = node, steps, NONE
                label, count, nodes = new, count + 1, nodes + (latest == NONE)
                store.label_index[slot] = count
            label, arrival, arrived = label & INDEX, arrived & INDEX, arrived + 1
            arrivals.source[arrival], arrivals.edge[arrival] = source, edge
            arrivals.other[arrival], labels.arrival[label] = labels.arrival[label], arrival
    at[WORK] += 2 * most
    at[OLDER], at[NEWER], at[ARRIVALS], at[NODES] = older, newer, arrived, nodes
    at[LABELS] = at[INDEXED_LABELS] = count
    return True


def add_gains(
    graph: TableGraph, automata: Automata, store: Store, source: int, edge: int, node: int, new: int
) -> None:
    """Give the new label the sums of its source, with what the edge to its node gains."""
    labels, states, dimensions = store.labels, store.joints.states, len(automata.ceiling)
    for k in range(dimensions):
        if k < automata.summed:
            here = states[(labels.node[source] >> 32) * automata.size + k]
            gain = automata.reward[here * automata.letters + graph.letter[edge]]
            if node & STATE == graph.end:
                gain += automata.end_reward[states[(node >> 32) * automata.size + k]]
        else:
            gain = graph.returns[edge * (dimensions - automata.summed) + k - automata.summed]
        labels.sums[new * dimensions + k] = labels.sums[source * dimensions + k] + gain


def rival_of(store: Store, new: int, label: int, steps: int, dimensions: int, timed: bool) -> int:
    """Compare the new label's sums with those of a node's labels, from its latest.

    Gives the one that ties with it, or DOMINATED if one is better, or else NONE.
    """
    labels, at = store.labels, store.at
    while label >= 0:
        ahead, behind = compare(labels.sums, new, label, dimensions)
        same = label >= at[LEVEL] and labels.steps[label] == steps
        later = timed and labels.steps[label] > steps
        if not (ahead or later or labels.arrival[label] == DOMINATED):
            return label if same and not behind else DOMINATED
        if same and not behind:
            labels.arrival[label] = DOMINATED
        label = labels.rival[label]
        at[WORK] -= 1
    return NONE


def compare(sums: Array, label: int, other: int, dimensions: int) -> tuple[bool, bool]:
    """Whether a label is ahead of another in some sum, and whether it is behind in some."""
    ahead = behind = False
    for k in range(dimensions):
        ahead |= sums[label * dimensions + k] > sums[other * dimensions + k] + EPSILON
        behind |= sums[label * dimensions + k] < sums[other * dimensions + k] - EPSILON
    return ahead, behind


def find(graph: TableGraph, rules: SweepRules, store: Store, node: int, tick: int) -> int:
    """A node's slot in the index. Neighbouring states get neighbouring slots."""
    labels, index = store.labels, store.label_index
    layer, mask = ((node >> 32) * (rules.ticks + 1) + tick) & 0xFFFFFFF, (len(index) - 1) & INDEX
    slot = (layer * (graph.end + 1) + (node & STATE)) & mask
    while (
        not store.dense
        and index[slot] > 0
        and (
            labels.node[index[slot] - 1] != node
            or (rules.ticks > 0 and min(labels.steps[index[slot] - 1], rules.ticks) != tick)
        )
    ):
        slot = (slot + ((layer + 1) * 2654435761 >> 5 | 1)) & mask
    return slot


def step_joint(automata: Automata, rules: SweepRules, store: Store, joint: int, letter: int) -> int:
    """Work out the joint that follows on a letter, in the first free row."""
    joints, size, free = store.joints, automata.size, store.at[JOINTS]
    for m in range(size):
        here = joints.states[joint * size + m]
        joints.states[free * size + m] = automata.next[here * automata.letters + letter]
    after = joints.next[joint * automata.letters + letter] = index_joint(automata, rules, store)
    return after


def index_joint(automata: Automata, rules: SweepRules, store: Store) -> int:
    """The joint in the first row that is not in the index. A new one is added."""
    joints, index, at, size = store.joints, store.joint_index, store.at, automata.size
    new, states = at[INDEXED_JOINTS], joints.states
    at[WORK] -= size
    code = lost = fails = rank = 0
    for m in range(size):
        state = states[new * size + m]
        code = ((code ^ (code >> 15)) * 1000003 + state) & 0xFFFFFFFF
        lost, fails = lost | automata.lost[state], fails | automata.fails[state]
        rank += automata.rank[state]
    slot = (code * 40503 >> 8) & (len(index) - 1)
    while index[slot]:
        joint, m = index[slot] - 1, 0
        while m < size and states[joint * size + m] == states[new * size + m]:
            m += 1
        if m == size:
            return joint  # type: ignore[no-any-return]
        slot = (slot + 1) & (len(index) - 1)
    index[slot] = at[INDEXED_JOINTS] = new + 1
    if new == at[JOINTS]:  # and not an old one, entered into a new index
        at[JOINTS] += 1
        for letter in range(automata.letters):
            joints.next[new * automata.letters + letter] = UNKNOWN
        store.beam[rank % len(store.beam)] += 1
        dropped = lost & REQUIRED != 0 or store.beam[rank % len(store.beam)] > rules.beam
        joints.lost[new], joints.fails[new], joints.open[new] = lost, fails, FAR
        joints.bound[new], joints.compared[new] = -1 if dropped else FAR, 0
    return new  # type: ignore[no-any-return]


def is_bounded(store: Store, joint: int) -> bool:
    """Whether an answer with fewer deviations has all that a run in this joint can still get."""
    joints, answers = store.joints, store.answers
    while joints.bound[joint] == FAR and joints.compared[joint] < store.at[BOUNDING]:
        answer = answers.bounding[joints.compared[joint]]
        if not answers.failed[answer] & ~joints.lost[joint]:
            joints.bound[joint] = answers.deviations[answer]
        joints.compared[joint] += 1
        store.at[WORK] -= 1
    return joints.bound[joint] < FAR  # type: ignore[no-any-return]


def can_bound(automata: Automata, store: Store, answer: int) -> bool:
    """Whether an answer has the best of every sum, and fails only what can be lost for good."""
    dimensions, label = len(automata.ceiling), store.answers.label[answer]
    for k in range(dimensions):
        if store.labels.sums[label * dimensions + k] < automata.ceiling[k] - EPSILON:
            return False
    return not store.answers.failed[answer] & ~automata.losable


def offer(graph: TableGraph, automata: Automata, store: Store) -> None:
    """Make the level's next label an answer, if it finishes and no answer dominates it."""
    labels, answers, at = store.labels, store.answers, store.at
    label = at[OFFERED]
    while labels.node[label] & STATE != graph.end and label + 1 < at[LABELS]:
        label += 1
    at[OFFERED] = label + 1
    if labels.node[label] & STATE != graph.end or labels.arrival[label] == DOMINATED:
        return
    failed = store.joints.fails[labels.node[label] >> 32]
    at[WORK] -= at[ANSWERS] // 8
    for answer in range(at[ANSWERS] - 1, -1, -1):
        theirs = answers.failed[answer & INDEX]
        if (theirs & ~failed != 0) & (failed & ~theirs != 0):
            continue
        other, final = answers.label[answer], answer < at[FINAL]
        ahead, behind = compare(labels.sums, label, other, len(automata.ceiling))
        ahead, behind = ahead or theirs & ~failed != 0, behind or failed & ~theirs != 0
        if not ahead and (behind or final or labels.steps[other] < labels.steps[label]):
            return
        if ahead and not behind and not final:
            last = at[ANSWERS] = at[ANSWERS] - 1
            answers.label[answer], answers.failed[answer] = (
                answers.label[last],
                answers.failed[last],
            )
    new = at[ANSWERS]
    answers.label[new], answers.deviations[new], answers.failed[new] = label, at[DEVIATIONS], failed
    at[ANSWERS] += 1


def track(graph: TableGraph, labels: Labels, arrivals: Arrivals, trail: Trail, ends: int) -> int:
    """Replace the `ends` labels in the queue with the edges of a run to one, and count them.

    Among runs that tie, it has the best return, and then follows the reference for longest.
    """
    queue, place, chosen, onward, total = trail
    for i in range(ends):
        place[queue[i]], total[i] = i + 1, 0.0
    head, size = 0, ends
    while head < size:  # every arrival adds one step, so a label is complete before it is read
        arrival = labels.arrival[queue[head]]
        while arrival >= 0:
            source, edge = arrivals.source[arrival], arrivals.edge[arrival]
            state = labels.node[source] & STATE
            usual = state * graph.width + graph.reference[state]
            value = total[head] + graph.reward[edge]
            i = place[source] - 1
            if i < 0:
                i, size = size, size + 1
                queue[i], place[source] = source, size
                chosen[i], onward[i], total[i] = edge, head, value
            elif value > total[i] + EPSILON or (
                value >= total[i] - EPSILON
                and chosen[i] != usual
                and (edge == usual or edge < chosen[i])
            ):
                chosen[i], onward[i], total[i] = edge, head, value
            arrival = arrivals.other[arrival]
        head += 1
    i, steps = place[0] - 1, 0
    for j in range(size):
        place[queue[j]] = 0
    while i >= ends:
        queue[steps], i, steps = chosen[i], onward[i], steps + 1
    return steps


HELPERS = (
    reindex,
    expand,
    add_gains,
    rival_of,
    compare,
    find,
    step_joint,
    index_joint,
    is_bounded,
    can_bound,
    offer,
)
