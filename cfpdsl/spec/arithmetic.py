"""Reading names, values, numeric terms and comparisons.

comparison: sum (("<" | "<=" | ">" | ">=") sum)+ | sum ("=" | "!=") sum
          | NAME ("=" | "!=") value | NAME "in" "{" value+ "}"
sum:        factor (("+" | "-" | "*" | "/") factor)*
factor:     ("+" | "-")* (NUMBER | NAME ("[" key "]")* | "abs"? "(" sum ")")
"""

from __future__ import annotations

from typing import NoReturn

from cfpdsl import ops
from cfpdsl.errors import Error, Source, did_you_mean, shorten
from cfpdsl.ops import Formula, Term, Variable
from cfpdsl.ops.printing import quote
from cfpdsl.ops.terms import BUILT_IN, rounded
from cfpdsl.ops.variables import Expression, compare
from cfpdsl.spec.syntax import Cursor, Item
from cfpdsl.spec.tokens import Token


class Arithmetic(Cursor):
    """Reads what is made of variables, knowing the names that the source declares."""

    def __init__(self, source: Source, dialect: str | None) -> None:
        super().__init__(source, dialect)
        self.props: set[str] | None = None  # None until a `props` line makes names strict
        self.variables: dict[str, Variable] = {}
        self.constants: dict[str, float] = {}
        self.lets: dict[str, Formula | None] = {}  # None until its definition has been read

    def unknown(self, name: str, token: Token, declare: str) -> NoReturn:
        known = [*(self.props or ()), *self.variables, *self.lets, *self.constants]
        hint = did_you_mean(name, known).strip() or f"Declare it with `{declare}`."
        self.fail("E102", f"unknown name `{shorten(name)}`", token, hint)

    def variable(self, token: Token, declared: str = " in {...}") -> Variable:
        name = self.text(token)
        if name in self.lets or name in (self.props or ()):
            hint = f"Write `{quote(name)}` or `!{quote(name)}`. Between formulas, write <->."
            self.fail("E103", f"`{name}` is true or false, and has no values", token, hint)
        if name in self.constants:
            self.fail("E103", f"`{name}` is a constant", token, "Put the variable on the left.")
        if name in self.variables:
            return self.variables[name]
        if self.props is not None and name not in ("obs", "reward", ops.PROPOSED):
            self.unknown(name, token, f"var {quote(name)}{declared}")
        return self.make(lambda: ops.var(name), token)

    def has(self, variable: Variable, item: Item) -> Formula:
        """That the variable has the value, which may name a constant or a real variable."""
        written = self.span(item).text
        value: ops.Value = item.value
        word = value if isinstance(value, str) and written[0] not in "\"'" else None
        real = {name for name, other in self.variables.items() if not other.values}
        if word and word in self.constants and word not in variable.values:
            value = self.constants[word]
        elif word and word in real and not variable.values:
            return variable == self.variables[word]
        if variable.numeric or variable.name in real:
            if not isinstance(value, int | float):
                self.fail("E103", f"`{variable.name}` is compared with a number", item)
            return self.make(lambda: variable == value, item)
        if not variable.values and written.lower() in ("true", "false"):
            hint = f"Write `{quote(variable.name)}` or `!{quote(variable.name)}`."
            self.fail("E103", "a proposition is not compared with true or false", item, hint)
        try:
            return variable == value
        except Error as error:
            message, _, hint = str(error).rpartition(". Its")
            self.fail("E102", message, item, f"Its{hint}")

    def comparison(self) -> Item:
        """One comparison, or a chain such as `0 < x < 1`."""
        left, links = self.sum(), list[Item]()
        while (sign := self.line[self.at]).type in ("COMPARE", "EQUALS"):
            if links and sign.type == "EQUALS":
                self.unexpected()
            self.within_limit(len(links) + 1, "comparisons in a row")
            self.at += 1
            right = self.sum()
            where = Item(None, left.start, right.end)
            made = self.make(compare, where, left.value, sign.value.lstrip("!"), right.value)
            made = ~made if sign.value == "!=" else made.with_args(())  # TRUE itself is shared
            links.append(self.located(made, left.start, right.end))
            left = right
            if sign.type == "EQUALS":
                break
        if not links:
            self.not_compared(left)
        return self.located(ops.all_of(link.value for link in links), links[0].start, left.end)

    def not_compared(self, item: Item | Token) -> NoReturn:
        text = shorten(self.span(item).text)
        hint = f"Compare it, as in `{text} > 0`." + " Write ! for not." * (text[0] == "-")
        self.fail("E103", f"`{text}` is a number", item, hint)

    def sum(self) -> Item:
        began, first = self.at, self.factor()
        total, product, where = Term(), first.value, first
        while (sign := self.line[self.at]).type in ("SIGN", "TIMES") or is_signed(sign):
            self.within_limit(self.at - began, "symbols in a term")
            self.at += sign.type == "TIMES"
            item = self.factor()  # with its sign, so that it only has to be added
            where = Item(None, first.start, item.end)
            if sign.type == "TIMES":
                operation = product.times if sign.value == "*" else product.over
                product = self.make(operation, where, item.value)
            else:
                total, product = self.make(total.plus, where, product), item.value
        return Item(self.make(total.plus, where, product), where.start, where.end)

    def fixed(self) -> float:
        """A sum that reads no variable."""
        item = self.sum()
        if item.value.parts:
            self.fail("E103", "expected a number, found a variable", item)
        constant: float = item.value.constant
        return constant

    def factor(self) -> Item:
        began, sign = self.at, 1
        start = self.line[began].start
        while self.line[self.at].type == "SIGN":
            self.within_limit(self.at - began, "symbols in a term")
            sign *= -1 if self.take("SIGN").value == "-" else 1
        token = self.take("NUMBER", "NAME", "LPAR")
        if token.type == "NUMBER":
            term = Term((), rounded(self.number(token)))
        elif token.type == "LPAR" or (token.value == "abs" and self.skip("LPAR")):
            term = self.sum().value
            if self.line[self.at].type in ("BINARY", "COMPARE", "EQUALS"):
                self.fail("E103", "what these brackets hold is not a number", token)
            self.take("RPAR")
            term = term if token.type == "LPAR" else self.make(term.absolute, token)
        else:
            quantity = self._quantity(token)
            while quantity.term.variable and self.skip("LSQB"):
                quantity = self.make(quantity.__getitem__, token, self._key())
            term = quantity.term
        return Item(term if sign == 1 else term.scaled(-1), start, self.line[self.at - 1].end)

    def _key(self) -> int | str:
        token = self.take("NUMBER", "NAME")
        key = self.number(token) if token.type == "NUMBER" else self.text(token)
        if isinstance(key, float):
            self.fail("E103", "an index is a whole number or a name", token)
        self.take("RSQB")
        return key

    def _quantity(self, token: Token) -> ops.Quantity:
        name = self.text(token)
        if name in self.constants:
            return Expression(Term((), self.constants[name]))
        if token.value == "return":
            self.fail("E103", "`return` is an objective", token, "Compare `reward`, the step's.")
        if name in BUILT_IN and name not in self.variables:
            return ops.var(name)
        if "-" in name and token.value[0] not in "\"'" and name not in self.variables:
            hint = f"To subtract, write `{name.replace('-', ' - ')}`. For a name, {quote(name)}."
            self.fail("E103", f"`{shorten(name)}` may be a name or a difference", token, hint)
        variable = self.variable(token, ": real")
        if any(not isinstance(value, int | float) for value in variable.values):
            hint = f"List the ones that you mean: `{variable.isin(variable.values[:1])}`."
            self.fail("E103", f"the values of `{name}` are not numbers", token, hint)
        return variable


def is_signed(token: Token) -> bool:
    return token.type == "NUMBER" and token.value[0] in "+-"
