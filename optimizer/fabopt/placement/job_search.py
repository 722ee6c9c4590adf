"""The search for one job's layout and hosts, by best-first branch and bound.

A subproblem is the placements of one family whose traffic is at least some limits, and its bound
is the time at those limits. If the units' capacity shows that none meets the limits, it branches
on which of them is exceeded. Otherwise a heuristic builds placements. CP-SAT takes what remains.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict

import numpy as np

from fabopt.placement.builder import EVEN, FINEST_GAIN, Builder, Subproblem
from fabopt.placement.capacity import branch_values, may_fit
from fabopt.placement.families import Families, Family
from fabopt.placement.host_pool import Pool
from fabopt.placement.traffic_limits import tightest
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats

# Work is counted in slots handled, so that runs repeat exactly. Exploring may use about half
# of the time limit.
WORK_PER_S = 5_000_000
POLISH_WORK = 3_000_000
ANNEALING_WORK = 12_000_000
SUBPROBLEM_WORK = 4000
# After this much work, an unresolved family waits until the others have had their turn.
FIRST_TURN_WORK = 500_000
SUBPROBLEMS_TO_ANNEAL = 3


class JobSearch(Builder):
    """Looks for placements faster than `cutoff_s`; with `slots`, on exactly so many hosts."""

    def __init__(
        self,
        families: Families,
        pool: Pool,
        stopping: StoppingRule,
        gap: float,
        cutoff_s: float = math.inf,
        slots: int | None = None,
    ) -> None:
        super().__init__(families.workload, pool, stopping, gap, cutoff_s)
        self.families = families
        self.unresolved: dict[Family, list[Subproblem]] = defaultdict(list)
        self.refuted_s = math.inf
        """The least bound that CP-SAT has proven for any family that it resolved."""
        self.ran_cp_sat = False
        self._slots, self._listed = slots, 0
        self._queue: list[Subproblem] = []
        self._waiting: list[Subproblem] = []
        self._numbers = itertools.count()
        self._seen: set[tuple[Family, bytes]] = set()
        self._visits: Counter[Family] = Counter()
        self._spent: Counter[Family] = Counter()
        self._proven_s = min(cutoff_s, self._unexplored_s())

    @property
    def bound_s(self) -> float:
        if self.stopping.stopped_by == "interrupt":
            # Ctrl-C may have come while a subproblem was in neither list.
            return min(self.best_s, self._proven_s)
        unresolved_s = min((each[0].time_s for each in self.unresolved.values()), default=math.inf)
        return min(self.best_s, unresolved_s, self.refuted_s, self._unexplored_s())

    def explore(self, build: bool = True) -> None:
        """Takes the subproblems in order of bound, until the gap is met or none is left."""
        work_limit = self.stopping.time_limit_s * WORK_PER_S
        turn_work, until_first = FIRST_TURN_WORK, 0
        next_guess = FIRST_TURN_WORK
        while not ((self.best or self.unresolved) and self.stopping.is_out_of_time()):
            next_s = self._unexplored_s()
            until_first = until_first if self.unresolved else self.work
            self._proven_s = self.bound_s
            if self._proven_s >= self.goal_s:
                work_limit = min(work_limit, self.work + POLISH_WORK * build)
                if self.work >= work_limit or next_s >= self.best_s * (1 - FINEST_GAIN):
                    return
            elif (self.best or self.unresolved) and self.work >= work_limit + until_first:
                return
            elif next_s >= self.goal_s:
                if not self._waiting:
                    return
                self._queue = sorted(self._queue + self._waiting)
                self._waiting = []
                turn_work *= 3
                continue
            subproblem = heapq.heappop(self._queue)
            before = self.work
            if subproblem.family in self.unresolved and self._spent[subproblem.family] > turn_work:
                self._waiting.append(subproblem)
            elif self._may_be_feasible(subproblem):
                self.unresolved[subproblem.family].append(subproblem)
                if build:
                    self.construct(subproblem)
            elif build and self.work >= next_guess and subproblem.family not in self._starts:
                # While branching goes on, a placement from one branch prunes the rest.
                self.construct(subproblem)
                next_guess = self.work + max(2 * (self.work - before), FIRST_TURN_WORK)
            self._spent[subproblem.family] += self.work - before

    def anneal(self) -> None:
        """Moves each open family's best placement towards its bounds, in ever smaller steps."""
        work_limit = self.work + ANNEALING_WORK
        subproblems = sorted(
            c for each in self.unresolved.values() for c in each[:SUBPROBLEMS_TO_ANNEAL]
        )
        for step, subproblem in itertools.product((0.5, 0.25, 0.1), subproblems):
            self.improve(subproblem, step, work_limit)

    def floor(self, family: Family) -> Floats:
        """Limits that the family's placements reach in every entry, if they beat the best."""
        untested = [c for c in (*self._queue, *self._waiting) if c.family is family]
        floor: Floats = np.min([c.limits for c in self.unresolved[family] + untested], axis=0)
        return floor

    def _unexplored_s(self) -> float:
        """The time of the next subproblem, with the families listed as far as that takes."""
        while family := self.families.get(self._listed):
            bound_s = float(family.bounds_s[0])
            if self._queue and self._queue[0].time_s <= bound_s:
                break
            if bound_s >= self.best_s:
                return bound_s
            self._listed += 1
            if family.slots <= len(self.pool.hosts) and self._slots in (None, family.slots):
                self._push(family, tightest(family.kinds))
        return self._queue[0].time_s if self._queue else math.inf

    def _push(self, family: Family, limits: Floats) -> None:
        key = (family, limits.tobytes())
        if key not in self._seen:
            self._seen.add(key)
            time_s = self.time_at(family, limits)
            if time_s < self.best_s:
                heapq.heappush(self._queue, Subproblem(time_s, next(self._numbers), family, limits))

    def _may_be_feasible(self, subproblem: Subproblem) -> bool:
        """Tests capacity under slightly looser limits: the looser, the more the family branched."""
        family, pool = subproblem.family, self.pool
        self.work += SUBPROBLEM_WORK
        if any(
            (other.limits <= subproblem.limits).all() for other in self.unresolved.get(family, ())
        ):
            return False
        self._visits[family] += 1
        slack_s = self.least_slack_s(subproblem) * (1 + self._visits[family] / 8)
        slack_s = min(slack_s, max(self.best_s - subproblem.time_s, 0.0) / 2)
        limits = self.loosened(subproblem, EVEN, slack_s)
        if may_fit(family.kinds, pool.units, pool.host_gpus, limits):
            return True
        values = branch_values(family.kinds, pool.units, pool.rates, pool.host_gpus, limits)
        for entry in zip(*np.nonzero(np.isfinite(values)), strict=True):
            looser = subproblem.limits.copy()
            looser[entry] = values[entry]
            self._push(family, looser)
        return False
