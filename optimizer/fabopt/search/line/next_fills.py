"""The fills with which a line can go on, cheapest first."""

import math
from typing import NamedTuple

from fabopt.fabric.stages import ceil_div, fullest_cages
from fabopt.jit import borrowing, inlined
from fabopt.search.bounds.hall_fills import Fills, Prices
from fabopt.search.line.completion import Lines
from fabopt.search.line.reduced_costs import (
    CoreLimits,
    Costs,
    housing_usd,
    over_least_usd,
    top_stage_usd,
)
from fabopt.search.memo import find, mixed
from fabopt.structs import Flags, Floats, Ints, Struct, Table, dtype_of

CENT = 0.01
BAND_RISE = 5.0
SCAN_WORK, HOUSING_WORK, CHILD_WORK = 0.012, 0.005, 0.02


class Node(Struct):
    """The line up to some hall."""

    hall: int
    line: int
    islands: int
    cages: int
    far_end_w: float
    reduced_usd: float
    least_usd: float
    """The same, of any whole line through it."""
    furthest_s: float
    next_furthest_s: float
    used: int
    """A hash of its halls."""
    jobs: int
    """A hash of what bears on the jobs that go on."""
    state: int
    """A hash of all that bears on how it can go on."""
    cap: int
    """Later halls come in falling order of nodes and then rank, and all below this."""
    lowest_key: int
    """Those below this were tried from the same state before."""
    first: int
    """With the next, its heap among the path's next fills."""
    end: int
    listed_usd: float
    """All its next fills up to this reduced cost have been in the heap."""
    band_usd: float
    """How far beyond that the next are listed."""
    shift: int
    """That gave its bound."""
    open_usd: float
    """The least reduced cost of a line below that did not fail for the later halls alone."""


class NextFill(Struct):
    """A next fill that is still to be tried."""

    usd: float
    """The least reduced cost of a line through it."""
    key: int
    """Its place in the falling order of nodes and then rank."""


NODE, NEXT_FILL = dtype_of(Node), dtype_of(NextFill)


class Path(NamedTuple):
    """By depth, the line that is being tried."""

    nodes: Table[Node]
    next_fills: Table[NextFill]
    lines: Lines
    """With its fills, and the options that are alive."""
    is_used: Flags
    """By hall, as is the next."""
    by_hall: Ints
    asked_work: Floats
    """Its one number: what went into asking whether lines can be finished."""
    unpowered_w: Floats
    """Its one number: the most that the trunks drew, of a line whose core hall had less left."""


@inlined
def step_down(
    node: Node, child: Node, hall: int, held: int, fills: Fills, core: CoreLimits
) -> None:
    islands, away_s = fills.islands[hall, held], core.latencies_s[hall]
    child.hall, child.line, child.islands = hall, node.line + held, node.islands + islands
    child.cages = node.cages + (fullest_cages(core.stage, islands) if core.stage.fan else 0)
    child.far_end_w = node.far_end_w + (0.0 if hall == core.hall else fills.far_end_w[hall, held])
    child.furthest_s = max(node.furthest_s, away_s)
    child.next_furthest_s = max(node.next_furthest_s, min(node.furthest_s, away_s))
    child.used, child.open_usd = node.used ^ mixed(hall, -1), math.inf


@inlined
def _unpaid_islands(spare_usd: float, prices: Prices, lines: Lines) -> int:
    """Each island beyond the fewest has its price, so of the most only some can be paid for."""
    if prices.island_usd < CENT:
        return 0
    extra = int(min(spare_usd / prices.island_usd + 1e-9, lines.most_islands))
    return max(lines.most_islands - prices.fewest_islands - extra, 0)


@inlined
def unnamed_fill(
    path: Path, depth: int, held: int, slack_usd: float, costs: Costs, prices: Prices
) -> tuple[int, int]:
    """A hash of a next fill in any hall, and the islands that it takes or cannot pay for."""
    node, lines = path.nodes[depth], path.lines
    spare_usd = slack_usd - node.reduced_usd - costs.by_nodes_usd[held]
    islands = node.islands + ceil_div(held, lines.island_nodes)
    islands += _unpaid_islands(spare_usd, prices, lines)
    place = node.line + ((lines.most_islands - islands) << 22) + (depth << 44)
    return mixed(node.jobs, place) + held, islands


@borrowing
def _sift_down(heap: Table[NextFill], first: int, end: int, place: int) -> None:
    """In a heap with the cheapest at `first`."""
    usd, key = heap[place].usd, heap[place].key
    while 2 * place - first + 1 < end:
        lower = 2 * place - first + 1
        lower += lower + 1 < end and heap[lower + 1].usd < heap[lower].usd
        if heap[lower].usd >= usd:
            break
        heap[place] = heap[lower]
        place = lower
    heap[place].usd, heap[place].key = usd, key


@inlined
def pop_cheapest(path: Path, node: Node) -> tuple[float, int]:
    usd, key = path.next_fills[node.first].usd, path.next_fills[node.first].key
    node.end -= 1
    path.next_fills[node.first] = path.next_fills[node.end]
    _sift_down(path.next_fills, node.first, node.end, node.first)
    return usd, key


@borrowing
def list_next_band(
    path: Path,
    depth: int,
    left: int,
    slack_usd: float,
    fills: Fills,
    costs: Costs,
    prices: Prices,
    core: CoreLimits,
) -> float:
    """Into a node's empty heap; returns the work. A line is mostly found before all are listed."""
    node, child, is_used = path.nodes[depth], path.nodes[depth + 1], path.is_used
    # Bands overlap, since the same bound may come out a rounding apart.
    low_usd, halls, work = node.listed_usd - CENT, len(is_used), 0.0
    node.listed_usd = min(max(node.listed_usd, node.least_usd) + node.band_usd, slack_usd)
    node.band_usd *= BAND_RISE
    spare_usd, shift = node.listed_usd - node.reduced_usd, node.shift
    fewest = max(node.lowest_key // halls, ceil_div(left, max(halls - depth, 1)))
    for held in range(min((node.cap - 1) // halls, left), fewest - 1, -1):
        work += SCAN_WORK
        if costs.by_nodes_usd[held] > spare_usd:
            continue
        slot = find(path.lines.known, unnamed_fill(path, depth, held, slack_usd, costs, prices)[0])
        if slot >= 0 and not path.lines.known.entries[slot].first:
            continue
        work += HOUSING_WORK * (halls + 2)
        housed_usd, shift = housing_usd(costs, is_used, held, left, shift)
        if housed_usd > spare_usd:
            break
        for hall in range(halls):
            key = held * halls + halls - 1 - hall
            if is_used[hall] or not node.lowest_key <= key < node.cap:
                continue
            if not housed_usd + over_least_usd(costs, shift, hall, held) <= spare_usd:
                continue
            work += CHILD_WORK * (halls + 2)
            step_down(node, child, hall, held, fills, core)
            is_used[hall], usd = True, node.reduced_usd + costs.reduced_usd[hall, held]
            usd += housing_usd(costs, is_used, held, left - held, shift)[0]
            if usd <= node.listed_usd:
                usd += top_stage_usd(
                    child.islands, child.cages, held, left - held, is_used, costs, prices, core
                )
            is_used[hall] = False
            if low_usd < usd <= node.listed_usd:
                path.next_fills[node.end].usd, path.next_fills[node.end].key = usd, key
                node.end += 1
    for place in range((node.first + node.end) // 2 - 1, node.first - 1, -1):
        _sift_down(path.next_fills, node.first, node.end, place)
    node.shift = shift
    return work
