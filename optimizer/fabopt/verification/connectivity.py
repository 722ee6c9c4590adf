"""The graph of each network: every port linked, links spread evenly, and every host reached.

A zone is a set of leaves that can reach each other by going up and then down. Zones merge tier by
tier, and every switch must link to all the zones that merge at it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fabopt.fabric.description import Fabric
from fabopt.fabric.graph import NETWORKS, FabricGraph
from fabopt.fabric.records import SUBNET_ADDRESSES
from fabopt.fabric.topology.kinds import topology_named
from fabopt.fabric.topology.protocol import Topology
from fabopt.instance.fabric import DEFAULT_TOPOLOGY
from fabopt.instance.networks import Networks
from fabopt.structs import Ints
from fabopt.verification.faults import Problems, at_devices, at_links
from fabopt.verification.slots import bundles

_SIDE_TOPOLOGY = topology_named(DEFAULT_TOPOLOGY)


@dataclass(frozen=True, eq=False)
class Network:
    """One network's links, and what the solution says of it."""

    graph: FabricGraph
    name: str
    host_ports: int
    host_gbps: int
    """Of each port."""
    leaves_per_host: int
    planes: int | None
    """The parts that never touch; None is one, or a leaf for each rail if it has no spines."""
    topology: Topology = _SIDE_TOPOLOGY
    can_be_joined: bool = False
    """Whether a front-end network is there for islands that this one leaves apart."""

    @cached_property
    def tier(self) -> Ints:
        """By device; -1 for the switches of other networks."""
        devices = self.graph.devices
        is_own = (devices.network == NETWORKS.index(self.name)) | (devices.tier == 0)
        return np.where(is_own, devices.tier, -1).astype(np.int8)

    @cached_property
    def top(self) -> int:
        return int(self.tier.max())

    @cached_property
    def stages(self) -> list[Ints]:
        """The links that rise from each tier; the last are those within the top tier."""
        links = self.graph.links
        own = np.flatnonzero(links.network == NETWORKS.index(self.name))
        tiers = self.tier[links.a[own]]
        return [own[tiers == tier] for tier in range(self.top + 1)]

    def ends(self, tier: int) -> tuple[Ints, Ints]:
        return self.graph.links.a[self.stages[tier]], self.graph.links.b[self.stages[tier]]

    def gbps(self, tier: int) -> set[int]:
        speeds = np.flatnonzero(np.bincount(self.graph.links.gbps[self.stages[tier]]))
        return set(speeds.tolist())


def networks_of(graph: FabricGraph, fabric: Fabric, rules: Networks) -> list[Network]:
    """The compute fabric, if there is one, and then the side networks."""
    sides = [
        Network(
            graph=graph,
            name=name,
            host_ports=rule.ports_per_host,
            host_gbps=rule.gbps,
            leaves_per_host=rule.rails,
            planes=None,
        )
        for name, rule in rules.for_node(graph.servers.node).items()
    ]
    if not fabric.tiers:
        return sides
    node, ports = graph.servers.node, fabric.nic_ports
    topology = topology_named(fabric.topology)
    compute = Network(
        graph=graph,
        name="compute",
        host_ports=node.host_nics * ports,
        host_gbps=graph.servers.nic.gbps // ports,
        leaves_per_host=fabric.rails * ports,
        planes=fabric.planes if topology.rails_meet else fabric.rails * ports,
        topology=topology,
        can_be_joined=rules.frontend is not None,
    )
    return [compute, *sides]


def check_tiers(graph: FabricGraph, fabric: Fabric) -> Problems:
    """Links join neighbouring tiers of their own network."""
    devices, links = graph.devices, graph.links
    lower, upper = devices.tier[links.a], devices.tier[links.b]
    in_order = upper == lower + 1
    if topology_named(fabric.topology).is_meshed:
        in_order |= (links.network == 0) & (lower == fabric.tier_count) & (upper == lower)
    in_order &= devices.network[links.b] == links.network
    in_order &= (devices.network[links.a] == links.network) | (lower == 0)
    yield from at_links(graph, ~in_order, "it does not join neighbouring tiers of its network")
    if not fabric.tiers and graph.hierarchy.nodes > 1:
        yield "fabric.tiers: several nodes need a fabric"


def check_tree(network: Network) -> Problems:
    """The checks build on each other, so the first to fail is the last."""
    for check in (_hosts_are_linked, _links_spread_evenly, _hosts_reach_each_other):
        if problems := list(check(network)):
            yield from problems
            return


def _hosts_are_linked(network: Network) -> Problems:
    graph = network.graph
    is_host = network.tier == 0
    links = np.bincount(network.ends(0)[0], minlength=len(is_host))
    fault = f"does not have its {network.host_ports} links to the {network.name} network"
    yield from at_devices(graph, is_host & (links != network.host_ports), fault)
    if network.gbps(0) - {network.host_gbps}:
        yield f"the {network.name} network: its host links are not all {network.host_gbps}G"
    ports = graph.links.a_port[network.stages[0]]
    if len(ports) and np.ptp(ports) >= network.host_ports:
        yield f"the {network.name} network: a link starts at a port that hosts do not have for it"


def _links_spread_evenly(network: Network) -> Problems:
    graph, count = network.graph, len(network.tier)
    for tier in range(network.top):
        lower, _, links = bundles(*network.ends(tier))
        parents = np.bincount(lower, minlength=count)
        here = network.tier == tier
        if tier:
            yield from at_devices(graph, here & (parents < 2), "has fewer than two parents")
        else:
            fault = f"does not reach {network.leaves_per_host} {network.name} leaves"
            yield from at_devices(graph, here & (parents != network.leaves_per_host), fault)
        uneven = (lower[1:] == lower[:-1]) & (links[1:] != links[:-1])
        yield from at_devices(graph, uneven, "has more links to one parent than another", lower)


def _hosts_reach_each_other(network: Network) -> Problems:
    graph, count = network.graph, len(network.tier)
    leaves = _leaves_by_port(network)
    if network.name == "compute":
        nics = graph.servers.node.host_nics
        of_nic = np.sort(leaves.reshape(len(leaves), nics, -1))
        shared = (of_nic[:, :, 1:] == of_nic[:, :, :-1]).any(axis=(1, 2))
        yield from at_devices(graph, shared, "two ports of one NIC lead to the same leaf")
    zones = [np.arange(count)]
    for tier in range(1, network.top):
        lower, upper = network.ends(tier)
        below, upper, _ = bundles(zones[-1][lower], upper)
        zone = np.full(count, count)
        merged = np.arange(count)
        np.minimum.at(zone, upper, below)
        merged[below] = zone[upper]
        members = np.bincount(merged[np.flatnonzero(np.bincount(below))], minlength=count + 1)
        partial = (network.tier == tier + 1) & (
            (np.bincount(upper, minlength=count) != members[zone]) | (zone == count)
        )
        partial[upper[merged[below] != zone[upper]]] = True
        if partial.any():
            yield from at_devices(graph, partial, "does not reach every leaf of its group")
            return
        zones.append(np.where(network.tier == tier + 1, zone, merged[zones[-1]]))
    if network.topology.is_meshed:
        plane = np.full(count, count)
        np.minimum.at(plane, zones[-1][leaves], np.broadcast_to(zones[-1][leaves[0]], leaves.shape))
        yield from _islands_are_meshed(network, zones[-1], plane)
        zones.append(plane[zones[-1]])
    yield from _planes_are_whole(network, zones[-1][leaves])
    routed = network.name == "compute" and graph.hierarchy.is_routed and len(zones) > 1
    yield from _subnets_fit(network, zones[-2 if routed else -1], leaves)


def _leaves_by_port(network: Network) -> Ints:
    """A row for each host."""
    hosts, upper = network.ends(0)
    ports = network.graph.links.a_port[network.stages[0]]
    leaves = np.zeros((hosts.max() + 1, network.host_ports), np.int64)
    leaves[hosts, ports - ports.min()] = upper
    return leaves


def _islands_are_meshed(network: Network, island: Ints, plane: Ints) -> Problems:
    """In each plane of a meshed fabric, every island has a link to every other."""
    count = len(island)
    one, other = (island[end] for end in network.ends(network.top))
    if ((plane[one] != plane[other]) | (one == other)).any():
        yield "the compute network: a global link does not join two islands of one plane"
        return
    peers = np.bincount(bundles(np.r_[one, other], np.r_[other, one])[0], minlength=count)
    islands = np.flatnonzero(plane < count)
    lonely = peers[islands] != np.bincount(plane[islands])[plane[islands]] - 1
    yield from at_devices(network.graph, lonely, "its island is not linked to all others", islands)


def _planes_are_whole(network: Network, planes: Ints) -> Problems:
    """The same port of every host is in the same plane; joined by the front-end, of an island."""
    hierarchy = network.graph.hierarchy
    first = np.zeros(len(planes), np.int64)
    if not network.topology.joins_islands:
        hosts = hierarchy.tree[-1].nodes * hierarchy.hosts_per_node
        first = np.repeat(np.cumsum(hosts) - hosts, hosts)
        if not network.can_be_joined:
            yield "fabric.topology: there is no front-end network to join the islands"
    fault = f"is cut off from other hosts in a plane of the {network.name} network"
    yield from at_devices(network.graph, (planes != planes[first]).any(axis=1), fault)
    wanted = network.planes or (network.leaves_per_host if network.top == 1 else 1)
    if (found := len(np.unique(planes[0]))) != wanted:
        yield f"the {network.name} network: has {found} separate parts, and should have {wanted}"


def _subnets_fit(network: Network, subnet: Ints, leaves: Ints) -> Problems:
    graph = network.graph
    types = np.unique(graph.devices.link_type[network.tier > 0])
    protocols = {graph.link_types[kind].mode.protocol for kind in types.tolist()}
    if len(protocols) > 1:
        yield f"the {network.name} network: mixes InfiniBand and Ethernet"
    if "infiniband" in protocols:
        addresses = np.bincount(np.r_[subnet[leaves].ravel(), subnet[network.tier > 0]]).max()
        if addresses > SUBNET_ADDRESSES:
            yield (
                f"the {network.name} network: an InfiniBand subnet has {addresses:,} addresses, "
                f"over the limit of {SUBNET_ADDRESSES:,}"
            )
