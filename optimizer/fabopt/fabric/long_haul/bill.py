"""The bill of materials of the spans."""

from collections.abc import Iterable, Iterator

from fabopt.catalog.parts import Entry
from fabopt.fabric.costing.bill import extra_item
from fabopt.fabric.costing.cold_spares import spare_lines
from fabopt.fabric.costing.items import BillLine, Category, Item, Kind, part_number, summed
from fabopt.fabric.costing.prices import discounted
from fabopt.fabric.long_haul.equipment import ENDS, LitRoute
from fabopt.instance.instance import Procurement

LONG_HAUL = "long-haul"
"""The network that these lines belong to."""


def long_haul_lines(routes: Iterable[LitRoute], terms: Procurement) -> list[BillLine]:
    """Each route keeps its own cold spares, so the routes' prices add up."""
    lines = []
    for lit in routes:
        hardware = list(_hardware(lit, terms))
        lines += [*hardware, *_services(lit, hardware[0].item, terms)]
        lines += spare_lines(hardware, terms.cold_spare_share)
    return [n for n in summed(lines) if n.quantity and (n.item.entry or n.item.unit_usd)]


def route_usd(lit: LitRoute, terms: Procurement) -> float:
    return round(sum(line.total_usd for line in long_haul_lines([lit], terms)), 2)


def _hardware(lit: LitRoute, terms: Procurement) -> Iterator[BillLine]:
    router, optic, line_system, off = lit.router, lit.optic, lit.line_system, terms.discounts
    words = (
        f"Router with {router.cages} x {router.cage_gbps}G and {router.buffer_gb:g} GB of buffer"
    )
    item = _part(router, "switches", "switch", discounted(router.price_usd, off.switches), words)
    yield BillLine(item, ENDS * lit.routers)
    words = f"{optic.gbps}G coherent DWDM transceiver, {optic.reach_km:,g} km"
    item = _part(optic, "optics", "transceiver", discounted(optic.price_usd, off.optics), words)
    yield BillLine(item, ENDS * lit.waves)
    words = "DWDM terminal for one end of a fiber pair, with its cords"
    item = _part(
        line_system, "optics", "device", discounted(line_system.price_usd, off.optics), words
    )
    yield BillLine(item._replace(name=f"{line_system.name} terminal"), ENDS * lit.fiber_pairs)
    amplifier = item._replace(
        name=f"{line_system.name} amplifier",
        unit_usd=discounted(line_system.amplifier_usd, off.optics),
        description="In-line amplifier for one fiber pair",
        part_number="",
        price_fields=("amplifier_usd",),
    )
    yield BillLine(amplifier, lit.amplifiers)


def _services(lit: LitRoute, router: Item, terms: Procurement) -> Iterator[BillLine]:
    span, routers = lit.route.span, ENDS * lit.routers
    lease = Item(
        LONG_HAUL,
        f"leased fiber pair, {lit.route.km:,g} km",
        "other",
        lit.lease_usd,
        lit.line_system if span.lease_usd_per_km is None else None,
        "lease",
        f"Dark fiber from {span.from_} to {span.to}, for the cluster's life",
        length_m=1000 * lit.route.km,
        price_fields=("lease_usd_per_km",),
    )
    yield BillLine(lease, lit.fiber_pairs)
    support_usd = round(terms.support_share * router.unit_usd, 2)
    support = extra_item(LONG_HAUL, f"{router.name} support", "support", support_usd)
    yield BillLine(support.as_share_of(router), routers)
    license_usd, labor_usd = terms.license_usd_per_switch, terms.labor_usd_per_link
    yield BillLine(extra_item(LONG_HAUL, "switch license", "license", license_usd), routers)
    yield BillLine(extra_item(LONG_HAUL, "cabling labor", "labor", labor_usd), lit.waves)


def _part(entry: Entry, category: Category, kind: Kind, usd: float, words: str) -> Item:
    return Item(LONG_HAUL, entry.name, category, usd, entry, kind, words, part_number(entry))
