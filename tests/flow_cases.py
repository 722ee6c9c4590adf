"""The flow count beside the closed form on intact fabrics, and beside SimGrid on damaged ones."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise, permutations
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

import contention_cases as cases
import fabopt
from damage_cases import exported, is_host, of, small_data, swap, write_rows
from export_readers import run
from fabopt.fabric.capacities import campus_latency_s, design_paths
from fabopt.fabric.wiring import graph_of
from fabopt.instance.job import Job, Layout
from fabopt.performance.cluster import traffic_time_s
from fabopt.performance.pattern import Pattern, gpu_of_rank
from fabopt.performance.traffic.closed_form import count_pattern
from fabopt.performance.traffic.flow_count import FlowCount
from fabopt.performance.traffic.flow_network import flow_network
from fabopt.performance.traffic.flows import DP, EP, PP
from fabopt.performance.training.collectives import all_gather_s, all_to_all_s, send_s
from fabopt.performance.workload import workload_of
from fabopt.solution.built import built_of
from fabopt.solution.job_view import Line
from fabopt.solution.opening import cluster_of, design_of
from fabopt.solution.placed_score import gpus_on

GPUS, BYTES = cases.GPUS, cases.BYTES
ROUTINGS = ("hashed", "adaptive", "sprayed")
SMALL_MOE = (
    fabopt.builtin_catalog().models["qwen3-235b-a22b"].model_copy(update={"layers": 8}).model_dump()
)
SWITCHES = ({"switch": "qm9700"}, {"switch": "sn5600", "nic_ports": 1})


def workload_on(solution, at_line_rate=False):
    catalog, node = solution.catalog, solution.catalog.nodes[solution.compute.node]
    gpu, constants = catalog.gpus[node.gpu], solution.time_model
    if at_line_rate:
        gpu = gpu.model_copy(update={"scale_up_gb_per_s": 1e10})
        constants = constants.model_copy(update=cases.LINE_RATE | {"ecmp_efficiency": 1.0})
    job = Job(model="mixtral-8x22b", seq_len=4096, global_batch=4096)
    model = fabopt.builtin_catalog().models[job.model]
    return workload_of(job, model, node, gpu, catalog.nics[solution.compute.nic], constants)


def beside_closed_form(solution, seed):
    """For a few patterns of a random layout: the traffic flow by flow, and in closed form."""
    design, workload, rng = design_of(solution), workload_on(solution), random.Random(seed)
    node, graph, cluster = workload.node, graph_of(design), cluster_of(solution)[1]
    nodes = design.context.nodes
    line, paths = Line(design, np.arange(nodes)), design_paths(design)
    strip = line.strip(paths, campus_latency_s(design), nodes * node.gpus)
    pp = rng.choice([pp for pp in (1, 2, 4) if pp <= nodes])
    stage = nodes // pp * node.gpus
    tp = rng.choice([1, 2, 4])
    ep = rng.choice([ep for ep in range(node.gpus, stage + 1, node.gpus) if stage % ep == 0])
    schedule = {"micro_batch": 1, "recompute": "none", "zero_stage": 1, "sequence_parallel": False}
    layout = Layout(
        tp=tp,
        cp=1,
        ep=ep,
        pp=pp,
        dp=stage // tp,
        virtual_stages=rng.choice([1, 2]) if pp > 1 else 1,
        **schedule,
    )
    links = flow_network(graph, graph.host_ports)
    routing, pairs = cluster.routing.mode, []
    for inner, stages in ((stage, 1), (node.gpus, pp)):
        pattern = Pattern(inner_gpus=inner, stages=stages, domain_gpus=node.gpus)
        gpus = gpu_of_rank(pattern, layout, node)
        count = FlowCount(workload, layout, cluster, gpus, *links, routing)
        pairs.append((count.traffic(), count_pattern(workload, layout, pattern, strip)))
    return pairs


def broken(rows, rng):
    """Some uplinks down or slow, most of them on one switch, and a host's link slow or down."""
    rows = [dict(row) for row in rows]
    uplinks = [row for row in rows if not is_host(row["a_device"])]
    counts, worst = Counter(row["a_device"] for row in uplinks), rng.choice(uplinks)["a_device"]
    own = [row for row in uplinks if row["a_device"] == worst]
    for row in rng.sample(own, len(own) // 2) + rng.sample(uplinks, len(uplinks) // 25 + 1):
        if rng.random() < 0.3:
            row["gbps"] = str(max(int(row["gbps"]) // 2, 25))
        elif counts[row["a_device"]] > 1 and row in rows:
            counts[row["a_device"]] -= 1
            rows.remove(row)
    port = rng.choice([row for row in rows if is_host(row["a_device"])])
    if (draw := rng.random()) < 0.2:
        rows.remove(port)
    elif draw < 0.4:
        port["gbps"] = str(int(port["gbps"]) // 2)
    return rows


def beside_every_placement(seed, folder, job_hosts=4):
    """`place` on nine damaged servers in three blocks, and the time of every order of hosts."""
    rng, gpus = random.Random(seed), job_hosts * GPUS
    data = small_data(tiers=[{"down": 3, "up": 2}, {"count": 2}], **SWITCHES[seed % 2])
    data["compute"] = {"node": "hgx-h100", "gpus": 9 * GPUS}
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    rows = broken(exported(solution, folder), rng)
    for host in rng.sample(cluster_of(solution)[0][::3], 2):
        swap(*rng.sample(of(rows, host), 2))
    pp = rng.choice([1, 2])
    layout = {"tp": rng.choice([1, 2]), "cp": 1, "pp": pp, "ep": rng.choice([8, gpus // pp])}
    job = {"model": SMALL_MOE, "seq_len": 2048, "global_batch": 64, "layout": layout}
    asked = fabopt.parse_instance(data | {"jobs": [job | {"gpus": gpus}]})
    path = write_rows(folder / "links.csv", rows)
    free = sorted(rng.sample(cluster_of(solution)[0], job_hosts + 2))
    placed, fabric = fabopt.place(asked, path, nodes=free), fabopt.read_fabric(path)
    built, layout = built_of(placed.fabric, placed.catalog), placed.jobs[0].layout
    workload = built.workload(asked.jobs[0], placed.catalog, placed.time_model)
    network, state = flow_network(fabric.graph, fabric.homes.shape[1])
    state, times_s = state.of_hosts([fabric.names.index(name) for name in built.names]), {}
    for hosts in permutations(free, len(placed.jobs[0].hosts)):
        ranks = gpus_on(built.numbers(hosts, "hosts"), layout, GPUS)
        mode = built.cluster.routing.mode
        count = FlowCount(workload, layout, built.cluster, ranks, network, state, mode)
        times_s[hosts] = traffic_time_s(workload, layout, count.traffic())
    return placed, times_s


class Paths:
    """Every shortest path of each flow over the rows, and the share of the flow that it takes."""

    def __init__(self, rows, hosts, nic_ports):
        self.nics, self.switches, gbps = defaultdict(dict), nx.MultiGraph(), Counter()
        for row in rows:
            lower, upper = row["a_device"], row["b_device"]
            if is_host(lower):
                nic, plane = divmod(int(row["a_port"]) - 1, nic_ports)
                lower = hosts.index(lower) * GPUS + nic
                self.nics[lower][plane] = upper
                self.switches.add_node(upper)
            else:
                self.switches.add_edge(lower, upper)
            gbps.update(dict.fromkeys([(lower, upper), (upper, lower)], float(row["gbps"])))
        self.number = {link: index for index, link in enumerate(gbps)}
        self.bytes_per_s = np.array(list(gbps.values())) * 1e9 / 8

    def legs(self, flows):
        """A flow is split evenly over planes. A GPU whose NIC is down uses its neighbor's."""
        for sender, receiver, size in flows:
            one, other = (gpu if self.nics[gpu] else gpu ^ 1 for gpu in (sender, receiver))
            planes = self.nics[one].keys() & self.nics[other].keys()
            for plane in planes:
                leaves = self.nics[one][plane], self.nics[other][plane]
                ports = [self.number[one, leaves[0]], self.number[leaves[1], other]]
                yield leaves, ports, size / len(planes)

    def routed(self, flows, routing):
        legs, sizes = list(self.legs(flows)), Counter()
        for leaves, _, size in legs:
            sizes[leaves] += size
        paths = {leaves: list(nx.all_shortest_paths(self.switches, *leaves)) for leaves in sizes}
        shares = self._best(paths, sizes) if routing == "adaptive" else self._even(paths)
        return [
            (round(size * share), [*ports, *map(self.number.get, pairwise(path))])
            for leaves, ports, size in legs
            for path, share in zip(paths[leaves], shares[leaves], strict=True)
            if share > 1e-6
        ]

    def _even(self, paths):
        """Each switch deals its traffic evenly to the links that lead on."""
        shares, links = {}, self.switches.number_of_edges
        for leaves, options in paths.items():
            onward = Counter()
            for hop in {hop for path in options for hop in pairwise(path)}:
                onward[hop[0]] += links(*hop)
            shares[leaves] = [
                np.prod([links(*h) / onward[h[0]] for h in pairwise(p)]) for p in options
            ]
        return shares

    def _best(self, paths, sizes):
        """By linear programming, the shares that leave the fullest link emptiest."""
        columns = [(leaves, path) for leaves, options in paths.items() for path in options]
        links, count, row_of = len(self.number), len(columns), {k: i for i, k in enumerate(paths)}
        cells = [(-1.0, link, count) for link in range(links)] + [
            (sizes[leaves] / self.bytes_per_s[self.number[hop]], self.number[hop], column)
            for column, (leaves, path) in enumerate(columns)
            for hop in pairwise(path)
        ]
        values, *places = zip(*cells, strict=True)
        whole = ([1.0] * count, ([row_of[leaves] for leaves, _ in columns], range(count)))
        result = linprog(
            [0] * count + [1],
            coo_array((values, places)),
            np.zeros(links),
            coo_array(whole, shape=(len(paths), count + 1)),
            np.ones(len(paths)),
        )
        shares = iter(result.x)
        return {leaves: [next(shares) for _ in options] for leaves, options in paths.items()}


class Comparison(NamedTuple):
    seed: int
    routing: str
    collective: str
    model_s: float
    intact_s: float
    simulated_s: float
    fullest_s: float
    """The time of the fullest link, on the routes that SimGrid is given."""

    @property
    def error(self):
        return self.model_s / self.simulated_s - 1


def collective_seconds(workload, layout, traffic):
    work = workload.work
    return {
        "ring": all_gather_s(work, BYTES, float(layout.dp), traffic[DP]),
        "all-to-all": all_to_all_s(work, BYTES, BYTES, float(layout.ep), traffic[EP]),
        "pipeline": send_s(work, BYTES, True, traffic[PP]),
    }


def in_pieces(routed, pieces):
    """SimGrid gives each transfer an equal share of a link, so a large one is cut into several.

    Uncut, a flow that is spread over more paths would get more of a link than its neighbors. A
    path that carries under a piece still counts as one, so there must be several for each path.
    """
    piece = sum(size for size, _ in routed) / pieces
    counts = [max(round(size / piece), 1) for size, _ in routed]
    return [
        (size // n, path) for (size, path), n in zip(routed, counts, strict=True) for _ in range(n)
    ]


def compare(seed, folder, routing, most_nodes=32, pieces=10_000):
    """Each collective on one random fabric, damaged, saved as a file and imported."""
    solution, rng = cases.random_fabric(seed, most_nodes), random.Random(seed)
    hosts, cluster = cluster_of(solution)
    intact = exported(solution, folder)
    rows, layout = broken(intact, rng), cases.random_layout(rng, len(hosts), True)
    nodes = rng.sample(range(len(hosts)), len(hosts)) if seed % 3 == 0 else range(len(hosts))
    gpus = (np.array(nodes)[:, None] * GPUS + np.arange(GPUS)).ravel()[: layout.gpus]
    workload, predicted = workload_on(solution, at_line_rate=True), []
    for each in (rows, intact):
        fabric = fabopt.read_fabric(write_rows(folder / "links.csv", each))
        network, state = flow_network(fabric.graph, fabric.homes.shape[1])
        order = [fabric.names.index(host) for host in hosts]
        state = state.of_hosts(order)
        count = FlowCount(
            workload, layout, replace(cluster, levels=()), gpus, network, state, routing
        )
        predicted.append(collective_seconds(workload, layout, count.traffic()))
    stages = gpus.reshape(layout.pp, layout.dp, layout.tp)
    pipelines, paths = (
        stages.reshape(layout.pp, -1).T,
        Paths(rows, hosts, solution.fabric.nic_ports),
    )
    phases = [
        (name, in_pieces(paths.routed(listed, routing), pieces))
        for name, flows in (
            ("ring", cases.ring_flows(stages.transpose(0, 2, 1).reshape(-1, layout.dp).tolist())),
            ("all-to-all", cases.all_to_all_flows(gpus.reshape(-1, layout.ep).tolist())),
            ("pipeline", cases.pipeline_flows(pipelines.tolist())),
            ("pipeline", cases.pipeline_flows(pipelines[:, ::-1].tolist())),
        )
        if (listed := list(flows))
    ]
    problem = {"bytes_per_s": paths.bytes_per_s.tolist(), "phases": [p for _, p in phases]}
    script = Path(__file__).with_name("simgrid_flows.py")
    seconds = json.loads(run([cases.SYSTEM_PYTHON, "-I", script], input=json.dumps(problem)))
    slowest, fullest = Counter(), Counter()
    for (name, transfers), time_s in zip(phases, seconds, strict=True):
        load = np.zeros(len(paths.bytes_per_s))
        for size, path in transfers:
            load[path] += size
        slowest[name] = max(slowest[name], time_s)
        fullest[name] = max(fullest[name], (load / paths.bytes_per_s).max())
    return [
        Comparison(
            seed, routing, name, *(times[name] for times in predicted), time_s, fullest[name]
        )
        for name, time_s in slowest.items()
    ]
