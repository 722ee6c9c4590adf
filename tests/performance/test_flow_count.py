"""The count flow by flow. `benchmarks/audit.py` runs the full tables."""

import random

import networkx as nx
import numpy as np
import pytest

import contention_cases
import fabopt
from damage_cases import exported, small, write_plain, write_rows
from fabopt import read_fabric
from fabopt.fabric.wiring import graph_of
from fabopt.instance.job import Layout
from fabopt.performance.cluster import count_ranks
from fabopt.performance.traffic.flow_count import FlowCount
from fabopt.performance.traffic.flow_network import FlowNetwork, flow_network
from fabopt.performance.traffic.flows import PP
from fabopt.performance.traffic.link_loads import Demands, Routes
from fabopt.solution.opening import cluster_of, design_of
from flow_cases import ROUTINGS, beside_closed_form, broken, compare, workload_on


@pytest.mark.parametrize("seed", range(6))
def test_equals_the_closed_form_on_an_intact_design(seed):
    pairs = beside_closed_form(contention_cases.random_fabric(seed, 32), seed)
    assert any(closed["fabric_s_per_byte"].any() for _, closed in pairs)
    for flows, closed in pairs:
        for field in ("domain_ranks", "fabric_s_per_byte", "path_latency_s"):
            np.testing.assert_allclose(flows[field], closed[field], rtol=1e-9)


def dragonfly(islands, halls):
    """Leaves at 1:1, and three spines to an island with 12 links to the others each."""
    tiers = [{"down": 16, "up": 18}, {"up": 12, "count": 3 * islands}]
    data = {
        "compute": {"node": "hgx-h100", "gpus": 64 * islands},
        "site": {"halls": [{"name": f"h{n}"} for n in range(halls)]},
        "fabric": {"topology": "dragonfly+", "switch": "qm9700", "rails": 1, "tiers": tiers},
        "networks": "none",
    }
    data["fabric"] |= {"island_gpus": 64, "islands": [{"hall": "h0", "nodes": 8}] * islands}
    return fabopt.solve(fabopt.parse_instance(data), explain="none")


@pytest.mark.parametrize(("islands", "halls"), [(2, 1), (2, 3), (3, 1), (4, 1), (5, 2)])
def test_a_dragonfly_equals_the_closed_form_when_each_island_sends_all_to_the_next(islands, halls):
    solution = dragonfly(islands, halls)
    design, workload = design_of(solution), workload_on(solution)
    schedule = {"micro_batch": 1, "recompute": "none", "zero_stage": 1, "sequence_parallel": False}
    layout = Layout(tp=8, cp=1, ep=1, pp=islands, dp=8, virtual_stages=2, **schedule)
    cluster, ranks = cluster_of(solution)[1], np.arange(layout.gpus)
    links = flow_network(graph_of(design), 8)
    flows = FlowCount(workload, layout, cluster, ranks, *links, "adaptive").traffic()[PP]
    closed = count_ranks(workload, layout, cluster, ranks)[PP]
    assert flows["fabric_s_per_byte"] == pytest.approx(
        closed["fabric_s_per_byte"], rel=0.002, abs=0
    )
    # 64 hops leave by 36 links. One share of them goes directly, and the rest takes two links.
    even_s = 64 / 36 * 8e-9 / 400 / solution.time_model.adaptive_efficiency
    assert closed["fabric_s_per_byte"] == pytest.approx((2 - 2 / islands) * even_s, rel=1e-9, abs=0)


@pytest.mark.parametrize("step", [1, 2, 5])
def test_a_dragonfly_detours_through_the_leaves_of_a_third_island(step):
    """Each spine has the one link to some island, so hardly any spine leads on to the next."""
    islands, width = 9, 8
    spine = np.arange(islands * width).reshape(islands, width)
    leaf = spine + spine.size
    pairs = [(a, b) for own in range(islands) for a in leaf[own] for b in spine[own]]
    pairs += [
        (spine[own, k - 1], spine[(own + k) % islands, k + 3])
        for own in range(islands)
        for k in range(1, 5)
    ]
    network = FlowNetwork.joining(np.repeat([2, 1], spine.size), *np.array(pairs).T)
    demands = Demands(np.roll(leaf, step, axis=0).ravel(), leaf.ravel(), np.ones(leaf.size))
    ones = np.ones(len(network.tail))
    routes = Routes(network.bundles, ones, demands, 0, network.tier == 1)
    load = routes.balanced(ones[routes.used], 0 * ones[routes.used])[1]
    # An island sends 8 over 8 links. One share goes directly, and the rest takes two links.
    assert load.max() == pytest.approx(2 - 2 / islands, rel=0.02)
    into, out_of = (np.bincount(end[routes.used], load) for end in (network.head, network.tail))
    np.testing.assert_allclose(into, out_of)


@pytest.mark.parametrize(("seed", "routing"), [(2, "hashed"), (4, "adaptive"), (7, "sprayed")])
def test_agrees_with_a_flow_simulator_on_a_damaged_fabric(seed, routing, tmp_path):
    contention_cases.require_simgrid()
    rows = compare(seed, tmp_path, routing, most_nodes=24, pieces=3_000)
    assert [row.model_s for row in rows] == pytest.approx(
        [row.fullest_s for row in rows], rel=0.005
    )
    assert [row for row in rows if abs(row.error) > 0.05] == []
    assert any(row.simulated_s > 1.1 * row.intact_s for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_loads_on_any_graph_follow_its_shortest_paths(seed):
    graph, rng = nx.random_regular_graph(3, 80, seed), random.Random(seed)
    network = FlowNetwork.joining(np.ones(80, int), *np.array(graph.edges).T)
    pairs = [(rng.randrange(80), target, rng.random()) for target in range(80) for _ in range(2)]
    expected = dict.fromkeys(zip(network.tail, network.head, strict=True), 0.0)
    for source, target, size in pairs:
        paths = list(nx.all_shortest_paths(graph, source, target))
        for hop in (hop for path in paths for hop in nx.utils.pairwise(path)):
            expected[hop] += size / len(paths)
    ones = np.ones(len(network.tail))
    routes = Routes(network.bundles, ones, Demands(*map(np.array, zip(*pairs, strict=True))), 0)
    load = np.zeros(len(ones))
    load[routes.used] = routes.loads(ones[routes.used], by_path=True)
    np.testing.assert_allclose(load, list(expected.values()))


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("seed", range(4))
def test_a_recount_gives_what_a_new_count_does(seed, routing, tmp_path):
    rows, rng = exported(small(), tmp_path), random.Random(seed)
    network, intact = flow_network(read_fabric(write_rows(tmp_path / "a.csv", rows)).graph, 8)
    damaged = read_fabric(write_rows(tmp_path / "b.csv", broken(rows, rng))).graph
    spare = np.stack([network.tail, network.head], axis=1)
    state = flow_network(damaged, 8, spare=spare)[1]
    layout = contention_cases.random_layout(rng, 24, True)
    job = workload_on(small()), layout, cluster_of(small())[1], np.arange(layout.gpus), network
    counts = [FlowCount(*job, each, routing) for each in (intact, state)]
    fresh = [count.traffic()["fabric_s_per_byte"] for count in counts]
    assert (fresh[1] > fresh[0]).any()
    for count, other, expected in zip(counts, (state, intact), fresh[::-1], strict=True):
        tolerance = 0.02 if routing == "adaptive" else 1e-9
        np.testing.assert_allclose(count.traffic(other)["fabric_s_per_byte"], expected, tolerance)


def test_only_adaptive_routing_spares_a_slow_link(tmp_path):
    rows = exported(small(), tmp_path)
    layout = contention_cases.random_layout(random.Random(1), 24, True)
    job = workload_on(small(), True), layout, cluster_of(small())[1], np.arange(layout.gpus)

    def worst(routing):
        links = flow_network(read_fabric(write_plain(tmp_path / "a.csv", rows)).graph, 8)
        return FlowCount(*job, *links, routing).traffic()["fabric_s_per_byte"].max()

    intact = worst("adaptive")
    spine = next(row["b_device"] for row in rows if row["a_device"] == "leaf0009")
    own = [row for row in rows if row["a_device"] == "leaf0009"]
    slowed = [row for row in own if row["b_device"] == spine]
    for row in slowed:
        row["gbps"] = "100"
    assert worst("adaptive") / intact == pytest.approx(4 / (4 - 0.75 * len(slowed)), rel=0.01)
    assert worst("hashed") / intact == pytest.approx(4) == worst("sprayed") / intact
