"""An instance, its catalog and the servers on offer, resolved once."""

import math
from collections.abc import Iterable
from copy import copy

from fabopt.catalog.catalog import Catalog
from fabopt.defaults import DEFAULT_SOLVER
from fabopt.instance.growth_plan import final_instance
from fabopt.instance.instance import Budget, Instance
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.fleet_sizing import sizing_of
from fabopt.search.servers import Scorers, server_types
from fabopt.search.sizing import Sizing
from fabopt.solution.goal import objective_of
from fabopt.stopping import StoppingRule


class Problem:
    """It serves any budget and any limit on the score, and keeps what holds for them all.

    Spares that are settled ahead of the search start at their fewest: see `SpareSearch`.
    """

    def __init__(
        self,
        instance: Instance,
        catalog: Catalog,
        solver: str = DEFAULT_SOLVER,
        scorers: Scorers | None = None,
    ) -> None:
        self.instance = instance = final_instance(instance)
        self.catalog, self.solver, self.objective = catalog, solver, objective_of(instance)
        self.scorers: Scorers = {} if scorers is None else scorers
        self.servers = server_types(instance, catalog, self.scorers)
        sizings = (sizing_of(kind, *size) for kind in self.servers for size in kind.sizes())
        self.sizings = sorted(sizings, key=lambda sizing: sizing.servers_usd)
        halls = instance.site.halls
        self.site_w = 1000 * sum(max((h.power_kw or math.inf) - h.reserved_kw, 0) for h in halls)
        self._spaces: dict[Sizing, DesignSpace] = {}

    @property
    def score_limit(self) -> float:
        return score_limit_of(self.instance)

    @property
    def fixed_usd(self) -> float:
        """What a gap on cost leaves out: the cheapest permitted servers."""
        return self.sizings[0].servers_usd if self.objective.minimizes_capital else 0.0

    def with_sizings(self, sizings: Iterable[Sizing]) -> "Problem":
        problem = copy(self)
        problem.sizings = sorted(sizings, key=lambda sizing: sizing.servers_usd)
        return problem

    def with_spares_of(self, other: "Problem") -> "Problem":
        """With the other's settled spares for the same servers, and else with those that pay."""
        settled = {sizing.size_key: sizing.spare_nodes for sizing in other.sizings}
        return self.with_sizings(
            sizing.with_spares(
                settled[key] if (key := sizing.size_key) in settled else sizing.paying_spares
            )
            if sizing.servers.spares_to_settle(sizing.active_nodes)
            else sizing
            for sizing in self.sizings
        )

    def affordable(self, budget: Budget) -> list[Sizing]:
        """The sizings whose servers alone fit the budget and the site's power."""
        return [
            sizing
            for sizing in self.sizings
            if sizing.servers_usd <= (budget.total_usd or math.inf)
            and sizing.nodes * sizing.servers.node_w <= self.site_w
        ]

    def space(self, sizing: Sizing, stop: StoppingRule) -> DesignSpace:
        if sizing not in self._spaces:
            self._spaces[sizing] = DesignSpace(sizing, stop)
        # Counted each time, so that an answer does not depend on what was asked before.
        stop.count(self._spaces[sizing].setup_work)
        return self._spaces[sizing]


def score_limit_of(instance: Instance) -> float:
    """The highest score that a feasible design may have."""
    is_capped = objective_of(instance).minimizes_capital and instance.has_workload
    return instance.max_slowdown if is_capped else math.inf
