"""The layout of saved files, which msgspec checks.

A struct has the fields of the class that it stands for, under the same names. A class of plain data
stands for itself, so a change in one of those needs a new version of the format too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from cfpdsl.core.episode import End
from cfpdsl.core.evaluation import RuleUse
from cfpdsl.core.guarantee import Doubt, Guarantee, Stop
from cfpdsl.core.monitor import Outcome
from cfpdsl.core.problem import Cause, Grid, Question
from cfpdsl.core.task import FAR, MAX_PREFERENCES
from cfpdsl.core.training import Training
from cfpdsl.sim.places import Place

# As `encode`, `encode_column` and `pack` of `values` write them:
Value: TypeAlias = Any
Column: TypeAlias = Any
Array: TypeAlias = Any
Count = Annotated[int, Meta(ge=0, le=FAR)]
Positive = Annotated[int, Meta(ge=1, le=FAR)]
Natural = Annotated[int, Meta(ge=0)]
Known = Annotated[int, Meta(ge=-1, le=FAR)]
Coordinate = Annotated[int, Meta(ge=-FAR, le=FAR)]
Probability = Annotated[float, Meta(ge=0, le=1 + 1e-9)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Valuations = list[tuple[list[str], tuple[tuple[str, float], ...]]]
T = TypeVar("T")


class Struct(msgspec.Struct, forbid_unknown_fields=True):
    def make(self, kind: Callable[..., T], **read: Any) -> T:
        """What it stands for, with these in place of the fields that are not plain data."""
        return kind(**msgspec.structs.asdict(self) | read)


class SavedObjective(Struct):
    """The name and the text are for people and other programs. A return has no machine."""

    name: str
    text: str | None
    machine: dict[str, Any] | None
    component: Count | None = None


class SavedEnding(Struct):
    kind: Literal["goal", "survive", "reference"]
    goal: SavedObjective | None
    least: Count
    may_terminate: bool
    observations: list[Value]
    bonus: float
    floor: float
    inferred: bool = False
    place: str = ""
    avoid: str | None = None
    text: str | None = None


class SavedTask(Struct):
    prefs: Annotated[list[SavedObjective], Meta(max_length=MAX_PREFERENCES)]
    required: list[SavedObjective]
    goal: SavedObjective | Literal["survive"] | None
    horizon: Positive | None
    max_deviations: Count | None
    min_probability: Probability | None
    ending: SavedEnding


class SavedActions(Struct):
    values: list[Value]
    names: list[str] | None
    like: Value = None
    bounds: Value = None
    columns: tuple[int, ...] = ()


class SavedProblem(Struct):
    task: SavedTask
    actions: SavedActions
    environment: str
    seed: Natural
    question: Question
    stochastic: bool
    assumed_horizon: bool
    grid: Grid | None
    timed_rewards: bool = False


class SavedEpisode(Struct):
    actions: Column
    proposed: Column
    rewards: Column
    observations: Column
    valuations: Valuations
    words: Annotated[tuple[str, ...], Meta(min_length=2)]
    cells: tuple[tuple[Coordinate, Coordinate], ...] | None
    end: End
    deviating: tuple[Count, ...]
    seed: Natural
    noise: int | None = None


class SavedFigures(Struct):
    probability: Probability
    probabilities: tuple[Probability, ...]
    scores: tuple[float, ...]
    finishes: bool | Probability
    deviations: Count | float
    steps: Count | float
    total_reward: Value
    distance: float = 0.0


class SavedOccupancy(Struct):
    state: list[str]
    observation: Column
    proposed: Column
    action: Column
    visits: list[Amount]


class SavedEvaluation(Struct):
    figures: SavedFigures | None
    """None stands for those of its one episode."""
    examples: Annotated[list[tuple[Count, bool | None, Count | None]], Meta(min_length=1)]
    """Each an episode's position, whether it succeeds if that is known, and its baseline's."""
    episodes: Natural = 1
    bounds: tuple[SavedFigures, SavedFigures] | None = None
    confidence: Probability = 0.95
    occupancy: SavedOccupancy | None = None
    rule_uses: tuple[RuleUse, ...] = ()


class SavedFollow(Struct, tag="follow"):
    pass


class SavedScript(Struct, tag="script"):
    overrides: list[tuple[Count, Value]]
    episode: Count | None


class SavedTablePolicy(Struct, tag="table"):
    episode: Count


class SavedMixedPolicy(Struct, tag="mixed"):
    solved: Natural
    mixture: list[tuple[Probability, tuple[Amount, Probability, Amount]]]


class SavedPatch(Struct, tag="patch"):
    rules: list[str]
    places: dict[str, Place]
    needs: list[str]
    remembering: bool = False


class SavedCandidate(Struct):
    policy: SavedFollow | SavedScript | SavedTablePolicy | SavedMixedPolicy | SavedPatch
    evaluation: SavedEvaluation
    target: Natural | None = None
    reference_probability: Probability | None = None
    best_probability: Probability | None = None
    promised: Probability | None = None
    fallbacks: list[Outcome | None] | None = None


class SavedTable(Struct):
    states: Positive
    valuations: Valuations
    state_valuation: Array
    policy: Array
    next: Array
    valuation: Array
    reward: Array
    end: Array
    unsteady: list[tuple[Natural, float, float]]
    observations: Column
    memory: Column
    bare: tuple[tuple[Count, Count], ...] = ()


class SavedMdp(Struct):
    valuations: Valuations
    first: Array
    probability: Array
    next: Array
    valuation: Array
    reward: Array
    end: Array
    policy: Array
    state_valuation: Array
    observations: Column
    words: Annotated[tuple[str, ...], Meta(min_length=1)]
    cells: tuple[tuple[Coordinate, Coordinate], ...] | None


class SavedTableAnalysis(Struct, tag="table"):
    table: SavedTable
    start: Count
    known: Known
    affordable: bool = True


class SavedMdpAnalysis(Struct, tag="mdp"):
    mdp: SavedMdp
    beyond: list[tuple[Natural, Probability]]
    exact: bool


class SavedResult(Struct):
    problem: SavedProblem
    guarantee: Guarantee
    reference: SavedCandidate
    answers: list[SavedCandidate]
    episodes: list[SavedEpisode]
    causes: list[tuple[Natural, Cause]]
    unseen: list[str]
    training: Training | None
    model: SavedTableAnalysis | SavedMdpAnalysis | None


class SavedExplored(Struct, tag="deterministic"):
    covered: list[tuple[Positive, Known]]
    stop: Stop | None


class SavedEstimated(Struct, tag="stochastic"):
    mdp: SavedMdp
    covered: Positive
    guarantee: Guarantee
    passed: bool
    """Whether `model=` gave the transitions."""


class SavedModel(Struct):
    environment: str
    stock: str | None
    """What `stale.stock_of` said, unless the model was in doubt itself."""
    seed: Natural
    horizon: Positive | None
    limit: Positive | None
    budget: dict[str, float | None] | None
    doubts: tuple[Doubt, ...]
    actions: SavedActions
    variables: list[str]
    """The built-in variables, such as `obs[3]`, that the valuations have."""
    keys: Column
    table: SavedTable
    """Of a stochastic model, only the states."""
    model: SavedExplored | SavedEstimated
    varying: tuple[str, ...] = ()
    """The attributes that vary within a state, and were checked within `horizon` alone."""
    migrated: bool = False
    """Whether an earlier release, whose ready labels and keys may differ, explored it."""
