"""A quote as a reseller writes it, from the file to the bill."""

import pytest

import fabopt
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.wiring import graph_of
from fabopt.readers.quotes.price_list import read_price_list
from fabopt.solution.opening import design_of
from fabopt.solution.phrases import price_origin
from fabopt.solution.quote_phrases import quote_sentences

QUOTE = """Quotation Q-1042,,,,,
Line,Mfr Part #,Description,Qty,Unit Price,Ext Price
1,MQM9700-NS2F,"NVIDIA Quantum-2 switch, with 1 year warranty",12,"$28,500.00","$342,000.00"
2,MMA4Z00-NS,"Twin-port SR8, finned, up to 50m",384,$825.00,"$316,800.00"
3,MMA4Z00-NS-FLT,"Twin-port SR8, flat",128,$860.00,"$110,080.00"
4,MFP7E10-N010,MPO12/APC 10m,256,$84.00,"$21,504.00"
5,R-77120,NVIDIA MFP7E10-N015 passive fiber,256,$91.50,"$23,424.00"
6,MQM9700-NS2F,"Business Standard support, 3 years",12,"$4,100.00","$49,200.00"
7,MTEF-KIT-J,MQM9700-NS2F rail kit,12,$150.00,"$1,800.00"
8,,Freight,1,"$2,400.00","$2,400.00"
,,Total,,,"$867,208.00"
"""


def written(folder, text):
    (folder / "quote.csv").write_text(text)
    return folder / "quote.csv"


def bill_of(folder, text, **fabric):
    data = {"compute": {"node": "dgx-h100", "gpus": 256}, "networks": "none"}
    data |= {"fabric": {"switch": "qm9700"} | fabric, "catalog": str(written(folder, text))}
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    solution.save(folder / "solution.json")
    solution = fabopt.load_solution(folder / "solution.json")
    assert fabopt.verify(solution).problems == ()
    return solution, [line.item for line in Bill(graph_of(design_of(solution))).lines]


def test_the_bill_has_the_quoted_prices_as_the_users_and_no_others(tmp_path):
    solution, items = bill_of(tmp_path, QUOTE, media=["multimode"], rails=8)
    quoted = {"MQM9700-NS2F": 28_500, "MMA4Z00-NS": 825, "MMA4Z00-NS-FLT": 860}
    quoted |= {"MFP7E10-N010": 84, "MFP7E10-N015": 91.5}
    yours = {i.part_number: i.unit_usd for i in items if price_origin(i) == "your figure"}
    assert yours == {i.part_number: quoted[i.part_number] for i in items if i.part_number in quoted}
    assert len(yours) >= 4
    matched, services, unmatched = quote_sentences(solution.instance.catalog)
    assert "matched 5 lines" in matched and "om4-mpo (15 m)" in matched
    assert "line 8" in services and "line 10 (Freight)" in services
    assert "line 9 (MTEF-KIT-J" in unmatched


def test_a_cable_costs_what_its_length_is_quoted_at(tmp_path):
    text = "Part,Length,Price\n800g-acc,4 m,7\n800g-acc,5,5\n800g-acc,3,9\n"
    _, items = bill_of(tmp_path, text)
    cables = {i.length_m: i.unit_usd for i in items if i.entry and i.entry.name == "800g-acc"}
    assert cables and cables.items() <= {3: 9, 4: 7, 5: 5}.items()


@pytest.mark.parametrize(
    ("row", "part"),
    [
        ("MCP7Y00-N01A,", "800g-dac-2x400g (1.5 m)"),
        ("MFS1S00-H010V,", "200g-aoc (10 m)"),
        ('"om4-mpo, 30 m",', "om4-mpo (30 m)"),
        ("MFP7E30,Single-mode MPO-12 20m", "os2-mpo (20 m)"),
        ("800g-dac,", "800g-dac"),
    ],
)
def test_the_length_is_found(tmp_path, row, part):
    overlay = read_price_list(written(tmp_path, f"Part,Description,Price\n{row},99\n"))
    assert overlay.quotes[0].matched[0].part == part


def test_nvidias_order_numbers_and_a_line_for_tax(tmp_path):
    text = (
        "Item,Mfg Part#,Description,Qty,Unit Price,Extended Price\n"
        '1,920-9B210-00FN-0M0,"Quantum-2 NDR switch, Managed, Rail Kit",2,29100,58200\n'
        "2,980-9I570-00N030,NDR fibre cable,64,161,10304\n"
        ",,,Tax,120,120\n"
    )
    (quote,) = read_price_list(written(tmp_path, text)).quotes
    assert [line.part for line in quote.matched] == ["qm9700", "om4-mpo (30 m)"]
    assert ([line.label for line in quote.services], quote.unmatched) == (["Tax"], ())


def test_an_export_does_not_replace_the_bill_that_served_as_the_quote(tmp_path):
    text = "network,item,quantity,unit_usd\ncompute,qm9700,12,28500\n"
    solution, _ = bill_of(tmp_path, text)
    with pytest.raises(fabopt.InputError, match="was made from that file"):
        fabopt.export_solution(solution, "bom", tmp_path / "quote.csv")
    assert (tmp_path / "quote.csv").read_text() == text
    for _ in range(2):
        fabopt.export_solution(solution, "bom", tmp_path / "out" / "quote.csv")
