"""A built cluster: named hosts of one kind, and the fabric between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fabopt.catalog.catalog import Catalog
from fabopt.catalog.parts import Gpu, Nic, Node
from fabopt.errors import InputError
from fabopt.fabric.routing import Routing
from fabopt.host_lists import expand_hosts, fold_hosts, host_list
from fabopt.instance.job import Job, Layout
from fabopt.instance.resolve import model_of
from fabopt.performance.cluster import Cluster, HostLevel
from fabopt.performance.constants import TimeModel
from fabopt.performance.traffic.flows import Traffic
from fabopt.performance.workload import Workload, workload_of
from fabopt.readers.slurm.slurm_topology import BlockPlan
from fabopt.solution.placed import PlacedFabric, PlacedLevel, PlacedUnit
from fabopt.solution.solution import Solution
from fabopt.structs import Ints, Table

if TYPE_CHECKING:
    from fabopt.solution.built_links import BuiltLinks

# The outermost level of a cluster whose fabrics no switch joins. Nothing can cross it.
FABRIC = "fabric"
# The innermost level of a cluster with damaged nodes, each a unit with what its links still carry.
DAMAGE = "damage"


@dataclass(frozen=True, eq=False)
class Built:
    """Hosts are numbered in name order."""

    names: Sequence[str]
    cluster: Cluster
    node: Node
    gpu: Gpu
    nic: Nic
    sharp: bool = False
    assumptions: tuple[str, ...] = ()
    hot_spares: tuple[str, ...] = ()
    blocks: BlockPlan | None = None
    other_hosts: frozenset[str] = frozenset()
    """Names in the topology's file that are not hosts of this cluster."""
    left_out: tuple[str, ...] = ()
    down: frozenset[str] = frozenset()
    """Hosts that count as failed, since the topology's file says so."""
    solution: Solution | None = None
    """The one that designed it."""
    links: "BuiltLinks | None" = None
    """If set, jobs are timed flow by flow on these, and the levels' exits are only estimates."""

    @property
    def tiers(self) -> list[HostLevel]:
        """The levels that switches make, from the leaves up."""
        return [level for level in self.cluster.levels if level.name != DAMAGE]

    @property
    def fabric_of_host(self) -> Ints:
        apart = (b.unit_of_host for b in self.cluster.levels if b.name == FABRIC)
        return next(apart, np.zeros(len(self.names), np.int64))

    @property
    def host_gpus(self) -> int:
        return self.node.host_gpus

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def numbers(self, names: Iterable[str], where: str) -> Ints:
        """`where` starts the message if any name is not the cluster's."""
        names = list(names)
        if unknown := [name for name in names if name not in self._numbers]:
            raise InputError(
                f"{where}: unknown node {fold_hosts(unknown):.200}; "
                f"the topology has {host_list(self.names):.200}"
            )
        return np.array([self._numbers[name] for name in names], np.int64)

    def host_list(self, hosts: Ints) -> str:
        return host_list([self.names[host] for host in np.sort(hosts).tolist()])

    def workload(self, job: Job, catalog: Catalog, time_model: TimeModel) -> Workload:
        model = model_of(job, catalog)
        return workload_of(job, model, self.node, self.gpu, self.nic, time_model, self.sharp)

    def link_traffic(
        self, workload: Workload, layout: Layout, own: Ints, rivals: Ints
    ) -> Table[Traffic]:
        """A job's traffic flow by flow. It is kept, as a search and its report both ask for it."""
        assert self.links is not None
        key = workload, layout, own.tobytes(), rivals.tobytes()
        if key not in self._link_traffic:
            links = self.links.shared(self.tiers, own, rivals)
            self._link_traffic[key] = links.traffic(workload, layout, self.cluster, own)
        return self._link_traffic[key]

    @cached_property
    def _link_traffic(self) -> dict[tuple[Workload, Layout, bytes, bytes], Table[Traffic]]:
        return {}

    def described(self, free: Ints) -> PlacedFabric:
        cluster, levels = self.cluster, []
        for level in cluster.levels:
            units = [
                PlacedUnit(hosts=hosts, exit_gbps=_limit(level.exit_gbps[unit]))
                for unit, hosts in self._host_lists(level.unit_of_host).items()
            ]
            described = PlacedLevel(
                name=level.name,
                latency_s=level.latency_s,
                gpu_gbps=_limit(level.gpu_gbps),
                units=tuple(units),
                rails=level.rails,
            )
            levels.append(described)
        domains = self._host_lists(cluster.domain_of_host) if self.node.hosts > 1 else {}
        return PlacedFabric(
            node=self.node.name,
            nic=self.nic.name,
            gpus_per_host=self.host_gpus,
            hosts=host_list(self.names),
            free_hosts=self.host_list(free),
            domains=tuple(domains.values()),
            levels=tuple(levels),
            latency_s=cluster.routing.leaf_latency_s,
            adaptive_routing=cluster.routing.mode == "adaptive",
            spraying=cluster.routing.mode == "sprayed",
            uplink_gbps=cluster.routing.uplink_gbps,
            gpu_ports=cluster.routing.gpu_ports,
            rails_meet=cluster.routing.rails_meet,
            sharp=self.sharp,
            links=self.links.described(self.names) if self.links else None,
        )

    def _host_lists(self, unit_of_host: Ints) -> dict[int, str]:
        members: dict[int, list[str]] = {}
        for name, unit in zip(self.names, unit_of_host.tolist(), strict=True):
            members.setdefault(unit, []).append(name)
        return {unit: host_list(names) for unit, names in members.items()}


def built_of(fabric: PlacedFabric, catalog: Catalog) -> Built:
    """The cluster that a saved placement describes."""
    node = catalog.nodes[fabric.node]
    names = expand_hosts(fabric.hosts, "fabric.hosts")
    number = {name: index for index, name in enumerate(names)}

    def units_of(host_lists: Iterable[str]) -> Ints:
        unit_of_host = np.full(len(names), -1)
        for unit, hosts in enumerate(host_lists):
            unit_of_host[[number[name] for name in expand_hosts(hosts, "fabric")]] = unit
        return unit_of_host

    levels = tuple(
        HostLevel(
            level.name,
            units_of(unit.hosts for unit in level.units),
            np.array([_unlimited(unit.exit_gbps) for unit in level.units]),
            level.latency_s,
            _unlimited(level.gpu_gbps),
            level.rails,
        )
        for level in fabric.levels
    )
    domains = units_of(fabric.domains) if node.hosts > 1 else np.arange(len(names))
    routing = Routing(
        fabric.latency_s,
        "adaptive" if fabric.adaptive_routing else "sprayed" if fabric.spraying else "hashed",
        fabric.rails_meet,
        fabric.uplink_gbps,
        fabric.gpu_ports,
    )
    gpu, nic = catalog.gpus[node.gpu], catalog.nics[fabric.nic]
    built = Built(names, Cluster(domains, levels, routing), node, gpu, nic, fabric.sharp)
    if fabric.links is None:
        return built
    # The flow count loads scipy, which takes longer than most solves.
    from fabopt.solution.built_links import links_of

    return replace(built, links=links_of(fabric.links, number))


def _limit(gbps: float) -> float | None:
    return float(gbps) if math.isfinite(gbps) else None


def _unlimited(gbps: float | None) -> float:
    return math.inf if gbps is None else gbps
