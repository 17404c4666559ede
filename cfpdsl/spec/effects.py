"""Reading what a rule does.

effect: "do" value | "clamp" factor "to" "[" sum "," sum "]"
      | "ask" "as" "if" factor "=" sum ("," factor "=" sum)*
"""

from __future__ import annotations

from cfpdsl import ops
from cfpdsl.spec.arithmetic import Arithmetic
from cfpdsl.spec.syntax import Item


def read_effect(reader: Arithmetic) -> ops.Effect:
    word = reader.line[reader.at]
    if reader.skip("NAME", "do"):
        action = reader.value()
        bare = reader.span(action).text
        return ops.Do(reader.constants.get(bare, action.value))
    if reader.skip("NAME", "clamp"):
        return _clamp(reader)
    for text in ("ask", "as", "if"):
        reader.take("NAME", text=text)
    changes = [_change(reader)]
    while reader.skip("_COMMA"):
        changes.append(_change(reader))
    return reader.make(ops.AsIf, word, tuple(changes))


def _clamp(reader: Arithmetic) -> ops.Clamp:
    target = reader.factor()
    root, keys = ops.variable_path(target.value.variable or "")
    index, *deeper = keys or (None,)
    if root != "action" or deeper or isinstance(index, str):
        reader.fail("E103", "expected `action`, or one part such as `action[0]`", target)
    reader.take("NAME", text="to")
    start, low, _ = reader.take("LSQB").start, reader.fixed(), reader.take("_COMMA")
    high, end = reader.fixed(), reader.take("RSQB").end
    return reader.make(ops.Clamp, Item(None, start, end), index, low, high)


def _change(reader: Arithmetic) -> tuple[str, ops.Term]:
    target = reader.factor()
    if target.value.variable is None:
        reader.fail("E103", "expected a variable", target, "The form is `ask as if x = x + 2`.")
    reader.take("EQUALS", text="=")
    return target.value.variable, reader.sum().value
