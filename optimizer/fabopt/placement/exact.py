"""Solves by CP-SAT the families that the bound leaves open: a faster placement, or none exists.

Each answer is scored rank by rank. Since time never falls as traffic grows, a placement that is
too slow rules out all that are no lighter in any way.
"""

import math
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from fabopt.jit import kernel
from fabopt.performance.traffic.flows import EP, GROUP_KINDS, PP
from fabopt.performance.traffic.hashing import hashed_s
from fabopt.placement.capacity import fill_caps
from fabopt.placement.families import Family
from fabopt.placement.host_pool import DOMAIN_LEVEL
from fabopt.placement.hypergraph import BACKWARD, CHANNELS, Hyperedge, flows_out
from fabopt.placement.job_search import JobSearch
from fabopt.placement.traffic_limits import (
    LOAD,
    REACH,
    ROUNDING,
    SPREAD,
    least_hashing,
    loosest,
    threshold,
    tightest,
)
from fabopt.structs import Floats, Ints, Table

if TYPE_CHECKING:
    from fabopt_formulations.slot_assignment import AssignmentModel, LoadLimit, MemberLimit, Shape

# Slots to place, times cells. A larger model does not finish in any useful time.
MAX_CHOICES = 4096
FIRST_WORK = 0.1
OPEN = -1


def solve_exactly(search: JobSearch, kept: Ints | None = None) -> None:
    """Goes round the open families, each time longer. `kept` has each slot's host or OPEN."""
    proofs: dict[Family, _Proof] = {}
    work = FIRST_WORK
    while search.bound_s < search.goal_s:
        tried = False
        for family, subproblems in sorted(
            search.unresolved.items(), key=lambda item: item[1][0].time_s
        ):
            if search.stopping.is_out_of_time():
                return
            if subproblems[0].time_s >= search.goal_s:
                continue
            if family not in proofs:
                hosts = np.full(family.slots, OPEN) if kept is None else kept
                proofs[family] = _Proof(search, family, hosts)
            if proofs[family].is_cleared(work):
                search.refuted_s = min(search.refuted_s, search.goal_s)
                del search.unresolved[family], proofs[family]
            else:
                tried = tried or proofs[family].is_tractable
        if not tried:
            return
        work *= 3


@kernel
def _add_loads(hyperedges: Table[Hyperedge], parts: Ints, loads: Floats) -> None:
    for index in range(len(parts)):
        hyperedge = hyperedges[parts[index, 0]]
        loads[hyperedge.channel, parts[index, 1]] += flows_out(hyperedge, parts[index, 2])


class _Proof:
    """One family's model, and the cuts that it has gathered."""

    def __init__(self, search: JobSearch, family: Family, kept: Ints) -> None:
        self._search, self._family, self._pool, self._kept = search, family, search.pool, kept
        self._open = np.flatnonzero(kept == OPEN)
        self._cells = np.full(len(kept), OPEN)
        self._cells[kept != OPEN] = self._pool.cells_of(kept[kept != OPEN])
        taken = np.bincount(self._cells[kept != OPEN], minlength=self._pool.cells)
        self._cell_hosts = self._pool.units["hosts"][: self._pool.cells] - taken
        choices = len(self._open) * int(np.count_nonzero(self._cell_hosts))
        self.is_tractable = choices <= MAX_CHOICES
        self._floor = search.floor(family)
        self._model: AssignmentModel | None = None
        self._capped_at_s = math.inf
        if self.is_tractable or len(self._open) < len(kept):
            hyperedges, first_pin, pins = family.graph
            self._pin_slots = np.repeat(np.arange(len(kept)), np.diff(first_pin))
            self._moves = np.zeros(len(hyperedges), np.bool_)
            self._moves[pins[kept[self._pin_slots] == OPEN, 0]] = True
            parts = self._parts(self._cells)
            self._fixed_parts = parts[self._moves[parts[:, 0]]]
            self._fixed_loads, limits = self._measured(parts[~self._moves[parts[:, 0]]])
            self._floor = np.maximum(self._floor, limits)

    def is_cleared(self, work: float) -> bool:
        """Whether nothing in the family beats the search's goal, which its answers may lower."""
        search = self._search
        while search.time_at(self._family, self._floor) < search.goal_s:
            if not self.is_tractable or search.stopping.is_out_of_time():
                return False
            model = self._model = self._model or self._build()
            if search.goal_s < self._capped_at_s:
                self._capped_at_s = search.goal_s
                self._cap_each_entry(model)
            search.ran_cp_sat = True
            answer = model.solve(work, search.stopping.left_s)
            if isinstance(answer, str):
                return answer == "infeasible"
            cells, hosts = self._cells.copy(), self._kept.copy()
            cells[self._open] = answer
            hosts[self._open] = self._pool.hosts_in(cells[self._open], self._kept)
            search.offer(self._family, hosts)
            model.forbid(answer)
            self._cut(model, np.maximum(self._measured(self._parts(cells))[1], self._floor))
        return True

    def _build(self) -> "AssignmentModel":
        from fabopt_formulations.slot_assignment import Assignment, AssignmentModel, Net

        members: dict[int, dict[int, int]] = defaultdict(dict)
        fixed: dict[int, dict[int, int]] = defaultdict(dict)
        is_open = self._kept[self._pin_slots] == OPEN
        slots = self._open.searchsorted(self._pin_slots[is_open]).tolist()
        for slot, (hyperedge, count) in zip(
            slots, self._family.graph.pins[is_open].tolist(), strict=True
        ):
            members[hyperedge][slot] = count
        for hyperedge, unit, count in self._fixed_parts.tolist():
            fixed[hyperedge][unit] = count
        shapes: tuple[Shape, ...] = ("edge", "ring", "pairs")
        hyperedges = []
        for hyperedge in members:
            row = self._family.graph.hyperedges[hyperedge]
            channel, size, copies = int(row.channel), int(row.ranks), int(row.copies)
            hyperedges.append(
                Net(shapes[row.flow], channel, size, copies, members[hyperedge], fixed[hyperedge])
            )
        above = self._pool.above_cells
        unit_cells = [np.nonzero(above == unit)[1].tolist() for unit in range(above.max())]
        problem = Assignment(len(self._open), self._cell_hosts.tolist(), unit_cells, hyperedges)
        return AssignmentModel(problem)

    def _parts(self, cell_of_slot: Ints) -> Ints:
        """Rows of a hyperedge, a unit, and its members there. Open slots are in no unit."""
        cells = cell_of_slot[self._pin_slots]
        hyperedge, members = self._family.graph.pins[cells != OPEN].T
        units, count = self._pool.above_cells[:-1, cells[cells != OPEN]], len(self._pool.units)
        keys, inverse = np.unique((hyperedge * count + units).ravel(), return_inverse=True)
        inside = np.bincount(inverse, np.tile(members, len(units)), len(keys)).astype(np.int64)
        return np.stack([keys // count, keys % count, inside], axis=1)

    def _measured(self, parts: Ints) -> tuple[Floats, Floats]:
        """The loads by channel and unit, and the tightest limits that they meet."""
        units, kinds, hyperedges = (
            self._pool.units,
            self._family.kinds,
            self._family.graph.hyperedges,
        )
        loads, limits = np.zeros((CHANNELS, len(units))), tightest(kinds)
        _add_loads(hyperedges, parts, loads)
        in_domain = units["level"] == DOMAIN_LEVEL
        for channel in range(CHANNELS):
            kind, crossed = min(channel, PP), (loads[channel] > 0) & ~in_domain
            with np.errstate(divide="ignore"):
                even_s = (loads[channel, crossed] / units["bytes_per_s"][crossed]).max(initial=0.0)
            capped_s = (kinds[kind].gpu_flows * units["gpu_s_per_byte"][crossed]).max(initial=0.0)
            load = max(hashed_s(least_hashing(kinds[kind]), even_s), capped_s)
            mine = hyperedges["channel"][parts[:, 0]] == channel
            fewest = parts[mine & in_domain[parts[:, 1]], 2].min(initial=kinds[kind].ranks)
            if kind == PP:
                fewest = 1 if loads[channel, in_domain].any() else kinds[kind].ranks
            reach = units["level"][crossed].max(initial=-1) + 1
            found = (reach, min(load, 1.0), -fewest)
            limits[:, kind] = np.maximum(limits[:, kind], found)
        return loads, limits

    def _beyond_goal(self, limits: Floats, entry: tuple[int, int], high: float) -> float:
        """A value of one entry, near the least, at which the limits are too slow; else inf."""
        search = self._search
        layouts, latencies_s = self._family.below(search.best_s), self._pool.latencies_s
        return threshold(
            search.workload.work, layouts, latencies_s, limits, entry, high, search.goal_s
        )[1]

    def _cap_each_entry(self, model: "AssignmentModel") -> None:
        """No entry may spoil the time on its own."""
        for entry in _ENTRIES:
            high = loosest(self._family.kinds, len(self._pool.latencies_s) - 1, *entry)
            if high > self._floor[entry]:
                value = self._beyond_goal(self._floor, entry, high)
                if value < math.inf:
                    model.require_any([self._below(entry, value)])

    def _cut(self, model: "AssignmentModel", limits: Floats) -> None:
        """If the limits are too slow, tightens them while they stay so, and asks for better."""
        search = self._search
        if search.time_at(self._family, limits) < search.goal_s:
            return
        for entry in _ENTRIES:
            high, limits[entry] = float(limits[entry]), self._floor[entry]
            if search.time_at(self._family, limits) < search.goal_s:
                limits[entry] = min(high, self._beyond_goal(limits, entry, high))
        above = [entry for entry in _ENTRIES if limits[entry] > self._floor[entry]]
        model.require_any([self._below(entry, limits[entry]) for entry in above])

    def _below(self, entry: tuple[int, int], value: float) -> "LoadLimit | MemberLimit":
        """The rule that one entry stays below a value."""
        from fabopt_formulations.slot_assignment import LoadLimit, MemberLimit

        (row, kind), kinds, units = entry, self._family.kinds, self._pool.units
        if row == SPREAD and kind != PP:
            return MemberLimit(kind, range(self._pool.cells), int(1 - value))
        levels = len(self._pool.latencies_s) - 1
        limits = np.array([loosest(kinds, levels, *each) for each in _ENTRIES]).reshape(3, -1)
        limits[entry] = {REACH: value - 1, LOAD: value * (1 - 2 * ROUNDING)}.get(row, -math.inf)
        channels = (PP, BACKWARD) if kind == PP else (kind,)
        per_flow = kinds[kind].ranks if kind == EP else 1
        caps, most = np.empty(GROUP_KINDS), {}
        for unit in range(len(units) - 1):
            fill_caps(kinds, limits, units[unit], caps)
            if caps[kind] < self._family.gpus:
                for channel in channels:
                    fixed = round(self._fixed_loads[channel, unit] * per_flow)
                    most[channel, unit] = math.floor(caps[kind] * per_flow) - fixed
        return LoadLimit(most)


_ENTRIES = [(row, kind) for row in (REACH, LOAD, SPREAD) for kind in range(GROUP_KINDS)]
