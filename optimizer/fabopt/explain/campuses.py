"""A proof on several campuses as a verified solution."""

from collections.abc import Sequence
from dataclasses import replace

from fabopt.catalog.catalog import Catalog
from fabopt.explain.explained import explained_solution, fields_without_design
from fabopt.explain.span_limits import span_findings, why_no_design, why_unproven
from fabopt.fabric.design import Design
from fabopt.fabric.long_haul.equipment import LitRoute
from fabopt.instance.instance import Instance
from fabopt.search.campuses.part_limits import limited, slowdowns_of, unlimited
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.claims import claim_of
from fabopt.search.evaluation import evaluate, polished
from fabopt.search.fabric_search import Incumbent
from fabopt.search.problem import Problem
from fabopt.search.proof import Proof
from fabopt.search.results import fault_in_fabopt
from fabopt.solution.blocks import SearchReport, Stop
from fabopt.solution.campuses.holding import Holding, campus_instance, host_lists
from fabopt.solution.campuses.measures import Joined
from fabopt.solution.explanation import Explanation
from fabopt.solution.goal import tasks_of
from fabopt.solution.solution import Solution
from fabopt.stopping import StoppingRule
from fabopt.verification.campuses import check_site

SLACK = 1 + 1e-9
"""On a campus's `max_slowdown`, against rounding."""
UNHURRIED_S = 1e9


def site_solution(proof: SiteProof, instance: Instance, stopped_by: Stop | None) -> Solution:
    catalog, best = proof.problem.catalog, proof.best
    fields = fields_without_design(instance, catalog, proof.is_infeasible)
    search = SearchReport(gap_asked=proof.gap, solver=proof.problem.solver, stopped_by=stopped_by)
    if best is None:
        explanation = why_no_design(proof) if stopped_by is None else Explanation()
        return Solution(search=search, explanation=explanation, **fields)
    sizing, holdings = best.plan.outline.sizing, best.holdings
    names = host_lists(instance, sizing.servers.node, [holding.nodes for holding in holdings])
    each = zip(holdings, best.fabrics, names, strict=True)
    campuses = tuple(campus_solution(proof, instance, *own) for own in each)
    catalog = used_entries(instance, catalog, campuses, best.routes)
    joined = Joined(instance, catalog, campuses, best.routes)
    fields |= joined.fields(best.plan.spreads, sizing.ideals_s)
    claim = claim_of(proof, fields["objective"], fields["cost"].total_usd)
    fields |= {"status": claim.status, "bound": claim.bound, "gap": claim.gap}
    fields |= {"campuses": campuses, "catalog": catalog}
    own = (f"On {one.name}: {text}" for one in campuses for text in one.explanation.summary)
    findings = *span_findings(proof, best), *why_unproven(proof, claim.status)
    solution = Solution(
        search=search.model_copy(update={"cost_bound_usd": claim.cost_bound_usd}),
        explanation=Explanation(summary=(*findings, *own)),
        **fields,
    )
    return checked_site(solution, sizing.ideals_s)


def checked_site(solution: Solution, ideals_s: Sequence[float]) -> Solution:
    """Each campus has been verified. A whole that fails is a fault in fabopt."""
    if problems := list(check_site(solution, ideals_s)):
        raise fault_in_fabopt(solution, problems)
    return solution


def used_entries(
    instance: Instance, catalog: Catalog, campuses: Sequence[Solution], routes: Sequence[LitRoute]
) -> Catalog:
    """The servers, the models and the spans' parts. Each campus keeps its own."""
    models = {task.job.model for task in tasks_of(instance)}
    first = campuses[0].catalog
    return Catalog(
        routers={lit.router.name: lit.router for lit in routes},
        coherent_optics={lit.optic.name: lit.optic for lit in routes},
        line_systems={lit.line_system.name: lit.line_system for lit in routes},
        models={name: shape for name, shape in catalog.models.items() if name in models},
        time_model=catalog.time_model,
        gpus=first.gpus,
        nics=first.nics,
        nodes=first.nodes,
    )


def campus_solution(
    proof: SiteProof, instance: Instance, holding: Holding, fabric: Incumbent, host_names: str
) -> Solution:
    """The search may have found the fabric for another campus like it."""
    whole, stop, found = proof.problem, StoppingRule(proof.gap, UNHURRIED_S), fabric.evaluation
    slowdown = max(found.score * SLACK, 1.0)
    own = campus_instance(instance, whole.catalog, holding, slowdown)
    own = own.model_copy(update={"host_names": host_names})
    problem = Problem(own, whole.catalog, whole.solver, whole.scorers)
    (sizing,) = problem.sizings
    design = Design(sizing.context, found.design.shape, found.design.core, found.design.islands)
    limits = tuple(max(part * SLACK, 1.0) for part in slowdowns_of(found))
    limit = min(limits, default=slowdown)
    evaluation = unlimited(polished(evaluate(limited(sizing, limits), design, limit), limit, stop))
    fastest, chosen = ([*map(sizing.occupancy, one.picks)] for one in (evaluation, found))
    if whole.objective.counts_failures and fastest != chosen:
        # A part may be slower than it could be, and leave more nodes as spares.
        evaluation = replace(found, sizing=sizing, design=design)
    floor_usd = proof.fabrics.floor_usd(holding, (slowdown,) * len(limits))
    floor_usd = min(floor_usd, evaluation.network_usd)
    its_proof = Proof(
        problem,
        own.budget,
        stop,
        proof.gap,
        Incumbent(evaluation),
        floor_usd=sizing.servers_usd + floor_usd,
        tie_rule=proof.tie_rules.get(proof.fabrics.twin(holding)),
    )
    solution = explained_solution(its_proof, own, None, "none")
    return solution.model_copy(update={"part_of": instance.name})
