"""Past operators, held to their definition and to MONA."""

import random
import shutil

import pytest
from sampling import formula, letters, traces

from cfpdsl.check import check_text
from cfpdsl.errors import Error, SpecError
from cfpdsl.ops import LAST, TRUE, F, G, historically, once, previously, props, since, soft, var
from cfpdsl.rm import RewardMachine, past_dfa, to_dfa, to_rm
from cfpdsl.rm.mona import verify
from cfpdsl.show.english import english
from cfpdsl.spec import loads, parse

a, b, c = props("a b c")
SHORT = traces(letters("ab"), 4)
needs_mona = pytest.mark.skipif(not shutil.which("mona"), reason="needs MONA")


def mixed(count, depth):
    rng, found = random.Random(0), []
    while len(found) < count:
        f = formula(rng, depth, past=True)
        found += [f] * f.past
    return found


def test_the_dfa_accepts_what_holds():
    for f in mixed(80, 3):
        for whole in (F(f), G(f) | f):
            dfa = to_dfa(whole)
            assert all(dfa.reads(t) == whole.holds(t) for t in SHORT[::3]), whole


@needs_mona
def test_the_dfa_is_monas():
    pytest.importorskip("ltlf2dfa")
    for f in mixed(60, 3):
        assert verify(F(c & f)) is None, f


def test_soft_preferences_remember():
    counted = 0
    for f in mixed(120, 2):
        try:
            machine = RewardMachine.from_data(to_rm(soft(G(f))).to_data())
        except Error as error:
            assert f.future and "can't be counted" in str(error)
            continue
        counted += 1
        assert all(machine.total(t) == -len(soft(G(f)).violations(t)) for t in SHORT[::3]), f
    assert counted > 80
    assert len(to_rm("soft(G(door -> once key))").states) == 2


def test_a_guard_is_read_at_the_last_letter():
    dfa = past_dfa(since(a, b) & ~previously(b))
    states = dfa.run([{"b"}, {"a"}, {"a"}, set()])
    assert [state in dfa.accepting for state in states] == [True, False, True, False]
    assert (once(a).past, once(a).future, F(a).past, LAST.future) == (True, False, False, True)
    with pytest.raises(Error, match="future"):
        past_dfa(once(F(a)))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("G(a -> once(b))", G(a.implies(once(b)))),
        ("previously !a & historically once b", previously(~a) & historically(once(b))),
        ("a & b since c", a & since(b, c)),
        ("since(a, b)", since(a, b)),
        ("x = up since once x > 1", since(var("x") == "up", once(var("x") > 1))),
        ("once since since", since(*props("once since"))),
        ("F once & historically", F(props("once")) & props("historically")),
        ("x in {once since}", var("x").isin(["once", "since"])),
    ],
)
def test_text(text, meant):
    assert parse(text) == meant == parse(str(meant)) == parse(meant.unicode())


def test_the_words_are_still_names():
    spec = loads("props once since Y,\n when const\nF once\n(since U Y)\nwhen U const", "ltlf2dfa")
    assert list(map(str, spec.prefs)) == ["F(once)", "since U Y", "when U const"]


def test_ltlf2dfas_letters():
    assert parse("G(a -> YO b S H c)", "ltlf2dfa") == parse(
        "G(a -> previously once b since historically c)"
    )
    assert parse("a S start", "ltlf2dfa") == F(LAST & since(a, ~previously(TRUE)))
    with pytest.raises(SpecError, match="`once`"):
        parse("G(a -> O b)")


@pytest.mark.parametrize("text", ["H(a -> Y b)", "a S b S c", "O a & WY(b)", "a P b", "Y start"])
def test_a_pure_past_formula_means_what_ltlf2dfa_says(text):
    theirs = pytest.importorskip("ltlf2dfa.parser.ppltl").PPLTLParser()(text)
    assert to_dfa(theirs).formula == parse(text, "ltlf2dfa")


def test_check_reads_the_past():
    assert (
        english(parse("G(door -> once key)")) == "Whenever door holds, key holds then or earlier."
    )
    assert [finding.code for finding in check_text("once a").findings] == ["W206"]
