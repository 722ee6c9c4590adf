"""The racks, power and money of the endpoints, and of managing the switches.

Endpoints stand in the core hall, after the side networks' top switches. In each hall, a ring of
management leaves takes the management ports of switches and endpoints. Both of its ends go to the
management network's top tier, which so needs no ports that depend on the compute fabric.
"""

from typing import NamedTuple

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.attachments import RING_ENDS
from fabopt.fabric.costing.totals import cabling_totals
from fabopt.fabric.endpoints import Endpoints
from fabopt.fabric.floor.distances import among_m, stock_for
from fabopt.fabric.records import HallRoom, Link, SiteFacts
from fabopt.fabric.side_networks import Side
from fabopt.fabric.stages import ceil_div, down_ports, group_switches
from fabopt.structs import Ints, Table


class CoreRacks(NamedTuple):
    """The racks at the start of a core hall."""

    count_in_hall: int
    of_endpoint: Ints
    can_hold: bool


def core_racks(
    hall: HallRoom, endpoints: list[Endpoints], switches: int, switch_units: int, switch_w: float
) -> CoreRacks:
    """The endpoints fill the last rack of the top switches, and then racks of their own."""
    rack, in_last = divmod(switches, int(hall.side_switches_per_rack))
    units, watts = in_last * switch_units, in_last * float(switch_w)
    racks, can_hold, rack_units, rack_w = [], True, int(hall.rack_units), float(hall.rack_w)
    for kind in endpoints:
        can_hold &= kind.rack_units <= rack_units and kind.power_w <= rack_w
        for _ in range(kind.devices):
            units, watts = units + kind.rack_units, watts + kind.power_w
            if units > rack_units or watts > rack_w:
                rack, units, watts = rack + 1, kind.rack_units, kind.power_w
            racks.append(rack)
    return CoreRacks(rack + bool(in_last or racks), np.array(racks, np.int64), can_hold)


def attached_plan_w(side: Side, rows: Table[Link]) -> float:
    """The most that a top switch with its attachments, or a leaf of a ring, may draw."""
    attachments, shape = side.attachments, side.shape
    others = [kind.link for kind in attachments.attached]
    others += [attachments.ring_link] if attachments.ring_ends else []
    others += [attachments.peer_link] if attachments.peer_link >= 0 else []
    if not others:
        return 0.0
    top, leaf = rows[shape.link[shape.tier_count - 1]], rows[shape.link[0]]
    cage_w = max(max(rows[link].upper_plan_w, rows[link].lower_plan_w) for link in others)
    cages = sum(attachments.endpoint_cages(rows, side.top_switches))
    cages += attachments.switch_cages(side.top_switches)
    top_w = top.switch_w + top.cages * top.upper_plan_w + cages * cage_w
    leaf_w = leaf.switch_w + leaf.cages * leaf.upper_plan_w + RING_ENDS * cage_w
    return float(max(top_w, leaf_w))


def core_stock(hall: HallRoom) -> int:
    """The one length of the cables among those racks."""
    return stock_for(among_m(hall, 0, max(int(hall.side_core_racks) - 1, 0)))


def price_core_cabling(hall: HallRoom, sides: list[Side], rows: Table[Link]) -> None:
    """Adds what the endpoints' links to spines cost and draw, were this the core hall."""
    stock = core_stock(hall)
    for side in (side for side in sides if side.has_spines):
        for link, variant, *counts in side.attachments.bundles(rows, side.top_switches):
            cabling = cabling_totals(rows[link], variant, stock, *counts)
            hall.service_usd += cabling.usd
            hall.service_w += cabling.watts


def plan_management(
    site: SiteFacts, sides: list[Side], endpoints: list[Endpoints], rows: Table[Link]
) -> None:
    """What a kernel needs to count each hall's ring."""
    side = next((side for side in sides if side.attachments.ring_ends), None)
    if side is None:
        return
    shape = side.shape
    leaf = rows[shape.link[0]]
    site.oob_port_link, site.oob_hop_link = shape.link[0], side.hop_link
    site.oob_top_link = side.attachments.ring_link
    site.oob_leaf_ports = (leaf.cages - (0 if leaf.uplink_cages else RING_ENDS)) * leaf.upper_ports
    if site.oob_leaf_ports < 1 or leaf.uplink_cages == 1:
        raise InputError(f"networks.management: {side.rule.switch} has too few cages for uplinks.")
    site.oob_core_ports = sum(kind.devices * kind.management_ports for kind in endpoints)
    if side.manages_switches:
        site.manages_switches = True
        site.oob_core_ports += sum(s.top_switches for s in sides if s.has_spines and s is not side)
    if not side.has_spines:
        taken = ceil_div(down_ports(shape, rows, 0), leaf.upper_ports)
        taken += 0 if leaf.uplink_cages else side.attachments.switch_cages(group_switches(shape, 0))
        site.oob_free_ports = (leaf.cages - taken) * leaf.upper_ports
