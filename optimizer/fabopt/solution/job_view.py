"""A design as the time model sees it: along one job's line of nodes, or host by host."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fabopt.fabric.capacities import Paths, campus_latency_s, design_paths
from fabopt.fabric.design import Design
from fabopt.fabric.topology.protocol import Exit
from fabopt.performance.cluster import Cluster, HostLevel
from fabopt.performance.strip import Level, Strip
from fabopt.performance.uplink_shares import uplink_shares
from fabopt.structs import Floats, Ints

_OUT_OF_HALL = Exit("hall", math.inf)


class Line:
    """The nodes of a design that one job is given, in order."""

    def __init__(self, design: Design, given: Ints) -> None:
        self.design, self.given = design, given

    def strip(self, paths: Paths, campus_s: float, max_gpus: int) -> Strip:
        levels = []
        for index, way_out, latency_s in self._ways_out(paths, campus_s):
            ends, shares = self._runs[index]
            name, gbps, gpu_gbps, rails = way_out
            levels.append(Level(name, ends, gbps * shares, latency_s, gpu_gbps, rails))
        return Strip(len(self.given), max_gpus, tuple(levels), paths.routing)

    def cluster(self) -> Cluster:
        context = self.design.context
        paths = design_paths(self.design)
        hosts = context.node.hosts
        levels = []
        for index, way_out, latency_s in self._ways_out(paths, campus_latency_s(self.design)):
            unit_of_node, shares = self._units[index]
            name, gbps, gpu_gbps, rails = way_out
            units = np.repeat(unit_of_node, hosts)
            levels.append(HostLevel(name, units, gbps * shares, latency_s, gpu_gbps, rails))
        domains = np.repeat(np.arange(context.nodes), hosts)
        return Cluster(domains, tuple(levels), paths.routing)

    def _ways_out(self, paths: Paths, campus_s: float) -> Iterator[tuple[int, Exit, float]]:
        """Each level's place in `_units`, its exit and its delay."""
        for index, way_out in enumerate(paths.exits):
            yield index, way_out, paths.latency_s
        if self.design.islands[0].hall != self.design.islands[-1].hall:
            yield -1, _OUT_OF_HALL, paths.latency_s + campus_s

    @cached_property
    def _units(self) -> list[tuple[Ints, Floats]]:
        """For each tier's groups and then the halls: each node's unit, and the job's share of it.

        Other jobs hold all the active nodes that this one is not given.
        """
        design, units = self.design, []
        is_rivals = design.is_active.copy()
        is_rivals[self.given] = False
        rivals = np.flatnonzero(is_rivals)
        for groups, unit in zip(design.tree[1:], design.group_of_node, strict=True):
            units.append((unit, uplink_shares(unit, len(groups.nodes), self.given, rivals)))
        return [*units, (design.tree[0].hall, np.ones(len(design.context.halls)))]

    @cached_property
    def _runs(self) -> list[tuple[Ints, Floats]]:
        """The same along the line: where each unit ends, and the share."""
        runs = []
        for unit_of_node, shares in self._units:
            units = unit_of_node[self.given]
            ends = np.flatnonzero(np.diff(units, append=-1)) + 1
            runs.append((ends, shares[units[ends - 1]]))
        return runs


def design_cluster(design: Design, given: Ints | None = None) -> Cluster:
    """All of a design's hosts; with `given`, as the job that is given those nodes sees them."""
    return Line(design, np.arange(design.context.nodes) if given is None else given).cluster()
