"""Backup and restore. A backup holds a SQLite file, whatever the database, and the models made here."""

import os
import shutil
import tempfile
from pathlib import Path

from sqlalchemy import URL, Connection, func, select

from rakelight.core.errors import ConfigError, DataError
from rakelight.core.progress import track
from rakelight.data.listing import refuse_filled
from rakelight.line.config import StationConfig
from rakelight.line.store import schema
from rakelight.line.store.database import Database, database_url
from rakelight.line.store.sole import sole_user

_FILE, _MODELS = "station.db", "models"
_REPLACEABLE = (schema.state, schema.rule_sets, schema.alarms, schema.outbox)
"""A station fills these just by starting."""


def _sqlite(path: Path) -> Database:
    return Database(URL.create("sqlite", database=str(path)))


def _copy(source: Connection, target: Connection) -> int:
    """Copy every table, and return the number of records."""
    for table in schema.metadata.sorted_tables:
        at_a_time = 8 if "content" in table.c else 2000
        rows = source.execute(select(table).execution_options(yield_per=at_a_time)).mappings()
        for page in track(rows.partitions(), f"Copying {table.name}, {at_a_time} at a time"):
            target.execute(table.insert(), [dict(row) for row in page])
        if target.dialect.name == "postgresql" and "id" in table.c:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            target.execute(select(func.setval(sequence, func.max(table.c.id))))
    return target.scalar(select(func.count()).select_from(schema.records)) or 0


def _copy_models(source: Path, target: Path) -> None:
    if (source / _MODELS).is_dir():
        shutil.copytree(source / _MODELS, target / _MODELS, dirs_exist_ok=True)


def flush(folder: Path) -> None:
    """Put a folder's files on disk."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def back_up(config: StationConfig, out: Path) -> int:
    """Write one consistent moment of a station, which may be running. `out` appears only when complete."""
    url = database_url(config.database, config.data)
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists():
        raise ConfigError(f"{url.database}: no such database. Give the station's --data folder.")
    refuse_filled(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".backup-") as scratch:
        folder = Path(scratch) / "backup"
        with Database(url) as live, _sqlite(folder / _FILE) as copy, live.read() as source:
            with copy.write() as target:
                count = _copy(source, target)
            _copy_models(config.data, folder)
        flush(folder)
        if out.exists():
            out.rmdir()
        folder.rename(out)
    return count


def restore(config: StationConfig, backup: Path) -> int:
    """Fill a stopped station's database, which must hold nothing of its own, in one transaction."""
    if not (backup / _FILE).is_file():
        raise DataError(f"{backup} is not a backup: it has no {_FILE}")
    with (
        sole_user(config),
        _sqlite(backup / _FILE) as copy,
        Database(database_url(config.database, config.data)) as live,
        copy.read() as source,
        live.write() as target,
    ):
        for table in schema.metadata.sorted_tables:
            if table in _REPLACEABLE:
                target.execute(table.delete())
            elif target.execute(select(*table.primary_key).limit(1)).first():
                raise ConfigError(
                    f"{live.name} already holds {table.name}, and a restore overwrites nothing. "
                    "Move the data folder aside, or give an empty --database."
                )
        _copy_models(backup, config.data)
        return _copy(source, target)
