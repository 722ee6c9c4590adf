"""The discrete choices that a shape starts from: topology, tiers, leaf model, rails and planes."""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabopt.catalog.parts import Node
from fabopt.fabric.compute_links import uplink_speeds
from fabopt.fabric.context import DesignContext
from fabopt.fabric.records import (
    MAX_TIERS,
    NETWORK_RACKS,
    POSITIONS,
    Shape,
)
from fabopt.fabric.stages import slices_of
from fabopt.fabric.topology.kinds import permitted_topologies, set_topology, topology_named
from fabopt.fabric.topology.protocol import Topology
from fabopt.instance.choice import Range, allows, listed
from fabopt.instance.fabric import FabricChoice, TierChoice
from fabopt.search.bounds.partial_cost import PartialCost
from fabopt.search.candidates.uplink_families import FamilyNumbers
from fabopt.structs import Flags, Ints, Table, joined, new_table


class PartialTopologies(NamedTuple):
    """Shapes, finished or not, and what is known of their cost."""

    shapes: Table[Shape]
    costs: Table[PartialCost]

    def take(self, rows: slice | NDArray[Any]) -> "PartialTopologies":
        """Those of a slice, a mask or a list. Indexing would copy records field by field."""
        if isinstance(rows, slice):
            return PartialTopologies(self.shapes[rows], self.costs[rows])
        chosen = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return PartialTopologies(self.shapes.take(chosen), self.costs.take(chosen))

    def joined(self, *more: "PartialTopologies") -> "PartialTopologies":
        shapes = joined(self.shapes, *(other.shapes for other in more))
        return PartialTopologies(shapes, joined(self.costs, *(other.costs for other in more)))


class _Tree(NamedTuple):
    """How the tiers are sliced into rails and planes."""

    topology: str
    tier_count: int
    nic_ports: int
    slices: tuple[int, ...]


class Starts(NamedTuple):
    """Every permitted combination, with no port counts yet.

    A large catalog has too many to keep as records, so each is a leaf's link type and a tree.
    """

    trees: PartialTopologies
    tree: Ints
    link: Ints
    family: Ints

    def among(self, rows: Flags) -> "Starts":
        return Starts(self.trees, self.tree[rows], self.link[rows], self.family[rows])

    def take(self, rows: slice | Ints) -> PartialTopologies:
        partials = self.trees.take(self.tree[rows])
        partials.shapes["link"][:] = self.link[rows, None]
        partials.costs["family"] = self.family[rows]
        return partials


def starting_partials(context: DesignContext, families: FamilyNumbers, sides_usd: float) -> Starts:
    trees, even_spares = tuple(_trees(context)), tuple(evenly_spared_blocks(context))
    shapes, blocks = _tree_shapes(trees, context.instance.fabric, context.node, even_spares)
    costs = new_table(PartialCost, len(shapes))
    license_usd = context.nodes * context.site.node_license_usd
    costs["usd"] = sides_usd + license_usd
    costs["is_round"], costs["ceiling_usd"] = True, math.inf
    costs["block_nodes"] = blocks
    splits, split = np.unique(shapes["nic_ports"], return_inverse=True)
    is_lone, from_hosts = shapes["tier_count"] == 1, context.compute_links.from_hosts
    parts = [np.empty((3, 0), np.int32)]
    for leaf in context.switches(0):
        links = np.array([from_hosts.get((leaf.name, ports), -1) for ports in splits])[split]
        # A lone tier has no uplinks, so one family stands for all.
        speeds = uplink_speeds(leaf, context.nic, context.instance.fabric) or [0]
        for gbps in speeds:
            family = families.get((leaf.name, gbps), 0)
            rows = np.flatnonzero((links >= 0) & np.where(is_lone, gbps == speeds[-1], family > 0))
            parts.append(np.array([rows, links[rows], np.full(len(rows), family)], np.int32))
    return Starts(PartialTopologies(shapes, costs), *np.concatenate(parts, axis=1))


@lru_cache(maxsize=8)
def _tree_shapes(
    trees: tuple[_Tree, ...],
    fabric: FabricChoice,
    node: Node,
    even_spares: tuple[tuple[int, int], ...],
) -> tuple[Table[Shape], Ints]:
    """Shapes with no switch model yet, each with a block's active nodes if those are settled.

    They are shared between sizings, and never to be changed.
    """
    positions = [i for i, name in enumerate(POSITIONS) if allows(fabric.leaf_position, name)]
    spare_ports = (fabric.tiers[0].spare if fabric.tiers else None) or 0
    shapes, blocks = [new_table(Shape, 0)], []
    for tree, position in product(trees, positions):
        spares, odd = divmod(spare_ports * tree.slices[0], node.nics * tree.nic_ports)
        if odd or (tree.tier_count == 1 and position == NETWORK_RACKS):
            continue
        for block, spare in [(0, spares), *(even_spares if tree.tier_count > 1 else [])]:
            shapes.append(new_table(Shape, 1))
            blocks.append(block)
            shape = shapes[-1][0]
            set_topology(shape, topology_named(tree.topology), tree.tier_count)
            shape.position, shape.spare_children = position, spare
            shape.nic_ports, shape.hosts = tree.nic_ports, node.hosts
            shape.host_ports = node.host_nics * tree.nic_ports
            shape.slices[: tree.tier_count] = tree.slices
            shape.spread[0] = shape.classes[:] = 1
    return joined(*shapes), np.array(blocks, np.int64)


def evenly_spared_blocks(context: DesignContext) -> list[tuple[int, int]]:
    """The active and spare nodes of each block that would give every hot spare a spare port.

    They are tried where the instance pins the hot spares and the leaf, and leaves `spare` out.
    """
    instance = context.instance
    active = context.active_nodes
    spares = context.spare_nodes
    leaf = (instance.fabric.tiers or (TierChoice(),))[0]
    ratios = listed(instance.fabric.leaf_oversubscription)
    is_pinned = bool(listed(leaf.down) or ratios)
    if not (spares and listed(instance.compute.spare_nodes) and is_pinned and leaf.spare is None):
        return []
    if instance.fabric.islands:
        return []
    most = math.gcd(active, spares)
    return [(active // n, spares // n) for n in range(1, most + 1) if most % n == 0]


def permitted_links(context: DesignContext) -> Flags:
    """By tier and link type, whether such links may arrive at that tier from below."""
    permitted = np.zeros((MAX_TIERS, len(context.links)), np.bool_)
    for tier in range(1, MAX_TIERS):
        names = {switch.name for switch in context.switches(tier)}
        for (_, upper, _), link in context.compute_links.between_switches.items():
            permitted[tier, link] = upper in names
    return permitted


def _trees(context: DesignContext) -> list[_Tree]:
    instance, fabric = context.instance, context.instance.fabric
    rail_counts = fabric.rail_counts(context.node.host_nics)
    trees = []
    for topology, rails in product(permitted_topologies(fabric), rail_counts):
        for tiers, (ports, planes) in product(topology.tier_counts, _planes(context, rails)):
            if topology.permits(rails, ports, planes, instance.networks) and _permits_tiers(
                context, topology, tiers
            ):
                for meet in _meeting_tiers(context, topology, tiers, rails * ports == planes):
                    slices = slices_of(rails, ports, planes, meet)[:tiers]
                    trees.append(_Tree(topology.name, tiers, ports, tuple(slices)))
    return list(dict.fromkeys(trees))


def _meeting_tiers(
    context: DesignContext, topology: Topology, tiers: int, whole: bool
) -> list[int | None]:
    if whole or not topology.rails_meet:
        return [None]
    permitted = context.instance.fabric.rails_meet_tier
    return [tier for tier in range(2, min(tiers, 3) + 1) if allows(permitted, tier)]


def _planes(context: DesignContext, rails: int) -> list[tuple[int, int]]:
    """Ports per NIC and planes. Unless the instance gives both, each port has its own plane."""
    fabric = context.instance.fabric
    splits = sorted({context.nic.gbps // mode.gbps for mode in context.nic.modes})
    if fabric.nic_ports is None and fabric.planes is None:
        return [(ports, ports) for ports in splits]
    pairs = [
        (ports, planes)
        for ports in splits
        for planes in range(1, rails * ports + 1)
        if allows(fabric.nic_ports, ports)
        and allows(fabric.planes, planes)
        and (planes == 1 or (planes % ports == 0 and rails * ports % planes == 0))
    ]
    if fabric.nic_ports is not None and fabric.planes is not None:
        return pairs
    # More planes than a NIC has ports, where named, split the NICs no more than they must.
    named = [planes for planes in listed(fabric.planes) if planes not in splits]
    fewest = {planes: ports for ports, planes in reversed(pairs) if planes in named}
    return [(ports, planes) for ports, planes in pairs if ports == fewest.get(planes, planes)]


def _permits_tiers(context: DesignContext, topology: Topology, tiers: int) -> bool:
    fabric = context.instance.fabric
    if not allows(fabric.tier_count, tiers) or (fabric.tiers and len(fabric.tiers) != tiers):
        return False
    if not topology.joins_islands:
        return True
    if tiers == 1 and not _reaches(fabric.leaf_oversubscription, 1, at_most=True):
        return False
    # With fewer than three tiers the whole cluster is one island.
    return topology.top_stage(tiers) > 1 or (
        _reaches(fabric.island_oversubscription, 1, at_most=True)
        and _reaches(fabric.island_gpus, context.active_nodes * context.node.gpus, at_most=False)
    )


def _reaches(choice: object, value: float, at_most: bool) -> bool:
    """Whether a choice permits some value at most, or at least, this one."""
    if isinstance(choice, Range):
        values = [choice.min or 0] if at_most else [choice.max or np.inf]
    else:
        values = list(listed(choice)) or [value]
    return bool(min(values) <= value if at_most else max(values) >= value)
