"""The workbook: summary, bill of materials with live totals, racks, power and the cable map."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

from fabopt.export.cable_map import add_cables
from fabopt.export.rack_sheets import add_elevations, add_power, add_racks
from fabopt.export.sheets import (
    LINE_POINTS,
    SHARE,
    TENTHS,
    USD,
    WHOLE,
    Book,
    Cell,
    Column,
    Formula,
    Sheet,
)
from fabopt.fabric.costing.bill import BillLine
from fabopt.fabric.costing.cold_spares import SPARE
from fabopt.fabric.description import Fabric
from fabopt.fabric.floor.elevations import elevations_of
from fabopt.files import StrPath, replacing
from fabopt.solution import phrases
from fabopt.solution.bill_phrases import bill_sentences
from fabopt.solution.campuses import phrases as campus_phrases
from fabopt.solution.campuses.site_bill import SiteBill
from fabopt.solution.growth_phrases import growth_facts
from fabopt.solution.growth_records import Purchase
from fabopt.solution.service_phrases import frontend_sentences, service_sentences
from fabopt.solution.solution import Solution

_BILL = "Bill of materials"
_CHARACTERS_TO_A_LINE = 105
_PRICED_ITEM = (
    Column("Item", 22, wraps=True),
    Column("Quantity", 10, WHOLE),
    Column("Unit price", 14, USD),
    Column("Total", 18, USD),
)


def write_workbook(solution: Solution, path: StrPath) -> None:
    site = SiteBill(solution)
    elevations = [elevations_of(bill) for bill in site.bills]
    with replacing(path) as draft, TemporaryDirectory() as scratch:
        book = Book(Path(scratch))
        _add_summary(book, solution, site)
        _add_bill(book, site)
        if solution.expansion:
            _add_purchase(book, solution.expansion.buy)
        add_racks(book, site.bills, elevations)
        add_elevations(book, [kind for each in elevations for kind in each.types])
        add_power(book, site)
        add_cables(book, site, elevations)
        book.save(draft)


def _add_summary(book: Book, solution: Solution, bill: SiteBill) -> None:
    sheet = Sheet(book, "Summary", [Column("", 30), *[Column("", 19)] * 4])
    sheet.cells.hide_gridlines(2)
    sheet.cells.set_portrait()
    sheet.heading(solution.name, 18)
    _paragraph(sheet, phrases.design_sentence(solution))
    _paragraph(sheet, solution.proof_sentence())
    for label, text in growth_facts(solution):
        _paragraph(sheet, f"{label}: {text}.")
    _add_costs(sheet, bill)
    if solution.cost and (caveat := phrases.price_caveat(solution.cost)):
        _paragraph(sheet, caveat)
    for sentence in (*service_sentences(solution), *bill_sentences(solution)):
        _paragraph(sheet, sentence)
    if solution.fabric and solution.fabric.tiers:
        sheet.heading("Compute fabric")
        _add_tiers(sheet, solution.fabric)
    for names, sentence, campus in campus_phrases.fabrics(solution.campuses):
        sheet.heading(f"Compute fabric on {names}")
        _paragraph(sheet, sentence)
        if campus.fabric and campus.fabric.tiers:
            _add_tiers(sheet, campus.fabric)
    if solution.spans:
        _add_spans(sheet, solution)
    sheet.heading("Halls")
    sheet.table(
        [Column("Hall", 0), *_numbers("GPUs", "Racks", "Power (kW)", "Limit (kW)")],
        [(h.name, h.gpus, h.racks, h.power_kw, h.power_limit_kw) for h in solution.halls],
    )
    if solution.jobs:
        sheet.heading("Jobs")
        times = _numbers("Step time (s)", "Ideal (s)", style="#,##0.000")
        sheet.table(
            [Column("Job", 0), *_numbers("GPUs"), *times, *_numbers("MFU", style=SHARE)],
            [
                (phrases.job_label(job), job.gpus, job.step_time_s, job.ideal_step_time_s, job.mfu)
                for job in solution.jobs
            ],
        )
        for job in solution.jobs:
            layout = f"{phrases.job_label(job)}: {phrases.layout_phrase(job.layout)}"
            _paragraph(sheet, f"{layout}. A step takes {phrases.step_phrase(job)}.")
            if crossing := campus_phrases.job_sentences(job, solution.campuses, solution.instance):
                _paragraph(sheet, " ".join(crossing))
    if solution.explanation.summary:
        sheet.heading("Findings")
        for finding in solution.explanation.summary:
            _paragraph(sheet, finding)


def _add_tiers(sheet: Sheet, fabric: Fabric) -> None:
    sheet.table(
        [Column("Tier", 0), *_numbers("Switches", "Ports down", "Ports up")],
        [
            (f"{phrases.tier_name(index, len(fabric.tiers))}: {t.switch}", t.count, t.down, t.up)
            for index, t in enumerate(fabric.tiers)
        ],
    )


def _add_spans(sheet: Sheet, solution: Solution) -> None:
    sheet.heading("Spans")
    amounts = *_numbers("Distance (km)", style=TENTHS), *_numbers("Gb/s each way", "Fiber pairs")
    sheet.table(
        [Column("Span", 0), *amounts, Column("Cost", 0, USD)],
        [
            (campus_phrases.span_name(span), span.km, span.gbps, span.fiber_pairs, span.usd)
            for span in solution.spans
        ],
    )
    remarks = campus_phrases.span_remarks(solution, solution.instance, solution.catalog)
    for remark in (*remarks, *frontend_sentences(solution)):
        _paragraph(sheet, remark)


def _numbers(*titles: str, style: str = WHOLE) -> list[Column]:
    return [Column(title, 0, style) for title in titles]


def _paragraph(sheet: Sheet, text: str) -> None:
    """Across the page. A spreadsheet does not fit the height of merged cells by itself."""
    style = sheet.book.style(text_wrap=True, valign="top")
    lines = sum(math.ceil(len(line) / _CHARACTERS_TO_A_LINE) for line in text.splitlines())
    sheet.cells.set_row(sheet.row, LINE_POINTS * lines + 2)
    sheet.cells.merge_range(sheet.row, 0, sheet.row, 4, "", style)
    sheet.add([text], [style])


def _add_costs(sheet: Sheet, bill: SiteBill) -> None:
    """Each sum follows the bill's sheet."""
    usd: dict[str, float] = {}
    for line in bill.lines:
        usd[line.item.network] = round(usd.get(line.item.network, 0) + line.total_usd, 2)
    sums = {
        network: Formula(f"=SUMIF('{_BILL}'!A:A,\"{network}\",'{_BILL}'!F:F)", value)
        for network, value in usd.items()
    }
    servers = sums.pop("none")
    columns = [Column("Part", 0), Column("Cost", 0, USD)]
    sheet.heading("Cost")
    sheet.table(columns, [(f"{name.capitalize()} network", cell) for name, cell in sums.items()])
    network_usd = round(sum(cell.value for cell in sums.values()), 2)
    last = sheet.row
    networks = Formula(f"=SUM(B{last - len(sums) + 1}:B{last})", network_usd) if sums else 0
    sheet.total(columns, ["All networks", networks])
    sheet.add(["Servers", servers], sheet.styles(columns))
    total = Formula(f"=B{last + 1}+B{last + 2}", round(network_usd + servers.value, 2))
    sheet.total(columns, ["Total", total])


def _add_purchase(book: Book, buy: Purchase) -> None:
    """Of an expansion, whose bill of materials also holds what is installed."""
    columns = [Column("Network", 14), *_PRICED_ITEM]
    sheet = Sheet(book, "To buy", columns)
    rows: list[list[Cell]] = []
    for row, line in enumerate(buy.lines, 2):
        total_usd = Formula(f"=ROUND(C{row}*D{row},2)", line.total_usd)
        rows.append([line.network, line.item, line.quantity, line.unit_usd, total_usd])
    sheet.table(columns, rows)
    usd = Formula(f"=SUM(E1:E{sheet.row})", buy.total_usd)
    sheet.total(columns, ["Total", None, None, None, usd])


def _add_bill(book: Book, bill: SiteBill) -> None:
    columns = [
        Column("Network", 13),
        Column("Category", 10),
        *_PRICED_ITEM,
        Column("Price from", 11, wraps=True),
        Column("Kind", 11),
        Column("Part number", 19, wraps=True),
        Column("Length (m)", 8, WHOLE, wraps=True),
        Column("Description", 29, wraps=True),
    ]
    sheet = Sheet(book, _BILL, columns)
    rows = {(line.item.network, line.item.name): row for row, line in enumerate(bill.lines, 2)}
    sheet.table(columns, [_bill_row(line, row, rows) for row, line in enumerate(bill.lines, 2)])
    usd = round(sum(line.total_usd for line in bill.lines), 2)
    sheet.total(
        columns, ["Total", *[None] * 4, Formula(f"=SUM(F2:F{sheet.row})", usd), *[None] * 5]
    )


def _bill_row(line: BillLine, row: int, rows: dict[tuple[str, str], int]) -> list[Cell]:
    item = line.item
    unit: Cell = item.unit_usd
    if item.kind == "spare":
        unit = Formula(f"=E{rows[item.network, item.name.removeprefix(SPARE)]}", item.unit_usd)
    total_usd = Formula(f"=ROUND(D{row}*E{row},2)", line.total_usd)
    origin = phrases.price_origin(item)
    return [
        *(item.network, item.category, item.name, line.quantity, unit, total_usd, origin),
        *(item.kind, item.part_number or None, item.length_m, item.description),
    ]
