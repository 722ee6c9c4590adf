"""The types of the links that compute leaves have beside their tree: managers' and peers'."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from fabopt.catalog.parts import PortMode
from fabopt.fabric.costing.cages import Cage, Ends, cages_of
from fabopt.fabric.costing.link_types import LeafUse, LinkType
from fabopt.fabric.costing.media import cabling_of

_SPLIT_GBPS = 400
"""NVIDIA's SuperPOD splits a port of this speed between its two managers."""
_OSFP_LANE_GBPS = 100


@lru_cache(maxsize=1024)
def leaf_link_types(host: LinkType, manager_links: int, peer_links: int) -> tuple[LinkType, ...]:
    """For leaves whose links down are of the type `host`."""
    cage = host.cabling.ends.upper
    types = list(_manager_types(host, manager_links)) if manager_links else []
    if peer_links:
        ends = Ends(cage, cage, host.cabling.ends.branded, from_host=False)
        use = LeafUse("peer", peer_links, host)
        types.append(replace(_link_type(ends, use), lower=host.upper))
    return tuple(types)


def _manager_types(host: LinkType, links: int) -> Iterator[LinkType]:
    use, mode = LeafUse("manager", links, host), host.mode
    cage, branded = host.cabling.ends.upper, host.cabling.ends.branded
    yield _link_type(Ends(_manager_cage(mode), cage, branded, from_host=True), use)
    halves = {"gbps": mode.gbps // 2, "ports_per_cage": 2 * mode.ports_per_cage}
    if mode.gbps == _SPLIT_GBPS and (split := mode.model_copy(update=halves)) in host.upper.modes:
        cage = cage._replace(mode=split)
    ends = Ends(_manager_cage(cage.mode), cage, branded, from_host=True, shares_module=True)
    yield _link_type(ends, use)


def _manager_cage(mode: PortMode) -> Cage:
    """A manager has single-port cards."""
    form = "osfp-flat" if mode.lane_gbps >= _OSFP_LANE_GBPS else None
    own = mode.model_copy(update={"ports_per_cage": 1, "cage": form})
    return cages_of([own], None, in_switch=False)[0]


def _link_type(ends: Ends, use: LeafUse) -> LinkType:
    leaf, market = use.host_link.upper, use.host_link.market
    return LinkType(None, leaf, ends.upper.mode, cabling_of(market, ends), market, use=use)
