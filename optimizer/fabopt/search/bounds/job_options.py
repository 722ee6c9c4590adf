"""Every layout and pattern on which a job could reach a score, as tables for kernels."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple, cast

import numpy as np

from fabopt.jit import borrowing, kernel
from fabopt.performance.failures import layout_has_peer
from fabopt.performance.kernel_records import LayoutRow, Work
from fabopt.performance.layout_list import Placement
from fabopt.performance.traffic.closed_form import outermost_kind
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.performance.traffic.parallel_groups import Groups
from fabopt.performance.training.step import step_time_s
from fabopt.search.memo import Memo, mixed, mixed_float, recalled_s, store
from fabopt.search.servers import JobScorer
from fabopt.search.sizing import Occupancy, Sizing
from fabopt.solution.goal import unused_hosts
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Struct, Table, joined, new_table

FIRST_STEP, LONGEST_STEP = 0.02, 0.25
"""Of a job's ideal time. Far over that a step takes seconds, and cannot be stopped."""
LOOK_AHEAD = 1.2
SET_WORK, ROW_WORK = 300, 3


class OptionSet(NamedTuple):
    """The options of one job that have the same goodput, in order of their ideal time."""

    task: int
    occupancy: Occupancy
    first: int
    end: int
    ideal_s: float
    """Of the first."""
    ceiling: float
    """Their goodput on a network that never fails."""
    reach_s: float
    """All with a lower ideal time are listed."""
    digest: int
    """The same for such options of the same job, whatever the spares and the cutoff."""


class Outline(Struct):
    """The little that is read of every option, most of which it rules out."""

    ideal_s: float
    nodes: int
    family: int
    """A hash of its job, its layouts and their ranks in a domain. Any listing gives the same."""
    outermost: int
    """The kind of group that is cut wherever the line is."""


class Options(NamedTuple):
    """An option is a family of layouts under one pattern."""

    works: Table[Work]
    """By job."""
    rows: Table[Placement]
    outlines: Table[Outline]
    """By row."""
    groups: Table[Groups]
    layouts: Table[LayoutRow]
    layout_bounds_s: Floats
    times: Memo


class _Found(NamedTuple):
    scorer: int
    occupancy: Occupancy
    rows: Table[Placement]


class OptionList:
    """The options of a sizing's jobs, listed only as far as the bounds have needed them."""

    def __init__(self, sizing: Sizing) -> None:
        self._sizing = sizing
        self.reach_s = [0.0] * len(sizing.tasks)
        """By job. An option that is not listed takes longer for each useful step."""
        self._found: list[list[_Found]] = [[] for _ in sizing.tasks]
        self._counts = [0] * len(sizing.tasks)
        self._tables: tuple[Options, list[list[OptionSet]]] | None = None

    @property
    def options(self) -> Options:
        return self._listed()[0]

    def sets_of(self, task: int) -> list[OptionSet]:
        """The most promising first."""
        return self._listed()[1][task]

    def widen(self, task: int, wanted_s: float, most_options: float, stop: StoppingRule) -> bool:
        """One step toward a time, unless that is reached or the job has so many options."""
        sizing, reach_s = self._sizing, self.reach_s[task]
        if reach_s >= wanted_s or self._counts[task] > most_options:
            return False
        ideal_s = sizing.ideal_runs[task].useful_step_s
        excess_s = min(2 * (reach_s - ideal_s), reach_s - ideal_s + LONGEST_STEP * ideal_s)
        excess_s = max(min(excess_s, LOOK_AHEAD * (wanted_s - ideal_s)), FIRST_STEP * ideal_s)
        reach_s = ideal_s + excess_s
        jobs = [(i, job) for i, job in enumerate(sizing.servers.job_scorers) if job.task == task]
        found = [_Found(i, *its) for i, job in jobs for its in _sets_of(sizing, job, reach_s, stop)]
        count = sum(len(its.rows) for its in found)
        stop.count(SET_WORK * len(found) + ROW_WORK * count)
        self.reach_s[task], self._found[task], self._counts[task] = reach_s, found, count
        self._tables = None
        return True

    def _listed(self) -> tuple[Options, list[list[OptionSet]]]:
        if self._tables is None:
            sizing, first = self._sizing, 0
            sets: list[list[OptionSet]] = [[] for _ in sizing.tasks]
            for task, found in enumerate(self._found):
                for one in found:
                    sets[task].append(self._set_of(task, one, first))
                    first += len(one.rows)
                sets[task].sort(key=lambda its: its.ideal_s / its.ceiling)
            self._tables = _tables_of(sizing, [*chain.from_iterable(self._found)]), sets
        return self._tables

    def _set_of(self, task: int, found: _Found, first: int) -> OptionSet:
        sizing, occupancy = self._sizing, found.occupancy
        ceiling = sizing.goodput(task, occupancy, None) if sizing.counts_failures(task) else 1.0
        return OptionSet(
            task=task,
            occupancy=occupancy,
            first=first,
            end=first + len(found.rows),
            ideal_s=float(found.rows["ideal_s"][0]),
            ceiling=ceiling,
            reach_s=self.reach_s[task] * ceiling,
            digest=hash((task, sizing.max_gpus[task], sizing.allotments[task], occupancy)),
        )


def _tables_of(sizing: Sizing, sets: Sequence[_Found]) -> Options:
    """Each scorer has tables of its own, from which these take the rows in use."""
    rows, groups, layouts = (
        [new_table(Placement, 0)],
        [new_table(Groups, 0)],
        [new_table(LayoutRow, 0)],
    )
    bounds_s, families = [np.empty(0)], [np.empty(0, np.int64)]
    jobs, first_row, first_layout = sizing.servers.job_scorers, 0, 0
    for scorer, found in groupby(sets, lambda its: its.scorer):
        own, known = joined(*(its.rows for its in found)), jobs[scorer].scorer.candidates
        families.append(own["first_layout"] * len(jobs) + scorer)
        groups.append(
            known.groups.take(np.add.outer(own["first_group"], range(GROUP_KINDS)).ravel())
        )
        own["first_group"] = GROUP_KINDS * (first_row + np.arange(len(own)))
        starts, one, family = np.unique(own["first_layout"], True, True)
        counts = own["end_layout"][one] - starts
        ends = np.cumsum(counts)
        kept = np.arange(ends[-1]) + np.repeat(starts - (ends - counts), counts)
        layouts.append(known.layouts.take(kept))
        bounds_s.append(known.layout_bounds_s[kept])
        own["first_layout"] = first_layout + (ends - counts)[family]
        own["end_layout"] = first_layout + ends[family]
        rows.append(own)
        first_row, first_layout = first_row + len(own), first_layout + len(kept)
    works, table = new_table(Work, len(sizing.tasks)), joined(*rows)
    for job in jobs:
        works[job.task] = job.scorer.workload.work
    options = Options(
        works,
        table,
        new_table(Outline, len(table)),
        joined(*groups),
        joined(*layouts),
        np.concatenate(bounds_s),
        sizing.servers.time_memos.families,
    )
    _outline(options, np.concatenate(families))
    return options


@kernel
def _outline(options: Options, families: Ints) -> None:
    for row in range(len(families)):
        option, outline = options.rows[row], options.outlines[row]
        placed = options.groups[option.first_group : option.first_group + GROUP_KINDS]
        outline.ideal_s, outline.nodes, outline.family = option.ideal_s, option.nodes, families[row]
        outline.outermost = outermost_kind(placed)
        for groups in placed:
            outline.family = mixed(outline.family, groups.domain_ranks)


def _sets_of(
    sizing: Sizing, job: JobScorer, cutoff_s: float, stop: StoppingRule
) -> Iterator[tuple[Occupancy, Table[Placement]]]:
    """Those that take at most the cutoff for each useful step, on an ideal network."""
    task, nodes, gpus = job.task, sizing.allotments[job.task], sizing.max_gpus[job.task]
    node = sizing.servers.node
    if not sizing.counts_failures(task):
        if len(rows := job.scorer.placements_within(nodes, gpus, cutoff_s, stop.check_time)):
            yield Occupancy(nodes, False), rows
        return
    while nodes and (ideal := job.ideal.fastest(nodes, cutoff_s)):
        stop.check_time()
        limit_s = cutoff_s * sizing.goodput_ceiling(task, ideal.nodes, job.may_have_peer)
        if ideal.step_time_s <= limit_s:
            rows = job.scorer.placements_within(nodes, gpus, limit_s, stop.check_time)
            rows = rows.take(np.flatnonzero(rows["nodes"] >= ideal.nodes))
            if job.may_have_peer:
                # Without a peer, the job's other scorer has the same options.
                firsts, family = np.unique(rows["first_layout"], return_inverse=True)
                layouts = job.scorer.candidates.layouts.take(firsts)
                has_peer = np.array([layout_has_peer(one, node.gpus) for one in layouts], bool)
                rows = rows.take(np.flatnonzero(has_peer[family]))
            used = rows["nodes"]
            unused = np.full(
                len(used), unused_hosts(node, cast(int, used), cast(int, rows["gpus"]))
            )
            for pair in np.unique(np.column_stack([used, unused]), axis=0).tolist():
                occupancy = Occupancy(pair[0], job.may_have_peer, pair[1])
                is_its = (used == pair[0]) & (unused == pair[1])
                is_its &= rows["ideal_s"] <= cutoff_s * sizing.goodput(task, occupancy, None)
                if is_its.any():
                    yield occupancy, rows.take(np.flatnonzero(is_its))
        nodes = ideal.nodes - 1


@borrowing
def option_time_s(
    options: Options, task: int, row: int, traffic: Table[Traffic], below_s: float
) -> float:
    """The time of an option's fastest layout under some traffic, if below `below_s`; else inf."""
    option, digest = options.rows[row], options.outlines[row].family
    for flow in traffic:
        digest = mixed_float(mixed_float(digest, flow.fabric_s_per_byte), flow.path_latency_s)
    best_s = recalled_s(options.times, digest, below_s)
    if best_s < 0:
        best_s = below_s
        for layout in range(option.first_layout, option.end_layout):
            if options.layout_bounds_s[layout] >= best_s:
                break
            best_s = min(best_s, step_time_s(options.works[task], options.layouts[layout], traffic))
        store(options.times, digest, best_s, below_s)
    return best_s if best_s < below_s else math.inf
