"""The statements of a `.cfp` file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cfpdsl import ops
from cfpdsl.errors import Error, Finding, LimitError, Source, Span, SpecError, did_you_mean
from cfpdsl.ops.terms import BUILT_IN
from cfpdsl.spec.data import Entry, Expectation, Spec
from cfpdsl.spec.formulas import Item, Reader
from cfpdsl.spec.grammar import FORMS, QUOTE_IT
from cfpdsl.spec.tokens import Token, statements

MAX_ERRORS = 100
_IN_MACHINE = ("EDGE", "INITIAL", "TERMINAL", "MISSING")


class _TooManyErrors(Exception):
    pass


@dataclass
class _Machine:
    """A machine whose lines are being read."""

    name: Item
    file: Item | None
    edges: list[Any] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


def read_spec(source: Source, dialect: str | None = None) -> tuple[Spec, list[Finding]]:
    """The statements that can be read, and a finding for each one that can't."""
    try:
        file = _File(Reader(source, dialect))
        file.reader.refuse_junk()
        file.reader.check_dialect()
    except SpecError as error:
        return Spec(source, ()), list(error.findings)
    try:
        file.read()
    except _TooManyErrors:
        message = f"stopped reading at the limit of {MAX_ERRORS} errors"
        file.findings.append(Finding("E104", message, file.findings[-1].span))
    findings = sorted(file.findings, key=lambda finding: finding.span.start)
    return Spec(source, tuple(file.entries), tuple(file.expectations)), findings


class _File:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.entries: list[Entry] = []
        self.expectations: list[Expectation] = []
        self.findings: list[Finding] = []
        self.symbols: dict[str, Item] = {}  # propositions, variables, constants and lets
        self.titles: dict[str, Item] = {}  # preferences, requirements and machines
        self.named: dict[str, Entry] = {}
        self.broken: set[str] = set()  # names whose own statement has an error already
        self.machine: _Machine | None = None

    def read(self) -> None:
        """Declarations may stand anywhere, and so may `expect`; the rest is read in order."""
        reader = self.reader
        groups: list[list[list[Token]]] = []
        for tokens in statements(reader.source, reader.tokens):
            if tokens[0].type in _IN_MACHINE and groups and groups[-1][0][0].type == "MACHINE":
                groups[-1].append(tokens)
            else:
                groups.append([tokens])
            if tokens[0].type == "LET" and tokens[1].type == "NAME":
                reader.lets[tokens[1].value.strip("\"'")] = None
        rank = {"PROPS": 0, "VAR": 0, "CONST": 0, "EXPECT": 2}
        for group in sorted(groups, key=lambda group: rank.get(group[0][0].type, 1)):
            self.machine = None
            if not all([self.run(tokens) for tokens in group]):  # noqa: C419
                self.note_broken(group[0])
            elif self.machine:
                with self.recording():
                    self.close(self.machine)

    @contextmanager
    def recording(self) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            first = error.findings[0]
            if not (first.code == "E102" and first.span.text in self.broken):
                self.findings += error.findings
            if len(self.findings) >= MAX_ERRORS:
                raise _TooManyErrors from None

    def run(self, tokens: list[Token]) -> bool:
        with self.recording():
            if tokens[0].type == "EDGE":
                tokens = [_otherwise(i, token) for i, token in enumerate(tokens)]
            head, *items = self.reader.statement(tokens)
            if head.type in _IN_MACHINE and not self.machine:
                hint = "Put it right under a line such as `machine coffee:`."
                where = head._replace(end=tokens[-1].end)
                self.reader.fail("E101", "this line belongs in a machine", where, hint)
            getattr(self, f"_{head.type.lower()}")(head, *items)
            return True
        return False

    def note_broken(self, tokens: list[Token]) -> None:
        """Keep later uses of what this statement defines from being reported too."""
        if tokens[0].type not in ("FORMULA", "EXPECT", "WHEN"):
            defined = tokens[1:] if tokens[0].type == "PROPS" else tokens[1:2]
            self.broken.update(self.reader.span(token).text for token in defined)

    def define(self, item: Item, table: dict[str, Item]) -> str:
        reader = self.reader
        name, written = str(item.value), reader.span(item).text
        if not name:
            reader.fail("E103", "a name can't be empty", item)
        if table is self.symbols and not _is_name(Reader(Source("", written), reader.dialect)):
            reader.fail("E101", f"`{written}` can't be a name", item, QUOTE_IT.format(written))
        if table.setdefault(name, item) is not item:
            line = reader.span(table[name]).line
            reader.fail("E103", f"`{name}` is already defined on line {line}", item)
        return name

    def add(self, role: str, name: str | None, value: Any, span: Span, *more: Any) -> None:
        parts = self.reader.parts
        if name:
            value = value.named(name)
            parts[id(value)] = span
        self.entries.append(Entry(role, name, value, span, parts, *more))
        if name:
            self.named[name] = self.entries[-1]

    def wrong_form(self, head: Item, item: Item) -> None:
        message = f"unexpected `{self.reader.span(item).text}`"
        self.reader.fail("E101", message, item, f"The form is `{FORMS[head.type]}`.")

    # One method for each kind of statement

    def _props(self, head: Item, *names: Item) -> None:
        declared = self.reader.props = self.reader.props or set()
        for name in names:
            declared.add(self.define(name, self.symbols))

    def _var(self, head: Item, *items: Item) -> None:
        *names, kind = items
        if kind.type == "NAME" and kind.value != "real":
            self.wrong_form(head, kind)
        listed = [] if kind.type == "NAME" else [value.value for value in kind.value]
        for name in names:
            self.define(name, self.symbols)
            variable = self.reader.make(lambda name: ops.var(name.value, listed), name).value
            self.reader.variables[variable.name] = variable

    def _const(self, head: Item, name: Item, sign: Item, body: Item) -> None:
        if sign.value != "=":
            self.wrong_form(head, sign)
        if name.value in BUILT_IN:
            self.reader.fail("E103", f"`{name.value}` is a built-in variable", name)
        self.reader.constants[self.define(name, self.symbols)] = self.reader.arithmetic.fixed(body)

    def _when(self, head: Item, guard: Item, effect: Item) -> None:
        reader = self.reader
        rule = reader.make(lambda guard: ops.Rule(reader.formula(guard), effect.value), guard).value
        self.add("rule", None, rule, Span(reader.source, head.start, effect.end))

    def _let(self, head: Item, name: Item, sign: Item, body: Item) -> None:
        if sign.value != "=":
            self.wrong_form(head, sign)
        self.reader.lets[self.define(name, self.symbols)] = self.reader.formula(body)

    def _pref(self, head: Item, *items: Item) -> None:
        name = self.define(items[0], self.titles) if len(items) > 1 else None
        role = "require" if head.type == "REQUIRE" else "pref"
        if role == "require":
            self.reader.formula(items[-1])
        value = self.reader.preference(items[-1])
        self.add(role, name, value, self.reader.span(items[-1]))

    _formula = _require = _pref

    def _goal(self, head: Item, body: Item) -> None:
        reader = self.reader
        if any(entry.role == "goal" for entry in self.entries):
            reader.fail("E103", "the file already has a goal", head, "Join the two with |.")
        if reader.formula(body).temporal:
            hint = "The goal speaks of the last step alone. For a whole run, use `require`."
            reader.fail("E103", "a goal can't have a temporal operator", body, hint)
        self.add("goal", None, body.value, reader.span(body))

    def _expect(self, head: Item, name: Item, verb: Item, *rest: Item) -> None:
        reader, title, pays = self.reader, str(name.value), verb.type == "NUMBER"
        if not pays and verb.value not in ("accepts", "rejects"):
            hint = "Write `accepts`, `rejects`, or `pays` and a number."
            reader.fail("E101", f"unexpected `{verb.value}`", verb, hint)
        if len(rest) > 1 and rest[0].value != "on":
            self.wrong_form(head, rest[0])
        if title in self.named:
            wanted = float(reader.number(verb)) if pays else verb.value == "accepts"
            span = Span(reader.source, verb.start, rest[-1].end)
            self.expectations.append(Expectation(self.named[title], wanted, rest[-1].value, span))
        elif title not in self.titles:
            hint = did_you_mean(title, self.titles).strip()
            reader.fail("E102", f"no preference is named `{title}`", name, hint)

    def _machine(self, head: Item, name: Item, *source: Item) -> None:
        self.machine = _Machine(name, source[1] if source else None)
        self.define(name, self.titles)
        if source and source[0].value != "from":
            self.wrong_form(head, source[0])

    def _initial(self, head: Item, *values: Item) -> None:
        assert self.machine
        if head.value in self.machine.options:
            self.reader.fail("E103", f"the machine already has a `{head.value}` line", head)
        if self.machine.file and head.value != "missing":
            self.reader.fail("E103", "a machine from a file takes only a `missing` line", head)
        if head.value == "missing" and values[0].value not in ("end", "stay"):
            self.reader.fail("E103", "expected `end` or `stay`", values[0])
        states = [self.state(value) for value in values]
        self.machine.options[head.value] = states if head.value == "terminal" else states[0]

    _terminal = _missing = _initial

    def _edge(self, head: Item, source: Item, arrow: Item, target: Item, *rest: Item) -> None:
        assert self.machine
        reader, guard = self.reader, rest[0]
        if self.machine.file:
            reader.fail("E103", "a machine from a file takes only a `missing` line", source)
        if reader.formula(guard).temporal:
            hint = "A guard speaks of one step. The machine's states hold the memory."
            reader.fail("E103", "a guard can't have a temporal operator", guard, hint)
        paid = reader.number(rest[1]) if len(rest) > 1 else 0
        self.machine.edges.append((self.state(source), self.state(target), guard.value, paid))
        self.machine.spans.append(Span(reader.source, source.start, guard.end))

    def state(self, item: Item) -> int | str:
        if not isinstance(item.value, int | str):
            self.reader.fail("E103", "a state is a name or a whole number", item)
        return item.value

    def close(self, machine: _Machine) -> None:
        reader, where = self.reader, machine.file or machine.name
        if machine.file:
            # The one import from a later layer: the file formats of machines live with machines.
            from cfpdsl.rm import load_machine, to_rm

            path = Path(reader.source.path).parent / reader.text(machine.file)
            try:
                value: Any = load_machine(path, **machine.options)
                value = value if isinstance(value, ops.MachineSpec) else to_rm(value)
            except Error as error:
                reader.fail(
                    "E104" if isinstance(error, LimitError) else "E106",
                    str(error).partition("\n")[0],
                    where,
                )
        else:
            value = reader.make(
                lambda _: ops.machine(machine.edges, **machine.options), where
            ).value
        name, says_missing = str(machine.name.value), "missing" in machine.options
        self.add("pref", name, value, reader.span(where), tuple(machine.spans), says_missing)


def _is_name(word: Reader) -> bool:
    return [token.type for token in word.tokens] == ["NAME"] and word.source.text != "return"


def _otherwise(position: int, token: Token) -> Token:
    """An edge's guard may be the word `otherwise`: true, since the first matching guard wins."""
    default = position == 5 and token.value in ("otherwise", "else")
    return token._replace(type="CONSTANT", value="true") if default else token
