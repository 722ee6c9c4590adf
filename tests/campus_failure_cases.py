"""Every design of a tiny site with no spares, under `goodput` and `cost_per_token`."""

import math
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import fabopt
from brute_force import DesignScorer, Result
from campus_cases import OneJobSite
from campus_job_cases import SharedSite
from fabopt.fabric.long_haul.bill import route_usd
from fabopt.performance.failures import Pool, layout_has_peer
from fabopt.performance.goodput import goodput_share
from fabopt.performance.reliability.economics import cost_per_token_usd
from fabopt.solution.campuses.failures import joined_exposure
from fabopt.solution.campuses.holding import routers_kw, routers_of
from fabopt.solution.goal import exposure_of, training_of


def every_failing_result(data):
    """Under `goodput` the score is its negative."""
    kind = _OneJob if len(data["jobs"]) == 1 else _TwoJobs
    return list(kind(fabopt.parse_instance(data)).results())


class _Run(NamedTuple):
    """Of a part on its campus."""

    time_s: float
    ideal_s: float
    given: int
    used: int
    has_peer: bool


class _Failing:
    def __init__(self, instance):
        super().__init__(instance)
        self.uses, self.goodput = cache(self._uses), cache(self._goodput)
        self.scorer_of = cache(lambda nodes, parts: DesignScorer(self.context(0, nodes, parts, ())))

    def outcomes(self, nodes, spans):
        return self._timed(nodes, spans)

    def _scored(self, nodes, parts, lit, alone_s, added_s, layout):
        """`parts` has each campus's tasks by job."""
        instance, routers = self.instance, {campus: routers_of(campus, lit) for campus in nodes}
        usd = self.servers_usd + sum(route_usd(one, instance.procurement) for one in lit)
        routers_own_kw = sum(map(routers_kw, routers.values())) * (not instance.networks.frontend)
        uses = (self.uses(c, n, tuple(parts[c].values()), routers[c]) for c, n in nodes.items())
        for chosen in product(*uses):
            designs, by_job = [design for design, _ in chosen], {}
            for campus, (design, runs) in zip(nodes, chosen, strict=True):
                for task, run in zip(parts[campus], runs, strict=True):
                    by_job.setdefault(task, []).append((design, run))
            tokens_per_s = sum(
                self._tokens_per_s(task, own, designs, alone_s[task], added_s[task], layout)
                for task, own in by_job.items()
            )
            total_usd = round(usd + sum(design.totals.usd for design in designs), 2)
            power_kw = routers_own_kw + sum(design.totals.watts for design in designs) / 1000
            price_usd = cost_per_token_usd(total_usd, power_kw, tokens_per_s, instance.economics)
            yield Result(-tokens_per_s if instance.objective == "goodput" else price_usd, total_usd)

    def _tokens_per_s(self, task, own, designs, alone_s, added_s, layout):
        (design, first), runs, job = own[0], [run for _, run in own], self.tasks[task].job
        time_s = added_s + max(run.time_s + max(alone_s - run.ideal_s, 0) for run in runs)
        has_peer, exposure = first.has_peer, exposure_of(design)
        if len(runs) > 1:
            has_peer, exposure = layout_has_peer(layout, self.node.gpus), joined_exposure(designs)
        used, given = sum(run.used for run in runs), sum(run.given for run in runs)
        pools = tuple(Pool(run.used, run.given - run.used) for run in runs if len(runs) > 1)
        goodput = self.goodput(task, used, has_peer, given - used, exposure, pools)
        return job.global_batch * job.seq_len * goodput / time_s

    def _goodput(self, task, used, has_peer, idle, exposure, pools):
        parts = self.catalog, self.tasks[task].job, self.node, self.catalog.nics[self.node.nic]
        training = replace(training_of(self.instance, *parts, used, has_peer, idle), pools=pools)
        return goodput_share(self.instance.reliability, exposure, training, 0)

    def _uses(self, campus, nodes, parts, routers):
        """Designs with their parts' runs. Of those that differ only in price, the cheapest."""
        kept, scorer = {}, self.scorer_of(nodes, parts)
        for design in self.designs(campus, nodes, bool(parts), routers):
            for order in map(dict, scorer.orders(design)[0] if parts else [()]):
                options = (
                    [
                        _Run(time_s, job.ideal_s, job.nodes, *use)
                        for use, time_s in order[job].items()
                    ]
                    for job in (scorer.scenarios[0] if parts else ())
                )
                for runs in product(*options):
                    kept.setdefault(
                        (design.totals.watts, exposure_of(design), runs), (design, runs)
                    )
        return list(kept.values())


class _OneJob(_Failing, OneJobSite):
    def _built(self, nodes, parts, lit, alone_s, crossing_s, layout=None):
        own = {c: {0: self.tasks[0]._replace(job=parts[c])} if c in parts else {} for c in nodes}
        return self._scored(nodes, own, lit, [alone_s], [crossing_s], layout)


class _TwoJobs(_Failing, SharedSite):
    def _built(self, nodes, parts, lit, alone_s, added, layout=None):
        if lit is None or math.inf in alone_s:
            return ()
        own = {campus: self._parts(parts, campus) for campus in nodes}
        return self._scored(nodes, own, lit, alone_s, added, layout)
