"""ZCube(128,2) beside our designs, for GPT-3 175B on 16,384 GPUs. All are timed flow by flow.

Usage: python benchmarks/zcube.py

ZCube is from Yan et al., "From ATOP to ZCube", SIGCOMM 2025.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tables import header, row

import fabopt
from fabopt.csv_text import write_csv
from fabopt.fabric.costing.link_types import link_type_of
from fabopt.fabric.floor.distances import RISE_M, SLACK
from fabopt.fabric.floor.rack_grid import rack_positions_m
from fabopt.fabric.records import FLOOR_USD, OPTICS, STOCK_M
from fabopt.fabric.wiring import graph_of
from fabopt.placement.built_clusters import open_topology
from fabopt.solution.opening import design_of

SIDE, HOST_GPUS, GBPS, SWITCH = 128, 8, 200, "tomahawk5"
GPUS = SIDE * SIDE
CLUSTER = {
    "compute": {"node": "hgx-h100", "gpus": GPUS, "spare_nodes": 0},
    "jobs": [{"model": "gpt3-175b", "seq_len": 2048, "global_batch": 8192}],
}
OURS = {
    "Ours, by default": {},
    "Ours, `cost` within 5% of ideal": {"objective": "cost", "max_slowdown": 1.05},
    "Ours, non-blocking": {"fabric": {"leaf_oversubscription": 1, "island_oversubscription": 1}},
}
ROUTINGS = ("hashed", "adaptive")


def zcube_links() -> Iterator[tuple[str, int, str, int, int]]:
    """GPU a x 128 + b links to the switches A[a] and B[b], and every A to every B."""
    for gpu in range(GPUS):
        (a, b), (host, slot) = divmod(gpu, SIDE), divmod(gpu, HOST_GPUS)
        yield f"node{host:04}", 2 * slot + 1, f"switch-a{a:03}", b + 1, GBPS
        yield f"node{host:04}", 2 * slot + 2, f"switch-b{b:03}", a + 1, GBPS
        yield f"switch-a{a:03}", SIDE + b + 1, f"switch-b{b:03}", SIDE + a + 1, GBPS


def zcube_usd(ours: fabopt.Solution) -> tuple[float, float]:
    """On our design's floor, and with every link as short as the catalog allows.

    Each A stands amid its 16 servers, and each B in the middle of the hall. The links of a cage
    lead to different devices, so all are optical.
    """
    graph = graph_of(design_of(ours))
    hosts, devices = slice(GPUS // HOST_GPUS), graph.devices
    racks_m = rack_positions_m(graph.campus.rooms, devices.hall[hosts], devices.rack[hosts])
    gpu_m = np.repeat(np.column_stack(racks_m), HOST_GPUS, axis=0)
    a_m = np.repeat(np.median(gpu_m.reshape(SIDE, SIDE, 2), axis=1), SIDE, axis=0)
    b_m = np.median(gpu_m, axis=0)
    switch, nic = fabopt.builtin_catalog().switches[SWITCH], graph.servers.nic
    market = graph.link_types[graph.links.link_type[0]].market
    usd = np.full(2, 2 * SIDE * switch.price_usd, np.float64)
    for lower, one_m, other_m in ((nic, gpu_m, a_m), (nic, gpu_m, b_m), (switch, a_m, b_m)):
        link_usd = link_type_of(lower, switch, GBPS, market, False).cabling.table[OPTICS]
        lengths_m = SLACK * (np.abs(one_m - other_m).sum(axis=1) + 2 * RISE_M)
        stocks = np.searchsorted(STOCK_M, lengths_m)
        usd += link_usd[stocks, FLOOR_USD].sum(), GPUS * link_usd[0, FLOOR_USD]
    return float(usd[0]), float(usd[1])


def step_cells(links: Path) -> list[str]:
    """Under each routing, with the layout and the order of hosts that `place` finds."""
    instance = fabopt.parse_instance(CLUSTER | {"fabric": {"switch": SWITCH}})
    built, cells = open_topology(links, instance, fabopt.catalog_of(instance), None, None), []
    for mode in ROUTINGS:
        cluster = replace(built.cluster, routing=built.cluster.routing._replace(mode=mode))
        (job,) = fabopt.place(instance, replace(built, cluster=cluster), time_limit_s=60).jobs
        cells.append(f"{job.step_time_s:.3f} s, +{job.step_time_s / job.ideal_step_time_s - 1:.1%}")
    return cells


def print_fabric(name: str, links: Path, usd: float) -> None:
    fabric = fabopt.read_fabric(links)
    switches = len(fabric.names) - fabric.graph.hierarchy.hosts
    cells = name, f"{switches:,}", f"{len(fabric.cables):,}", f"${usd / 1e6:.1f}M"
    row(*cells, *step_cells(links))


def main() -> None:
    header("Fabric", "Switches", "Links", "Compute network", "Step, hashed", "Step, adaptive")
    with tempfile.TemporaryDirectory() as folder:
        links = Path(folder, "links.csv")
        for name, changes in OURS.items():
            ours = fabopt.solve(fabopt.parse_instance(CLUSTER | changes), explain="none")
            assert {tier.switch for tier in ours.fabric.tiers} == {SWITCH}
            fabopt.export_solution(ours, "links", links)
            print_fabric(
                f"{name}: {ours.fabric.tier_count} tiers",
                links,
                ours.cost.by_network["compute"],
            )
        links = Path(folder, "zcube.csv")
        write_csv(links, ("a_device", "a_port", "b_device", "b_port", "gbps"), zcube_links())
        usd, least_usd = zcube_usd(ours)
        print_fabric("ZCube(128,2)", links, usd)
    print(f"\nWith every link at its shortest, ZCube would cost ${least_usd / 1e6:.1f}M.")


if __name__ == "__main__":
    main()
