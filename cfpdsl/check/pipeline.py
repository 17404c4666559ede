"""Check one file: read it, look at each preference, then at them together."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cfpdsl.check import formulas
from cfpdsl.check.formulas import mention
from cfpdsl.check.machines import guard_findings
from cfpdsl.check.relations import Member, Relations
from cfpdsl.check.rules import rule_findings
from cfpdsl.errors import Error, Finding, LimitError, Source, Span
from cfpdsl.files import StrPath, read_text
from cfpdsl.ops import LAST, F, Formula, MachineSpec, Return, Soft
from cfpdsl.rm import RewardMachine, load_machine, to_dfa, to_rm, witness
from cfpdsl.rm.limits import MAX_MACHINE_BYTES
from cfpdsl.rm.load import MACHINE_SUFFIXES
from cfpdsl.show.findings import Report, Summary
from cfpdsl.spec import MAX_TEXT, Entry, Expectation, Spec, format_trace, labels_of, read_spec


def check_file(
    path: StrPath, dialect: str | None = None, *, verify: bool = False, missing: str | None = None
) -> Report:
    """Check a `.cfp` file, a file of formulas, or a machine file (told by its suffix).

    `verify` compares each DFA with MONA's. `missing` is what a machine file does with no edge.
    """
    try:
        if Path(path).suffix.lower() in MACHINE_SUFFIXES:
            spec, findings = _machine_file(path, missing), list[Finding]()
        else:
            spec, findings = read_spec(Source(str(path), read_text(path, MAX_TEXT)), dialect)
    except Error as error:
        return Report(Source(str(path)), findings=[_unreadable(str(path), error)])
    return _check(spec, findings, verify)


def check_text(
    text: str, dialect: str | None = None, *, verify: bool = False, path: str = "<spec>"
) -> Report:
    """Check the text of a `.cfp` file."""
    return _check(*read_spec(Source(path, text), dialect), verify)


def _machine_file(path: StrPath, missing: str | None) -> Spec:
    """A machine file as a spec of one preference. In the text format, an edge is a line."""
    machine = load_machine(path, missing or "end")
    written = isinstance(machine, MachineSpec)
    source = Source(str(path), read_text(path, MAX_MACHINE_BYTES) if written else "")
    edges = tuple(
        Span(source, *m.span(1)) for m in re.finditer(r"(?m)^[^\S\n]*(\(.*)", source.text)
    )
    entry = Entry("pref", machine.name, machine, Span(source), {}, edges, missing is not None)
    return Spec(source, (entry,))


def _unreadable(path: str, error: Error) -> Finding:
    """The error as a finding, on the line that its message names, if it names one."""
    found = re.match(rf"(?:{re.escape(path)}(?::(\d+))?(?::\d+)?: )?(.*)", str(error))
    assert found
    skipped = int(found[1] or 1) - 1
    span = Span(Source(path, "\n" * skipped), skipped, skipped)
    return Finding("E104" if isinstance(error, LimitError) else "E106", found[2], span)


def _check(spec: Spec, findings: list[Finding], verify: bool) -> Report:
    report = Report(spec.source, findings=findings)
    if not spec.entries and not findings:
        hint = "Write one, such as `pref loot: F treasure`."
        findings.append(Finding("W208", "the file has no preference", Span(spec.source), hint))
    members, machines, whole = [], {}, Span(spec.source)
    for entry in spec.entries:
        summary = Summary(entry)
        if entry.role != "goal":
            report.summaries.append(summary)
        if entry.role == "rule" or isinstance(entry.value, Return):
            continue
        try:
            value = F(LAST & entry.value) if entry.role == "goal" else entry.value
            machines[entry] = summary.machine = machine = to_rm(value)
            if machine.kind != "numeric":
                summary.satisfying = witness(value)
                summary.violating = witness(failing=[value])
        except Error as error:
            findings.append(Finding.of(error, "E204", entry.span))
            continue
        findings += _attempt(_alone(summary, machine), entry.span, "parts with no effect")
        if machine.dfa and summary.satisfying and summary.violating:
            searched = machine.dfa if machine.formula is None else machine.formula
            members.append(Member(entry, searched, to_dfa(searched), summary.satisfying))
        if verify and machine.formula is not None and entry.role != "goal":
            findings += _verify(summary, machine.formula)
    for expectation in spec.expectations:
        findings += _test(expectation, machines.get(expectation.entry))
    if rules := [entry for entry in spec.entries if entry.role == "rule"]:
        findings += _attempt(rule_findings(rules), whole, "rules that never fire")
    if len(members) > 1:
        relations = Relations(members)
        findings += _attempt(relations.redundancies(), whole, "redundant preferences")
        findings += _attempt(relations.conflicts(), whole, "conflicts")
    findings.sort(key=lambda finding: (finding.span.start, finding.code))
    return report


def _attempt(findings: Iterable[Finding], span: Span, sought: str) -> Iterator[Finding]:
    """The findings, and then a note if a limit cut the search for them short."""
    try:
        yield from findings
    except LimitError as error:
        reason = Finding.of(error, "N202", span).message
        yield Finding("N202", f"the search for {sought} stopped early: {reason}", span)


def _alone(summary: Summary, machine: RewardMachine) -> Iterator[Finding]:
    """The findings about one preference, whatever else the file holds."""
    entry = summary.entry
    source = entry.value  # not `machine.source`, which may be an equal one from another place
    formula = source if isinstance(source, Formula) else None
    if isinstance(source, MachineSpec):
        yield from guard_findings(entry, source)
    elif machine.kind == "numeric" or (entry.role == "goal" and summary.satisfying):
        return
    elif not summary.violating:
        yield formulas.always_true(entry, formula)
    elif isinstance(source, Soft):
        yield from formulas.soft_findings(entry, source)
    elif not summary.satisfying:
        yield formulas.unsatisfiable(entry, formula)
    elif isinstance(source, Formula):
        if not source.future:
            yield formulas.first_state_only(entry, source)
        yield from formulas.strong_next(entry, source)
        yield from formulas.idle_parts(entry, source)


def _test(expectation: Expectation, machine: RewardMachine | None) -> Iterator[Finding]:
    """The error for an `expect` line that is not met."""
    entry, wanted, span = expectation.entry, expectation.wanted, expectation.span
    name, verdict = mention(entry), isinstance(wanted, bool)
    if isinstance(entry.value, Return):
        yield Finding("E202", f"{name} comes from the environment, so no trace can test it", span)
    if machine is None:
        return
    try:
        trace = labels_of(expectation.steps, machine.atoms)
    except Error as error:
        yield Finding.of(error, "E202", span)
        return
    if not verdict:
        if not math.isclose(total := machine.total(trace), wanted, abs_tol=1e-12):
            yield Finding(
                "E202", f"{name} pays {total:.12g} on this trace, not {wanted:.12g}", span
            )
    elif machine.kind == "numeric":
        hint = f"It pays {machine.total(trace):.12g} on this trace. Test that with `pays`."
        yield Finding("E202", f"{name} pays rewards, and gives no verdict", span, hint)
    elif (machine.formula if machine.formula is not None else machine).holds(trace) != wanted:
        final = [i for i, s in enumerate(machine.run(trace)) if machine.verdict(s) is not None]
        hint = "The verdict is still open when the trace ends." * machine.boolean
        if final:
            hint = f"The verdict is final at letter {final[0] + 1} of {len(trace)}."
        message = f"{name} {'rejects' if wanted else 'accepts'} this trace"
        yield Finding("E202", message, span, hint)


def _verify(summary: Summary, formula: Formula) -> Iterator[Finding]:
    """Compare with MONA. If it is not installed, the error says what to install."""
    from cfpdsl.rm.mona import verify

    span, name = summary.entry.span, mention(summary.entry)
    try:
        differing = verify(formula)
    except LimitError as error:
        yield Finding("E301", f"{name} can't be verified: {error}", span)
        return
    summary.verified = differing is None
    if differing:
        message = f"our DFA of {name} and MONA's differ on {format_trace(differing, formula.atoms)}"
        hint = (
            f"By the definition the formula is {formula.holds(differing)} there. Please report it."
        )
        yield Finding("E301", message, span, hint)
