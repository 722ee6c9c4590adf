"""The things that a bill lists, with what a buyer needs to order each."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from fabopt.catalog.parts import Entry, Fiber, Medium, PortMode, Stocked, Switch
from fabopt.catalog.plugs import Form
from fabopt.fabric.costing import prices
from fabopt.fabric.costing.cages import Ends, cages_of
from fabopt.fabric.costing.hookups import Hookup, Piece, PieceKind, Seat
from fabopt.instance.instance import Procurement

Category = Literal["servers", "switches", "optics", "cables", "other"]
Kind = (
    Literal["server", "switch", "device", "transceiver", "cable"]
    | PieceKind
    | Literal["license", "support", "labor", "spare", "reserve", "lease"]
)

_KIND_WORDS = {
    "cat6": "Cat6 cable",
    "dac": "passive copper cable",
    "acc": "active copper cable",
    "aec": "active electrical cable",
    "aoc": "active optical cable",
    "multimode": "multimode (SR)",
    "coherent": "coherent (ZR)",
}


class Item(NamedTuple):
    """Something that is bought for one network. Servers have the network `none`."""

    network: str
    name: str
    category: Category
    unit_usd: float
    entry: Entry | None = None
    """The catalog entry that its price comes from."""
    kind: Kind = "device"
    description: str = ""
    part_number: str = ""
    length_m: float | None = None
    sockets: int = 0
    """Optical, of one unit. A panel port has one on each side."""
    plugs: int = 0
    price_fields: tuple[str, ...] = ("price_usd",)
    """Those of `entry` that its price comes from."""

    @property
    def has_builtin_price(self) -> bool:
        """In whole or in part."""
        if self.entry is None or "length_prices" in self.price_fields:
            return False
        own = self.entry.own_prices
        return not set(self.price_fields) <= set(own) if own else self.entry.builtin_price

    def as_share_of(self, part: "Item") -> "Item":
        """Its price is then only as sure as that part's."""
        return (
            self._replace(entry=part.entry, price_fields=part.price_fields)
            if self.unit_usd
            else self
        )


class BillLine(NamedTuple):
    """One item to buy, and how many."""

    item: Item
    quantity: int

    @property
    def total_usd(self) -> float:
        return round(self.quantity * self.item.unit_usd, 2)

    @property
    def is_for_spares(self) -> bool:
        return self.item.kind in ("spare", "reserve")


def summed(lines: Iterable[BillLine]) -> list[BillLine]:
    """One line for each item, in the order in which they first come."""
    quantities = Counter[Item]()
    for item, quantity in lines:
        quantities[item] += quantity
    return [BillLine(item, quantity) for item, quantity in quantities.items()]


def part_number(entry: Entry, length_m: float | None = None) -> str:
    """The maker's. A length that it does not stock has none."""
    number = next(iter(entry.part_numbers), "")
    if number and isinstance(entry, Stocked) and entry.lengths_m and length_m:
        if length_m not in entry.lengths_m:
            return ""
        if entry.length_code:
            return f"{number}{entry.length_code}{length_m:03g}"
    return number


def switch_item(network: str, switch: Switch, terms: Procurement) -> Item:
    protocol = "InfiniBand" if switch.modes[0].protocol == "infiniband" else "Ethernet"
    cages = [_cage_words(switch.cages, switch.modes, switch.cage)]
    if switch.uplink_cages:
        cages.append(_cage_words(switch.uplink_cages, switch.uplink_modes, None))
    words = f"{protocol} switch, {' and '.join(cages)}, {switch.rack_units}U"
    usd = prices.switch_usd(switch, terms)
    return Item(network, switch.name, "switches", usd, switch, "switch", words, part_number(switch))


def _cage_words(count: int, modes: tuple[PortMode, ...], form: Form | None) -> str:
    widest = max(cages_of(modes, form, in_switch=True), key=lambda cage: cage.gbps)
    return f"{count} x {widest.gbps}G {widest.form}"


def module_item(network: str, seat: Seat, ends: Ends, terms: Procurement) -> Item:
    part = seat.part
    family = _KIND_WORDS.get(part.kind, f"single-mode ({part.kind.upper()})")
    words = f"{part.gbps}G {family} transceiver, {seat.plug}, to {part.reach_m:,g} m"
    name = part.name + (f" {seat.plug}" if len(part.plugs) > 1 else "")
    item = _medium_item(network, name, part, words, None, ends, terms)
    return item._replace(category="optics", kind="transceiver", sockets=seat.sockets)


def cable_item(
    network: str, hookup: Hookup, length_m: float, ends: Ends, terms: Procurement
) -> Item:
    part = hookup.upper
    narrow, wide = hookup.seats[::-1] if ends.lower_ports > ends.upper_ports else hookup.seats
    legs = f"{part.legs} x " if part.legs > 1 else ""
    words = f"{part.gbps}G {_KIND_WORDS[part.kind]}, {wide.plug} to {legs}{narrow.plug}"
    has_forms = max(len(part.plugs), len(part.leg_plugs)) > 1
    name = part.name + (f" {wide.plug} to {narrow.plug}" if has_forms else "")
    return _medium_item(network, name, part, f"{words}, {length_m:g} m", length_m, ends, terms)


def _medium_item(
    network: str,
    name: str,
    part: Medium,
    words: str,
    length_m: float | None,
    ends: Ends,
    terms: Procurement,
) -> Item:
    number = part_number(part, length_m)
    if part.branded_usd and ends.branded:
        name += " (branded)"
    elif part.branded_usd and number:
        words, number = f"{words}; any maker's equivalent of {number}", ""
    name += f", {length_m:g} m" if length_m else ""
    usd = prices.medium_usd(part, ends.branded, terms, length_m)
    field = "branded_usd" if ends.branded and part.branded_usd is not None else "price_usd"
    fields = (field if part.usd_at(length_m, ends.branded) is None else "length_prices",)
    item = Item(network, name, "cables", usd, part, "cable", words, number, length_m)
    return item._replace(price_fields=fields)


def piece_item(network: str, piece: Piece, terms: Procurement) -> Item:
    kind, fiber, length_m, _ = piece
    item = Item(network, fiber.name, "cables", prices.piece_usd(piece, terms), fiber, kind)
    item, glass = item._replace(price_fields=_piece_fields(piece)), _fiber_words(fiber)
    if kind == "panel":
        words = f"Port of a patch panel, {glass}"
        return item._replace(name=f"{fiber.name} patch-panel port", description=words, sockets=2)
    if kind == "shuffle":
        words = f"Port of a shuffle panel, {glass}, made to the cable map"
        return item._replace(name=f"{fiber.name} shuffle port", description=words, sockets=1)
    what = {"trunk": "One connector's fibers of a trunk", "splitter": f"1:{fiber.legs} splitter"}
    return item._replace(
        name=f"{fiber.name}{' trunk' * (kind == 'trunk')}, {length_m:g} m",
        description=f"{what.get(kind, 'Jumper')}, {glass}, {length_m:g} m",
        part_number="" if kind == "trunk" else part_number(fiber, length_m),
        length_m=length_m,
        plugs=1 + fiber.legs,
    )


def _piece_fields(piece: Piece) -> tuple[str, ...]:
    if not piece.length_m:
        return ("patch_port_usd" if piece.kind == "panel" else "shuffle_port_usd",)
    is_quoted = prices.quoted_piece_usd(piece) is not None
    return ("length_prices",) if is_quoted else ("price_usd", "usd_per_m")


def _fiber_words(fiber: Fiber) -> str:
    connector = fiber.connector and fiber.connector.upper()
    return " ".join(filter(None, (fiber.glass, connector))) or fiber.name
