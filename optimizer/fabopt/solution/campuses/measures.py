"""The figures of several campuses together, counted from their own solutions and their spans."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from fabopt.catalog.catalog import Catalog
from fabopt.errors import InputError
from fabopt.fabric.long_haul.bill import LONG_HAUL, long_haul_lines, route_usd
from fabopt.fabric.long_haul.equipment import LitRoute, gbps_by_span
from fabopt.fabric.long_haul.spans import SpanMap
from fabopt.instance.campuses import campus_numbers, campuses_of
from fabopt.instance.instance import Instance
from fabopt.instance.resolve import model_of
from fabopt.performance.cluster import routed_breakdown
from fabopt.performance.crossing import packings_of
from fabopt.performance.goodput import ReliabilityReport, reliability_report
from fabopt.performance.reliability.economics import economics_report
from fabopt.performance.strip import Strip
from fabopt.performance.traffic.closed_form import count_pattern
from fabopt.performance.training.layouts import layout_table
from fabopt.performance.workload import Workload, workload_of
from fabopt.solution.blocks import ComputeResult, Cost, HallResult, JobResult, Placement
from fabopt.solution.campuses.failures import Share, crossing_training, joined_exposure
from fabopt.solution.campuses.holding import campus_halls, router_racks, routers_kw, routers_of
from fabopt.solution.campuses.records import Crossing, SpanResult
from fabopt.solution.campuses.spread import Spread, added_s, frontend_gbps, step_time_s
from fabopt.solution.goal import (
    Task,
    achievement_of,
    allotments,
    job_pace,
    objective_of,
    peak_flops,
    tasks_of,
    tokens_per_step,
)
from fabopt.solution.opening import design_of, nodes_of
from fabopt.solution.solution import Solution


class Joined:
    """Campuses with their spans. Nodes are numbered campus by campus."""

    def __init__(
        self,
        instance: Instance,
        catalog: Catalog,
        campuses: Sequence[Solution],
        lit_routes: Sequence[LitRoute],
    ) -> None:
        self.instance, self.catalog, self.lit_routes = instance, catalog, lit_routes
        numbers = campus_numbers(instance.site)
        self.campuses = {numbers[campus.name]: campus for campus in campuses}
        self.designs = {number: design_of(campus) for number, campus in self.campuses.items()}
        contexts = [design.context for design in self.designs.values()]
        self.node, self.nic = contexts[0].node, contexts[0].nic
        self.active_nodes = sum(context.active_nodes for context in contexts)
        self.spare_nodes = sum(context.spare_nodes for context in contexts)
        firsts = accumulate((context.nodes for context in contexts), initial=0)
        self.first_nodes = dict(zip(self.campuses, firsts, strict=False))
        self.spans = SpanMap((lit.route for lit in lit_routes), list(self.campuses))
        self.tasks = tasks_of(instance)

    def fields(self, spreads: Mapping[int, Spread], ideals_s: Sequence[float]) -> dict[str, Any]:
        """Those of a solution. `spreads` has the jobs that cross, by their place among all."""
        instance, halls, cost = self.instance, tuple(self._halls()), self._cost()
        jobs = tuple(self._job(n, spreads.get(n), ideal_s) for n, ideal_s in enumerate(ideals_s))
        paces = [
            job_pace(task, job.step_time_s, job.ideal_step_time_s, job.reliability.goodput)
            for task, job in zip(self.tasks, jobs, strict=True)
        ]
        power_kw = sum(hall.power_kw for hall in halls)
        flops = peak_flops(self.catalog, self.node, self.active_nodes)
        achieved = achievement_of(instance, paces, cost.total_usd, power_kw, flops)
        tokens_per_s = achieved.useful_tokens_per_s if jobs else None
        gpus = self.active_nodes * self.node.gpus
        return {
            "objective": objective_of(instance).value(achieved),
            "compute": ComputeResult(
                node=self.node.name, gpus=gpus, spare_nodes=self.spare_nodes, nic=self.nic.name
            ),
            "halls": halls,
            "spans": tuple(map(self._span, self.lit_routes)),
            "cost": cost,
            "jobs": jobs,
            "reliability": max(jobs, key=lambda job: job.gpus).reliability if jobs else None,
            "economics": economics_report(
                cost.total_usd, power_kw, tokens_per_s, instance.economics
            ),
        }

    def parts(self, task: Task) -> dict[int, JobResult]:
        """By campus."""
        return {
            number: job
            for number, campus in self.campuses.items()
            for job in campus.jobs
            if (job.name, job.scenario) == (task.job.name, task.scenario_name)
        }

    def workload(self, task: Task) -> Workload:
        catalog, time_model = self.catalog, next(iter(self.campuses.values())).time_model
        parts = model_of(task.job, catalog), self.node, catalog.gpus[self.node.gpu], self.nic
        return workload_of(task.job, *parts, time_model, self.instance.fabric.sharp)

    def _span(self, lit: LitRoute) -> SpanResult:
        site, route = self.instance.site, lit.route
        return SpanResult(
            from_=campuses_of(site)[route.one].name,
            to=campuses_of(site)[route.other].name,
            km=route.km,
            gbps=lit.gbps,
            fiber_pairs=lit.fiber_pairs,
            usd=route_usd(lit, self.instance.procurement),
            route=route.number,
            delay_s=route.delay_s,
            optic=lit.optic.name,
            waves=lit.waves,
            line_system=lit.line_system.name,
            amplifiers=lit.amplifiers,
            router=lit.router.name,
            routers=lit.routers,
            client_ports=lit.client_ports,
            client_gbps=lit.client_gbps,
        )

    def _halls(self) -> Iterable[HallResult]:
        """Those of the campuses in use, in the instance's order."""
        results = {hall.name: hall for campus in self.campuses.values() for hall in campus.halls}
        for number in () if self.instance.networks.frontend else self.campuses:
            # Its campus knows the routers only as power and racks that are reserved.
            hall = campus_halls(campuses_of(self.instance.site)[number])[0]
            routers, own = routers_of(number, self.lit_routes), results[hall.name]
            kw, racks = routers_kw(routers), router_racks(routers, hall, self.node)
            added = {"power_kw": kw, "power_limit_kw": kw, "racks": racks, "rack_limit": racks}
            sums = {
                name: value + added[name]
                for name, value in own
                if name in added and value is not None
            }
            results[hall.name] = own.model_copy(update=sums)
        return (results[hall.name] for hall in self.instance.site.halls if hall.name in results)

    def _cost(self) -> Cost:
        costs = [campus.cost for campus in self.campuses.values() if campus.cost]
        by_network: dict[str, float] = {}
        for name, usd in (pair for cost in costs for pair in cost.by_network.items()):
            by_network[name] = round(by_network.get(name, 0) + usd, 2)
        builtin_usd = sum(cost.builtin_price_share * cost.network_usd for cost in costs)
        for line in long_haul_lines(self.lit_routes, self.instance.procurement):
            by_network[LONG_HAUL] = round(by_network.get(LONG_HAUL, 0) + line.total_usd, 2)
            builtin_usd += line.total_usd * line.item.has_builtin_price
        network_usd = round(sum(by_network.values()), 2)
        servers_usd = round(sum(cost.servers_usd for cost in costs), 2)
        return Cost(
            network_usd=network_usd,
            by_network=by_network,
            servers_usd=servers_usd,
            total_usd=round(servers_usd + network_usd, 2),
            builtin_price_share=round(builtin_usd / network_usd, 6) if network_usd else 0,
            builtin_server_price=costs[0].builtin_server_price,
        )

    def _job(self, index: int, spread: Spread | None, ideal_s: float) -> JobResult:
        task = self.tasks[index]
        parts = self.parts(task)
        largest = max(parts.values(), key=lambda part: part.gpus)
        fields: dict[str, Any] = dict(largest)
        fields |= {"placement": self._placement(parts), "ideal_step_time_s": ideal_s}
        if spread:
            fields |= self._crossing(index, spread, ideal_s)
            fields["reliability"] = self._reliability(task, spread)
        elif (lost_s := ideal_s - largest.ideal_step_time_s) > 0:
            # Its campus has given it more nodes than its share of the cluster.
            fields["step_time_s"] += lost_s
            fields["breakdown"] = largest.breakdown | {"fabric": lost_s}
        time_s = fields["step_time_s"]
        return JobResult(**fields | {"tokens_per_s": tokens_per_step(task.job) / time_s})

    def _crossing(self, index: int, spread: Spread, ideal_s: float) -> dict[str, Any]:
        task, layout = self.tasks[index], spread.layout
        workload, parts = self.workload(task), self.parts(task)
        given = {n: _nodes_in(part.placement) for n, part in parts.items()}
        allotted = allotments(self.tasks, self.node, self.active_nodes)[index]
        nodes = min(spread.one_campus_nodes(given), allotted)
        packing = next((p for p in packings_of(workload, layout) if p.nodes <= nodes), None)
        if packing is None:
            raise InputError(f"job {task.job.name}: its layout needs more than {nodes:,} nodes")
        traffic = count_pattern(workload, layout, packing.pattern, Strip(nodes, layout.gpus))
        alone = routed_breakdown(workload, layout, traffic)
        senders_gbps = min(
            spread.sending_gpus(n) * frontend_gbps(self.campuses[n].instance.networks, self.node)
            for n in spread.shares
        )
        crossing = layout_table(layout), spread.group, spread.load(self.spans), senders_gbps
        crossing_s = float(added_s(workload, *crossing, gbps_by_span(self.lit_routes))[0])
        times_s = ((part.step_time_s, part.ideal_step_time_s) for part in parts.values())
        time_s = step_time_s(alone.step_time_s, crossing_s, times_s)
        fabric_s = max(time_s - crossing_s - alone.step_time_s, 0)
        order = self.spans.pipeline_order(tuple(sorted(spread.shares)))
        memories_gib = [part.memory_gib for part in parts.values() if spread.group == "dp"]
        return {
            "gpus": layout.gpus,
            "layout": layout,
            "step_time_s": time_s,
            "step_time_error": alone.step_time_error,
            "memory_gib": max([alone.memory_gib, *memories_gib]),
            "mfu": alone.mfu * alone.step_time_s / time_s,
            "breakdown": alone.breakdown | {"fabric": fabric_s, "spans": crossing_s},
            "crossing": Crossing(
                group=spread.group,
                shares={self.campuses[number].name: spread.shares[number] for number in order},
                one_campus_step_time_s=ideal_s + fabric_s,
            ),
        }

    def _placement(self, parts: Mapping[int, JobResult]) -> Placement:
        """With the pattern of its largest part. Each campus's own solution has its own."""

        def moved(field: str) -> tuple[tuple[int, int], ...]:
            return tuple(
                (first + self.first_nodes[number], last + self.first_nodes[number])
                for number, part in parts.items()
                for first, last in getattr(part.placement, field)
            )

        islands = (
            parts[number].placement.island_nodes if number in parts else (0,) * len(design.islands)
            for number, design in self.designs.items()
        )
        return Placement(
            pattern=max(parts.values(), key=lambda part: part.gpus).placement.pattern,
            nodes=moved("nodes"),
            idle_nodes=moved("idle_nodes"),
            island_nodes=tuple(nodes for own in islands for nodes in own),
        )

    def _reliability(self, task: Task, spread: Spread) -> ReliabilityReport:
        designs, parts = self.designs, self.parts(task)
        shares = [
            Share(
                designs[n], its.gpus, len(nodes_of(its.placement.nodes)), _nodes_in(its.placement)
            )
            for n, its in parts.items()
        ]
        training, spares = crossing_training(
            self.instance, self.catalog, task.job, spread.layout, shares
        )
        pools = [
            (share.used, part.reliability.spare_nodes + part.reliability.idle_nodes)
            for share, part in zip(shares, parts.values(), strict=True)
        ]
        return reliability_report(
            self.instance.reliability, joined_exposure(designs.values()), training, spares, pools
        )


def _nodes_in(placement: Placement) -> int:
    return sum(last - first + 1 for first, last in placement.nodes + placement.idle_nodes)
