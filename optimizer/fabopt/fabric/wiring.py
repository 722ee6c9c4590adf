"""Wires a design: from its decisions to a graph of every device and link."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fabopt.fabric.costing.hall_totals import extra_islands
from fabopt.fabric.costing.totals import RACKS, child_medium
from fabopt.fabric.design import Design
from fabopt.fabric.floor.geometry import home_run_stock, service_span_m, side_stocks
from fabopt.fabric.floor.rack_plan import Floor, NetworkFloor, floor_of, switch_halls
from fabopt.fabric.graph import NETWORKS, UNKNOWN, Campus, Devices, FabricGraph, Links, Servers
from fabopt.fabric.leaf_wiring import with_leaf_links
from fabopt.fabric.records import (
    ACROSS_HALL,
    NETWORK_RACKS,
    TO_CORE,
    TO_SERVICE_RACK,
    TRUNK,
    Shape,
)
from fabopt.fabric.service_wiring import with_services
from fabopt.fabric.stages import down_ports, fullest_cages, group_switches, stage_of
from fabopt.fabric.topology.kinds import topology_of
from fabopt.structs import Ints


class WiredDesign(Design, ABC):
    """A design with a history, whose racks and ports do not follow from its shape alone."""

    @abstractmethod
    def own_graph(self) -> FabricGraph: ...


def graph_of(design: Design) -> FabricGraph:
    if isinstance(design, WiredDesign):
        return design.own_graph()
    return with_leaf_links(with_services(wire(design, floor_of(design)), design))


def wire(design: Design, floor: Floor) -> FabricGraph:
    """The design's trees as they are built in one go, on this floor plan."""
    context = design.context
    builder = _Builder(design, floor)
    shapes = {"compute": design.shape} | {side.name: side.shape for side in context.sides}
    for name, shape in shapes.items():
        builder.add_network(NETWORKS.index(name), shape, floor.networks[name])
    return FabricGraph(
        devices=Devices._make(map(np.concatenate, zip(*builder.devices, strict=True))),
        links=Links._make(map(np.concatenate, zip(*builder.links, strict=True))),
        hierarchy=design.hierarchy,
        hosts=context.host_pattern,
        switch_models=list(builder.models.values()),
        link_types=context.link_types.types,
        known_servers=Servers(
            node=context.node,
            nic=context.nic,
            gpu=context.catalog.gpus[context.node.gpu],
            node_w=context.node_w,
            node_usd=context.node_usd,
        ),
        campus=Campus(context.instance.site.halls, context.halls, design.core),
        terms=context.instance.procurement,
        spines_amid_leaves=bool(context.site.spines_amid_leaves),
    )


class _End(NamedTuple):
    """One end of a stage's links. Each field broadcasts to a row of links for each child."""

    device: Ints
    port: Ints
    cage: Ints


def _column(values: Ints | int, size: tuple[int, ...], dtype: type = np.int32) -> Ints:
    """Flat and narrow for millions of links, unless it is an index: int32 looks up slowly."""
    return np.broadcast_to(values, size).astype(dtype, order="C").ravel()


class _Builder:
    def __init__(self, design: Design, floor: Floor) -> None:
        context = design.context
        self.design, self.rows = design, context.links
        self.models = {link.upper.name: link.upper for link in context.link_types.types}
        self.devices: list[Devices] = []
        wide, narrow = np.empty(0, np.int32), np.empty(0, np.int8)
        no_links = Links._make([wide] * len(Links._fields))
        self.links = [no_links._replace(network=narrow, variant=narrow)]
        self.device_count = self.host_ports = self.host_cages = 0
        nodes = np.repeat(np.arange(context.nodes), context.node.hosts)
        halls, racks = design.tree[0].hall[nodes], floor.node_racks[nodes]
        self._add_devices(network=0, tier=0, link_type=UNKNOWN, hall=halls, rack=racks, group=nodes)

    def add_network(self, network: int, shape: Shape, floor: NetworkFloor) -> None:
        firsts = []
        for tier, racks in enumerate(floor.switch_racks):
            firsts.append(self.device_count)
            self._add_devices(
                network=network,
                tier=tier + 1,
                link_type=shape.link[tier],
                hall=switch_halls(self.design, floor.tree, tier, shape),
                rack=racks,
                group=np.arange(len(racks)) // group_switches(shape, tier),
            )
        stages = shape.tier_count + 1 if shape.is_meshed else shape.tier_count
        for tier in range(stages):
            variant, stock = self._media(network, shape, floor, tier)
            if tier == 0:
                lower, upper = self._host_ends(shape, floor, firsts[0])
            elif tier < shape.tier_count:
                lower, upper = self._switch_ends(shape, floor, tier, firsts)
            else:
                lower, upper = self._global_ends(shape, floor, firsts[-1])
            size = lower.device.shape
            self.links.append(
                Links(
                    network=_column(network, size, np.int8),
                    gbps=_column(self.rows[shape.link[tier]].gbps, size),
                    link_type=_column(shape.link[tier], size, np.int64),
                    variant=_column(variant[:, None], size, np.int8),
                    stock=_column(stock[:, None], size),
                    a=_column(lower.device, size, np.int64),
                    a_port=_column(lower.port, size),
                    a_cage=_column(lower.cage, size),
                    b=_column(upper.device, size, np.int64),
                    b_port=_column(upper.port, size),
                    b_cage=_column(upper.cage, size),
                )
            )

    def _add_devices(
        self, *, network: int, tier: int, link_type: int, hall: Ints, rack: Ints, group: Ints
    ) -> None:
        size, types = rack.shape, self.design.context.link_types
        model = list(self.models).index(types[link_type].upper.name) if tier else UNKNOWN
        self.devices.append(
            Devices(
                network=_column(network, size),
                tier=_column(tier, size),
                model=_column(model, size),
                link_type=_column(link_type, size),
                hall=_column(hall, size),
                rack=_column(rack, size),
                group=_column(group, size),
            )
        )
        self.device_count += len(rack)

    def _host_ends(self, shape: Shape, floor: NetworkFloor, first_leaf: int) -> tuple[_End, _End]:
        link = self.rows[shape.link[0]]
        leaves = group_switches(shape, 0)
        nodes = floor.tree[0]
        ports, nic_ports = int(shape.host_ports), int(shape.nic_ports)
        host, port = np.divmod(np.arange(shape.hosts * ports), ports)
        per_leaf = ports // leaves
        rail, in_rail = np.divmod(port // nic_ports, per_leaf)
        down = (nodes.place[:, None] * shape.hosts + host) * per_leaf + in_rail
        lower = _End(
            device=floor.order[:, None] * shape.hosts + host,
            port=self.host_ports + port + 1,
            cage=self.host_cages + port // link.lower_ports,
        )
        leaf = first_leaf + nodes.parent[:, None] * leaves + rail * nic_ports + port % nic_ports
        upper = _End(device=leaf, port=down + 1, cage=down // link.upper_ports)
        self.host_ports += ports
        self.host_cages += -(-ports // int(link.lower_ports))
        return lower, upper

    def _uplink(self, shape: Shape, tier: int, switch: Ints, uplink: Ints) -> _End:
        """The port and cage of a switch's uplink: they follow the cages of its links down."""
        link = self.rows[shape.link[tier]]
        cages = -(-down_ports(shape, self.rows, tier) // link.upper_ports)
        cages = link.cages if link.uplink_cages else cages
        per_cage = self.rows[shape.link[tier + 1]].lower_ports
        return _End(switch, cages * link.upper_ports + uplink + 1, cages + uplink // per_cage)

    def _switch_ends(
        self, shape: Shape, floor: NetworkFloor, tier: int, firsts: list[int]
    ) -> tuple[_End, _End]:
        stage = stage_of(shape, self.rows, tier)
        children = floor.tree[tier]
        below = group_switches(shape, tier - 1)
        spread = int(shape.spread[tier])
        siblings = below // int(shape.slices[tier - 1])
        switch, uplink = np.divmod(np.arange(stage.links), int(shape.up[tier - 1]))
        merged, its_slice = np.divmod(switch // siblings, int(shape.slices[tier]))
        source = children.place[:, None] * stage.sources + merged * siblings + switch % siblings
        rank, its_class = np.divmod(source, stage.classes)
        down = rank * stage.bundle + uplink % stage.bundle
        if tier == shape.top:
            down += stage.upper_ports * self._earlier_halls_cages(shape, floor)[:, None]
        parent = (its_slice * stage.classes + its_class) * spread + uplink // stage.bundle
        lower = firsts[tier - 1] + np.arange(len(children.nodes))[:, None] * below + switch
        upper = firsts[tier] + children.parent[:, None] * group_switches(shape, tier) + parent
        return (
            self._uplink(shape, tier - 1, lower, uplink),
            _End(device=upper, port=down + 1, cage=down // stage.upper_ports),
        )

    def _earlier_halls_cages(self, shape: Shape, floor: NetworkFloor) -> Ints:
        stage = stage_of(shape, self.rows, int(shape.top))
        halls = floor.tree[shape.top].hall
        offsets: Ints = np.zeros_like(halls)
        taken = 0
        for hall in dict.fromkeys(halls.tolist()):
            offsets[halls == hall] = taken
            taken += fullest_cages(stage, int((halls == hall).sum()))
        return offsets

    def _global_ends(
        self, shape: Shape, floor: NetworkFloor, first_switch: int
    ) -> tuple[_End, _End]:
        islands = len(floor.tree[shape.top].nodes)
        is_format_1 = self.design.context.saved_parts is not None
        one, other = (
            self._uplink(shape, shape.top - 1, first_switch + end.switch, end.uplink)
            for end in topology_of(shape).mesh_links(shape, islands, is_format_1)
        )
        return one, other

    def _media(
        self, network: int, shape: Shape, floor: NetworkFloor, tier: int
    ) -> tuple[Ints, Ints]:
        """The variant and stock length of each child's links."""
        design, children = self.design, floor.tree[tier]
        stage = stage_of(shape, self.rows, tier)
        site = design.context.site
        home_runs = tier == 0 and shape.position == NETWORK_RACKS
        places = floor.tree[1].place[children.parent] if home_runs else children.place
        media = np.zeros((len(places), 2), np.int64)
        for index in np.unique(children.hall).tolist():
            here = children.hall == index
            trunk = design.trunk_m(index)
            footprint, hall = design.footprints[index], design.context.halls[index]
            if network:
                span_m = service_span_m(
                    design.shape,
                    footprint,
                    hall,
                    site,
                    extra_islands(design.shape, design.top_sizes(index)),
                )
                racks = int(design.hall_totals[index, RACKS])
                reach = TO_CORE if tier == shape.top else ACROSS_HALL if tier else TO_SERVICE_RACK
                variant = TRUNK if reach == TO_CORE and index != design.core else stage.variant
                media[here] = variant, side_stocks(hall, span_m, racks, trunk)[reach]
                continue
            by_place = [
                (stage.variant, home_run_stock(design.shape, footprint, hall, site, place, trunk))
                if home_runs
                else child_medium(design.shape, footprint, hall, site, stage, tier, place, trunk)
                for place in range(places[here].max() + 1)
            ]
            media[here] = np.array(by_place)[places[here]]
        return media[:, 0], media[:, 1]
