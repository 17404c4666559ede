"""The paper's six experiments, on our reconstructions of its maps, with its parameters."""

import json
from dataclasses import replace
from pathlib import Path

from cfpdsl import query, to_rm
from cfpdsl.envs import Cliffwalking, Restaurant
from cfpdsl.learn import Online

CASES = Path(__file__).parent.parent / "tests" / "cases" / "paper"
WAITER = Online(steps=40_000, gamma=0.99, final_epsilon=0.05)


class Experiment:
    """`rows` is the known front, as a set of (satisfied, deviations, steps)."""

    def __init__(self, name, learner):
        self.name, self.learner = name, learner
        self.table = json.loads((CASES / f"{name}.json").read_text(encoding="utf-8"))
        self.prefs = self.table["prefs"]
        self.rows = {
            (tuple(row["satisfied"]), row["deviations"], row["steps"])
            for row in self.table["front"]
        }
        self.env = Cliffwalking(name) if "map" in self.table else Restaurant()

    def exact(self):
        return query(self.env, self.env.reference, *self.prefs)

    def online(self, **options):
        learner = replace(self.learner, **options)
        return query(self.env, self.env.reference, *self.prefs, learner=learner)

    def found(self, result):
        """How many of the known rows a result has."""
        return len(self.rows & {(a.satisfied, a.deviations, a.steps) for a in result})


EXPERIMENTS = {
    name: Experiment(name, learner)
    for name, learner in {
        "other-side": Online(),
        "staying-safe": Online(),
        "unsafe-treasure": Online(),
        "fear-of-the-void": Online(),
        "no-two-dirty-tables": replace(WAITER, decay_steps=1_000),
        "left-table-first": replace(WAITER, decay_steps=15_000),
    }.items()
}


class Product:
    """An experiment's table times the machines of some preferences. Node 0 is the start.

    `edges[node][action]` is (next node or None, the table's reward, whether the action is the
    reference's, what each machine pays).
    """

    def __init__(self, experiment, prefs):
        self.table = table = experiment.table
        self.machines = [to_rm(pref) for pref in prefs]
        first = set(table["labels"][table["start"]])
        nodes = [(table["start"], tuple(m.step(m.initial, first)[0] for m in self.machines))]
        numbers, self.edges = {nodes[0]: 0}, []
        for state, row in nodes:
            self.edges.append([])
            for action, to in enumerate(table["next"][state]):
                ends, letter = to in table["terminal"], set(table["labels"][to])
                moved = [m.step(at, letter) for m, at in zip(self.machines, row)]
                paid = [x + ends * m.end_reward(at) for m, (at, x) in zip(self.machines, moved)]
                node = to, tuple(at for at, _ in moved)
                if not ends and node not in numbers:
                    numbers[node] = len(nodes)
                    nodes.append(node)
                reward, follows = table["reward"][state][action], action == table["policy"][state]
                self.edges[-1].append((None if ends else numbers[node], reward, follows, paid))

    def row(self, actions):
        """A run's (satisfied, deviations, steps), or None if it doesn't reach the goal."""
        table, states = self.table, [self.table["start"]]
        for action in actions:
            states.append(table["next"][states[-1]][action])
        trace = [set(table["labels"][state]) for state in states]
        deviations = sum(action != table["policy"][s] for s, action in zip(states, actions))
        satisfied = tuple(machine.holds(trace) for machine in self.machines)
        return (satisfied, deviations, len(actions)) if "goal" in trace[-1] else None
