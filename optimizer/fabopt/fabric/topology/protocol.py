"""What a kind of fabric must tell the rest of fabopt. The defaults describe a folded Clos."""

import math
from typing import NamedTuple, Protocol

from fabopt.catalog.parts import Node
from fabopt.fabric.records import MAX_TIERS, Shape
from fabopt.instance.fabric import TopologyName
from fabopt.instance.networks import Networks
from fabopt.structs import Floats, Ints


class Exit(NamedTuple):
    """The way out of any group of one tier, part-filled or not."""

    name: str
    gbps: float
    gpu_gbps: float = math.inf
    rails: int = 1
    """Those that the group's own switches keep apart."""


class NodeRates(NamedTuple):
    """What each node can send out of its group, in Gb/s."""

    any_pairing: float
    all_to_all: float


class MeshEnd(NamedTuple):
    """One end of each link between islands: a switch of the last tier, and its uplink."""

    switch: Ints
    uplink: Ints


class Topology(Protocol):
    """Below the islands all kinds are alike. They differ in what joins islands and rails."""

    name: TopologyName
    title: str
    """In a sentence."""
    tier_counts: tuple[int, ...] = tuple(range(1, MAX_TIERS + 1))
    has_core: bool = True
    """Whether its last tier joins all the groups below."""
    is_meshed: bool = False
    """Whether the uplinks of its last tier join the islands directly."""
    rails_meet: bool = True

    @property
    def joins_islands(self) -> bool:
        """Whether the compute fabric itself does."""
        return self.has_core or self.is_meshed

    def top_stage(self, tier_count: int) -> int:
        """The stage that joins the halls."""
        return max(tier_count - 1 if self.has_core else tier_count, 1)

    def permits(self, rails: int, nic_ports: int, planes: int, networks: Networks) -> bool:
        """Whether it is a candidate with these rails and planes, beside these side networks."""
        return True

    def island_exit(self, uplinks: Exit, islands: int, node: Node, networks: Networks) -> Exit:
        """The way out of one of so many islands, as training traffic can use it."""
        return uplinks

    def island_rates(self, exit_gbps: float, plane_uplinks: int, nodes: Ints) -> NodeRates:
        """At line rate, from islands with so many active nodes, and uplinks in each plane."""
        return group_rates(exit_gbps, nodes)

    def detour(self, islands: Ints) -> Floats | float:
        """The least number of times that the worst pairing loads the links out of an island."""
        return 1.0

    def fixed_hops(self) -> int | None:
        """The switches on the longest path, unless it goes up the tree and down again."""
        return None

    def mesh_links(self, shape: Shape, islands: int, is_format_1: bool) -> tuple[MeshEnd, MeshEnd]:
        """Only a meshed topology has any."""
        raise ValueError(f"a {self.title} fabric has no links between its islands' own switches")


def paired_senders(inside: Ints, nodes: int) -> Ints:
    """The most nodes of a group that can be paired with nodes outside it."""
    return inside.clip(max=nodes - inside)


def uniform_senders(inside: Ints, nodes: int) -> Floats:
    """How many nodes' worth of an all-to-all leaves a group."""
    return inside * (nodes - inside) / max(nodes - 1, 1)


def group_rates(exit_gbps: float, nodes: Ints) -> NodeRates:
    """From groups that hold so many active nodes, under a tier that does not block."""
    total = int(nodes.sum())
    return NodeRates(
        exit_gbps / paired_senders(nodes, total).max(),
        exit_gbps / uniform_senders(nodes, total).max(),
    )
