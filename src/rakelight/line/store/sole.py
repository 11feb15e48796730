"""One process a station."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rakelight.core.errors import ConfigError
from rakelight.line.config import StationConfig
from rakelight.line.store.database import database_url


@contextmanager
def sole_user(config: StationConfig) -> Iterator[None]:
    """Make sure that no other process here is this station, or serves from its SQLite file."""
    url = database_url(config.database, config.data)
    path = Path(f"{url.database}.lock")
    if url.get_backend_name() != "sqlite":
        path = config.data / f"{hashlib.sha256(str(config.name).encode()).hexdigest()[:12]}.lock"
    for folder in (config.data, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ConfigError(
            f"A station is already running on {path.parent}. Stop it, or give this one its own --data folder."
        ) from None
    try:
        yield
    finally:
        lock.release()
