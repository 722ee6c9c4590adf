"""What is known of one shape's lines in one order of the jobs, whichever hall holds the core."""

import math
from collections.abc import Iterator

import numpy as np

from fabopt.search.bounds.job_times import Networks
from fabopt.search.line.completion import NO, YES, has_line, new_lines
from fabopt.search.line.job_orders import JobOrders, OrderFloors
from fabopt.search.line.later_job import find_junctions
from fabopt.search.line.tracks import Tracking
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

GLANCE_WORK, FIRST_JUNCTIONS_WORK = 300.0, 3_000.0
NOTABLE_RISE = 0.01
JUNCTIONS_SHARE = 2
"""Finding them may take so many times the work of the searches that they could have spared."""


class ShapeLines:
    """All that it rules out stays out under a tighter limit, and at a higher cost."""

    def __init__(
        self,
        orders: JobOrders,
        floors: OrderFloors,
        network: Networks,
        rooms: Ints,
        island_nodes: int,
        campus_s: float,
    ) -> None:
        self._orders, self._floors, self._network = orders, floors, network
        self._rooms, self._island_nodes, self._campus_s = -np.sort(-rooms), island_nodes, campus_s
        self.lineless_usd = math.inf
        """From this cost on, there is no line."""
        self.vain_work = 0.0
        """Of the searches along it that have come to nothing."""
        self._junctions: dict[int, tuple[float, Ints]] = {}
        """By job: the least cost at which they hold, and its row of those in `Tracking`."""
        self._junctions_due_work = FIRST_JUNCTIONS_WORK
        self._asked_usd = 0.0
        self._asked_work: dict[tuple[float, int], float] = {}
        """By limit and islands: with how much work no line was ruled out."""

    def trackings(self, least_usd: float) -> Iterator[Tracking]:
        """One, unless no design that costs so much can reach the score."""
        if least_usd < self.lineless_usd:
            for tracking in self._orders.trackings(self._floors, self._network, least_usd):
                yield self._with_junctions(tracking, least_usd)

    def rule_out(
        self, least_usd: float, islands: int, limit: float, most_work: float, stop: StoppingRule
    ) -> None:
        """Lowers `lineless_usd` to a cost if it can. `islands` are the most that there can be."""
        if self.vain_work >= self._junctions_due_work:
            self._find_junctions(least_usd, JUNCTIONS_SHARE * self.vain_work, stop)
        if least_usd > self._asked_usd * (1 + NOTABLE_RISE):
            self._asked_usd, self._asked_work = least_usd, {}
        if self.lacks_line(least_usd, islands, limit, min(GLANCE_WORK, most_work), stop):
            self.lineless_usd = min(self.lineless_usd, least_usd)
        elif self._asked_work.get((limit, islands), 0) < most_work:
            # A later job alone mostly shows why no line is found at a glance.
            self._find_junctions(least_usd, most_work / 10, stop)
            if self.lacks_line(least_usd, islands, limit, most_work, stop):
                self.lineless_usd = min(self.lineless_usd, least_usd)

    def lacks_line(
        self, least_usd: float, islands: int, limit: float, most_work: float, stop: StoppingRule
    ) -> bool:
        """With at most so many islands, at this cost or more."""
        if most_work <= self._asked_work.get((limit, islands), -1):
            return least_usd >= self.lineless_usd
        for tracking in self.trackings(least_usd):
            sizes = self._rooms, self._island_nodes, islands
            lines = new_lines(*sizes, self._campus_s, len(tracking.tracks))
            answer = has_line(lines, tracking, stop.in_time(most_work))
            stop.count(tracking.work[0])
            if answer != NO:
                self._asked_work[limit, islands] = math.inf if answer == YES else most_work
                return False
        return True

    def _find_junctions(self, least_usd: float, most_work: float, stop: StoppingRule) -> None:
        """Of each job that follows others, unless that takes more work."""
        if math.isinf(self._junctions_due_work):
            return
        most_work, due_work = stop.in_time(most_work), math.inf
        for tracking in self.trackings(least_usd):
            for index in np.flatnonzero(tracking.tracks["start"]).tolist():
                task, row = int(tracking.tracks[index].task), np.zeros(self._rooms[0] + 1, np.int64)
                if task not in self._junctions:
                    find_junctions(tracking, index, self._rooms, self._campus_s, most_work, row)
                    if tracking.work[0] >= most_work:
                        due_work = max(3 * self.vain_work, most_work)
                        break
                    self._junctions[task] = least_usd, row
                    self._asked_work.clear()
            stop.count(tracking.work[0])
        self._junctions_due_work = due_work

    def _with_junctions(self, tracking: Tracking, least_usd: float) -> Tracking:
        if not self._junctions:
            return tracking
        junctions = np.full((len(tracking.tracks), self._rooms[0] + 1), -1)
        for index, task in enumerate(tracking.tracks["task"].tolist()):
            from_usd, row = self._junctions.get(task, (math.inf, -1))
            junctions[index] = row if from_usd <= least_usd else -1
        return tracking._replace(junctions=junctions)
