"""An instance on several campuses: what each can hold, and what can be lit between them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import combinations

from fabopt.catalog.parts import Node
from fabopt.fabric.context import DesignContext
from fabopt.fabric.floor.halls import hall_rows
from fabopt.fabric.long_haul.bill import route_usd
from fabopt.fabric.long_haul.equipment import LitRoute, ways_to_light
from fabopt.fabric.long_haul.spans import Ends, SpanMap, ends_of
from fabopt.instance.campuses import Route, campus_of_halls, campuses_of, routes_of
from fabopt.instance.instance import MAX_GPUS
from fabopt.search.campuses.unpooled import Unpooled
from fabopt.search.problem import Problem
from fabopt.search.servers import ServerType
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import client_port_gbps, frontend_ratios, thickened
from fabopt.solution.campuses.spread import frontend_gbps


class SiteProblem:
    """`problem` knows the servers and jobs as if the site were one campus."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.instance, self.catalog = problem, problem.instance, problem.catalog
        self.campuses = campuses_of(self.instance.site)
        self.step_gbps = min(optic.gbps for optic in self.catalog.coherent_optics.values())
        self.pinned_nodes, self.pinned_spares = Counter[int](), Counter[int]()
        self.fewest_nodes = Counter[int]()
        """By campus, those that are installed."""
        self.routes = routes_of(self.instance.site)
        campus_of = campus_of_halls(self.instance.site)
        islands = self.instance.fabric.islands or ()
        self.take_spares = set(range(len(self.campuses)))
        """The campuses whose number of spares is not pinned."""
        if islands:
            self.take_spares = {campus_of[i.hall or ""] for i in islands if i.spare_nodes is None}
        for island in islands:
            self.pinned_nodes[campus_of[island.hall or ""]] += island.nodes
            self.pinned_spares[campus_of[island.hall or ""]] += island.spare_nodes or 0
        networks = self.instance.networks
        self._thickest = [thickened(networks, frontend_ratios(networks)[-1])] * len(self.campuses)
        self.housed: dict[tuple[int, ...], tuple[int, ...]] = {}
        """By campuses in use, nodes with which they may keep to the budget."""
        self.rooms = cache(self._rooms)
        """By campus, the most nodes. The search lowers them as it learns what networks take."""
        self.light = cache(self._light)
        self.span_map = cache(self._span_map)
        self.paying_spares = cache(self._paying_spares)
        """More than on one campus, since each has a pool of its own."""
        self._plain = cache(Sizing)
        self._campus_counts: dict[object, int] = {}

    def plain(self, sizing: Sizing) -> Sizing:
        """The same servers, with nothing supposed of their networks."""
        return self._plain(sizing.servers, sizing.active_nodes, sizing.spare_nodes)

    def unpooled(self, sizing: Sizing) -> Sizing:
        """On the fewest campuses that seemed to hold its nodes when that was first asked."""
        if sizing.size_key not in self._campus_counts:
            fewest = next(self.campus_sets(sizing), None)
            self._campus_counts[sizing.size_key] = len(fewest.campuses) if fewest else 1
        return Unpooled(sizing, self._campus_counts[sizing.size_key])

    def _paying_spares(self, sizing: Sizing) -> int:
        return self.unpooled(sizing).paying_spares

    def fix(self, built: Mapping[int, DesignContext], routes: Iterable[LitRoute]) -> None:
        """Before any search: just these campuses as they are, and these routes."""
        for campus, context in built.items():
            self.pinned_nodes[campus], self.pinned_spares[campus] = (
                context.nodes,
                context.spare_nodes,
            )
            self._thickest[campus] = context.instance.networks
        self.routes = tuple(
            lit.route._replace(span=lit.route.span.model_copy(update={"gbps": lit.gbps}))
            for lit in routes
        )

    def campus_sets(self, sizing: Sizing) -> Iterator[SpanMap]:
        """Those that may hold the nodes, and can be joined. The fewest come first."""
        rooms = self.rooms(sizing.servers)
        usable = [campus for campus, room in enumerate(rooms) if room]
        dark = self._dark_spans(sizing.servers)
        unmet = [r for r in self.routes if r.span.gbps and ends_of(r.one, r.other) in dark]
        for count in range(1, min(len(usable), sizing.active_nodes) + 1):
            for used in combinations(usable, count):
                has_room = sum(rooms[campus] for campus in used) >= sizing.nodes
                has_room &= self.fewest_nodes.keys() <= set(used)
                has_room &= not any({route.one, route.other} <= set(used) for route in unmet)
                if has_room and (spans := self.span_map(sizing.servers, used)).is_connected:
                    yield spans

    def sending_gbps(self, campus: int, node: Node) -> float:
        """The most that a GPU can send to the routers."""
        return frontend_gbps(self._thickest[campus], node)

    def frontend_ratio(self, node: Node, gpu_gbps: float) -> float | None:
        """The thinnest front-end that lets each GPU send so much, or else the thickest."""
        networks = self.instance.networks
        *thinner, thickest = frontend_ratios(networks)
        enough = (x for x in thinner if frontend_gbps(thickened(networks, x), node) >= gpu_gbps)
        return next(enough, thickest)

    def least_spans_usd(self, servers: ServerType, spans: SpanMap) -> float:
        """However the jobs cross, they light spans that cost no less than the cheapest tree."""

        def span_usd(ends: Ends) -> float:
            priced = (self.light(servers, route, 1) for route in spans.routes[ends])
            return sum(usd for _, usd in filter(None, priced))

        return sum(map(span_usd, spans.needed([], span_usd)))

    def most_gbps(self, spans: SpanMap) -> dict[Ends, float]:
        """By span. Its routes share the traffic equally, but for those that are pinned."""
        most = {}
        for ends, routes in spans.routes.items():
            free = [self._capacity_gbps(route) for route in routes if not route.span.gbps]
            pinned = (self._whole_waves_gbps(r.span.gbps) for r in routes if r.span.gbps)
            # Rounding up to whole waves may give each route one more than its share.
            most[ends] = sum(pinned) + sum(min(x, self._whole_waves_gbps(min(free))) for x in free)
        return most

    def _capacity_gbps(self, route: Route) -> float:
        optics = (one for one in self.catalog.coherent_optics.values() if one.reach_km >= route.km)
        return route.fiber_pairs * max(optic.gbps * optic.waves_per_pair for optic in optics)

    def _whole_waves_gbps(self, gbps: float) -> float:
        optics = self.catalog.coherent_optics.values()
        return gbps if math.isinf(gbps) else max(math.ceil(gbps / o.gbps) * o.gbps for o in optics)

    def _rooms(self, servers: ServerType) -> list[int]:
        if self.pinned_nodes:
            return [self.pinned_nodes[campus] for campus in range(len(self.campuses))]
        per_rack = self.instance.fabric.nodes_per_rack
        halls = (
            hall_rows(campus.halls, servers.node, servers.node_w, 2 * MAX_GPUS, per_rack)
            for campus in self.campuses
        )
        return [int(own["max_nodes"].sum()) for own in halls]

    def _light(
        self, servers: ServerType, route: Route, gbps: float
    ) -> tuple[LitRoute, float] | None:
        """The cheapest equipment for so much, or for the route's pin, and its price."""
        port_gbps = client_port_gbps(self.instance, self.catalog, servers.node)
        ways = ways_to_light(route, route.span.gbps or gbps, self.catalog, port_gbps)
        priced = ((lit, route_usd(lit, self.instance.procurement)) for lit in ways)
        return min(priced, key=lambda pair: pair[1], default=None)

    def _span_map(self, servers: ServerType, used: tuple[int, ...]) -> SpanMap:
        dark = self._dark_spans(servers)
        return SpanMap((r for r in self.routes if ends_of(r.one, r.other) not in dark), used)

    def _dark_spans(self, servers: ServerType) -> set[Ends]:
        """Those of which a route cannot be lit."""
        return {ends_of(r.one, r.other) for r in self.routes if not self.light(servers, r, 1)}
