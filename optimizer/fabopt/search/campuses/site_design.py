"""A whole design on several campuses, and the master MILP that buys its bandwidth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fabopt.fabric.design import Design
from fabopt.fabric.long_haul.bill import route_usd
from fabopt.fabric.long_haul.equipment import LitRoute
from fabopt.instance.instance import Procurement
from fabopt.performance.goodput import goodput_share
from fabopt.search.campuses.pacing import first_step
from fabopt.search.campuses.part_limits import Slowdowns, keeps_to, slowdowns_of
from fabopt.search.campuses.plans import Plan
from fabopt.search.fabric_search import Incumbent
from fabopt.search.master import MODEL_WORK, solver_errors
from fabopt.search.question import ROUNDING
from fabopt.search.sizing import NetworkOverhead, Run
from fabopt.solution.campuses.failures import Share, crossing_training, joined_exposure
from fabopt.solution.campuses.holding import Holding, routers_kw, routers_of
from fabopt.solution.goal import exposure_of
from fabopt.stopping import StoppingRule
from fabopt_formulations.span_master import CampusOption, RouteOffer, SpanModel, SpanProblem


@dataclass(frozen=True, eq=False)
class SiteDesign:
    """A plan with its routes lit, and a fabric for each campus."""

    plan: Plan
    steps: int
    """The bandwidth that its routers were chosen for. The routes may have fewer waves."""
    routes: tuple[LitRoute, ...]
    fabrics: tuple[Incumbent, ...]
    master: SpanProblem | None = None

    @property
    def holdings(self) -> list[Holding]:
        return self.plan.holdings(self.plan.pacing.lit(self.steps).routes)

    @cached_property
    def network_usd(self) -> float:
        terms = self.plan.outline.sizing.instance.procurement
        spans_usd = sum(route_usd(lit, terms) for lit in self.routes)
        return spans_usd + sum(fabric.evaluation.network_usd for fabric in self.fabrics)

    @property
    def total_usd(self) -> float:
        return self.plan.outline.sizing.servers_usd + self.network_usd

    @cached_property
    def ideals_s(self) -> dict[int, list[float]]:
        pairs = zip(self.plan.active, self.fabrics, strict=True)
        return {campus: fabric.evaluation.sizing.ideals_s for campus, fabric in pairs}

    @cached_property
    def times_s(self) -> list[float]:
        """By job."""
        pairs = zip(self.plan.active, self.fabrics, strict=True)
        own_s = {c: [pick.step_time_s for pick in one.evaluation.picks] for c, one in pairs}
        return self.plan.times_s(self.routes, own_s, self.ideals_s)

    @cached_property
    def paced_score(self) -> float:
        """With its own step times, but with the price and the failures that its plan supposes."""
        return self.plan.pacing.score_of(self.times_s)

    @cached_property
    def score(self) -> float:
        sizing = self.plan.outline.sizing
        if not sizing.servers.objective.counts_failures:
            return self.paced_score
        runs = [Run(None, time_s, self._goodput(task)) for task, time_s in enumerate(self.times_s)]
        plain = self.plan.outline.lister.site.plain(sizing)
        return plain.score(runs, NetworkOverhead(self.network_usd, self.network_w, None))

    @property
    def designs(self) -> list[Design]:
        return [fabric.evaluation.design for fabric in self.fabrics]

    @property
    def network_w(self) -> float:
        sizing = self.plan.outline.sizing
        watts = sum(design.totals.watts for design in self.designs)
        for campus in () if sizing.instance.networks.frontend else self.plan.active:
            watts += 1000 * routers_kw(routers_of(campus, self.routes))
        return float(watts - sizing.nodes * sizing.servers.node_w)

    def paced_limit(self, limit: float) -> float:
        """For a score, if the price and the failures stay as they are."""
        is_scored = 0 < self.score < math.inf
        return limit * (self.paced_score / self.score if is_scored else 1)

    def slowdowns(self, limit: float, routes: Sequence[LitRoute]) -> dict[int, Slowdowns]:
        """By campus, how far its parts may be slowed for a paced score, with these routes."""
        return self.plan.slowdowns(routes, self.ideals_s, self.plan.dealt_s(self.times_s, limit))

    def with_fabric(self, index: int, fabric: Incumbent) -> "SiteDesign":
        fabrics = *self.fabrics[:index], fabric, *self.fabrics[index + 1 :]
        return replace(self, fabrics=fabrics, master=None)

    def _goodput(self, task: int) -> float:
        pairs = zip(self.plan.jobs.values(), self.fabrics, strict=True)
        parts = [(one.evaluation, list(jobs).index(task)) for jobs, one in pairs if task in jobs]
        if task not in self.plan.spreads:
            ((own, part),) = parts
            occupancy = own.sizing.occupancy(own.picks[part])
            return own.sizing.goodput(part, occupancy, exposure_of(own.design))
        sizing = self.plan.outline.sizing
        shares = [
            Share(own.design, pick.layout.gpus, pick.nodes, own.sizing.allotments[part])
            for own, part in parts
            for pick in [own.picks[part]]
        ]
        job = sizing.tasks[task].job, self.plan.spreads[task].layout
        training, spares = crossing_training(sizing.instance, sizing.servers.catalog, *job, shares)
        exposure = joined_exposure(self.designs)
        return goodput_share(sizing.instance.reliability, exposure, training, spares)


def master_of(design: SiteDesign) -> SpanProblem:
    """The one that chose it, or else that of its own fabrics at its own score."""
    options = [[fabric] for fabric in design.fabrics]
    return design.master or _master(design, options, design.paced_score * (1 + ROUNDING))


def chosen_by_master(
    design: SiteDesign,
    options: Sequence[Sequence[Incumbent]],
    limit: float,
    solver: str,
    stop: StoppingRule,
) -> SiteDesign:
    """The cheapest fabrics among each campus's options, with the fewest waves that they need."""
    problem = _master(design, options, limit)
    stop.progress.activity = "buying the bandwidth"
    stop.count(MODEL_WORK)
    with solver_errors():
        answer = SpanModel(problem).solve(solver, stop.left_s)
    if answer is None:
        return design
    routes = design.plan.pacing.lit(design.steps).routes
    lit_routes = (lit._replace(waves=n) for lit, n in zip(routes, answer.waves, strict=True))
    fabrics = (own[index] for own, index in zip(options, answer.designs, strict=True))
    return SiteDesign(design.plan, design.steps, tuple(lit_routes), tuple(fabrics), problem)


def _master(
    design: SiteDesign, options: Sequence[Sequence[Incumbent]], limit: float
) -> SpanProblem:
    plan, terms = design.plan, design.plan.outline.sizing.instance.procurement
    routes = plan.pacing.lit(design.steps).routes

    def option(campus: int, fabric: Incumbent) -> CampusOption:
        def suffice(steps: int) -> bool:
            allowed = design.slowdowns(limit, plan.pacing.lit(steps).routes)
            return keeps_to(slowdowns_of(fabric.evaluation), allowed[campus])

        needed = plan.pacing.lit(first_step(design.steps, suffice)).routes
        return CampusOption(fabric.evaluation.network_usd, tuple(lit.gbps for lit in needed))

    pairs = zip(plan.active, options, strict=True)
    campuses = [[option(campus, fabric) for fabric in own] for campus, own in pairs]
    return SpanProblem(campuses, [_offer(lit, terms) for lit in routes])


def _offer(lit: LitRoute, terms: Procurement) -> RouteOffer:
    """Its price is linear in its waves and its pairs."""
    each = lit.optic.waves_per_pair
    routers_usd, one_usd, two_usd = (
        route_usd(lit._replace(waves=n), terms) for n in (0, 1, each + 1)
    )
    wave_usd = (two_usd - 2 * one_usd + routers_usd) / (each - 1) if each > 1 else 0.0
    most_pairs = lit.route.fiber_pairs
    return RouteOffer(
        routers_usd=routers_usd,
        wave_gbps=lit.optic.gbps,
        wave_usd=wave_usd,
        most_waves=lit.waves,
        waves_per_pair=each,
        pair_usd=one_usd - routers_usd - wave_usd,
        most_pairs=int(most_pairs) if most_pairs < math.inf else None,
    )
