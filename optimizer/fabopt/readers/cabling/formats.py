"""Tells the format of a file of cables from its content, and reads it."""

from pathlib import Path

from fabopt.errors import InputError
from fabopt.files import StrPath, read_text
from fabopt.garbage import not_collecting
from fabopt.readers.cabling import ibnetdiscover, ptm
from fabopt.readers.cabling.cables import MAX_CABLING_BYTES, Cabling
from fabopt.readers.cabling.link_table import has_link_header, read_link_table

_TABLE_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_TITLE_CHARACTERS = 2**16


def read_cabling(path: StrPath) -> Cabling:
    cabling = cabling_in(path)
    if cabling is None:
        raise InputError(
            f"{path}: not a list of cables; give the output of ibnetdiscover, a PTM graph, "
            "or a table with the columns a_device and b_device"
        )
    return cabling


@not_collecting()
def cabling_in(path: StrPath) -> Cabling | None:
    """None if the file is of another kind."""
    suffix = Path(path).suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        return read_link_table(path)
    # Text that was pasted from a page or a mail may have spaces that do not break.
    text = read_text(path, MAX_CABLING_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if text[:_TITLE_CHARACTERS].lstrip().startswith("{"):
        return None
    if suffix in _TABLE_SUFFIXES and has_link_header(text[:_TITLE_CHARACTERS]):
        return read_link_table(path)
    if ibnetdiscover.SIGNATURE.search(text):
        return ibnetdiscover.parse_ibnetdiscover(path, text)
    if ptm.SIGNATURE.search(text):
        return ptm.parse_ptm(path, text)
    if suffix in _TABLE_SUFFIXES or has_link_header(text[:_TITLE_CHARACTERS]):
        return read_link_table(path)
    return None
