"""Every bound that the search prunes with lies under the exact figure, on fabrics of every kind."""

import math
import random

import numpy as np
import pytest

from fabopt.search.bounds.core_cost import core_bounds
from fabopt.search.bounds.hall_fills import tighten_bounds
from fabopt.search.bounds.job_times import Place
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.bounds.room import has_room
from fabopt.search.bounds.shape_cost import leaves_fit
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.candidate import Candidate, FinishedShape
from fabopt.search.evaluation import evaluate
from fabopt.search.job_placer import JobPlacer, subset_sums
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.stopping import StoppingRule
from random_designs import crowded_campus, five_jobs, random_designs, space_of
from varied_instances import varied_instance

SEEDS = range(60)


def check_money(seed):
    checked, space = 0, space_of(varied_instance(seed, jobs=False))
    context = space.context
    site = context.links, context.halls, context.site
    for partials, design in random_designs(space, random.Random(seed)):
        bounds_usd, rooms = core_bounds(partials[-1].shapes, *site, space.side_floors)
        assert has_room(context) and leaves_fit(partials[0].shapes, *site).all()
        assert (rooms[0] >= design.hall_nodes).all()
        tighten_bounds(partials[-1].shapes, bounds_usd, rooms, space.campus, math.inf)
        assert bounds_usd[0, design.core] <= design.totals.usd + 1e-3
        network_w = design.totals.watts - context.nodes * context.node_w
        for partial in partials:
            assert partial.costs[0].bound_usd <= design.totals.usd + 1e-3
            assert space.least_w(partial)[0] <= network_w + 1e-3
        checked += 1
    return checked


def check_scores(seed):
    data = varied_instance(seed)
    return check_scores_of(data, random.Random(seed)) if "objective" in data else 0


def check_several_jobs(seed):
    rng = random.Random(seed)
    return check_scores_of(crowded_campus(rng), rng, 1.3) if seed % 2 == 0 else 0


def check_many_jobs(seed):
    rng, objective = random.Random(seed), ("cost", "step_time", "goodput")[seed % 3]
    data = five_jobs(rng) if seed < 25 else None
    return check_scores_of(data | {"objective": objective}, rng, 1.3) if data else 0


def check_later_jobs(seed):
    """Each job's own bound lies under its time, wherever the others end."""
    rng, checked, stop = random.Random(seed), 0, StoppingRule(0, math.inf)
    data = crowded_campus(rng) | {"objective": "step_time"}
    if seed % 2 or len(data["jobs"]) == 1:
        return 0
    space = space_of(data)
    sizing, times = space.sizing, space.job_times
    for partials, design in random_designs(space, rng):
        placer, bounds = JobPlacer(sizing, design, math.inf, None), StepTimeBounds(space, 1, stop)
        views = NetworkViews(space, partials[-1], None).table
        network = bounds.networks_of(partials[-1], views, None)
        for task in range(len(sizing.tasks)):
            starts = subset_sums(sizing.allotments[:task] + sizing.allotments[task + 1 :])
            times_s = [placer._at(task, start).run.step_time_s for start in starts]
            by_place = min(times_s), times_s[0], min(times_s[1:])
            for place, time_s in zip(Place, by_place, strict=True):
                if time_s < 2 * sizing.ideals_s[task]:
                    trial, cutoffs_s = times.trial(task, place), np.array([1.01 * time_s])
                    (bound_s,) = times.useful_times_s(trial, network, cutoffs_s, stop)
                    assert bound_s <= time_s * (1 + 1e-12)
                    checked += 1
    return checked


def check_scores_of(data, rng, most_stretch=math.inf):
    """Asked for just a design's own score, no bound and no search along the line drops it."""
    checked, space, stop = 0, space_of(data), StoppingRule(0, math.inf)
    for partials, design in random_designs(space, rng):
        score = evaluate(space.sizing, design).score
        if not score < most_stretch * space.sizing.least_score:
            continue
        bounds = StepTimeBounds(space, score * (1 + 1e-12), stop)
        for tier, partial in enumerate(partials[:-1]):
            (kept,) = bounds.sift(partial, tier).costs
            assert kept.up_min <= design.shape.up[tier]
        assert bounds.finished_scores(partials[-1])[0] <= bounds.limit
        assert listed_usd(bounds, partials[-1], design, stop) == [
            pytest.approx(design.totals.usd, abs=1e-3)
        ]
        check_lines(bounds, partials[-1], design, stop)
        if is_followed_exactly(space, design, score):
            tighter = StepTimeBounds(space, score * (1 - 1e-8), stop)
            assert listed_usd(tighter, partials[-1], design, stop) == []
        checked += 1
    return checked


def check_lines(bounds, finished, design, stop):
    """Neither relaxation of the line drops it, with its own fills or the halls' rooms as limits."""
    for rooms in (np.array(design.hall_nodes), bounds.space.context.halls["max_nodes"].copy()):
        shape = FinishedShape(NetworkKinds(bounds, stop), finished, rooms, 0)
        for lines in shape.kind.lines:
            lines.vain_work = 1e9  # So that the later jobs' junctions are found.
        assert shape.may_have_line(0, 1e9)
        shape.rooms = np.array(design.hall_nodes)
        assert Candidate(shape, design.core, 0).list_designs(math.inf, 1e12, stop)[0]


def listed_usd(bounds, finished, design, stop):
    """By the search along the line. With no more room than the design takes, it is the only one."""
    shape = FinishedShape(NetworkKinds(bounds, stop), finished, np.array(design.hall_nodes), 0)
    listed, _ = Candidate(shape, design.core, design.totals.usd - 1).list_designs(
        math.inf, 1e12, stop
    )
    return [one.usd for one in listed]


def is_followed_exactly(space, design, score):
    """There, the search along the line needs no help from the evaluator."""
    sizing = space.sizing
    is_regular = not (sizing.instance.fabric.islands or design.shape.spare_children)
    is_timed = len(sizing.tasks) == 1 and not sizing.servers.objective.counts_failures
    return is_regular and is_timed and score < 2 * sizing.least_score


@pytest.mark.parametrize(
    "check", [check_money, check_scores, check_several_jobs, check_many_jobs, check_later_jobs]
)
def test_no_bound_rules_out_a_real_design(check):
    assert sum(map(check, SEEDS)) > 100
