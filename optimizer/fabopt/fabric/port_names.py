"""The names that each switch's operating system gives to its ports."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from fabopt.catalog.parts import Switch, SwitchOs
from fabopt.fabric.graph import MANAGEMENT, UNKNOWN, FabricGraph, management_cage

_LINE_CARD_CAGES = 36
_MOST_FIXED_CAGES = 128
_FIRST_EOS_LINE_CARD = 3
_VENDOR_OS: dict[str, SwitchOs] = {
    "nvidia": "cumulus",
    "arista": "eos",
    "huawei": "vrp",
    "juniper": "junos",
}


class NamedLink(NamedTuple):
    """A link's devices, by number, and their ports."""

    link: int
    a: int
    a_port: str
    b: int
    b_port: str


class _Port(NamedTuple):
    """Cages and legs count from 0."""

    switch: Switch
    cage: int
    leg: int
    legs: int

    @property
    def lanes(self) -> int:
        """Of a cage."""
        widths = (m.gbps * m.ports_per_cage // m.lane_gbps for m in self.switch.modes)
        return max(*widths, self.switch.most_ports_per_cage)

    @property
    def first_lane(self) -> int:
        return self.leg * self.lanes // self.legs

    def slot_and_cage(self) -> tuple[int, int] | None:
        """In a chassis."""
        return divmod(self.cage, _LINE_CARD_CAGES) if _is_chassis(self.switch) else None

    def twin_and_split(self) -> tuple[int | None, int | None]:
        """An InfiniBand cage may hold two ports, each of which may be split. Both count from 1."""
        twins = min(mode.ports_per_cage for mode in self.switch.modes)
        splits = -(-self.legs // twins)
        twin, split = divmod(self.leg, splits)
        return (twin + 1 if twins > 1 else None), (split + 1 if splits > 1 else None)


def _is_chassis(switch: Switch) -> bool:
    return switch.cages > _MOST_FIXED_CAGES


def _cumulus(port: _Port) -> str:
    return f"swp{port.cage + 1}" + (f"s{port.leg}" if port.legs > 1 else "")


def _sonic(port: _Port) -> str:
    return f"Ethernet{port.cage * port.lanes + port.first_lane}"


def _eos(port: _Port) -> str:
    if place := port.slot_and_cage():
        return f"Ethernet{place[0] + _FIRST_EOS_LINE_CARD}/{place[1] + 1}/{port.first_lane + 1}"
    return f"Ethernet{port.cage + 1}" + (f"/{port.first_lane + 1}" if port.lanes > 1 else "")


def _vrp(port: _Port) -> str:
    slot, cage = port.slot_and_cage() or (0, port.cage)
    gbps = max(mode.gbps for mode in port.switch.modes)
    return f"{gbps}GE{slot + 1}/0/{cage + 1}" + (f":{port.leg + 1}" if port.legs > 1 else "")


def _junos(port: _Port) -> str:
    slot, cage = port.slot_and_cage() or (0, port.cage)
    return f"et-{slot}/0/{cage}" + (f":{port.leg}" if port.legs > 1 else "")


def _mlnx_os(port: _Port) -> str:
    return "/".join(str(part) for part in ("IB1", port.cage + 1, *port.twin_and_split()) if part)


def _nvos(port: _Port) -> str:
    twin, split = port.twin_and_split()
    return f"sw{port.cage + 1}p{twin or 1}" + (f"s{split}" if split else "")


class _Scheme(NamedTuple):
    data_port: Callable[[_Port], str]
    management_port: str


_SCHEMES: dict[SwitchOs, _Scheme] = {
    "cumulus": _Scheme(_cumulus, "eth0"),
    "sonic": _Scheme(_sonic, "eth0"),
    "eos": _Scheme(_eos, "Management1"),
    "vrp": _Scheme(_vrp, "MEth0/0/0"),
    "junos": _Scheme(_junos, "re0:mgmt-0"),
    "mlnx-os": _Scheme(_mlnx_os, "mgmt0"),
    "nvos": _Scheme(_nvos, "eth0"),
}


def os_of(switch: Switch) -> SwitchOs:
    """Its own, or else the one that its vendor ships."""
    if switch.os:
        return switch.os
    if switch.modes[0].protocol == "infiniband":
        return "nvos" if switch.modes[0].lane_gbps >= 200 else "mlnx-os"
    return _VENDOR_OS.get(switch.vendor, "sonic")


def switch_port_name(switch: Switch, cage: int, leg: int, legs: int) -> str:
    """Of one of the `legs` ports of a cage. Both count from 0."""
    scheme = _SCHEMES[os_of(switch)]
    if cage == management_cage(switch):
        # In an Arista chassis it is on the supervisor of slot 1.
        on_card = os_of(switch) == "eos" and _is_chassis(switch)
        return scheme.management_port + ("/1" if on_card else "")
    return scheme.data_port(_Port(switch, cage, leg, legs))


def named_links(graph: FabricGraph) -> Iterator[NamedLink]:
    """A host's ports have no name that its hardware fixes, so they go by their numbers."""
    links, types, models = graph.links, graph.link_types, graph.devices.model
    is_infiniband = [kind.mode.protocol == "infiniband" for kind in types]
    ends = [kind.cabling.ends for kind in types]

    @cache
    def name(model: int, cage: int, leg: int, legs: int) -> str:
        return switch_port_name(graph.switch_models[model], cage, leg, legs)

    a_legs, b_legs = graph.legs()
    columns = [np.arange(len(links.a)), links.network, links.link_type, links.a_port]
    columns += links.a, models[links.a], links.a_cage, a_legs
    columns += links.b, models[links.b], links.b_cage, b_legs
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for link, network, kind, port, a, a_model, a_cage, a_leg, b, *upper in rows:
        if a_model != UNKNOWN:
            a_port = name(a_model, a_cage, a_leg, ends[kind].lower_ports)
        elif network == MANAGEMENT:
            a_port = f"mgmt{port}"
        else:
            a_port = f"ib{port - 1}" if is_infiniband[kind] else f"eth{port}"
        yield NamedLink(link, a, a_port, b, name(*upper, ends[kind].upper_ports))
