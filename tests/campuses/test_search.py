"""The search on several campuses: against brute force, and where it cannot close the gap."""

import math
import random
from functools import cache
from itertools import product

import pytest

import fabopt
from campus_cases import TWO, every_site_result, tiny_site
from campus_failure_cases import every_failing_result
from campus_job_cases import every_shared_result, shared_site
from fabopt.search.campuses.cheapest_splits import Splits
from fabopt.search.campuses.failure_search import FailureSearch
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.problem import Problem
from fabopt.solving import solution_of
from fabopt.stopping import StoppingRule

SIDE_BY_SIDE = [TWO["jobs"][0] | {"name": f"of-{n}", "gpus": n} for n in (192, 64)]


def proof_of(data):
    instance = fabopt.parse_instance(data)
    problem = Problem(instance, fabopt.catalog_of(instance))
    return SiteProof(problem, instance.budget, StoppingRule(0.005, math.inf), 0.005)


@cache
def briefly_solved(objective):
    data = TWO | {"jobs": SIDE_BY_SIDE, "objective": objective}
    (proof := proof_of(data)).run(is_brief=True)
    return proof, solution_of(proof, fabopt.parse_instance(data), None)


@pytest.mark.parametrize(
    ("site", "every_result", "seed", "objective"),
    [
        (tiny_site, every_site_result, 2, "step_time"),
        (tiny_site, every_site_result, 15, "step_time"),
        (tiny_site, every_site_result, 22, "step_time"),
        (tiny_site, every_site_result, 36, "cost"),
        (tiny_site, every_site_result, 28, "cost"),
        (tiny_site, every_site_result, 24, None),
        (tiny_site, every_site_result, 115, "step_time"),
        (shared_site, every_shared_result, 2, "step_time"),
        (shared_site, every_shared_result, 4, "step_time"),
        (shared_site, every_shared_result, 15, "cost"),
    ],
)
def test_it_agrees_with_brute_force(site, every_result, seed, objective):
    data = site(seed, objective)
    best = min(every_result(data), default=None)
    solution = fabopt.solve(fabopt.parse_instance(data), gap=0)
    assert solution.status == ("optimal" if best else "infeasible")
    if best:
        assert solution.objective == pytest.approx(best.score, rel=1e-9)
        assert solution.cost.total_usd == pytest.approx(best.total_usd, abs=0.02)


@pytest.mark.parametrize(
    ("site", "seed", "objective"),
    [
        (tiny_site, 13, "goodput"),
        (tiny_site, 2, "cost_per_token"),
        (tiny_site, 115, "cost_per_token"),
        (shared_site, 4, "goodput"),
        (shared_site, 15, "cost_per_token"),
    ],
)
@pytest.mark.parametrize("has_likely_designs", [True, False])
def test_it_agrees_with_brute_force_where_failures_count(
    site, seed, objective, has_likely_designs, monkeypatch
):
    if not has_likely_designs:
        monkeypatch.setattr(FailureSearch, "_promising", lambda *_: iter(()))
    data = site(seed, objective)
    solution = fabopt.solve(fabopt.parse_instance(data), gap=0)
    best = abs(min(every_failing_result(data)).score)
    assert solution.status == "optimal" and fabopt.verify(solution)
    assert (solution.objective, solution.bound) == pytest.approx((best, best), rel=1e-9, abs=0)


def test_a_slower_layout_wins_where_the_nodes_that_it_leaves_idle_are_needed_as_spares():
    data = tiny_site(13, "goodput") | {"reliability": {"gpu_mttf_years": 0.1, "node_repair_h": 300}}
    best = -min(every_failing_result(data)).score
    solution, fastest = (
        fabopt.solve(fabopt.parse_instance(data | {"objective": name}), gap=0)
        for name in ("goodput", "step_time")
    )
    assert solution.status == "optimal" and solution.objective == pytest.approx(best, rel=1e-9)
    assert solution.jobs[0].step_time_s > fastest.jobs[0].step_time_s


def test_the_proof_ends_where_small_jobs_that_share_a_campus_have_no_limit():
    data = shared_site(4, "goodput")
    large, small = data["jobs"]
    small |= {"gpus": 2, "global_batch": 48, "model": small["model"] | {"layers": 24}}
    large["gpus"] = data["compute"]["gpus"] - 4
    data["jobs"].append(small | {"name": "third", "seq_len": 2048})
    data["reliability"] = {"optical_link_mttf_years": 0.2, "gpu_mttf_years": 0.3}
    assert fabopt.solve(fabopt.parse_instance(data)).status == "optimal"


def test_a_spare_serves_only_its_own_campus():
    def solved(spares):
        compute = TWO["compute"] | {"spare_nodes": spares}
        frail = {"reliability": {"gpu_mttf_years": 2, "node_repair_h": 72}}
        return fabopt.solve(fabopt.parse_instance(TWO | frail | {"compute": compute}))

    def odds_of_waiting(solution):
        waiting = solution.reliability.time_lost.waiting_for_repair
        return waiting / (1 - waiting)

    # With no spare the odds are the load. One spare leaves the other campus's half as it was.
    none, one, chosen = map(solved, (0, 1, None))
    assert 0.5 < odds_of_waiting(one) / odds_of_waiting(none) < 0.75
    assert all(campus.compute.spare_nodes for campus in chosen.campuses)


@pytest.mark.parametrize("campuses", [2, 3, 4])
def test_every_split_comes_once_in_the_order_of_its_floor(campuses):
    rng = random.Random(campuses)
    halls = [
        {"name": f"c{n}", "campus": f"c{n}", "position_m": [20_000 * n, 0], "power_kw": 50 + 20 * n}
        for n in range(campuses)
    ]
    compute = TWO["compute"] | {"gpus": 24 * campuses}
    proof = proof_of(TWO | {"site": {"halls": halls}, "compute": compute})
    (sizing,), site = proof.problem.sizings, proof.site
    *_, spans = site.campus_sets(sizing)
    outline = Outline(Outlines(site, [sizing], proof.stop), sizing, spans, ())
    parts, rooms = Splits.of(proof.fabrics, outline, proof.stop), site.rooms(sizing.servers)
    floors = [proof.fabrics.bare_prices(one).floors_usd for one, _ in parts[0].bare(rooms)]
    for own, room in zip(floors, rooms, strict=True):
        own |= {nodes: nodes * rng.uniform(1e5, 2e5) for nodes in range(1, room + 1)}
    expected = sorted(
        (sum(own[nodes] for own, nodes in zip(floors, split, strict=True)), split)
        for split in product(*floors)
        if sum(split) == sizing.nodes
    )
    for usd, split in expected[:12]:
        least = min(parts, key=Splits.cheapest)
        assert least.cheapest() == (pytest.approx(usd), split)
        parts = [*(one for one in parts if one is not least), *least.without(split)]


def test_with_no_job_any_one_campus_may_take_what_the_others_leave():
    halls = [
        {"name": f"c{n}", "campus": f"c{n}", "position_m": [20_000 * n, 0], "power_kw": 9_000}
        for n in range(3)
    ]
    compute = TWO["compute"] | {"gpus": 8 * 2001}
    proof = proof_of({"site": {"halls": halls}, "compute": compute})
    (sizing,), site = proof.problem.sizings, proof.site
    *_, spans = site.campus_sets(sizing)
    outline = Outline(Outlines(site, [sizing], proof.stop), sizing, spans, ())
    parts, room = Splits.of(proof.fabrics, outline, proof.stop), site.rooms(sizing.servers)[0]
    cheap = room, 2001 - room - 7 * 90, 7 * 90
    floors_usd = proof.fabrics.bare_prices(parts[0].bare(cheap)[0][0]).floors_usd
    floors_usd |= {nodes: 1e6 * (nodes not in cheap) + 1e8 for nodes in range(1, room + 1)}
    found = [part.cheapest() for part in parts]
    assert [(usd, sorted(split)) for usd, split in found] == [(3e8, sorted(cheap))] * 3


@pytest.mark.parametrize("objective", ["cost", "cost_per_token"])
def test_a_long_span_that_is_owned_undercuts_two_short_ones(objective):
    halls = [{"name": n, "campus": n, "power_kw": 80 if n == "b" else 205} for n in "abc"]
    spans = [
        {"from": one, "to": other, "km": km, "lease_usd_per_km": usd}
        for one, other, km, usd in [("a", "b", 20, 2e4), ("b", "c", 21, 2e4), ("a", "c", 30, 0)]
    ]
    data = TWO | {"site": {"halls": halls, "spans": spans}, "objective": objective}
    data |= {"compute": TWO["compute"] | {"gpus": 304}, "max_slowdown": 1.5}
    data |= {"jobs": [TWO["jobs"][0] | {"gpus": 256}], "budget": {"network_usd": 3_100_000}}
    (proof := proof_of(data)).run(is_brief=True)
    assert proof.best and proof.least_score <= proof.best.score


def test_a_job_may_spread_over_more_racks_than_its_gpus_fill():
    job = {"model": "deepseek-v3", "seq_len": 4096, "global_batch": 4096, "gpus": 1024}
    halls = [hall | {"power_kw": 2500} for hall in TWO["site"]["halls"]]
    data = {"compute": {"node": "gb200-nvl72", "gpus": 2304, "spare_nodes": 0}}
    data |= {"site": {"halls": halls}, "jobs": [job | {"name": name} for name in "xy"]}
    solution = fabopt.solve(fabopt.parse_instance(data | {"objective": "cost"}), gap=0.5)
    assert [job.gpus for job in solution.jobs] == [1024, 1024]


def test_spares_go_to_the_campus_whose_islands_leave_them_open():
    halls = [hall | {"power_kw": 240} for hall in TWO["site"]["halls"]]
    islands = [{"hall": "a", "nodes": 18}, {"hall": "b", "nodes": 16, "spare_nodes": 0}]
    changes = {"compute": TWO["compute"] | {"spare_nodes": 2}, "site": {"halls": halls}}
    changes["fabric"] = TWO["fabric"] | {"islands": islands}
    solution = fabopt.solve(fabopt.parse_instance(TWO | changes))
    assert [campus.compute.spare_nodes for campus in solution.campuses] == [2, 0]


def test_jobs_that_cannot_share_the_campuses_are_proven_infeasible():
    jobs = [TWO["jobs"][0] | {"name": name, "gpus": 128} for name in "ab"]
    halls = [TWO["site"]["halls"][0] | {"name": f"c{n}", "power_kw": 135} for n in range(3)]
    site = {"halls": [hall | {"position_m": [40_000 * n, 0]} for n, hall in enumerate(halls)]}
    solution = fabopt.solve(
        fabopt.parse_instance(TWO | {"jobs": jobs, "site": site, "objective": "cost"})
    )
    assert solution.status == "infeasible" and "max_slowdown" in solution.explanation.conflict


@pytest.mark.parametrize("objective", ["goodput", "cost_per_token"])
def test_the_search_scores_failures_as_the_solution_does(objective):
    proof, solution = briefly_solved(objective)
    assert [bool(job.crossing) for job in solution.jobs] == [True, False]
    value = proof.problem.objective.value_at(proof.best.score, proof.best.total_usd)
    assert solution.objective == pytest.approx(value, rel=1e-6) and fabopt.verify(solution)
    assert proof.least_score < proof.best.score


def test_a_token_is_cheapest_on_the_design_that_is_made_for_that():
    cheapest, *others = (briefly_solved(x)[1] for x in ("cost_per_token", "goodput", "step_time"))
    prices = [one.economics.cost_per_token_usd for one in others]
    assert cheapest.bound < cheapest.objective < min(prices)


def test_an_open_gap_lasts_until_the_time_limit():
    instance = fabopt.parse_instance(TWO | {"objective": "goodput"})
    assert fabopt.solve(instance, gap=0, time_limit_s=3).search.stopped_by == "time limit"
