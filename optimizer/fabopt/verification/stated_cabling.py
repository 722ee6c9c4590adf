"""The parts that a solution's `cabling` states, put on its links in place of the derived ones."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from fabopt.catalog.catalog import Catalog, builtin_catalog
from fabopt.catalog.plugs import PLUGS_OF_CAGE
from fabopt.fabric.costing.bill import Bill, BillLine, CableClass, Item
from fabopt.fabric.costing.cages import Cage
from fabopt.fabric.costing.hookups import Seat
from fabopt.solution.blocks import Cables
from fabopt.solution.measures import cables_of
from fabopt.solution.solution import Solution
from fabopt.verification import ports, site
from fabopt.verification.faults import Problems


def check_stated_cabling(solution: Solution, bill: Bill) -> Problems:
    """Where it is not what the design needs, names each physical rule that it breaks."""
    stated, derived = solution.cabling, tuple(map(cables_of, bill.classes))
    if stated == derived or len(stated) != len(derived) or not solution.fabric:
        return
    own, builtin = solution.catalog, builtin_catalog()
    parts = Catalog(media=builtin.media | own.media, fibers=builtin.fibers | own.fibers)
    unknown = {name for one in stated for name in (one.a_part, one.b_part)} - parts.media.keys()
    unknown |= {one.fiber for one in stated if one.fiber} - parts.fibers.keys()
    if unknown:
        yield f"cabling: the catalog has no {min(unknown):.80}"
    elif any(_is_incomplete(one, parts) for one in stated):
        yield "cabling: a link takes either one whole cable, or two transceivers and a fiber"
    else:
        as_stated = _StatedBill(bill.graph, bill, stated, parts)
        yield from ports.check_ports(as_stated, solution.fabric)
        yield from site.check_reach(as_stated)


def _is_incomplete(cables: Cables, parts: Catalog) -> bool:
    are_modules = {bool(parts.media[name].fiber) for name in (cables.a_part, cables.b_part)}
    has_two_cables = not cables.fiber and cables.a_part != cables.b_part
    return are_modules != {bool(cables.fiber)} or has_two_cables


@dataclass(frozen=True, eq=False)
class _StatedBill(Bill):
    """Its lines are only the transceivers, and the fibers that are plugged into them."""

    derived: Bill
    stated: tuple[Cables, ...]
    parts: Catalog

    @cached_property
    def classes(self) -> list[CableClass]:
        return list(map(self._as_stated, self.derived.classes, self.stated))

    @cached_property
    def lines(self) -> list[BillLine]:
        lines = []
        for kind, stated in zip(self.classes, self.stated, strict=True):
            if not (fiber := kind.hookup.fiber):
                continue
            for seat, count in zip(
                kind.hookup.seats, (stated.a_count, stated.b_count), strict=True
            ):
                module = Item(kind.network, seat.part.name, "optics", 0, sockets=seat.sockets)
                lines.append(BillLine(module, count))
            # The other end of such a jumper is on a panel.
            plugs = 1 if stated.is_trunk or stated.joint == "shuffle" else 1 + fiber.legs
            item = Item(kind.network, fiber.name, "cables", 0, plugs=plugs)
            item = item._replace(kind="splitter" if fiber.legs > 1 else "jumper")
            lines.append(BillLine(item, stated.fiber_count))
        return lines

    def _as_stated(self, kind: CableClass, stated: Cables) -> CableClass:
        link, (lower, upper) = kind.link_type, kind.hookup.seats
        hookup = replace(
            kind.hookup,
            seats=(
                self._seated(lower, stated.a_part, link.cabling.ends.lower),
                self._seated(upper, stated.b_part, link.cabling.ends.upper),
            ),
            fiber=self.parts.fibers[stated.fiber] if stated.fiber else None,
            joint=stated.joint,
            is_trunk=stated.is_trunk,
        )
        market = replace(link.market, fibers=tuple(self.parts.fibers.values()))
        link = replace(link, market=market)
        return kind._replace(link_type=link, hookup=hookup, length_m=stated.length_m)

    def _seated(self, seat: Seat, name: str, cage: Cage) -> Seat:
        """With the plug that fits the cage, if the part is made with one."""
        part = self.parts.media[name]
        if part == seat.part:
            return seat
        plugs = (*part.plugs, *part.leg_plugs) or (cage.form,)
        plug = next((plug for plug in plugs if plug in PLUGS_OF_CAGE[cage.form]), plugs[0])
        sockets = part.sockets or 0
        if part.fiber and not sockets:
            sockets = math.ceil(part.gbps / self.parts.fibers[part.fiber].max_gbps)
        return seat._replace(part=part, plug=plug, sockets=sockets)
