"""Endpoints, management links and connectedness, as the exported tables show them."""

import csv
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import fabopt
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.graph import ENDPOINT, NETWORKS
from fabopt.fabric.wiring import graph_of
from fabopt.solution.opening import design_of
from fabopt.solution.service_phrases import service_sentences
from fabopt.verification.verify import check_wiring

HALLS = [{"name": "a", "power_kw": 800}, {"name": "b", "power_kw": 800}]
OWN = [
    {"name": "WEKA pod", "count": 9, "ports": 3, "power_w": 1500, "price_usd": 90_000},
    {"name": "pdu", "count": 70, "network": "management", "rack_units": 0, "power_w": 0},
]
CASES = {
    "small": {"gpus": 32},
    "superpod": {"gpus": 1016, "networks": "full"},
    "halls": {"gpus": 1024, "site": {"halls": HALLS}},
    "own": {"gpus": 64, "networks": {"endpoints": OWN}},
    "paired": {"gpus": 32, "networks": {"management": {"ports_per_host": 2, "rails": 2}}},
}


def instance(gpus, node="dgx-h100", switch="qm9700", **more):
    data = {"compute": {"node": node, "gpus": gpus}, "fabric": {"switch": switch}}
    return fabopt.parse_instance(data | more)


@cache
def solved(name):
    return fabopt.solve(instance(**CASES[name]), explain="none")


def table(solution, name, folder):
    fabopt.export_solution(solution, name, folder / name)
    return list(csv.DictReader((folder / name).read_text().splitlines()))


@pytest.mark.parametrize("name", CASES)
def test_every_network_is_connected_and_every_device_managed(name, tmp_path):
    devices, links = (table(solved(name), each, tmp_path) for each in ("devices", "links"))
    switches = {row["device"] for row in devices if int(row["tier"]) > 0}
    for network in solved(name).instance.networks.present():
        graph = nx.Graph((r["a_device"], r["b_device"]) for r in links if r["network"] == network)
        assert nx.is_connected(graph.subgraph(switches))
    managed = {row["a_device"] for row in links if row["network"] == "management"}
    assert managed >= {row["device"] for row in devices if row["network"] != "management"}


def test_a_superpod_gets_the_published_head_nodes_and_its_storage_rate(tmp_path):
    devices, links = (table(solved("superpod"), each, tmp_path) for each in ("devices", "links"))
    counts = Counter(row["model"] for row in devices)
    assert (counts["head"], counts["manager"], counts["storage-manager"]) == (4, 2, 2)
    storage = [r for r in links if r["a_device"][:8] == "storage0" and r["network"] == "storage"]
    assert sum(int(row["gbps"]) for row in storage) / 10 >= 1016 * 0.16
    assert all(row["rack"] and float(row["power_w"]) > 0 for row in devices)


def test_own_endpoints_replace_the_usual_ones_and_are_priced(tmp_path):
    solution = solved("own")
    endpoints = [row for row in table(solution, "devices", tmp_path) if int(row["tier"]) < 0]
    assert Counter(row["model"] for row in endpoints) == {"weka-pod": 9, "pdu": 70}
    [line] = [row for row in table(solution, "bom", tmp_path) if "weka" in row["item"]]
    assert float(line["total_usd"]) == 810_000
    assert "the pdu devices are not priced" in next(service_sentences(solution))


def test_the_summary_says_whether_a_manager_has_ports():
    assert "no leaf port free" in " ".join(service_sentences(solved("halls")))
    assert "8 free leaf ports" in " ".join(service_sentences(solved("superpod")))


@pytest.mark.parametrize(
    ("node", "networks", "expected"),
    [
        ("dgx-h100", "lean", (100, "sn4600c")),
        ("dgx-h100", "full", (200, "sn5600")),
        ("dgx-b300", "lean", (400, "sn5600")),
        ("dgx-b300", {"frontend": {"gbps": 100}}, (100, "sn4600c")),
        ("dgx-b300", {"frontend": {"switch": "sn4600c"}}, (100, "sn4600c")),
    ],
)
def test_the_front_end_suits_the_node(node, networks, expected):
    from fabopt.catalog.catalog import builtin_catalog

    asked = instance(64, node, networks=networks)
    again = fabopt.parse_instance(asked.model_dump(mode="json"))
    frontend = again.networks.for_node(builtin_catalog().nodes[node])["frontend"]
    assert (frontend.gbps, frontend.switch) == expected


@pytest.mark.parametrize(
    ("endpoint", "words"),
    [
        ({"network": "storage"}, "no storage network"),
        ({"gbps": 400}, r"ports of \[100\] Gb/s only"),
        ({"power_w": 1e6}, "height and power"),
        ({"network": "management", "gbps": 100}, "needs gbps 1"),
        ({"name": "!"}, "needs a letter"),
    ],
)
def test_an_endpoint_that_cannot_be_built_is_refused(endpoint, words):
    with pytest.raises(fabopt.InputError, match=words):
        fabopt.solve(instance(32, networks={"endpoints": [endpoint]}))


def _peers(graph):
    tier = graph.devices.tier
    return (graph.links.network == 1) & (tier[graph.links.a] == tier[graph.links.b])


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (lambda graph: graph.is_management_link, "does not have one management link"),
        (lambda graph: graph.devices.tier[graph.links.a] == ENDPOINT, "lacks some of its 8 links"),
        (_peers, "is cut off from the rest of the frontend network"),
    ],
)
def test_verify_misses_each_kind_of_link(lost, words):
    solution = solved("small")
    graph = graph_of(design_of(solution))
    bill = Bill(replace(graph, links=graph.links.select(~lost(graph))))
    assert words in "\n".join(check_wiring(bill, solution.fabric, solution.instance.networks))


def test_a_file_of_the_first_release_gains_no_endpoints():
    saved = fabopt.load_solution(Path(__file__).parents[1] / "solution/saved/zero3-solution.json")
    assert np.all(graph_of(design_of(saved)).is_tree_link)
    assert next(service_sentences(saved)).startswith("None")


def test_a_large_management_network_is_sized_for_what_its_hosts_send():
    data = {"compute": {"node": "gb300-nvl72", "gpus": 14_400}, "fabric": {"switch": "sn5600"}}
    graph = graph_of(design_of(fabopt.solve(fabopt.parse_instance(data), explain="none"))).trees()
    links = graph.links.select(graph.links.network == NETWORKS.index("management"))
    hosts_gbps, _, upper_gbps = np.bincount(graph.devices.tier[links.a], links.gbps)
    assert hosts_gbps <= upper_gbps < 2 * hosts_gbps
