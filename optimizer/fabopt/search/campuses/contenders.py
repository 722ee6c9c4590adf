"""Every fabric of one campus, with every way to run its parts, that could be in the best design.

Where failures count, the cheapest fabric within a time is not enough: a dearer or slower one may
draw less or fail less.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product

import numpy as np

from fabopt.fabric.design import Design
from fabopt.instance.instance import Budget
from fabopt.performance.pattern import Pick
from fabopt.performance.strip import Strip
from fabopt.search.campuses.fabrics import CampusFabrics, unless_routers_lack_ports
from fabopt.search.campuses.pacing import FREE_NETWORK
from fabopt.search.campuses.part_limits import LimitedParts, Slowdowns
from fabopt.search.evaluation import Evaluation
from fabopt.search.job_placer import RUN_WORK, JobPlacer
from fabopt.search.question import ROUNDING, Question
from fabopt.search.sizing import NetworkOverhead, Run, Sizing
from fabopt.search.timing import Timing
from fabopt.solution.campuses.failures import OF_EACH_LEAF
from fabopt.solution.campuses.holding import Holding
from fabopt.solution.goal import exposure_of
from fabopt.stopping import StoppingRule

ANY_SCORE = 1e200
"""With no limit at all, the evaluator would cut no design."""


class _Collecting(LimitedParts):
    """It has the evaluator cut every design, so that the search goes through them all."""

    def __init__(self, own: Sizing, limits: Slowdowns) -> None:
        super().__init__(own, limits)
        self.designs: dict[object, Design] = {}

    def design_score(self, design: Design, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        self.designs[np.asarray(design.shape).tobytes(), design.core, design.islands] = design
        return math.inf


def contenders(
    fabrics: CampusFabrics,
    holding: Holding,
    roles: Sequence[str],
    limits: Slowdowns,
    most_usd: float,
    stop: StoppingRule,
) -> list[Evaluation]:
    """Those within the limits and the money that no other betters in every way, cheapest first.

    Parts that are alike, and have the same role in the whole, gain nothing by trading places.
    """
    (failing,) = fabrics.with_own_objective(holding).sizings
    (sizing,) = fabrics.problem(holding).sizings
    kinds = [sizing.job_key(task) + role for task, role in enumerate(roles)]
    kept: dict[object, list[tuple[list[float], Evaluation]]] = {}
    for design in _every_design(fabrics, holding, limits, most_usd, stop):
        parts, placer = asdict(exposure_of(design)), JobPlacer(sizing, design, math.inf, stop)
        leaf = tuple(parts.pop(name) for name in OF_EACH_LEAF)
        for starts in _orders(sizing, kinds, sizing.scenarios):
            for one in _placings(placer, starts, failing, limits, stop):
                rivals = kept.setdefault((leaf, *map(sizing.occupancy, one.picks)), [])
                times_s = (pick.step_time_s for pick in one.picks)
                burdens = [design.totals.watts, *parts.values(), *times_s]
                if not any(np.less_equal(theirs, burdens).all() for theirs, _ in rivals):
                    rivals.append((burdens, one))
    return sorted((x for its in kept.values() for _, x in its), key=lambda one: one.network_usd)


def _every_design(
    fabrics: CampusFabrics, holding: Holding, limits: Slowdowns, most_usd: float, stop: StoppingRule
) -> list[Design]:
    """The cheapest first."""
    problem = fabrics.problem(holding)
    collecting = _Collecting(problem.sizings[0], limits)
    budget = Budget(network_usd=most_usd if most_usd < math.inf else None)
    question = Question(problem.with_sizings([collecting]), min([*limits, ANY_SCORE]), budget, stop)
    with stop.unreported(), unless_routers_lack_ports(holding):
        question.find_cheapest()
    return sorted(collecting.designs.values(), key=lambda design: design.totals.usd)


def _orders(
    sizing: Sizing, kinds: Sequence[str], scenarios: Sequence[Sequence[int]], start: int = 0
) -> Iterator[dict[int, int]]:
    """By part, its start. The first scenario's begin at this node."""
    if not scenarios:
        yield {}
    elif not scenarios[0]:
        yield from _orders(sizing, kinds, scenarios[1:])
    else:
        for task in {kinds[task]: task for task in scenarios[0]}.values():
            rest = [other for other in scenarios[0] if other != task], *scenarios[1:]
            for starts in _orders(sizing, kinds, rest, start + sizing.allotments[task]):
                yield starts | {task: start}


def _placings(
    placer: JobPlacer,
    starts: dict[int, int],
    failing: Sizing,
    limits: Slowdowns,
    stop: StoppingRule,
) -> Iterator[Evaluation]:
    """With each part on every number of nodes."""
    sizing = placer.sizing
    stop.count(RUN_WORK * len(starts))
    lines = [placer.line_at(task, starts[task]) for task in range(len(starts))]
    given, strips = [nodes for nodes, _ in lines], [strip for _, strip in lines]
    options = (
        _picks(failing, task, strips[task], limit * ideal_s * (1 + 2 * ROUNDING), stop)
        for task, (limit, ideal_s) in enumerate(zip(limits, sizing.ideals_s, strict=True))
    )
    for picks in product(*options):
        stop.count(RUN_WORK)
        score = sizing.score([Run(pick, pick.step_time_s) for pick in picks], FREE_NETWORK)
        yield Evaluation(sizing, placer.design, score, given, strips, [*picks], True, False)


def _picks(
    sizing: Sizing, task: int, strip: Strip, cutoff_s: float, stop: StoppingRule
) -> Iterator[Pick]:
    """The fastest on ever fewer nodes, since idle ones are spares."""
    for job in sizing.servers.scorers_of(task):
        timing, nodes = Timing(job.scorer, strip, stop.check_time), sizing.allotments[task]
        while nodes and (pick := timing.fastest(nodes, cutoff_s)):
            yield pick
            nodes = pick.nodes - 1
