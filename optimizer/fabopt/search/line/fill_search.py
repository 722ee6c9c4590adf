"""Branch and bound over one fabric's fills, hall by hall along the line, the fullest first."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.fabric.stages import ceil_div
from fabopt.jit import borrowing, inlined, kernel
from fabopt.search.bounds.hall_fills import SPARE_W, Fills, Prices
from fabopt.search.line.completion import NO, UNDECIDED, Lines, can_complete, enter_prefix
from fabopt.search.line.next_fills import (
    CENT,
    NEXT_FILL,
    NODE,
    Node,
    Path,
    list_next_band,
    pop_cheapest,
    step_down,
    unnamed_fill,
)
from fabopt.search.line.reduced_costs import (
    SHIFTS,
    CoreLimits,
    Costs,
    least_campus_s,
    reduced_costs,
)
from fabopt.search.line.tracks import AfterHall, Tracking, follow_hall, line_passes
from fabopt.search.memo import Memo, find, mixed, store
from fabopt.structs import Floats, Ints

FIRST_SLACK = 3e-4
"""Of the cost: how far above the bound the first pass looks."""
QUICK_RISE, SLOW_RISE, QUICK_WORK = 4.0, 2.0, 1_000
"""The next pass looks so many times as far, after one that took less work than this or more."""
BAND_FILLS = 30.0
"""Over the number of fills, the share of the cost that a node's first band spans."""
ASKING_SHARE = 4.0
"""Asking whether lines can be finished may take so many times the work of all else."""
TRUNKS_MARGIN = 1.02
FOLLOW_WORK = 0.3


class CheapestFills(NamedTuple):
    """The cheapest fills found so far, as nodes by hall, and those that were listed before."""

    fills: Ints
    usd: Floats
    """In rising order; inf for a row that is still free."""
    seen: Ints


@borrowing
def _has_row(rows: Ints, by_hall: Ints) -> bool:
    for row in range(len(rows)):
        hall = 0
        while hall < len(by_hall) and rows[row, hall] == by_hall[hall]:
            hall += 1
        if hall == len(by_hall):
            return True
    return False


@borrowing
def _keep(listing: CheapestFills, by_hall: Ints, usd: float) -> None:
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
    node: Node, path: Path, fills: Fills, core: CoreLimits, listing: CheapestFills
) -> None:
    """Lists a whole line, unless it is known or the core hall cannot power its trunks."""
    by_hall = path.by_hall
    if node.far_end_w > fills.core_spare_w[by_hall[core.hall]] + SPARE_W:
        path.unpowered_w[0] = max(path.unpowered_w[0], node.far_end_w)
    elif not _has_row(listing.seen, by_hall) and not _has_row(listing.fills, by_hall):
        usd = 0.0
        for hall in range(len(by_hall)):
            usd += fills.usd[hall, by_hall[hall]]
        _keep(listing, by_hall, usd)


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
def _may_go_on(
    path: Path,
    depth: int,
    held: int,
    fill: int,
    islands: int,
    left: int,
    tracking: Tracking,
    most_work: float,
) -> bool:
    """Whether a line may be finished after this fill, whichever hall takes it."""
    lines, line = path.lines, path.nodes[depth].line + held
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
    listing: CheapestFills,
) -> bool:
    """Lists the cheapest lines within the slack, and says whether it finished."""
    halls, depth, work, lines = len(path.is_used), 0, tracking.work, path.lines
    root, has_failed = path.nodes[0], False
    band_usd = BAND_FILLS * abs(prices.bound_usd) / fills.usd.size + 1
    root.cap, root.open_usd, root.shift, root.end = fills.usd.size, math.inf, SHIFTS, 0
    root.listed_usd, root.band_usd = -math.inf, band_usd
    for hall in range(halls):
        path.is_used[hall], path.by_hall[hall] = False, 0
    while work[0] < most_work:
        slack_usd = min(slack_usd, listing.usd[-1] - prices.bound_usd - CENT)
        node, child = path.nodes[depth], path.nodes[depth + 1]
        left = nodes - node.line
        if node.first == node.end and node.listed_usd < slack_usd:
            work[0] += list_next_band(path, depth, left, slack_usd, fills, costs, prices, core)
            continue
        if node.first == node.end or path.next_fills[node.first].usd > slack_usd:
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
        child.least_usd, key = pop_cheapest(path, node)
        held, hall = key // halls, halls - 1 - key % halls
        left -= held
        # What the jobs make of a fill hardly depends on its hall, so that is asked once for all.
        fill, islands = unnamed_fill(path, depth, held, slack_usd, costs, prices)
        if not _may_go_on(path, depth, held, fill, islands, left, tracking, most_work):
            continue
        step_down(node, child, hall, held, fills, core)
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
        slot, child.lowest_key = find(dead_ends, child.state) if left else -1, 0
        if slot >= 0 and dead_ends.entries[slot].second >= slack_usd - child.reduced_usd:
            child.lowest_key = int(dead_ends.entries[slot].first)
            if child.lowest_key >= key:
                continue
        child.cap, child.first, child.end, child.shift = key, node.end, node.end, node.shift
        child.listed_usd, child.band_usd = -math.inf, band_usd
        depth += 1
        path.is_used[hall], path.by_hall[hall] = True, held
        # Halls that the jobs bear one by one may be too much together. Few searches meet that.
        is_too_slow = (has_failed or left == 0) and not line_passes(
            tracking, lines.fills[:depth], campus_s, lines.alive[depth]
        )
        has_failed |= is_too_slow
        if is_too_slow or left == 0:
            child.open_usd, child.listed_usd = child.least_usd, math.inf
        if left == 0 and not is_too_slow:
            _finish_line(child, path, fills, core, listing)
    return False


@borrowing
def _leave_power(watts: float, fills: Fills, costs: Costs, core: int) -> None:
    """Drops the fullest fills of the core hall, until one has so much power left."""
    while costs.rooms[core] and fills.core_spare_w[costs.rooms[core]] < watts:
        costs.reduced_usd[core, costs.rooms[core]] = math.inf
        costs.rooms[core] -= 1
    costs.is_known[:] = False


@kernel
def list_cheapest_fills(
    nodes: int,
    least_usd: float,
    most_usd: float,
    pause_work: float,
    most_work: float,
    diving_share: float,
    fills: Fills,
    prices: Prices,
    core: CoreLimits,
    lines: Lines,
    tracking: Tracking,
    dead_ends: Memo,
    listing: CheapestFills,
) -> tuple[float, bool]:
    """Fills `listing` with the cheapest fills up to `most_usd` on which every track passes.

    None is under `least_usd`. It returns after the pass in which it has done `pause_work`, with a
    cost that all such fills outside the listing reach, and whether no pass was cut short. If
    one is, `diving_share` of the work goes into any line up to the highest cost.
    """
    halls, costs = len(fills.usd), reduced_costs(nodes, fills, prices, core)
    most_fills = fills.usd.shape[1]
    for depth in range(1, halls):
        most_fills += min(fills.usd.shape[1], nodes // depth + 1)  # Fills fall along a line.
    path = Path(
        np.zeros(halls + 2, NODE),  # type: ignore[arg-type]
        np.empty(halls * most_fills, NEXT_FILL),  # type: ignore[arg-type]
        lines,
        np.zeros(halls, np.bool_),
        np.zeros(halls, np.int64),
        np.zeros(1),
        np.zeros(1),
    )
    floor_usd, work = max(least_usd, prices.bound_usd), tracking.work
    work[0] += 0.02 * fills.usd.size
    slack_usd = max(FIRST_SLACK * floor_usd + 1, SLOW_RISE * (floor_usd - prices.bound_usd))
    slack_usd = slack_usd if halls > 1 else math.inf
    is_whole = True
    while True:
        whole_usd = min(most_usd, listing.usd[-1]) - prices.bound_usd + CENT / 4
        is_last = slack_usd >= min(whole_usd, costs.widest_usd)
        slack_usd, started = min(slack_usd, whole_usd, costs.widest_usd), work[0]
        allowed = most_work if is_last else most_work - diving_share * (most_work - started)
        is_done = is_whole & _search(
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
        if not is_done and path.unpowered_w[0]:
            # The dive would meet the same lack at the end of every line. It proves nothing then.
            _leave_power(TRUNKS_MARGIN * path.unpowered_w[0], fills, costs, core.hall)
            is_whole = False
        slack_usd *= (
            (QUICK_RISE if work[0] - started < QUICK_WORK else SLOW_RISE) if is_done else math.inf
        )
