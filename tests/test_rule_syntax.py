"""The rules of a patch in a spec file: reading, printing and checking them."""

import pickle
import random
import re

import pytest
from formula_strategies import any_atoms, formulas, numbers, values
from hypothesis import given, settings
from hypothesis import strategies as st

from cfpdsl.check import check_text
from cfpdsl.errors import SpecError
from cfpdsl.ops import TRUE, AsIf, Clamp, Do, Rule, Term, once, var
from cfpdsl.spec import loads

x, proposed = var("x"), var("proposed")
RULES = {
    'when x < 0.53 & obs[1] < -0.12: do "main engine"': Rule(
        (x < 0.53) & (var("obs")[1] < -0.12), Do("main engine")
    ),
    "when proposed = left: do (1, 0.5)": Rule(proposed == "left", Do([1, 0.5])),
    "when proposed[0] > 0.3: clamp action[0] to [-0.2, 0.4]": Rule(
        proposed[0] > 0.3, Clamp(0, -0.2, 0.4)
    ),
    "when !once(x < -0.8): ask as if x = 2 * x + 1, obs[1] = 0.3": Rule(
        ~once(x < -0.8), AsIf((("x", (2 * x + 1).term), ("obs[1]", Term((), 0.3))))
    ),
    "when true: clamp action to [0, 1]": Rule(TRUE, Clamp(None, 0, 1)),
}


def test_a_patch_reads_and_prints():
    spec = loads("props a\nvar x: real\npref p: F a\n" + "\n".join(RULES))
    assert spec.rules == tuple(RULES.values()) == pickle.loads(pickle.dumps(spec.rules))
    assert list(map(str, spec.rules)) == list(RULES) and len(spec.prefs) == 1
    spread = "const k = 2\nlet low = x < -k\nwhen low &\n  -x > 1:\n  do k  # why"
    assert loads(spread).rules == (Rule((x < -2) & (x < -1), Do(2)),)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    formulas(any_atoms, 3).filter(lambda f: not f.future),
    values.map(Do) | st.lists(numbers, min_size=2, max_size=2).map(lambda b: Clamp(1, *sorted(b))),
)
def test_any_rule_reads_back(guard, effect):
    rule = Rule(guard, effect)
    assert loads(f"{rule}\n{rule}").rules == (rule, rule)


def test_the_words_are_still_names():
    spec = loads("pref when: F(do & ask)\nwhen -> clamp U to\nmachine m:\n when -> do: as | if")
    assert [str(pref) for pref in spec.prefs] == ["F(do & ask)", "when -> (clamp U to)", "m"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("when F a: do 1", "1:6: E103 a rule's guard can't look at the future"),
        ("when last: do 1", "can't look at the future"),
        ("when a do 1", "The form is `when"),
        ("when a: do main engine", "The form is `when"),
        ("when a: left", "The form is `when"),
        ("when a: clamp x to [0, 1]", "expected `action`"),
        ("when a: clamp action to [1, 0]", "[0, 1]"),
        ("when a: clamp action to [x, 1]", "found a variable"),
        ("when a: ask as if x = 1, x = 2", "each of them once"),
        ("when a: ask as if reward = 1", "doesn't observe"),
        ("when a: ask as if 2 = x", "expected a variable"),
    ],
)
def test_errors(text, says):
    with pytest.raises(SpecError) as caught:
        loads(text)
    assert says in str(caught.value)


def test_check_finds_rules_that_never_fire():
    report = check_text(
        """when x > 1: do left
        when key: do up
        when x < -1: do right
        when abs(x) > 2: do up
        when x > 0.5 & x < 0.2: do up
        when once key: do down
        when previously key: do down
        when proposed = left & proposed = 0: do 1"""
    )
    found = [(finding.span.line, finding.code) for finding in report.findings]
    assert found == [(4, "W214"), (5, "E205"), (7, "W214")]
    assert "lines 1 and 3" in report.findings[0].help and "line 6" in report.findings[2].help
    assert "Where x is above 1, take the action left." in repr(report)
    assert "Checked 8 rules in 1 file" in repr(report)


def test_rules_that_never_fire_against_enumeration():
    rng, values = random.Random(0), [n / 2 for n in range(-1, 18)]

    def interval(name):
        low = rng.randrange(6)
        above, below = rng.choice([">", ">="]), rng.choice(["<", "<="])
        return f"{name} {above} {low} & {name} {below} {low + rng.randrange(4)}"

    text = "".join(f"when {interval('x')} & {interval('v')}: do 0\n" for _ in range(80))
    points = [{"x": x, "v": v} for x in values for v in values]
    holds = [{i for i, p in enumerate(points) if r.guard.holds([p])} for r in loads(text).rules]
    findings = {finding.span.line: finding for finding in check_text(text).findings}
    for line, own in enumerate(holds, 1):
        assert (line in findings) == (own <= set().union(*holds[: line - 1]))
        if line in findings:
            assert findings[line].code == ("W214" if own else "E205")
            blamed = [holds[int(n) - 1] for n in re.findall(r"\d+", findings[line].help)]
            assert own <= set().union(*blamed)
            assert not any(own <= set().union(*(b for b in blamed if b is not o)) for o in blamed)
