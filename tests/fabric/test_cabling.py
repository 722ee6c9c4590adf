"""The bill can be ordered and cabled, as read from its exports and against published bills."""

from collections import Counter, defaultdict

import openpyxl
import pytest

import fabopt
from cabling_cases import INSTANCES, ONE_PLANE, bill_of, cluster, exported, solved
from fabopt.solution.bill_phrases import bill_sentences


def by_number(lines):
    numbers = Counter()
    for item, quantity in lines:
        numbers[item.part_number.partition("-N0")[0]] += quantity * (item.kind != "server")
    return +numbers


def cable_map(solution, folder):
    fabopt.export_solution(solution, "xlsx", folder / "book.xlsx")
    header, *rows = openpyxl.load_workbook(folder / "book.xlsx")["Cables"].values
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize("name", INSTANCES)
def test_every_socket_has_one_plug_and_both_ends_have_one_lane_rate(name, tmp_path):
    bill = exported(solved(name), "bom", tmp_path)
    plugs, sockets = (
        sum(int(line[column]) * int(line["quantity"]) for line in bill)
        for column in ("plugs", "sockets")
    )
    # As in NVIDIA's design, the managers take two of the eight sockets that a node leaves.
    assert sockets - plugs == (6 if name == "managers" else 0)
    assert all(line["kind"] and line["description"] for line in bill)
    for link in exported(solved(name), "links", tmp_path):
        assert link["a_lane_gbps"] == link["b_lane_gbps"]
        assert {link["a_item"], link["b_item"]} <= {line["item"] for line in bill}
    solved(name).save(tmp_path / "saved.json")
    assert fabopt.verify(fabopt.load_solution(tmp_path / "saved.json")).problems == ()


def test_xdr_hosts_take_single_port_modules_on_single_mode_fiber():
    numbers = by_number(bill_of(solved("xdr")).lines)
    assert (numbers["MMS4A20"], numbers["MMS4A00"], numbers["MFP7E30"]) == (256, 128, 256)


def test_ndr200_is_400g_modules_on_the_legs_of_splitters():
    numbers = by_number(bill_of(solved("ndr200")).lines)
    assert numbers == {"MQM9700-NS2F": 1, "MMA4Z00-NS400": 64, "MMA4Z00-NS": 16, "MFP7E20": 32}


def test_the_basepod():
    assert by_number(bill_of(solved("basepod")).lines) == {
        "MQM9700-NS2F": 2,
        "MMA4Z00-NS": 32,
        "MMA4Z00-NS-FLT": 32,
        "MCP4Y10": 16,
        "MFP7E10": 64,
    }


def test_a_switch_with_50g_lanes_meets_a_nic_with_100g_lanes_through_a_gearbox(tmp_path):
    (link,) = {
        (link["b_item"], link["b_lane_gbps"])
        for link in exported(solved("gearbox"), "links", tmp_path)
    }
    assert link == ("400g-sr4-8x50 qsfp-dd", "100")


def test_copper_spans_its_rack_units(tmp_path):
    devices = {row["device"]: row for row in exported(solved("top-of-rack"), "devices", tmp_path)}
    spans_m = []
    for link in exported(solved("top-of-rack"), "links", tmp_path):
        a, b = devices[link["a_device"]], devices[link["b_device"]]
        if a["rack"] == b["rack"]:
            spans_m.append(abs(int(a["rack_unit"]) - int(b["rack_unit"])) * 0.04445 + 0.5)
            assert float(link["length_m"]) >= spans_m[-1]
    assert max(spans_m) > 2


@pytest.mark.parametrize("name", ["trunks", "split-trunks"])
def test_each_trunked_socket_has_its_own_panel_position(name, tmp_path):
    rows = [row for row in cable_map(solved(name), tmp_path) if "trunk" in row["Cable or fiber"]]
    sockets = defaultdict(set)
    for row in rows:
        for end in "AB":
            socket = row[f"{end} device"], row[f"{end} cage"], row[f"{end} socket"]
            sockets[row[f"{end} rack"], row[f"{end} panel"]].add(socket)
    assert {len(held) for held in sockets.values()} == {1}
    trunks = sum(n for item, n in bill_of(solved(name)).lines if item.kind == "trunk")
    assert len(sockets) == 2 * trunks == 2 * sum(h.trunk_fibers for h in solved(name).halls) > 0


def test_the_legs_of_a_splitter_share_its_number(tmp_path):
    cables = Counter(row["Cable"] for row in cable_map(solved("ndr200"), tmp_path))
    assert list(cables.values()) == [2] * 32


def test_a_zr_module_has_one_peer(tmp_path):
    links = [
        row for row in exported(solved("zr"), "links", tmp_path) if row["medium"] == "coherent"
    ]
    modules = sum(n for item, n in bill_of(solved("zr")).lines if "-zr" in item.name)
    assert modules == 2 * len(links) > 0


@pytest.mark.parametrize(
    ("switch", "apart_m", "expected"),
    [("qm9700", 40_000, "InfiniBand optics reach 10 km"), ("tomahawk5", 200_000, "reach 80 km")],
)
def test_halls_out_of_reach_are_named_as_the_cause(switch, apart_m, expected):
    data = cluster("hgx-h100", 256, {"switch": switch, **ONE_PLANE}, apart_m)
    solution = fabopt.solve(fabopt.parse_instance(data))
    assert solution.status == "infeasible"
    assert expected in solution.explanation.summary[0]


def test_shares_of_built_in_prices_rest_on_built_in_prices():
    terms = {"cold_spare_share": 0.05, "support_share": 0.3}
    instance = fabopt.parse_instance(INSTANCES["trunks"] | {"procurement": terms})
    assert fabopt.solve(instance, explain="none").cost.builtin_price_share == 1


def test_cold_spares_are_whole_units_within_their_share_and_support_is_a_line():
    terms = {"cold_spare_share": 0.05, "support_share": 0.3}
    data = INSTANCES["trunks"] | {"procurement": terms}
    lines = bill_of(fabopt.solve(fabopt.parse_instance(data), explain="none")).lines
    hardware = [n for n in lines if n.item.category in ("switches", "optics", "cables")]
    spares = {item.name: quantity for item, quantity in lines if item.kind == "spare"}
    for item, quantity in hardware:
        assert abs(spares.get(f"spare {item.name}", 0) - 0.05 * quantity) < 1
    spent_usd = sum(line.total_usd for line in lines if line.is_for_spares)
    assert spent_usd == pytest.approx(0.05 * sum(line.total_usd for line in hardware))
    (support,) = (line for line in lines if line.item.kind == "support")
    switches = sum(quantity for item, quantity in lines if item.kind == "switch")
    assert (support.quantity, support.item.unit_usd) == (switches, pytest.approx(0.3 * 32_870))


def test_media_that_give_only_a_speed_fit_every_cage_of_it():
    optic = {"kind": "dr", "reach_m": 500, "power_w": 9, "price_usd": 100, "fiber": "glass"}
    catalog = {
        "only": True,
        "media": {"narrow": optic | {"gbps": 400}, "wide": optic | {"gbps": 800}},
        "fibers": {"glass": {"price_usd": 10, "usd_per_m": 1}},
    }
    data = INSTANCES["shuffles"] | {"catalog": catalog}
    lines = bill_of(fabopt.solve(fabopt.parse_instance(data), explain="none")).lines
    quantities = {item.name: quantity for item, quantity in lines}
    assert [quantities[n] for n in ("narrow", "wide", "glass shuffle port")] == [256, 128, 512]


def test_spines_amid_their_leaves_are_within_reach_of_passive_copper(tmp_path):
    fabric = {"switch": "qm9700", "leaf_position": "network-racks", **ONE_PLANE}
    halls = [{"name": "a", "rack_power_kw": 80}]
    data = cluster("hgx-h100", 1024, fabric, site={"halls": halls})
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    rows = exported(solution, "devices", tmp_path)
    assert {int(row["rack_unit"]) for row in rows if row["tier"] == "2"} == set(range(17, 33))
    assert by_number(bill_of(solution).lines)["MCP4Y10"] == 512


def test_the_summary_says_what_the_bill_has_for_spares_support_and_far_halls():
    assert "no cold spares or support" in next(bill_sentences(solved("xdr")))
    assert "km on ZR optics" in list(bill_sentences(solved("zr")))[-1]
    data = INSTANCES["xdr"] | {"procurement": {"cold_spare_share": 0.03, "support_share": 0.3}}
    (sentence,) = bill_sentences(fabopt.solve(fabopt.parse_instance(data), explain="none"))
    assert sentence.endswith("that share buys no spare q3400.")
