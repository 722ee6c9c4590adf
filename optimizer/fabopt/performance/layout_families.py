"""Lists a job's layouts, some grids at a time, with a lower bound on the time of each.

A family is the layouts of one grid, either all with interleaved stages or all without. Wherever
they are placed, they have the same traffic.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fabopt.jit import kernel
from fabopt.jit.threads import in_parts
from fabopt.performance.kernel_records import Grid, LayoutRow, Work
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.performance.training.grid_floors import grid_floors_s
from fabopt.performance.training.layouts import grids, layouts_of
from fabopt.performance.training.step import step_time_s
from fabopt.performance.workload import Workload
from fabopt.structs import Floats, Ints, Table

LAYOUT_WORK = 0.3


class FamilyBatch(NamedTuple):
    """Layouts family by family, and within each in order of their bounds."""

    layouts: Table[LayoutRow]
    bounds_s: Floats
    edges: Ints
    """Where each family starts, and where the last ends."""


class LayoutLister:
    """Every grid on at most `max_gpus`. Its methods take indices of `grids`."""

    def __init__(
        self,
        workload: Workload,
        max_gpus: int,
        best_traffic: Callable[[Table[LayoutRow]], Table[Traffic]],
    ) -> None:
        """`best_traffic` gives each layout `GROUP_KINDS` rows that no placement of it betters."""
        self._workload, self._best_traffic = workload, best_traffic
        self.grids = grids(workload, max_gpus)
        self.floors_s = grid_floors_s(workload, self.grids)
        """For each grid, a weaker bound that needs none of its layouts."""

    def least_bounds_s(self, chosen: Ints) -> Floats:
        """The least bound of each grid's layouts, or inf if it has none."""
        _, bounds_s, grid = self._bounded_layouts(chosen)
        least_s = np.full(len(chosen), math.inf)
        np.minimum.at(least_s, grid, bounds_s)
        return least_s

    def families(self, chosen: Ints) -> FamilyBatch:
        layouts, bounds_s, grid = self._bounded_layouts(chosen)
        family = 2 * grid + (layouts["virtual_stages"] > 1)
        order = np.lexsort((bounds_s, family))
        edges = np.flatnonzero(np.diff(family[order], prepend=-1, append=-1))
        return FamilyBatch(layouts.take(order), bounds_s[order], edges)

    def _bounded_layouts(self, chosen: Ints) -> tuple[Table[LayoutRow], Floats, Ints]:
        """The layouts of some grids, with each one's bound and its grid's index in `chosen`."""
        some = self.grids.take(chosen)
        layouts = layouts_of(self._workload, some)
        bounds_s, grid = np.full(len(layouts), math.inf), np.empty(len(layouts), np.int64)
        _find_grids(some, layouts, grid)
        edges = np.flatnonzero(np.diff(grid, prepend=-1, append=-1))
        traffic = self._best_traffic(layouts.take(edges[:-1]))

        def bound(rows: slice) -> None:
            own = traffic[GROUP_KINDS * rows.start : GROUP_KINDS * rows.stop]
            its_edges = edges[rows.start : rows.stop + 1]
            _bound_layouts(self._workload.work, layouts, its_edges, own, bounds_s)

        in_parts(bound, len(edges) - 1, LAYOUT_WORK * len(layouts))
        return layouts, bounds_s, grid


@kernel
def _find_grids(grids: Table[Grid], layouts: Table[LayoutRow], grid_of_layout: Ints) -> None:
    row = 0
    for index in range(len(layouts)):
        while not _same_grid(grids[row], layouts[index]):
            row += 1
        grid_of_layout[index] = row


@kernel
def _same_grid(a: Grid, b: LayoutRow) -> bool:
    return a.tp == b.tp and a.cp == b.cp and a.ep == b.ep and a.pp == b.pp and a.dp == b.dp


@kernel
def _bound_layouts(
    work: Work, layouts: Table[LayoutRow], edges: Ints, traffic: Table[Traffic], bounds_s: Floats
) -> None:
    """Times each grid's layouts under its traffic, unless that has no route."""
    for grid in range(len(edges) - 1):
        own, routed = traffic[grid * GROUP_KINDS : (grid + 1) * GROUP_KINDS], True
        for kind in range(GROUP_KINDS):
            routed = routed and own[kind].fabric_s_per_byte < math.inf
        for index in range(edges[grid], edges[grid + 1] if routed else 0):
            bounds_s[index] = step_time_s(work, layouts[index], own)
