"""The orders of the jobs along a fabric's line, each as the tracks that a search must follow."""

import math
from collections.abc import Iterator
from itertools import accumulate, permutations, product
from typing import NamedTuple

import numpy as np

from fabopt.performance.traffic.closed_form import Run
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.search.bounds.job_times import CALL_WORK, Networks, Place
from fabopt.search.bounds.line_start import NetworkView
from fabopt.search.bounds.option_trials import find_survivors
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.job_placer import FEW_JOBS
from fabopt.search.line.job_runs import MOST_PARTS, RUNS_A_PIECE, Part
from fabopt.search.line.tracks import Survivors, Track, Tracking, filled_buckets
from fabopt.search.memo import fresh_memo
from fabopt.search.sizing import NetworkOverhead
from fabopt.stopping import StoppingRule
from fabopt.structs import Table, joined, new_table

MOST_ORDERS = 12
"""With more, or on an irregular line, the evaluator alone judges the order."""
FIRST_OPTIONS, MORE_OPTIONS = 2_000, 1.5
"""A job with more options than this is followed only once the evaluator has cut designs."""
MOST_GRADED = 64
"""With more survivors, it takes too long to find the fastest in each hall."""
TRACK_WORK = 100
MOST_RECENT = 64


class OrderFloors(NamedTuple):
    """An order of each scenario's jobs, and by job the least time for a useful step in it."""

    orders: tuple[tuple[int, ...], ...]
    floors_s: list[float]


class _Recent(NamedTuple):
    """It holds what it was made from, so that no other object takes their `id`."""

    floors: OrderFloors
    network: Networks
    tracking: Tracking


class JobOrders:
    """Gives the trackings of each fabric under one limit on the score."""

    def __init__(self, bounds: StepTimeBounds, stop: StoppingRule) -> None:
        self._bounds, self._sizing, self._stop = bounds, bounds.sizing, stop
        sizing, halls = bounds.sizing, len(bounds.sizing.context.halls)
        by_scenario = [
            list(
                {tuple(map(sizing.job_key, order)): order for order in permutations(jobs)}.values()
            )
            for jobs in map(sizing.in_standard_order, sizing.scenarios)
            if len(jobs) <= FEW_JOBS
        ]
        if math.prod(map(len, by_scenario)) > MOST_ORDERS:
            by_scenario = [orders for orders in by_scenario if len(orders) == 1]
        is_regular = not (bounds.is_open or sizing.instance.fabric.islands)
        self._orders = list(product(*by_scenario)) if is_regular else [()]
        self._times, self._most_options = bounds.space.job_times, float(FIRST_OPTIONS)
        self._first_work, self.junctions_lost_work = stop.work, 0.0
        """What `OrderLines` has lost on junctions, over all fabrics."""
        self._recent: dict[object, _Recent] = {}
        self._runs = new_table(Run, RUNS_A_PIECE * (halls + 2))
        self._parts, self._traffic = new_table(Part, MOST_PARTS), new_table(Traffic, GROUP_KINDS)

    @property
    def age_work(self) -> float:
        """All that has been done since it was made."""
        return self._stop.work - self._first_work

    def follow_more(self) -> None:
        """After the evaluator has cut a design: a job that was not followed may be why."""
        self._most_options *= MORE_OPTIONS

    def floors(self, network: Networks) -> list[OrderFloors]:
        """For one fabric: the orders that may reach the score."""
        bounds = self._bounds
        if self._orders == [()] or network.views[0].has_spare_ports:
            return [OrderFloors((), [])]
        found, (_, anywhere) = [], bounds.in_any_order(network)
        for orders in self._orders if len(anywhere.rows) else ():
            floors_s = anywhere.times_s
            for first in (order[0] for order in orders if len(order) > 1):
                floors_s = bounds.led_by(floors_s, first, network)
            if bounds.score(floors_s, network)[0] <= bounds.limit:
                found.append(OrderFloors(orders, floors_s[:, 0].tolist()))
        return found

    def trackings(
        self, own: OrderFloors, network: Networks, least_usd: float
    ) -> Iterator[Tracking]:
        """One for the designs of a fabric that cost at least so much; none if they are too slow.

        If it was asked for lately, it still knows its verdicts.
        """
        usd, watts = max(float(network.usd[0]), least_usd), float(network.watts[0])
        overhead, limit = NetworkOverhead(usd, watts, None), self._bounds.limit
        if own.orders and self._sizing.score_at(own.floors_s, overhead) > limit:
            return
        key = id(own), id(network), usd, limit, self._most_options
        if (recent := self._recent.pop(key, None)) is None:
            tracks = joined(new_table(Track, 0), *self._tracks(own, overhead))
            survivors = [self._survivors(track, network) for track in tracks]
            recent = _Recent(own, network, self._tracking(network.views[0], tracks, survivors))
        self._recent[key] = recent
        if len(self._recent) > MOST_RECENT:
            del self._recent[next(iter(self._recent))]
        yield recent.tracking._replace(work=np.zeros(1))

    def _tracks(self, own: OrderFloors, overhead: NetworkOverhead) -> Iterator[Table[Track]]:
        sizing = self._sizing
        for order in own.orders:
            starts = accumulate((sizing.allotments[task] for task in order), initial=0)
            for task, start in zip(order, starts, strict=False):
                allowance_s = sizing.allowance_s(task, own.floors_s, overhead, self._bounds.limit)
                if self._can_follow(task, allowance_s):
                    track = new_table(Track, 1)
                    one = track[0]
                    one.task, one.scenario = task, sizing.tasks[task].scenario
                    one.start, one.nodes = start, sizing.allotments[task]
                    one.floor_s, one.allowance_s = own.floors_s[task], allowance_s
                    yield track

    def _can_follow(self, task: int, allowance_s: float) -> bool:
        """Only if all the job's options up to its allowance are listed."""
        listed, may_widen = self._times.listed, allowance_s <= self._bounds.most_s[task]
        while may_widen:
            may_widen = listed.widen(task, allowance_s, self._most_options, self._stop)
        return allowance_s <= listed.reach_s[task]

    def _survivors(self, track: Track, network: Networks) -> Survivors:
        task, listed, parts = int(track.task), self._times.listed, self._times.parts
        trial, found = self._times.trial(task, Place.LATER if track.start else Place.FIRST), []
        for its in listed.sets_of(task):
            if its.ideal_s < track.allowance_s * its.ceiling:
                goodput = parts.goodputs(task, its.occupancy, network.exposures, self._stop)[0]
                rows, traffic, work = find_survivors(
                    listed.options, its, network.views[0], trial, track.allowance_s * goodput
                )
                self._stop.count(CALL_WORK + work)
                found.append(Survivors(rows, np.full(len(rows), goodput), traffic))
        self._stop.count(TRACK_WORK)
        return _together(found)

    def _tracking(
        self, view: NetworkView, tracks: Table[Track], survivors: list[Survivors]
    ) -> Tracking:
        counts = [len(own.rows) for own in survivors]
        tracks["end"] = np.cumsum(counts)
        tracks["first"] = tracks["end"] - counts
        tracks["filled"] = np.array([filled_buckets(count) for count in counts])
        shares_slack = self._sizing.servers.objective.shares_slack
        is_shared = shares_slack & (tracks["nodes"] < self._sizing.active_nodes)
        tracks["is_graded"] = is_shared & (np.array(counts) <= MOST_GRADED)
        return Tracking(
            tracks,
            self._times.listed.options,
            _together(survivors),
            view,
            self._sizing.active_nodes,
            shares_slack,
            np.zeros((len(tracks), 0), np.int64),
            fresh_memo("verdicts"),
            self._runs,
            self._parts,
            self._traffic,
            np.zeros(1, np.int64),
            np.zeros(1),
        )


def _together(survivors: list[Survivors]) -> Survivors:
    return Survivors(
        np.concatenate([np.empty(0, np.int64), *(own.rows for own in survivors)]),
        np.concatenate([np.empty(0), *(own.goodputs for own in survivors)]),
        joined(new_table(Traffic, 0), *(own.traffic for own in survivors)),
    )
