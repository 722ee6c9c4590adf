"""Asks the search for one campus about each holding, and keeps its designs and bounds."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, lru_cache

from fabopt.catalog.model_shape import ModelShape
from fabopt.errors import InputError
from fabopt.instance.instance import Budget
from fabopt.instance.job import Job
from fabopt.search.campuses.pacing import first_step
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.fabric_search import Incumbent
from fabopt.search.line.next_fills import CENT
from fabopt.search.problem import Problem
from fabopt.search.question import ROUNDING, Question
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import Holding, campus_halls, campus_instance
from fabopt.solution.goal import Task
from fabopt.stopping import StoppingRule

UNLIMITED_USD = 1e300
"""Still less than the floor of what cannot be built."""
KEPT_PROBLEMS = 8
QUESTION_WORK, ROOM_WORK = 8_000, 300_000
_SMALLEST_MODEL = ModelShape(layers=1, hidden=64, ffn_hidden=64, heads=1, vocab=64)
_NO_TRAFFIC = Task(Job(model=_SMALLEST_MODEL, seq_len=1, global_batch=1, gpus=1), 0, None)
"""With this job, a campus may have any fabric that it could have with any other."""


class Effort(IntEnum):
    """How far a question is followed."""

    ANY = 1
    NEAR = 2
    """As far as a tie is broken."""
    CHEAPEST = 3


@dataclass
class _Known:
    """About one holding."""

    designs: list[Incumbent] = field(default_factory=list)
    floors_usd: dict[float, float] = field(default_factory=dict)
    """By slowdown: no networks within it cost less."""
    asked: dict[float, tuple[Effort, float]] = field(default_factory=dict)
    """By slowdown, the last question that was answered, with its budget."""


class CampusFabrics:
    """Campuses whose halls are alike share their answers."""

    def __init__(self, site: SiteProblem, stop: StoppingRule) -> None:
        self._site, self._stop = site, stop
        fabric = site.instance.fabric
        kinds = [
            [hall.model_dump(exclude={"name", "campus"}) for hall in campus_halls(campus)]
            for campus in site.campuses
        ]
        is_told_apart = fabric.islands or fabric.core_hall
        self._twins = [n if is_told_apart else kinds.index(kind) for n, kind in enumerate(kinds)]
        self._known: dict[Holding, _Known] = {}
        self._housed: dict[tuple[int, str, str], int] = {}
        """By campus, node and NIC: the most nodes of any design."""
        self._learnt: set[object] = set()
        self._problem = lru_cache(KEPT_PROBLEMS)(self._new_problem)
        self._ideals_s = cache(self._find_ideals_s)

    def twin(self, holding: Holding) -> Holding:
        return holding._replace(campus=self._twins[holding.campus])

    def problem(self, holding: Holding) -> Problem:
        return self._problem(self.twin(holding))

    def ideals_s(self, holding: Holding) -> list[float]:
        """Of its parts."""
        return self._ideals_s(self.twin(holding).alone)

    def bare(self, holding: Holding) -> Holding:
        """Its nodes alone. No parts or routers make their networks cheaper, or make them fit."""
        parts = (_NO_TRAFFIC,) if self._site.instance.has_workload else ()
        spares = holding.spare_nodes if self._site.pinned_nodes else 0
        return Holding(
            holding.campus, holding.node, holding.nic, holding.nodes - spares, spares, parts
        )

    def floor_usd(self, holding: Holding, slowdown: float) -> float:
        """No networks within the slowdown cost less."""
        if slowdown * (1 + ROUNDING) < 1:
            return math.inf
        looser = [(holding, slowdown), (holding.alone, slowdown)]
        return max(
            (
                usd
                for each, least in (*looser, (self.bare(holding), 0))
                for limit, usd in self._of(each).floors_usd.items()
                if limit >= least
            ),
            default=0.0,
        )

    def designs(self, holding: Holding, slowdown: float) -> list[Incumbent]:
        """Those found so far, the cheapest first."""
        limit = slowdown * (1 + ROUNDING)
        within = (one for one in self._of(holding).designs if one.evaluation.score <= limit)
        return sorted(within, key=lambda one: (one.evaluation.network_usd, one.evaluation.score))

    def add(self, holding: Holding, design: Incumbent) -> None:
        if design not in (designs := self._known.setdefault(self.twin(holding), _Known()).designs):
            designs.append(design)
        key = self._twins[holding.campus], holding.node, holding.nic
        self._housed[key] = max(self._housed.get(key, 0), holding.nodes)

    def ask(self, holding: Holding, slowdown: float, most_usd: float, effort: Effort) -> bool:
        """Whether there is now a design within both limits."""
        known = self._known.setdefault(self.twin(holding), _Known())
        best = next(iter(self.designs(holding, slowdown)), None)
        best_usd = best.evaluation.network_usd if best else math.inf
        floor_usd, top_usd = self.floor_usd(holding, slowdown), min(most_usd, UNLIMITED_USD)
        is_within = best_usd <= top_usd
        last_effort, last_usd = known.asked.get(slowdown, (-1, 0.0))
        is_close = effort is Effort.ANY or best_usd <= floor_usd * (1 + self._stop.gap) + 3 * CENT
        was_asked = last_effort >= effort and (best_usd <= last_usd or most_usd <= last_usd)
        if (is_within and is_close) or was_asked or floor_usd > top_usd:
            return is_within
        try:
            found = self._run(holding, slowdown, most_usd, effort, best if is_within else None)
        except InputError:
            if not holding.routers:
                raise
            # The front-end has no room for so many ports.
            known.floors_usd[math.inf], found = math.inf, False
        known.asked[slowdown] = effort, most_usd
        return found

    def learn_room(self, holding: Holding, sizing: Sizing) -> None:
        """After a holding has failed. If so many nodes are too many, so are any more."""
        key, rooms = (
            (self._twins[holding.campus], holding.node, holding.nic),
            self._site.rooms(sizing.servers),
        )
        if self._site.pinned_nodes or self._housed.get(key, 0) >= holding.nodes:
            return

        def is_ruled_out(nodes: int) -> bool:
            bare = self.bare(holding._replace(active_nodes=nodes, spare_nodes=0))
            with self._stop.allowing(ROOM_WORK):
                self.ask(bare, math.inf, math.inf, Effort.ANY)
            self._stop.check()
            return self.floor_usd(bare, math.inf) == math.inf

        too_many = min(rooms[holding.campus], sizing.nodes)
        if (key, too_many) in self._learnt or not is_ruled_out(too_many):
            self._learnt.add((key, too_many))
            return
        fewer = max(too_many // 32, 1)
        while fewer < too_many and is_ruled_out(too_many - fewer):
            too_many, fewer = too_many - fewer, 2 * fewer
        most = first_step(too_many, is_ruled_out, max(too_many - fewer, 0) + 1) - 1
        # Pins can also rule out too few nodes, so a smaller number must have been seen to fit.
        for campus, twin in enumerate(self._twins):
            if twin == key[0] and 0 < self._housed.get(key, 0) <= most:
                rooms[campus] = min(rooms[campus], most)
        self._learnt.add((key, min(rooms[holding.campus], sizing.nodes)))

    def _of(self, holding: Holding) -> _Known:
        return self._known.get(self.twin(holding)) or _Known()

    def _find_ideals_s(self, holding: Holding) -> list[float]:
        try:
            return self._problem(holding).sizings[0].ideals_s
        except InputError:
            # Fewer replicas share the optimizer's state, so a part may not fit in memory.
            return [math.inf] * len(holding.parts)

    def _new_problem(self, holding: Holding) -> Problem:
        site, whole = self._site, self._site.problem
        instance = campus_instance(site.instance, site.catalog, holding)
        return Problem(instance, site.catalog, whole.solver, whole.scorers)

    def _run(
        self,
        holding: Holding,
        slowdown: float,
        most_usd: float,
        effort: Effort,
        best: Incumbent | None,
    ) -> bool:
        stop, problem = self._stop, self.problem(holding)
        stop.count(QUESTION_WORK)
        budget = Budget(network_usd=max(most_usd, CENT) if most_usd < math.inf else None)
        question = Question(problem, slowdown, budget, stop, best)
        try:
            with stop.unreported():
                _follow(question, effort, stop)
        finally:
            if question.incumbent:
                self.add(holding, question.incumbent)
            floor_usd = question.floor_usd - (
                problem.sizings[0].servers_usd if problem.sizings else 0
            )
            floors_usd = self._known[self.twin(holding)].floors_usd
            floor_usd = min(floor_usd, most_usd + CENT)
            floors_usd[slowdown] = max(floors_usd.get(slowdown, 0.0), floor_usd)
        return question.incumbent is not None


def _follow(question: Question, effort: Effort, stop: StoppingRule) -> None:
    if effort is Effort.CHEAPEST:
        question.find_cheapest()
    elif question.incumbent is None:
        question.find_any(prefers_fast=effort is Effort.ANY)
    if effort is Effort.NEAR and question.incumbent:
        question.break_tie()
    stop.check()
