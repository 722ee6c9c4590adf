"""The cells of a CSV or xlsx file, before it is known which row is the header."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fabopt.errors import InputError
from fabopt.files import StrPath, read_bytes, read_text

MAX_TABLE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 500_000
MAX_COLUMNS = 1_000
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[`~\w \t]*(?=\r?$)", re.MULTILINE)

Cell = str | float
"""A workbook's numbers stay numbers, since no decimal mark can then be misread."""
Line = tuple[int, list[Cell]]


@dataclass(frozen=True)
class Grid:
    """One way to read a file: a sheet of a workbook, or text split at one delimiter."""

    lines: list[Line]
    """The rows that are not empty, with their line numbers."""
    delimiter: str = ""
    sheet: str = ""
    fault: str = ""
    """Why the text could not be split to its end."""
    number_formats: dict[tuple[int, int], str] = field(default_factory=dict)
    """Of a sheet's numbers, by line and by column from 0."""


def read_grids(path: StrPath, max_rows: int = MAX_ROWS) -> list[Grid]:
    """Every visible sheet of a workbook, or a text under each delimiter that it contains."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _sheets(path, max_rows)
    if suffix in (".xls", ".ods", ".numbers", ".pdf"):
        raise InputError(f"{path}: cannot read {suffix} files; save the table as .xlsx or .csv")
    # A table that is pasted from a chat or a wiki brings its Markdown fence along.
    text = _FENCE.sub("", read_text(path, MAX_TABLE_BYTES))
    return [_split(path, text, mark, max_rows) for mark in ";\t|," if mark in text or mark == ","]


def _split(path: StrPath, text: str, delimiter: str, max_rows: int) -> Grid:
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    lines: list[Line] = []
    start, stripped = 1, cache(str.strip)  # Equal cells then share their memory.
    try:
        for cells in reader:
            _keep(path, lines, start, list(map(stripped, cells)), max_rows)
            start = reader.line_num + 1
    except csv.Error as error:
        return Grid(lines, delimiter, fault=f"line {start}: {error}; check its quotation marks")
    return Grid(lines, delimiter)


def workbook_bytes(path: StrPath) -> io.BytesIO:
    return io.BytesIO(read_bytes(path, MAX_TABLE_BYTES))


def _sheets(path: StrPath, max_rows: int) -> list[Grid]:
    import openpyxl

    content = workbook_bytes(path)
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path}: unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            grids = []
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers state a size that cuts rows off.
                    grids.append(_sheet_grid(path, sheet.title, sheet.iter_rows(), max_rows))
            return grids
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(f"{path}: not a readable workbook ({error}); save it as .xlsx") from None


def _sheet_grid(path: StrPath, title: str, rows: Iterable[Sequence[Any]], max_rows: int) -> Grid:
    grid = Grid([], sheet=title)
    for number, cells in enumerate(rows, start=1):
        _keep(path, grid.lines, number, [_cell(cell.value) for cell in cells], max_rows)
        for index, cell in enumerate(cells):
            if isinstance(cell.value, int | float) and cell.number_format != "General":
                grid.number_formats[number, index] = cell.number_format
    return grid


def _keep(path: StrPath, lines: list[Line], number: int, cells: list[Cell], max_rows: int) -> None:
    if cells.count("") == len(cells):
        return
    is_too_wide = len(cells) > MAX_COLUMNS and set(cells[MAX_COLUMNS:]) != {""}
    if len(lines) > max_rows or is_too_wide:
        raise InputError(f"{path}: over the limit of {max_rows:,} rows or {MAX_COLUMNS:,} columns")
    del cells[MAX_COLUMNS:]
    lines.append((number, cells))


def _cell(value: object) -> Cell:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value
    return "" if value is None else str(value).strip()
