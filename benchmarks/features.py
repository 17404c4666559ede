"""What a user waits for: whole commands from a cold start, and each feature from Python.

    python benchmarks/features.py [--quick] [--seed N]

Commands are timed by the wall clock, best of five. Python calls are CPU time, best of a few.
"""

import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from grids import best_of, grid, main

from cfpdsl import G, explore, load_model, load_result, over_starts, props, query, soft, to_rm

SPECS = Path(__file__).parent.parent / "specs"
PATTERNS = [
    "F {0}",
    "G !{0}",
    "G({0} -> F {1})",
    "!{0} U {1}",
    "F({0} & X F {1})",
    "G({0} -> WX {1})",
]


def wall(*words):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True)
        times.append(time.perf_counter() - began)
        assert done.returncode == 0, done.stderr
    return min(times)


def commands(folder, seed):
    rng, names = random.Random(seed), [f"p{i}" for i in range(120)]
    lines = [f"pref n{i}: {rng.choice(PATTERNS).format(*rng.sample(names, 2))}" for i in range(200)]
    (folder / "many.cfp").write_text("\n".join(lines))
    specs, tool = sorted(SPECS.glob("*.cfp")), ("-m", "cfpdsl")
    ask = *tool, "query", SPECS / "staying-safe.cfp", "--env", "cfpdsl/Cliffwalking-v0"
    yield "import cfpdsl", wall("-c", "import cfpdsl")
    yield "cfpdsl check, the shipped specs", wall(*tool, "check", *specs)
    yield "the same, with drawing", wall(*tool, "check", *specs, "--out", folder)
    yield "cfpdsl check, 200 preferences", wall(*tool, "check", folder / "many.cfp")
    yield "cfpdsl query, the README's", wall(*ask)
    saving = "--html", folder / "page.html", "--save", folder / "small.json"
    yield "the same, with --html and --save", wall(*ask, *saving)
    yield "cfpdsl diff", wall(*tool, "diff", folder / "small.json")


def on_grids(folder, seed):
    env, prefs, horizon = grid(20, 20, 12, seed)
    model = explore(env, env.reference)
    result = model.query(*prefs[:11], horizon=horizon)
    about = f"{len(result)} answers"
    yield f"to_html, {about}", best_of(result.to_html, 2)[0]
    yield f"save, {about}", best_of(lambda: result.save(folder / "big.json"))[0]
    yield f"load_result, {about}", best_of(lambda: load_result(folder / "big.json"))[0]
    seconds, conflicts = best_of(lambda: model.query(*prefs, horizon=50).conflicts, 2)
    yield f"query and all {len(conflicts)} conflicts, 12 preferences", seconds
    machine = to_rm(" & ".join(prefs[-4:]))
    yield "draw a 16-state machine", best_of(lambda: machine.save(folder / "machine.svg"))[0]

    env, prefs, horizon = grid(100, 100, 3, seed)
    model, careful = explore(env, env.reference), soft(G(props("safe")))
    yield (
        "a soft preference and F, 100x100",
        best_of(lambda: model.query(careful, prefs[0], horizon=horizon))[0],
    )
    yield "save a model, 100x100", best_of(lambda: model.save(folder / "model.json"))[0]
    yield (
        "load_model, 100x100",
        best_of(lambda: load_model(folder / "model.json", env, env.reference))[0],
    )


def on_stock_environments(quick, seed):
    taxi = gym.make("Taxi-v4")
    table = np.array([[moves[0] for moves in s.values()] for s in taxi.unwrapped.P.values()])
    _, after, paid, done = table.transpose(2, 0, 1)
    q = np.zeros((500, 6))
    for _ in range(30):
        q = paid + (1 - done) * q.max(axis=1)[after.astype(int)]
    seeds = list({taxi.reset(seed=n)[0]: n for n in range(4000)}.values())
    prefs = "G !(row = 2 & col = 3)", "F(at = G)"
    yield (
        f"Taxi, all {len(seeds)} starts",
        best_of(lambda: over_starts(taxi, q, *prefs, seeds=seeds), 3)[0],
    )
    if quick:
        return
    rooms = gym.make("minigrid:MiniGrid-DoorKey-8x8-v0")
    seconds, _ = best_of(
        lambda: query(rooms, lambda obs: 2, "G !(row = 3)", goal="goal", seed=seed), 2
    )
    yield "MiniGrid DoorKey-8x8", seconds
    pole, weights = gym.make("CartPole-v1"), np.array([0.1, 0.5, 10, 2])
    seconds, result = best_of(
        lambda: query(pole, lambda obs: int(obs @ weights > 0), "F right", seed=seed), 1
    )
    yield f"CartPole to the budget, exact up to {result.exact_up_to}", seconds


def run(quick=False, seed=0):
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        parts = (
            commands(Path(name), seed),
            on_grids(Path(name), seed),
            on_stock_environments(quick, seed),
        )
        return [{"what": what, "seconds": seconds} for part in parts for what, seconds in part]


if __name__ == "__main__":
    main(run, __doc__)
