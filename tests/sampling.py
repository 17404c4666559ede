"""Seeded random formulas, and every short trace, for the tests of the compiler."""

import itertools
import random

from cfpdsl.ops import (
    FALSE,
    LAST,
    TRUE,
    WX,
    F,
    G,
    R,
    U,
    W,
    X,
    at_least,
    at_most,
    historically,
    once,
    previously,
    props,
    since,
)

AB = props("a b")
UNARY = [lambda f: ~f, X, WX, F, G]
BINARY = [
    *(lambda f, g: f & g, lambda f, g: f | g, lambda f, g: f ^ g),
    *(lambda f, g: f.implies(g), lambda f, g: f.iff(g), U, R, W),
]
COUNTED = [F, G, lambda f, n: at_least(n, f), lambda f, n: at_most(n, f)]


def formula(rng, depth, atoms=AB, past=False):
    roll = rng.random()
    if depth == 0 or roll < 0.1:
        return rng.choice([TRUE, FALSE, LAST] if rng.random() < 0.1 else atoms)
    inner = formula(rng, depth - 1, atoms, past)
    if roll < 0.4:
        return rng.choice(UNARY + [previously, once, historically] * 2 * past)(inner)
    if roll < 0.55:
        return rng.choice(COUNTED)(inner, rng.randrange(4))
    return rng.choice(BINARY + [since] * 2 * past)(inner, formula(rng, depth - 1, atoms, past))


def formulas(count, depth=3, atoms=AB, seed=0):
    rng = random.Random(seed)
    return [formula(rng, depth, atoms) for _ in range(count)]


def letters(labels):
    return [frozenset(c) for n in range(len(labels) + 1) for c in itertools.combinations(labels, n)]


def traces(alphabet, longest):
    return [t for n in range(1, longest + 1) for t in itertools.product(alphabet, repeat=n)]
