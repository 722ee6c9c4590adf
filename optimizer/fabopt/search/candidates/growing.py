"""Gives partial topologies their next tier, in batches between which a search can stop."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fabopt.fabric.records import Shape
from fabopt.jit.threads import on_two_threads
from fabopt.search.bounds.partial_cost import PartialCost
from fabopt.search.bounds.shape_cost import leaves_fit
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.partials import PartialTopologies, Starts
from fabopt.search.candidates.tier_rules import Parts
from fabopt.search.candidates.tiers import Output, Sweep, add_tier
from fabopt.stopping import StoppingRule
from fabopt.structs import Table, blank_table, joined, new_record

BATCH_ROWS, BATCH_STEPS, BATCH_STARTS = 8_192, 200_000, 2_048
MOST_WAITING_LEAVES, GATHERED_LEAVES = 12_000, 4_096
THREAD_ROWS = 512, 32
"""The fewest that a second thread takes: of starts, and of topologies with leaves."""
STEP_WORK, BATCH_WORK = 0.17, 150
LOOK_AHEAD = 1.5
"""A pass lists leaves up to so many times the cost that is asked for, and the next one further."""


class _Batch(NamedTuple):
    """What some rows have grown into, their costs, and the rows that are still to grow."""

    grown: PartialTopologies
    done: Table[PartialCost]
    left: PartialTopologies
    steps: int


@dataclass(frozen=True)
class Grower:
    """For the shapes whose group sizes are all round, or else for the others."""

    parts: Parts
    only_round: bool
    stop: StoppingRule

    def with_tier(
        self, partials: PartialTopologies, tier: int, low_usd: float, high_usd: float
    ) -> Iterator[tuple[PartialTopologies, Table[PartialCost]]]:
        """Each batch comes with the rows that it grew from, whose `next_usd` is then set."""
        grow = functools.partial(self._grow, tier, low_usd, high_usd)
        nothing, waiting = partials.take(slice(0)), [partials] if len(partials.shapes) else []
        while waiting:
            if len(waiting) == 1 and (half := len(waiting[0].shapes) // 2) >= THREAD_ROWS[tier > 0]:
                waiting = [waiting[0].take(slice(half)), waiting[0].take(slice(half, None))]
            batches = on_two_threads(grow, waiting, nothing)
            self.stop.count(BATCH_WORK + STEP_WORK * sum(batch.steps for batch in batches))
            waiting = [batch.left for batch in batches if len(batch.left.shapes)]
            # A search may pause here for good, so it keeps only the rows that were written.
            grown = nothing.joined(*(batch.grown for batch in batches))
            done = joined(*(batch.done for batch in batches))
            del batches
            yield grown, done

    def _grow(
        self, tier: int, low_usd: float, high_usd: float, partials: PartialTopologies
    ) -> _Batch:
        room = min(BATCH_ROWS, 256 * len(partials.shapes))
        sweep = new_record(
            Sweep,
            low_usd=low_usd,
            high_usd=high_usd,
            only_round=self.only_round,
            most_steps=BATCH_STEPS,
        )
        while True:
            out = Output(blank_table(Shape, room), blank_table(PartialCost, room), sweep)
            add_tier(partials.shapes, partials.costs, self.parts, tier, out)
            if sweep.rows_done or not len(partials.shapes):
                break
            room, sweep.most_steps = 4 * room, sweep.steps + BATCH_STEPS
        grown = PartialTopologies(out.shapes, out.costs).take(slice(sweep.written))
        left = partials.take(slice(sweep.rows_done, None))
        return _Batch(grown, partials.costs[: sweep.rows_done], left, int(sweep.steps))


class LeafQueue:
    """Hands out each topology of leaves alone once, in sweeps of rising cost."""

    def __init__(self, space: DesignSpace, starts: Starts, grower: Grower) -> None:
        self._space, self._starts, self._grower = space, starts, grower
        self._waiting = starts.take(slice(0))
        self._listed_usd, self._unlisted_usd = -math.inf, 0.0
        self._look_ahead, self._has_handed_out = LOOK_AHEAD, False
        self._next_usd = np.zeros(-(-len(starts.tree) // BATCH_STARTS))
        """By batch of starts, the least bound that is not listed."""

    @property
    def least_usd(self) -> float:
        """Of those that are still to come."""
        return float(self._waiting.costs["bound_usd"].min(initial=self._unlisted_usd))

    def up_to(self, high_usd: float, ceiling_usd: float) -> Iterator[PartialTopologies]:
        """Batches may be empty. Nothing over the ceiling is ever wanted."""
        is_due = self._waiting.costs["bound_usd"] <= high_usd
        due, self._waiting = self._waiting.take(is_due), self._waiting.take(~is_due)
        has_handed_out, nothing = self._has_handed_out, self._starts.take(slice(0))
        if self._unlisted_usd <= min(high_usd, 1e300):
            for more in self._list(high_usd, min(high_usd * self._look_ahead, ceiling_usd)):
                due = due.joined(more) if len(more.shapes) else due
                # Small batches are slow to sift, so they are gathered.
                ready = nothing
                if len(due.shapes) >= GATHERED_LEAVES:
                    ready, due, self._has_handed_out = due, nothing, True
                yield ready
            self._look_ahead *= 3 if has_handed_out else 1
        self._has_handed_out |= len(due.shapes) > 0
        yield due

    def _list(self, due_usd: float, reach_usd: float) -> Iterator[PartialTopologies]:
        """Yields those that are due, and keeps as many of the next as there is room for."""
        context, kept, dropped_usd = self._space.context, [self._waiting], math.inf
        batches = np.flatnonzero(self._next_usd <= min(reach_usd, 1e300))
        for batch in batches.tolist():
            starts = self._starts.take(slice(batch * BATCH_STARTS, (batch + 1) * BATCH_STARTS))
            for leaves, _ in self._grower.with_tier(starts, 0, self._listed_usd, reach_usd):
                fit = leaves_fit(leaves.shapes, context.links, context.halls, context.site)
                bounds_usd = leaves.costs["bound_usd"]
                kept.append(leaves.take(fit & (bounds_usd > due_usd) & (bounds_usd <= reach_usd)))
                if sum(len(some.shapes) for some in kept) > MOST_WAITING_LEAVES:
                    kept, dropped_usd = _cheaper_half(kept)
                    reach_usd = math.nextafter(dropped_usd, 0)
                yield leaves.take(fit & (bounds_usd <= due_usd))
            self._next_usd[batch] = starts.costs["next_usd"].min()
        # What was dropped is listed again.
        self._next_usd[batches] = self._next_usd[batches].clip(max=dropped_usd)
        self._waiting, self._listed_usd = kept[0].joined(*kept[1:]), reach_usd
        self._unlisted_usd = float(self._next_usd.min(initial=math.inf))


def _cheaper_half(batches: list[PartialTopologies]) -> tuple[list[PartialTopologies], float]:
    """All that are under the median bound, and that bound."""
    median_usd = float(np.median(np.concatenate([some.costs["bound_usd"] for some in batches])))
    cheaper = [some.take(some.costs["bound_usd"] < median_usd) for some in batches]
    return [cheaper[0].joined(*cheaper[1:])], median_usd
