"""A table with a row for each link: fabopt's own, NetBox's, or a plain one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from fabopt.csv_text import as_typed
from fabopt.errors import InputError
from fabopt.files import StrPath
from fabopt.readers.cabling.cables import Cable, Cabling, distinct, is_host_role, speed_gbps
from fabopt.readers.cabling.patch_panels import through_panels
from fabopt.readers.tables.grids import read_grids
from fabopt.readers.tables.table import MAX_TITLE_ROWS, Table, column_name, table_in
from fabopt.wording import counted

MAX_LINKS = 2_000_000

_SIDES = ("a", "source", "src", "from", "1"), ("b", "target", "dst", "to", "2")
_DEVICES = tuple(
    (f"{x}_device", f"device_{x}", f"side_{x}_device", f"device{digit}", *words, x, *more)
    for (x, *words, digit), more in zip(_SIDES, ((), ("destination",)), strict=True)
)
_PORTS = tuple(
    (*(f"{word}_port" for word in (x, *words)), f"port_{x}", f"termination_{x}", f"side_{x}_name")
    for x, *words, _ in _SIDES
)
_SPEEDS = ("gbps", "gb/s", "speed", "speed_gbps", "speed_gb/s", "bandwidth", "bandwidth_gbps")


def has_link_header(text: str) -> bool:
    """Whether one of a text's first lines names the devices at both ends."""
    for line in text.splitlines()[:MAX_TITLE_ROWS]:
        names = {column_name(cell.strip(' "')) for cell in re.split("[,;\t|]", line)}
        if not any(names.isdisjoint(choices) for choices in _DEVICES):
            return True
    return False


def read_link_table(path: StrPath) -> Cabling:
    """It is read by columns, since there may be a million rows."""
    table = table_in(path, read_grids(path, MAX_LINKS), _DEVICES)
    reasons = _reasons_to_leave_out(table)
    left_out = Counter(filter(None, reasons))
    notes = [f"Left out: {counted(n, 'cable')} {why}." for why, n in left_out.items()]
    lines = [line for line, reason in zip(table.lines, reasons, strict=True) if not reason]
    if not lines:
        raise InputError(f"{path}: no link of the compute network. {' '.join(notes)}")
    columns = _Columns(replace(table, lines=lines))
    result = Cabling(path, "netbox" if columns.is_netbox else "links", notes=notes)
    cables = columns.cables()
    if columns.is_netbox:
        legs = [leg for cable in cables for leg in _legs(cable)]
        cables = through_panels(legs, columns.panels(), result)
    result.cables = distinct(path, cables)
    result.is_host |= columns.roles()
    return result


def _is_compute(network: str) -> bool:
    letters = filter(str.isalpha, unicodedata.normalize("NFKD", network).casefold())
    return "".join(letters) in ("", "compute", "backend")


def _reasons_to_leave_out(table: Table) -> list[str]:
    """By row; empty to keep it. A table of only planned cables is a plan, and is read whole."""
    networks, kinds, statuses = map(table.column_texts, ("network", "type", "status"))
    has_connected = any(status.casefold() == "connected" for status in set(statuses))

    @cache
    def reason(network: str, kind: str, status: str) -> str:
        if not _is_compute(network):
            return "whose network is not compute"
        if kind.casefold() in ("power", "usb"):
            return "for power or USB"
        if has_connected and status.casefold() not in ("", "connected"):
            return "whose status is not Connected"
        return ""

    return list(map(reason, networks, kinds, statuses))


class _Columns:
    def __init__(self, table: Table) -> None:
        def first(choices: tuple[str, ...]) -> str:
            return next((name for name in choices if name in table.headers), "")

        self._table, self._speed = table, first(_SPEEDS)
        self._device_columns = [first(choices) for choices in _DEVICES]
        self._ports = [first(choices) for choices in _PORTS]
        self._devices = [self._typed(column) for column in self._device_columns]
        self.is_netbox = self._ports[0] in ("termination_a", "side_a_name")

    def panels(self) -> set[str]:
        """Only NetBox's import table says of what kind a port is."""
        kinds = self._of_devices("side_a_type", "side_b_type")
        return {
            device
            for device, kind in kinds
            if kind.casefold() in ("dcim.frontport", "dcim.rearport")
        }

    def roles(self) -> dict[str, bool]:
        """Whether each device is a host, for those whose role is stated."""
        stated = {device: role for device, role in self._of_devices("a_role", "b_role") if role}
        return {device: is_host_role(role) for device, role in stated.items()}

    def cables(self) -> list[Cable]:
        (a, b), (a_ports, b_ports) = self._devices, map(self._typed, self._ports)
        speeds, gbps_of = self._table.column_texts(self._speed), cache(speed_gbps)
        rows = zip(self._table.lines, a, a_ports, b, b_ports, speeds, strict=True)
        cables = []
        for (line, _), one, port, other, other_port, speed in rows:
            try:
                gbps = gbps_of(speed)
            except ValueError as error:
                raise self._table.error(line, str(error), self._speed) from None
            if not (one and other):
                column = self._device_columns[1 if one else 0]
                raise self._table.error(line, "no device; is the file cut short?", column)
            cables.append(Cable(one, port, other, other_port, gbps, line))
        return cables

    def _typed(self, column: str) -> list[str]:
        return list(map(cache(as_typed), self._table.column_texts(column)))

    def _of_devices(self, *columns: str) -> Iterator[tuple[str, str]]:
        """Each end's device, with its cell in the column of that end."""
        for devices, column in zip(self._devices, columns, strict=True):
            if column in self._table.headers:
                yield from zip(devices, self._table.column_texts(column), strict=True)


def _legs(cable: Cable) -> list[Cable]:
    ones, others = _netbox_ends(cable.a, cable.a_port), _netbox_ends(cable.b, cable.b_port)
    legs = max(len(ones), len(others))
    pairs = zip(_split(ones, legs), _split(others, legs), strict=True)
    return [Cable(*one, *other, cable.gbps, cable.line) for one, other in pairs]


def _netbox_ends(device: str, port: str) -> list[tuple[str, str]]:
    """NetBox joins the ends of a breakout cable with commas, in no order."""
    if "," in device:
        return [(each, "" if "," in port else port) for each in device.split(",")]
    return [(device, each) for each in sorted(port.split(","))]


def _split(ends: list[tuple[str, str]], legs: int) -> list[tuple[str, str]]:
    """The wide end of a breakout cable has a leg for each narrow one."""
    if len(ends) == legs:
        return ends
    shared = (ends[leg % len(ends)] for leg in range(legs))
    return [(device, port and f"{port}/{leg}") for leg, (device, port) in enumerate(shared, 1)]
