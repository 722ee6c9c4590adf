"""The types of link that a compute fabric may be built with."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from fabopt.catalog.parts import Nic, Switch
from fabopt.errors import InputError
from fabopt.fabric.costing.link_types import LinkType, LinkTypes, uplink_kind, uplink_modes
from fabopt.fabric.costing.media import Market
from fabopt.instance.choice import allows
from fabopt.instance.fabric import FabricChoice

MAX_MODELS, MAX_LINK_TYPES = 500, 10_000
USUAL_UPLINK_GBPS = 400


@dataclass(frozen=True, eq=False)
class ComputeLinks:
    """Each number is an index into `types`."""

    types: tuple[LinkType, ...]
    from_hosts: dict[tuple[str, int], int]
    """By leaf switch and the ports that a NIC is split into."""
    between_switches: dict[tuple[tuple[object, ...], str, int], int]
    """By the lower switch's `uplink_kind`, the upper switch and the speed."""

    def between(self, lower: Switch, upper: str, gbps: int) -> int | None:
        return self.between_switches.get((uplink_kind(lower), upper, gbps))


def cheapest_of_each_kind(switches: list[Switch]) -> list[Switch]:
    """Without those that differ from another only by a higher price: they can never win."""
    cheapest: dict[tuple[object, ...], Switch] = {}
    unpriced = [name for name in Switch.model_fields if name not in _NOT_OF_THE_PART]
    for switch in sorted(switches, key=lambda switch: (switch.price_usd, switch.name)):
        cheapest.setdefault(tuple(getattr(switch, name) for name in unpriced), switch)
    names = {switch.name for switch in cheapest.values()}
    return [switch for switch in switches if switch.name in names]


_NOT_OF_THE_PART = {"name", "source", "estimates", "builtin_price", "part_numbers"}
_NOT_OF_THE_PART |= {"price_usd", "own_prices", "shipping", "named_only"}


def usual_uplink_gbps(leaf: Switch, nic: Nic) -> int:
    """The leaf's slowest speed from the NIC's or 400 Gb/s up, or else its fastest; 0 if none."""
    speeds = sorted(mode.gbps for mode in uplink_modes(leaf))
    wanted = max(nic.gbps, USUAL_UPLINK_GBPS)
    return next((gbps for gbps in speeds if gbps >= wanted), max(speeds, default=0))


def uplink_speeds(leaf: Switch, nic: Nic, fabric: FabricChoice) -> list[int]:
    """Every speed, unless the instance counts ports between switches: those have the usual one."""
    tiers = fabric.tiers or ()
    counts = [tier.up for tier in tiers] + [tier.down for tier in tiers[1:]]
    choice = fabric.uplink_gbps
    if choice is None and any(count is not None for count in counts):
        choice = usual_uplink_gbps(leaf, nic)
    return sorted({mode.gbps for mode in uplink_modes(leaf) if allows(choice, mode.gbps)})


@lru_cache(maxsize=16)
def compute_links(
    nic: Nic,
    by_tier: tuple[tuple[Switch, ...], ...],
    speeds: tuple[int, ...],
    mixes_vendors: bool,
    market: Market,
    branded: bool,
) -> ComputeLinks:
    models = {model.name: model for models in by_tier for model in models}.values()
    if len(models) > MAX_MODELS:
        raise InputError(
            f"catalog: {len(models):,} of its compute switches differ in more than price, and the "
            f"limit is {MAX_MODELS}; list the candidates in fabric.switch"
        )
    links, from_hosts, between = LinkTypes(), {}, {}
    for leaf, gbps in product(by_tier[0], sorted({mode.gbps for mode in nic.modes})):
        if (link := links.add(nic, leaf, gbps, market, branded)) is not None:
            from_hosts[leaf.name, nic.gbps // gbps] = link
    lowers = {uplink_kind(model): model for model in reversed(models)}
    for (kind, lower), upper in product(reversed(lowers.items()), models):
        for gbps in speeds if mixes_vendors or lower.vendor == upper.vendor else ():
            if (link := links.add(lower, upper, gbps, market, branded)) is not None:
                between[kind, upper.name, gbps] = link
        if len(links.types) > MAX_LINK_TYPES:
            raise InputError(
                f"catalog: its {len(models):,} compute switches can be linked in more ways than "
                f"the limit of {MAX_LINK_TYPES:,}; list the candidates in fabric.switch"
            )
    return ComputeLinks(tuple(links.types), from_hosts, between)
