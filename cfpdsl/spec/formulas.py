"""Parse trees to formulas, values and traces."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, NoReturn

from cfpdsl import ops
from cfpdsl.errors import Error, Finding, LimitError, Source, Span, SpecError, did_you_mean, shorten
from cfpdsl.ops import Formula, Variable
from cfpdsl.ops.atoms import plain_name, plain_number, plain_value
from cfpdsl.ops.printing import quote
from cfpdsl.ops.terms import rounded
from cfpdsl.ops.variables import compare
from cfpdsl.spec.arithmetic import TAKES_NUMBERS, Arithmetic
from cfpdsl.spec.grammar import faults_so_far, parse_tokens
from cfpdsl.spec.tokens import Token, fail, rejection, statements, tokenize

# Binary operators from the loosest to the tightest, and the side to which each level groups.
_MIDDLE = [("or", "left"), ("xor", "left"), ("and", "left")]
_UNTILS = [("U W since", "right"), ("R P", "right")]
DIALECTS = {
    "cfpdsl": [("iff", "left"), ("implies", "right"), *_MIDDLE, *_UNTILS],
    "ltlf2dfa": [("iff", "left"), ("implies", "left"), *_MIDDLE, *_UNTILS],
    "spot": [("iff implies", "right"), *_MIDDLE, ("U W R M since", "right")],
}
_CONSTANTS = {"true": "true", "1": "true", "false": "false", "0": "false", "last": "last"}
_GLANCE = 5_000  # tokens


class Item(NamedTuple):
    """What a token or a subtree stands for, and where it is."""

    value: Any
    start: int
    end: int
    type: str = ""


class Reader:
    """Reads the statements of one source, knowing the names that it declares."""

    def __init__(self, source: Source, dialect: str | None) -> None:
        if dialect is not None and dialect not in DIALECTS:
            raise Error(f"Unknown dialect {dialect!r}. The dialects are {', '.join(DIALECTS)}.")
        self.source, self.dialect = source, dialect
        self.props: set[str] | None = None  # None until a `props` line makes names strict
        self.variables: dict[str, Variable] = {}
        self.constants: dict[str, float] = {}
        self.arithmetic = Arithmetic(self)
        self.lets: dict[str, Formula | None] = {}  # None until its definition has been read
        self.parts: dict[int, Span] = {}
        self._located: list[Formula] = []  # keeps the ids in `parts` from being used again

    @cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.source, self.dialect == "spot")

    def refuse_junk(self, kind: str | None = None) -> None:
        """Refuse a long text at once if most of its beginning makes no sense."""
        if len(self.source.text) < 20 * _GLANCE:
            return
        seen = tokenize(self.source, self.dialect == "spot", _GLANCE)[:_GLANCE]
        found = [[Token(kind, "", 0, 0), *seen]] if kind else list(statements(self.source, seen))
        found[-1:] = [cut[:-4] for cut in found[-1:]]  # these few depend on the tokens after them
        faults = [
            (len(s), fault) for s in found for fault in faults_so_far(self.source, s, self.dialect)
        ]
        if sum(size for size, _ in faults) > _GLANCE / 2:
            first = [fault for _, fault in faults[:10]]
            stop = Finding("E101", "stopped reading here", Span(self.source, first[-1].span.end))
            raise rejection(first if kind else [*first, stop])

    def check_dialect(self) -> None:
        """Refuse text in which a bare X may have been meant as weak."""
        nexts = {t.value: t for t in reversed(self.tokens) if t.type == "PREFIX"}
        if self.dialect is None and "X" in nexts and "X!" in nexts:
            self.fail(
                "E105",
                "a bare `X` beside `X[!]` may be Spot's weak next, or our strong one",
                nexts["X"],
                'Name the dialect: --dialect spot (in Python, dialect="spot") makes a bare X weak, '
                "and --dialect cfpdsl makes it strong.",
            )

    def whole(self, kind: str) -> Any:
        """Read all of the source as one formula or trace."""
        self.refuse_junk(kind)
        self.check_dialect()
        return self.preference(self.statement([Token(kind, "", 0, 0), *self.tokens])[1])

    def statement(self, tokens: list[Token]) -> list[Item]:
        """The items of one statement."""
        self.parts = {}
        tree = parse_tokens(self.source, tokens, self.dialect)
        nodes, numeric = [tree], set[int]()
        for node in nodes:
            below = [child for child in node.children if not isinstance(child, str)]
            nodes += below
            if node.data in TAKES_NUMBERS or (node.data == "group" and id(node) in numeric):
                numeric.update(map(id, below))
        done: dict[int, Item] = {}
        for node in reversed(nodes):
            items = [
                done.get(id(child)) or Item(child.value, child.start_pos, child.end_pos, child.type)
                for child in node.children
            ]
            if node is not tree:
                build: Any = getattr(self, f"_{node.data}", None)
                if id(node) in numeric or build is None:
                    build = getattr(self.arithmetic, node.data, build)
                done[id(node)] = self.make(build, *items)
        return items

    def make(self, build: Callable[..., Any], *items: Item) -> Item:
        """Build something from the items, and locate it, or the error that refuses it."""
        where = Item(None, items[0].start, items[-1].end)
        try:
            value = build(*items)
        except SpecError:
            raise
        except Error as error:
            raise rejection([Finding.of(error, "E103", self.span(where))]) from None
        if isinstance(value, Formula) and id(value) not in self.parts:
            self.parts[id(value)] = self.span(where)
            self._located.append(value)
        return Item(value, where.start, where.end)

    def span(self, item: Item | Token) -> Span:
        return Span(self.source, item.start, item.end)

    def fail(self, code: str, message: str, item: Item | Token, help: str = "") -> NoReturn:
        fail(code, message.rstrip("."), self.span(item), help)

    def preference(self, item: Item) -> Any:
        """What a whole statement says. ltlf2dfa reads a formula about the past at the last step."""
        value = self.formula(item) if isinstance(item.value, ops.Term) else item.value
        past = isinstance(value, Formula) and value.past and not value.future
        if not past or self.dialect != "ltlf2dfa":
            return value
        if "start" not in (self.props or ()):
            start, first = ops.props("start"), ~ops.previously(ops.TRUE)
            if start.atom in value.atoms:
                value = value.fold(lambda f, args: first if f == start else f.with_args(args))
        return self.make(lambda _: ops.F(ops.LAST & value), item).value

    def formula(self, item: Item) -> Formula:
        if isinstance(item.value, ops.Term):
            text = shorten(self.span(item).text)
            hint = f"Compare it, as in `{text} > 0`." + " Write ! for not." * (text[0] == "-")
            self.fail("E103", f"`{text}` is a number", item, hint)
        if not isinstance(item.value, Formula):
            what = f"`{shorten(str(item.value))}` is a whole preference, and can't stand here"
            self.fail("E103", what, item, "Give it a `pref` line of its own.")
        return item.value

    def text(self, item: Item | Token) -> str:
        """A name, without its quotes."""
        text = self.source.text[item.start : item.end]
        if text[0] != '"':
            return text[1:-1] if text[0] == "'" else unicodedata.normalize("NFC", text)
        try:
            return str(json.loads(text, strict=False))
        except ValueError:
            self.fail("E101", "bad escape in a quoted name", item, r"Write \\ for a backslash.")

    def number(self, item: Item) -> int | float:
        whole = len(item.value) < 100 and item.value.lstrip("+-").isdigit()
        try:
            return plain_number(int(item.value) if whole else float(item.value))
        except Error:
            self.fail("E103", "this number is too large", item)

    def _whole_number(self, item: Item) -> int:
        number = self.number(item)
        if not isinstance(number, int) or number < 0:
            self.fail("E103", "expected a whole number, 0 or more", item)
        return number

    def _unknown(self, name: str, item: Item, declare: str) -> NoReturn:
        close = did_you_mean(
            name, [*(self.props or ()), *self.variables, *self.lets, *self.constants]
        ).strip()
        message = f"unknown name `{shorten(name)}`"
        self.fail("E102", message, item, close or f"Declare it with `{declare}`.")

    # One method for each rule of the grammar

    def _name(self, item: Item) -> Any:
        name = self.text(item)
        if item.value == "return":
            return ops.RETURN
        if name in self.lets:
            meaning = self.lets[name]
            if meaning is None:
                self.fail("E102", f"`{name}` is used before its `let` is complete", item)
            return meaning.with_args(meaning.args)
        if name in self.variables and self.variables[name].values:
            example = self.variables[name] == self.variables[name].values[0]
            self.fail("E103", f"`{name}` is a variable", item, f"Compare it: `{example}`.")
        if name in self.variables or name in self.constants:
            return self.arithmetic.name(item)
        if item.value == "reward" and name not in (self.props or ()):
            hint = 'Compare it, as in `reward < 0`. For a proposition, write "reward".'
            self.fail("E103", "`reward` is a number", item, hint)
        if self.props is not None and name not in self.props:
            self._unknown(name, item, f"props {quote(name)}")
        return Formula("atom", atom=ops.Atom("prop", plain_name(name)))

    def _indexed(self, name: Item, *brackets: Item) -> ops.Return | ops.Term:
        if name.value != "return":
            return self.arithmetic.indexed(name, *brackets)
        return reduce(lambda r, key: r[self._whole_number(key)], brackets[1::3], ops.RETURN)

    def _constant(self, item: Item) -> Formula:
        if item.value not in _CONSTANTS:
            hint = (
                "Compare it, as in `x > 0.5`. To name a number in a file, write `const name = 0.5`."
            )
            self.fail("E101", "expected a formula, found a number", item, hint)
        return Formula(_CONSTANTS[item.value])

    def variable(self, item: Item, declared: str = " in {...}") -> Variable:
        name = self.text(item)
        if name in self.lets or name in (self.props or ()):
            hint = f"Write `{quote(name)}` or `!{quote(name)}`. Between formulas, write <->."
            self.fail("E103", f"`{name}` is true or false, and has no values", item, hint)
        if name in self.constants:
            self.fail("E103", f"`{name}` is a constant", item, "Put the variable on the left.")
        if name not in (*self.variables, "obs", "reward", ops.PROPOSED) and self.props is not None:
            self._unknown(name, item, f"var {quote(name)}{declared}")
        return self.variables[name] if name in self.variables else ops.var(name)

    def _has(self, variable: Variable, value: Item) -> Formula:
        word = value.value if self.span(value).text[0] not in "\"'" else None
        real = {name for name, other in self.variables.items() if not other.values}
        if word in self.constants and word not in variable.values:
            value = value._replace(value=self.constants[word])
        elif not variable.values and (word in real or (word == "reward" and variable.name in real)):
            return variable == ops.var(str(word))
        if variable.numeric or variable.name in real:
            if not isinstance(value.value, int | float):
                self.fail("E103", f"`{variable.name}` is compared with a number", value)
            return variable == rounded(value.value)
        if not variable.values and self.span(value).text.lower() in ("true", "false"):
            hint = f"Write `{quote(variable.name)}` or `!{quote(variable.name)}`."
            self.fail("E103", "a proposition is not compared with true or false", value, hint)
        try:
            return variable.isin([value.value])
        except Error as error:
            message, _, hint = str(error).rpartition(". Its")
            self.fail("E102", message, value, f"Its{hint}")

    def _equals(self, name: Item, sign: Item, value: Item) -> Formula:
        if name.value == "reward":
            made = self._has(ops.var("reward"), value)
        elif self.dialect == "spot" and sign.value == "=" and value.value in (0, 1):
            made = self.formula(self.make(self._name, name))
            made = made if value.value else ~made
        else:
            made = self._has(self.variable(name), value)
        return ~made if sign.value == "!=" else made

    def _compare(self, *items: Item) -> Formula:
        """One comparison, or a chain such as `0 < x < 1`."""
        links = zip(items[::2], items[1::2], items[2::2])
        return ops.all_of(self.make(self._link, *link).value for link in links)

    def _link(self, left: Item, sign: Item, right: Item) -> Formula:
        term = self.arithmetic.term
        made = compare(term(left), sign.value.lstrip("!"), term(right))
        made = made.with_args(())  # TRUE and FALSE are shared, and each use has its own place
        return ~made if sign.value == "!=" else made

    def _member(self, name: Item, values: Item) -> Formula:
        variable = self.variable(name)
        return ops.any_of(self._has(variable, value) for value in values.value)

    def _did(self, *items: Item) -> Formula:
        values = [item.value for item in items[2:-1]]
        if len(values) > 1 and any(isinstance(value, str) for value in values):
            hint = (
                'For either of two, write did(up) | did(down). Quote a name with spaces: "go on".'
            )
            self.fail("E103", "did() takes one action", items[3], hint)
        return ops.did(values if len(values) > 1 else values[0])

    def _do(self, word: Item, action: Item) -> ops.Do:
        return ops.Do(self.constants.get(action.value, action.value))

    def _ask(self, word: Item, *changes: Item) -> ops.AsIf:
        return ops.AsIf(tuple(change.value for change in changes))

    def _group(self, left: Item, inner: Item, right: Item) -> Any:
        return inner.value

    def _prefix(self, op: Item, arg: Item) -> Formula:
        if op.value == "WY":
            return ~ops.previously(~self.formula(arg))
        weak = op.value == "X" and self.dialect == "spot"
        return Formula("WX" if weak else op.value.rstrip("!"), [self.formula(arg)])

    def _bounded(self, op: Item, _: Item, sign: Item, n: Item, __: Item, arg: Item) -> Formula:
        if op.value not in ("F", "G") or sign.value != "<=":
            self.fail("E101", "only F and G take a bound, as in `F[<=3] p`", op)
        return {"F": ops.F, "G": ops.G}[op.value](self.formula(arg), self._whole_number(n))

    def _within(self, op: Item, _: Item, arg: Item, word: Item, sign: Item, *n: Item) -> Formula:
        if op.value not in ("F", "G") or (word.value, sign.value) != ("within", "="):
            self.fail("E101", "only F and G take a bound, as in `F(p, within=3)`", word)
        return {"F": ops.F, "G": ops.G}[op.value](self.formula(arg), self._whole_number(n[0]))

    def _call(self, op: Item, _: Item, left: Item, right: Item, __: Item) -> Formula:
        if op.value not in ("U", "R", "W", "since"):
            self.fail("E101", f"`{self.span(op).text}` needs a formula before it", op)
        return self._binary(left, op, right)

    def _count(self, word: Item, _: Item, n: Item, arg: Item, __: Item) -> Formula:
        build = ops.at_least if word.value == "at_least" else ops.at_most
        return build(self._whole_number(n), self.formula(arg))

    def _soft(self, word: Item, _: Item, arg: Item, __: Item) -> ops.Soft:
        return ops.soft(self.formula(arg))

    def _binary(self, *items: Item) -> Formula:
        op, args = items[1].value, [self.formula(item) for item in items[::2]]
        if op == "P":
            return ~ops.since(~args[0], ~args[1])
        return ops.U(args[1], args[0] & args[1]) if op == "M" else Formula(op, args)

    def _chain(self, *items: Item) -> Any:
        return self._grouped(list(items), 0).value

    def _grouped(self, items: list[Item], level: int) -> Item:
        """Group `a op b op c ...` by the operators of this level of precedence and tighter ones."""
        if len(items) == 1:
            return items[0]
        names, side = DIALECTS[self.dialect or "cfpdsl"][level]
        cuts = [i for i in range(1, len(items), 2) if items[i].value in names.split()]
        bounds = zip([-1, *cuts], [*cuts, len(items)])
        terms = [self._grouped(items[a + 1 : b], level + 1) for a, b in bounds]
        signs, join = [items[i] for i in cuts], partial(self.make, self._binary)
        if cuts and names in ("and", "or"):
            return join(terms[0], *(item for pair in zip(signs, terms[1:]) for item in pair))
        if len(cuts) > 1 and names == "iff":
            if self.dialect != "ltlf2dfa":
                hint = (
                    "Tools disagree on what it means. Write (a <-> b) & (b <-> c) if all are equal."
                )
                self.fail("E101", "a chain of `<->` needs parentheses", signs[1], hint)
            links = [join(*link) for link in zip(terms, signs, terms[1:])]
            return self.make(lambda *links: ops.all_of(link.value for link in links), *links)
        if side == "left":
            return reduce(lambda left, pair: join(left, *pair), zip(signs, terms[1:]), terms[0])
        pairs = reversed(list(zip(terms, signs)))
        return reduce(lambda right, pair: join(*pair, right), pairs, terms[-1])

    def _value(self, item: Item) -> ops.Value:
        if item.type == "NUMBER":
            return self.number(item)
        if item.type != "NAME" and not self.span(item).text.isalpha():
            self.fail("E101", f"expected a name or a number, found `{self.span(item).text}`", item)
        return self.text(item)

    def _tuple(self, *items: Item) -> ops.Value:
        comma = "," in self.source.text[items[-2].end : items[-1].start]
        values = [item.value for item in items[1:-1]]
        return plain_value(values if comma or len(values) > 1 else values[0])

    def _set(self, *items: Item) -> tuple[Item, ...]:
        return items[1:-1]

    def _letter(self, *items: Item) -> tuple[tuple[ops.Atom, ...], int]:
        repeated = items[-1].type == "NUMBER"
        if repeated and items[-2].value != "*":
            self.fail("E101", "a letter is repeated with `*`, as in `{safe} * 3`", items[-2])
        atoms: dict[tuple[str, str], ops.Atom] = {}
        for item in items[1 : -3 if repeated else -1]:
            atom = self.formula(item).atom
            if atom is None or atom.relation != "=" or (atom.variables and not atom.term.variable):
                hint = "A letter lists what is true: {safe, left = dirty, did(up), x = 0.5}."
                self.fail("E103", "this can't be listed in a letter", item, hint)
            if (other := atoms.setdefault((atom.kind, atom.name), atom)) != atom:
                self.fail("E103", f"`{other}` and `{atom}` can't both hold in one letter", item)
        return tuple(atoms.values()), self._whole_number(items[-1]) if repeated else 1

    def _trace(self, *items: Item) -> tuple[tuple[ops.Atom, ...], ...]:
        runs = [item.value for item in items[1:-1]]
        if sum(count for _, count in runs) > ops.MAX_BOUND:
            raise LimitError(f"the trace is longer than the limit of {ops.MAX_BOUND:,} letters")
        steps = tuple(letter for letter, count in runs for _ in range(count))
        if not steps:
            raise Error("a trace is never empty")
        if early := [atom for atom in steps[0] if atom.of_step]:
            hint = "It is the reset observation, before any step. Put {} before it."
            self.fail("E103", f"`{early[0]}` can't hold in the first letter", items[1], hint)
        return steps
