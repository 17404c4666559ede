"""The formula tree. Nothing here recurses, so only the stated limits bound a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from cfpdsl.errors import LimitError
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.values import plain_name

if TYPE_CHECKING:
    from cfpdsl.ops.meaning import Trace

MAX_DEPTH = 1_000
MAX_SIZE = 200_000
MAX_BOUND = 100_000
BOOLEAN = frozenset({"true", "false", "atom", "not", "and", "or", "xor", "implies", "iff"})
PAST = frozenset({"previously", "once", "historically", "since"})
_NOT_FUTURE = BOOLEAN | PAST
_KEY = attrgetter("_hash", "op", "atom", "bound")
PARENTHESES = 'Put each comparison in parentheses: (left == "dirty") & (reward > 0).'

T = TypeVar("T")


class _Fields:
    """A formula while it is made. Setting these is far quicker than `object.__setattr__`."""

    __slots__ = (
        "_atoms", "_hash", "args", "atom", "bound", "depth", "future", "name", "op", "past", "size",
    )  # fmt: skip

    op: str
    args: tuple[Formula, ...]
    atom: Atom | None
    bound: int | None
    name: str | None
    depth: int
    size: int
    future: bool
    past: bool
    _hash: int
    _atoms: tuple[Atom, ...] | None


class Formula(_Fields):
    """An LTLf formula: immutable, and equal to another of the same structure, whatever its name.

    `depth` and `size` measure the tree. `future` is whether it looks at later letters, `past`
    whether at earlier ones, and `temporal` whether at either.
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that `numpy_value & formula` reaches `__rand__`

    def __new__(
        cls,
        op: str,
        args: Iterable[Formula] = (),
        atom: Atom | None = None,
        bound: int | None = None,
        name: str | None = None,
    ) -> Formula:
        args = tuple(args)
        if op in ("and", "or") and args[0].op == op:
            args = args[0].args + args[1:]
        depth, size, future, past = 0, 1, op not in _NOT_FUTURE, op in PAST
        digest = hash((op, atom and atom.label, bound))
        for arg in args:
            if arg.depth > depth:
                depth = arg.depth
            size += arg.size
            future, past, digest = future or arg.future, past or arg.past, hash((digest, arg._hash))
        if depth >= MAX_DEPTH:
            raise LimitError(f"The formula nests deeper than the limit of {MAX_DEPTH:,} operators.")
        if size > MAX_SIZE:
            raise LimitError(f"The formula is larger than the limit of {MAX_SIZE:,} operators.")
        made: Any = _Fields()
        made.op, made.args, made.name = op, args, name
        made.atom, made.bound, made._atoms = atom, bound, None
        made.depth, made.size, made._hash = depth + 1, size, digest
        made.future, made.past = future, past
        made.__class__ = cls
        return made  # type: ignore[no-any-return]

    # Structure

    @property
    def temporal(self) -> bool:
        return self.future or self.past

    def walk(self) -> list[Formula]:
        """Every node once, each after its arguments, from left to right."""
        order, seen = [], {id(self)}
        stack = [(self, iter(self.args))]
        while stack:
            for arg in stack[-1][1]:
                if id(arg) not in seen:
                    seen.add(id(arg))
                    if arg.args:
                        stack.append((arg, iter(arg.args)))
                        break
                    order.append(arg)
            else:
                order.append(stack.pop()[0])
        return order

    def fold(self, combine: Callable[[Formula, list[T]], T]) -> T:
        """Compute `combine(node, results of its arguments)` from the leaves up."""
        done: dict[int, T] = {}
        for node in self.walk():
            done[id(node)] = combine(node, [done[id(arg)] for arg in node.args])
        return done[id(self)]

    def with_args(self, args: Iterable[Formula]) -> Formula:
        """The same operator on other arguments."""
        return Formula(self.op, args, self.atom, self.bound, self.name)

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """The atoms, in order of first appearance."""
        atoms = self._atoms
        if atoms is None:
            atoms = tuple(dict.fromkeys(node.atom for node in self.walk() if node.atom))
            object.__setattr__(self, "_atoms", atoms)
        return atoms

    def named(self, name: str) -> Formula:
        """The same formula, shown under this name in tables and diagrams."""
        return Formula(self.op, self.args, self.atom, self.bound, plain_name(name))

    def holds(self, trace: Trace) -> bool:
        """Whether a trace, a non-empty list of letters, satisfies the formula."""
        from cfpdsl.ops.meaning import truth

        return truth(self, trace)[0]

    # Operators

    def implies(self, other: Formula) -> Formula:
        """If this holds, so does `other`."""
        return Formula("implies", (self, operand(other)))

    def iff(self, other: Formula) -> Formula:
        """Both hold, or neither."""
        return Formula("iff", (self, operand(other)))

    def __invert__(self) -> Formula:
        return Formula("not", (self,))

    def __and__(self, other: Formula) -> Formula:
        return Formula("and", (self, operand(other)))

    def __or__(self, other: Formula) -> Formula:
        return Formula("or", (self, operand(other)))

    def __xor__(self, other: Formula) -> Formula:
        return Formula("xor", (self, operand(other)))

    def __rand__(self, other: object) -> NoReturn:
        refuse(other)

    __ror__ = __rxor__ = __rand__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A formula has no truth value. Write a & b, a | b and ~a in place of `and`, `or` and "
            "`not`, and (0 < x) & (x < 5) in place of a chain of comparisons. "
            "To test a trace, call .holds(trace)."
        )

    def __rshift__(self, other: object) -> NoReturn:
        raise TypeError("Write a.implies(b): in Python, a & b >> c would group as a & (b >> c).")

    __rrshift__ = __lshift__ = __rshift__

    def __neg__(self) -> NoReturn:
        raise TypeError("Write ~a to negate a formula.")

    # A value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Formula):
            return NotImplemented
        pairs = [(self, other)]
        for a, b in pairs:
            if a is not b:
                if _KEY(a) != _KEY(b) or len(a.args) != len(b.args):
                    return False
                pairs += zip(a.args, b.args)
        return True

    def __hash__(self) -> int:
        return self._hash

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A formula is immutable. To name one, use the result of .named(...).")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = self.walk()
        index = {id(node): i for i, node in enumerate(nodes)}
        rows = [(n.op, [index[id(a)] for a in n.args], n.atom, n.bound, n.name) for n in nodes]
        return _from_rows, (rows,)

    # Printing

    def __str__(self) -> str:
        from cfpdsl.ops.printing import ASCII

        return ASCII.write(self)

    __repr__ = __str__

    def unicode(self) -> str:
        """The formula in the symbols of print: □(safe ∨ ○safe). `parse` reads this too."""
        from cfpdsl.ops.printing import UNICODE

        return UNICODE.write(self)

    def latex(self) -> str:
        """The formula for LaTeX's math mode (with amsmath and amssymb)."""
        from cfpdsl.ops.printing import LATEX

        return LATEX.write(self)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


def _from_rows(rows: list[tuple[Any, ...]]) -> Formula:
    nodes: list[Formula] = []
    for op, args, *rest in rows:
        nodes.append(Formula(op, [nodes[i] for i in args], *rest))
    return nodes[-1]


def operand(value: object) -> Formula:
    """The value, if it is a formula."""
    if not isinstance(value, Formula):
        refuse(value)
    return value


def refuse(value: object) -> NoReturn:
    """Raise the `TypeError` that names the likely reason why `value` stands for a formula."""
    if isinstance(value, bool):
        fix = (
            "This usually comes from a misplaced == or !=, which builds an atom only on a variable:"
            ' var("left") == "dirty". Between formulas, write a.iff(b) or a ^ b. '
            "For a constant, write TRUE or FALSE."
        )
    elif isinstance(value, str):
        fix = f"Make a proposition with props(), or read text with parse(). {PARENTHESES}"
    elif isinstance(value, (tuple, list)):
        fix = 'Unpack it, as in a, b = props("a b"), or join formulas with all_of() or any_of().'
    else:
        fix = getattr(value, "_as_operand", PARENTHESES)
    raise TypeError(f"Expected a formula, not {value!r}. {fix}")
