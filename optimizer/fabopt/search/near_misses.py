"""Designs that miss what a question asks, and still beat a poor incumbent by far.

The first design may be very slow, and the next one long in coming. A shape that passes a
question's bounds is mostly near its limit, even with the cheapest fill of the halls. So is a
design that the evaluator cuts.
"""

import math

from fabopt.search.bounds.fleet_slowdown import bounds_of
from fabopt.search.candidates.candidate import Candidate, FinishedShape, Listed
from fabopt.search.evaluation import evaluate
from fabopt.search.fabric_search import Incumbent
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.search.line.next_fills import CENT
from fabopt.search.master import master_problem
from fabopt.stopping import StoppingRule

LEAST_EXCESS = 1.02
"""Of the incumbent's score over a question's limit. With less, a miss seldom betters it."""
ORDER_WORK = 1_000
"""Enough for the orders of two or three jobs."""


def near_miss(
    missed: Candidate | Listed, most_usd: float, score: float, stop: StoppingRule
) -> Incumbent | None:
    """The design, or the candidate's cheapest whatever the jobs make of it, if under the score."""
    bounds = (missed if isinstance(missed, Candidate) else missed.candidate).fabric.bounds
    if score < LEAST_EXCESS * bounds.limit:
        return None
    for listed in _cheapest(missed, most_usd, stop) if isinstance(missed, Candidate) else [missed]:
        evaluation = evaluate(bounds.sizing, listed.design, score, stop, ORDER_WORK)
        if evaluation.score < score:
            return Incumbent(evaluation, master_problem([listed], listed.usd + CENT))
    return None


def _cheapest(candidate: Candidate, most_usd: float, stop: StoppingRule) -> list[Listed]:
    fabric = candidate.fabric
    any_speed = NetworkKinds(bounds_of(fabric.bounds.space, math.inf, stop), stop)
    own = FinishedShape(any_speed, fabric.partial, fabric.rooms, 0.0)
    return Candidate(own, candidate.core, 0.0).dive(most_usd, stop)
