"""The complete search on several campuses where failures count: which designs reach a score?

Each plan and bandwidth that the bounds leave gets the contenders of its campuses, and branch and
bound goes through their combinations. That is slow, so it comes after all quicker means.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from fabopt.instance.instance import Budget
from fabopt.search.campuses.contenders import contenders
from fabopt.search.campuses.cost_floors import allowed_usd, floor_by_turns_usd, is_unlimited
from fabopt.search.campuses.fabrics import CampusFabrics, Effort
from fabopt.search.campuses.failure_bound import amply_spared
from fabopt.search.campuses.outlines import Outlines
from fabopt.search.campuses.plan_listing import PLAN_WORK, PlanListing
from fabopt.search.campuses.plans import Plan
from fabopt.search.campuses.site_design import SiteDesign
from fabopt.search.evaluation import Evaluation
from fabopt.search.fabric_search import Incumbent
from fabopt.search.line.next_fills import CENT
from fabopt.search.sizing import NetworkOverhead
from fabopt.stopping import StoppingRule

KEPT_CAMPUSES = 256


class FailureProof:
    """Its `limit` may be lowered between two designs."""

    def __init__(
        self, outlines: Outlines, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
    ) -> None:
        self._outlines = Outlines(outlines.site, [*map(amply_spared, outlines.sizings)], stop)
        self._fabrics, self._budget, self._stop = fabrics, budget, stop
        self._contenders = lru_cache(KEPT_CAMPUSES)(partial(contenders, fabrics, stop=stop))
        self.limit = 0.0

    def designs(self) -> Iterator[SiteDesign]:
        """Within the limit and the budget. Each that is left out is no better than one of these."""
        for outline in self._outlines.within(self.limit):
            for plan in PlanListing(outline, self.limit, self._stop).every():
                for steps in range(
                    plan.pacing.fewest_steps(self.limit), plan.pacing.most_steps + 1
                ):
                    yield from self._at_bandwidth(_LitPlan(plan, steps, self._fabrics))

    def _at_bandwidth(self, lit: "_LitPlan") -> Iterator[SiteDesign]:
        self._stop.count(PLAN_WORK)
        if not lit.can_run or lit.least_score([], 0) > self.limit:
            return
        plan, sizing, fabrics = lit.plan, lit.plan.outline.sizing, self._fabrics
        stretch = lit.least_score([], -lit.spans_usd) / sizing.least_score
        most_usd = sizing.most_network_usd(self.limit / stretch)
        most_usd = min(most_usd, allowed_usd(self._budget, sizing)) - lit.spans_usd
        holdings = plan.holdings(lit.routes)
        asked = list(zip(holdings, lit.slowdowns(self.limit, 0), strict=True))
        if (floor_usd := floor_by_turns_usd(fabrics, asked, most_usd, Effort.NEAR)) > most_usd:
            return
        options: list[list[Evaluation]] = []
        for pair, limits in zip(asked, lit.slowdowns(self.limit, floor_usd), strict=True):
            own_usd = most_usd - floor_usd + fabrics.floor_usd(*pair) + CENT
            own_usd = math.inf if is_unlimited(own_usd) else own_usd
            roles = tuple(
                "crosses" if task in plan.spreads else sizing.job_key(task)
                for task in plan.jobs[pair[0].campus]
            )
            options.append(self._contenders(fabrics.twin(pair[0]), roles, limits, own_usd))
            if not options[-1]:
                return
        yield from self._combined(lit, [], options, most_usd)

    def _combined(
        self,
        lit: "_LitPlan",
        chosen: list[Evaluation],
        options: Sequence[list[Evaluation]],
        most_usd: float,
    ) -> Iterator[SiteDesign]:
        """With these on the first campuses, and the options of the others."""
        self._stop.count(PLAN_WORK)
        self._stop.check()
        usd = sum(one.network_usd for one in (*chosen, *(own[0] for own in options)))
        if usd > most_usd or lit.least_score(chosen, usd) > self.limit:
            return
        if options:
            for one in options[0]:
                yield from self._combined(lit, [*chosen, one], options[1:], most_usd)
            return
        design = SiteDesign(lit.plan, lit.steps, lit.routes, tuple(map(Incumbent, chosen)))
        if design.score <= self.limit:
            yield design


class _LitPlan:
    """Bounds for a plan at one bandwidth, with networks that never fail."""

    def __init__(self, plan: Plan, steps: int, fabrics: CampusFabrics) -> None:
        self.plan, self.steps = plan, steps
        self.routes, self.spans_usd = plan.pacing.lit(steps)
        self._ideals_s = {one.campus: fabrics.ideals_s(one) for one in plan.holdings()}
        self.can_run = not any(math.inf in own for own in self._ideals_s.values())
        # A job that lies whole may be slower than its floor, and fail less.
        self._most_goodputs = [
            run.goodput if task in plan.spreads else 1.0
            for task, run in enumerate(plan.pacing.floors)
        ]

    def least_score(self, chosen: Sequence[Evaluation], fabrics_usd: float) -> float:
        """With these on the first campuses, and at this price for all the fabrics."""
        sizing = self.plan.outline.sizing
        watts = sum(x.design.totals.watts - x.sizing.nodes * sizing.servers.node_w for x in chosen)
        overhead = NetworkOverhead(self.spans_usd + fabrics_usd, watts, None)
        return sizing.score_at(self._useful_steps_s(chosen), overhead)

    def slowdowns(self, limit: float, fabrics_usd: float) -> list[tuple[float, ...]]:
        """By campus, the most for each part if all else is at its best."""
        overhead = NetworkOverhead(self.spans_usd + fabrics_usd, 0, None)
        sizing, floors_s = self.plan.outline.sizing, self._useful_steps_s([])
        times_s = [
            goodput * sizing.allowance_s(task, floors_s, overhead, limit)
            for task, goodput in enumerate(self._most_goodputs)
        ]
        return list(self.plan.slowdowns(self.routes, self._ideals_s, times_s).values())

    def _useful_steps_s(self, chosen: Sequence[Evaluation]) -> list[float]:
        pairs = zip(self.plan.active, chosen, strict=False)
        own_s = {campus: [pick.step_time_s for pick in one.picks] for campus, one in pairs}
        times_s = self.plan.times_s(self.routes, self._ideals_s | own_s, self._ideals_s)
        jobs = zip(times_s, self._most_goodputs, self.plan.pacing.floors, strict=True)
        return [max(time_s / goodput, floor.useful_step_s) for time_s, goodput, floor in jobs]
