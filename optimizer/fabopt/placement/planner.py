"""Places all of an instance's jobs together.

No job is faster among others than alone with every free host, which gives the bound. Jobs are
placed one after another, then again around each other. On a small cluster, every way to divide
the hosts is tried.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fabopt.performance.cluster import Cluster, time_ranks_s
from fabopt.placement.builder import TIE, Placing
from fabopt.placement.exact import solve_exactly
from fabopt.placement.families import Families
from fabopt.placement.host_pool import NO_HOSTS, Pool
from fabopt.placement.job_search import JobSearch
from fabopt.solution.placed_score import gpus_on, rivals_of, shared
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

MAX_DIVISIONS = 300_000
ROUNDS = 2


@dataclass(frozen=True, slots=True, eq=False)
class WeightedJob:
    """A job, and what each second of its step adds to the objective."""

    families: Families
    weight_per_s: float


class Planner:
    """`best` and `bound` are true at every moment, so the search can be cut short."""

    def __init__(
        self,
        jobs: Sequence[WeightedJob],
        pool: Pool,
        stopping: StoppingRule,
        starts: Sequence[Sequence[Placing]] = (),
    ) -> None:
        """`starts` are known placements of all the jobs."""
        self.jobs, self.pool, self.stopping, self._starts = jobs, pool, stopping, starts
        self.best: list[Placing] | None = None
        self.objective = math.inf
        self._cluster: Cluster = pool.cluster
        # With several jobs, half of the gap is left for their contention.
        self._gap = stopping.gap if len(jobs) == 1 else stopping.gap / 2
        self._alone: list[JobSearch] = []
        self._divided_bound = 0.0
        self._divided_by_cp_sat = False

    @property
    def ran_cp_sat(self) -> bool:
        return self._divided_by_cp_sat or any(search.ran_cp_sat for search in self._alone)

    @property
    def bound(self) -> float:
        pairs = zip(self.jobs, self._alone, strict=True)
        alone = sum(job.weight_per_s * search.bound_s for job, search in pairs)
        return min(self.objective, max(alone, self._divided_bound))

    def run(self) -> None:
        self._alone = [
            JobSearch(job.families, self.pool, self.stopping, self._gap) for job in self.jobs
        ]
        for placings in self._starts:
            self.offer(placings)
        if self.best and len(self.jobs) == 1:
            self._alone[0].best, self._alone[0].best_s = self.best[0], self.best[0].time_s
        for search in self._alone:
            search.explore()
            search.anneal()
        if len(self.jobs) > 1:
            self._share_out()
            if self._is_open() and self._count_divisions() <= MAX_DIVISIONS:
                self._try_every_division()
        for search in self._alone:
            if len(self.jobs) == 1 or self._is_open():
                solve_exactly(search)

    def finish(self) -> None:
        """Takes up what a lone job's search found."""
        if len(self._alone) == 1 and (found := self._alone[0].best):
            self.offer([found])

    def offer(self, placings: Sequence[Placing], margin: float = TIE) -> bool:
        """Times the jobs together, and keeps them if they are the best so far."""
        pairs = zip(placings, self.times_s(placings), strict=True)
        timed = [placing._replace(time_s=time_s) for placing, time_s in pairs]
        objective = sum(j.weight_per_s * p.time_s for j, p in zip(self.jobs, timed, strict=True))
        if objective >= self.objective * (1 - margin):
            return False
        self.best, self.objective = timed, objective
        return True

    def times_s(self, placings: Sequence[Placing]) -> list[float]:
        held, times_s = [placing.held for placing in placings], []
        for index, (job, placing) in enumerate(zip(self.jobs, placings, strict=True)):
            cluster = shared(self._cluster, held[index], rivals_of(held, index))
            gpus = gpus_on(placing.hosts, placing.layout, self.pool.host_gpus)
            times_s.append(time_ranks_s(job.families.workload, placing.layout, cluster, gpus))
        return times_s

    def _is_open(self) -> bool:
        is_met = self.objective <= self.bound * (1 + self.stopping.gap + TIE) < math.inf
        return (
            not is_met
            and self.bound < math.inf
            and not (self.best and self.stopping.is_out_of_time())
        )

    def _around(self, index: int, rivals: Ints, apart: bool = False) -> Placing | None:
        """A job's best on what its rivals leave; if `apart`, only under leaves that they lack."""
        families = self.jobs[index].families
        hosts = np.setdiff1d(self.pool.hosts, rivals)
        if apart and self._cluster.levels:
            leaves = self._cluster.levels[0].unit_of_host
            hosts = hosts[~np.isin(leaves[hosts], leaves[rivals])]
        if not len(hosts):
            return None
        pool = Pool(families.workload, self._cluster, hosts, rivals)
        search = JobSearch(families, pool, self.stopping, self._gap)
        search.explore()
        return search.best

    def _share_out(self) -> None:
        """The first to choose is the job that counts most, or the largest, or the smallest."""
        firsts = [search.best for search in self._alone]
        if None in firsts:
            return
        jobs = range(len(self.jobs))
        stakes = [self.jobs[j].weight_per_s * self._alone[j].best_s for j in jobs]
        sizes = [len(first.hosts) for first in firsts if first]
        by_size = sorted(jobs, key=lambda j: -sizes[j])
        orders = sorted(jobs, key=lambda j: -stakes[j]), by_size, by_size[::-1]
        for order, apart in itertools.product(dict.fromkeys(map(tuple, orders)), (True, False)):
            if not self._is_open():
                return
            placed: dict[int, Placing] = {}
            for index in order:
                rivals = np.concatenate([NO_HOSTS, *(p.hosts for p in placed.values())])
                found = self._around(index, rivals, apart) if placed else firsts[index]
                if found is None:
                    break
                placed[index] = found
            else:
                if self.offer([placed[j] for j in jobs]):
                    self._place_again()

    def _place_again(self) -> None:
        """Each job in turn, now that it knows with whom it shares uplinks."""
        for _ in range(ROUNDS):
            before = self.objective
            for index in range(len(self.jobs)):
                if not self.best or not self._is_open():
                    return
                rivals = rivals_of([placing.held for placing in self.best], index)
                if found := self._around(index, rivals):
                    self.offer([*self.best[:index], found, *self.best[index + 1 :]])
            if self.objective == before:
                return

    def _count_divisions(self) -> int:
        jobs = len(self.jobs)
        return math.prod(math.comb(len(hosts) + jobs, jobs) for hosts in self.pool.cell_hosts)

    def _try_every_division(self) -> None:
        """Once each job's hosts in each cell are counted out, the jobs no longer interact."""
        sizes = [self._useful_sizes(index) for index in range(len(self.jobs))]
        left = np.array([len(hosts) for hosts in self.pool.cell_hosts])
        for counts, least in self._divisions(sizes, left, (), 0.0):
            if self.stopping.is_out_of_time():
                return
            cells = np.concatenate([np.repeat(np.arange(len(left)), each) for each in counts])
            ends = np.cumsum([each.sum() for each in counts])
            hosts = np.split(self.pool.hosts_in(cells), ends[:-1])
            placings = []
            for index, job in enumerate(self.jobs):
                least -= job.weight_per_s * sizes[index][len(hosts[index])]
                cutoff_s = (self.objective - least) / job.weight_per_s
                search = self._exactly(index, hosts[index], rivals_of(hosts, index), cutoff_s)
                if search.bound_s < search.goal_s:
                    return
                if search.best is None:
                    break
                placings.append(search.best)
                least += job.weight_per_s * search.best_s
            else:
                self.offer(placings)
        self._divided_bound = self.objective

    def _exactly(self, index: int, hosts: Ints, rivals: Ints, cutoff_s: float) -> JobSearch:
        families = self.jobs[index].families
        pool = Pool(families.workload, self._cluster, np.sort(hosts), rivals)
        search = JobSearch(families, pool, self.stopping, 0.0, cutoff_s, len(hosts))
        search.explore()
        solve_exactly(search)
        self._divided_by_cp_sat |= search.ran_cp_sat
        return search

    def _useful_sizes(self, index: int) -> dict[int, float]:
        """For each number of hosts that a job might take, a bound on its time."""
        bounds_s: dict[int, float] = {}
        families, least_s = self.jobs[index].families, self._alone[index].bound_s
        for family in itertools.takewhile(bool, map(families.get, itertools.count())):
            if family and family.slots not in bounds_s:
                bounds_s[family.slots] = max(float(family.bounds_s[0]), least_s)
        return bounds_s

    def _divisions(
        self, sizes: list[dict[int, float]], left: Ints, counts: tuple[Ints, ...], least: float
    ) -> Iterator[tuple[tuple[Ints, ...], float]]:
        """Each job's hosts by cell, with a bound on the objective that is below the best."""
        index = len(counts)
        if index == len(self.jobs):
            yield counts, least
            return
        later = range(index + 1, len(self.jobs))
        rest = sum(self.jobs[j].weight_per_s * min(sizes[j].values()) for j in later)
        for each in itertools.product(*(range(hosts + 1) for hosts in left.tolist())):
            own = self.jobs[index].weight_per_s * sizes[index].get(sum(each), math.inf)
            if least + own + rest < self.objective * (1 - TIE):
                taken = np.array(each)
                yield from self._divisions(sizes, left - taken, (*counts, taken), least + own)
