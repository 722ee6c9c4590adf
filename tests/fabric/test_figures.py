"""The closed forms against networkx on the wiring graph."""

import random
from collections import Counter
from functools import cache
from itertools import combinations

import networkx as nx
import pytest

import fabopt
from fabopt.catalog.parts import COPPER_KINDS
from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.wiring import graph_of
from fabopt.solution.opening import design_of
from varied_instances import varied_instance
from verify_cases import THREE_TIERS, solved


class Graph:
    """The compute fabric. A vertex is a switch's number, or a NIC as (host, index)."""

    def __init__(self, solution):
        self.design = design = design_of(solution)
        self.wiring, context = graph_of(design), design.context
        links, self.node_gbps = self.wiring.links, context.node.nics * context.nic.gbps
        self.active = {node for node in range(context.nodes) if design.is_active[node]}
        self.graph, self.node_of = nx.Graph(), {}
        self.is_counted = (links.network == 0) & (self.wiring.devices.tier[links.a] >= 0)
        for row in self.is_counted.nonzero()[0]:
            lower, upper = int(links.a[row]), int(links.b[row])
            if self.wiring.devices.tier[lower] == 0:
                lower = lower, (int(links.a_port[row]) - 1) // solution.fabric.nic_ports
                self.node_of[lower] = lower[0] // context.node.hosts
            gbps = self.graph.get_edge_data(lower, upper, {"capacity": 0})["capacity"]
            gbps += context.link_types[links.link_type[row]].mode.gbps
            self.graph.add_edge(lower, upper, capacity=gbps)
        self.switches = self.graph.subgraph(self.graph.nodes - self.node_of.keys()).copy()

    def flow_gbps(self, senders, receivers):
        graph = self.switches.to_directed()
        for nic, node in self.node_of.items():
            for leaf, link in self.graph[nic].items():
                if node in senders or node in receivers:
                    ends = ("in", leaf) if node in senders else (leaf, "out")
                    gbps = graph.get_edge_data(*ends, {"capacity": 0})["capacity"]
                    graph.add_edge(*ends, capacity=gbps + link["capacity"])
        return nx.maximum_flow_value(graph, "in", "out")

    def groups(self):
        """The active nodes below each switch, found by walking down."""
        tier = self.wiring.devices.tier
        below = {nic: {node} & self.active for nic, node in self.node_of.items()}
        for switch in sorted(self.switches):
            children = [
                v for v in self.graph[switch] if v in self.node_of or tier[v] < tier[switch]
            ]
            below[switch] = set().union(*(below[child] for child in children))
        return {frozenset(below[s]) for s in self.switches} - {frozenset(), frozenset(self.active)}


@cache
def varied(seed):
    instance = fabopt.parse_instance(varied_instance(seed, most_nodes=28, jobs=False))
    return fabopt.solve(instance, explain="none")


@pytest.fixture(scope="module")
def cases():
    solutions = [
        *map(varied, [*range(201, 218), 236, 238, 244, 249, 254, 258]),
        solved(),
        solved("planes"),
        solved("dragonfly"),
    ]
    cases = [(s, Graph(s)) for s in solutions if s.fabric and s.compute.gpus > 8]
    assert {s.fabric.topology for s, _ in cases} == {
        "clos",
        "rail-only",
        "dragonfly+",
        "frontend-joined",
    }
    return cases


def test_bandwidths_are_those_of_the_tightest_cut(cases):
    for solution, graph in cases:
        count, gpus = len(graph.active), graph.design.context.node.gpus
        paired = uniform = graph.node_gbps
        for group in graph.groups():
            gbps, rest = graph.flow_gbps(group, graph.active - group), count - len(group)
            paired = min(paired, gbps / min(len(group), rest))
            uniform = min(uniform, gbps * (count - 1) / (len(group) * rest))
        figures = solution.figures
        found = figures.bisection_share * graph.node_gbps, figures.all_to_all_gbps * gpus
        if solution.fabric.topology == "dragonfly+":
            assert found[0] <= paired + 1e-9 and found[1] <= uniform + 1e-9
        else:
            assert found == pytest.approx((paired, uniform)), solution.name


def test_every_halving_carries_the_bisection(cases):
    rng = random.Random(0)
    for solution, graph in cases:
        nodes = sorted(graph.active)
        for half in (nodes[: len(nodes) // 2], rng.sample(nodes, len(nodes) // 2)):
            gbps = graph.flow_gbps(set(half), graph.active - set(half))
            assert gbps >= 1000 * solution.figures.bisection_tbps - 1e-6, solution.name


def test_with_equal_islands_the_bisection_is_the_cut_between_them():
    data = {"compute": {"node": "dgx-h100", "gpus": 384}, "fabric": THREE_TIERS}
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    gbps = Graph(solution).flow_gbps(set(range(24)), set(range(24, 48)))
    assert solution.figures.bisection_share == pytest.approx(1 / 4)
    assert 1000 * solution.figures.bisection_tbps == pytest.approx(gbps)


def test_a_dragonfly_is_bound_by_its_thinnest_pair_of_islands():
    solution = solved("dragonfly")
    graph, between = Graph(solution), Counter()
    tier, island = graph.wiring.devices.tier, graph.wiring.devices.group
    for one, other, gbps in graph.switches.edges(data="capacity"):
        if tier[one] == tier[other]:
            between[frozenset((island[one], island[other]))] += gbps
    assert len(between) == 6
    # Four islands of 64 GPUs: each GPU sends 64 of its 248 messages over one pair's links.
    assert solution.figures.all_to_all_gbps == pytest.approx(min(between.values()) * 248 / 64**2)
    assert 1000 * solution.figures.bisection_tbps == pytest.approx(4 * min(between.values()))


def test_hops_are_the_longest_shortest_path(cases):
    for solution, graph in cases:
        leaves = {leaf for nic in graph.node_of for leaf in graph.graph[nic]}
        lengths = (nx.single_source_shortest_path_length(graph.switches, leaf) for leaf in leaves)
        longest = max(hops for to in lengths for leaf, hops in to.items() if leaf in leaves)
        assert solution.figures.hops == longest + 1, solution.name


def test_copper_is_counted_link_by_link(cases):
    for solution, graph in cases:
        bill = Bill(graph.wiring)
        kinds = [bill.classes[c].hookup.kind for c in bill.class_of_link[graph.is_counted]]
        share = sum(kind in COPPER_KINDS for kind in kinds) / len(kinds)
        assert solution.figures.copper_share == pytest.approx(share)


def test_the_worst_switch_failure(cases):
    for solution, graph in cases:
        node, worst = graph.design.context.node, 0
        for switch in nx.articulation_points(graph.graph):
            if switch in graph.node_of:
                continue
            rest = graph.graph.subgraph(nx.node_connected_component(graph.graph, switch) - {switch})
            parts = [part & graph.node_of.keys() for part in nx.connected_components(rest)]
            linked = [part for part in parts if len(part) > 1]
            assert not list(combinations(linked, 2)), "only a NIC's last leaf may cut anything off"
            lost = [nic for part in parts if len(part) == 1 for nic in part]
            worst = max(worst, sum(graph.node_of[nic] in graph.active for nic in lost))
        assert solution.figures.gpus_cut_off == worst * node.gpus // node.nics, solution.name
