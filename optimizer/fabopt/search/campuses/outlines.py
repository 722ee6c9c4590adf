"""Outlines: the campuses in use, and the layout and the kind of group with which a job crosses.

An outline leaves open how many nodes each campus has. Its bound holds for any fabrics.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, product
from typing import NamedTuple, cast, get_args

import numpy as np

from fabopt.fabric.long_haul.spans import Group, SpanMap
from fabopt.instance.instance import MAX_GPUS
from fabopt.instance.job import Layout
from fabopt.objectives import FAR
from fabopt.performance.crossing import Packing, packings_of
from fabopt.performance.kernel_records import LayoutRow
from fabopt.performance.training.layouts import gpus_of, layout_of, layout_table
from fabopt.performance.workload import Workload
from fabopt.search.campuses.pacing import Exchange, Pacing, workload_of
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.campuses.whole_jobs import (
    allowance_s,
    asked_run,
    beside,
    fewest_nodes,
    floors_beside,
    rooms_left,
    score_with,
    whole_run,
)
from fabopt.search.servers import ServerType
from fabopt.search.sizing import PAST, Run, Sizing
from fabopt.solution.campuses.spread import Spread, added_s, part_of
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Table

FIRST_BAND = 0.004
SET_WORK, BOUND_WORK, ROW_WORK = 8, 150, 0.5
PACKINGS_WORK, STAGES_WORK = 600, 2_000


class Way(NamedTuple):
    """How one job of a scenario lies. Each of the others lies whole on one campus."""

    rough_score: float
    """A bound that holds for every pattern."""
    task: int
    campuses: tuple[int, ...]
    goodput: float = 1.0
    """At most, if it crosses."""
    group: Group | None = None
    """None on one campus, where its layout is left open."""
    layout: LayoutRow | None = None
    senders_gbps: float = 0.0
    """At most."""


@dataclass(frozen=True, eq=False)
class Outline:
    """It has a way for each scenario."""

    lister: "Outlines"
    sizing: Sizing
    spans: SpanMap
    ways: tuple[Way, ...]

    @property
    def rough_score(self) -> float:
        return max((way.rough_score for way in self.ways), default=self.sizing.least_score)

    @cached_property
    def layouts(self) -> dict[int, Layout]:
        """By job that crosses."""
        return {way.task: layout_of(way.layout) for way in self.ways if way.layout is not None}

    def one_campus_s(self, task: int, nodes: int) -> float:
        """Of a job that crosses, on so many nodes of one campus with an ideal network."""
        packing = self.packing(task, nodes)
        return packing.step_time_s if packing else math.inf

    def packing(self, task: int, nodes: int) -> Packing | None:
        """The fastest of a job that crosses."""
        nodes = min(nodes, self.sizing.allotments[task])
        return next((one for one in self.packings(task) if one.nodes <= nodes), None)

    def packings(self, task: int) -> list[Packing]:
        return self.lister.packings(workload_of(self.sizing, task), self.layouts[task])

    @cached_property
    def pacing(self) -> Pacing:
        rooms = self.lister.site.rooms(self.sizing.servers)
        nodes = [sum(rooms[campus] for campus in way.campuses) for way in self.ways]
        return self.pacing_with(nodes, [way.senders_gbps for way in self.ways], {})

    def pacing_with(
        self, nodes: list[int], senders_gbps: list[float], whole_nodes: dict[int, int]
    ) -> Pacing:
        """The lists are by way, and the nodes of those that lie whole by job."""
        floors = self.lister.floors(self.sizing, self.spans, [way.task for way in self.ways])
        exchanges = []
        for task, its_nodes in whole_nodes.items():
            floors[task] = whole_run(self.sizing, task, its_nodes)
        for way, its_nodes, gbps in zip(self.ways, nodes, senders_gbps, strict=True):
            if not way.group:
                floors[way.task] = whole_run(self.sizing, way.task, its_nodes)
            else:
                floors[way.task] = Run(None, self.one_campus_s(way.task, its_nodes), way.goodput)
                layout = self.layouts[way.task]
                is_looped = way.group == "pp" and layout.virtual_stages > 1
                load = self.spans.load(way.group, way.campuses, is_looped)
                exchanges.append(Exchange(way.task, layout_table(layout), way.group, load, gbps))
        return Pacing(self.lister.site, self.sizing, self.spans, exchanges, floors)

    @cached_property
    def least_score(self) -> float:
        return max(self.pacing.least_score(self.pacing.most_steps), self.rough_score)

    def fewest_replicas(self, way: Way, limit: float) -> int:
        """On each campus. With fewer, their hosts' ports are too slow for the limit."""
        layout, site = self.layouts[way.task], self.lister.site
        if (way.task, limit) not in self._fewest_replicas:
            replicas = np.arange(1, layout.dp // len(way.campuses) + 1, dtype=np.float64)
            gbps = max(site.sending_gbps(c, self.sizing.servers.node) for c in way.campuses)
            lost_s = added_s(
                workload_of(self.sizing, way.task),
                layout_table(layout).repeat(len(replicas)),
                "dp",
                self.spans.load("dp", way.campuses, False),
                replicas * np.float64(layout.gpus // layout.dp * gbps),
                site.most_gbps(self.spans),
            )
            useful_s = (self.pacing.floors[way.task].step_time_s + lost_s) / way.goodput
            scores = score_with(self.sizing, self.pacing.floors, way.task, cast(float, useful_s))
            self._fewest_replicas[way.task, limit] = 1 + int(np.sum(scores > limit * PAST))
        return self._fewest_replicas[way.task, limit]

    @cached_property
    def _fewest_replicas(self) -> dict[tuple[int, float], int]:
        return {}


class Outlines:
    """Lists them, the most promising first."""

    def __init__(self, site: SiteProblem, sizings: list[Sizing], stop: StoppingRule) -> None:
        self.site, self._stop = site, stop
        self.sizings = [sizing for sizing in sizings if sizing.least_score < math.inf]
        self.packings = cache(self._packings)
        self._layouts, self.fewest_nodes = cache(_layouts_within), cache(fewest_nodes)
        self.asked_run, self.stages_s = cache(asked_run), cache(self._stages_s)

    def within(self, limit: float) -> Iterator[Outline]:
        return (one for one in self._roughly_within(limit) if one.least_score <= limit)

    def least_score(self, limit: float = math.inf) -> float:
        """No design has a lower one; the limit, if there is no outline within it."""
        least = limit
        for outline in self._roughly_within(limit):
            if len(outline.ways) > 1:
                return outline.rough_score
            if outline.rough_score >= least:
                break
            least = min(least, outline.least_score)
        return least

    def floors(self, sizing: Sizing, spans: SpanMap, tasks: list[int]) -> list[Run]:
        """By job, its best run if only these may cross."""
        rooms = self.site.rooms(sizing.servers)
        return floors_beside(sizing, tasks, max(rooms[campus] for campus in spans.campuses))

    def _roughly_within(self, limit: float) -> Iterator[Outline]:
        """Band by band of scores, since most layouts are never needed."""
        roomy = [sizing for sizing in self.sizings if any(self.site.campus_sets(sizing))]
        least = min((sizing.least_score for sizing in roomy), default=math.inf)
        low, width = -1.0, FIRST_BAND
        while roomy and low < limit and width < 2 * FAR:
            high = min(least * (1 + width), limit)
            yield from heapq.merge(
                *(
                    self._in_band(sizing, spans, (low, high), limit)
                    for sizing in roomy
                    if sizing.least_score <= high
                    for spans in self.site.campus_sets(sizing)
                ),
                key=lambda outline: (outline.rough_score, len(outline.spans.campuses)),
            )
            low, width = high, 2 * width

    def _in_band(
        self, sizing: Sizing, spans: SpanMap, band: tuple[float, float], limit: float
    ) -> Iterator[Outline]:
        low, high = band
        by_scenario = [
            sorted(
                (
                    way
                    for task in sizing.in_standard_order(jobs)
                    for way in self._ways(sizing, spans, task, high, limit)
                ),
                key=lambda way: (way.rough_score, -len(way.campuses)),
            )
            for jobs in sizing.scenarios
        ]
        for ways in product(*by_scenario):
            self._stop.count(2)
            if (outline := Outline(self, sizing, spans, ways)).rough_score > low:
                self._stop.check()
                yield outline

    def _ways(
        self, sizing: Sizing, spans: SpanMap, task: int, high: float, limit: float
    ) -> Iterator[Way]:
        sizes = [self.fewest_nodes(sizing, other, limit) for other in beside(sizing, task)]
        lefts = rooms_left(self.site.rooms(sizing.servers), spans.campuses, sizes)
        floors = self.floors(sizing, spans, [task])
        if not len(lefts) or any(math.isinf(run.step_time_s) for run in floors):
            return
        for campus in spans.campuses:
            useful_s = whole_run(sizing, task, int(lefts[:, campus].max())).useful_step_s
            if (
                useful_s < math.inf
                and (score := score_with(sizing, floors, task, useful_s)) <= high
            ):
                yield Way(score, task, (campus,))
        gpus = gpus_of(self._layouts(sizing, task, high)[0]).min(initial=2 * MAX_GPUS)
        for count in range(2, len(spans.campuses) + 1):
            for campuses in combinations(spans.campuses, count):
                self._stop.count(SET_WORK)
                if lefts[:, campuses].sum(axis=1).max() * sizing.servers.node.gpus < gpus:
                    continue
                for group in get_args(Group):
                    yield from self._crossing_ways(
                        sizing, spans, task, campuses, group, high, lefts, floors
                    )

    def _crossing_ways(
        self,
        sizing: Sizing,
        spans: SpanMap,
        task: int,
        campuses: tuple[int, ...],
        group: Group,
        high: float,
        lefts: Ints,
        floors: list[Run],
    ) -> Iterator[Way]:
        node, workload = sizing.servers.node, workload_of(sizing, task)
        layouts, bounds_s, goodputs = self._layouts(sizing, task, high)
        self._stop.count(BOUND_WORK + ROW_WORK * len(layouts) * math.sqrt(len(lefts)))
        rooms = lefts[:, list(campuses), None] * node.gpus
        gpus, units = gpus_of(layouts), layouts[group]
        if group == "dp":
            units = units * np.gcd(layouts["ep"], layouts["tp"] * layouts["cp"]) // layouts["ep"]
        unit_gpus = gpus // units
        held = rooms // unit_gpus
        smallest = (held.min(axis=1) * (held.sum(axis=1) >= units)).max(axis=0)
        fits = (units >= len(campuses)) & (smallest > 0)
        fewest = np.minimum(smallest, units // len(campuses)) if group == "dp" else 1
        senders_gbps = fewest * unit_gpus * max(self.site.sending_gbps(c, node) for c in campuses)
        is_looped = (layouts["virtual_stages"] > 1) & (group == "pp")
        for looped in np.unique(is_looped[fits]).tolist():
            rows = np.flatnonzero(fits & (is_looped == looped))
            exchange = layouts.take(rows), group, spans.load(group, campuses, looped)
            lost_s = added_s(workload, *exchange, senders_gbps[rows], self.site.most_gbps(spans))
            useful_s = (bounds_s[rows] + lost_s) / goodputs[rows]
            scores = cast(Floats, score_with(sizing, floors, task, cast(float, useful_s)))
            for row, score in zip(
                rows[scores <= high], scores[scores <= high].tolist(), strict=True
            ):
                yield Way(
                    score, task, campuses, goodputs[row], group, layouts[row], senders_gbps[row]
                )

    def _stages_s(self, servers: ServerType, task: int, layout: Layout, stages: int) -> float:
        """The least time of so many of a job's stages, as a job of their own."""
        self._stop.count(STAGES_WORK)
        spread = Spread(layout, "pp", {0: stages, 1: layout.pp - stages})
        model = servers.scorers_of(task)[0].scorer.workload.model
        try:
            scorer = servers.scorer(part_of(servers.tasks[task].job, model, spread, 0))
            pick = scorer.ideal(servers.most_nodes, spread.gpus(0))
        except ValueError:
            return math.inf  # So few layers are no model, or do not fit in memory.
        return pick.step_time_s if pick else math.inf

    def _packings(self, workload: Workload, layout: Layout) -> list[Packing]:
        self._stop.count(PACKINGS_WORK)
        return packings_of(workload, layout)


def _layouts_within(
    sizing: Sizing, task: int, limit: float
) -> tuple[Table[LayoutRow], Floats, Floats]:
    """Those that could reach a score on one campus, with bounds on their time and goodput."""
    scorer, node_gpus = sizing.servers.scorers_of(task)[0].scorer, sizing.servers.node.gpus
    cutoff_s = allowance_s(sizing, task, limit)
    placements = scorer.placements_within(sizing.allotments[task], sizing.max_gpus[task], cutoff_s)
    known = scorer.candidates
    bounds_s = np.full(len(known.layouts), math.inf)
    for placement in placements[::-1]:
        bounds_s[placement.first_layout : placement.end_layout] = placement.ideal_s
    bounds_s = np.maximum(bounds_s, known.layout_bounds_s)
    rows = np.flatnonzero(bounds_s <= cutoff_s)
    layouts, goodputs = known.layouts.take(rows), np.ones(len(rows))
    if sizing.counts_failures(task):
        nodes, may_have_peer = -(-gpus_of(layouts) // node_gpus), layouts["zero_stage"] == 0
        pairs = zip(nodes.tolist(), may_have_peer.tolist(), strict=True)
        goodputs = np.array([sizing.goodput_ceiling(task, *pair) for pair in pairs])
    return layouts, bounds_s[rows], goodputs
