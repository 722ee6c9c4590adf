"""The bill of materials and each device's power, counted from a graph."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fabopt.catalog.parts import COPPER_KINDS
from fabopt.errors import InputError
from fabopt.fabric.costing import prices
from fabopt.fabric.costing.cold_spares import spare_lines
from fabopt.fabric.costing.hookups import Hookup, Piece
from fabopt.fabric.costing.items import BillLine as BillLine
from fabopt.fabric.costing.items import (
    Category,
    Kind,
    cable_item,
    module_item,
    part_number,
    piece_item,
    switch_item,
)
from fabopt.fabric.costing.items import Item as Item
from fabopt.fabric.costing.link_types import LinkType
from fabopt.fabric.graph import ENDPOINT, NETWORKS, UNKNOWN, FabricGraph
from fabopt.fabric.records import STOCK_M, TRUNK
from fabopt.structs import Floats, Ints

_SPARED: tuple[Category, ...] = ("switches", "optics", "cables")


class CableClass(NamedTuple):
    """The links of one network that have the same type, medium and length."""

    network: str
    link_type: LinkType
    hookup: Hookup
    length_m: float
    is_trunk: bool
    links: int
    lower_cages: int
    upper_cages: int

    @property
    def carries_training(self) -> bool:
        return self.network == "compute" and self.link_type.use is None

    @property
    def pieces(self) -> list[Piece]:
        return self.hookup.pieces(self.link_type.cabling.ends, self.length_m)

    def count_of(self, piece: Piece) -> int:
        return int(np.dot(piece.needed, (self.links, self.lower_cages, self.upper_cages)))

    @property
    def parts_bought(self) -> tuple[int, int]:
        """How many of the lower and the upper of `end_items`."""
        lower, upper = self.hookup.cage_parts(self.link_type.cabling.ends)
        return self.lower_cages if lower else 0, self.upper_cages if upper else 0

    @property
    def end_items(self) -> tuple[Item, Item]:
        """What the lower and the upper cage hold."""
        ends, terms = self.link_type.cabling.ends, self.link_type.market.terms
        if not self.hookup.fiber:
            cable = cable_item(self.network, self.hookup, self.length_m, ends, terms)
            return cable, cable
        lower, upper = (module_item(self.network, seat, ends, terms) for seat in self.hookup.seats)
        return lower, upper


class _Cages(NamedTuple):
    """By cage in use, its device and its class of cable."""

    owners: Ints
    classes: Ints


@dataclass(frozen=True, eq=False)
class Bill:
    """What a graph needs and draws. Its servers, switch models and media must be known."""

    graph: FabricGraph

    def __post_init__(self) -> None:
        links, devices = self.graph.links, self.graph.devices
        columns = links.link_type, links.variant, links.stock, devices.model[devices.tier > 0]
        if any(column.min(initial=0) == UNKNOWN for column in columns):
            raise InputError("a bill needs the model of every switch, and the medium of every link")

    @cached_property
    def class_of_link(self) -> Ints:
        """By link, an index into `classes`."""
        present = np.bincount(self._keys) > 0
        index: Ints = (np.cumsum(present) - 1)[self._keys]
        return index

    @cached_property
    def classes(self) -> list[CableClass]:
        links, types = self.graph.links, self.graph.link_types
        counts = np.bincount(self.class_of_link)
        example = np.zeros(len(counts), np.int64)
        example[self.class_of_link] = np.arange(len(links.a))
        lower, upper = (np.bincount(end.classes, minlength=len(counts)) for end in self._cages)
        shares = self.graph.shares_module
        # Such links have a socket on each of their leaves.
        upper[self.class_of_link[shares]] = len(np.unique(links.b[shares]))
        classes = []
        for index, link in enumerate(example.tolist()):
            kind = types[links.link_type[link]]
            variant = links.variant[link]
            stock = links.stock[link]
            hookup, network = kind.cabling.hookups[variant][stock], NETWORKS[links.network[link]]
            if hookup is None:
                raise ValueError(f"no medium carries {kind.mode.gbps}G over {STOCK_M[stock]:g} m")
            classes.append(
                CableClass(
                    network=network,
                    link_type=kind,
                    hookup=hookup,
                    length_m=hookup.run_m(float(STOCK_M[stock])),
                    is_trunk=bool(variant == TRUNK),
                    links=int(counts[index]),
                    lower_cages=int(lower[index]),
                    upper_cages=int(upper[index]),
                )
            )
        return classes

    @property
    def copper_share(self) -> float:
        """Of the compute network's links."""
        kinds = [kind for kind in self.classes if kind.carries_training]
        copper = sum(kind.links for kind in kinds if kind.hookup.kind in COPPER_KINDS)
        return copper / sum(kind.links for kind in kinds) if kinds else 1

    @cached_property
    def device_power_w(self) -> Floats:
        """A host at its rated maximum, or a switch at its typical draw with its optics."""
        servers = self.graph.servers
        host_w = servers.node_w / servers.node.hosts
        power: Floats = self.graph.by_device(lambda switch: switch.power_w, host_w)
        self.graph.with_endpoints(power, lambda kind: kind.power_w)
        watts = [kind.hookup.cage_w(kind.link_type.cabling.ends) for kind in self.classes]
        for (owners, classes), end_w in zip(self._cages, np.reshape(watts, (-1, 2)).T, strict=True):
            power += np.bincount(owners, end_w[classes], len(power))
        return power

    @cached_property
    def trunk_fibers(self) -> Floats:
        """By device: the trunk connectors of the links that rise from it."""
        needs = np.zeros((2, len(self.classes)))
        for index, kind in enumerate(self.classes):
            for trunk in (piece.needed for piece in kind.pieces if piece.kind == "trunk"):
                needs[:, index] = trunk.per_link, trunk.per_lower
        count, (owners, classes) = len(self.graph.devices.tier), self._cages[0]
        by_link = np.bincount(self.graph.links.a, needs[0, self.class_of_link], count)
        return (by_link + np.bincount(owners, needs[1, classes], count)).astype(np.float64)

    @cached_property
    def lines(self) -> list[BillLine]:
        """Servers first, then network by network."""
        quantities: Counter[Item] = Counter()
        for item, quantity in (*self._devices(), *self._cabling()):
            quantities[item] += quantity
        lines = [BillLine(item, count) for item, count in quantities.items() if count]
        for network in NETWORKS:
            spared = [n for n in lines if n.item.network == network and n.item.category in _SPARED]
            lines += spare_lines(spared, self.graph.terms.cold_spare_share)
        kept = (line for line in lines if line.quantity and (line.item.entry or line.item.unit_usd))
        return sorted(kept, key=lambda line: ("none", *NETWORKS).index(line.item.network))

    @cached_property
    def _keys(self) -> Ints:
        links, types = self.graph.links, len(self.graph.link_types)
        kind = (links.network.astype(np.int32) * types + links.link_type) * (
            TRUNK + 1
        ) + links.variant
        keys: Ints = kind * len(STOCK_M) + links.stock
        return keys

    @cached_property
    def _cages(self) -> list[_Cages]:
        """Those of the lower ends, and then of the upper."""
        links = self.graph.links
        ends = (links.a, links.a_cage), (links.b, links.b_cage)
        counts = np.zeros(len(self.graph.devices.tier), links.a_cage.dtype)
        for device, cage in ends:
            np.maximum.at(counts, device, cage + 1)
        first = np.cumsum(counts) - counts
        owners = np.repeat(np.arange(len(counts)), counts)
        lower, upper = np.full((2, len(owners)), -1, np.int32)
        owns = ~self.graph.shares_module
        lower[first[links.a] + links.a_cage] = self.class_of_link
        upper[(first[links.b] + links.b_cage)[owns]] = self.class_of_link[owns]
        if self.graph.hierarchy.topology.is_meshed:
            # Both ends of a global link are uplinks, and one cage may hold ends of either side.
            tiers = self.graph.devices.tier
            is_global = (links.network == 0) & (tiers[links.a] == tiers[links.b])
            lower[(first[links.b] + links.b_cage)[is_global]] = self.class_of_link[is_global]
        upper[lower >= 0] = -1
        return [_Cages(owners[classes >= 0], classes[classes >= 0]) for classes in (lower, upper)]

    def _devices(self) -> Iterator[tuple[Item, int]]:
        graph, servers = self.graph, self.graph.servers
        devices, hierarchy, terms, node = graph.devices, graph.hierarchy, graph.terms, servers.node
        fitted = "" if servers.nic.name == node.nic else f" with {servers.nic.name}"
        words = f"Server with {node.gpus} x {node.gpu} and {node.nics} x {servers.nic.name}"
        server = Item("none", node.name + fitted, "servers", servers.node_usd, node, "server")
        yield server._replace(description=words, part_number=part_number(node)), hierarchy.nodes
        switches = devices.select(devices.tier > 0)
        columns = switches.network.tolist(), switches.tier.tolist(), switches.model.tolist()
        for (network, tier, model), count in Counter(zip(*columns, strict=True)).items():
            name, switch = NETWORKS[network], graph.switch_models[model]
            yield (box := switch_item(name, switch, terms)), count
            usd = prices.support_usd(switch, terms)
            yield extra_item(name, f"{switch.name} support", "support", usd).as_share_of(box), count
            yield extra_item(name, "switch license", "license", terms.license_usd_per_switch), count
            if name == "compute" and hierarchy.is_routed and tier == hierarchy.tier_count:
                usd = prices.router_usd(switch, terms)
                router = extra_item(name, f"{switch.name} subnet router", "license", usd)
                yield router._replace(entry=switch, price_fields=("router_usd",)), count
        kinds = devices.group[devices.tier == ENDPOINT].tolist()
        for index, count in Counter(kinds).items():
            kind = graph.endpoints[index]
            words = f"{kind.rack_units}U device with {kind.ports} x {kind.gbps}G"
            item = Item(kind.network, f"{kind.name} device", "other", kind.price_usd)
            yield item._replace(description=words), count
        if hierarchy.tier_count:
            nics = hierarchy.nodes * node.nics
            yield extra_item("compute", "NIC license", "license", terms.license_usd_per_nic), nics

    def _cabling(self) -> Iterator[tuple[Item, int]]:
        terms = self.graph.terms
        for kind in self.classes:
            network = kind.network
            yield from zip(kind.end_items, kind.parts_bought, strict=True)
            for piece in kind.pieces:
                yield piece_item(network, piece, terms), kind.count_of(piece)
            yield (
                extra_item(network, "cabling labor", "labor", terms.labor_usd_per_link),
                kind.links,
            )


def extra_item(network: str, name: str, kind: Kind, usd: float) -> Item:
    each = "for one link" if kind == "labor" else "for one device"
    return Item(network, name, "other", usd, kind=kind, description=f"{name}, {each}")
