"""Seeded sites of two or three tiny campuses, and every design of each.

The list shares the time model, the campuses' instances and the routes' prices with `solve`. It
has its own campuses, splits, layouts, shares and bandwidths, no bound, and no search.
"""

import math
import random
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import fabopt
from brute_force import DesignScorer, Result
from every_design import every_design
from fabopt.fabric.context import DesignContext
from fabopt.fabric.long_haul.bill import route_usd
from fabopt.fabric.long_haul.equipment import gbps_by_span, ways_to_light
from fabopt.fabric.long_haul.spans import SpanMap
from fabopt.instance.campuses import campuses_of, routes_of
from fabopt.instance.resolve import model_of
from fabopt.performance.constants import time_model_of
from fabopt.performance.crossing import packings_of
from fabopt.performance.training.layouts import grids, layout_of, layout_table, layouts_of
from fabopt.performance.workload import Workload, workload_of
from fabopt.solution.campuses.holding import Holding, campus_instance, client_port_gbps, routers_of
from fabopt.solution.campuses.spread import Spread, added_s, frontend_gbps, part_of
from fabopt.solution.goal import tasks_of
from small_instances import plain_instance

WAVE_GBPS = 10
JOB = {"model": "llama3-8b", "seq_len": 8192, "global_batch": 256}
TWO = {
    "compute": {"node": "dgx-h100", "gpus": 256, "spare_nodes": 0},
    "site": {
        "halls": [
            {"name": "a", "power_kw": 205},
            {"name": "b", "power_kw": 205, "position_m": [40_000, 0]},
        ]
    },
    "jobs": [JOB | {"layout": {"cp": 1, "tp": [1, 2], "micro_batch": 1, "recompute": "none"}}],
    "fabric": {"switch": "qm9700", "rails": 8, "planes": 1},
    "max_other_slowdown": None,
}


def tiny_site(seed, objective="step_time"):
    """No campus holds all the nodes. Without `objective` there is no job."""
    rng = random.Random(seed)
    data = plain_instance(seed, objective or "cost")
    count = rng.choice([2, 2, 3])
    nodes = data["compute"]["gpus"] // 2
    hall = data["site"]["halls"][0]
    rooms = [min(math.ceil(nodes / count) + rng.randint(0, 1), nodes - 1) for _ in range(count)]
    halls = [
        {**hall, "name": f"h{n}", "campus": f"c{n}", "power_kw": 3 * room + rng.uniform(1.5, 2.9)}
        for n, room in enumerate(rooms)
    ]
    ends = list(combinations(range(count), 2))
    spans = [
        {
            "from": f"c{a}",
            "to": f"c{b}",
            "km": rng.choice([20, 300]),
            "fiber_pairs": rng.randint(1, 3),
        }
        for a, b in rng.sample(ends, rng.randint(count - 1, len(ends)))
    ]
    data["site"] = {"halls": halls, "spans": spans + spans[:1] * (rng.random() < 0.2)}
    data["catalog"] |= _long_haul(rng) | {"only": ["routers", "coherent_optics"]}
    data["fabric"]["switch"] = rng.choice(["twin", "plain"])
    data["max_other_slowdown"] = None
    if objective:
        data["jobs"][0]["layout"] |= {"zero_stage": 1, "tp": [1, 2], "pp": [1, 2, 4], "ep": [1, 2]}
        data["jobs"][0]["global_batch"] *= rng.choice([2, 8])
        data["jobs"][0]["sync_interval"] = rng.choice([1, 1, 30])
        if seed > 100:
            # With one replica, only stages can cross.
            data["jobs"][0]["model"]["layers"] = 24
            data["jobs"][0]["layout"] |= {"dp": 1, "tp": 2, "pp": [2, 3, 4, 6, 8]}
            data["jobs"][0]["layout"]["virtual_stages"] = [1, 2]
        data["max_slowdown"] = rng.choice([1.1, 1.5, 2.5])
    else:
        del data["jobs"]
    if objective == "step_time" and rng.random() < 0.5:
        data["budget"] = {"network_usd": rng.randint(25, 90) * 1000}
    return data


def _long_haul(rng):
    router = {"cages": 4, "cage_gbps": 20, "rack_units": 1, "power_w": 200, "price_usd": 1500}
    wave = {"gbps": WAVE_GBPS, "reach_km": 400, "waves_per_pair": 2, "power_w": 40}
    line = {"price_usd": 300, "power_w": 20, "amplifier_usd": 100, "lease_usd_per_km": 2}
    return {
        "routers": {"small": router | {"buffer_gb": rng.choice([0.004, 1])}},
        "coherent_optics": {"slow": wave | {"price_usd": rng.choice([100, 900])}},
        "line_systems": {"c-band": line},
    }


def every_site_result(data):
    """Of each design within the limits."""
    return list(OneJobSite(fabopt.parse_instance(data)).results())


class WholeJob(NamedTuple):
    workload: Workload
    layouts: list
    ideal_s: float


class Site:
    """A subclass gives the `outcomes` of each split of the nodes."""

    def __init__(self, instance):
        self.instance, self.catalog = instance, fabopt.catalog_of(instance)
        self.node = self.catalog.nodes[instance.compute.node]
        self.nodes, self.tasks = instance.compute.gpus // self.node.gpus, tasks_of(instance)
        self.servers_usd = self.nodes * self.node.price_usd
        self.packings, self.designs = cache(packings_of), cache(self._every_design)

    def results(self):
        instance, campuses = self.instance, campuses_of(self.instance.site)
        most_usd = self.servers_usd + (instance.budget.network_usd or math.inf) + 0.005
        rooms = (int(campus.halls[0].power_kw // self.node.power_kw) for campus in campuses)
        for split in product(*(range(room + 1) for room in rooms)):
            nodes = {campus: count for campus, count in enumerate(split) if count}
            spans = SpanMap(routes_of(instance.site), list(nodes))
            if sum(split) == self.nodes and spans.is_connected:
                yield from (one for one in self.outcomes(nodes, spans) if one.total_usd <= most_usd)

    def job_of(self, task, nodes):
        parts = self.node, self.catalog.gpus[self.node.gpu], self.catalog.nics[self.node.nic]
        model, constants = model_of(task.job, self.catalog), time_model_of(self.catalog)
        work = workload_of(task.job, model, *parts, constants)
        rows = layouts_of(work, grids(work, nodes * self.node.gpus))
        layouts = [layout_of(row) for row in rows]
        times_s = (self.alone_s(work, layout, nodes) for layout in layouts)
        return WholeJob(work, layouts, min(times_s, default=math.inf))

    def spreads(self, job, nodes):
        for layout, group in product(job.layouts, ("dp", "pp")):
            degree = getattr(layout, group)
            for shares in product(range(degree), repeat=len(nodes)):
                spread = Spread(
                    layout, group, {c: n for c, n in zip(nodes, shares, strict=True) if n}
                )
                if sum(shares) == degree and all(
                    spread.gpus(c) <= nodes[c] * self.node.gpus
                    and (group == "pp" or layout.tp * share % layout.ep == 0)
                    for c, share in spread.shares.items()
                ):
                    yield spread

    def alone_s(self, workload, layout, nodes):
        packings = self.packings(workload, layout)
        return min((one.step_time_s for one in packings if one.nodes <= nodes), default=math.inf)

    def lit(self, spans, load, steps):
        """None if the pairs do not suffice."""
        loads, lit = load.by_span if load else {}, []
        port_gbps = client_port_gbps(self.instance, self.catalog, self.node)
        for ends in spans.needed([load] if load else []):
            share = loads.get(ends, 0) / max(loads.values(), default=1) / len(spans.routes[ends])
            for route in spans.routes[ends]:
                gbps = max(steps * WAVE_GBPS * share, 1)
                lit.append(next(ways_to_light(route, gbps, self.catalog, port_gbps), None))
        return sorted(lit, key=lambda one: one.route.number) if all(lit) else None

    def context(self, campus, nodes, parts, routers):
        holding = Holding(campus, self.node.name, self.node.nic, nodes, 0, parts, routers)
        own = campus_instance(self.instance, self.catalog, holding)
        nic = self.catalog.nics[self.node.nic]
        own = own.model_copy(update={"objective": "step_time"})
        return DesignContext(own, self.catalog, self.node, nic, nodes, 0)

    def _every_design(self, campus, nodes, has_part, routers):
        context = self.context(campus, nodes, tuple(self.tasks[:has_part]), routers)
        return sorted(every_design(context), key=lambda design: design.totals.usd)


class OneJobSite(Site):
    def __init__(self, instance):
        super().__init__(instance)
        self.job = self.job_of(self.tasks[0], self.nodes) if self.tasks else None
        self.fabrics, self.scorer = cache(self._fabrics), cache(self._scorer)

    def outcomes(self, nodes, spans):
        for time_s, usd in self._timed(nodes, spans):
            total_usd = round(self.servers_usd + usd, 2)
            if self.instance.objective == "step_time":
                yield Result(float(f"{time_s:.11e}"), total_usd)
            elif not self.job or time_s <= self.instance.max_slowdown * self.job.ideal_s:
                yield Result(total_usd, total_usd)

    def _timed(self, nodes, spans):
        if not self.job:
            yield from self._built(nodes, {}, self.lit(spans, None, 1), 0, 0)
            return
        job, (workload, _, ideal_s) = self.tasks[0].job, self.job
        for campus in nodes:
            yield from self._built(nodes, {campus: job}, self.lit(spans, None, 1), ideal_s, 0)
        for spread in self.spreads(self.job, nodes):
            parts = {c: part_of(job, workload.model, spread, c) for c in spread.shares}
            alone_s = self.alone_s(workload, spread.layout, spread.one_campus_nodes(nodes))
            load = spread.load(spans)
            senders_gbps = min(map(spread.sending_gpus, spread.shares)) * frontend_gbps(
                self.instance.networks, self.node
            )
            for steps in range(1, 14):
                if lit := self.lit(spans, load, steps):
                    crossing = layout_table(spread.layout), spread.group, load, senders_gbps
                    crossing_s = added_s(workload, *crossing, gbps_by_span(lit))[0]
                    yield from self._built(nodes, parts, lit, alone_s, crossing_s, spread.layout)

    def _built(self, nodes, parts, lit, alone_s, crossing_s, layout=None):
        spans_usd = sum(route_usd(one, self.instance.procurement) for one in lit)
        by_campus = [self.fabrics(c, n, parts.get(c), routers_of(c, lit)) for c, n in nodes.items()]
        for fabrics in product(*by_campus):
            times_s = (own_s + max(alone_s - ideal_s, 0) for own_s, ideal_s, _ in fabrics if own_s)
            yield crossing_s + max(times_s, default=0), spans_usd + sum(f[-1] for f in fabrics)

    def _scorer(self, nodes, part):
        parts = (self.tasks[0]._replace(job=part),) if part else ()
        return DesignScorer(self.context(0, nodes, parts, ()))

    def _fabrics(self, campus, nodes, part, routers):
        """The time of the part, its ideal, and the price, on each design that no other betters."""
        kept = []
        for design in self.designs(campus, nodes, part is not None, routers):
            scorer = self.scorer(nodes, part)
            if (time_s := scorer.score(design, 0)) < (kept[-1][0] if kept else math.inf):
                ideal_s = scorer.scenarios[0][0].ideal_s if part else 0
                kept.append((time_s, ideal_s, design.totals.usd))
        return kept
