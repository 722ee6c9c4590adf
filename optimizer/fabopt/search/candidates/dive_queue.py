"""The shapes that are tried out of turn, since the cheapest have next to no time to spare."""

from typing import NamedTuple

import numpy as np

from fabopt.fabric.records import MAX_TIERS
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.listing import Finished
from fabopt.search.candidates.shape_queue import rows_of

ROOM = 1.02
"""A design mostly costs up to so many times its shape's bound."""
MOST_OF_A_BATCH, MOST_WAITING = 12, 128
_TIERS = np.arange(MAX_TIERS)


class _Dive(NamedTuple):
    """They are ranked by the fields before the shape."""

    over_ceiling_usd: float
    score_share: float
    least_usd: float
    shape: Finished


class DiveQueue:
    """Those with most to spare come first: of money where the score counts it, and then of time."""

    def __init__(self, bounds: StepTimeBounds) -> None:
        self._bounds = bounds
        self._waiting: list[_Dive] = []

    def add(self, found: Finished, most_usd: float) -> None:
        """Group sizes settle most of what jobs make of a line, so each set of them comes once."""
        bounds, shapes = self._bounds, found.partials.shapes
        least_usd = found.bounds_usd.min(axis=1).clip(max=1e300)
        over_usd = least_usd - bounds.ceilings_usd(found.partials, found.scores)
        ranks = np.array([over_usd, (found.scores / bounds.limit).round(3), least_usd])
        rows = np.lexsort(ranks[::-1])
        rows = rows[least_usd[rows] * ROOM <= most_usd]
        sizes = shapes["children"][rows] * (shapes["top"][rows, None] > _TIERS)
        firsts = np.unique((sizes << 15 * _TIERS).sum(axis=1), return_index=True)[1]
        for row in rows[np.sort(firsts)[:MOST_OF_A_BATCH]].tolist():
            self._waiting.append(_Dive._make([*ranks[:, row], rows_of(found, np.array([row]))]))
        self._waiting = sorted(self._waiting, key=lambda dive: dive[:-1])[:MOST_WAITING]

    def pop(self, most_usd: float) -> Finished | None:
        """One shape, unless none is left that may still do."""
        while self._waiting:
            dive = self._waiting.pop(0)
            if dive.least_usd * ROOM <= most_usd and dive.shape.scores[0] <= self._bounds.limit:
                return dive.shape
        return None
