"""Writing tables of photos that `read_dataset` reads back."""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rakelight.core.errors import DataError
from rakelight.core.spreadsheet import safe_cell
from rakelight.data.dataset import Sample


def refuse_filled(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} is not empty. Give a new folder.")


def _cell(value: Any, folder: Path) -> Any:
    if not isinstance(value, Path):
        return safe_cell(value)
    try:
        relative = Path(os.path.relpath(value.resolve(), folder)).as_posix()
    except ValueError:  # on another Windows drive
        return str(value.resolve())
    return relative if safe_cell(relative) == relative else f"./{relative}"


def filled_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(row.get(name) is not None for row in rows)]


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV of the columns that hold anything, with paths relative to itself."""
    columns = filled_columns(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = path.parent.resolve()
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(safe_cell, columns))
        writer.writerows([_cell(row.get(column), folder) for column in columns] for row in rows)


def write_table(path: Path, samples: Iterable[Sample]) -> None:
    write_rows(path, [vars(sample) for sample in samples])
