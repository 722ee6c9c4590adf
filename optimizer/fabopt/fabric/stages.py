"""Port arithmetic: how the switches of one tier link to those of the next."""

import math
from typing import NamedTuple

from fabopt.fabric.records import (
    ANY_MEDIUM,
    MAX_TIERS,
    OPTICS,
    SUBNET_ADDRESSES,
    Link,
    Shape,
    SiteFacts,
)
from fabopt.jit import borrowing
from fabopt.structs import Ints, Table


class Stage(NamedTuple):
    """The links from one child (a node, block, pod or island) up to its group's switches."""

    links: int
    lower_cages: int
    sources: int
    """The child's devices that link into one slice."""
    bundle: int
    """Links from one source to one parent."""
    classes: int
    fan: int
    """Parents in one class, over all slices."""
    upper_ports: int
    run: int
    """So many consecutive children share the parents' cages, and with them a medium."""
    variant: int


@borrowing
def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


@borrowing
def group_switches(shape: Shape, tier: int) -> int:
    """The switches at the head of one group."""
    return int(shape.slices[tier]) * int(shape.spread[tier]) * int(shape.classes[tier])


@borrowing
def group_nodes(shape: Shape, tier: int) -> int:
    """The nodes of a full group."""
    nodes = 1
    for below in range(tier + 1):
        nodes *= int(shape.children[below])
    return nodes


@borrowing
def stage_of(shape: Shape, links: Table[Link], tier: int) -> Stage:
    """The stage that ends at `tier`."""
    link = links[shape.link[tier]]
    fan = int(shape.slices[tier]) * int(shape.spread[tier])
    classes = int(shape.classes[tier])
    if tier == 0:
        devices, ports = int(shape.hosts), int(shape.host_ports)
    else:
        devices = group_switches(shape, tier - 1)
        ports = int(shape.up[tier - 1])
    count = devices * ports
    lower_cages = devices * ceil_div(ports, link.lower_ports)
    if fan == 0:
        # With no switch above, links join islands directly, and each is half of two islands'.
        count = count // 2 if shape.is_meshed else 0
        return Stage(count, lower_cages if count else 0, 0, 0, 1, 0, 1, 1, OPTICS)
    sources = 1 if tier == 0 else devices // int(shape.slices[tier])
    bundle = count // (fan * sources)
    run = classes // math.gcd(classes, sources)
    run *= link.upper_ports // math.gcd(link.upper_ports, run * sources // classes * bundle)
    # Each end of a whole cable is one cage, so its links must join the same two devices.
    strand = min(link.lower_ports, link.upper_ports)
    together = ports // fan if tier == 0 else bundle
    if tier == 0 and shape.nic_ports > 1:
        together = 1
    variant = OPTICS if together % strand else ANY_MEDIUM
    return Stage(count, lower_cages, sources, bundle, classes, fan, link.upper_ports, run, variant)


@borrowing
def upper_cages(stage: Stage, children: int) -> int:
    """The cages that so many children take, on all their parents together."""
    each = children * stage.sources // stage.classes
    more = children * stage.sources % stage.classes
    ports = stage.upper_ports
    return stage.fan * (
        more * (((each + 1) * stage.bundle + ports - 1) // ports)
        + (stage.classes - more) * ((each * stage.bundle + ports - 1) // ports)
    )


@borrowing
def fullest_cages(stage: Stage, children: int) -> int:
    """The cages that so many children take on the fullest parent."""
    sources = ceil_div(children * stage.sources, stage.classes)
    return ceil_div(sources * stage.bundle, stage.upper_ports)


@borrowing
def spread_for(parents: int, uplinks: int, siblings: int, regular: bool) -> int:
    """To how many of a slice's `parents` a switch links; 0 if its uplinks cannot spread evenly.

    The classes are regular if the switch's `siblings` divide equally among them.
    """
    uneven = 0
    for spread in range(min(parents, uplinks), 1, -1):
        if uplinks % spread == 0 and parents % spread == 0:
            if siblings % (parents // spread) == 0:
                return spread
            if uneven == 0 and parents // spread <= siblings:
                uneven = spread
    return 0 if regular else uneven


@borrowing
def most_uplinks(down_link: Link, down: int, uplink: Link) -> int:
    """The uplinks that fit on a switch beside its `down` ports; -1 if those do not fit."""
    free = down_link.cages - ceil_div(down, down_link.upper_ports)
    if free < 0:
        return -1
    return int((down_link.uplink_cages or free) * uplink.lower_ports)


@borrowing
def down_ports(shape: Shape, links: Table[Link], tier: int) -> int:
    """The ports that a full group takes on each of its switches, spare ports included."""
    stage = stage_of(shape, links, tier)
    return ceil_div(int(shape.children[tier]) * stage.sources, stage.classes) * stage.bundle


@borrowing
def free_leaf_ports(shape: Shape, links: Table[Link], leaves: int, nodes: int) -> int:
    """What so many leaves have left beside their uplinks and the links of so many nodes."""
    link, uplink = links[shape.link[0]], links[shape.link[1]]
    cages = link.cages - (0 if link.uplink_cages else ceil_div(shape.up[0], uplink.lower_ports))
    cages = leaves * cages - 2 * (leaves - 1) * ceil_div(link.peer_links, link.upper_ports)
    return int(cages * link.upper_ports - nodes * shape.hosts * shape.host_ports)


@borrowing
def joins_any_islands(shape: Shape, links: Table[Link], halls: int) -> bool:
    """Whether the top tier has the ports for its children, however they lie in so many halls."""
    stage = stage_of(shape, links, shape.top)
    # Each hall's links start in a fresh cage.
    padded = int(shape.children[shape.top]) + (halls - 1) * (stage.run - 1)
    return bool(fullest_cages(stage, padded) <= shape.core_cages)


@borrowing
def needs_routers(shape: Shape, links: Table[Link], site: SiteFacts, tier: int) -> bool:
    """Whether the fabric up to `tier` has more addresses in one slice than a subnet holds."""
    if tier == shape.top and shape.islands_are_apart:
        return False
    room = group_nodes(shape, tier)
    addresses = min(site.nodes, room) * shape.hosts * shape.host_ports
    for below in range(tier + 1):
        addresses += room // group_nodes(shape, below) * group_switches(shape, below)
    slices = max(shape.slices[min(tier, shape.tier_count - 1)], 1)
    return bool(links[shape.link[0]].infiniband and addresses > SUBNET_ADDRESSES * slices)


@borrowing
def most_islands(shape: Shape, site: SiteFacts, pinned: Ints) -> int:
    """The most children that the top stage can have, given the nodes of the pinned islands."""
    if shape.tier_count <= 1 and not shape.islands_are_apart:
        return 1
    size = group_nodes(shape, shape.top - 1)
    islands = 0
    for nodes in pinned:
        islands += ceil_div(nodes, size)
    return int(max(islands, ceil_div(site.nodes, size) + site.extra_groups))


@borrowing
def is_round(size: int) -> bool:
    """1 to 8, 10, 12, 14, 16, 20, 24, ...: the group sizes that the solver tries unasked."""
    return size // (size & -size) < 8


@borrowing
def active_gpus(shape: Shape, site: SiteFacts, tier: int) -> int:
    blocks = group_nodes(shape, tier) // shape.children[0]
    return int(blocks * (shape.children[0] - shape.spare_children) * site.node_gpus)


@borrowing
def down_gbps(shape: Shape, links: Table[Link], tier: int) -> float:
    """What one switch of a full group takes in from below, spare ports aside."""
    share = 1.0 if tier else 1 - shape.spare_children / shape.children[0]
    return float(round(down_ports(shape, links, tier) * share) * links[shape.link[tier]].gbps)


def slices_of(rails: int, nic_ports: int, planes: int, meet: int | None) -> list[int]:
    """The slices of each tier, if rails meet at tier `meet` (counted from 1) or never."""
    apart = MAX_TIERS if meet is None else meet - 1
    return [rails * nic_ports] * apart + [planes] * (MAX_TIERS - apart)
