"""Reading formulas, by recursive descent.

chain:   term (BINARY term)*
term:    (PREFIX ("[" "<=" NUMBER "]")?)* operand | PREFIX "(" chain "," "within" "=" NUMBER ")"
operand: NAME | CONSTANT | comparison | "(" chain ")" | BINARY "(" chain "," chain ")"
       | "did" "(" value+ ")" | COUNT "(" NUMBER "," chain ")" | "soft" "(" chain ")"

The past operators are keywords only where a name can't stand, so that they can be names too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from cfpdsl import ops
from cfpdsl.errors import Source, shorten
from cfpdsl.ops import Formula
from cfpdsl.ops.printing import quote
from cfpdsl.ops.values import plain_name
from cfpdsl.spec.arithmetic import Arithmetic, is_signed
from cfpdsl.spec.syntax import Item
from cfpdsl.spec.tokens import DIALECTS, Token

_CONSTANTS = {"true": "true", "1": "true", "false": "false", "0": "false", "last": "last"}
_STARTS = frozenset({"NAME", "NUMBER", "CONSTANT", "LPAR", "PREFIX", "DID", "COUNT"})
_AFTER_NUMBER = frozenset({"SIGN", "TIMES", "COMPARE", "EQUALS", "LSQB"})
_AFTER_FORMULA = frozenset({"BINARY", "RPAR", "END"})
_COUNTS = {"at_least": ops.at_least, "at_most": ops.at_most}
_DERIVED: dict[str, Callable[[Formula, Formula], Formula]] = {
    "M": lambda f, g: ops.U(g, f & g),
    "S": ops.since,
    "P": lambda f, g: ~ops.since(~f, ~g),
}
_PAST = ("previously", "once", "historically")
# ltlf2dfa's letters, which may be run together. WY is the weak `previously`, and P its release.
_LETTERS = dict(zip("YOH", _PAST))
_LETTER = re.compile("W?[XY]|[FGHO]")
_GLUED = re.compile(f"(?:{_LETTER.pattern})+")


@lru_cache(maxsize=4096)
def _proposition(name: str) -> ops.Atom:
    return ops.Atom("prop", plain_name(name))


class Parser(Arithmetic):
    """Reads the formulas of one source."""

    def __init__(self, source: Source, dialect: str | None) -> None:
        super().__init__(source, dialect)
        self._infixes = ("since", "S", "P") if dialect == "ltlf2dfa" else ("since",)

    def formula(self, item: Item) -> Formula:
        if not isinstance(item.value, Formula):
            what = f"`{shorten(str(item.value))}` is a whole preference, and can't stand here"
            self.fail("E103", what, item, "Give it a `pref` line of its own.")
        return item.value

    def preference(self) -> Item:
        """The rest of a statement. ltlf2dfa reads a formula about the past at the last step."""
        item = self.chain()
        self.end("operator")
        value = item.value
        past = isinstance(value, Formula) and value.past and not value.future
        if not past or self.dialect != "ltlf2dfa":
            return item
        start, first = ops.props("start"), ~ops.previously(ops.TRUE)
        if start.atom in value.atoms and "start" not in (self.props or ()):
            value = value.fold(lambda f, args: first if f == start else f.with_args(args))
        return self.located(ops.F(ops.LAST & value), item.start, item.end)

    def chain(self) -> Item:
        """Terms with binary operators between them, grouped as the dialect says."""
        terms, signs = [self.term()], []
        while (sign := self.line[self.at]).type == "BINARY" or sign.value in self._infixes:
            self.at += 1
            signs.append(sign)
            terms.append(self.term())
        return self._grouped(terms, signs) if signs else terms[0]

    def _grouped(self, terms: list[Item], signs: list[Token]) -> Item:
        """Split at the loosest of the operators, and group what lies between them."""
        if len(signs) < 2:
            return self._join(signs[0], terms) if signs else terms[0]
        table = DIALECTS[self.dialect or "cfpdsl"]
        levels = [table[sign.value] for sign in signs]
        loosest = min(levels)
        cuts = [i for i, level in enumerate(levels) if level == loosest]
        if len(cuts) < len(signs):
            bounds = zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(signs)])
            terms = [self._grouped(terms[a : b + 1], signs[a:b]) for a, b in bounds]
            signs = [signs[cut] for cut in cuts]
        if len(signs) == 1 or signs[0].value in ("and", "or"):
            return self._join(signs[0], terms)
        if signs[0].value == "iff" and self.dialect != "spot":
            if self.dialect != "ltlf2dfa":
                hint = (
                    "Tools disagree on what it means. Write (a <-> b) & (b <-> c) if all are equal."
                )
                self.fail("E101", "a chain of `<->` needs parentheses", signs[1], hint)
            links = map(self._join, signs, pairwise(terms))
            return self._join(replace(signs[0], value="and"), list(links))
        if loosest[1] == "left":
            item = terms[0]
            for sign, right in zip(signs, terms[1:]):
                item = self._join(sign, (item, right))
            return item
        item = terms.pop()
        for sign in reversed(signs):
            item = self._join(sign, (terms.pop(), item))
        return item

    def _join(self, sign: Token, items: Sequence[Item]) -> Item:
        op, args = sign.value, []
        for item in items:
            args.append(self.formula(item))
        made = _DERIVED[op](*args) if op in _DERIVED else Formula(op, args)
        return self.located(made, items[0].start, items[-1].end)

    def term(self) -> Item:
        line = self.line
        prefixes: list[tuple[Token, int | None]] = []
        while True:
            token, after = line[self.at], line[self.at + 1]
            if token.type == "PREFIX":
                self.at += 1
                prefixes.append((token, self._bound(token) if after.type == "LSQB" else None))
            elif token.type == "NAME" and (past := self._past(token, after)):
                self.at += 1
                prefixes += [(op, None) for op in past]
            else:
                break
            self.within_limit(len(prefixes), "operators in a row")
        if token.type == "NAME" and after.type in _AFTER_FORMULA:  # by far the commonest
            self.at += 1
            item = self.located(self._name(token), token.start, token.end)
        elif token.type == "LPAR" and not self._is_number(self.closers.get(self.at)):
            self.at += 1
            inner = self.chain()
            if line[self.at].type == "_COMMA" and prefixes and prefixes[-1][1] is None:
                prefixes[-1] = prefixes[-1][0], self._within(prefixes[-1][0])
            item = Item(inner.value, token.start, self.close().end)
        else:
            item = self._operand(token, after)
        while prefixes:
            op, bound = prefixes.pop()
            item = self.located(self._prefixed(op.value, bound, item), op.start, item.end)
        return item

    def _prefixed(self, op: str, bound: int | None, item: Item) -> Formula:
        arg = self.formula(item)
        if bound is not None:
            return (ops.F if op == "F" else ops.G)(arg, bound)
        if op == "WY":
            return ~ops.previously(~arg)
        return Formula("WX" if op == "X" and self.dialect == "spot" else op.rstrip("!"), (arg,))

    def _past(self, token: Token, after: Token) -> list[Token]:
        """The past operators that a name stands for, if an operand follows it."""
        if after.type not in _STARTS or after.value in self._infixes or is_signed(after):
            return []
        if self.dialect != "ltlf2dfa" or not _GLUED.fullmatch(token.value):
            return [token] if token.value in _PAST else []
        found = _LETTER.finditer(self.source.text, token.start, token.end)
        return [Token("PREFIX", _LETTERS.get(op[0], op[0]), *op.span()) for op in found]

    def _bound(self, op: Token) -> int:
        _, sign, number, _ = map(self.take, ("LSQB", "COMPARE", "NUMBER", "RSQB"))
        if op.value not in ("F", "G") or sign.value != "<=":
            self.fail("E101", "only F and G take a bound, as in `F[<=3] p`", op)
        return self.whole_number(number)

    def _within(self, op: Token) -> int:
        _, word, sign, number = map(self.take, ("_COMMA", "NAME", "EQUALS", "NUMBER"))
        if op.value not in ("F", "G") or (word.value, sign.value) != ("within", "="):
            self.fail("E101", "only F and G take a bound, as in `F(p, within=3)`", word)
        return self.whole_number(number)

    def close(self, kind: str = "RPAR") -> Token:
        """The token that ends a formula."""
        token = self.line[self.at]
        if token.type != kind:
            self.unexpected("operator")
        self.at += 1
        return token

    def _is_number(self, last: int | None) -> bool:
        """Whether what ends with the token at `last` goes on as arithmetic or a comparison."""
        after = self.line[-1 if last is None else last + 1]
        return after.type in _AFTER_NUMBER or (after.type == "NUMBER" and is_signed(after))

    def _operand(self, token: Token, after: Token) -> Item:
        kind = token.type
        made: Any
        if kind == "NAME" and after.type in ("EQUALS", "_IN"):
            self.at += 2
            made = self._equals(token, after) if after.type == "EQUALS" else self._member(token)
        elif token.value == "return" and after.type == "LSQB":
            _, _, index, _ = map(self.take, ("NAME", "LSQB", "NUMBER", "RSQB"))
            made = ops.RETURN[self.whole_number(index)]
        elif after.type == "LPAR" and (
            kind in ("BINARY", "DID", "COUNT", "SOFT") or token.value == "since"
        ):
            self.at += 2
            made = self._call(token)
        elif (
            kind in ("SIGN", "LPAR")
            or (token.value, after.type) == ("abs", "LPAR")
            or (kind in ("NAME", "NUMBER") and self._is_number(self.at))
        ):
            return self.comparison()
        elif kind in ("NAME", "NUMBER", "CONSTANT"):
            self.at += 1
            if after.type in _STARTS and after.value not in self._infixes:
                self.unexpected("operator")  # before the name is found to be unknown
            made = self._name(token) if kind == "NAME" else self._constant(token)
        else:
            self.at += kind == "BINARY"
            self.unexpected("" if kind == "BINARY" else "formula")
        return self.located(made, token.start, self.line[self.at - 1].end)

    def _name(self, token: Token) -> Any:
        name = self.text(token)
        if token.value == "return":
            return ops.RETURN
        if name in self.lets:
            meaning = self.lets[name]
            if meaning is None:
                self.fail("E102", f"`{name}` is used before its `let` is complete", token)
            return meaning.with_args(meaning.args)
        if name in self.variables and self.variables[name].values:
            example = self.variables[name] == self.variables[name].values[0]
            self.fail("E103", f"`{name}` is a variable", token, f"Compare it: `{example}`.")
        if name in self.variables or name in self.constants:
            self.not_compared(token)
        if token.value == "reward" and name not in (self.props or ()):
            hint = 'Compare it, as in `reward < 0`. For a proposition, write "reward".'
            self.fail("E103", "`reward` is a number", token, hint)
        if self.props is not None and name not in self.props:
            self.unknown(name, token, f"props {quote(name)}")
        return Formula("atom", (), _proposition(name))

    def _constant(self, token: Token) -> Formula:
        if token.value not in _CONSTANTS:
            hint = "Compare it, as in `x > 0.5`. A file names a number with `const name = 0.5`."
            self.fail("E101", "expected a formula, found a number", token, hint)
        return Formula(_CONSTANTS[token.value])

    def _equals(self, name: Token, sign: Token) -> Formula:
        value = self.value()
        if self.line[self.at].type in ("SIGN", "TIMES") or is_signed(self.line[self.at]):
            hint = "Put the arithmetic on the left, as in `x - y = 1`."
            self.fail("E101", "`=` after a name takes one value", self.line[self.at], hint)
        if name.value == "reward":
            made = self.has(ops.var("reward"), value)
        elif self.dialect == "spot" and sign.value == "=" and value.value in (0, 1):
            made = self.formula(self.located(self._name(name), name.start, name.end))
            made = made if value.value else ~made
        else:
            made = self.has(self.variable(name), value)
        return ~made if sign.value == "!=" else made

    def _member(self, name: Token) -> Formula:
        values, variable = self.value_set(), self.variable(name)
        return ops.any_of(self.has(variable, value) for value in values)

    def _call(self, word: Token) -> Formula | ops.Soft:
        """What follows `word(`."""
        if word.type == "DID":
            items = self.values()
            self.take("RPAR")
            values = [item.value for item in items]
            if len(values) > 1 and any(isinstance(value, str) for value in values):
                hint = 'For either, write did(up) | did(down). Quote a name with spaces: "go on".'
                self.fail("E103", "did() takes one action", items[1], hint)
            return self.make(ops.did, items[0], values if len(values) > 1 else values[0])
        if word.type == "COUNT":
            count, _ = self.whole_number(self.take("NUMBER")), self.take("_COMMA")
            arg, _ = self.chain(), self.close()
            return _COUNTS[word.value](count, self.formula(arg))
        first = self.chain()
        if word.type == "SOFT":
            where = Item(None, word.start, self.close().end)
            return self.make(ops.soft, where, self.formula(first))
        if word.value not in ("U", "R", "W", "since") or not self.skip("_COMMA"):
            self.fail("E101", f"`{self.span(word).text}` needs a formula before it", word)
        second = self.chain()
        self.close()
        return Formula(word.value, map(self.formula, (first, second)))
