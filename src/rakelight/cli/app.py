"""The `rakelight` command."""

import io
import sys

import typer

from rakelight.cli import demo, line, measure, methods, plant, predict, teach
from rakelight.core.errors import RakelightError, naming_extras
from rakelight.core.progress import say

app = typer.Typer(
    help="Visual inspection for manufactured parts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (demo, teach, predict, measure, line, plant, methods):
    app.add_typer(commands.app)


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
