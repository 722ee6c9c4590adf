"""A graph as flows see it: bundles of links between switches, and the ports of hosts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fabopt.fabric.graph import UNKNOWN, FabricGraph
from fabopt.fabric.imported.peers import components
from fabopt.performance.traffic.link_loads import Bundles
from fabopt.structs import Floats, Ints


class LinkState(NamedTuple):
    """What is plugged in, and how fast it runs. Switches are numbered from 0."""

    gbps: Floats
    """By bundle; 0 if all of its links are down."""
    links: Floats
    """By bundle, those that are up."""
    port_leaf: Ints
    """By host and port; UNKNOWN if its link is down."""
    port_gbps: Floats

    def of_hosts(self, hosts: Ints) -> "LinkState":
        """With only these hosts, numbered in this order."""
        return self._replace(port_leaf=self.port_leaf[hosts], port_gbps=self.port_gbps[hosts])


@dataclass(frozen=True, eq=False)
class FlowNetwork:
    """Every pair of switches that may have a link between them."""

    tier: Ints
    """By switch."""
    tail: Ints
    head: Ints
    """By bundle, in order of `tail` and then `head`."""

    @classmethod
    def joining(cls, tier: Ints, a: Ints, b: Ints) -> "FlowNetwork":
        keys = np.unique(np.concatenate([_key(a, b), _key(b, a)]))
        return cls(tier, keys >> 32, keys & 0xFFFF_FFFF)

    @cached_property
    def bundles(self) -> Bundles:
        return Bundles(np.searchsorted(self.tail, np.arange(len(self.tier) + 1)), self.head)

    @cached_property
    def plane(self) -> Ints:
        """By switch; UNKNOWN as an index gives UNKNOWN."""
        return np.append(components(len(self.tier), self.tail, self.head), UNKNOWN)

    @cached_property
    def mesh_tier(self) -> int:
        """The highest tier whose switches link to each other, or 0."""
        tiers = self.tier[self.tail]
        return int(tiers[tiers == self.tier[self.head]].max(initial=0))

    @cached_property
    def _keys(self) -> Ints:
        return _key(self.tail, self.head)

    def totals(self, a: Ints, b: Ints, values: Floats) -> Floats:
        """By bundle, the sum of a value of each of these links, which counts in both directions."""
        ways = np.searchsorted(self._keys, np.concatenate([_key(a, b), _key(b, a)]))
        return np.bincount(ways, np.tile(values, 2), len(self.tail)).astype(np.float64)

    def port_planes(self, state: LinkState) -> Ints:
        """By host and port; UNKNOWN if it is down, or its leaf has lost every uplink."""
        uplinks = np.bincount(self.tail, state.gbps, len(self.plane))
        is_cut_off = (uplinks == 0) & np.append(np.diff(self.bundles.first) > 0, True)
        planes: Ints = np.where(is_cut_off, UNKNOWN, self.plane)[state.port_leaf]
        return planes


def flow_network(
    graph: FabricGraph, host_ports: int, tier: Ints | None = None, spare: Ints | None = None
) -> tuple[FlowNetwork, LinkState]:
    """The compute network of a graph, whose hosts' ports are numbered in the order of the NICs.

    `tier`, by switch, may add switches, and the rows of `spare` add pairs that have no link yet.
    """
    hosts = graph.hierarchy.hosts
    links = graph.training_links
    inner = links.select(links.a >= hosts)
    ports = links.select((links.a < hosts) & (links.a_port > 0) & (links.a_port <= host_ports))
    a, b = inner.a - hosts, inner.b - hosts
    pairs = (a, b) if spare is None else (np.append(a, spare[:, 0]), np.append(b, spare[:, 1]))
    network = FlowNetwork.joining(graph.devices.tier[hosts:] if tier is None else tier, *pairs)
    port_leaf, port_gbps = np.full((hosts, host_ports), UNKNOWN), np.zeros((hosts, host_ports))
    port_leaf[ports.a, ports.a_port - 1] = ports.b - hosts
    port_gbps[ports.a, ports.a_port - 1] = ports.gbps
    gbps = network.totals(a, b, inner.gbps.astype(np.float64))
    return network, LinkState(gbps, network.totals(a, b, np.ones(len(a))), port_leaf, port_gbps)


def _key(tail: Ints, head: Ints) -> Ints:
    return tail.astype(np.int64) << 32 | head
