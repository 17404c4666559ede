"""The command line. Each command imports what it needs only when it runs."""

from __future__ import annotations

import gc
import io
import os
import sys

import typer

from cfpdsl.cli import check, listing, options, query
from cfpdsl.errors import SPELLING, Error
from cfpdsl.files import keeping_inputs

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (check.check, query.query, query.repair, query.verify, query.diff, listing.labels):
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
    gc.set_threshold(20_000)  # at the default, a sixth of a short command goes to collections
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    token = SPELLING.set(options.spelling)
    try:
        with keeping_inputs():
            app(args, prog_name="cfpdsl")
    except Error as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
    except OSError as error:  # files and the user's code raise `Error`, so this is from printing
        typer.echo(f"error: can't write to standard output: {error.strerror}.", err=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting would try again
        sys.exit(1)
    finally:
        SPELLING.reset(token)
