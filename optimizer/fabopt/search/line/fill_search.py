"""Branch and bound over one fabric's fills, hall by hall along the line, the fullest first."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.fabric.stages import ceil_div, fullest_cages
from fabopt.jit import borrowing, inlined, kernel
from fabopt.search.bounds.hall_fills import SPARE_W, Fills, Prices
from fabopt.search.line.completion import NO, UNDECIDED, Lines, can_complete, enter_prefix
from fabopt.search.line.reduced_costs import (
    SHIFTS,
    CoreLimits,
    Costs,
    housing_usd,
    least_campus_s,
    over_least_usd,
    reduced_costs,
    top_stage_usd,
)
from fabopt.search.line.tracks import AfterHall, Tracking, follow_hall, line_passes
from fabopt.search.memo import Memo, find, mixed, store
from fabopt.structs import Flags, Floats, Ints, Struct, Table, dtype_of

CENT = 0.01
ASKING_SHARE = 4.0
FIRST_SLACK = 3e-4
"""Of the cost: how far above the bound it looks at first. """
QUICK_RISE, SLOW_RISE, QUICK_WORK = 4.0, 2.0, 1_000
DIVING_SHARE = 0.25
SCAN_WORK, HOUSING_WORK, CHILD_WORK, FOLLOW_WORK = 0.012, 0.005, 0.02, 0.3


class Listing(NamedTuple):
    """The cheapest fills found so far, as nodes by hall, and those that are known to fail."""

    fills: Ints
    usd: Floats
    """In rising order; inf for a row that is still free."""
    rejected: Ints


class Node(Struct):
    """The line up to some hall."""

    hall: int
    line: int
    islands: int
    cages: int
    far_end_w: float
    reduced_usd: float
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
    first: int
    """With the next, its range of the options."""
    end: int
    shift: int
    open_usd: float
    """The least reduced cost of a line below that did not fail for the later halls alone."""


class Option(Struct):
    """A next fill that is still to be tried."""

    usd: float
    """The least reduced cost of a line through it."""
    key: int
    """Its place in the falling order of nodes and then rank."""


NODE, OPTION = dtype_of(Node), dtype_of(Option)


class Path(NamedTuple):
    """By depth, the line that is being tried."""

    nodes: Table[Node]
    options: Table[Option]
    lines: Lines
    """With its fills, and the options that are alive."""
    is_used: Flags
    """By hall, as is the next."""
    by_hall: Ints
    asked_work: Floats


@borrowing
def _has_row(rows: Ints, count: int, by_hall: Ints) -> bool:
    for row in range(count):
        hall = 0
        while hall < len(by_hall) and rows[row, hall] == by_hall[hall]:
            hall += 1
        if hall == len(by_hall):
            return True
    return False


@borrowing
def _keep(listing: Listing, by_hall: Ints, usd: float) -> None:
    """Puts fills in their place by cost, and drops the dearest."""
    row = len(listing.usd) - 1
    while row and listing.usd[row - 1] > usd:
        listing.usd[row] = listing.usd[row - 1]
        for hall in range(len(by_hall)):
            listing.fills[row, hall] = listing.fills[row - 1, hall]
        row -= 1
    listing.usd[row] = usd
    for hall in range(len(by_hall)):
        listing.fills[row, hall] = by_hall[hall]


@borrowing
def _finish_line(
    node: Node, by_hall: Ints, fills: Fills, core: CoreLimits, listing: Listing
) -> None:
    """Lists a whole line, unless it is known or the core hall cannot power its trunks."""
    if (
        node.far_end_w <= fills.core_spare_w[by_hall[core.hall]] + SPARE_W
        and not _has_row(listing.rejected, len(listing.rejected), by_hall)
        and not _has_row(listing.fills, len(listing.fills), by_hall)
    ):
        usd = 0.0
        for hall in range(len(by_hall)):
            usd += fills.usd[hall, by_hall[hall]]
        _keep(listing, by_hall, usd)


@inlined
def _step_down(
    node: Node, child: Node, hall: int, held: int, fills: Fills, core: CoreLimits
) -> None:
    islands, away_s = fills.islands[hall, held], core.latencies_s[hall]
    child.hall, child.line, child.islands = hall, node.line + held, node.islands + islands
    child.cages = node.cages + (fullest_cages(core.stage, islands) if core.stage.fan else 0)
    child.far_end_w = node.far_end_w + fills.far_end_w[hall, held]
    child.furthest_s = max(node.furthest_s, away_s)
    child.next_furthest_s = max(node.next_furthest_s, min(node.furthest_s, away_s))
    child.used, child.open_usd = node.used ^ mixed(hall, -1), math.inf


@inlined
def _follow(
    path: Path, depth: int, held: int, left: int, campus_s: float, tracking: Tracking
) -> AfterHall:
    """Adds a fill to the line at `depth`, which leaves so many nodes."""
    lines = path.lines
    lines.fills[depth], alive = held, lines.alive[depth + 1]
    for track in range(len(alive)):
        alive[track] = lines.alive[depth, track]
    fewest_next = ceil_div(left, max(len(path.is_used) - depth - 1, 1))
    line = path.nodes[depth].line + held
    return follow_hall(tracking, lines.fills[: depth + 1], line, fewest_next, campus_s, True, alive)


@inlined
def _unpaid_islands(spare_usd: float, prices: Prices, lines: Lines) -> int:
    """Each island beyond the fewest has its price, so of the most only some can be paid for."""
    if prices.island_usd < CENT:
        return 0
    extra = int(min(spare_usd / prices.island_usd + 1e-9, lines.most_islands))
    return max(lines.most_islands - prices.fewest_islands - extra, 0)


@inlined
def _may_go_on(
    path: Path, depth: int, held: int, left: int, islands: int, tracking: Tracking, most_work: float
) -> bool:
    """Whether a line may be finished after this fill, whichever hall takes it."""
    lines, line = path.lines, path.nodes[depth].line + held
    fill = _fill_digest(path.nodes[depth], depth, held, islands)
    slot = find(lines.known, fill)
    if slot >= 0:
        return bool(lines.known.entries[slot].first)
    started, asked = tracking.work[0], path.asked_work[0]
    allowed = ASKING_SHARE * (started - asked - lines.plain_work) - asked
    if allowed < 0 or not len(tracking.tracks):
        return True
    tracking.work[0] += FOLLOW_WORK
    after, answer = _follow(path, depth, held, left, lines.campus_s, tracking), NO
    if after.state:
        enter_prefix(lines, depth + 1, line, islands, after, held, tracking.active_nodes)
        answer = can_complete(lines, depth + 1, tracking, min(started + allowed, most_work))
    path.asked_work[0] += tracking.work[0] - started
    if answer != UNDECIDED:
        store(lines.known, fill, answer, 0.0)
    return answer != NO


@inlined
def _fill_digest(node: Node, depth: int, held: int, islands: int) -> int:
    return mixed(node.jobs, node.line + (islands << 22) + (depth << 44)) + held


@inlined
def _islands_with(node: Node, held: int, spare_usd: float, prices: Prices, lines: Lines) -> int:
    """Those of the line with this fill, and those of the most that it cannot pay for."""
    islands = node.islands + ceil_div(held, lines.island_nodes)
    return islands + _unpaid_islands(spare_usd, prices, lines)


@borrowing
def _sift_down(options: Table[Option], first: int, end: int, place: int) -> None:
    """In a heap with the cheapest at `first`."""
    usd, key = options[place].usd, options[place].key
    while 2 * place - first + 1 < end:
        lower = 2 * place - first + 1
        lower += lower + 1 < end and options[lower + 1].usd < options[lower].usd
        if options[lower].usd >= usd:
            break
        options[place] = options[lower]
        place = lower
    options[place].usd, options[place].key = usd, key


@borrowing
def _list_options(
    depth: int,
    left: int,
    lowest_key: int,
    slack_usd: float,
    path: Path,
    fills: Fills,
    costs: Costs,
    prices: Prices,
    core: CoreLimits,
    work: Floats,
) -> None:
    """The next fills that are cheap enough, from the node's cap down to a key."""
    node, child, halls = path.nodes[depth], path.nodes[depth + 1], len(path.is_used)
    spare_usd, shift, is_used = slack_usd - node.reduced_usd, node.shift, path.is_used
    node.end = node.first
    fewest = max(lowest_key // halls, ceil_div(left, max(halls - depth, 1)))
    for held in range(min((node.cap - 1) // halls, left), fewest - 1, -1):
        work[0] += SCAN_WORK
        if costs.by_nodes_usd[held] > spare_usd:
            continue
        islands = _islands_with(
            node, held, spare_usd - costs.by_nodes_usd[held], prices, path.lines
        )
        slot = find(path.lines.known, _fill_digest(node, depth, held, islands))
        if slot >= 0 and not path.lines.known.entries[slot].first:
            continue
        work[0] += HOUSING_WORK * (halls + 2)
        housed_usd, shift = housing_usd(costs, is_used, held, left, shift)
        if housed_usd > spare_usd:
            break
        for hall in range(halls):
            key = held * halls + halls - 1 - hall
            if is_used[hall] or not lowest_key <= key < node.cap:
                continue
            if not housed_usd + over_least_usd(costs, shift, hall, held) <= spare_usd:
                continue
            work[0] += CHILD_WORK * (halls + 2)
            _step_down(node, child, hall, held, fills, core)
            is_used[hall], usd = True, costs.reduced_usd[hall, held]
            usd += housing_usd(costs, is_used, held, left - held, shift)[0]
            if usd <= spare_usd:
                usd += top_stage_usd(
                    child.islands, child.cages, held, left - held, is_used, costs, prices, core
                )
            is_used[hall] = False
            if usd <= spare_usd:
                option, node.end = path.options[node.end], node.end + 1
                option.usd, option.key = node.reduced_usd + usd, key
    for place in range((node.first + node.end) // 2 - 1, node.first - 1, -1):
        _sift_down(path.options, node.first, node.end, place)
    node.shift = shift


@borrowing
def _search(
    nodes: int,
    slack_usd: float,
    most_work: float,
    path: Path,
    fills: Fills,
    costs: Costs,
    prices: Prices,
    core: CoreLimits,
    tracking: Tracking,
    dead_ends: Memo,
    listing: Listing,
) -> bool:
    """Lists the cheapest lines within the slack, and says whether it finished."""
    halls, depth, work, lines = len(path.is_used), 0, tracking.work, path.lines
    root = path.nodes[0]
    root.cap, root.open_usd, root.shift = len(costs.by_nodes_usd) * halls, math.inf, SHIFTS
    lowest_key, has_failed = 0, False
    for hall in range(halls):
        path.is_used[hall], path.by_hall[hall] = False, 0
    while work[0] < most_work:
        slack_usd = min(slack_usd, listing.usd[-1] - prices.bound_usd - CENT)
        node, child = path.nodes[depth], path.nodes[depth + 1]
        left = nodes - node.line
        if lowest_key >= 0:
            _list_options(
                depth, left, lowest_key, slack_usd, path, fills, costs, prices, core, work
            )
            lowest_key = -1
        if node.first == node.end or path.options[node.first].usd > slack_usd:
            if depth == 0:
                return True
            if left:
                store(
                    dead_ends,
                    node.state,
                    node.cap,
                    min(slack_usd, node.open_usd - CENT) - node.reduced_usd,
                )
            path.is_used[node.hall], path.by_hall[node.hall] = False, 0
            depth -= 1
            path.nodes[depth].open_usd = min(path.nodes[depth].open_usd, node.open_usd)
            continue
        least_usd, key = path.options[node.first].usd, path.options[node.first].key
        node.end -= 1
        path.options[node.first] = path.options[node.end]
        _sift_down(path.options, node.first, node.end, node.first)
        held, hall = key // halls, halls - 1 - key % halls
        left -= held
        # What the jobs make of a fill hardly depends on its hall, so that is asked once for all.
        spare_usd = slack_usd - node.reduced_usd - costs.by_nodes_usd[held]
        islands = _islands_with(node, held, spare_usd, prices, lines)
        if not _may_go_on(path, depth, held, left, islands, tracking, most_work):
            continue
        _step_down(node, child, hall, held, fills, core)
        child.reduced_usd = node.reduced_usd + costs.reduced_usd[hall, held]
        path.is_used[hall] = True
        furthest_s = child.furthest_s, child.next_furthest_s
        campus_s = least_campus_s(*furthest_s, held, left, path.is_used, costs, core)
        path.is_used[hall] = False
        work[0] += FOLLOW_WORK
        after = _follow(path, depth, held, left, campus_s, tracking)
        if after.state == 0:
            continue
        child.jobs = mixed(after.state, after.waiting)
        child.state = mixed(
            child.jobs + child.used, child.line + (child.islands << 22) + (child.cages << 44)
        )
        slot, tried_key = find(dead_ends, child.state) if left else -1, 0
        if slot >= 0 and dead_ends.entries[slot].second >= slack_usd - child.reduced_usd:
            tried_key = int(dead_ends.entries[slot].first)
            if tried_key >= key:
                continue
        child.cap, child.first, child.end, child.shift = key, node.end, node.end, node.shift
        depth += 1
        path.is_used[hall], path.by_hall[hall] = True, held
        # Halls that the jobs bear one by one may be too much together. Few lines fail so.
        if (has_failed or not left) and not line_passes(
            tracking, lines.fills[:depth], campus_s, lines.alive[depth]
        ):
            child.open_usd, has_failed = least_usd, True
        elif left:
            lowest_key = tried_key
        else:
            child.open_usd = least_usd
            _finish_line(child, path.by_hall, fills, core, listing)
    return False


@kernel
def list_cheapest_fills(
    nodes: int,
    least_usd: float,
    most_usd: float,
    pause_work: float,
    most_work: float,
    fills: Fills,
    prices: Prices,
    core: CoreLimits,
    lines: Lines,
    tracking: Tracking,
    dead_ends: Memo,
    listing: Listing,
) -> tuple[float, bool]:
    """Fills `listing` with the cheapest fills up to `most_usd` on which every track passes.

    Returns a cost that all such fills outside it reach, and whether it finished.
    """
    halls, costs = len(fills.usd), reduced_costs(nodes, fills, prices, core)
    path = Path(
        np.zeros(halls + 2, NODE),  # type: ignore[arg-type]
        np.empty(halls * fills.usd.size + 1, OPTION),  # type: ignore[arg-type]
        lines,
        np.zeros(halls, np.bool_),
        np.zeros(halls, np.int64),
        np.zeros(1),
    )
    floor_usd, work = max(least_usd, prices.bound_usd), tracking.work
    work[0] += 0.02 * fills.usd.size
    slack_usd = max(FIRST_SLACK * floor_usd + 1, SLOW_RISE * (floor_usd - prices.bound_usd))
    slack_usd = slack_usd if halls > 1 else math.inf
    while True:
        whole_usd = min(most_usd, listing.usd[-1]) - prices.bound_usd + CENT / 4
        is_last = slack_usd >= min(whole_usd, costs.widest_usd)
        slack_usd, started = min(slack_usd, whole_usd, costs.widest_usd), work[0]
        allowed = most_work if is_last else most_work - DIVING_SHARE * (most_work - started)
        is_done = _search(
            nodes,
            slack_usd,
            allowed,
            path,
            fills,
            costs,
            prices,
            core,
            tracking,
            dead_ends,
            listing,
        )
        if is_done:
            reach_usd = math.inf if slack_usd >= costs.widest_usd else prices.bound_usd + slack_usd
            floor_usd = max(floor_usd, min(reach_usd, listing.usd[-1] - CENT))
        is_enough = listing.usd[-1] <= prices.bound_usd + slack_usd or work[0] > pause_work
        if is_last or (is_done and is_enough):
            return floor_usd, is_done
        slack_usd *= (
            (QUICK_RISE if work[0] - started < QUICK_WORK else SLOW_RISE) if is_done else math.inf
        )
