"""The best that the tiers above a leaf can offer, for each leaf model and speed of uplink."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fabopt.catalog.parts import Switch
from fabopt.fabric.compute_links import ComputeLinks, uplink_speeds
from fabopt.fabric.context import DesignContext
from fabopt.fabric.costing.link_types import LinkTypes, uplink_kind
from fabopt.fabric.floor.distances import by_tray_m, stock_for
from fabopt.fabric.records import ANY_MEDIUM, FLOOR_USD, FLOOR_W, MAX_TIERS, TRUNK, Link
from fabopt.search.bounds.partial_cost import UplinkFamily, near_nodes_by_stock, set_mean_top_prices
from fabopt.search.bounds.trunks import TrunkFloors
from fabopt.structs import Ints, Table, joined, new_table

FamilyNumbers = dict[tuple[str, int], int]
"""By leaf model and uplink speed."""


class _Unplaced(NamedTuple):
    """What holds for any number of nodes in any halls."""

    families: Table[UplinkFamily]
    numbers: FamilyNumbers
    links: list[Ints]
    """Of each family but the first."""


def uplink_families(
    context: DesignContext, trunks: TrunkFloors
) -> tuple[Table[UplinkFamily], FamilyNumbers]:
    """The first is that of a leaf with no way up."""
    fabric, site = context.instance.fabric, context.site
    leaves = tuple(
        (leaf, tuple(uplink_speeds(leaf, context.nic, fabric))) for leaf in context.switches(0)
    )
    shared = _unplaced(context.compute_links, leaves)
    families, is_one_hall = shared.families.copy(), math.isinf(site.min_trunk_m)
    media = context.links["media"][:, TRUNK, stock_for(by_tray_m(min(site.min_trunk_m, 1e9)))]
    near_nodes = near_nodes_by_stock(site)
    for family, links in zip(families[1:], shared.links, strict=True):
        family.trunk_usd = math.inf if is_one_hall else media[links, FLOOR_USD].min()
        family.most_top_links = trunks.most_links(context.links, links)
        family.further_usd = trunks.further_usd[links].min()
        trunk_w = 0.0 if is_one_hall else media[links, FLOOR_W].min()
        set_mean_top_prices(family, site, near_nodes, trunk_w)
    return families, shared.numbers


@lru_cache(maxsize=8)
def _unplaced(
    compute: ComputeLinks, leaves: tuple[tuple[Switch, tuple[int, ...]], ...]
) -> _Unplaced:
    rows, numbers, members = LinkTypes(compute.types).rows, {}, list[Ints]()
    families = [new_table(UplinkFamily, 1)]
    families[0]["gbps"] = families[0]["leaf_ports"] = 1
    by_kind: dict[tuple[object, ...], int] = {}
    between = np.array(list(compute.between_switches.values()), np.int64)
    uppers = (link.upper.name for link in compute.types)
    kinds = dict(zip(uppers, rows["uplink_kind"].tolist(), strict=False))
    for leaf, speeds in leaves:
        for gbps in speeds:
            if (key := (uplink_kind(leaf), gbps)) not in by_kind:
                of_speed = between[rows["gbps"][between] == gbps]
                links = _links_above(rows, of_speed, kinds.get(leaf.name, -1))
                by_kind[key] = len(families) if len(links) else 0
                if len(links):
                    families.append(_family(rows[links]))
                    members.append(links)
            numbers[leaf.name, gbps] = by_kind[key]
    return _Unplaced(joined(*families), numbers, members)


def _links_above(links: Table[Link], of_speed: Ints, leaf_kind: int) -> Ints:
    """Those of some link types that a fabric could have, if its leaves have this `uplink_kind`."""
    lower, upper = links["lower_kind"][of_speed], links["uplink_kind"][of_speed]
    is_above = lower == leaf_kind
    for _ in range(MAX_TIERS - 2):
        is_above |= np.isin(lower, upper[is_above])
    above: Ints = of_speed[is_above]
    return above


def _family(rows: Table[Link]) -> Table[UplinkFamily]:
    one = new_table(UplinkFamily, 1)
    family, media = one[0], rows["media"]
    family.gbps, family.leaf_ports = rows[0].gbps, rows["lower_ports"].max()
    family.link_usd = media[:, ANY_MEDIUM, :, FLOOR_USD].min(axis=0)
    family.link_w = np.minimum(
        media[:, ANY_MEDIUM, :, FLOOR_W].min(axis=0), media[:, TRUNK, 0, FLOOR_W].min()
    )
    family.most_ports = (rows["cages"] * rows["upper_ports"]).max()
    ports = np.maximum(rows["upper_ports"], family.leaf_ports) * (
        rows["cages"] + rows["uplink_cages"]
    )
    family.port_usd = (rows["switch_usd"] / ports).min()
    family.port_w = (rows["switch_w"] / ports).min()
    family.latency_ns = rows["latency_ns"].min()
    return one
