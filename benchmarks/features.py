"""What a user waits for: each command and each call, at a usual size and at ten times it.

    python benchmarks/features.py [--quick] [--seed N]

Commands are whole processes, by the wall clock, with Python's bytecode cached as after an install.
Calls are CPU time, with the kernels loaded. Each is the best of a few. `--quick` has one size.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from grids import best_of, grid, load_kernel, main
from steps import Corridor
from stochastic import PREFS, lake

import cfpdsl
from cfpdsl import Budget, explore, load_model, load_result, query, repair, verify
from cfpdsl.envs import WithPreferences
from cfpdsl.learn import jit

ROOT = Path(__file__).parent.parent
PATTERNS = "F {0}; G !{0}; G({0} -> F {1}); !{0} U {1}; F({0} & X F {1}); G({0} -> WX {1})"
GENTLE = "G(x > 0.45 -> v < 0.03)"
AGENT = f"""import numpy as np
net = dict(np.load({str(ROOT / "examples" / "mountain_car.npz")!r}))
act = lambda obs: (np.tanh(obs @ net["w1"] + net["b1"]) @ net["w2"] + net["b2"]).argmax()
"""


def wall(*words):
    times, cached = [], os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    while len(times) < 2 or (len(times) < 5 and sum(times) < 3):  # the first may fill a cache
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, env=cached)
        times.append(time.perf_counter() - began)
        assert not done.returncode or b"error" not in done.stderr.lower(), done.stderr
    return min(times)


def command(*words):
    return wall("-m", "cfpdsl", *words)


def call(function, *arguments, **options):
    return best_of(lambda: function(*arguments, **options), 3, 1)


def fixed(folder):
    specs, saved = sorted(ROOT.glob("specs/*.cfp")), folder / "small.json"
    ask = "query", ROOT / "specs" / "staying-safe.cfp", "--env", "cfpdsl/Cliffwalking-v0"
    yield "import cfpdsl", wall("-c", "import cfpdsl")
    yield "cfpdsl check, the shipped specs", command("check", *specs)
    yield "the same, with drawing", command("check", *specs, "--out", folder)
    yield "cfpdsl query, the README's", command(*ask)
    yield "with --html and --save", command(*ask, "--html", folder / "a.html", "--save", saved)
    yield "cfpdsl diff of that", command("diff", saved)
    taxi = gym.make("Taxi-v4")
    table = np.array([[moves[0] for moves in s.values()] for s in taxi.unwrapped.P.values()])
    _, after, paid, done = table.transpose(2, 0, 1)
    q = np.zeros((500, 6))
    for _ in range(30):
        q = paid + (1 - done) * q.max(axis=1)[after.astype(int)]
    seeds = list({taxi.reset(seed=n)[0]: n for n in range(4000)}.values())
    prefs = "G !(row = 2 & col = 3)", "F(at = G)"
    yield "over_starts, all 300 of Taxi", call(cfpdsl.over_starts, taxi, q, *prefs, seeds=seeds)[0]


def commands(folder, scale, seed):
    rng, names, spec = random.Random(seed), [f"p{i}" for i in range(12 * scale)], folder / "a.cfp"
    forms = rng.choices(PATTERNS.split("; "), k=20 * scale)
    lines = [f"pref n{i}: {form.format(*rng.sample(names, 2))}" for i, form in enumerate(forms)]
    spec.write_text("\n".join(lines))
    yield "cfpdsl check, 20 preferences", command("check", spec)

    env, prefs, horizon = on_map(scale, seed)
    (folder / "map.txt").write_text("\n".join(env.grid_map()))
    np.savetxt(
        folder / "q.csv", np.eye(4)[list(map(env.reference, range(env.observation_space.n)))]
    )
    ask = "--env", "cfpdsl/Cliffwalking-v0", "--env-arg", f"map=@{folder / 'map.txt'}"
    ask += "--policy", folder / "q.csv", "--horizon", horizon, *(f"-e{pref}" for pref in prefs)
    ask += "--html", folder / "a.html", "--save", folder / "a.json"
    yield "cfpdsl query, 1,600 states, from CSV to HTML", command("query", *ask)
    yield "cfpdsl diff of that", command("diff", folder / "a.json")

    (folder / "agent.py").write_text(AGENT)
    car = "--env", "MountainCar-v0", "--policy", f"{folder / 'agent.py'}:act", "-e", GENTLE
    steps = "--max-steps", 30_000 * scale
    yield "cfpdsl verify, 100 episodes", command("verify", *car, "--episodes", 100 * scale)
    yield "cfpdsl query, a search of 30,000 steps", command("query", *car, *steps)
    yield "cfpdsl repair, 30,000 steps", command("repair", *car, *steps)


def on_map(scale, seed):
    side = round(40 * scale**0.5)
    return grid(side, side, 4, seed)


def views(result, folder, about):
    yield f"{about}: diff", call(lambda: str(result[-1].diff()))[0]
    yield f"{about}: to_html", call(result.to_html)[0]
    yield f"{about}: plot", call(result.plot, folder / "a.svg")[0]
    yield f"{about}: save", call(result.save, folder / "a.json")[0]
    yield f"{about}: load_result", call(load_result, folder / "a.json")[0]


def deterministic(folder, scale, seed):
    env, prefs, horizon = on_map(scale, seed)
    seconds, model = call(explore, env, env.reference)
    yield "explore, 1,600 states", seconds
    seconds, result = call(model.query, *prefs, horizon=horizon)
    yield "map: model.query", seconds
    yield from views(result, folder, "map")
    yield "map: draw", call(result.draw, folder / "a.svg")[0]
    careful = cfpdsl.soft(cfpdsl.parse("G safe"))
    yield "map: a soft preference", call(model.query, careful, prefs[0], horizon=horizon)[0]
    state = result[-1].observations[result[-1].steps // 2]
    yield "map: why_not", call(cfpdsl.why_not, env, env.reference, state, "up")[0]
    yield "map: model.save", call(model.save, folder / "a.json")[0]
    yield "map: load_model", call(load_model, folder / "a.json", env, env.reference)[0]

    env = gym.wrappers.TimeLimit(Corridor(400 * scale), 800 * scale)
    seconds, result = call(query, env, lambda obs: 0, "F halfway", "G !far", labels=env.env.labels)
    yield "query, an episode of 400 steps", seconds
    yield from views(result, folder, "episode")


def stochastic(folder, scale, seed):
    env, _, policy, labels = lake(round(10 * scale**0.5), seed)
    with jit.forced(True):
        query(env, policy, labels=labels)
    seconds, result = call(query, env, policy, *PREFS, labels=labels)
    yield "query, a slippery lake of 100 states", seconds
    yield from views(result, folder, "lake")
    yield "lake: verify", call(verify, env, policy, *PREFS, labels=labels)[0]
    wrapped = WithPreferences(env, *PREFS, labels=labels)

    def walk():
        wrapped.reset(seed=seed)
        for step in range(10_000 * scale):
            if any(wrapped.step(step % 4)[2:4]):
                wrapped.reset()

    yield "lake: WithPreferences, 10,000 steps", call(walk)[0]


def control(folder, scale, seed):
    exec(AGENT, made := {})
    question = gym.make("MountainCar-v0"), made["act"], GENTLE
    limits = {"seed": seed, "budget": Budget(steps=30_000 * scale, seconds=None)}
    yield "verify, 100 episodes", call(verify, *question, episodes=100 * scale)[0]
    yield "query, a search of 30,000 steps", call(query, *question, **limits)[0]
    yield "repair, 30,000 steps", call(repair, *question, **limits)[0]


def run(quick=False, seed=0):
    load_kernel()
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        rows = [{"what": what, "seconds": s, "at 10x": None} for what, s in fixed(Path(name))]
        for part in commands, deterministic, stochastic, control:
            usual = dict(part(Path(name), 1, seed))
            large = {} if quick else dict(part(Path(name), 10, seed))
            rows += [{"what": k, "seconds": s, "at 10x": large.get(k)} for k, s in usual.items()]
        return rows


if __name__ == "__main__":
    main(run, __doc__)
