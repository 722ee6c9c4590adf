"""`frontier`: each design that nothing as cheap beats, from the cheapest to the fastest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NamedTuple

from fabopt.defaults import (
    DEFAULT_GAP,
    DEFAULT_RESOLUTION,
    DEFAULT_SOLVER,
    DEFAULT_TIME_LIMIT_S,
)
from fabopt.errors import InputError
from fabopt.files import StrPath
from fabopt.inputs import current_inputs
from fabopt.instance.campuses import has_campuses
from fabopt.instance.instance import Budget, Instance
from fabopt.instance.resolve import catalog_of
from fabopt.objectives import STEP_TIME
from fabopt.search.campuses.site_frontier import cheaper_and_slower
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.evaluation import Evaluation, polished
from fabopt.search.fabric_search import Incumbent
from fabopt.search.master import checked_solver
from fabopt.search.problem import Problem
from fabopt.search.proof import Proof
from fabopt.search.question import ROUNDING, Question
from fabopt.search.spares import SpareSearch
from fabopt.solution.saving import save_safely, with_source
from fabopt.solving import solution_of
from fabopt.stopping import StoppingRule
from fabopt.studies.output import check_table, save_table, solution_path
from fabopt.studies.result import Case, Study
from fabopt.studies.rows import row_of
from fabopt.studies.site_rows import site_row

FINEST_STEP = 4 * ROUNDING
"""Step times closer than this are the same but for rounding."""


def frontier(
    instance: Instance,
    *,
    resolution: float = DEFAULT_RESOLUTION,
    output: StrPath | None = None,
    solutions: StrPath | None = None,
    time_limit_s: float = DEFAULT_TIME_LIMIT_S,
    gap: float | None = None,
    solver: str = DEFAULT_SOLVER,
    on_progress: Callable[[Sequence[object]], object] | None = None,
) -> Study:
    """The frontier of cost against step time, within the instance's limits and budget.

    Each point is the cheapest design that beats the one before by more than `resolution`, a share
    of step time. In a large space its cost may exceed the least by `gap`, which defaults to 0 at
    resolution 0. The time limit is for the whole frontier: then, or on Ctrl-C, it returns the
    points so far. The table goes to `output`, and each point's solution to the folder `solutions`.
    """
    if not instance.has_workload:
        raise InputError(
            f"{instance.name}: has no jobs, and so no step time; add `jobs` or a `fleet`"
        )
    if not 0 <= resolution < 1:
        raise InputError(
            f"resolution: must be a share from 0 to below 1, such as 0.001, not {resolution}"
        )
    if gap is None:
        gap = DEFAULT_GAP if resolution else 0
    stop, solver = StoppingRule(gap, time_limit_s), checked_solver(solver)
    if output is not None:
        check_table(output)
    stem = f"{instance.name}-frontier"
    if solutions is not None:
        solution_path(solutions, stem, 1, instance)
    instance = instance.model_copy(update={"objective": STEP_TIME.name, "max_other_slowdown": None})
    problem = Problem(instance, catalog_of(instance), solver)
    walk = (_SiteWalk if has_campuses(instance) else _Walk)(problem, stop, resolution)
    with stop.running():
        walk.run(on_progress)
    stopped_by = stop.stopped_by
    rows = []
    proofs: Sequence[Proof | SiteProof] = walk.proofs()
    for number, proof in enumerate(proofs, start=1):
        its_stop = stopped_by if number >= len(walk.points) else None
        point, solution = instance.model_copy(update={"budget": proof.budget}), None
        if isinstance(proof, SiteProof):
            solution = solution_of(proof, point, its_stop)
            rows.append(site_row(solution))
        else:
            rows.append(row_of(proof, its_stop))
        if solutions is not None:
            path = solution_path(solutions, stem, number, point)
            solution = solution or solution_of(proof, point, its_stop, explain="none")
            saved = save_safely(with_source(solution, current_inputs().paths, path), path)
            rows[-1] = rows[-1].model_copy(update={"solution": str(saved)})
    knee = knee_of(rows)
    result = Study(
        kind="frontier",
        name=instance.name,
        rows=tuple(row.model_copy(update={"knee": i == knee}) for i, row in enumerate(rows)),
        stopped_by=stopped_by,
        fabopt_version=version("fabopt"),
    )
    return save_table(result, output)


def knee_of(rows: Sequence[Case]) -> int | None:
    """The point farthest below the line between the two ends; the cheapest, if none is below."""
    points = [(row.total_usd, row.objective) for row in rows if row.total_usd and row.objective]
    if len(points) < 3:
        return 0 if points else None
    (least_usd, slowest), (most_usd, fastest) = points[0], points[-1]
    heights = [
        (usd - least_usd) / (most_usd - least_usd) + (time - fastest) / (slowest - fastest)
        for usd, time in points
    ]
    return heights.index(min(heights))


class _Query(NamedTuple):
    """A limit on the score, and what no design within it costs less than."""

    limit: float
    floor_usd: float


@dataclass
class _Walk:
    """Asks for the cheapest design, then again and again for the cheapest that is faster."""

    problem: Problem
    stop: StoppingRule
    resolution: float
    points: list[Evaluation] = field(default_factory=list)
    queries: list[_Query] = field(default_factory=list)
    is_finished: bool = False

    def run(self, on_progress: Callable[[Sequence[object]], object] | None) -> None:
        spares = SpareSearch(self.problem, self.problem.instance.budget, self.stop)
        spares.run()
        self.problem, limit = spares.problem, math.inf
        while not self.is_finished:
            question = Question(self.problem, limit, self.problem.instance.budget, self.stop)
            try:
                question.find_cheapest()
            finally:
                self.queries.append(_Query(limit, question.floor_usd))
                if question.best:
                    self._add(question.best)
            if question.best is None:
                self.is_finished = True
            else:
                self.points[-1] = polished(question.best, question.limit, self.stop)
                limit = self.points[-1].score / (1 + max(self.resolution, FINEST_STEP))
            if on_progress:
                on_progress(self.points)

    def _add(self, evaluation: Evaluation) -> None:
        """A faster design that costs no more takes the place of those before it."""
        while self.points and round(self.points[-1].total_usd, 2) >= round(evaluation.total_usd, 2):
            self.points.pop()
        self.points.append(evaluation)

    def proofs(self) -> list[Proof]:
        """Each point as the answer to a budget of its own cost, with what the walk proves of it."""
        if not self.points:
            budget, gap = self.problem.instance.budget, self.resolution
            return [Proof(self.problem, budget, self.stop, gap, is_infeasible=self.is_finished)]
        return [self._proof(evaluation) for evaluation in self.points]

    def _proof(self, evaluation: Evaluation) -> Proof:
        budget = self._budget(evaluation)
        ideal = min(sizing.least_score for sizing in self.problem.affordable(budget))
        # Where every design of a score costs more than this one, that score bounds this one's.
        beyond = [limit for limit, floor_usd in self.queries if floor_usd > evaluation.total_usd]
        bound = min(max([ideal, *beyond]), evaluation.score)
        margin = max(bound * (1 + self.resolution), evaluation.score) * (1 - 2 * ROUNDING)
        floors_usd = [floor_usd for limit, floor_usd in self.queries if limit >= margin]
        proof = Proof(self.problem, budget, self.stop, self.resolution, Incumbent(evaluation))
        proof.least_score = bound
        proof.floor_usd = max(floors_usd)
        return proof

    def _budget(self, evaluation: Evaluation) -> Budget:
        """Where the servers are a decision too, the total is what was minimized."""
        budget = self.problem.instance.budget
        if len(self.problem.sizings) > 1 or not evaluation.network_usd:
            return budget.model_copy(update={"total_usd": _cents_up(evaluation.total_usd)})
        return budget.model_copy(update={"network_usd": _cents_up(evaluation.network_usd)})


@dataclass
class _SiteWalk:
    """On several campuses: the fastest design first, and then ever slower ones."""

    problem: Problem
    stop: StoppingRule
    resolution: float
    points: list[SiteProof] = field(default_factory=list)

    def run(self, on_progress: Callable[[Sequence[object]], object] | None) -> None:
        fastest = SiteProof(self.problem, self.problem.instance.budget, self.stop, self.stop.gap)
        self.points.append(fastest)
        fastest.run(is_brief=True)
        for proof in cheaper_and_slower(fastest, self.resolution):
            self.points.append(proof)
            if on_progress:
                on_progress(self.points)

    def proofs(self) -> list[SiteProof]:
        """Each point as the answer to a budget of its own cost."""
        for proof in self.points:
            if proof.best:
                limit = {"total_usd": _cents_up(proof.best.total_usd)}
                proof.budget = proof.budget.model_copy(update=limit)
        return self.points[::-1]


def _cents_up(usd: float) -> float:
    return max(round(usd, 2), usd)
