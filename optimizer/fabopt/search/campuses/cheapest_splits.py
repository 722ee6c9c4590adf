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
from fabopt.search.line.next_fills import CENT
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats

DOUBTFUL_SHARE = 0.95
"""Of a size's likely price. So much is soon ruled out."""
EVEN_SPLITS = 3
SPLIT_WORK, SIZE_WORK, SUM_WORK = 200, 3, 0.001


@dataclass(frozen=True)
class Splits:
    """Those in which each campus's nodes are within its range."""

    fabrics: CampusFabrics
    outline: Outline
    stop: StoppingRule
    ranges: tuple[range, ...]

    @classmethod
    def of(cls, fabrics: CampusFabrics, outline: Outline, stop: StoppingRule) -> "Splits":
        fewest, end = outline.lister.site.fewest_nodes, outline.sizing.nodes + 1
        ranges = (range(fewest[campus] or 1, end) for campus in outline.spans.campuses)
        return cls(fabrics, outline, stop, tuple(ranges))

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
        self.stop.count(SPLIT_WORK)
        tables = [table[: left + 1] for table in self._tables_usd(lows, highs)]
        sums = [np.pad(tables[0], (0, left + 1 - len(tables[0])), constant_values=math.inf)]
        for table in tables[1:-1]:
            sums.append(self._least_sums(sums[-1], table))
        extras, floors_usd = [], []
        for table, earlier in zip(tables[:0:-1], sums[::-1], strict=False):
            totals_usd = table[: left + 1] + earlier[left::-1][: len(table)]
            extras.append(int(totals_usd.argmin()))
            floors_usd.append(totals_usd.min())
            left -= extras[-1]
        split = tuple(low + more for low, more in zip(lows, [left, *extras[::-1]], strict=True))
        return float([*floors_usd, sums[0][left]][0]), split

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
        floor_usd = sum(
            self.fabrics.bare_prices(one).floor_usd(one.nodes) for one, _ in self.bare(split)
        )
        return self.close_floor_usd(split, most_usd, effort) > floor_usd + CENT

    def glance(self, split: Split, most_usd: float) -> bool:
        """Gives a quick floor to its sizes that have none. False if all have one."""
        is_new = False
        for holding, limits in () if is_unlimited(most_usd) else self.bare(split):
            prices = self.fabrics.bare_prices(holding)
            if holding.nodes not in prices.floors_usd:
                share_usd = most_usd * holding.nodes / sum(split) + CENT
                usd = min(share_usd, DOUBTFUL_SHARE * prices.guess_usd(holding.nodes))
                self.fabrics.ask(holding, limits, usd, Effort.DOUBTFUL)
                is_new |= holding.nodes in prices.floors_usd
        return is_new

    def close_floor_usd(self, split: Split, most_usd: float, effort: Effort) -> float:
        """Where it cannot be built at all, the campuses' room is learnt."""
        asked = self.bare(split)
        floor_usd = floor_by_turns_usd(self.fabrics, asked, most_usd, effort)
        for holding, limits in asked if floor_usd > most_usd else ():
            if self.fabrics.floor_usd(holding, limits) == math.inf:
                self.fabrics.learn_room(holding, self.outline.sizing)
        return floor_usd

    def _tables_usd(self, lows: list[int], highs: list[int]) -> Iterator[Floats]:
        step = size_step(self.outline.sizing)
        for index, (holding, _) in enumerate(self.bare(highs)):
            low, high = lows[index], highs[index]
            table = self.fabrics.bare_prices(holding).table_usd(high)[low:]
            if index and step > 1:
                table[1:-1][np.arange(low + 1, high) % step > 0] = math.inf
            yield table

    def _least_sums(self, earlier: Floats, table: Floats) -> Floats:
        """By the nodes of both together."""
        sums = np.full(len(earlier), math.inf)
        for nodes in np.flatnonzero(table < math.inf).tolist():
            self.stop.count(SIZE_WORK + SUM_WORK * len(sums))
            np.minimum(sums[nodes:], earlier[: len(sums) - nodes] + table[nodes], out=sums[nodes:])
        return sums


def may_house(
    outlines: Outlines, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
) -> bool:
    """Whether the nodes fit the halls and the budget at all, were there no traffic."""
    site = outlines.site
    for sizing, spans in ((s, spans) for s in outlines.sizings for spans in site.campus_sets(s)):
        outline = Outline(outlines, sizing, spans, ())
        most_usd = allowed_usd(budget, sizing) - outline.pacing.lit(1).usd
        if split := _housing(Splits.of(fabrics, outline, stop), most_usd):
            site.housed |= {} if is_unlimited(most_usd) else {spans.campuses: split}
            return True
    return False


def _housing(splits: Splits, most_usd: float) -> Split | None:
    effort = Effort.ANY if is_unlimited(most_usd) else Effort.NEAR

    def fits(split: Split) -> bool:
        is_possible = splits.close_floor_usd(split, most_usd, effort) <= most_usd
        return is_possible and can_afford(splits.fabrics, splits.bare(split), most_usd)

    for split in islice(node_splits(splits.outline, splits.stop), EVEN_SPLITS):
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
