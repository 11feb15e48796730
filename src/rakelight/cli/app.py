"""The `rakelight` command."""

import io
import sys
from typing import Annotated

import typer

from rakelight.cli import demo, line, measure, methods, plant, predict, teach
from rakelight.core.errors import RakelightError, naming_extras
from rakelight.core.progress import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (demo, teach, predict, measure, line, plant, methods):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rakelight {version('rakelight')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Visual inspection for manufactured parts. Start with `rakelight demo`."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with naming_extras():
            app(prog_name="rakelight")
    except RakelightError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
        sys.exit(2)
