"""CSV and xlsx tables as people save them: any separator, a title above the header, decimal commas."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from rakelight.core.errors import DataError

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm"})
MAX_TABLE_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """A cell's text; empty where the column is missing."""
        return self.cells.get(column, "")


@dataclass(frozen=True)
class Table:
    """Rows under a header whose names are in lower case, with underscores for spaces."""

    path: Path
    columns: list[str]
    rows: list[Row]
    separator: str | None

    def has(self, column: str) -> bool:
        """Whether the column exists and holds anything. A column that is used must stand only once."""
        if self.columns.count(column) > 1:
            raise DataError(f"{self.path}: two columns are named '{column}'. Rename one.")
        return any(row[column] for row in self.rows)

    def error(self, row: Row, cause: str) -> DataError:
        return DataError(f"{self.path}, line {row.line}: {cause}")

    def file(self, row: Row, column: str) -> Path:
        """The file that a cell names, relative to the table. Windows separators work everywhere."""
        if not row[column]:
            raise self.error(row, f"the '{column}' cell is empty")
        return self.path.parent / row[column].replace("\\", "/")

    def numbers(self, column: str) -> list[float | None]:
        """A column as numbers, None for empty cells. `1,234` counts as a decimal only where that is sure."""
        texts = [unicodedata.normalize("NFKC", row[column]).replace("−", "-") for row in self.rows]
        decimal_comma = any("," in text and not _THOUSANDS.fullmatch(text) for text in texts)
        commas_are_decimal = (decimal_comma or self.separator == ";") and not any("." in t for t in texts)
        for row, text in zip(self.rows, texts, strict=True):
            if text and not (_NUMBER.fullmatch(text) and math.isfinite(float(text.replace(",", ".")))):
                raise self.error(row, f"'{row[column]}' under '{column}' is not a plain number, like 1.25")
            if _THOUSANDS.fullmatch(text) and not commas_are_decimal:
                raise self.error(
                    row,
                    f"'{text}' under '{column}' could be {text.replace(',', '.')} or "
                    f"{text.replace(',', '')}. Write the column with decimal points.",
                )
        return [float(text.replace(",", ".")) if text else None for text in texts]


def read_table(path: Path, key: str = "image") -> Table:
    """Read the table whose header has the column `key`."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path}: over the limit of {MAX_TABLE_BYTES // 10**6} MB for a table")
        readings = _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited(path)
        tables = [
            table for separator, lines in readings if (table := _under_header(path, lines, key, separator))
        ]
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    except csv.Error as error:
        raise DataError(f"{path}: not a readable table ({error})") from None
    if not tables:
        raise DataError(f"{path}: no header row with a column named '{key}'")
    if len(tables) > 1 and tables[0].separator is None:
        raise DataError(f"{path}: several sheets have a column named '{key}'. Keep one of them.")
    table = max(tables, key=lambda table: len(table.columns))
    if not table.has(key):
        raise DataError(f"{path}: no rows under the header")
    for row in table.rows:
        if row[""] and table.separator:
            raise table.error(
                row,
                f"more cells than the header has. Put quotes round a cell with a '{table.separator}' in it.",
            )
    return table


def _delimited(path: Path) -> Iterator[tuple[str | None, Iterable[_Line]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from None
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        yield separator, ((reader.line_num, cells) for cells in reader)


def _sheets(path: Path) -> Iterator[tuple[str | None, Iterable[_Line]]]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TABLE_BYTES:
                raise DataError(f"{path}: unpacks to over the limit of {MAX_TABLE_BYTES // 10**6} MB")
        workbook = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError, SyntaxError):
        raise DataError(f"{path}: not a readable xlsx workbook") from None
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()
        rows = enumerate(sheet.iter_rows(values_only=True), 1)
        yield None, ((line, ["" if cell is None else str(cell) for cell in cells]) for line, cells in rows)


def _names(cells: Sequence[str]) -> list[str]:
    return ["_".join(unicodedata.normalize("NFKC", cell).casefold().split()) for cell in cells]


def _under_header(path: Path, lines: Iterable[_Line], key: str, separator: str | None) -> Table | None:
    columns: list[str] = []
    rows = []
    for line, cells in lines:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in cells]
        if not any(cells):
            continue
        if not columns:
            if key in _names(cells):
                columns = _names(cells)
            elif line > _ROWS_ABOVE_HEADER:
                return None
        elif _names(cells) != columns:
            named = dict(zip(columns, cells, strict=False))
            rows.append(Row(line, named | {"": "".join(cells[len(columns) :])}))
    return Table(path, columns, rows, separator) if columns else None
