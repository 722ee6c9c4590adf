"""What the halls' sizes and places settle, whatever the fabric and however they are filled."""

import math

import numpy as np

from fabopt.fabric.capacities import FIBER_S_PER_M
from fabopt.fabric.context import DesignContext
from fabopt.fabric.description import pinned_islands
from fabopt.structs import Floats, Ints


def group_counts(context: DesignContext) -> Ints:
    """By the nodes of a full group, up to the largest hall's: the fewest that house the cluster."""
    rooms, nodes = context.halls["max_nodes"], context.nodes
    sizes = np.arange(max(int(rooms.max()), 1) + 1).clip(min=1)[:, None]
    full, rests = np.divmod(rooms, sizes)
    housed = full.sum(axis=1, keepdims=True) * sizes + np.cumsum(-np.sort(-rests), axis=1)
    with_rests = full.sum(axis=1) + 1 + (housed < nodes).sum(axis=1)
    plainly = -(-nodes // sizes[:, 0])
    counts: Ints = np.where(full.sum(axis=1) >= plainly, plainly, with_rests)
    return counts


def fullest_hall_nodes(context: DesignContext) -> int:
    """The fewest nodes that the fullest hall can hold, with any number of spares."""
    rooms, left = sorted(context.halls["max_nodes"].tolist()), context.active_nodes
    for index, room in enumerate(rooms):
        if room * (len(rooms) - index) >= left:
            return math.ceil(left / (len(rooms) - index))
        left -= room
    return 0


def first_run_nodes(context: DesignContext) -> int:
    """The fewest active nodes that the first hall, or the first of pinned islands, has."""
    if not context.instance.fabric.islands:
        return min(fullest_hall_nodes(context), context.active_nodes)
    active = [(hall, nodes - spares) for hall, nodes, spares in pinned_islands(context)]
    in_hall = np.bincount(*np.array(active).T)
    halls = np.flatnonzero(in_hall == in_hall.max()).tolist()
    return min(max(nodes for its, nodes in active if its == hall) for hall in halls)


def longest_piece_nodes(context: DesignContext, nodes: int) -> int:
    """The fewest that any run of so many nodes along the line has in one hall."""
    rooms = np.sort(context.halls["max_nodes"])[::-1]
    rooms = rooms[rooms > 0]
    if context.instance.fabric.islands or not len(rooms):
        return 0
    fewest = math.ceil(nodes / min(len(rooms), 2))
    for inner in range(1, len(rooms) - 1):
        # The halls that it covers whole hold at least what the others have no room for.
        inner_nodes = max(context.active_nodes - int(rooms[:-inner].sum()), inner)
        if inner_nodes + 2 <= nodes:
            fewest = min(
                fewest, max(math.ceil(nodes / (inner + 2)), math.ceil(inner_nodes / inner))
            )
    return fewest


def hall_latencies_s(context: DesignContext, core: int) -> Floats:
    """By hall, the delay to the core hall."""
    halls = context.halls
    away_m = np.abs(halls["x_m"] - halls["x_m"][core]) + np.abs(halls["y_m"] - halls["y_m"][core])
    latencies_s: Floats = FIBER_S_PER_M * away_m
    return latencies_s


def least_campus_latency_s(context: DesignContext, core: int) -> float:
    """Between the two furthest halls in use, if the nodes need several."""
    rooms, away_s = context.halls["max_nodes"], hall_latencies_s(context, core)
    nearest = np.flatnonzero(rooms)[np.argsort(away_s[rooms > 0])]
    used = nearest[: np.searchsorted(np.cumsum(rooms[nearest]), context.nodes) + 1]
    # One as far as the last must be used, and another that leaves room for all the nodes.
    enough = np.cumsum(rooms[used[:-1]]) + rooms.max() >= context.nodes
    return float(away_s[used[-1:]].sum() + away_s[used[:-1]][enough][:1].sum()) * (1 - 1e-12)
