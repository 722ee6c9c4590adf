"""The floor plan: the rack that each node and switch stands in."""

from dataclasses import dataclass

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.design import Design
from fabopt.fabric.floor.geometry import leaf_racks
from fabopt.fabric.groups import Units, places, tree_of
from fabopt.fabric.records import NETWORK_RACKS, Shape
from fabopt.fabric.stages import group_switches
from fabopt.structs import Flags, Ints


@dataclass(frozen=True)
class NetworkFloor:
    """One network's groups, and where their switches stand."""

    order: Ints
    """The design's nodes in the order of this network's tree."""
    tree: list[Units]
    switch_racks: list[Ints]
    """By tier, then group by group."""


@dataclass(frozen=True)
class Floor:
    """A rack is numbered by its place along its hall's rows, from 0."""

    node_racks: Ints
    networks: dict[str, NetworkFloor]


def floor_of(design: Design) -> Floor:
    """Lays out the compute fabric, then makes room in it for the side networks."""
    for hall, nodes in enumerate(design.hall_nodes):
        if nodes and not design.context.halls[hall].nodes_per_rack:
            raise InputError(f"hall {design.context.hall_names[hall]}: its racks hold no node")
    node_racks, switch_racks, ends = _lay_out_compute(design)
    tree, context = design.tree, design.context
    node_halls, group_nodes = tree[0].hall, int(context.site.service_nodes)
    hall_order = np.cumsum(np.diff(node_halls, prepend=-1) != 0)
    order = np.lexsort((node_racks, hall_order))
    zones = {}
    for hall in np.unique(node_halls).tolist():
        # A service group's racks follow the rack of its last node; the last group's end the hall.
        after = node_racks[order[node_halls == hall]][group_nodes - 1 : -1 : group_nodes]
        width = int(context.halls[hall].service_racks)
        zones[hall] = np.append(after + 1, ends[hall]) + width * np.arange(len(after) + 1)
        halls = [node_halls, *(switch_halls(design, tree, t) for t in range(len(switch_racks)))]
        for racks, its_halls in zip([node_racks, *switch_racks], halls, strict=True):
            racks[its_halls == hall] += width * np.searchsorted(after, racks[its_halls == hall])
    compute = NetworkFloor(np.arange(context.nodes), tree, switch_racks)
    return Floor(node_racks, {"compute": compute} | _lay_out_sides(design, order, zones))


def switch_halls(design: Design, tree: list[Units], tier: int, shape: Shape | None = None) -> Ints:
    """The hall of each switch of a tier; of the compute fabric unless a side's shape is given."""
    shape = design.shape if shape is None else shape
    halls = tree[tier + 1].hall if tier < shape.top else np.array([design.core])
    return np.repeat(halls, group_switches(shape, tier))


def _lay_out_compute(design: Design) -> tuple[Ints, list[Ints], Ints]:
    """The racks of the nodes and of each tier's switches, and the racks that each hall takes."""
    shape = design.shape
    tree = design.tree
    plans = design.footprints
    halls = design.context.halls
    top = int(shape.top)
    server_racks = -(-tree[1].nodes // halls["nodes_per_rack"][tree[1].hall])
    own = [plans["zone"][tree[1].hall, 0]]
    widths = [own[0] + server_racks]
    for tier in range(1, top):
        children = np.bincount(tree[tier].parent)
        pairs = zip(tree[tier + 1].hall.tolist(), children.tolist(), strict=True)
        leaves = [leaf_racks(shape, plans[hall], tier, count, True) for hall, count in pairs]
        own.append(plans["zone"][tree[tier + 1].hall, tier] + leaves)
        widths.append(own[tier] + _sums(tree[tier].parent, widths[-1]))
    is_core = np.arange(len(halls)) == design.core
    core_start = np.where(is_core, halls["side_core_racks"], 0)
    leaves_start = core_start + np.where(is_core, plans["zone"][:, top], 0)
    in_hall = np.bincount(tree[top].hall, minlength=len(halls)).tolist()
    first = leaves_start + [
        leaf_racks(shape, plans[hall], top, count, hall == design.core)
        for hall, count in enumerate(in_hall)
    ]
    starts = first[tree[top].hall] + _running(tree[top].hall, widths[-1]) - widths[-1]
    ends = first + np.bincount(tree[top].hall, widths[-1], len(halls)).astype(np.int64)
    zone_starts = {top: core_start[[design.core]]}
    for tier in reversed(range(1, top)):
        parent = tree[tier].parent
        width = widths[tier - 1]
        is_left = tree[tier].place % 2 == 1
        left_width = np.where(is_left, width, 0)
        zone_starts[tier] = zone = starts + _sums(parent, left_width)
        to_left = zone[parent] - _running(parent, left_width)
        to_right = (zone + own[tier])[parent] + _running(parent, width - left_width) - width
        starts = np.where(is_left, to_left, to_right)
    zone_starts[0] = zone = starts + server_racks // 2
    block = tree[0].parent
    side_place, is_left = divmod(_server_rack(design), 2)
    node_racks = zone[block] + np.where(is_left, -1 - side_place, own[0][block] + side_place)
    switch_racks = []
    for tier in range(shape.tier_count):
        count = group_switches(shape, tier)
        per_rack = plans["per_rack"][:, tier]
        slots = np.tile(np.arange(count), len(zone_starts[tier]))
        offsets = slots // per_rack[switch_halls(design, tree, tier)]
        if tier == 0 and not own[0].any():
            offsets[:] = 0
        switch_racks.append(np.repeat(zone_starts[tier], count) + offsets)
    if shape.position == NETWORK_RACKS:
        hall = tree[1].hall
        spines = core_start[hall] if top == 1 else zone_starts[1][tree[1].parent]
        beside_spines = is_core[hall] | (top > 1)
        switch_racks[0] = _network_rack_leaves(design, spines, beside_spines)
    return node_racks, switch_racks, ends


def _server_rack(design: Design) -> Ints:
    nodes = design.tree[0]
    racks: Ints = nodes.place // design.context.halls["nodes_per_rack"][nodes.hall]
    return racks


def _network_rack_leaves(design: Design, spines_start: Ints, beside_spines: Flags) -> Ints:
    """Leaves follow their spines' racks, or share their one rack."""
    blocks = design.tree[1]
    count = group_switches(design.shape, 0)
    plans = design.footprints[blocks.hall]
    slots = blocks.place[:, None] * count + np.arange(count)
    spine_racks = np.where(beside_spines, plans["zone"][:, 1], 0)
    offsets = spine_racks[:, None] + slots // plans["per_rack"][:, :1]
    offsets[plans["shared_rack"] & beside_spines] = 0
    racks: Ints = (spines_start[:, None] + offsets).ravel()
    return racks


def _lay_out_sides(design: Design, order: Ints, zones: dict[int, Ints]) -> dict[str, NetworkFloor]:
    context = design.context
    halls = np.array(list(dict.fromkeys(island.hall for island in design.islands)))
    sizes = np.array(design.hall_nodes)[halls]
    fit = context.halls["side_switches_per_rack"]
    trees = {side.name: tree_of(side.shape, sizes, halls) for side in context.sides}
    racks: dict[str, list[Ints]] = {name: [] for name in trees}
    zone_starts = np.concatenate([zones[hall] for hall in halls.tolist()])
    zone_counts = np.array([len(zones[hall]) for hall in halls.tolist()])
    first_zone, last_zone = np.zeros((2, len(fit)), np.int64)
    last_zone[halls] = np.cumsum(zone_counts) - 1
    first_zone[halls] = last_zone[halls] - zone_counts + 1
    filled = np.zeros(len(zone_starts), np.int64)
    cores = 0
    # Tier by tier, so that a hall's last service racks start with the leaves.
    for tier in range(max((int(side.shape.tier_count) for side in context.sides), default=0)):
        for side in (side for side in context.sides if tier < side.shape.tier_count):
            tree = trees[side.name]
            count = group_switches(side.shape, tier)
            hall = switch_halls(design, tree, tier, side.shape)
            if tier == side.shape.top:
                racks[side.name].append((cores + np.arange(count)) // fit[design.core])
                cores += count
                continue
            zone = last_zone[hall]
            if tier == 0:
                first_node = np.repeat(places(tree[1].hall) * side.shape.children[0], count)
                zone = first_zone[hall] + first_node // context.site.service_nodes
            racks[side.name].append(zone_starts[zone] + (filled[zone] + places(zone)) // fit[hall])
            filled += np.bincount(zone, minlength=len(filled))
    return {name: NetworkFloor(order, tree, racks[name]) for name, tree in trees.items()}


def _sums(owners: Ints, values: Ints) -> Ints:
    return np.bincount(owners, values).astype(np.int64)


def _running(owners: Ints, values: Ints) -> Ints:
    """The running total of the values along each run of equal owners, each value included."""
    totals = np.cumsum(values)
    running: Ints = totals - (totals - values)[np.arange(len(owners)) - places(owners)]
    return running
