"""What the halls' places settle about the trunks of any fabric: their reach, price and power."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.floor.distances import by_tray_m, campus_m, stock_for
from fabopt.fabric.records import FLOOR_USD, LINK_USD, STOCK_M, TRUNK, UPPER_W, HallRoom, Link
from fabopt.jit import borrowing, kernel
from fabopt.search.bounds.side_floor import CORE, ROUNDING_W, UNREACHED_W, SideFloors
from fabopt.structs import Floats, Ints, Table

UNREACHED_USD = 1e15
"""For a link that nothing reaches. Infinity would not vanish where no node needs one."""
UNLIMITED_W = UNREACHED_W / 2
"""Far more than any hall draws, and too little for one link that nothing reaches."""


class TrunkFloors(NamedTuple):
    """Power is counted with as many nodes as fit in the other halls, the nearest first.

    A node that moves into the core hall draws more there than the far ends of its links did.
    """

    spare_w: Floats
    """By core hall, what it has for the top tier and the far ends of its links."""
    far_end_w: Floats
    """By link type and core hall, the mean over the links to the top tier."""
    sure_links: Floats
    """By link type, the most links for which that holds of a node."""
    further_usd: Floats
    """By link type: what a link costs above the shortest trunk, summed over the nodes."""

    def most_links(self, links: Table[Link], types: Ints) -> float:
        """That a top tier can take, with links of any of these types."""
        ports = links["cages"][types] * links["upper_ports"][types]
        each_w = (links["switch_w"][types] / ports)[:, None] + self.far_end_w[types]
        most = (self.spare_w.clip(min=0) / each_w.clip(min=1e-9)).max(axis=1)
        return float(np.where(most < self.sure_links[types], most, math.inf).max())


def trunk_floors(context: DesignContext, sides: SideFloors) -> TrunkFloors:
    halls, links, nodes = context.halls, context.links, context.nodes
    remote = _nodes_by_stock(halls, np.full(len(halls), nodes))
    outside = _nodes_by_stock(halls, (nodes - halls["max_nodes"]).clip(min=0))
    away = remote.sum(axis=1)
    spare_w = halls["power_w"].clip(0, UNLIMITED_W) - sides.watts[CORE, :, 0] + ROUNDING_W
    side_w = sides.far_end_w.clip(max=context.node_w / 2)
    spare_w -= (nodes - away) * context.node_w + away * side_w
    trunk_media = links["media"][:, TRUNK]
    watts = trunk_media[..., UPPER_W] / links["upper_ports"][:, None]
    watts = np.where(np.isfinite(trunk_media[..., LINK_USD]), watts, UNREACHED_W)
    watts = np.minimum.accumulate(watts[:, ::-1], axis=1)[:, ::-1]
    # Halls out of reach are no cheaper to power than the furthest within it.
    most_w = watts.max(axis=1, where=watts < UNREACHED_W, initial=0)
    far_end_w = np.einsum("ls,cs->lc", np.minimum(watts, most_w[:, None]), remote / nodes)
    prices_usd = trunk_media[..., FLOOR_USD].clip(max=UNREACHED_USD)
    is_short = np.einsum("ls,cs->lc", (prices_usd == UNREACHED_USD) * 1.0, outside) > 0
    shortest = stock_for(by_tray_m(min(float(context.site.min_trunk_m), 1e9)))
    further_usd = np.einsum("ls,cs->lc", prices_usd - prices_usd[:, [shortest]], outside)
    sure_links = nodes * context.node_w / 2 / most_w.clip(min=1e-9)
    far_end_w[is_short] = UNREACHED_W
    return TrunkFloors(spare_w, far_end_w, sure_links, further_usd.min(axis=1))


@kernel
def _nodes_by_stock(halls: Table[HallRoom], nodes: Ints) -> Floats:
    """So many nodes in the nearest other halls, by core hall and their shortest trunk."""
    remote = np.zeros((len(halls), len(STOCK_M)))
    for core in range(len(halls)):
        for index in range(len(halls)):
            stock = stock_for(by_tray_m(campus_m(halls[index], halls[core])))
            remote[core, stock] += halls[index].max_nodes if index != core else 0
        left = float(nodes[core])
        for stock in range(len(STOCK_M)):
            remote[core, stock] = min(remote[core, stock], left)
            left -= remote[core, stock]
    return remote


@borrowing
def top_switches_w(trunks: TrunkFloors, link: int, links: float) -> float:
    """The most that the top tier's switches may draw, beside so many links of a type."""
    watts, links = -np.inf, min(links, trunks.sure_links[link])
    for core in range(len(trunks.spare_w)):
        watts = max(watts, trunks.spare_w[core] - links * trunks.far_end_w[link, core])
    return watts
