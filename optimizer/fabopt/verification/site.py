"""Cable lengths, racks and halls, against the instance's own limits."""

import numpy as np

from fabopt.fabric.costing.bill import Bill
from fabopt.fabric.floor.routes import routed_lengths_m
from fabopt.fabric.records import TRUNK
from fabopt.solution.blocks import HallResult
from fabopt.structs import Floats
from fabopt.verification.faults import Problems, at_devices, at_links, first_of
from fabopt.verification.format_1 import as_notes

_MARGIN = 1e-6


def check_reach(bill: Bill) -> Problems:
    """Each cable is long enough for the two places that it joins."""
    graph, links = bill.graph, bill.graph.links
    lengths_m = np.array([kind.length_m for kind in bill.classes])[bill.class_of_link]
    short = lengths_m < routed_lengths_m(graph) - _MARGIN
    yield from at_links(graph, short, "its cable is shorter than the route between the racks")
    leaves_hall = graph.devices.hall[links.a] != graph.devices.hall[links.b]
    trunked = np.array([bool(k.hookup.fiber and k.hookup.is_trunk) for k in bill.classes], np.bool_)
    is_trunk = (links.variant == TRUNK) & trunked[bill.class_of_link]
    yield from at_links(graph, leaves_hall & ~is_trunk, "it joins two halls without a trunk")


def check_racks(bill: Bill, nodes_per_rack: int | None, is_format_1: bool = False) -> Problems:
    """Each rack's height, power and number of nodes; and each node's cooling."""
    graph = bill.graph
    devices = graph.devices
    node = graph.servers.node
    halls = graph.campus.halls
    if devices.rack.min() < 0:
        yield from at_devices(graph, devices.rack < 0, "it stands in no rack")
        return
    is_host = devices.tier == 0
    places = devices.rack.astype(np.int64) * len(halls) + devices.hall
    _, example, rack = np.unique(places, return_index=True, return_inverse=True)
    hall = devices.hall[example]
    units = graph.device_units(node.rack_units / node.hosts)
    most_nodes = nodes_per_rack or np.inf
    for loads, limits, unit in (
        (units, np.array([each.rack_units for each in halls])[hall], "rack units"),
        (bill.device_power_w / 1000, graph.campus.rooms["rack_w"][hall] / 1000, "kW"),
        (is_host / node.hosts, np.full(len(hall), most_nodes), "nodes"),
    ):
        held = np.bincount(rack, loads).astype(np.float64)

        def describe(at: int, held: Floats = held, most: Floats = limits, unit: str = unit) -> str:
            name = graph.rack_names()[example[at]]
            return f"rack {name}: holds {held[at]:g} {unit}, over its limit of {most[at]:g}"

        faults = first_of(held > limits + _MARGIN, describe)
        # Such a file's racks were planned for the optics that it saved.
        yield from as_notes(faults) if is_format_1 and unit == "kW" else faults
    if node.cooling == "liquid":
        has_air = np.array([each.cooling == "air" for each in halls])[devices.hall]
        yield from at_devices(graph, is_host & has_air, "needs liquid cooling, in a hall with air")


def check_halls(bill: Bill, counted: tuple[HallResult, ...]) -> Problems:
    """Each hall's power, racks and fibers."""
    for hall, load in zip(bill.graph.campus.halls, counted, strict=True):
        racks = hall.rows and hall.racks_per_row and hall.rows * hall.racks_per_row
        for used, limit, reserved, unit in (
            (load.power_kw, hall.power_kw, hall.reserved_kw, "kW"),
            (load.racks, racks, hall.reserved_racks, "racks"),
            (load.trunk_fibers, hall.max_fibers, 0, "trunk fibers"),
        ):
            if limit is not None and used > limit - reserved + _MARGIN:
                yield (
                    f"hall {hall.name}: takes {used:,.10g} {unit}, "
                    f"over its limit of {limit - reserved:,.10g}"
                )
