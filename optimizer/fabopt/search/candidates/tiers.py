"""Lists every shape in the design space that a bound on its cost cannot rule out, tier by tier."""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.port_rules import (
    COUNT,
    DOWN,
    ISLAND_GPUS,
    ISLAND_RATIO,
    PATH_RATIO,
    POD_RATIO,
    UP,
    is_listed,
    permits,
    permits_ratio,
)
from fabopt.fabric.records import FLOOR_USD, TOP_OF_RACK, Shape
from fabopt.fabric.stages import (
    ceil_div,
    down_gbps,
    down_ports,
    fullest_cages,
    group_nodes,
    group_switches,
    is_round,
    joins_any_islands,
    most_islands,
    most_uplinks,
    needs_routers,
    spread_for,
    stage_of,
)
from fabopt.jit import borrowing, inlined, kernel
from fabopt.search.bounds.partial_cost import (
    PartialCost,
    add_tier_cost,
    fewest_groups,
    nearest_stock,
    top_links_usd,
    upper_tiers_cost,
)
from fabopt.search.bounds.trunks import top_switches_w
from fabopt.search.candidates.tier_rules import (
    Parts,
    has_uplinks,
    holds_manager,
    is_permitted_size,
    meshes,
    open_uplinks,
    ratio_rule,
    size_rule,
    thinnest_island,
)
from fabopt.structs import Ints, Struct, Table

# A ratio is met to within a rounding, so a bound that divides by it allows for as much.
_WITHIN_ROUNDING = 1 - 1e-5


class Sweep(Struct):
    """What one call of `add_tier` looks for, and how far it has come."""

    low_usd: float
    """Leaves and finished shapes up to this bound were listed before."""
    high_usd: float
    only_round: bool
    """If so it lists the shapes whose group sizes are all round, and otherwise the others."""
    most_steps: int
    steps: int
    rows_done: int
    written: int
    least_skipped_usd: float
    """Of the row in hand: the least bound that it left out for being over `high_usd`."""


class Output(NamedTuple):
    """Where `add_tier` writes."""

    shapes: Table[Shape]
    costs: Table[PartialCost]
    sweep: Sweep


@inlined
def _is_too_dear(bound_usd: float, sweep: Sweep) -> bool:
    if bound_usd > sweep.high_usd:
        sweep.least_skipped_usd = min(sweep.least_skipped_usd, bound_usd)
    return bool(bound_usd > sweep.high_usd)


@inlined
def _whole_bound_usd(shape: Shape, partial: PartialCost, parts: Parts, tier: int, up: int) -> float:
    """A lower bound on the cost if `tier` has at least so many uplinks; inf if over the power.

    It sets `upper_w` to match.
    """
    family, site = parts.families[partial.family], parts.site
    thinnest = thinnest_island(shape, parts, family.gbps, shape.up[0] if tier else up)
    usd, watts, to_top = upper_tiers_cost(
        shape, family, site, tier, tier, parts.rules[POD_RATIO].high, thinnest
    )
    links = up * group_switches(shape, tier) * site.nodes / group_nodes(shape, tier)
    partial.upper_w = links * watts * _WITHIN_ROUNDING
    if (
        partial.watts + partial.upper_w > site.network_w
        or links * to_top * _WITHIN_ROUNDING > family.most_top_links
    ):
        return np.inf
    return float(partial.usd + max(links * usd * _WITHIN_ROUNDING, up * partial.island_uplink_usd))


@inlined
def _write(shape: Shape, partial: PartialCost, out: Output) -> None:
    """Past the end it only counts, and the caller tries again."""
    row = out.sweep.written
    if row < len(out.shapes):
        out.shapes[row], out.costs[row] = shape, partial
    out.sweep.written += 1


@inlined
def _beside_switches_usd(shape: Shape, partial: PartialCost, parts: Parts, tier: int) -> float:
    """A lower bound on all but the switches of `tier`, whatever the size of its groups."""
    site, rules, family = parts.site, parts.rules, parts.families[partial.family]
    link, stage = parts.links[shape.link[tier]], stage_of(shape, parts.links, tier)
    child_nodes = group_nodes(shape, tier - 1)
    stock = nearest_stock(shape, site, tier, tier - 1)
    usd = stage.links * link.media[stage.variant, stock, FLOOR_USD] if stage.links else 0.0
    usd *= fewest_groups(parts.group_counts, child_nodes)
    thinnest = min(rules[ISLAND_RATIO].high, rules[PATH_RATIO].high)
    own_ratio = rules[ratio_rule(shape, tier)].high
    if tier:
        thinnest = thinnest_island(shape, parts, family.gbps, shape.up[0])
        own_ratio = thinnest if tier == shape.top - 1 else own_ratio
    if own_ratio < np.inf and tier + 1 < shape.tier_count and shape.spare_children == 0:
        above_usd, _, _ = upper_tiers_cost(
            shape, family, site, tier, tier - 1, rules[POD_RATIO].high, thinnest
        )
        down = stage.links * link.gbps * site.nodes / child_nodes
        usd += above_usd * down / (family.gbps * own_ratio) * _WITHIN_ROUNDING
    return float(partial.usd + usd)


@borrowing
def _size_groups(shape: Shape, partial: PartialCost, parts: Parts, tier: int, out: Output) -> None:
    """Tries each size for the groups of `tier`, whose switches and links from below are chosen."""
    site, sweep = parts.site, out.sweep
    link, stage = parts.links[shape.link[tier]], stage_of(shape, parts.links, tier)
    ports = stage.sources * stage.bundle // stage.classes
    spare = int(shape.spare_children) if tier == 0 else 0
    child_nodes = group_nodes(shape, tier - 1)
    needed = max(ceil_div(site.nodes, child_nodes) - spare, 1)
    rule = size_rule(shape, tier)
    is_named = is_listed(parts.rules, DOWN + tier) or (rule >= 0 and is_listed(parts.rules, rule))
    is_whole = shape.tier_count == 1 and rule != ISLAND_GPUS
    pinned = ceil_div(site.largest_island, child_nodes) if rule == ISLAND_GPUS and tier else 0
    most = link.cages * link.upper_ports // ports
    half, fewest, roomy = most // 2, max(needed if is_whole else pinned, 1), needed
    while roomy < most and not (is_whole or is_round(roomy)):
        roomy += 1
    most = most if is_named else min(most, roomy)
    if tier == 0 and shape.position == TOP_OF_RACK:
        most = min(most, site.max_nodes_per_rack)
    if tier == 0 and partial.block_nodes:
        fewest, most = max(fewest, partial.block_nodes), min(most, partial.block_nodes)
    switches_usd = group_switches(shape, tier) * link.switch_usd
    switches_w = group_switches(shape, tier) * link.switch_w
    most_groups = np.inf
    if tier == shape.top - 1 and shape.tier_count > shape.top:
        # A top switch has a link from each slice of each island that meets in its own.
        top_ports = parts.families[partial.family].most_ports
        most_groups = top_ports * shape.slices[tier + 1] / shape.slices[tier]
    beside_usd = _beside_switches_usd(shape, partial, parts, tier)
    usd, watts, racks = partial.usd, partial.watts, partial.racks
    inherited_usd, was_round = partial.bound_usd, partial.is_round
    sweep.steps += 2
    # Smaller groups need more switches, so the first that is too dear is the last to try.
    for size in range(most, fewest - 1, -1):
        nodes = child_nodes * (size + spare)
        groups = fewest_groups(parts.group_counts, nodes)
        least_usd = beside_usd + groups * switches_usd
        is_too_hungry = watts + groups * switches_w > site.network_w
        if groups > most_groups or is_too_hungry or _is_too_dear(least_usd, sweep):
            break
        is_usual = is_named or is_whole or is_round(size) or size in (half, pinned, fewest)
        partial.is_round = was_round and is_usual
        is_last = tier == shape.top - 1
        if partial.is_round != sweep.only_round and (is_last or sweep.only_round):
            continue
        sweep.steps += 1
        shape.children[tier] = size + spare
        # One lone island under a core is of use only where the rails meet up there.
        is_lone = rule == ISLAND_GPUS and nodes >= site.nodes and not (is_named or pinned)
        if (
            (is_lone and not site.largest_island and shape.slices[tier + 1] >= shape.slices[tier])
            or not open_uplinks(shape, partial, parts, tier)
            or not is_permitted_size(shape, parts, tier, ceil_div(site.nodes, nodes), size * ports)
        ):
            continue
        sweep.steps += 2
        partial.usd, partial.watts, partial.racks = usd, watts, racks
        partial.bound_usd = max(least_usd, inherited_usd)
        _write_group(shape, partial, parts, tier, out)
    partial.usd, partial.watts, partial.racks = usd, watts, racks
    partial.bound_usd, partial.is_round = inherited_usd, was_round


@inlined
def _write_group(shape: Shape, partial: PartialCost, parts: Parts, tier: int, out: Output) -> None:
    """Bounds a partial topology whose last groups have their size, and writes it if it may do."""
    site, sweep, family = parts.site, out.sweep, parts.families[partial.family]
    add_tier_cost(shape, partial, parts.links, site, parts.group_counts, tier)
    partial.island_uplink_usd = 0.0
    if tier == shape.top - 1 and shape.tier_count > shape.top:
        groups = fewest_groups(parts.group_counts, group_nodes(shape, tier))
        links_usd = top_links_usd(shape, site, family.link_usd, family.trunk_usd, groups)
        each_usd = links_usd + groups * family.port_usd
        each_usd += family.further_usd / group_nodes(shape, tier)
        partial.island_uplink_usd = each_usd * group_switches(shape, tier)
    own_usd = _whole_bound_usd(shape, partial, parts, tier, partial.up_min)
    # It never falls from tier to tier, or a shape could slip between two sweeps.
    partial.bound_usd = max(partial.bound_usd, own_usd)
    if partial.racks > site.network_racks or _is_too_dear(partial.bound_usd, sweep):
        return
    if tier and partial.island_uplink_usd > 0:
        affordable = (sweep.high_usd - partial.usd) / partial.island_uplink_usd + 1e-9
        if affordable < partial.up_max:
            partial.up_max = int(affordable)
            _is_too_dear(partial.usd + (partial.up_max + 1) * partial.island_uplink_usd, sweep)
    if partial.bound_usd < np.inf and (tier or partial.bound_usd > sweep.low_usd):
        _write(shape, partial, out)


@borrowing
def _close(shape: Shape, partial: PartialCost, parts: Parts, out: Output) -> None:
    """Finishes a shape with its top stage as it stands."""
    links, site, top = parts.links, parts.site, shape.top
    out.sweep.steps += 3
    usd, watts, racks, inherited_usd = partial.usd, partial.watts, partial.racks, partial.bound_usd
    add_tier_cost(shape, partial, links, site, parts.group_counts, top)
    if shape.tier_count > top:
        node_links = (
            group_switches(shape, top - 1) * shape.up[top - 1] / group_nodes(shape, top - 1)
        )
        partial.usd += node_links * parts.trunks.further_usd[shape.link[top]]
    partial.bound_usd, partial.upper_w = max(partial.usd, inherited_usd), 0.0
    fits = partial.watts <= site.network_w and partial.racks <= site.network_racks
    is_dear = fits and _is_too_dear(partial.bound_usd, out.sweep)
    if fits and not is_dear and out.sweep.low_usd < partial.bound_usd < np.inf:
        shape.routed = needs_routers(shape, links, site, top)
        can_route = not shape.routed or (top > 1 and shape.tier_count > top)
        has_manager = site.manager_ports == 0 or holds_manager(shape, links, site)
        if can_route and has_manager and not needs_routers(shape, links, site, top - 1):
            _write(shape, partial, out)
    partial.usd, partial.watts, partial.racks, partial.bound_usd = usd, watts, racks, inherited_usd


@borrowing
def _next_divisor(number: int, after: int) -> int:
    """The least divisor above `after`, found from whichever side has fewer to try."""
    while (after + 1) ** 2 <= number:
        after += 1
        if number % after == 0:
            return after
    cofactor = number // (after + 1)
    while number % cofactor:
        cofactor -= 1
    return number // cofactor


@borrowing
def _add_parents(shape: Shape, partial: PartialCost, parts: Parts, tier: int, out: Output) -> None:
    """Tries each number of switches for `tier` over which the uplinks below spread evenly."""
    links, rules, site = parts.links, parts.rules, parts.site
    link, family = links[shape.link[tier]], parts.families[partial.family]
    up = int(shape.up[tier - 1])
    siblings = int(shape.spread[tier - 1]) * int(shape.classes[tier - 1])
    at_top = tier == shape.top
    children = fewest_groups(parts.group_counts, group_nodes(shape, tier - 1)) if at_top else 1
    leaving = children * group_switches(shape, tier - 1) * up
    is_named = is_listed(rules, COUNT + tier) or is_listed(rules, DOWN + tier)
    regular = not (at_top and is_named and siblings > 1)
    cages = int(link.cages)
    if at_top:
        free = cages - np.ceil(rules[UP + tier].low / link.upper_ports)
        shape.core_cages = min(free, np.ceil(rules[DOWN + tier].high / link.upper_ports))
        cages = max(int(shape.core_cages), 1)
    linked_usd = partial.usd + up * partial.island_uplink_usd - leaving * family.port_usd
    parents = max(1, (leaving // shape.slices[tier] - 1) // (cages * link.upper_ports))
    most_parents = siblings * up
    if at_top:
        links_up = group_switches(shape, tier - 1) * up * site.nodes / group_nodes(shape, tier - 1)
        core_w = top_switches_w(parts.trunks, shape.link[tier], links_up * _WITHIN_ROUNDING)
        spare_w = max(min(core_w, site.network_w - partial.watts + 1e-3), 0.0)
        most_parents = int(
            min(most_parents, spare_w / max(shape.slices[tier] * link.switch_w, 1e-9))
        )
    while parents < most_parents:
        out.sweep.steps += 1
        parents = _next_divisor(siblings * up, parents) if regular else parents + 1
        switches_usd = parents * shape.slices[tier] * link.switch_usd
        if parents > most_parents or (
            at_top and _is_too_dear((linked_usd + switches_usd) * (1 - 1e-12), out.sweep)
        ):
            break
        shape.spread[tier] = spread = spread_for(parents, up, siblings, regular)
        if spread == 0:
            continue
        shape.classes[tier] = parents // spread
        if not at_top:
            _size_groups(shape, partial, parts, tier, out)
        elif fullest_cages(stage_of(shape, links, tier), children) <= shape.core_cages and permits(
            rules, COUNT + tier, group_switches(shape, tier)
        ):
            _close(shape, partial, parts, out)
            if joins_any_islands(shape, links, site.extra_groups + 1):
                break


@borrowing
def _list_offers(shape: Shape, gbps: int, parts: Parts, tier: int, offers: Ints) -> int:
    """Fills in the types of link that can lead up to `tier`, and returns their number."""
    links, below = parts.links, tier - 1
    lower, is_direct, offered = links[shape.link[below]], tier == shape.tier_count, 0
    for index in range(len(links)):
        link = links[index]
        if (
            parts.permitted[below if is_direct else tier, index]
            and link.lower_kind == lower.uplink_kind
            and link.gbps == gbps
            and link.infiniband == lower.infiniband
            and (link.switch == lower.switch or not is_direct)
        ):
            offers[offered] = index
            offered += 1
    return offered


@borrowing
def _add_uplinks(
    shape: Shape, partial: PartialCost, parts: Parts, tier: int, offers: Ints, out: Output
) -> None:
    """Tries each number of uplinks for the tier below, with each type of link on offer."""
    links, rules, below = parts.links, parts.rules, tier - 1
    lower, gbps = links[shape.link[below]], parts.families[partial.family].gbps
    down, ports = down_gbps(shape, links, below), down_ports(shape, links, below)
    is_direct = tier == shape.tier_count
    inherited_usd, fewest, most = partial.bound_usd, partial.up_min, partial.up_max
    for up in range(fewest, most + 1):
        out.sweep.steps += 1
        bound_usd = max(_whole_bound_usd(shape, partial, parts, below, up), inherited_usd)
        if bound_usd == np.inf or _is_too_dear(bound_usd, out.sweep):
            break
        if not (
            permits(rules, UP + below, up)
            and permits_ratio(rules, ratio_rule(shape, below), down, gbps, up)
        ):
            continue
        shape.up[below], partial.bound_usd = up, bound_usd
        uplink_usd = partial.island_uplink_usd
        for index in offers:
            if up <= most_uplinks(lower, ports, links[index]):
                shape.link[tier] = index
                if not is_direct:
                    _add_parents(shape, partial, parts, tier, out)
                elif meshes(shape, parts.site):
                    _close(shape, partial, parts, out)
                partial.island_uplink_usd = uplink_usd


@kernel
def add_tier(
    shapes: Table[Shape], costs: Table[PartialCost], parts: Parts, tier: int, out: Output
) -> None:
    """Gives partial topologies their tier `tier` in every way that the sweep asks for.

    It sets each row's `next_usd`. It stops after the row at which its steps are spent, or before
    one whose results do not fit.
    """
    shape_row, cost_row, sweep = shapes[:1].copy(), costs[:1].copy(), out.sweep
    offers, offered, offered_to = np.empty(len(parts.links), np.int64), 0, (-1, -1, -1)
    while sweep.rows_done < len(shapes) and sweep.steps < sweep.most_steps:
        shape_row[0], cost_row[0] = shapes[sweep.rows_done], costs[sweep.rows_done]
        shape, partial, written = shape_row[0], cost_row[0], sweep.written
        if tier == shape.top:
            shape.children[tier] = most_islands(shape, parts.site, parts.pinned_islands)
        high_usd = sweep.high_usd
        sweep.high_usd, sweep.least_skipped_usd = min(high_usd, partial.ceiling_usd), np.inf
        if tier == 0:
            _size_groups(shape, partial, parts, tier, out)
        elif has_uplinks(shape, tier - 1):
            lower, gbps = parts.links[shape.link[tier - 1]], parts.families[partial.family].gbps
            own_switch = lower.switch if tier == shape.tier_count else -1
            # Rows that follow each other mostly have the same offers.
            asker = (2 * lower.uplink_kind + lower.infiniband, gbps, own_switch)
            if asker != offered_to:
                offered, offered_to = _list_offers(shape, gbps, parts, tier, offers), asker
                sweep.steps += len(parts.links) // 32
            _add_uplinks(shape, partial, parts, tier, offers[:offered], out)
        else:
            shape.link[tier] = shape.link[tier - 1]
            _close(shape, partial, parts, out)
        is_wanted = sweep.least_skipped_usd <= partial.ceiling_usd
        costs[sweep.rows_done].next_usd = sweep.least_skipped_usd if is_wanted else np.inf
        sweep.high_usd = high_usd
        if sweep.written > len(out.shapes):
            sweep.written = written
            return
        sweep.rows_done += 1
