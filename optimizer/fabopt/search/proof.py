"""Closes the gap between the incumbent's score and the bound, from both ends in turn.

From below, *probes* ask for a design at rising scores, and each that is ruled out raises the bound.
From above, one *descent* asks for a design that beats the incumbent by the gap, and tightens its
limit with each that it finds. Once that is ruled out, the proof is complete. In between, quick
*scouts* seek a better incumbent, and prove nothing.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from fabopt.instance.instance import Budget
from fabopt.search.candidates.candidate import Candidate, Listed
from fabopt.search.evaluation import Evaluation, polished, reordered
from fabopt.search.fabric_search import Incumbent
from fabopt.search.guard import unguarded
from fabopt.search.near_misses import near_miss
from fabopt.search.problem import Problem
from fabopt.search.question import ROUNDING, Question
from fabopt.search.sizing import Sizing
from fabopt.search.sizing_searches import Unreached
from fabopt.search.spares import ROOM_WORK, SpareSearch, faster_with_fewer_spares
from fabopt.search.tie_rule import TieRule
from fabopt.stopping import StoppingRule

FIRST_WORK = 500_000
"""For each probe. It is doubled whenever a turn of both ends leaves the gap open."""
DESCENT_SHARE, REFINING_SHARE = 3, 1.3
LEAST_TIE_WORK, MOST_TIE_WORK = 400_000, 5_000_000
"""For each search among the designs within the gap, and for all of them."""
FINEST_PROBE, LEAST_START = 0.001, 1.05
MOST_RISE = 1.02
"""From one probe to the next. One that lands far over the optimum is slow to answer."""
FAIR_GAP = 1.019
"""Designs are first shown to be within this of the bound."""
NEARLY_FAIR_GAP, NEARLY_FAIR_SHARE = 1.06, 2
"""From within this, probes go first and get more work: a better design is unlikely to do it."""
FAIR_SHARE = 0.2
"""Of its work, what a probe gets once the gap is fair. The descent's proof makes it needless."""
REFINING_STEP = 0.3
"""Of the gap."""
POOR, SCOUTING_RISE, NEAR_ENOUGH = 1.025, 1.1, 1.01
SCOUT_TURNS, SCOUTING_WORK = range(100_000, 1_500_001, 100_000), 2_000_000
"""The work so far after each turn of a scout, and for all scouts."""


@dataclass
class Proof:
    """The best design so far and the bounds, true at any moment."""

    problem: Problem
    budget: Budget
    stop: StoppingRule
    gap: float
    incumbent: Incumbent | None = None
    least_score: float = 0.0
    floor_usd: float | None = None
    """No design within the gap, or under `cost` within the slowdown, has a lower `total_usd`."""
    is_infeasible: bool = False
    tie_rule: TieRule | None = None
    has_traded_spares: bool = False
    """Whether spares that would fit were given up for a faster design."""
    _probe: Question | None = None
    """One that is still undecided."""
    _descent: Question | None = None
    _refining: dict[Sizing, Question] = field(default_factory=dict)
    """The scout that keeps just below the incumbent, by the latter's sizing."""
    _unreached: Unreached = field(default_factory=dict)
    _reach: float = LEAST_START
    """How far over the bound the next descent starts, at least."""

    @property
    def best(self) -> Evaluation | None:
        return self.incumbent.evaluation if self.incumbent else None

    def run(self) -> None:
        """It ends with a proof, unless the stopping rule raises first."""
        first = self._settle_spares()
        if self.is_infeasible:
            return
        problem = self.problem
        first = first or Question(
            problem, problem.score_limit, self.budget, self.stop, self.incumbent
        )
        if problem.objective.minimizes_capital:
            self._take_cheapest(first, first.find_cheapest)
            return
        first.find_any(prefers_fast=True)
        self.incumbent, self.is_infeasible = first.incumbent, first.is_ruled_out
        work = float(FIRST_WORK)
        while self._closing_limit is not None:
            self._narrow_gap(work)
            work = FIRST_WORK if self._trade_spares_for_speed() else 2 * work
        if self.best:
            limit, question = max(self._accepted_score, self.best.score), self._descent
            if not (question and question.incumbent and question.limit == limit * (1 + ROUNDING)):
                question = Question(self.problem, limit, self.budget, self.stop, self.incumbent)
            self._break_tie(question, limit)

    def _trade_spares_for_speed(self) -> bool:
        """If it does, the proof starts again with the fewer spares."""

        def design_within(sizing: Sizing, limit: float) -> Incumbent | None:
            question = Question(self.problem.with_sizings([sizing]), limit, self.budget, self.stop)
            with self.stop.allowing(ROOM_WORK):
                question.find_any()
            return question.incumbent

        own = self.best and self.best.sizing
        if not (own and (found := faster_with_fewer_spares(own, self.least_score, design_within))):
            return False
        others = (sizing for sizing in self.problem.sizings if sizing.size_key != own.size_key)
        self.problem = self.problem.with_sizings([*others, found.evaluation.sizing])
        self.least_score, self.has_traded_spares = found.evaluation.sizing.least_score, True
        self._probe, self._descent, self._reach = None, None, LEAST_START
        self._take(found)
        return True

    def _settle_spares(self) -> Question | None:
        """Returns the first question of the proof, if that has been started."""
        spares = SpareSearch(self.problem, self.budget, self.stop)
        try:
            spares.run()
        finally:
            self.problem, self.incumbent = spares.problem, spares.incumbent
            self.is_infeasible = spares.is_ruled_out
            if not self.problem.objective.minimizes_capital:
                scores = [sizing.least_score for sizing in self.problem.affordable(self.budget)]
                self.least_score = min(scores, default=math.inf)
            elif spares.question:
                self.floor_usd = spares.question.floor_usd
        return spares.question

    @property
    def _margin(self) -> float:
        return self.problem.objective.score_margin(self.gap)

    @property
    def _accepted_score(self) -> float:
        return self.least_score * self._margin

    @property
    def _closing_limit(self) -> float | None:
        """Ruling out this score ends the proof. None if it has ended."""
        if self.best is None or self.best.score <= self._accepted_score * (1 + 8 * ROUNDING):
            return None
        return self.best.score / max(self._margin, 1 + 4 * ROUNDING)

    def _question(self, problem: Problem, limit: float) -> Question:
        return Question(
            problem,
            limit,
            self.budget,
            self.stop,
            on_miss=self._try_near_miss,
            unreached=self._unreached,
        )

    def _try_near_miss(self, missed: Candidate | Listed, most_usd: float) -> None:
        if self.best:
            self._take(near_miss(missed, most_usd, self.best.score, self.stop))

    def _take(self, found: Incumbent | None) -> None:
        if found and not (self.best and self.best.score < found.evaluation.score):
            self.incumbent = found
            self.stop.reserve(found.evaluation.report_s)
            if self._closing_limit is not None:
                self.incumbent = found._replace(evaluation=reordered(found.evaluation, self.stop))
        self._tell()

    def _narrow_gap(self, work: float) -> None:
        is_first = work == FIRST_WORK
        if not is_first:
            if self.best and self.best.score < self.least_score * NEARLY_FAIR_GAP:
                self._raise_bound(NEARLY_FAIR_SHARE * work, until_fair=True)
            with self.stop.allowing(REFINING_SHARE * work):
                self._refine()
        self._raise_bound(work if self._descent is None else work / 2)
        if is_first:
            with self.stop.allowing(SCOUTING_WORK):
                self._scout()
        with self.stop.allowing(work if is_first else DESCENT_SHARE * work):
            self._descend()
        self.stop.check()

    def _raise_bound(self, work: float, *, until_fair: bool = False) -> None:
        """Until a probe needs more than its work, or would ask what the descent does."""
        # The optimum is mostly near the bound, so the steps up from it start small.
        most_rise = max(self._margin, MOST_RISE)
        rise = self._margin if self._descent is None else most_rise
        while (closing := self._closing_limit) is not None:
            middle = max(math.sqrt(self.least_score * closing), self._accepted_score)
            if closing < middle * (1 + FINEST_PROBE):
                return
            # The nearer the optimum, the slower a probe, so a fair gap is secured first.
            fair = closing * self._margin / FAIR_GAP
            is_fair = fair <= self.least_score * (1 + FINEST_PROBE)
            if is_fair and until_fair:
                return
            middle = middle if is_fair else min(middle, fair)
            if self._probe is None or self._probe.limit <= self.least_score:
                limit = max(self.least_score * rise, self._accepted_score)
                self._probe = self._question(self.problem, min(limit, middle))
            self._probe.tighten(middle)
            with self.stop.allowing(work * (FAIR_SHARE if is_fair and self._descent else 1)):
                self._probe.find_any()
            if not self._take_answer(self._probe):
                return
            if self._probe.incumbent and (
                self._descent is None or self._descent.is_ruled_out or self._closing_limit is None
            ):
                self._descent = self._probe
            self._probe, rise = None, min(max(rise * rise, 1 + FINEST_PROBE), most_rise)

    def _scout(self) -> None:
        """Betters a poor incumbent among the round sizes of its own sizing, which is quick."""
        missed = self.least_score
        while self.best and self.best.score > missed * POOR:
            limit = min(math.sqrt(missed * self.best.score), missed * SCOUTING_RISE)
            question = self._question(self.problem.with_sizings([self.best.sizing]), limit)
            for work in SCOUT_TURNS:
                question.find_round(work)
                self._take(question.incumbent)
                if self.best.score < limit * NEAR_ENOUGH:  # A near miss will do too.
                    break
            else:
                missed = limit

    def _refine(self) -> None:
        """A design that is better by less than the gap still makes the descent far quicker."""
        while self.best and self._closing_limit is not None:
            sizing = self.best.sizing
            limit = self.best.score / max(self._margin**REFINING_STEP, 1 + 4 * ROUNDING)
            limit = max(limit, self._accepted_score)
            if sizing not in self._refining:
                own = self.problem.with_sizings([sizing])
                self._refining = {sizing: self._question(own, limit)}
            question = self._refining[sizing]
            question.tighten(limit)
            question.find_round(math.inf)
            if not question.incumbent:
                return
            self._take(question.incumbent)

    def _descend(self) -> None:
        """Under a loose limit the bounds are slow, so a poor incumbent is not where it starts."""
        while (closing := self._closing_limit) is not None:
            if self._descent is None or self._descent.is_ruled_out:
                probed = self._probe.limit / self.least_score if self._probe else math.inf
                start = self.least_score * max(probed**2, self._reach)
                self._descent = self._question(self.problem, min(closing, start))
            self._descent.tighten(closing)
            self._descent.find_any()
            self._take_answer(self._descent)
            if self._descent.is_ruled_out:
                self._probe, self._reach = None, self._reach**2
                return

    def _take_answer(self, question: Question) -> bool:
        """False if it has none yet."""
        if question.is_ruled_out:
            self.least_score = max(self.least_score, question.limit / (1 + ROUNDING))
        self._take(question.incumbent)
        return question.incumbent is not None or question.is_ruled_out

    def _break_tie(self, question: Question, limit: float) -> None:
        """The cheapest design is sought in earnest only while it may be the answer."""
        instance = self.problem.instance
        end = self.stop.work + MOST_TIE_WORK
        if not (instance.max_other_slowdown and (instance.jobs or instance.scenarios)):
            with self._until(end):
                self._take_cheapest(question, question.break_tie)
            return
        for search in (question.glance, question.break_tie):
            with self._until((self.stop.work + end) / 2):
                self._take_cheapest(question, search)
            assert self.incumbent
            rule = TieRule(self.problem, limit, self.budget, self.stop, self.incumbent)
            self.tie_rule = rule
            if question.is_settled or not rule.is_met:
                break
        try:
            with self._until(end):
                rule.run()
        finally:
            best = unguarded(rule.incumbent.evaluation)
            self.incumbent = rule.incumbent._replace(evaluation=best)
            self.floor_usd = max(self.floor_usd or 0, rule.floor_usd)
        self._tell()

    def _until(self, work: float) -> AbstractContextManager[None]:
        """The objective is proven, so the ties get only so much work."""
        work = max(work - self.stop.work, LEAST_TIE_WORK)
        return self.stop.allowing(work if self.stop.gap else math.inf)

    def _take_cheapest(self, question: Question, search: Callable[[], None]) -> None:
        try:
            search()
        finally:
            self.tie_rule = None
            self.incumbent, self.is_infeasible = question.incumbent, question.is_ruled_out
            self.floor_usd = question.floor_usd if question.incumbent else None
        if self.incumbent:
            best = polished(self.incumbent.evaluation, question.limit, self.stop)
            self.incumbent = self.incumbent._replace(evaluation=best)
        self._tell()

    def _tell(self) -> None:
        if best := self.best:
            goal, progress = self.problem.objective, self.stop.progress
            progress.objective = goal.value_at(best.score, best.total_usd)
            progress.bound = goal.value_at(min(self.least_score, best.score), self.floor_usd or 0)
