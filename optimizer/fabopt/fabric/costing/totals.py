"""The exact money, watts and racks of blocks, pods and islands, by the nodes in them."""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.floor.geometry import (
    IN_CORE_HALL,
    Footprint,
    child_stock,
    home_run_stock,
    leaf_racks,
)
from fabopt.fabric.records import (
    FIBERS,
    IS_COPPER,
    LINK_USD,
    LOWER_FIBERS,
    LOWER_USD,
    LOWER_W,
    NETWORK_RACKS,
    TRUNK,
    UPPER_USD,
    UPPER_W,
    HallRoom,
    Link,
    Shape,
    SideStage,
    SiteFacts,
)
from fabopt.fabric.stages import (
    Stage,
    group_switches,
    stage_of,
    upper_cages,
)
from fabopt.jit import borrowing, inlined, kernel
from fabopt.structs import Floats, Ints, Table


class Totals(NamedTuple):
    """A row of the tables below. Money is the networks'; watts and racks include the servers."""

    usd: float
    watts: float
    racks: float
    copper_links: float
    copper_host_links: float
    trunk_fibers: float
    far_end_watts: float
    """The part of `watts` that the optics at the far end of its trunks draw, in the core hall."""


USD, WATTS, RACKS, COPPER_LINKS, COPPER_HOST_LINKS, TRUNK_FIBERS, FAR_END_WATTS = range(7)


class SideLoad(NamedTuple):
    """What the side networks put in a hall, by the number of nodes in it."""

    stages: Table[SideStage]
    counts: Ints
    """By nodes and stage: links, lower cages and upper cages."""
    switches: Floats
    """By nodes: money, watts, the switches in the hall's last service racks, and those that
    need a management port."""


@inlined
def _add(table: Floats, row: int, base: Floats, base_row: int, more: Totals) -> None:
    for column in range(len(more)):
        table[row, column] = base[base_row, column] + more[column]


class _Rates(NamedTuple):
    """What a link, a lower cage and an upper cage each add, at one length."""

    link_usd: float
    lower_usd: float
    upper_usd: float
    lower_w: float
    upper_w: float
    copper: float
    host_copper: float
    link_fibers: float
    lower_fibers: float
    far_end_w: float


@inlined
def cabling_rates(link: Link, variant: int, stock: int) -> _Rates:
    media = link.media[variant, stock]
    return _Rates(
        media[LINK_USD],
        media[LOWER_USD],
        media[UPPER_USD],
        media[LOWER_W],
        media[UPPER_W],
        media[IS_COPPER],
        media[IS_COPPER] if link.lower_kind < 0 else 0.0,
        media[FIBERS],
        media[LOWER_FIBERS],
        media[UPPER_W] if variant == TRUNK else 0.0,
    )


@inlined
def totals_at(rates: _Rates, links: int, lower: int, upper: int) -> Totals:
    if links == 0:
        return Totals(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return Totals(
        links * rates.link_usd + lower * rates.lower_usd + upper * rates.upper_usd,
        lower * rates.lower_w + upper * rates.upper_w,
        0.0,
        links * rates.copper,
        links * rates.host_copper,
        links * rates.link_fibers + lower * rates.lower_fibers,
        upper * rates.far_end_w,
    )


@inlined
def cabling_totals(
    link: Link, variant: int, stock: int, links: int, lower: int, upper: int
) -> Totals:
    """The totals of so many links and cages, all of one length."""
    return totals_at(cabling_rates(link, variant, stock), links, lower, upper)


@borrowing
def last_of_run(shape: Shape, stage: Stage, tier: int, child: int) -> int:
    """The furthest child that shares cages with this one."""
    return max(min((child // stage.run + 1) * stage.run, int(shape.children[tier])) - 1, child)


@borrowing
def child_medium(
    shape: Shape,
    plan: Footprint,
    hall: HallRoom,
    site: SiteFacts,
    stage: Stage,
    tier: int,
    child: int,
    trunk: float,
) -> tuple[int, int]:
    """The variant and stock length of a child's links: those of the furthest child of its run."""
    stock = child_stock(
        shape, plan, hall, site, tier, last_of_run(shape, stage, tier, child), trunk
    )
    if tier == shape.top and shape.is_meshed:
        return (TRUNK if site.min_trunk_m < np.inf else stage.variant), stock
    return (TRUNK if tier == shape.top and trunk != IN_CORE_HALL else stage.variant), stock


@inlined
def child_cabling(link: Link, stage: Stage, child: int, medium: tuple[int, int]) -> Totals:
    upper = upper_cages(stage, child + 1) - upper_cages(stage, child)
    return cabling_totals(link, medium[0], medium[1], stage.links, stage.lower_cages, upper)


@borrowing
def head_totals(shape: Shape, links: Table[Link], plan: Footprint, tier: int) -> Totals:
    """The switches at the head of a group, which a part-filled group has all of."""
    link = links[shape.link[tier]]
    count = group_switches(shape, tier)
    usd = link.switch_usd + (link.router_usd if shape.routed and tier == shape.top else 0.0)
    return Totals(count * usd, count * link.switch_w, float(plan.zone[tier]), 0.0, 0.0, 0.0, 0.0)


@kernel
def _block_table(
    shape: Shape, links: Table[Link], plan: Footprint, hall: HallRoom, site: SiteFacts
) -> Floats:
    table = np.zeros((shape.children[0] + 1, FAR_END_WATTS + 1))
    _add(table, 0, table, 0, head_totals(shape, links, plan, 0))
    stage = stage_of(shape, links, 0)
    link = links[shape.link[0]]
    license_usd = site.node_license_usd if stage.links else 0.0
    medium, known_rack = (0, 0), -1
    for node in range(shape.children[0]):
        racks = 0.0 if node % hall.nodes_per_rack else 1.0
        server = Totals(license_usd, site.node_w, racks, 0.0, 0.0, 0.0, 0.0)
        _add(table, node + 1, table, node, server)
        # Links to network racks are counted one tier up, where the block's place is known.
        if shape.position != NETWORK_RACKS:
            rack = last_of_run(shape, stage, 0, node) // hall.nodes_per_rack
            if rack != known_rack:
                medium = child_medium(shape, plan, hall, site, stage, 0, node, IN_CORE_HALL)
                known_rack = rack
            _add(table, node + 1, table, node + 1, child_cabling(link, stage, node, medium))
    return table


@kernel
def group_table(
    shape: Shape,
    links: Table[Link],
    plan: Footprint,
    hall: HallRoom,
    site: SiteFacts,
    tier: int,
    child_table: Floats,
    sizes: Ints,
    trunk: float,
) -> Floats:
    """A group's totals as children of these sizes fill up, node by node."""
    table = np.zeros((sum(sizes) + 1, child_table.shape[1]))
    with_head = tier < shape.top or trunk == IN_CORE_HALL
    if with_head:
        _add(table, 0, table, 0, head_totals(shape, links, plan, tier))
    stage = stage_of(shape, links, tier)
    link = links[shape.link[tier]]
    hosts = stage_of(shape, links, 0)
    host_link = links[shape.link[0]]
    home_runs = tier == 1 and shape.position == NETWORK_RACKS
    start = 0
    for child, size in enumerate(sizes):
        medium = child_medium(shape, plan, hall, site, stage, tier, child, trunk)
        uplinks = child_cabling(link, stage, child, medium)
        racks = leaf_racks(shape, plan, tier, child + 1, with_head)
        racks -= leaf_racks(shape, plan, tier, child, with_head)
        stock = home_run_stock(shape, plan, hall, site, child, trunk) if home_runs else 0
        for nodes in range(1, size + 1):
            row = start + nodes
            for column in range(len(uplinks)):
                below = child_table[nodes, column] + uplinks[column]
                table[row, column] = table[start, column] + below
            if home_runs:
                table[row, RACKS] += racks
                count, lower = nodes * hosts.links, nodes * hosts.lower_cages
                upper = upper_cages(hosts, nodes)
                cabling = cabling_totals(host_link, hosts.variant, stock, count, lower, upper)
                _add(table, row, table, row, cabling)
        start += size
    return table


@kernel
def island_table(
    shape: Shape, links: Table[Link], plan: Footprint, hall: HallRoom, site: SiteFacts
) -> Floats:
    """The totals of one child of the top stage, by the nodes in it."""
    table = _block_table(shape, links, plan, hall, site)
    for tier in range(1, shape.top):
        sizes = np.full(shape.children[tier], len(table) - 1)
        table = group_table(shape, links, plan, hall, site, tier, table, sizes, IN_CORE_HALL)
    return table
