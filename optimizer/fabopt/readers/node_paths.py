"""A topology from each node's path through the network, as Kubernetes and clouds give it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from fabopt.errors import InputError
from fabopt.host_lists import MAX_HOSTS, fold_hosts, name_order
from fabopt.readers.slurm.slurm_topology import MAX_LEVELS, SlurmTopology, numbered, to_root

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


class NodePath(NamedTuple):
    """Where one node is."""

    name: str
    zone: str
    """No job spans two."""
    units: tuple[str, ...]
    """From the top down, as many for each node. A unit is known by its whole path."""
    domain: str
    """Its NVLink domain, or empty."""
    field: str
    """Where the file says this."""


def check_names(names: Sequence[str], field: str) -> None:
    """Names go into host lists and launch files, so nothing else may stand in their place.

    `field` is where the file has each, with braces for its index.
    """
    if len(names) > MAX_HOSTS:
        raise InputError(f"{len(names):,} nodes pass the limit of {MAX_HOSTS:,}")
    seen = set[str]()
    for index, name in enumerate(names):
        at = field.format(index)
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{at}: {name[:80]!r} is not a node's name; use letters, digits, - _ and ."
            )
        if name in seen:
            raise InputError(f"{at}: node {name} is listed {names.count(name)} times; keep one")
        seen.add(name)


def of_one_type(type_of_node: dict[str, str], wanted: Collection[str] | None) -> set[str]:
    """The nodes of the type of machine that the wanted ones have."""
    asked = type_of_node.keys() & (wanted or ()) or type_of_node.keys()
    types = Counter(type_of_node[name] for name in sorted(asked) if type_of_node[name])
    if len(types) > 1:
        counts = ", ".join(f"{count:,} of {kind[:40]!r}" for kind, count in types.most_common(4))
        raise InputError(f"the nodes are of several types ({counts}); give --nodes those of one")
    return {name for name, kind in type_of_node.items() if not kind or kind in types}


def sentences(names_by_reason: dict[str, Collection[str]]) -> tuple[str, ...]:
    return tuple(
        f"{fold_hosts(names):.200}: {why}." for why, names in names_by_reason.items() if names
    )


def topology_of(nodes: Iterable[NodePath], notes: Sequence[str]) -> SlurmTopology:
    ordered = sorted(nodes, key=lambda node: (name_order(node.name), node.name))
    depth, told = len(ordered[0].units), list(notes)
    if depth >= MAX_LEVELS:
        raise InputError(f"{depth} levels pass the limit of {MAX_LEVELS - 1}")
    kept = _levels_above_domains(ordered, depth)
    if kept < depth:
        told.append(f"NVLink domains span units, so only the top {kept} of {depth} levels count.")
    levels = [numbered((n.zone, n.units[:top]) for n in ordered) for top in range(kept, -1, -1)]
    if zones := max(levels[-1]):
        told.append(f"The nodes are in {zones + 1:,} zones, and a job stays in one.")
    if kept and levels[-2] != levels[-1]:
        told.append("The top units are taken to be joined, which the file does not say.")
    told.append("The baseline is what Slurm would choose in this tree.")
    domains: list[Hashable] = [node.domain or (node.name,) for node in ordered]
    return SlurmTopology(
        tuple(node.name for node in ordered),
        to_root(levels),
        tuple(told),
        domains=numbered(domains) if any(node.domain for node in ordered) else None,
    )


def _levels_above_domains(nodes: Sequence[NodePath], depth: int) -> int:
    """A domain must lie within a leaf, so levels that split one are dropped."""
    members = defaultdict[str, list[NodePath]](list)
    for node in nodes:
        if node.domain:
            members[node.domain].append(node)
    for domain, (first, *others) in members.items():
        for other in others:
            while first.units[:depth] != other.units[:depth]:
                depth -= 1
            if first.zone != other.zone or not depth:
                raise InputError(
                    f"{other.field}: {first.name} and {other.name} share the NVLink domain "
                    f"{domain[:80]!r}, but no unit of the network; correct one of them"
                )
    return depth
