"""The command line. Each command imports what it needs only when it runs."""

from __future__ import annotations

import io
import sys

import typer

from cfpdsl.cli import check, query
from cfpdsl.errors import Error

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (check.check, query.query, query.verify, query.diff):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cfpdsl {version('cfpdsl')}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """What if my RL agent had also cared about this?"""


def main(args: list[str] | None = None) -> None:
    """Run a command. It exits with 0, with 1 for an error in the input, or with 2 for misuse."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(args, prog_name="cfpdsl")
    except Error as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
