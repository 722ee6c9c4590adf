"""A job's layouts and patterns, listed only as far as a search has needed them.

A grid starts with a floor on its time. If that is low enough, its layouts are timed for a tighter
bound. If that too is low enough, it is opened into placements, which a search can walk.
"""

import math
from functools import partial
from itertools import chain

import numpy as np

from fabopt.jit import kernel
from fabopt.jit.threads import in_parts
from fabopt.performance.kernel_records import LayoutRow, Work
from fabopt.performance.layout_families import LayoutLister
from fabopt.performance.pattern import PatternShape, pattern_shapes
from fabopt.performance.traffic.closed_form import (
    group_shape,
    place_groups,
    start_traffic,
)
from fabopt.performance.traffic.flows import GROUP_KINDS, PP, Traffic
from fabopt.performance.traffic.parallel_groups import Groups
from fabopt.performance.training.layouts import gpus_of
from fabopt.performance.training.step import step_time_s
from fabopt.performance.workload import Workload
from fabopt.structs import Floats, Ints, Struct, Table, joined, new_table

FIRST_BATCH = 128
LARGEST_BATCH = 2048
PLACEMENT_WORK = 4.0


class Placement(Struct):
    """A family of layouts under one pattern."""

    ideal_s: float
    """The best of those layouts' times on an ideal network."""
    first_layout: int
    end_layout: int
    first_group: int
    """Its `GROUP_KINDS` rows of `Candidates.groups` start here."""
    gpus: int
    nodes: int
    inner_gpus: int
    stages: int
    domain_gpus: int
    changes_rail: bool


class Candidates:
    """The placements opened so far, in a fixed order that starts with the ideal time."""

    def __init__(self, workload: Workload, max_gpus: int) -> None:
        self._workload = workload
        self._host_gpus = workload.node.host_gpus
        best_traffic = partial(_best_traffic, workload.work, self._host_gpus)
        self._lister = LayoutLister(workload, max_gpus, best_traffic)
        self._grid_gpus = gpus_of(self._lister.grids)
        # It is inf for a grid that is open, or has no layout.
        self._grid_bounds_s = self._lister.floors_s.copy()
        self._tightened = np.zeros(len(self._grid_gpus), np.bool_)
        self._closed_bounds_s: dict[int, float] = {}
        self.layouts = new_table(LayoutRow, 0)
        """A placement's own are in order of `layout_bounds_s`, which hold for every pattern."""
        self.layout_bounds_s = np.empty(0)
        self.placements = new_table(Placement, 0)
        self.groups = new_table(Groups, 0)

    def closed_bound_s(self, gpus: int) -> float:
        """A time that no grid still closed beats on at most `gpus`."""
        if gpus not in self._closed_bounds_s:
            bounds_s = self._grid_bounds_s[self._grid_gpus <= gpus]
            self._closed_bounds_s[gpus] = float(bounds_s.min(initial=math.inf))
        return self._closed_bounds_s[gpus]

    def refine(self, gpus: int, limit_s: float, batch: int) -> None:
        """Takes the best closed grids on at most `gpus` that may reach `limit_s` a stage on."""
        self._closed_bounds_s.clear()
        bounds_s = self._grid_bounds_s
        fitting = np.flatnonzero((self._grid_gpus <= gpus) & (bounds_s <= limit_s))
        loose = fitting[~self._tightened[fitting] & np.isfinite(bounds_s[fitting])]
        if len(loose) > batch:
            loose = loose[np.argpartition(bounds_s[loose], batch)[:batch]]
        if len(loose):
            bounds_s[loose], self._tightened[loose] = self._lister.least_bounds_s(loose), True
        tight = fitting[self._tightened[fitting]]
        tight = tight[np.isfinite(bounds_s[tight]) & (bounds_s[tight] <= limit_s)]
        if len(tight):
            # Opening costs more, and the first few may lower the limit for the rest.
            best = tight[np.argsort(bounds_s[tight])[: batch // 16]]
            self._open(best)
            bounds_s[best] = math.inf

    def _open(self, chosen: Ints) -> None:
        batch = self._lister.families(chosen)
        edges = len(self.layouts) + batch.edges
        self.layouts = joined(self.layouts, batch.layouts)
        self.layout_bounds_s = np.concatenate([self.layout_bounds_s, batch.bounds_s])
        new = self._placements_of(edges[:-1], edges[1:])
        groups = new_table(Groups, len(new) * GROUP_KINDS)

        def place(rows: slice) -> None:
            own = new[rows], groups[GROUP_KINDS * rows.start : GROUP_KINDS * rows.stop]
            traffic = new_table(Traffic, GROUP_KINDS)
            _place(self._workload.work, self.layouts, self.layout_bounds_s, *own, traffic)

        in_parts(place, len(new), PLACEMENT_WORK * len(new))
        self.groups = joined(self.groups, groups)
        self.placements = self._in_order(joined(self.placements, new))

    def _placements_of(self, starts: Ints, ends: Ints) -> Table[Placement]:
        """Each of these ranges of layouts under each of its patterns."""
        firsts = self.layouts.take(starts)
        sizes = zip(
            *(firsts[name].tolist() for name in ("tp", "cp", "ep", "pp", "dp")), strict=True
        )
        shapes = [pattern_shapes(self._workload.node, *grid) for grid in sizes]
        family = np.repeat(np.arange(len(starts)), [len(some) for some in shapes])
        new = new_table(Placement, len(family))
        new["first_layout"], new["end_layout"] = starts[family], ends[family]
        columns = zip(*chain.from_iterable(shapes), strict=True)
        for name, column in zip(PatternShape._fields, columns, strict=True):
            new[name] = np.array(column)
        new["gpus"] = gpus_of(firsts)[family]
        new["nodes"] = -(-new["gpus"] // new["domain_gpus"])
        new["first_group"] = len(self.groups) + GROUP_KINDS * np.arange(len(new))
        return new

    def _in_order(self, placements: Table[Placement]) -> Table[Placement]:
        """An order that does not depend on what was opened when."""
        layouts = self.layouts.take(placements["first_layout"])
        keys = [placements["ideal_s"], placements["nodes"]]
        keys += [layouts[name] for name in ("pp", "tp", "cp", "ep", "dp", "virtual_stages")]
        keys += [placements["stages"], placements["inner_gpus"], -placements["domain_gpus"]]
        return placements.take(np.lexsort(keys[::-1]))


def _best_traffic(work: Work, host_gpus: int, layouts: Table[LayoutRow]) -> Table[Traffic]:
    """On an ideal network, with as many ranks in a domain as any pattern could give."""
    traffic = new_table(Traffic, len(layouts) * GROUP_KINDS)
    _most_domain_ranks(work, layouts, host_gpus, traffic)
    return traffic


@kernel
def _most_domain_ranks(
    work: Work, layouts: Table[LayoutRow], host_gpus: int, traffic: Table[Traffic]
) -> None:
    for row in range(len(traffic)):
        kind = row % GROUP_KINDS
        stride, size = group_shape(work, layouts[row // GROUP_KINDS], kind)
        if kind == PP:
            together = min(stride, host_gpus) * size <= work.domain_gpus
            traffic[row].domain_ranks = size if together else 1
        else:
            traffic[row].domain_ranks = min(size, -(-work.domain_gpus // stride))


@kernel
def _place(
    work: Work,
    layouts: Table[LayoutRow],
    bounds_s: Floats,
    placements: Table[Placement],
    groups: Table[Groups],
    traffic: Table[Traffic],
) -> None:
    """Fills in each placement's groups, and its best time on an ideal network."""
    for index in range(len(placements)):
        placement = placements[index]
        placed = groups[index * GROUP_KINDS : (index + 1) * GROUP_KINDS]
        shape = PatternShape(placement.inner_gpus, placement.stages, placement.domain_gpus)
        place_groups(work, layouts[placement.first_layout], shape, placed)
        for kind in range(len(placed)):
            placement.changes_rail |= placed[kind].changes_rail
        start_traffic(placed, 0.0, traffic)
        best_s = math.inf
        for layout in range(placement.first_layout, placement.end_layout):
            if bounds_s[layout] >= best_s:
                break
            best_s = min(best_s, step_time_s(work, layouts[layout], traffic))
        placement.ideal_s = best_s
