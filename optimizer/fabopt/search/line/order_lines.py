"""What is known of the lines on one kind of network, in one order of the jobs."""

import math
from collections.abc import Iterator

import numpy as np

from fabopt.search.bounds.job_times import Networks
from fabopt.search.line.completion import NO, UNDECIDED, YES, has_line, new_lines
from fabopt.search.line.job_orders import JobOrders, OrderFloors
from fabopt.search.line.later_job import find_junctions
from fabopt.search.line.tracks import Tracking
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

GLANCE_WORK, QUICK_JUNCTIONS_WORK, FIRST_JUNCTIONS_WORK = 300.0, 1_500.0, 3_000.0
JUNCTIONS_SHARE, HAS_LINE_SHARE = 0.3, 0.5
"""Of the work of the searches that either could have spared."""
LOST_SHARE, REFUND = 0.02, 2
"""Junctions that are left unfinished may take this of all work, and so many times the others'."""
NOTABLE_RISE = 1.01
"""Where cost takes of the score, a line is sought anew at so many times the cost."""


class OrderLines:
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
        self.vain_work = 0.0
        """Of the searches along it that have come to nothing."""
        self._undecided_work = 0.0
        self._lineless_usd: dict[int, float] = {}
        """By the most islands: from this cost on, there is no line."""
        self._junctions: dict[int, tuple[float, Ints]] = {}
        """By job: the least cost at which they hold, and its row of those in `Tracking`."""
        self._junctions_work, self._junctions_due_work = 0.0, FIRST_JUNCTIONS_WORK
        self._asked: dict[tuple[float, int], tuple[float, float]] = {}
        """By limit and islands: at what cost and work no line was ruled out."""

    @property
    def _spent_work(self) -> float:
        return self.vain_work + self._undecided_work

    def lineless_usd(self, islands: int) -> float:
        """From this cost on, no line has at most so many islands."""
        known = self._lineless_usd.items()
        return min((usd for most, usd in known if most >= islands), default=math.inf)

    def least_islands(self, least_usd: float) -> int:
        known = self._lineless_usd.items()
        return max((most + 1 for most, usd in known if usd <= least_usd), default=0)

    def trackings(self, least_usd: float, network: Networks) -> Iterator[Tracking]:
        """One, unless no design of this network that costs so much can reach the score."""
        for tracking in self._orders.trackings(self._floors, network, least_usd):
            yield self._with_junctions(tracking, least_usd)

    def rule_out(
        self, least_usd: float, islands: int, limit: float, most_work: float, stop: StoppingRule
    ) -> None:
        """Lowers `lineless_usd` to a cost if it can. `islands` are the most that there can be."""
        if least_usd >= self.lineless_usd(islands):
            return
        if self._spent_work >= self._junctions_due_work:
            self._find_junctions(least_usd, JUNCTIONS_SHARE * self._spent_work, stop)
        if self._answer(least_usd, islands, limit, GLANCE_WORK, stop) == UNDECIDED:
            # A later job alone mostly shows why no line is found at a glance.
            self._find_junctions(least_usd, min(most_work, QUICK_JUNCTIONS_WORK), stop)
        self.lacks_line(least_usd, islands, limit, most_work, stop)

    def lacks_line(
        self, least_usd: float, islands: int, limit: float, most_work: float, stop: StoppingRule
    ) -> bool:
        """With at most so many islands, at this cost or more. If so, `lineless_usd` says it too."""
        most_work = max(most_work, HAS_LINE_SHARE * self.vain_work)
        return self._answer(least_usd, islands, limit, most_work, stop) == NO

    def _answer(
        self, least_usd: float, islands: int, limit: float, most_work: float, stop: StoppingRule
    ) -> int:
        """What was undecided is asked again only with far more work."""
        if least_usd >= self.lineless_usd(islands):
            return NO
        asked_usd, asked_work = self._asked.get((limit, islands), (-math.inf, 0.0))
        if least_usd <= asked_usd * NOTABLE_RISE and most_work <= 2 * asked_work:
            return YES if math.isinf(asked_work) else UNDECIDED
        for tracking in self.trackings(least_usd, self._network):
            sizes = self._rooms, self._island_nodes, islands
            lines = new_lines(*sizes, self._campus_s, tracking)
            answer = has_line(lines, tracking, stop.in_time(most_work))
            stop.count(tracking.work[0])
            self._undecided_work += tracking.work[0] * (answer == UNDECIDED)
            if answer != NO:
                self._asked[limit, islands] = least_usd, math.inf if answer == YES else most_work
                return answer
        self._lineless_usd[islands] = least_usd
        return NO

    def _find_junctions(self, least_usd: float, most_work: float, stop: StoppingRule) -> None:
        """Of each job that follows others, unless that takes more work."""
        is_due = math.isfinite(self._junctions_due_work) and most_work > 2 * self._junctions_work
        if not is_due or self._orders.junctions_lost_work > LOST_SHARE * self._orders.age_work:
            return
        self._junctions_work, due_work = most_work, math.inf
        most_work = stop.in_time(most_work)
        for tracking in self.trackings(least_usd, self._network):
            for index in np.flatnonzero(tracking.tracks["start"]).tolist():
                task, row = int(tracking.tracks[index].task), np.zeros(self._rooms[0] + 1, np.int64)
                if task not in self._junctions:
                    find_junctions(tracking, index, self._rooms, self._campus_s, most_work, row)
                    if tracking.work[0] >= most_work:
                        due_work = max(3 * self._spent_work, most_work)
                        break
                    self._junctions[task] = least_usd, row
                    self._asked.clear()
            stop.count(tracking.work[0])
            share = 1 if due_work < math.inf else -REFUND
            self._orders.junctions_lost_work += share * tracking.work[0]
            self._junctions_due_work = due_work

    def _with_junctions(self, tracking: Tracking, least_usd: float) -> Tracking:
        if not self._junctions:
            return tracking
        junctions = np.full((len(tracking.tracks), self._rooms[0] + 1), -1)
        for index, task in enumerate(tracking.tracks["task"].tolist()):
            from_usd, row = self._junctions.get(task, (math.inf, -1))
            junctions[index] = row if from_usd <= least_usd else -1
        return tracking._replace(junctions=junctions)
