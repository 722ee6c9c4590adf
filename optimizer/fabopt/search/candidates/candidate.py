"""A finished shape with its core hall, and the cheapest ways to fill the halls with it."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from fabopt.fabric.design import Design
from fabopt.fabric.records import Shape
from fabopt.fabric.stages import group_nodes, stage_of
from fabopt.search.bounds import site_bounds
from fabopt.search.bounds.hall_fills import Fills, fill_prices, fills_of, most_nodes
from fabopt.search.bounds.job_times import Networks
from fabopt.search.bounds.shape_cost import fewest_islands, joinable_islands
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.evaluation import Evaluation
from fabopt.search.line.completion import new_lines
from fabopt.search.line.fill_search import CheapestFills, list_cheapest_fills
from fabopt.search.line.network_kinds import NetworkKind, NetworkKinds
from fabopt.search.line.next_fills import CENT
from fabopt.search.line.order_lines import OrderLines
from fabopt.search.line.reduced_costs import CoreLimits
from fabopt.search.memo import fresh_memo
from fabopt.search.ties import TieRank, tie_rank
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

MOST_LISTED = 256
PAUSE_WORK = 8_000.0
LEAST_LINES, DIVE_WORK = 8, 20_000
PROVING_SHARE = 0.75
"""Of a search's work. If that is not enough, the rest goes into any line at all."""
SEARCH_WORK, HALL_WORK, NODE_WORK, PAIR_WORK = 500, 4, 0.06, 1.5


def fills_work(bounds: StepTimeBounds) -> float:
    """Of the tables for one shape and core hall."""
    halls = bounds.space.context.halls
    return HALL_WORK * len(halls) + NODE_WORK * float(halls["max_nodes"].sum())


def least_search_work(bounds: StepTimeBounds) -> float:
    """Enough for a few whole lines, if no fill is taken back."""
    line_work = 2 * fills_work(bounds) + PAIR_WORK * len(bounds.space.context.halls) ** 2
    return LEAST_LINES * line_work


@dataclass(eq=False)
class Listed:
    """A design that passes all that the search along the line can tell."""

    candidate: "Candidate"
    hall_nodes: tuple[int, ...]
    usd: float
    evaluation: Evaluation | None = None
    is_doubtful: bool = False
    """Whether it was listed under a looser limit."""

    @cached_property
    def design(self) -> Design:
        fabric = self.candidate.fabric
        return fabric.bounds.space.design(fabric.shape, self.candidate.core, self.hall_nodes)


@dataclass(eq=False)
class FinishedShape:
    """What a shape's candidates share, whichever hall holds the core."""

    kinds: NetworkKinds
    partial: PartialTopologies
    """Its one row."""
    rooms: Ints
    least_score: float
    _ceilings_usd: dict[float, float] = field(default_factory=dict)
    """By limit."""

    @property
    def bounds(self) -> StepTimeBounds:
        return self.kinds.bounds

    @cached_property
    def shape(self) -> Shape:
        return self.partial.shapes[0]

    @property
    def ceiling_usd(self) -> float:
        """The most that a design of it may cost, under the present limit."""
        if (limit := self.bounds.limit) not in self._ceilings_usd:
            ceilings_usd = self.bounds.ceilings_usd(self.partial, np.array([self.least_score]))
            self._ceilings_usd[limit] = float(ceilings_usd[0])
        return min(self._ceilings_usd[limit], self.unreached_usd)

    @cached_property
    def least_rank(self) -> TieRank:
        return tie_rank(self.bounds.space.context, self.shape, self.least_score)

    @property
    def unreached_usd(self) -> float:
        """No design of it that costs more reaches the score."""
        return self.kind.lineless_usd(self.most_islands) - CENT if self.has_kind else math.inf

    @cached_property
    def kind(self) -> NetworkKind:
        return self.kinds.of(self.partial, self.rooms[None])[0]

    @property
    def has_kind(self) -> bool:
        return "kind" in self.__dict__

    @cached_property
    def network(self) -> Networks:
        """Its kind's, but for a score that counts failures, and maybe cost and power too."""
        if self.bounds.sizing.servers.objective.counts_failures:
            return self.kinds.networks_of(self.partial)
        return self.kind.network

    @cached_property
    def island_nodes(self) -> int:
        return group_nodes(self.shape, int(self.shape.top) - 1)

    @cached_property
    def most_islands(self) -> int:
        return int(joinable_islands(self.partial.shapes, self.bounds.space.context.links)[0])

    def may_have_line(self, least_usd: float, most_work: float) -> bool:
        """With any core hall, at this cost or more. If not, its ceiling comes down."""
        self.kind.rule_out(self.scored_usd(least_usd), self.most_islands, most_work)
        return least_usd <= self.unreached_usd

    def raise_islands(self, least_usd: float, most_work: float, stop: StoppingRule) -> None:
        """To the fewest with which a line may be fast enough, at this cost or more."""
        usd, limit, nodes = self.scored_usd(least_usd), self.bounds.limit, self.bounds.sizing.nodes
        for lines in self.kind.lines:
            islands = fewest_islands(self.rooms, self.island_nodes, nodes)
            while islands < self.most_islands and lines.lacks_line(
                usd, islands, limit, most_work, stop
            ):
                islands += 1

    def scored_usd(self, usd: float) -> float:
        """What the score counts of a cost."""
        return usd if self.bounds.sizing.servers.objective.counts_lifetime_cost else 0.0


@dataclass(eq=False)
class Candidate:
    """It lists its designs in rising order of cost, more of them each time."""

    fabric: FinishedShape
    core: int
    bound_usd: float
    """None of its designs that reach the score, and that are not listed yet, costs less."""
    seen: list[tuple[int, ...]] = field(default_factory=list)
    """The nodes by hall of all that it has listed."""
    rejected: list[tuple[int, ...]] = field(default_factory=list)
    _floors_usd: dict[OrderLines, float] = field(default_factory=dict)
    """The same bound, by order of the jobs."""

    def dive(self, most_usd: float, stop: StoppingRule) -> list[Listed]:
        """A short search for a design. What many halls add to its work is not spent on proof."""
        work = max(DIVE_WORK, least_search_work(self.fabric.bounds))
        return self.list_designs(most_usd, work, stop, 1 - PROVING_SHARE * DIVE_WORK / work)[0]

    def list_designs(
        self,
        most_usd: float,
        most_work: float,
        stop: StoppingRule,
        diving_share: float = 1 - PROVING_SHARE,
    ) -> tuple[list[Listed], bool]:
        """Its next designs up to a cost, and whether the search for them came to its end."""
        fabric, space = self.fabric, self.fabric.bounds.space
        stop.count(10)
        if not fabric.kind.lines or not space.limits.may_pass(fabric.shape, self.core):
            self.bound_usd = math.inf
            return [], True
        fills = fills_of(fabric.shape, self.core, fabric.rooms, space.campus)
        stop.count(SEARCH_WORK + fills_work(fabric.bounds))
        order, wanted = space.hall_order, min(3 * len(self.seen) + 1, MOST_LISTED)
        seen = np.array(self.seen, np.int64).reshape(-1, len(order))[:, order].copy()
        listing = CheapestFills(np.full((wanted, len(order)), -1), np.full(wanted, math.inf), seen)
        is_done = self._search(fills, listing, most_usd, most_work, diving_share, stop)
        floors_usd = {x: min(usd, float(listing.usd[-1])) for x, usd in self._floors_usd.items()}
        self._floors_usd, self.bound_usd = floors_usd, max(self.bound_usd, min(floors_usd.values()))
        found = np.isfinite(listing.usd)
        by_hall = map(tuple, listing.fills[found][:, np.argsort(order)].tolist())
        listed = [
            Listed(self, *one) for one in zip(by_hall, listing.usd[found].tolist(), strict=True)
        ]
        self.seen += [one.hall_nodes for one in listed]
        return listed, is_done

    def _search(
        self,
        fills: Fills,
        listing: CheapestFills,
        most_usd: float,
        most_work: float,
        diving_share: float,
        stop: StoppingRule,
    ) -> bool:
        """In each order of the jobs, from its floor on. Returns whether none was cut short."""
        fabric, space = self.fabric, self.fabric.bounds.space
        nodes, rooms, core = space.context.nodes, most_nodes(fills.usd), self._core_limits()
        fills, size, is_done = fills.in_order(space.hall_order), core.island_nodes, True
        prices_with = cache(lambda islands: fill_prices(fills, nodes, size, islands, most_usd))
        objective = space.sizing.servers.objective
        # Where cost takes of the score, a higher floor leaves the jobs less time.
        pause_work = PAUSE_WORK if objective.counts_lifetime_cost else math.inf
        for own in fabric.kind.lines:
            floor_usd = max(self.bound_usd, self._floors_usd.get(own, 0.0))
            if fabric.scored_usd(floor_usd) >= own.lineless_usd(fabric.most_islands):
                floor_usd = math.inf
            wanted_usd = min(most_usd + CENT / 4, listing.usd[-1], 1e300)
            if floor_usd <= wanted_usd:
                prices = prices_with(own.least_islands(fabric.scored_usd(floor_usd)))
                floor_usd = max(floor_usd, prices.bound_usd)
            self._floors_usd[own] = floor_usd
            if floor_usd > wanted_usd:
                continue
            reached_usd = math.inf
            for tracking in own.trackings(fabric.scored_usd(floor_usd), fabric.network):
                campus_s = site_bounds.least_campus_latency_s(space.context, self.core, rooms)
                reached_usd, has_ended = list_cheapest_fills(
                    nodes,
                    floor_usd,
                    most_usd,
                    pause_work,
                    stop.in_time(most_work),
                    diving_share,
                    fills,
                    prices,
                    core,
                    new_lines(rooms, size, fabric.most_islands, campus_s, tracking),
                    tracking,
                    fresh_memo("dead ends"),
                    listing,
                )
                stop.count(tracking.work[0])
                is_vain, is_done = math.isinf(listing.usd[0]), is_done and has_ended
                own.vain_work += is_vain * (tracking.work[0] + SEARCH_WORK)
            self._floors_usd[own] = reached_usd
        return is_done

    def _core_limits(self) -> CoreLimits:
        shape, space = self.fabric.shape, self.fabric.bounds.space
        latencies_s = site_bounds.hall_latencies_s(space.context, self.core)[space.hall_order]
        return CoreLimits(
            hall=space.hall_order.tolist().index(self.core),
            stage=stage_of(shape, space.context.links, int(shape.top)),
            cages=int(shape.core_cages),
            islands=int(shape.children[shape.top]),
            island_nodes=self.fabric.island_nodes,
            latencies_s=latencies_s,
            nearest_first=np.argsort(latencies_s, kind="stable"),
        )
