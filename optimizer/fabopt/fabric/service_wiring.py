"""Adds the endpoints, the leaves' peer links and the switches' management to a wired design."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fabopt.fabric.attachments import PEER_CAGES, RING_ENDS, peer_variant
from fabopt.fabric.costing.hall_totals import lone_variant, ring_leaves, ring_stock
from fabopt.fabric.costing.totals import RACKS
from fabopt.fabric.design import Design
from fabopt.fabric.floor.geometry import side_stocks
from fabopt.fabric.graph import (
    ENDPOINT,
    MANAGEMENT,
    NETWORKS,
    UNKNOWN,
    Devices,
    FabricGraph,
    Links,
    management_cage,
    management_port,
)
from fabopt.fabric.records import ACROSS_HALL, ANY_MEDIUM, TO_CORE, TRUNK
from fabopt.fabric.services import core_stock
from fabopt.fabric.side_networks import Side
from fabopt.fabric.stages import ceil_div, down_ports
from fabopt.structs import Ints


class _Ports(NamedTuple):
    """One end of some links."""

    device: Ints
    port: Ints
    cage: Ints


def with_services(trees: FabricGraph, design: Design, turn: Ints | None = None) -> FabricGraph:
    """`turn` is by device: the order in which switches take management ports."""
    context = design.context
    wiring = _Wiring(trees, design)
    for side in context.sides:
        wiring.attach_endpoints(side)
        if side.attachments.peer_link >= 0:
            wiring.join_leaves(side)
    if (management := context.side("management")) and management.attachments.ring_ends:
        ports = wiring.management_ports(turn)
        halls = np.append(trees.devices.hall, wiring.endpoint_halls)[ports.device]
        for hall in np.unique(halls).tolist():
            wiring.manage(management, hall, _Ports._make(part[halls == hall] for part in ports))
    devices = Devices._make(map(np.concatenate, zip(*wiring.devices, strict=True)))
    links = Links._make(map(np.concatenate, zip(*wiring.links, strict=True)))
    order = np.argsort(devices.tier == ENDPOINT, kind="stable")
    number = np.argsort(order).astype(links.a.dtype)
    return replace(
        trees,
        devices=Devices._make(column[order] for column in devices),
        links=links._replace(a=number[links.a], b=number[links.b]),
        endpoints=context.endpoints,
    )


class _Wiring:
    def __init__(self, trees: FabricGraph, design: Design) -> None:
        context = design.context
        self.trees, self.design, self.context, self.rows = trees, design, context, context.links
        self.devices, self.links = [trees.devices], [trees.links]
        self.device_count = len(trees.devices.tier)
        self.endpoint_devices: dict[str, Ints] = {}
        racks = context.core_racks[design.core].of_endpoint
        self.endpoint_halls = np.full(len(racks), design.core)
        for index, kind in enumerate(context.endpoints):
            own, racks = racks[: kind.devices], racks[kind.devices :]
            network = NETWORKS.index(kind.network)
            added = self._add_devices(network, ENDPOINT, UNKNOWN, design.core, own, index)
            self.endpoint_devices[kind.name] = added

    def attach_endpoints(self, side: Side) -> None:
        tops, attachments = self._tops(side), side.attachments
        end = int(self.rows[side.shape.link[side.shape.tier_count - 1]].cages)
        if not self._has_uplink_cages(side):
            end -= attachments.switch_cages(len(tops))
        for kind, (top, rank), cages in zip(
            attachments.attached,
            attachments.spread(len(tops)),
            attachments.endpoint_cages(self.rows, len(tops)),
            strict=True,
        ):
            device, port = np.divmod(np.arange(kind.links), kind.endpoints.ports)
            lower = _Ports(self.endpoint_devices[kind.endpoints.name][device], port + 1, port)
            cage, leg = np.divmod(rank, self.rows[kind.link].upper_ports)
            upper = self._switch_ports(tops[top], end - 1 - cage, leg)
            self._add_links(side, kind.link, ANY_MEDIUM, self._top_stock(side), lower, upper)
            end -= cages

    def join_leaves(self, side: Side) -> None:
        """Each leaf to the next."""
        tops, link = self._tops(side), self.rows[side.attachments.peer_link]
        legs = min(link.lower_ports, link.upper_ports)
        leaf, cage, leg = np.indices((len(tops) - 1, PEER_CAGES, legs)).reshape(3, -1)
        first = self._last_cage(side) - ceil_div(side.attachments.ring_ends, len(tops))
        onward = np.where(leaf > 0, PEER_CAGES, 0)
        lower = self._switch_ports(tops[leaf], first - onward - cage, leg)
        upper = self._switch_ports(tops[leaf + 1], first - cage, leg)
        index = side.attachments.peer_link
        self._add_links(side, index, peer_variant(link), self._top_stock(side), lower, upper)

    def management_ports(self, turn: Ints | None) -> _Ports:
        """Of the endpoints, and then of the switches of other networks."""
        graph = self.trees
        devices = graph.devices
        is_managed = (devices.tier > 0) & (devices.network != MANAGEMENT)
        switches = np.flatnonzero(is_managed & bool(self.context.site.manages_switches))
        order = devices.rack[switches], *(() if turn is None else (turn[switches],))
        switches = switches[np.lexsort(order)]
        ports = graph.by_device(management_port, 0)[switches]
        parts = []
        for kind in self.context.endpoints:
            device, cage = np.indices((kind.devices, kind.management_ports)).reshape(2, -1)
            cage += 0 if kind.network == "management" else kind.ports
            parts.append(_Ports(self.endpoint_devices[kind.name][device], cage + 1, cage))
        parts.append(_Ports(switches, ports, graph.by_device(management_cage, 0)[switches]))
        return _Ports._make(map(np.concatenate, zip(*parts, strict=True)))

    def manage(self, side: Side, hall: int, managed: _Ports) -> None:
        """The ports go to what a lone management leaf has free, and then to the hall's ring."""
        design, site, room = self.design, self.context.site, self.context.halls[hall]
        racks, is_core = int(design.hall_totals[hall, RACKS]), hall == design.core
        stocks = side_stocks(room, 0.0, racks, design.trunk_m(hall))
        count = ring_leaves(site, len(managed.device), is_core)
        before = int(self.context.side_load.switches[design.hall_nodes[hall], 2])
        end_racks = ceil_div(before + count, room.side_switches_per_rack)
        stand = racks - end_racks + (before + np.arange(count)) // room.side_switches_per_rack
        leaves = self._add_devices(MANAGEMENT, 1, site.oob_port_link, hall, stand, UNKNOWN)
        tops, link = self._tops(side), self.rows[site.oob_port_link]
        place = np.arange(len(managed.device)) - (site.oob_free_ports if is_core else 0)
        leaf, port = np.divmod(place, site.oob_leaf_ports)
        is_free = place < 0
        host_cages = ceil_div(down_ports(side.shape, self.rows, 0), link.upper_ports)
        port[is_free] = host_cages * link.upper_ports + np.flatnonzero(is_free)
        switch = np.append(leaves, tops[0])[np.where(is_free, -1, leaf)]
        upper = _Ports(switch, port + 1, port // link.upper_ports)
        self._add_links(side, site.oob_port_link, ANY_MEDIUM, stocks[ACROSS_HALL], managed, upper)
        if count:
            self._ring(side, hall, leaves, ring_stock(room, end_racks), stocks[TO_CORE])

    def _ring(self, side: Side, hall: int, leaves: Ints, hop_stock: int, top_stock: int) -> None:
        site, tops = self.context.site, self._tops(side)
        link = self.rows[site.oob_port_link]
        first = link.cages - (0 if link.uplink_cages else RING_ENDS)
        back, onward = np.full(len(leaves) - 1, first), np.full(len(leaves) - 1, first + 1)
        lower, upper = self._switch_ports(leaves[:-1], onward), self._switch_ports(leaves[1:], back)
        variant = lone_variant(self.rows[site.oob_hop_link])
        self._add_links(side, site.oob_hop_link, variant, hop_stock, lower, upper)
        ends = np.arange(RING_ENDS)
        rank, top = np.divmod(RING_ENDS * hall + ends, len(tops))
        lower = self._switch_ports(leaves[[0, -1]], first + ends)
        upper = self._switch_ports(tops[top], self._last_cage(side) - rank)
        variant = lone_variant(self.rows[site.oob_top_link]) if hall == self.design.core else TRUNK
        self._add_links(side, site.oob_top_link, variant, top_stock, lower, upper)

    def _top_stock(self, side: Side) -> int:
        """From the endpoints to a network's top tier."""
        design, room = self.design, self.context.halls[self.design.core]
        if side.has_spines:
            return core_stock(room)
        racks = int(design.hall_totals[design.core, RACKS])
        return side_stocks(room, 0.0, racks, design.trunk_m(design.core))[ACROSS_HALL]

    def _tops(self, side: Side) -> Ints:
        devices = self.trees.devices
        is_own = devices.network == NETWORKS.index(side.name)
        return np.flatnonzero(is_own & (devices.tier == side.shape.tier_count))

    def _has_uplink_cages(self, side: Side) -> bool:
        """Whether links from other switches arrive in cages that only serve as uplinks."""
        return bool(not side.has_spines and self.rows[side.shape.link[0]].uplink_cages)

    def _last_cage(self, side: Side) -> int:
        link = self.rows[side.shape.link[side.shape.tier_count - 1]]
        return int(link.cages + (link.uplink_cages if self._has_uplink_cages(side) else 0)) - 1

    def _switch_ports(self, switches: Ints, cages: Ints, legs: Ints | int = 0) -> _Ports:
        """Numbered as if every cage were split most finely, so that none meets the tree's."""
        models = np.concatenate([devices.model for devices in self.devices])[switches]
        finest = np.array([model.most_ports_per_cage for model in self.trees.switch_models])
        return _Ports(switches, cages * finest[models] + legs + 1, cages)

    def _add_devices(
        self, network: int, tier: int, link_type: int, hall: int, racks: Ints, group: int
    ) -> Ints:
        model = UNKNOWN
        if tier > 0:
            names = [switch.name for switch in self.trees.switch_models]
            model = names.index(self.context.link_types[link_type].upper.name)
        columns = Devices._fields, (network, tier, model, link_type, hall, racks, group)
        self.devices.append(
            Devices(**{f: np.full(len(racks), v, np.int32) for f, v in zip(*columns, strict=True)})
        )
        self.device_count += len(racks)
        return np.arange(self.device_count - len(racks), self.device_count)

    def _add_links(
        self, side: Side, link: int, variant: int, stock: int, lower: _Ports, upper: _Ports
    ) -> None:
        values = NETWORKS.index(side.name), self.rows[link].gbps, link, variant, stock
        columns = zip((*values, *lower, *upper), self.trees.links, strict=True)
        size = len(lower.device)
        self.links.append(Links._make(np.full(size, value, like.dtype) for value, like in columns))
