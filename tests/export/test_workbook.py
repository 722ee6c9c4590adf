from collections import Counter, defaultdict

import openpyxl
import pytest

from export_cases import AWKWARD_NAMES, exported, solved, table
from export_readers import through_libreoffice
from fabopt.export import sheets


def rows(sheet):
    header, *rest = sheet.values
    return [dict(zip(header, row, strict=True)) for row in rest]


def summary(book):
    return {row[0]: row[1] for row in book["Summary"].values}


def test_libreoffice_recomputes_the_total_and_follows_a_new_price(tmp_path):
    total_usd, path = solved("awkward").cost.total_usd, exported("awkward", "xlsx", tmp_path)
    assert summary(openpyxl.load_workbook(path, data_only=True))["Total"] == total_usd
    # openpyxl drops the stored values, so LibreOffice has only the formulas.
    book = openpyxl.load_workbook(path)
    book.save(tmp_path / "same.xlsx")
    [switch] = [row for row in book["Bill of materials"].rows if row[2].value == "qm9700"]
    switch[4].value += 1_000
    book.save(tmp_path / "dearer.xlsx")
    saved = through_libreoffice(tmp_path, tmp_path / "same.xlsx", tmp_path / "dearer.xlsx")
    same, dearer = (openpyxl.load_workbook(file, data_only=True) for file in saved)
    assert summary(same)["Total"] == pytest.approx(total_usd, abs=0.011)
    spares = [row[3] for row in book["Bill of materials"].values if row[2] == "spare qm9700"]
    with_spares_usd = 1_000 * (switch[3].value + sum(spares))
    assert summary(dearer)["Total"] == pytest.approx(total_usd + with_spares_usd, abs=0.011)
    kw = {row[0]: row[6] for row in list(same["Power"].values)[2:8]}
    assert kw == pytest.approx({hall.name: hall.power_kw for hall in solved("awkward").halls})


def test_libreoffice_takes_the_names_in_a_csv_for_text(tmp_path):
    [saved] = through_libreoffice(tmp_path, exported("awkward", "devices", tmp_path, "all.csv"))
    halls = openpyxl.load_workbook(saved).active["E"][1:]
    assert {cell.data_type for cell in halls} == {"s"}
    assert {cell.value.removeprefix("'") for cell in halls} == set(AWKWARD_NAMES)


def test_names_are_text(tmp_path):
    book = openpyxl.load_workbook(exported("awkward", "xlsx", tmp_path))
    cells = [book["Summary"]["A1"], *book["Racks"]["B"][1:]]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {cell.value for cell in cells} == {solved("awkward").name, *AWKWARD_NAMES}


def test_a_long_list_continues_on_the_next_sheet(monkeypatch, tmp_path):
    monkeypatch.setattr(sheets, "MAX_ROWS", 100)
    book = openpyxl.load_workbook(exported("part-filled block", "xlsx", tmp_path))
    parts = [sheet for sheet in book if sheet.title.startswith("Cables")]
    assert [sheet.title for sheet in parts] == ["Cables", "Cables 2", "Cables 3", "Cables 4"]
    assert [sheet.max_row for sheet in parts[:2]] == [100, 100]
    assert [(row["A device"], str(row["A port"])) for sheet in parts for row in rows(sheet)] == [
        (row["a_device"], row["a_port"]) for row in table("part-filled block", "links", tmp_path)
    ]


@pytest.mark.parametrize("case", ["three tiers", "two planes", "ethernet mesh"])
def test_the_cable_map_uses_exactly_what_the_bill_buys(case, tmp_path):
    cables = rows(openpyxl.load_workbook(exported(case, "xlsx", tmp_path))["Cables"])
    pieces, legs = defaultdict(set), Counter()
    for row in cables:
        name, is_shuffled, _ = row["Cable or fiber"].partition(" through a shuffle")
        if not is_shuffled:
            pieces[f"{name}, {row['Length (m)']} m"].add(row["Cable"])
        for end in "AB":
            cage = row[f"{end} device"], row[f"{end} cage"]
            legs[*cage, row[f"{end} leg"]] += 1
            pieces[row[f"{end} optic"]].add(cage)
            if is_shuffled:
                pieces[f"{name} shuffle port"].add((*cage, row[f"{end} socket"]))
    bought = Counter()
    for row in table(case, "bom", tmp_path):
        bought[row["item"].replace(" (branded)", "")] += int(row["quantity"])
    del pieces[None]
    assert {item: len(found) for item, found in pieces.items()} == {i: bought[i] for i in pieces}
    assert set(legs.values()) == {1}
    assert len({row["Label"] for row in cables}) == len(cables)


def test_the_cable_map_prints_two_pages_across_with_the_cable_on_both(tmp_path):
    sheet = openpyxl.load_workbook(exported("part-filled block", "xlsx", tmp_path))["Cables"]
    assert (sheet.page_setup.fitToWidth, sheet.page_setup.pageOrder) == (2, "overThenDown")
    assert (sheet.print_title_rows, sheet.print_title_cols) == ("$1:$1", "$A:$A")


@pytest.mark.parametrize("name", ["Bill of materials", "Racks"])
def test_a_table_fits_a_letter_page_at_three_quarters_size_with_all_its_text(name, tmp_path):
    sheet = openpyxl.load_workbook(exported("three tiers", "xlsx", tmp_path))[name]
    widths = [
        span.width
        for span in sheet.column_dimensions.values()
        for _ in range(span.min, span.max + 1)
    ]
    inches = 11 - sheet.page_margins.left - sheet.page_margins.right
    assert 0.75 * sum(widths) * 7 / 96 <= inches  # A digit of Calibri 11 is 7 pixels wide.
    for row in sheet.rows:
        lines = (sheet.row_dimensions[row[0].row].height or 15) / 15
        for cell, width in zip(row, widths, strict=True):
            if cell.data_type == "s" and cell.value:
                assert len(cell.value) <= width * (lines if cell.alignment.wrap_text else 1)


def test_a_lone_server_has_a_workbook(tmp_path):
    book = openpyxl.load_workbook(exported("one server", "xlsx", tmp_path), data_only=True)
    assert summary(book)["Total"] == solved("one server").cost.total_usd
