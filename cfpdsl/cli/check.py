"""`cfpdsl check`."""

import atexit
import gc
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cfpdsl.errors import Error

if TYPE_CHECKING:
    from cfpdsl.spec import Steps

Dialect = StrEnum("Dialect", "cfpdsl ltlf2dfa spot")
Drawing = StrEnum("Drawing", "svg png pdf dot mermaid hoa")
Missing = StrEnum("Missing", "end stay")
Output = StrEnum("Output", "text json github")


def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            exists=True,
            metavar="FILES...",
            help="Spec files, machine files, or folders of .cfp files.",
        ),
    ] = None,
    formula: Annotated[
        list[str] | None,
        typer.Option("--formula", "-e", metavar="TEXT", help="Check this formula. Repeatable."),
    ] = None,
    dialect: Annotated[
        Dialect | None, typer.Option(help="Whose syntax the formulas use. In Spot's, X is weak.")
    ] = None,
    missing: Annotated[
        Missing | None, typer.Option(help="What a machine file does where it has no edge.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Prove each DFA equivalent to MONA's.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", file_okay=False, help="Draw each machine under DIR."
        ),
    ] = None,
    formats: Annotated[
        list[Drawing] | None,
        typer.Option("--format", "-f", help="The diagrams' format (default: svg). Repeatable."),
    ] = None,
    trace: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Highlight a trace, such as '[{safe}, {}, {}]'."),
    ] = None,
    check_stale: Annotated[
        bool,
        typer.Option("--check-stale", help="Write nothing; fail unless DIR is up to date."),
    ] = False,
    output_format: Annotated[Output, typer.Option(help="How to print.")] = Output.text,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only findings.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Say what each preference means, find mistakes, and draw the machines.

    Exits with 0, with 1 if there are errors, or with 2 for misuse.
    """
    from cfpdsl.check import check_file, check_text
    from cfpdsl.show import findings

    atexit.register(gc.freeze)  # collecting garbage on the way out would be a tenth of the run
    paths = _paths(files or [])
    if not paths and not formula:
        raise typer.BadParameter("give a file, or a formula with -e.", param_hint="FILES")
    for option, given in (
        ("--format", formats),
        ("--trace", trace),
        ("--check-stale", check_stale),
    ):
        if given and not out:
            hint = " To print findings another way, use --output-format." * (option == "--format")
            raise typer.BadParameter(f"it needs --out DIR.{hint}", param_hint=option)
    drawings = list(dict.fromkeys(map(str, formats or []))) or ["svg"]
    steps = None if trace is None else _steps(trace)

    reports = [check_file(path, dialect, verify=verify, missing=missing) for path in paths]
    if formula:
        text = "\n".join(f"pref: {one}" for one in formula) if formula[1:] else formula[0]
        reports.append(check_text(text, dialect, verify=verify, path="<formula>"))
    if out:
        from cfpdsl.check.diagrams import draw

        for report in reports:
            report.findings += list(draw(report, out, drawings, steps, check_stale))

    if output_format == "text":
        typer.echo(findings.as_text(reports, quiet, color=True))
    elif text := (findings.as_json if output_format == "json" else findings.as_github)(reports):
        typer.echo(text)
    failing = ("error", "warning") if strict else ("error",)
    if any(finding.severity in failing for report in reports for finding in report.findings):
        raise typer.Exit(1)


def _paths(given: list[Path]) -> list[Path]:
    """Each file once, with the .cfp files under each folder."""
    paths: dict[Path, Path] = {}
    for path in given:
        found = sorted(path.rglob("*.cfp")) if path.is_dir() else [path]
        if not found:
            raise typer.BadParameter(f"there is no .cfp file in {path}.", param_hint="FILES")
        for file in found:
            paths.setdefault(file.resolve(), file)
    return list(paths.values())


def _steps(trace: str) -> "Steps":
    from cfpdsl.spec import parse_trace

    try:
        return parse_trace(trace)
    except Error as error:
        raise typer.BadParameter(f"\n{error}", param_hint="--trace") from None
