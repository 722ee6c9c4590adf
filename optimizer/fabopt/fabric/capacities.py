"""What a path through a fabric offers: the bandwidth out of each group, and the delay."""

from typing import NamedTuple, TypeVar, cast

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.fabric.design import Design
from fabopt.fabric.floor.distances import campus_m
from fabopt.fabric.records import Shape
from fabopt.fabric.routing import IDEAL_ROUTING, Routing, gpu_ports, routing_mode
from fabopt.fabric.stages import group_switches
from fabopt.fabric.topology.kinds import topology_of
from fabopt.fabric.topology.protocol import Exit
from fabopt.structs import Floats, Ints

FIBER_S_PER_M = 4.9e-9
USUAL_LINK_M = 20.0
"""Inside a hall, the delay of a link is taken for this length."""

_Delay = TypeVar("_Delay", float, Floats)


class Paths(NamedTuple):
    """A fabric as the time model sees it, its halls aside."""

    exits: tuple[Exit, ...] = ()
    latency_s: float = 0.0
    """Of a path that leaves a block, which is taken to cross the top tier."""
    routing: Routing = IDEAL_ROUTING


def path_latency_s(switch_latencies_ns: list[float]) -> float:
    """Up through these switches to the last, and down again."""
    return latency_through_s(
        sum(switch_latencies_ns), switch_latencies_ns[-1], len(switch_latencies_ns)
    )


def latency_through_s(way_up_ns: _Delay, last_ns: _Delay, switches: int | Ints) -> _Delay:
    """The same from the delay of all switches on the way up, and of the last."""
    fiber_s = cast(_Delay, 2 * switches * USUAL_LINK_M * FIBER_S_PER_M)
    return (2 * way_up_ns - last_ns) * 1e-9 + fiber_s


def rails_meet(shape: Shape) -> bool:
    return bool(shape.slices[max(shape.tier_count - 1, 0)] <= shape.nic_ports)


def rails_apart(slices: Ints, nic_ports: Ints | int, tier_count: Ints | int) -> Ints:
    """By shape and tier: the rails that a group keeps apart, and that meet in a tier above."""
    last = np.take_along_axis(slices, np.reshape(np.maximum(tier_count - 1, 0), (-1, 1)), 1)
    is_apart = (slices > last) & (np.arange(slices.shape[1]) < np.reshape(tier_count, (-1, 1)))
    return np.where(is_apart, slices // np.reshape(nic_ports, (-1, 1)), 1)


def design_paths(design: Design) -> Paths:
    return paths_of(design.context, design.shape, len(design.islands))


def paths_of(context: DesignContext, shape: Shape, islands: int | None = None) -> Paths:
    """The paths of a finished shape with so many islands; by default, the most that it can have."""
    if shape.tier_count == 0:
        return Paths()
    top = int(shape.top)
    switches = [context.link_types[link].upper for link in shape.link[: top + 1]]
    names = ("leaf", "pod", "island") if top > 2 else ("leaf", "island")
    uplink_gbps = int(context.links[shape.link[1]].gbps)
    rails = rails_apart(shape.slices[None], shape.nic_ports, shape.tier_count)[0].tolist()
    exits = [
        Exit(names[t], group_switches(shape, t) * int(shape.up[t]) * uplink_gbps, rails=rails[t])
        for t in range(top)
    ]
    latencies_ns = [switch.latency_ns for switch in switches]
    topology, networks = topology_of(shape), context.instance.networks
    islands = islands or int(shape.children[top])
    exits[-1] = topology.island_exit(exits[-1], islands, context.node, networks)
    if shape.tier_count == 1 and topology.has_core:
        exits = []
        latencies_ns = latencies_ns[:1]
    routing = Routing(
        path_latency_s(latencies_ns[:1]),
        routing_mode(context.nic, switches, context.link_types[shape.link[0]].mode.protocol),
        rails_meet(shape),
        uplink_gbps,
        gpu_ports(context.node, int(shape.nic_ports)),
    )
    return Paths(tuple(exits), path_latency_s(latencies_ns), routing)


def campus_latency_s(design: Design) -> float:
    """What a path between the two furthest halls in use adds, by way of the core hall."""
    halls = design.context.halls
    used = {island.hall for island in design.islands}
    return FIBER_S_PER_M * sum(sorted(campus_m(halls[h], halls[design.core]) for h in used)[-2:])
