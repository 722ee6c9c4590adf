"""The fabrics between the installed one and the best, with a low estimate of each one's bill.

A proof finds the design that is cheapest to build. That need not be the cheapest to reach, and the
best gain for the money is often an uplink or two away.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fabopt.fabric.design import Design
from fabopt.fabric.figures import figures_of, link_count
from fabopt.fabric.records import Shape
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.listing import Listing, Subset
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Table, joined

LISTING_WORK = 150_000
MOST_SHAPES = 1_000


class SmallStep(NamedTuple):
    """A design with the servers and the core in their installed halls."""

    least_usd: float
    least_score: float
    design: Design


def bandwidth_score(all_to_all_gbps: float) -> float:
    """What stands for the score where there is no job. Islands that are apart have no bandwidth."""
    return 1 / all_to_all_gbps if all_to_all_gbps else math.inf


def small_steps(
    space: DesignSpace, old: Design, score: float, stop: StoppingRule
) -> list[SmallStep]:
    """Those that may beat `score`: first the ones that no other betters, and the cheapest first."""
    has_jobs = bool(space.sizing.tasks)
    bounds = StepTimeBounds(space, score if has_jobs else math.inf, stop)
    hall_nodes = (*old.hall_nodes, *[0] * (len(space.context.halls) - len(old.hall_nodes)))
    if not (batches := list(_listed(bounds, old.core, hall_nodes, stop))):
        return []
    shapes = joined(*(batch.shapes for batch in batches))
    scores = np.concatenate([batch.scores for batch in batches])
    usd = np.concatenate([batch.usd for batch in batches])
    steps, owned = [], _Worth.of(old)
    for row in np.argsort(_excess(usd, scores), kind="stable")[:MOST_SHAPES].tolist():
        stop.check_time()
        design = space.design(shapes[row], old.core, hall_nodes)
        own = (
            float(scores[row]) if has_jobs else bandwidth_score(figures_of(design).all_to_all_gbps)
        )
        if own < score and math.isfinite(design.totals.usd):
            steps.append(SmallStep(_Worth.of(design).beyond(owned), own, design))
    usd, scores = np.array([(step.least_usd, step.least_score) for step in steps]).reshape(-1, 2).T
    # Of equal estimates, such as none, those stay first that are cheap to build for their score.
    is_bettered = _excess(usd, scores) > 0
    return [steps[row] for row in np.lexsort((usd, is_bettered)).tolist()]


class _Batch(NamedTuple):
    shapes: Table[Shape]
    scores: Floats
    usd: Floats


def _listed(
    bounds: StepTimeBounds, core: int, hall_nodes: tuple[int, ...], stop: StoppingRule
) -> Iterator[_Batch]:
    for subset in (Subset.ROUND_SIZES, Subset.OTHER_SIZES):
        listing, most_work = Listing(bounds, subset, stop), stop.work + LISTING_WORK
        while listing.floor_usd < math.inf and stop.work < most_work:
            if found := listing.advance(math.inf, math.inf):
                usd = found.bounds_usd[:, core]
                rows = np.flatnonzero(np.isfinite(usd) & (found.rooms >= hall_nodes).all(axis=1))
                yield _Batch(found.partials.shapes.take(rows), found.scores[rows], usd[rows])


def _excess(usd: Floats, scores: Floats) -> Floats:
    """What each costs over the cheapest that scores as well."""
    order, excess = np.lexsort((usd, scores)), np.empty_like(usd)
    excess[order] = usd[order] - np.minimum.accumulate(usd[order])
    return excess


class _Worth(NamedTuple):
    """What a design's switches cost, by model, and all the rest of its networks."""

    switches_usd: Counter[str]
    rest_usd: float
    links: int

    @classmethod
    def of(cls, design: Design) -> "_Worth":
        context, switches_usd = design.context, Counter[str]()
        for tier, link in enumerate(design.shape.link[: design.shape.tier_count].tolist()):
            usd = design.switch_count(tier) * context.links[link].switch_usd
            switches_usd[context.link_types[link].upper.name] += round(usd)
        return cls(switches_usd, design.totals.usd - switches_usd.total(), link_count(design))

    def beyond(self, owned: "_Worth") -> float:
        """As if every installed cable could be used again."""
        switches_usd = (self.switches_usd - owned.switches_usd).total()
        # Built afresh, a bundle may take dearer media than its installed links need.
        links_usd = owned.rest_usd * (self.links / max(owned.links, 1) - 1)
        return switches_usd + max(min(self.rest_usd - owned.rest_usd, links_usd), 0.0)
