"""Which devices are hosts, and the tier of each switch."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from fabopt.fabric.graph import UNKNOWN
from fabopt.fabric.imported.peers import name_family
from fabopt.fabric.imported.service_hosts import MANAGER_NAME
from fabopt.structs import Flags, Ints

_SWITCH_NAME = re.compile(
    r"leaf|spine|switch|(?<![a-z])(?:core|agg|tor|sw|ibsw|oob)(?![a-z])", re.I
)
_UPPER_NAME = re.compile(r"core|agg|spine", re.I)
_HOST_NAME = re.compile(r"node|host|server|gpu|dgx|hgx", re.I)


def find_hosts(names: Sequence[str], stated: Mapping[str, bool], links: csr_array) -> Flags:
    """As the file states, else as names tell, else the many small devices around the edge."""
    is_stated = np.array([name in stated for name in names])
    is_host = np.array([stated.get(name, False) for name in names])
    if is_stated.all():
        return is_host
    is_named = np.array([bool(_SWITCH_NAME.search(name)) for name in names])
    is_switch = np.where(is_stated, ~is_host, is_named & ~is_named.all())
    is_open = ~(is_stated | is_switch)
    is_edge = _at_the_edge(links, is_open, is_switch)
    families, family = np.unique([name_family(name) for name in names], return_inverse=True)
    ends = links.tocoo()
    # Hosts do not link to each other, so a family that does holds switches, and has no one role.
    is_mixed = np.isin(family, family[ends.row[family[ends.row] == family[ends.col]]])
    agrees = 2 * np.bincount(family, is_edge) > np.bincount(family, is_open)
    agrees |= np.array([bool(_HOST_NAME.search(n) or MANAGER_NAME.search(n)) for n in families])
    found: Flags = is_host | is_open & np.where(is_mixed, is_edge, agrees[family])
    return found


def _at_the_edge(links: csr_array, is_open: Flags, is_switch: Flags) -> Flags:
    """Devices that are smaller than all their neighbors, and no larger than most such."""
    ports, neighbors, ends = links.sum(axis=1), np.diff(links.indptr), links.tocoo()
    is_small = is_open.copy()
    is_small[ends.row[~is_switch[ends.col] & (ports[ends.col] <= ports[ends.row])]] = False
    for size in (neighbors, ports):
        is_small &= size <= np.bincount(size[is_small], minlength=1).argmax()
    return is_small


def find_tiers(names: Sequence[str], is_host: Flags, links: csr_array) -> Ints:
    """Hops from the nearest host; UNKNOWN for a switch that leads to none."""
    is_leaf = _leaves(is_host, links)
    tiers = _hops(is_host, is_leaf, links)
    third = (s for s in np.flatnonzero(tiers == 3).tolist() if not _UPPER_NAME.search(names[s]))
    idle = [switch for switch in third if _is_wired_as(1, switch, tiers, links)]
    if idle:
        is_leaf[idle] = True
        tiers = _hops(is_host, is_leaf, links)
    tiers[_idle_spines(names, tiers, links)] -= 2
    return tiers


def _idle_spines(names: Sequence[str], tiers: Ints, links: csr_array) -> list[int]:
    """A spine that has lost every link down is reached from above, and seems a tier of its own."""
    top = int(tiers.max())
    if top < 4:
        return []

    def families(tier: int) -> set[str]:
        return {name_family(names[switch]) for switch in np.flatnonzero(tiers == tier).tolist()}

    of_spines = families(top - 2) - families(top - 1)
    is_reached = (links @ (tiers == top).astype(np.int32))[tiers == top - 1] > 0
    is_partial = 2 * is_reached.sum() <= len(is_reached)
    return [
        switch
        for switch in np.flatnonzero(tiers == top).tolist()
        if name_family(names[switch]) in of_spines
        or (is_partial and _is_wired_as(top - 2, switch, tiers, links))
    ]


def _leaves(is_host: Flags, links: csr_array) -> Flags:
    """A spine may hold a management host or two. It lies between much fuller switches."""
    hosts, ends = (links @ is_host.astype(np.int32)) * ~is_host, links.tocoo()
    is_fuller = hosts[ends.col] >= 4 * hosts[ends.row]
    fuller = np.bincount(ends.row, is_fuller, len(hosts))
    is_leaf: Flags = (hosts > 0) & ((fuller < 2) | (hosts > 4))
    return is_leaf


def _hops(is_host: Flags, is_leaf: Flags, links: csr_array) -> Ints:
    tiers, reached, tier = np.where(is_host, 0, UNKNOWN), is_leaf, 1
    while reached.any():
        tiers[reached] = tier
        reached, tier = (links @ reached.astype(np.int32) > 0) & (tiers == UNKNOWN), tier + 1
    return tiers


def _is_wired_as(tier: int, switch: int, tiers: Ints, links: csr_array) -> bool:
    """A switch with no link down left is wired as another of its tier is, and a core seldom is."""

    def row(device: int) -> dict[int, int]:
        span = slice(links.indptr[device], links.indptr[device + 1])
        pairs = zip(links.indices[span].tolist(), links.data[span].tolist(), strict=True)
        return {other: count for other, count in pairs if tiers[other] >= tier}

    own = row(switch)
    peers = [other for other in row(next(iter(own))) if tiers[other] == tier]
    return any(
        all(count <= theirs.get(upper, 0) for upper, count in own.items())
        and 4 * sum(own.values()) > 3 * sum(theirs.values())
        for theirs in map(row, peers[:4])
    )
