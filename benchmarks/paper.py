"""The paper's evaluation: six experiments, the Q-learning baselines, and convergence plots.

    python benchmarks/paper.py [--seeds 10] [--first-seed 0] [--out docs/img/paper]

`--scoring` and `--optimism` set those options of `Online`.
"""

import argparse
import math
import warnings
from pathlib import Path
from statistics import median_high

import numpy as np
from paper_cases import EXPERIMENTS
from qlearning import q_learning

from cfpdsl import CfpWarning
from cfpdsl.show.text import table_text

FIGURES = {
    "cliffwalking": ("other-side", "staying-safe", "fear-of-the-void"),
    "unsafe-treasure": ("unsafe-treasure",),
    "restaurant": ("no-two-dirty-tables", "left-table-first"),
}
COLOURS = {"Online": "#0072b2", "QL": "#d55e00", "QL-ST": "#d55e00"}
COLOURS |= {"QL-T": "#e69f00", "QL-S": "#009e73"}
CAPTION = "Reconstructed maps. Median and quartiles over seeds; dotted: median convergence."


def baselines(experiment):
    """The preferences that each baseline is paid for."""
    if experiment.name != "unsafe-treasure":
        return {"QL": experiment.prefs}
    treasure, safe = experiment.prefs
    return {"QL-T": [treasure], "QL-S": [safe], "QL-ST": [treasure, safe]}


def evaluate(experiment, seeds, **options):
    """For each learner and seed: the curve, and the step of convergence or None."""
    with warnings.catch_warnings(action="ignore", category=CfpWarning):
        results = [experiment.online(seed=seed, **options) for seed in seeds]
    found = [experiment.found(result) for result in results]
    runs = {
        "Online": [
            (result.training.curve, result.training.settled if n == len(experiment.rows) else None)
            for result, n in zip(results, found)
        ]
    }
    satisfying = {}
    for name, prefs in baselines(experiment).items():
        learnt = [q_learning(experiment, prefs, seed) for seed in seeds]
        runs[name] = [(one.curve, one.converged) for one in learnt]
        satisfying[name] = sum(bool(one.row and all(one.row[0])) for one in learnt)
    return {
        "experiment": experiment,
        "exact": experiment.found(experiment.exact()),
        "found": sum(found),
        "vectors": max(len(result.training.vectors) for result in results),
        "runs": runs,
        "satisfying": satisfying,
    }


def convergence(runs):
    """The median, least and most steps. A run that never converged counts as endless."""
    steps = [math.inf if step is None else step for _, step in runs]
    return median_high(steps), min(steps), max(steps)


def report(outcomes, count):
    lines = []
    for name, outcome in outcomes.items():
        rows = len(outcome["experiment"].rows)
        lines.append([name, "default", f"{outcome['exact']} of {rows} rows", "", ""])
        for learner, runs in outcome["runs"].items():
            if learner == "Online":
                gives = f"{outcome['found']} of {rows * count} rows; {outcome['vectors']} vectors"
            else:
                gives = f"its preferences met by {outcome['satisfying'][learner]} of {count}"
            middle, least, most = (f"{n:,}".replace("inf", "never") for n in convergence(runs))
            done = f"{sum(step is not None for _, step in runs)} of {count}"
            lines.append(["", learner, gives, done, f"{middle} ({least} to {most})"])
    headers = ["experiment", "learner", "gives", "converged", "steps: median (range)"]
    found = sum(outcome["found"] for outcome in outcomes.values())
    rows = count * sum(len(outcome["experiment"].rows) for outcome in outcomes.values())
    return f"{table_text(headers, lines)}\n\nOnline found {found} of {rows} rows."


def plot(outcomes, path):
    """A column for each experiment: our hypervolume above, the baselines' returns below."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(6, 3.8 * len(outcomes)), 5), layout="constrained")
    grid = figure.subplots(2, len(outcomes), sharex="col", squeeze=False)
    for (above, below), outcome in zip(grid.T, outcomes):
        experiment = outcome["experiment"]
        slowest = max(convergence(runs)[0] for runs in outcome["runs"].values())
        steps = np.linspace(0, min(experiment.learner.steps, 1.5 * slowest), 400)
        for name, runs in outcome["runs"].items():
            axes, colour = above if name == "Online" else below, COLOURS[name]
            curves = [np.array(curve) for curve, _ in runs]
            levels = [c[np.searchsorted(c[:, 0], steps, side="right") - 1, 1] for c in curves]
            low, middle, high = np.percentile(levels, (25, 50, 75), axis=0)
            axes.plot(steps, middle, color=colour, label=name, linewidth=1.5)
            axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
            if (step := convergence(runs)[0]) < math.inf:
                axes.axvline(step, color=colour, linestyle=":")
        above.set_title(experiment.name)
        below.set(xlabel="training steps", xlim=(0, steps[-1]))
        for axes in (above, below):
            axes.spines[["top", "right"]].set_visible(False)
            axes.locator_params(axis="x", nbins=5)
    grid[0, 0].set_ylabel("hypervolume at the start")
    grid[1, 0].set_ylabel("return of the greedy policy")
    lines = {line.get_label(): line for axes in grid[:, 0] for line in axes.get_lines()}
    named = [line for label, line in lines.items() if label in COLOURS]
    figure.legend(handles=named, loc="outside upper center", ncols=len(named), frameon=False)
    figure.supxlabel(CAPTION, fontsize="small")
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=FIGURES, help="the experiments of one figure")
    parser.add_argument("--scoring", choices=("hypervolume", "cardinality"))
    parser.add_argument("--optimism", type=float)
    parser.add_argument("--out", type=Path, help="the folder for the plots", default="paper-plots")
    args = parser.parse_args(argv)
    if args.seeds < 1 or args.first_seed < 0:
        parser.error("--seeds must be at least 1, and --first-seed at least 0")
    options = {k: v for k in ("scoring", "optimism") if (v := getattr(args, k)) is not None}
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    figures = {args.only: FIGURES[args.only]} if args.only else FIGURES
    outcomes = {
        name: evaluate(experiment, seeds, **options)
        for name, experiment in EXPERIMENTS.items()
        if any(name in names for names in figures.values())
    }
    print(report(outcomes, args.seeds))
    args.out.mkdir(parents=True, exist_ok=True)
    for title, names in figures.items():
        plot([outcomes[name] for name in names], args.out / f"{title}.png")
    print(f"The plots are in {args.out}.")


if __name__ == "__main__":
    main()
