"""The kinds of link that a fabric can have: two ends, a mode that they share, and its media."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fabopt.catalog.parts import Nic, PortMode, Switch
from fabopt.fabric.costing import prices
from fabopt.fabric.costing.cages import Cage, Ends, cages_of
from fabopt.fabric.costing.media import Cabling, Market, cabling_of
from fabopt.fabric.records import Link
from fabopt.structs import Table, dtype_of, new_table

LeafPurpose = Literal["manager", "peer"]


class LeafUse(NamedTuple):
    """What a link on the compute leaves is for, if it is no part of the fabric's tree."""

    purpose: LeafPurpose
    links: int
    """Of all the managers, or from each leaf to the next."""
    host_link: "LinkType"
    """The type of those leaves' links down."""


@dataclass(frozen=True, eq=False)
class LinkType:
    """Links from a host (`lower` is None) or a switch up to a switch.

    `lower` stands for every switch of its `uplink_kind`.
    """

    lower: Switch | None
    upper: Switch
    mode: PortMode
    """Of the upper cage."""
    cabling: Cabling
    market: Market
    is_sideways: bool = False
    """Whether the upper switch too takes the link as an uplink."""
    use: LeafUse | None = None


def uplink_modes(switch: Switch) -> tuple[PortMode, ...]:
    return switch.uplink_modes or switch.modes


def uplink_kind(switch: Switch) -> tuple[object, ...]:
    """All that a link up from a switch depends on."""
    return switch.vendor, uplink_modes(switch), switch.cage, switch.branded_optics


def _uplink_cages(lower: Switch | Nic | tuple[PortMode, ...]) -> list[Cage]:
    """Bare modes are those of a host's ports that the catalog does not describe."""
    if isinstance(lower, Switch):
        return cages_of(uplink_modes(lower), None if lower.uplink_modes else lower.cage, True)
    if isinstance(lower, Nic):
        return cages_of(lower.modes, lower.cage, False)
    return [cage for mode in lower for cage in cages_of([mode], None, False)]


@lru_cache(maxsize=4096)
def link_type_of(
    lower: Switch | Nic | tuple[PortMode, ...],
    upper: Switch,
    gbps: int,
    market: Market,
    branded: bool,
    sideways: bool = False,
) -> LinkType | None:
    """Links of this speed on the fastest shared lanes that can be cabled; None without a mode.

    Lanes of different rates come last, since only transceivers with a gearbox join them.
    """
    switch = lower if isinstance(lower, Switch) else None
    branded = branded or upper.branded_optics or bool(switch and switch.branded_optics)
    pairs = [
        Ends(below, above, branded, switch is None)
        for below in _uplink_cages(lower)
        for above in (_uplink_cages(upper) if sideways else cages_of(upper.modes, upper.cage, True))
        if below.mode.gbps == above.mode.gbps == gbps and below.mode.protocol == above.mode.protocol
    ]
    pairs.sort(key=lambda ends: (not ends.share_lanes, -ends.upper.mode.lane_gbps))
    # A shared mode with no medium stays, so that an explanation can blame the media.
    shared = next((ends for ends in pairs if ends.share_lanes), None)
    ends = next((ends for ends in pairs if cabling_of(market, ends).is_possible), shared)
    if ends is None:
        return None
    return LinkType(switch, upper, ends.upper.mode, cabling_of(market, ends), market, sideways)


class LinkTypes:
    """A growing list of link types, and the array of them that kernels read."""

    def __init__(self, types: Sequence[LinkType] = ()) -> None:
        self.types = list(types)

    def __getitem__(self, index: int) -> LinkType:
        return self.types[index]

    def add(
        self,
        lower: Switch | Nic | Sequence[PortMode],
        upper: Switch,
        gbps: int,
        market: Market,
        branded: bool,
        sideways: bool = False,
    ) -> int | None:
        """The number of the new type; None if the two ends share no mode at that speed."""
        end = lower if isinstance(lower, Switch | Nic) else tuple(lower)
        if (link := link_type_of(end, upper, gbps, market, branded, sideways)) is None:
            return None
        self.types.append(link)
        return len(self.types) - 1

    @property
    def rows(self) -> Table[Link]:
        """Shared between equal lists, and never to be changed."""
        return _rows_of(tuple(self.types))


@lru_cache(maxsize=8)
def _rows_of(types: tuple[LinkType, ...]) -> Table[Link]:
    # One row more than there are types, which a cluster with no fabric points to.
    rows = new_table(Link, len(types) + 1)
    rows[-1] = np.ones(1, dtype_of(Link))[0]
    rows[-1].infiniband = False
    rows["manager_link"] = rows["sharing_link"] = rows["peer_link"] = -1
    rows[-1].manager_links = rows[-1].peer_links = rows[-1].extra_plan_w = 0
    switches: dict[str, int] = {}
    kinds: dict[tuple[object, ...], int] = {}
    for row, link in zip(rows, types, strict=False):
        switch, terms, ends = link.upper, link.market.terms, link.cabling.ends
        row.switch = switches.setdefault(switch.name, len(switches))
        with_spares_usd = (1 + terms.cold_spare_share) * prices.switch_usd(switch, terms)
        row.switch_usd = with_spares_usd + terms.license_usd_per_switch
        row.switch_usd += prices.support_usd(switch, terms)
        row.router_usd = prices.router_usd(switch, terms)
        row.switch_w, row.rack_units = switch.power_w, switch.rack_units
        row.cages, row.uplink_cages = switch.cages, switch.uplink_cages
        row.infiniband = link.mode.protocol == "infiniband"
        row.latency_ns, row.adaptive_routing = switch.latency_ns, switch.adaptive_routing
        row.spraying = switch.spraying
        row.uplink_kind = kinds.setdefault(uplink_kind(switch), len(kinds))
        row.lower_kind = kinds.setdefault(uplink_kind(link.lower), len(kinds)) if link.lower else -1
        row.gbps = link.mode.gbps
        row.lower_ports, row.upper_ports = ends.lower_ports, ends.upper_ports
        row.media = link.cabling.table
        row.lower_plan_w, row.upper_plan_w = link.cabling.plan_w
    for index, link in enumerate(types):
        if link.use:
            _note_use(rows[types.index(link.use.host_link)], index, link, link.use)
    return rows


def _note_use(host: Link, index: int, link: LinkType, use: LeafUse) -> None:
    ends, (lower_w, upper_w) = link.cabling.ends, link.cabling.plan_w
    host.extra_plan_w += -(-use.links // ends.upper_ports) * (lower_w + upper_w)
    if use.purpose == "peer":
        host.peer_links, host.peer_link = use.links, index
    elif ends.shares_module:
        host.sharing_link = index
    else:
        host.manager_links, host.manager_link = use.links, index
