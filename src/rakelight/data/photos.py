"""Finding the photos that a user names."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from rakelight.core.errors import DataError
from rakelight.core.images import SUFFIXES
from rakelight.data.tables import TABLE_SUFFIXES, read_table

PathLike: TypeAlias = str | os.PathLike[str]
Photos: TypeAlias = PathLike | Iterable[PathLike]

_OTHER_PICTURES = frozenset({".avif", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jxl", ".dng", ".raw"})
"""Listed too, so that each gets a result or an error instead of being passed over."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_picture(name: str) -> bool:
    return Path(name).suffix.lower() in SUFFIXES | _OTHER_PICTURES


def photos_in(folder: Path) -> list[Path]:
    """Every picture in a folder and its subfolders, by name."""
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            found += photos_in(path)
        elif is_picture(entry.name):
            found.append(path)
    return found


def list_photos(sources: Photos) -> list[Path]:
    """Expand files, folders and tables with an `image` column, keeping their order."""
    found = []
    for path in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if path.is_dir():
            inside = photos_in(path)
            if not inside:
                raise DataError(f"{path}: no photos in this folder")
            found += inside
        elif path.suffix.lower() in TABLE_SUFFIXES:
            table = read_table(path)
            found += [table.file(row, "image") for row in table.rows]
        else:
            found.append(path)
    return found
