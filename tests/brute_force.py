"""The score and cost of every design of a small instance, with its jobs in every order.

It shares the time model with `solve`, and nothing of the search: no bound, no listing, no rule for
a job's line and no closed-form traffic.
"""

import math
from itertools import groupby, permutations
from typing import NamedTuple

import numpy as np

import fabopt
from every_design import every_context, every_design
from fabopt.fabric.capacities import campus_latency_s, design_paths
from fabopt.instance.resolve import model_of
from fabopt.performance.cluster import Cluster, count_ranks
from fabopt.performance.constants import time_model_of
from fabopt.performance.failures import layout_has_peer
from fabopt.performance.goodput import goodput_share
from fabopt.performance.pattern import gpu_of_rank, nodes_used
from fabopt.performance.reliability.economics import cost_per_token_usd
from fabopt.performance.training.layouts import grids, layout_of, layouts_of
from fabopt.performance.training.step import step_time_s
from fabopt.performance.workload import workload_of
from fabopt.solution.goal import allotments, exposure_of, tasks_of, training_of
from fabopt.solution.job_view import design_cluster
from traffic_cases import patterns_of


class Result(NamedTuple):
    """Of one design. The score is the objective, or under `goodput` its negative."""

    score: float
    total_usd: float


def best_by_brute_force(data):
    """The objective and total cost of the best design, or None if there is none."""
    best = min(every_result(data), default=None)
    return best and best._replace(score=abs(best.score))


def every_result(data):
    """Of each design within the limits."""
    instance = fabopt.parse_instance(data)
    budget, results = instance.budget, []
    for context in every_context(instance):
        scorer = DesignScorer(context)
        for design in every_design(context):
            network_usd = round(design.totals.usd, 2)
            total_usd = round(context.servers_usd + network_usd, 2)
            if (
                network_usd <= (budget.network_usd or math.inf)
                and total_usd <= (budget.total_usd or math.inf)
                and (score := scorer.score(design, total_usd)) < math.inf
            ):
                results.append(Result(float(f"{score:.11e}"), total_usd))
    return results


def line_of(design, nodes):
    """A job's nodes in its order: most first, by hall, then by island, pod and block."""

    def ordered(nodes, levels):
        if not levels:
            return nodes
        groups = [list(its) for _, its in groupby(nodes, levels[0].__getitem__)]
        groups.sort(key=len, reverse=True)
        return [node for group in groups for node in ordered(group, levels[1:])]

    return ordered(list(nodes), [design.tree[0].hall, *design.group_of_node[::-1]])


class DesignScorer:
    """States each objective a second time."""

    def __init__(self, context):
        self.context, self.instance = context, context.instance
        tasks = tasks_of(self.instance)
        shares = zip(tasks, allotments(tasks, context.node, context.active_nodes), strict=True)
        self.scenarios = [
            [TimedJob(context, task.job, nodes) for task, nodes in its]
            for _, its in groupby(shares, lambda share: share[0].scenario)
        ]
        self.known = {}

    def score(self, design, total_usd):
        instance = self.instance
        if not self.scenarios:
            return total_usd
        if instance.objective == "cost":
            return total_usd if self.worst_slowdown(design) <= instance.max_slowdown else math.inf
        scenarios = self.orders(design)
        if instance.objective == "step_time":
            slowdown = max(min(map(_mean_slowdown, orders)) for orders in scenarios)
            jobs = [job for jobs in self.scenarios for job in jobs]
            return slowdown * jobs[0].ideal_s if len(jobs) == 1 else slowdown
        exposure = exposure_of(design)
        tokens_per_s = min(
            max(sum(job.tokens_per_s(times_s, exposure) for job, times_s in o) for o in orders)
            for orders in scenarios
        )
        if tokens_per_s <= 0:
            return math.inf
        if instance.objective == "goodput":
            return -tokens_per_s
        power_kw = design.totals.watts / 1000
        return cost_per_token_usd(total_usd, power_kw, tokens_per_s, instance.economics)

    def worst_slowdown(self, design):
        scenarios = self.orders(design)
        return max(min(max(j.slowdown(t) for j, t in o) for o in its) for its in scenarios)

    def orders(self, design):
        """By scenario and by order: each job, with its times at its place."""
        key = (
            design_paths(design),
            tuple(design.shape.children[: design.shape.top].tolist()),
            tuple(sorted(design.hall_nodes)),
            campus_latency_s(design),
        )
        if key not in self.known:
            active, places = np.flatnonzero(design.is_active).tolist(), {}

            def placed(order):
                start = 0
                for job in order:
                    if (job, start) not in places:
                        places[job, start] = job.times_s(design, active[start : start + job.nodes])
                    yield job, places[job, start]
                    start += job.nodes

            self.known[key] = [
                [list(placed(o)) for o in permutations(its)] for its in self.scenarios
            ]
        return self.known[key]


def _mean_slowdown(order):
    weighted = sum(job.job.weight * job.slowdown(times_s) for job, times_s in order)
    return weighted / sum(job.job.weight for job, _ in order)


class TimedJob:
    """Tries every layout and pattern, rank by rank."""

    def __init__(self, context, job, nodes):
        self.context, self.job, self.nodes = context, job, nodes
        catalog, node = context.catalog, context.node
        parts = model_of(job, catalog), node, catalog.gpus[node.gpu], context.nic
        self.workload = workload = workload_of(job, *parts, time_model_of(catalog))
        most_gpus = job.gpus or context.active_nodes * node.gpus
        distinct = {
            (layout, gpus.tobytes()): (record, layout, gpus, nodes_used(pattern, layout))
            for record in layouts_of(workload, grids(workload, most_gpus))
            for layout in [layout_of(record)]
            for pattern in patterns_of(workload, layout)
            if nodes_used(pattern, layout) <= nodes
            for gpus in [gpu_of_rank(pattern, layout, node)]
        }
        self.placements = list(distinct.values())
        self.known, self.goodputs = {}, {}
        ideal = self._times_s(Cluster(np.arange(nodes)), np.arange(nodes))
        self.ideal_s = min(ideal.values(), default=math.inf)

    def slowdown(self, times_s):
        return min(times_s.values()) / self.ideal_s if times_s else math.inf

    def tokens_per_s(self, times_s, exposure):
        """On as many nodes as gives the most."""
        tokens = self.job.global_batch * self.job.seq_len
        rates = (tokens / time_s * self._goodput(*use, exposure) for use, time_s in times_s.items())
        return max(rates, default=-math.inf)

    def times_s(self, design, nodes):
        """The least step time, by the nodes in use and by whether a peer has a copy."""
        line = np.array(line_of(design, nodes))
        cluster = design_cluster(design, line)
        key = [cluster.routing]
        for level in cluster.levels:
            units = level.unit_of_host[line]
            key += [(np.diff(units) != 0).tobytes(), level.exit_gbps[units].tobytes()]
            key += [level.latency_s, level.gpu_gbps]
        if tuple(key) not in self.known:
            self.known[tuple(key)] = self._times_s(cluster, line)
        return self.known[tuple(key)]

    def _times_s(self, cluster, line):
        per_node, times_s = self.context.node.gpus, {}
        for record, layout, gpus, used in self.placements:
            placed = line[gpus // per_node] * per_node + gpus % per_node
            traffic = count_ranks(self.workload, layout, cluster, placed)
            use = used, layout_has_peer(layout, per_node)
            time_s = step_time_s(self.workload.work, record, traffic)
            if time_s < times_s.get(use, math.inf):
                times_s[use] = time_s
        return times_s

    def _goodput(self, used, has_peer, exposure):
        if (key := (used, has_peer, exposure)) not in self.goodputs:
            context, instance = self.context, self.context.instance
            parts = instance, context.catalog, self.job, context.node, context.nic
            training = training_of(*parts, used, has_peer, self.nodes - used)
            spares = context.spare_nodes * self.nodes // context.active_nodes
            self.goodputs[key] = goodput_share(instance.reliability, exposure, training, spares)
        return self.goodputs[key]
