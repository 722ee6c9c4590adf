"""The design space of one sizing, in the tables that the search reads for any score."""

from functools import cached_property

import numpy as np

from fabopt.fabric.description import pinned_islands
from fabopt.fabric.design import Design, filled_islands
from fabopt.fabric.port_rules import rules_of
from fabopt.fabric.records import Shape
from fabopt.instance.choice import allows
from fabopt.search.bounds.figure_limits import FigureLimits
from fabopt.search.bounds.hall_fills import Campus
from fabopt.search.bounds.job_times import JobTimes
from fabopt.search.bounds.side_floor import least_sides_w, leave_power_for_sides, side_floors
from fabopt.search.bounds.site_bounds import group_counts
from fabopt.search.bounds.trunks import trunk_floors
from fabopt.search.candidates.partials import (
    PartialTopologies,
    Starts,
    permitted_links,
    starting_partials,
)
from fabopt.search.candidates.tier_rules import Parts
from fabopt.search.candidates.uplink_families import uplink_families
from fabopt.search.sizing import Sizing
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints

SETUP_WORK, HALL_PAIR_WORK, NODE_WORK = 6_000, 3, 0.06


class DesignSpace:
    def __init__(self, sizing: Sizing, stop: StoppingRule) -> None:
        self.sizing = sizing
        self.context = context = sizing.context
        halls, fabric = context.halls, sizing.instance.fabric
        self.side_floors = side_floors(context, stop)
        self._sides_w = least_sides_w(context, self.side_floors)
        leave_power_for_sides(context, self._sides_w)
        trunks = trunk_floors(context, self.side_floors)
        families, self._family_numbers = uplink_families(context, trunks)
        self.parts = Parts(
            context.links,
            permitted_links(context),
            families,
            rules_of(fabric, sizing.instance.has_workload),
            context.site,
            context.pinned_islands,
            group_counts(context),
            trunks,
        )
        self._pinned = pinned_islands(context) if fabric.islands else ()
        self.campus = Campus(
            context.links,
            halls,
            context.site,
            context.side_load,
            np.array([island.hall for island in self._pinned], np.int64),
            np.array([island.nodes for island in self._pinned], np.int64),
        )
        self.limits = FigureLimits(context)
        self.may_be_core = np.array([allows(fabric.core_hall, n) for n in context.hall_names])
        self.job_times = JobTimes(sizing, self.may_be_core)

    @property
    def setup_work(self) -> float:
        halls = len(self.context.halls)
        return SETUP_WORK + HALL_PAIR_WORK * halls**2 + NODE_WORK * halls * self.context.nodes

    @cached_property
    def starts(self) -> Starts:
        return starting_partials(self.context, self._family_numbers, self.side_floors.usd.min())

    @cached_property
    def hall_order(self) -> Ints:
        """An order of the halls that does not depend on their names or on how they are listed."""
        fields = "racks_per_row", "racks", "rack_w", "power_w", "y_m", "x_m"
        return np.lexsort([self.context.halls[name] for name in fields])

    @property
    def needs_no_fabric(self) -> bool:
        fabric = self.sizing.instance.fabric
        return self.context.nodes == 1 and allows(fabric.tier_count, 0) and not fabric.tiers

    def least_w(self, partials: PartialTopologies) -> Floats:
        """What all networks draw, however each is finished."""
        watts: Floats = partials.costs["watts"] + partials.costs["upper_w"] + self._sides_w
        return watts

    def design(self, shape: Shape, core: int, hall_nodes: tuple[int, ...]) -> Design:
        """Hot spares stand at the end of the line, unless they have spare ports."""
        spares, at_end = self.context.spare_nodes, not shape.spare_children
        islands = self._pinned or filled_islands(shape, hall_nodes, spares, at_end)
        return Design(self.context, shape, core, islands)
