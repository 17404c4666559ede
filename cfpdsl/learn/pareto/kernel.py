"""PQL-RM's Pareto backups over the product of a table and its machines.

A *node* is a state with a *joint*, one state of every machine. A *label* is a non-dominated way to
arrive at a node: (deviations, steps, sums). `sweep` finds every label, best first, and keeps each
edge that arrives with exactly a label's vector. `track` backs one answer's vector up those edges,
which gives the Q-sets that hold it and no others, and follows it from the start.

These functions use only numbers and flat arrays, so the same code runs interpreted or compiled.
"""

from __future__ import annotations

from typing import Any

from cfpdsl.model.table import FAR, UNKNOWN

Array = Any

DEAD = -2
"""An edge that ends the episode without finishing the task; a label that was bettered."""
DONE, FULL, UNBOUNDED, TOO_LONG = 0, 1, 2, 3
REQUIRED = 1 << 62
"""The bit of the formulas that every run must satisfy. Each preference has a lower one."""
EPSILON = 1e-9
STATE, JOINT, STEPS, ARRIVAL = 0, 1, 2, 3
"""The fields of a label."""
SOURCE, MOVE, OTHER = 0, 1, 2
"""The fields of an arrival: the label it comes from, the move, the label's next arrival."""
LOST, FAILS, OPEN, SETTLED = 0, 1, 2, 3
"""The fields of a joint: the preferences that it has lost for good, and those that fail if the run
ends here; the fewest deviations with which it meets an unknown; whether an answer outdoes it."""


def sweep(
    model: tuple[Array, ...], machines: tuple[Array, ...], rules: Array, store: tuple[Array, ...]
) -> tuple[int, int, int, int]:
    """Returns a status, and the numbers of labels, joints and answers in the store."""
    leads, letter_of, policy, pays, to_go = model
    _, _, _, gains, last_gains, _ = machines
    labels, rivals, sums, arrivals, slots, rows, moves, joints, _, _, vector = store
    start, start_time, width, letters, size, summed, dimensions = rules[0:7]
    limit, ticks, least, may_time_out, most, known, pareto = rules[7:14]
    end = len(policy)  # the state in which runs finish
    several = pareto or dimensions > 0  # whether a node can have several labels

    joint_count = add_joint(machines, rules, store, 0, 0)[1]
    labels[STATE], labels[JOINT], labels[STEPS], labels[ARRIVAL] = start, 0, start_time, -1
    rivals[0] = -1
    for k in range(dimensions):
        sums[k] = 0.0
    count, nodes, arrived, answers = 1, 1, 0, 0
    mask = rehash(labels, slots, count, min(1024, len(slots)), ticks, end)

    # The labels with d deviations lie together, by steps. They come from those with d - 1 by a
    # deviation, and from each other by the reference's move; merging the two keeps them sorted,
    # so that a label is final when it is made.
    deviations, older, level, newer = 0, 0, 0, 0
    while True:
        if older < level and (
            newer == count or labels[4 * older + STEPS] <= labels[4 * newer + STEPS]
        ):
            source, deviate = older, True
            older += 1
        elif newer < count:
            source, deviate = newer, False
            newer += 1
        else:
            before = answers
            answers = settle(machines, rules, store, level, count, deviations, answers, joint_count)
            for answer in range(before, answers):
                if labels[4 * store[9][4 * answer] + STEPS] > rules[15]:
                    return TOO_LONG, count, joint_count, answers
            if level == count:
                return DONE, count, joint_count, answers
            deviations, older, level = deviations + 1, level, count
            continue
        state, joint = labels[4 * source + STATE], labels[4 * source + JOINT]
        steps = labels[4 * source + STEPS] + 1
        if state == end or joints[4 * joint + SETTLED] or labels[4 * source + ARRIVAL] == DEAD:
            continue
        if limit == FAR and steps - start_time > nodes + 1:
            return UNBOUNDED, count, joint_count, answers
        if count + width > len(rivals) or 3 * (arrived + width) > len(arrivals):
            return FULL, count, joint_count, answers
        if 2 * (nodes + width) > mask and mask + 1 < len(slots):
            mask = rehash(labels, slots, count, min(8 * (mask + 1), len(slots)), ticks, end)

        advised = policy[state]
        if advised == UNKNOWN and not deviate:
            continue
        for move in range(0 if deviate else advised, width if deviate else advised + 1):
            if deviate and move == advised:
                continue
            edge = state * width + move
            to = leads[edge]
            if to < 0:
                if to == UNKNOWN and known < FAR:
                    joints[4 * joint + OPEN] = min(
                        joints[4 * joint + OPEN], max(deviations, known + 1)
                    )
                continue
            if to == end:
                if steps < least:
                    continue
            elif pareto and steps + to_go[to] > limit:
                continue
            elif steps == limit:
                if not may_time_out:
                    continue
                to = end

            letter = letter_of[edge]
            after = moves[joint * letters + letter]
            if after == UNKNOWN:
                if 4 * (joint_count + 1) > len(joints):
                    return FULL, count, joint_count, answers
                step_machines(machines, rules, store, joint, letter, joint_count)
                after, joint_count = add_joint(machines, rules, store, joint_count, answers)
                moves[joint * letters + letter] = after
            if joints[4 * after + SETTLED] or (to == end and joints[4 * after + FAILS] & REQUIRED):
                continue
            for k in range(dimensions):
                vector[k] = sums[source * dimensions + k]
                if k >= summed:
                    vector[k] += pays[edge]
                else:
                    vector[k] += gains[rows[joint * size + k] * letters + letter]
                    if to == end:
                        vector[k] += last_gains[rows[after * size + k]]

            slot = find(labels, slots, mask, to, after, steps, ticks, end)
            label = first = slots[slot]
            tie = False
            while label >= 0:
                behind = ahead = False  # of this label, in some sum
                for k in range(dimensions):
                    behind |= vector[k] < sums[label * dimensions + k] - EPSILON
                    ahead |= vector[k] > sums[label * dimensions + k] + EPSILON
                same = label >= level and labels[4 * label + STEPS] == steps
                if not ahead and (not pareto or to == end or labels[4 * label + STEPS] <= steps):
                    tie = same and not behind and labels[4 * label + ARRIVAL] != DEAD
                    if tie or labels[4 * label + ARRIVAL] != DEAD:
                        break
                if same and not behind:
                    labels[4 * label + ARRIVAL] = DEAD
                label = rivals[label] if several else -1
            if label < 0:
                if deviations > most:
                    joints[4 * after + OPEN] = min(joints[4 * after + OPEN], deviations)
                    continue
                label, count = count, count + 1
                labels[4 * label + STATE], labels[4 * label + JOINT] = to, after
                labels[4 * label + STEPS], labels[4 * label + ARRIVAL] = steps, -1
                for k in range(dimensions):
                    sums[label * dimensions + k] = vector[k]
                if several:
                    rivals[label] = first
                slots[slot] = label
                nodes += first < 0
            elif not tie:
                continue
            arrivals[3 * arrived + SOURCE], arrivals[3 * arrived + MOVE] = source, move
            arrivals[3 * arrived + OTHER] = labels[4 * label + ARRIVAL]
            labels[4 * label + ARRIVAL] = arrived
            arrived += 1


def find(
    labels: Array, slots: Array, mask: int, state: int, joint: int, steps: int, ticks: int, end: int
) -> int:
    """The slot of a node. Where the time matters, up to `ticks`, it is part of the node."""
    tick = min(steps, ticks)
    layer = joint * (ticks + 1) + tick
    slot = (layer * (end + 1) + state) & mask  # neighbouring states get neighbouring slots
    label = slots[slot]
    while label >= 0 and not (
        labels[4 * label + STATE] == state
        and labels[4 * label + JOINT] == joint
        and min(labels[4 * label + STEPS], ticks) == tick
    ):
        slot = (slot + ((((layer & 0xFFFFFFF) + 1) * 2654435761 >> 5) | 1)) & mask
        label = slots[slot]
    return slot


def rehash(labels: Array, slots: Array, count: int, size: int, ticks: int, end: int) -> int:
    for slot in range(size):
        slots[slot] = -1
    for label in range(count):
        state, joint = labels[4 * label + STATE], labels[4 * label + JOINT]
        slots[
            find(labels, slots, size - 1, state, joint, labels[4 * label + STEPS], ticks, end)
        ] = label
    return size - 1


def step_machines(
    machines: tuple[Array, ...],
    rules: Array,
    store: tuple[Array, ...],
    joint: int,
    letter: int,
    spare: int,
) -> None:
    """Write the joint that follows on a letter into the spare row."""
    delta, rows, letters, size = machines[0], store[5], rules[3], rules[4]
    for m in range(size):
        rows[spare * size + m] = delta[rows[joint * size + m] * letters + letter]


def add_joint(
    machines: tuple[Array, ...], rules: Array, store: tuple[Array, ...], count: int, answers: int
) -> tuple[int, int]:
    """The number of the joint in the first spare row, and the new count of joints."""
    _, lost, fails, _, _, _ = machines
    rows, moves, joints, index = store[5:9]
    letters, size = rules[3], rules[4]
    code = 0
    for m in range(size):
        code = ((code ^ (code >> 15)) * 1000003 + rows[count * size + m]) & 0xFFFFFFFF
    slot = code % len(index)
    while index[slot]:
        joint, m = index[slot] - 1, 0
        while m < size and rows[joint * size + m] == rows[count * size + m]:
            m += 1
        if m == size:
            return joint, count
        slot = (slot + 1) % len(index)
    index[slot] = count + 1
    for letter in range(letters):
        moves[count * letters + letter] = UNKNOWN
    gone = failing = 0
    for m in range(size):
        gone |= lost[rows[count * size + m]]
        failing |= fails[rows[count * size + m]]
    joints[4 * count + LOST], joints[4 * count + FAILS], joints[4 * count + OPEN] = (
        gone,
        failing,
        FAR,
    )
    joints[4 * count + SETTLED] = gone & REQUIRED
    outdo(store, count, answers)
    return count, count + 1


def outdo(store: tuple[Array, ...], joint: int, answers: int) -> None:
    """Settle a joint if an answer already has all that it can still reach."""
    joints, found = store[7], store[9]
    answer = found[4 * answers - 1] if answers else -1
    while answer >= 0:
        if not found[4 * answer + 2] & ~joints[4 * joint + LOST]:
            joints[4 * joint + SETTLED] = 1
            if joints[4 * joint + OPEN] > found[4 * answer + 1]:
                joints[4 * joint + OPEN] = FAR
        answer = found[4 * answer - 1] if answer else -1


def settle(
    machines: tuple[Array, ...],
    rules: Array,
    store: tuple[Array, ...],
    level: int,
    count: int,
    deviations: int,
    answers: int,
    joint_count: int,
) -> int:
    """Add the undominated runs that finish with these deviations to the answers.

    An answer is (label, deviations, failed preferences, the latest answer up to it that can settle
    a joint). Runs that tie in everything are all kept.
    """
    ceilings, dimensions, end = machines[5], rules[6], rules[14]
    labels, sums, joints, found = store[0], store[2], store[7], store[9]
    first = answers
    for label in range(level, count):
        if labels[4 * label + STATE] != end or labels[4 * label + ARRIVAL] == DEAD:
            continue
        failing = joints[4 * labels[4 * label + JOINT] + FAILS]
        answer = answers - 1
        while answer >= 0:
            other, theirs = found[4 * answer], found[4 * answer + 2]
            ahead, behind = (theirs & ~failing) != 0, (failing & ~theirs) != 0
            for k in range(dimensions):
                ahead |= sums[label * dimensions + k] > sums[other * dimensions + k] + EPSILON
                behind |= sums[label * dimensions + k] < sums[other * dimensions + k] - EPSILON
            if not ahead and (
                behind or answer < first or labels[4 * other + STEPS] < labels[4 * label + STEPS]
            ):
                break
            if ahead and not behind and answer >= first:
                answers -= 1
                for field in range(4):
                    found[4 * answer + field] = found[4 * answers + field]
            answer -= 1
        if answer < 0:
            found[4 * answers], found[4 * answers + 1] = label, deviations
            found[4 * answers + 2] = failing
            answers += 1

    losable = 0
    for lost in machines[1]:
        losable |= lost
    latest = found[4 * first - 1] if first else -1
    for answer in range(first, answers):
        can_settle = not found[4 * answer + 2] & ~losable
        for k in range(dimensions):
            can_settle &= sums[found[4 * answer] * dimensions + k] >= ceilings[k] - EPSILON
        latest = found[4 * answer + 3] = answer if can_settle else latest
    for joint in range(joint_count if latest >= first else 0):
        if not joints[4 * joint + SETTLED]:
            outdo(store, joint, answers)
    return answers


def track(
    model: tuple[Array, ...],
    labels: Array,
    arrivals: Array,
    width: int,
    ends: Array,
    work: tuple[Array, ...],
) -> int:
    """Write the moves of a run from the start to one of `ends` into the queue, and count them.

    Among runs that tie, it has the best return, and then follows the reference for longest.
    """
    _, _, policy, pays, _ = model
    queue, place, chosen, onward, worth = work
    size = len(ends)
    for i in range(size):
        queue[i], place[ends[i]], worth[i] = ends[i], i + 1, 0.0
    head = 0
    while head < size:  # every arrival adds one step, so a label is complete before it is read
        arrival = labels[4 * queue[head] + ARRIVAL]
        while arrival >= 0:
            source, move = arrivals[3 * arrival + SOURCE], arrivals[3 * arrival + MOVE]
            state = labels[4 * source + STATE]
            value = worth[head] + pays[state * width + move]
            i = place[source] - 1
            if i < 0:
                i, size = size, size + 1
                queue[i], place[source] = source, size
                chosen[i], onward[i], worth[i] = move, head, value
            elif value > worth[i] + EPSILON or (
                value >= worth[i] - EPSILON
                and chosen[i] != policy[state]
                and (move == policy[state] or move < chosen[i])
            ):
                chosen[i], onward[i], worth[i] = move, head, value
            arrival = arrivals[3 * arrival + OTHER]
        head += 1
    i, steps = place[0] - 1, 0
    for j in range(size):
        place[queue[j]] = 0
    while i >= len(ends):
        queue[steps], i, steps = chosen[i], onward[i], steps + 1
    return steps


HELPERS = (find, rehash, step_machines, add_joint, outdo, settle)
