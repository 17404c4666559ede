"""The paper's learner: Pareto Q-learning with reward machines, step by step under ε-greedy."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal

from cfpdsl.core.budget import Meter
from cfpdsl.core.task import Task
from cfpdsl.errors import Error, LimitError, did_you_mean
from cfpdsl.learn.online.trainer import Trainer
from cfpdsl.learn.pareto.front import Front
from cfpdsl.model.explorer import Explorer
from cfpdsl.sim.simulator import whole

MAX_PREFERENCES = 30
SCORINGS = ("hypervolume", "cardinality")


@dataclass(frozen=True)
class Online:
    """Learns Q-sets from `steps` steps of ε-greedy play. The defaults are the paper's.

    ε falls in a straight line from `epsilon` to `final_epsilon` over `decay_steps`. The policy
    machine pays +1 for the reference's action and -`c` for another. A greedy step takes the action
    with the best `scoring`, plus up to `optimism` for leading to something still to be learnt.
    `seed` is the query's unless given. The answers are real runs, with no proof that they are best.
    """

    steps: int = 20_000
    gamma: float = 0.95
    _: KW_ONLY
    c: float = 5
    epsilon: float = 1.0
    final_epsilon: float = 0.1
    decay_steps: int = 1_200
    scoring: Literal["hypervolume", "cardinality"] = "hypervolume"
    optimism: float = 100
    seed: int | None = None

    def __post_init__(self) -> None:
        whole("steps", self.steps, 1)
        whole("decay_steps", self.decay_steps, 0)
        whole("seed", 0 if self.seed is None else self.seed, 0)
        for name, least, most, words in (
            ("gamma", math.ulp(0), 1, "above 0 and at most 1"),
            ("epsilon", 0, 1, "from 0 to 1"),
            ("final_epsilon", 0, 1, "from 0 to 1"),
            ("c", 0, 1e9, "from 0 to 1e9"),
            ("optimism", 0, 1e9, "from 0 to 1e9"),
        ):
            x = getattr(self, name)
            if isinstance(x, bool) or not isinstance(x, Real) or not least <= float(x) <= most:
                raise Error(f"`{name}=` takes a number {words}, not {x!r}.")
        if self.scoring not in SCORINGS:
            raise Error(
                f"`scoring=` takes 'hypervolume' or 'cardinality', not {self.scoring!r}."
                + did_you_mean(str(self.scoring), SCORINGS)
            )

    def epsilon_at(self, step: int) -> float:
        """The chance of a random action, after this many steps."""
        if step >= self.decay_steps:
            return self.final_epsilon
        return self.epsilon + (self.final_epsilon - self.epsilon) * step / self.decay_steps

    def learn(self, explorer: Explorer, task: Task, meter: Meter) -> Front:
        if len(task.prefs) > MAX_PREFERENCES:
            raise LimitError(
                f"There are {len(task.prefs)} preferences, and `Online` takes {MAX_PREFERENCES} at "
                "most. Leave out `learner=`, or join those that belong together with `&`."
            )
        trainer = Trainer(self, explorer.probe, task, meter)
        with meter.spending():
            trainer.recall()
            while trainer.steps < self.steps:
                if not trainer.episode():
                    return Front([])
        stopped = f"it was learnt from {trainer.steps:,} steps of ε-greedy play"
        return Front(trainer.plans(), -1, trainer.record(), stopped)
