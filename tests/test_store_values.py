"""Any observation comes back from JSON with its type, dtype, shape and bits."""

import json
import math
import sys
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from enum import Enum, IntEnum
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from cfpdsl.errors import LimitError
from cfpdsl.store import values

Point = namedtuple("Point", "x y")
Colour = Enum("Colour", "RED BLUE")
Level = IntEnum("Level", "LOW HIGH")


@dataclass(frozen=True)
class Spot:
    x: int
    colour: Colour


def written(data):
    return json.loads(json.dumps(data, allow_nan=False))


def back(value):
    return values.decode(written(values.encode(value)))


def same(a, b):
    if type(a) is not type(b):
        return False
    if isinstance(a, np.ndarray | np.generic):
        return (a.dtype, a.shape, repr(a.tolist())) == (b.dtype, b.shape, repr(b.tolist()))
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b if isinstance(a, set | frozenset) else repr(a) == repr(b)


DTYPES = hnp.scalar_dtypes() | hnp.unicode_string_dtypes() | hnp.byte_string_dtypes()
ARRAYS = hnp.arrays(DTYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=6))
LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), ARRAYS,
    st.complex_numbers(), st.frozensets(st.integers() | st.text()),
    hnp.arrays(hnp.scalar_dtypes(), ()).map(lambda a: a[()]),
)  # fmt: skip
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3),
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, VALUES, st.sampled_from([1, 70]))
def test_values_survive_alone_and_in_columns(value, other, count):
    assert same(back(value), value)
    for column in ([value] * count, [value] * count + [other]):
        assert same(
            values.decode_column(written(values.encode_column(column)), len(column)), column
        )


@pytest.mark.parametrize(
    "value",
    [
        (math.nan, math.inf, -math.inf, -0.0, 2**64, -(2**200)),
        np.array([np.nan, np.inf, 0.1], np.float32),
        np.array([2**64 - 1], np.uint64),
        np.arange(200).reshape(10, 20).T,
        np.array([(1, [2.0, 3.0])], [("a", "i2"), ("b", "f4", 2)]),
        np.array([None, (1, 2), "x"], object),
        OrderedDict(b=1, a=np.int8(2)),
        {"tuple": [1], "float": "nan"},
        [Point(1, 2.5), Colour.RED, Level.HIGH, Spot(1, Colour.BLUE), {Point(0, 1)}],
        np.str_(""),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values_survive(value):
    assert same(back(value), value)


def test_an_object_whose_class_is_not_at_hand_has_a_stand_in(monkeypatch):
    originals = [Point(1, 2), Colour.RED, Level.HIGH, Spot(1, Colour.BLUE)]
    saved = written(values.encode(originals))
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, __name__)
        loaded = values.decode(saved)
        assert __name__ not in sys.modules
    assert loaded == originals
    assert set(originals) == set(loaded)
    assert (loaded[0].y, loaded[3].colour.name, repr(loaded[3])) == (2, "BLUE", repr(originals[3]))
    assert loaded[3] != Spot(2, Colour.BLUE)
    assert back(Fraction(1, 3)) == Fraction(1, 3) != back(Fraction(1, 4))


def test_a_class_named_in_a_file_is_never_called(tmp_path):
    body = {"class": "builtins:open", "fields": [["file", str(tmp_path / "x")], ["mode", "w"]]}
    for form in ("namedtuple", "dataclass", "other"):
        values.decode(written({"object": body | {"form": form, "repr": "", "plain": False}}))
    assert not list(tmp_path.iterdir())


def test_limits_just_past():
    deep = 0
    for _ in range(values.MAX_DEPTH):
        deep = [deep]
    assert back(deep) == deep
    with pytest.raises(LimitError, match="nested more than 50"):
        values.encode([deep])
    with pytest.raises(LimitError, match="nested"):
        values.decode(written([[deep]]))
    huge = {"dtype": "|u1", "shape": [values.MAX_ARRAY_BYTES + 1], "zlib": ""}
    with pytest.raises(LimitError, match="larger than the limit"):
        values.unpack(written(huge))


def test_packed_bytes_must_fit_their_shape():
    packed = values.pack(np.zeros(10_000, np.uint8))
    for wrong in ({"shape": [10]}, {"shape": [10_001]}, {"dtype": "|O"}, {"zlib": "AAAA"}):
        with pytest.raises(ValueError, match=r"packed bytes|bad dtype"):
            values.unpack(written(packed | wrong))
