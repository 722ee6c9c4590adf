"""Which hosts compute. The others, such as fabric managers, are service hosts."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array, csr_array

from fabopt.fabric.imported.peers import full_count, name_family
from fabopt.structs import Flags, Ints

MANAGER_NAME = re.compile(r"(?<![a-z])(?:manager|ufm|opensm)(?![a-z])", re.I)
_MOST_MANAGERS = 4
"""More hosts of one such name are a cluster that happens to be called so."""


def find_compute_hosts(
    names: Sequence[str], is_named: Flags, to_leaves: csr_array
) -> tuple[Flags, int]:
    """Those with over half of the usual links, and all that are named as these are; and the links.

    `to_leaves` counts the links from each host to each leaf.
    """
    links = to_leaves.sum(axis=1)
    families, family = np.unique([name_family(name) for name in names], return_inverse=True)
    is_open = _narrowed(links > 0, is_named)
    manages = np.array([bool(MANAGER_NAME.search(name)) for name in families])
    manages &= np.bincount(family, is_open) <= _MOST_MANAGERS
    is_open = _narrowed(is_open, ~manages[family])
    is_open &= ~np.isin(family, _guests(family, is_open, to_leaves))
    ports = full_count(np.repeat(links[is_open], links[is_open]))
    return is_open & np.isin(family, family[is_open & (2 * links > ports)]), ports


def _narrowed(hosts: Flags, wanted: Flags) -> Flags:
    return hosts & wanted if (hosts & wanted).any() else hosts


def _guests(family: Ints, is_open: Flags, to_leaves: csr_array) -> list[int]:
    """The families that take spare ports on the leaves of the main one, and follow no rails."""
    sizes = np.bincount(family[is_open], minlength=1)
    if 2 * sizes.max() <= sizes.sum():
        return []
    is_main = is_open & (family == sizes.argmax())
    main, guests = to_leaves[is_main].tocsc(), []
    main_hosts = np.diff(main.indptr)
    for other in np.unique(family[is_open & ~is_main]).tolist():
        own = to_leaves[is_open & (family == other)]
        leaves, hosts = np.unique(own.indices, return_counts=True)
        is_outnumbered = 2 * np.count_nonzero(hosts <= main_hosts[leaves]) >= len(leaves)
        rows = range(own.shape[0])
        # One host may have lost some links, but hardly each of several.
        if is_outnumbered and not any(_fits(own[[row]], main, len(rows) > 1) for row in rows):
            guests.append(other)
    return guests


def _fits(host: csr_array, others: csc_array, exactly: bool) -> bool:
    """Whether one of the others has all of this host's links, and if `exactly` no more."""
    covers = (others[:, host.indices].toarray() >= host.data).all(axis=1)
    if exactly:
        covers &= others.sum(axis=1) == host.sum()
    return bool(covers.any())
