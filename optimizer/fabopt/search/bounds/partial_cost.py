"""Quick lower bounds on what a partial topology costs, draws and takes up, in any halls."""

from typing import Annotated

import numpy as np

from fabopt.fabric.floor.distances import (
    RACK_WIDTH_M,
    ROW_PITCH_M,
    SIDEWAYS_RACKS,
    by_tray_m,
    in_row_m,
    stock_for,
)
from fabopt.fabric.floor.geometry import planned_w
from fabopt.fabric.records import (
    FLOOR_USD,
    FLOOR_W,
    MIDDLE_OF_ROW,
    NETWORK_RACKS,
    STOCK_M,
    TOP_OF_RACK,
    TRUNK,
    Link,
    Shape,
    SiteFacts,
)
from fabopt.fabric.stages import ceil_div, down_ports, group_nodes, group_switches, stage_of
from fabopt.jit import borrowing, kernel
from fabopt.structs import Floats, Ints, Struct, Table

RUNGS = 6
"""Children are priced at so many distances from their switches."""


class UplinkFamily(Struct):
    """The best that the switches and links above one leaf model can offer, at one speed."""

    gbps: int
    leaf_ports: int
    """The most ports of that speed in a leaf's cage."""
    link_usd: Annotated[Floats, len(STOCK_M)]
    """By stock length."""
    link_w: Annotated[Floats, len(STOCK_M)]
    trunk_usd: float
    """Of a link between the two nearest halls."""
    further_usd: float
    """What a link to the top tier costs above that, summed over the nodes."""
    top_link_usd: float
    """The mean over the nodes, for a link from a node's island to the top tier."""
    racked_link_usd: float
    """The same from leaves that stand in network racks."""
    top_link_w: float
    """The mean over the nodes too."""
    most_top_links: float
    """That a core hall can power."""
    most_ports: int
    """Of any switch."""
    port_usd: float
    port_w: float
    latency_ns: float


class PartialCost(Struct):
    """What is known of a partial topology beside its shape."""

    family: int
    block_nodes: int
    """The active nodes of a block, where its spare ports settle them; else 0."""
    is_round: bool
    """Whether all its group sizes are round numbers."""
    up_min: int
    """The uplinks that the last tier so far may still be given."""
    up_max: int
    usd: float
    """A lower bound for the tiers so far, as are the next two."""
    watts: float
    racks: float
    upper_w: float
    """What the tiers that are still to come draw, at least."""
    island_uplink_usd: float
    """Once the islands have their size: what each uplink of their switches adds, in all."""
    bound_usd: float
    """A lower bound on the money for all networks, once finished."""
    ceiling_usd: float
    """Where the score counts money: at more than this, it is too slow for its price."""
    leaf: int
    """The row of the leaves that it grew from, in the listing's table of them."""
    next_usd: float
    """The least bound of what it can grow into, of all that a sweep has left out."""


@borrowing
def fewest_groups(group_counts: Ints, nodes: int) -> int:
    """That can house the cluster, if each holds at most so many nodes."""
    return int(group_counts[min(nodes, len(group_counts) - 1)])


@borrowing
def _stock_across(site: SiteFacts, racks: int, may_skip_tray: bool) -> int:
    """The shortest stock length for a bundle that spans at least so many racks."""
    if racks == 0 or (racks <= SIDEWAYS_RACKS and (may_skip_tray or site.min_rows == 1)):
        return stock_for(in_row_m(racks, site.min_rack_units if racks else 1))
    floor_m = min(racks, site.min_racks_per_row - 1) * RACK_WIDTH_M
    floor_m += min(racks // site.max_racks_per_row, site.min_rows - 1) * ROW_PITCH_M
    return stock_for(by_tray_m(floor_m))


@borrowing
def _starts_hall(shape: Shape, tier: int) -> bool:
    """Whether a tier's switches stand at the start of a hall, where their row is known."""
    return bool(tier == shape.top or (shape.top == 1 and shape.position == NETWORK_RACKS))


@borrowing
def _server_racks(shape: Shape, site: SiteFacts, tier: int) -> int:
    return ceil_div(group_nodes(shape, tier), site.max_nodes_per_rack)


@borrowing
def _nearest_racks(shape: Shape, site: SiteFacts, tier: int, known: int) -> int:
    """From a group's nearest child to its switches, if tiers up to `known` have their size."""
    if shape.position == NETWORK_RACKS and tier <= 1:
        return 0 if tier else _server_racks(shape, site, min(0, known))
    if tier == 0:
        return int(shape.position != TOP_OF_RACK)
    return (_server_racks(shape, site, min(tier - 1, known)) + 1) // 2


@borrowing
def nearest_stock(shape: Shape, site: SiteFacts, tier: int, known: int) -> int:
    """The shortest that any link up to a tier can be."""
    return _stock_across(site, _nearest_racks(shape, site, tier, known), _starts_hall(shape, tier))


@borrowing
def _ladder_usd(
    site: SiteFacts,
    prices_usd: Floats,
    starts_hall: bool,
    children: int,
    abreast: int,
    first_racks: int,
    step_racks: int,
    cap_usd: float,
) -> float:
    """One link's price, summed over children that stand `abreast` at each of a row of distances."""
    usd = 0.0
    steps = ceil_div(children, abreast)
    rungs = min(RUNGS, steps) if step_racks else min(1, steps)
    for rung in range(rungs):
        near, far = steps * rung // rungs, steps * (rung + 1) // rungs
        stock = _stock_across(site, first_racks + near * step_racks, starts_hall)
        usd += (min(far * abreast, children) - near * abreast) * min(prices_usd[stock], cap_usd)
    return usd


@borrowing
def _remote_islands(shape: Shape, site: SiteFacts) -> int:
    """The fewest children of the top stage that stand outside the core hall."""
    return ceil_div(max(site.nodes - site.max_hall_nodes, 0), group_nodes(shape, shape.top - 1))


@borrowing
def top_links_usd(
    shape: Shape, site: SiteFacts, prices_usd: Floats, trunk_usd: float, children: int
) -> float:
    """The price of one link from each child of the top stage. Some must stand in other halls."""
    top = shape.top
    remote = _remote_islands(shape, site)
    in_one_place = shape.is_meshed or (top == 1 and shape.position == NETWORK_RACKS)
    step = 0 if in_one_place else _server_racks(shape, site, top - 1)
    first = _nearest_racks(shape, site, top, top)
    usd = _ladder_usd(site, prices_usd, True, children - remote, 1, first, step, trunk_usd)
    return usd + remote * trunk_usd if remote else usd


@kernel
def near_nodes_by_stock(site: SiteFacts) -> Floats:
    """Of the core hall's, by the least length of the links from their islands to the core.

    An island's switches are at least half as far from the core as any of its nodes.
    """
    near, nodes = min(site.max_hall_nodes, site.nodes), np.zeros(len(STOCK_M))
    for node in range(0, near, site.max_nodes_per_rack):
        stock = _stock_across(site, node // site.max_nodes_per_rack // 2, True)
        nodes[stock] += min(site.max_nodes_per_rack, near - node)
    return nodes


def set_mean_top_prices(
    family: UplinkFamily, site: SiteFacts, near_nodes: Floats, trunk_w: float
) -> None:
    near, is_used = min(site.max_hall_nodes, site.nodes), near_nodes > 0
    remote_usd = (site.nodes - near) * family.trunk_usd if near < site.nodes else 0.0
    remote_usd += family.further_usd
    usd = (near_nodes[is_used] * family.link_usd[is_used].clip(max=family.trunk_usd)).sum()
    family.top_link_usd = (usd + remote_usd) / site.nodes
    remote_w = (site.nodes - near) * trunk_w if near < site.nodes else 0.0
    family.top_link_w = (near * family.link_w[0] + remote_w) / site.nodes
    family.racked_link_usd = (near * family.link_usd[0] + remote_usd) / site.nodes


@borrowing
def _network_racks(shape: Shape, links: Table[Link], site: SiteFacts) -> int:
    """The fewest that a full pod's leaves and spines take, which have no uplinks yet."""
    leaf, spine = links[shape.link[0]], links[shape.link[1]]
    leaves, spines = group_switches(shape, 0) * shape.children[1], group_switches(shape, 1)
    cages = ceil_div(down_ports(shape, links, 1), spine.upper_ports)
    watts = leaves * planned_w(shape, links, 0) + spines * (
        spine.switch_w + cages * spine.upper_plan_w
    )
    units = leaves * leaf.rack_units + spines * spine.rack_units
    return int(
        max(np.ceil(watts / site.max_rack_w - 1e-9), ceil_div(units, site.max_rack_units), 1)
    )


@borrowing
def add_tier_cost(
    shape: Shape,
    partial: PartialCost,
    links: Table[Link],
    site: SiteFacts,
    group_counts: Ints,
    tier: int,
) -> None:
    """Adds a tier's switches, and the links up to them."""
    link = links[shape.link[tier]]
    stage = stage_of(shape, links, tier)
    switches = group_switches(shape, tier)
    children = fewest_groups(group_counts, group_nodes(shape, tier - 1))
    groups = 1 if tier == shape.top else fewest_groups(group_counts, group_nodes(shape, tier))
    partial.usd += groups * switches * link.switch_usd
    partial.watts += groups * switches * link.switch_w
    if tier or shape.position == MIDDLE_OF_ROW:
        partial.racks += groups * ceil_div(switches * link.rack_units, site.max_rack_units)
    if stage.links == 0:
        return
    first, starts_hall = _nearest_racks(shape, site, tier, tier), _starts_hall(shape, tier)
    home_runs = tier == 1 and shape.position == NETWORK_RACKS
    if home_runs and tier < shape.top:
        first = _network_racks(shape, links, site) - 1
    stock = _stock_across(site, first, starts_hall)
    watts = min(link.media[stage.variant, stock, FLOOR_W], link.media[TRUNK, 0, FLOOR_W])
    partial.watts += children * stage.links * watts
    prices_usd = link.media[stage.variant, :, FLOOR_USD]
    abreast = 2 * (groups + site.extra_groups)
    if tier == shape.top:
        trunk_usd = np.inf
        if site.min_trunk_m < np.inf:
            trunk = stock_for(by_tray_m(site.min_trunk_m))
            trunk_usd = link.media[TRUNK, trunk, FLOOR_USD]
            trunks = _remote_islands(shape, site) * stage.links
            partial.watts += trunks * (link.media[TRUNK, trunk, FLOOR_W] - watts) if trunks else 0.0
        each_usd = top_links_usd(shape, site, prices_usd, trunk_usd, children)
        abreast = site.extra_groups + 1
    else:
        step = _server_racks(shape, site, tier - 1) if tier and not home_runs else 0
        each_usd = _ladder_usd(
            site, prices_usd, starts_hall, children, abreast, first, step, np.inf
        )
    partial.usd += stage.links * each_usd
    if home_runs and not site.largest_island:
        partial.usd += _home_runs_usd(shape, links, site, abreast)


@borrowing
def _home_runs_usd(shape: Shape, links: Table[Link], site: SiteFacts, abreast: int) -> float:
    """What full blocks' links to network racks cost beyond the nearest block's, already counted."""
    stage = stage_of(shape, links, 0)
    prices_usd = links[shape.link[0]].media[stage.variant, :, FLOOR_USD]
    width, starts_hall = _server_racks(shape, site, 0), _starts_hall(shape, 0)
    blocks = max(site.nodes // shape.children[0] - site.extra_groups, 0)
    usd = _ladder_usd(site, prices_usd, starts_hall, blocks, abreast, width, width, np.inf)
    usd -= blocks * prices_usd[_stock_across(site, width, starts_hall)]
    return float(usd * shape.children[0] * stage.links)


@borrowing
def upper_tiers_cost(
    shape: Shape,
    family: UplinkFamily,
    site: SiteFacts,
    tier: int,
    known: int,
    thinnest_pod: float,
    thinnest_island: float,
) -> tuple[float, float, float]:
    """The dollars, watts and links to the top tier above `tier`, for each link that leaves it.

    Tiers up to `known` have their size. The links are counted as if every group were full.
    """
    usd, watts, links = 0.0, 0.0, 1.0
    for above in range(tier + 1, shape.tier_count):
        stock = nearest_stock(shape, site, above, known)
        link_usd, link_w = family.link_usd[stock], family.link_w[stock]
        if above == shape.top:
            is_racked = above == 1 and shape.position == NETWORK_RACKS
            mean_usd = family.racked_link_usd if is_racked else family.top_link_usd
            link_usd = max(min(link_usd, family.trunk_usd), mean_usd)
            link_w = max(link_w, family.top_link_w)
        usd += links * (link_usd + family.port_usd)
        watts += links * (link_w + family.port_w)
        if above + 1 < shape.tier_count:
            links /= thinnest_island if above + 1 == shape.top else thinnest_pod
            usd += links * family.port_usd
            watts += links * family.port_w
    return usd, watts, links if shape.tier_count > shape.top else 0.0
