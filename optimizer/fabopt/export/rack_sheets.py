"""The workbook's sheets on racks, their elevations and power."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fabopt.export.long_lists import LongList, Value
from fabopt.export.sheets import INK, SHARE, TENTHS, WHOLE, Book, Cell, Column, Formula, Sheet
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.floor.elevations import Elevations, RackType
from fabopt.fabric.graph import NETWORKS
from fabopt.fabric.names import tier_role
from fabopt.solution.campuses.site_bill import SiteBill
from fabopt.wording import counted

_COLORS = {
    "none": "#DCE6F2",
    "compute": "#BFE3D0",
    "frontend": "#FCE4B8",
    "storage": "#E4D7F0",
    "management": "#E3E3E3",
}
_RACKS_TO_A_PAGE = 5
_UNIT_POINTS = 12
"""The height of a row. A rack must fit the page's height, so higher rows print smaller."""


def add_racks(book: Book, bills: list[Bill], elevations: list[Elevations]) -> None:
    columns = [
        Column("Rack", 24),
        Column("Hall", 16),
        Column("Type", 8 + max(len(bill.graph.campus.prefix) for bill in bills)),
        Column("Used (U)", 13, WHOLE),
        Column("Power (kW)", 15, TENTHS),
        Column("Limit (kW)", 15, TENTHS),
        Column("Contents", 70, wraps=True),
    ]
    book.long_table("Racks", columns, list(map(_rack_rows, bills, elevations)))


def _rack_rows(bill: Bill, elevations: Elevations) -> LongList:
    campus, racks, types = bill.graph.campus, elevations.racks, elevations.types
    limits_kw = campus.rooms["rack_w"] / 1000
    contents = [kind.contents for kind in types]

    def cells(rows: slice) -> list[Sequence[Value]]:
        halls, kinds = racks.hall[rows], racks.type[rows].tolist()
        return [
            racks.name[rows],
            [campus.hall_names[hall] for hall in halls.tolist()],
            [types[kind].name for kind in kinds],
            [types[kind].used_u for kind in kinds],
            (racks.power_w[rows] / 1000).tolist(),
            limits_kw[halls].tolist(),
            [contents[kind] for kind in kinds],
        ]

    return LongList(cells, range(len(racks.name)))


def add_elevations(book: Book, types: list[RackType]) -> None:
    """Each type of rack as a column, with a row for each unit."""
    columns = [Column("U", 5), *[Column("", 30), Column("", 2)] * len(types)]
    sheet = Sheet(book, "Elevations", columns)
    plain = book.style(align="center", font_size=9)
    sheet.cells.hide_gridlines(2)
    sheet.cells.set_default_row(_UNIT_POINTS)
    sheet.cells.freeze_panes(2, 1)
    sheet.cells.repeat_columns(0)
    sheet.cells.fit_to_pages(-(-len(types) // _RACKS_TO_A_PAGE), 1)
    title = book.style(align="center", bold=True, font_color="white", bg_color=INK)
    headers = [
        [(f"{t.name}: {counted(t.count, 'rack')}", title) for t in types],
        [(f"up to {t.peak_power_w / 1000:,.1f} kW", plain) for t in types],
    ]
    drawings = [_drawing(book, rack) for rack in types]
    units = range(max(rack.height_u for rack in types), 0, -1)
    rows = [[drawing.get(u, (None, plain)) for drawing in drawings] for u in units]
    for label, racks in zip([None, "U", *units], headers + rows, strict=True):
        cells: list[tuple[Cell, Any]] = [(label, plain)]
        for rack in racks:
            cells += rack, (None, plain)
        sheet.add(*zip(*cells, strict=True))


def _drawing(book: Book, rack: RackType) -> dict[int, tuple[Cell, Any]]:
    frame = {"left": 2, "right": 2, "align": "center", "font_size": 9}
    cells: dict[int, tuple[Cell, Any]] = {
        u: ("", book.style(top=2 if u == rack.height_u else 0, bottom=2 if u == 1 else 0, **frame))
        for u in range(1, rack.height_u + 1)
    }
    for low, units, model, network, role in rack.slots:
        label = model if role == "server" else f"{model}, {network} {role}"
        for u in range(low, low + units):
            edges = {"top": int(u == low + units - 1), "bottom": int(u == low)}
            style = book.style(bg_color=_COLORS[network], **edges, **frame)
            cells[u] = label if u == low + units // 2 else "", style
    return cells


def add_power(book: Book, site: SiteBill) -> None:
    """By hall against its limit, then by hall and model."""
    halls = site.solution.halls
    row_of = {hall.name: row for row, hall in enumerate(halls)}
    kw = np.zeros((len(halls), len(NETWORKS) + 1))
    for bill in site.bills:
        devices = bill.graph.devices
        hall_rows = np.array([row_of[name] for name in bill.graph.campus.hall_names])
        groups = np.where(devices.tier, devices.network + 1, 0)
        np.add.at(kw, (hall_rows[devices.hall], groups), bill.device_power_w / 1000)
    for router in site.unracked_routers:
        # As they would be if it were built.
        kw[row_of[router.hall], 1 + NETWORKS.index("frontend")] += router.lit.router_w / 1000
    titles = [f"{name.capitalize()} (kW)" for name in ("servers", *NETWORKS, "total", "limit")]
    columns = [Column("Hall", 20), *(Column(title, 19, TENTHS) for title in titles)]
    columns.append(Column("Used", 10, SHARE))
    rows: list[list[Cell]] = []
    for row, (hall, parts) in enumerate(zip(halls, kw.tolist(), strict=True), 3):
        limit = hall.power_limit_kw
        used = Formula(f"=G{row}/H{row}", sum(parts) / limit) if limit else None
        rows.append([hall.name, *parts, Formula(f"=SUM(B{row}:F{row})", sum(parts)), limit, used])
    sheet = Sheet(book, "Power", columns)
    sheet.heading("Power by hall")
    sheet.table(columns, rows)
    sums = zip("BCDEFG", [*kw.sum(axis=0).tolist(), float(kw.sum())], strict=True)
    totals = [Formula(f"=SUM({c}3:{c}{sheet.row})", value) for c, value in sums]
    sheet.total(columns, ["Total", *totals, None, None])
    sheet.heading("Power by device")
    columns = [Column(title, 0) for title in ("Hall", "Model", "Role")]
    columns += [Column("Devices", 0, WHOLE), Column("Mean (W)", 0, WHOLE)]
    columns.append(Column("Total (kW)", 0, TENTHS))
    sheet.table(columns, [row for bill in site.bills for row in _power_by_device(bill)])
    for (name, lit), count in Counter((r.hall, r.lit) for r in site.unracked_routers).items():
        cells = (
            name,
            lit.router.name,
            "span router",
            count,
            lit.router_w,
            count * lit.router_w / 1000,
        )
        sheet.add(cells, sheet.styles(columns))
    sheet.row += 1
    note = "Servers count at their rated maximum and switches at their typical draw, with optics."
    sheet.add([note], [book.style(italic=True)])


def _power_by_device(bill: Bill) -> list[tuple[Cell, ...]]:
    devices, halls = bill.graph.devices, bill.graph.campus.hall_names
    columns = (column.tolist() for column in (devices.hall, devices.network, devices.tier))
    keys = list(zip(*columns, bill.graph.device_models(), strict=True))
    counts = Counter(keys)
    watts = dict.fromkeys(keys, 0.0)
    for key, device_w in zip(keys, bill.device_power_w.tolist(), strict=True):
        watts[key] += device_w
    tops = {network: tier for _, network, tier, _ in sorted(counts, key=lambda key: key[2])}
    rows: list[tuple[Cell, ...]] = []
    for key in sorted(counts):
        hall, network, tier, model = key
        role = f"{NETWORKS[network]} {tier_role(tier, tops[network])}" if tier else "host"
        mean_w = watts[key] / counts[key]
        rows.append((halls[hall], model, role, counts[key], mean_w, watts[key] / 1000))
    return rows
