"""The hot spares of an objective that ignores failures: settled before the search, as a pin."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import TypeVar

from fabopt.instance.instance import Budget
from fabopt.search.fabric_search import Incumbent
from fabopt.search.problem import Problem
from fabopt.search.question import Question
from fabopt.search.sizing import Sizing
from fabopt.stopping import StoppingRule

ROOM_WORK = 1_000_000
"""For each question whether so many spares fit."""
GLANCE_WORK = 250_000
"""If those that pay take longer, a design with the fewest is sought, lest the time end first."""
BISECTING_SHARE = 2
"""The bisection ends after the work of so many such questions, and leaves time for the design."""
ALL_SIZES_WORK = 6_000_000
"""For all such questions about one kind of server, where its number is a decision too."""
NOTABLE_SPEED = 1.05
"""Spares give way to a design that is so much faster, and more so than they are worth."""
Found = TypeVar("Found")


class SpareSearch:
    """Each sizing takes the spares that pay, or else the most with which a design is found.

    Its `problem` and `incumbent` agree at any moment.
    """

    def __init__(self, problem: Problem, budget: Budget, stop: StoppingRule) -> None:
        self._problem, self._budget, self._stop = problem, budget, stop
        self._found: dict[Sizing, Incumbent] = {}
        """By sizing at its fewest spares, the design with the most."""
        self._undecided: set[Sizing] = set()
        self._ruled_out: set[Sizing] = set()
        self._questions: dict[int, Question] = {}
        """By spares, of the sizing in hand."""

    @property
    def problem(self) -> Problem:
        """Without a design, all keep their fewest spares, so that none is the cause."""
        if not self._found:
            return self._problem
        return self._problem.with_sizings(map(self._settled, self._problem.sizings))

    @property
    def incumbent(self) -> Incumbent | None:
        def worth(one: Incumbent) -> float:
            best = one.evaluation
            return best.total_usd if self._problem.objective.minimizes_capital else best.score

        return min(self._found.values(), key=worth, default=None)

    @property
    def question(self) -> Question | None:
        """The one that found the incumbent, if it covers the whole problem."""
        found = self.incumbent if len(self._problem.sizings) == 1 else None
        return self._questions[found.evaluation.sizing.spare_nodes] if found else None

    @property
    def is_ruled_out(self) -> bool:
        return len(self._ruled_out) == len(self._problem.sizings)

    def run(self) -> None:
        """The sizes of a kind go from the most promising on, until one has room for its spares."""
        problem = self._problem
        if all(sizing.paying_spares == sizing.spare_nodes for sizing in problem.sizings):
            return
        for servers in problem.servers:
            sizings = [sizing for sizing in problem.sizings if sizing.servers is servers]
            if not problem.objective.minimizes_capital:
                sizings.sort(key=lambda sizing: sizing.least_score)
            with self._stop.allowing(ALL_SIZES_WORK if len(sizings) > 1 else math.inf):
                for sizing in sizings:
                    if self._make_room(sizing) or self._stop.work_left <= 0:
                        break

    def _settled(self, sizing: Sizing) -> Sizing:
        if sizing in self._found:
            return self._found[sizing].evaluation.sizing
        return sizing if sizing in self._undecided else sizing.with_spares(sizing.paying_spares)

    def _make_room(self, sizing: Sizing) -> bool:
        """Whether all the spares that pay fit."""
        fit, too_many = sizing.spare_nodes, sizing.paying_spares
        self._questions, is_only_choice = {}, len(self._problem.sizings) == 1
        wanted = self._ask(sizing, too_many, GLANCE_WORK)
        if not (wanted.incumbent or wanted.is_settled or self._found):
            self._ask(sizing, fit, GLANCE_WORK)
        if self._ask(sizing, too_many, ROOM_WORK - GLANCE_WORK).incumbent:
            return True
        started = self._stop.work
        fewest = self._ask(sizing, fit, math.inf if is_only_choice else ROOM_WORK)
        if not fewest.incumbent:
            (self._ruled_out if fewest.is_ruled_out else self._undecided).add(sizing)
            return False
        # Where any design is hard to find, one with spares deserves as much work.
        work = max(3 * (self._stop.work - started), ROOM_WORK)
        if work > ROOM_WORK and not wanted.is_settled and self._ask(sizing, too_many, work).best:
            return True
        # Limits and pins mostly leave room for all or for none.
        spares, end = fit + 1, self._stop.work + BISECTING_SHARE * work
        while spares < too_many and self._stop.work < end:
            if self._ask(sizing, spares, work).incumbent:
                fit = spares
            else:
                too_many = spares
            spares = (fit + too_many + 1) // 2
        return False

    def _ask(self, sizing: Sizing, spares: int, work: float) -> Question:
        """It goes on from where it last stopped."""
        problem = self._problem
        if spares not in self._questions:
            own = problem.with_sizings([sizing.with_spares(spares)])
            self._questions[spares] = Question(own, own.score_limit, self._budget, self._stop)
        question = self._questions[spares]
        with self._stop.allowing(work):
            question.find_any(prefers_fast=not problem.objective.minimizes_capital)
        if question.incumbent:
            self._found[sizing] = question.incumbent
        return question


def faster_with_fewer_spares(
    sizing: Sizing, bound: float, design_within: Callable[[Sizing, float], Found | None]
) -> Found | None:
    """Within a limit, a spare that needs one more leaf or tier may slow the whole fabric.

    No design with the sizing's own spares scores less than the bound.
    """
    fewest, _ = sizing.servers.spares_to_settle(sizing.active_nodes) or (sizing.spare_nodes, 0)

    def design_with(spares: int, worth: float = 1.0) -> Found | None:
        limit = bound / max(worth, NOTABLE_SPEED)
        is_possible = limit >= sizing.least_score
        return design_within(sizing.with_spares(spares), limit) if is_possible else None

    if fewest == sizing.spare_nodes or not design_with(fewest):
        return None
    more = range(fewest + 1, sizing.spare_nodes)
    most = fewest + bisect_left(more, True, key=lambda spares: not design_with(spares))
    own_yield = sizing.node_yield(sizing.spare_nodes)
    found = (
        design_with(n, own_yield / sizing.node_yield(n)) for n in dict.fromkeys((most, fewest))
    )
    return next(filter(None, found), None)
