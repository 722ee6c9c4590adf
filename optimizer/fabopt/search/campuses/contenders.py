"""Every fabric of one campus, with every way to run its parts, that could be in the best design.

Where failures count, the cheapest fabric within a time is not enough: a dearer or slower one may
draw less or fail less.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate, permutations, product

import numpy as np

from fabopt.errors import InputError
from fabopt.fabric.design import Design
from fabopt.instance.instance import Budget
from fabopt.performance.pattern import Pick
from fabopt.performance.strip import Strip
from fabopt.search.campuses.fabrics import CampusFabrics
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


class _Collecting(LimitedParts):
    """It has the evaluator cut every design, so that the search goes through them all."""

    def __init__(self, own: Sizing, limits: Slowdowns) -> None:
        super().__init__(own, limits)
        self.designs: dict[object, Design] = {}

    def design_score(self, design: Design, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        self.designs[np.asarray(design.shape).tobytes(), design.core, design.islands] = design
        return math.inf


def contenders(
    fabrics: CampusFabrics, holding: Holding, limits: Slowdowns, most_usd: float, stop: StoppingRule
) -> list[Evaluation]:
    """Those within the limits and the money that no other betters in every way, cheapest first."""
    problem = fabrics.problem(holding)
    (sizing,), (failing,) = problem.sizings, fabrics.with_own_objective(holding).sizings
    collecting = _Collecting(sizing, limits)
    budget = Budget(network_usd=most_usd if most_usd < math.inf else None)
    asked = problem.with_sizings([collecting]), min(limits, default=math.inf), budget
    try:
        with stop.unreported():
            Question(*asked, stop).find_cheapest()
    except InputError:
        return []  # The front-end has no room for the routers' ports.
    kept: dict[object, list[tuple[list[float], Evaluation]]] = {}
    for design in sorted(collecting.designs.values(), key=lambda design: design.totals.usd):
        parts = asdict(exposure_of(design))
        leaf = tuple(parts.pop(name) for name in OF_EACH_LEAF)
        for one in _placings(JobPlacer(sizing, design, math.inf, stop), failing, limits, stop):
            rivals = kept.setdefault((leaf, *map(sizing.occupancy, one.picks)), [])
            burdens = [design.totals.watts, *parts.values(), *(p.step_time_s for p in one.picks)]
            if not any(np.less_equal(theirs, burdens).all() for theirs, _ in rivals):
                rivals.append((burdens, one))
    return sorted((x for its in kept.values() for _, x in its), key=lambda one: one.network_usd)


def _placings(
    placer: JobPlacer, failing: Sizing, limits: Slowdowns, stop: StoppingRule
) -> Iterator[Evaluation]:
    """In every order, and with each part on every number of nodes."""
    sizing = placer.sizing
    for orders in product(*map(permutations, sizing.scenarios)):
        starts = {
            task: start
            for order in orders
            for task, start in zip(
                order, accumulate((sizing.allotments[t] for t in order), initial=0), strict=False
            )
        }
        lines = [placer.line_at(task, starts[task]) for task in range(len(starts))]
        given, strips = [nodes for nodes, _ in lines], [strip for _, strip in lines]
        options = (
            _picks(failing, task, strips[task], limit * ideal_s * (1 + 2 * ROUNDING), stop)
            for task, (limit, ideal_s) in enumerate(zip(limits, sizing.ideals_s, strict=True))
        )
        for picks in product(*options):
            stop.count(RUN_WORK)
            score = sizing.score(
                [Run(pick, pick.step_time_s) for pick in picks], NetworkOverhead(0, 0, None)
            )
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
