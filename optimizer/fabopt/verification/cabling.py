"""Follows each link from cage to cage. It shares no rule with the code that chose the parts."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from fabopt.catalog.parts import Fiber, Medium, PortMode
from fabopt.catalog.plugs import PLUGS_OF_CAGE
from fabopt.fabric.costing.bill import Bill, CableClass
from fabopt.fabric.costing.cages import Cage
from fabopt.fabric.costing.hookups import Seat
from fabopt.fabric.graph import cage_legs
from fabopt.structs import Ints
from fabopt.verification.faults import Problems, at_links, links_named
from fabopt.verification.slots import Slots, bundles, slots_of

_SPLITS = ("multimode", "dr")
_PAIRS_PER_PANEL = 2


class _Light(NamedTuple):
    """How one link leaves a transceiver."""

    lane_gbps: float
    sockets: int
    """Those that the link takes."""
    sharing: int
    """The links that its socket can carry."""


def check_cabling(bill: Bill, cages: Slots) -> Problems:
    lights = []
    for kind in bill.classes:
        ends, (lower, upper) = kind.link_type.cabling.ends, kind.hookup.seats
        faults = [*_fits(lower, ends.lower), *_fits(upper, ends.upper)]
        if fiber := kind.hookup.fiber:
            pair = (
                _light(lower.part, ends.lower.mode, kind),
                _light(upper.part, ends.upper.mode, kind),
            )
            faults += [*_modules_pair(kind, *pair), *_fiber_suits(kind, fiber), *_path(kind)]
        else:
            pair = (_Light(0, 0, 1),) * 2
            faults += _cable_fits(kind)
        lights.append(pair)
        yield from (f"{links_named(kind)}: {fault}" for fault in faults)
    yield from _one_plug_to_a_socket(bill, lights, cages)


def _fits(seat: Seat, cage: Cage) -> Problems:
    part, mode = seat.part, cage.mode
    if seat.plug not in PLUGS_OF_CAGE[cage.form] or (
        part.plugs and seat.plug not in (*part.plugs, *part.leg_plugs)
    ):
        yield f"the plug of {part.name} does not fit a cage for {cage.form}"
    if mode.protocol not in part.protocols:
        yield f"{part.name} does not carry {mode.protocol}"
    if part.lane_gbps and mode.lane_gbps not in part.lane_gbps:
        yield f"{part.name} does not run the {mode.lane_gbps}G lanes of its cage"
    elif part.fiber:
        lanes, used = _lanes(part, mode), mode.gbps * mode.ports_per_cage / mode.lane_gbps
        if not (used == lanes or (used < lanes <= cage.wired_lanes and part.kind in _SPLITS)):
            yield f"{part.name} has {lanes:g} electrical lanes, and its cage runs {used:g}"


def _lanes(part: Medium, mode: PortMode) -> float:
    return part.gbps / max(part.lane_gbps, default=mode.lane_gbps)


def _cable_fits(kind: CableClass) -> Problems:
    ends, cable = kind.link_type.cabling.ends, kind.hookup.upper
    seated = zip((ends.lower, ends.upper), kind.hookup.seats, strict=True)
    (narrow, leg), (wide, head) = sorted(seated, key=lambda end: end[0].ports)
    if not ends.share_lanes:
        yield f"{cable.name} cannot join lanes of different rates"
    elif (
        not _lanes(cable, wide.mode) * wide.mode.lane_gbps == wide.gbps == cable.legs * narrow.gbps
    ):
        yield f"{cable.name} does not fit their cages"
    ways = [(head.plug, leg.plug), *[(leg.plug, head.plug)] * (cable.legs == 1)]
    legs = cable.leg_plugs or cable.plugs
    if cable.plugs and not any(one in cable.plugs and other in legs for one, other in ways):
        yield f"{cable.name} is not made from {head.plug} to {leg.plug}"
    if kind.length_m > cable.reach_m:
        yield f"{cable.name} does not reach so far as {kind.length_m:g} m"


def _own_fiber(module: Medium, kind: CableClass) -> Fiber:
    market = kind.link_type.market
    fibers = (*market.fibers, *(market.saved.fibers if market.saved else ()))
    return {fiber.name: fiber for fiber in reversed(fibers)}[module.fiber or ""]


def _light(module: Medium, mode: PortMode, kind: CableClass) -> _Light:
    lanes = _lanes(module, mode)
    sockets = module.sockets or math.ceil(module.gbps / _own_fiber(module, kind).max_gbps)
    link_lanes, socket_lanes = mode.gbps / mode.lane_gbps, lanes / sockets
    return _Light(
        lane_gbps=mode.lane_gbps * lanes / (module.optical_lanes or lanes),
        sockets=math.ceil(link_lanes / socket_lanes),
        sharing=max(min(int(socket_lanes / link_lanes), mode.ports_per_cage), 1),
    )


def _modules_pair(kind: CableClass, below: _Light, above: _Light) -> Problems:
    lower, upper = kind.hookup.lower, kind.hookup.upper
    if lower.kind != upper.kind:
        yield f"{lower.name} and {upper.name} are of different families"
    if below.lane_gbps != above.lane_gbps:
        yield (
            f"{lower.name} lights lanes of {below.lane_gbps:g}G, and {upper.name} of "
            f"{above.lane_gbps:g}G"
        )
    if below.sockets != above.sockets:
        yield f"a link takes more sockets of one of {lower.name} and {upper.name}"
    if kind.hookup.joint != "straight" and upper.kind not in _SPLITS:
        yield f"{upper.name} has one peer for each socket, and cannot be split"


def _fiber_suits(kind: CableClass, fiber: Fiber) -> Problems:
    for module in (kind.hookup.lower, kind.hookup.upper):
        glass = "multimode" if module.kind == "multimode" else "single-mode"
        if fiber.glass not in (None, glass):
            yield f"{module.name} needs {glass} fiber, and {fiber.name} is {fiber.glass}"
        connector = _own_fiber(module, kind).connector
        if connector and fiber.connector not in (None, connector):
            yield f"{module.name} takes {connector} connectors, and {fiber.name} has others"


def _path(kind: CableClass) -> Problems:
    """Reach and loss, over every piece that the light passes."""
    pieces, modules = kind.pieces, (kind.hookup.lower, kind.hookup.upper)
    path_m = sum(piece.length_m for piece in pieces)
    parts: list[Medium | Fiber] = [*modules, *(piece.fiber for piece in pieces)]
    for part in parts:
        if path_m > (part.reach_m or math.inf):
            yield f"{part.name} does not reach so far as {path_m:g} m, cords included"
    # A shuffle's two ports are the two sides of one panel.
    panels = sum({"panel": 1, "shuffle": 0.5}.get(piece.kind, 0) for piece in pieces)
    loss_db = panels * _PAIRS_PER_PANEL * pieces[0].fiber.mated_pair_db
    loss_db += sum(piece.length_m * piece.fiber.loss_db_per_km for piece in pieces) / 1000
    for module in modules:
        if loss_db > (module.loss_budget_db or math.inf) + 1e-9:
            yield f"the path loses {loss_db:.2f} dB, over the budget of {module.name}"


def _one_plug_to_a_socket(
    bill: Bill, lights: list[tuple[_Light, _Light]], cages: Slots
) -> Problems:
    """A socket leads to no more sockets than its fiber has legs, and the bill fills each."""
    links, classes = bill.graph.links, bill.classes
    sharing = np.array([[light.sharing for light in pair] for pair in lights], np.int32)
    sharing = sharing.reshape(-1, 2)
    is_shared = (sharing[:, 0] > 1) | (sharing[:, 1] > 1)
    lit: Counter[str] = Counter()
    for kind, pair, shares in zip(classes, lights, is_shared.tolist(), strict=True):
        lit[kind.network] += 0 if shares else kind.links * sum(light.sockets for light in pair)
    if is_shared.any():
        rows = np.flatnonzero(is_shared[bill.class_of_link])
        kinds = bill.class_of_link[rows]
        lower, upper = cages.of_lower_end[rows], cages.of_upper_end[rows]
        legs = cage_legs(np.r_[lower, upper], np.r_[links.a_port[rows], links.b_port[rows]])
        below, above = legs.reshape(2, -1) // sharing.T.take(kinds, 1)
        sockets = slots_of(len(cages.owners), lower, below, upper, above)
        most = np.array([_most_peers(kind) for kind in classes])[:, None]
        most = np.where((sharing > sharing[:, ::-1]) | np.isinf(most), most, 1)
        peers, faulty = _peers(sockets), np.zeros(len(links.a), np.bool_)
        kind_of_socket = np.full(len(peers), len(classes), np.int32)
        for ends, limits in zip(sockets[:2], most.T, strict=True):
            faulty[rows[peers[ends] > limits[kinds]]] = True
            kind_of_socket[ends] = kinds
        fault = "its socket leads to more sockets than its fiber has legs"
        yield from at_links(bill.graph, faulty, fault)
        for kind, used in zip(classes, np.bincount(kind_of_socket).tolist(), strict=False):
            lit[kind.network] += used
    yield from _plugs_fill_sockets(bill, lit)


def _peers(sockets: Slots) -> Ints:
    """By socket, how many sockets its links lead to."""
    one, other = sockets.of_lower_end, sockets.of_upper_end
    one, other, _ = bundles(np.minimum(one, other), np.maximum(one, other))
    return Slots(one, other[other != one], sockets.owners).uses()


def _plugs_fill_sockets(bill: Bill, lit: Counter[str]) -> Problems:
    """Each lit socket has a plug, and each plug a socket, but for the spare legs of splitters."""
    plugs, seated, sockets = Counter[str](), Counter[str](), Counter[str]()
    for item, quantity in bill.lines:
        if item.category == "cables":
            plugs[item.network] += quantity * (item.plugs - item.sockets)
            needed = 1 if item.kind == "splitter" else item.plugs - item.sockets
            seated[item.network] += quantity * needed
        elif item.category == "optics":
            sockets[item.network] += quantity * item.sockets
    for network, used in lit.items():
        if plugs[network] < used or seated[network] > sockets[network]:
            yield (
                f"the {network} network: its links use {used:,} sockets of transceivers, and "
                f"the bill has {plugs[network]:,} plugs for them"
            )
        if sockets[network] < used:
            yield (
                f"the {network} network: its links use {used:,} sockets of transceivers, and "
                f"those on the bill have {sockets[network]:,}"
            )


def _most_peers(kind: CableClass) -> float:
    """Of the socket at the wide end."""
    hookup = kind.hookup
    return math.inf if hookup.joint == "shuffle" else hookup.fiber.legs if hookup.fiber else 1
