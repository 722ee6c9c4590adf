"""Published fabrics come out to the switch from their structure, however it is written."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

import fabopt
from fabopt.fabric.description import describe
from fabopt.search.problem import Problem
from fabopt.search.proof import Proof
from fabopt.stopping import StoppingRule

FOLDER = Path(__file__).parents[1] / "instances" / "reference"
with (FOLDER / "published.csv").open(encoding="utf-8", newline="") as table:
    PUBLISHED = {row["instance"]: row["switches"] for row in csv.DictReader(table)}
TH4, TH4_100G, TH5, QM = "tomahawk4", "tomahawk4-100g", "tomahawk5", "qm9700"


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def solved(data, explain="none"):
    solution = fabopt.solve(fabopt.parse_instance(data), time_limit_s=120, explain=explain)
    assert fabopt.verify(solution).problems == ()
    return solution


def searched(data):
    """The fabric alone, with no wiring."""
    instance = fabopt.parse_instance(data)
    proof = Proof(
        Problem(instance, fabopt.catalog_of(instance)),
        instance.budget,
        StoppingRule(0.005, 900),
        0.005,
    )
    proof.run()
    return describe(proof.best.design)


def assert_as_published(fabric, name):
    counts = [tier.count for tier in fabric.tiers]
    published = [int(count.replace(",", "")) for count in PUBLISHED[name].split("/")]
    assert (counts if len(published) > 1 else [sum(counts)]) == published


def tiers(*ports, switches=()):
    """A `tiers` list from (down, up) pairs."""
    named = [{"switch": switch} for switch in switches] or [{}] * len(ports)
    pairs = zip(named, ports, strict=True)
    return [its | dict(zip(("down", "up"), pair, strict=False)) for its, pair in pairs]


def exported(solution, kind, folder):
    fabopt.export_solution(solution, kind, folder / f"{kind}.csv")
    with (folder / f"{kind}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def bought(bill, network, prefix):
    lines = (line for line in bill if line["network"] == network)
    return sum(int(line["quantity"]) for line in lines if line["item"].startswith(prefix))


@pytest.mark.parametrize("name", [name for name, counts in PUBLISHED.items() if counts])
def test_published_counts_follow_from_the_structure(name):
    data = read(name)
    assert not any("count" in tier for tier in data["fabric"].get("tiers", ()))
    assert_as_published(searched(data), name)


HPN = {"switch": TH5, "rails": 8, "planes": 2}
OTHER_WAYS = [
    ("huawei-9k", {"switch": ["ce9860", "ce16808"], "tier_count": 2, "rails": 1}),
    ("huawei-9k", {"rails": 1, "tiers": tiers((32, 16), (288, 0), switches=("ce9860", "ce16808"))}),
    ("tencent-131k", {"switch": TH5, "tier_count": 2, "rails": 8, "planes": 16}),
    (
        "tencent-131k",
        {"topology": "rail-only", "switch": TH5, "planes": 16, "tiers": tiers((128, 64), (128,))},
    ),
    ("tencent-524k", HPN | {"tiers": tiers((128, 64), (64, 64), (128,))}),
    ("baidu-16k", {"switch": "qm8790", "tier_count": 3, "rails": 8}),
    ("baidu-16k", {"switch": "qm8790", "rails": 8, "tiers": tiers((20, 20), (20, 20), (40,))}),
    (
        "baidu-131k",
        {
            "rails": 8,
            "tiers": tiers((32, 32), (32, 32), (128,), switches=(TH4_100G, TH4_100G, TH5)),
        },
    ),
    ("bytedance-4k", {"switch": TH4, "tier_count": 3, "rails": 8}),
    ("bytedance-32k", {"switch": TH4, "tier_count": 3, "rails": 8, "island_gpus": 4096}),
    ("alibaba-15k", HPN | {"tier_count": 2, "leaf_oversubscription": "16:15"}),
    ("alibaba-15k", HPN | {"tiers": tiers((128, 60), (120, 8))}),
    ("alibaba-15k", HPN | {"tiers": tiers((136, 60), ())}),
    ("alibaba-245k", HPN | {"tiers": tiers((128, 60), (120, 8), (120,))}),
    ("superpod-95-nodes", {"switch": QM, "rails": 8}),
    ("superpod-95-nodes", {"switch": QM, "rails": 8, "tiers": tiers((32, 32), (64,))}),
    ("superpod-2048-nodes", {"switch": QM, "rails": 8, "leaf_oversubscription": "1:1"}),
    ("gb200-576", {"switch": QM, "rails": 4, "planes": 4, "tiers": tiers((18, 18), (24, 24))}),
    ("gb200-2304", {"switch": QM, "rails": 4, "tiers": tiers((18, 18), (24, 24), (64,))}),
    ("deepseek-eight-planes", {"topology": "rail-only", "switch": QM, "tier_count": 2}),
    ("deepseek-eight-planes", {"topology": "rail-only", "switch": QM, "rails": 8, "planes": 8}),
]


@pytest.mark.parametrize(("name", "fabric"), OTHER_WAYS)
def test_other_ways_to_write_a_design_give_the_same_counts(name, fabric):
    assert_as_published(searched(read(name) | {"fabric": fabric}), name)


@pytest.mark.parametrize(
    ("node", "gpus", "fabric", "counts"),
    [
        # 16 blocks of 72 nodes leave 9,216 uplinks, which 72 spines share evenly and 64 cannot.
        ("dgx-b300", 9216, {"switch": "q3400", "tier_count": 2}, [128, 72]),
        ("dgx-b300", 4096, {"switch": "sn5600", "tier_count": 2, "planes": 2}, [128, 64]),
        (
            "hgx-h100",
            16384,
            {"tiers": tiers((64, 64), (), switches=(TH5, "arista-7800r4"))},
            [256, 16],
        ),
        (
            "hgx-h100",
            4096,
            {"switch": TH5, "uplink_gbps": 800, "tiers": tiers((64, 32), ())},
            [64, 32],
        ),
        # 20 blocks, the last part-filled, and 5,120 links into cores of 64 ports.
        (
            "dgx-h100",
            5000,
            {"switch": QM, "tiers": tiers((32, 32), (32, 32), (64,))},
            [160, 160, 80],
        ),
        # 32 spine ports of 64 are held for a later tier, so the spines double.
        ("dgx-h100", 1024, {"switch": QM, "tiers": [{"down": 32}, {"up": 32}]}, [32, 32]),
    ],
)
def test_unpublished_designs_follow_port_arithmetic(node, gpus, fabric, counts):
    data = {"compute": {"node": node, "gpus": gpus}, "fabric": {"rails": 8, "planes": 1} | fabric}
    assert [tier.count for tier in solved(data).fabric.tiers] == counts


def test_rails_that_cannot_meet_are_pointed_to_rail_only():
    data = read("gb200-576")
    del data["fabric"]["topology"]
    solution = solved(data, explain="quick")
    assert solution.status == "infeasible"
    fixed = fabopt.with_changes(solution.instance, solution.explanation.fixes[0].changes)
    assert fixed.fabric.topology == "rail-only"
    assert_as_published(fabopt.solve(fixed, explain="none").fabric, "gb200-576")


@pytest.mark.parametrize(
    ("name", "links"),
    [("two-tiers", 2_048), ("eight-planes", 16_384), ("three-tiers", 131_072)],
)
def test_deepseek_links_between_switches(name, links):
    assert sum(t.count * t.up for t in searched(read(f"deepseek-{name}")).tiers) == links


@pytest.mark.parametrize(
    ("nodes", "cables"),
    [(31, [248, 256]), (63, [504, 512]), (95, [760, 768]), (512, [4096, 4096, 4096])],
)
def test_superpod_cables_by_layer(nodes, cables, tmp_path):
    solution = solved(read(f"superpod-{nodes}-nodes"))
    tier = {row["device"]: int(row["tier"]) for row in exported(solution, "devices", tmp_path)}
    links = (row for row in exported(solution, "links", tmp_path) if row["network"] == "compute")
    managers = {-1: 4} if nodes < 128 else {}
    assert Counter(tier[link["a_device"]] for link in links) == dict(enumerate(cables)) | managers


def test_the_bill_for_127_nodes(tmp_path):
    bill = exported(solved(read("superpod-127-nodes")), "bom", tmp_path)
    assert bought(bill, "compute", "qm9700") == 48
    numbers = Counter()
    for line in (line for line in bill if line["network"] == "compute"):
        numbers[line["part_number"].partition("-N0")[0]] += int(line["quantity"])
    assert numbers == {
        "MQM9700-NS2F": 48,
        "MMA4Z00-NS": 1536,
        "MMA4Z00-NS-FLT": 508,
        "MFP7E10": 2040,
        "MMA4Z00-NS400": 4,
        "MFP7E20": 2,
    }
    assert bought(bill, "storage", "qm9700") == 16
    assert bought(bill, "frontend", "sn4600c") == 8
    assert bought(bill, "management", "sn2201") == 8 + 2  # The ring that manages the switches.


def test_meta_has_a_leaf_and_copper_in_each_rack_of_16_gpus(tmp_path):
    solution = solved(read("meta-24k") | {"networks": "none"})
    devices = exported(solution, "devices", tmp_path)
    hosts, leaves = (Counter(d["rack"] for d in devices if d["tier"] == tier) for tier in "01")
    assert hosts == dict.fromkeys(leaves, 2)
    assert list(leaves.values()) == [1] * (8 * 192)
    assert bought(exported(solution, "bom", tmp_path), "compute", "400g-dac") == 24_576
    assert [island.nodes for island in solution.fabric.islands] == [192 * 2] * 8
    assert solution.fabric.leaf_oversubscription == 1
    assert 6.8 < solution.fabric.island_oversubscription <= 7


def test_colossus_has_groups_of_eight_racks_in_four_halls():
    fabric = searched(read("colossus-100k"))
    assert fabric.tiers[0].down * fabric.rails == 8 * fabric.nodes_per_rack * 8 == 512
    assert len({island.hall for island in fabric.islands}) == 4
    assert sum(island.nodes for island in fabric.islands) == 12_500


def test_cedar_7_halves_the_host_optics_and_bluefield_3_draws_50_w_more(tmp_path):
    fabric = {"switch": "sn5600", "tier_count": 2, "rails": 8, "planes": 1, "media": "multimode"}
    single, twin, dpu = (
        solved({"compute": {"node": "hgx-h100", "gpus": 1024, "nic": nic}, "fabric": fabric})
        for nic in ("connectx-7", "cedar-7", "bluefield-3")
    )
    bills = [exported(solution, "bom", tmp_path) for solution in (single, twin)]
    assert [bought(bill, "compute", "400g-sr4") for bill in bills] == [1024, 0]
    assert [bought(bill, "compute", "800g-2xsr4") for bill in bills] == [1536, 1536 + 512]
    assert dpu.halls[0].power_kw - single.halls[0].power_kw == pytest.approx(51.2, abs=0.2)


@pytest.mark.parametrize(
    ("node", "gpus", "fabric", "counts"),
    [
        ("t4-pcie", 8, {}, []),
        ("dgx-h100", 32, {"switch": QM}, [1]),
        ("dgx-h100", 32, {"switch": QM, "tiers": tiers((32, 32))}, [1]),
        # A dragonfly+ group has k/2 leaves and k/2 spines for k * k / 4 hosts.
        ("hgx-h100", 4096, {"topology": "dragonfly+", "island_gpus": 1024}, [128, 128]),
        ("hgx-h100", 4096, {"topology": "frontend-joined", "island_gpus": 2048}, [128, 64]),
        ("hgx-h100", 512, {"topology": "rail-only", "rails": 8}, [8]),
        ("hgx-h100", 1024, {"nic_ports": 2, "rails": 8}, [32, 16]),
    ],
)
def test_each_family_verifies_and_its_solution_pins_it(node, gpus, fabric, counts):
    usual = {"switch": QM, "planes": 1} if fabric else {}
    data = {"compute": {"node": node, "gpus": gpus}, "fabric": usual | fabric}
    solution = solved(data)
    assert [tier.count for tier in solution.fabric.tiers] == counts
    again = solved(data | {"fabric": solution.fabric.model_dump(mode="json")})
    assert (again.fabric, again.cost) == (solution.fabric, solution.cost)


def test_frontend_joined_islands_need_a_front_end():
    data = read("superpod-63-nodes") | {"networks": "none"}
    with pytest.raises(fabopt.InputError, match=r"networks\.frontend"):
        fabopt.parse_instance(data | {"fabric": {"topology": "frontend-joined"}})


def test_procurement_terms_reach_the_bill():
    data = read("superpod-127-nodes") | {"networks": "none"}
    terms = {
        "discounts": dict.fromkeys(("switches", "optics", "cables"), 0.25),
        "cold_spare_share": 0.04,
        "support_share": 0.2,
        "labor_usd_per_link": 20,
        "license_usd_per_switch": 1000,
        "license_usd_per_nic": 100,
    }
    list_usd = solved(data).cost.network_usd
    expected_usd = list_usd * 0.75 * 1.04 + 20 * 2040 + 1000 * 48 + 100 * 1016
    expected_usd += 0.2 * 0.75 * 32_870 * 48
    assert solved(data | {"procurement": terms}).cost.network_usd == pytest.approx(expected_usd)


def test_a_limit_on_fibers_moves_nodes_to_the_core_hall():
    def trunk_fibers(limit):
        halls = [{"name": name, "power_kw": 900} | limit for name in "ab"]
        halls[1]["position_m"] = [300, 0]
        data = {"compute": {"node": "dgx-h100", "gpus": 1024}, "site": {"halls": halls}}
        solution = solved(data | {"fabric": {"switch": QM, "rails": 8, "planes": 1}})
        return max(hall.trunk_fibers for hall in solution.halls)

    assert trunk_fibers({"max_fibers": 430}) <= 430 < trunk_fibers({})


def test_left_free_the_solver_is_no_dearer_at_the_same_step_time():
    job = {"model": "llama3-70b", "seq_len": 8192, "global_batch": 256}
    data = read("superpod-63-nodes") | {"objective": "cost"}
    pinned = solved(data | {"fabric": searched(data).model_dump(mode="json"), "jobs": [job]})
    run = pinned.jobs[0]
    slowdown = run.step_time_s / run.ideal_step_time_s
    free = solved(data | {"fabric": {}, "jobs": [job], "max_slowdown": slowdown})
    assert free.jobs[0].step_time_s <= run.step_time_s * (1 + 1e-9)
    assert free.cost.network_usd <= pinned.cost.network_usd


def test_islands_on_a_slow_front_end_are_proven_like_any_other():
    job = {"model": "llama3-70b", "seq_len": 4096, "global_batch": 128}
    fabric = {"topology": "frontend-joined", "switch": QM, "island_gpus": 128, "planes": 1}
    data = {"compute": {"node": "hgx-h100", "gpus": 512}, "jobs": [job]}
    solution = solved(data | {"fabric": fabric | {"tier_count": [1, 2]}})
    assert solution.status == "optimal"
    assert solution.jobs[0].step_time_s > 1.05 * solution.jobs[0].ideal_step_time_s


def test_islands_on_the_front_end_may_fill_several_halls():
    job = {"model": "llama3-70b", "seq_len": 4096, "global_batch": 128}
    halls = [{"name": name, "power_kw": 250} for name in "ab"]
    fabric = {"topology": "frontend-joined", "switch": QM, "island_gpus": 128, "planes": 1}
    compute = {"node": "hgx-h100", "gpus": 256, "spare_nodes": 0}
    data = {"compute": compute, "jobs": [job], "site": {"halls": halls}}
    solution = solved(data | {"fabric": fabric})
    assert [hall.gpus for hall in solution.halls] == [128, 128]
