"""Cold spares: a share of one network's hardware by value, spent on whole units."""

import math
from collections.abc import Sequence

from fabopt.fabric.costing.items import BillLine, Item

SPARE = "spare "
"""Starts the name of a spare, before that of its part."""


def spare_lines(hardware: Sequence[BillLine], share: float) -> list[BillLine]:
    """Each part gets its share, rounded down, and then one more while the money lasts.

    Parts that would have no spare come first. What buys no further unit is a reserve.
    """
    if not (hardware and share):
        return []
    usd = round(share * sum(line.item.unit_usd * line.quantity for line in hardware), 2)
    due = {line.item: round(share * line.quantity, 9) for line in hardware}
    units = {item: math.floor(count) for item, count in due.items()}
    usd -= sum(item.unit_usd * count for item, count in units.items())
    for item in sorted(due, key=lambda item: (units[item] > 0, units[item] - due[item])):
        if units[item] < due[item] and item.unit_usd <= usd:
            units[item] += 1
            usd -= item.unit_usd
    lines = [BillLine(_as_spare(item), count) for item, count in units.items()]
    return [*lines, reserve_line(hardware, share, round(usd, 2))]


def reserve_line(lines: Sequence[BillLine], share: float, usd: float) -> BillLine:
    """For the network of these lines."""
    part = max((line.item for line in lines), key=lambda item: item.has_builtin_price)
    name = f"cold spares, rest of {share:.1%} of hardware"
    words = "Set aside for spares, and too little for the next unit that is due"
    item = Item(part.network, name, "other", usd, kind="reserve", description=words)
    return BillLine(item.as_share_of(part), 1)


def _as_spare(item: Item) -> Item:
    return item._replace(name=SPARE + item.name, category="other", kind="spare")
