"""A close lower bound on a finished shape's cost, for each hall that could hold its core."""

import numpy as np

from fabopt.fabric.costing.totals import (
    RACKS,
    USD,
    WATTS,
    child_medium,
    head_totals,
    island_table,
    rack_limit,
)
from fabopt.fabric.floor.geometry import Footprint, fits_rack, footprints, home_run_stock, trunk_m
from fabopt.fabric.records import (
    FLOOR_USD,
    NETWORK_RACKS,
    TOP_OF_RACK,
    HallRoom,
    Link,
    Shape,
    SiteFacts,
)
from fabopt.fabric.stages import (
    ceil_div,
    down_ports,
    fullest_cages,
    group_nodes,
    group_switches,
    stage_of,
)
from fabopt.jit import borrowing, kernel
from fabopt.structs import Flags, Floats, Ints, Table


@borrowing
def _least(values: Floats) -> int:
    """Like `argmin`, whose machine code would load SciPy in every run."""
    least = 0
    for index in range(len(values)):
        if values[index] < values[least]:
            least = index
    return least


@kernel
def fewest_islands(room: Ints, island_nodes: int, nodes: int) -> int:
    """The fewest islands that hold the nodes in halls with so much room; 0 if none do."""
    full = 0
    shortfalls = np.zeros(len(room))
    for hall in range(len(room)):
        full += room[hall] // island_nodes
        shortfalls[hall] = island_nodes - room[hall] % island_nodes
    full = min(full, ceil_div(nodes, island_nodes))
    left = nodes - full * island_nodes
    while left > 0:
        fullest = _least(shortfalls)
        if shortfalls[fullest] == island_nodes:
            return 0
        full += 1
        left -= island_nodes - int(shortfalls[fullest])
        shortfalls[fullest] = island_nodes
    return int(full)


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


@borrowing
def _room(table: Floats, shape: Shape, hall: HallRoom, site: SiteFacts) -> int:
    """The most nodes that a hall can hold in islands with these totals, the top stage aside."""
    size = len(table) - 1
    watts, racks = hall.power_w + 1e-3, rack_limit(shape, hall) - min(hall.service_racks, 1)
    if site.largest_island or table[size, USD] == np.inf:
        # Pinned islands need not be full, and so may do with shorter, cooler links.
        return int(hall.max_nodes)
    island_w = table[size, WATTS] + size * site.side_w_per_node
    full = int(max(min(watts / island_w, racks / table[size, RACKS], hall.max_nodes // size), 0))
    watts -= full * island_w
    racks -= full * table[size, RACKS]
    rest = size
    while rest and (
        table[rest, WATTS] + rest * site.side_w_per_node > watts or table[rest, RACKS] > racks
    ):
        rest -= 1
    return int(min(full * size + rest, hall.max_nodes))


@kernel
def _island_lines(
    shape: Shape,
    links: Table[Link],
    plans: Table[Footprint],
    halls: Table[HallRoom],
    site: SiteFacts,
    room: Ints,
) -> tuple[float, Floats]:
    """A line under the cost of an island: one slope and each hall's intercept. Fills in `room`."""
    slope = -1.0
    intercepts = np.zeros(len(halls))
    step = group_nodes(shape, shape.top - 2)
    for index in range(len(halls)):
        if halls[index].twin != index or not plans[index].holds_nodes:
            continue
        table = island_table(shape, links, plans[index], halls[index], site)
        if slope < 0:
            slope = (table[-1, USD] - table[-1 - step, USD]) / step
            slope = slope if slope < np.inf else 0.0
        intercept = np.inf
        for nodes in range(1, len(table)):
            intercept = min(intercept, table[nodes, USD] - slope * nodes)
        for twin in range(index, len(halls)):
            if halls[twin].twin == index:
                intercepts[twin] = intercept
                room[twin] = _room(table, shape, halls[twin], site)
    return slope, intercepts


@kernel
def core_bounds(
    shapes: Table[Shape], links: Table[Link], halls: Table[HallRoom], site: SiteFacts
) -> tuple[Floats, Ints]:
    """By shape and core hall: the cheapest places for as many islands as it needs, summed.

    Also, by shape and hall, the most nodes that fit.
    """
    bounds = np.full((len(shapes), len(halls)), np.inf)
    rooms = np.zeros((len(shapes), len(halls)), np.int64)
    taken, prices = np.zeros(len(halls), np.int64), np.zeros(len(halls))
    for row in range(len(shapes)):
        shape, top = shapes[row], shapes[row].top
        plans = footprints(shape, links, halls, site)
        stage = stage_of(shape, links, top)
        room = rooms[row]
        slope, intercepts = _island_lines(shape, links, plans, halls, site, room)
        size = group_nodes(shape, top - 1)
        media = links[shape.link[top]].media
        needed = fewest_islands(room, size, site.nodes)
        if not 0 < needed <= shape.children[top] or fullest_cages(stage, needed) > shape.core_cages:
            continue
        if top == 1 and shape.position == NETWORK_RACKS:
            slope += _home_run_floor_usd(shape, links, plans, halls, site)
        for core in range(len(halls)):
            if not plans[core].holds_core:
                continue
            usd = halls[core].side_floor_usd + slope * site.nodes
            usd += head_totals(shape, links, plans[core], top).usd
            taken[:] = 0
            unpriced = range(len(halls))
            for count in range(shape.children[top]):
                for index in unpriced:
                    prices[index] = (
                        intercepts[index] if taken[index] * size < room[index] else np.inf
                    )
                    if stage.links and prices[index] < np.inf:
                        trunk = trunk_m(shape, plans, halls, index, core)
                        variant, stock = child_medium(
                            shape, plans[index], halls[index], site, stage, top, taken[index], trunk
                        )
                        prices[index] += stage.links * media[variant, stock, FLOOR_USD]
                cheapest = _least(prices)
                if count >= needed and prices[cheapest] >= 0:
                    break
                usd += prices[cheapest]
                taken[cheapest] += 1
                unpriced = range(cheapest, cheapest + 1)
            bounds[row, core] = usd
    return bounds, rooms


@borrowing
def _home_run_floor_usd(
    shape: Shape,
    links: Table[Link],
    plans: Table[Footprint],
    halls: Table[HallRoom],
    site: SiteFacts,
) -> float:
    """The least that a node's links to network racks at the start of its hall can cost."""
    hosts = stage_of(shape, links, 0)
    usd = np.inf
    for index in range(len(halls)):
        stock = home_run_stock(shape, plans[index], halls[index], site, 0, 0.0)
        usd = min(usd, hosts.links * links[shape.link[0]].media[hosts.variant, stock, FLOOR_USD])
    return float(usd)
