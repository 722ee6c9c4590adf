"""Asks the search for one campus about each holding, and keeps its designs and bounds."""

import math
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, lru_cache

from fabopt.catalog.model_shape import ModelShape
from fabopt.errors import InputError
from fabopt.instance.instance import Budget
from fabopt.instance.job import Job
from fabopt.search.campuses.bare_prices import BarePrices, least_node_usd
from fabopt.search.campuses.pacing import first_step
from fabopt.search.campuses.part_limits import (
    Slowdowns,
    keeps_to,
    limited,
    slowdowns_of,
    unlimited,
)
from fabopt.search.campuses.site_problem import SiteProblem
from fabopt.search.fabric_search import Incumbent
from fabopt.search.line.next_fills import CENT
from fabopt.search.problem import Problem
from fabopt.search.question import Question
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import Holding, campus_halls, campus_instance
from fabopt.solution.goal import Task
from fabopt.stopping import StoppingRule

UNLIMITED_USD = 1e300
"""Still less than the floor of what cannot be built."""
KEPT_PROBLEMS, KEPT_QUESTIONS = 8, 4
IDEALS_WORK, QUESTION_WORK, ROOM_WORK = 3_000, 8_000, 300_000
_SMALLEST_MODEL = ModelShape(layers=1, hidden=64, ffn_hidden=64, heads=1, vocab=64)
_NO_TRAFFIC = Task(Job(model=_SMALLEST_MODEL, seq_len=1, global_batch=1, gpus=1), 0, None)
"""With this job, a campus may have any fabric that it could have with any other."""


class Effort(IntEnum):
    """How far a question is followed."""

    DOUBTFUL = 0
    """To any design, where there is likely none."""
    ANY = 1
    NEAR = 2
    """As far as a tie is broken."""
    CHEAPEST = 3


@dataclass
class _Known:
    """About one holding."""

    designs: list[Incumbent] = field(default_factory=list)
    floors_usd: dict[Slowdowns, float] = field(default_factory=dict)
    """By limits: no networks within them cost less."""
    followed: dict[Slowdowns, Effort] = field(default_factory=dict)
    """By limits, the furthest that a question with a design has been followed."""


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
        self._paused: dict[tuple[Holding, Slowdowns, float], Question] = {}
        """Those that ran out of work, and may be asked again."""
        self._learnt: set[object] = set()
        self._problem = lru_cache(KEPT_PROBLEMS)(self._new_problem)
        self._ideals_s = cache(self._find_ideals_s)
        self._bare_prices = cache(self._new_prices)

    def twin(self, holding: Holding) -> Holding:
        return holding._replace(campus=self._twins[holding.campus])

    def problem(self, holding: Holding) -> Problem:
        return self._problem(self.twin(holding))

    def with_own_objective(self, holding: Holding) -> Problem:
        """With the site's objective in place of `cost`, and no tie rule."""
        cheap = self.problem(holding)
        changes = {"objective": self._site.problem.objective.name, "max_other_slowdown": None}
        instance = cheap.instance.model_copy(update=changes)
        return Problem(instance, cheap.catalog, cheap.solver, cheap.scorers)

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

    def bare_prices(self, bare: Holding) -> BarePrices:
        """For it, and for all that differ from it only in their nodes."""
        return self._bare_prices(self.twin(bare)._replace(active_nodes=2))

    def least_total_usd(self, sizing: Sizing) -> float:
        """Of any design. A campus with one node needs no compute fabric."""
        servers, rooms = sizing.servers, self._site.rooms(sizing.servers)
        bare = (
            self.bare(Holding(campus, servers.node.name, servers.nic.name, 2, 0))
            for campus, room in enumerate(rooms)
            if room
        )
        node_usd = min((self.bare_prices(holding).node_usd for holding in bare), default=0.0)
        return sizing.servers_usd + node_usd * max(sizing.nodes - len(rooms), 0)

    def floor_usd(self, holding: Holding, limits: Slowdowns) -> float:
        """No networks within the limits cost less."""
        if not keeps_to((1.0,) * len(limits), limits):
            return math.inf
        floors_usd = [*self._of(self.bare(holding)).floors_usd.values()]
        for each in (holding, holding.alone):
            known = self._of(each).floors_usd.items()
            floors_usd += (usd for looser, usd in known if keeps_to(limits, looser, 0))
        return max(floors_usd, default=0.0)

    def designs(self, holding: Holding, limits: Slowdowns) -> list[Incumbent]:
        """Those found so far, the cheapest first."""
        found = self._of(holding).designs
        within = (one for one in found if keeps_to(slowdowns_of(one.evaluation), limits))
        return sorted(within, key=lambda one: (one.evaluation.network_usd, one.evaluation.score))

    def found_usd(self, holding: Holding, limits: Slowdowns) -> float:
        """Of the cheapest so far."""
        found = self.designs(holding, limits)
        return found[0].evaluation.network_usd if found else math.inf

    def add(self, holding: Holding, design: Incumbent) -> None:
        design = design._replace(evaluation=unlimited(design.evaluation))
        if design not in (designs := self._known.setdefault(self.twin(holding), _Known()).designs):
            designs.append(design)
        key = self._twins[holding.campus], holding.node, holding.nic
        self._housed[key] = max(self._housed.get(key, 0), holding.nodes)
        found_usd = self.bare_prices(self.bare(holding)).found_usd
        usd = design.evaluation.network_usd
        found_usd[holding.nodes] = min(found_usd.get(holding.nodes, math.inf), usd)

    def ask(self, holding: Holding, limits: Slowdowns, most_usd: float, effort: Effort) -> None:
        """Afterwards it has a design within the limits and the money, or a floor over that."""
        known = self._known.setdefault(self.twin(holding), _Known())
        floor_usd, top_usd = self.floor_usd(holding, limits), min(most_usd, UNLIMITED_USD)
        best_usd = self.found_usd(holding, limits)
        is_within = best_usd <= top_usd + CENT / 2
        is_close = best_usd <= floor_usd * (1 + self._stop.gap) + 3 * CENT
        is_followed = known.followed.get(limits, Effort.ANY) >= effort
        if floor_usd > top_usd or (is_within and (is_close or is_followed)):
            return
        best = self.designs(holding, limits)[0] if is_within else None
        with unless_routers_lack_ports(holding):
            if self._run(holding, limits, most_usd, effort, best):
                known.followed[limits] = max(effort, Effort.ANY)
            return
        known.floors_usd[no_limits(holding)] = math.inf

    def limited(self, holding: Holding, limits: Slowdowns) -> tuple[Problem, float]:
        """With the limit on its score that keeps every part to its own."""
        problem = self.problem(holding)
        sizings = (limited(sizing, limits) for sizing in problem.sizings)
        return problem.with_sizings(sizings), min(limits, default=math.inf)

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
                self.ask(bare, no_limits(bare), math.inf, Effort.ANY)
            self._stop.check()
            return self.floor_usd(bare, no_limits(bare)) == math.inf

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
        self._stop.count(IDEALS_WORK)
        try:
            return self._problem(holding).sizings[0].ideals_s
        except InputError:
            # Fewer replicas share the optimizer's state, so a part may not fit in memory.
            return [math.inf] * len(holding.parts)

    def _new_problem(self, holding: Holding) -> Problem:
        site, whole = self._site, self._site.problem
        instance = campus_instance(site.instance, site.catalog, holding)
        return Problem(instance, site.catalog, whole.solver, whole.scorers)

    def _new_prices(self, bare: Holding) -> BarePrices:
        is_pinned = bool(self._site.pinned_nodes)
        return BarePrices(0 if is_pinned else least_node_usd(self.problem(bare).sizings[0].context))

    def _run(
        self,
        holding: Holding,
        limits: Slowdowns,
        most_usd: float,
        effort: Effort,
        best: Incumbent | None,
    ) -> bool:
        stop, (problem, limit) = self._stop, self.limited(holding, limits)
        stop.count(QUESTION_WORK)
        budget = Budget(network_usd=max(most_usd, CENT) if most_usd < math.inf else None)
        key = self.twin(holding), limits, most_usd
        question = self._paused.pop(key, None) or Question(problem, limit, budget, stop, best)
        self._paused = dict([*self._paused.items(), (key, question)][-KEPT_QUESTIONS:])
        try:
            with stop.unreported():
                _follow(question, effort, stop)
            del self._paused[key]
        finally:
            if question.incumbent:
                self.add(holding, question.incumbent)
            servers_usd = problem.sizings[0].servers_usd if problem.sizings else 0
            self._raise_floor(
                holding, limits, min(question.floor_usd - servers_usd, most_usd + CENT)
            )
        return question.incumbent is not None

    def _raise_floor(self, holding: Holding, limits: Slowdowns, usd: float) -> None:
        floors_usd = self._known[self.twin(holding)].floors_usd
        floors_usd[limits] = max(floors_usd.get(limits, 0.0), usd)
        if holding == self.bare(holding):
            self.bare_prices(holding).floors_usd[holding.nodes] = floors_usd[limits]


def unless_routers_lack_ports(holding: Holding) -> AbstractContextManager[None]:
    """The block ends quietly if the front-end has no room for them."""
    return suppress(InputError) if holding.routers else nullcontext()


def no_limits(holding: Holding) -> Slowdowns:
    return (math.inf,) * len(holding.parts)


def _follow(question: Question, effort: Effort, stop: StoppingRule) -> None:
    if effort is Effort.DOUBTFUL:
        question.expect_none()
    if effort is Effort.CHEAPEST:
        question.find_cheapest()
    elif question.incumbent is None:
        question.find_any(prefers_fast=effort is Effort.ANY)
    if effort is Effort.NEAR and question.incumbent:
        question.break_tie()
    stop.check()
