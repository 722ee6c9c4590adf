"""The searches that a question needs for one sizing: one for each subset of its designs."""

import math
from functools import cached_property

from fabopt.search.bounds.fleet_slowdown import bounds_of
from fabopt.search.bounds.room import has_room
from fabopt.search.bounds.step_time import LeadingTimes
from fabopt.search.candidates.listing import Listing, Subset
from fabopt.search.fabric_search import FabricSearch, OnMiss
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.search.problem import Problem
from fabopt.search.sizing import Sizing
from fabopt.stopping import StoppingRule

CAUTIOUS_RATIOS = 2, 4, math.inf
"""Of a path. Among many jobs, designs are first sought up to each, and with half the slack."""
HALVES = Subset.ROUND_SIZES, Subset.OTHER_SIZES
Unreached = dict[tuple[Sizing, Subset], float]
"""By sizing and half of the designs, a score that none reaches. For questions with one budget."""


class SizingSearches:
    """Each is started when it is first needed."""

    def __init__(
        self,
        problem: Problem,
        sizing: Sizing,
        limit: float,
        stop: StoppingRule,
        unreached: Unreached,
    ) -> None:
        self.sizing, self._problem, self._limit, self._stop = sizing, problem, limit, stop
        self._unreached = unreached
        self.started: dict[Subset, FabricSearch] = {}
        self._most_usd: float | None = None
        self._ratios = list(CAUTIOUS_RATIOS if problem.objective.minimizes_capital else ())

    def take_more_risk(self) -> None:
        """Shapes with much to spare mostly pass at once, but cheaper ones may pass too."""
        if self._ratios:
            del self._ratios[0], self.started[Subset.LEADING]

    def tighten(self, limit: float) -> None:
        self._limit, self._most_usd = limit, None
        for search in self.started.values():
            search.tighten(limit)

    @cached_property
    def is_possible(self) -> bool:
        self._stop.count(2_000)
        return has_room(self.sizing.context)

    @property
    def most_usd(self) -> float:
        if self._most_usd is None:
            self._most_usd = self.sizing.most_network_usd(self._limit)
        return self._most_usd

    @cached_property
    def _kinds(self) -> NetworkKinds:
        bounds = bounds_of(self._problem.space(self.sizing, self._stop), self._limit, self._stop)
        return NetworkKinds(bounds, self._stop)

    def search(self, subset: Subset, on_miss: OnMiss) -> FabricSearch:
        if subset not in self.started:
            parts = self._kinds, self._listing(subset), self._problem.solver
            self.started[subset] = FabricSearch(*parts, self._stop, on_miss)
        return self.started[subset]

    def _listing(self, subset: Subset) -> Listing:
        bounds, stop = self._kinds.bounds, self._stop
        if subset is not Subset.LEADING:
            return Listing(bounds, subset, stop)
        limit = (self._limit + self.sizing.least_score) / 2 if self._ratios else self._limit
        thinnest = min(self._ratios, default=math.inf)
        return Listing(LeadingTimes(bounds.space, limit, stop), subset, stop, thinnest)

    def is_out(self, subset: Subset) -> bool:
        """Whether some question has shown that it has no design. The lesser subsets are round."""
        half = subset if subset in HALVES else Subset.ROUND_SIZES
        return self._limit <= self._unreached.get((self.sizing, half), -math.inf)

    def rule_out(self, half: Subset) -> None:
        self._unreached[self.sizing, half] = self._limit

    @property
    def floor_usd(self) -> float:
        """Servers included."""
        halves = [self.started.get(half) for half in HALVES if not self.is_out(half)]
        if not halves or self.__dict__.get("is_possible") is False:
            return math.inf
        return self.sizing.servers_usd + min(half.floor_usd if half else 0.0 for half in halves)
