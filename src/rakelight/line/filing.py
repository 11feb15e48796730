"""Getting a request's photos ready for its record. Large ones are written while the model looks at them."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeAlias

from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels, encode_photo, read_photo
from rakelight.line.errors import StoreDown
from rakelight.line.store import photos
from rakelight.line.store.database import Database

Taken: TypeAlias = bytes | Pixels | str
"""A photo's file or pixels, or, as text, why there is no photo."""
Filed: TypeAlias = tuple[Sequence[photos.Photo], str | None]
"""The photos, and a digest of the whole request."""
LARGE_BYTES = 400_000
"""Below this, a second flush to disk costs more than writing ahead saves."""


def _as_file(photo: Taken) -> bytes:
    if isinstance(photo, bytes | str):
        return photo if isinstance(photo, bytes) else b""
    try:
        pixels = read_photo(photo)
    except PhotoError:
        return b""
    return encode_photo(pixels, ".tif" if pixels.dtype.kind == "f" else ".png")


def _files(taken: Sequence[Taken], request: object) -> tuple[list[bytes], str | None]:
    files = [_as_file(photo) for photo in taken]
    if request is None:
        return files, None
    digest = hashlib.sha256(json.dumps([request, [len(file) for file in files]]).encode())
    for file in files:
        digest.update(file)
    return files, digest.hexdigest()[:32]


class Filing:
    def __init__(self, database: Database, station: str, at_once: int) -> None:
        self.database = database
        self.station = station
        self._writers = ThreadPoolExecutor(at_once, "filing")
        with database.write() as connection:
            photos.unstage(connection, station)  # what a crash left without a record

    def close(self) -> None:
        self._writers.shutdown()

    @contextmanager
    def of(self, taken: Sequence[Taken], request: object) -> Iterator[Callable[[], Filed]]:
        """Yields a function that waits for the photos. The digest covers `request`, unless that is None."""
        if sum(getattr(photo, "nbytes", None) or len(photo) for photo in taken) < LARGE_BYTES:
            yield partial(_files, taken, request)
            return
        staging = self._writers.submit(self._stage, taken, request)
        try:
            yield staging.result
        finally:
            with suppress(StoreDown):
                self._tidy([photo for photo in staging.result()[0] if isinstance(photo, int)])

    def _stage(self, taken: Sequence[Taken], request: object) -> Filed:
        files, digest = _files(taken, request)
        with self.database.write() as connection:
            return [photos.stage(connection, self.station, file) if file else None for file in files], digest

    def _tidy(self, ids: Sequence[int]) -> None:
        """A repeated or refused request leaves its photos without a record."""
        with self.database.read() as connection:
            left = photos.any_staged(connection, ids)
        if left:
            with self.database.write() as connection:
                photos.unstage(connection, self.station, ids)
