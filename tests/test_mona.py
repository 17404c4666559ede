"""Our compiler agrees with ltlf2dfa and MONA."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from sampling import formulas

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import LAST, WX, F, G, R, U, X, at_least, did, props, var
from cfpdsl.rm import mona, to_dfa, to_rm

parser = pytest.importorskip("ltlf2dfa.parser.ltlf", reason="needs the extra `mona`")
needs_mona = pytest.mark.skipif(not shutil.which("mona"), reason="needs the program `mona`")
a, b, c = props("a b c")


@needs_mona
def test_random_formulas_are_verified():
    atoms = [a, *props(["A", "in $"]), var("room") == 2, did("up")]
    for f in formulas(120, depth=4, atoms=atoms):
        assert mona.verify(f) is None, f
    assert len(mona.mona_dfa("G(safe | X safe)").states) == 3


@needs_mona
def test_a_difference_is_found(monkeypatch):
    wrong = mona.mona_dfa(G(a.implies(WX(b))))
    monkeypatch.setattr(mona, "mona_dfa", lambda _: wrong)
    assert mona.verify(G(a.implies(X(b)))) == [{"a"}]


@needs_mona
def test_threads_get_their_own_dfa():
    with ThreadPoolExecutor(8) as pool:
        sizes = pool.map(lambda n: len(mona.mona_dfa(at_least(n, a)).states), range(1, 17))
        assert list(sizes) == list(range(2, 18))


def test_refusals_name_the_way_out(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Error, match="apt-get install mona"):
        mona.verify(F(a))
    with pytest.raises(LimitError, match="smaller bounds"):
        mona.verify(F(a, within=500))


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ("G(a -> WX b) & F(last) & !c", G(a.implies(WX(b))) & F(LAST) & ~c),
        ("a -> b -> c", a.implies(b).implies(c)),
        ("a <-> b <-> c", a.iff(b) & b.iff(c)),
        ("a U b U c", U(a, U(b, c))),
        ("a R b R X c", R(a, R(b, X(c)))),
    ],
)
def test_ltlf2dfa_objects_keep_their_meaning(text, ours):
    theirs = parser.LTLfParser()(text)
    assert to_dfa(theirs).formula == to_rm(theirs).formula == ours
