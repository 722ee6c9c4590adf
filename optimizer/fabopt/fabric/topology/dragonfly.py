"""Dragonfly+: two-tier islands whose spines link directly to each other's."""

import numpy as np

from fabopt.catalog.parts import Node
from fabopt.fabric.records import Shape
from fabopt.fabric.topology.protocol import Exit, MeshEnd, NodeRates, Topology, paired_senders
from fabopt.instance.networks import Networks
from fabopt.structs import Floats, Ints


class DragonflyPlus(Topology):
    name = "dragonfly+"
    title = "Dragonfly+"
    tier_counts = (2,)
    has_core = False
    is_meshed = True

    def island_exit(self, uplinks: Exit, islands: int, node: Node, networks: Networks) -> Exit:
        """What is sure whatever the others send. A detour by a third island takes two links."""
        return uplinks._replace(gbps=uplinks.gbps / float(self.detour(np.array(islands))))

    def island_rates(self, exit_gbps: float, plane_uplinks: int, nodes: Ints) -> NodeRates:
        """Any pairing goes by way of any third island, and an all-to-all goes directly."""
        total, count, pairs = int(nodes.sum()), len(nodes), plane_uplinks // 2
        ahead = np.bincount(np.arange(pairs) % (count - 1), minlength=count - 1)
        between_gbps = (ahead + ahead[::-1]) * exit_gbps / (2 * pairs)
        traffic = np.array([(nodes * np.roll(nodes, step)).max() for step in range(1, count)])
        return NodeRates(
            float(between_gbps.min() * count / 2 / paired_senders(nodes, total).max()),
            float((total - 1) / (traffic / between_gbps).max()),
        )

    def detour(self, islands: Ints) -> Floats:
        return 2 - 2 / np.maximum(islands, 2)

    def fixed_hops(self) -> int:
        return 4

    def mesh_links(self, shape: Shape, islands: int, is_format_1: bool) -> tuple[MeshEnd, MeshEnd]:
        """An island's k-th pair of links serves the islands k ahead and k behind.

        The links to each island are dealt to the spines in turn, so that every spine leads to as
        many islands as it can. Format 1 dealt them pair by pair, and clusters are cabled so.
        """
        spines, pairs = int(shape.spread[1]), _port_pairs(shape)
        ahead = 1 + np.arange(pairs) % (islands - 1)
        ports = np.arange(2 * pairs)
        if not is_format_1:
            ports = np.argsort(np.argsort(np.append(ahead, islands - ahead), kind="stable"))
        plane, pair = np.divmod(np.arange(shape.slices[1] * pairs), pairs)
        here = np.arange(islands)[:, None]

        def end(island: Ints, port: Ints) -> MeshEnd:
            spine = (island * shape.slices[1] + plane) * spines + port % spines
            return MeshEnd(spine, port // spines)

        return end(here, ports[pair]), end((here + ahead[pair]) % islands, ports[pair + pairs])


def _port_pairs(shape: Shape) -> int:
    """Of one island, in one plane."""
    return int(shape.spread[1] * shape.up[1]) // 2
