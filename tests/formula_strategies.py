"""Random formulas over every operator and kind of atom, with awkward names."""

from hypothesis import strategies as st

from cfpdsl import ops

AWKWARD = [
    "Goal", "last_room", "true_north", "café", "cafe\u0301", "G", "GF", "WX", "U", "M", "Fa", "not",
    "True", "LAST", "reward", "return", "did", "in", "pays", "within", "pref", "goal", "otherwise",
    'room:2 "east" <b>', "../x", "a b", "a-b", "2nd", "#", "\\", "'", "\n", "\x1b[0m", "宝", "X[!]",
    "once", "since", "abs", "when", "const", "do", "obs", "action",
]  # fmt: skip
names = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=4)
numbers = st.integers(-200, 200) | st.floats(allow_nan=False, allow_infinity=False)
values = names | numbers | st.tuples(numbers) | st.tuples(names, st.tuples(numbers, names))
variables = names.filter(lambda name: "[" not in name and "]" not in name).map(ops.var)
terms = st.recursive(
    variables | st.builds(lambda v, key: v[key], variables, names | st.integers(-3, 3)),
    lambda inner: (
        inner.map(abs) | st.builds(lambda s, t, k: s - k * t + k, inner, inner, st.floats(-9, 9))
    ),
    max_leaves=3,
)
any_atoms = st.one_of(
    names.map(lambda name: ops.props([name])[0]),
    st.builds(lambda name, value: ops.var(name) == value, names.filter("reward".__ne__), values),
    values.map(ops.did),
    st.builds(
        lambda f, q, n: f(q, n), st.sampled_from([*ops.COMPARISONS.values()]), terms, numbers
    ),
)
plain_atoms = st.sampled_from(ops.props("a b c"))
traces = st.lists(st.sets(st.sampled_from("abc")), min_size=1, max_size=6)


def formulas(atoms=plain_atoms, max_leaves=6):
    def grow(inner):
        small = st.integers(0, 3)
        unary = st.sampled_from(["not", "X", "WX", "F", "G", "previously", "once", "historically"])
        binary = st.sampled_from(["and", "or", "xor", "implies", "iff", "U", "R", "W", "since"])
        bounded = st.sampled_from(["F", "G", "at_least", "at_most"])
        return st.one_of(
            st.builds(lambda op, f: ops.Formula(op, [f]), unary, inner),
            st.builds(lambda op, f, g: ops.Formula(op, [f, g]), binary, inner, inner),
            st.builds(lambda op, f, n: ops.Formula(op, [f], bound=n), bounded, inner, small),
        )

    constants = st.sampled_from([ops.TRUE, ops.FALSE, ops.LAST])
    return st.recursive(atoms | atoms | constants, grow, max_leaves=max_leaves)
