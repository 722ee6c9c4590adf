"""Places jobs on a file of cables, and times them flow by flow.

The search knows only units and their exits, so it runs on two views of the links. One estimates
what the damage costs, and proposes placements. The other charges nothing that is not sure, and
gives the bound.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from fabopt.fabric.graph import UNKNOWN
from fabopt.fabric.imported.peers import majority
from fabopt.performance.cluster import Cluster, HostLevel, traffic_time_s
from fabopt.placement.builder import FINEST_GAIN, Placing
from fabopt.placement.planner import Planner
from fabopt.solution.built import FABRIC, Built
from fabopt.solution.built_links import BuiltLinks
from fabopt.solution.placed_score import rivals_of
from fabopt.stopping import StoppingRule
from fabopt.structs import Flags, Ints

# Of the time limit: for each view with all free hosts, and for each search without some of them.
VIEW_SHARE, RETRY_SHARE = 0.35, 0.1
# A flow count's work is the fabric's bundles and ports, and this much more.
SWAP_WORK, COUNT_WORK = 1_000_000, 2_000

NewPlanner = Callable[[Cluster, Ints, StoppingRule], Planner]


class AroundDamage(Planner):
    """`new_planner` gives the search for a view and some hosts. A repair keeps those `held`."""

    def __init__(
        self,
        new_planner: NewPlanner,
        built: Built,
        links: BuiltLinks,
        free: Ints,
        stopping: StoppingRule,
        held: Ints,
    ) -> None:
        self._new_planner, self._built, self._links = new_planner, built, links
        self._held, self._sure = held, sure_view(built, links)
        self._is_miscabled = _is_miscabled(built, links)
        self._is_intact = _are_alike(self._sure, built.cluster)
        own = stopping if self._is_intact else _part(stopping, VIEW_SHARE)
        self._prover = new_planner(self._sure, free, own)
        self._searches = [self._prover]
        super().__init__(self._prover.jobs, self._prover.pool, stopping)

    @property
    def bound(self) -> float:
        return min(self.objective, self._prover.bound)

    def run(self) -> None:
        self._prover.run()
        self._offer_best(self._prover)
        for cluster, hosts, share in self._retries():
            if not self._is_open():
                return
            search = self._new_planner(cluster, hosts, _part(self.stopping, share))
            self._searches.append(search)
            search.run()
            self._offer_best(search)
        self._swap_hosts()

    def finish(self) -> None:
        """Takes up what a search that was cut short had found."""
        last = self._searches[-1]
        last.stopping.stopped_by = self.stopping.stopped_by or last.stopping.stopped_by
        self._offer_best(last)
        if self._is_open() and any(search.stopping.stopped_by for search in self._searches):
            self.stopping.stopped_by = self.stopping.stopped_by or "time limit"

    def times_s(self, placings: Sequence[Placing]) -> list[float]:
        hosts, times_s = [placing.hosts for placing in placings], []
        for index, (job, placing) in enumerate(zip(self.jobs, placings, strict=True)):
            workload, layout = job.families.workload, placing.layout
            rivals = rivals_of(hosts, index)
            traffic = self._built.link_traffic(workload, layout, placing.hosts, rivals)
            times_s.append(traffic_time_s(workload, layout, traffic))
        return times_s

    def _offer_best(self, search: Planner) -> None:
        search.finish()
        if search.best:
            self.offer(search.best)

    def _swap_hosts(self) -> None:
        """Takes each swap that gains, for as long as work is left."""
        size = len(self._links.network.tail) + self._links.state.port_leaf.size
        tries, before = SWAP_WORK // (len(self.jobs) * (size + COUNT_WORK)), math.inf
        while (best := self.best) and self.objective < before:
            before, used = self.objective, np.concatenate([placing.hosts for placing in best])
            ends = np.cumsum([len(placing.hosts) for placing in best])[:-1]
            for hosts in chain(self._block_swaps(used), self._host_swaps(used)):
                pairs = zip(best, np.split(hosts, ends), strict=True)
                placings = [placing._replace(hosts=own) for placing, own in pairs]
                tries -= 1
                if tries < 0 or not self._is_open() or self.offer(placings, FINEST_GAIN):
                    break

    def _block_swaps(self, used: Ints) -> Iterator[Ints]:
        """Two blocks trade their ranks. Those that lack links to different spines pair badly."""
        if len(self._held):
            return
        blocks, free = _blocks(self._built), self.pool.hosts
        free = free[np.argsort(self._is_miscabled[free], kind="stable")]
        for one, other in combinations(np.unique(blocks[free]).tolist(), 2):
            slots = [np.flatnonzero(blocks[used] == block) for block in (one, other)]
            rooms = [free[blocks[free] == block] for block in (other, one)]
            moves = list(zip(slots, rooms, strict=True))
            if any(map(len, slots)) and all(len(own) <= len(room) for own, room in moves):
                hosts = used.copy()
                for own, room in moves:
                    hosts[own] = room[: len(own)]
                yield hosts

    def _host_swaps(self, used: Ints) -> Iterator[Ints]:
        """Miscabled hosts move first. Of idle hosts that are cabled alike, one is tried."""
        state, built = self._links.state, self._built
        domains = built.cluster.domain_of_host * (built.node.hosts > 1)
        traits = np.column_stack([state.port_leaf, state.port_gbps, domains])
        kinds = np.unique(traits, axis=0, return_inverse=True)[1].ravel()
        idle = np.setdiff1d(self.pool.hosts, used)
        line = np.append(used, idle[np.unique(kinds[idle], return_index=True)[1]])
        slots = np.flatnonzero(~np.isin(line, self._held))
        slots = slots[np.argsort(~self._is_miscabled[line[slots]], kind="stable")]
        for one, other in combinations(slots.tolist(), 2):
            if min(one, other) < len(used) and kinds[line[one]] != kinds[line[other]]:
                hosts = line.copy()
                hosts[[one, other]] = line[[other, one]]
                yield hosts[: len(used)]

    def _retries(self) -> Iterator[tuple[Cluster, Ints, float]]:
        """With all hosts, then without the miscabled ones, and without those behind thin exits."""
        free, views = self.pool.hosts, [self._sure]
        if not self._is_intact:
            views.insert(0, self._built.cluster)
            yield self._built.cluster, free, VIEW_SHARE
        is_thin = np.zeros_like(self._is_miscabled)
        for level in self._built.tiers:
            is_thin |= level.exit_gbps[level.unit_of_host] < level.exit_gbps.max()
        for is_shunned, its_views in ((self._is_miscabled, views), (is_thin, [self._sure])):
            kept = free[~is_shunned[free] | np.isin(free, self._held)]
            if max(len(self._held), 1) <= len(kept) < len(free):
                yield from ((view, kept, RETRY_SHARE) for view in its_views)
                free = kept


def sure_view(built: Built, links: BuiltLinks) -> Cluster:
    """A cluster on which no placement is slower than it is flow by flow."""
    is_miscabled = bool(_is_miscabled(built, links).any())
    levels = [
        replace(_with_cut(level, tier, links), rails=1 if is_miscabled else level.rails)
        for tier, level in enumerate(built.tiers, 1)
    ]
    routing, state = built.cluster.routing, links.state
    fastest_gbps = float((state.gbps / state.links).max(initial=routing.uplink_gbps))
    routing = routing._replace(uplink_gbps=fastest_gbps)
    return replace(built.cluster, levels=tuple(levels), routing=routing)


def _with_cut(level: HostLevel, tier: int, links: BuiltLinks) -> HostLevel:
    """Each exit is all the links that leave its unit. A stray host cable is a way round them."""
    if level.name == FABRIC or np.isinf(level.exit_gbps).all():
        return level
    network, state, units = links.network, links.state, links.unit_of_switch(level, tier)
    tails = units[network.tail]
    leaving = (tails != UNKNOWN) & (tails != units[network.head])
    gbps = np.bincount(tails[leaving], state.gbps[leaving], len(level.exit_gbps)).astype(np.float64)
    hosts, ports = np.nonzero(state.port_leaf != UNKNOWN)
    own, reached = level.unit_of_host[hosts], units[state.port_leaf[hosts, ports]]
    bypassed = np.append(own[own != reached], reached[own != reached])
    gbps[bypassed[bypassed != UNKNOWN]] = math.inf
    return replace(level, exit_gbps=gbps)


def _blocks(built: Built) -> Ints:
    return built.tiers[0].unit_of_host if built.tiers else np.zeros(len(built.names), np.int64)


def _is_miscabled(built: Built, links: BuiltLinks) -> Flags:
    """By host: whether a port is down, slow, or on another leaf than in the rest of its block."""
    leaves, gbps = links.state.port_leaf, links.state.port_gbps
    blocks = _blocks(built)
    homes = np.stack([majority(blocks, port, int(blocks.max()) + 1) for port in leaves.T], axis=1)
    is_odd: Flags = ((leaves != homes[blocks]) | (gbps < gbps.max(axis=0))).any(axis=1)
    return is_odd


def _are_alike(one: Cluster, other: Cluster) -> bool:
    return (one.routing, len(one.levels)) == (other.routing, len(other.levels)) and all(
        a.rails == b.rails and np.array_equal(a.exit_gbps, b.exit_gbps)
        for a, b in zip(one.levels, other.levels, strict=True)
    )


def _part(stopping: StoppingRule, share: float) -> StoppingRule:
    """Half of the gap is left for what a view does not see."""
    return StoppingRule(stopping.gap / 2, share * stopping.time_limit_s)
