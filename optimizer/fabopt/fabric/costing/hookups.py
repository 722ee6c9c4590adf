"""The ways to join two cages: a whole cable, or two transceivers and the fiber between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from fabopt.catalog.parts import GLASS_OF_KIND, PARALLEL_KINDS, Fiber, Medium, MediumKind, Stocked
from fabopt.catalog.plugs import PLUGS_OF_CAGE, Form
from fabopt.fabric.costing.cages import Cage, Ends
from fabopt.fabric.records import ANY_MEDIUM, STOCK_M, TRUNK

CORD_M = 3.0
"""From a transceiver to the patch panel of its own rack."""
SHUFFLE_CORD_M = 10.0
"""From a transceiver to a shuffle that serves the racks beside it too."""
MATED_PAIRS_PER_PANEL = 2

Joint = Literal["straight", "splitter", "shuffle"]
PieceKind = Literal["jumper", "splitter", "trunk", "panel", "shuffle"]


class Count(NamedTuple):
    """How many of something are bought for each link, lower cage and upper cage."""

    per_link: int = 0
    per_lower: int = 0
    per_upper: int = 0


class Piece(NamedTuple):
    """A passive part between two transceivers. A port of a panel or shuffle has no length."""

    kind: PieceKind
    fiber: Fiber
    length_m: float
    needed: Count


class Seat(NamedTuple):
    """What one cage holds: a transceiver, or one end of a cable."""

    part: Medium
    plug: Form
    lane_gbps: float
    """On the medium."""
    sockets: int = 0
    ways: int = 1
    """The links that share one socket."""


@dataclass(frozen=True)
class Hookup:
    """A whole cable (both seats then have the same part), or two transceivers and fiber."""

    seats: tuple[Seat, Seat]
    """The lower, then the upper."""
    fiber: Fiber | None = None
    """The jumper, or the splitter."""
    jumpers: int = 0
    """The sockets that one link takes at each end."""
    joint: Joint = "straight"
    is_trunk: bool = False

    @property
    def lower(self) -> Medium:
        return self.seats[0].part

    @property
    def upper(self) -> Medium:
        return self.seats[1].part

    @property
    def kind(self) -> MediumKind:
        return self.upper.kind

    @property
    def is_shared(self) -> bool:
        """Whether a cable or a fiber carries several links, which then have one length."""
        return not self.fiber or any(seat.ways > 1 for seat in self.seats)

    def cage_w(self, ends: Ends) -> tuple[float, float]:
        """What the lower and the upper cage add. A host's rated maximum covers its own cages."""
        lower_w, upper_w = self.lower.power_w, self.upper.power_w
        if not self.fiber:
            per_port_w = upper_w / max(ends.lower_ports, ends.upper_ports)
            lower_w, upper_w = per_port_w * ends.lower_ports, per_port_w * ends.upper_ports
        return 0.0 if ends.from_host else lower_w, 0.0 if ends.shares_module else upper_w

    def cage_parts(self, ends: Ends) -> tuple[Medium | None, Medium | None]:
        """What is bought for a lower and an upper cage. A cable is counted at its wide end."""
        if self.fiber:
            return self.lower, None if ends.shares_module else self.upper
        return (self.lower, None) if ends.lower_ports > ends.upper_ports else (None, self.upper)

    def run_m(self, stock_m: float) -> float:
        """The length of a link that must span `stock_m`, without the cords of a trunk."""
        if self.is_trunk:
            return stock_m
        if self.fiber and self.joint == "shuffle":
            half_m = float(STOCK_M[np.searchsorted(STOCK_M, stock_m / 2)])
            return 2 * _stocked_m(self.fiber, half_m)
        return _stocked_m(self.fiber or self.upper, stock_m)

    def pieces(self, ends: Ends, run_m: float) -> list[Piece]:
        """A shuffle hangs on the tray midway, or takes the place of a trunk's upper panel."""
        if not (fiber := self.fiber):
            return []
        lower, upper = self._for_each_socket(ends)
        if self.is_trunk:
            is_shuffled = self.joint == "shuffle"
            far: PieceKind = "shuffle" if is_shuffled else "panel"
            return [
                Piece("trunk", fiber, run_m, lower),
                Piece("jumper", fiber, CORD_M, lower),
                Piece("jumper", fiber, SHUFFLE_CORD_M if is_shuffled else CORD_M, upper),
                Piece("panel", fiber, 0, lower),
                Piece(far, fiber, 0, lower),
                *[Piece("shuffle", fiber, 0, upper)] * is_shuffled,
            ]
        if self.joint == "shuffle":
            jumpers = [Piece("jumper", fiber, run_m / 2, count) for count in (lower, upper)]
            return [*jumpers, *(Piece("shuffle", fiber, 0, count) for count in (lower, upper))]
        if self.joint == "splitter":
            wide = lower if self.seats[0].ways > self.seats[1].ways else upper
            return [Piece("splitter", fiber, run_m, wide)]
        narrow = upper if ends.upper_ports < ends.lower_ports else lower
        return [Piece("jumper", fiber, run_m, narrow)]

    @property
    def longest_run_m(self) -> float:
        """What the reach and the loss budget of every part allow, less the cords of a trunk."""
        path_m = min(self.lower.reach_m, self.upper.reach_m)
        if not (fiber := self.fiber):
            return path_m
        is_shuffled = self.joint == "shuffle"
        pairs = MATED_PAIRS_PER_PANEL * (2 if self.is_trunk else is_shuffled)
        budget_db = min(part.loss_budget_db or math.inf for part in (self.lower, self.upper))
        spare_db = budget_db - pairs * fiber.mated_pair_db
        by_loss_m = 1000 * spare_db / max(fiber.loss_db_per_km, 1e-12)
        cords_m = (CORD_M + (SHUFFLE_CORD_M if is_shuffled else CORD_M)) * self.is_trunk
        return min(path_m, fiber.reach_m or math.inf, by_loss_m) - cords_m

    def _for_each_socket(self, ends: Ends) -> tuple[Count, Count]:
        """At the lower and the upper end. Both sockets of a twin are split, if either is."""
        (lower, upper), by_link = self.seats, Count(per_link=self.jumpers)
        sockets = 1 if ends.shares_module else -(-ends.upper_ports // upper.ways)
        return (
            Count(per_lower=-(-ends.lower_ports // lower.ways)) if lower.ways > 1 else by_link,
            Count(per_upper=sockets) if upper.ways > 1 else by_link,
        )


def _stocked_m(part: Stocked, length_m: float) -> float:
    return min((stock for stock in part.lengths_m if stock >= length_m), default=length_m)


def hookups_of(
    media: Sequence[Medium], fibers: Sequence[Fiber], ends: Ends
) -> Iterator[tuple[int, Hookup]]:
    """Every way to join the two cages, with the variant that it serves."""
    media = [part for part in media if ends.upper.mode.protocol in part.protocols]
    for cable in media:
        if not cable.fiber and (hookup := _whole_cable(cable, ends)):
            yield ANY_MEDIUM, hookup
    named = {fiber.name: fiber for fiber in fibers}
    lowers, uppers = (
        [
            (*seated, named[part.fiber])
            for part in media
            if part.fiber and (seated := _seated(part, named[part.fiber], cage))
        ]
        for cage in (ends.lower, ends.upper)
    )
    for (lower, strands, own), (upper, theirs, fiber) in product(lowers, uppers):
        is_alike = (lower.part.kind, lower.lane_gbps) == (upper.part.kind, upper.lane_gbps)
        if is_alike and strands == theirs and _mate(own, fiber):
            for variant in range(TRUNK + 1):
                for joint, piece in _joints(lower, upper, fiber, fibers, variant):
                    yield variant, Hookup((lower, upper), piece, strands, joint, variant == TRUNK)


def _mate(one: Fiber, other: Fiber) -> bool:
    pairs = (one.glass, other.glass), (one.connector, other.connector)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _plug(plugs: tuple[Form, ...], cage: Cage) -> Form | None:
    return next((plug for plug in PLUGS_OF_CAGE[cage.form] if not plugs or plug in plugs), None)


def _width_gbps(part: Medium, lane_gbps: int) -> int:
    """What the part carries on lanes of this rate; 0 if it cannot run them."""
    if not part.lane_gbps:
        return part.gbps
    return part.gbps // max(part.lane_gbps) * lane_gbps if lane_gbps in part.lane_gbps else 0


def _whole_cable(cable: Medium, ends: Ends) -> Hookup | None:
    wide_is_lower = ends.lower_ports > ends.upper_ports
    wide, narrow = (ends.lower, ends.upper) if wide_is_lower else (ends.upper, ends.lower)
    lane_gbps = wide.mode.lane_gbps
    is_full = _width_gbps(cable, lane_gbps) == wide.gbps == cable.legs * narrow.gbps
    if not is_full or narrow.mode.lane_gbps != lane_gbps:
        return None
    forms = cable.plugs, cable.leg_plugs or cable.plugs
    for wide_forms, leg_forms in (forms, forms[::-1]) if cable.legs == 1 else (forms,):
        if (plug := _plug(wide_forms, wide)) and (leg_plug := _plug(leg_forms, narrow)):
            one, other = Seat(cable, plug, lane_gbps), Seat(cable, leg_plug, lane_gbps)
            return Hookup((one, other) if wide_is_lower else (other, one))
    return None


def _seated(module: Medium, fiber: Fiber, cage: Cage) -> tuple[Seat, int] | None:
    """A transceiver in a cage that it fits, and the sockets that one link takes."""
    gbps, lane_gbps = cage.mode.gbps, cage.mode.lane_gbps
    width_gbps = _width_gbps(module, lane_gbps)
    # Parallel optics may leave lanes dark, in a cage that is wired for all of them.
    may_dim = module.lane_gbps and module.kind in PARALLEL_KINDS and not module.optical_lanes
    most_gbps = cage.wired_lanes * lane_gbps if may_dim else cage.gbps
    if not cage.gbps <= width_gbps <= most_gbps or not (plug := _plug(module.plugs, cage)):
        return None
    if fiber.legs > 1 or fiber.glass not in (None, GLASS_OF_KIND.get(module.kind, "single-mode")):
        return None
    sockets = module.sockets or math.ceil(module.gbps / fiber.max_gbps)
    socket_gbps = width_gbps / sockets
    ways = min(max(int(socket_gbps // gbps), 1), cage.ports)
    optical_gbps = width_gbps / module.optical_lanes if module.optical_lanes else lane_gbps
    return Seat(module, plug, optical_gbps, sockets, ways), math.ceil(gbps / socket_gbps)


def _joints(
    lower: Seat, upper: Seat, fiber: Fiber, fibers: Sequence[Fiber], variant: int
) -> Iterator[tuple[Joint, Fiber]]:
    """Only where whole cables may serve do the links of a socket all lead to one other."""
    narrow, wide = sorted((lower.ways, upper.ways))
    stay_together = narrow == 1 or variant == ANY_MEDIUM
    if stay_together and narrow == wide:
        yield "straight", fiber
    elif upper.part.kind in PARALLEL_KINDS and upper.lane_gbps <= _slowest_link_gbps(lower, upper):
        if stay_together and variant != TRUNK and fiber.connector:
            for splitter in fibers:
                same = (splitter.glass, splitter.connector) == (fiber.glass, fiber.connector)
                if same and splitter.legs * narrow == wide:
                    yield "splitter", splitter
        yield "shuffle", fiber


def _slowest_link_gbps(*seats: Seat) -> float:
    """A gearbox may put several links on one optical lane, which no passive part can split."""
    return min(seat.part.gbps / seat.sockets / seat.ways for seat in seats)


def hookups_by_speed(
    media: Sequence[Medium], fibers: Sequence[Fiber], ends: Ends
) -> Iterator[tuple[int, Hookup]]:
    """What a file in format 1 says of its parts: the speed of the cages that they go in."""
    named = {fiber.name: fiber for fiber in fibers}
    narrow, wide = sorted((ends.lower.gbps, ends.upper.gbps))

    def seat(part: Medium, cage: Cage) -> Seat:
        sockets = math.ceil(part.gbps / named[part.fiber].max_gbps) if part.fiber else 0
        return Seat(part, cage.form, cage.mode.lane_gbps, sockets)

    for lower, upper in product(media, media):
        seats = seat(lower, ends.lower), seat(upper, ends.upper)
        if not upper.fiber:
            if lower is upper and upper.gbps == wide == upper.legs * narrow:
                yield ANY_MEDIUM, Hookup(seats)
        elif (lower.kind, lower.gbps, upper.gbps) == (upper.kind, ends.lower.gbps, ends.upper.gbps):
            fiber = named[upper.fiber]
            for variant in range(TRUNK + 1):
                jumpers = math.ceil(ends.gbps / fiber.max_gbps)
                yield variant, Hookup(seats, fiber, jumpers, is_trunk=variant == TRUNK)
