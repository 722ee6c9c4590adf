"""A bound on several campuses for the objectives that count failures.

It takes the outlines' step times, networks that never fail, and their price for no traffic.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

from fabopt.instance.instance import Budget
from fabopt.performance.failures import Exposure
from fabopt.performance.goodput import AMPLE_SPARES
from fabopt.search.campuses.cheapest_splits import Splits
from fabopt.search.campuses.cost_floors import allowed_usd
from fabopt.search.campuses.fabrics import CampusFabrics, Effort
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.line.next_fills import CENT
from fabopt.search.sizing import Formula, NetworkOverhead, Occupancy, Sizing
from fabopt.stopping import StoppingRule

Refinement = Callable[[float], Iterator[tuple[float, "Refinement | None"]]]
"""From the score of interest to the bounds that take its place. None is as high as it can be."""


class _AmplySpared(Sizing):
    """On a campus, a job may get the nodes that the jobs beside it leave idle."""

    def _with_pool(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure, spares: int
    ) -> float:
        return super()._with_pool(formula, task, occupancy, exposure, AMPLE_SPARES)


def amply_spared(own: Sizing) -> Sizing:
    """Its goodputs bound those of any plan."""
    is_shared = len(own.scenarios) < len(own.tasks)
    return _AmplySpared(own.servers, own.active_nodes, own.spare_nodes) if is_shared else own


class _Node(NamedTuple):
    score: float
    order: int
    refine: Refinement | None


class FailureBound:
    """Its `least_score` is true at any moment."""

    def __init__(
        self, outlines: Outlines, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
    ) -> None:
        self._site, self._fabrics, self._budget, self._stop = outlines.site, fabrics, budget, stop
        self._order = count()
        self._open: list[_Node] = []
        for one in map(amply_spared, outlines.sizings):
            node = _Node(one.least_score, next(self._order), partial(self._by_outlines, one))
            heapq.heappush(self._open, node)

    @property
    def least_score(self) -> float:
        return self._open[0].score if self._open else math.inf

    @property
    def can_rise(self) -> bool:
        return bool(self._open and self._open[0].refine)

    def raise_toward(self, limit: float) -> None:
        """One step. The limit never rises from step to step."""
        least = self._open[0]
        assert least.refine
        self._stop.check()
        nodes = [
            _Node(max(score, least.score), next(self._order), refine)
            for score, refine in least.refine(limit)
        ]
        heapq.heappop(self._open)
        for node in nodes:
            heapq.heappush(self._open, node)

    def _by_outlines(
        self, sizing: Sizing, limit: float
    ) -> Iterator[tuple[float, Refinement | None]]:
        outlines = Outlines(self._site, [sizing], self._stop)
        paced = outlines.least_score(limit)
        if not sizing.servers.objective.counts_lifetime_cost:
            yield paced, None
            return
        for spans in self._site.campus_sets(sizing):
            for splits in Splits.of(
                self._fabrics, Outline(outlines, sizing, spans, ()), self._stop
            ):
                yield paced, partial(self._by_price, splits, paced, 0.0)

    def _by_price(
        self, splits: Splits, paced: float, known_usd: float, limit: float
    ) -> Iterator[tuple[float, Refinement | None]]:
        sizing, spans_usd = splits.outline.sizing, splits.spans_usd
        budget_usd = allowed_usd(self._budget, sizing) - spans_usd
        usd, split = splits.cheapest()
        if usd > budget_usd:
            return
        stretch = paced / sizing.least_score
        score = stretch * sizing.score(sizing.ideal_runs, NetworkOverhead(usd + spans_usd, 0, None))
        most_usd = min(sizing.most_network_usd(limit / stretch) - spans_usd, budget_usd)
        can_rise = usd > known_usd + CENT or splits.raise_floor(split, most_usd, Effort.NEAR)
        yield score, partial(self._by_price, splits, paced, usd) if can_rise else None
