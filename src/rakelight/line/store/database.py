"""Connections and transactions. Every failure of the database becomes `StoreDown`."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite

from rakelight.core.errors import ConfigError
from rakelight.line.errors import StoreDown
from rakelight.line.store.schema import state

WAIT_SECONDS = 3
"""How long a write waits for its turn, and again for another program's lock."""
_SHARED_LOCK = 0x72616B65
_PRAGMAS = (
    "page_size=8192",
    "journal_mode=WAL",
    "synchronous=FULL",  # in WAL mode, nothing less makes a commit survive a power cut
    "fullfsync=ON",  # and macOS needs this too
    "wal_autocheckpoint=8192",  # a last resort: `checkpoint` does it between inspections
    "journal_size_limit=100000000",
    "secure_delete=FAST",
)


def database_url(given: str | None, data: Path) -> URL:
    """The database that a setting names. With none, `station.db` in the data folder."""
    if not given:
        return URL.create("sqlite", database=str(data / "station.db"))
    try:
        url = make_url(given)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(str(url.database)).absolute()))
    raise ConfigError("database: give postgresql://USER@HOST/NAME or sqlite:///FILE")


def _sqlite(url: URL, begin: str, connections: int) -> Engine:
    options = {"timeout": WAIT_SECONDS, "isolation_level": None, "check_same_thread": False}
    engine = create_engine(url, connect_args=options, pool_size=connections, pool_use_lifo=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: Any) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine


def _postgres(url: URL, connections: int) -> Engine:
    wait = WAIT_SECONDS * 1000
    options = {
        "connect_timeout": WAIT_SECONDS,
        "tcp_user_timeout": 2 * wait,
        "keepalives_idle": WAIT_SECONDS,
        "keepalives_interval": 1,
    }
    settings = f"-c lock_timeout={wait} -c synchronous_commit=on -c jit=off"
    # A station that dies in a transaction must not keep the others waiting on its locks.
    settings += " -c idle_in_transaction_session_timeout=60000"
    return create_engine(
        url.update_query_dict({"options": f"{settings} {url.query.get('options', '')}"}),
        connect_args={key: value for key, value in options.items() if key not in url.query},
        pool_size=connections,
        pool_pre_ping=True,
    )


class Database:
    """One writer and a few readers. Opening it creates or migrates the tables."""

    def __init__(self, url: URL) -> None:
        self.shared = url.get_backend_name() != "sqlite"
        self.file = None if self.shared else Path(str(url.database))
        self.name = str(self.file or url.set(drivername="postgresql", query={}))
        self.problem: str | None = None
        """Why the latest write failed. None once one succeeds."""
        self.on_failure: Callable[[str], None] = lambda _: None
        """Told of each failed write, since an outage may be over before anyone looks at `problem`."""
        self._turn = threading.Lock()
        if self.file:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._writer, self._reader = _sqlite(url, "BEGIN IMMEDIATE", 1), _sqlite(url, "BEGIN", 3)
        else:
            self._writer, self._reader = _postgres(url, 1), _postgres(url, 2)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        try:
            with self.write() as connection:
                lock_stations(connection)
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError:
            raise ConfigError(f"{self.name} was made by a newer rakelight. Upgrade this one.") from None
        except StoreDown as error:
            raise StoreDown(f"{self.name}: {error}") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        if not self._turn.acquire(timeout=WAIT_SECONDS):
            raise StoreDown(self.problem or "The database is too slow to take the write.")
        try:
            with _failures(), self._writer.begin() as connection:
                yield connection
            self.problem = None
        except StoreDown as error:
            self.problem = str(error)
            self.on_failure(self.problem)
            raise
        finally:
            self._turn.release()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view of the database."""
        with _failures(), self._reader.connect() as connection:
            if self.shared:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def checkpoint(self) -> None:
        """Move SQLite's log into its main file, on the one connection that writes."""
        if self.file and self._turn.acquire(timeout=WAIT_SECONDS):
            try:
                with suppress(sqlite3.OperationalError), _failures(), self._writer.connect() as connection:
                    connection.connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            finally:
                self._turn.release()

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise StoreDown(f"The database cannot be used: {cause}") from error


def lock_stations(connection: Connection) -> None:
    """Keep other stations out of any block that calls this, until this transaction ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_SHARED_LOCK)))


def try_lock_stations(connection: Connection) -> bool:
    """The same without waiting, which would hold up this station's inspections. False if it is taken."""
    shared = connection.dialect.name == "postgresql"
    return not shared or bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_SHARED_LOCK))))


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that takes an ON CONFLICT clause."""
    return (postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert)(table)


def get_state(connection: Connection, key: str, default: Any = None) -> Any:
    value = connection.scalar(select(state.c.value).where(state.c.key == key))
    return default if value is None else value


def set_state(connection: Connection, key: str, value: Any) -> None:
    insert = upsert(connection, state).values(key=key, value=value)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["key"], set_={"value": insert.excluded.value})
    )


def state_key(*names: str) -> str:
    return "\x1f".join(names)
