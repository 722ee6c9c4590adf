"""Whether the halls and tiers could hold the nodes at all, told before any fabric is listed."""

from itertools import product

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.port_rules import ISLAND_RATIO, LEAF_RATIO, PATH_RATIO, rules_of
from fabopt.fabric.records import MAX_TIERS, TO_CORE, TRUNK
from fabopt.fabric.topology.kinds import permitted_topologies
from fabopt.instance.choice import allows, listed


def has_room(context: DesignContext) -> bool:
    return tiers_reach(context) and leaves_fit(context) and _halls_hold(context)


def most_tiers(context: DesignContext) -> int:
    fabric = context.instance.fabric
    counts = (count for count in range(MAX_TIERS + 1) if allows(fabric.tier_count, count))
    return len(fabric.tiers or ()) or max(counts, default=0)


def most_ports(context: DesignContext) -> int:
    """Of any switch that the compute fabric may have."""
    links, compute = context.links, context.compute_links
    rows = [*compute.from_hosts.values(), *compute.between_switches.values()]
    return int((links["cages"] * links["upper_ports"])[rows].max(initial=0))


def tiers_reach(context: DesignContext) -> bool:
    """A plane of a Clos joins every NIC, and its ports at best multiply with each tier."""
    fabric = context.instance.fabric
    is_one_tree = all(kind.has_core and kind.rails_meet for kind in permitted_topologies(fabric))
    if context.nodes == 1 or not is_one_tree or fabric.planes not in (None, 1):
        return True
    return bool(most_ports(context) ** most_tiers(context) >= context.nodes * context.node.nics)


def leaves_fit(context: DesignContext) -> bool:
    """Where leaves must stand at the top of a rack, some rack must take one beside a node."""
    if context.nodes == 1 or listed(context.instance.fabric.leaf_position) != ("top-of-rack",):
        return True
    return any(
        context.node.rack_units + leaf.rack_units <= hall.rack_units
        and context.node_w + leaf.power_w <= hall.rack_w
        for leaf, hall in product(context.switches(0), context.halls)
    )


def _halls_hold(context: DesignContext) -> bool:
    """Each hall but the core's holds no more nodes than it has trunk fibers for."""
    rooms, fibers = context.halls["max_nodes"], context.halls["max_fibers"]
    if np.isinf(fibers).all():
        return bool(rooms.sum() >= context.nodes)
    load = context.side_load
    to_core = load.stages["reach"] == TO_CORE
    # At best all the links of a cage share one fiber.
    sharing = context.links["lower_ports"][load.stages["link"][to_core]]
    needs = (load.counts[:, to_core, 0] / sharing).sum(axis=1)
    needs = needs + np.arange(context.nodes + 1) * _least_fibers_per_node(context)
    remote = np.minimum(rooms, np.searchsorted(needs, fibers + 1e-6, side="right") - 1)
    may_be_core = [allows(context.instance.fabric.core_hall, name) for name in context.hall_names]
    return bool(remote.sum() + (rooms - remote)[may_be_core].max(initial=0) >= context.nodes)


def _least_fibers_per_node(context: DesignContext) -> float:
    """Of the compute fabric, at the thinnest that its rules allow."""
    instance, fabric = context.instance, context.instance.fabric
    if fabric.tiers or not all(kind.has_core for kind in permitted_topologies(fabric)):
        return 0.0
    most = rules_of(fabric, instance.has_workload)["high"]
    thinnest = min(most[PATH_RATIO], max(most[LEAF_RATIO], 1) * max(most[ISLAND_RATIO], 1))
    trunks = (
        link.mode.gbps * hookup.seats[0].ways / hookup.jumpers
        for link in context.compute_links.types
        for hookup in link.cabling.hookups[TRUNK]
        if hookup and link.lower
    )
    fiber_gbps = max(trunks, default=1)
    return float(context.node.nics * context.nic.gbps / thinnest / fiber_gbps)
