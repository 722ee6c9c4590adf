"""Traffic flow by flow, over the links that a fabric really has."""

import math
from typing import NamedTuple

import numpy as np

from fabopt.fabric.routing import RoutingMode
from fabopt.instance.job import Layout
from fabopt.performance.cluster import Cluster, count_ranks, unplaced_groups
from fabopt.performance.traffic.closed_form import hashing_of, uplink_rates
from fabopt.performance.traffic.dragonfly_paths import LONGEST_DETOUR, NO_PATH
from fabopt.performance.traffic.flow_network import FlowNetwork, LinkState
from fabopt.performance.traffic.flows import EP, PP, Traffic
from fabopt.performance.traffic.gpu_flows import Flows, Legs, group_flows, legs_of, pipeline_flows
from fabopt.performance.traffic.hashing import hashed_s
from fabopt.performance.traffic.link_loads import Demands, Routes, hops_from
from fabopt.performance.workload import Workload
from fabopt.structs import Flags, Floats, Ints, Table


class _Phase(NamedTuple):
    """Flows that run at once, as they are routed in the state that was counted first."""

    kind: int
    flows: Flows
    legs: Legs
    hops: Ints
    """By leg."""
    weights: Floats
    load: Floats
    """By bundle, as the weights are."""


class FlowCount:
    """The traffic of one placed job. It can be recounted quickly after a few links change.

    `cluster` gives the scale-up domains, the delays, and any front-end between islands.
    """

    def __init__(
        self,
        workload: Workload,
        layout: Layout,
        cluster: Cluster,
        gpu_of_rank: Ints,
        network: FlowNetwork,
        state: LinkState,
        routing: RoutingMode,
    ) -> None:
        self._workload, self._network, self._state = workload, network, state
        self._routing = routing
        self._host_gpus = workload.node.host_gpus
        self._pooled = count_ranks(workload, layout, cluster, gpu_of_rank)
        self._frontend_gbps = min((level.gpu_gbps for level in cluster.levels), default=math.inf)
        # Adaptive routing may take a detour of one hop through any mesh.
        self._slack = int(network.mesh_tier > 0 and routing == "adaptive")
        self._is_leaf = None
        if network.mesh_tier == network.tier.max() == 2:
            self._slack, self._is_leaf = LONGEST_DETOUR, network.tier == 1
        self._planes = network.port_planes(state)
        self._groups = unplaced_groups(workload, layout)
        self._groups["domain_ranks"] = self._pooled["domain_ranks"]
        at_1_gbps = cluster.routing._replace(mode=routing, uplink_gbps=1)
        self._rates = uplink_rates(workload.time_model, at_1_gbps)
        self._phases: list[_Phase] = []
        domains = np.repeat(cluster.domain_of_host, self._host_gpus).astype(np.int64)
        gpus = np.asarray(gpu_of_rank, np.int64)
        for kind, shape in enumerate(self._groups):
            stride, size = int(shape.stride), int(shape.ranks)
            if self._pooled[kind].domain_ranks >= size:
                continue
            groups = gpus.reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size).copy()
            if kind != PP:
                self._add(kind, group_flows(groups, domains, self._host_gpus, kind == EP))
                continue
            forward = pipeline_flows(groups, domains, layout.virtual_stages > 1)
            self._add(kind, forward)
            # Adaptive routes are the same both ways.
            if routing != "adaptive":
                self._add(kind, Flows(forward.receiver, forward.sender, forward.size))

    def traffic(self, state: LinkState | None = None) -> Table[Traffic]:
        """The six records. In another `state`, only flows near what differs are routed anew."""
        traffic = self._pooled.copy()
        slowest = np.where(np.isinf(traffic["fabric_s_per_byte"]), math.inf, 0.0)
        change = None if state is None else self._change(state)
        for phase in self._phases:
            after = phase if change is None else self._rerouted(phase, change)
            s_per_byte = self._s_per_byte(after, self._state if state is None else state)
            slowest[phase.kind] = max(slowest[phase.kind], s_per_byte)
        traffic["fabric_s_per_byte"] = slowest
        return traffic

    def _add(self, kind: int, flows: Flows) -> None:
        legs = legs_of(flows, self._planes, self._host_gpus)
        routed = self._route(legs, self._state, np.zeros(len(self._state.gbps)))
        self._phases.append(_Phase(kind, flows, legs, *routed))

    def _route(
        self, legs: Legs, state: LinkState, background: Floats, weights: Floats | None = None
    ) -> tuple[Ints, Floats, Floats]:
        """The legs' hops, the weights that split them unless given, and the load that they add."""
        leaves = state.port_leaf.ravel()
        keys, demand = np.unique(
            leaves[legs.receiver] << 32 | leaves[legs.sender], return_inverse=True
        )
        sizes = np.bincount(demand, legs.size).astype(np.float64)
        demands = Demands(keys & 0xFFFF_FFFF, keys >> 32, sizes)
        routes = Routes(self._network.bundles, state.gbps, demands, self._slack, self._is_leaf)
        used, is_adaptive = routes.used, self._routing == "adaptive"
        # A Dragonfly+ works only with weighted detours. Unless they adapt, they see no speeds.
        is_balanced = is_adaptive or self._is_leaf is not None
        load = np.zeros(len(state.gbps))
        if weights is None and is_balanced:
            weights, room = np.zeros(len(load)), state.gbps if is_adaptive else state.links
            # Balancing gains nothing below what other flows put on the fullest bundle.
            enough = float((background[room > 0] / room[room > 0]).max(initial=0.0)) * is_adaptive
            weights[used], load[used] = routes.balanced(room[used], background[used], enough)
        else:
            weights = state.links if weights is None else weights
            load[used] = routes.loads(weights[used], is_balanced)
        return routes.hops[demand], weights, load

    def _change(self, state: LinkState) -> "_Change":
        before, network = self._state, self._network
        planes = network.port_planes(state)
        moved = ((state.port_leaf != before.port_leaf) | (planes != self._planes)).any(axis=1)
        ends = np.unique(network.tail[(state.gbps != before.gbps) | (state.links != before.links)])
        hops = np.full(len(network.tier), NO_PATH)
        if len(ends):
            either = np.maximum(state.gbps, before.gbps)
            hops[:] = hops_from(network.bundles, either, ends, np.zeros_like(ends))[0]
        return _Change(state, planes, moved, hops[before.port_leaf.ravel()])

    def _rerouted(self, phase: _Phase, change: "_Change") -> _Phase:
        flows, legs, hops = phase.flows, phase.legs, change.port_hops
        is_near = hops[legs.sender] + 1 + hops[legs.receiver] <= phase.hops + self._slack
        is_touched = change.is_moved[flows.sender // self._host_gpus]
        is_touched |= change.is_moved[flows.receiver // self._host_gpus]
        is_touched[legs.flow[is_near]] = True
        if not is_touched.any():
            return phase
        stays = ~is_touched[legs.flow]
        old = Legs._make(column[~stays] for column in legs)
        rest = (phase.load - self._route(old, self._state, phase.load, phase.weights)[2]).clip(0)
        new = legs_of(flows.select(is_touched), change.port_planes, self._host_gpus)
        new = new._replace(flow=np.flatnonzero(is_touched)[new.flow])
        new_hops, _, load = self._route(new, change.state, rest)
        return phase._replace(
            legs=Legs._make(np.append(a[stays], b) for a, b in zip(legs, new, strict=True)),
            hops=np.append(phase.hops[stays], new_hops),
            load=np.where(change.state.gbps > 0, rest + load, 0.0),
        )

    def _s_per_byte(self, phase: _Phase, state: LinkState) -> float:
        if (phase.hops == NO_PATH).any():
            return math.inf
        parts = self._in_switches(phase, state), self._in_ports(phase, state), self._outside(phase)
        return max(parts)

    def _in_switches(self, phase: _Phase, state: LinkState) -> float:
        """Seconds per byte on the fullest bundle, with the collisions of any hashing."""
        used, rates, slowest = np.flatnonzero(phase.load != 0), self._rates, 0.0
        bundle_gbps = state.gbps[used]
        even_s = phase.load[used] * (rates.s_per_byte_at_1_gbps / bundle_gbps)
        link_gbps = bundle_gbps / state.links[used]
        for gbps in np.unique(link_gbps).tolist():
            s_per_byte = rates.hashed_s_per_byte / gbps
            hashing = hashing_of(self._groups[phase.kind], s_per_byte, rates.gpu_ports)
            slowest = max(slowest, hashed_s(hashing, even_s[link_gbps == gbps].max()))
        return slowest

    def _in_ports(self, phase: _Phase, state: LinkState) -> float:
        """The same for hosts' ports, if one is slower than the NIC that the time model charges."""
        legs, work, gbps = phase.legs, self._workload.work, state.port_gbps.ravel()
        fullest = max(
            float((np.bincount(ports, legs.size)[ports] / gbps[ports]).max(initial=0.0))
            for ports in (legs.sender, legs.receiver)
        )
        together, size = self._groups[phase.kind].domain_ranks, self._groups[phase.kind].ranks
        charged = 1 - together / size if phase.kind == EP else 1 / together
        if fullest <= charged / work.nic_gbps_per_gpu * (1 + 1e-9):
            return 0.0
        s_per_byte = fullest * work.nic_gbps_per_gpu * work.nic_s_per_byte
        s_per_byte /= work.send_efficiency if phase.kind in (EP, PP) else 1.0
        return float(s_per_byte)

    def _outside(self, phase: _Phase) -> float:
        """The same for flows that no link of this fabric can carry, and a front-end must."""
        is_outside = np.ones(len(phase.flows.size), bool)
        is_outside[phase.legs.flow] = False
        if not is_outside.any():
            return 0.0
        if not 0 < self._frontend_gbps < math.inf:
            return math.inf
        flows = phase.flows.select(is_outside)
        most = max(np.bincount(gpus, flows.size).max() for gpus in (flows.sender, flows.receiver))
        return float(most * self._rates.s_per_byte_at_1_gbps / self._frontend_gbps)


class _Change(NamedTuple):
    """Another state of the links, beside the one that was counted."""

    state: LinkState
    port_planes: Ints
    is_moved: Flags
    """By host: whether a port of it leads elsewhere."""
    port_hops: Ints
    """By port: the hops from its leaf to the nearest bundle that differs."""
