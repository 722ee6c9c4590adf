"""The links as a crew installs them: which cable each is in, and which leg of which cage."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fabopt.export.columns import in_chunks
from fabopt.export.long_lists import Value
from fabopt.export.sheets import Book, Column
from fabopt.fabric.costing.bill import Bill, CableClass
from fabopt.fabric.floor.elevations import Elevations
from fabopt.fabric.groups import places
from fabopt.structs import Ints

PANEL_PORTS = 72
"""Of a panel that is one rack unit high."""


class _ClassCells(NamedTuple):
    """What the rows of one class of cable share. Each list has end A, then end B."""

    network: str
    splits: list[bool]
    optics: list[str | None]
    medium: tuple[str | float, ...]
    """The last cells of a row."""


def add_cables(book: Book, bill: Bill, elevations: Elevations) -> None:
    """A row for each link. Cages and legs count from 1, and a cage with one port has no leg."""
    names = bill.graph.device_names
    name_width = max(map(len, names))
    rack_width = min(max(map(len, elevations.racks.name)), 40)
    columns = [Column("Cable", 10), Column("Label", 2 * name_width + 20), Column("Network", 14)]
    for end in "AB":
        columns += Column(f"{end} device", name_width + 4), Column(f"{end} rack", rack_width + 3)
        columns += [Column(f"{end} {title}", 11, "0") for title in ("U", "port", "cage", "leg")]
        columns.append(Column(f"{end} optic", 24))
    columns += Column("Gb/s", 10, "0"), Column("Medium", 12), Column("Length (m)", 15, "0")
    columns.append(Column("Cable or fiber", 34))
    columns += [Column(f"{end} {title}", 11) for title in ("socket", "panel") for end in "AB"]
    rows = _rows(bill, names, elevations.device_u.tolist())
    book.long_table("Cables", columns, rows, len(bill.graph.links.a))


def _rows(bill: Bill, names: list[str], units: list[int]) -> Iterator[tuple[Value, ...]]:
    links = bill.graph.links
    racks = bill.graph.rack_names()
    a_first, b_first = _first_in_cage(links.a, links.a_cage), _first_in_cage(links.b, links.b_cage)
    a_leg, b_leg = (legs + 1 for legs in bill.graph.legs())
    a_fiber, b_fiber = _fiber_end(bill, 0, a_first, a_leg), _fiber_end(bill, 1, b_first, b_leg)
    numbers = _cable_numbers(bill, (a_first, b_first), (a_fiber.first, b_fiber.first))
    fiber_ends = a_fiber.socket, b_fiber.socket, *_panel_ports(bill, a_fiber, b_fiber)
    digits = len(str(numbers.max(initial=0)))
    kinds = [_cells(kind) for kind in bill.classes]
    a_end = links.a, links.a_port, links.a_cage + 1, a_leg
    b_end = links.b, links.b_port, links.b_cage + 1, b_leg
    for chunk in in_chunks(bill.class_of_link, numbers, *a_end, *b_end, *fiber_ends):
        for kind, number, *ends in chunk:
            network, splits, optics, medium = kinds[kind]
            cable = f"C{number:0{digits}}"
            tags = []
            cells = list[Value]()
            for end, (device, port, cage, leg) in enumerate((ends[:4], ends[4:8])):
                name, split = names[device], splits[end]
                tags.append(f"{name}:{cage}/{leg}" if split else f"{name}:{cage}")
                cells += name, racks[device], units[device], port, cage
                cells += leg if split else None, optics[end]
            sockets = [socket or None for socket in ends[8:10]]
            panels = [_panel_position(port) for port in ends[10:]]
            label = f"{cable} {tags[0]} > {tags[1]}"
            yield cable, label, network, *cells, *medium, *sockets, *panels


def _cells(kind: CableClass) -> _ClassCells:
    hookup, ends = kind.hookup, kind.link_type.cabling.ends
    names = [item.name.replace(" (branded)", "") for item in kind.end_items]
    optics = [name if hookup.fiber else None for name in names]
    part = hookup.fiber.name if hookup.fiber else names[1].rpartition(", ")[0]
    part += " trunk" if kind.is_trunk else ""
    part += " through a shuffle" if hookup.joint == "shuffle" else ""
    part = f"{hookup.jumpers} x {part}" if hookup.jumpers > 1 else part
    splits = [ends.lower_ports > 1, ends.upper_ports > 1]
    return _ClassCells(kind.network, splits, optics, (ends.gbps, hookup.kind, kind.length_m, part))


def _first_in_cage(device: Ints, cage: Ints) -> Ints:
    """By link, the first link in the same cage."""
    keys = device.astype(np.int64) << 32 | cage
    _, first, of_link = np.unique(keys, return_index=True, return_inverse=True)
    firsts: Ints = first[of_link]
    return firsts


class _FiberEnd(NamedTuple):
    """By link, at one end."""

    socket: Ints
    """The first that it takes of its transceiver, from 1; 0 on a whole cable."""
    first: Ints
    """The first link in the same socket."""


def _fiber_end(bill: Bill, end: int, cage: Ints, leg: Ints) -> _FiberEnd:
    by_class = [(kind.hookup.seats[end].ways, kind.hookup.jumpers) for kind in bill.classes]
    ways, jumpers = np.array(by_class, np.int64).reshape(-1, 2)[bill.class_of_link].T
    place = (leg - 1) // ways
    _, first, of_link = np.unique(cage << 16 | place, return_index=True, return_inverse=True)
    return _FiberEnd(place * jumpers + (jumpers > 0), first[of_link])


def _panel_ports(bill: Bill, a: _FiberEnd, b: _FiberEnd) -> list[Ints]:
    """By end and link: the first port that it takes of its rack's panels, from 1; or 0."""
    links, devices = bill.graph.links, bill.graph.devices
    needs = np.array([kind.hookup.jumpers * kind.is_trunk for kind in bill.classes], np.int64)
    count, device = len(links.a), np.r_[links.a, links.b]
    first, width = np.r_[a.first, b.first + count], np.tile(needs[bill.class_of_link], 2)
    sockets = np.flatnonzero((width > 0) & (first == np.arange(2 * count)))
    racks = (devices.hall.astype(np.int64) << 32 | devices.rack)[device]
    sockets = sockets[np.argsort(racks[sockets], kind="stable")]
    rack_of = np.unique(racks[sockets], return_inverse=True)[1]
    before = np.cumsum(width[sockets]) - width[sockets]
    ports = np.zeros(2 * count, np.int64)
    ports[sockets] = 1 + before - before[np.arange(len(sockets)) - places(rack_of)]
    return [ports[first[:count]], ports[first[count:]]]


def _panel_position(port: int) -> str | None:
    panel, place = divmod(port - 1, PANEL_PORTS)
    return f"P{panel + 1}:{place + 1}" if port else None


def _cable_numbers(bill: Bill, cages: tuple[Ints, Ints], sockets: tuple[Ints, Ints]) -> Ints:
    """The links of one cable or splitter share a number. Those through a shuffle have their own."""
    own = np.arange(len(bill.class_of_link))
    first = np.choose(
        np.array([_carrier(kind) for kind in bill.classes], np.int64)[bill.class_of_link],
        [own, *cages, *sockets],
    )
    numbers: Ints = np.cumsum(first == own)[first]
    return numbers


def _carrier(kind: CableClass) -> int:
    """What holds a cable's wide end: nothing, a cage (1 and 2) or a socket (3 and 4)."""
    hookup, ends = kind.hookup, kind.link_type.cabling.ends
    if not hookup.fiber:
        return 1 if ends.lower_ports > ends.upper_ports else 2
    if hookup.joint == "shuffle":
        return 0
    return 3 if hookup.seats[0].ways > hookup.seats[1].ways else 4
