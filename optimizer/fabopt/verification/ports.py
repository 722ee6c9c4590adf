"""Ports, cages, port modes and the cables between cages."""

import numpy as np

from fabopt.catalog.parts import PortMode
from fabopt.fabric.costing.bill import Bill, CableClass
from fabopt.fabric.costing.link_types import uplink_kind, uplink_modes
from fabopt.fabric.description import Fabric
from fabopt.fabric.graph import FabricGraph
from fabopt.verification.cabling import check_cabling
from fabopt.verification.faults import Problems, at_devices, at_links, links_named
from fabopt.verification.format_1 import as_notes
from fabopt.verification.slots import Slots, slots_of

_MOST_PORTS = 2**20


def check_ports(bill: Bill, fabric: Fabric, is_format_1: bool = False) -> Problems:
    """No port is used twice, every cage exists, and each holds one medium in one mode."""
    graph, links = bill.graph, bill.graph.links
    count = len(graph.devices.tier)
    a_port, b_port = links.a_port - 1, links.b_port - 1
    numbers = a_port, b_port, links.a_cage, links.b_cage
    if any(n.min(initial=0) < 0 or n.max(initial=0) > _MOST_PORTS for n in numbers):
        unreal = np.any([(n < 0) | (n > _MOST_PORTS) for n in numbers], axis=0)
        yield from at_links(graph, unreal, "no device has such a port")
        return
    ports = slots_of(count, links.a, a_port, links.b, b_port)
    yield from at_devices(graph, ports.uses() > 1, "a port is used twice", ports.owners)
    del ports
    yield from _cages_exist(graph)
    # A plan's limits hold at its final size.
    if not graph.is_phase:
        yield from check_manager_ports(graph, fabric.manager_ports)
    cages = slots_of(count, links.a, links.a_cage, links.b, links.b_cage)
    yield from _one_medium_to_a_cage(bill, cages)
    yield from _shared_modules(bill, cages)
    yield from _whole_cables(bill, cages)
    yield from _ends_are_the_devices(graph)
    faults = check_cabling(bill, cages)
    yield from as_notes(faults) if is_format_1 else faults
    for kind in bill.classes:
        yield from _mode_and_parts(graph, kind, fabric.media)


def _cages_exist(graph: FabricGraph) -> Problems:
    """A switch with cages for uplinks takes them there, and nothing else."""
    links = graph.links
    # The count of a host's links is checked with the tree.
    cages = graph.by_device(lambda switch: switch.cages, _MOST_PORTS).astype(np.int32)
    extra = graph.by_device(lambda switch: switch.uplink_cages, 0).astype(np.int32)
    first, end = np.where(extra > 0, cages, 0), cages + extra
    beyond = (links.a_cage < first[links.a]) | (links.a_cage >= end[links.a])
    beyond = np.where(graph.is_management_link, links.a_cage != end[links.a], beyond)
    is_sideways = np.array([kind.is_sideways for kind in graph.link_types], np.bool_)
    not_uplink = (links.b_cage < first[links.b]) | (links.b_cage >= end[links.b])
    beyond |= np.where(is_sideways[links.link_type], not_uplink, links.b_cage >= cages[links.b])
    yield from at_links(graph, beyond, "the switch has no such cage for it")


def check_manager_ports(graph: FabricGraph, wanted: int) -> Problems:
    if wanted and graph.hierarchy.tier_count and (free := graph.free_leaf_ports()) < wanted:
        yield f"fabric.manager_ports: the leaves have only {free:,} free ports"


def _one_medium_to_a_cage(bill: Bill, cages: Slots) -> Problems:
    plugs: dict[tuple[object, ...], int] = {}
    by_class = np.zeros((2, len(bill.classes)), np.int32)
    for index, kind in enumerate(bill.classes):
        ends = kind.link_type.cabling.ends
        hookup = kind.hookup
        cable_m = None if hookup.fiber else kind.length_m
        for side, cage in enumerate((ends.lower, ends.upper)):
            mode, part = cage.mode, hookup.seats[side].part
            plug = (
                cage.ports,
                part.name,
                cable_m,
                hookup.joint,
                mode.protocol,
                mode.gbps,
                mode.lane_gbps,
            )
            by_class[side, index] = plugs.setdefault(plug, len(plugs))
    shares = bill.graph.shares_module
    owns = ~shares if shares.any() else slice(None)  # A slice copies nothing.
    cages = Slots(cages.of_lower_end[owns], cages.of_upper_end[owns], cages.owners)
    mixed = np.zeros_like(shares)
    mixed[owns], plug_of_cage = cages.disagreeing(*by_class.take(bill.class_of_link[owns], 1))
    yield from at_links(bill.graph, mixed, "it shares a cage with another medium or mode")
    overfull = cages.uses() > np.array([plug[0] for plug in plugs] or [0])[plug_of_cage]
    yield from at_devices(bill.graph, overfull, "a cage has more links than ports", cages.owners)


def _shared_modules(bill: Bill, cages: Slots) -> Problems:
    """A manager's link that buys no upper transceiver finds a free socket in a host's."""
    shares = bill.graph.shares_module
    faulty, legs = np.zeros_like(shares), bill.graph.legs()[1] if shares.any() else shares
    for link in np.flatnonzero(shares).tolist():
        own = bill.classes[bill.class_of_link[link]]
        others = np.flatnonzero((cages.of_upper_end == cages.of_upper_end[link]) & ~shares)
        kinds = [bill.classes[index] for index in bill.class_of_link[others].tolist()]
        sockets = own.hookup.upper.sockets or own.hookup.seats[1].sockets
        taken = {
            int(leg) * sockets // kind.link_type.mode.ports_per_cage
            for leg, kind in zip(legs[others], kinds, strict=True)
        }
        socket = int(legs[link]) * sockets // own.link_type.mode.ports_per_cage
        is_there = {kind.hookup.upper.name for kind in kinds} == {own.hookup.upper.name}
        faulty[link] = not is_there or socket in taken or socket >= sockets
    yield from at_links(bill.graph, faulty, "its cage holds no such transceiver with a socket free")


def _whole_cables(bill: Bill, cages: Slots) -> Problems:
    """A cable's narrow end is one cage on one wide end, which has no more legs than the cable."""
    legs = np.array([0 if k.hookup.fiber else k.hookup.upper.legs for k in bill.classes], np.int32)
    ends = [kind.link_type.cabling.ends for kind in bill.classes]
    whole = np.flatnonzero(legs[bill.class_of_link])
    kinds = bill.class_of_link[whole]
    wide_is_lower = np.array([e.lower_ports > e.upper_ports for e in ends], np.bool_)[kinds]
    lower, upper = cages.of_lower_end[whole], cages.of_upper_end[whole]
    wide = np.where(wide_is_lower, lower, upper)
    narrow = np.where(wide_is_lower, upper, lower)
    wide_of = np.full(len(cages.owners), -1)
    wide_of[narrow] = wide
    forked = wide_of[narrow] != wide
    fault = "a cage holds one cable's end, but its links lead to several cages"
    yield from at_devices(bill.graph, forked, fault, cages.owners[narrow])
    too_many = np.bincount(wide_of[wide_of >= 0], minlength=len(wide_of))[wide] > legs[kinds]
    fault = "a cable leads to more cages than it has legs"
    yield from at_devices(bill.graph, too_many, fault, cages.owners[wide])


def _ends_are_the_devices(graph: FabricGraph) -> Problems:
    links, types, model = graph.links, graph.link_types, graph.devices.model
    numbers = {switch.name: index for index, switch in enumerate(graph.switch_models)}
    uppers = np.array([numbers[kind.upper.name] for kind in types], np.int32)
    kinds = [uplink_kind(switch) for switch in graph.switch_models]
    own_kinds = np.array([*map(kinds.index, kinds), -1], np.int32)
    asked = [uplink_kind(kind.lower) if kind.lower else None for kind in types]
    lowers = np.array([kinds.index(k) if k in kinds else -2 if k else -1 for k in asked], np.int32)
    wrong = model[links.b] != uppers[links.link_type]
    wrong |= (
        np.where(graph.is_management_link, -1, own_kinds[model[links.a]]) != lowers[links.link_type]
    )
    yield from at_links(graph, wrong, "its port mode is that of other devices")


def _mode_and_parts(
    graph: FabricGraph, kind: CableClass, allowed: tuple[str, ...] | None
) -> Problems:
    """Both ends have their modes and cages, and the parts are those that are permitted."""
    link, nic = kind.link_type, graph.servers.nic
    hookup = kind.hookup
    mode, ends = link.mode, link.cabling.ends
    where = links_named(kind)
    lower_modes = link.lower.uplink_modes or link.lower.modes if link.lower else nic.modes
    # The catalog does not describe a host's ports on the side networks, or a manager's.
    is_described = link.lower or kind.carries_training
    upper_modes = uplink_modes(link.upper) if link.is_sideways else link.upper.modes
    if not _has(upper_modes, mode, ends.upper_ports) or (
        is_described and not _has(lower_modes, ends.lower.mode, ends.lower_ports)
    ):
        yield f"{where}: their two ends do not share that port mode"
    if (ends.lower.mode.protocol, ends.lower.mode.gbps) != (mode.protocol, mode.gbps):
        yield f"{where}: their two ends do not share that port mode"
    for device, cage in ((link.lower or nic, ends.lower), (link.upper, ends.upper)):
        is_named = cage.mode in device.modes and (is_described or device is link.upper)
        if (cage.mode.cage or (is_named and device.cage) or cage.form) != cage.form:
            yield f"{where}: {device.name} has no cage for {cage.form}"
    if not ends.branded and any(end and end.branded_optics for end in (link.lower, link.upper)):
        yield f"{where}: the switch takes only branded optics and cables"
    if kind.network == "compute" and allowed and hookup.kind not in allowed:
        yield f"{where}: fabric.media does not allow {hookup.kind}"


def _has(modes: tuple[PortMode, ...], mode: PortMode, ports_per_cage: int) -> bool:
    wanted = mode.protocol, mode.gbps, mode.lane_gbps, ports_per_cage
    return any((m.protocol, m.gbps, m.lane_gbps, m.ports_per_cage) == wanted for m in modes)
