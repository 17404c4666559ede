"""The edit distance that guides the local search, against its definition."""

import itertools

import numpy as np
import pytest

from cfpdsl import to_rm
from cfpdsl.learn.search.violation import edit_distance


@pytest.mark.parametrize(
    "text", ["G a", "F a", "a U b", "G(a -> X b)", "F(a & F b)", "G(a -> F b) & F a", "G F(a & !b)"]
)
def test_it_is_the_cheapest_edit_that_satisfies_the_formula(text):
    machine, rng, length = to_rm(text), np.random.default_rng(0), 4
    cells = list(itertools.product(machine.atoms, range(length)))
    for _ in range(5):
        margins = {atom: rng.normal(size=length) for atom in machine.atoms}
        edits = []
        for truths in itertools.product([False, True], repeat=len(cells)):
            true = set(itertools.compress(cells, truths))
            if machine.holds([{a.label for a, t in true if t == time} for time in range(length)]):
                flips = [(a, t) for a, t in cells if ((a, t) in true) != (margins[a][t] > 0)]
                cost = sum(abs(margins[a][t]) for a, t in flips)
                edits.append((cost, sorted({t for _, t in flips})))
        distance, positions = edit_distance(machine.dfa, margins, length)
        assert (pytest.approx(distance), positions) == min(edits)
