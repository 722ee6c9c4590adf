"""What is known of the price of one campus's networks for no traffic, by its number of nodes."""

import math

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.records import FLOOR_USD, Link
from fabopt.search.bounds.trunks import UNREACHED_USD
from fabopt.structs import Floats


class BarePrices:
    """More nodes are not sure to cost more, so a floor says nothing of other numbers."""

    def __init__(self, node_usd: float) -> None:
        self.node_usd = node_usd
        """That each of two or more nodes costs at least."""
        self.floors_usd: dict[int, float] = {}
        self.found_usd: dict[int, float] = {}
        """Of the cheapest design so far."""

    def floor_usd(self, nodes: int) -> float:
        return max(self.node_usd * nodes if nodes > 1 else 0.0, self.floors_usd.get(nodes, 0.0))

    def table_usd(self, most_nodes: int) -> Floats:
        """The floors, by nodes."""
        table = self.node_usd * np.arange(max([most_nodes, *self.floors_usd]) + 1.0)
        table[:2] = 0
        np.maximum.at(table, list(self.floors_usd) or [0], list(self.floors_usd.values()) or [0])
        return table[: most_nodes + 1]

    def guess_usd(self, nodes: int) -> float:
        """From the nearest number that has a design."""
        near = min(self.found_usd, key=lambda other: abs(other - nodes), default=0)
        return self.found_usd[near] * nodes / near if near else math.inf


def least_node_usd(context: DesignContext) -> float:
    """Of a node's links and its ports on the leaves, in a cluster of any size."""
    links, node = context.links, context.node
    splits = context.compute_links.from_hosts.items()
    usd = min((ports * _port_usd(links[link]) for (_, ports), link in splits), default=0.0)
    usd = node.nics * usd + context.site.node_license_usd
    for shape in (side.shape for side in context.sides):
        usd += shape.hosts * shape.host_ports * _port_usd(links[shape.link[0]])
    return min(float(usd), UNREACHED_USD)


def _port_usd(link: Link) -> float:
    link_usd = link.media[:, 0, FLOOR_USD].min()
    return float(link_usd + link.switch_usd / (link.cages * link.upper_ports))
