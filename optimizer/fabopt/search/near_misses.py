"""Designs that miss what a question asks, and still beat a poor incumbent by far.

Under a tight budget the first design may be very slow, and the next one long in coming. A shape
that passes a question's bounds is mostly near its limit, even with the cheapest fill of the halls.
"""

import math

from fabopt.search.bounds.fleet_slowdown import bounds_of
from fabopt.search.candidates.candidate import Candidate, FinishedShape
from fabopt.search.evaluation import evaluate
from fabopt.search.fabric_search import Incumbent
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.search.line.next_fills import CENT
from fabopt.search.master import master_problem
from fabopt.stopping import StoppingRule

FAR = 1.02
"""An incumbent is poor if its score is so many times a question's limit."""


def near_miss(
    missed: Candidate, most_usd: float, score: float, stop: StoppingRule
) -> Incumbent | None:
    """The candidate's cheapest design whatever the jobs make of it, if that beats the score."""
    fabric = missed.fabric
    if score < FAR * fabric.bounds.limit:
        return None
    any_speed = NetworkKinds(bounds_of(fabric.bounds.space, math.inf, stop), stop)
    own = FinishedShape(any_speed, fabric.partial, fabric.rooms, 0.0)
    for listed in Candidate(own, missed.core, 0.0).dive(most_usd, stop):
        evaluation = evaluate(fabric.bounds.sizing, listed.design, score, stop)
        if evaluation.score < score:
            return Incumbent(evaluation, master_problem([listed], listed.usd + CENT))
    return None
