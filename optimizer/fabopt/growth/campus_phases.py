"""From the solution on several campuses at a plan's final size to that of one of its phases."""

import math
from collections.abc import Mapping, Sequence

from fabopt.catalog.catalog import SECTIONS, Catalog
from fabopt.errors import InputError
from fabopt.explain.campuses import UNHURRIED_S, checked_site
from fabopt.fabric.design import Design
from fabopt.fabric.expansion.phase import phase_of
from fabopt.fabric.long_haul.equipment import LitRoute
from fabopt.growth.phases import JobTooLarge, phase_solution, with_scope
from fabopt.instance.growth_plan import at_size, phase_sizes
from fabopt.instance.instance import MAX_SLOWDOWN, Compute, Instance
from fabopt.instance.resolve import catalog_of
from fabopt.search.campuses.outlines import Outlines
from fabopt.search.campuses.plan_listing import PlanListing
from fabopt.search.campuses.plans import Plan
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.evaluation import evaluate
from fabopt.search.problem import Problem
from fabopt.search.servers import ServerType
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.growth import (
    campuses_in,
    phase_gpus,
    routes_among,
    site_held_back,
    site_phase_results,
)
from fabopt.solution.campuses.holding import Holding, with_parts
from fabopt.solution.campuses.measures import Joined
from fabopt.solution.opening import design_of, final_design
from fabopt.solution.solution import Growth, Solution
from fabopt.stopping import StoppingRule

CLOSE = 1.001
PLANS_WORK, EVALUATION_WORK = 3_000_000, 5_000
"""For the choice among a phase's plans, once one is known."""


def site_phase(final: Solution, instance: Instance, gpus: int) -> Solution:
    """Spreads the jobs over the first so many GPUs of `final`, with the spans among them."""
    finals, filled = campuses_in(final, instance), phase_gpus(final, gpus)
    designs = {number: phase_of(design_of(finals[number]), own) for number, own in filled.items()}
    routes, sizes = routes_among(final, filled), phase_sizes(instance)
    chooser = _Chooser(final, at_size(instance, gpus), designs, routes)
    plan = chooser.fastest_plan()
    campuses = []
    for holding in plan.holdings():
        number, whole = holding.campus, finals[holding.campus]
        grown = {"growth": (whole.instance.compute.gpus,), "max_slowdown": MAX_SLOWDOWN}
        own = at_size(chooser.instance_of(holding), filled[number]).model_copy(update=grown)
        servers, design = chooser.servers_of(own), final_design(whole, own, final.catalog)
        campuses.append(phase_solution(whole, design, servers, own, filled[number]))
    fields = Joined(instance, final.catalog, campuses, routes).fields(
        plan.spreads, chooser.ideals_s
    )
    growth = Growth(
        phases=site_phase_results(final, sizes), held_back=site_held_back(final, gpus), final=final
    )
    fields |= {"objective": final.objective, "instance": instance, "growth": growth}
    solution = final.model_copy(update=fields | {"campuses": tuple(campuses)})
    return checked_site(with_scope(solution), chooser.ideals_s)


class _Chooser:
    """Picks the jobs' plan where the campuses' fabrics and the spans are given."""

    def __init__(
        self,
        final: Solution,
        instance: Instance,
        designs: Mapping[int, Design],
        routes: Sequence[LitRoute],
    ) -> None:
        self._finals, self._designs, self._routes = campuses_in(final, instance), designs, routes
        contexts = {number: design.context for number, design in designs.items()}
        first = next(iter(contexts.values()))
        self._node, self._nic = first.node, first.nic
        compute = Compute(
            node=first.node.name,
            nic=first.nic.name,
            gpus=instance.compute.gpus,
            spare_nodes=sum(context.spare_nodes for context in contexts.values()),
        )
        fabric = instance.fabric.model_copy(update={"islands": None})
        instance = instance.model_copy(update={"compute": compute, "fabric": fabric})
        self._problem = Problem(instance, _with_saved_parts(final))
        self._site = SiteProblem(self._problem)
        self._site.fix(contexts, routes)
        self.ideals_s = self._problem.sizings[0].ideals_s

    def fastest_plan(self) -> Plan:
        stop, best, best_score = StoppingRule(0, UNHURRIED_S), None, math.inf
        split = [design.context.nodes for design in self._designs.values()]
        for outline in Outlines(self._site, self._problem.sizings, stop).within(math.inf):
            if best and (outline.rough_score * CLOSE >= best_score or stop.work > PLANS_WORK):
                break
            for plan in PlanListing(outline, best_score / CLOSE, stop).on(split):
                if best and stop.work > PLANS_WORK:
                    break
                stop.count(EVALUATION_WORK * len(split))
                if (score := self._score(plan)) < best_score:
                    best, best_score = plan, score
        if best is None:
            raise JobTooLarge.at(self._problem.sizings[0].active_nodes * self._node.gpus)
        return best

    def instance_of(self, holding: Holding) -> Instance:
        return with_parts(self._finals[holding.campus].instance, holding.parts)

    def servers_of(self, own: Instance) -> ServerType:
        whole = self._problem
        return ServerType(own, whole.catalog, self._node, self._nic, whole.scorers)

    def _score(self, plan: Plan) -> float:
        own_s, ideals_s = {}, {}
        for holding in plan.holdings():
            servers = self.servers_of(self.instance_of(holding))
            sizing = Sizing(servers, holding.active_nodes, holding.spare_nodes)
            try:
                picks = evaluate(sizing, self._designs[holding.campus]).picks
            except InputError:
                return math.inf
            if len(picks) < len(holding.parts):
                return math.inf
            own_s[holding.campus] = [pick.step_time_s for pick in picks]
            ideals_s[holding.campus] = sizing.ideals_s
        return plan.pacing.score_of(plan.times_s(self._routes, own_s, ideals_s))


def _with_saved_parts(final: Solution) -> Catalog:
    """Today's catalog, under the parts that the solution was designed with."""
    catalogs = catalog_of(final.instance), *(one.catalog for one in final.campuses), final.catalog
    sections: dict[str, object] = {
        section: {name: entry for one in catalogs for name, entry in getattr(one, section).items()}
        for section in SECTIONS
    }
    return final.catalog.model_copy(update=sections)
