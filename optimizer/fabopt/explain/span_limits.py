"""What holds a design on several campuses back, or why there is none."""

import math
from collections.abc import Iterator

from fabopt.explain.binding_limits import fewer_spares_sentence
from fabopt.instance.campuses import Route
from fabopt.performance.training.layouts import why_no_layout
from fabopt.search.campuses.pacing import workload_of
from fabopt.search.campuses.site_design import SiteDesign
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.sizing import Sizing
from fabopt.solution.blocks import Status
from fabopt.solution.campuses.spread import added_s
from fabopt.solution.explanation import Explanation
from fabopt.wording import bandwidth, counted, money, percent, seconds

NOTABLE = 0.005
"""Of a step."""


def span_findings(proof: SiteProof, best: SiteDesign) -> Iterator[str]:
    site, pacing = proof.site, best.plan.pacing
    unused = [one.name for n, one in enumerate(site.campuses) if n not in best.plan.active]
    sizing = best.plan.outline.sizing
    if sizing.spare_nodes < (paying := site.paying_spares(sizing)):
        yield fewer_spares_sentence(paying, sizing.spare_nodes, proof.has_traded_spares)
    if unused:
        yield f"The design leaves campus {', '.join(unused)} empty."
    if not pacing.exchanges and any(not lit.route.span.gbps for lit in best.routes):
        yield (
            "No job crosses between the campuses, so they are joined by the least that can be "
            "lit. For more, set `gbps` in `site.spans`."
        )
    most_s = pacing.crossings_s(pacing.lit(pacing.most_steps).routes)
    for task, layout, group, load, senders_gbps in pacing.exchanges:
        workload = workload_of(sizing, task)
        free_s, open_s = (
            float(added_s(workload, layout, group, load, gbps, {})[0])
            for gbps in (senders_gbps, math.inf)
        )
        job, notable_s = workload.job.name, NOTABLE * pacing.floors[task].step_time_s
        if most_s[task] - free_s > notable_s:
            limit = "`gbps`" if any(lit.route.span.gbps for lit in best.routes) else "`fiber_pairs`"
            yield (
                f"The spans' {limit} hold {job} back: with enough bandwidth, crossing would take "
                f"{seconds(free_s)} of a step, and not {seconds(most_s[task])}."
            )
        elif free_s - open_s > notable_s:
            yield (
                f"The hosts' ports let {job} send {bandwidth(senders_gbps)} out of a campus, which "
                f"costs {seconds(free_s - open_s)} a step. More or faster ports in "
                "`networks.frontend` would let more cross."
            )


def why_unproven(proof: SiteProof, status: Status) -> Iterator[str]:
    if status == "feasible" and proof.problem.objective.counts_failures:
        yield (
            "On several campuses the bound at first leaves out the networks' failures and power, "
            "and what the fabrics add to a step. Much of the gap may be that."
        )


def why_no_design(proof: SiteProof) -> Explanation:
    conflict, text = _cause(proof)
    return Explanation(summary=(text,), conflict=conflict if proof.is_infeasible else ())


def _cause(proof: SiteProof) -> tuple[tuple[str, ...], str]:
    site, instance = proof.site, proof.site.instance
    budgets = tuple(f"budget.{name}" for name, usd in instance.budget if usd)
    if not proof.problem.sizings:
        return ("fabric.islands", "compute.gpus"), "The pinned islands do not hold these servers."
    sizing = min(proof.problem.sizings, key=lambda sizing: sizing.nodes)
    if (total_usd := instance.budget.total_usd or math.inf) < proof.problem.sizings[0].servers_usd:
        cost = money(proof.problem.sizings[0].servers_usd)
        text = f"The servers alone cost {cost}, and `budget.total_usd` is {money(total_usd)}."
        return ("budget.total_usd", "compute.gpus"), text
    for task, ideal_s in enumerate(sizing.ideals_s):
        if math.isinf(ideal_s):
            gpus = sizing.allotments[task] * sizing.servers.node.gpus
            return ("compute.gpus", "jobs"), why_no_layout(workload_of(sizing, task), gpus)
    if not any(site.campus_sets(sizing)):
        return _no_room(site, sizing)
    if proof.is_unhoused:
        named = " and ".join(f"`{name}`" for name in (*budgets, "site.halls"))
        text = f"Even with no traffic, no networks for these servers keep to {named} and the pins."
        return (*budgets, "site.halls[*]", "compute.gpus"), text
    if proof.problem.objective.minimizes_capital and proof.least_score > instance.max_slowdown:
        least = (
            f"at least {percent(proof.least_score - 1)} slower"
            if proof.least_score < math.inf
            else "unable to run"
        )
        text = (
            f"No campus holds the jobs, and across the spans one is {least} than its ideal. "
            f"`max_slowdown` is {instance.max_slowdown:g}."
        )
        return ("max_slowdown", "site.spans"), text
    if not instance.has_workload:
        named = " and ".join(f"`{name}`" for name in (*budgets, "site.halls"))
        text = f"The servers and their networks keep to {named}, but not with the spans' routers."
        return (*budgets, "site.spans", "site.halls[*]"), text
    limits = (*budgets, *["max_slowdown"] * proof.problem.objective.minimizes_capital)
    within = f" within {' and '.join(f'`{name}`' for name in limits)}" if limits else ""
    text = (
        f"The servers fit, but there is no way to run the jobs on them{within}. Each campus "
        "must hold whole replicas or whole stages, and its routers; only one job may cross."
    )
    return (*limits, "jobs", "site.halls[*]"), text


def _no_room(site: SiteProblem, sizing: Sizing) -> tuple[tuple[str, ...], str]:
    rooms, node_gpus = site.rooms(sizing.servers), sizing.servers.node.gpus
    held = ", ".join(
        f"{c.name} {room * node_gpus:,}" for c, room in zip(site.campuses, rooms, strict=True)
    )
    asked = counted(sizing.nodes * node_gpus, "GPU")
    if sum(rooms) < sizing.nodes:
        text = f"The halls' power, racks and cooling leave no room for {asked}. At most: {held}."
        return ("site.halls[*]", "compute.gpus"), text
    dark = (route for route in site.routes if not site.light(sizing.servers, route, 1))
    causes = " ".join(_why_dark(site, route) for route in dark) or (
        "No spans in `site.spans` join those that have room. Only a campus with servers passes "
        "traffic on; to go through another, give one span with the whole length."
    )
    text = f"{asked} need several campuses, which hold at most: {held}. {causes}"
    return ("site.spans", "compute.gpus"), text


def _why_dark(site: SiteProblem, route: Route) -> str:
    ends = f"{route.span.from_} and {route.span.to}"
    reach_km = max(optic.reach_km for optic in site.catalog.coherent_optics.values())
    if route.km > reach_km:
        return f"{ends} are {route.km:,g} km apart, and the optics reach {reach_km:,g} km."
    if route.fiber_pairs < math.inf:
        wanted = f"the {bandwidth(route.span.gbps)} of its `gbps`" if route.span.gbps else "a wave"
        pairs = counted(int(route.fiber_pairs), "fiber pair")
        return f"The route between {ends} has {pairs}, too few for {wanted}."
    return f"No router has the buffer for a wave over the {route.km:,g} km between {ends}."
