"""Tiny sites with two jobs, and every design of each with every way for the jobs to share it."""

import math
import random
from functools import cache
from itertools import count, product

import fabopt
from brute_force import DesignScorer, Result
from campus_cases import Site, tiny_site
from fabopt.fabric.long_haul.bill import route_usd
from fabopt.fabric.long_haul.equipment import gbps_by_span
from fabopt.performance.training.layouts import layout_table
from fabopt.solution.campuses.holding import routers_of
from fabopt.solution.campuses.spread import added_s, frontend_gbps, part_of
from fabopt.solution.goal import allotments


def shared_site(seed, objective):
    """Two campuses with four to six nodes. The larger job gains from all of its own."""
    rng = random.Random(f"shared {seed}")
    drawn = (tiny_site(rng.randrange(100), objective) for _ in count())
    data = next(x for x in drawn if len(x["site"]["halls"]) == 2 and x["compute"]["gpus"] <= 12)
    gpus, (first,), (second,) = data["compute"]["gpus"], data["jobs"], next(drawn)["jobs"]
    small = rng.choice([2, 2, 4])
    first |= {"gpus": gpus - small, "weight": rng.choice([1, 3]), "global_batch": 240}
    first["sync_interval"] = rng.choice([30, 300])
    data["jobs"] = [first | {"name": "first"}, second | {"name": "second", "gpus": small}]
    return data


def every_shared_result(data):
    return list(SharedSite(fabopt.parse_instance(data)).results())


class SharedSite(Site):
    def __init__(self, instance):
        super().__init__(instance)
        self.allotted = allotments(self.tasks, self.node, self.nodes)
        self.jobs = [
            self.job_of(task, n) for task, n in zip(self.tasks, self.allotted, strict=True)
        ]
        self.options, self.scorers = cache(self._options), cache(self._scorer)

    def outcomes(self, nodes, spans):
        """The objective's score and the networks' price, of each design within the slowdown."""
        ideals_s, weights = [job.ideal_s for job in self.jobs], [t.job.weight for t in self.tasks]
        for times_s, usd in () if math.inf in ideals_s else self._timed(nodes, spans):
            slowdowns = [own / ideal for own, ideal in zip(times_s, ideals_s, strict=True)]
            total_usd = round(self.servers_usd + usd, 2)
            if self.instance.objective == "step_time":
                mean = sum(w * x for w, x in zip(weights, slowdowns, strict=True)) / sum(weights)
                yield Result(float(f"{mean:.11e}"), total_usd)
            elif max(slowdowns) <= self.instance.max_slowdown:
                yield Result(total_usd, total_usd)

    def _homes(self, task, left):
        job = self.tasks[task].job
        for campus in left:
            for size in range(1, min(self.allotted[task], left[campus]) + 1):
                asked = job.model_copy(update={"gpus": size * self.node.gpus})
                yield {(campus, task): asked}, left | {campus: left[campus] - size}

    def _timed(self, nodes, spans):
        for first, left in self._homes(0, nodes):
            for second, _ in self._homes(1, left):
                lit, alone_s = self.lit(spans, None, 1), [job.ideal_s for job in self.jobs]
                yield from self._built(nodes, first | second, lit, alone_s, [0, 0])
        for task, job in enumerate(self.jobs):
            for whole, left in self._homes(1 - task, nodes):
                for spread in self.spreads(job, left):
                    yield from self._crossing(nodes, spans, task, spread, whole)

    def _crossing(self, nodes, spans, task, spread, parts):
        job, load = self.jobs[task], spread.load(spans)
        for campus in spread.shares:
            part = part_of(self.tasks[task].job, job.workload.model, spread, campus)
            parts = parts | {(campus, task): part.model_copy(update={"gpus": spread.gpus(campus)})}
        given = {}
        for campus in spread.shares:
            own = self._parts(parts, campus)
            shares = allotments(list(own.values()), self.node, nodes[campus])
            given[campus] = shares[list(own).index(task)]
        alone_s, added = [one.ideal_s for one in self.jobs], [0, 0]
        most = min(spread.one_campus_nodes(given), self.allotted[task])
        alone_s[task] = self.alone_s(job.workload, spread.layout, most)
        senders = min(map(spread.sending_gpus, spread.shares))
        senders_gbps = senders * frontend_gbps(self.instance.networks, self.node)
        for lit in filter(None, (self.lit(spans, load, steps) for steps in range(1, 14))):
            crossing = layout_table(spread.layout), spread.group, load, senders_gbps
            added[task] = added_s(job.workload, *crossing, gbps_by_span(lit))[0]
            yield from self._built(nodes, parts, lit, alone_s, added, spread.layout)

    def _parts(self, parts, campus):
        own = ((n, task) for n, task in enumerate(self.tasks) if (campus, n) in parts)
        return {n: task._replace(job=parts[campus, n]) for n, task in own}

    def _built(self, nodes, parts, lit, alone_s, added, layout=None):
        if lit is None or math.inf in alone_s:
            return
        spans_usd = sum(route_usd(one, self.instance.procurement) for one in lit)
        own = {campus: self._parts(parts, campus) for campus in nodes}
        by_campus = [
            self.options(c, n, tuple(own[c].values()), routers_of(c, lit)) for c, n in nodes.items()
        ]
        for chosen in product(*by_campus):
            times_s = [0, 0]
            for tasks, (pairs, _) in zip(own.values(), chosen, strict=True):
                for task, (own_s, ideal_s) in zip(tasks, pairs, strict=True):
                    time_s = added[task] + own_s + max(alone_s[task] - ideal_s, 0)
                    times_s[task] = max(times_s[task], time_s)
            yield times_s, spans_usd + sum(usd for _, usd in chosen)

    def _scorer(self, nodes, parts):
        return DesignScorer(self.context(0, nodes, parts, ()))

    def _options(self, campus, nodes, parts, routers):
        """Each part's time and ideal, and the least price for them."""
        found, scorer = {}, self.scorers(nodes, parts)
        for design in self.designs(campus, nodes, bool(parts), routers):
            for order in scorer.orders(design)[0] if parts else [()]:
                times_s = {job: min(own.values(), default=math.inf) for job, own in order}
                jobs = scorer.scenarios[0] if parts else ()
                if math.inf not in times_s.values():
                    pairs = tuple((times_s[job], job.ideal_s) for job in jobs)
                    found.setdefault(pairs, design.totals.usd)
        return list(found.items())
