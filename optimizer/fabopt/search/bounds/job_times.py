"""Lower bounds on each job's time for a useful step, from the start of its line."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fabopt.search.bounds import site_bounds
from fabopt.search.bounds.job_options import OptionList, OptionSet
from fabopt.search.bounds.least_parts import Exposures, LeastParts
from fabopt.search.bounds.line_start import LineStart, NetworkView, Trial, new_trial
from fabopt.search.bounds.option_trials import least_times_s
from fabopt.search.job_placer import subset_sums
from fabopt.search.sizing import NetworkOverhead, Sizing
from fabopt.stopping import StoppingRule
from fabopt.structs import Flags, Floats, Ints, Table, new_record

CALL_WORK = 60
OPTIONS_A_CALL = 5_000_000
MOST_BOUNDING_OPTIONS = 20_000
MOST_STARTS, MOST_LEADS = 32, 1_000
"""Of a job that follows others: the places, and the lengths of its loose piece, that are tried."""


class Place(IntEnum):
    """Of a job on the cluster's line."""

    ANYWHERE = 0
    FIRST = 1
    LATER = 2


class Networks(NamedTuple):
    """Some fabrics as the bounds see them, with the least that each adds beside step time."""

    views: Table[NetworkView]
    usd: Floats
    watts: Floats
    exposures: Exposures
    is_rough: bool = False
    """Whether a quicker and looser bound will do."""
    any_will_do: bool = False
    """Whether a time counts only if it reaches its cutoff. The others are then given as 0."""

    def take(self, rows: Ints) -> "Networks":
        parts = self.views.take(rows), self.usd[rows], self.watts[rows], self.exposures.take(rows)
        return Networks(*parts, self.is_rough, self.any_will_do)

    @property
    def overhead(self) -> NetworkOverhead:
        """Objectives are plain arithmetic, so they take arrays as they take numbers."""
        return NetworkOverhead(cast(float, self.usd), cast(float, self.watts), None)


class JobTimes:
    """It serves every limit on the score."""

    def __init__(self, sizing: Sizing, may_be_core: Flags) -> None:
        self._sizing, self._may_be_core = sizing, may_be_core
        self.listed, self.parts = OptionList(sizing), LeastParts(sizing)
        self._campus_s: dict[tuple[int, ...], float] = {}

    def trial(self, task: int, place: Place) -> Trial:
        return self._trials[task][place]

    def least_campus_s(self, rooms: Ints) -> float:
        """What a path between halls with so much room adds, whichever holds the core."""
        if (key := tuple(rooms.tolist())) not in self._campus_s:
            context, cores = self._sizing.context, np.flatnonzero(self._may_be_core).tolist()
            each_s = (site_bounds.least_campus_latency_s(context, core, rooms) for core in cores)
            self._campus_s[key] = min(each_s)
        return self._campus_s[key]

    @cached_property
    def _trials(self) -> list[list[Trial]]:
        """By job and place."""
        sizing, context = self._sizing, self._sizing.context
        first_run, rooms = site_bounds.first_run_nodes(context), site_bounds.falling_rooms(context)
        campus_s, trials = self.least_campus_s(context.halls["max_nodes"]), []
        for task, nodes in enumerate(sizing.allotments):
            anywhere = new_record(
                LineStart,
                task=task,
                nodes=nodes,
                sure_nodes=site_bounds.longest_piece_nodes(context, nodes),
                most_hall_nodes=context.site.max_hall_nodes,
                campus_latency_s=campus_s,
            )
            first, later, later_rooms = anywhere.copy(), anywhere.copy(), rooms
            if nodes == context.active_nodes or not context.instance.fabric.islands:
                first.sure_nodes, first.starts_hall = min(first_run, nodes), True
                jobs = sizing.scenarios[sizing.tasks[task].scenario]
                starts = subset_sums([sizing.allotments[job] for job in jobs if job != task])
                if 1 < len(starts) <= MOST_STARTS:
                    _add_opening(anywhere, site_bounds.opening(context, nodes, starts))
                    _add_opening(later, site_bounds.opening(context, nodes, starts[1:]))
                    later_rooms = site_bounds.rooms_after(rooms, starts[1])
            by_place = (anywhere, rooms), (first, rooms), (later, later_rooms)
            trials.append([new_trial(*its, sizing.servers.time_memos) for its in by_place])
        return trials

    def useful_times_s(
        self, trial: Trial, networks: Networks, cutoffs_s: Floats, stop: StoppingRule
    ) -> Floats:
        """By view. No time is worked out beyond its cutoff, and options are listed as needed."""
        task, listed = int(trial.start.task), self.listed
        rows, useful_s = np.arange(len(cutoffs_s)), np.zeros(len(cutoffs_s))
        while len(rows):
            reach_s = listed.reach_s[task]
            own_s = cutoffs_s[rows].clip(max=reach_s)
            for its in listed.sets_of(task):
                self._lower(its, trial, networks, own_s, stop)
            useful_s[rows] = own_s
            left = np.flatnonzero((own_s == reach_s) & (reach_s < cutoffs_s[rows]))
            rows, networks = rows[left], networks.take(left)
            wanted_s = cutoffs_s[rows].max(initial=0)
            if not listed.widen(task, wanted_s, MOST_BOUNDING_OPTIONS, stop):
                break
        return useful_s

    def _lower(
        self,
        its: OptionSet,
        trial: Trial,
        networks: Networks,
        useful_s: Floats,
        stop: StoppingRule,
    ) -> None:
        rows = np.flatnonzero(its.ideal_s < useful_s * its.ceiling)
        if not len(rows):
            return
        cutoffs_s = useful_s[rows] * its.ceiling
        times_s = self._times_s(its, trial, networks, rows, cutoffs_s, stop)
        is_below = times_s < cutoffs_s
        rows, times_s = rows[is_below], times_s[is_below]
        if not len(rows):
            return
        goodputs = self.parts.goodputs(its.task, its.occupancy, networks.exposures.take(rows), stop)
        if not networks.any_will_do:
            useful_s[rows] = np.minimum(useful_s[rows], times_s / goodputs)
            return
        if (goodputs < its.ceiling).any():
            cutoffs_s = useful_s[rows] * goodputs
            rows = rows[self._times_s(its, trial, networks, rows, cutoffs_s, stop) < cutoffs_s]
        useful_s[rows] = 0

    def _times_s(
        self,
        its: OptionSet,
        trial: Trial,
        networks: Networks,
        rows: Ints,
        cutoffs_s: Floats,
        stop: StoppingRule,
    ) -> Floats:
        """Of some rows, with no failures, and up to their cutoffs."""
        times_s, each = cutoffs_s.copy(), OPTIONS_A_CALL // (its.end - its.first) + 1
        manner = networks.is_rough, networks.any_will_do
        for first in range(0, len(rows), each):
            some, out = rows[first : first + each], times_s[first : first + each]
            work = least_times_s(
                self.listed.options, its, networks.views, some, trial, *manner, out
            )
            stop.count(CALL_WORK + work)
        return times_s


def _add_opening(start: LineStart, opening: site_bounds.Opening) -> None:
    start.sure_nodes, start.starts_hall = opening.longest_nodes, opening.most_lead == 0
    if opening.most_lead and opening.most_lead - opening.least_lead < MOST_LEADS:
        start.aligned_nodes = opening.aligned_nodes
        start.least_lead, start.most_lead = opening.least_lead, opening.most_lead
