"""Plans: an outline with each campus's nodes, and each job's part on each campus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from fabopt.fabric.long_haul.equipment import LitRoute, gbps_by_span
from fabopt.instance.job import Job
from fabopt.performance.crossing import spans_gbps
from fabopt.search.campuses.outlines import Outline
from fabopt.search.campuses.pacing import FREE_NETWORK, Pacing, workload_of
from fabopt.search.campuses.part_limits import Slowdowns
from fabopt.search.question import ROUNDING
from fabopt.solution.campuses.holding import Holding, routers_of
from fabopt.solution.campuses.spread import Spread, part_of, step_time_s
from fabopt.solution.goal import allotments

Times = Mapping[int, Sequence[float]]
"""By campus, a time for each of its parts."""


class Lie(NamedTuple):
    """Where the jobs of one scenario lie."""

    whole: dict[int, tuple[int, int]]
    """By job, its campus and the most nodes that it asks for there."""
    spread: Spread | None


@dataclass(frozen=True, eq=False)
class Plan:
    """All that is left open is the bandwidth of the spans, and each campus's fabric."""

    outline: Outline
    active: dict[int, int]
    spares: dict[int, int]
    lies: tuple[Lie, ...]

    @cached_property
    def spreads(self) -> dict[int, Spread]:
        pairs = zip(self.outline.ways, self.lies, strict=True)
        return {way.task: lie.spread for way, lie in pairs if lie.spread}

    @cached_property
    def jobs(self) -> dict[int, dict[int, Job]]:
        """By campus, its parts by job."""
        sizing, jobs = self.outline.sizing, {campus: dict[int, Job]() for campus in self.active}
        for tasks, lie in zip(sizing.scenarios, self.lies, strict=True):
            for task in tasks:
                job = sizing.tasks[task].job
                if task in lie.whole:
                    campus, nodes = lie.whole[task]
                    gpus = job.gpus and min(job.gpus, nodes * sizing.servers.node.gpus)
                    jobs[campus][task] = job.model_copy(update={"gpus": gpus})
                    continue
                spread = self.spreads[task]
                for campus in spread.shares:
                    part = part_of(job, workload_of(sizing, task).model, spread, campus)
                    gpus = spread.gpus(campus) if len(tasks) > 1 else None
                    jobs[campus][task] = part.model_copy(update={"gpus": gpus})
        return jobs

    @cached_property
    def _holdings(self) -> list[Holding]:
        servers = self.outline.sizing.servers
        return [
            Holding(
                campus,
                servers.node.name,
                servers.nic.name,
                self.active[campus],
                self.spares[campus],
                tuple(servers.tasks[task]._replace(job=job) for task, job in jobs.items()),
            )
            for campus, jobs in self.jobs.items()
        ]

    def holdings(self, routes: Sequence[LitRoute] = ()) -> list[Holding]:
        """With the routers of these routes, and front-ends that can fill them."""
        if not routes:
            return self._holdings
        outline, gbps = self.outline, gbps_by_span(routes)
        gpu_gbps = dict.fromkeys(self.active, 0.0)
        for route in (lit.route for lit in routes if not self.spreads):
            for campus in (route.one, route.other):
                gpus = self.active[campus] * outline.sizing.servers.node.gpus
                gpu_gbps[campus] += (route.span.gbps or 0) / gpus
        for spread, exchange in zip(self.spreads.values(), self.pacing.exchanges, strict=True):
            sent_gbps = min(
                spans_gbps(exchange.load, gbps) * exchange.load.sent, exchange.senders_gbps
            )
            for campus in spread.shares:
                gpu_gbps[campus] = max(gpu_gbps[campus], sent_gbps / spread.sending_gpus(campus))
        ratio_for = partial(outline.lister.site.frontend_ratio, outline.sizing.servers.node)
        return [
            one._replace(
                routers=routers_of(one.campus, routes),
                frontend_ratio=ratio_for(gpu_gbps[one.campus] * (1 - ROUNDING)),
            )
            for one in self._holdings
        ]

    @cached_property
    def pacing(self) -> Pacing:
        outline, node = self.outline, self.outline.sizing.servers.node
        given: dict[int, dict[int, int]] = {}
        for holding in self._holdings:
            shares = allotments(holding.parts, node, holding.active_nodes)
            for task, nodes in zip(self.jobs[holding.campus], shares, strict=True):
                given.setdefault(task, {})[holding.campus] = nodes
        nodes_by_way = [
            lie.spread.one_campus_nodes(given[way.task])
            if lie.spread
            else sum(given[way.task].values())
            for way, lie in zip(outline.ways, self.lies, strict=True)
        ]
        site = outline.lister.site
        senders = [
            min(one.sending_gpus(c) * site.sending_gbps(c, node) for c in one.shares) if one else 0
            for _, one in self.lies
        ]
        whole = {task: sum(given[task].values()) for lie in self.lies for task in lie.whole}
        return outline.pacing_with(nodes_by_way, senders, whole)

    def times_s(self, routes: Sequence[LitRoute], own_s: Times, ideals_s: Times) -> list[float]:
        """By job, from the times of each campus's parts."""
        parts: dict[int, list[tuple[float, float]]] = {}
        for campus, jobs in self.jobs.items():
            for task, *times in zip(jobs, own_s[campus], ideals_s[campus], strict=True):
                parts.setdefault(task, []).append((times[0], times[1]))
        floors, crossings_s = self.pacing.floors, self.pacing.crossings_s(routes)
        return [
            step_time_s(run.step_time_s, crossings_s[n], parts[n]) for n, run in enumerate(floors)
        ]

    def most_s(self, times_s: Sequence[float], limit: float) -> list[float]:
        """By job, the time that keeps to a score if the others take these."""
        runs, sizing = self.pacing.floors, self.outline.sizing
        useful_s = [time_s / run.goodput for time_s, run in zip(times_s, runs, strict=True)]
        return [
            run.goodput * float(sizing.allowance_s(task, useful_s, FREE_NETWORK, limit))
            for task, run in enumerate(runs)
        ]

    def dealt_s(self, times_s: Sequence[float], limit: float) -> list[float]:
        """By job, if all get the same share of the room between these times and a score."""
        if not (times_s and self.outline.sizing.servers.objective.shares_slack):
            return self.most_s(times_s, limit)
        # Every score is in proportion to the jobs' times.
        stretch = limit / self.pacing.score_of(times_s)
        return [stretch * time_s for time_s in times_s]

    def slowdowns(
        self, routes: Sequence[LitRoute], ideals_s: Times, times_s: Sequence[float]
    ) -> dict[int, Slowdowns]:
        """By campus, how far its fabric may slow its parts if the jobs are to take these times."""
        crossings_s, runs = self.pacing.crossings_s(routes), self.pacing.floors
        return {
            campus: tuple(
                1 + (times_s[task] - crossings_s[task] - max(runs[task].step_time_s, own_s)) / own_s
                for task, own_s in zip(jobs, ideals_s[campus], strict=True)
            )
            for campus, jobs in self.jobs.items()
        }
