"""A vendor's quote, in CSV or xlsx, as prices to lay over the catalog."""

import re
from pathlib import Path
from typing import Any

from fabopt.catalog.catalog import builtin_catalog
from fabopt.catalog.lookup import name_key
from fabopt.errors import InputError
from fabopt.files import StrPath
from fabopt.inputs import content_digest
from fabopt.instance.overlay import CatalogOverlay, Quote, QuoteLine
from fabopt.instance.validation import MAX_PROBLEMS, refusal
from fabopt.readers.quotes.foreign_currency import refuse_other_currency
from fabopt.readers.quotes.line_totals import holds_line_totals, quantity_of
from fabopt.readers.quotes.matching import (
    MAPPING_COLUMN,
    PART_COLUMNS,
    Matcher,
    Price,
    is_service,
    labels_of,
    words_of,
)
from fabopt.readers.quotes.price_columns import (
    DISCOUNT_COLUMNS,
    LIST_COLUMNS,
    NET_COLUMNS,
    PRICE_COLUMNS,
)
from fabopt.readers.tables.grids import read_grids
from fabopt.readers.tables.numbers import parse_number
from fabopt.readers.tables.table import Row, Table, table_in
from fabopt.wording import shortened

_TOTAL = re.compile(r"(grand|sub|quote)?total(usd)?")


def read_price_list(path: StrPath, own_parts: CatalogOverlay | None = None) -> CatalogOverlay:
    """The unit prices in a quote, and in `quotes` what each priced line was taken for."""
    table, column = _dollar_table(path)
    own_parts = own_parts or CatalogOverlay()
    matcher = Matcher(own_parts)
    matched: list[tuple[Row, Price]] = []
    services: list[QuoteLine] = []
    unmatched: list[QuoteLine] = []
    for row in table:
        if name_key(row.text(MAPPING_COLUMN)) == "ignore":
            continue
        if price := matcher.price_of(row):
            matched.append((row, price))
        elif row.text(column) and not any(
            _TOTAL.fullmatch(name_key(row.text(c))) for c in row.cells
        ):
            if is_service(row):
                services.append(_line(row, ""))
            else:
                has_hint = len(unmatched) < MAX_PROBLEMS
                unmatched.append(_line(row, matcher.nearest(labels_of(row)) if has_hint else ""))
    if not matched:
        raise _nothing_matched(path, unmatched)
    usual_usd = {row.line: _usual_usd(price, own_parts) for row, price in matched}
    is_total = holds_line_totals(table, column, usual_usd)
    quoted: dict[Price, tuple[float, int]] = {}
    for row, price in matched:
        _record(quoted, row, price, _unit_price(row, column, is_total))
    sections: dict[str, Any] = {}
    for price, (usd, _) in quoted.items():
        patch = sections.setdefault(price.section, {}).setdefault(price.name, {})
        if price.length_m:
            is_branded = price.field == "branded_usd"
            offer = {"length_m": price.length_m, "price_usd": usd, "branded_only": is_branded}
            patch.setdefault("length_prices", []).append(offer)
        else:
            patch[price.field] = usd
    quote = Quote(
        file=Path(path).name,
        digest=content_digest(Path(path)) if Path(path).is_file() else "",
        matched=tuple(_line(row, str(price)) for row, price in matched),
        services=tuple(services),
        unmatched=tuple(unmatched),
    )
    return CatalogOverlay(**sections, quotes=(quote,))


def _line(row: Row, part: str) -> QuoteLine:
    label = " / ".join(labels_of(row) or words_of(row))
    return QuoteLine(line=row.line, label=shortened(label, 200), part=part)


def _dollar_table(path: StrPath) -> tuple[Table, str]:
    """The quote, and its column of prices."""
    grids = read_grids(path)
    parts = (*PART_COLUMNS, MAPPING_COLUMN)
    try:
        table = table_in(path, grids, [parts, ("unit_price", *PRICE_COLUMNS)])
    except InputError:
        refuse_other_currency(path, grids)  # A header such as Price (EUR) is the likelier fault.
        raise
    column = next(name for name in PRICE_COLUMNS if name in table.headers)
    refuse_other_currency(path, grids, table, column, parts)
    return table, column


def _usual_usd(price: Price, own_parts: CatalogOverlay) -> float | None:
    """What the part costs without the quote."""
    builtin = getattr(builtin_catalog(), price.section).get(price.name)
    own = getattr(own_parts, price.section).get(price.name, {})
    usd = own.get("price_usd", getattr(builtin, "price_usd", None))
    if not isinstance(usd, int | float):
        return None
    return float(usd + getattr(builtin, "usd_per_m", 0) * price.length_m)


def _unit_price(row: Row, column: str, is_total: bool) -> float:
    usd = row.number(column)
    if usd is None or usd < 0:
        raise row.error("needs a price of 0 or more; give one or remove the row", column)
    quantity = quantity_of(row) if is_total else 1
    if quantity is None:
        raise row.error("is the total of a line that has no quantity; give it under Qty", column)
    share_paid = 1 if column in NET_COLUMNS else 1 - _discount(row, column)
    return round(usd * share_paid / quantity, 6)


def _discount(row: Row, price_column: str) -> float:
    """The share off a list price."""
    column = next((name for name in DISCOUNT_COLUMNS if row.text(name)), "")
    text = row.text(column)
    has_list_price = any(name in row.cells for name in LIST_COLUMNS)
    if not re.search("[1-9]", text) or (has_list_price and price_column not in LIST_COLUMNS):
        return 0
    if not has_list_price:
        raise row.error(
            "it is unclear whether the price includes this discount; "
            "call its column 'List price' or 'Net price'",
            column,
        )
    try:
        value = parse_number(text.removesuffix("%"))
    except ValueError as error:
        raise row.error(str(error), column) from None
    # A workbook holds 15% as 0.15.
    is_share = not isinstance(row.cells[column], str) and value < 1
    if not (is_share or "%" in text or ("%" in column and value >= 1)) or not 0 <= value < 100:
        raise row.error("write the discount as a percentage below 100, as in 15%", column)
    return value if is_share else value / 100


def _record(quoted: dict[Price, tuple[float, int]], row: Row, price: Price, usd: float) -> None:
    earlier_usd, line = quoted.setdefault(price, (usd, row.line))
    if earlier_usd != usd:
        raise row.error(
            f"{price} costs {usd:,.2f}, but {earlier_usd:,.2f} on line {line}; keep one"
        )


def _nothing_matched(path: StrPath, lines: list[QuoteLine]) -> InputError:
    problems = [f"{path}: prices no part of the catalog; `fabopt catalog` lists them"]
    for line in lines:
        hint = f"; did you mean {line.part!r}?" if line.part else ""
        problems.append(f"{path}: line {line.line}: {line.label!r} matches no part{hint}")
    fix = f"\nadd a column {MAPPING_COLUMN} that gives such a row its name" if lines else ""
    return InputError(f"{refusal(problems)}{fix}")
