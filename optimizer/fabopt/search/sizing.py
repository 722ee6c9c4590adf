"""One kind and number of servers, and the score of any fabric for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.design import Design
from fabopt.instance.running import Reliability
from fabopt.objectives import FAR, Achievement
from fabopt.performance.failures import Exposure, Training, layout_has_peer
from fabopt.performance.goodput import AMPLE_SPARES, goodput_ceiling, goodput_share
from fabopt.performance.pattern import Pick
from fabopt.search.servers import JobScorer, ServerType
from fabopt.search.timing import Timing
from fabopt.solution.goal import (
    achievement_of,
    allotments,
    job_pace,
    peak_flops,
    server_exposure,
    spare_share,
    training_of,
    unused_hosts,
)

Formula = Callable[[Reliability, Exposure, Training, int], float]
PAST = 1 + 1e-13
"""So that a figure which is worked out from a limit lies just beyond it, however it is rounded."""
NEAR_IDEAL = 1.005
"""A real network may favor any layout that is this near the fastest on an ideal one."""


class Occupancy(NamedTuple):
    """What a job's goodput depends on, of its layout."""

    nodes: int
    has_peer: bool
    unused_hosts: int = 0
    """In those nodes."""


class NetworkOverhead(NamedTuple):
    """What a fabric adds beside step time."""

    network_usd: float
    network_w: float
    exposure: Exposure | None
    """None is a network that never fails."""


class Run(NamedTuple):
    """How a job runs. Without a pick, the time is one that no pick beats."""

    pick: Pick | None
    step_time_s: float
    goodput: float = 1.0
    """1 where the objective does not count failures."""

    @property
    def useful_step_s(self) -> float:
        """Wall-clock time for each step that is kept."""
        return self.step_time_s / self.goodput


class Sizing:
    """So many active and spare nodes of one kind, and each job's share of them."""

    def __init__(self, servers: ServerType, active: int, spares: int) -> None:
        self.servers = servers
        self.instance = servers.instance
        self.tasks = servers.tasks
        self.active_nodes = active
        self.spare_nodes = spares
        self.nodes = active + spares
        self.servers_usd = self.nodes * servers.node_usd
        self.allotments = allotments(self.tasks, servers.node, active)
        self.max_gpus = [task.job.gpus or active * servers.node.gpus for task in self.tasks]
        self._goodputs: dict[tuple[Formula, int, Occupancy, Exposure | None], float] = {}
        self._trainings: dict[tuple[int, Occupancy, int], Training] = {}

    @cached_property
    def context(self) -> DesignContext:
        servers = self.servers
        parts = servers.catalog, servers.node, servers.nic
        return DesignContext(self.instance, *parts, self.active_nodes, self.spare_nodes)

    @property
    def size_key(self) -> tuple[str, str, int]:
        """The same for sizings that differ only in their spares."""
        return self.servers.node.name, self.servers.nic.name, self.active_nodes

    def with_spares(self, spares: int) -> "Sizing":
        if spares == self.spare_nodes:
            return self
        return Sizing(self.servers, self.active_nodes, spares)

    @cached_property
    def paying_spares(self) -> int:
        """The permitted number of spares that gives the cheapest useful token, before any fabric.

        A spare costs what any node does, with its ports and energy, so no price is needed.
        """
        spares, most = self.servers.spares_to_settle(self.active_nodes) or (self.spare_nodes,) * 2
        if spares == most or math.inf in self.ideals_s:
            return spares
        ample, best, best_yield = self._tokens_per_s(AMPLE_SPARES), spares, 0.0
        while spares <= most and ample / (self.active_nodes + spares) > best_yield:
            if (each := self.node_yield(spares)) > best_yield:
                best, best_yield = spares, each
            spares += 1 + spares // 64
        return best

    def node_yield(self, spares: int) -> float:
        """Useful tokens a second for each node bought, on an ideal network with so many spares."""
        return self._tokens_per_s(spares) / (self.active_nodes + spares)

    def _tokens_per_s(self, spares: int) -> float:
        servers = server_exposure(self.servers.node, self.active_nodes)
        exposure = replace(servers, optical_host_links=servers.nics)
        jobs = enumerate(zip(self._occupancies, self.ideals_s, strict=True))
        runs = [
            Run(None, ideal_s, self._with_pool(goodput_share, task, its, exposure, spares))
            for task, (its, ideal_s) in jobs
        ]
        return self.achievement(runs, NetworkOverhead(0, 0, None)).useful_tokens_per_s

    @cached_property
    def _occupancies(self) -> list[Occupancy]:
        return [self._fullest_occupancy(task) for task in range(len(self.tasks))]

    def _fullest_occupancy(self, task: int) -> Occupancy:
        """Of the layouts that the job is likely to take, the one that leaves least idle."""
        scorer, nodes = self.servers.scorers_of(task)[0].scorer, self.allotments[task]
        cutoff_s = NEAR_IDEAL * self.ideals_s[task]
        rows = scorer.placements_within(nodes, self.max_gpus[task], cutoff_s)
        gpus, used = max(zip(rows["gpus"].tolist(), rows["nodes"].tolist(), strict=True))
        return Occupancy(used, False, unused_hosts(self.servers.node, used, gpus))

    @cached_property
    def scenarios(self) -> list[list[int]]:
        """The jobs of each."""
        by_scenario = groupby(range(len(self.tasks)), lambda task: self.tasks[task].scenario)
        return [list(jobs) for _, jobs in by_scenario]

    def job_key(self, task: int) -> str:
        """The same for jobs that are alike in all but their names."""
        return f"{self.allotments[task]} {self.servers.job_keys[task]}"

    def in_standard_order(self, jobs: Sequence[int]) -> list[int]:
        """The largest first. It does not depend on how the jobs are listed or named."""
        return sorted(jobs, key=lambda task: (-self.allotments[task], self.job_key(task)))

    @cached_property
    def ideals_s(self) -> list[float]:
        """By job, its least step time on an ideal network."""
        picks = (
            self.servers.scorers_of(task)[0].ideal.fastest(nodes)
            for task, nodes in enumerate(self.allotments)
        )
        return [pick.step_time_s if pick else math.inf for pick in picks]

    @cached_property
    def ideal_runs(self) -> list[Run]:
        """By job, a bound on how it runs on a network that is ideal and never fails."""
        return [
            self.best_run(
                task, [job.ideal for job in self.servers.scorers_of(task)], None, math.inf
            )
            for task in range(len(self.tasks))
        ]

    @cached_property
    def least_score(self) -> float:
        """With a network that is ideal and free."""
        return self.score(self.ideal_runs, NetworkOverhead(0, 0, None))

    def score(self, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        if not self.tasks and self.servers.objective.takes_jobs:
            return 0.0
        if math.inf in (*self.ideals_s, *(run.step_time_s for run in runs)):
            return math.inf
        return self.servers.objective.score(self.achievement(runs, overhead))

    def design_score(self, design: Design, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        """With the jobs placed on a design, to run so."""
        return self.score(runs, overhead)

    def score_at(self, useful_steps_s: Sequence[float], overhead: NetworkOverhead) -> float:
        """From each job's time for a useful step, which must be finite."""
        runs = [Run(None, time_s) for time_s in useful_steps_s]
        return self.servers.objective.score(self.achievement(runs, overhead))

    def achievement(self, runs: Sequence[Run], overhead: NetworkOverhead) -> Achievement:
        paces = [
            job_pace(task, run.step_time_s, ideal_s, run.goodput)
            for task, run, ideal_s in zip(self.tasks, runs, self.ideals_s, strict=True)
        ]
        power_kw = (self.nodes * self.servers.node_w + overhead.network_w) / 1000
        total_usd = self.servers_usd + overhead.network_usd
        flops = peak_flops(self.servers.catalog, self.servers.node, self.active_nodes)
        return achievement_of(self.instance, paces, total_usd, power_kw, flops)

    def allowance_s(
        self, task: int, floors_s: Sequence[float], overhead: NetworkOverhead, limit: float
    ) -> float:
        """With the other jobs at their floors: the time for a useful step that breaks a limit.

        Like the scores, it takes arrays as it takes numbers.
        """
        if math.isinf(limit) or np.isinf(floors_s).any():
            return math.inf
        achieved = self.achievement([Run(None, floor_s) for floor_s in floors_s], overhead)
        allowed_s = self.servers.objective.allowance_s(achieved, task, limit * PAST)
        return cast(float, np.where(allowed_s < FAR / 2 * floors_s[task], allowed_s, math.inf)[()])

    def most_network_usd(self, limit: float) -> float:
        """A network that costs more is over the limit, however fast and frugal it is."""
        if math.isinf(limit) or not self.servers.objective.counts_lifetime_cost:
            return math.inf
        dearer = self.score(self.ideal_runs, NetworkOverhead(1e9, 0, None))
        return 1e9 * (limit * PAST - self.least_score) / (dearer - self.least_score) * (1 + 1e-9)

    def best_run(
        self, task: int, timings: Sequence[Timing], exposure: Exposure | None, cutoff_s: float
    ) -> Run:
        """The run that makes most progress, from a timing for each of the job's scorers.

        Without an exposure it is a bound: as if every layout with ZeRO off had a peer.
        """
        best = Run(None, cutoff_s)
        for job, timing in zip(self.servers.scorers_of(task), timings, strict=True):
            if self.counts_failures(task):
                best = self._most_useful(job, timing, exposure, best)
            elif pick := timing.fastest(self.allotments[task], cutoff_s):
                best = Run(pick, pick.step_time_s)
        return best

    def _most_useful(
        self, job: JobScorer, timing: Timing, exposure: Exposure | None, best: Run
    ) -> Run:
        """Idle nodes are spares, so a slower layout on fewer nodes may make more progress.

        The ideal network's fastest pick on at most so many nodes bounds the time, and its size
        bounds the goodput, of every pick from that size up.
        """
        task, nodes = job.task, self.allotments[job.task]
        while nodes and (ideal := job.ideal.fastest(nodes, best.useful_step_s)):
            ceiling = self.goodput_ceiling(task, ideal.nodes, job.may_have_peer)
            pick = None
            if ideal.step_time_s < ceiling * best.useful_step_s:
                pick = timing.fastest(nodes, ceiling * best.useful_step_s)
            if pick:
                goodput = ceiling
                if exposure:
                    goodput = self.goodput(task, self.occupancy(pick), exposure)
                run = Run(pick, pick.step_time_s, goodput)
                best = run if run.useful_step_s < best.useful_step_s else best
            elif math.isinf(best.step_time_s):
                break
            nodes = (pick or ideal).nodes - 1
        return best

    def occupancy(self, pick: Pick) -> Occupancy:
        node = self.servers.node
        has_peer = layout_has_peer(pick.layout, node.gpus)
        return Occupancy(pick.nodes, has_peer, unused_hosts(node, pick.nodes, pick.layout.gpus))

    def counts_failures(self, task: int) -> bool:
        return self.servers.objective.counts_failures

    def goodput(self, task: int, occupancy: Occupancy, exposure: Exposure | None) -> float:
        return self._goodput(goodput_share, task, occupancy, exposure)

    def goodput_ceiling(self, task: int, nodes: int, has_peer: bool) -> float:
        """Of a job that works on so many of its nodes or more, on a network that never fails."""
        return self._goodput(goodput_ceiling, task, Occupancy(nodes, has_peer), None)

    def _goodput(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure | None
    ) -> float:
        key = formula, task, occupancy, exposure
        if key not in self._goodputs:
            parts = exposure or server_exposure(self.servers.node, self.nodes)
            self._goodputs[key] = self._with_pool(formula, task, occupancy, parts, self.spare_nodes)
        return self._goodputs[key]

    def _with_pool(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure, spares: int
    ) -> float:
        servers, given = self.servers, self.allotments[task]
        spares, trays = spare_share(servers.node, spares, given, self.active_nodes)
        if (key := (task, occupancy, trays)) not in self._trainings:
            self._trainings[key] = training_of(
                self.instance,
                servers.catalog,
                self.tasks[task].job,
                servers.node,
                servers.nic,
                occupancy.nodes,
                occupancy.has_peer,
                given - occupancy.nodes,
                trays + occupancy.unused_hosts,
            )
        return formula(self.instance.reliability, exposure, self._trainings[key], spares)
