"""The fastest layout and pattern of a job on any strip, exactly."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fabopt.jit import kernel
from fabopt.performance.cluster import routed_breakdown
from fabopt.performance.kernel_records import LayoutRow, Work
from fabopt.performance.layout_list import FIRST_BATCH, LARGEST_BATCH, Candidates, Placement
from fabopt.performance.pattern import Pattern, Pick
from fabopt.performance.strip import Strip
from fabopt.performance.traffic.closed_form import (
    Run,
    add_run,
    count_pattern,
    runs_of,
    start_traffic,
)
from fabopt.performance.traffic.flows import GROUP_KINDS, Traffic
from fabopt.performance.traffic.parallel_groups import Groups
from fabopt.performance.training.layouts import layout_of
from fabopt.performance.training.step import StepTime, step_time_s
from fabopt.performance.workload import Workload
from fabopt.structs import Floats, Table, new_table


class StripLimits(NamedTuple):
    """A strip without its levels, as kernels take it."""

    nodes: int
    gpus: int
    rails_meet: bool
    leaf_latency_s: float


class Scorer:
    """Scores one job on many strips. It keeps what it has listed, so use it from one thread.

    Of equally fast picks it returns the one with the least ideal time, then the fewest nodes,
    then the least pp, tp, cp, ep and dp, then the pattern nearest to Megatron's own order.
    """

    def __init__(self, workload: Workload, max_gpus: int, max_nodes: int) -> None:
        """No pick takes more than `max_gpus` or `max_nodes`, whatever a strip offers."""
        self.workload = workload
        self.max_gpus = min(max_gpus, max_nodes * workload.node.gpus)
        self.max_nodes = max_nodes
        self.candidates = Candidates(workload, self.max_gpus)
        self._traffic = new_table(Traffic, GROUP_KINDS)
        self._picks: dict[tuple[int, int], Pick] = {}

    def fastest(
        self, strip: Strip, cutoff_s: float = math.inf, on_batch: Callable[[], None] = lambda: None
    ) -> Pick | None:
        """The least step time that fits the strip, or None if nothing takes at most `cutoff_s`.

        On a very slow strip it takes seconds, so `on_batch` may stop it by raising.
        """
        nodes = int(min(strip.nodes, self.max_nodes))
        gpus = int(min(strip.max_gpus, self.max_gpus, nodes * self.workload.node.gpus))
        runs = runs_of(strip, self.workload.time_model)
        limits = StripLimits(
            nodes,
            gpus,
            bool(strip.routing.rails_meet),
            float(strip.routing.leaf_latency_s),
        )
        known, limit_s, batch = self.candidates, float(cutoff_s), FIRST_BATCH
        walked, leader = 0, -1
        while True:
            time_s, placement, layout = _walk(
                self.workload.work,
                known.placements,
                known.groups,
                known.layouts,
                known.layout_bounds_s,
                runs,
                limits,
                walked,
                leader,
                math.nextafter(limit_s, math.inf),
                self._traffic,
            )
            limit_s = min(limit_s, time_s)
            closed_s = known.closed_bound_s(gpus)
            if closed_s > limit_s or math.isinf(closed_s):
                return self._pick(time_s, placement, layout) if layout >= 0 else None
            walked = len(known.groups)
            leader = int(known.placements["first_group"][placement]) if layout >= 0 else -1
            known.refine(gpus, limit_s, batch)
            batch = min(2 * batch, LARGEST_BATCH)
            on_batch()

    def placements_within(
        self,
        nodes: int,
        max_gpus: int,
        cutoff_s: float,
        on_batch: Callable[[], None] = lambda: None,
    ) -> Table[Placement]:
        """All that take at most `cutoff_s` on an ideal network. They index `candidates`.

        Under a loose cutoff it takes seconds, so `on_batch` may stop it by raising.
        """
        gpus = int(min(max_gpus, self.max_gpus, nodes * self.workload.node.gpus))
        known, batch = self.candidates, FIRST_BATCH
        while known.closed_bound_s(gpus) <= cutoff_s:
            known.refine(gpus, cutoff_s, batch)
            batch = min(4 * batch, 2 * LARGEST_BATCH)
            on_batch()
        rows = known.placements[: bisect_right(known.placements["ideal_s"], cutoff_s)]
        return rows.take(np.flatnonzero((rows["nodes"] <= nodes) & (rows["gpus"] <= gpus)))

    def ideal(self, nodes: int, max_gpus: int) -> Pick | None:
        """The fastest pick on a network that limits nothing and adds no delay."""
        return self.fastest(Strip(nodes, max_gpus))

    def useful_nodes(self, min_nodes: int = 1) -> list[tuple[int, float]]:
        """From `min_nodes` up, each node count that beats all smaller ones, with its ideal time."""
        steps = []
        nodes = self.max_nodes
        while nodes >= min_nodes and (pick := self.ideal(nodes, self.max_gpus)):
            steps.append((max(pick.nodes, min_nodes), pick.step_time_s))
            nodes = pick.nodes - 1
        return steps[::-1]

    def explain(self, pick: Pick, strip: Strip) -> StepTime:
        """A pick's time on a strip, in its parts."""
        traffic = count_pattern(self.workload, pick.layout, pick.pattern, strip)
        return routed_breakdown(self.workload, pick.layout, traffic)

    def _pick(self, time_s: float, placement: int, layout: int) -> Pick:
        """Records take longer to build than most searches, so each is built once."""
        placements = self.candidates.placements
        key = (int(placements["first_group"][placement]), layout)
        if key not in self._picks:
            row = placements[placement]
            pattern = Pattern(
                inner_gpus=int(row.inner_gpus),
                stages=int(row.stages),
                domain_gpus=int(row.domain_gpus),
            )
            chosen = layout_of(self.candidates.layouts[layout])
            self._picks[key] = Pick(time_s, chosen, pattern, int(row.nodes))
        pick = self._picks[key]
        return Pick(time_s, pick.layout, pick.pattern, pick.nodes)


@kernel
def _walk(
    work: Work,
    placements: Table[Placement],
    groups: Table[Groups],
    layouts: Table[LayoutRow],
    bounds_s: Floats,
    runs: Table[Run],
    limits: StripLimits,
    walked: int,
    leader: int,
    best_s: float,
    traffic: Table[Traffic],
) -> tuple[float, int, int]:
    """The first of the fastest below `best_s`: its time, placement and layout, or -1 for none.

    Traffic only gets slower as runs are added, so a layout that once falls behind is out. Of
    the placements with a `first_group` below `walked`, only the one at `leader` is tried again.
    """
    best_placement = best_layout = -1
    for index in range(len(placements)):
        placement = placements[index]
        if placement.ideal_s >= best_s:
            break
        if placement.first_group < walked and placement.first_group != leader:
            continue
        if placement.nodes > limits.nodes or placement.gpus > limits.gpus:
            continue
        if placement.changes_rail and not limits.rails_meet:
            continue
        placed = groups[placement.first_group : placement.first_group + GROUP_KINDS]
        start_traffic(placed, limits.leaf_latency_s, traffic)
        layout, end, counted = placement.first_layout, placement.end_layout, 0
        while layout < end and bounds_s[layout] < best_s:
            time_s = step_time_s(work, layouts[layout], traffic)
            # A unit with no way out gives inf or nan, and neither is below the best.
            if not time_s < best_s:
                layout += 1
                continue
            slower = False
            while counted < len(runs) and not slower:
                slower = add_run(placed, runs[counted], traffic)
                counted += 1
            if not slower:
                best_s, best_placement, best_layout = time_s, index, layout
                layout += 1
    return best_s, best_placement, best_layout
