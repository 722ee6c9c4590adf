"""Endpoints have their ports, switches are managed, and each side network is in one piece."""

from collections.abc import Mapping

import numpy as np

from fabopt.fabric.description import Fabric
from fabopt.fabric.endpoints import MANAGER
from fabopt.fabric.graph import ENDPOINT, MANAGEMENT, NETWORKS, FabricGraph
from fabopt.instance.networks import SideNetwork
from fabopt.structs import Flags
from fabopt.verification.faults import Problems, at_devices, at_links


def check_services(
    graph: FabricGraph, networks: Mapping[str, SideNetwork], links_switches: bool
) -> Problems:
    devices, links = graph.devices, graph.links
    count = len(devices.tier)
    is_stray = (devices.tier[links.b] < 1) | (devices.network[links.b] != links.network)
    yield from at_links(graph, is_stray, "it does not end on a switch of its network")
    for index, kind in enumerate(graph.endpoints):
        is_kind = (devices.tier == ENDPOINT) & (devices.group == index)
        if not graph.is_phase and is_kind.sum() != kind.devices:
            yield f"networks.endpoints: {kind.name} has {is_kind.sum()} of {kind.devices} devices"
        is_own = (links.network == NETWORKS.index(kind.network)) & (links.gbps == kind.gbps)
        lacks = is_kind & (np.bincount(links.a[is_own], minlength=count) != kind.ports)
        fault = (
            f"lacks some of its {kind.ports} links of {kind.gbps}G to the {kind.network} network"
        )
        yield from at_devices(graph, lacks, fault)
    if "management" in networks:
        needs = (devices.tier == ENDPOINT) | ((devices.tier > 0) & links_switches)
        needs &= devices.network != MANAGEMENT
        has = np.bincount(links.a[links.network == MANAGEMENT], minlength=count)
        yield from at_devices(graph, needs & (has != 1), "does not have one management link")
    if links_switches:
        for name in networks:
            fault = f"is cut off from the rest of the {name} network"
            yield from at_devices(graph, _cut_off(graph, NETWORKS.index(name)), fault)


def check_leaf_links(graph: FabricGraph, fabric: Fabric) -> Problems:
    """The managers have their links to the compute leaves, and each leaf its links to the next."""
    devices, links = graph.devices, graph.links
    is_leaf = (devices.network == 0) & (devices.tier == 1)
    to_leaves = links.select(is_leaf[links.b] & (devices.tier[links.a] != 0))
    kinds = [index for index, kind in enumerate(graph.endpoints) if kind.name == MANAGER]
    is_manager = (devices.tier == ENDPOINT) & np.isin(devices.group, kinds)
    due = fabric.manager_ports if kinds and fabric.tiers else 0
    if (count := int(is_manager[to_leaves.a].sum())) != due and not graph.is_phase:
        yield f"fabric.manager_ports: the managers have {count:,} of {due:,} links to the leaves"
    onward = np.bincount(to_leaves.a[to_leaves.b == to_leaves.a + 1], minlength=len(is_leaf))
    lacks = is_leaf & np.append(is_leaf[1:], False) & (onward != fabric.peer_links)
    yield from at_devices(graph, lacks, f"does not have {fabric.peer_links} links to the next leaf")


def _cut_off(graph: FabricGraph, network: int) -> Flags:
    """The switches that the network's first top switch cannot reach through other switches."""
    devices, links = graph.devices, graph.links
    is_own = (devices.network == network) & (devices.tier > 0)
    between = is_own[links.a] & is_own[links.b]
    one, other = links.a[between], links.b[between]
    reached = np.zeros(len(is_own), np.bool_)
    reached[np.argmax(np.where(is_own, devices.tier, 0))] = True
    while (edge := reached[one] != reached[other]).any():
        reached[one[edge]] = reached[other[edge]] = True
    cut_off: Flags = is_own & ~reached
    return cut_off
