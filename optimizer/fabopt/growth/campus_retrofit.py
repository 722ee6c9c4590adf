"""Unplanned growth on several campuses: a new design for the site, fitted campus by campus."""

from collections.abc import Iterator, Mapping

from fabopt.errors import InputError
from fabopt.explain.campuses import campus_solution, checked_site, site_solution, used_entries
from fabopt.explain.explained import fields_without_design
from fabopt.fabric.names import campus_prefix
from fabopt.growth.retrofit import Retrofit, with_installed_servers
from fabopt.host_lists import host_list
from fabopt.instance.campuses import campus_of_halls, campuses_of
from fabopt.instance.host_pattern import named_hosts, usual_pattern
from fabopt.instance.instance import MAX_SLOWDOWN, Budget, Instance
from fabopt.instance.resolve import catalog_of
from fabopt.instance.site import Site
from fabopt.search.campuses.site_design import SiteDesign
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.problem import Problem
from fabopt.solution.blocks import SearchReport
from fabopt.solution.campuses.growth import campuses_in, site_step
from fabopt.solution.campuses.holding import Holding, campus_halls, campus_instance
from fabopt.solution.campuses.measures import Joined
from fabopt.solution.explanation import Explanation
from fabopt.solution.opening import design_of
from fabopt.solution.solution import Expansion, Solution
from fabopt.stopping import StoppingRule
from fabopt.verification.choices import check_budget


def grows_by_campuses(before: Solution, target: Instance) -> bool:
    """Not if the installed fabric itself runs between what are now campuses."""
    numbers = campus_of_halls(target.site)
    own = {numbers.get(hall.name) for hall in before.halls}
    return bool(before.campuses) or (len(campuses_of(target.site)) > 1 and len(own) == 1)


class SiteRetrofit:
    """No server leaves its campus. The split and the spans are those of a new cluster."""

    def __init__(self, before: Solution, target: Instance, solver: str, stop: StoppingRule) -> None:
        assert before.compute
        self._before, self._solver, self._stop = before, solver, stop
        self._target = with_installed_servers(target, before.compute)
        numbers = campus_of_halls(target.site)
        for campus in before.campuses or (before,):
            if missing := [hall.name for hall in campus.halls if hall.name not in numbers]:
                raise InputError(
                    f"site.halls: the installed hall {missing[0]!r} is missing; list it too"
                )
        self._installed = campuses_in(before, target)
        parts = [{numbers[hall.name] for hall in one.halls} for one in before.campuses]
        if any(len(part) > 1 for part in parts) or len(self._installed) < len(parts):
            raise InputError("site.halls: an expansion cannot move a hall to another campus")
        halls = {n: campus_halls(one) for n, one in enumerate(campuses_of(target.site))}
        halls |= {n: one.instance.site.halls for n, one in self._installed.items()}
        if len(set(map(campus_prefix, halls.values()))) < len(halls):
            raise InputError(
                "site.halls: a new campus's switches would be named as an installed one's are; "
                "give it another `campus`"
            )
        self._contexts = {n: design_of(one).context for n, one in self._installed.items()}

    def solution(self) -> Solution:
        afresh = self._target.model_copy(update={"budget": Budget()})
        problem = Problem(afresh, catalog_of(afresh), self._solver)
        proof = SiteProof(problem, Budget(), self._stop, self._stop.gap)
        proof.site.fewest_nodes.update({n: context.nodes for n, context in self._contexts.items()})
        with self._stop.running(), self._stop.in_share_of_time(0.5):
            proof.run(is_brief=True)
        if proof.best is None:
            return site_solution(proof, afresh, self._stop.stopped_by)
        campuses = []
        for campus in self._campuses(proof, proof.best):
            if campus.compute is None:
                return self._without_design(
                    [f"On {campus.name}: {x}" for x in campus.explanation.summary]
                )
            campuses.append(campus)
        return self._joined(proof, proof.best, campuses)

    def _campuses(self, proof: SiteProof, best: SiteDesign) -> Iterator[Solution]:
        target, names = self._target, self._host_lists(best)
        limit = proof.problem.score_limit
        if not proof.problem.objective.minimizes_capital:
            limit = best.score * target.max_slowdown
        allowed = best.slowdowns(best.paced_limit(limit), best.routes)
        for holding, fabric in zip(best.holdings, best.fabrics, strict=True):
            number = holding.campus
            if number not in self._installed:
                yield campus_solution(proof, target, holding, fabric, names[number])
                continue
            own = self._as_installed(holding, min((*allowed[number], MAX_SLOWDOWN)), proof)
            own = own.model_copy(update={"host_names": names[number]})
            grown = Retrofit(self._installed[number], own, self._solver, self._stop).solution()
            yield grown.model_copy(update={"part_of": target.name})

    def _as_installed(self, holding: Holding, slowdown: float, proof: SiteProof) -> Instance:
        """Its halls keep their places, and its switches their names."""
        own = campus_instance(self._target, proof.problem.catalog, holding, slowdown)
        was = self._installed[holding.campus].instance.site.halls[0]
        now = next(hall for hall in own.site.halls if hall.name == was.name)
        x_m, y_m = (a - b for a, b in zip(was.position_m, now.position_m, strict=True))
        halls = (
            hall.model_copy(
                update={
                    "campus": was.campus,
                    "position_m": (hall.position_m[0] + x_m, hall.position_m[1] + y_m),
                }
            )
            for hall in own.site.halls
        )
        return own.model_copy(update={"site": Site(halls=tuple(halls))})

    def _host_lists(self, best: SiteDesign) -> Mapping[int, str]:
        """Installed hosts keep their names, and new ones take the next that are free."""
        sizing, lists = best.plan.outline.sizing, {}
        hosts = sizing.servers.node.hosts
        own = {
            n: named_hosts(c.host_pattern.pattern, c.nodes, hosts)
            for n, c in self._contexts.items()
        }
        taken = {name for names in own.values() for name in names}
        pattern = self._target.host_names or usual_pattern(len(taken))
        free = (name for name in named_hosts(pattern, sizing.nodes, hosts) if name not in taken)
        for holding in best.holdings:
            names = own.get(holding.campus, [])
            more = [next(free) for _ in range(holding.nodes * hosts - len(names))]
            lists[holding.campus] = host_list(names + more)
        return lists

    def _joined(self, proof: SiteProof, best: SiteDesign, campuses: list[Solution]) -> Solution:
        target, ideals_s = self._target, best.plan.outline.sizing.ideals_s
        catalog = used_entries(target, proof.problem.catalog, campuses, best.routes)
        fields = Joined(target, catalog, campuses, best.routes).fields(best.plan.spreads, ideals_s)
        fields |= {"status": "feasible", "campuses": tuple(campuses), "catalog": catalog}
        summary = [
            f"On {one.name}: {one.explanation.summary[0]}" for one in campuses if one.expansion
        ]
        solution = self._without_design(summary).model_copy(update=fields)
        step = site_step(self._before, solution)
        if misses := list(check_budget(solution, step.buy)):
            return self._without_design([f"A design was turned down: {misses[0]}."])
        expansion = Expansion(before=self._before, **dict(step))
        return checked_site(solution.model_copy(update={"expansion": expansion}), ideals_s)

    def _without_design(self, summary: list[str]) -> Solution:
        stop = self._stop
        return Solution(
            search=SearchReport(
                gap_asked=stop.gap, solver=self._solver, stopped_by=stop.stopped_by
            ),
            explanation=Explanation(summary=tuple(summary)),
            **fields_without_design(self._target, catalog_of(self._target), is_infeasible=False),
        )
