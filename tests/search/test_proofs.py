"""`optimal`, `infeasible` and `bound` against a listing of every design."""

import math
from collections import Counter

import pytest

import fabopt
from brute_force import every_result
from every_design import TIER_COUNTS
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates import candidate
from fabopt.search.fabric_search import FabricSearch
from fabopt.search.line import order_lines
from fabopt.search.line.completion import NO
from fabopt.search.line.fill_search import list_cheapest_fills
from fabopt.search.memo import fresh_memo
from fabopt_formulations import job_order
from proof_checks import check_claims, hurried, solved
from small_instances import plain_instance, small_instance

SEEDS = [5, 6, 16, 22, 24, 25, 27, 32, 34, 36, 39, 55, 137, 1193]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_claim_holds_at_any_gap_and_any_stop(seed):
    data = small_instance(seed)
    check_claims(data, every_result(data))


def answer(data):
    best = solved(data | {"max_other_slowdown": None}, gap=0)
    return best.cost and (best.objective, best.cost.total_usd, best.compute.spare_nodes)


def traits(data, best, wanted):
    """Of a feasible instance. A limit binds if the answer changes once it is loosened."""
    halls, objective = data["site"]["halls"], data.get("objective")
    jobs = data.get("jobs") or data.get("scenarios", [{"jobs": []}])[0]["jobs"]
    loosened = {
        "power": {"site": {"halls": [h | {"power_kw": h["power_kw"] + 3} for h in halls]}},
        "rack count": {"site": {"halls": [h | {"reserved_racks": 0} for h in halls]}},
        "budget": {"budget": {}} if "budget" in data else {},
        "slowdown": {"max_slowdown": 100} if objective == "cost" else {},
    }
    has = {
        f"{limit} binds": data | edit != data and answer(data | edit) != best
        for limit, edit in loosened.items()
        if f"{limit} binds" in wanted
    }
    has |= {
        objective or "no job": True,
        "several jobs in four halls": len(jobs) > 1 and len(halls) >= 4,
        "experts": any("experts" in job["model"] for job in jobs),
        "scenarios": "scenarios" in data,
        "side networks": data["networks"] != "none",
        f"spares pay under {objective}": data["compute"]["spare_nodes"] is None and best[2] > 0,
    }
    only_topology = data["fabric"]["topology"] if len(data["fabric"]["topology"]) == 1 else []
    return [name for name, is_true in has.items() if is_true] + only_topology


def test_those_cases_are_mostly_feasible_and_of_every_kind():
    feasible = [(data, best) for data in map(small_instance, SEEDS) if (best := answer(data))]
    assert 0.75 * len(SEEDS) <= len(feasible) < len(SEEDS)
    once = [*TIER_COUNTS, "step_time", "cost", "goodput", "cost_per_token", "no job", "scenarios"]
    once += ["spares pay under goodput", "spares pay under cost_per_token", "slowdown binds"]
    twice = ["power binds", "rack count binds", "budget binds", "several jobs in four halls"]
    twice += ["experts", "side networks"]
    wanted = Counter(once + 2 * twice)
    for data, best in feasible:
        wanted -= Counter(traits(data, best, wanted))
    assert not wanted


def test_those_cases_reach_all_that_cuts_off(monkeypatch):
    reached = set()

    def watch(owner, name, has_cut):
        def watched(*arguments, **options):
            result = original(*arguments, **options)
            reached.update([name] if has_cut(result, *arguments) else [])
            return result

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)
        return name

    def fills_are_too_slow(result, *arguments):
        """Whether the same search finds cheaper fills if it follows no job."""
        *shared, lines, tracking, _, listing = arguments
        blind = listing._replace(fills=listing.fills * 0 - 1, usd=listing.usd + math.inf)
        no_jobs = tracking._replace(tracks=tracking.tracks[:0])
        list_cheapest_fills(
            *shared, lines, no_jobs._replace(work=tracking.work * 0), fresh_memo("dead ends"), blind
        )
        return result[1] and blind.usd[0] < listing.usd[0] - 1

    watched = {
        watch(StepTimeBounds, "sift", lambda kept, _, rows, tier: len(kept[0]) < len(rows[0])),
        watch(StepTimeBounds, "finished_scores", lambda scores, own, _: any(scores > own.limit)),
        watch(candidate, "list_cheapest_fills", fills_are_too_slow),
        watch(order_lines, "has_line", lambda answer, *_: answer == NO),
        watch(FabricSearch, "_passes", lambda passes, *_: not passes),
        watch(FabricSearch, "_start_round", lambda *_: True),
        watch(job_order, "order_jobs", lambda *_: True),
    }
    with hurried():
        for seed in SEEDS:
            if reached < watched:
                solved(small_instance(seed), gap=0)
    assert reached == watched


@pytest.mark.parametrize("seed", range(4))
def test_the_frontier_equals_brute_force(seed):
    data, undominated = plain_instance(seed, "step_time"), []
    for time_s, usd in sorted(every_result(data), key=lambda result: result[::-1]):
        if not undominated or time_s < undominated[-1][0]:
            undominated.append((time_s, usd))
    rows = fabopt.frontier(fabopt.parse_instance(data), resolution=0).rows
    found = [(row.objective, row.total_usd) for row in rows if row.objective]
    assert found == [(pytest.approx(time_s, rel=1e-9), usd) for time_s, usd in undominated]
