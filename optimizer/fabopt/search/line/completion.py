"""Whether a line can be finished with every job fast enough, whichever halls take its fills.

This relaxation knows only that the fullest hall holds no more than the roomiest can, and so on
down. Of a piece of a job that starts in mid-hall, it knows only the size. So its states are few,
and each is settled once.
"""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.stages import ceil_div
from fabopt.jit import borrowing, inlined, kernel
from fabopt.search.bounds.site_bounds import NO_FILL, least_fill
from fabopt.search.line.tracks import ALL_ALIVE, ALL_GRADES, AfterHall, Tracking, follow_hall
from fabopt.search.memo import Memo, find, mixed, shared_memo, store
from fabopt.structs import Ints, Struct, Table, new_table

NO, YES, UNDECIDED = range(3)
FILL_WORK, SKIP_WORK = 0.15, 0.012
PLAIN_WORK = 5_000.0


class Prefix(Struct):
    """The line after so many halls."""

    line: int
    islands: int
    jobs: int
    """A hash of what bears on the jobs that go on, or 0 if that depends on the next fill too."""
    state: int
    """A hash of all that bears on how it can go on."""
    most: int
    """The next fill is no larger, since fills fall."""
    tried: int
    """No smaller next fill leads to an end. Nor does this one, once the search is back here."""
    passed: int
    """One that does, or `NO_FILL`."""


class Lines(NamedTuple):
    """What limits all lines, and by depth the one that is being tried."""

    rooms: Ints
    """In falling order."""
    island_nodes: int
    most_islands: int
    campus_s: float
    plain_work: float
    """Most searches for fills end within this, sooner than if they asked about each line."""
    known: Memo
    prefixes: Table[Prefix]
    fills: Ints
    alive: Ints


def new_lines(
    rooms: Ints, island_nodes: int, most_islands: int, campus_s: float, tracking: Tracking
) -> Lines:
    """They know what others have settled that differ only in their islands."""
    depths, rooms = len(rooms) + 2, -np.sort(-rooms)
    jobs = tracking.verdicts.owner, tracking.junctions.tobytes()
    owner = hash((*jobs, rooms.tobytes(), island_nodes, campus_s))
    return Lines(
        rooms,
        int(island_nodes),
        int(most_islands),
        float(campus_s),
        PLAIN_WORK,
        shared_memo("completions")._replace(owner=owner),
        new_table(Prefix, depths),
        np.zeros(depths, np.int64),
        np.full((depths, len(tracking.tracks)), ALL_ALIVE),
    )


@inlined
def _place_digest(lines: Lines, jobs: int, depth: int, islands: int, left: int) -> int:
    """Neighbors on the line get neighboring slots of the memo."""
    # Islands that cannot run out, however the halls are filled, make no difference.
    ample = len(lines.rooms) - depth + left // lines.island_nodes
    return mixed(jobs, min(lines.most_islands - islands, ample) + (depth << 32)) + left


@inlined
def enter_prefix(
    lines: Lines, depth: int, line: int, islands: int, after: AfterHall, most: int, nodes: int
) -> None:
    prefix, left = lines.prefixes[depth], nodes - line
    prefix.line, prefix.islands, prefix.jobs = line, islands, after.state * after.is_plain
    prefix.state = _place_digest(lines, after.state, depth, islands, left)
    prefix.most = min(most, left, lines.rooms[depth]) if depth < len(lines.rooms) else 0
    slot = find(lines.known, prefix.state)
    if slot >= 0:
        known = lines.known.entries[slot]
        prefix.tried, prefix.passed = int(known.first), int(known.second)
    else:
        prefix.tried, prefix.passed = least_fill(lines.rooms, depth, left) - 1, NO_FILL


@inlined
def _has_lost_none(lines: Lines, depth: int, tracking: Tracking) -> bool:
    """Whether the last hall took no slack, and left all options alive of the jobs that go on."""
    for index in range(len(tracking.tracks)):
        track = tracking.tracks[index]
        goes_on = lines.prefixes[depth].line < track.start + track.nodes
        lost = lines.alive[depth - 1, index] & ~lines.alive[depth, index]
        if lost & (track.filled if goes_on else ALL_GRADES):
            return False
    return True


@borrowing
def can_complete(lines: Lines, first: int, tracking: Tracking, most_work: float) -> int:
    """Of the line at depth `first`, whose prefix is entered. Its work goes to the tracking's.

    Small fills go first, so a place is mostly first reached by the largest fill that ends there.
    """
    depth, nodes, halls, known = first, tracking.active_nodes, len(lines.rooms), lines.known
    while tracking.work[0] < most_work:
        prefix = lines.prefixes[depth]
        left = nodes - prefix.line
        if left <= 0 or prefix.passed <= prefix.most:
            for index in range(first, depth):
                before = lines.prefixes[index]
                store(known, before.state, before.tried - 1, before.tried)
            return YES
        if prefix.tried >= prefix.most:
            store(known, prefix.state, prefix.tried, prefix.passed)
            if depth == first:
                return NO
            if _has_lost_none(lines, depth, tracking):
                # No other hall that ends here can do better, and none need be followed.
                jobs, held = ~lines.prefixes[depth - 1].jobs, lines.fills[depth - 1]
                place = _place_digest(lines, jobs, depth, prefix.islands, left)
                store(known, place, prefix.tried if prefix.most == held else NO_FILL, 0)
            depth -= 1
            continue
        held = prefix.tried = prefix.tried + 1
        islands, left = prefix.islands + ceil_div(held, lines.island_nodes), left - held
        tracking.work[0] += SKIP_WORK
        slot = find(known, _place_digest(lines, ~prefix.jobs, depth + 1, islands, left))
        if prefix.jobs and slot >= 0 and held <= known.entries[slot].first:
            continue
        if islands + ceil_div(left, lines.island_nodes) > lines.most_islands:
            continue
        tracking.work[0] += FILL_WORK
        lines.fills[depth], alive = held, lines.alive[depth + 1]
        for track in range(len(alive)):
            alive[track] = lines.alive[depth, track]
        fills, line = lines.fills[: depth + 1], prefix.line + held
        fewest_next = ceil_div(left, max(halls - depth - 1, 1))
        after = follow_hall(tracking, fills, line, fewest_next, lines.campus_s, False, alive)
        if after.state:
            depth += 1
            enter_prefix(lines, depth, line, islands, after, held, nodes)
    return UNDECIDED


@kernel
def _from_start(lines: Lines, tracking: Tracking, most_work: float) -> int:
    nodes = tracking.active_nodes
    enter_prefix(lines, 0, 0, 0, AfterHall(1, 0, False), nodes, nodes)
    return can_complete(lines, 0, tracking, most_work)


def has_line(lines: Lines, tracking: Tracking, most_work: float) -> int:
    has_no_start = tracking.junctions.size and not tracking.junctions.any(axis=1).all()
    if has_no_start or not tracking.tracks["filled"].all():
        return NO
    return _from_start(lines, tracking, most_work)
