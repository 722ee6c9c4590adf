"""Placements that were made before, as far as the jobs may still take them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fabopt.instance.choice import allows
from fabopt.instance.job import Job, Layout
from fabopt.performance.training.layouts import check_layout
from fabopt.performance.workload import Workload
from fabopt.placement.builder import Placing
from fabopt.placement.host_pool import NO_HOSTS
from fabopt.solution.blocks import JobResult
from fabopt.solution.built import Built
from fabopt.solution.goal import job_key, tasks_of
from fabopt.solution.opening import host_of_rank, nodes_of
from fabopt.structs import Ints


def why_not_kept(workload: Workload, layout: Layout) -> str | None:
    """None if the job may run with this layout."""
    job = workload.job
    if not all(allows(getattr(job.layout, name), value) for name, value in layout):
        return "the instance no longer permits it"
    if layout.gpus > (job.gpus or layout.gpus):
        return f"it takes {layout.gpus:,} GPUs"
    return check_layout(workload, layout)


def solved_placings(
    built: Built, workloads: Sequence[Workload], most_gpus: int, free: Ints
) -> Iterator[list[Placing]]:
    """The solution's own placement of the jobs, from each scenario that has them all.

    Each comes twice: with only the hosts that have ranks, and then with the idle ones that `solve`
    gave each job too, so that it is timed as it was there.
    """
    if built.solution is None:
        return
    tasks, results = tasks_of(built.solution.instance), built.solution.jobs
    for scenario in sorted({task.scenario for task in tasks}):
        solved = {i: task.job for i, task in enumerate(tasks) if task.scenario == scenario}
        placings = []
        for workload in workloads:
            if (index := _same_job(workload.job, solved)) is None:
                break
            del solved[index]
            placing = _placing(results[index], built, free)
            if placing.layout.gpus > most_gpus or why_not_kept(workload, placing.layout):
                break
            placings.append(placing)
        else:
            if all(np.isin(placing.hosts, free).all() for placing in placings):
                yield [placing._replace(idle=NO_HOSTS) for placing in placings]
                yield placings


def _placing(job: JobResult, built: Built, free: Ints) -> Placing:
    hosts = host_of_rank(job, built.node)[:: built.host_gpus]
    given = nodes_of(job.placement.nodes + job.placement.idle_nodes)
    is_given = np.isin(built.cluster.domain_of_host[free], given)
    return Placing(math.inf, job.layout, hosts, np.setdiff1d(free[is_given], hosts))


def _same_job(job: Job, others: dict[int, Job]) -> int | None:
    """The one that is alike in all, or else in all but its name, or else in its name."""
    alike = [index for index, other in others.items() if job_key(other) == job_key(job)]
    named = [index for index, other in others.items() if other.name == job.name]
    return next(iter([index for index in alike if index in named] or alike or named), None)
