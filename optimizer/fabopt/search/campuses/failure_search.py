"""Betters a design on several campuses where failures count, plan by plan. It proves nothing.

Plans are ranked as if their networks cost and failed as the best design's do. Each campus of a plan
is then designed for the instance's own objective, and the whole is scored as it is.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

from fabopt.fabric.design import Design
from fabopt.instance.instance import Budget
from fabopt.objectives import Achievement
from fabopt.performance.failures import Exposure, layout_has_peer
from fabopt.performance.goodput import goodput_share
from fabopt.search.campuses.cost_floors import allowed_usd, is_unlimited
from fabopt.search.campuses.fabrics import CampusFabrics, Effort, unless_routers_lack_ports
from fabopt.search.campuses.likely_plans import likely_plans
from fabopt.search.campuses.outlines import Outlines
from fabopt.search.campuses.pacing import Pacing
from fabopt.search.campuses.plan_listing import PlanListing
from fabopt.search.campuses.plans import Plan
from fabopt.search.campuses.site_design import SiteDesign
from fabopt.search.campuses.unpooled import Unpooled
from fabopt.search.evaluation import evaluate
from fabopt.search.fabric_search import Incumbent
from fabopt.search.proof import Proof
from fabopt.search.sizing import Formula, NetworkOverhead, Occupancy, Run, Sizing
from fabopt.solution.campuses.failures import joined_exposure
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule

CAMPUS_WORK, TRIED_STEPS = 2_000_000, 24
NETWORK_WORTH = 0.01
"""Where the score does not count money, it is ranked as if the networks were this share of it."""
NOTABLE = 1.002
"""A design that is so much better is a new model for the ranking."""


class _LikeBest(Unpooled):
    """With fabrics that cost, draw and fail as those of a design do, node for node."""

    def __init__(self, own: Sizing, model: SiteDesign) -> None:
        super().__init__(own, len(model.plan.active))
        scale = own.nodes / model.plan.outline.sizing.nodes
        self._usd = scale * sum(design.totals.usd for design in model.designs)
        self._watts, self._exposure = scale * model.network_w, joined_exposure(model.designs)

    def achievement(self, runs: Sequence[Run], overhead: NetworkOverhead) -> Achievement:
        usd, watts = overhead.network_usd + self._usd, overhead.network_w + self._watts
        return super().achievement(runs, NetworkOverhead(usd, watts, None))

    def _goodput(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure | None
    ) -> float:
        return super()._goodput(goodput_share, task, occupancy, self._exposure)


class _LikeAllCampuses(Sizing):
    """A campus on which a job that crosses fails as if all its nodes had such a fabric."""

    def __init__(self, own: Sizing, plan: Plan, campus: int) -> None:
        super().__init__(own.servers, own.active_nodes, own.spare_nodes)
        self._whole = plan.outline.lister.site.plain(plan.outline.sizing)
        self._tasks, self._spreads = list(plan.jobs[campus]), plan.spreads

    def _goodput(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure | None
    ) -> float:
        if not (spread := self._spreads.get(self._tasks[task])):
            return super()._goodput(formula, task, occupancy, exposure)
        layout, node_gpus = spread.layout, self.servers.node.gpus
        whole = Occupancy(-(-layout.gpus // node_gpus), layout_has_peer(layout, node_gpus))
        return self._whole._goodput(formula, self._tasks[task], whole, exposure)


class FailureSearch:
    def __init__(
        self, first: SiteDesign, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
    ) -> None:
        self._fabrics, self._budget, self._stop = fabrics, budget, stop
        outlines = first.plan.outline.lister
        self._site, self._sizings = outlines.site, outlines.sizings
        self._model, self._plans = first, self._promising(first)
        self.is_finished = False

    def next_designs(self, best: SiteDesign) -> Iterator[SiteDesign]:
        """Those of one more plan. They keep to the budget."""
        if best.score * NOTABLE < self._model.score:
            self._model, self._plans = best, self._promising(best)
        if (plan := next(self._plans, None)) is None:
            self.is_finished = True
            return
        for steps in self._bandwidths(plan.pacing, best):
            yield from self._designs(plan, steps)

    def _promising(self, model: SiteDesign) -> Iterator[Plan]:
        sizings: list[Sizing] = [_LikeBest(sizing, model) for sizing in self._sizings]
        outlines, limit = Outlines(self._site, sizings, self._stop), model.score * NOTABLE
        worth = cache(lambda one: min(self._worths(one.pacing, model)))
        yield from likely_plans(outlines, limit, worth, self._stop)
        listings = (PlanListing(one, limit, self._stop) for one in outlines.within(limit))
        yield from chain.from_iterable(listing.every() for listing in listings)

    def _worths(self, pacing: Pacing, model: SiteDesign) -> Iterator[tuple[float, int]]:
        """By bandwidth, the score with the spans' price."""
        sizing = pacing.sizing
        per_usd = NETWORK_WORTH / max(model.network_usd, 1)
        if sizing.servers.objective.counts_lifetime_cost:
            per_usd = 1 / sizing.most_network_usd(2 * sizing.least_score)
        for steps in np.unique(np.geomspace(1, pacing.most_steps, TRIED_STEPS).round()).tolist():
            lit = pacing.lit(int(steps))
            yield pacing.least_score(int(steps)) * (1 + per_usd * lit.usd), int(steps)

    def _bandwidths(self, pacing: Pacing, best: SiteDesign) -> list[int]:
        """The best, and where a budget binds also one that leaves more for the fabrics."""
        _, steps = min(self._worths(pacing, best))
        if is_unlimited(allowed_usd(self._budget, pacing.sizing)):
            return [steps]
        return sorted({steps, min(pacing.steps_taking(0.5, best.score), steps)})

    def _designs(self, plan: Plan, steps: int) -> Iterator[SiteDesign]:
        lit, fabrics, sizing = plan.pacing.lit(steps), self._fabrics, plan.outline.sizing
        holdings, chosen = plan.holdings(lit.routes), list[Incumbent]()
        left_usd, left_nodes = allowed_usd(self._budget, sizing) - lit.usd, sizing.nodes
        for holding in holdings:
            own = self._designed_for(plan, holding, left_usd * holding.nodes / left_nodes)
            if own is None:
                fabrics.learn_room(holding, sizing)
                return
            chosen.append(own)
            left_usd, left_nodes = left_usd - own.evaluation.network_usd, left_nodes - holding.nodes
        yield (design := SiteDesign(plan, steps, lit.routes, tuple(chosen)))
        # The slowest campus sets the pace, so the others may do with less.
        allowed = design.slowdowns(design.paced_score, lit.routes).values()
        for index, (holding, limits) in enumerate(zip(holdings, allowed, strict=True)):
            fabrics.ask(holding, limits, chosen[index].evaluation.network_usd, Effort.NEAR)
            others = [design.with_fabric(index, one) for one in fabrics.designs(holding, limits)]
            others = [one for one in others if one.network_usd <= design.network_usd]
            yield from others
            design = min([design, *others], key=lambda one: one.score)

    def _designed_for(self, plan: Plan, holding: Holding, most_usd: float) -> Incumbent | None:
        fabrics, stop = self._fabrics, self._stop
        if most_usd <= 0 or math.inf in fabrics.ideals_s(holding):
            return None
        if not holding.parts:
            fabrics.ask(holding, (), math.inf if is_unlimited(most_usd) else most_usd, Effort.NEAR)
            return next(iter(fabrics.designs(holding, ())), None)
        own = fabrics.with_own_objective(holding)
        own = own.with_sizings(_LikeAllCampuses(one, plan, holding.campus) for one in own.sizings)
        budget = Budget(network_usd=None if is_unlimited(most_usd) else most_usd)
        proof = Proof(own, budget, stop, stop.gap)
        with stop.unreported(), stop.allowing(CAMPUS_WORK), unless_routers_lack_ports(holding):
            proof.run()
        stop.check()
        if proof.best is None:
            return None
        found, (sizing,) = proof.best.design, fabrics.problem(holding).sizings
        design = Design(sizing.context, found.shape, found.core, found.islands)
        fabric = Incumbent(evaluate(sizing, design, stop=stop))
        fabrics.add(holding, fabric)
        return fabric
