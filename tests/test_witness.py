"""`witness` finds a shortest trace that can occur, as brute force does."""

import itertools
import random
from itertools import pairwise

import pytest
from sampling import formula, letters, traces

from cfpdsl.ops import LAST, WX, F, G, U, X, all_of, at_least, did, props, reward, soft, var
from cfpdsl.rm import to_dfa, to_rm, witness

a, b, c = props("a b c")
hand = var("hand", "left right none")


def agrees_with_brute_force(atoms, first, later, longest, rounds):
    rng = random.Random(0)
    every = [(x, *t) for t in [(), *traces(later, longest - 1)] for x in first]
    for _ in range(rounds):
        f, g, h = (formula(rng, 2, rng.sample(atoms, rng.choice([1, 2]))) for _ in range(3))
        found, both = witness(f, g, failing=[h]), to_dfa(f & g & ~h)
        best = next((len(t) for t in every if both.accepts(t)), None)
        if found is None:
            assert best is None, (f, g, h)
        else:
            assert (f & g & ~h).holds(found)
            assert len(found) == best or (best is None and len(found) > longest), (f, g, h)
            yield found


def test_propositions():
    alphabet = letters("abc")
    assert len(list(agrees_with_brute_force([a, b, c], alphabet, alphabet, 3, 150))) > 30


def test_variables_actions_and_rewards():
    atoms = [hand == "left", hand == "right", did("up"), did("down"), reward < 0, reward <= 1]
    hands = [{f"hand={value}"} for value in hand.values]
    actions = [set(), {"did(up)"}, {"did(down)"}]
    rewards = [set(), {"reward<=1"}, {"reward<0", "reward<=1"}]
    later = [x | y | z for x, y, z in itertools.product(hands, actions, rewards)]
    for found in agrees_with_brute_force(atoms, hands, later, 2, 200):
        assert not any(label.startswith(("did", "reward")) for label in found[0])
        for letter in found:
            assert sum(label.startswith("hand") for label in letter) <= 1
            assert sum(label.startswith("did") for label in letter) <= 1


def test_only_letters_that_can_occur():
    assert witness(F(hand == "left"), G(hand == "right")) is None
    assert witness(all_of(hand != value for value in hand.values)) is None
    assert witness((hand != "left") & (hand != "right")) == [{"hand=none"}]
    assert witness(var("free") != 1) == [set()]
    assert witness(did("up")) is None
    assert witness(F(did(0) & did(1))) is None
    assert witness(F((reward > 1) & (reward < 1))) is None
    assert witness(X((reward >= 1) & (reward <= 1))) == [set(), {"reward>=1", "reward<=1"}]
    assert witness(X(~(reward > 0) & ~(reward <= 0))) is None


def test_what_it_takes():
    assert witness() == [set()]
    assert witness("F a", to_rm(X(b)), to_dfa(G(c))) is not None
    assert witness(soft(G(a)), F(~a)) is None
    assert witness(G(F(a) & F(~a))) is None


def test_independent_parts_must_agree_on_a_length():
    def alternates(p, ends):
        return p & G(p.implies(WX(~p))) & G((~p).implies(WX(p))) & F(ends & LAST)

    assert witness(alternates(a, a), alternates(b, ~b)) is None
    assert len(witness(alternates(a, a), X(X(X(b))))) == 5


def test_many_formulas_need_no_product():
    places = props([f"p{i}" for i in range(200)])
    chain = [F(p) & U(~q, p & ~q) for p, q in itertools.pairwise(places[:12])]
    assert len(witness(*chain, F(places[11]))) == 12
    assert len(witness(*(F(p & X(a)) for p in places))) == 2
    assert witness(*(F(p & X(a)) for p in places), G(~a)) is None
    assert witness(*(G(p.implies(F(a))) & F(p) for p in places), G(~a)) is None


@pytest.mark.parametrize(
    "clash",
    [
        [F(reward < 0), G(~(reward < 5))],
        [G(var("x", "p q") != "p"), G(var("x", "p q") != "q")],
    ],
    ids=["rewards", "values"],
)
def test_a_hard_search_keeps_to_letters_that_can_occur(clash):
    links = props([f"p{i}" for i in range(7)])
    chain = [G(p.implies(X(q))) for p, q in pairwise(links)]
    tied = [G(links[0].implies(F(links[1]) | f)) for f in clash]
    assert len(witness(*chain, F(links[0]), *tied, clash[0])) == 7
    assert witness(*chain, F(links[0]), *tied, *clash) is None


def test_a_hard_conjunction_gets_the_trace_that_its_one_automaton_does():
    x, rng = var("x", "p q r"), random.Random(0)
    atoms = [a, b, x == "p", x == "q", x == "r", reward < 0, reward < 5, did(0), did(1)]
    shapes = [
        lambda p, q: F(p & X(q)),
        lambda p, q: G(p.implies(X(q))),
        lambda p, q: G(~p),
        lambda p, q: G(p.implies(F(q))),
        lambda p, q: F(p & ~q),
    ]
    for _ in range(25):
        parts = [at_least(4, atom) for atom in rng.sample(atoms, 3)]
        parts += [rng.choice(shapes)(*rng.sample(atoms, 2)) for _ in range(4)]
        found, whole = witness(*parts), witness(to_dfa(all_of(parts)))
        assert len(found or []) == len(whole or [])
        assert not found or all_of(parts).holds(found)
