"""How often a job's parts fail, and what each failure does to it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fabopt.instance.job import Layout
from fabopt.instance.running import HOURS_PER_YEAR, Reliability
from fabopt.performance.kernel_records import LayoutRow


@dataclass(frozen=True, slots=True)
class Exposure:
    """The parts of the whole cluster. A job is exposed to its share of the nodes."""

    nodes: int
    gpus: int
    hosts: int
    nics: int
    optical_host_links: int = 0
    copper_host_links: int = 0
    leaves: int = 0
    optical_uplinks: int = 0
    copper_uplinks: int = 0
    upper_switches: int = 0
    nic_ports: int = 1
    """The leaves that each NIC reaches."""
    nodes_per_leaf: int = 0
    """The nodes that one leaf's failure takes down or slows."""
    uplinks_per_leaf: int = 0


class Pool(NamedTuple):
    """Some of a job's nodes, and the spare hosts that can stand in for theirs."""

    nodes: int
    spare_hosts: int


@dataclass(frozen=True, slots=True)
class Training:
    """What a job uses, and the state that it must keep."""

    nodes: int
    parameters: float
    gpus: int
    hosts: int
    has_peer: bool
    """Whether another node holds a full copy of each node's state."""
    fabric_gbps: float
    """Of one node, all its NICs together."""
    storage_gbps: float
    """Of one node, toward storage; 0 without such a network."""
    gpu_memory_gb: float = math.inf
    """Limits the state that a new node must fetch from its peer."""
    idle_nodes: int = 0
    """Given to the job, and unused. They are hot spares, and can hold copies of a checkpoint."""
    spare_hosts: int = 0
    """Spare trays beside the whole nodes, such as those that it leaves unused in its own racks."""
    pools: tuple[Pool, ...] = ()
    """By campus, if it runs on several. A spare serves only its own."""

    @property
    def hosts_per_node(self) -> int:
        return max(self.hosts // self.nodes, 1)


def layout_has_peer(layout: Layout | LayoutRow, gpus_per_node: int) -> bool:
    """Whether all of a node's state is also held outside it.

    Any ZeRO stage shards the optimizer over the replicas, and experts are spread over `ep` ranks.
    """
    copies = layout.dp // layout.ep
    gpus_per_stage = int(layout.tp) * int(layout.cp) * int(layout.dp)
    return layout.zero_stage == 0 and copies >= 2 and gpus_per_stage >= 2 * gpus_per_node


class FailureRates(NamedTuple):
    """Failures an hour among a job's parts."""

    gpus: float
    hosts: float
    nics: float
    software: float
    host_links: float
    leaves: float
    uplinks: float
    upper_switches: float


class Hazard(NamedTuple):
    """What the failures do to a job. A load is a failure rate times its repair time."""

    stops_per_h: float
    node_load: float
    """Of the failures that take out one host: a server, or a tray of a rack."""
    leaf_load: float
    """Of the failures that take out all the nodes of a leaf."""
    speed: float
    """The mean share of full speed, given the failures that only slow the job."""


def failure_rates(settings: Reliability, exposure: Exposure, job_nodes: int) -> FailureRates:
    """The failure rates of the job's share of the cluster."""
    scale = job_nodes / exposure.nodes / HOURS_PER_YEAR
    optical = scale / settings.optical_link_mttf_years
    copper = scale / settings.copper_link_mttf_years
    switch = scale / settings.switch_mttf_years
    return FailureRates(
        exposure.gpus * scale / settings.gpu_mttf_years,
        exposure.hosts * scale / settings.host_mttf_years,
        exposure.nics * scale / settings.nic_mttf_years,
        exposure.gpus * scale / settings.software_mttf_gpu_years,
        exposure.optical_host_links * optical + exposure.copper_host_links * copper,
        exposure.leaves * switch,
        exposure.optical_uplinks * optical + exposure.copper_uplinks * copper,
        exposure.upper_switches * switch,
    )


def hazards(settings: Reliability, exposure: Exposure, rates: FailureRates) -> tuple[Hazard, ...]:
    """The ways to meet host link and leaf failures, of which the first is to stop at once.

    A NIC of several ports can run on until the repair. Or it runs on only until the job stops for
    another cause, when a spare takes its host's place at no further cost.
    """
    hardware_per_h = rates.gpus + rates.hosts + rates.nics
    stops_per_h = hardware_per_h + rates.software
    node_load = hardware_per_h * settings.repair_share * settings.node_repair_h
    link_load = rates.host_links * settings.link_repair_h
    leaf_load = rates.leaves * settings.switch_repair_h
    speed = uplink_speed(settings, exposure, rates)
    stopping = Hazard(
        stops_per_h + rates.host_links + rates.leaves, node_load + link_load, leaf_load, speed
    )
    if exposure.nic_ports == 1:
        return (stopping,)
    slowdown = settings.dual_homed_slowdown * 2 / exposure.nic_ports

    def running_on(swapped_load: float) -> Hazard:
        slowed = _mean_speed(slowdown, link_load - swapped_load + leaf_load)
        return Hazard(stops_per_h, node_load + swapped_load, 0.0, speed * slowed)

    stops_per_repair = stops_per_h * settings.link_repair_h
    before_stop = -math.expm1(-stops_per_repair) / stops_per_repair if stops_per_repair else 1.0
    return stopping, running_on(0.0), running_on(link_load * (1 - before_stop))


def uplink_speed(settings: Reliability, exposure: Exposure, rates: FailureRates) -> float:
    """The factor on goodput of all failures above the leaves. It takes arrays too."""
    load = rates.uplinks * settings.link_repair_h + rates.upper_switches * settings.switch_repair_h
    uplinks = exposure.uplinks_per_leaf + (exposure.uplinks_per_leaf == 0)
    return _mean_speed(settings.uplink_time_share / uplinks, load)


def _mean_speed(slowdown: float, load: float) -> float:
    """A synchronous job keeps the pace of its slowest part: one outage costs as much as many."""
    speed: float = 1 + slowdown * (math.e**-load - 1)
    return speed
