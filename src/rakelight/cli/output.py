"""Rows of results on stdout."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rakelight.core.spreadsheet import safe_cell


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print the rows.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model's folder.")]
PhotosArgument = Annotated[
    list[Path], typer.Argument(metavar="PHOTOS...", help="Files, folders, or tables with an 'image' column.")
]

_COLOURS = {"pass": "green", "review": "yellow", "fail": "red", "error": "magenta"}
_ROWS_TO_ALIGN = 50


def print_rows(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], style: Format) -> None:
    """Print rows as they come. `jsonl` prints every key; the others print `columns`."""
    if style is Format.jsonl:
        for row in rows:
            print(json.dumps(row, ensure_ascii=False), flush=True)
    elif style is Format.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(safe_cell, columns))
        writer.writerows([safe_cell(row.get(column)) for column in columns] for row in rows)
    else:
        _print_table(rows, columns)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple):
        return " to ".join(map(_shown, value))
    return "".join(c if c.isprintable() else " " for c in ("" if value is None else str(value)))


def _print_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Columns take their width from the first rows, so that a long run needs no memory."""
    from itertools import chain, islice

    lines = chain([list(columns)], ([_shown(row.get(column)) for column in columns] for row in rows))
    first = list(islice(lines, _ROWS_TO_ALIGN))
    widths = [max(map(len, cells)) for cells in zip(*first, strict=True)]
    for cells in chain(first, lines):
        padded = (
            typer.style(cell.ljust(width), fg=_COLOURS[cell]) if cell in _COLOURS else cell.ljust(width)
            for cell, width in zip(cells, widths, strict=True)
        )
        typer.echo("  ".join(padded).rstrip())
