"""The one question, on several campuses: which design within a paced score is the cheapest?

Branch and bound, the lowest bound on cost first. A *split* gives each campus its nodes, and is
bounded by their cheapest fabrics for no traffic. It branches into plans. A plan with a range of
bandwidth is bounded by the spans at the low end, and the fabrics that the high end leaves time for.
At one bandwidth, jobs that share the room up to the limit branch on how much each takes.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import NamedTuple

from fabopt.fabric.long_haul.equipment import LitRoute
from fabopt.instance.instance import Budget
from fabopt.search.campuses.cheapest_splits import Splits
from fabopt.search.campuses.cost_floors import Asked, allowed_usd, can_afford, floor_by_turns_usd
from fabopt.search.campuses.fabrics import CampusFabrics, Effort
from fabopt.search.campuses.likely_plans import RANK_WORK, likely_plans
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.plan_listing import PlanListing, Split
from fabopt.search.campuses.plans import Plan, Times
from fabopt.search.campuses.site_design import SiteDesign, chosen_by_master
from fabopt.search.line.next_fills import CENT
from fabopt.search.question import ROUNDING
from fabopt.search.sizing import Sizing
from fabopt.stopping import StoppingRule

SPANS_SHARES = 0.5, 0.8, 0.2
"""Of the room up to the limit, what the first tries leave to the spans."""
FIRST_PLANS, LIKELY_SHARE = 3, 0.3
"""So many likely plans are tried at once, and the others in this share of the work."""
OWN_PLAN_WORK = 5_000_000


class _Priced(NamedTuple):
    spans_usd: float
    """At least."""
    listing: PlanListing


Group = list[_Priced]
"""The outlines of one sizing on the same campuses, the cheapest first."""


class _Node(NamedTuple):
    floor_usd: float
    order: int
    expand: Callable[[float], None]
    """It takes the floor."""


class _Deal(NamedTuple):
    """By job, the range of its step time."""

    lows_s: list[float]
    highs_s: list[float]


class PlanSearch:
    """Its `best` and `floor_usd` are true at any moment. It cannot go on after a stop."""

    def __init__(
        self,
        outlines: Outlines,
        fabrics: CampusFabrics,
        limit: float,
        budget: Budget,
        stop: StoppingRule,
        best: SiteDesign | None = None,
    ) -> None:
        """With a design to start from, the limit is on the true score."""
        self._outlines, self._fabrics, self._budget, self._stop = outlines, fabrics, budget, stop
        self._most_score = limit * (1 + 3 * ROUNDING) if best else math.inf
        self.limit, self.best = (best.paced_limit(limit) if best else limit) * (1 + ROUNDING), best
        self.is_finished = False
        self._has_budget = bool(budget.network_usd or budget.total_usd)
        self._effort = Effort.NEAR if self._has_budget else Effort.ANY
        self._shares: Sequence[float] = SPANS_SHARES[: 1 + self._has_budget]
        self._open: list[_Node] = []
        self._order = count()
        self._closed_usd, self._in_hand_usd = math.inf, 0.0
        self._first_work, self._likely_work = stop.work, 0.0

    @property
    def floor_usd(self) -> float:
        """No design within the paced score and the budget has a lower `total_usd`."""
        open_usd = self._open[0].floor_usd if self._open else math.inf
        best_usd = self.best.total_usd if self.best else math.inf
        return min(open_usd, self._closed_usd, self._in_hand_usd, best_usd)

    def try_likely(self, prefers_fast: bool = False) -> None:
        """Until one of the likeliest plans has a design."""
        self._shares = (0.0,) if prefers_fast and not self._has_budget else self._shares
        for plan in islice(self._likely_plans, FIRST_PLANS):
            self._try_shares(plan, until_first=True)
            if self.best:
                return

    def find_any(self, prefers_fast: bool = False) -> None:
        """Goes on until there is a design, or proof that there is none."""
        self.try_likely(prefers_fast)
        is_by_price = self._has_budget or not self._outlines.site.instance.has_workload
        if is_by_price and not self.best:
            self._branch_and_bound(until_first=True)
        elif not self.best:
            listings = map(self._listing, self._outlines.within(self.limit))
            for plan in chain.from_iterable(listing.every() for listing in listings):
                self._push_plan(plan, 0.0)
                self._expand_all(until_first=True, is_whole=False)
                if self.best:
                    return
            self.is_finished = True

    def improve(self) -> None:
        """The best design's own plan and bandwidth, with the cheapest fabrics."""
        assert self.best
        self._effort, self._shares = Effort.NEAR, SPANS_SHARES[:1]
        self._try_shares(self.best.plan)

    def find_cheapest(self, effort: Effort) -> None:
        assert self.best
        self._effort, self._shares = Effort.NEAR, SPANS_SHARES
        self._try_shares(self.best.plan)
        self._shares = SPANS_SHARES[:1]
        for plan in islice(self._likely_plans, FIRST_PLANS):
            self._try_shares(plan)
        with self._stop.allowing(min(self._stop.work_left / 2, OWN_PLAN_WORK)):
            self._push_plan(self.best.plan, 0.0)
            self._expand_all(until_first=False, is_whole=False)
        self._effort = effort
        self._branch_and_bound(until_first=False)

    def _listing(self, outline: Outline) -> PlanListing:
        return PlanListing(outline, self.limit, self._stop)

    @cached_property
    def _likely_plans(self) -> Iterator[Plan]:
        """Those on the fewest campuses first, and then those with the cheapest spans."""

        def rank(outline: Outline) -> tuple[int, float]:
            lit = outline.pacing.lit(outline.pacing.steps_taking(SPANS_SHARES[0], self.limit))
            return len(outline.spans.campuses), outline.sizing.servers_usd + lit.usd

        return likely_plans(self._outlines, self.limit, rank, self._stop)

    def _most_usd(self, sizing: Sizing) -> float:
        """What all networks may cost, and still be of interest."""
        most_usd, best = allowed_usd(self._budget, sizing), self.best
        if best is None:
            return most_usd
        servers_usd = best.plan.outline.sizing.servers_usd
        fixed_usd = min(servers_usd, self._outlines.site.problem.fixed_usd or math.inf)
        close_usd = fixed_usd + (best.total_usd - fixed_usd) / (1 + 0.999 * self._stop.gap)
        return min(most_usd, close_usd - CENT - sizing.servers_usd)

    def _branch_and_bound(self, until_first: bool) -> None:
        self._open, self._closed_usd, self._in_hand_usd = [], math.inf, 0.0
        groups: dict[tuple[Sizing, tuple[int, ...]], Group] = {}
        for outline in self._outlines.within(self.limit):
            self._stop.count(RANK_WORK)
            spans_usd = outline.pacing.lit(outline.pacing.fewest_steps(self.limit)).usd
            key = outline.sizing, outline.spans.campuses
            if not (listing := self._listing(outline)).is_empty:
                groups.setdefault(key, []).append(_Priced(spans_usd, listing))
            self._seek_out_of_turn(until_first)
            if until_first and self.best:
                return
        for (sizing, _), group in groups.items():
            group.sort(key=lambda one: one.spans_usd)
            floor_usd = sizing.servers_usd + group[0].spans_usd
            for splits in Splits.of(self._fabrics, group[0].listing.outline, self._stop):
                self._push(floor_usd, partial(self._bound_splits, group, splits))
        self._expand_all(until_first, is_whole=True)
        self.is_finished = not self._open

    def _push(self, floor_usd: float, expand: Callable[[float], None]) -> None:
        heapq.heappush(self._open, _Node(floor_usd, next(self._order), expand))

    def _expand_all(self, until_first: bool, is_whole: bool) -> None:
        """`is_whole` says that the open nodes stand for all designs, and so give a bound."""
        while self._open and not (until_first and self.best):
            self._stop.check()
            node = heapq.heappop(self._open)
            self._in_hand_usd = node.floor_usd if is_whole else 0.0
            node.expand(node.floor_usd)
            if is_whole or until_first:
                self._seek_out_of_turn(until_first)
        self._in_hand_usd = math.inf if is_whole else 0.0

    def _seek_out_of_turn(self, until_first: bool) -> None:
        """The lowest bounds are seldom those of a plan that has a design."""
        is_due = self._likely_work < LIKELY_SHARE * (self._stop.work - self._first_work)
        if is_due and not (until_first and self.best):
            started = self._stop.work
            if plan := next(self._likely_plans, None):
                self._try_shares(plan, until_first)
            self._likely_work += self._stop.work - started

    def _is_closed(self, sizing: Sizing, floor_usd: float) -> bool:
        if floor_usd - sizing.servers_usd <= self._most_usd(sizing):
            return False
        self._closed_usd = min(self._closed_usd, floor_usd)
        return True

    def _bound_splits(self, group: Group, splits: Splits, floor_usd: float) -> None:
        sizing, spans_usd = splits.outline.sizing, group[0].spans_usd
        if self._is_closed(sizing, floor_usd):
            return
        usd, split = splits.cheapest()
        bare_usd, most_usd = sizing.servers_usd + usd, self._most_usd(sizing) - spans_usd
        own_usd, effort = max(bare_usd + spans_usd, floor_usd), max(self._effort, Effort.NEAR)
        if own_usd > floor_usd + CENT or splits.raise_floor(split, most_usd, effort):
            self._push(own_usd, partial(self._bound_splits, group, splits))
            return
        self._push(own_usd, partial(self._list_outlines, group, 0, split, bare_usd))
        for others in splits.without(split):
            self._push(own_usd, partial(self._bound_splits, group, others))

    def _list_outlines(
        self, group: Group, first: int, split: Split, bare_usd: float, floor_usd: float
    ) -> None:
        """It stands for those from `first` on, with one split."""
        listing = group[first].listing
        if not self._is_closed(sizing := listing.outline.sizing, floor_usd):
            self._list_plans(sizing, listing.on(split), True, floor_usd)
            if first + 1 < len(group):
                rest = partial(self._list_outlines, group, first + 1, split, bare_usd)
                self._push(max(bare_usd + group[first + 1].spans_usd, floor_usd), rest)

    def _list_plans(
        self, sizing: Sizing, plans: Iterator[Plan], is_first: bool, floor_usd: float
    ) -> None:
        if not self._is_closed(sizing, floor_usd) and (plan := next(plans, None)):
            if is_first:
                self._try_shares(plan)
            self._push_plan(plan, floor_usd)
            self._push(floor_usd, partial(self._list_plans, sizing, plans, False))

    def _push_plan(self, plan: Plan, floor_usd: float) -> None:
        low, high = plan.pacing.fewest_steps(self.limit), plan.pacing.most_steps
        self._push(floor_usd, partial(self._bound_range, plan, low, high, False))

    def _bound_range(
        self, plan: Plan, low: int, high: int, is_bounded: bool, floor_usd: float
    ) -> None:
        if self._is_closed(plan.outline.sizing, floor_usd) or not self._can_run(plan):
            return
        if not is_bounded:
            routes = plan.pacing.lit(high).routes
            floors_s = self._floors_s(plan, routes)
            if plan.pacing.score_of(floors_s) <= self.limit:
                asked = self._asked(plan, (), routes, plan.most_s(floors_s, self.limit))
                own_usd = self._ask(plan, asked, plan.pacing.lit(low).usd, self._effort)
                self._push(
                    max(own_usd, floor_usd), partial(self._bound_range, plan, low, high, True)
                )
            return
        middle = math.isqrt(low * high)
        floors_s = self._floors_s(plan, plan.pacing.lit(middle).routes)
        self._bound_deal(plan, middle, _Deal(floors_s, [math.inf] * len(floors_s)), floor_usd)
        for ends in ((middle + 1, high), (low, middle - 1)):
            if ends[0] <= ends[1]:
                self._push(floor_usd, partial(self._bound_range, plan, *ends, False))

    def _bound_deal(self, plan: Plan, steps: int, deal: _Deal, floor_usd: float) -> None:
        """Each job may take all that the others leave at best. If that is too much, it branches."""
        sizing, (lows_s, highs_s) = plan.outline.sizing, deal
        if self._is_closed(sizing, floor_usd) or plan.pacing.score_of(lows_s) > self.limit:
            return
        highs_s = list(map(min, highs_s, plan.most_s(lows_s, self.limit)))
        own_usd, design = self._try_times(plan, steps, highs_s, is_decisive=True)
        own_usd = max(own_usd, floor_usd)
        if self._is_closed(sizing, own_usd) or design is None:
            return
        rises = [time_s / low_s for time_s, low_s in zip(design.times_s, lows_s, strict=True)]
        if self._is_in_time(design) or max(rises) <= 1 + 8 * ROUNDING:
            self._closed_usd = min(self._closed_usd, own_usd)
            return
        job = rises.index(max(rises))
        middle_s = (lows_s[job] + design.times_s[job]) / 2
        faster, slower = ([*own[:job], middle_s, *own[job + 1 :]] for own in (highs_s, lows_s))
        for half in (_Deal(lows_s, faster), _Deal(slower, highs_s)):
            self._push(own_usd, partial(self._bound_deal, plan, steps, half))

    def _ideals_s(self, plan: Plan) -> Times:
        return {one.campus: self._fabrics.ideals_s(one) for one in plan.holdings()}

    def _can_run(self, plan: Plan) -> bool:
        return not any(math.inf in own for own in self._ideals_s(plan).values())

    def _floors_s(self, plan: Plan, routes: Sequence[LitRoute]) -> list[float]:
        return plan.times_s(routes, self._ideals_s(plan), self._ideals_s(plan))

    def _asked(
        self, plan: Plan, lit: Sequence[LitRoute], routes: Sequence[LitRoute], times_s: list[float]
    ) -> Asked:
        """The campuses hold the routers of `lit`, and the jobs cross on `routes`."""
        slowdowns = plan.slowdowns(routes, self._ideals_s(plan), times_s).values()
        return list(zip(plan.holdings(lit), slowdowns, strict=True))

    def _ask(self, plan: Plan, asked: Asked, spans_usd: float, effort: Effort) -> float:
        """Gives the floor on `total_usd`."""
        sizing = plan.outline.sizing
        most_usd = self._most_usd(sizing) - spans_usd
        floor_usd = floor_by_turns_usd(self._fabrics, asked, most_usd, effort)
        has_time = all(min(limits, default=1) >= 1 for _, limits in asked)
        if floor_usd > most_usd and has_time and not self.best:
            for holding, _ in asked:
                self._fabrics.learn_room(holding, sizing)
        return sizing.servers_usd + spans_usd + floor_usd

    def _try_shares(self, plan: Plan, until_first: bool = False) -> None:
        """With the room dealt out evenly among the jobs."""
        if not self._can_run(plan):
            return
        for share in self._shares:
            steps = plan.pacing.steps_taking(share, self.limit)
            floors_s = self._floors_s(plan, plan.pacing.lit(steps).routes)
            self._try_times(plan, steps, plan.dealt_s(floors_s, self.limit), is_decisive=False)
            if until_first and self.best:
                return

    def _try_times(
        self, plan: Plan, steps: int, times_s: list[float], is_decisive: bool
    ) -> tuple[float, SiteDesign | None]:
        """The floor on `total_usd`, and the cheapest design, which it takes if that is the best."""
        lit, fabrics, sizing = plan.pacing.lit(steps), self._fabrics, plan.outline.sizing
        asked = self._asked(plan, lit.routes, lit.routes, times_s)
        effort = self._effort if is_decisive else min(self._effort, Effort.NEAR)
        floor_usd = self._ask(plan, asked, lit.usd, effort)
        if not all(fabrics.designs(*pair) for pair in asked):
            return floor_usd, None
        # The fabrics may be a little too dear together, while cheaper ones are not ruled out.
        must_decide = is_decisive and not self.best
        if must_decide and not can_afford(fabrics, asked, self._most_usd(sizing) - lit.usd):
            return math.inf, None
        options = [fabrics.designs(*pair) for pair in asked]
        design = SiteDesign(plan, steps, lit.routes, tuple(own[0] for own in options))
        self._take(design)
        if self._effort is not Effort.ANY and self._is_in_time(design):
            solver = self._outlines.site.problem.solver
            self._take(chosen_by_master(design, options, self.limit, solver, self._stop))
        return floor_usd, design

    def _is_in_time(self, design: SiteDesign) -> bool:
        return design.paced_score <= self.limit * (1 + 2 * ROUNDING)

    def _take(self, design: SiteDesign) -> None:
        best = self.best
        is_affordable = design.network_usd <= allowed_usd(self._budget, design.plan.outline.sizing)
        is_better = (
            best is None
            or design.total_usd < best.total_usd + (CENT if design.master else -CENT) / 2
        )
        is_within = self._is_in_time(design) and design.score <= self._most_score
        if is_affordable and is_better and is_within:
            self.best = design
