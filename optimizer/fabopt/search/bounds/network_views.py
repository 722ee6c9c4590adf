"""Topologies, finished or not, as the bounds on step time see them."""

import numpy as np

from fabopt.fabric.capacities import latency_through_s, rails_apart
from fabopt.fabric.port_rules import ISLAND_GPUS
from fabopt.fabric.routing import Routing, gpu_ports
from fabopt.fabric.topology.kinds import TOPOLOGIES
from fabopt.fabric.topology.protocol import Exit
from fabopt.performance.constants import time_model_of
from fabopt.performance.traffic.closed_form import uplink_rates
from fabopt.search.bounds.line_start import NetworkView
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.structs import Flags, Floats, Ints, Table, new_table


class NetworkViews:
    """Of topologies whose switches are chosen up to `tier`; finished ones need no `tier`."""

    def __init__(self, space: DesignSpace, partials: PartialTopologies, tier: int | None) -> None:
        shapes, links = partials.shapes, space.context.links
        family = partials.costs["family"]
        top, rows = shapes["top"], np.arange(len(shapes))
        is_lone = (shapes["tier_count"] <= 1) & ~shapes["islands_are_apart"]
        known = np.where(is_lone, 0, top if tier is None else tier)
        self._last = top - 1 if tier is None else np.full(len(top), tier)
        self.table = views = new_table(NetworkView, len(shapes))
        views["levels"] = np.where(is_lone, 0, self._last + 1)
        views["unknown_levels"] = top - 1 - self._last
        views["nodes"] = np.cumprod(shapes["children"][:, :-1].clip(min=1), axis=1)
        views["has_spare_ports"] = shapes["spare_children"] > 0
        planes = shapes["slices"][rows, (shapes["tier_count"] - 1).clip(min=0)]
        views["rails_meet"] = planes <= shapes["nic_ports"]

        tiers = np.arange(shapes["link"].shape[1])
        is_known = tiers <= known[:, None]
        # Where there is no core, the last tier's own switch stands in for it.
        unknown_ns = space.parts.families["latency_ns"][family]
        own_ns = links["latency_ns"][shapes["link"]]
        unknown_ns = np.where(shapes["tier_count"] > known + 1, unknown_ns, own_ns[rows, known])
        delays_ns = np.where(is_known, own_ns, unknown_ns[:, None])
        turn = np.where(is_lone, 0, top)
        views["leaf_latency_s"] = latency_through_s(delays_ns[:, 0], delays_ns[:, 0], 1)
        way_up_ns = (delays_ns * (tiers <= turn[:, None])).sum(axis=1)
        views["latency_s"] = latency_through_s(way_up_ns, delays_ns[rows, turn], turn + 1)
        for name in ("leaf_latency_s", "latency_s"):
            views[name][shapes["tier_count"] == 0] = 0

        time_model = time_model_of(space.context.catalog)
        hashed = uplink_rates(time_model, Routing(mode="hashed", uplink_gbps=1))
        even_s = uplink_rates(time_model, Routing()).s_per_byte_at_1_gbps
        # A tier that is still to come may hash, should a user's constants make that the better.
        even_s = even_s if tier is None else min(even_s, hashed.s_per_byte_at_1_gbps)
        is_hashed = _is_hashed(space, partials, is_known)
        scale = np.where(is_hashed, hashed.s_per_byte_at_1_gbps, even_s)
        uplink_gbps = space.parts.families["gbps"][family]
        views["hashed_s_per_byte"] = is_hashed * hashed.hashed_s_per_byte / uplink_gbps.clip(min=1)
        ports = shapes["nic_ports"] * gpu_ports(space.context.node, 1)
        views["gpu_ports"] = np.where(is_hashed, ports, 1)
        if tier is None:
            rails = rails_apart(
                shapes["slices"], shapes["nic_ports"].clip(min=1), shapes["tier_count"]
            )
            views["rails"] = rails[:, :-1]
        switches = (shapes["slices"] * shapes["spread"] * shapes["classes"])[:, :-1]
        each_gbps = (switches * uplink_gbps[:, None]).clip(min=1)
        self._one_uplink_s_per_byte = scale[:, None] / each_gbps
        self._island_exits(space, partials, scale)
        views["exit_s_per_byte"] = self._one_uplink_s_per_byte / shapes["up"][:, :-1].clip(min=1)
        if tier is not None and shapes["islands_are_apart"].any():
            self._add_unknown_islands(space, partials, scale)

    def with_uplinks(self, rows: Ints, uplinks: Ints) -> Table[NetworkView]:
        """Some rows, with so many uplinks on their last tier."""
        views, last = self.table.take(rows), self._last[rows]
        exits = self._one_uplink_s_per_byte[rows, last] / uplinks.clip(min=1)
        views["exit_s_per_byte"][np.arange(len(rows)), last] = exits
        return views

    def _island_exits(self, space: DesignSpace, partials: PartialTopologies, scale: Floats) -> None:
        """Each topology says how much of an island's uplinks its traffic can use."""
        context, views, topologies = space.context, self.table, partials.shapes["topology"]
        rows = np.flatnonzero((views["unknown_levels"] == 0) & (views["levels"] > 0))
        last = self._last[rows]
        # The fewest islands take the fewest detours. A fleet is timed by its shape, with the most.
        sizes = views["nodes"][rows, last]
        islands = -(-context.nodes // sizes.clip(max=max(context.site.max_hall_nodes, 1)))
        if context.instance.fleet:
            islands = -(-context.nodes // sizes) + context.site.extra_groups
        kinds, kind = np.unique(islands * len(TOPOLOGIES) + topologies[rows], return_inverse=True)
        exits = [
            TOPOLOGIES[topology].island_exit(
                Exit("", 1), count, context.node, context.instance.networks
            )
            for count, topology in (divmod(each, len(TOPOLOGIES)) for each in kinds.tolist())
        ]
        self._one_uplink_s_per_byte[rows, last] /= np.array([way.gbps for way in exits])[kind]
        gpu_gbps = np.array([way.gpu_gbps for way in exits])[kind]
        views["gpu_s_per_byte"][rows, last] = scale[rows] / gpu_gbps

    def _add_unknown_islands(
        self, space: DesignSpace, partials: PartialTopologies, scale: Floats
    ) -> None:
        """Where islands are apart, the way out of one is known long before its size is."""
        context, views, shapes = space.context, self.table, partials.shapes
        rule, is_open = space.parts.rules[ISLAND_GPUS], views["unknown_levels"] > 0
        least, most = rule.low // context.node.gpus, min(rule.high, 2**40) // context.node.gpus
        for topology in np.unique(shapes["topology"][shapes["islands_are_apart"]]).tolist():
            rows = np.flatnonzero((shapes["topology"] == topology) & is_open)
            networks, level = context.instance.networks, views["levels"][rows]
            way = TOPOLOGIES[topology].island_exit(Exit("", 1), 2, context.node, networks)
            views["fewest_island_nodes"][rows] = views["nodes"][rows, level - 1].clip(min=least)
            views["nodes"][rows, level] = min(most, context.nodes)
            views["exit_s_per_byte"][rows, level] = 0
            views["gpu_s_per_byte"][rows, level] = scale[rows] / way.gpu_gbps
            views["levels"][rows] += 1


def _is_hashed(space: DesignSpace, partials: PartialTopologies, is_known: Flags) -> Flags:
    """Whether the NIC and the known switches leave `routing_mode` nothing but hashing."""
    links, nic, used = space.context.links, space.context.nic, partials.shapes["link"]
    infiniband = links["infiniband"]
    reorders = np.where(
        infiniband, "infiniband" in nic.adaptive_routing, "ethernet" in nic.adaptive_routing
    )
    adapts = (links["adaptive_routing"] & reorders)[used] | ~is_known
    sprays = (links["spraying"] & ~infiniband & nic.spraying)[used] | ~is_known
    is_hashed: Flags = ~(adapts.all(axis=1) | sprays.all(axis=1))
    return is_hashed
