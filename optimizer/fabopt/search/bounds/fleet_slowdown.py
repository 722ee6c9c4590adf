"""Bounds on a fleet's mean slowdown: the score of the levels that a topology has settled."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.jit import kernel
from fabopt.performance.fleet.fleet_score import LevelKey
from fabopt.performance.fleet.slowdown import Crossings, Network, Watched, mean_slowdown
from fabopt.performance.traffic.closed_form import Run
from fabopt.search.bounds.job_times import CALL_WORK, Networks
from fabopt.search.bounds.line_start import MAX_LEVELS, NetworkView
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.fleet_sizing import FleetSizing
from fabopt.search.memo import Memo, find, fresh_memo, mixed, mixed_float, store
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Table, new_table

ROW_WORK, STEP_WORK, JOB_WORK = 0.2, 0.2, 0.3


class _Asked(NamedTuple):
    """Some views, with the sample on their levels."""

    views: Table[NetworkView]
    levels: Ints
    """By view, those that it has settled."""
    firsts: Ints
    """By view and level, where its jobs start in `crossings`."""
    watched: Watched
    crossings: Table[Crossings]
    campus_latency_s: float
    limit: float


class FleetBounds(StepTimeBounds):
    """Of an unfinished topology they tell only whether it is within the limit."""

    def __init__(
        self, space: DesignSpace, sizing: FleetSizing, limit: float, stop: StoppingRule
    ) -> None:
        super().__init__(space, limit, stop)
        self.is_open, self._sizing = math.isinf(limit), sizing
        self._memo = fresh_memo("fleet slowdowns")
        self._firsts: dict[int, int] = {}

    def scores(self, networks: Networks) -> Floats:
        return self._scores(networks.views, is_exact=False)

    def finished_scores(self, finished: PartialTopologies) -> Floats:
        if self.is_open or not len(finished.shapes):
            return np.zeros(len(finished.shapes))
        self._stop.count(400 + len(finished.shapes))
        return self._scores(NetworkViews(self.space, finished, None).table, is_exact=True)

    def _scores(self, views: Table[NetworkView], is_exact: bool) -> Floats:
        score, each = self._sizing.fleet_score, np.arange(MAX_LEVELS)
        levels = views["levels"] - (views["fewest_island_nodes"] > 0)
        has_above = each < (levels + views["unknown_levels"] - 1)[:, None]
        codes = 4 * views["nodes"].clip(max=score.hall_nodes[0]) + 2 * (each > 0) + has_above
        distinct, places = np.unique(codes * (each < levels[:, None]), return_inverse=True)
        firsts = np.array([self._first(code) for code in distinct.tolist()], np.int64)
        asked = _Asked(
            views,
            levels,
            firsts[places].reshape(codes.shape),
            score.sample.watched,
            self._sizing.crossings,
            score.campus_latency_s,
            self.limit,
        )
        scores = np.ones(len(views))
        steps = _score_views(asked, is_exact, new_table(Run, MAX_LEVELS), self._memo, scores)
        self._stop.count(4 * CALL_WORK + ROW_WORK * len(views) + STEP_WORK * steps)
        return scores

    def _first(self, code: int) -> int:
        """The work is counted even if the sizing has done it, so that answers do not vary."""
        if code and code not in self._firsts:
            self._stop.count(JOB_WORK * len(self._sizing.fleet_score.sample.schedule.tenants))
            key = LevelKey(code // 4, bool(code & 2), bool(code & 1))
            self._firsts[code] = self._sizing.first_crossing(key)
        return self._firsts.get(code, 0)


def bounds_of(space: DesignSpace, limit: float, stop: StoppingRule) -> StepTimeBounds:
    if isinstance(space.sizing, FleetSizing):
        return FleetBounds(space, space.sizing, limit, stop)
    return StepTimeBounds(space, limit, stop)


@kernel
def _network(asked: _Asked, row: int, lowest: int, exits: Table[Run]) -> tuple[Network, int]:
    """A view's levels from `lowest` on, and a hash of all but the rate of the last one's exit."""
    view, count = asked.views[row], asked.levels[row]
    digest = mixed_float(mixed_float(count - lowest, view.leaf_latency_s), view.latency_s)
    digest = mixed_float(mixed(digest, view.gpu_ports), view.hashed_s_per_byte)
    for level in range(lowest, count):
        way_out = exits[level]
        way_out.hashed_s_per_byte, way_out.gpu_ports = view.hashed_s_per_byte, view.gpu_ports
        way_out.exit_s_per_byte = view.exit_s_per_byte[level]
        way_out.gpu_s_per_byte, way_out.latency_s = view.gpu_s_per_byte[level], view.latency_s
        digest = mixed_float(mixed(digest, asked.firsts[row, level]), way_out.gpu_s_per_byte)
        digest = mixed_float(digest, way_out.exit_s_per_byte * (level < count - 1))
    firsts, own = asked.firsts[row, lowest:count], exits[lowest:count]
    return Network(firsts, own, view.leaf_latency_s, asked.campus_latency_s), digest


@kernel
def _score_views(
    asked: _Asked, is_exact: bool, exits: Table[Run], memo: Memo, scores: Floats
) -> int:
    """Makes the score inf where it is over the limit. Returns the step times that this took.

    A view's last level is tried alone first, since many share it. For views that differ only in
    their last exit, `memo` keeps the thinnest that passed and the widest that failed.
    """
    steps, limit, out = 0, asked.limit, np.empty(len(asked.watched.kinds))
    for row in range(len(scores)):
        last = max(asked.levels[row] - 1, 0)
        last_s = asked.views[row].exit_s_per_byte[last] * min(asked.levels[row], 1)
        for lowest in range(last, -1, -max(last, 1)):
            network, digest = _network(asked, row, lowest, exits)
            own, alike = mixed_float(mixed(digest, 1), last_s), mixed_float(digest, limit)
            slot, passed_s, failed_s = find(memo, alike), -1.0, math.inf
            if slot >= 0:
                passed_s, failed_s = memo.entries[slot].first, memo.entries[slot].second
            is_wanted = is_exact and lowest == 0
            if last_s < failed_s and (passed_s < last_s or is_wanted):
                slot, timed = find(memo, own), 0
                if slot >= 0:
                    mean = memo.entries[slot].first
                else:
                    # One that stops early stays over the limit, which only ever falls.
                    mean, timed = mean_slowdown(asked.watched, asked.crossings, network, limit, out)
                    store(memo, own, mean, 0.0)
                passed_s = max(passed_s, last_s) if mean <= limit else passed_s
                failed_s, steps = failed_s if mean <= limit else last_s, steps + timed
                store(memo, alike, passed_s, failed_s)
                scores[row] = mean * (1 - 1e-14) if is_wanted else 1.0
            if last_s >= failed_s:
                scores[row] = math.inf
                break
    return steps
