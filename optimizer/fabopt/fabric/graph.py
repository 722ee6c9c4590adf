"""A fabric as devices, ports and links, in columns of numbers. It need not come from a design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabopt.catalog.parts import Gpu, Nic, Node, Switch
from fabopt.errors import InputError
from fabopt.fabric.costing.link_types import LeafPurpose, LinkType
from fabopt.fabric.endpoints import Endpoints
from fabopt.fabric.floor.rack_grid import rack_rows_and_columns
from fabopt.fabric.groups import places
from fabopt.fabric.hierarchy import Hierarchy
from fabopt.fabric.names import NETWORKS as NETWORKS
from fabopt.fabric.names import (
    HostPattern,
    campus_prefix,
    endpoint_name,
    numbered_switches,
    ring_leaf_names,
)
from fabopt.fabric.records import STOCK_M, HallRoom
from fabopt.instance.instance import Procurement
from fabopt.instance.site import Hall
from fabopt.structs import Flags, Floats, Ints, Table, new_table

UNKNOWN = -1
"""In place of a model, link type, hall, rack, cage, variant or length that is not known."""
ENDPOINT = -1
"""The tier of a storage appliance, head node, manager or border router."""
MANAGEMENT = NETWORKS.index("management")


def management_cage(switch: Switch) -> int:
    """A switch's own management port counts as the cage after its last."""
    return switch.cages + switch.uplink_cages


def management_port(switch: Switch) -> int:
    return management_cage(switch) * switch.most_ports_per_cage + 1


def manager_port(leaf: Switch, cage: int) -> int:
    """The first of a cage's ports for fabric managers. They are numbered after all others."""
    return management_port(leaf) + 1 + cage * leaf.most_ports_per_cage


class Devices(NamedTuple):
    """Hosts come first, node by node; then each network's switches, tier by tier; then the
    leaves of the management rings, and the endpoints."""

    network: Ints
    """An index into NETWORKS. Hosts count as compute."""
    tier: Ints
    """0 for a host, 1 for a leaf; or ENDPOINT."""
    model: Ints
    """An index into the graph's `switch_models`; UNKNOWN for a host."""
    link_type: Ints
    """The type of a switch's links down, which sets the mode of its cages; UNKNOWN for a host."""
    hall: Ints
    rack: Ints
    group: Ints
    """A host's node, or the number of a switch's block, pod or island within its tier. For an
    endpoint, an index into the graph's `endpoints`; UNKNOWN for a leaf of a management ring."""

    @property
    def is_ring_leaf(self) -> Flags:
        is_leaf: Flags = (self.network == MANAGEMENT) & (self.tier == 1) & (self.group == UNKNOWN)
        return is_leaf

    def select(self, rows: Flags) -> "Devices":
        return Devices._make(column[rows] for column in self)


class Links(NamedTuple):
    """The compute network's tree comes first. End `a` is the lower tier."""

    network: Ints
    gbps: Ints
    link_type: Ints
    """An index into the graph's `link_types`. With `variant` and `stock` it gives the medium."""
    variant: Ints
    """OPTICS, ANY_MEDIUM or TRUNK."""
    stock: Ints
    """The length, as an index into STOCK_M."""
    a: Ints
    a_port: Ints
    """Ports count from 1 on each device."""
    a_cage: Ints
    """Cages count from 0."""
    b: Ints
    b_port: Ints
    b_cage: Ints

    def select(self, rows: Flags | slice) -> "Links":
        """The first so many links, as the trees are, come as views and not as copies."""
        if not isinstance(rows, slice) and rows[: (count := np.count_nonzero(rows))].all():
            rows = slice(count)
        return Links._make(column[rows] for column in self)


def cage_legs(cage: Ints, port: Ints) -> Ints:
    """By link end, its place from 0 among the ports of its cage. Each cage has its own number."""
    lowest = np.full(cage.max(initial=0) + 1, port.max(initial=0), port.dtype)
    np.minimum.at(lowest, cage, port)
    legs: Ints = port - lowest[cage]
    return legs


@dataclass(frozen=True)
class Servers:
    """The model of every node, as fitted."""

    node: Node
    nic: Nic
    gpu: Gpu
    node_w: float
    node_usd: float


@dataclass(frozen=True, eq=False)
class Campus:
    """The halls that the devices stand in. By default none is known."""

    halls: tuple[Hall, ...] = ()
    rooms: Table[HallRoom] = field(default_factory=lambda: new_table(HallRoom, 0))
    """By hall, its rows and racks, with what the hall leaves out filled in."""
    core: int = UNKNOWN
    """The hall of the top tier."""

    @cached_property
    def hall_names(self) -> list[str]:
        return [hall.name for hall in self.halls]

    @property
    def prefix(self) -> str:
        return campus_prefix(self.halls)

    def rack_names(self, halls: Ints, racks: Ints) -> list[str]:
        """Such as `east-r03-07`: hall, row and place in the row. An unknown rack has no name."""
        if (racks == UNKNOWN).any():
            known = racks != UNKNOWN
            names = iter(self.rack_names(halls[known], racks[known]))
            return [next(names) if is_known else "" for is_known in known.tolist()]
        rows, columns = rack_rows_and_columns(self.rooms, halls, racks)
        cells = zip(halls.tolist(), rows.tolist(), columns.tolist(), strict=True)
        return [
            f"{self.hall_names[hall]}-r{row + 1:02}-{column + 1:02}" for hall, row, column in cells
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class FabricGraph:
    """Every device and link of a cluster. What has a default may be unknown."""

    devices: Devices
    links: Links
    hierarchy: Hierarchy
    hosts: HostPattern | Sequence[str]
    """Their names, or the pattern that gives them."""
    switches: Sequence[str] | None = None
    """Their names. None numbers each tier's switches in order."""
    switch_models: Sequence[Switch] = ()
    link_types: Sequence[LinkType] = ()
    known_servers: Servers | None = None
    endpoints: Sequence[Endpoints] = ()
    campus: Campus = field(default_factory=Campus)
    terms: Procurement = field(default_factory=Procurement)
    spines_amid_leaves: bool = False
    """Whether spines are mounted between the two halves of the leaves that share their rack."""
    is_phase: bool = False
    """Whether it holds back racks and ports for the later phases of a plan."""

    @property
    def servers(self) -> Servers:
        if self.known_servers is None:
            raise InputError("the model of the fabric's servers is not known")
        return self.known_servers

    @property
    def host_ports(self) -> int:
        """The links that a host should have to the compute network."""
        node = self.servers.node
        return node.host_nics * self.hierarchy.nic_ports

    @property
    def lengths_m(self) -> Floats:
        """By link; NaN where it is unknown."""
        lengths: Floats = np.append(STOCK_M, np.nan)[self.links.stock]
        return lengths

    def by_device(self, of_switch: Callable[[Switch], float], otherwise: float) -> NDArray[Any]:
        """A figure of each switch's model. Hosts and unknown models get `otherwise`."""
        values = np.array([*map(of_switch, self.switch_models), otherwise])
        by_device: NDArray[Any] = values[self.devices.model]
        return by_device

    def host_names(self) -> list[str]:
        return self.hosts.names() if isinstance(self.hosts, HostPattern) else list(self.hosts)

    def switch_names(self) -> list[str]:
        if self.switches is not None:
            return list(self.switches)
        devices, in_ring = self.devices, self.devices.is_ring_leaf
        in_tree = (devices.tier > 0) & ~in_ring
        names = numbered_switches(devices.network[in_tree], devices.tier[in_tree])
        prefix = self.campus.prefix
        return [prefix + name for name in names + ring_leaf_names(int(in_ring.sum()))]

    def endpoint_names(self) -> list[str]:
        """Such as `storage0001`."""
        kinds = self.devices.group[self.devices.tier == ENDPOINT]
        numbered = zip(kinds.tolist(), (places(kinds) + 1).tolist(), strict=True)
        names = (endpoint_name(self.endpoints[kind].name, number) for kind, number in numbered)
        return [self.campus.prefix + name for name in names]

    @cached_property
    def device_names(self) -> list[str]:
        hosts, switches = self.host_names(), self.switch_names()
        if isinstance(self.hosts, HostPattern) and (taken := set(switches).intersection(hosts)):
            raise InputError(
                f"host_names: {min(taken)} is the name of a switch; change the pattern"
            )
        endpoints = self.endpoint_names()
        if endpoints and (taken := set(endpoints).intersection([*hosts, *switches])):
            raise InputError(f"networks.endpoints: {min(taken)} names two devices; rename one")
        return hosts + switches + endpoints

    def device_models(self) -> list[str]:
        """By device: the catalog name of its switch, or of its node; empty if it is unknown."""
        hosts = self.hierarchy.hosts
        node = self.known_servers.node.name if self.known_servers else ""
        names = [*(switch.name for switch in self.switch_models), ""]
        switches = self.devices.model[self.devices.tier > 0].tolist()
        kinds = self.devices.group[self.devices.tier == ENDPOINT].tolist()
        endpoints = [self.endpoints[kind].model or self.endpoints[kind].name for kind in kinds]
        return [node] * hosts + [names[model] for model in switches] + endpoints

    def device_units(self, host_units: float) -> NDArray[Any]:
        """By device, its height."""
        units = self.by_device(lambda switch: switch.rack_units, host_units)
        return self.with_endpoints(units, lambda kind: kind.rack_units)

    def with_endpoints(
        self, by_device: NDArray[Any], of_endpoint: Callable[[Endpoints], float]
    ) -> NDArray[Any]:
        """Fills in a figure of each endpoint."""
        is_endpoint = self.devices.tier == ENDPOINT
        values = np.array([*map(of_endpoint, self.endpoints), 0])
        by_device[is_endpoint] = values[self.devices.group[is_endpoint]]
        return by_device

    @property
    def is_management_link(self) -> Flags:
        """By link: whether it starts at a switch's own management port."""
        devices, links = self.devices, self.links
        is_foreign = (devices.tier > 0) & (devices.network != MANAGEMENT)
        manages: Flags = is_foreign[links.a] & (links.network == MANAGEMENT)
        return manages

    def links_where(self, holds: Callable[[LinkType], bool]) -> Flags:
        """By link: whether its type is known, and this holds for it."""
        flags: Flags = np.array([*map(holds, self.link_types), False])[self.links.link_type]
        return flags

    def leaf_links_for(self, purpose: LeafPurpose) -> Flags:
        """By link."""
        return self.links_where(lambda kind: kind.use is not None and kind.use.purpose == purpose)

    @property
    def shares_module(self) -> Flags:
        """By link: whether it takes a free socket of a transceiver that serves a host."""
        return self.links_where(lambda kind: kind.cabling.ends.shares_module)

    @property
    def is_fabric_link(self) -> Flags:
        """By link: whether it joins a host or a switch to a switch of the compute network."""
        is_own: Flags = (self.links.network == 0) & ~self.leaf_links_for("manager")
        return is_own

    @property
    def training_links(self) -> Links:
        """Those of the compute network that training traffic is counted on."""
        return self.links.select(self.is_fabric_link & ~self.leaf_links_for("peer"))

    def legs(self) -> tuple[Ints, Ints]:
        """By link, the place from 0 of its lower and its upper end among its cage's ports."""
        links, shares = self.links, self.shares_module
        keys = np.r_[links.a, links.b].astype(np.int64) << 32 | np.r_[links.a_cage, links.b_cage]
        cages = np.unique(keys, return_inverse=True)[1]
        lower, upper = cage_legs(cages, np.r_[links.a_port, links.b_port]).reshape(2, -1)
        for link in np.flatnonzero(shares).tolist():
            leaf = self.switch_models[self.devices.model[links.b[link]]]
            upper[link] = links.b_port[link] - manager_port(leaf, int(links.b_cage[link]))
        return lower, upper

    @property
    def is_tree_link(self) -> Flags:
        """By link: false for those of endpoints, peers, rings and management ports."""
        devices, links = self.devices, self.links
        is_outside = (devices.tier == ENDPOINT) | devices.is_ring_leaf
        is_peer = (links.network > 0) & (devices.tier[links.a] == devices.tier[links.b])
        is_peer |= self.leaf_links_for("peer")
        is_other: Flags = is_outside[links.a] | is_outside[links.b] | is_peer
        return ~(is_other | self.is_management_link)

    def trees(self) -> "FabricGraph":
        """The hosts and each network's tiers, alone."""
        devices = self.devices
        kept = devices.select((devices.tier != ENDPOINT) & ~devices.is_ring_leaf)
        names = self.switches and self.switches[: int(np.count_nonzero(kept.tier))]
        links = self.links.select(self.is_tree_link)
        return replace(self, devices=kept, links=links, switches=names, endpoints=())

    def free_leaf_ports(self) -> int:
        """Of the compute fabric, in the mode of the hosts' links, before managers take any."""
        links, devices = self.training_links, self.devices
        cages = self.by_device(lambda switch: switch.cages, 0)
        is_leaf = (devices.network == 0) & (devices.tier == 1)
        rising = links.select(is_leaf[links.a] & (links.a_cage < cages[links.a]))
        peers = self.links.select(self.leaf_links_for("peer"))
        owners = np.r_[rising.a, peers.a, peers.b].astype(np.int64)
        taken = len(np.unique(owners << 32 | np.r_[rising.a_cage, peers.a_cage, peers.b_cage]))
        per_cage = self.link_types[devices.link_type[is_leaf][0]].mode.ports_per_cage
        ports = (cages[is_leaf].sum() - taken) * per_cage
        return int(ports - np.count_nonzero(is_leaf[links.b]))

    def rack_names(self) -> list[str]:
        """By device."""
        return self.campus.rack_names(self.devices.hall, self.devices.rack)
