"""Lists the finished shapes of a design space in sweeps of rising cost."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fabopt.fabric.description import no_fabric
from fabopt.fabric.port_rules import ISLAND_RATIO, LEAF_RATIO, PATH_RATIO
from fabopt.fabric.records import Shape
from fabopt.jit.threads import in_parts
from fabopt.search.bounds.core_cost import core_bounds
from fabopt.search.bounds.partial_cost import PartialCost
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.growing import BATCH_WORK, Grower, LeafQueue
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.candidates.shortlist import has_many_models, shortlisted_links
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Table, new_table

LEAST_RISE, MOST_QUICK_RISE = 0.03, 0.2
MOST_GROWTH = 4
QUICK_SWEEP_WORK = 30_000
"""Each sweep repeats the work of the last, so it should have about twice as much, and this."""
BOUNDING_WORK = 50_000


class Subset(Enum):
    """The first two make up the design space. Round sizes are few, and give a good design early."""

    ROUND_SIZES = auto()
    OTHER_SIZES = auto()
    NON_BLOCKING = auto()
    """Those of the round sizes that are least oversubscribed: the surest way to a first design."""
    SHORTLIST = auto()
    """Those of the round sizes that are built from a few models of a large catalog."""
    LEADING = auto()
    """Those of the round sizes on which each of many jobs could lead the line."""


class Finished(NamedTuple):
    """Shapes whose bounds leave them in the running."""

    partials: PartialTopologies
    scores: Floats
    bounds_usd: Floats
    """By shape and core hall."""
    rooms: Ints
    """By shape and hall, the most nodes that fit."""


class Listing:
    """Hands out each shape of a subset once, unless a bound rules it out."""

    def __init__(
        self, bounds: StepTimeBounds, subset: Subset, stop: StoppingRule, thinnest: float = math.inf
    ) -> None:
        """No path is more oversubscribed than `thinnest`, unless the instance asks for that."""
        self._bounds, self._space, self._subset, self._stop = bounds, bounds.space, subset, stop
        self.floor_usd = 0.0
        """Nothing that is still to come costs less."""
        parts, starts = self._space.parts, self._space.starts
        if subset is Subset.SHORTLIST:
            chosen = shortlisted_links(self._space.context)
            parts = parts._replace(permitted=parts.permitted & chosen)
            starts = starts.among(chosen[0, starts.link])
        if subset is Subset.NON_BLOCKING:
            thinnest = 1
        parts = parts._replace(rules=parts.rules.copy())
        leaf, island, path = (parts.rules[rule] for rule in (LEAF_RATIO, ISLAND_RATIO, PATH_RATIO))
        for rule in (leaf, island):
            rule.high = max(rule.low, min(rule.high, thinnest))
        path.high = min(path.high, max(thinnest, max(leaf.low, 1) * max(island.low, 1)))
        self._grower = Grower(parts, subset is not Subset.OTHER_SIZES, stop)
        self._leaf_queue = LeafQueue(self._space, starts, self._grower)
        self._leaves = PartialTopologies(new_table(Shape, 0), new_table(PartialCost, 0))
        self._listed_usd, self._rise = -math.inf, MOST_QUICK_RISE
        self._last_work, self._has_overshot, self._leaves_limit = 0.0, False, bounds.limit
        self._ceiling_usd, self._is_at_once = math.inf, False
        self._next_usd = np.empty(0)
        """By leaf, the least bound that the sweep under way has left out."""
        self._sweep: Iterator[Finished | None] | None = None

    def tighten(self, limit: float) -> None:
        self._bounds.limit = min(self._bounds.limit, limit)

    def advance(
        self, wanted_usd: float, ceiling_usd: float, at_once: bool = False
    ) -> Finished | None:
        """One batch. Sweeps rise to `wanted_usd`; nothing over the ceiling is ever wanted."""
        # A large catalog has too many leaves to hold at once.
        at_once = at_once and not has_many_models(self._space.context)
        self._ceiling_usd, self._is_at_once = ceiling_usd, at_once
        if self._sweep is None:
            is_near = at_once or self.floor_usd * (1 + 1.3 * self._rise) >= wanted_usd
            self._sweep = self._sweep_to(
                wanted_usd if is_near else self.floor_usd * (1 + self._rise)
            )
        try:
            return next(self._sweep)
        except StopIteration:
            self._sweep = None
            return None

    def _sweep_to(self, high_usd: float) -> Iterator[Finished | None]:
        if self._space.needs_no_fabric:
            yield from self._no_fabric()
            self.floor_usd = math.inf
            return
        was_at_once = self._is_at_once
        yield from self._add_leaves(high_usd)
        work, started = 0.0, self._stop.work
        # Leaves with nothing to add up to this cost sit the sweep out.
        costs = self._leaves.costs
        costs["leaf"], is_due = np.arange(len(costs)), costs["next_usd"] <= high_usd
        self._next_usd = np.where(is_due, math.inf, costs["next_usd"])
        for found in self._finish(self._leaves.take(is_due), 1, high_usd):
            work += self._stop.work - started
            yield found
            if was_at_once and not self._is_at_once:
                return  # A design has turned up after all, so the cheapest shapes go first again.
            is_wide = not was_at_once and high_usd > self.floor_usd * (1 + 2 * LEAST_RISE) > 0
            if is_wide and work > MOST_GROWTH * max(self._last_work, QUICK_SWEEP_WORK):
                # It went too far, and starts again. Some shapes will come twice.
                self._rise = max((high_usd / self.floor_usd - 1) / 4, LEAST_RISE)
                self._last_work, self._has_overshot = work / 3, True
                return
            started = self._stop.work
        growth = work / max(self._last_work, QUICK_SWEEP_WORK)
        self._rise *= 2 if growth < 1.3 else 0.5 if growth > 3 else 1
        quick_rise = 2 * LEAST_RISE if self._has_overshot else MOST_QUICK_RISE
        most_rise = quick_rise if work < QUICK_SWEEP_WORK else math.inf
        self._rise, self._last_work = min(max(self._rise, LEAST_RISE), most_rise), work
        self._listed_usd, costs["next_usd"] = high_usd, self._next_usd
        skipped_usd = float(self._next_usd.min(initial=self._leaf_queue.least_usd))
        self.floor_usd = max(skipped_usd, math.nextafter(self.floor_usd, math.inf))

    def _no_fabric(self) -> Iterator[Finished]:
        if self._subset is Subset.ROUND_SIZES:
            lone = PartialTopologies(new_table(Shape, 1), new_table(PartialCost, 1))
            lone.shapes[0] = no_fabric()
            bounds_usd = np.where(self._space.may_be_core, 0.0, math.inf)[None]
            rooms = self._space.context.halls["max_nodes"][None].copy()
            yield Finished(lone, np.zeros(1), bounds_usd, rooms)

    def _add_leaves(self, high_usd: float) -> Iterator[None]:
        if self._leaves_limit != self._bounds.limit:
            self._leaves, self._leaves_limit = self._sifted(self._leaves, 0), self._bounds.limit
        batches = []
        for leaves in self._leaf_queue.up_to(min(high_usd, self._ceiling_usd), self._ceiling_usd):
            leaves.costs["next_usd"] = -math.inf
            batches.append(self._sifted(leaves, 0))
            yield None
        self._leaves = self._leaves.joined(*batches)
        costs = self._leaves.costs
        most_usd = costs["ceiling_usd"].clip(max=min(self._ceiling_usd, 1e300))
        is_spent = (costs["next_usd"] > most_usd) | (costs["ceiling_usd"] <= self._listed_usd)
        self._leaves = self._leaves.take(~is_spent)

    def _finish(
        self, partials: PartialTopologies, tier: int, high_usd: float
    ) -> Iterator[Finished | None]:
        for grown in self._with_tier(partials, tier, high_usd):
            is_finished = grown.shapes["top"] == tier
            yield from self._bounded(grown.take(is_finished))
            unfinished = self._sifted(grown.take(~is_finished), tier)
            yield None
            yield from self._finish(unfinished, tier + 1, high_usd)

    def _with_tier(
        self, partials: PartialTopologies, tier: int, high_usd: float
    ) -> Iterator[PartialTopologies]:
        costs_usd = self._listed_usd, min(high_usd, self._ceiling_usd)
        for grown, done in self._grower.with_tier(partials, tier, *costs_usd):
            np.minimum.at(self._next_usd, done["leaf"], done["next_usd"])
            yield grown

    def _sifted(self, partials: PartialTopologies, tier: int) -> PartialTopologies:
        if not len(partials.shapes):
            return partials
        uplink_gbps = self._space.parts.families["gbps"][partials.costs["family"]]
        partials = self._space.limits.sift(partials, tier + 1, uplink_gbps)
        return self._bounds.sift(partials, tier)

    def _bounded(self, finished: PartialTopologies) -> Iterator[Finished]:
        """First by step time, which is quicker, and then by the cost with each core hall."""
        context, space = self._space.context, self._space
        self._stop.progress.shapes += len(finished.shapes)
        scores = self._bounds.finished_scores(finished)
        passing = np.flatnonzero(scores <= self._bounds.limit)
        halls, shapes = len(context.halls), finished.shapes.take(passing)
        islands = shapes["children"][np.arange(len(shapes)), shapes["top"]]
        work = 2 + halls * (0.6 + 0.008 * context.nodes / islands) + islands * (0.2 + 0.008 * halls)
        batches = np.flatnonzero(np.diff(np.cumsum(work) // BOUNDING_WORK)) + 1
        for rows, its_work in zip(np.split(passing, batches), np.split(work, batches), strict=True):
            if not len(rows):
                continue
            some = finished.take(rows)
            bounds_usd, rooms = self._core_bounds(some.shapes, its_work.sum())
            self._stop.count(BATCH_WORK + its_work.sum())
            bounds_usd = np.maximum(bounds_usd, some.costs["bound_usd"][:, None]) * (1 - 1e-12)
            bounds_usd[:, ~space.may_be_core] = math.inf
            bounds_usd[bounds_usd > self._bounds.ceilings_usd(some, scores[rows])[:, None]] = (
                math.inf
            )
            yield Finished(some, scores[rows], bounds_usd, rooms)

    def _core_bounds(self, shapes: Table[Shape], work: float) -> tuple[Floats, Ints]:
        context = self._space.context
        site = context.links, context.halls, context.site, self._space.side_floors
        parts = in_parts(lambda rows: core_bounds(shapes[rows], *site), len(shapes), work)
        bounds_usd, rooms = map(np.concatenate, zip(*parts, strict=True))
        return bounds_usd, rooms
