"""The exact cost of every way to fill each hall with one fabric, and a Lagrangian bound on them."""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.costing.hall_totals import hall_table
from fabopt.fabric.costing.totals import FAR_END_WATTS, RACKS, TRUNK_FIBERS, USD, WATTS, SideLoad
from fabopt.fabric.floor.geometry import footprints, trunk_m
from fabopt.fabric.records import HallRoom, Link, Shape, SiteFacts
from fabopt.fabric.stages import ceil_div, fullest_cages, group_nodes, stage_of
from fabopt.jit import borrowing, kernel
from fabopt.search.bounds.shape_cost import cages_house, fewest_islands
from fabopt.structs import Floats, Ints, Table

PRICE_STEPS = 12
ISLAND_PRICE_STEPS = 5
CAGE_PRICE_STEPS, FIRST_CAGE_SHARE = 8, 0.005
"""The first charge that is tried makes all the cages cost this share of the bound."""
SPARE_W = 1e-6


class Campus(NamedTuple):
    """What the halls' totals depend on beside the fabric."""

    links: Table[Link]
    halls: Table[HallRoom]
    site: SiteFacts
    side_load: SideLoad
    pinned_halls: Ints
    """With the next, the islands that the instance lists."""
    pinned_nodes: Ints


class Fills(NamedTuple):
    """By hall and by the nodes in it."""

    usd: Floats
    """Inf where the hall cannot hold so many."""
    far_end_w: Floats
    """What its trunks' optics draw in the core hall. That hall's own row has only a fill of 0."""
    islands: Ints
    cages: Ints
    """What its islands take on the fullest top switch."""
    core_spare_w: Floats
    """By the nodes in the core hall alone: the power that it has left for those optics."""
    most_cages: int

    def in_order(self, halls: Ints) -> "Fills":
        return self._replace(
            usd=self.usd[halls],
            far_end_w=self.far_end_w[halls],
            islands=self.islands[halls],
            cages=self.cages[halls],
        )


class Prices(NamedTuple):
    """What each hall is paid for housing nodes, and the bound that follows."""

    bound_usd: float
    node_usd: float
    island_usd: float
    """Never below 0, since a design may have more islands than the fewest."""
    fewest_islands: int
    cage_usd: float
    """What a hall is charged for each cage that it takes on a top switch. Never below 0."""


@kernel
def _island_sizes(shape: Shape, campus: Campus, hall: int, room: int) -> Ints:
    """The children of the top stage in a hall, as it fills up."""
    full = group_nodes(shape, shape.top - 1)
    runs = campus.pinned_nodes
    sizes = np.empty(ceil_div(campus.site.nodes, full) + len(runs), np.int64)
    count = 0
    for run in range(max(len(runs), 1)):
        left = room
        if len(runs):
            left = runs[run] if campus.pinned_halls[run] == hall else 0
        while left > 0:
            sizes[count] = min(left, full)
            left, count = left - full, count + 1
    return sizes[:count]


@kernel
def fills_of(shape: Shape, core: int, rooms: Ints, campus: Campus) -> Fills:
    """`rooms` gives the most nodes that each hall can hold."""
    halls, site = campus.halls, campus.site
    plans = footprints(shape, campus.links, halls, site)
    width = spare_room = 0
    for room in rooms:
        width, spare_room = max(width, room + 1), spare_room + room
    spare_room -= site.nodes
    fills = Fills(
        np.full((len(halls), width), np.inf),
        np.full((len(halls), width), np.inf),
        np.zeros((len(halls), width), np.int64),
        np.zeros((len(halls), width), np.int64),
        np.zeros(width),
        int(shape.core_cages),
    )
    stage, size = stage_of(shape, campus.links, shape.top), group_nodes(shape, shape.top - 1)
    for index in range(len(halls)):
        hall, sizes = halls[index], _island_sizes(shape, campus, index, rooms[index])
        held = 0
        for island in range(len(sizes)):
            cages = fullest_cages(stage, island + 1) if stage.fan else 0
            for nodes in range(held + 1, min(held + sizes[island] + 1, width)):
                fills.islands[index, nodes], fills.cages[index, nodes] = island + 1, cages
            held += sizes[island]
        if held > rooms[index]:
            continue
        # A hall holds at least the nodes that the others have no room for.
        fewest = held if len(campus.pinned_nodes) else max(held - spare_room, 0)
        trunk = trunk_m(shape, plans, halls, index, core)
        table = hall_table(
            shape, campus.links, plans[index], hall, site, campus.side_load, sizes, trunk, fewest
        )
        for nodes in range(fewest, held + 1):
            spare_w = max(hall.power_w, 0.0) - table[nodes, WATTS] + table[nodes, FAR_END_WATTS]
            if (
                spare_w >= -SPARE_W
                and table[nodes, RACKS] <= hall.racks
                and table[nodes, TRUNK_FIBERS] <= hall.max_fibers
            ):
                fills.usd[index, nodes] = table[nodes, USD]
                if index == core:
                    fills.core_spare_w[nodes] = spare_w - table[nodes, FAR_END_WATTS]
                else:
                    fills.far_end_w[index, nodes] = table[nodes, FAR_END_WATTS]
    fills.far_end_w[core, 0] = 0.0
    _leave_power_for_trunks(fills, core, site.nodes, size)
    if not cages_house(most_nodes(fills.usd), size, stage, fills.most_cages, site.nodes):
        fills.usd[core] = np.inf
    return fills


@kernel
def most_nodes(usd: Floats) -> Ints:
    """By hall, its fullest fill; 0 if it has none."""
    rooms = np.zeros(len(usd), np.int64)
    for hall in range(len(usd)):
        for nodes in range(usd.shape[1] - 1, 0, -1):
            if usd[hall, nodes] < np.inf:
                rooms[hall] = nodes
                break
    return rooms


@borrowing
def _net_usd(
    usd: Floats, islands: Ints, stride: int, node_usd: float, island_usd: float
) -> tuple[float, float, int]:
    """If each hall fills as it likes at these prices: its cost less its pay, its cost, its nodes.

    With a `stride` above 1 it looks only at the two ends of each run of so many fills.
    """
    net_usd, spent_usd, housed = 0.0, 0.0, 0
    for hall in range(len(usd)):
        best_usd, best = np.inf, 0
        first, last = 0, usd.shape[1] - 1
        while first < last and usd[hall, first] == np.inf:
            first += 1
        while first < last and usd[hall, last] == np.inf:
            last -= 1
        held = first
        while held <= last:
            net = usd[hall, held] - node_usd * held - island_usd * islands[hall, held]
            if net < best_usd:
                best_usd, best = net, held
            ahead = held + 1 if held % stride == 0 else held - held % stride + stride
            held = min(ahead, last) if held < last else last + 1
        net_usd, housed = net_usd + best_usd, housed + best
        spent_usd += best_usd + node_usd * best
    return net_usd, spent_usd, housed


@borrowing
def _node_price(usd: Floats, islands: Ints, nodes: int, stride: int, island_usd: float) -> float:
    """Any price gives a true bound. The best one is where the halls just take all the nodes."""
    _, low_usd, low_nodes = _net_usd(usd, islands, stride, -1e9, island_usd)
    _, high_usd, high_nodes = _net_usd(usd, islands, stride, 1e10, island_usd)
    if not low_nodes <= nodes <= high_nodes:
        return np.nan
    price = 0.0
    for _ in range(PRICE_STEPS if low_nodes < high_nodes else 0):
        price = (high_usd - low_usd) / (high_nodes - low_nodes)
        _, spent_usd, housed = _net_usd(usd, islands, stride, price, island_usd)
        if housed <= low_nodes or housed >= high_nodes or housed == nodes:
            break
        if housed < nodes:
            low_usd, low_nodes = spent_usd, housed
        else:
            high_usd, high_nodes = spent_usd, housed
    return price


@borrowing
def _leave_power_for_trunks(fills: Fills, core: int, nodes: int, island_nodes: int) -> None:
    """Drops the fills of the core hall that cannot power the far ends of the others' trunks.

    Those watts are bounded as dollars are, at the price of a node that suits its fullest fill.
    """
    for fullest in range(min(fills.usd.shape[1], nodes + 1) - 1, -1, -1):
        if fills.usd[core, fullest] == np.inf:
            continue
        node_w = _node_price(fills.far_end_w, fills.islands, nodes - fullest, island_nodes, 0.0)
        node_w = 0.0 if np.isnan(node_w) else node_w
        net_w = _net_usd(fills.far_end_w, fills.islands, 1, node_w, 0.0)[0]
        for held in range(fullest + 1):
            least_w = net_w + node_w * (nodes - held) - 1e-12 * abs(node_w) * nodes
            if least_w > fills.core_spare_w[held] + SPARE_W:
                fills.usd[core, held] = np.inf
        if fills.usd[core, fullest] < np.inf:
            return


@kernel
def best_prices(
    usd: Floats, islands: Ints, nodes: int, island_nodes: int, least_islands: int, enough_usd: float
) -> Prices:
    """Prices for nodes and islands that give a high bound. It stops early above `enough_usd`."""
    rooms = most_nodes(usd)
    needed = fewest_islands(rooms, island_nodes, nodes)
    needed = max(needed, least_islands) if needed else 0
    best = Prices(np.inf, 0.0, 0.0, needed, 0.0)
    if needed == 0:
        return best
    # An island's switches cost at most what the dearest first node of one adds.
    dearest_usd = 0.0
    for hall in range(len(usd)):
        for held in range(0, rooms[hall], island_nodes):
            if usd[hall, held + 1] - usd[hall, held] < np.inf:
                dearest_usd = max(dearest_usd, usd[hall, held + 1] - usd[hall, held])
    island_usd, step_usd = 0.0, dearest_usd / 2
    for trial in range(ISLAND_PRICE_STEPS + 1 if dearest_usd else 1):
        node_usd = _node_price(usd, islands, nodes, island_nodes, island_usd)
        bound_usd = _net_usd(usd, islands, 1, node_usd, island_usd)[0]
        bound_usd += node_usd * nodes + island_usd * needed
        if trial == 0 or bound_usd > best.bound_usd:
            bound_usd = bound_usd if bound_usd < np.inf else np.inf
            best = Prices(bound_usd, node_usd, island_usd, needed, 0.0)
        else:
            step_usd /= 2
        if best.bound_usd > enough_usd:
            break
        island_usd = best.island_usd + step_usd
    return best


@borrowing
def _may_lack_cages(fills: Fills, prices: Prices) -> bool:
    """Whether the halls take more cages than there are, if each fills as pays best."""
    taken = 0
    for hall in range(len(fills.usd)):
        best_usd, cages = np.inf, 0
        for held in range(fills.usd.shape[1]):
            paid = prices.node_usd * held + prices.island_usd * fills.islands[hall, held]
            # The hall that sets the prices has several best fills, of which the fullest counts.
            if fills.usd[hall, held] - paid < best_usd + 1:
                best_usd = min(best_usd, fills.usd[hall, held] - paid)
                cages = fills.cages[hall, held]
        taken += cages
    return bool(taken > fills.most_cages)


@kernel
def fill_prices(
    fills: Fills, nodes: int, island_nodes: int, least_islands: int, enough_usd: float
) -> Prices:
    """As `best_prices`, with a charge on the top switches' cages where those are short."""
    best = best_prices(fills.usd, fills.islands, nodes, island_nodes, least_islands, enough_usd)
    if not (best.bound_usd <= min(enough_usd, 1e300) and _may_lack_cages(fills, best)):
        return best
    charged = np.empty_like(fills.usd)
    step_usd, is_rising = FIRST_CAGE_SHARE * best.bound_usd / max(fills.most_cages, 1), True
    for _ in range(CAGE_PRICE_STEPS):
        cage_usd = abs(best.cage_usd + step_usd)
        for hall in range(len(charged)):
            for held in range(charged.shape[1]):
                charged[hall, held] = fills.usd[hall, held] + cage_usd * fills.cages[hall, held]
        refund_usd = cage_usd * fills.most_cages
        its = best_prices(
            charged, fills.islands, nodes, island_nodes, least_islands, enough_usd + refund_usd
        )
        if its.bound_usd - refund_usd > best.bound_usd:
            bound_usd = its.bound_usd - refund_usd
            best = Prices(bound_usd, its.node_usd, its.island_usd, its.fewest_islands, cage_usd)
            step_usd *= 3 if is_rising else 0.5
        elif best.cage_usd == 0:
            break
        else:
            step_usd, is_rising = step_usd * (0.3 if is_rising else -0.6), False
        if best.bound_usd > enough_usd:
            break
    return best


@kernel
def tighten_bounds(
    shapes: Table[Shape], bounds_usd: Floats, rooms: Ints, campus: Campus, ceiling_usd: float
) -> None:
    """Raises each bound up to the ceiling, by shape and core hall, to that of its exact fills."""
    for row in range(len(shapes)):
        shape = shapes[row]
        for core in range(bounds_usd.shape[1]):
            if bounds_usd[row, core] <= min(ceiling_usd, 1e300):
                fills = fills_of(shape, core, rooms[row], campus)
                size, nodes = group_nodes(shape, shape.top - 1), campus.site.nodes
                prices = fill_prices(fills, nodes, size, 0, ceiling_usd)
                bounds_usd[row, core] = max(bounds_usd[row, core], prices.bound_usd * (1 - 1e-12))
