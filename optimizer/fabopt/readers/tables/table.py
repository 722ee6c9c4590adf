"""The one reader of users' tables, in CSV or xlsx."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property

from fabopt.errors import InputError
from fabopt.files import StrPath
from fabopt.readers.tables.grids import Cell, Grid, Line, read_grids
from fabopt.readers.tables.numbers import DecimalMark, marks_in, parse_number, readings

Required = Sequence[str | tuple[str, ...]]
"""Column names; a tuple asks for any one of its names."""

MAX_TITLE_ROWS = 50
_FLAGS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)
_USUAL_MARK: dict[str, DecimalMark] = {",": ".", ";": ","}


def column_name(header: str) -> str:
    """A header as rows are keyed: `Unit Price (USD)` is `unit_price_usd`."""
    return re.sub(r"[\s_\-():*#]+", "_", header.casefold()).strip("_")


@dataclass(slots=True)
class Row:
    """A row of a table. A blank cell and an absent column read alike."""

    line: int
    cells: Mapping[str, Cell]
    table: "Table" = field(repr=False, compare=False)

    def text(self, column: str) -> str:
        return str(self.cells.get(column, ""))

    def number(self, column: str, *, whole: bool = False) -> float | None:
        cell = self.cells.get(column, "")
        if cell == "":
            return None
        try:
            mark = self.table.decimal_mark(column) if isinstance(cell, str) else "."
            return parse_number(str(cell), mark, whole=whole)
        except ValueError as error:
            raise self.error(str(error), column) from None

    def integer(self, column: str) -> int | None:
        value = self.number(column, whole=True)
        return None if value is None else int(value)

    def flag(self, column: str) -> bool | None:
        text = self.text(column)
        if text and text.casefold() not in _FLAGS:
            raise self.error(f"{text!r} is neither true nor false", column)
        return _FLAGS.get(text.casefold())

    def value(self, column: str) -> str | int | float | None:
        """A cell of unknown type: a number if it looks like one, else its text."""
        text = self.text(column)
        number = self.number(column) if readings(text) else None
        if number is None:
            return text or None
        return int(number) if number.is_integer() else number

    def error(self, problem: str, column: str | None = None) -> InputError:
        """An error to raise, which names the file, the line and the column."""
        return self.table.error(self.line, problem, column)


@dataclass
class Table:
    """The rows below a header. Iterating over it gives the rows."""

    path: StrPath
    headers: dict[str, str]
    """Each column's name, and its header as typed, in the file's order."""
    delimiter: str
    sheet: str
    header: Line
    lines: list[Line] = field(default_factory=list)
    """Those below the header, each with a cell for every column."""
    _marks: dict[str, DecimalMark | None] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def rows(self) -> list[Row]:
        places = self._places.items()
        return [
            Row(number, {name: cells[place] for name, place in places}, self)
            for number, cells in self.lines
        ]

    def column_texts(self, column: str) -> list[str]:
        """What `Row.text` gives for each row, without the cost of making the rows."""
        if (place := self._places.get(column)) is None:
            return [""] * len(self.lines)
        return [str(cells[place]) for _, cells in self.lines]

    def error(self, line: int, problem: str, column: str | None = None) -> InputError:
        where = f", column {self.headers.get(column, column)}" if column else ""
        return InputError(f"{self.path}: line {line}{where}: {problem}")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(_names(self.header)) if name}

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.headers)

    def decimal_mark(self, column: str) -> DecimalMark | None:
        """The column's decimal mark, if its other numbers, or those of the table, prove it."""
        if column not in self._marks:
            texts = list(self._texts(column))
            marks = marks_in(texts)
            if not marks and self.delimiter == "," and not any("," in text for text in texts):
                marks = {"."}
            elif not marks and self._table_marks == {_USUAL_MARK.get(self.delimiter, ".")}:
                marks = self._table_marks
            self._marks[column] = next(iter(marks)) if len(marks) == 1 else None
        return self._marks[column]

    @cached_property
    def _table_marks(self) -> set[DecimalMark]:
        return marks_in({text for column in self.headers for text in self._texts(column)})

    def _texts(self, column: str) -> Iterator[str]:
        return (cell for row in self.rows if isinstance(cell := row.cells[column], str))


def read_table(path: StrPath, required_columns: Required = ()) -> Table:
    """Read a table whose header has the required columns, skipping titles and empty rows."""
    return table_in(path, read_grids(path), required_columns)


def table_in(path: StrPath, grids: list[Grid], required_columns: Required) -> Table:
    """As `read_table`, from the grids of a file that has been read."""
    wanted = [(names,) if isinstance(names, str) else names for names in required_columns]
    found = [(grid, at) for grid in grids if (at := _header_index(grid, wanted)) is not None]
    if not found:
        raise InputError(f"{path}: {_why_no_header(grids, wanted)}")
    if len(found) > 1 and wanted and found[0][0].sheet:
        sheets = ", ".join(repr(grid.sheet) for grid, _ in found)
        raise InputError(f"{path}: the sheets {sheets} each hold such a table; hide all but one")
    grid, at = found[0] if found[0][0].sheet else max(found, key=lambda pair: _fit(*pair))
    if grid.fault:
        raise InputError(f"{path}: {grid.fault}")
    return _table(path, grid, at)


def _names(line: Line) -> list[str]:
    return [column_name(str(cell)) for cell in line[1]]


def _missing(line: Line, wanted: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    names = set(_names(line))
    return [choices for choices in wanted if names.isdisjoint(choices)]


def _header_index(grid: Grid, wanted: list[tuple[str, ...]]) -> int | None:
    top = grid.lines[:MAX_TITLE_ROWS]
    if wanted:
        return next((at for at, line in enumerate(top) if not _missing(line, wanted)), None)
    # With no names to look for, the header is the first row as wide as any, and has no number.
    widths = [sum(cell != "" for cell in cells) for _, cells in top]
    for at, (_, cells) in enumerate(top):
        if any(readings(str(cell)) for cell in cells):
            return max(range(at), key=widths.__getitem__, default=None)
    return widths.index(max(widths)) if top else None


def _fit(grid: Grid, at: int) -> tuple[bool, int, int]:
    """How well a delimiter splits the text: into several columns, as many in each row."""
    width = len(grid.lines[at][1])
    return width > 1, sum(len(cells) == width for _, cells in grid.lines[at:]), width


def _why_no_header(grids: list[Grid], wanted: list[tuple[str, ...]]) -> str:
    lines = [line for grid in grids for line in grid.lines[:MAX_TITLE_ROWS]]
    if not lines:
        return next((grid.fault for grid in grids if grid.fault), "the table is empty")
    if not wanted:
        return "the table has no header; name its columns in the first row"
    best = min(lines, key=lambda line: (len(_missing(line, wanted)), -len(line[1])))
    spare = [name for name in _names(best) if not any(name in choices for choices in wanted)]
    missing = []
    for choices in _missing(best, wanted):
        near = get_close_matches(choices[0], spare, n=1)
        missing.append(choices[0] + (f" (is it {near[0]}?)" if near else ""))
    return f"line {best[0]}: the header lacks the columns {', '.join(missing)}; add or rename them"


def _table(path: StrPath, grid: Grid, at: int) -> Table:
    header_line, header = grid.lines[at]
    names = _names(grid.lines[at])
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{path}: line {header_line}: two columns are called {name}; keep one")
    headers = {name: str(cell) for name, cell in zip(names, header, strict=True) if name}
    table = Table(path, headers, grid.delimiter, grid.sheet, grid.lines[at])
    for line in grid.lines[at + 1 :]:
        number, cells = line
        if cells == header:  # Tables that were pasted together repeat it.
            continue
        lacking = len(names) - len(cells)
        if lacking < 0 and grid.delimiter and any(cells[len(names) :]):
            raise InputError(
                f"{path}: line {number}: {len(cells)} cells under {len(names)} headers; "
                f"put quotation marks around a cell that holds {grid.delimiter!r}"
            )
        table.lines.append((number, cells + [""] * lacking) if lacking > 0 else line)
    if not table.lines:
        raise InputError(f"{path}: line {header_line}: no rows below the header")
    return table
