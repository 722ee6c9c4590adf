"""Lower bounds on step time from the start of a job's line, however the halls are filled.

A line starts in the hall where the job has most nodes, and there with its whole groups. Little
is sure of those if an earlier job ends in that hall, but then the next piece starts a hall.
Of the rest of the line, they know only which kinds of group must span halls.
"""

import math
from typing import Annotated, NamedTuple

from fabopt.fabric.records import MAX_TIERS
from fabopt.jit import borrowing, inlined
from fabopt.performance.traffic.closed_form import (
    Run,
    delay_outermost,
    s_per_byte_out_of,
    slow_down,
    start_traffic,
)
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.performance.traffic.parallel_groups import Groups, cut_units
from fabopt.search.bounds.job_options import Options, option_time_s
from fabopt.search.memo import find, mixed, store
from fabopt.search.time_memos import TimeMemos
from fabopt.structs import Floats, Ints, Struct, Table, new_record, new_table

MAX_LEVELS = MAX_TIERS - 1
KNOWN_GROUPS = 64
"""Later groups seldom add a load that these do not have."""
CUT_WORK = 0.06


class NetworkView(Struct):
    """What a topology, finished or not, has settled about its levels: blocks, pods and islands."""

    levels: int
    unknown_levels: int
    """Above those."""
    nodes: Annotated[Ints, MAX_LEVELS]
    """Of a full group."""
    fewest_island_nodes: int
    """Unless 0, the last level stands for an unknown one, with a size from this to its `nodes`."""
    exit_s_per_byte: Annotated[Floats, MAX_LEVELS]
    gpu_s_per_byte: Annotated[Floats, MAX_LEVELS]
    rails: Annotated[Ints, MAX_LEVELS]
    """Those that a group keeps apart. Only whole lines are charged for changes of rail."""
    hashed_s_per_byte: float
    gpu_ports: int
    leaf_latency_s: float
    latency_s: float
    rails_meet: bool
    has_spare_ports: bool
    """If so, a block's active nodes are not known."""


class LineStart(Struct):
    """What is sure about one job's nodes."""

    task: int
    nodes: int
    sure_nodes: int
    """It has so many consecutive ones in some hall."""
    starts_hall: bool
    """Whether those are the first of their hall."""
    aligned_nodes: int
    """If not, it has so many that are: at the start of its line, or after a lead in this range."""
    least_lead: int
    most_lead: int
    most_hall_nodes: int
    rooms_digest: int
    """A hash of that, and of the trial's rooms."""
    campus_latency_s: float
    """The least that a path between halls adds."""


class Level(Struct):
    """What is sure of the units of one level with which a job's line starts."""

    nodes: int
    whole: int
    """So many are full."""
    fewest_nodes: int
    """Or else the first has from so many up to `nodes`. With 0, nothing is sure."""
    least_lead: int
    """As in `LineStart`. With no `most_lead` they come first."""
    most_lead: int
    shelf: int
    """Where the flows of the options that are being tried start."""


class Tally(Struct):
    work: float
    best_row: int
    """The option that was the fastest most recently."""


class Trial(NamedTuple):
    """A job whose options are tried, and the room to do that in."""

    start: LineStart
    rooms: Ints
    """The most that the job can have in each hall, in falling order."""
    memos: TimeMemos
    levels: Table[Level]
    """Two for each level: of the job's first piece, and `MAX_LEVELS` on, of its aligned one."""
    runs: Table[Run]
    """By level, its rates."""
    traffic: Table[Traffic]
    tally: Tally


def new_trial(start: LineStart, rooms: Ints, memos: TimeMemos) -> Trial:
    start.rooms_digest = hash((int(start.most_hall_nodes), *rooms.tolist()))
    levels, runs = new_table(Level, 2 * MAX_LEVELS), new_table(Run, MAX_LEVELS)
    return Trial(
        start, rooms, memos, levels, runs, new_table(Traffic, GROUP_KINDS), new_record(Tally)
    )


@inlined
def begin_trial(view: NetworkView, trial: Trial) -> None:
    """Fills in its levels and their rates."""
    start = trial.start
    for index in range(view.levels):
        run, aligned = trial.runs[index], trial.levels[MAX_LEVELS + index]
        run.hashed_s_per_byte, run.gpu_ports = view.hashed_s_per_byte, view.gpu_ports
        run.exit_s_per_byte = view.exit_s_per_byte[index]
        run.gpu_s_per_byte = view.gpu_s_per_byte[index]
        aligned.least_lead, aligned.most_lead = start.least_lead, start.most_lead
    for first in range(0, 2 * MAX_LEVELS, MAX_LEVELS):
        nodes = start.aligned_nodes if first else start.sure_nodes
        nodes, is_aligned = 0 if view.has_spare_ports else nodes, first > 0 or start.starts_hall
        for _ in range(0 if is_aligned else view.unknown_levels):
            nodes = (nodes + 1) // 2
        for index in range(view.levels - 1, -1, -1):
            level, size = trial.levels[first + index], view.nodes[index]
            level.nodes, level.whole = min(size, start.most_hall_nodes), 0
            if view.fewest_island_nodes and index == view.levels - 1:
                level.fewest_nodes = min(view.fewest_island_nodes, nodes)
                continue
            whole = nodes // size if is_aligned else (nodes + 1) // size - 1
            if not is_aligned:
                nodes = whole * size if whole > 0 else min(size, (nodes + 1) // 2)
            if whole > 0:
                is_aligned, level.whole = True, min(whole, KNOWN_GROUPS)
            level.fewest_nodes = 0 if level.whole else nodes


@inlined
def is_left(level: Level, nodes: int) -> bool:
    """Whether a job on so many nodes is sure to leave a unit of the level."""
    return bool(level.nodes < nodes and (level.whole or 0 < level.fewest_nodes <= level.nodes))


@inlined
def least_unit_nodes(view: NetworkView, trial: Trial) -> int:
    """A job on more takes the path between blocks."""
    return int(trial.levels[0].nodes if view.levels else trial.start.nodes)


@inlined
def level_digest(digest: int, level: Level) -> int:
    digest += level.least_lead + (level.most_lead << 28)
    return mixed(digest, level.nodes + (level.fewest_nodes << 28) + (level.whole << 56))


@inlined
def _groups_digest(groups: Groups) -> int:
    digest = mixed(groups.flow + (groups.stride << 2), groups.ranks + (groups.pp << 32))
    digest = mixed(digest, groups.stage_gpus + (groups.inner_gpus << 32))
    return mixed(digest, groups.stages + (groups.domain_gpus << 24))


@borrowing
def _spans_halls(groups: Groups, nodes: int, trial: Trial) -> bool:
    """Whether some group does, even if each hall ends at the last place that cuts none."""
    loads, digest = trial.memos.loads, mixed(_groups_digest(groups), trial.start.rooms_digest)
    slot = find(loads, digest)
    if slot >= 0:
        return bool(loads.entries[slot].first)
    line = 0
    for room in trial.rooms:
        end = line + room
        while line < end < nodes and cut_units(groups, 0, end * groups.domain_gpus, 1, 0, 0)[0]:
            end -= 1
        trial.tally.work += CUT_WORK * (line + room - end)
        if end == line:
            break
        line = end
    store(loads, digest, line < nodes, 0)
    return line < nodes


@inlined
def _least_cut(
    groups: Groups, digest: int, level: Level, nodes: int, trial: Trial
) -> tuple[int, int]:
    """As `cut_units` for units of so many nodes, wherever they may start."""
    loads, gpus, units = trial.memos.loads, groups.domain_gpus, max(level.whole, 1)
    # Pieces fall, so a lead is no shorter than what it goes before.
    first_lead = max(level.least_lead, nodes)
    digest = mixed(mixed(digest, nodes + (units << 28)), first_lead + (level.most_lead << 28))
    has_leads = first_lead <= level.most_lead
    slot = find(loads, digest) if has_leads else -1
    if slot >= 0:
        return int(loads.entries[slot].first), groups.ranks
    load, fewest, lead = 2**62, groups.ranks, 0
    while load and lead <= level.most_lead:
        its, fewest = cut_units(groups, lead * gpus, nodes * gpus, units, load, groups.ranks)
        load, lead = min(load, its), max(lead + 1, first_lead)
        trial.tally.work += CUT_WORK * has_leads
    if has_leads:
        store(loads, digest, load, 0)
    return load, fewest if level.whole and not has_leads else groups.ranks


@borrowing
def sure_load(groups: Groups, level: Level, trial: Trial) -> tuple[int, int]:
    """As `cut_units`, of the units that are sure."""
    digest = _groups_digest(groups)
    loads, own = trial.memos.loads, level_digest(digest, level)
    slot = find(loads, own)
    if slot >= 0:
        return int(loads.entries[slot].first), int(loads.entries[slot].second)
    load, fewest = 2**62, groups.ranks
    for nodes in range(level.fewest_nodes or level.nodes, level.nodes + 1):
        its, fewest = _least_cut(groups, digest, level, nodes, trial)
        load = min(load, its)
        if load == 0:
            break
    store(loads, own, load, fewest)
    return load, fewest


@borrowing
def sure_time_s(
    options: Options,
    row: int,
    view: NetworkView,
    trial: Trial,
    below_s: float,
    traffic: Table[Traffic],
) -> float:
    """An option's time under the traffic that it is sure to have, which it leaves in `traffic`."""
    option, start = options.rows[row], trial.start
    if option.changes_rail and not view.rails_meet:
        return math.inf
    placed = options.groups[option.first_group : option.first_group + GROUP_KINDS]
    start_traffic(placed, view.leaf_latency_s, traffic)
    if option.nodes > start.most_hall_nodes:
        delay_outermost(placed, view.latency_s + start.campus_latency_s, traffic)
    elif option.nodes > least_unit_nodes(view, trial):
        delay_outermost(placed, view.latency_s, traffic)
    time_s = math.inf
    is_spread = option.nodes > start.most_hall_nodes
    # What lies beyond the first piece takes longer to work out, and most options fail before it.
    for first in range(0, 2 * MAX_LEVELS if start.aligned_nodes or is_spread else 1, MAX_LEVELS):
        for kind in range(GROUP_KINDS if first and is_spread else 0):
            groups = placed[kind]
            if groups.domain_ranks < groups.ranks and _spans_halls(groups, option.nodes, trial):
                slow_down(traffic[kind], 0.0, view.latency_s + start.campus_latency_s)
        for index in range(view.levels):
            level, run = trial.levels[first + index], trial.runs[index]
            for kind in range(GROUP_KINDS if is_left(level, option.nodes) else 0):
                groups = placed[kind]
                if groups.domain_ranks < groups.ranks:
                    load, fewest = sure_load(groups, level, trial)
                    if load:
                        s_per_byte = s_per_byte_out_of(groups, run, load, fewest)
                        slow_down(traffic[kind], s_per_byte, view.latency_s)
        time_s = option_time_s(options, start.task, row, traffic, below_s)
        if time_s == math.inf:
            break
    return time_s
