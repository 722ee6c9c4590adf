"""`fabopt verify` names each rule of the physical layer that a saved solution breaks."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import fabopt
from cabling_cases import bill_of, solved
from fabopt.cli.main import main
from fabopt.fabric.costing.bill import BillLine
from fabopt.fabric.records import STOCK_M
from fabopt.verification.verify import check_wiring

ZR = {"a_part": "800g-zr", "b_part": "800g-zr", "fiber": "os2-duplex"}


@pytest.fixture
def verdict(tmp_path):
    """Of a file with other parts in one entry of `cabling`. A part is a name, or changes to it."""

    def run(name, place=0, **changes):
        data = solved(name).model_dump(mode="json")
        cables, media = data["cabling"][place], data["catalog"]["media"]
        for field, change in changes.items():
            if isinstance(change, dict):
                # At such a price the design itself has no use for the new part.
                dear = {"name": field, "price_usd": 1e6, "branded_usd": None}
                media[field], change = media[cables[field]] | change | dear, field
            cables[field] = change
        if not cables["fiber"]:
            cables["a_part"] = cables["b_part"]
        (tmp_path / "edited.json").write_text(json.dumps(data))
        result = CliRunner().invoke(main, ["verify", str(tmp_path / "edited.json")])
        assert result.exit_code == bool(changes), result.output
        return " ".join(result.output.split())

    return run


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("basepod", {"a_part": "800g-2xsr4"}, "does not fit a cage for osfp-flat"),
        ("basepod", {"b_part": "800g-2xsr4-flat"}, "does not fit a cage for osfp-finned"),
        ("basepod", {"a_part": "400g-sr4"}, "has 4 electrical lanes, and its cage runs 8"),
        ("ndr200", {"a_part": "800g-2xsr4-flat"}, "has 8 electrical lanes, and its cage runs 2"),
        ("xdr", {"a_part": "800g-2xdr4-flat"}, "does not run the 200G lanes of its cage"),
        ("gearbox", {"b_part": "400g-2xsr4"}, "lights lanes of 100G, and 400g-2xsr4 of 50G"),
        ("gearbox", {"b_part": {"sockets": 2}}, "takes more sockets of one"),
        ("basepod", {"a_part": "800g-2xdr4-flat"}, "different families"),
        ("basepod", {"fiber": "os2-mpo"}, "needs multimode fiber"),
        ("basepod", {"fiber": "om4-mpo-upc"}, "takes mpo12-apc connectors"),
        ("basepod", {"fiber_count": 128}, "use 128 sockets of transceivers, and the bill has 256"),
        ("basepod", {"b_count": 16}, "use 128 sockets of transceivers, and those on the bill have"),
        ("shuffles", {"joint": "straight"}, "more sockets than its fiber has legs"),
        ("ndr200", {"joint": "straight", "fiber": "om4-mpo"}, "than its fiber has legs"),
        ("shuffles", {"a_part": "400g-fr4", "b_part": "800g-2xfr4"}, "cannot be split"),
        ("trunks", ZR, "more sockets than its fiber has legs"),
        ("basepod", {"length_m": 60}, "does not reach so far as 60 m"),
        (
            "ndr200",
            {"a_part": "400g-dr4", "b_part": "800g-2xdr4", "fiber": "os2-mpo-1x2", "length_m": 60},
            "os2-mpo-1x2 does not reach so far",
        ),
        ("trunks", {"place": -1, "length_m": 500}, "506 m, cords included"),
        ("trunks", {"place": -1, "a_part": {"loss_budget_db": 1.4}}, "over the budget"),
        ("trunks", {"place": -1, "is_trunk": False}, "joins two halls without a trunk"),
        ("xdr", {"b_part": "1600g-2xdr4-ethernet"}, "does not carry infiniband"),
        ("trunks", {"place": -1, **ZR}, "does not carry infiniband"),
        ("top-of-rack", {"length_m": 2}, "shorter than the route"),
        ("top-of-rack", {"length_m": 7}, "does not reach so far as 7 m"),
        ("top-of-rack", {"b_part": "800g-acc"}, "does not fit a cage"),
        ("top-of-rack", {"b_part": "800g-dac-2x400g"}, "does not fit their cages"),
        ("top-of-rack", {"b_part": {"leg_plugs": ["qsfp112"]}}, "is not made from"),
        ("managers", {"place": 2, "b_part": "800g-2xdr4"}, "holds no such transceiver"),
        ("basepod", {"a_part": "my-own"}, "the catalog has no my-own"),
        ("basepod", {"fiber": None}, "one whole cable, or two transceivers and a fiber"),
    ],
)
def test_a_broken_rule(verdict, name, change, expected):
    assert "verified" in verdict(name)
    assert expected in verdict(name, **change)


def test_the_basepod_as_printed_has_half_its_jumpers(verdict):
    found = verdict("basepod", fiber_count=32)
    assert "use 128 sockets of transceivers, and the bill has 64 plugs" in found


def test_the_basepod_as_printed_has_flat_cables_between_finned_cages(verdict):
    flat = {"plugs": ["osfp-flat"], "part_numbers": ["980-9IA0J-00N002"]}
    assert "does not fit a cage for osfp-finned" in verdict("basepod", -1, b_part=flat)


def test_the_xdr_bills_as_printed_have_multimode_jumpers(verdict):
    assert "needs single-mode fiber, and om4-mpo is multimode" in verdict("xdr", fiber="om4-mpo")


def test_xoc_64_has_64_host_modules_that_face_32_with_one_socket(verdict):
    (cables,) = solved("single-mode").cabling
    assert (cables.a_count, cables.b_count) == (64, 32)
    found = verdict("single-mode", b_part={"sockets": 1})
    assert "its socket leads to more sockets than its fiber has legs" in found


def test_xoc_256_has_200g_modules_in_400g_nics(verdict):
    assert "200g-dr4 does not run the 100G lanes" in verdict("single-mode", a_part="200g-dr4")


def test_a_saved_solution_whose_catalog_has_the_wrong_glass_is_wrong():
    data = solved("xdr").model_dump()
    data["catalog"]["fibers"]["os2-mpo"]["glass"] = "multimode"
    assert not fabopt.verify(fabopt.Solution.model_validate(data)).ok


# A file states no single link and no line of the bill, so these faults are put into the wiring.


def problems_of(name, bill):
    return "\n".join(check_wiring(bill, solved(name).fabric, solved(name).instance.networks))


def test_a_twin_module_with_one_socket_split():
    bill = bill_of(solved("ndr200"))
    bill.graph.links.stock[0] = np.searchsorted(STOCK_M, 60)
    assert "shares a cage with another medium" in problems_of("ndr200", bill)


def test_a_bill_with_twice_the_jumpers_of_its_links():
    bill = bill_of(solved("basepod"))
    bill.lines[:] = [BillLine(i, 2 * n if i.kind == "jumper" else n) for i, n in bill.lines]
    assert "the bill has 256 plugs" in problems_of("basepod", bill)


def test_a_manager_in_the_socket_of_a_host():
    bill = bill_of(solved("managers"))
    bill.graph.links.b_port[bill.graph.shares_module] -= 2
    assert "holds no such transceiver with a socket free" in problems_of("managers", bill)


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("managers", {"manager_ports": 6}, "the managers have 4 of 6 links"),
        ("basepod", {"peer_links": 30}, "does not have 30 links to the next leaf"),
    ],
)
def test_too_few_or_many_links_on_the_leaves(name, change, expected):
    solution = solved(name)
    fabric = solution.fabric.model_copy(update=change)
    assert expected in "\n".join(
        check_wiring(bill_of(solution), fabric, solution.instance.networks)
    )
