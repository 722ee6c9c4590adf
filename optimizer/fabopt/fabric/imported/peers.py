"""What most of a device's peers have, and which devices hang together."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from fabopt.fabric.graph import UNKNOWN
from fabopt.structs import Ints


def usual(values: Ints | Sequence[int]) -> int:
    """The largest value that a quarter reach. Damage only takes away, so this errs high."""
    ordered = np.sort(values)
    return int(ordered[3 * len(ordered) // 4]) if len(ordered) else 0


def full_count(counts: Ints) -> int:
    """The usual number of links, if half have it. Else the damage is wide, and few are whole."""
    due = usual(counts)
    if 2 * np.count_nonzero(counts == due) >= len(counts):
        return due
    return int(np.sort(counts)[99 * len(counts) // 100])


def name_family(name: str) -> str:
    """`gpu001` and `gpu002` are of one family."""
    return re.sub(r"\d+", "#", name)


def link_counts(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    return coo_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape).tocsr()


def components(count: int, a: Ints, b: Ints) -> Ints:
    """By device, the number of the part that these links join it to."""
    labels: Ints = connected_components(link_counts(a, b, (count, count)), directed=False)[1]
    return labels


def majority(voters: Ints, votes: Ints, count: int) -> Ints:
    """For each of so many voters, its most frequent vote; UNKNOWN if it cast none."""
    result = np.full(count, UNKNOWN)
    voters, votes = voters[votes != UNKNOWN], votes[votes != UNKNOWN]
    keys, uses = np.unique(voters.astype(np.int64) << 32 | votes, return_counts=True)
    keys = keys[np.lexsort((-uses, keys >> 32))]
    firsts = keys[np.unique(keys >> 32, return_index=True)[1]]
    result[firsts >> 32] = firsts & 0xFFFF_FFFF
    return result


def switch_groups(members: Ints, switches: Ints, count: int) -> Ints:
    """By device, a label that the switches over one set of members share; else UNKNOWN.

    Members are of a set if they share most of their switches, so a stray cable joins no two sets.
    """
    if not len(members):
        return np.full(count, UNKNOWN)
    size = int(members.max()) + 1
    sets = _alike_sets(link_counts(members, switches, (size, count)))
    # Of two sets with as many links to a switch, that with more links in all takes it.
    rank = np.argsort(np.argsort(-np.bincount(sets[members], minlength=size), kind="stable"))
    return majority(switches, rank[sets[members]], count)


def _alike_sets(links: csr_array) -> Ints:
    """By member, its set. One that reaches more switches than most may be like two sets at once.

    So it joins no others, and goes with the member whose switches take most of its links.
    """
    touches = (links > 0).astype(np.int32)
    degree, shared = touches.sum(axis=1), (touches @ touches.T).tocoo()
    one, other = degree[shared.row], degree[shared.col]
    alike = (2 * shared.data > np.minimum(one, other)) & (4 * shared.data >= np.maximum(one, other))
    a, b = shared.row[alike], shared.col[alike]
    is_wide = degree > np.quantile(degree[degree > 0], 0.5, method="lower")
    joins, leans = is_wide[a] == is_wide[b], is_wide[a] & ~is_wide[b]
    sets = components(len(degree), a[joins], b[joins])
    if leans.any():
        a, b = a[leans], b[leans]
        order = np.lexsort((b, -(links @ touches.T).sorted_indices()[a, b], a))
        wide, firsts = np.unique(a[order], return_index=True)
        sets[wide] = sets[b[order[firsts]]]
    return sets
