"""Tries a set of options on the start of their job's line.

Most fail for one kind of group alone. Its load and the time that follows are each remembered, so
that such an option is ruled out by two look-ups.
"""

import math

import numpy as np

from fabopt.jit import borrowing, inlined, kernel
from fabopt.performance.traffic.closed_form import (
    exit_s_per_byte,
    flows_of,
    slow_down,
    start_traffic,
)
from fabopt.performance.traffic.flows import GROUP_KINDS, TRAFFIC, Traffic
from fabopt.search.bounds.job_options import Options, OptionSet, option_time_s
from fabopt.search.bounds.line_start import (
    MAX_LEVELS,
    NetworkView,
    Trial,
    begin_trial,
    is_left,
    least_unit_nodes,
    level_digest,
    sure_load,
    sure_time_s,
)
from fabopt.search.memo import find, mixed, mixed_float, recalled_s, store
from fabopt.search.shelves import LONGEST_SHELF, UNKNOWN, make_room, shelf_start
from fabopt.structs import Floats, Ints, Table

TRIAL_WORK, SCREEN_WORK, VIEW_WORK = 1.2, 0.12, 0.15
MOST_SCREENED = LONGEST_SHELF // GROUP_KINDS
FINE_BITS = 2**50 - 1
"""Without these a float keeps three binary digits."""
MEMO_REACH = 1.01
SLIGHT = 1 / 16
"""Of a NIC's time for a byte. A fabric that takes less hardly slows any group."""


@borrowing
def _options_below(
    options: Options, option_set: OptionSet, view: NetworkView, trial: Trial, below_s: float
) -> int:
    """Counts those whose ideal time is below `below_s`, and finds the shelves of their flows."""
    low, high = option_set.first, option_set.end
    while low < high:
        middle = (low + high) // 2
        is_below = options.outlines[middle].ideal_s < below_s
        low, high = (middle + 1, high) if is_below else (low, middle)
    count, shelves = low - option_set.first, trial.memos.flows
    make_room(shelves, view.levels)
    for level in trial.levels[: view.levels]:
        if is_left(level, trial.start.nodes):
            digest = level_digest(option_set.digest, level)
            level.shelf = shelf_start(shelves, digest, GROUP_KINDS * min(count, MOST_SCREENED))
    return count


@borrowing
def _time_lone_kind_s(
    options: Options,
    row: int,
    view: NetworkView,
    trial: Trial,
    kind: int,
    s_per_byte: float,
    latency_s: float,
) -> float:
    placed = options.groups[GROUP_KINDS * row : GROUP_KINDS * (row + 1)]
    start_traffic(placed, view.leaf_latency_s, trial.traffic)
    slow_down(trial.traffic[kind], s_per_byte, latency_s)
    return option_time_s(options, trial.start.task, row, trial.traffic, math.inf)


@inlined
def _lone_kind_s(
    options: Options, row: int, view: NetworkView, trial: Trial, kind: int, s_per_byte: float
) -> float:
    """An option's time if only this kind of group leaves a unit. The rate is rounded down."""
    outline, start, memo = options.outlines[row], trial.start, trial.memos.lone_kinds
    bits = int(np.float64(s_per_byte).view(np.int64)) & ~FINE_BITS
    bits *= s_per_byte > SLIGHT * options.works[start.task].nic_s_per_byte
    latency_s = view.latency_s
    if kind == outline.outermost and outline.nodes > start.most_hall_nodes:
        latency_s += start.campus_latency_s
    digest = mixed_float(mixed(outline.family, bits + kind), latency_s)
    digest = mixed_float(digest, view.leaf_latency_s)
    slot = find(memo, digest)
    if slot >= 0:
        return float(memo.entries[slot].first)
    rounded = np.int64(bits).view(np.float64)
    time_s = _time_lone_kind_s(options, row, view, trial, kind, rounded, latency_s)
    store(memo, digest, time_s, 0.0)
    return time_s


@inlined
def _is_screened_out(
    options: Options, row: int, place: int, view: NetworkView, trial: Trial, below_s: float
) -> bool:
    """Of the option at this place in its set."""
    nodes, flows = options.outlines[row].nodes, trial.memos.flows.numbers
    for index in range(view.levels - 1 if place < MOST_SCREENED else -1, -1, -1):
        level, run = trial.levels[index], trial.runs[index]
        for kind in range(GROUP_KINDS if is_left(level, nodes) else 0):
            groups = options.groups[GROUP_KINDS * row + kind]
            own = level.shelf + GROUP_KINDS * place + kind
            if flows[own] == UNKNOWN:
                flows[own] = 0.0
                if groups.domain_ranks < groups.ranks:
                    load = sure_load(groups, level, trial)[0]
                    flows[own] = flows_of(groups, load)
            if flows[own] > 0:
                s_per_byte = exit_s_per_byte(groups, run, flows[own])
                if _lone_kind_s(options, row, view, trial, kind, s_per_byte) >= below_s:
                    return True
    return False


@inlined
def _view_digest(option_set: OptionSet, view: NetworkView, trial: Trial) -> int:
    """Of all that `sure_time_s` reads."""
    start = trial.start
    digest = mixed_float(mixed(option_set.digest, start.rooms_digest), start.campus_latency_s)
    digest = mixed_float(mixed_float(digest, view.leaf_latency_s), view.latency_s)
    digest = mixed(digest, view.rails_meet + 2 * min(least_unit_nodes(view, trial), start.nodes))
    for index in range(view.levels):
        level, run = trial.levels[index], trial.runs[index]
        aligned = trial.levels[MAX_LEVELS + index]
        if is_left(level, start.nodes) or is_left(aligned, start.nodes):
            digest = level_digest(level_digest(digest, level), aligned)
            digest = mixed_float(digest, run.exit_s_per_byte)
            digest = mixed_float(digest, run.gpu_s_per_byte)
            digest = mixed_float(mixed(digest, run.gpu_ports), run.hashed_s_per_byte)
    return digest


@borrowing
def _least_time_s(
    options: Options,
    option_set: OptionSet,
    view: NetworkView,
    trial: Trial,
    cutoff_s: float,
    enough_s: float,
) -> float:
    """Or else the first that is below `enough_s`."""
    traffic, tally = trial.traffic, trial.tally
    # What was best for the last view is tried first, and cuts the others short.
    best_s = min(sure_time_s(options, tally.best_row, view, trial, cutoff_s, traffic), cutoff_s)
    tally.work += TRIAL_WORK
    if best_s < enough_s:
        return best_s
    for place in range(_options_below(options, option_set, view, trial, best_s)):
        row = option_set.first + place
        if options.outlines[row].ideal_s >= best_s or best_s < enough_s:
            break
        tally.work += SCREEN_WORK
        if not _is_screened_out(options, row, place, view, trial, best_s):
            time_s = sure_time_s(options, row, view, trial, best_s, traffic)
            tally.work += TRIAL_WORK
            if time_s < best_s:
                best_s, tally.best_row = time_s, row
    return best_s


@inlined
def _keep_one_level(index: int, trial: Trial) -> None:
    """Nothing is left sure of the others, and its own rate is rounded down."""
    for other in range(len(trial.levels)):
        level = trial.levels[other]
        if other % MAX_LEVELS != index:
            level.nodes, level.whole, level.fewest_nodes = trial.levels[index].nodes, 0, 0
    bits = np.float64(trial.runs[index].exit_s_per_byte).view(np.int64) & ~(FINE_BITS >> 1)
    trial.runs[index].exit_s_per_byte = np.int64(bits).view(np.float64)


@inlined
def _recalled_time_s(
    options: Options,
    option_set: OptionSet,
    view: NetworkView,
    trial: Trial,
    cutoff_s: float,
    any_will_do: bool,
) -> float:
    """An entry with no reach has the time of some option, which need not be the least."""
    known, digest = trial.memos.option_sets, _view_digest(option_set, view, trial)
    slot, enough_s = find(known, digest), cutoff_s if any_will_do else 0.0
    if slot >= 0 and known.entries[slot].second:
        time_s = recalled_s(known, digest, cutoff_s)
        if time_s >= 0:
            return time_s
    elif slot >= 0 and known.entries[slot].first < enough_s:
        return float(known.entries[slot].first)
    # The next view that is alike may have a little longer.
    reach_s = max(min(cutoff_s * MEMO_REACH, option_set.reach_s), cutoff_s)
    time_s = _least_time_s(options, option_set, view, trial, reach_s, enough_s)
    store(known, digest, time_s, 0.0 if time_s < enough_s else reach_s)
    return time_s


@kernel
def least_times_s(
    options: Options,
    option_set: OptionSet,
    views: Table[NetworkView],
    rows: Ints,
    trial: Trial,
    is_rough: bool,
    any_will_do: bool,
    times_s: Floats,
) -> float:
    """Lowers the time of each of some views to one that a set of options does not beat.

    A rough time is that of the worst level alone, which many views share. If any will do, a
    lowered time is no bound, and only says that some option is faster. Returns its work.
    """
    tally = trial.tally
    tally.work, tally.best_row = VIEW_WORK * len(rows), option_set.first
    for index in range(len(rows)):
        view, cutoff_s, worst_s = views[rows[index]], times_s[index], option_set.ideal_s
        for level in range(max(view.levels - 1, 0) if is_rough else 0, -1, -1):
            if worst_s >= cutoff_s:
                break
            begin_trial(view, trial)
            if is_rough:
                _keep_one_level(level, trial)
            time_s = _recalled_time_s(options, option_set, view, trial, cutoff_s, any_will_do)
            worst_s = max(worst_s, time_s)
        times_s[index] = min(worst_s, cutoff_s)
    return float(tally.work)


@kernel
def find_survivors(
    options: Options, option_set: OptionSet, view: NetworkView, trial: Trial, below_s: float
) -> tuple[Ints, Table[Traffic], float]:
    """The options of a set that take less than `below_s`, their traffic, and the work."""
    begin_trial(view, trial)
    trial.tally.work = 0.0
    rows = np.empty(_options_below(options, option_set, view, trial, below_s), np.int64)
    traffic: Table[Traffic] = np.empty(len(rows) * GROUP_KINDS, TRAFFIC)  # type: ignore[assignment]
    count, work = 0, SCREEN_WORK * len(rows)
    for place in range(len(rows)):
        row, own = option_set.first + place, traffic[count * GROUP_KINDS :][:GROUP_KINDS]
        if not _is_screened_out(options, row, place, view, trial, below_s):
            rows[count], work = row, work + TRIAL_WORK
            count += sure_time_s(options, row, view, trial, below_s, own) < below_s
    return rows[:count], traffic[: count * GROUP_KINDS], work + trial.tally.work
