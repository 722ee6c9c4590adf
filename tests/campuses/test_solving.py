"""`solve`, `verify`, studies and growth on several campuses."""

import copy
import json
from functools import cache

import highspy
import pytest

import fabopt
from campus_cases import JOB, TWO

SPAN = {"from": "a", "to": "b"}


def solve(spans=None, **changes):
    site = TWO["site"] | {"spans": [SPAN | span for span in spans or ()]}
    return fabopt.solve(fabopt.parse_instance(TWO | {"site": site} | changes))


@cache
def plain():
    return solve()


def test_two_infiniband_fabrics_are_joined_by_ethernet(tmp_path):
    solution = plain()
    assert solution.status == "optimal"
    assert [[hall.name for hall in one.halls] for one in solution.campuses] == [["a"], ["b"]]
    assert all(
        one.cost.by_network.keys() == {"compute", "frontend", "management"}
        for one in solution.campuses
    )
    assert max(cables.length_m for one in solution.campuses for cables in one.cabling) < 500
    (span,), (job,) = solution.spans, solution.jobs
    assert (span.km, span.fiber_pairs, span.usd) == (40, 1, solution.cost.by_network["long-haul"])
    assert job.ideal_step_time_s <= job.crossing.one_campus_step_time_s < job.step_time_s
    assert sum(job.breakdown.values()) == pytest.approx(job.step_time_s)
    solution.save(tmp_path / "two.json")
    assert json.loads((tmp_path / "two.json").read_text())["spans"][0]["from"] == "a"
    assert fabopt.load_solution(tmp_path / "two.json") == solution
    assert fabopt.verify(solution)


def test_the_saved_master_has_the_networks_cost_as_its_optimum(tmp_path):
    solution = fabopt.solve(fabopt.parse_instance(TWO), model_path=tmp_path / "master.lp")
    reader = highspy.Highs()
    reader.silent()
    reader.readModel(str(tmp_path / "master.lp"))
    reader.run()
    assert reader.getObjectiveValue() == pytest.approx(solution.cost.network_usd, abs=1)


def test_a_campus_that_holds_everything_needs_no_span():
    halls = [TWO["site"]["halls"][0] | {"power_kw": 500}, TWO["site"]["halls"][1]]
    solution = solve(site={"halls": halls})
    alone = solve(site={"halls": halls[:1]})
    assert [one.name for one in solution.campuses] == ["a"] and not solution.spans
    assert (solution.objective, solution.cost) == (alone.objective, alone.cost)


def test_the_order_of_the_halls_changes_nothing():
    swapped = solve(site={"halls": TWO["site"]["halls"][::-1]})
    assert (swapped.objective, swapped.cost) == (plain().objective, plain().cost)


def test_a_thin_span_slows_the_job_and_a_sync_interval_spares_it():
    thin = solve([{"gbps": 400}])
    assert thin.spans[0].gbps == 400 and thin.bound > plain().objective
    assert any("`gbps`" in text for text in thin.explanation.summary)
    rarely = solve(jobs=[TWO["jobs"][0] | {"sync_interval": 200}])
    assert rarely.objective < plain().objective and rarely.spans[0].gbps < plain().spans[0].gbps


def test_stages_cross_where_replicas_cannot():
    job = JOB | {"model": "llama3-70b", "global_batch": 64, "layout": {"dp": 1, "tp": 8, "cp": 4}}
    solution = solve(jobs=[job])
    crossing = solution.jobs[0].crossing
    assert (crossing.group, sum(crossing.shares.values())) == ("pp", 8)


def test_two_routes_share_the_traffic():
    near, far = solve([{"km": 45}, {"km": 130}]).spans
    assert (near.km, far.km, near.amplifiers, far.amplifiers) == (45, 130, 0, 1)
    assert abs(near.gbps - far.gbps) <= 400 and far.optic.endswith("plus")


def test_jobs_that_each_fit_a_campus_do_not_cross():
    solution = solve(jobs=[TWO["jobs"][0] | {"gpus": 128}] * 2)
    assert solution.status == "optimal" and not any(job.crossing for job in solution.jobs)
    assert [len(one.jobs) for one in solution.campuses] == [1, 1]


def test_a_job_that_asks_for_more_than_it_uses_does_not_lose_a_design():
    def beside(gpus):
        return solve(jobs=[TWO["jobs"][0] | {"gpus": n} for n in (gpus, 64, 64)], compute=compute)

    compute = TWO["compute"] | {"gpus": 272}
    asked, used = beside(144), beside(128)
    assert not any(job.crossing for job in asked.jobs)
    assert asked.bound <= used.objective and asked.objective <= used.objective * 1.005


def test_a_pinned_span_that_cannot_be_lit_keeps_its_ends_apart():
    halls = [*TWO["site"]["halls"], {"name": "c", "power_kw": 205, "position_m": [0, 90_000]}]
    spans = [SPAN | {"gbps": 30_000, "fiber_pairs": 1}, SPAN | {"to": "c"}, SPAN | {"from": "c"}]
    site, jobless = {"halls": halls, "spans": spans}, {"jobs": [], "objective": "cost"}
    assert "c" in [one.name for one in solve(site=site, **jobless).campuses]
    all_three = solve(site=site, compute=TWO["compute"] | {"gpus": 384}, **jobless)
    assert all_three.status == "infeasible" and "too few" in all_three.explanation.summary[0]


def test_the_front_ends_can_fill_a_pinned_span_that_no_job_crosses():
    thin, thick = (solve([{"gbps": gbps}], jobs=[], objective="cost") for gbps in (400, 6400))
    ratios = (x.campuses[0].instance.networks.frontend.oversubscription for x in (thick, thin))
    assert next(ratios) < next(ratios)


def test_scenarios_give_a_design_that_verifies():
    scenarios = [{"name": "one", "jobs": TWO["jobs"]}]
    scenarios += [{"name": "two", "jobs": [TWO["jobs"][0] | {"gpus": n} for n in (192, 64)]}]
    solution = solve(jobs=[], scenarios=scenarios)
    assert solution.jobs[0].crossing and solution.status == "optimal" and fabopt.verify(solution)


@pytest.mark.parametrize(
    ("spans", "changes", "words"),
    [
        ([{"km": 3000}], {}, "the optics reach 2,500 km"),
        ([{"fiber_pairs": 0}], {}, "0 fiber pairs"),
        ([{"fiber_pairs": 1, "gbps": 30_000}], {}, "too few for the 30.0 Tb/s"),
        ([], {"compute": TWO["compute"] | {"gpus": 312}}, "leave no room"),
        ([], {"budget": {"network_usd": 500_000}}, "`budget.network_usd`"),
        ([{"gbps": 400}], {"objective": "cost"}, "`max_slowdown` is 1.02"),
    ],
)
def test_an_infeasible_site_names_its_cause(spans, changes, words):
    solution = solve(spans, **changes)
    assert solution.status == "infeasible" and words in solution.explanation.summary[0]


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("spans", 0, "usd"), 1.0, "spans[0].usd"),
        (("spans", 0, "waves"), 40, "client ports are slower"),
        (("spans", 0, "routers"), 9, "endpoints"),
        (("spans",), [], "campuses[0].instance"),
        (("instance", "site", "halls", 1, "position_m"), [900_000, 0], "reaches 120 km"),
        (("instance", "site", "spans"), [SPAN | {"fiber_pairs": 0}], "the route has 0"),
        (("catalog", "routers", "deep-buffer-64x800g", "buffer_gb"), 0.01, "GB of buffer"),
        (("instance", "site", "halls", 1, "power_kw"), 100, "power_kw"),
        (("instance", "jobs", 0, "global_batch"), 512, "global_batch"),
        (("jobs", 0, "crossing", "shares", "a"), 1, "do not make up"),
        (("jobs", 0, "crossing"), None, "does not cross"),
        (("jobs", 0, "step_time_s"), 0.1, "step_time_s"),
        (("campuses", 1, "cost", "network_usd"), 1.0, "campuses[1]: cost.network_usd"),
        (("campuses", 1, "instance", "host_names"), "node{n:04}", "a host of the same name"),
        (("instance", "host_names"), "gpu{n:03}", "not named as host_names says"),
        (("bound",), 99.0, "bound"),
    ],
)
def test_verify_rejects_tampering(path, value, words):
    data = holder = copy.deepcopy(plain().model_dump(mode="json"))
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    problems = fabopt.verify(fabopt.Solution.model_validate(data)).problems
    assert any(words in problem for problem in problems), problems


def test_a_study_varies_the_span_and_a_frontier_trades_it_for_time():
    site = TWO["site"] | {"spans": [SPAN]}
    instance = fabopt.parse_instance(TWO | {"site": site})
    near, far = fabopt.study(instance, vary={"site.spans[0].km": [40, 900]}, workers=1).rows
    assert (near.objective, near.network_usd) == (plain().objective, plain().cost.network_usd)
    assert (near.campuses, near.span_gbps) == (2, plain().spans[0].gbps)
    assert far.network_usd > near.network_usd
    rows = fabopt.frontier(instance, resolution=0.1).rows
    assert len(rows) > 1 and rows[0].span_gbps < rows[-1].span_gbps
    assert [row.objective for row in rows] == sorted((row.objective for row in rows), reverse=True)


def test_a_plan_builds_one_campus_and_then_the_other_with_its_span():
    first = solve(compute=TWO["compute"] | {"gpus": 64}, growth=[256])
    assert len(first.campuses) == 1 and not first.spans and fabopt.verify(first)
    bills = [phase.buy for phase in first.growth.phases]
    assert sum(bill.total_usd for bill in bills) == pytest.approx(plain().cost.total_usd)
    assert [any(n.network == "long-haul" for n in bill.lines) for bill in bills] == [False, True]
    last = fabopt.expand(first)
    assert (last.cost, last.spans, last.expansion.buy) == (plain().cost, plain().spans, bills[1])
    assert last.expansion.cables_moved == 0 and fabopt.verify(last)


def test_a_phase_gives_a_campus_another_part_of_the_job():
    phase = solve(compute=TWO["compute"] | {"gpus": 192}, growth=[256])
    assert len(phase.campuses) == 2 and phase.jobs[0].layout.gpus <= 192
    assert fabopt.verify(fabopt.Solution.model_validate_json(phase.model_dump_json()))


def test_an_installed_cluster_grows_onto_a_second_campus():
    one = {"compute": TWO["compute"] | {"gpus": 128}, "site": {"halls": TWO["site"]["halls"][:1]}}
    installed = solve(**one)
    grown = fabopt.expand(installed, instance=fabopt.parse_instance(TWO))
    step = grown.expansion
    assert grown.status == "feasible" and len(grown.spans) == 1 and fabopt.verify(grown)
    paid_usd = installed.cost.total_usd + step.buy.total_usd - step.left_over_usd
    assert grown.cost.total_usd == pytest.approx(paid_usd)
    assert step.cables_kept > 10 * (step.cables_moved + step.cables_removed)
