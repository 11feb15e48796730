"""Commands that run and look after a station."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rakelight.cli.output import Format, FormatOption, print_rows

if TYPE_CHECKING:
    from rakelight.line.config import StationConfig
    from rakelight.line.store.accounts import Accounts

app = typer.Typer()
users = typer.Typer(help="People who may sign in to a station.", no_args_is_help=True)
tokens = typer.Typer(help="Tokens for machines and scripts that call a station.", no_args_is_help=True)
app.add_typer(users, name="users")
app.add_typer(tokens, name="tokens")


class Role(StrEnum):
    operator = "operator"
    reviewer = "reviewer"
    admin = "admin"


Source = Annotated[Path, typer.Argument(metavar="MODEL|STATION.toml", show_default=False)]
StationOption = Annotated[
    Path | None, typer.Option("--station", metavar="STATION.toml", help="The station's file, if it has one.")
]
Data = Annotated[Path | None, typer.Option(help="The station's own folder.", show_default="rakelight-data")]
Database = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="postgresql://USER@HOST/NAME or sqlite:///FILE.", envvar="RAKELIGHT_DATABASE"
    ),
]
RoleOption = Annotated[Role, typer.Option(case_sensitive=False)]


def _config(station: Path | None, data: Path | None, database: str | None) -> "StationConfig":
    from rakelight.line.config import read_station

    return read_station(station or Path(), data=data, database=database)


@contextmanager
def _accounts(station: Path | None, data: Path | None, database: str | None) -> Iterator["Accounts"]:
    from rakelight.core.progress import say
    from rakelight.line.store import accounts
    from rakelight.line.store import database as store

    config = _config(station, data, database)
    with store.Database(store.database_url(config.database, config.data)) as opened:
        say(f"Accounts of {opened.name}")
        yield accounts.Accounts(opened)


@app.command()
def serve(
    source: Source,
    host: Annotated[str, typer.Option(help="Any address but loopback needs accounts.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    database: Database = None,
    data: Data = None,
    name: Annotated[str | None, typer.Option(help="Tells stations apart in a shared database.")] = None,
) -> None:
    """Run a station: inspect over HTTP, record, review, alarm and retrain."""
    import socket

    from rakelight.line.config import read_station
    from rakelight.web import server

    config = read_station(source, data=data, database=database, name=name)
    if not config.name and (config.database or "").startswith("postgres"):
        config = config.model_copy(update={"name": f"{socket.gethostname()}:{port}"})
    server.serve(config, host, port)


def run_line_demo(folder: Path, model: Path, port: int) -> None:
    """Serve a station in `folder`, fed with rendered gears, until Ctrl-C. Each run starts afresh."""
    import tempfile

    from rakelight.line import demo
    from rakelight.line.config import read_station
    from rakelight.web import server

    folder.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix="station-", dir=folder))
    server.serve(read_station(demo.write_station(home, model)), "127.0.0.1", port, demo.feeding)


@app.command(hidden=True)
def retrain(model: Path, data: Path, out: Annotated[Path, typer.Option()]) -> None:
    """Train on DATA with the settings that MODEL was trained with. The Improve page runs this."""
    from rakelight.runtime.model import load
    from rakelight.training.pipeline import train

    train(data, out, **load(model).manifest.provenance.settings)


@app.command()
def backup(
    out: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
    station: StationOption = None,
    data: Data = None,
    database: Database = None,
) -> None:
    """Copy a station's records, photos, accounts and retrained models. It may be running."""
    from rakelight.line.backup import back_up

    print(f"Saved {back_up(_config(station, data, database), out)} records in {out}")


@app.command()
def restore(
    source: Annotated[Path, typer.Argument(metavar="FOLDER", help="What `backup` wrote.")],
    station: StationOption = None,
    data: Data = None,
    database: Database = None,
) -> None:
    """Put a backup into a stopped station's empty database, SQLite or PostgreSQL."""
    from rakelight.line import backup

    print(f"Restored {backup.restore(_config(station, data, database), source)} records")


@users.command("add")
def add_user(
    name: str,
    role: RoleOption = Role.operator,
    station: StationOption = None,
    data: Data = None,
    database: Database = None,
) -> None:
    """Add a user, or set one's password and role. The password is asked for, or read from stdin."""
    with _accounts(station, data, database) as accounts:
        if sys.stdin.isatty():
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        else:
            password = sys.stdin.readline().rstrip("\r\n")
        accounts.set_user(name, role.value, password)


@users.command("remove")
def remove_user(
    name: str, station: StationOption = None, data: Data = None, database: Database = None
) -> None:
    """Remove a user and end their sessions. Their decisions stay."""
    with _accounts(station, data, database) as accounts:
        accounts.remove_user(name)


@tokens.command("add")
def add_token(
    name: str,
    role: RoleOption = Role.operator,
    station: StationOption = None,
    data: Data = None,
    database: Database = None,
) -> None:
    """Make a token and print it, this once."""
    with _accounts(station, data, database) as accounts:
        print(accounts.add_token(name, role.value))


@tokens.command("remove")
def remove_token(
    name: str, station: StationOption = None, data: Data = None, database: Database = None
) -> None:
    """Revoke a token."""
    with _accounts(station, data, database) as accounts:
        accounts.remove_token(name)


@users.command("list")
@tokens.command("list")
def list_accounts(
    station: StationOption = None,
    data: Data = None,
    database: Database = None,
    style: FormatOption = Format.table,
) -> None:
    """List users and tokens."""
    with _accounts(station, data, database) as accounts:
        print_rows(accounts.listed(), ("name", "kind", "role"), style)
