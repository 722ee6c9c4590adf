"""Decides which job goes where on one design: each takes a run of the cluster's line of nodes."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fabopt.fabric.capacities import campus_latency_s, design_paths
from fabopt.fabric.design import Design
from fabopt.performance.strip import Strip
from fabopt.placement.line_order import job_line
from fabopt.search.sizing import NetworkOverhead, Run, Sizing
from fabopt.search.timing import Timing
from fabopt.solution.goal import exposure_of, job_pace
from fabopt.solution.job_view import Line
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

FEW_JOBS = 3
"""The orders of up to so many jobs are tried one by one inside the bounds."""
DESIGN_WORK, LINE_WORK, RUN_WORK, NODE_WORK, MODEL_WORK = 900, 250, 120, 0.05, 4_000


class PlacedJob(NamedTuple):
    """A job's nodes in the order of its line, and how it runs on them."""

    nodes: Ints
    strip: Strip
    run: Run


class JobPlacer:
    """It starts with the largest job first. Times are worked out only as far as the limit."""

    def __init__(
        self, sizing: Sizing, design: Design, limit: float, stop: StoppingRule | None
    ) -> None:
        self.sizing, self.design, self._limit, self._stop = sizing, design, limit, stop
        self._paths = design_paths(design)
        self._campus_s = campus_latency_s(design)
        totals = design.totals
        network_w = totals.watts - sizing.nodes * sizing.servers.node_w
        self._overhead = NetworkOverhead(totals.usd, network_w, exposure_of(design))
        self._count(DESIGN_WORK + 4 * NODE_WORK * sizing.nodes)
        ideals_s = [run.useful_step_s for run in sizing.ideal_runs]
        self._cutoffs_s = [
            sizing.allowance_s(task, ideals_s, self._overhead, limit)
            for task in range(len(ideals_s))
        ]
        self._lines: dict[tuple[int, int, int], tuple[Ints, Strip]] = {}
        self._placed: dict[tuple[str, int], PlacedJob] = {}
        self._starts = [0] * len(sizing.tasks)
        for jobs in map(sizing.in_standard_order, sizing.scenarios):
            ends = accumulate((sizing.allotments[task] for task in jobs), initial=0)
            for task, start in zip(jobs, ends, strict=False):
                self._starts[task] = start
        self.is_best_order = len(sizing.scenarios) == len(sizing.tasks)
        self.ran_cp_sat = False

    @property
    def placed(self) -> list[PlacedJob]:
        """By job."""
        return [self._at(task, start) for task, start in enumerate(self._starts)]

    @property
    def score(self) -> float:
        runs = [job.run for job in self.placed]
        is_whole = all(run.pick for run in runs)
        return self.sizing.design_score(self.design, runs, self._overhead) if is_whole else math.inf

    def move_late_jobs(self, misfits: Counter[str], most_work: float) -> None:
        """Each job that is over the limit by itself trades places with another, if it can.

        If it has no place at all, no order will do. `misfits` counts those, to try them first.
        """
        sizing, keys = self.sizing, self.sizing.job_key
        for jobs in map(sizing.in_standard_order, sizing.scenarios):
            for task in sorted(jobs, key=lambda task: -misfits[keys(task)]):
                if self._fits(task, self._starts[task]):
                    continue
                if not misfits[keys(task)] and self._swap(task, jobs):
                    continue
                starts = self._possible_starts(task, jobs)
                if RUN_WORK * len(starts) > most_work:
                    return
                if not any(self._fits(task, start) for start in starts):
                    misfits[keys(task)] += 1
                    self.is_best_order = True
                    return
                self._swap(task, jobs)

    def _fits(self, task: int, start: int) -> bool:
        return self._at(task, start).run.pick is not None

    def _swap(self, task: int, jobs: Sequence[int]) -> bool:
        """With a job of its size, if both are then within the limit."""
        starts, sizes = self._starts, self.sizing.allotments
        for other in (other for other in jobs if sizes[other] == sizes[task]):
            if self._fits(task, starts[other]) and self._fits(other, starts[task]):
                starts[task], starts[other] = starts[other], starts[task]
                return True
        return False

    def _possible_starts(self, task: int, jobs: Sequence[int]) -> list[int]:
        return subset_sums([self.sizing.allotments[other] for other in jobs if other != task])

    def reorder(self, most_work: float) -> None:
        """Finds the best order of each scenario's jobs, unless that takes more work."""
        several = [jobs for jobs in self.sizing.scenarios if len(jobs) > 1]
        are_proven = [self._reorder(jobs, most_work / len(several)) for jobs in several]
        self.is_best_order = all(are_proven)

    def _reorder(self, jobs: Sequence[int], most_work: float) -> bool:
        sizing = self.sizing
        alike: dict[str, list[int]] = {}
        for task in sizing.in_standard_order(jobs):
            alike.setdefault(sizing.job_key(task), []).append(task)
        kinds = list(alike.values())
        sums = [self._possible_starts(its[0], jobs) for its in kinds]
        if len(kinds) == 1 or RUN_WORK * sum(map(len, sums)) > most_work:
            return len(kinds) == 1
        costs = []
        for its, starts in zip(kinds, sums, strict=True):
            costs.append({start: self._cost(its[0], start) for start in starts})
            costs[-1] = {start: cost for start, cost in costs[-1].items() if cost < math.inf}
            if len(costs[-1]) < len(its):
                return True
        if all(
            by_start.get(self._starts[task]) == min(by_start.values())
            for its, by_start in zip(kinds, costs, strict=True)
            for task in its
        ):
            return True
        # Loading CP-SAT takes longer than most solves, and a lone job needs no order.
        from fabopt_formulations.job_order import JobKind, order_jobs

        pairs = zip(kinds, costs, strict=True)
        asked = [JobKind(len(its), sizing.allotments[its[0]], by_start) for its, by_start in pairs]
        order = order_jobs(asked, most_work / 1e6, self._stop.left_s if self._stop else 1e6)
        self.ran_cp_sat = True
        self._count(MODEL_WORK + 1e6 * order.deterministic_s + 30 * sum(map(len, costs)))
        if order.starts is not None:
            before, old_starts = self._sum(jobs), list(self._starts)
            for its, starts in zip(kinds, order.starts, strict=True):
                for task, start in zip(its, starts, strict=True):
                    self._starts[task] = start
            self._starts = self._starts if self._sum(jobs) < before else old_starts
        return order.is_proven

    def _sum(self, jobs: Sequence[int]) -> float:
        return math.fsum(self._cost(task, self._starts[task]) for task in jobs)

    def _cost(self, task: int, start: int) -> float:
        """What a job adds to the objective there; inf if it is over the limit by itself."""
        run, sizing = self._at(task, start).run, self.sizing
        pace = job_pace(sizing.tasks[task], run.step_time_s, sizing.ideals_s[task], run.goodput)
        return sizing.servers.objective.job_cost(pace) if run.pick else math.inf

    def line_at(self, task: int, start: int) -> tuple[Ints, Strip]:
        """The nodes that a job gets if it starts there, and its strip."""
        sizing = self.sizing
        nodes, gpus = sizing.allotments[task], sizing.max_gpus[task]
        if (start, nodes, gpus) not in self._lines:
            line = job_line(self.design, start, nodes)
            strip = Line(self.design, line).strip(self._paths, self._campus_s, gpus)
            self._lines[start, nodes, gpus] = line, strip
            self._count(LINE_WORK + NODE_WORK * sizing.nodes)
        return self._lines[start, nodes, gpus]

    def _at(self, task: int, start: int) -> PlacedJob:
        sizing = self.sizing
        if (key := (sizing.job_key(task), start)) not in self._placed:
            nodes, strip = self.line_at(task, start)
            scorers, check_time = sizing.servers.scorers_of(task), partial(self._count, 0)
            timings = [Timing(job.scorer, strip, check_time) for job in scorers]
            run = sizing.best_run(task, timings, self._overhead.exposure, self._cutoffs_s[task])
            self._placed[key] = PlacedJob(nodes, strip, run)
            self._count(RUN_WORK * len(timings))
        return self._placed[key]

    def _count(self, work: float) -> None:
        if self._stop:
            self._stop.count(work)


def has_many_jobs(sizing: Sizing) -> bool:
    """In some scenario."""
    return any(len(jobs) > FEW_JOBS for jobs in sizing.scenarios)


def subset_sums(sizes: Sequence[int]) -> list[int]:
    """Where a job can start, if it shares the line with jobs of these sizes."""
    is_sum = np.arange(sum(sizes) + 1) == 0
    for size in filter(None, sizes):
        is_sum[size:] |= is_sum[:-size]
    sums: list[int] = np.flatnonzero(is_sum).tolist()
    return sums
