"""What the instance's pins and the switches' cages permit of a tier."""

import math
from typing import NamedTuple

from fabopt.fabric.port_rules import (
    COUNT,
    DOWN,
    ISLAND_GPUS,
    ISLAND_RATIO,
    LEAF_RATIO,
    PATH_RATIO,
    POD_GPUS,
    POD_RATIO,
    UP,
    Rule,
    fewest_uplinks,
    permits,
)
from fabopt.fabric.records import Link, Shape, SiteFacts
from fabopt.fabric.stages import (
    active_gpus,
    ceil_div,
    down_gbps,
    down_ports,
    free_leaf_ports,
    group_nodes,
    group_switches,
)
from fabopt.jit import borrowing, inlined
from fabopt.search.bounds.partial_cost import (
    PartialCost,
    UplinkFamily,
)
from fabopt.search.bounds.trunks import TrunkFloors
from fabopt.structs import Flags, Ints, Table


class Parts(NamedTuple):
    """What shapes are made of, and the rules that they obey."""

    links: Table[Link]
    permitted: Flags
    """By tier and link type, whether such links may arrive at that tier from below."""
    families: Table[UplinkFamily]
    rules: Table[Rule]
    site: SiteFacts
    pinned_islands: Ints
    group_counts: Ints
    """By the nodes of a full group, the fewest groups that house the cluster."""
    trunks: TrunkFloors


@borrowing
def ratio_rule(shape: Shape, tier: int) -> int:
    return LEAF_RATIO if tier == 0 else ISLAND_RATIO if tier == shape.top - 1 else POD_RATIO


@borrowing
def has_uplinks(shape: Shape, tier: int) -> bool:
    return bool(tier + 1 < shape.tier_count or shape.is_meshed)


@inlined
def thinnest_island(shape: Shape, parts: Parts, uplink_gbps: int, leaf_up: int) -> float:
    """The highest ratio that the limit on a whole path leaves the islands."""
    leaf_ratio = down_gbps(shape, parts.links, 0) / (max(leaf_up, 1) * uplink_gbps)
    rules = parts.rules
    return float(min(rules[ISLAND_RATIO].high, rules[PATH_RATIO].high / max(leaf_ratio, 1.0)))


@inlined
def is_permitted_size(shape: Shape, parts: Parts, tier: int, groups: int, down: int) -> bool:
    """By the instance's pins of ports down, switch counts and the GPUs of a group."""
    rules, site = parts.rules, parts.site
    is_counted = site.largest_island > 0
    for extra in range(site.extra_groups + 1):
        count = (groups + extra) * group_switches(shape, tier)
        if is_counted := is_counted or permits(rules, COUNT + tier, count):
            break
    rule = size_rule(shape, tier)
    gpus, island = active_gpus(shape, site, tier), rules[ISLAND_GPUS]
    is_sized = rule < 0 or permits(rules, rule, gpus)
    if tier < shape.top - 1 and island.high < math.inf:
        # An island is made of whole groups of this tier.
        is_sized &= island.high % gpus == 0 if island.low == island.high else gpus <= island.high
    return bool(is_counted and is_sized and permits(rules, DOWN + tier, down))


@borrowing
def size_rule(shape: Shape, tier: int) -> int:
    """The rule on the GPUs of a tier's groups, or -1."""
    if tier == shape.top - 1 and (tier > 0 or shape.islands_are_apart):
        return ISLAND_GPUS
    return POD_GPUS if tier == 1 and shape.top == 3 else -1


@inlined
def open_uplinks(shape: Shape, partial: PartialCost, parts: Parts, tier: int) -> bool:
    """Sets the range of uplinks that the ratios and the free cages leave; false if it is empty."""
    link, rules, family = parts.links[shape.link[tier]], parts.rules, parts.families[partial.family]
    free = link.cages - ceil_div(down_ports(shape, parts.links, tier), link.upper_ports)
    partial.up_min = partial.up_max = 0
    if free < 0 or not has_uplinks(shape, tier):
        # Uplinks that the instance gives the last tier are ports held free.
        return bool(free * family.leaf_ports >= rules[UP + tier].low)
    rule = rules[ratio_rule(shape, tier)]
    down = down_gbps(shape, parts.links, tier)
    thinnest = rule.high
    if 0 < tier == shape.top - 1:
        thinnest = thinnest_island(shape, parts, family.gbps, shape.up[0])
    fitting = (link.uplink_cages or free) * family.leaf_ports
    partial.up_min = int(max(fewest_uplinks(down, family.gbps, thinnest), rules[UP + tier].low))
    partial.up_max = int(
        min(fewest_uplinks(down, family.gbps, rule.low), fitting, rules[UP + tier].high)
    )
    return bool(partial.up_min <= partial.up_max)


@borrowing
def holds_manager(shape: Shape, links: Table[Link], site: SiteFacts) -> bool:
    """Whether the leaves have ports left for the fabric manager, counting a part-filled block."""
    leaves = ceil_div(site.nodes, shape.children[0]) * group_switches(shape, 0)
    return bool(free_leaf_ports(shape, links, leaves, site.nodes) >= site.manager_ports)


@borrowing
def meshes(shape: Shape, site: SiteFacts) -> bool:
    """Whether each plane's global links pair up, and reach from every island to every other."""
    last = shape.top - 1
    ports = shape.spread[last] * shape.up[last]
    several = site.nodes > group_nodes(shape, last)
    return bool(several and ports % 2 == 0 and ports >= shape.children[shape.top] - 1)
