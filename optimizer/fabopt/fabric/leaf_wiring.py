"""Adds the compute leaves' links to each other, and those from the fabric's managers."""

from dataclasses import replace

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.costing.link_types import LeafUse
from fabopt.fabric.endpoints import MANAGER
from fabopt.fabric.floor.geometry import across_stock, peer_stock
from fabopt.fabric.graph import ENDPOINT, FabricGraph, Links, manager_port
from fabopt.fabric.records import ANY_MEDIUM, OPTICS
from fabopt.fabric.stages import ceil_div
from fabopt.structs import Ints


def with_leaf_links(graph: FabricGraph) -> FabricGraph:
    """They take what the finished graph has left free."""
    leaves = np.flatnonzero((graph.devices.network == 0) & (graph.devices.tier == 1))
    if not len(leaves):
        return graph
    host_link = graph.link_types[graph.devices.link_type[leaves[0]]]
    uses = {
        (kind.use.purpose, kind.cabling.ends.shares_module): (index, kind.use)
        for index, kind in enumerate(graph.link_types)
        if kind.use and kind.use.host_link is host_link
    }
    if peers := uses.get(("peer", False)):
        graph = _joined(graph, leaves, *peers)
    if managers := uses.get(("manager", False)):
        graph = _managed(graph, leaves, *managers, sharing=uses["manager", True][0])
    return graph


def _joined(graph: FabricGraph, leaves: Ints, link_type: int, use: LeafUse) -> FabricGraph:
    """A leaf's last cages lead to the next leaf, and those before them to the one before."""
    model, per_cage = use.host_link.upper, use.host_link.mode.ports_per_cage
    cages = ceil_div(use.links, per_cage)
    if cages > model.cages:
        raise InputError(f"fabric.peer_links: {model.name} has too few ports for them")
    gap, link = np.indices((len(leaves) - 1, use.links)).reshape(2, -1)
    onward = (model.cages - cages) * per_cage + link
    back = onward - np.where(gap + 2 < len(leaves), cages * per_cage, 0)
    room, racks = graph.campus.rooms[graph.devices.hall[leaves[0]]], graph.devices.rack[leaves]
    stock = peer_stock(room, model.rack_units, bool(racks.min() == racks.max()))
    lower = leaves[gap], onward + 1, onward // per_cage
    upper = leaves[gap + 1], back + 1, back // per_cage
    return _with_links(graph, link_type, ANY_MEDIUM, stock, *lower, *upper)


def _managed(
    graph: FabricGraph, leaves: Ints, link_type: int, use: LeafUse, sharing: int
) -> FabricGraph:
    """The managers take the links in turn, so that each reaches several leaves."""
    devices, model = graph.devices, use.host_link.upper
    group, kind = next((n, kind) for n, kind in enumerate(graph.endpoints) if kind.name == MANAGER)
    managers = np.flatnonzero((devices.tier == ENDPOINT) & (devices.group == group))
    hall = devices.hall[managers[0]]
    leaves = leaves[devices.hall[leaves] == hall]
    racks = int(devices.rack[devices.hall == hall].max()) + 1
    stock, variant = across_stock(graph.campus.rooms[hall], racks), ANY_MEDIUM
    together = use.host_link.mode.ports_per_cage
    free = _free_cages(graph, leaves, model.cages)
    if len(free) * together < use.links:
        link_type, variant = sharing, OPTICS
        together = graph.link_types[sharing].mode.ports_per_cage // together
        free = _free_sockets(graph, leaves, sharing, stock)
    if len(free) * together < use.links:
        raise InputError(
            f"fabric.manager_ports: the leaves in hall {graph.campus.hall_names[hall]} have no "
            "free cages or sockets that the managers can be cabled to"
        )
    place, leg = np.divmod(np.arange(use.links), together)
    leaf, cage, socket = free[place].T
    ports = np.array([manager_port(model, each) for each in cage.tolist()])
    turn, manager = np.divmod(np.arange(use.links), len(managers))
    own_cage = kind.ports + 1 + turn  # After its other ports, and its management port.
    lower = managers[manager], own_cage + 1, own_cage
    upper = leaf, ports + socket * together + leg, cage
    return _with_links(graph, link_type, variant, stock, *lower, *upper)


def _free_cages(graph: FabricGraph, leaves: Ints, cages: int) -> Ints:
    """Rows of a leaf, a cage and 0. The last free cage of each leaf comes first."""
    links = graph.links
    is_free = np.ones((len(leaves), cages), np.bool_)
    for device, cage in ((links.a, links.a_cage), (links.b, links.b_cage)):
        here = np.isin(device, leaves) & (cage < cages)
        is_free[np.searchsorted(leaves, device[here]), cage[here]] = False
    leaf, cage = np.nonzero(is_free)
    later = np.cumsum(is_free[:, ::-1], axis=1)[:, ::-1][leaf, cage]
    rows: Ints = np.c_[leaves[leaf], cage, np.zeros_like(cage)][np.argsort(later, kind="stable")]
    return rows


def _free_sockets(graph: FabricGraph, leaves: Ints, sharing: int, stock: int) -> Ints:
    """Rows of a leaf of the last block, a cage, and a free socket of the transceiver in it."""
    links, groups = graph.links, graph.devices.group
    wanted, rows = graph.link_types[sharing].cabling.hookups[OPTICS][stock], []
    for leaf in leaves[groups[leaves] == groups[leaves].max(initial=-1)].tolist() if wanted else ():
        down = links.select((links.b == leaf) & (graph.devices.tier[links.a] == 0))
        last = down.select(down.b_cage == down.b_cage.max())
        kind = graph.link_types[last.link_type[0]]
        held = kind.cabling.hookups[last.variant[0]][last.stock[0]]
        is_same = held and wanted and held.upper == wanted.upper
        if is_same and held and len(last.a) < kind.mode.ports_per_cage == held.seats[1].sockets:
            rows.append((leaf, last.b_cage[0], len(last.a)))
    return np.array(rows, np.int64).reshape(-1, 3)


def _with_links(
    graph: FabricGraph, link_type: int, variant: int, stock: int, *ends: Ints
) -> FabricGraph:
    """`ends` are the device, port and cage of the lower end, and then of the upper."""
    added = 0, graph.link_types[link_type].mode.gbps, link_type, variant, stock, *ends
    columns = (
        np.append(old, np.full(len(ends[0]), new, old.dtype))
        for old, new in zip(graph.links, added, strict=True)
    )
    return replace(graph, links=Links._make(columns))
