"""Text to minimal DFA, beside Spot and ltlf2dfa.

    python benchmarks/compile.py [--quick] [--seed N] [FOLDER OF .ltlf FILES IN SPOT'S DIALECT]

Times are CPU seconds, parsing included, the best of a few runs, with our caches emptied before
each. Spot has two translations, `ltlf_to_mtdfa_compose` and `ltlf_to_mtdfa` then `minimize_mtdfa`.
Each runs on each formula in a process of its own, whose start is not timed, and is stopped after
SECONDS. The sizes must agree. Spot runs in the interpreter that SPOT_PYTHON names, or
else in this one if it can. ltlf2dfa needs the program `mona`, and its time includes writing guards.
"""

import csv
import json
import os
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

from cfpdsl import spec
from cfpdsl.errors import LimitError
from cfpdsl.ops.printing import ASCII, Notation
from cfpdsl.rm import edges, mona
from cfpdsl.rm.dfa import compile_formula

CASES = Path(__file__).parent.parent / "tests" / "cases" / "formulas.tsv"
SECONDS = 20
TIMES = "ours", "compose", "direct", "with_guards", "ltlf2dfa"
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
import json, os, signal, sys, time, buddy, spot
methods = spot.ltlf_to_mtdfa_compose, lambda f: spot.minimize_mtdfa(spot.ltlf_to_mtdfa(f))
for text in json.load(sys.stdin):
    for method in methods:
        if child := os.fork():
            if os.waitpid(child, 0)[1]:
                print("[null, null]", flush=True)
            continue
        times = []
        while len(times) < 5 and sum(times) < 0.5:
            signal.alarm(int(sys.argv[1]))
            start = time.process_time()
            automaton = method(spot.formula(text))
            times.append(time.process_time() - start)
        minimal = spot.minimize_mtdfa(automaton)  # not timed, though it may merge more states
        moving = sum(root not in (buddy.bddtrue, buddy.bddfalse) for root in minimal.states)
        print(json.dumps([min(times), moving]), flush=True)
        os._exit(0)
"""


def conjunctions(each, seed):
    """Conjunctions of 2 to 10 everyday patterns over 16 propositions, `each` of every length."""
    rng, names = random.Random(seed), [f"p{n}" for n in range(16)]
    for size in range(2, 11):
        for i in range(each):
            parts = (rng.choice(PATTERNS).format(*rng.sample(names, 3)) for _ in range(size))
            yield "conjunctions", f"and{size}-{i}", " & ".join(f"({p})" for p in parts), None


def cases(quick, folder, seed):
    with open(CASES, encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows[::4] if quick else rows:
        yield "preferences", row["name"], row["formula"], int(row["states"])
    yield from list(conjunctions(1, seed))[::3] if quick else conjunctions(5, seed)
    for path in sorted(Path(folder).glob("*.ltlf")) if folder else ():
        yield "files", path.stem, path.read_text(encoding="utf-8"), None


def uncached(work, text, dialect):
    def fresh():
        for cached in (spec._parse, spec.formulas._proposition):
            cached.cache_clear()
        return ()

    return best_of(lambda: work(spec.parse(text, dialect)), seconds=0.5, fresh=fresh)


def with_guards(formula):
    return [str(edge.guard) for edge in edges(compile_formula(formula), limit=100_000)]


def moving_states(dfa):
    """The size as Spot counts it: its verdicts are on edges, and its sinks are constants."""
    return len(set(dfa.table.roots) - {~sink for sink in dfa.sinks})


def time_spot(texts):
    """For each text and each of Spot's two translations: the time and the size, or None twice."""
    python = os.environ.get("SPOT_PYTHON") or (find_spec("spot") and sys.executable)
    if not python:
        return []
    command = [python, "-c", SPOT_SCRIPT, str(SECONDS)]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True)
    found = [json.loads(line) for line in output.splitlines()]
    return zip(found[::2], found[1::2])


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
    rows, texts, sizes = [], [], []
    has_mona = find_spec("ltlf2dfa") and shutil.which("mona")
    for suite, name, text, known in cases(quick, folder, seed):
        dialect = "spot" if suite == "files" else None
        formula = spec.parse(text, dialect)
        row = {"suite": suite, "case": name, "states": None, "ltlf2dfa_finished": False}
        rows.append(row := row | dict.fromkeys(TIMES))
        texts.append(text if dialect else SPOT_SYNTAX.write(formula))
        try:
            row["ours"], dfa = uncached(compile_formula, text, dialect)
        except LimitError:
            sizes.append(None)
            continue
        row["states"] = len(dfa.states)
        assert known in (None, row["states"]), f"{name} should have {known} states"
        sizes.append(moving_states(dfa))
        if has_mona and suite == "preferences":
            row["ltlf2dfa"], row["ltlf2dfa_finished"] = time_ltlf2dfa(formula, 0.5 if quick else 3)
            if row["ltlf2dfa_finished"]:
                assert len(mona.mona_dfa(formula).states) == row["states"], f"MONA differs: {name}"
                row["with_guards"], _ = uncached(with_guards, text, dialect)
    for row, ours, timed in zip(rows, sizes, time_spot(texts)):
        for method, (seconds, theirs) in zip(("compose", "direct"), timed):
            assert None in (ours, theirs) or ours == theirs, (
                f"{row['case']}: Spot has {theirs} states"
            )
            row[method] = seconds
    return rows


def report(rows):
    shown, means = [], []
    for row in rows:
        times = {f"{key} ms": row[key] and 1e3 * row[key] for key in TIMES}
        if row["ltlf2dfa"] and not row["ltlf2dfa_finished"]:
            times["ltlf2dfa ms"] = f">{times['ltlf2dfa ms']:,.0f}"
        shown.append({"case": row["case"], "states": row["states"] or "past limit", **times})
        row["Spot's best"] = min(filter(None, [row["compose"], row["direct"]]), default=None)
    pairs = ("ours", "compose"), ("ours", "Spot's best"), ("ltlf2dfa", "with_guards")
    for suite in dict.fromkeys(row["suite"] for row in rows):
        inside = [row for row in rows if row["suite"] == suite]
        for top, bottom in pairs:
            if ratios := [row[top] / row[bottom] for row in inside if row[top] and row[bottom]]:
                means.append(
                    f"{suite}: {top} / {bottom} = {geometric_mean(ratios):.2f}, from "
                    f"{min(ratios):.2f} to {max(ratios):.2f}, on {len(ratios)} of {len(inside)}"
                )
    return "\n".join([table(shown), *means])


if __name__ == "__main__":
    main(run, __doc__, report, {"folder": {"nargs": "?"}})
