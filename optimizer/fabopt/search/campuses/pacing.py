"""What bandwidth between the campuses costs, and what it does to the score.

Bandwidth rises in *steps* of the slowest wave on the span with the most load. Every other span
gets what keeps up with that one.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from fabopt.fabric.long_haul.equipment import LitRoute, gbps_by_span
from fabopt.fabric.long_haul.spans import Ends, Group, Load, SpanMap
from fabopt.performance.kernel_records import LayoutRow
from fabopt.performance.workload import Workload
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.sizing import NetworkOverhead, Run, Sizing
from fabopt.solution.campuses.spread import added_s
from fabopt.structs import Table

FREE_NETWORK = NetworkOverhead(0, 0, None)


class Exchange(NamedTuple):
    """The traffic of a job that crosses."""

    task: int
    layout: Table[LayoutRow]
    group: Group
    load: Load
    senders_gbps: float


class Lit(NamedTuple):
    """The routes at one bandwidth."""

    routes: tuple[LitRoute, ...]
    usd: float


class Pacing:
    """`floors` has each job's run before any crossing, with a goodput that none betters."""

    def __init__(
        self,
        site: SiteProblem,
        sizing: Sizing,
        spans: SpanMap,
        exchanges: Sequence[Exchange],
        floors: Sequence[Run],
    ) -> None:
        self.site, self.sizing, self.spans = site, sizing, spans
        self.exchanges, self.floors = exchanges, floors
        loads = [exchange.load for exchange in exchanges]
        self._loads = {
            ends: max((load.by_span.get(ends, 0.0) for load in loads), default=0.0)
            for ends in spans.needed(loads)
        }
        self._lit: dict[int, Lit | None] = {}

    def lit(self, steps: int) -> Lit:
        lit = self._try_to_light(steps)
        assert lit, "past most_steps"
        return lit

    def crossings_s(self, routes: Sequence[LitRoute]) -> list[float]:
        """By job."""
        return self._crossings_s(gbps_by_span(routes))

    def may_reach(self, limit: float) -> bool:
        """With the most bandwidth. A quick look goes first."""
        if any(math.isinf(run.step_time_s) for run in self.floors):
            return False
        is_near = self._score_with(self.least_crossings_s) <= limit
        return is_near and self.least_score(self.most_steps) <= limit

    @cached_property
    def least_crossings_s(self) -> list[float]:
        return self._crossings_s(self.site.most_gbps(self.spans))

    def _crossings_s(self, gbps: Mapping[Ends, float]) -> list[float]:
        times_s = [0.0] * len(self.floors)
        for task, layout, group, load, senders_gbps in self.exchanges:
            workload = workload_of(self.sizing, task)
            times_s[task] = float(added_s(workload, layout, group, load, senders_gbps, gbps)[0])
        return times_s

    def score_of(self, times_s: Sequence[float]) -> float:
        """With these step times, and a network that is free and never fails."""
        runs = [run._replace(step_time_s=t) for run, t in zip(self.floors, times_s, strict=True)]
        return self.sizing.score(runs, FREE_NETWORK)

    def least_score(self, steps: int) -> float:
        """If the campuses' fabrics delay nothing."""
        return self._score_with(self.crossings_s(self.lit(steps).routes))

    def _score_with(self, crossings_s: Sequence[float]) -> float:
        return self.score_of(
            [r.step_time_s + x for r, x in zip(self.floors, crossings_s, strict=True)]
        )

    @cached_property
    def most_steps(self) -> int:
        """More cannot be lit, or gain nothing."""
        rates_gbps = [exchange.senders_gbps / exchange.load.sent for exchange in self.exchanges]
        least_load = min((load for load in self._loads.values() if load), default=1.0)
        busiest = max(self._loads.values(), default=0.0)
        useful_gbps = (
            max(rates_gbps, default=0.0)
            * busiest
            * (busiest / least_load if len(rates_gbps) > 1 else 1)
        )
        enough = max(math.ceil(useful_gbps / self.site.step_gbps), 1)
        most = first_step(enough, lambda steps: self._try_to_light(steps + 1) is None)
        best_s = self.crossings_s(self.lit(most).routes)
        if most == 1 or self.crossings_s(self.lit(most - 1).routes) != best_s:
            return most
        return first_step(most, lambda steps: self.crossings_s(self.lit(steps).routes) == best_s)

    def fewest_steps(self, limit: float) -> int:
        """With which `least_score` reaches a limit; `most_steps` if none does."""
        return first_step(self.most_steps, lambda steps: self.least_score(steps) <= limit)

    def steps_taking(self, share: float, limit: float) -> int:
        """With which the spans take this share of the room up to a limit."""
        least = self.least_score(self.most_steps)
        return self.fewest_steps(least + share * (limit - least))

    def _try_to_light(self, steps: int) -> Lit | None:
        if steps not in self._lit:
            site, busiest = self.site, max(self._loads.values(), default=0.0) or 1.0
            priced = []
            for ends, load in self._loads.items():
                routes = self.spans.routes[ends]
                free = sum(not route.span.gbps for route in routes) or 1
                gbps = steps * site.step_gbps * load / busiest
                gbps -= sum(route.span.gbps or 0 for route in routes)
                priced += [site.light(self.sizing.servers, r, max(gbps / free, 1)) for r in routes]
            found = sorted(filter(None, priced), key=lambda pair: pair[0].route.number)
            lit = Lit(tuple(route for route, _ in found), sum(usd for _, usd in found))
            self._lit[steps] = lit if len(found) == len(priced) else None
        return self._lit[steps]


def workload_of(sizing: Sizing, task: int) -> Workload:
    return sizing.servers.scorers_of(task)[0].scorer.workload


def first_step(most: int, holds: Callable[[int], bool], least: int = 1) -> int:
    """Where a test starts to hold, and goes on holding; `most` if it never does before."""
    return least + bisect_left(range(least, most), True, key=holds)
