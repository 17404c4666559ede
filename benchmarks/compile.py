"""Formula to minimal DFA, beside Spot and ltlf2dfa.

    python benchmarks/compile.py [--quick] [--seed N] [FOLDER OF .ltlf FILES IN SPOT'S DIALECT]

Spot runs in the interpreter that SPOT_PYTHON names, or else in this one if it can. ltlf2dfa needs
the program `mona`. Times are CPU seconds from a parsed formula, with no cache, best of a few runs.
"""

import csv
import json
import os
import pickle
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

from grids import best_of, main, table

from cfpdsl.errors import LimitError
from cfpdsl.ops.printing import ASCII, Notation
from cfpdsl.rm import edges, guards, mona
from cfpdsl.rm.dfa import compile_formula
from cfpdsl.spec import parse

CASES = Path(__file__).parent.parent / "tests" / "cases" / "formulas.tsv"
TIMES = "ours", "spot", "with_guards", "ltlf2dfa"
SPOT_SYNTAX = Notation(ASCII.symbols | {"X": "X[!]", "WX": "X"})
PATTERNS = [
    "F {0}",
    "G !{0}",
    "!{0} U {1}",
    "G({0} -> F {1})",
    "G({0} | WX {0})",
    "F({0} & X F({1} & X F {2}))",
    "G({0} -> X({1} | X({1} | X {1})))",
    "G({0} -> WX(!{1} W {2}))",
    "F G({0} | {1})",
    "F {0} -> (!{0} U ({1} & !{2}))",
]
SPOT_SCRIPT = """
import json, sys, time, buddy, spot
for text in json.load(sys.stdin):
    formula, times = spot.formula(text), []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.process_time()
        automaton = spot.ltlf_to_mtdfa_compose(formula)
        times.append(time.process_time() - start)
    minimal = spot.minimize_mtdfa(automaton)  # not timed, though Spot may have left a state over
    moving = sum(root not in (buddy.bddtrue, buddy.bddfalse) for root in minimal.states)
    print(json.dumps([min(times), moving]))
"""


def generated(count, seed):
    """Common preferences over shared propositions, joined as people join them."""
    rng = random.Random(seed)
    for i in range(count):
        size = 2 + i % 6
        names = [f"p{n}" for n in range(2 * size + 1)]
        text, *rest = (rng.choice(PATTERNS).format(*rng.sample(names, 3)) for _ in range(size))
        for part in rest:
            text = f"({text}) {rng.choice('&&&&|')} ({part})"
        yield "generated", f"random{i}", parse(text), None


def cases(quick, folder, seed):
    with open(CASES, encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows[::4] if quick else rows:
        yield "preferences", row["name"], parse(row["formula"]), int(row["states"])
    yield from generated(4 if quick else 18, seed)
    for path in sorted(Path(folder).glob("*.ltlf")) if folder else ():
        yield "files", path.stem, parse(path.read_text(encoding="utf-8"), dialect="spot"), None


def uncached(work, formula):
    def fresh():
        guards._sympy_cover.cache_clear()
        return [pickle.loads(pickle.dumps(formula))]

    return best_of(work, seconds=0.5, fresh=fresh)


def with_guards(formula):
    return [str(edge.guard) for edge in edges(compile_formula(formula), limit=100_000)]


def moving_states(dfa):
    """The size as Spot counts it: its verdicts are on edges, and its sinks are constants."""
    return len(set(dfa.table.roots) - {~sink for sink in dfa.sinks})


def time_spot(formulas):
    python = os.environ.get("SPOT_PYTHON") or (find_spec("spot") and sys.executable)
    if not python:
        return [(None, None)] * len(formulas)
    texts = json.dumps([SPOT_SYNTAX.write(formula) for formula in formulas])
    output = subprocess.check_output([python, "-c", SPOT_SCRIPT], input=texts, text=True)
    return [json.loads(line) for line in output.splitlines()]


class OutOfTime(BaseException):
    pass


def time_ltlf2dfa(formula, patience):
    """Its time to a DOT with guards, or `patience` if it needs longer; and whether it finished."""
    from ltlf2dfa.base import MonaProgram
    from ltlf2dfa.ltlf2dfa import output2dot
    from sympy.core.cache import clear_cache

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def stop(*_):
        raise OutOfTime

    theirs = mona.to_ltlf2dfa(formula)
    clear_cache()
    previous, start = signal.signal(signal.SIGALRM, stop), clock()
    try:
        with tempfile.NamedTemporaryFile("w", suffix=".mona") as file:
            signal.setitimer(signal.ITIMER_REAL, patience)
            file.write(MonaProgram(theirs).mona_program())
            file.flush()
            command = ["mona", "-q", "-u", "-w", file.name]
            output2dot(subprocess.check_output(command, text=True).strip())
            return clock() - start, True
    except (OutOfTime, subprocess.CalledProcessError):
        return clock() - start, False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def run(quick=False, folder=None, seed=0):
    """A row for each formula. A time is None where a peer is missing or a limit is passed."""
    rows, compiled = [], []
    has_mona = find_spec("ltlf2dfa") and shutil.which("mona")
    for suite, name, formula, known in cases(quick, folder, seed):
        row = {"suite": suite, "case": name, "states": None, "ours": None, "spot": None}
        row |= {"with_guards": None, "ltlf2dfa": None, "ltlf2dfa_finished": False}
        rows.append(row)
        try:
            row["ours"], dfa = uncached(compile_formula, formula)
        except LimitError:
            continue
        row["states"] = len(dfa.states)
        assert known in (None, row["states"]), f"{name} should have {known} states"
        compiled.append((row, formula, moving_states(dfa)))
        if has_mona and suite != "files":
            row["ltlf2dfa"], row["ltlf2dfa_finished"] = time_ltlf2dfa(formula, 0.5 if quick else 3)
            if row["ltlf2dfa_finished"]:
                assert len(mona.mona_dfa(formula).states) == row["states"], f"MONA differs: {name}"
                row["with_guards"], _ = uncached(with_guards, formula)
    timed = time_spot([formula for _, formula, _ in compiled])
    for (row, _, ours), (seconds, theirs) in zip(compiled, timed):
        assert theirs in (None, ours), f"{row['case']}: Spot has {theirs} states, and we {ours}"
        row["spot"] = seconds
    return rows


def report(rows):
    shown, means = [], []
    for row in rows:
        times = {f"{key} ms": row[key] and 1e3 * row[key] for key in TIMES}
        if row["ltlf2dfa"] and not row["ltlf2dfa_finished"]:
            times["ltlf2dfa ms"] = f">{times['ltlf2dfa ms']:,.0f}"
        shown.append({"case": row["case"], "states": row["states"] or "past limit", **times})
    for suite in dict.fromkeys(row["suite"] for row in rows):
        for top, bottom in (("ours", "spot"), ("ltlf2dfa", "with_guards")):
            both = [row for row in rows if row["suite"] == suite and row[top] and row[bottom]]
            if both:
                mean = geometric_mean(row[top] / row[bottom] for row in both)
                ratio = f"{top} / {bottom} = {mean:.2f}"
                means.append(f"{suite}: {ratio}, geometric mean of {len(both)}")
    return "\n".join([table(shown), *means])


if __name__ == "__main__":
    main(run, __doc__, report, {"folder": {"nargs": "?"}})
