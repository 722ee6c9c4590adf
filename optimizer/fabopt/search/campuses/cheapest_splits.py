"""The splits of the nodes among some campuses, by what their networks cost for no traffic.

There are far more splits than sizes of a campus. So each size has a floor, and dynamic programming
finds the split with the least sum. Only its sizes are then looked at more closely.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from fabopt.instance.instance import Budget
from fabopt.search.campuses.cost_floors import (
    Asked,
    allowed_usd,
    can_afford,
    floor_by_turns_usd,
    is_unlimited,
)
from fabopt.search.campuses.fabrics import CampusFabrics, Effort, no_limits
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.plan_listing import Split, node_splits, size_step, spares_of
from fabopt.search.campuses.splits import least_sum
from fabopt.search.line.next_fills import CENT
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats

DOUBTFUL_SHARE = 0.95
"""Of a size's likely price. So much is soon ruled out."""
FIRST_SPLITS = 3


@dataclass(frozen=True)
class Splits:
    """Those in which each campus's nodes are within its range."""

    fabrics: CampusFabrics
    outline: Outline
    stop: StoppingRule
    ranges: tuple[range, ...]
    free: int
    """The place of the campus whose size need not be a multiple of the step."""

    @classmethod
    def of(cls, fabrics: CampusFabrics, outline: Outline, stop: StoppingRule) -> list["Splits"]:
        """All of an outline's campuses."""
        fewest, end = outline.lister.site.fewest_nodes, outline.sizing.nodes + 1
        ranges = tuple(range(fewest[campus] or 1, end) for campus in outline.spans.campuses)
        places = range(len(ranges) if size_step(outline.sizing) > 1 else 1)
        return [cls(fabrics, outline, stop, ranges, free) for free in places]

    @property
    def spans_usd(self) -> float:
        """At least."""
        outline = self.outline
        return outline.lister.site.least_spans_usd(outline.sizing.servers, outline.spans)

    def cheapest(self) -> tuple[float, Split]:
        """With its floor, which is inf if none can be built."""
        rooms = self.outline.lister.site.rooms(self.outline.sizing.servers)
        pairs = zip(self.ranges, self.outline.spans.campuses, strict=True)
        highs = [min(own.stop - 1, rooms[campus]) for own, campus in pairs]
        slack = sum(highs) - self.outline.sizing.nodes
        lows = [max(own.start, high - slack) for own, high in zip(self.ranges, highs, strict=True)]
        left = self.outline.sizing.nodes - sum(lows)
        if left < 0 or any(low > high for low, high in zip(lows, highs, strict=True)):
            return math.inf, ()
        usd, extras = least_sum(list(self._tables_usd(lows, highs)), left, self.stop)
        return usd, tuple(low + more for low, more in zip(lows, extras, strict=True))

    def without(self, split: Split) -> Iterator["Splits"]:
        """All the others, in parts."""
        for index, (own, nodes) in enumerate(zip(self.ranges[:-1], split, strict=False)):
            fixed = tuple(range(n, n + 1) for n in split[:index])
            for side in filter(None, (range(own.start, nodes), range(nodes + 1, own.stop))):
                yield replace(self, ranges=(*fixed, side, *self.ranges[index + 1 :]))

    def bare(self, split: Sequence[int]) -> Asked:
        """Its campuses' nodes alone."""
        spares, servers = spares_of(self.outline, split), self.outline.sizing.servers
        holdings = (
            self.fabrics.bare(Holding(campus, servers.node.name, servers.nic.name, n - its, its))
            for (campus, its), n in zip(spares.items(), split, strict=True)
        )
        return [(holding, no_limits(holding)) for holding in holdings]

    def raise_floor(self, split: Split, most_usd: float, effort: Effort) -> bool:
        """One step for its sizes. False if they have no more to give."""
        if self.glance(split, most_usd):
            return True
        prices = self.fabrics.bare_prices
        floor_usd = sum(prices(one).floor_usd(one.nodes) for one, _ in self.bare(split))
        return self.close_floor_usd(split, most_usd, effort) > floor_usd + CENT

    def glance(self, split: Split, most_usd: float) -> bool:
        """Gives a quick floor to its sizes that have none. False if that has told nothing."""
        if is_unlimited(most_usd):
            return False
        is_new = False
        for holding, limits in self.bare(split):
            prices = self.fabrics.bare_prices(holding)
            if holding.nodes not in prices.floors_usd:
                share_usd = most_usd * holding.nodes / sum(split) + CENT
                usd = min(share_usd, DOUBTFUL_SHARE * prices.guess_usd(holding.nodes))
                self.fabrics.ask(holding, limits, usd, Effort.DOUBTFUL)
                is_new |= holding.nodes in prices.floors_usd
        return is_new

    def close_floor_usd(self, split: Split, most_usd: float, effort: Effort) -> float:
        asked = self.bare(split)
        floor_usd = floor_by_turns_usd(self.fabrics, asked, most_usd, effort)
        if floor_usd > most_usd:
            for holding, _ in asked:
                self.fabrics.learn_room(holding, self.outline.sizing)
        return floor_usd

    def _tables_usd(self, lows: list[int], highs: list[int]) -> Iterator[Floats]:
        """By campus, the floors from its lowest size up."""
        site, step = self.outline.lister.site, size_step(self.outline.sizing)
        for index, (holding, _) in enumerate(self.bare(highs)):
            sizes = np.arange(lows[index], highs[index] + 1)
            ends = (
                site.fewest_nodes[holding.campus] or 1,
                site.rooms(self.outline.sizing.servers)[holding.campus],
            )
            is_tried = (index == self.free) | (sizes % step == 0) | np.isin(sizes, ends)
            table = self.fabrics.bare_prices(holding).table_usd(highs[index])
            yield np.where(is_tried, table[sizes], math.inf)


def may_house(
    outlines: Outlines, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
) -> bool:
    """Whether the nodes fit the halls and the budget at all, were there no traffic."""
    site = outlines.site
    for sizing, spans in ((s, spans) for s in outlines.sizings for spans in site.campus_sets(s)):
        outline = Outline(outlines, sizing, spans, ())
        for splits in Splits.of(fabrics, outline, stop):
            most_usd = allowed_usd(budget, sizing) - splits.spans_usd
            if split := _housing(splits, most_usd):
                site.housed |= {} if is_unlimited(most_usd) else {spans.campuses: split}
                return True
    return False


def _housing(splits: Splits, most_usd: float) -> Split | None:
    effort = Effort.ANY if is_unlimited(most_usd) else Effort.NEAR

    def fits(split: Split) -> bool:
        is_possible = splits.close_floor_usd(split, most_usd, effort) <= most_usd
        return is_possible and can_afford(splits.fabrics, splits.bare(split), most_usd)

    for split in islice(node_splits(splits.outline, splits.stop), FIRST_SPLITS):
        if fits(split):
            return split
    parts = [splits]
    while parts:
        splits.stop.check()
        floor_usd, split = parts[-1].cheapest()
        if floor_usd > most_usd:
            parts.pop()
        elif not splits.glance(split, most_usd):
            if fits(split):
                return split
            if parts[-1].cheapest() == (floor_usd, split):
                parts += parts.pop().without(split)  # It misses by a cent or so.
    return None
