"""The one question of the search: which design within a score and a budget is the cheapest?"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from fabopt.instance.instance import Budget
from fabopt.search.candidates.listing import Subset
from fabopt.search.candidates.shortlist import has_many_models
from fabopt.search.evaluation import Evaluation
from fabopt.search.fabric_search import Incumbent, OnMiss, Window
from fabopt.search.job_placer import has_many_jobs
from fabopt.search.line.next_fills import CENT
from fabopt.search.problem import Problem
from fabopt.search.sizing_searches import HALVES, SizingSearches, Unreached
from fabopt.search.ties import TieRank
from fabopt.stopping import StoppingRule

ROUNDING = 1e-12
FIRST_TURN = 300_000
"""The work that each search gets before the next has its turn. It doubles with each lap."""
FAST_TURN = 250_000
SPARES_LAG = 8
START_WORK = 20_000
"""What it takes to start the search of a sizing, about."""
EXACT_WORK = 1_500_000
"""Up to so much work goes into the very cheapest design. After that, the gap is close enough."""
NEAR = 1.03
DIVING_SHARE, SCOUTS_DIVING_SHARE = 0.2, 0.5
GLANCE_WORK = 300_000
SMALL_SAVING = 0.03
TIE_TURNS, TIE_WORK = 6, 1_200_000
"""Once the objective is proven: for the proof that no design of equal worth is cheaper."""


class Question:
    """Its `best` and `floor_usd` are true at any moment, and it can go on after any stop."""

    def __init__(
        self,
        problem: Problem,
        limit: float,
        budget: Budget,
        stop: StoppingRule,
        incumbent: Incumbent | None = None,
        on_miss: OnMiss = None,
        unreached: Unreached | None = None,
    ) -> None:
        self._on_miss, unreached = on_miss, {} if unreached is None else unreached
        self.limit, self.incumbent = limit * (1 + ROUNDING), incumbent
        self._problem, self._budget, self._stop = problem, budget, stop
        self._searches = [
            SizingSearches(problem, sizing, self.limit, stop, unreached)
            for sizing in problem.affordable(budget)
            if sizing.least_score <= min(self.limit, 1e300)
        ]
        self._turn, self._diving_share = float(FIRST_TURN), DIVING_SHARE
        self._exact_work = 0.0
        self._bleak: set[object] = set()
        """The servers for which the round sizes are ruled out, with their most promising spares."""
        self.is_settled = False
        """Whether `best` is proven to be the cheapest within the gap, or that there is none."""

    @property
    def best(self) -> Evaluation | None:
        return self.incumbent.evaluation if self.incumbent else None

    @property
    def is_ruled_out(self) -> bool:
        return self.is_settled and self.incumbent is None

    @property
    def floor_usd(self) -> float:
        """No design within the score and the budget has a lower `total_usd`."""
        if self.is_ruled_out:
            return math.inf
        floors_usd = [searches.floor_usd for searches in self._searches]
        return min([*floors_usd, self.best.total_usd if self.best else math.inf])

    def tighten(self, limit: float) -> None:
        """Asks for a lower score, after `find_any`. What the old limit ruled out stays out."""
        if limit * (1 + ROUNDING) < self.limit:
            self.limit, self.incumbent = limit * (1 + ROUNDING), None
            self._searches = [s for s in self._searches if s.sizing.least_score <= self.limit]
            for searches in self._searches:
                searches.tighten(self.limit)

    def expect_none(self) -> None:
        """It is then ruled out sooner, but has no floor until it is."""
        self._bleak |= {searches.sizing.size_key for searches in self._searches}

    def find_any(self, prefers_fast: bool = False) -> None:
        """Goes on until there is a design, or proof that there is none."""
        order = self._searches
        if not self._problem.objective.minimizes_capital:
            order = sorted(order, key=lambda searches: searches.sizing.least_score)
        steps = self._steps(order)
        if prefers_fast and order:
            steps = chain(self._take_turn(order[0], Subset.NON_BLOCKING, FAST_TURN), steps)
        for _ in steps:
            if self.incumbent:
                return

    def find_round(self, work: float) -> None:
        """As `find_any`, but only among the round sizes of the first sizing, and for so long."""
        self._diving_share = SCOUTS_DIVING_SHARE
        for searches in self._searches[:1]:
            is_large = has_many_models(searches.sizing.context)
            subset = Subset.SHORTLIST if is_large else Subset.ROUND_SIZES
            for _ in self._take_turn(searches, subset, work):
                if self.incumbent:
                    return

    def find_cheapest(self) -> None:
        started = self._stop.work - self._exact_work
        for _ in self._steps(self._searches):
            self._exact_work = self._stop.work - started

    def glance(self) -> None:
        """A short turn of `find_cheapest`. At a gap of 0, all of it."""
        with self._stop.allowing(GLANCE_WORK if self._stop.gap else math.inf):
            self.find_cheapest()

    def break_tie(self) -> None:
        """Where the score does not count the money, it goes on while much could be saved."""
        for _ in range(1 if self._problem.objective.counts_lifetime_cost else TIE_TURNS):
            with self._stop.allowing(TIE_WORK if self._stop.gap else math.inf):
                self.find_cheapest()
            best = self.best
            if best and best.total_usd - self.floor_usd < SMALL_SAVING * best.network_usd:
                return

    def _steps(self, order: list[SizingSearches]) -> Iterator[None]:
        """Yields before each step. Later sizings get shorter turns, as do other sizes at first."""
        leaders = {searches.sizing.size_key: searches for searches in reversed(order)}
        while not self.is_settled:
            turns = list(zip(order, self._turns(order), strict=True))
            for searches, turn in turns:
                yield from self._take_turn(searches, Subset.SHORTLIST, turn)
                yield from self._take_turn(searches, Subset.ROUND_SIZES, turn)
                lacks_design = not self.incumbent and self.limit < math.inf
                has_had_turn = Subset.ROUND_SIZES in searches.started
                is_open = has_had_turn and self._is_open(searches, Subset.ROUND_SIZES)
                is_vain = not self.incumbent and searches.is_out(Subset.ROUND_SIZES)
                if is_vain and leaders[searches.sizing.size_key] is searches:
                    self._bleak.add(searches.sizing.size_key)
                if lacks_design and is_open:
                    yield from self._take_turn(
                        searches, Subset.NON_BLOCKING, turn**2 / self._turn / 2
                    )
                yield from self._take_turn(searches, Subset.LEADING, 2 * turn)
            share = 3.0 if self._has_good_round_sizes() else 0.25
            for searches, turn in turns:
                yield from self._take_turn(searches, Subset.OTHER_SIZES, turn * share)
                if self.incumbent and (ahead := searches.started.get(Subset.ROUND_SIZES)):
                    # What is cheaper than all round sizes must be searched in any case.
                    yield from self._take_turn(searches, Subset.OTHER_SIZES, turn, ahead.floor_usd)
            self.is_settled = all(map(self._is_done, order))
            self._turn *= 1 if self.is_settled else 2

    def _turns(self, order: list[SizingSearches]) -> Iterator[float]:
        """Other numbers of spares mostly have the same designs, so one of them goes far ahead."""
        alike: Counter[object] = Counter()
        for rank, searches in enumerate(order, 1):
            key = searches.sizing.size_key
            yield self._turn / (rank + SPARES_LAG * alike[key])
            alike[key] += bool(searches.started) and not self._is_done(searches)

    def _is_done(self, searches: SizingSearches) -> bool:
        return not any(self._is_open(searches, half) for half in HALVES)

    def _has_good_round_sizes(self) -> bool:
        """Whether they have little more to offer. The other sizes are far more, and then go on."""
        for searches in self._searches:
            if self._is_open(searches, Subset.ROUND_SIZES):
                search = searches.started.get(Subset.ROUND_SIZES)
                if not (search and self._window(searches).most_usd < NEAR * search.floor_usd):
                    return False
        return True

    def _take_turn(
        self, searches: SizingSearches, subset: Subset, work: float, floor_usd: float = math.inf
    ) -> Iterator[None]:
        """Until that search has done so much in all, or its floor is over this one."""
        while True:
            yield
            if work < START_WORK or not self._is_open(searches, subset):
                return
            self._stop.check()
            search = searches.search(subset, self._on_miss)
            if search.work >= work or search.floor_usd > floor_usd:
                return
            if found := search.step(self._window(searches)):
                self._take(found)
            if subset is Subset.LEADING and (found or not self._is_open(searches, subset)):
                searches.take_more_risk()

    def _is_open(self, searches: SizingSearches, subset: Subset) -> bool:
        """A half that has ended with no design is noted as out, for later questions too."""
        if searches.is_out(subset):
            return False
        window, sizing = self._window(searches), searches.sizing
        if window.most_usd < 0 or not searches.is_possible:
            return False
        if subset is Subset.SHORTLIST and not has_many_models(sizing.context):
            return False
        if subset is Subset.LEADING and (self.limit == math.inf or not has_many_jobs(sizing)):
            return False
        is_settled = subset in searches.started and searches.started[subset].is_settled(window)
        if is_settled and subset in HALVES and not self.incumbent:
            searches.rule_out(subset)
        return not is_settled

    def _window(self, searches: SizingSearches) -> Window:
        # A budget that is a design's very cost admits it, whatever the rounding of the sums.
        total_usd = (self._budget.total_usd or math.inf) + CENT / 4
        network_usd = (self._budget.network_usd or math.inf) + CENT / 4
        best, rank = self.best, None
        if best and self._exact_work > EXACT_WORK and self._stop.gap:
            fixed_usd = min(best.sizing.servers_usd, self._problem.fixed_usd or math.inf)
            close_usd = fixed_usd + (best.total_usd - fixed_usd) / (1 + 0.999 * self._stop.gap)
            total_usd, rank = min(total_usd, close_usd + 2), TieRank(math.inf)
        elif best:
            total_usd, rank = min(total_usd, best.total_usd + CENT), best.rank
        most_usd = min(network_usd, searches.most_usd, total_usd - searches.sizing.servers_usd)
        is_bleak = not best and searches.sizing.size_key in self._bleak
        return Window(most_usd, rank, is_bleak, self._diving_share)

    def _take(self, found: Incumbent) -> None:
        def rank(evaluation: Evaluation) -> tuple[float, TieRank]:
            return round(evaluation.total_usd, 2), evaluation.rank

        if self.best is None or rank(found.evaluation) < rank(self.best):
            self.incumbent = found
            self._stop.reserve(found.evaluation.report_s)
            if self._problem.objective.minimizes_capital:
                self._stop.progress.objective = found.evaluation.total_usd
