"""Finished shapes, each with each of its core halls, waiting in order of a rough bound on cost."""

import math

import numpy as np

from fabopt.fabric.records import Shape
from fabopt.search.bounds.partial_cost import PartialCost
from fabopt.search.candidates.listing import Finished
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.structs import Floats, Ints, joined, new_table


class ShapeQueue:
    def __init__(self, hall_order: Ints) -> None:
        halls, self._hall_order = len(hall_order), hall_order
        nothing = PartialTopologies(new_table(Shape, 0), new_table(PartialCost, 0))
        self._held = Finished(
            nothing, np.empty(0), np.empty((0, halls)), np.empty((0, halls), np.int64)
        )
        self._arrived: list[Finished] = []
        self._arrived_usd = math.inf
        self._rows = self._cores = np.empty(0, np.int64)
        self._bounds_usd = np.empty(0)
        self._shapes = 0

    def __len__(self) -> int:
        """The shapes that it holds in memory."""
        return self._shapes if len(self._rows) or self._arrived else 0

    @property
    def least_usd(self) -> float:
        held_usd = self._bounds_usd.item(0) if len(self._bounds_usd) else math.inf
        return min(held_usd, self._arrived_usd)

    def add(self, found: Finished, ceiling_usd: float) -> None:
        """It keeps only what may cost up to the ceiling."""
        bounds_usd = np.where(found.bounds_usd <= ceiling_usd, found.bounds_usd, math.inf)
        rows = np.flatnonzero(np.isfinite(bounds_usd).any(axis=1))
        if len(rows):
            self._shapes = len(self) + len(rows)
            self._arrived.append(rows_of(found._replace(bounds_usd=bounds_usd), rows))
            self._arrived_usd = min(self._arrived_usd, float(bounds_usd.min()))

    def pop(self, most_pairs: int, most_usd: float) -> Finished:
        """The cheapest pairs of a shape and a core hall. Its other halls get an infinite bound."""
        if self._arrived:
            self._merge()
        count = min(most_pairs, int(np.searchsorted(self._bounds_usd, most_usd, side="right")))
        found = self._pairs(slice(count))
        self._rows, self._cores = self._rows[count:], self._cores[count:]
        self._bounds_usd = self._bounds_usd[count:]
        return found

    def _pairs(self, pairs: slice) -> Finished:
        rows, row = np.unique(self._rows[pairs], return_inverse=True)
        bounds_usd: Floats = np.full((len(rows), len(self._hall_order)), math.inf)
        bounds_usd[row, self._cores[pairs]] = self._bounds_usd[pairs]
        return rows_of(self._held, rows)._replace(bounds_usd=bounds_usd)

    def _merge(self) -> None:
        batches = [self._pairs(slice(None)), *self._arrived]
        self._held = held = Finished(
            PartialTopologies(
                joined(*(batch.partials.shapes for batch in batches)),
                joined(*(batch.partials.costs for batch in batches)),
            ),
            np.concatenate([batch.scores for batch in batches]),
            np.concatenate([batch.bounds_usd for batch in batches]),
            np.concatenate([batch.rooms for batch in batches]),
        )
        self._arrived, self._arrived_usd, self._shapes = [], math.inf, len(held.scores)
        rows, ranks = np.nonzero(np.isfinite(held.bounds_usd[:, self._hall_order]))
        bounds_usd = held.bounds_usd[rows, self._hall_order[ranks]].round(3) - 1e-3
        order = np.argsort(bounds_usd, kind="stable")
        self._rows, self._cores = rows[order], self._hall_order[ranks[order]]
        self._bounds_usd = bounds_usd[order]


def rows_of(found: Finished, rows: Ints) -> Finished:
    partials = found.partials.take(rows)
    return Finished(partials, found.scores[rows], found.bounds_usd[rows], found.rooms[rows])
