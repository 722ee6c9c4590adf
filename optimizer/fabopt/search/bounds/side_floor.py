"""Lower bounds on what the side networks cost, draw and take up, whatever the compute fabric."""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.costing.hall_totals import add_side_networks
from fabopt.fabric.costing.totals import FAR_END_WATTS, RACKS, USD, WATTS, SideLoad
from fabopt.fabric.floor.distances import apart_m, campus_m
from fabopt.fabric.floor.geometry import IN_CORE_HALL
from fabopt.fabric.records import (
    FLOOR_USD,
    LINK_USD,
    LOWER_USD,
    LOWER_W,
    UPPER_USD,
    UPPER_W,
    HallRoom,
    Link,
    SiteFacts,
)
from fabopt.fabric.stages import ceil_div
from fabopt.jit import inlined, kernel
from fabopt.search.bounds.hall_fills import best_prices
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Table

REMOTE, CORE = range(2)
"""A hall's roles."""
ROOM_STEPS = 256
UNREACHED_W = 1e12
"""Stands for links that nothing reaches. Infinity would not cancel."""
ROUNDING_W = 1e-2
"""More than the rounding of any sum of watts."""


class SideFloors(NamedTuple):
    """With no compute switches or racks for them, and the coolest optics that are long enough."""

    usd: Floats
    """By core hall."""
    cheapest_first: Ints
    """The core halls in that order."""
    cramped_usd: Floats
    """By core hall, hall and step: what it adds if that hall has only so many steps of its room."""
    watts: Floats
    """By role, hall and nodes: what is drawn in that hall. It never falls, nor does the next."""
    racks: Floats
    far_end_w: Floats
    """By core hall, what it draws for each node in another hall."""


def side_floors(context: DesignContext, stop: StoppingRule) -> SideFloors:
    halls, site, load = context.halls, context.site, context.side_load
    sizes = 2, len(halls), site.max_hall_nodes + 1
    floors = SideFloors(
        usd=np.zeros(len(halls)),
        cheapest_first=np.arange(len(halls)),
        cramped_usd=np.zeros((len(halls), len(halls), ROOM_STEPS + 1)),
        watts=np.zeros(sizes),
        racks=np.zeros(sizes),
        far_end_w=np.zeros(len(halls)),
    )
    if not context.sides:
        return floors
    site = site.copy()
    rings = [site.oob_port_link, site.oob_hop_link, site.oob_top_link]
    links = context.links[np.append(load.stages["link"], rings)]
    site.oob_port_link, site.oob_hop_link, site.oob_top_link = range(len(links))[-len(rings) :]
    media = links["media"]
    for end in (LOWER_W, UPPER_W):
        watts = np.where(np.isfinite(media[..., LINK_USD]), media[..., end], UNREACHED_W)
        media[..., ::-1, end] = np.minimum.accumulate(watts[..., ::-1], axis=-1)
    for its, counts in zip(media, load.counts[1 : sizes[2]].transpose(1, 0, 2), strict=False):
        # A stage's cages are seldom all full, whatever the number of nodes.
        used = counts[counts[:, 0] > 0]
        lower, upper = (used[:, 1:] / used[:, :1]).min(axis=0) if len(used) else (0, 0)
        link_usd = its[..., LINK_USD] + lower * its[..., LOWER_USD] + upper * its[..., UPPER_USD]
        its[..., ::-1, FLOOR_USD] = np.minimum.accumulate(link_usd[..., ::-1], axis=-1)
    media[..., LINK_USD] = media[..., FLOOR_USD]
    media[..., [LOWER_USD, UPPER_USD]] = 0
    stages = load.stages.copy()
    stages["link"] = np.arange(len(stages))
    floors.watts[:] = floors.racks[:] = np.inf
    islands = np.zeros(sizes[1:], np.int64)
    stride = min(int(site.service_nodes), sizes[2] // ROOM_STEPS + 1)
    steps = np.outer(halls["max_nodes"], np.arange(ROOM_STEPS + 1)) // ROOM_STEPS
    for core in range(len(halls)):
        stop.check_time()  # Dozens of very large halls take seconds.
        costs = _costs_with_core(core, links, halls, site, load._replace(stages=stages), floors)
        prices = best_prices(costs, islands, context.nodes, stride, 0, -np.inf)
        floors.usd[core] = prices.bound_usd
        if np.isfinite(prices.bound_usd):
            net_usd = np.minimum.accumulate(costs - prices.node_usd * np.arange(sizes[2]), axis=1)
            floors.cramped_usd[core] = np.take_along_axis(net_usd, steps, 1) - net_usd[:, -1:]
    floors.cheapest_first[:] = np.argsort(floors.usd, kind="stable")
    for table in (floors.watts, floors.racks):
        table[..., ::-1] = np.minimum.accumulate(table[..., ::-1], axis=-1)
    return floors


@kernel
def _costs_with_core(
    core: int,
    links: Table[Link],
    halls: Table[HallRoom],
    site: SiteFacts,
    load: SideLoad,
    floors: SideFloors,
) -> Floats:
    """By hall and nodes. It lowers the floors on power and racks to those with that core."""
    costs = np.full((len(halls), site.max_hall_nodes + 1), np.inf)
    no_switches = np.zeros(site.max_hall_nodes + 1, np.int64)
    far_end_w = UNREACHED_W
    for index in range(len(halls)):
        hall, role = halls[index], CORE if index == core else REMOTE
        per_rack = max(int(hall.nodes_per_rack), 1)
        table = np.zeros((hall.max_nodes + 1, FAR_END_WATTS + 1))
        for nodes in range(len(table)):
            table[nodes, RACKS] = ceil_div(nodes, per_rack)
        span_m = apart_m(hall, int(site.service_nodes // per_rack + 2 * hall.service_racks))
        trunk_m = IN_CORE_HALL if index == core else campus_m(hall, halls[core])
        add_side_networks(table, links, hall, site, load, no_switches, span_m, trunk_m, 0)
        watts, racks = floors.watts[role, index], floors.racks[role, index]
        for nodes in range(len(table)):
            costs[index, nodes] = table[nodes, USD]
            watts[nodes] = min(watts[nodes], table[nodes, WATTS] - table[nodes, FAR_END_WATTS])
            racks[nodes] = min(racks[nodes], table[nodes, RACKS] - ceil_div(nodes, per_rack))
            if nodes and role == REMOTE:
                far_end_w = min(far_end_w, table[nodes, FAR_END_WATTS] / nodes)
    floors.far_end_w[core] = far_end_w
    return costs


@inlined
def cramped_usd(floors: SideFloors, hall: HallRoom, core: int, index: int, room: int) -> float:
    """What the side networks cost above their floor, since a hall holds no more than `room`."""
    step = ceil_div(room * ROOM_STEPS, max(int(hall.max_nodes), 1))
    return float(floors.cramped_usd[core, index, step])


def least_sides_w(context: DesignContext, floors: SideFloors) -> float:
    """What the side networks draw in all halls together, with their optics and endpoints."""
    site = context.site
    if not (site.max_hall_nodes and np.isfinite(floors.usd).any()):
        return 0.0
    empty_w = floors.watts[CORE, :, 0]
    held = np.arange(1, site.max_hall_nodes + 1)
    remote_w = (floors.watts[REMOTE, :, 1:] / held).min() + floors.far_end_w.min()
    in_core_w = ((floors.watts[CORE, :, 1:] - empty_w[:, None]) / held).min()
    near = min(site.max_hall_nodes, site.nodes)
    sides_w = empty_w.min() + near * min(in_core_w, remote_w)
    sides_w += (site.nodes - near) * remote_w if near < site.nodes else 0.0
    return max(float(sides_w) - ROUNDING_W, 0.0)


def leave_power_for_sides(context: DesignContext, sides_w: float) -> None:
    """Lowers the site's limit on the power of the compute fabric by the side networks' optics."""
    site, power_w = context.site, context.halls["power_w"].clip(min=0).sum()
    site.network_w = min(site.network_w, power_w - site.nodes * site.node_w - sides_w + ROUNDING_W)
