"""Worksheets that are written top to bottom, in which text is always text."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from fabopt.export.long_lists import LongList, fill_lists, joined

MAX_ROWS = 1_048_576
MOST_PAGE_CHARACTERS = 210
"""So many fit across a page at two thirds of their size."""
LINE_POINTS = 15
INK = "#1F3A5F"
USD, WHOLE, TENTHS, SHARE = "$#,##0.00", "#,##0", "#,##0.0", "0.0%"


class Formula(NamedTuple):
    """With its value, for viewers that do not recompute."""

    text: str
    value: float


Cell = str | float | Formula | None


class Column(NamedTuple):
    """The heading and look of a worksheet's column."""

    title: str
    width: float
    numbers: str | None = None
    """The format of a column of numbers."""
    wraps: bool = False
    """Text that is wider takes more lines, so that the printed page need not shrink for it."""


def _height_of(columns: Sequence[Column]) -> Callable[[Sequence[Cell]], int] | None:
    """Gives a row's height, if any column wraps: LibreOffice does not always fit it by itself."""
    widths = {index: int(column.width) for index, column in enumerate(columns) if column.wraps}
    return partial(_row_points, widths) if widths else None


def _row_points(widths: dict[int, int], cells: Sequence[Cell]) -> int:
    return LINE_POINTS * max(_lines(str(cells[index]), width) for index, width in widths.items())


@lru_cache(1024)
def _lines(text: str, width: int) -> int:
    """The indent takes one character."""
    return len(textwrap.wrap(text, width - 1)) or 1


class Book:
    """A workbook in the making, with a folder for its drafts."""

    def __init__(self, scratch: Path) -> None:
        self._frame = scratch / "frame.xlsx"
        self.workbook = Workbook(self._frame, {"in_memory": True})
        self._styles: dict[tuple[tuple[str, object], ...], Any] = {}
        self._lists: dict[int, LongList] = {}

    def style(self, **properties: object) -> Any:
        key = tuple(sorted(properties.items()))
        if key not in self._styles:
            self._styles[key] = self.workbook.add_format(properties)
        return self._styles[key]

    def long_table(self, name: str, columns: list[Column], parts: Sequence[LongList]) -> None:
        """The parts' rows, read on saving, on as many sheets as it takes: `name`, `name 2`, ..."""
        cells, count = joined(parts), sum(len(part.rows) for part in parts)
        for number, start in enumerate(range(0, count, MAX_ROWS - 1), 1):
            sheet = Sheet(self, name if number == 1 else f"{name} {number}", columns)
            sheet.table(columns, [])
            sheet.print_legibly(columns)
            last = min(count - start, MAX_ROWS - 1)
            for column, style in enumerate(sheet.styles(columns)):
                sheet.cells.write_blank(last, column, None, style)
            sheet.cells.autofilter(0, 0, last, len(columns) - 1)
            self._lists[len(self.workbook.worksheets())] = LongList(
                cells, range(start, start + last), _height_of(columns)
            )

    def save(self, path: Path) -> None:
        try:
            self.workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        fill_lists(self._frame, self._lists, path)


class Sheet:
    """`row` is the number of rows written so far."""

    def __init__(self, book: Book, name: str, columns: Sequence[Column]) -> None:
        self.book = book
        self.cells = book.workbook.add_worksheet(name)
        self.row = 0
        for index, column in enumerate(columns):
            self.cells.set_column(index, index, column.width)
        self.cells.set_landscape()
        self.cells.set_margins(0.4, 0.4, 0.5, 0.7)
        self.cells.fit_to_pages(1, 0)
        self.cells.set_footer("&L&A&RPage &P of &N")

    def print_legibly(self, columns: Sequence[Column]) -> None:
        """A wide row goes on over the next pages, each of which repeats its first cell."""
        pages = math.ceil(sum(column.width for column in columns) / MOST_PAGE_CHARACTERS)
        self.cells.fit_to_pages(pages, 0)
        self.cells.repeat_columns(0)
        self.cells.print_across()

    def add(self, cells: Sequence[Cell], styles: Sequence[Any]) -> None:
        sheet, row = self.cells, self.row
        for column, (cell, style) in enumerate(zip(cells, styles, strict=False)):
            if isinstance(cell, str):
                if cell.startswith("<r>") and cell.endswith("</r>"):
                    # XlsxWriter would pass such text on as markup, unless it comes in pieces.
                    sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:], style)
                else:
                    sheet.write_string(row, column, cell, style)
            elif isinstance(cell, Formula):
                sheet.write_formula(row, column, cell.text, style, cell.value)
            elif cell is not None:
                sheet.write_number(row, column, cell, style)
        self.row += 1

    def heading(self, text: str, size: int = 13) -> None:
        """After an empty row, unless it opens the sheet."""
        if self.row > 0:
            self.row += 1
        self.cells.set_row(self.row, 1.6 * size)
        self.add([text], [self.book.style(bold=True, font_size=size, font_color=INK)])

    def table(self, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
        """A header that opens the sheet stays in view, and is printed on every page."""
        if self.row == 0:
            self.cells.freeze_panes(1, 0)
            self.cells.repeat_rows(0)
        header = self.styles(columns, bold=True, font_color="white", bg_color=INK)
        styles, height_of = self.styles(columns), _height_of(columns)
        titles: Sequence[Cell] = [column.title for column in columns]
        for cells in (titles, *rows):
            if height_of:
                self.cells.set_row(self.row, height_of(cells))
            self.add(cells, header if cells is titles else styles)

    def total(self, columns: Sequence[Column], cells: Sequence[Cell]) -> None:
        filled = ["" if cell is None else cell for cell in cells]
        self.add(filled, self.styles(columns, bold=True, top=1))

    def styles(self, columns: Sequence[Column], **extra: object) -> list[Any]:
        if any(column.wraps for column in columns):
            extra["valign"] = "top"
        return [
            self.book.style(num_format=c.numbers, align="right", text_wrap=c.wraps, **extra)
            if c.numbers
            else self.book.style(align="left", indent=1, text_wrap=c.wraps, **extra)
            for c in columns
        ]
