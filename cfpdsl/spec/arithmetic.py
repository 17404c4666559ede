"""Parse trees to numeric terms, and to the effects of rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cfpdsl import ops
from cfpdsl.errors import shorten
from cfpdsl.ops import Term
from cfpdsl.ops.printing import quote
from cfpdsl.ops.terms import BUILT_IN, rounded
from cfpdsl.ops.variables import Expression

if TYPE_CHECKING:
    from cfpdsl.spec.formulas import Item, Reader

TAKES_NUMBERS = frozenset({"compare", "sum", "signed", "abs", "change", "clamp", "number"})
"""The rules of the grammar under which a name is a variable, and not a proposition."""


class Arithmetic:
    """One method for each rule of the grammar that can stand for a number."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def term(self, item: Item) -> Term:
        if not isinstance(item.value, Term):
            what = f"`{shorten(self.reader.span(item).text)}` is not a number"
            self.reader.fail("E103", what, item)
        return item.value

    def _quantity(self, item: Item) -> ops.Quantity:
        reader, name = self.reader, self.reader.text(item)
        if name in reader.constants:
            return Expression(Term((), reader.constants[name]))
        if item.value == "return":
            reader.fail("E103", "`return` is an objective", item, "Compare `reward`, the step's.")
        if name in BUILT_IN and name not in reader.variables:
            return ops.var(name)
        if "-" in name and item.value[0] not in "\"'" and name not in reader.variables:
            hint = f"To subtract, write `{name.replace('-', ' - ')}`. For a name, {quote(name)}."
            reader.fail("E101", f"`{shorten(name)}` may be a name or a difference", item, hint)
        variable = reader.variable(item, ": real")
        if any(not isinstance(value, int | float) for value in variable.values):
            hint = f"List the ones that you mean: `{variable.isin(variable.values[:1])}`."
            reader.fail("E103", f"the values of `{name}` are not numbers", item, hint)
        return variable

    def name(self, item: Item) -> Term:
        return self._quantity(item).term

    def indexed(self, name: Item, *brackets: Item) -> Term:
        reader, quantity = self.reader, self._quantity(name)
        if not quantity.term.variable:
            reader.fail("E103", "a constant takes no index", brackets[0])
        for item in brackets[1::3]:
            key = reader.number(item) if item.type == "NUMBER" else reader.text(item)
            if isinstance(key, float):
                reader.fail("E103", "an index is a whole number or a name", item)
            quantity = quantity[key]
        return quantity.term

    def constant(self, item: Item) -> Term:
        if item.type != "NUMBER":
            return self.term(item)
        return Term((), rounded(self.reader.number(item)))

    def number(self, item: Item) -> Term:
        return self.term(item)

    def group(self, left: Item, inner: Item, right: Item) -> Term:
        return self.term(inner)

    def abs(self, word: Item, left: Item, inner: Item, right: Item) -> Term:
        return self.term(inner).absolute()

    def signed(self, sign: Item, item: Item) -> Term:
        return self.term(item).scaled(-1 if sign.value == "-" else 1)

    def sum(self, first: Item, *rest: Item) -> Term:
        total, product = Term(), self.term(first)
        for sign, item in zip(rest[::2], rest[1::2]):
            if sign.type == "SIGN":
                total, product = total.plus(product), self.signed(sign, item)
            else:
                product = (product.times if sign.value == "*" else product.over)(self.term(item))
        return total.plus(product)

    def fixed(self, item: Item) -> float:
        """A term that reads no variable."""
        if self.term(item).parts:
            self.reader.fail("E103", "expected a number, found a variable", item)
        return self.term(item).constant

    def change(self, target: Item, sign: Item, value: Item) -> tuple[str, Term]:
        name = self.term(target).variable
        if name is None or sign.value != "=":
            hint = "The form is `ask as if x = x + 2`."
            self.reader.fail("E103", "expected a variable and `=`", target, hint)
        return name, self.term(value)

    def clamp(
        self, word: Item, target: Item, _: Item, low: Item, high: Item, __: Item
    ) -> ops.Clamp:
        root, keys = ops.variable_path(self.term(target).variable or "")
        index, *deeper = keys or (None,)
        if root != "action" or deeper or isinstance(index, str):
            self.reader.fail("E103", "expected `action`, or one part such as `action[0]`", target)
        return ops.Clamp(index, self.fixed(low), self.fixed(high))
