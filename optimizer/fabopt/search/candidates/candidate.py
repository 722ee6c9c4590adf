"""A finished shape with its core hall, and the cheapest ways to fill the halls with it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fabopt.fabric.design import Design
from fabopt.fabric.records import Shape
from fabopt.fabric.stages import group_nodes, stage_of
from fabopt.search.bounds import site_bounds
from fabopt.search.bounds.hall_fills import fill_prices, fills_of, most_nodes
from fabopt.search.bounds.job_times import Networks
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.bounds.shape_cost import fewest_islands, joinable_islands
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.evaluation import Evaluation
from fabopt.search.line.completion import new_lines
from fabopt.search.line.fill_search import CENT, Listing, list_cheapest_fills
from fabopt.search.line.job_orders import JobOrders
from fabopt.search.line.reduced_costs import CoreLimits
from fabopt.search.line.shape_lines import ShapeLines
from fabopt.search.memo import fresh_memo
from fabopt.search.ties import TieRank, tie_rank
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

MOST_LISTED = 256
PAUSE_WORK = 8_000.0
SEARCH_WORK, HALL_WORK, NODE_WORK = 500, 4, 0.06


def fills_work(bounds: StepTimeBounds) -> float:
    """Of the tables for one shape and core hall."""
    halls = bounds.space.context.halls
    return HALL_WORK * len(halls) + NODE_WORK * float(halls["max_nodes"].sum())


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

    bounds: StepTimeBounds
    orders: JobOrders
    partial: PartialTopologies
    """Its one row."""
    rooms: Ints
    least_score: float
    unreached_usd: float = math.inf
    """No design of it that costs so much reaches the score."""
    least_islands: int = 0
    """Nor does one with fewer."""
    _ceilings_usd: dict[float, float] = field(default_factory=dict)
    """By limit."""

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

    @cached_property
    def network(self) -> Networks:
        views = NetworkViews(self.bounds.space, self.partial, None)
        return self.bounds.networks_of(self.partial, views.table, None)

    @cached_property
    def lines(self) -> list[ShapeLines]:
        """For each order of the jobs that may reach the score."""
        floors = self.orders.floors(self.network)
        campus_s = self.bounds.space.job_times.least_campus_s(self.rooms) if floors else 0.0
        own = self.network, self.rooms, self.island_nodes, campus_s
        return [ShapeLines(self.orders, order, *own) for order in floors]

    @cached_property
    def island_nodes(self) -> int:
        return group_nodes(self.shape, int(self.shape.top) - 1)

    @cached_property
    def most_islands(self) -> int:
        return int(joinable_islands(self.partial.shapes, self.bounds.space.context.links)[0])

    def may_have_line(self, least_usd: float, most_work: float, stop: StoppingRule) -> bool:
        """With any core hall, at this cost or more. If not, its ceiling comes down."""
        usd, limit = self.scored_usd(least_usd), self.bounds.limit
        for lines in self.lines:
            lines.rule_out(usd, self.most_islands, limit, most_work, stop)
        lineless_usd = max((lines.lineless_usd for lines in self.lines), default=0.0)
        self.unreached_usd = min(self.unreached_usd, lineless_usd - CENT)
        return least_usd <= self.unreached_usd

    def raise_islands(self, most_work: float, stop: StoppingRule) -> None:
        """To the fewest with which a line may be fast enough."""
        nodes, limit = self.bounds.space.context.nodes, self.bounds.limit
        islands = max(self.least_islands, fewest_islands(self.rooms, self.island_nodes, nodes))
        while islands < self.most_islands and all(
            lines.lacks_line(0.0, islands, limit, most_work, stop) for lines in self.lines
        ):
            self.least_islands = islands = islands + 1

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
    _floors_usd: dict[ShapeLines, float] = field(default_factory=dict)
    """The same bound, by order of the jobs."""

    def list_designs(
        self, most_usd: float, most_work: float, stop: StoppingRule
    ) -> tuple[list[Listed], bool]:
        """Its next designs up to a cost, and whether the search for them came to its end."""
        fabric, space, shape = self.fabric, self.fabric.bounds.space, self.fabric.shape
        context, order = space.context, space.hall_order
        stop.count(10)
        if not fabric.lines:
            fabric.unreached_usd = -math.inf
        if not fabric.lines or not space.limits.may_pass(shape, self.core):
            self.bound_usd = math.inf
            return [], True
        fills = fills_of(shape, self.core, fabric.rooms, space.campus)
        stop.count(SEARCH_WORK + fills_work(fabric.bounds))
        rooms = most_nodes(fills.usd)
        fills = fills.in_order(order)
        latencies_s = site_bounds.hall_latencies_s(context, self.core)[order]
        core = CoreLimits(
            hall=order.tolist().index(self.core),
            stage=stage_of(shape, context.links, int(shape.top)),
            cages=int(shape.core_cages),
            islands=int(shape.children[shape.top]),
            island_nodes=fabric.island_nodes,
            latencies_s=latencies_s,
            nearest_first=np.argsort(latencies_s, kind="stable"),
        )
        prices = fill_prices(
            fills, context.nodes, core.island_nodes, fabric.least_islands, most_usd
        )
        if not prices.bound_usd <= min(most_usd + CENT, 1e300):
            self.bound_usd = max(self.bound_usd, prices.bound_usd)
            return [], True
        wanted = min(3 * len(self.seen) + 1, MOST_LISTED)
        seen = np.array(self.seen, np.int64).reshape(-1, len(order))[:, order].copy()
        listing = Listing(np.full((wanted, len(order)), -1), np.full(wanted, math.inf), seen)
        is_done = True
        sizes = rooms, core.island_nodes, fabric.most_islands
        campus_s = site_bounds.least_campus_latency_s(context, self.core, rooms)
        self.bound_usd = max(self.bound_usd, prices.bound_usd)
        # Where cost takes of the score, a higher floor leaves the jobs less time.
        pause_work = PAUSE_WORK if fabric.scored_usd(1.0) else math.inf
        for shape_lines in fabric.lines:
            floor_usd = max(self.bound_usd, self._floors_usd.get(shape_lines, 0.0))
            if floor_usd > min(most_usd + CENT / 4, listing.usd[-1]):
                continue
            self._floors_usd[shape_lines] = math.inf
            for tracking in shape_lines.trackings(fabric.scored_usd(floor_usd)):
                lines = new_lines(*sizes, campus_s, len(tracking.tracks))
                self._floors_usd[shape_lines], has_ended = list_cheapest_fills(
                    context.nodes,
                    floor_usd,
                    most_usd,
                    pause_work,
                    stop.in_time(most_work),
                    fills,
                    prices,
                    core,
                    lines,
                    tracking,
                    fresh_memo("dead ends"),
                    listing,
                )
                stop.count(tracking.work[0])
                shape_lines.vain_work += 0 if math.isfinite(listing.usd[0]) else tracking.work[0]
                is_done &= has_ended
        floors_usd = {x: min(usd, float(listing.usd[-1])) for x, usd in self._floors_usd.items()}
        self._floors_usd = floors_usd
        self.bound_usd = max(self.bound_usd, min(floors_usd.get(x, 0.0) for x in fabric.lines))
        found = np.isfinite(listing.usd)
        by_hall = map(tuple, listing.fills[found][:, np.argsort(order)].tolist())
        listed = [
            Listed(self, *one) for one in zip(by_hall, listing.usd[found].tolist(), strict=True)
        ]
        self.seen += [one.hall_nodes for one in listed]
        return listed, is_done
