"""The options of the commands that run a policy, and how messages name them."""

import shlex
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from cfpdsl.cli.check import Dialect

_OPTIONS = {
    **{name: f"--{name}" for name in ("goal", "require", "labels", "state", "actions", "seed")},
    **{name: f"--{name}" for name in ("horizon", "episodes", "hindsight", "deterministic")},
    **{f"budget.{name}": f"--max-{name}" for name in ("states", "steps", "seconds", "memory")},
    "budget": "--max-steps, --max-seconds, --max-states or --max-memory",
    "max_deviations": "--max-deviations",
    "max_rules": "--max-rules",
    "min_probability": "--min-probability",
    "recheck": "--recheck",
    "vec_normalize": "--vec-normalize",
    "n_jobs": "--jobs",
    "learner": "--online",
}


def spelling(name: str, value: Any) -> str | None:
    """The option that stands for one of the library's arguments, for `errors.argument`."""
    if isinstance(value, Enum):
        return f"--{value.value}"
    if name not in _OPTIONS or value is None or value is True:
        return _OPTIONS.get(name)
    if value is False:
        return f"--no-{name}"
    value = value / 1e9 if name == "budget.memory" else value
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return f"{_OPTIONS[name]} {shlex.quote(text)}"


def _option(*names: str, metavar: str | None = None, help: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


def _writable(path: Path | None) -> Path | None:
    """Refuse before the query, and not after it."""
    if path and not path.absolute().parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}.")
    return path


def _output(help: str) -> Any:
    return _option(metavar="FILE", help=help, dir_okay=False, callback=_writable)


Texts = list[str] | None
Files = Annotated[
    list[Path] | None,
    typer.Argument(exists=True, dir_okay=False, metavar="SPEC", help="Spec or machine files."),
]
Prefs = Annotated[
    Texts, _option("--pref", "-e", metavar="TEXT", help="A formula, or `return`. Repeatable.")
]
Env = Annotated[
    str,
    _option("--env", metavar="ID", help="A Gymnasium id, MODULE:ID, or FILE.py:NAME."),
]
EnvArgs = Annotated[
    Texts, _option(metavar="KEY=VALUE", help="An argument of the environment. Repeatable.")
]
Policy = Annotated[
    str | None,
    _option(
        metavar="SOURCE",
        help="FILE.py:NAME, MODULE:NAME, or a table in .npy, .npz, .csv or .json. By default, the "
        "environment's `reference`.",
    ),
]
Sb3 = Annotated[
    str | None,
    _option(
        metavar="ALGORITHM",
        help="Load the policy as a Stable-Baselines3 .zip, which runs code stored in it.",
    ),
]
VecNormalize = Annotated[
    str | None,
    _option(
        metavar="FILE",
        help="With --sb3, what `VecNormalize.save` pickled, which may run code too; or none.",
    ),
]
Labels = Annotated[
    str | None,
    _option(
        metavar="SOURCE",
        help="FILE.py:NAME, MODULE:NAME or a .json mapping. By default, the environment's.",
    ),
]
State = Annotated[
    str | None, _option(metavar="SOURCE", help="FILE.py:NAME of a function, obs -> state key.")
]
Actions = Annotated[
    str | None, _option(metavar="LIST", help="The actions to try, such as '[-1.0, 0.0, 1.0]'.")
]
Syntax = Annotated[Dialect | None, _option(help="Whose syntax the formulas use.")]
Horizon = Annotated[
    int | None, _option(metavar="N", min=1, help="The most steps. By default, the time limit.")
]
Seed = Annotated[int, _option(metavar="N", min=0, help="The seed of `reset` (default: 0).")]
OneSeed = Annotated[
    int | None, _option(metavar="N", min=0, help="Ask about this start alone, and not about all.")
]
SearchSeed = Annotated[int, _option(metavar="N", min=0, help="The search's seed (default: 0).")]
Episodes = Annotated[int | None, _option(metavar="N", min=1, help="How many episodes to play.")]
Json = Annotated[bool, _option("--json", help="Print JSON.")]
Markdown = Annotated[bool, _option("--markdown", help="Print Markdown.")]

Goal = Annotated[str | None, _option(metavar="TEXT", help="Where a run must terminate.")]
Survive = Annotated[bool, _option("--survive", help="Accept any run that lasts to the horizon.")]
Require = Annotated[
    Texts, _option(metavar="TEXT", help="A formula that every run must satisfy. Repeatable.")
]
MaxDeviations = Annotated[
    int | None, _option(metavar="N", min=0, help="Ignore runs with more deviations.")
]
MaxStates = Annotated[
    int | None, _option(metavar="N", min=0, help="The budget of states; 0 for no limit.")
]
MaxSteps = Annotated[
    int | None, _option(metavar="N", min=0, help="The budget of environment steps.")
]
MaxSeconds = Annotated[float | None, _option(metavar="S", min=0, help="The budget of time.")]
MaxMemory = Annotated[float | None, _option(metavar="GB", min=0, help="The budget of memory.")]
MinProbability = Annotated[
    float | None,
    _option(metavar="P", min=0, max=1, help="In a random environment, the least to accept."),
]
Sample = Annotated[
    bool, _option("--sample", help="Estimate a random environment from samples, not from its P.")
]
Online = Annotated[bool, _option("--online", help="Use the paper's online learner.")]
Hindsight = Annotated[
    bool, _option("--hindsight", help="Ask about the seed's very episode, with the luck it had.")
]
Deterministic = Annotated[
    bool, _option("--deterministic", help="Vouch that no random draw changes a step.")
]
Jobs = Annotated[
    int, _option(metavar="N", help="The processes that search (default: 1); -1 for every core.")
]
Recheck = Annotated[
    bool | None,
    _option("--recheck/--no-recheck", help="Explore the --model-file again, or vouch for it."),
]
MaxRules = Annotated[int | None, _option(metavar="N", min=1, help="The most rules in a patch.")]
Patch = Annotated[Path | None, _output("Write a patch's rules as a .cfp file.")]
Choose = Annotated[
    str | None,
    _option(metavar="N", help="The answer for --patch. By default, the likeliest to meet all."),
]
ModelFile = Annotated[
    Path | None, _output("Use the model in FILE; if there is none, explore and save.")
]
Diffs = Annotated[
    Texts,
    _option(metavar="N", help="Show how answer N differs from the reference; or last, or all."),
]
Html = Annotated[Path | None, _output("Write the report as one HTML page.")]
Save = Annotated[Path | None, _output("Save the result, for `cfpdsl diff` and `load_result`.")]
