"""A job's line across halls with given fills, as runs of the units that hold it.

The kernels here lay a job out as `placement.line_order` does, for halls that are filled regularly.
"""

from typing import NamedTuple

from fabopt.jit import borrowing
from fabopt.performance.traffic.closed_form import Run
from fabopt.search.bounds.line_start import MAX_LEVELS, NetworkView
from fabopt.structs import Ints, Struct, Table

MOST_PARTS = 2**MAX_LEVELS
RUNS_A_PIECE = 2 * MOST_PARTS * MAX_LEVELS


class Piece(NamedTuple):
    """The nodes from `low` to `high` of a hall that has so many `active` ones."""

    low: int
    high: int
    active: int


class Part(Struct):
    """Nodes of one unit that are still to be laid out in the units of `level`."""

    level: int
    low: int
    high: int
    position: int
    """Along the job's line."""


@borrowing
def _set_run(
    run: Run, view: NetworkView, level: int, position: int, nodes: int, units: int, share: float
) -> None:
    run.first_node, run.unit_nodes, run.units = position, nodes, units
    run.exit_s_per_byte = view.exit_s_per_byte[level] / share
    run.gpu_s_per_byte, run.latency_s = view.gpu_s_per_byte[level], view.latency_s
    run.hashed_s_per_byte, run.gpu_ports = view.hashed_s_per_byte, view.gpu_ports
    run.rails = view.rails[level]


@borrowing
def add_whole_units(
    view: NetworkView, position: int, nodes: int, most_units: int, runs: Table[Run], count: int
) -> int:
    """Those with which a hall starts, if it gives the job at least so many nodes."""
    for level in range(view.levels):
        units = min(nodes // view.nodes[level], most_units)
        if units:
            _set_run(runs[count], view, level, position, view.nodes[level], units, 1.0)
            count += 1
    return count


@borrowing
def add_piece(
    view: NetworkView,
    piece: Piece,
    position: int,
    campus_s: float,
    with_units: bool,
    parts: Table[Part],
    runs: Table[Run],
    count: int,
) -> int:
    """At each level, whole units come first, and then the larger of the two ends."""
    hall = runs[count]
    hall.first_node, hall.unit_nodes, hall.units = position, piece.high - piece.low, 1
    hall.exit_s_per_byte = hall.gpu_s_per_byte = hall.hashed_s_per_byte = 0.0
    hall.rails = 1
    hall.latency_s = view.latency_s + campus_s
    count, waiting, part = count + 1, int(with_units and view.levels > 0), parts[0]
    part.level, part.low, part.high, part.position = (
        view.levels - 1,
        piece.low,
        piece.high,
        position,
    )
    while waiting:
        waiting -= 1
        part = parts[waiting]
        level, low, high, position = part.level, part.low, part.high, part.position
        size = view.nodes[level]
        first = min(-(-low // size) * size, high)
        last = max(high // size * size, first)
        for inner in range(level + 1 if last > first else 0):
            units = (last - first) // view.nodes[inner]
            _set_run(runs[count], view, inner, position, view.nodes[inner], units, 1.0)
            count += 1
        position += last - first
        head_leads = first - low >= high - last
        for is_head in (head_leads, not head_leads):
            start, end = (low, first) if is_head else (last, high)
            if start == end:
                continue
            unit_start = start // size * size
            share = (end - start) / (min(unit_start + size, piece.active) - unit_start)
            _set_run(runs[count], view, level, position, end - start, 1, share)
            count += 1
            if level:
                part = parts[waiting]
                part.level, part.low, part.high, part.position = level - 1, start, end, position
                waiting += 1
            position += end - start
    return count


@borrowing
def job_runs(
    view: NetworkView,
    start: int,
    nodes: int,
    fills: Ints,
    active_nodes: int,
    first_hall: int,
    campus_s: float,
    is_exact: bool,
    parts: Table[Part],
    runs: Table[Run],
) -> tuple[int, Piece]:
    """The runs that the halls from `first_hall` on add to the job with `nodes` from `start` on.

    `fills` are in the line's order, and so fall. The piece in which a job starts may be smaller
    than those that follow, and waits for its place among them. Returns the number of runs, and the
    piece that is still waiting. Unless exact, the units of a piece in mid-hall are left out.
    """
    count = position = line = 0
    waiting = Piece(0, 0, 0)
    for hall in range(len(fills)):
        active = min(fills[hall], active_nodes - line)
        piece = Piece(max(start - line, 0), min(start + nodes - line, active), active)
        line += fills[hall]
        ends_job = line >= start + nodes
        if piece.high <= piece.low:
            continue
        if piece.low and not ends_job:
            waiting = piece
            continue
        waits = waiting.high - waiting.low
        goes_first = waits >= piece.high - piece.low
        for is_waiting in (goes_first, not goes_first):
            if is_waiting and not (waits and (goes_first or ends_job)):
                continue
            one = waiting if is_waiting else piece
            if hall >= first_hall:
                with_units = is_exact or one.low == 0
                count = add_piece(view, one, position, campus_s, with_units, parts, runs, count)
            position += one.high - one.low
            if is_waiting:
                waiting = Piece(0, 0, 0)
    return count, waiting
