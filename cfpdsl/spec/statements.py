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
from cfpdsl.spec.effects import read_effect
from cfpdsl.spec.formulas import Parser
from cfpdsl.spec.syntax import QUOTE_IT, Item
from cfpdsl.spec.text import split
from cfpdsl.spec.tokens import Token, tokenize
from cfpdsl.spec.traces import read_trace

MAX_ERRORS = 100
_IN_MACHINE = ("EDGE", "INITIAL", "TERMINAL", "MISSING")


class _TooManyErrors(Exception):
    pass


@dataclass
class _Machine:
    """A machine whose lines are being read."""

    name: Item
    file: Token | None
    edges: list[Any] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


def read_spec(source: Source, dialect: str | None = None) -> tuple[Spec, list[Finding]]:
    """The statements that can be read, and a finding for each one that can't."""
    file, scratch = _File(Parser(source, dialect)), _File(Parser(source, dialect))
    try:
        statements = split(source, dialect, scratch.statement)
    except SpecError as error:
        return Spec(source, ()), list(error.findings)
    try:
        file.read(statements)
    except _TooManyErrors:
        message = f"stopped reading at the limit of {MAX_ERRORS} errors"
        file.findings.append(Finding("E104", message, file.findings[-1].span))
    findings = sorted(file.findings, key=lambda finding: finding.span.start)
    return Spec(source, tuple(file.entries), tuple(file.expectations)), findings


class _File:
    def __init__(self, reader: Parser) -> None:
        self.reader = reader
        self.entries: list[Entry] = []
        self.expectations: list[Expectation] = []
        self.findings: list[Finding] = []
        self.symbols: dict[str, Item] = {}  # propositions, variables, constants and lets
        self.titles: dict[str, Item] = {}  # preferences, requirements and machines
        self.named: dict[str, Entry] = {}
        self.broken: set[str] = set()  # names whose own statement has an error already
        self.machine: _Machine | None = None

    def read(self, statements: list[list[Token]]) -> None:
        """Declarations may stand anywhere, and so may `expect`; the rest is read in order."""
        reader = self.reader
        groups: list[list[list[Token]]] = []
        for tokens in statements:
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
            self.statement(tokens)
            return True
        return False

    def statement(self, tokens: list[Token], whole: bool = True) -> None:
        head = tokens[0]
        if head.type == "EDGE":
            tokens = [_otherwise(i, token) for i, token in enumerate(tokens)]
        with self.reader.reading(tokens, whole):
            if head.type in _IN_MACHINE and not self.machine:
                hint = "Put it right under a line such as `machine coffee:`."
                where = Item(None, head.start, tokens[-1].end)
                self.reader.fail("E101", "this line belongs in a machine", where, hint)
            getattr(self, f"_{head.type.lower()}")(head)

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
        if table is self.symbols and not _is_name(written, reader.dialect):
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

    # One method for each kind of statement, which reads what follows its first word

    def _props(self, head: Token) -> None:
        reader = self.reader
        _, names = reader.skip("_COLON"), reader.values()
        reader.end()
        declared = reader.props = reader.props or set()
        for name in names:
            declared.add(self.define(name, self.symbols))

    def _var(self, head: Token) -> None:
        reader, names, listed = self.reader, self.reader.values(), []
        if len(names) == 1 and reader.skip("_IN"):
            listed = [value.value for value in reader.value_set()]
        else:
            reader.take("_COLON")
            reader.take("NAME", text="real")
        reader.end()
        for item in names:
            name = self.define(item, self.symbols)
            reader.variables[name] = reader.make(ops.var, item, name, listed)

    def _const(self, head: Token) -> None:
        reader = self.reader
        name, _, number = reader.value(), reader.take("EQUALS", text="="), reader.fixed()
        reader.end()
        if name.value in BUILT_IN:
            reader.fail("E103", f"`{name.value}` is a built-in variable", name)
        reader.constants[self.define(name, self.symbols)] = number

    def _let(self, head: Token) -> None:
        reader = self.reader
        name, _, body = reader.value(), reader.take("EQUALS", text="="), reader.chain()
        reader.end("operator")
        reader.lets[self.define(name, self.symbols)] = reader.formula(body)

    def _when(self, head: Token) -> None:
        reader = self.reader
        guard, _, effect = reader.chain(), reader.close("_COLON"), read_effect(reader)
        reader.end()
        rule = reader.make(ops.Rule, guard, reader.formula(guard), effect)
        self.add("rule", None, rule, Span(reader.source, head.start, reader.line[-1].end))

    def _pref(self, head: Token) -> None:
        reader, title = self.reader, None
        if head.type != "FORMULA" and not reader.skip("_COLON"):
            title, _ = reader.value(), reader.take("_COLON")
        body = reader.preference()
        name = self.define(title, self.titles) if title else None
        role = "require" if head.type == "REQUIRE" else "pref"
        value = reader.formula(body) if role == "require" else body.value
        self.add(role, name, value, reader.span(body))

    _formula = _require = _pref

    def _goal(self, head: Token) -> None:
        reader = self.reader
        _, body = reader.take("_COLON"), reader.chain()
        reader.end("operator")
        if any(entry.role == "goal" for entry in self.entries):
            reader.fail("E103", "the file already has a goal", head, "Join the two with |.")
        if reader.formula(body).temporal:
            hint = "The goal speaks of the last step alone. For a whole run, use `require`."
            reader.fail("E103", "a goal can't have a temporal operator", body, hint)
        self.add("goal", None, body.value, reader.span(body))

    def _expect(self, head: Token) -> None:
        reader, name = self.reader, self.reader.value()
        title, pays = str(name.value), reader.skip("_PAYS")
        verb = reader.take("NUMBER" if pays else "NAME")
        if pays:
            reader.skip("NAME", "on")
        elif verb.value not in ("accepts", "rejects"):
            hint = "Write `accepts`, `rejects`, or `pays` and a number."
            reader.fail("E101", f"unexpected `{verb.value}`", verb, hint)
        trace = read_trace(reader)
        if title in self.named:
            wanted = float(reader.number(verb)) if pays else verb.value == "accepts"
            span = Span(reader.source, verb.start, trace.end)
            self.expectations.append(Expectation(self.named[title], wanted, trace.value, span))
        elif title not in self.titles:
            hint = did_you_mean(title, self.titles).strip()
            reader.fail("E102", f"no preference is named `{title}`", name, hint)

    def _machine(self, head: Token) -> None:
        reader = self.reader
        self.machine = machine = _Machine(Item("", head.start, head.end), None)
        machine.name = reader.value()
        if not reader.skip("_COLON") and reader.skip("NAME", "from"):
            machine.file = reader.take("NAME")
        reader.end()
        self.define(machine.name, self.titles)

    def _initial(self, head: Token) -> None:
        assert self.machine
        reader = self.reader
        reader.skip("_COLON")
        values = reader.values() if head.value == "terminal" else [reader.value()]
        reader.end()
        if head.value in self.machine.options:
            reader.fail("E103", f"the machine already has a `{head.value}` line", head)
        if self.machine.file and head.value != "missing":
            reader.fail("E103", "a machine from a file takes only a `missing` line", head)
        if head.value == "missing" and values[0].value not in ("end", "stay"):
            reader.fail("E103", "expected `end` or `stay`", values[0])
        states = [self.state(value) for value in values]
        self.machine.options[head.value] = states if head.value == "terminal" else states[0]

    _terminal = _missing = _initial

    def _edge(self, head: Token) -> None:
        assert self.machine
        reader = self.reader
        source, _, target = reader.value(), reader.take("BINARY"), reader.value()
        _, guard = reader.take("_COLON"), reader.chain()
        pays = reader.skip("_PAYS")
        paid = reader.number(reader.take("NUMBER")) if pays else 0
        reader.end("" if pays else "operator")
        if self.machine.file:
            reader.fail("E103", "a machine from a file takes only a `missing` line", source)
        if reader.formula(guard).temporal:
            hint = "A guard speaks of one step. The machine's states hold the memory."
            reader.fail("E103", "a guard can't have a temporal operator", guard, hint)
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
                code = "E104" if isinstance(error, LimitError) else "E106"
                reader.fail(code, str(error).partition("\n")[0], where)
        else:
            value = reader.make(lambda: ops.machine(machine.edges, **machine.options), where)
        name, says_missing = str(machine.name.value), "missing" in machine.options
        self.add("pref", name, value, reader.span(where), tuple(machine.spans), says_missing)


def _is_name(word: str, dialect: str | None) -> bool:
    tokens = tokenize(Source("", word), dialect == "spot")
    return [token.type for token in tokens] == ["NAME"] and word != "return"


def _otherwise(position: int, token: Token) -> Token:
    """An edge's guard may be the word `otherwise`: true, since the first matching guard wins."""
    default = position == 5 and token.value in ("otherwise", "else")
    return Token("CONSTANT", "true", token.start, token.end) if default else token
