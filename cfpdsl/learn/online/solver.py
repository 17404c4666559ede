"""The paper's learner: Pareto Q-learning with reward machines, step by step under ε-greedy."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Literal

from cfpdsl.core.budget import Meter
from cfpdsl.core.guarantee import Stop
from cfpdsl.core.problem import Problem, Solution, Solver
from cfpdsl.errors import Error, LimitError, did_you_mean, named, whole
from cfpdsl.learn.pareto.front import TableFront
from cfpdsl.learn.pareto.solver import solution

if TYPE_CHECKING:
    from cfpdsl.model.deterministic import DeterministicModel

MAX_PREFERENCES = 30
SCORINGS = ("hypervolume", "cardinality")


@dataclass(frozen=True)
class Online:
    """Learns Q-sets from `steps` steps of ε-greedy play. The defaults are the paper's.

    The answers are real runs, with no proof that they are best.

    Args:
        steps: The training steps.
        gamma: The discount.
        c: The policy machine pays +1 for the reference's action and -`c` for another.
        epsilon: The probability of a random action, at first.
        final_epsilon: The same, after it has fallen in a straight line.
        decay_steps: The steps that this fall takes.
        scoring: How a greedy step ranks the Q-sets.
        optimism: The weight of the exploration bonus, where the best score counts 1.
        seed: Fixes the training. It is the query's unless given.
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
        """The probability of a random action, after this many steps."""
        if step >= self.decay_steps:
            return self.final_epsilon
        return self.epsilon + (self.final_epsilon - self.epsilon) * step / self.decay_steps

    def solver(self, model: DeterministicModel, explore: bool = True) -> Solver:
        """The solver for a model.

        Args:
            model: It takes its steps through this, and adds to it.
            explore: Has no effect, since it learns only from its own steps.
        """
        return _QLearning(self, model)


@dataclass(frozen=True)
class _QLearning:
    options: Online
    model: DeterministicModel

    def solve(self, problem: Problem, meter: Meter) -> Solution:
        if (count := len(problem.task.prefs)) > MAX_PREFERENCES:
            raise LimitError(
                f"There are {count} preferences, and `Online` takes {MAX_PREFERENCES} at "
                f"most. Leave out {named('learner')}, or join those that belong together with `&`."
            )
        from cfpdsl.learn.online.trainer import Trainer

        trainer = Trainer(self.options, self.model, problem, meter)
        with meter.spending():
            trainer.recall()
            while trainer.steps < self.options.steps:
                if not trainer.episode():
                    return solution(self.model, problem, TableFront([]), meter)
        front = TableFront(trainer.plans(), -1, Stop("online", trainer.steps))
        return solution(self.model, problem, front, meter, training=trainer.record())
