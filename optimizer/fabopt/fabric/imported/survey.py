"""From the cables of a file to a `FabricGraph`, with all that the links tell of its structure."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.graph import UNKNOWN, Devices, FabricGraph, Links
from fabopt.fabric.groups import Units, places
from fabopt.fabric.hierarchy import Hierarchy
from fabopt.fabric.imported import rails
from fabopt.fabric.imported.peers import (
    components,
    link_counts,
    majority,
    switch_groups,
    usual,
)
from fabopt.fabric.imported.service_hosts import find_compute_hosts
from fabopt.fabric.imported.tiers import find_hosts, find_tiers
from fabopt.fabric.topology.kinds import topology_named
from fabopt.files import StrPath
from fabopt.garbage import not_collecting
from fabopt.host_lists import fold_hosts, name_order
from fabopt.readers.cabling.cables import Cable, Cabling
from fabopt.readers.cabling.formats import read_cabling
from fabopt.structs import Flags, Ints
from fabopt.wording import counted, shortened

_SIDE_SWITCH = re.compile(
    r"^(?:fe|st)-|-(?:fe|st)-(?:leaf|spine|agg|core)\d{4}$"
    r"|oob|mgmt|management|frontend|storage|console|pdu",
    re.I,
)
_SIDE_PORT = re.compile(r"bmc|ipmi|idrac|ilo\b|mgmt|management|console|psu|power", re.I)
_PORT_NUMBER = re.compile(r"[0-9]{1,6}")


@dataclass(frozen=True, eq=False)
class ImportedFabric:
    """A graph, with the file's own words for its ports, and the rails that its links show.

    Hosts that do not compute, and adapters with no host name, are the graph's inactive nodes.
    """

    graph: FabricGraph
    format: str
    cables: list[Cable]
    """By link, with end `a` as in the graph."""
    groups: list[Ints]
    """For blocks, pods and so on up: by device, its group, or UNKNOWN."""
    port_links: Ints
    """By host and port from 0: the link in it, or UNKNOWN."""
    homes: Ints
    """By block and port: the leaf that the port should lead to; UNKNOWN if that is absent."""
    adapters: dict[str, int]
    """The port of each adapter's name."""
    unnamed: frozenset[str]
    aggregation_nodes: int
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return self.graph.device_names

    @cached_property
    def compute_hosts(self) -> Ints:
        return np.flatnonzero(self.graph.hierarchy.is_active)

    @cached_property
    def port_leaves(self) -> Ints:
        """By host and port: the switch that it does lead to, or UNKNOWN."""
        leaves: Ints = np.append(self.graph.links.b, UNKNOWN)[self.port_links]
        return leaves

    @property
    def rails(self) -> int:
        hierarchy = self.graph.hierarchy
        return max(hierarchy.slices[0] // hierarchy.nic_ports, 1)

    @property
    def planes(self) -> int:
        return self.graph.hierarchy.slices[-1]


def read_fabric(path: StrPath) -> ImportedFabric:
    """Reads the output of `ibnetdiscover`, a table of links or a PTM graph."""
    return survey(read_cabling(path))


@not_collecting()
def survey(cabling: Cabling) -> ImportedFabric:
    return _Survey(cabling).fabric()


class _Survey:
    """Devices are numbered in name order until the graph is made."""

    def __init__(self, cabling: Cabling) -> None:
        self._cabling, self._notes = cabling, list(cabling.notes)
        self._index(cabling.cables)
        is_host = find_hosts(self._names, cabling.is_host, self._links)
        hosts = {self._names[host] for host in np.flatnonzero(is_host)}
        self._leave_out(is_host[self._a] & is_host[self._b], "between two hosts")
        self._leave_out(self._side_links(hosts), "of side networks, told by their names")
        self._tier = self._tiers(hosts)
        if self._leave_out(self._tier[self._a] == UNKNOWN, "of switches that lead to no host"):
            self._tier = self._tiers(hosts)
        self._orient()
        self._to_host: Flags = self._tier[self._a] == 0
        self._computes, self._ports = self._compute_hosts()

    def _index(self, cables: list[Cable]) -> None:
        if not cables:
            raise InputError(
                f"{self._cabling.path}: no link joins a host to a switch. If the file has such "
                "links, say which end is the host: in the columns a_role and b_role of a table, "
                'or as function="host" in a graph'
            )
        self._cables = cables
        names = {cable.a for cable in cables} | {cable.b for cable in cables}
        self._names = sorted(names, key=lambda name: (name_order(name), name))
        self._count = len(self._names)
        number = {name: index for index, name in enumerate(self._names)}
        self._a: Ints = np.array([number[cable.a] for cable in cables])
        self._b: Ints = np.array([number[cable.b] for cable in cables])
        one_way = link_counts(self._a, self._b, (self._count, self._count))
        self._links = one_way + one_way.T

    def _leave_out(self, unwanted: Flags, why: str) -> bool:
        if count := int(unwanted.sum()):
            self._notes.append(f"Left out: {counted(count, 'link')} {why}.")
            self._index([self._cables[link] for link in np.flatnonzero(~unwanted)])
        return count > 0

    def _side_links(self, hosts: set[str]) -> Flags:
        """An InfiniBand subnet is one network, whatever its switches are called."""
        if self._cabling.format == "ibnetdiscover":
            return np.zeros(len(self._cables), bool)
        side = {name for name in self._names if name not in hosts and _SIDE_SWITCH.search(name)}
        ports = {cable.a_port for cable in self._cables} | {cable.b_port for cable in self._cables}
        ports = set(filter(_SIDE_PORT.search, ports))
        is_side: Flags = np.array(
            [
                c.a in side or c.b in side or c.a_port in ports or c.b_port in ports
                for c in self._cables
            ]
        )
        return np.zeros_like(is_side) if is_side.all() else is_side

    def _tiers(self, hosts: set[str]) -> Ints:
        return find_tiers(
            self._names, np.array([name in hosts for name in self._names]), self._links
        )

    def _orient(self) -> None:
        a, b, tier = self._a, self._b, self._tier
        turned = (tier[a] > tier[b]) | ((tier[a] == tier[b]) & (a > b))
        self._a, self._b = np.where(turned, b, a), np.where(turned, a, b)
        self._cables = [
            Cable(c.b, c.b_port, c.a, c.a_port, c.gbps, c.line) if is_turned else c
            for c, is_turned in zip(self._cables, turned.tolist(), strict=True)
        ]

    def _compute_hosts(self) -> tuple[Flags, int]:
        """Which hosts compute, and how many ports each of them has."""
        on_leaf = self._to_host & (self._tier[self._b] == 1)
        to_leaves = link_counts(self._a[on_leaf], self._b[on_leaf], (self._count, self._count))
        is_named = ~np.isin(self._names, list(self._cabling.unnamed))
        computes, ports = find_compute_hosts(self._names, is_named, to_leaves)
        # Of hosts with many ports none may be whole, but most have each adapter.
        uses = Counter(self._cables[link].a_port for link in np.flatnonzero(computes[self._a]))
        hosts = int(computes.sum())
        ports = max(ports, sum(3 * n > 2 * hosts for adapter, n in uses.items() if adapter))
        others = {self._names[host] for host in np.flatnonzero((self._tier == 0) & ~computes)}
        if unnamed := len(others & self._cabling.unnamed):
            self._notes.append(
                f"No host name on {counted(unnamed, 'adapter')}: their hosts are left out."
            )
        if others := others - self._cabling.unnamed:
            listed = shortened(fold_hosts(others), 200)
            self._notes.append(f"Taken as service hosts, for their names and links: {listed}.")
        return computes, ports

    def _groups(self) -> list[Ints]:
        """For each tier: by device up to that tier, the label of its group."""
        a, b, tier, count = self._a, self._b, self._tier, self._count
        below = np.where(tier == 0, np.arange(count), UNKNOWN)
        hosts = np.append(np.flatnonzero(self._computes), np.flatnonzero(tier == 0))
        levels = []
        for level in range(1, tier.max() + 1):
            rising = (tier[a] == level - 1) & (tier[b] == level) & (below[a] != UNKNOWN)
            counts = rising & self._computes[a] if level == 1 else rising
            group = switch_groups(below[a[counts]], b[counts], count)
            if level == 1:
                # A leaf with none but service hosts is a block of its own.
                alone = b[rising][group[b[rising]] == UNKNOWN]
                group[alone] = count + alone
            parent = majority(below[a[rising]], group[b[rising]], int(below.max()) + 1)
            orphans = np.flatnonzero(parent == UNKNOWN)
            # What has lost every link upward most likely belongs with its neighbor by name.
            placed = np.flatnonzero(parent != UNKNOWN)
            before = np.searchsorted(placed, orphans).clip(1) - 1
            parent[orphans] = parent[placed[before]] if len(placed) else 0
            group[below != UNKNOWN] = parent[below[below != UNKNOWN]]
            below = _renumbered(group, hosts)
            levels.append(below)
        return levels

    def fabric(self) -> ImportedFabric:
        tier, levels = self._tier, self._groups()
        # Hosts come group by group, and then switches tier by tier.
        keys = [np.where(tier == 0, level, 0) for level in levels]
        order = np.lexsort((*keys, tier))
        number = np.argsort(order)
        self._names = [self._names[device] for device in order]
        self._a, self._b = number[self._a], number[self._b]
        self._tier, self._computes = tier[order], self._computes[order]
        levels = [_renumbered(level[order], np.flatnonzero(self._tier == 0)) for level in levels]
        parts = [self._parts(top) for top in range(1, len(levels) + 1)]
        adapters, homes, port_links = self._rails(levels[0], parts[-1])
        hierarchy = self._hierarchy(levels, parts, homes)
        return ImportedFabric(
            self._graph(hierarchy, levels, port_links),
            self._cabling.format,
            self._cables,
            levels,
            port_links,
            homes,
            adapters,
            frozenset(self._cabling.unnamed),
            self._cabling.aggregation_nodes,
            tuple(self._notes),
        )

    def _parts(self, top: int) -> Ints:
        """By switch, the part that it is in, when no tier above `top` is there."""
        kept = ~self._to_host & (self._tier[self._b] <= top)
        if top < self._tier.max():
            kept &= self._tier[self._a] < top
        return components(self._count, self._a[kept], self._b[kept])

    def _rails(self, block_of: Ints, plane: Ints) -> tuple[dict[str, int], Ints, Ints]:
        hosts = int((self._tier == 0).sum())
        blocks = [rails.Block({}, []) for _ in range(block_of.max() + 1)]
        for leaf in np.flatnonzero((self._tier == 1) & (block_of != UNKNOWN)).tolist():
            blocks[block_of[leaf]].leaves.append(leaf)
        for link in np.flatnonzero(self._computes[self._a]).tolist():
            host = int(self._a[link])
            each = rails.HostLink(link, self._cables[link].a_port, int(self._b[link]))
            blocks[block_of[host]].hosts.setdefault(host, []).append(each)
        adapters = rails.adapter_ports([h for b in blocks for h in b.hosts.values()], self._ports)
        usual_leaves = max(usual([len(block.leaves) for block in blocks if block.hosts]), 1)
        for leaf in np.flatnonzero((self._tier == 1) & (block_of == UNKNOWN)).tolist():
            # A leaf with no host left belongs to the nearest block that lacks one.
            if short := [
                i for i, b in enumerate(blocks) if b.hosts and len(b.leaves) < usual_leaves
            ]:
                distances = [abs(leaf - np.mean(blocks[i].leaves or [0])) for i in short]
                block_of[leaf] = short[int(np.argmin(distances))]
                blocks[block_of[leaf]].leaves.append(leaf)
                blocks[block_of[leaf]].leaves.sort()
        homes = np.full((len(blocks), self._ports), UNKNOWN)
        port_links = np.full((hosts, self._ports), UNKNOWN)
        for index, block in enumerate(blocks):
            if block.hosts:
                own = rails.home_leaves(block, adapters, self._ports, usual_leaves, plane)
                homes[index] = own
                for host, links in block.hosts.items():
                    port_links[host] = rails.links_by_port(links, adapters, own)
        return adapters, homes, port_links

    def _hierarchy(self, levels: list[Ints], parts: list[Ints], homes: Ints) -> Hierarchy:
        is_host = self._tier == 0
        used = [row[row != UNKNOWN] for row in homes if (row != UNKNOWN).any()]
        # A leaf that is cut off is a part of its own, so here the most frequent count is right.
        slices = [
            int(np.bincount([len(set(part[row])) for row in used] or [1]).argmax())
            for part in parts
        ]
        slices[0] = max(usual([len(set(row)) for row in used]), 1)
        nic_ports = _nic_ports(parts[-1][max(used, key=len)]) if used else 1
        has_core = len(np.unique(levels[-1][self._computes])) == 1
        is_meshed = bool((self._tier[self._a] == self._tier[self._b]).any())
        name = "dragonfly+" if is_meshed else "frontend-joined"
        if has_core:
            name = "clos" if slices[-1] <= nic_ports else "rail-only"
        kept = levels[:-1] if has_core and len(levels) > 1 else levels
        return Hierarchy(
            topology=topology_named(name),
            tier_count=len(levels),
            tree=_tree([level[is_host] for level in kept]),
            slices=tuple(slices),
            hosts_per_node=1,
            nic_ports=nic_ports,
            is_routed=False,
            is_active=self._computes[is_host],
        )

    def _graph(self, hierarchy: Hierarchy, levels: list[Ints], port_links: Ints) -> FabricGraph:
        hosts, cables = hierarchy.hosts, self._cables
        group = np.stack([np.arange(self._count), *levels])[self._tier, np.arange(self._count)]
        a_port = _port_numbers([cable.a_port for cable in cables])
        a_port[self._a < hosts] = UNKNOWN
        is_used = port_links != UNKNOWN
        a_port[port_links[is_used]] = np.nonzero(is_used)[1] + 1
        devices = Devices._make([np.full(self._count, UNKNOWN)] * len(Devices._fields))
        links = Links._make([np.full(len(cables), UNKNOWN)] * len(Links._fields))
        return FabricGraph(
            devices=devices._replace(network=np.zeros_like(group), tier=self._tier, group=group),
            links=links._replace(
                network=np.zeros_like(a_port),
                gbps=np.array([cable.gbps for cable in cables]),
                a=self._a,
                a_port=a_port,
                b=self._b,
                b_port=_port_numbers([cable.b_port for cable in cables]),
            ),
            hierarchy=hierarchy,
            hosts=self._names[:hosts],
            switches=self._names[hosts:],
        )


def _renumbered(labels: Ints, hosts: Ints) -> Ints:
    """From 0, in the order of each label's first host. One with no host becomes UNKNOWN."""
    found, firsts = np.unique(labels[hosts], return_index=True)
    numbers = np.full(labels.max() + 2, UNKNOWN)
    numbers[found] = np.argsort(np.argsort(firsts))
    renumbered: Ints = numbers[labels]
    return renumbered


def _tree(levels: list[Ints]) -> list[Units]:
    tree = []
    units = [np.arange(len(levels[0])), *levels, np.zeros_like(levels[0])]
    for below, above in pairwise(units):
        parent = above[np.unique(below, return_index=True)[1]]
        tree.append(
            Units(np.bincount(below), np.full_like(parent, UNKNOWN), parent, places(parent))
        )
    return tree


def _nic_ports(planes: Ints) -> int:
    """The ports of a split NIC take the planes in turn."""
    for ports in (2, 4, 8):
        if len(planes) > ports and len(planes) % ports == 0:
            rows = planes.reshape(-1, ports)
            if len(set(rows[0])) == ports and (rows[0] == rows[1]).all():
                return ports
    return max(len(planes) // rails.MOST_NICS, 1)


def _port_numbers(ports: list[str]) -> Ints:
    numbers = {port: int(port) if _PORT_NUMBER.fullmatch(port) else UNKNOWN for port in set(ports)}
    return np.array([numbers[port] for port in ports])
