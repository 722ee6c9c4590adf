"""The search along the line, held against every fill of the halls and against the evaluator."""

import math
import random
import statistics

import numpy as np

from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.candidate import Candidate, FinishedShape
from fabopt.search.evaluation import evaluate
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.stopping import StoppingRule
from random_designs import cheapest_designs, crowded_campus, random_designs, space_of


def check_cheapest_fills(seed):
    """Returns how many fills it had to list, and how many too slow ones it left out."""
    rng, stop = random.Random(seed), StoppingRule(0, math.inf)
    space = space_of(crowded_campus(rng))
    rooms = np.minimum(space.context.halls["max_nodes"], space.context.nodes)
    found = next(random_designs(space, rng), None) if math.prod(rooms[:-1] + 1.0) < 3e5 else None
    if found is None:
        return 0, 0
    partials, first = found
    designs = cheapest_designs(first, space, 25)
    scores = [evaluate(space.sizing, design).score for design in designs]
    limit, most_usd = statistics.median_low(scores) * (1 + 1e-12), designs[-1].totals.usd
    if not limit < 2 * space.sizing.least_score:
        return 0, 0
    kinds = NetworkKinds(StepTimeBounds(space, limit, stop), stop)
    candidate = Candidate(FinishedShape(kinds, partials[-1], rooms, 0), first.core, 0)
    while candidate.bound_usd < most_usd - 0.1:
        candidate.list_designs(most_usd, 1e12, stop)
    cheaper = {
        tuple(design.hall_nodes): score
        for design, score in zip(designs, scores, strict=True)
        if design.totals.usd < most_usd - 1
    }
    fast = {nodes for nodes, score in cheaper.items() if score <= limit}
    assert fast <= set(candidate.seen)
    return len(fast), len(cheaper.keys() - candidate.seen)


def test_every_fill_that_is_cheap_and_fast_enough_is_listed():
    listed, left_out = np.sum([check_cheapest_fills(seed) for seed in range(20)], axis=0)
    assert listed > 50
    assert left_out > 5


def check_covers(seed):
    """Returns how many shapes were ruled out by the best of their family alone."""
    rng, stop = random.Random(seed), StoppingRule(0, math.inf)
    space = space_of(crowded_campus(rng))
    designs = list(random_designs(space, rng, shapes=12))
    scores = [evaluate(space.sizing, design).score for _, design in designs]
    limit = min(scores, default=math.inf) * (1 + 1e-12)
    if not limit < 2 * space.sizing.least_score:
        return 0
    kinds = NetworkKinds(StepTimeBounds(space, limit, stop), stop)
    # With no more room than its design takes, each shape comes as several kinds of one family.
    shapes = [
        FinishedShape(kinds, partials[-1], np.array(design.hall_nodes), 0)
        for partials, design in designs
    ]
    for kind, shape in [(shape.kind, shape) for shape in shapes]:
        kind.note_vain(1e6, 0.0, shape.most_islands)
    for shape, score, (_, design) in zip(shapes, scores, designs, strict=True):
        assert score > limit or shape.unreached_usd >= design.totals.usd
    return sum(shape.unreached_usd < 0 for shape in shapes)


def test_the_best_of_a_family_rules_out_only_what_is_too_slow():
    assert sum(map(check_covers, range(15))) > 10
