"""The one question, on several campuses: which design within a score is the cheapest?

Branch and bound, the lowest bound on cost first. A *split* gives each campus its nodes, and is
bounded by their cheapest fabrics for no traffic. It branches into plans. A plan with a range of
bandwidth is bounded by the spans at the low end, and the fabrics that the high end leaves time for.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import NamedTuple

from fabopt.instance.instance import Budget
from fabopt.search.campuses.cost_floors import (
    allowed_usd,
    bare_holdings,
    floor_by_shares_usd,
    floor_by_turns_usd,
)
from fabopt.search.campuses.fabrics import CampusFabrics, Effort
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.plans import Plan, fitted_splits, node_splits, plans_on
from fabopt.search.campuses.site_design import SiteDesign, chosen_by_master
from fabopt.search.line.next_fills import CENT
from fabopt.search.question import ROUNDING
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule

SPANS_SHARES = 0.5, 0.8, 0.2
"""Of the room up to the limit, what the first tries leave to the spans."""
RANKED_OUTLINES, LIKELY_OUTLINES, LIKELY_SPLITS = 300, 3, 40
ROUGH_LEVELS = 0.8, 0.93, 1.0
"""Of the money of interest, what a split is tried at before its floor is found exactly."""
RANK_WORK, OWN_PLAN_WORK = 1_000, 5_000_000


class _Priced(NamedTuple):
    spans_usd: float
    """At least."""
    outline: Outline


Group = list[_Priced]
"""The outlines of one sizing on the same campuses, the cheapest first."""


class _Node(NamedTuple):
    floor_usd: float
    order: int
    expand: Callable[[float], None]
    """It takes the floor."""


class PlanSearch:
    """Its `best` and `floor_usd` are true at any moment."""

    def __init__(
        self,
        outlines: Outlines,
        fabrics: CampusFabrics,
        limit: float,
        budget: Budget,
        stop: StoppingRule,
        best: SiteDesign | None = None,
    ) -> None:
        self._outlines, self._fabrics, self._budget, self._stop = outlines, fabrics, budget, stop
        self.limit, self.best = limit * (1 + ROUNDING), best
        self.is_finished = False
        self._lists_all = all(len(jobs) <= 1 for one in outlines.sizings for jobs in one.scenarios)
        """Jobs side by side could share a campus's nodes in more ways than the plans have."""
        self.is_exact = self._lists_all
        """Whether all that it has dropped is ruled out."""
        self._has_budget = bool(budget.network_usd or budget.total_usd)
        self._effort = Effort.ANY
        self._open: list[_Node] = []
        self._order = count()
        self._closed_usd, self._in_hand_usd = math.inf, 0.0

    @property
    def floor_usd(self) -> float:
        """No design within the score and the budget has a lower `total_usd`."""
        open_usd = self._open[0].floor_usd if self._open else math.inf
        best_usd = self.best.total_usd if self.best else math.inf
        return min(open_usd, self._closed_usd, self._in_hand_usd, best_usd)

    def try_likely(self, prefers_fast: bool = False) -> None:
        """Until one of the likeliest plans has a design."""
        self._effort = Effort.NEAR if self._has_budget else Effort.ANY
        shares = (
            SPANS_SHARES[:2] if self._has_budget else (0.0 if prefers_fast else SPANS_SHARES[0],)
        )
        for plan, share in ((plan, share) for plan in self._likely_plans() for share in shares):
            self._try_share(plan, share)
            if self.best:
                return

    def find_any(self, prefers_fast: bool = False) -> None:
        """Goes on until there is a design, or none is left to try."""
        self.try_likely(prefers_fast)
        if self.best:
            return
        if self._has_budget:
            self._branch_and_bound(until_first=True)
            return
        for outline in self._outlines.within(self.limit):
            for plan in self._plans(outline, node_splits(outline, self._stop)):
                self._push_plan(plan, 0.0)
                self._expand_all(until_first=True, is_whole=False)
                if self.best:
                    return
        self.is_finished = True

    def improve(self) -> None:
        """The best design's own plan and bandwidth, with the cheapest fabrics."""
        assert self.best
        self._effort = Effort.NEAR
        self._try_share(self.best.plan, SPANS_SHARES[0])

    def find_cheapest(self, effort: Effort) -> None:
        self._effort = effort
        for share in SPANS_SHARES if self.best else ():
            assert self.best
            self._try_share(self.best.plan, share)
        for plan in self._likely_plans():
            self._try_share(plan, SPANS_SHARES[0])
        if self.best:
            with self._stop.allowing(min(self._stop.work_left / 2, OWN_PLAN_WORK)):
                self._push_plan(self.best.plan, 0.0)
                self._expand_all(until_first=False, is_whole=False)
        self._branch_and_bound(until_first=False)

    def _plans(self, outline: Outline, splits: Iterable[tuple[int, ...]]) -> Iterator[Plan]:
        for split in splits:
            yield from plans_on(outline, split, self.limit, self._stop)

    def _first_plan(self, outline: Outline) -> Iterator[Plan]:
        even = islice(node_splits(outline, self._stop), LIKELY_SPLITS)
        return islice(self._plans(outline, chain(even, fitted_splits(outline, self._stop))), 1)

    def _likely_plans(self) -> Iterator[Plan]:
        """The first of each outline that has the fewest campuses, and the cheapest spans."""

        def rank(outline: Outline) -> tuple[int, float]:
            self._stop.count(RANK_WORK)
            lit = outline.pacing.lit(outline.pacing.steps_taking(SPANS_SHARES[0], self.limit))
            return len(outline.spans.campuses), outline.sizing.servers_usd + lit.usd

        ranked = sorted(islice(self._outlines.within(self.limit), RANKED_OUTLINES), key=rank)
        firsts = (plan for outline in ranked for plan in self._first_plan(outline))
        return islice(firsts, LIKELY_OUTLINES)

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
            groups.setdefault(key, []).append(_Priced(spans_usd, outline))
        for (sizing, _), group in groups.items():
            group.sort(key=lambda one: one.spans_usd)
            self._push(sizing.servers_usd + group[0].spans_usd, partial(self._list_splits, group))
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
        self._in_hand_usd = math.inf if is_whole else 0.0

    def _is_closed(self, sizing: Sizing, floor_usd: float) -> bool:
        if floor_usd - sizing.servers_usd <= self._most_usd(sizing):
            return False
        self._closed_usd = min(self._closed_usd, floor_usd)
        return True

    def _list_splits(self, group: Group, floor_usd: float) -> None:
        if not self._is_closed(group[0].outline.sizing, floor_usd):
            for split in node_splits(group[0].outline, self._stop):
                self._push(floor_usd, partial(self._bound_split, group, split, 0, 0))

    def _bound_split(
        self, group: Group, split: tuple[int, ...], first: int, level: int, floor_usd: float
    ) -> None:
        """It stands for the outlines from `first` on. At the last level, that one branches."""
        sizing, stop = group[0].outline.sizing, self._stop
        if self._is_closed(sizing, floor_usd):
            return
        while (
            first < len(group)
            and (self._lists_all or self._effort is not Effort.CHEAPEST)
            and not any(plans_on(group[first].outline, split, self.limit, stop))
        ):
            first += 1
            self._leave_unlisted(floor_usd)
        if first == len(group):
            return
        spans_usd, outline = group[first]
        bare = bare_holdings(self._fabrics, outline, split)
        if level < len(ROUGH_LEVELS):
            # The same for all splits, so that each campus is asked once about each size.
            usd = ROUGH_LEVELS[level] * (self._most_usd(sizing) - group[0].spans_usd)
            own_usd = sizing.servers_usd + spans_usd + floor_by_shares_usd(self._fabrics, bare, usd)
        else:
            effort = max(self._effort, Effort.NEAR)
            own_usd = self._ask(sizing, bare, [math.inf] * len(bare), spans_usd, effort)
        if level <= len(ROUGH_LEVELS):
            self._push(own_usd, partial(self._bound_split, group, split, first, level + 1))
            return
        self._leave_unlisted(own_usd)
        for plan in plans_on(outline, split, self.limit, stop):
            self._push_plan(plan, own_usd)
        if first + 1 < len(group):
            next_usd = own_usd - spans_usd + group[first + 1].spans_usd
            self._push(next_usd, partial(self._bound_split, group, split, first + 1, level))

    def _leave_unlisted(self, floor_usd: float) -> None:
        if not self._lists_all:
            self._closed_usd = min(self._closed_usd, floor_usd)

    def _push_plan(self, plan: Plan, floor_usd: float) -> None:
        low, high = plan.pacing.fewest_steps(self.limit), plan.pacing.most_steps
        self._push(floor_usd, partial(self._bound_range, plan, low, high, False))

    def _bound_range(
        self, plan: Plan, low: int, high: int, is_bounded: bool, floor_usd: float
    ) -> None:
        sizing = plan.outline.sizing
        if self._is_closed(sizing, floor_usd):
            return
        if not is_bounded:
            slowdowns, spans_usd = self._slowdowns(plan, high), plan.pacing.lit(low).usd
            own_usd = self._ask(sizing, plan.holdings(), slowdowns, spans_usd, self._effort)
            own_usd = self._trusted(sizing, own_usd, floor_usd)
            self._push(own_usd, partial(self._bound_range, plan, low, high, True))
            return
        middle = math.isqrt(low * high)
        own_usd = self._try_steps(plan, middle, self._effort)
        if not (self.best or self._is_closed(sizing, own_usd)):
            # Its fabrics are a little too dear together, and cheaper ones are not ruled out.
            own_usd = self._try_steps(plan, middle, Effort.CHEAPEST)
            self.is_exact &= bool(self.best) or self._is_closed(sizing, own_usd)
        self._closed_usd = min(self._closed_usd, self._trusted(sizing, own_usd, floor_usd))
        for ends in ((middle + 1, high), (low, middle - 1)):
            if ends[0] <= ends[1]:
                self._push(floor_usd, partial(self._bound_range, plan, *ends, False))

    def _trusted(self, sizing: Sizing, own_usd: float, floor_usd: float) -> float:
        """The fabrics are asked about step time alone, and for one deal of the room among jobs."""
        if len(sizing.tasks) > 1 or sizing.servers.objective.counts_failures:
            self.is_exact, self._closed_usd = False, min(self._closed_usd, floor_usd)
        return max(own_usd, floor_usd)

    def _slowdowns(self, plan: Plan, steps: int) -> list[float]:
        ideals_s = {one.campus: self._fabrics.ideals_s(one) for one in plan.holdings()}
        return list(plan.slowdowns(plan.pacing.lit(steps).routes, ideals_s, self.limit).values())

    def _ask(
        self,
        sizing: Sizing,
        holdings: Sequence[Holding],
        slowdowns: Sequence[float],
        spans_usd: float,
        effort: Effort,
    ) -> float:
        """Gives the floor on `total_usd`."""
        fabrics, most_usd = self._fabrics, self._most_usd(sizing) - spans_usd
        floor_usd = floor_by_turns_usd(fabrics, holdings, slowdowns, most_usd, effort)
        if floor_usd > most_usd and not self.best:
            for holding in holdings:
                fabrics.learn_room(holding, sizing)
        return sizing.servers_usd + spans_usd + floor_usd

    def _try_share(self, plan: Plan, share: float) -> None:
        self._try_steps(plan, plan.pacing.steps_taking(share, self.limit), self._effort)

    def _try_steps(self, plan: Plan, steps: int, effort: Effort) -> float:
        """Takes the design if it is the best so far. Gives the floor at this bandwidth."""
        lit, solver = plan.pacing.lit(steps), self._outlines.site.problem.solver
        holdings, slowdowns = plan.holdings(lit.routes), self._slowdowns(plan, steps)
        floor_usd = self._ask(plan.outline.sizing, holdings, slowdowns, lit.usd, effort)
        options = [self._fabrics.designs(*pair) for pair in zip(holdings, slowdowns, strict=True)]
        if all(options):
            design = SiteDesign(plan, steps, lit.routes, tuple(own[0] for own in options))
            self._take(design)
            if effort is not Effort.ANY:
                self._take(chosen_by_master(design, options, self.limit, solver, self._stop))
        return floor_usd

    def _take(self, design: SiteDesign) -> None:
        best = self.best
        is_affordable = design.network_usd <= allowed_usd(self._budget, design.plan.outline.sizing)
        is_better = (
            best is None
            or design.total_usd < best.total_usd + (CENT if design.master else -CENT) / 2
        )
        if is_affordable and is_better and design.score <= self.limit * (1 + 2 * ROUNDING):
            self.best = design
