"""Lists an outline's splits of the nodes, and the plans on each."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fabopt.fabric.long_haul.spans import Group
from fabopt.search.campuses.outlines import Outline, Way
from fabopt.search.campuses.pacing import FREE_NETWORK
from fabopt.search.campuses.plans import Lie, Plan
from fabopt.search.campuses.splits import in_proportion, splits
from fabopt.search.campuses.whole_jobs import beside
from fabopt.search.sizing import PAST, Sizing
from fabopt.solution.campuses.spread import Spread, share_step
from fabopt.stopping import StoppingRule

JOBLESS_SIZES = 256
STEP_WORK, PLAN_WORK = 15, 400

Split = tuple[int, ...]
"""The nodes of each campus in use, spares included."""
Homes = dict[int, tuple[int, int]]
"""By job that lies whole, its campus and its nodes."""


def size_step(sizing: Sizing) -> int:
    """The nodes of all campuses but one are a multiple of this, or their fewest or most."""
    return 1 if sizing.tasks else max(sizing.nodes // JOBLESS_SIZES, 1)


def node_splits(outline: Outline, stop: StoppingRule) -> Iterator[Split]:
    """Those that fill the campuses evenly come first."""
    sizing, campuses = outline.sizing, outline.spans.campuses
    rooms = outline.lister.site.rooms(sizing.servers)
    fewest = [outline.lister.site.fewest_nodes[campus] or 1 for campus in campuses]
    most = [min(rooms[campus], sizing.nodes) for campus in campuses]
    aims = outline.lister.site.housed.get(campuses) or most
    for split in splits(sizing.nodes, most, aims, size_step(sizing), fewest):
        stop.count(STEP_WORK)
        stop.check()
        if all(n <= rooms[c] for c, n in zip(campuses, split, strict=True)):
            yield split


def spares_of(outline: Outline, split: Sequence[int]) -> dict[int, int]:
    """Those that no pin places are dealt out by the campuses' nodes."""
    site, campuses = outline.lister.site, outline.spans.campuses
    sizes = [nodes * (c in site.take_spares) for c, nodes in zip(campuses, split, strict=True)]
    dealt = in_proportion(outline.sizing.spare_nodes - site.pinned_spares.total(), sizes)
    return {c: site.pinned_spares[c] + more for c, more in zip(campuses, dealt, strict=True)}


@dataclass(frozen=True)
class PlanListing:
    """The plans of an outline that could reach a score."""

    outline: Outline
    limit: float
    stop: StoppingRule
    is_thorough: bool = True
    """If not, the jobs have only their likeliest sizes and shares."""

    @property
    def is_empty(self) -> bool:
        """Whether the jobs cannot lie fast enough even if every campus is full."""
        rooms = self.outline.lister.site.rooms(self.outline.sizing.servers)
        full = {c: min(rooms[c], self.outline.sizing.nodes) for c in self.outline.spans.campuses}
        return next(self.lies(full), None) is None

    def every(self) -> Iterator[Plan]:
        if not self.is_empty:
            for split in node_splits(self.outline, self.stop):
                yield from self.on(split)

    def on(self, split: Sequence[int]) -> Iterator[Plan]:
        spares = spares_of(self.outline, split)
        active = {c: nodes - spares[c] for c, nodes in zip(spares, split, strict=True)}
        for lies in self.lies(active) if min(active.values()) > 0 else ():
            self.stop.count(PLAN_WORK)
            self.stop.check()
            plan = Plan(self.outline, active, spares, lies)
            if plan.pacing.may_reach(self.limit):
                self.stop.count(2 * PLAN_WORK)
                yield plan

    def lies(self, active: dict[int, int], first: int = 0) -> Iterator[tuple[Lie, ...]]:
        """For the scenarios from `first` on."""
        if first == len(self.outline.ways):
            yield ()
            return
        way, sizing = self.outline.ways[first], self.outline.sizing
        for whole, left in self._homes(way, beside(sizing, way.task), active):
            if not self._may_reach(way, whole, 0):
                continue
            for lie in self._own_lies(way, whole, left):
                stages_s = self._slowest_stages_s(way, lie.spread)
                if not stages_s or self._may_reach(way, whole, stages_s):
                    yield from ((lie, *later) for later in self.lies(active, first + 1))

    def _may_reach(self, way: Way, whole: Homes, own_s: float) -> bool:
        """Beside these jobs, if the way's own takes at least so long before it crosses."""
        sizing, pacing = self.outline.sizing, self.outline.pacing
        self.stop.count(STEP_WORK)
        floors = list(pacing.floors)
        for task, (_, nodes) in whole.items():
            floors[task] = self.outline.lister.asked_run(sizing, task, nodes)
        own = floors[way.task]
        time_s = max(own.step_time_s, own_s) + pacing.least_crossings_s[way.task]
        floors[way.task] = own._replace(step_time_s=time_s)
        return sizing.score(floors, FREE_NETWORK) <= min(self.limit * PAST, sys.float_info.max)

    def _slowest_stages_s(self, way: Way, spread: Spread | None) -> float:
        """A campus's stages may be slower than the whole job, as they take whole rounds."""
        if spread is None or spread.group == "dp":
            return 0.0
        part = self.outline.sizing.servers, way.task, spread.layout
        return max(self.outline.lister.stages_s(*part, share) for share in spread.shares.values())

    def _homes(
        self, way: Way, tasks: Sequence[int], left: dict[int, int]
    ) -> Iterator[tuple[Homes, dict[int, int]]]:
        """A campus for each of these jobs, and the nodes that are then left on each."""
        self.stop.count(STEP_WORK)
        self.stop.check()
        if not tasks:
            yield {}, left
            return
        campuses = sorted(left, key=lambda campus: (campus in way.campuses, -left[campus]))
        for nodes in self._sizes(tasks[0], max(left.values())):
            for campus in (campus for campus in campuses if nodes <= left[campus]):
                rest = left | {campus: left[campus] - nodes}
                for whole, last in self._homes(way, tasks[1:], rest):
                    yield whole | {tasks[0]: (campus, nodes)}, last

    def _sizes(self, task: int, room: int) -> list[int]:
        """First all that a job asks for, and what its fastest layout uses."""
        sizing = self.outline.sizing
        asked = -(-sizing.max_gpus[task] // sizing.servers.node.gpus)
        most = min(asked, sizing.allotments[task], room)
        fewest = self.outline.lister.fewest_nodes(sizing, task, self.limit)
        fastest = most >= fewest and sizing.servers.scorers_of(task)[0].ideal.fastest(most)
        if not fastest:
            return []
        others = range(most, fewest - 1, -1) if self.is_thorough else [fewest] * (fewest > 1)
        return list(dict.fromkeys((most, fastest.nodes, *others)))

    def _own_lies(self, way: Way, whole: Homes, left: dict[int, int]) -> Iterator[Lie]:
        nodes = [left[campus] for campus in way.campuses]
        if not all(nodes):
            return
        if way.group is None:
            (home,) = way.campuses
            is_shared = any(campus == home for campus, _ in whole.values())
            for size in self._sizes(way.task, nodes[0]) if is_shared else nodes:
                yield Lie(whole | {way.task: (home, size)}, None)
            return
        layout = self.outline.layouts[way.task]
        for shares in self._shares(way, way.group, nodes):
            yield Lie(
                whole, Spread(layout, way.group, dict(zip(way.campuses, shares, strict=True)))
            )

    def _shares(self, way: Way, group: Group, nodes: list[int]) -> Iterator[tuple[int, ...]]:
        """First those that fill whole nodes as the job's fastest pattern does."""
        layout, node_gpus = self.outline.layouts[way.task], self.outline.sizing.servers.node.gpus
        degree, step = getattr(layout, group), share_step(layout, group)
        each_gpus, packing = layout.gpus // degree, self.outline.packing(way.task, sum(nodes))
        if packing is None:
            return
        fewest = self.outline.fewest_replicas(way, self.limit) if group == "dp" else 1

        def in_steps(step: int, node_gpus: int) -> Iterator[tuple[int, ...]]:
            most = [own * node_gpus // (each_gpus * step) for own in nodes]
            for units in splits(degree // step, most, nodes, 1, [-(-fewest // step)] * len(most)):
                yield tuple(step * count for count in units)

        used_gpus = packing.pattern.domain_gpus
        coarse = math.gcd(math.lcm(step * each_gpus, used_gpus) // each_gpus, degree)
        yield from in_steps(coarse, used_gpus)
        for shares in in_steps(step, node_gpus) if self.is_thorough else ():
            pairs = zip(shares, nodes, strict=True)
            if any(share % coarse or share * each_gpus > own * used_gpus for share, own in pairs):
                yield shares
