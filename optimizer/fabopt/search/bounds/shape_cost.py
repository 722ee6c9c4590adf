"""How many islands a shape needs and can join, and whether its blocks fit the halls."""

import numpy as np

from fabopt.fabric.floor.geometry import fits_rack
from fabopt.fabric.records import (
    TOP_OF_RACK,
    HallRoom,
    Link,
    Shape,
    SiteFacts,
)
from fabopt.fabric.stages import (
    Stage,
    ceil_div,
    down_ports,
    fullest_cages,
    group_switches,
    stage_of,
)
from fabopt.jit import kernel
from fabopt.structs import Flags, Ints, Table


@kernel
def by_falling_rest(rooms: Ints, size: int) -> Ints:
    """The halls, from the one with most room beside its full groups of so many nodes."""
    order, rests = np.empty(len(rooms), np.int64), np.empty(len(rooms), np.int64)
    for hall in range(len(rooms)):
        place, rests[hall] = hall, rooms[hall] % size
        while place and rests[order[place - 1]] < rests[hall]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = hall
    return order


@kernel
def fewest_islands(rooms: Ints, island_nodes: int, nodes: int) -> int:
    """The fewest islands that hold the nodes in halls with so much room; 0 if none do."""
    islands = 0
    for room in rooms:
        islands += room // island_nodes
    islands = min(islands, ceil_div(nodes, island_nodes))
    left = nodes - islands * island_nodes
    for hall in by_falling_rest(rooms, island_nodes):
        if left > 0:
            islands, left = islands + 1, left - rooms[hall] % island_nodes
    return int(islands) if left <= 0 else 0


@kernel
def cages_house(rooms: Ints, island_nodes: int, stage: Stage, cages: int, nodes: int) -> bool:
    """Whether a top switch's cages reach so many nodes, as each hall starts in a fresh cage."""
    room = wanted = 0
    for held in rooms:
        room, wanted = room + held, wanted + fullest_cages(stage, ceil_div(held, island_nodes))
    if room < nodes or wanted <= cages or not stage.fan:
        return room >= nodes
    # A knapsack: by the cages that the halls so far take, the most nodes in them.
    housed = np.zeros(max(cages, 0) + 1, np.int64)
    for held in rooms:
        before = housed.copy()
        for islands in range(1, ceil_div(held, island_nodes) + 1):
            taken, more = fullest_cages(stage, islands), min(islands * island_nodes, held)
            for left in range(cages - taken + 1):
                housed[left + taken] = max(housed[left + taken], before[left] + more)
    return bool(housed[-1] >= nodes)


@kernel
def joinable_islands(shapes: Table[Shape], links: Table[Link]) -> Ints:
    """By shape, the most islands that its top stage can join."""
    counts = np.zeros(len(shapes), np.int64)
    for row in range(len(shapes)):
        shape = shapes[row]
        stage, counts[row] = stage_of(shape, links, shape.top), shape.children[shape.top]
        while stage.fan and counts[row] and fullest_cages(stage, counts[row]) > shape.core_cages:
            counts[row] -= 1
    return counts


@kernel
def leaves_fit(
    shapes: Table[Shape], links: Table[Link], halls: Table[HallRoom], site: SiteFacts
) -> Flags:
    """By shape, whether the halls that can house its blocks have room for all nodes.

    It counts no uplinks, so the shapes need only have their leaves.
    """
    fit = np.zeros(len(shapes), np.bool_)
    for row in range(len(shapes)):
        shape, room = shapes[row], 0
        link, nodes, leaves = links[shape.link[0]], int(shape.children[0]), group_switches(shape, 0)
        cages = ceil_div(down_ports(shape, links, 0), link.upper_ports)
        watts = link.switch_w + cages * link.upper_plan_w
        for hall in halls:
            if shape.position != TOP_OF_RACK:
                room += hall.max_nodes if watts <= hall.rack_w else 0
            elif fits_rack(hall, site, nodes, leaves * link.rack_units, leaves * watts):
                room += min(hall.max_nodes, min(hall.racks, site.nodes) * nodes)
        fit[row] = room >= site.nodes
    return fit
