"""A bound on failures: the fewest parts that a topology can end with, each of its safer kind."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fabopt.fabric.floor.distances import RACK_WIDTH_M, SIDEWAYS_RACKS, by_tray_m, stock_for
from fabopt.fabric.floor.geometry import (
    IN_CORE_HALL,
    Footprint,
    child_stock,
    footprints,
    home_run_stock,
)
from fabopt.fabric.records import (
    ANY_MEDIUM,
    IS_COPPER,
    NETWORK_RACKS,
    STOCK_M,
    HallRoom,
    Link,
    Shape,
    SiteFacts,
)
from fabopt.fabric.stages import ceil_div, group_nodes, group_switches, stage_of
from fabopt.jit import borrowing, kernel
from fabopt.performance.failures import Exposure, failure_rates, uplink_speed
from fabopt.search.bounds.partial_cost import nearest_stock
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.sizing import PAST, Occupancy, Sizing
from fabopt.solution.goal import server_exposure
from fabopt.stopping import StoppingRule
from fabopt.structs import Floats, Ints, Table

STOCKS = len(STOCK_M)


class NetworkParts(NamedTuple):
    """The fields of an `Exposure` that the compute fabric settles."""

    optical_host_links: int
    copper_host_links: int
    nic_ports: int
    leaves: int
    nodes_per_leaf: int
    optical_uplinks: int
    copper_uplinks: int
    upper_switches: int
    uplinks_per_leaf: int


FIELDS = len(NetworkParts._fields)
LEAF_FIELDS = NetworkParts._fields.index("optical_uplinks")
COUNTS = slice(NetworkParts._fields.index("leaves"), LEAF_FIELDS)
UPPER_COUNTS = slice(LEAF_FIELDS, NetworkParts._fields.index("uplinks_per_leaf"))
GOODPUT_WORK = 40
_MIXERS = np.random.default_rng(0).integers(2**62, size=LEAF_FIELDS)


class Exposures(NamedTuple):
    """Lower bounds on the failures of some rows of a batch of fabrics."""

    rows: Ints
    parts: Ints
    """By fabric of the batch, as `NetworkParts`."""
    kinds: Ints
    """The same for those whose hosts and leaves fail alike."""
    speeds: dict[int, Floats]
    """By a job's nodes, once asked: the share of its speed that failed uplinks leave."""

    def take(self, rows: Ints) -> "Exposures":
        return Exposures(self.rows[rows], self.parts, self.kinds, self.speeds)

    def coarser(self) -> "Exposures":
        """With the parts above the leaves rounded the safe way, so that more fabrics are alike."""
        parts = self.parts.copy()
        parts[:, UPPER_COUNTS] = rounded_down(parts[:, UPPER_COUNTS])
        return Exposures(self.rows, parts, self.kinds, {})


class _Site(NamedTuple):
    links: Table[Link]
    halls: Table[HallRoom]
    facts: SiteFacts
    copper_is_safer: bool
    uplink_copper_stock: int
    """From this stock length on, copper is never the cheapest between switches."""


class LeastParts:
    """Finds the least exposure to failures that a partial topology or a shape can end with."""

    def __init__(self, sizing: Sizing) -> None:
        self._sizing, self._counts = sizing, sizing.servers.objective.counts_failures
        self._kinds: dict[int, int] = {}
        self._of_leaves: list[Exposure] = []
        """By kind, with nothing above its leaves."""
        self._goodputs: dict[tuple[int, Occupancy], Floats] = {}
        """By job and occupancy, and then by kind; nan until asked."""

    @cached_property
    def _site(self) -> _Site:
        context, rates = self._sizing.context, self._sizing.instance.reliability
        between = list(context.compute_links.between_switches.values())
        is_copper = context.links["media"][between, ANY_MEDIUM, :, IS_COPPER].any(axis=0)
        is_safer = rates.copper_link_mttf_years >= rates.optical_link_mttf_years
        stock = int(np.flatnonzero(is_copper).max(initial=-1)) + 1
        return _Site(context.links, context.halls, context.site, is_safer, stock)

    def of_partials(
        self, partials: PartialTopologies, tier: int | None, is_exact: bool = False
    ) -> Exposures:
        """Of topologies that are finished, or else chosen up to `tier`.

        Unless exact, the leaves' counts are rounded the safe way, so that there are few kinds.
        """
        shapes, costs = partials
        rows = np.arange(len(shapes))
        if not (self._counts and len(shapes)):
            return Exposures(rows, np.zeros((len(rows), 0), np.int64), np.zeros_like(rows), {})
        ups = np.column_stack([costs["up_min"], costs["up_max"]])
        parts = _least_parts(shapes, ups, -1 if tier is None else tier, self._site)
        parts[:, COUNTS] = parts[:, COUNTS] if is_exact else rounded_down(parts[:, COUNTS])
        keys, firsts, places = np.unique(parts[:, :LEAF_FIELDS] @ _MIXERS, True, True)
        for key, first in zip(keys.tolist(), firsts.tolist(), strict=True):
            if self._kinds.setdefault(key, len(self._kinds)) == len(self._of_leaves):
                self._of_leaves.append(self._exposure(parts[first, :LEAF_FIELDS].tolist()))
        kinds = np.array([self._kinds[key] for key in keys.tolist()])[places]
        return Exposures(rows, parts, kinds, {})

    def goodputs(
        self, task: int, occupancy: Occupancy, exposures: Exposures, stop: StoppingRule
    ) -> Floats:
        """By fabric, one that a job does not exceed."""
        if not self._sizing.counts_failures(task):
            return np.ones(len(exposures.rows))
        sizing, known = self._sizing, self._goodputs.get((task, occupancy), np.empty(0))
        if len(known) < len(self._of_leaves):
            known = np.append(known, np.full(len(self._of_leaves), np.nan))
            self._goodputs[task, occupancy] = known
        kinds, nodes = exposures.kinds[exposures.rows], occupancy.nodes
        for kind in set(kinds[np.isnan(known[kinds])].tolist()):
            known[kind] = sizing.goodput(task, occupancy, self._of_leaves[kind])
            stop.count(GOODPUT_WORK)
        if nodes not in exposures.speeds:
            settings, whole = sizing.instance.reliability, self._exposure(list(exposures.parts.T))
            speeds = uplink_speed(settings, whole, failure_rates(settings, whole, nodes))
            exposures.speeds[nodes] = np.broadcast_to(speeds, len(exposures.kinds))
        return known[kinds] * exposures.speeds[nodes][exposures.rows] * PAST

    def _exposure(self, parts: Sequence[int]) -> Exposure:
        servers = server_exposure(self._sizing.servers.node, self._sizing.nodes)
        return replace(servers, **dict(zip(NetworkParts._fields, parts, strict=False)))


def rounded_down(figures: Floats | Ints, digits: int = 3) -> Floats:
    """To so many binary digits."""
    fractions, exponents = np.frexp(figures)
    rounded: Floats = np.ldexp(np.floor(fractions * 2**digits), exponents - digits)
    return rounded


@borrowing
def _shortest_stock(shape: Shape, plans: Table[Footprint], site: _Site, tier: int) -> int:
    """Of a finished shape's links up to a tier: those of the nearest child, in any hall."""
    stock = STOCKS
    for index in range(len(plans)):
        plan, hall = plans[index], site.halls[index]
        if plan.holds_nodes and tier == 0 and shape.position == NETWORK_RACKS:
            stock = min(stock, home_run_stock(shape, plan, hall, site.facts, 0, IN_CORE_HALL))
            stock = min(stock, home_run_stock(shape, plan, hall, site.facts, 0, 0.0))
        elif plan.holds_nodes:
            stock = min(stock, child_stock(shape, plan, hall, site.facts, tier, 0, IN_CORE_HALL))
    return stock


@borrowing
def _shortest_leaf_uplink(shape: Shape, site: _Site, known: int) -> int:
    """Leaves and spines are within a rack or side by side only if their row is known."""
    facts, stock = site.facts, nearest_stock(shape, site.facts, 1, known)
    if shape.position != NETWORK_RACKS or facts.min_rows == 1:
        return stock
    blocks = ceil_div(facts.nodes, shape.children[0]) if shape.top == 1 else shape.children[1]
    units = blocks * group_switches(shape, 0) * site.links[shape.link[0]].rack_units
    is_near = units <= facts.max_rack_units * (SIDEWAYS_RACKS if shape.top == 1 else 1)
    return (
        stock if is_near or (known == 0 and shape.top > 1) else stock_for(by_tray_m(RACK_WIDTH_M))
    )


@kernel
def _least_parts(shapes: Table[Shape], ups: Ints, known: int, site: _Site) -> Ints:
    """As `NetworkParts`. Shapes are chosen up to tier `known`, with these fewest and most uplinks.

    With a `known` of -1 they are finished.
    """
    parts, nodes = np.zeros((len(shapes), FIELDS), np.int64), site.facts.nodes
    plans = footprints(shapes[0], site.links, site.halls[:0], site.facts)
    for row in range(len(shapes)):
        shape = shapes[row]
        if known < 0:
            plans = footprints(shape, site.links, site.halls, site.facts)
        # By whether they are above the leaves, and then by whether they may be copper.
        links, switches = np.zeros((2, 2), np.int64), 0
        for tier in range(shape.tier_count if known < 0 else known + 1):
            stage, media = stage_of(shape, site.links, tier), site.links[shape.link[tier]].media
            if known < 0:
                stock = _shortest_stock(shape, plans, site, tier)
            elif tier == 1:
                stock = _shortest_leaf_uplink(shape, site, known)
            else:
                stock = nearest_stock(shape, site.facts, tier, known)
            is_safe = site.copper_is_safer and media[stage.variant, stock:, IS_COPPER].any()
            children = ceil_div(nodes, group_nodes(shape, tier - 1))
            links[min(tier, 1), int(is_safe)] += children * stage.links
            groups = ceil_div(nodes, group_nodes(shape, tier))
            switches += groups * group_switches(shape, tier) if tier else 0
        leaves = ceil_div(nodes, shape.children[0]) * group_switches(shape, 0)
        if 0 <= known < shape.tier_count - 1:
            stock = nearest_stock(shape, site.facts, known + 1, known)
            stock = stock if known else _shortest_leaf_uplink(shape, site, 0)
            last = ceil_div(nodes, group_nodes(shape, known)) * group_switches(shape, known)
            is_safe = site.copper_is_safer and stock < site.uplink_copper_stock
            links[1, int(is_safe)] += last * ups[row, 0]
        own = NetworkParts(
            links[0, 0],
            links[0, 1],
            shape.nic_ports,
            leaves,
            min(shape.children[0], nodes),
            links[1, 0],
            links[1, 1],
            switches,
            ups[row, 1] if known == 0 else shape.up[0],
        )
        for field in range(FIELDS):
            parts[row, field] = own[field]
    return parts
