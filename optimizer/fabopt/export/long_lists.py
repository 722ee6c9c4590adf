"""Fills a finished workbook's long lists, many times faster than XlsxWriter does cell by cell."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

Value = str | float | None
ColumnsOf = Callable[[slice], Sequence[Sequence[Value]]]
"""Gives some rows of a table, column by column."""

_CHUNK_ROWS = 10_000
# A workbook spells these as _xHHHH_, and so also the underscore of text that looks like one.
_SPELLED_OUT = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class LongList(NamedTuple):
    """Some rows of a table, such as those that one sheet holds."""

    columns_of: ColumnsOf
    rows: range
    height_of: Callable[[Sequence[Value]], int] | None = None
    """Gives a row's height in points, from its cells."""


def joined(parts: Sequence[LongList]) -> ColumnsOf:
    """The rows of one part after those of the other."""

    def columns_of(wanted: slice) -> Sequence[Sequence[Value]]:
        pieces, before = [], 0
        for part in parts:
            if rows := part.rows[max(wanted.start - before, 0) : max(wanted.stop - before, 0)]:
                pieces.append(part.columns_of(slice(rows.start, rows.stop)))
            before += len(part.rows)
        return [list(chain(*column)) for column in zip(*pieces, strict=True)]

    return columns_of


def fill_lists(frame: Path, lists: Mapping[int, LongList], target: Path) -> None:
    """Copies a workbook, with rows for the sheets of these numbers, counted from 1.

    Such a sheet has its header, and in place of its last row blank cells that set the styles.
    """
    parts = {f"xl/worksheets/sheet{number}.xml": rows for number, rows in lists.items()}
    scratch = frame.with_name("sheet.xml")
    with ZipFile(frame) as source, ZipFile(target, "w", ZIP_DEFLATED, compresslevel=3) as copy:
        for name in source.namelist():
            if name not in parts:
                copy.writestr(name, source.read(name))
        for name, rows in parts.items():
            # From a file, whose size tells whether the archive needs its 64-bit form.
            with scratch.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(_filled(source.read(name).decode(), rows))
            copy.write(scratch, name)


def _filled(sheet: str, long_list: LongList) -> Iterator[str]:
    start = sheet.rindex("<row ")
    end = sheet.index("</sheetData>")
    styles = re.findall(r'<c r="\w+" s="(\d+)"', sheet[start:end])
    yield sheet[:start]
    for done in range(0, len(long_list.rows), _CHUNK_ROWS):
        rows = long_list.rows[done : done + _CHUNK_ROWS]
        columns = long_list.columns_of(slice(rows.start, rows.stop))
        cells, heights = map(_cells, styles, columns), [""] * len(rows)
        if height_of := long_list.height_of:
            points = map(height_of, zip(*columns, strict=True))
            heights = [f' ht="{each}" customHeight="1"' for each in points]
        starts = [f'<row r="{number}"{height}>' for number, height in enumerate(heights, done + 2)]
        yield "".join(chain.from_iterable(zip(starts, *cells, ["</row>"] * len(rows), strict=True)))
    yield sheet[end:]


def _cells(style: str, values: Sequence[Value]) -> Iterator[str]:
    """Most columns have few values, and each is spelled once."""
    spelled = {value: _cell(style, value) for value in set(values)}
    return map(spelled.__getitem__, values)


def _cell(style: str, value: Value) -> str:
    if value is None:
        return "<c/>"
    if not isinstance(value, str):
        return f'<c s="{style}"><v>{value:.15g}</v></c>'
    if not value.isprintable() or "_x" in value:
        value = _SPELLED_OUT.sub(lambda char: f"_x{ord(char[0]):04X}_", value)
    return f'<c s="{style}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
