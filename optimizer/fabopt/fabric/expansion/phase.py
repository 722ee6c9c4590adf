"""The part of a planned design that its first nodes need."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fabopt.fabric.design import Design, filled_islands, ordered_islands
from fabopt.fabric.endpoints import sized_endpoints
from fabopt.fabric.expansion.counted import CountedDesign
from fabopt.fabric.graph import ENDPOINT, FabricGraph
from fabopt.fabric.records import Shape
from fabopt.fabric.stages import group_nodes
from fabopt.fabric.topology.kinds import topology_of
from fabopt.fabric.wiring import graph_of
from fabopt.structs import Flags


@dataclass(frozen=True, eq=False)
class Phase(CountedDesign):
    """Every device and cable has the name, rack, port and length that it has in `final`."""

    final: Design

    def build_graph(self) -> FabricGraph:
        whole = graph_of(self.final)
        devices, links = whole.devices, whole.links
        is_compute = devices.network == 0
        installed = (devices.tier == 0) & (devices.group < self.context.nodes)
        trees = links.select(whole.is_tree_link)
        for tier in range(1, int(devices.tier.max()) + 1):
            reached = np.zeros_like(installed)
            reached[trees.b[installed[trees.a]]] = True
            # A group's switches come together, so that its links spread as they will in the end.
            groups = devices.network.astype(np.int64) * len(installed) + devices.group
            here = (devices.tier == tier) & (~is_compute | (tier <= self.shape.tier_count))
            here &= ~devices.is_ring_leaf
            installed |= here & np.isin(groups, groups[here & reached])
        installed |= self._endpoints(whole)
        # A hall's ring comes whole, since it has no way out until it is closed.
        served = links.b[installed[links.a] & devices.is_ring_leaf[links.b]]
        installed |= devices.is_ring_leaf & np.isin(devices.hall, devices.hall[served])
        kept = installed[links.a] & installed[links.b]
        if self.context.nodes < self.final.context.nodes:
            kept &= ~whole.shares_module  # That module comes with the last nodes.
        number = (np.cumsum(installed) - 1).astype(np.int32)
        part = links.select(kept)
        names = np.array(whole.switch_names())[installed[devices.tier > 0]].tolist()
        return replace(
            whole,
            devices=devices.select(installed),
            links=part._replace(a=number[part.a], b=number[part.b]),
            hierarchy=self.hierarchy,
            hosts=self.context.host_pattern,
            switches=names,
            is_phase=True,
        )

    def _endpoints(self, whole: FabricGraph) -> Flags:
        """As many of each kind as a cluster of this size gets."""
        context, devices = self.context, whole.devices
        given, gpus = context.instance.networks.endpoints, context.nodes * context.node.gpus
        needed = sized_endpoints(given, context.networks, context.catalog, gpus)
        chosen = np.zeros(len(devices.tier), np.bool_)
        for index, kind in enumerate(needed):
            own = np.flatnonzero((devices.tier == ENDPOINT) & (devices.group == index))
            chosen[own[: kind.devices]] = True
        return chosen


def phase_of(final: Design, gpus: int) -> Phase:
    """Nodes are installed in the order of their numbers."""
    context = copy(final.context)
    context.active_nodes = gpus // context.node.gpus
    if context.instance.compute.spare_nodes is None:
        context.spare_nodes = (
            context.spare_nodes * context.active_nodes // final.context.active_nodes
        )
    context.nodes = left = context.active_nodes + context.spare_nodes
    context.servers_usd = context.nodes * context.node_usd
    if left == final.context.nodes:
        return Phase(context, final.shape, final.core, final.islands, final)
    filled: list[tuple[int, int, int | None]] = []
    for hall, nodes, _ in final.islands:
        if left > 0:
            filled.append((hall, min(nodes, left), None))
        left -= nodes
    islands = ordered_islands(filled, context.spare_nodes)
    phase = Phase(context, final.shape, final.core, islands, final)
    if (
        len(islands) > 1
        or (shape := _needed_tiers(final.shape, context.nodes)).top == final.shape.top
    ):
        return phase
    islands = filled_islands(shape, phase.hall_nodes, context.spare_nodes)
    return Phase(context, shape, final.core, islands, final)


def _needed_tiers(shape: Shape, nodes: int) -> Shape:
    """A tier above the spines waits while it would join one group to nothing."""
    shape = shape.copy()
    while (
        topology_of(shape).has_core
        and (top := int(shape.top)) > 1
        and nodes <= group_nodes(shape, top - 1)
        and shape.slices[top] == shape.slices[top - 1]
    ):
        shape.top = top - 1
        shape.tier_count = top
        shape.routed = False
        shape.up[top - 1] = shape.slices[top] = 0
    return shape
