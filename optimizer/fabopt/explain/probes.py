"""Asks the search about variants of an instance, with work that is counted and not timed."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from fabopt.errors import InputError
from fabopt.explain import neighbors
from fabopt.instance.checks import contradictions, gpu_limits
from fabopt.instance.choice import listed
from fabopt.instance.instance import Budget, Instance
from fabopt.objectives import StepTime
from fabopt.search.evaluation import Evaluation
from fabopt.search.guard import unguarded
from fabopt.search.problem import Problem, score_limit_of
from fabopt.search.proof import Proof
from fabopt.search.question import Question
from fabopt.solution.goal import objective_of

GLANCE_WORK, DIVE_WORK = 40_000, 150_000
"""For what is plain at once, and for a narrow part of the designs."""
SMALL_NODES, SMALL_WORK, LARGE_WORK = 512, 600_000, 150_000
"""For all designs of a cluster of at most so many nodes, and of a larger one."""

QUESTION_WORK = 1_000


class Finding(NamedTuple):
    """The design that a probe found, if any."""

    evaluation: Evaluation | None
    is_ruled_out: bool = False
    """Whether it is proven that there is no such design."""
    floor_usd: float = 0
    """No such design has a lower `total_usd`."""

    @property
    def is_decided(self) -> bool:
        return self.evaluation is not None or self.is_ruled_out


class Prober:
    """Its variants share the proof's scorers. Only the time limit ends a thorough question."""

    def __init__(self, proof: Proof, is_thorough: bool) -> None:
        self.proof, self.is_thorough = proof, is_thorough
        self.catalog = proof.problem.catalog
        self._guard = proof.tie_rule.guard if proof.tie_rule else None
        self._recent: deque[Problem] = deque(maxlen=6)
        self._witness: tuple[Evaluation, Instance] | None = None
        self._known: list[tuple[Instance, Finding]] = []
        self._floor: tuple[Instance, float] | None = None

    @contextlib.contextmanager
    def allowing(self, work: float, even_if_thorough: bool = False) -> Iterator[None]:
        """The questions of the block do at most so much work in all."""
        with self.proof.stop.allowing(
            work if even_if_thorough or not self.is_thorough else math.inf
        ):
            yield

    @property
    def work_left(self) -> float:
        return self.proof.stop.work_left

    def any_design(self, variant: Instance) -> Finding:
        """Whether a variant is feasible."""
        work = self._work_for(variant)
        return self._with_any_spares(variant, self._search(variant), work)

    def some_design(self, variant: Instance) -> Evaluation | None:
        """The same, for less work, where no proof is needed that there is none."""
        return self._search(variant).evaluation

    def glance(self, variant: Instance) -> Finding:
        """What it rules out may still have a design with more spares: `any_design` tells."""
        for known, finding in reversed(self._known):
            if known == variant:
                return finding
        with self.allowing(GLANCE_WORK, even_if_thorough=True):
            finding = self._first(variant)
        if self.work_left > 0:
            self._known.append((variant, finding))
        return finding

    def first_design(self, variant: Instance) -> Finding:
        """Among all the variant's designs at once."""
        return self._with_any_spares(variant, self._first(variant), math.inf)

    def design_among(self, part: Instance) -> Evaluation | None:
        """The first that is found in a narrow part of a variant's designs."""
        return self._first(part).evaluation

    def least_dear(self, variant: Instance) -> Evaluation | None:
        """The cheapest design that is found by the time the work runs out."""
        plain = _plain(variant)
        found = self._ask(plain, score_limit_of(variant), variant.budget, False)
        if variant.budget == Budget():
            self._floor = plain, found.floor_usd
        return found.evaluation

    def is_small(self, variant: Instance) -> bool:
        """Whether a search of all its designs is likely to end soon."""
        gpus = min(self.catalog.nodes[name].gpus for name in listed(variant.compute.node))
        return gpu_limits(variant)[1] <= SMALL_NODES * gpus

    def cheapest(
        self, variant: Instance, limit: float, most_usd: float = math.inf, holds_up: bool = False
    ) -> Evaluation | None:
        """The cheapest design within a score and a `total_usd`; if quick, the first found.

        With `holds_up`, it must serve the reference workloads as the tie rule asked of the winner.
        """
        most_usd = min(most_usd, variant.budget.total_usd or math.inf)
        budget = variant.budget.model_copy(update={"total_usd": most_usd})
        rule, guard = (self.proof.tie_rule, self._guard) if holds_up else (None, None)
        posed = partial(guard.problem, limit=limit) if guard else None
        found = self._ask(variant, limit, budget, not self.is_thorough, posed).evaluation
        return found if found and (rule is None or rule.accepts(found)) else None

    def best(self, variant: Instance) -> Evaluation | None:
        """The design that solving a variant gives, or the best by the time the work runs out."""
        proof = Proof(self.problem(variant), variant.budget, self.proof.stop, self.proof.gap)
        with self._asking():
            proof.run()
        return proof.best

    def problem(self, variant: Instance) -> Problem:
        own = self.proof.problem
        asked = {"budget", "max_slowdown"}
        for known in (own, *self._recent):
            if all(value == getattr(variant, n) for n, value in known.instance if n not in asked):
                return known
        problem = Problem(variant, self.catalog, own.solver, own.scorers)
        # A rival has the winner's spares. Where there is no winner, spares are not the cause.
        self._recent.append(problem.with_spares_of(own) if self.proof.best else problem)
        return self._recent[-1]

    def _work_for(self, variant: Instance) -> float:
        return SMALL_WORK if self.is_small(variant) else LARGE_WORK

    def _search(self, variant: Instance) -> Finding:
        """With the fewest spares. If a glance does not tell, likely parts of it go first."""
        finding = self.glance(variant)
        for part in self._likely_parts(variant):
            if finding.is_decided:
                break
            with self.allowing(DIVE_WORK, even_if_thorough=True):
                finding = Finding(self.design_among(part))
        if not finding.is_decided:
            with self.allowing(self._work_for(variant)):
                finding = self._first(variant)
        if finding.evaluation:
            self._witness = finding.evaluation, variant
        if finding.is_decided:
            self._known.append((variant, finding))
        return finding

    def _first(self, variant: Instance) -> Finding:
        """With the fewest spares."""
        plain = _plain(variant)
        if self._is_below_floor(plain):
            return Finding(None, is_ruled_out=True)
        return self._ask(plain, score_limit_of(variant), variant.budget, True)

    def _is_below_floor(self, variant: Instance) -> bool:
        """Whether its budget is less than what `least_dear` has proven any design to cost."""
        if not self._floor or self._floor[0] != variant.model_copy(update={"budget": Budget()}):
            return False
        budget, sizings = variant.budget, self.problem(variant).sizings
        servers_usd = max((sizing.servers_usd for sizing in sizings), default=0)
        most_usd = min(budget.total_usd or math.inf, servers_usd + (budget.network_usd or math.inf))
        return most_usd < self._floor[1] - 1

    def _with_any_spares(self, variant: Instance, fewest: Finding, work: float) -> Finding:
        """More spares all but never make room, yet a proof must cover them: `work` for each."""
        if not (fewest.is_ruled_out and objective_of(variant).counts_failures):
            return fewest
        tried = {(one.size_key, one.spare_nodes) for one in self.problem(_plain(variant)).sizings}
        whole = self.problem(variant)
        rest = [one for one in whole.sizings if (one.size_key, one.spare_nodes) not in tried]
        if not rest:
            return fewest
        with self.allowing(work * len(rest)):
            return self._ask(
                variant, math.inf, variant.budget, True, lambda its: its.with_sizings(rest)
            )

    def _likely_parts(self, variant: Instance) -> Iterator[Instance]:
        if self._witness:
            evaluation, its = self._witness
            if (its.compute, its.fabric) == (variant.compute, variant.fabric):
                yield neighbors.with_servers_of(
                    neighbors.same_shape(variant, evaluation), evaluation
                )
            yield neighbors.few_ratios(neighbors.family(variant, evaluation), evaluation, (1, 0.5))
        yield from neighbors.thinnest(variant, (2, 3, 4) if self.is_small(variant) else (3, 2, 4))

    def _ask(
        self,
        variant: Instance,
        limit: float,
        budget: Budget,
        any_will_do: bool,
        posed: Callable[[Problem], Problem] | None = None,
    ) -> Finding:
        if self.work_left <= 0 or contradictions(variant, self.catalog):
            return Finding(None)
        question = None
        with self._asking():
            problem = self.problem(variant)
            problem = posed(problem) if posed else problem
            question = Question(problem, limit, budget, self.proof.stop)
            (question.find_any if any_will_do else question.find_cheapest)()
        if question is None:
            return Finding(None)
        best = question.best and unguarded(question.best)
        return Finding(best, question.is_ruled_out, question.floor_usd)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """Ends its block quietly when the work runs out, or if a variant cannot be built."""
        with contextlib.suppress(InputError), self.proof.stop.allowing():
            self.proof.stop.count(QUESTION_WORK)
            yield


def _plain(variant: Instance) -> Instance:
    """With failures left out, and so with the fewest spares: far quicker to search.

    Failures slow a design but never rule it out, so its designs are the variant's too.
    """
    if not objective_of(variant).counts_failures:
        return variant
    return variant.model_copy(update={"objective": StepTime.name})
