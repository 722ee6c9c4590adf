"""A job's layouts in families that share their traffic, listed lazily from the most promising."""

import heapq
import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fabopt.jit import kernel
from fabopt.performance.kernel_records import LayoutRow, Work
from fabopt.performance.layout_families import FamilyBatch, LayoutLister
from fabopt.performance.pattern import PatternShape
from fabopt.performance.traffic.closed_form import group_shape, hashing_of, place_groups
from fabopt.performance.traffic.flows import CP, EP, GROUP_KINDS, PP, TP, Traffic
from fabopt.performance.traffic.parallel_groups import GROUPS, PIPELINE, Groups
from fabopt.performance.training.grid_floors import most_domain_ranks
from fabopt.performance.workload import Workload
from fabopt.placement.host_pool import Pool
from fabopt.placement.hypergraph import Hypergraph, hypergraph_of
from fabopt.placement.traffic_limits import GroupKind
from fabopt.structs import Floats, Table, new_table

FIRST_BATCH = 64


@dataclass(frozen=True, eq=False)
class Family:
    """The layouts of one grid, either all with interleaved stages or all without."""

    layouts: Table[LayoutRow]
    bounds_s: Floats
    """For each layout, in increasing order: a time that it beats on no hosts."""
    kinds: Table[GroupKind]
    host_gpus: int
    has_domains: bool

    @cached_property
    def gpus(self) -> int:
        return int(self.kinds[PP].stride * self.kinds[PP].ranks)

    @property
    def slots(self) -> int:
        """The hosts that it takes."""
        return -(-self.gpus // self.host_gpus)

    @cached_property
    def graph(self) -> Hypergraph:
        looped = bool(self.layouts[0].virtual_stages > 1)
        return hypergraph_of(self.kinds, looped, self.host_gpus, self.has_domains)

    def runs(self, caps: Floats) -> tuple[int, int]:
        """In slots: the run that these caps do not let a unit split, and one of whole groups."""
        blocks = self.kinds["stride"] * self.kinds["ranks"]
        slots = np.lcm(blocks, self.host_gpus) // self.host_gpus
        whole = [slots[kind] for kind in (TP, CP, EP) if caps[kind] == 0]
        return math.lcm(*whole), math.lcm(*slots[[TP, CP, EP]])

    def below(self, cutoff_s: float) -> Table[LayoutRow]:
        """The layouts that might beat a time, and the first in any case."""
        return self.layouts[: max(int(self.bounds_s.searchsorted(cutoff_s)), 1)]


class _Hardware(NamedTuple):
    host_gpus: int
    domain_hosts: int
    rails_meet: bool
    hashed_s_per_byte: float
    gpu_ports: int


class _Waiting(NamedTuple):
    """A family that is bounded but not yet listed: its least bound, and its rows in a batch."""

    bound_s: float
    batch: int
    start: int
    end: int


class Families:
    """Every family on at most `max_gpus`. The bounds hold on `pool` and on any part of it."""

    def __init__(self, workload: Workload, max_gpus: int, pool: Pool) -> None:
        self.workload, self.max_gpus, self._pool = workload, max_gpus, pool
        cells = pool.units["hosts"][: pool.cells]
        self._hardware = _Hardware(
            pool.host_gpus,
            int(cells.max()) if pool.has_domains else 1,
            bool(pool.cluster.routing.rails_meet),
            pool.uplinks.hashed_s_per_byte,
            pool.uplinks.gpu_ports,
        )
        best_traffic = partial(_best_traffic, workload.work, self._hardware, pool.latencies_s)
        self._lister = LayoutLister(workload, max_gpus, best_traffic)
        self._grid_order = np.argsort(self._lister.floors_s, kind="stable")
        self._floors_s = self._lister.floors_s[self._grid_order]
        self._opened = 0
        self._waiting: list[_Waiting] = []
        self._batches: list[FamilyBatch] = []
        self._listed: list[Family] = []

    def get(self, index: int) -> Family | None:
        """The family with the next higher bound after the one before it."""
        while index >= len(self._listed):
            while self._opened < len(self._floors_s) and (
                not self._waiting or self._floors_s[self._opened] < self._waiting[0].bound_s
            ):
                self._open_batch()
            if not self._waiting:
                return None
            first, pool = heapq.heappop(self._waiting), self._pool
            batch, rows = self._batches[first.batch], slice(first.start, first.end)
            layouts, kinds = batch.layouts[rows], new_table(GroupKind, GROUP_KINDS)
            _fill_kinds(self.workload.work, layouts[0], self._hardware, kinds)
            self._listed.append(
                Family(layouts, batch.bounds_s[rows], kinds, pool.host_gpus, pool.has_domains)
            )
        return self._listed[index]

    def _open_batch(self) -> None:
        end = min(2 * self._opened + FIRST_BATCH, self._opened + 16 * FIRST_BATCH)
        batch = self._lister.families(self._grid_order[self._opened : end])
        self._opened = end
        starts, ends = batch.edges[:-1].tolist(), batch.edges[1:].tolist()
        for bound_s, start, stop in zip(batch.bounds_s[starts].tolist(), starts, ends, strict=True):
            if bound_s < math.inf:
                heapq.heappush(self._waiting, _Waiting(bound_s, len(self._batches), start, stop))
        self._batches.append(batch)


@kernel
def _host_groups(work: Work, layout: LayoutRow, host_gpus: int) -> Table[Groups]:
    """The groups as they are when each host is a domain of its own."""
    groups: Table[Groups] = np.empty(GROUP_KINDS, GROUPS)  # type: ignore[assignment]
    place_groups(work, layout, PatternShape(1, 1, host_gpus), groups)
    return groups


@kernel
def _fill_kinds(
    work: Work, layout: LayoutRow, hardware: _Hardware, kinds: Table[GroupKind]
) -> None:
    host_gpus, domain_hosts = hardware.host_gpus, hardware.domain_hosts
    groups = _host_groups(work, layout, host_gpus)
    for index in range(GROUP_KINDS):
        kind = kinds[index]
        stride, size = group_shape(work, layout, index)
        most = least = groups[index].domain_ranks
        if domain_hosts > 1:
            most = most_domain_ranks(size, stride, host_gpus, domain_hosts)
            most = 1 if index == PP and most < size else most
        kind.stride, kind.ranks = stride, size
        kind.most_domain_ranks, kind.least_domain_ranks = most, least
        kind.step, kind.gpu_flows = math.gcd(host_gpus, stride), 1 / most
        if index == EP:
            # The smaller side of a split group sends at least half of each buffer across.
            kind.step, kind.gpu_flows = math.gcd(host_gpus, size) ** 2 / size, 0.5
        elif index == PP:
            kind.gpu_flows = 1.0
        own = groups[index]
        turns = index == PP and own.changes_rail and domain_hosts == 1 and stride > host_gpus
        kind.rail_hops = stride * (size - (own.flow == PIPELINE)) if turns else 0
        # Queue pairs are smallest in a ring with most ranks to a domain, an all-to-all with fewest.
        own.domain_ranks = least if index == EP else 1 if index == PP else most
        hashing = hashing_of(own, hardware.hashed_s_per_byte, hardware.gpu_ports)
        kind.queue_pair_s, kind.links = hashing.queue_pair_s, max(hashing.links, 2.0)


def _best_traffic(
    work: Work, hardware: _Hardware, latencies_s: Floats, layouts: Table[LayoutRow]
) -> Table[Traffic]:
    """As if no group had to leave a leaf, and each had as many ranks in a domain as it can."""
    traffic = new_table(Traffic, len(layouts) * GROUP_KINDS)
    traffic["path_latency_s"] = latencies_s[0]
    _fill_best_traffic(work, layouts, hardware, new_table(GroupKind, GROUP_KINDS), traffic)
    return traffic


@kernel
def _fill_best_traffic(
    work: Work,
    layouts: Table[LayoutRow],
    hardware: _Hardware,
    kinds: Table[GroupKind],
    traffic: Table[Traffic],
) -> None:
    for index in range(len(layouts)):
        own = traffic[index * GROUP_KINDS : (index + 1) * GROUP_KINDS]
        _fill_kinds(work, layouts[index], hardware, kinds)
        for kind in range(GROUP_KINDS):
            own[kind].domain_ranks = kinds[kind].most_domain_ranks
        if hardware.domain_hosts == 1 and not hardware.rails_meet:
            groups = _host_groups(work, layouts[index], hardware.host_gpus)
            for kind in range(GROUP_KINDS):
                if groups[kind].changes_rail:
                    own[kind].fabric_s_per_byte = math.inf
