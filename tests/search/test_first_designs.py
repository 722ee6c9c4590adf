"""The quick ways to a good design, held against every order of the jobs and every fill."""

import itertools
import math
import random
from collections import Counter

import numpy as np

import fabopt
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.candidate import Candidate, FinishedShape, Listed
from fabopt.search.evaluation import evaluate
from fabopt.search.job_placer import JobPlacer
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.search.line.reduced_costs import fewest_groups
from fabopt.search.near_misses import near_miss
from fabopt.search.problem import Problem
from fabopt.search.question import Question
from fabopt.stopping import StoppingRule
from random_designs import cheapest_designs, crowded_campus, five_jobs, random_designs, space_of


def test_the_fewest_groups_are_those_of_the_best_fill_of_the_unused_halls():
    rng = random.Random(0)
    for _ in range(300):
        rooms = np.array([rng.randint(0, 12) for _ in range(4)])
        is_used, size, most = np.arange(4) == rng.randrange(6), rng.randint(2, 6), rng.randint(1, 9)
        free = np.minimum(rooms, most)[~is_used].tolist()
        left, by_rest = rng.randint(0, sum(free)), np.argsort(-(rooms % size))
        fills = (
            own for own in itertools.product(*(range(n + 1) for n in free)) if sum(own) == left
        )
        fewest = min(sum(math.ceil(nodes / size) for nodes in own) for own in fills)
        assert fewest_groups(size, by_rest, most, left, is_used, rooms) == fewest


def least_worst_slowdown(sizing, design):
    placer, worst = JobPlacer(sizing, design, math.inf, None), []
    for order in itertools.permutations(range(5)):
        starts = itertools.accumulate((sizing.allotments[job] for job in order), initial=0)
        runs = [placer._at(job, start).run for job, start in zip(order, starts, strict=False)]
        worst.append(
            max(
                run.step_time_s / sizing.ideals_s[job] for job, run in zip(order, runs, strict=True)
            )
        )
    return min(worst)


def test_late_jobs_trade_places_or_have_none_just_as_the_best_order_says():
    outcomes = Counter()
    for rng in map(random.Random, range(16)):
        space = space_of(data) if (data := five_jobs(rng)) else None
        for _, design in random_designs(space, rng, shapes=3) if space else ():
            best = least_worst_slowdown(space.sizing, design)
            first = evaluate(space.sizing, design, order_work=0).score
            for limit in (
                (best * 0.9999, (best + first) / 2 + 1e-9) if 1.001 < best < math.inf else ()
            ):
                misfits = Counter()
                # So little work leaves no room for the model of the order.
                found = evaluate(space.sizing, design, limit, None, 2_000, misfits)
                assert found.score >= best * (1 - 1e-9)
                assert not (found.is_best_order and found.score > limit > best)
                outcomes["no place"] += bool(misfits)
                outcomes["traded"] += found.score <= limit < first
    assert outcomes["no place"] > 3
    assert outcomes["traded"] > 0


def test_a_near_miss_is_the_cheapest_fill_and_is_taken_only_if_it_beats_the_score():
    checked = 0
    for rng in map(random.Random, range(8)):
        space, stop = space_of(crowded_campus(rng)), StoppingRule(0, math.inf)
        rooms = np.minimum(space.context.halls["max_nodes"], space.context.nodes)
        is_small = math.prod(rooms[:-1] + 1.0) < 3e4
        for partials, first in itertools.islice(random_designs(space, rng), int(is_small)):
            kinds = NetworkKinds(StepTimeBounds(space, space.sizing.least_score / 2, stop), stop)
            missed = Candidate(FinishedShape(kinds, partials[-1], rooms, 0), first.core, 0)
            if found := near_miss(missed, 1e300, 1e300, stop):
                (cheapest,), own = cheapest_designs(first, space, 1), found.evaluation
                assert math.isclose(own.network_usd, cheapest.totals.usd)
                best = evaluate(space.sizing, own.design).score
                assert near_miss(missed, 1e300, best, stop) is None
                checked += 1
    assert checked > 1


def test_many_jobs_soon_get_a_design_far_cheaper_than_a_non_blocking_one():
    models = ["deepseek-v3", "gpt-1t", "deepseek-v3", "llama3-405b"]
    job = {"seq_len": 4096, "global_batch": 1296, "gpus": 5216}
    data = {
        "compute": {"node": "dgx-b200", "gpus": 8 * 5216, "spare_nodes": 0},
        "site": {"halls": [{"name": name, "power_kw": 25_000} for name in "abcd"]},
        "jobs": [job | {"name": f"j{n}", "model": models[n % 4]} for n in range(8)],
        "objective": "cost",
    }

    def network_usd(data):
        instance, stop = fabopt.parse_instance(data), StoppingRule(0.005, math.inf)
        problem = Problem(instance, fabopt.catalog_of(instance))
        question = Question(problem, instance.max_slowdown, instance.budget, stop)
        with stop.allowing(1_200_000):
            question.find_cheapest()
        return question.best.network_usd

    non_blocking = {"leaf_oversubscription": 1, "island_oversubscription": 1}
    assert network_usd(data) < 0.8 * network_usd(data | {"fabric": non_blocking})


def test_a_design_that_the_evaluator_cuts_replaces_a_far_slower_one():
    models = ["qwen3-235b-a22b", "gpt-1t", "llama3-405b", "deepseek-v3"]
    job = {"seq_len": 4096, "global_batch": 1296, "gpus": 5216}
    data = {
        "compute": {"node": "hgx-h100", "gpus": 4 * 5216, "spare_nodes": 0},
        "jobs": [job | {"name": model, "model": model} for model in models],
    }
    space, stop = space_of(data), StoppingRule(0.005, math.inf)
    misses = []
    problem = Problem(space.sizing.instance, space.sizing.servers.catalog)
    question = Question(
        problem, 1.005, problem.instance.budget, stop, on_miss=lambda *miss: misses.append(miss)
    )
    with stop.allowing(400_000):
        question.find_any()
    cut, most_usd = next(miss for miss in misses if isinstance(miss[0], Listed))
    taken = near_miss(cut, most_usd, 1.5, stop).evaluation
    assert taken.design is cut.design
    assert 1.005 < evaluate(taken.sizing, cut.design).score <= taken.score < 1.1
    assert near_miss(cut, most_usd, 1.01, stop) is None
