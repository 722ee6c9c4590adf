"""The part of a graph that subnet managers and simulators are given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.graph import FabricGraph, Links
from fabopt.fabric.wiring import graph_of
from fabopt.solution.opening import design_of
from fabopt.solution.solution import Solution
from fabopt.structs import Ints


def cannot_hold(format: str, reason: str) -> InputError:
    """The error for a design that a format has no words for."""
    return InputError(f"{format} cannot hold this design: {reason}. Nothing was written.")


@dataclass(frozen=True, eq=False)
class ComputeFabric:
    """The hosts, and the switches and links of the compute network: the graph's first."""

    graph: FabricGraph

    @property
    def hosts(self) -> int:
        return self.graph.hierarchy.hosts

    @cached_property
    def switches(self) -> range:
        return range(self.hosts, int(np.count_nonzero(self.graph.devices.network == 0)))

    @cached_property
    def links(self) -> Links:
        return self.graph.links.select(self.graph.is_fabric_link)

    @cached_property
    def highest_port(self) -> Ints:
        """By device, the last port in use."""
        highest = np.zeros(self.switches.stop, np.int64)
        np.maximum.at(highest, self.links.a, self.links.a_port)
        np.maximum.at(highest, self.links.b, self.links.b_port)
        return highest

    def port_count(self, switch: int) -> int:
        """With all cages in the mode of its links down, unless its uplinks are numbered higher."""
        link = self.graph.link_types[self.graph.devices.link_type[switch]]
        return max(link.upper.cages * link.mode.ports_per_cage, int(self.highest_port[switch]))


def compute_fabric(solution: Solution) -> ComputeFabric:
    return ComputeFabric(graph_of(design_of(solution)))
