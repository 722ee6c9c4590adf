"""The heuristics that build placements, and the best so far. Nothing here bears on the bound."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fabopt.instance.job import Layout
from fabopt.performance.cluster import count_ranks
from fabopt.performance.traffic.flows import GROUP_KINDS
from fabopt.performance.training.layouts import layout_of
from fabopt.performance.workload import Workload
from fabopt.placement.annealing import MAX_SLOTS, annealed
from fabopt.placement.families import Family
from fabopt.placement.host_pool import NO_HOSTS, Pool
from fabopt.placement.partitioning import Partitioner
from fabopt.placement.traffic_limits import LOAD, REACH, SPREAD, fastest, loosened, time_at
from fabopt.solution.placed_score import gpus_on, shared
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints

# Times closer than this are the same time, reached by different roundings.
TIE = 1e-12
# The least share of a step that is worth another attempt.
FINEST_GAIN = 1e-4
ATTEMPT_WORK = 5000
ANNEALING_MOVES = 60_000
EVEN = np.ones((3, GROUP_KINDS))


class Placing(NamedTuple):
    """A job's layout, and its hosts in rank order."""

    time_s: float
    layout: Layout
    hosts: Ints
    idle: Ints = NO_HOSTS
    """Hosts that it holds without ranks. Only a solution's own placement has any."""

    @property
    def held(self) -> Ints:
        return np.concatenate([self.hosts, self.idle])


class Subproblem(NamedTuple):
    """A family's placements whose traffic is at least `limits`. `number` breaks ties."""

    time_s: float
    """The time at those limits, which none of them beats."""
    number: int
    family: Family
    limits: Floats


class Builder:
    """`best_s` starts as the cutoff, with no `best`."""

    def __init__(
        self, workload: Workload, pool: Pool, stopping: StoppingRule, gap: float, cutoff_s: float
    ) -> None:
        self.workload = workload
        self.pool = pool
        self.stopping = stopping
        self._gap = gap
        self.best: Placing | None = None
        self.best_s = cutoff_s
        self.work = 0
        self._starts: dict[Family, tuple[float, Ints]] = {}
        self._missed: dict[Family, list[Floats]] = defaultdict(list)
        self._stuck: dict[Family, list[Floats]] = defaultdict(list)

    @property
    def goal_s(self) -> float:
        """The gap is met once nothing can be faster than this."""
        return self.best_s / (1 + self._gap * (1 - 1e-6) + TIE)

    def offer(self, family: Family, hosts: Ints) -> float:
        """Scores hosts rank by rank under the family's best layout, and keeps them if they win."""
        layout = layout_of(family.layouts[0])
        pool = self.pool
        cluster = shared(pool.cluster, hosts, pool.rivals)
        gpus = gpus_on(hosts, layout, pool.host_gpus)
        traffic = count_ranks(self.workload, layout, cluster, gpus)
        self.work += 4 * family.gpus
        time_s, index = math.inf, 0
        if np.isfinite(traffic["fabric_s_per_byte"]).all():
            time_s, index = fastest(self.workload.work, family.layouts, traffic)
        if time_s <= self._starts.get(family, (math.inf,))[0]:
            self._starts[family] = time_s, hosts
        if time_s < self.best_s * (1 - TIE):
            self.best = Placing(time_s, layout_of(family.layouts[index]), hosts)
            self.best_s = time_s
        return time_s

    def time_at(self, family: Family, limits: Floats) -> float:
        """Exact below the best time so far."""
        layouts = family.below(self.best_s)
        return time_at(self.workload.work, layouts, self.pool.latencies_s, limits)[0]

    def least_slack_s(self, subproblem: Subproblem) -> float:
        return subproblem.time_s * min(self._gap / 20, 1e-3)

    def loosened(self, subproblem: Subproblem, shares: Floats, slack_s: float) -> Floats:
        family, work = subproblem.family, self.workload.work
        layouts = family.below(self.best_s)
        latencies_s = self.pool.latencies_s
        return loosened(
            work, layouts, family.kinds, latencies_s, subproblem.limits, shares, slack_s
        )

    def construct(self, subproblem: Subproblem) -> None:
        """Tries to meet the limits, then looser ones that would still beat the best so far."""
        if self._attempt(subproblem, EVEN, self.least_slack_s(subproblem)):
            return
        if self.best is None:
            self.offer(subproblem.family, self.pool.packed()[: subproblem.family.slots])
        finest_s = subproblem.time_s * FINEST_GAIN
        for shares in _slack_shares(subproblem.family):
            low_s = 0.0
            high_s = min(self.best_s, 100 * subproblem.time_s) - subproblem.time_s
            slack_s = high_s - max(finest_s, high_s / 20)
            if slack_s <= 0 or not self._attempt(subproblem, shares, slack_s):
                continue
            high_s = min(slack_s, self.best_s - subproblem.time_s)
            while high_s - low_s > max(2 * finest_s, high_s / 5):
                slack_s = (low_s + high_s) / 2
                if self._attempt(subproblem, shares, slack_s):
                    high_s = min(slack_s, self.best_s - subproblem.time_s)
                else:
                    low_s = slack_s

    def improve(self, subproblem: Subproblem, step: float, work_limit: int) -> None:
        """Anneals towards the limits, a `step` of the way at a time, while that gains."""
        family = subproblem.family
        for shares in _slack_shares(family) if family.slots <= MAX_SLOTS else ():
            while subproblem.time_s < self.goal_s and self.work < work_limit:
                before_s = self.best_s
                slack_s = min(before_s - subproblem.time_s, subproblem.time_s) * (1 - step)
                limits = self.loosened(subproblem, shares, slack_s)
                if self.stopping.is_out_of_time() or _is_within(limits, self._stuck[family]):
                    break
                if family not in self._starts and not self._attempt(
                    subproblem, EVEN, subproblem.time_s / 4
                ):
                    self.offer(family, self.pool.packed()[: family.slots])
                moves = ANNEALING_MOVES + 20 * family.slots
                hosts, moves = annealed(family, self.pool, limits, self._starts[family][1], moves)
                self.work += 4 * moves + 50 * family.slots + ATTEMPT_WORK
                if hosts is None or self.offer(family, hosts) >= before_s * (1 - TIE):
                    self._stuck[family].append(limits)
                    break

    def _attempt(self, subproblem: Subproblem, shares: Floats, slack_s: float) -> bool:
        family = subproblem.family
        limits = self.loosened(subproblem, shares, slack_s)
        if (self.best and self.stopping.is_out_of_time()) or _is_within(
            limits, self._missed[family]
        ):
            return False
        partitioner = Partitioner(family, self.pool, limits)
        hosts = partitioner.hosts()
        self.work += partitioner.work + ATTEMPT_WORK
        if hosts is not None and self.offer(family, hosts) <= (subproblem.time_s + slack_s) * (
            1 + TIE
        ):
            return True
        self._missed[family].append(limits)
        return False


def _is_within(limits: Floats, failures: list[Floats]) -> bool:
    return any((limits <= failed).all() for failed in failures)


def _slack_shares(family: Family) -> list[Floats]:
    """Shares of the slack: even, and nearly all of it to one kind of group."""
    all_shares = [EVEN]
    for kind, groups in enumerate(family.kinds):
        choices = [[REACH, LOAD]] if groups.least_domain_ranks < groups.ranks else []
        if groups.least_domain_ranks < groups.most_domain_ranks:
            choices.append([SPREAD])
        for rows in choices:
            all_shares.append(EVEN * 1e-3)
            all_shares[-1][rows, kind] = 1e3 ** np.arange(len(rows), 0, -1)
    return all_shares
