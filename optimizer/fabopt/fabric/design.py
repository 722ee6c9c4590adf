"""A design: a shape, the hall of its core, and the islands that stand in each hall."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.costing.hall_totals import hall_table
from fabopt.fabric.costing.totals import FAR_END_WATTS, WATTS, Totals
from fabopt.fabric.floor.geometry import Footprint, footprints, trunk_m
from fabopt.fabric.groups import Units, split, tree_of
from fabopt.fabric.hierarchy import Hierarchy
from fabopt.fabric.records import Shape
from fabopt.fabric.stages import group_nodes, group_switches
from fabopt.fabric.topology.kinds import topology_of
from fabopt.structs import Flags, Floats, Ints, Table, readable


class Island(NamedTuple):
    """An island; where the shape has none, a run of blocks in one hall."""

    hall: int
    nodes: int
    spares: int


@dataclass(frozen=True, eq=False)
class Design:
    """Nodes are numbered island by island, the fullest hall first and its largest island first."""

    context: DesignContext
    shape: Shape
    core: int
    islands: tuple[Island, ...]

    @property
    def hierarchy(self) -> Hierarchy:
        shape = self.shape
        return Hierarchy(
            topology=topology_of(shape),
            tier_count=int(shape.tier_count),
            tree=self.tree,
            slices=tuple(shape.slices.tolist()),
            hosts_per_node=self.context.node.hosts,
            nic_ports=int(shape.nic_ports),
            is_routed=bool(shape.routed),
            is_active=self.is_active,
        )

    @cached_property
    def tree(self) -> list[Units]:
        halls, nodes, _ = np.array(self.islands, np.int64).T
        return tree_of(self.shape, nodes, halls)

    @cached_property
    def footprints(self) -> Table[Footprint]:
        context = self.context
        return readable(
            Footprint, footprints(self.shape, context.links, context.halls, context.site)
        )

    @cached_property
    def hall_nodes(self) -> list[int]:
        nodes = [0] * len(self.context.halls)
        for island in self.islands:
            nodes[island.hall] += island.nodes
        return nodes

    @cached_property
    def group_of_node(self) -> list[Ints]:
        """By tier below the top stage."""
        return [np.repeat(np.arange(len(groups.nodes)), groups.nodes) for groups in self.tree[1:]]

    @cached_property
    def hall_rows(self) -> Floats:
        """A row of `Totals` for each hall, whose `watts` include the far ends of its trunks."""
        halls = enumerate(self.hall_nodes)
        return np.array([self.hall_table(hall, self.top_sizes(hall), n)[-1] for hall, n in halls])

    @cached_property
    def hall_totals(self) -> Floats:
        """The same, with `watts` that are what is drawn in that hall."""
        rows = self.hall_rows.copy()
        rows[:, WATTS] -= rows[:, FAR_END_WATTS]
        rows[self.core, WATTS] += rows[:, FAR_END_WATTS].sum()
        return rows

    @property
    def totals(self) -> Totals:
        return Totals(*self.hall_totals.sum(axis=0).tolist())

    @cached_property
    def is_active(self) -> Flags:
        """By node: false for hot spares, which take an island's spare ports and then its end."""
        active = np.ones(self.context.nodes, np.bool_)
        on_spare_port = self.tree[0].place >= self.shape.children[0] - self.shape.spare_children
        start = 0
        for _, nodes, spares in self.islands:
            if spares:
                order = np.argsort(on_spare_port[start : start + nodes], kind="stable")
                active[start + order[-spares:]] = False
            start += nodes
        return active

    def top_sizes(self, hall: int) -> Ints:
        """The nodes of each child of the top stage in a hall."""
        sizes = np.array([i.nodes for i in self.islands if i.hall == hall], np.int64)
        return split(sizes, group_nodes(self.shape, int(self.shape.top) - 1))[0]

    def trunk_m(self, hall: int) -> float:
        return trunk_m(self.shape, self.footprints, self.context.halls, hall, self.core)

    def hall_table(self, hall: int, sizes: Ints, fewest_nodes: int = 0) -> Floats:
        """The totals that a hall would have, from so many nodes on, as such islands fill up."""
        context = self.context
        return hall_table(
            self.shape,
            context.links,
            self.footprints[hall],
            context.halls[hall],
            context.site,
            context.side_load,
            sizes,
            self.trunk_m(hall),
            fewest_nodes,
        )

    def switch_count(self, tier: int) -> int:
        groups = len(self.tree[tier + 1].nodes) if tier < self.shape.top else 1
        return groups * group_switches(self.shape, tier)


def filled_islands(
    shape: Shape, hall_nodes: Sequence[int], spares: int, spares_at_end: bool = False
) -> tuple[Island, ...]:
    """The islands that the solver makes of the halls' nodes: full ones, and at most one rest."""
    halls = np.arange(len(hall_nodes))
    sizes = np.array(hall_nodes, np.int64)
    if shape.top > 1:
        sizes, halls = split(sizes, group_nodes(shape, int(shape.top) - 1))
    pairs = zip(halls.tolist(), sizes.tolist(), strict=True)
    islands = ordered_islands([(hall, nodes, None) for hall, nodes in pairs if nodes], spares)
    if not (spares and spares_at_end):
        return islands
    after = sum(hall_nodes) - np.cumsum([island.nodes for island in islands])
    return tuple(
        Island(hall, nodes, min(max(spares - later, 0), nodes))
        for (hall, nodes, _), later in zip(islands, after.tolist(), strict=True)
    )


def ordered_islands(
    islands: Sequence[tuple[int, int, int | None]], spares: int
) -> tuple[Island, ...]:
    """Sorts islands, and shares the spares that are not yet placed among the others by size."""
    in_hall: dict[int, int] = {}
    for hall, nodes, _ in islands:
        in_hall[hall] = in_hall.get(hall, 0) + nodes
    ordered = sorted(islands, key=lambda island: (-in_hall[island[0]], island[0], -island[1]))
    left = spares - sum(given or 0 for _, _, given in ordered)
    open_nodes = sum(nodes for _, nodes, given in ordered if given is None)
    shares = [left * nodes // open_nodes if given is None else given for _, nodes, given in ordered]
    # What rounding leaves goes to the end, so that full islands stay alike and groups stay aligned.
    # An island keeps one active node, unless there are too few of those.
    for kept in (1, 0):
        for index, (_, nodes, given) in reversed(list(enumerate(ordered))):
            if given is None:
                room = max(nodes - kept, shares[index])
                shares[index] = min(shares[index] + spares - sum(shares), room)
    return tuple(Island(h, n, share) for (h, n, _), share in zip(ordered, shares, strict=True))
