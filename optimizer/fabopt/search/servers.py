"""The servers that an instance allows, and how its jobs could run on each kind."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from fabopt.catalog.catalog import Catalog
from fabopt.catalog.parts import Gpu, Nic, Node
from fabopt.fabric.costing import prices
from fabopt.instance.choice import CountChoice, Range, allows, listed
from fabopt.instance.instance import Instance
from fabopt.instance.job import Job
from fabopt.instance.resolve import model_of
from fabopt.performance.constants import TimeModel, time_model_of
from fabopt.performance.goodput import AMPLE_SPARES, goodput_share
from fabopt.performance.scorer import Scorer
from fabopt.performance.strip import Strip
from fabopt.performance.workload import workload_of
from fabopt.search.time_memos import TimeMemos, new_time_memos
from fabopt.search.timing import Timing
from fabopt.solution.goal import Task, job_key, objective_of, server_exposure, tasks_of, training_of

AMPLE_SHARE = 0.999
"""Spares that bring goodput this near to its ceiling cover the servers' own failures."""
SIZES_PAST_AMPLE = 3
"""So many larger pools are tried too, since a leaf's failure takes many nodes at once."""
FINE_NODES = 512
"""For the most compute, every count up to this is tried, and half as many in each octave above."""
Scorers = dict[tuple[object, ...], Scorer]
"""Scorers by all that they depend on, for instances with the same jobs and nodes to share."""


class JobScorer(NamedTuple):
    """Scores one job. Where failures count, a second one keeps to layouts with a peer's copy."""

    task: int
    scorer: Scorer
    may_have_peer: bool
    ideal: Timing
    """On a network that limits nothing."""


class ServerType:
    """One kind of node with one kind of NIC, in any of the permitted numbers."""

    def __init__(
        self,
        instance: Instance,
        catalog: Catalog,
        node: Node,
        nic: Nic,
        scorers: Scorers | None = None,
    ) -> None:
        self._scorers = {} if scorers is None else scorers
        self.instance = instance
        self.catalog = catalog
        self.node = node
        self.nic = nic
        self.tasks = tasks_of(instance)
        self.objective = objective_of(instance)
        own_nic = catalog.nics[node.nic]
        self.node_usd = prices.node_usd(node, nic, own_nic, instance.procurement)
        self.node_w = prices.node_w(node, nic, own_nic)
        gpus = instance.compute.gpus
        most_gpus = (gpus.max or 0) if isinstance(gpus, Range) else max(listed(gpus))
        self.most_nodes = most_gpus // node.gpus

    @cached_property
    def job_scorers(self) -> list[JobScorer]:
        job_scorers = []
        for index, (job, _, _) in enumerate(self.tasks):
            job_scorers.append(self._job_scorer(index, job, False))
            if self.objective.counts_failures and allows(job.layout.zero_stage, 0):
                layout = job.layout.model_copy(update={"zero_stage": 0})
                job_scorers.append(
                    self._job_scorer(index, job.model_copy(update={"layout": layout}), True)
                )
        return job_scorers

    def with_scenarios(self, jobs: Sequence[Job]) -> "ServerType":
        """With each of these jobs as a further scenario."""
        wider, first = copy(self), self.tasks[-1].scenario + 1
        wider.tasks = [*self.tasks, *(Task(job, n, job.name) for n, job in enumerate(jobs, first))]
        added = (self._job_scorer(n, job, False) for n, job in enumerate(jobs, len(self.tasks)))
        wider.job_scorers = [*self.job_scorers, *added]
        wider.job_keys = [*self.job_keys, *(f"{job.name} {job_key(job)}" for job in jobs)]
        wider.time_memos = new_time_memos()
        return wider

    def scorers_of(self, task: int) -> list[JobScorer]:
        return [job for job in self.job_scorers if job.task == task]

    @cached_property
    def time_memos(self) -> TimeMemos:
        return new_time_memos()

    @cached_property
    def job_keys(self) -> list[str]:
        return [job_key(task.job) for task in self.tasks]

    def sizes(self) -> Iterator[tuple[int, int]]:
        """Active and spare nodes."""
        islands = self.instance.fabric.islands or ()
        pinned_nodes = sum(island.nodes for island in islands)
        placed = sum(island.spare_nodes or 0 for island in islands)
        open_nodes = sum(island.nodes for island in islands if island.spare_nodes is None)
        for active in self._active_counts():
            for spares in self._spare_counts(active, pinned_nodes):
                is_held = pinned_nodes == active + spares and 0 <= spares - placed <= open_nodes
                if is_held or not islands:
                    yield active, spares

    def spares_to_settle(self, active: int) -> tuple[int, int] | None:
        """The fewest and most spares, where their number is settled ahead of the search."""
        instance, choice = self.instance, self.instance.compute.spare_nodes
        is_open = not (listed(choice) or instance.fabric.islands or self.objective.counts_failures)
        return _spare_limits(choice, active) if is_open and self.tasks else None

    def _job_scorer(self, task: int, job: Job, may_have_peer: bool) -> JobScorer:
        scorer = self.scorer(job)
        ideal = Timing(scorer, Strip(self.most_nodes, scorer.max_gpus))
        return JobScorer(task, scorer, may_have_peer, ideal)

    def scorer(self, job: Job) -> Scorer:
        catalog, sharp = self.catalog, self.instance.fabric.sharp
        model, most_gpus = model_of(job, catalog), self.most_nodes * self.node.gpus
        key = repr(job), repr(model), self._hardware_key, sharp
        # A scorer for more nodes serves too: each strip says how many a job has.
        if key not in self._scorers or self._scorers[key].max_nodes < self.most_nodes:
            workload = workload_of(job, model, *self._hardware, sharp)
            self._scorers[key] = Scorer(workload, job.gpus or most_gpus, self.most_nodes)
        return self._scorers[key]

    @cached_property
    def _hardware(self) -> tuple[Node, Gpu, Nic, TimeModel]:
        return self.node, self.catalog.gpus[self.node.gpu], self.nic, time_model_of(self.catalog)

    @cached_property
    def _hardware_key(self) -> str:
        return repr(self._hardware)

    def _active_counts(self) -> list[int]:
        """Of a range: its start, and each count at which a lone job's ideal time improves."""
        gpus, per_node = self.instance.compute.gpus, self.node.gpus
        if not isinstance(gpus, Range):
            return sorted(count // per_node for count in listed(gpus) if count % per_node == 0)
        least = math.ceil((gpus.min or 1) / per_node)
        every = range(least, self.most_nodes + 1)
        if self.instance.fabric.islands:
            return list(every)
        if not self.objective.takes_jobs:
            return [n for n in every if n // (n & -n) < FINE_NODES or n in (least, every[-1])]
        counts = {least}
        for scenario in {task.scenario for task in self.tasks}:
            jobs = [task.job for task in self.tasks if task.scenario == scenario]
            if len(jobs) > 1:
                least = max(least, math.ceil(sum(job.gpus or 0 for job in jobs) / per_node))
                counts |= {least, sum(math.ceil((job.gpus or 0) / per_node) for job in jobs)}
        for job_scorer in self.job_scorers:
            if (
                sum(task.scenario == self.tasks[job_scorer.task].scenario for task in self.tasks)
                == 1
            ):
                counts |= {nodes for nodes, _ in job_scorer.scorer.useful_nodes(least)}
        return sorted(nodes for nodes in counts if least <= nodes <= self.most_nodes)

    def _spare_counts(self, active: int, pinned_nodes: int) -> list[int]:
        choice = self.instance.compute.spare_nodes
        if listed(choice):
            return sorted(listed(choice))
        if pinned_nodes:
            spares = pinned_nodes - active
            placed = sum(island.spare_nodes or 0 for island in self.instance.fabric.islands or ())
            wanted = choice is not None or self.objective.counts_failures or spares == placed
            return [spares] if wanted and spares >= 0 and allows(choice, spares) else []
        least, largest = _spare_limits(choice, active)
        if not self.objective.counts_failures:
            return [least]
        counts, ample = [least], 0
        for spares in takewhile(lambda size: size <= largest, _pool_sizes()):
            if spares > least:
                counts.append(spares)
            if self._goodput(active, spares) >= AMPLE_SHARE * self._goodput(active, AMPLE_SPARES):
                ample += 1
            if ample > SIZES_PAST_AMPLE:
                break
        return counts

    def _goodput(self, active: int, spares: int) -> float:
        """Of the first job on all the nodes, if the network never failed."""
        parts = self.catalog, self.tasks[0].job, self.node, self.nic
        training = training_of(self.instance, *parts, active, False)
        exposure = server_exposure(self.node, active)
        return goodput_share(self.instance.reliability, exposure, training, spares)


def server_types(
    instance: Instance, catalog: Catalog, scorers: Scorers | None = None
) -> list[ServerType]:
    compute = instance.compute
    return [
        ServerType(instance, catalog, catalog.nodes[node], catalog.nics[nic], scorers)
        for node in listed(compute.node)
        for nic in listed(compute.nic) or (catalog.nodes[node].nic,)
    ]


def _spare_limits(choice: CountChoice, active: int) -> tuple[int, int]:
    least, most = (choice.min or 0, choice.max) if isinstance(choice, Range) else (0, None)
    return least, max(active, least) if most is None else most


def _pool_sizes() -> Iterator[int]:
    """1, 2, 3, 4, 6, 8, 12, 16, ..."""
    yield 1
    for shift in count():
        yield from (2 << shift, 3 << shift)
