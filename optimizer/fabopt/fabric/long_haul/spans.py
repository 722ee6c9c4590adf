"""The spans among some campuses, and what a job that crosses them puts on each."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise, permutations, product
from typing import Literal, NamedTuple

from fabopt.instance.campuses import Route

Group = Literal["dp", "pp"]
"""The kind of parallel group that crosses."""
Ends = tuple[int, int]
"""Two campuses. They name a span if the lower number comes first."""


class Load(NamedTuple):
    """Of one exchange, in buffers: a job's gradients, or what one stage hands to the next."""

    by_span: dict[Ends, float]
    """In the busier direction."""
    sent: float
    """By the hosts of each campus."""
    delay_s: float
    """Of the longest path that it takes."""
    borders: int
    """One fewer than the campuses that take part."""


class SpanMap:
    """Traffic takes the path of least delay, through the routers of any campus on the way."""

    def __init__(self, routes: Iterable[Route], campuses: Sequence[int]) -> None:
        self.campuses = tuple(campuses)
        self.routes: dict[Ends, list[Route]] = {}
        for route in routes:
            if route.one in campuses and route.other in campuses:
                self.routes.setdefault(ends_of(route.one, route.other), []).append(route)
        self._paths = self._shortest_paths()
        self.load = cache(self._load)
        self.pipeline_order = cache(self._pipeline_order)

    @property
    def is_connected(self) -> bool:
        return all(delay_s < math.inf for delay_s, _ in self._paths.values())

    def needed(
        self, loads: Iterable[Load], length: Callable[[Ends], float] | None = None
    ) -> list[Ends]:
        """Those that carry a load or are pinned, and then the shortest that join the rest."""
        length = length or self._delay_s
        spans = {span for load in loads for span in load.by_span}
        spans |= {span for span, routes in self.routes.items() if any(r.span.gbps for r in routes)}
        part = {campus: campus for campus in self.campuses}
        for span in sorted(self.routes, key=lambda span: (span not in spans, length(span))):
            one, other = part[span[0]], part[span[1]]
            if one != other:
                spans.add(span)
                part = {campus: one if its == other else its for campus, its in part.items()}
        return sorted(spans)

    def _pipeline_order(self, campuses: tuple[int, ...]) -> tuple[int, ...]:
        """Stages follow the shortest way through their campuses."""
        return min(
            permutations(sorted(campuses)),
            key=lambda order: round(sum(self._paths[hop][0] for hop in pairwise(order)), 12),
        )

    def _load(self, group: Group, campuses: tuple[int, ...], is_looped: bool) -> Load:
        """Replicas reduce a share of the gradients on each campus, and send the sums back.

        Pipeline hops go from campus to campus, and with interleaving from the last to the first.
        """
        if group == "dp":
            flows, each = list(permutations(campuses, 2)), 2 / len(campuses)
        else:
            order = self.pipeline_order(campuses)
            flows, each = list(pairwise(order + order[:1] * is_looped)), 1.0
        taken = Counter(step for flow in flows for step in pairwise(self._paths[flow][1]))
        by_span = {ends_of(a, b): each * max(n, taken[b, a]) for (a, b), n in taken.items()}
        sent = each * (len(campuses) - 1) if group == "dp" else 1.0
        return Load(by_span, sent, max(self._paths[f][0] for f in flows), len(campuses) - 1)

    def _delay_s(self, span: Ends) -> float:
        return max((route.delay_s for route in self.routes.get(span, ())), default=math.inf)

    def _shortest_paths(self) -> dict[Ends, tuple[float, tuple[int, ...]]]:
        """By two campuses, the delay and the campuses on the way. A direct span wins a tie."""
        pairs = list(permutations(self.campuses, 2))
        paths: dict[Ends, tuple[float, tuple[int, ...]]]
        paths = {pair: (self._delay_s(ends_of(*pair)), pair) for pair in pairs}
        for via, (start, end) in product(self.campuses, pairs):
            if via not in (start, end):
                (there_s, there), (on_s, on) = paths[start, via], paths[via, end]
                if there_s + on_s < paths[start, end][0] * (1 - 1e-9):
                    paths[start, end] = there_s + on_s, there + on[1:]
        return paths


def ends_of(one: int, other: int) -> Ends:
    return min(one, other), max(one, other)
