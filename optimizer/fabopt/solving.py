"""`solve`: from an instance to a verified solution."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from fabopt import files
from fabopt.defaults import DEFAULT_GAP, DEFAULT_SOLVER, DEFAULT_TIME_LIMIT_S
from fabopt.errors import InputError
from fabopt.explain.campuses import site_solution
from fabopt.explain.explained import explained_solution
from fabopt.growth.campus_phases import site_phase
from fabopt.growth.phases import fabric_phase, first_phase
from fabopt.instance.campuses import has_campuses
from fabopt.instance.growth_plan import final_instance
from fabopt.instance.instance import Instance
from fabopt.instance.resolve import catalog_of
from fabopt.interrupts import safely_interrupted
from fabopt.jit.ahead import compiling_ahead
from fabopt.jit.plans import plan_path
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.claims import write_model
from fabopt.search.master import checked_solver
from fabopt.search.problem import Problem
from fabopt.search.proof import Proof
from fabopt.solution.blocks import Stop
from fabopt.solution.explanation import Depth
from fabopt.solution.solution import Solution
from fabopt.stopping import Progress, StoppingRule


def solve(
    instance: Instance,
    *,
    time_limit_s: float = DEFAULT_TIME_LIMIT_S,
    gap: float = DEFAULT_GAP,
    solver: str = DEFAULT_SOLVER,
    explain: Depth = "quick",
    model_path: files.StrPath | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Solution:
    """The best design for an instance, with a bound on every other.

    At the time limit, or on Ctrl-C, it returns the best design so far with its true gap.
    `explain` is "full" to look for alternatives among all designs, or "none" to skip them.
    `model_path`, ending in .lp or .mps, receives the MILP that chose the design.
    """
    stop, solver = StoppingRule(gap, time_limit_s, on_progress), checked_solver(solver)
    if explain not in get_args(Depth):
        raise InputError(f"explain: must be one of {', '.join(get_args(Depth))}, not {explain!r}")
    if model_path is not None and Path(model_path).suffix.lower() not in (".lp", ".mps"):
        raise InputError(f"{model_path}: the model's file must end in .lp or .mps")
    return solve_until(instance, solver, stop, explain, model_path)


def solve_until(
    instance: Instance,
    solver: str,
    stop: StoppingRule,
    explain: Depth,
    model_path: files.StrPath | None = None,
) -> Solution:
    """The same, with settings that are checked."""
    problem = Problem(instance, catalog_of(instance), solver)
    kind = SiteProof if has_campuses(instance) else Proof
    proof = kind(problem, instance.budget, stop, stop.gap)
    with compiling_ahead(plan_path("solve")):
        with stop.running():
            proof.run()
        solution = solution_of(proof, instance, stop.stopped_by, explain)
    if model_path is not None:
        write_model(proof, model_path)
    return solution


@safely_interrupted()
def solution_of(
    proof: Proof | SiteProof, instance: Instance, stopped_by: Stop | None, explain: Depth = "quick"
) -> Solution:
    """Reports a proof that has run. A first Ctrl-C meanwhile does not lose its design."""
    try:
        return _report(proof, instance, stopped_by, explain)
    except KeyboardInterrupt:
        if stopped_by == "interrupt":
            raise
        return _report(proof, instance, "interrupt", explain)


def _report(
    proof: Proof | SiteProof, instance: Instance, stopped_by: Stop | None, explain: Depth
) -> Solution:
    is_site = isinstance(proof, SiteProof)
    if instance.growth:
        final = _report(proof, final_instance(instance), stopped_by, explain)
        return first_phase(final, instance, site_phase if is_site else fabric_phase)
    if isinstance(proof, SiteProof):
        return site_solution(proof, instance, stopped_by)
    return explained_solution(proof, instance, stopped_by, explain)
