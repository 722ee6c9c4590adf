"""The work and the parts that turn one wiring into another, found by comparing the two."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fabopt.fabric.costing.bill import Bill, BillLine, CableClass
from fabopt.fabric.costing.cold_spares import reserve_line
from fabopt.fabric.expansion.recabling import find, slot_keys
from fabopt.fabric.graph import NETWORKS, FabricGraph
from fabopt.fabric.groups import places
from fabopt.fabric.names import HostPattern
from fabopt.structs import Ints


class Moves(NamedTuple):
    """The installed links that are unplugged."""

    links: Ints
    targets: Ints
    """The link that each one's cable then makes, or -1."""


@dataclass(frozen=True, eq=False)
class Rewiring:
    """Devices are told by their names. A part is reused within its own network."""

    before: Bill
    after: Bill

    @cached_property
    def now(self) -> Ints:
        """By installed device, the same device afterwards, or -1."""
        index = {label: place for place, label in enumerate(_labels(self.after.graph))}
        return np.array([index.get(label, -1) for label in _labels(self.before.graph)])

    @cached_property
    def stays_as(self) -> Ints:
        """By installed link: the link with the same ports, modules and cable, or -1."""
        old, new = self.before.graph.links, self.after.graph.links
        twin = find(slot_keys(self.now[old.a], old.a_port), slot_keys(new.a, new.a_port))
        old_parts, parts = self._numbered(_parts)
        same = (self.now[old.b] == new.b[twin]) & (old.b_port == new.b_port[twin])
        return np.where(same & (old_parts == parts[twin]), twin, -1)

    @cached_property
    def moves(self) -> Moves:
        """A cable keeps its lower port if it can, or else its lower device."""
        old, new = self.before.graph.links, self.after.graph.links
        loose = np.flatnonzero(self.stays_as < 0)
        is_open = np.ones(len(new.a), np.bool_)
        is_open[self.stays_as[self.stays_as >= 0]] = False
        old_cables, cables = self._numbered(_cable)
        kinds = 1 + max(old_cables.max(initial=0), cables.max(initial=0))
        old_devices, targets = self.now[old.a], np.full(len(old.a), -1)
        for old_ends, ends in (
            (slot_keys(old_devices, old.a_port), slot_keys(new.a, new.a_port)),
            (old_devices, new.a.astype(np.int64)),
            (0, 0),
        ):
            left, wanted = loose[targets[loose] < 0], np.flatnonzero(is_open)
            had, needed = old_ends * kinds + old_cables, ends * kinds + cables
            twin = _paired_in_order(had[left], needed[wanted])
            targets[left[twin >= 0]] = taken = wanted[twin[twin >= 0]]
            is_open[taken] = False
        return Moves(loose, targets[loose])

    def _numbered(self, trait: Callable[[CableClass], Hashable]) -> list[Ints]:
        """By link, before and after: a number that those with the same trait share."""
        numbers: dict[Hashable, int] = {}
        return [
            np.array([numbers.setdefault(trait(kind), len(numbers)) for kind in bill.classes], int)[
                bill.class_of_link
            ]
            for bill in (self.before, self.after)
        ]

    @property
    def buy(self) -> list[BillLine]:
        """With labor for every link that is not left alone."""
        owned = {_key(line): line for line in self.before.lines}
        kinds = self.before.classes
        left_alone = Counter[str]()
        stay = np.bincount(self.before.class_of_link[self.stays_as >= 0], minlength=len(kinds))
        for kind, count in zip(kinds, stay.tolist(), strict=True):
            left_alone[kind.network] += count
        lines = []
        for line in self.after.lines:
            item = line.item
            had = owned.get(_key(line))
            if item.kind == "labor":
                lines.append(BillLine(item, line.quantity - left_alone[item.network]))
            elif item.kind == "reserve":
                continue
            else:
                lines.append(BillLine(item, line.quantity - (had.quantity if had else 0)))
        lines = [line for line in lines if line.quantity > 0]
        return [*lines, *self._reserves(lines)]

    def _reserves(self, bought: list[BillLine]) -> Iterator[BillLine]:
        """What the money for spares grows by, beyond the units bought. They may draw on it."""
        share = self.after.graph.terms.cold_spare_share
        for network in NETWORKS if share else ():
            after, before, spent = (
                sum(n.total_usd for n in lines if n.item.network == network and n.is_for_spares)
                for lines in (self.after.lines, self.before.lines, bought)
            )
            if usd := round(max(after - before, 0) - spent, 2):
                own = [line for line in self.after.lines if line.item.network == network]
                yield reserve_line(own, share, usd)

    @property
    def left_over(self) -> Iterator[BillLine]:
        """Hardware that has no use afterwards, at the price that was paid."""
        needed = {_key(line): line.quantity for line in self.after.lines}
        for line in self.before.lines:
            spare = line.quantity - needed.get(_key(line), 0)
            if spare > 0 and line.item.category != "other":
                yield BillLine(line.item, spare)


def _key(line: BillLine) -> tuple[str, str]:
    return line.item.network, line.item.name


def _labels(graph: FabricGraph) -> list[object]:
    """What a device's name stands for, whatever the pattern of the hosts' names."""
    pattern = graph.hosts
    if not isinstance(pattern, HostPattern):
        return [*graph.device_names]
    nodes = np.arange(pattern.nodes) if pattern.node_numbers is None else pattern.node_numbers
    hosts = nodes[:, None] * pattern.hosts_per_node + np.arange(pattern.hosts_per_node)
    return [*hosts.ravel().tolist(), *graph.switch_names(), *graph.endpoint_names()]


def _cable(kind: CableClass) -> tuple[object, ...]:
    hookup = kind.hookup
    name = hookup.fiber.name if hookup.fiber else hookup.upper.name
    return kind.network, name, hookup.jumpers, hookup.joint, kind.length_m, kind.is_trunk


def _parts(kind: CableClass) -> tuple[object, ...]:
    return _cable(kind), kind.link_type.mode.gbps, kind.hookup.lower.name, kind.hookup.upper.name


def _paired_in_order(keys: Ints, among: Ints) -> Ints:
    """The index of each key's equal among the others, first to first; -1 once they run out."""
    mine, theirs = np.argsort(keys, kind="stable"), np.argsort(among, kind="stable")
    first = np.searchsorted(among[theirs], keys[mine])
    end = np.searchsorted(among[theirs], keys[mine], "right")
    at = first + places(np.unique(keys[mine], return_inverse=True)[1])
    twin = np.full(len(keys), -1)
    twin[mine[at < end]] = theirs[at[at < end]]
    return twin
