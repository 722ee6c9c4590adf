"""Shapes that look alike to the jobs share what is known of their lines.

Hundreds of shapes may differ only in their switch models, or in how their upper tiers are split.
"""

import math
from functools import cached_property

import numpy as np

from fabopt.fabric.stages import group_nodes
from fabopt.search.bounds.job_times import Networks
from fabopt.search.bounds.least_parts import rounded_down
from fabopt.search.bounds.line_start import MAX_LEVELS, NetworkView
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.line.job_orders import JobOrders
from fabopt.search.line.order_lines import OrderLines
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints, dtype_of, joined

DIGITS = 4
"""Binary ones, of the cost and the power of a kind."""
MOST_KINDS = 5_000
FIRST_FAMILY_WORK = 6_000.0
SLOWING = "exit_s_per_byte", "gpu_s_per_byte", "rails", "leaf_latency_s", "latency_s"
"""The fields of a view of which more makes no job faster."""
SETTING = [name for name in dtype_of(NetworkView).names or () if name not in SLOWING]


class NetworkKind:
    """Its network is no slower, dearer or less safe than that of any of its shapes."""

    def __init__(self, family: "_Family", network: Networks, rooms: Ints) -> None:
        self._family, self.network, self.rooms = family, network, rooms
        self.covers: list[NetworkKind] = []
        """Kinds that are no slower, and have no less room."""

    @cached_property
    def lines(self) -> list[OrderLines]:
        """For each order of the jobs that may reach the score."""
        kinds = self._family.kinds
        floors = kinds.orders.floors(self.network)
        campus_s = kinds.bounds.space.job_times.least_campus_s(self.rooms) if floors else 0.0
        own = self.network, self.rooms, self._family.island_nodes, campus_s
        return [OrderLines(kinds.orders, order, *own) for order in floors]

    def lineless_usd(self, islands: int) -> float:
        """As far as is known: from this cost on, no line has at most so many islands."""
        usd = min((cover.lineless_usd(islands) for cover in self.covers), default=math.inf)
        if "lines" not in self.__dict__:
            return usd
        return min(usd, max((lines.lineless_usd(islands) for lines in self.lines), default=0.0))

    def rule_out(self, least_usd: float, islands: int, most_work: float) -> None:
        """Lowers `lineless_usd` to a cost if it can."""
        kinds = self._family.kinds
        for lines in self.lines:
            lines.rule_out(least_usd, islands, kinds.bounds.limit, most_work, kinds.stop)

    def note_vain(self, work: float, least_usd: float, islands: int) -> None:
        """So much went into one of its shapes, and gave no design."""
        self._family.note_vain(work, least_usd, islands)

    def is_covered_by(self, other: "NetworkKind") -> bool:
        own, its = self.network.views, other.network.views
        is_no_slower = all((its[name] <= own[name]).all() for name in SLOWING)
        return is_no_slower and bool((other.rooms >= self.rooms).all())


class _Family:
    """Kinds that differ only in their uplinks' rates and their halls' room.

    Once they have cost enough, one with the best of all is tried. If it has no line, none has.
    """

    def __init__(self, kinds: "NetworkKinds", island_nodes: int) -> None:
        self.kinds, self.island_nodes = kinds, island_nodes
        self._members: dict[bytes, NetworkKind] = {}
        self._covers: list[NetworkKind] = []
        self._vain_work, self._due_work, self._islands = 0.0, FIRST_FAMILY_WORK, 0

    def kind(self, key: bytes, networks: Networks, row: int, rooms: Ints) -> NetworkKind:
        if key not in self._members:
            kind = NetworkKind(self, networks.take(np.array([row])), rooms.copy())
            kind.covers = list(filter(kind.is_covered_by, self._covers))
            self._members[key], self.kinds.count = kind, self.kinds.count + 1
        return self._members[key]

    def note_vain(self, work: float, least_usd: float, islands: int) -> None:
        self._vain_work, self._islands = self._vain_work + work, max(self._islands, islands)
        if self._vain_work >= self._due_work and len(self._members) > 1:
            cover, self._due_work = self._cover(), 2 * self._vain_work
            for lines in cover.lines:
                lines.vain_work = self._vain_work / len(cover.lines)
            # Shapes that are still to come may join more islands, such as one more in each hall.
            for most in (self._islands + len(cover.rooms), islands):
                cover.rule_out(least_usd, most, 0.0)

    def _cover(self) -> NetworkKind:
        members = list(self._members.values())
        if not (self._covers and all(self._covers[-1] in kind.covers for kind in members)):
            network = members[0].network.take(np.zeros(1, np.int64))
            views = joined(*(kind.network.views for kind in members))
            for name in SLOWING:
                network.views[name] = views[name].min(axis=0)
            rooms = np.max([kind.rooms for kind in members], axis=0)
            self._covers.append(NetworkKind(self, network, rooms))
            for kind in members:
                kind.covers.append(self._covers[-1])
        return self._covers[-1]


class NetworkKinds:
    """Of one sizing, under one limit on the score."""

    def __init__(self, bounds: StepTimeBounds, stop: StoppingRule) -> None:
        self.bounds, self.orders, self.stop = bounds, JobOrders(bounds, stop), stop
        self._families: dict[bytes, _Family] = {}
        self.count = 0

    def networks_of(self, finished: PartialTopologies) -> Networks:
        views = NetworkViews(self.bounds.space, finished, None)
        return self.bounds.networks_of(finished, views.table, None)

    def of(self, finished: PartialTopologies, rooms: Ints) -> list[NetworkKind]:
        """By shape. `rooms` are by shape and hall."""
        if self.count > MOST_KINDS:
            self._families, self.count = {}, 0
        networks, kinds = self._coarser(self.networks_of(finished)), []
        sizes = [group_nodes(shape, int(shape.top) - 1) for shape in finished.shapes]
        views, others = networks.views, [networks.usd, networks.watts, networks.exposures.parts]
        own = np.column_stack([*(views[name] for name in SLOWING), rooms])
        shared = np.column_stack([*(views[name] for name in SETTING), *others, sizes])
        for row, size in enumerate(sizes):
            if (key := shared[row].tobytes()) not in self._families:
                self._families[key] = _Family(self, size)
            kinds.append(self._families[key].kind(own[row].tobytes(), networks, row, rooms[row]))
        return kinds

    def _coarser(self, networks: Networks) -> Networks:
        """Without what the score does not read, and with the rest rounded the safe way."""
        is_level = np.arange(MAX_LEVELS) < networks.views["levels"][:, None]
        for name in ("nodes", "exit_s_per_byte", "gpu_s_per_byte", "rails"):
            networks.views[name][~is_level] = 1
        counts = self.bounds.sizing.servers.objective.counts_lifetime_cost
        return networks._replace(
            usd=counts * rounded_down(networks.usd, DIGITS),
            watts=counts * rounded_down(networks.watts, DIGITS),
            exposures=networks.exposures.coarser(),
        )
