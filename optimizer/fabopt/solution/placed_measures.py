"""A placement's figures, counted rank by rank: for `place` to report, and `verify` to recheck."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fabopt.errors import InputError
from fabopt.fabric.figures import ROUNDING
from fabopt.instance.job import Layout
from fabopt.performance.cluster import routed_breakdown
from fabopt.performance.training.step import StepTime
from fabopt.performance.workload import Workload
from fabopt.solution.blocks import Status
from fabopt.solution.built import Built
from fabopt.solution.placed import PlacedJob, SlurmRequest
from fabopt.solution.placed_score import exposed_s, rivals_of, score_jobs, weights_per_s
from fabopt.structs import Ints


class Baseline(NamedTuple):
    """The hosts that Slurm gives a job, and how it was asked."""

    hosts: Ints
    request: SlurmRequest | None


def measure_jobs(
    built: Built,
    workloads: Sequence[Workload],
    layouts: Sequence[Layout],
    hosts: Sequence[Ints],
    idle: Sequence[Ints],
    baselines: Sequence[Baseline],
    ideals_s: Sequence[float],
) -> list[PlacedJob]:
    steps = _steps(built, workloads, layouts, hosts, idle)
    others: Sequence[StepTime | None] = [None] * len(steps)
    if all(len(each.hosts) for each in baselines):
        with suppress(InputError):
            others = _steps(built, workloads, layouts, [b.hosts for b in baselines])
    return [
        PlacedJob(
            name=workloads[index].job.name,
            gpus=layouts[index].gpus,
            layout=layouts[index],
            baseline_step_time_s=other.step_time_s if other else None,
            ideal_step_time_s=ideals_s[index],
            exposed_s=exposed_s(step),
            baseline_exposed_s=exposed_s(other) if other else None,
            baseline_request=baselines[index].request,
            baseline_hosts=built.host_list(baselines[index].hosts),
            hosts=tuple(built.names[host] for host in hosts[index].tolist()),
            idle_hosts=built.host_list(idle[index]),
            **dict(step),
        )
        for index, (step, other) in enumerate(zip(steps, others, strict=True))
    ]


def _steps(
    built: Built,
    workloads: Sequence[Workload],
    layouts: Sequence[Layout],
    hosts: Sequence[Ints],
    idle: Sequence[Ints] = (),
) -> list[StepTime]:
    """Only on a solution, which has no `links`, does a job hold idle hosts."""
    if built.links is None:
        return score_jobs(workloads, layouts, built.cluster, hosts, idle)
    steps = []
    for index, (workload, layout) in enumerate(zip(workloads, layouts, strict=True)):
        traffic = built.link_traffic(workload, layout, hosts[index], rivals_of(hosts, index))
        steps.append(routed_breakdown(workload, layout, traffic))
    return steps


def objective_of_jobs(workloads: Sequence[Workload], jobs: Sequence[PlacedJob]) -> float:
    weights = weights_per_s(workloads, [job.ideal_step_time_s for job in jobs])
    return math.fsum(weight * job.step_time_s for weight, job in zip(weights, jobs, strict=True))


def status_of(gap: float, gap_asked: float) -> Status:
    return "optimal" if gap <= gap_asked + ROUNDING else "feasible"
