"""Rechecks a saved placement: its hosts, layouts, step times and claims."""

from collections.abc import Iterator

import numpy as np

from fabopt.host_lists import expand_hosts
from fabopt.performance.training.layouts import check_layout
from fabopt.performance.workload import Workload
from fabopt.solution.built import Built, built_of
from fabopt.solution.goal import relative_gap
from fabopt.solution.placed import Placed
from fabopt.solution.placed_measures import Baseline, measure_jobs, objective_of_jobs, status_of
from fabopt.structs import Ints
from fabopt.verification.choices import obeys
from fabopt.verification.faults import ROUNDING, differences


def placement_problems(placed: Placed) -> tuple[str, ...]:
    """What is wrong with a saved placement. Its bound and ideal times take a search to recheck."""
    try:
        return tuple(_problems(placed))
    except (ValueError, LookupError, ArithmeticError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        return (f"the placement cannot be rescored: {reason}",)


def _problems(placed: Placed) -> Iterator[str]:
    if placed.fabric is None:
        if placed.jobs or placed.status in ("optimal", "feasible"):
            yield f"status: is {placed.status}, but the file holds no fabric"
        return
    if len(placed.jobs) != len(placed.instance.jobs):
        yield f"jobs: has {len(placed.jobs)} entries, and the instance {len(placed.instance.jobs)}"
        return
    built = built_of(placed.fabric, placed.catalog)
    workloads = [built.workload(j, placed.catalog, placed.time_model) for j in placed.instance.jobs]
    hosts = [built.numbers(job.hosts, "jobs.hosts") for job in placed.jobs]
    idle = [_numbers(built, job.idle_hosts, "jobs.idle_hosts") for job in placed.jobs]
    free = _numbers(built, placed.fabric.free_hosts, "free_hosts")
    taken = np.concatenate(hosts + idle)
    if len(np.intersect1d(taken, free)) < len(taken):
        yield "jobs: a host is listed twice, or is not free"
        return
    if faults := [fault for i, w in enumerate(workloads) for fault in _layout(placed, i, w)]:
        yield from faults
        return
    baselines = [
        Baseline(_numbers(built, job.baseline_hosts, "baseline_hosts"), job.baseline_request)
        for job in placed.jobs
    ]
    layouts = [job.layout for job in placed.jobs]
    ideals_s = [job.ideal_step_time_s for job in placed.jobs]
    counted = measure_jobs(built, workloads, layouts, hosts, idle, baselines, ideals_s)
    for index, (job, recount) in enumerate(zip(placed.jobs, counted, strict=True)):
        repair = {"moved_ranks": job.moved_ranks, "replaced": job.replaced}
        yield from differences(f"jobs[{index}]", job, recount.model_copy(update=repair))
    objective = objective_of_jobs(workloads, counted)
    bound = placed.bound or 0.0
    yield from differences("objective", placed.objective, objective)
    if not 0 < bound <= objective * (1 + ROUNDING):
        yield f"bound: must be above 0 and at most the objective, {objective:.13g}"
        return
    gap = relative_gap(objective, bound)
    yield from differences("gap", placed.gap, gap)
    yield from differences("status", placed.status, status_of(gap, placed.search.gap_asked))


def _numbers(built: Built, host_list: str, field: str) -> Ints:
    return built.numbers(expand_hosts(host_list, field), field)


def _layout(placed: Placed, index: int, workload: Workload) -> Iterator[str]:
    job = placed.jobs[index]
    field = f"jobs[{index}]"
    for name, value in job.layout:
        yield from obeys(f"{field}.layout.{name}", getattr(workload.job.layout, name), value)
    needed = -(-job.layout.gpus * workload.node.hosts // workload.node.gpus)
    if len(job.hosts) != needed:
        yield f"{field}.hosts: has {len(job.hosts):,} hosts, and its layout needs {needed:,}"
    elif job.layout.gpus > (workload.job.gpus or job.layout.gpus):
        yield f"{field}.layout: takes {job.layout.gpus:,} GPUs, more than the job has"
    elif fault := check_layout(workload, job.layout):
        yield f"{field}.layout: {fault}"
