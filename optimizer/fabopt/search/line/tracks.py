"""Which of a job's options stay fast enough as halls are added to the line."""

import math
from typing import NamedTuple

from fabopt.jit import borrowing, inlined
from fabopt.performance.traffic.closed_form import Run, add_run
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.search.bounds.job_options import Options, option_time_s
from fabopt.search.bounds.line_start import NetworkView
from fabopt.search.line.job_runs import Part, add_whole_units, job_runs
from fabopt.search.memo import Memo, find, mixed, mixed_float, store
from fabopt.structs import Floats, Ints, Struct, Table

BUCKETS = 16
"""A track's options are followed in so many groups. A bit says that some option of one is alive."""
GRADES = 16
"""Its slack is cut into so many parts. A further bit says that some option needs no more."""
ALL_ALIVE = 2 ** (BUCKETS + GRADES) - 1
ALL_BUCKETS = 2**BUCKETS - 1
ALL_GRADES = ALL_ALIVE - ALL_BUCKETS
TEST_WORK, RUN_WORK = 0.3, 0.3


class Track(Struct):
    """One job, at one place on the cluster's line."""

    task: int
    scenario: int
    start: int
    nodes: int
    floor_s: float
    """For each useful step: what the job is sure to take, and the most that it may."""
    allowance_s: float
    first: int
    """With the next, its range of the survivors."""
    end: int
    filled: int
    """The buckets that have any, and all grades; or 0."""
    is_graded: bool
    """Whether each hall is asked how much of the slack it takes, or only the whole line."""


class Survivors(NamedTuple):
    """The options that pass on the start of their job's line."""

    rows: Ints
    goodputs: Floats
    traffic: Table[Traffic]
    """What each is sure to have."""


class AfterHall(NamedTuple):
    """What bears on later halls."""

    state: int
    """A hash of the options that are alive and the sizes of waiting pieces; 0 if a job has none."""
    waiting: int
    """A hash of where those pieces lie in their halls."""
    is_plain: bool
    """Whether no piece waits, and no job starts with the next hall."""


class Tracking(NamedTuple):
    """All that following some tracks on one fabric takes."""

    tracks: Table[Track]
    options: Options
    survivors: Survivors
    network: NetworkView
    active_nodes: int
    shares_slack: bool
    """Whether what one job of a scenario takes of its allowance is lost to the others."""
    junctions: Ints
    """By track, and by the nodes that it has in the hall where earlier jobs end: `junction_bit` of
    each number of theirs with which it may be fast enough. With no columns, nothing is known."""
    verdicts: Memo
    runs: Table[Run]
    parts: Table[Part]
    traffic: Table[Traffic]
    culprit: Ints
    """Its one number: the run that last made an option too slow, which is tried first."""
    work: Floats
    """Its one number counts the work of all searches that follow these tracks."""


@borrowing
def _useful_s(tracking: Tracking, track: Track, survivor: int, runs: int, below_s: float) -> float:
    """An option's time for each useful step with so many runs, if below `below_s`; else inf."""
    survivors, options, traffic = tracking.survivors, tracking.options, tracking.traffic
    row, goodput = survivors.rows[survivor], survivors.goodputs[survivor]
    first_group = options.rows[row].first_group
    placed = options.groups[first_group : first_group + GROUP_KINDS]
    for kind in range(GROUP_KINDS):
        traffic[kind] = survivors.traffic[survivor * GROUP_KINDS + kind]
    index, time_s = tracking.culprit[0], -1.0
    for _ in range(runs):
        index = index if index < runs else 0
        tracking.work[0] += RUN_WORK
        if add_run(placed, tracking.runs[index], traffic):
            tracking.work[0] += TEST_WORK
            time_s = option_time_s(options, track.task, row, traffic, below_s * goodput)
            if time_s == math.inf:
                tracking.culprit[0] = index
                return math.inf
        index += 1
    if time_s < 0:
        tracking.work[0] += TEST_WORK
        time_s = option_time_s(options, track.task, row, traffic, below_s * goodput)
    return float(time_s / goodput)


def filled_buckets(survivors: int) -> int:
    edges = [survivors * bucket // BUCKETS for bucket in range(BUCKETS + 1)]
    filled = sum((edges[bucket] < edges[bucket + 1]) << bucket for bucket in range(BUCKETS))
    return filled and filled | ALL_GRADES


@inlined
def _grades_of(track: Track, time_s: float) -> int:
    used = (time_s - track.floor_s) / (track.allowance_s - track.floor_s) if track.is_graded else 0
    return int(ALL_GRADES & ALL_GRADES << int(min(max(used * GRADES, 0), GRADES - 1)))


@inlined
def _parts_used(alive: int) -> int:
    used = 0
    while used < GRADES and not alive >> (BUCKETS + used) & 1:
        used += 1
    return used


@inlined
def _bucket_start(track: Track, bucket: int) -> int:
    return track.first + (track.end - track.first) * bucket // BUCKETS


@inlined
def still_alive(tracking: Tracking, index: int, alive: int, runs: int) -> int:
    """The buckets and grades in which some option bears the first so many of `tracking.runs`."""
    track, digest, verdicts = tracking.tracks[index], mixed(index, runs), tracking.verdicts
    for run in tracking.runs[:runs]:
        digest = mixed(digest, run.first_node + (run.unit_nodes << 22) + (run.units << 44))
        digest = mixed_float(mixed_float(digest, run.exit_s_per_byte), run.latency_s)
        digest = mixed(digest, run.rails)
    tried, passed, slot = 0, 0, find(verdicts, digest)
    if slot >= 0:
        tried, passed = int(verdicts.entries[slot].first), int(verdicts.entries[slot].second)
    for bucket in range(BUCKETS):
        if (alive & ~tried) >> bucket & 1:
            for survivor in range(_bucket_start(track, bucket), _bucket_start(track, bucket + 1)):
                time_s = _useful_s(tracking, track, survivor, runs, track.allowance_s)
                if time_s < math.inf:
                    passed |= 1 << bucket | _grades_of(track, time_s)
                    if passed & ALL_GRADES == ALL_GRADES:
                        break
    store(verdicts, digest, tried | alive, passed)
    return alive & passed if alive & passed & ALL_BUCKETS else 0


@inlined
def island_nodes_of(view: NetworkView) -> int:
    return int(view.nodes[view.levels - 1]) if view.levels else 1


@inlined
def junction_bit(view: NetworkView, before: int) -> int:
    """For a job that starts after so many nodes of its hall. Only its place in an island counts."""
    # Places that share a bit only keep more lines.
    return 1 << (before % island_nodes_of(view) % 63)


@borrowing
def follow_hall(
    tracking: Tracking,
    fills: Ints,
    line: int,
    fewest_next: int,
    campus_s: float,
    is_exact: bool,
    alive: Ints,
) -> AfterHall:
    """Takes the last of `fills` into `alive`. The line now has `line` nodes.

    The next hall has at least `fewest_next`. Unless exact, a piece in mid-hall is one unit.
    """
    state, places, is_plain, view, last = 1, 0, True, tracking.network, len(fills) - 1
    for index in range(len(tracking.tracks)):
        track = tracking.tracks[index]
        end = track.start + track.nodes
        is_plain &= track.start != line
        before, loose = track.start - line + fills[last], min(line, end) - track.start
        is_known = before > 0 and 0 <= loose < tracking.junctions.shape[1]
        if is_known and not tracking.junctions[index, loose] & junction_bit(view, before):
            return AfterHall(0, 0, False)
        if track.start >= line or end <= line - fills[last]:
            continue
        runs, waiting = job_runs(
            view,
            track.start,
            track.nodes,
            fills,
            tracking.active_nodes,
            last,
            campus_s,
            is_exact,
            tracking.parts,
            tracking.runs,
        )
        waits = waiting.high - waiting.low
        if line < end and not waits:
            # The next hall's first groups rule out most ends of this one, at a small cost.
            sure_nodes = min(fewest_next, end - line)
            runs = add_whole_units(view, line - track.start, sure_nodes, 2, tracking.runs, runs)
        alive[index] &= track.filled
        if runs and alive[index]:
            alive[index] = still_alive(tracking, index, alive[index], runs)
        if alive[index] == 0:
            return AfterHall(0, 0, False)
        if line < end:
            state = mixed(state + index, alive[index] + (waits << (BUCKETS + GRADES)))
            is_plain &= waits == 0
            places = mixed(places, waiting.low) if waits else places
    used, scenario = 0, -1
    for index in range(len(tracking.tracks)):
        track = tracking.tracks[index]
        if track.is_graded:
            used = _parts_used(alive[index]) + (used if track.scenario == scenario else 0)
            state, scenario = mixed(state, used), track.scenario
            if used > GRADES:
                return AfterHall(0, 0, False)
    return AfterHall(state, places, is_plain)


@borrowing
def line_passes(tracking: Tracking, fills: Ints, campus_s: float, alive: Ints) -> bool:
    """Whether each job has an option that bears the whole line, and together they fit the limit."""
    used, scenario = 0.0, -1
    for index in range(len(tracking.tracks)):
        track = tracking.tracks[index]
        runs, _ = job_runs(
            tracking.network,
            track.start,
            track.nodes,
            fills,
            tracking.active_nodes,
            0,
            campus_s,
            True,
            tracking.parts,
            tracking.runs,
        )
        best_s, is_shared = math.inf, tracking.shares_slack and track.nodes < tracking.active_nodes
        for bucket in range(BUCKETS):
            for survivor in range(_bucket_start(track, bucket), _bucket_start(track, bucket + 1)):
                if alive[index] >> bucket & 1 and (is_shared or best_s == math.inf):
                    below_s = min(best_s, track.allowance_s)
                    best_s = min(best_s, _useful_s(tracking, track, survivor, runs, below_s))
        used, scenario = used if track.scenario == scenario else 0.0, track.scenario
        if is_shared:
            used += max(best_s - track.floor_s, 0.0) / (track.allowance_s - track.floor_s)
        if best_s == math.inf or used > 1:
            return False
    return True
