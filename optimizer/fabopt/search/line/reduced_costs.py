"""What each fill adds to a fabric's Lagrangian bound, and the least that unused halls must add."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.fabric.stages import Stage, ceil_div, fullest_cages
from fabopt.jit import borrowing, inlined, kernel
from fabopt.search.bounds.hall_fills import Fills, Prices, most_nodes
from fabopt.search.bounds.shape_cost import by_falling_rest
from fabopt.structs import Flags, Floats, Ints

SHIFTS, FIRST_SHIFT, SHIFT_RISE = 10, 0.005, 1.7
"""So many other prices of a node are tried each way: from this share of its cost on, rising."""


class CoreLimits(NamedTuple):
    """What the top stage can join."""

    hall: int
    stage: Stage
    cages: int
    islands: int
    island_nodes: int
    latencies_s: Floats
    """By hall, the delay to the core hall."""
    nearest_first: Ints


class Costs(NamedTuple):
    """Reduced costs by hall and nodes: what a fill adds to the Lagrangian bound."""

    reduced_usd: Floats
    by_nodes_usd: Floats
    """The least over the halls."""
    shifts_usd: Floats
    """Of the price of a node, in rising order. The middle one is 0."""
    up_to_usd: Floats
    """By shift, then by nodes and hall: the least with at most so many, at the shifted price."""
    is_known: Flags
    """By shift. Most searches need few of them."""
    rooms: Ints
    by_rest: Ints
    """The halls, from the one with most room beside its full islands."""
    by_run_rest: Ints
    """The same, beside its full runs of islands that share cages."""
    widest_usd: float


@kernel
def reduced_costs(nodes: int, fills: Fills, prices: Prices, core: CoreLimits) -> Costs:
    reduced, rooms = np.empty_like(fills.usd), most_nodes(fills.usd)
    by_nodes = np.full(fills.usd.shape[1], np.inf)
    widest = prices.cage_usd * fills.most_cages
    for hall in range(len(rooms)):
        least, most = np.inf, 0.0
        for held in range(len(by_nodes)):
            paid = prices.node_usd * held + prices.island_usd * fills.islands[hall, held]
            paid -= prices.cage_usd * fills.cages[hall, held]
            reduced[hall, held] = fills.usd[hall, held] - paid
            least = min(least, reduced[hall, held])
        for held in range(len(by_nodes)):
            reduced[hall, held] -= least
            by_nodes[held] = min(by_nodes[held], reduced[hall, held])
            most = max(most, reduced[hall, held] if reduced[hall, held] < np.inf else 0.0)
        widest += most + prices.island_usd
    shifts, shift = np.zeros(2 * SHIFTS + 1), FIRST_SHIFT * abs(prices.bound_usd) / nodes
    for step in range(1, SHIFTS + 1):
        shifts[SHIFTS + step], shifts[SHIFTS - step], shift = shift, -shift, shift * SHIFT_RISE
    return Costs(
        reduced,
        by_nodes,
        shifts,
        np.empty((len(shifts), reduced.size)),
        np.zeros(len(shifts), np.bool_),
        rooms,
        by_falling_rest(rooms, core.island_nodes),
        by_falling_rest(rooms, core.stage.run * core.island_nodes),
        widest + 1,
    )


@borrowing
def _tabulate(costs: Costs, shift: int) -> None:
    halls, width = costs.reduced_usd.shape
    for hall in range(halls):
        least_usd = np.inf
        for held in range(width):
            shifted_usd = costs.reduced_usd[hall, held] - costs.shifts_usd[shift] * held
            costs.up_to_usd[shift, held * halls + hall] = least_usd = min(least_usd, shifted_usd)
    costs.is_known[shift] = True


@borrowing
def housing_usd(
    costs: Costs, is_used: Flags, most: int, left: int, shift: int
) -> tuple[float, int]:
    """The least that the unused halls add, with `left` nodes in all and at most `most` in any.

    Once some halls are taken, another price of a node gives a better bound. It is concave in the
    price, so this climbs from `shift` to the best one, which it returns too.
    """
    best_usd, start, step, first = -math.inf, shift, 1, min(most, left) * len(is_used)
    trial = start
    while True:
        usd = -math.inf
        if 0 <= trial <= 2 * SHIFTS:
            if not costs.is_known[trial]:
                _tabulate(costs, trial)
            usd = costs.shifts_usd[trial] * left
            for hall in range(len(is_used)):
                usd += 0.0 if is_used[hall] else costs.up_to_usd[trial, first + hall]
        if usd > best_usd:
            best_usd, shift = usd, trial
        elif step < 0 or shift != start:
            return best_usd, shift
        else:
            step = -1
        trial = shift + step


@inlined
def over_least_usd(costs: Costs, shift: int, hall: int, held: int) -> float:
    """What a hall adds to `housing_usd` by taking the most that it may."""
    least_usd = costs.up_to_usd[shift, held * len(costs.rooms) + hall]
    return float(costs.reduced_usd[hall, held] - costs.shifts_usd[shift] * held - least_usd)


@inlined
def fewest_groups(
    size: int, by_rest: Ints, most: int, left: int, is_used: Flags, rooms: Ints
) -> int:
    """Of up to `size` nodes each, that house `left` nodes in the unused halls."""
    full = held_back = 0
    for hall in range(len(rooms)):
        if not is_used[hall]:
            full += min(rooms[hall], most) // size
            held_back += rooms[hall] > most
    groups, rest = min(full, ceil_div(left, size)), most % size
    left -= groups * size
    # The largest rests go first. The halls that the order holds below their room have equal ones.
    for hall in by_rest:
        if left > 0 and not is_used[hall] and rooms[hall] <= most:
            while held_back and left > 0 and rest >= rooms[hall] % size:
                groups, left, held_back = groups + 1, left - rest, held_back - 1
            groups, left = groups + (left > 0), left - rooms[hall] % size
    return int(groups + min(held_back, ceil_div(max(left, 0), max(rest, 1))))


@inlined
def top_stage_usd(
    islands: int,
    cages: int,
    most: int,
    left: int,
    is_used: Flags,
    costs: Costs,
    prices: Prices,
    core: CoreLimits,
) -> float:
    """What the prices of islands and cages add, beyond so many; inf if the rest cannot fit."""
    rooms, room = costs.rooms, 0
    for hall in range(len(rooms)):
        room += 0 if is_used[hall] else min(rooms[hall], most)
    more = fewest_groups(core.island_nodes, costs.by_rest, most, left, is_used, rooms)
    if room < left or islands + more > core.islands:
        return math.inf
    if core.stage.fan:
        spare_cages, each = core.cages - cages, fullest_cages(core.stage, 1)
        if fullest_cages(core.stage, more) > spare_cages:
            return math.inf
        # Islands share cages only within a run, and each hall starts a new one.
        if more * each > spare_cages:
            size = core.stage.run * core.island_nodes
            runs = fewest_groups(size, costs.by_run_rest, most, left, is_used, rooms)
            if runs * each > spare_cages:
                return math.inf
    # The bound has the refund of all the cages, which a whole line gets only for those it takes.
    usd = 0.0 if left else prices.cage_usd * (core.cages - cages)
    return usd + prices.island_usd * max(islands + more - prices.fewest_islands, 0)


@inlined
def least_campus_s(
    furthest_s: float,
    next_furthest_s: float,
    most: int,
    left: int,
    is_used: Flags,
    costs: Costs,
    core: CoreLimits,
) -> float:
    """The least between the two furthest halls, once `left` nodes are in with `most` to a hall."""
    roomiest = 0
    for hall in range(len(costs.rooms)):
        roomiest = max(roomiest, 0 if is_used[hall] else min(costs.rooms[hall], most))
    # Were the nearest filled first, one hall is as far as the last, and one as the last but one.
    last_s = before_s = 0.0
    for hall in core.nearest_first:
        if left > 0 and not is_used[hall]:
            last_s = core.latencies_s[hall]
            before_s = last_s if left > roomiest else before_s
            left -= min(costs.rooms[hall], most)
    return float(max(furthest_s + max(next_furthest_s, last_s), last_s + before_s) * (1 - 1e-12))
