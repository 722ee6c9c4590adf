"""Closes the gap between the best design on several campuses and the bound on its score."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from fabopt.instance.instance import Budget
from fabopt.objectives import FAR
from fabopt.search.campuses.cheapest_splits import may_house
from fabopt.search.campuses.fabrics import CampusFabrics, Effort
from fabopt.search.campuses.failure_bound import FailureBound
from fabopt.search.campuses.failure_proof import FailureProof
from fabopt.search.campuses.failure_search import FailureSearch
from fabopt.search.campuses.outlines import Outlines
from fabopt.search.campuses.part_limits import slowdowns_of, unlimited
from fabopt.search.campuses.plan_search import PlanSearch
from fabopt.search.campuses.site_design import SiteDesign, chosen_by_master
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.guard import unguarded
from fabopt.search.problem import Problem
from fabopt.search.proof import FINEST_PROBE, POOR
from fabopt.search.question import ROUNDING
from fabopt.search.sizing import Sizing
from fabopt.search.spares import faster_with_fewer_spares
from fabopt.search.tie_rule import TieRule
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule

FIRST_WORK, TIE_WORK = 2_000_000, 2_000_000
LIKELY_STRETCHES = 1.02, 1.1, 1.5


class SiteProof:
    """The best design so far and the bounds, true at any moment."""

    def __init__(self, problem: Problem, budget: Budget, stop: StoppingRule, gap: float) -> None:
        self.site, self.budget, self.stop = SiteProblem(problem), budget, stop
        self.problem, self.gap = problem, gap
        self.fabrics = CampusFabrics(self.site, stop)
        self.best: SiteDesign | None = None
        self.least_score = 0.0
        self.floor_usd: float | None = None
        """No design within the gap, or under `cost` the slowdown, has a lower `total_usd`."""
        self.is_infeasible = False
        self.is_unhoused = False
        """Whether the halls or the budget are the cause, whatever the jobs."""
        self.has_traded_spares = False
        self.tie_rules: dict[Holding, TieRule] = {}
        self._outlines = Outlines(self.site, [], stop)
        self._far_score = self._searched_score = 0.0
        """Of paced scores: one that is no limit at all, and one that is ruled out."""

    def run(self, is_brief: bool = False) -> None:
        """It ends with a proof, unless the stopping rule raises first.

        Where failures count the gap seldom closes, so a brief run ends after one more plan.
        """
        self._settle_spares()
        objective = self.problem.objective
        if self.best is None:
            return
        if objective.minimizes_capital:
            self._take_cheapest(self.problem.score_limit, Effort.CHEAPEST, math.inf)
            return
        if objective.counts_failures:
            self._weigh_failures(1 if is_brief else math.inf)
        else:
            self._close_gap()
        limit = max(self.least_score * self._margin, self.best.score)
        self.break_tie(limit)
        if self.site.instance.max_other_slowdown and self.site.instance.has_workload:
            self._serve_other_workloads(limit)

    def break_tie(self, limit: float) -> None:
        """Looks for the cheapest design within a score that the best one reaches."""
        self._take_cheapest(limit, Effort.NEAR, TIE_WORK if self.gap else math.inf)

    @property
    def _margin(self) -> float:
        return self.problem.objective.score_margin(self.gap)

    @property
    def _closing_limit(self) -> float | None:
        """Ruling out this score ends the search. None if it has ended."""
        if self.best is None:
            return self._far_score if self._searched_score < self._far_score else None
        if self.best.score <= self._searched_score * self._margin * (1 + 8 * ROUNDING):
            return None
        return self.best.score / max(self._margin, 1 + 6 * ROUNDING)

    def _close_gap(self) -> None:
        work, trimmed = float(FIRST_WORK), None
        while self.best and self._closing_limit is not None:
            self._scout(work)
            if not self._climb(work):
                work *= 2
                # The time may end first, and a design that was sought for its speed is dear.
                if self._closing_limit is not None and self.best is not trimmed:
                    with self._searching(self.best.score, math.inf, self.best) as search:
                        search.improve()
                    trimmed = self.best
            work = FIRST_WORK if self._trade_spares_for_speed() else work

    def _trade_spares_for_speed(self) -> bool:
        """If it does, the proof starts again with the fewer spares."""
        assert self.best

        def design_within(sizing: Sizing, limit: float) -> SiteDesign | None:
            outlines = Outlines(self.site, [sizing], self.stop)
            search = PlanSearch(outlines, self.fabrics, limit, self.budget, self.stop)
            with self.stop.allowing(FIRST_WORK):
                search.find_any()
            return search.best

        own = self.best.plan.outline.sizing
        found = faster_with_fewer_spares(self.site.unpooled(own), self.least_score, design_within)
        if found is None:
            return False
        others = (sizing for sizing in self.problem.sizings if sizing.size_key != own.size_key)
        self.best, self.has_traded_spares = found, True
        self._use([*others, found.plan.outline.sizing])
        return True

    def _scout(self, work: float) -> None:
        """Betters a poor design by bisection, with the likely plans alone."""
        missed = self._searched_score
        while self.best and self.best.score > missed * POOR:
            limit = math.sqrt(missed * self.best.score)
            with self._searching(limit, work) as search:
                search.try_likely()
            missed = missed if search.best else limit

    def _weigh_failures(self, most_plans: float) -> None:
        """The search for designs and the bound get the same work."""
        assert self.best
        parts = self.fabrics, self.budget, self.stop
        search, bound = FailureSearch(self.best, *parts), FailureBound(self._outlines, *parts)
        plans, lead_work, leader = 0, 0.0, self.best
        while self.best.score > self.least_score * self._margin * (1 + 8 * ROUNDING):
            started, can_search = self.stop.work, not search.is_finished and plans < most_plans
            if bound.can_rise and (lead_work >= 0 or search.is_finished):
                bound.raise_toward(leader.score / self._margin * (1 + FINEST_PROBE))
                self.least_score = bound.least_score
                lead_work -= self.stop.work - started
            elif can_search:
                for design in search.next_designs(self.best):
                    leader = design if design.score < leader.score else leader
                    self._prefer(design, leader.score)
                plans, lead_work = plans + 1, lead_work + self.stop.work - started
            else:
                if math.isinf(most_plans):
                    self._prove_with_failures(leader)
                return
            self._prefer(leader, leader.score)

    def _prove_with_failures(self, leader: SiteDesign) -> None:
        """At ever higher scores, so that the bound rises meanwhile."""
        proof = FailureProof(self._outlines, self.fabrics, self.budget, self.stop)
        margin, rise = max(self._margin * (1 - ROUNDING), 1 + 4 * ROUNDING), 1 + FINEST_PROBE
        while leader.score / margin > self.least_score:
            proof.limit = min(self.least_score * rise, leader.score / margin)
            for leader in proof.designs():
                proof.limit = leader.score / margin
                self._prefer(leader, leader.score)
            self.least_score, rise = max(self.least_score, proof.limit), rise**2
            self._prefer(leader, leader.score)

    def _prefer(self, design: SiteDesign, least_found: float) -> None:
        """If it is better. A gain that hardly shows is worth no money, unless it closes the gap."""
        assert self.best
        accepted = self.least_score * self._margin
        near = 1 if self.problem.objective.counts_lifetime_cost else 1 + min(self.gap, FINEST_PROBE)
        enough = accepted if least_found <= accepted else least_found * near
        self.best = min(self.best, design, key=lambda one: (max(one.score, enough), one.total_usd))
        self._tell()

    def _settle_spares(self) -> None:
        """As many as pay, or else the most with which there is a design."""
        sizings = self.problem.affordable(self.budget)
        fit = 0
        paying = self.site.paying_spares
        too_many = max((paying(one) - one.spare_nodes for one in sizings), default=0)
        if too_many and self._start(sizings, too_many, is_last_resort=False):
            return
        if not self._start(sizings, 0, is_last_resort=True):
            return
        while (more := (fit + too_many) // 2) > fit:
            state = dict(vars(self))
            is_found = False
            try:
                is_found = self._start(sizings, more, is_last_resort=False)
            finally:
                if not is_found:
                    vars(self).update(state)
                    self.site.problem = self.problem
            fit, too_many = (more, too_many) if is_found else (fit, more)

    def _start(self, sizings: list[Sizing], more_spares: int, is_last_resort: bool) -> bool:
        """Looks for a first design with up to so many spares over the fewest."""
        paying, work = self.site.paying_spares, float(FIRST_WORK)
        self.best = None
        self._use([s.with_spares(min(paying(s), s.spare_nodes + more_spares)) for s in sizings])
        self.is_unhoused, is_over = False, self._searched_score == math.inf
        # A budget is often too small for any design, and that is the quickest to show.
        if not (is_over or self.budget.network_usd or self.budget.total_usd):
            self._try_likely()
        if self.best:
            return True
        is_housed = False
        with self.stop.allowing(math.inf if is_last_resort else FIRST_WORK):
            is_housed = may_house(self._outlines, self.fabrics, self.budget, self.stop)
            self.is_unhoused = not is_housed
        if is_housed and not is_over:
            self._try_likely()
            while not (is_over or self.best):
                is_over = self._look_for_first(work) or not is_last_resort
                work *= 2
        self.is_infeasible = is_last_resort and not self.best
        return self.best is not None

    def _use(self, sizings: list[Sizing]) -> None:
        """The bounds start anew."""
        self._outlines = Outlines(self.site, sizings, self.stop)
        self.least_score = self._searched_score = 0.0
        self._rule_out(self._outlines.least_score())
        if self.problem.objective.counts_failures:
            parts = self._outlines, self.fabrics, self.budget, self.stop
            self.least_score = FailureBound(*parts).least_score
        self._far_score = FAR * self._searched_score
        self.problem = self.problem.with_sizings(sizings or self.problem.sizings)
        self.site.problem = self.problem

    def _rule_out(self, paced_score: float) -> None:
        self._searched_score = paced_score
        if not self.problem.objective.counts_failures:
            self.least_score = paced_score

    def _try_likely(self) -> None:
        """A quick way to a first design, at ever higher scores. It proves nothing."""
        limits = [self.problem.score_limit]
        if not self.problem.objective.minimizes_capital:
            limits = [self._searched_score * x for x in (self._margin, *LIKELY_STRETCHES)]
        for limit in limits:
            with self._searching(limit, FIRST_WORK) as search:
                search.try_likely(prefers_fast=limit > limits[0])
            if self.best:
                return

    def _look_for_first(self, work: float) -> bool:
        """Whether there is now a design, or nothing is left to try."""
        if not self.problem.objective.minimizes_capital:
            self._climb(work)
            return self.best is not None or self._closing_limit is None
        with self._searching(self.problem.score_limit, 4 * work) as search:
            search.find_any()
        return self.best is not None or search.is_finished

    @contextmanager
    def _searching(
        self, limit: float, work: float, best: SiteDesign | None = None
    ) -> Iterator[PlanSearch]:
        """Its design is taken, however the block ends."""
        outlines = best.plan.outline.lister if best else self._outlines
        search = PlanSearch(outlines, self.fabrics, limit, self.budget, self.stop, best)
        try:
            with self.stop.allowing(work):
                yield search
        finally:
            self.best = search.best or self.best
        self._tell()

    def _climb(self, work: float) -> bool:
        """Asks for ever higher scores until one has a design. False if one took too much work."""
        rise, is_decided, start = max(self._margin, 1 + FINEST_PROBE), True, self._searched_score
        while (closing := self._closing_limit) is not None:
            accepted = self._searched_score * self._margin
            limit = min(start * rise, closing) if self.gap or not self.best else closing
            self.stop.progress.activity = "dealing the nodes out to the campuses"
            with self._searching(limit, work) as search:
                search.find_any(prefers_fast=limit > accepted)
            if search.best:
                return is_decided
            if search.is_finished:
                self._rule_out(limit)
            is_decided &= search.is_finished
            if limit == closing:
                break
            rise **= 3
        return is_decided

    def _take_cheapest(self, limit: float, effort: Effort, work: float) -> None:
        with self._searching(limit, math.inf, self.best) as search:
            try:
                search.improve()
                with self.stop.allowing(work):
                    search.find_cheapest(effort)
            finally:
                # Where failures count, it leaves out designs that are slower but fail less.
                is_bound = not self.problem.objective.counts_failures
                self.floor_usd = max(search.floor_usd, self._least_usd) if is_bound else None

    @property
    def _least_usd(self) -> float:
        """Of any design at all."""
        return min(map(self.fabrics.least_total_usd, self._outlines.sizings))

    def _serve_other_workloads(self, limit: float) -> None:
        """Each campus takes the tie rule, within the room that the spans leave it."""
        assert self.best
        holdings, paced_limit = self.best.holdings, self.best.paced_limit(limit)
        allowed = self.best.slowdowns(paced_limit, self.best.routes)
        for index, holding in enumerate(holdings):
            best, twin = self.best, self.fabrics.twin(holding)
            own = best.fabrics[index]
            if not holding.parts:
                continue
            rule = self.tie_rules.get(twin)
            if rule is None:
                alike = sum(self.fabrics.twin(other) == twin for other in holdings)
                left_usd = min(
                    (self.budget.network_usd or math.inf) - best.network_usd,
                    (self.budget.total_usd or math.inf) - best.total_usd,
                )
                most_usd = own.evaluation.network_usd + left_usd / alike
                budget = Budget(network_usd=most_usd if 0 < most_usd < math.inf else None)
                limits = tuple(map(max, allowed[holding.campus], slowdowns_of(own.evaluation)))
                rule = TieRule(*self.fabrics.limited(holding, limits), budget, self.stop, own)
                with self.stop.unreported():
                    rule.run()
            evaluation = unlimited(unguarded(rule.incumbent.evaluation))
            served = best.with_fabric(index, rule.incumbent._replace(evaluation=evaluation))
            if served.score <= limit * (1 + 3 * ROUNDING):
                self.best, self.tie_rules[twin] = served, rule
        options = [[fabric] for fabric in self.best.fabrics]
        paced_limit = self.best.paced_limit(limit) * (1 + ROUNDING)
        trimmed = chosen_by_master(self.best, options, paced_limit, self.problem.solver, self.stop)
        if trimmed.total_usd <= self.best.total_usd and trimmed.score <= limit * (1 + 3 * ROUNDING):
            self.best = trimmed

    def _tell(self) -> None:
        if best := self.best:
            self.stop.reserve(sum(fabric.evaluation.report_s for fabric in best.fabrics))
            goal, progress = self.problem.objective, self.stop.progress
            progress.objective = goal.value_at(best.score, best.total_usd)
            progress.bound = goal.value_at(min(self.least_score, best.score), self.floor_usd or 0)
