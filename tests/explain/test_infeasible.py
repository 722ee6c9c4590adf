"""Conflicts and fixes, checked by solving the instances that they suggest."""

import random

import pytest

import fabopt
from brute_force import best_by_brute_force
from small_instances import plain_instance

JOB = {"model": "llama3-8b", "seq_len": 8192, "global_batch": 64}
NARROW = {"switch": "qm9700", "tier_count": 2, "planes": 1, "leaf_position": "middle-of-row"}


def cluster(gpus=128, node="dgx-h100", halls=(), fabric=None, **more):
    data = {"compute": {"node": node, "gpus": gpus}, "fabric": NARROW | (fabric or {}), **more}
    if halls:
        names = ["east", "west", *"abcdefgh"]
        rooms = [{"name": names[i], "position_m": [100 * i, 0], **h} for i, h in enumerate(halls)]
        data["site"] = {"halls": rooms}
    return data


def one_step_back(fix):
    """The fix's changes, each one step nearer to what the instance has."""
    return [
        one.model_copy(
            update={
                "needed": round(one.needed + fix.step * (1 if one.current > one.needed else -1), 9)
            }
        )
        for one in fix.changes
    ]


def status_with(instance, changes):
    changed = fabopt.with_changes(instance, changes)
    # Through the loader, as a user's edited file would go.
    changed = fabopt.parse_instance(changed.model_dump(mode="json"))
    return fabopt.solve(changed, explain="none").status


CASES = {
    "power": (
        cluster(halls=[{"power_kw": 80}, {"power_kw": 60}]),
        {"site.halls[0].power_kw", "site.halls[1].power_kw"},
        "Fix: hall west needs",
    ),
    "power for the network": (
        cluster(halls=[{"power_kw": 170, "reserved_kw": 6}]),
        {"site.halls[0].power_kw"},
        "Fix: drop 16 GPUs",
    ),
    "power of many halls": (
        cluster(halls=[{"power_kw": 25}] * 5, fabric={"rails": 1, "core_hall": "east"}),
        {"site.halls[*].power_kw"},
        "Fix: hall east needs",
    ),
    "rack power of many halls": (
        cluster(halls=[{"power_kw": 50, "rack_power_kw": 9}] * 5, fabric={"rails": 1}),
        {"site.halls[*].rack_power_kw"},
        "5 halls each need 2 kW more a rack",
    ),
    "racks": (
        cluster(halls=[{"rows": 1, "racks_per_row": 2}]),
        {"site.halls[0].rows"},
        "The racks hold 8 of the 16 dgx-h100 servers",
    ),
    "rack power": (
        cluster(halls=[{"rack_power_kw": 8}]),
        {"site.halls[0].rack_power_kw"},
        "hall east needs 3 kW more a rack",
    ),
    "rack height": (
        cluster(halls=[{"rack_units": 6}]),
        {"site.halls[0].rack_units"},
        "hall east needs 2 more rack units",
    ),
    "cooling": (
        cluster(node="hgx-h100", halls=[{"cooling": "air"}]),
        {"site.halls[0].cooling"},
        "hall east needs liquid cooling",
    ),
    "fibers": (
        cluster(halls=[{"power_kw": 120}, {"max_fibers": 4}], fabric={"core_hall": "east"}),
        {"site.halls[0].power_kw", "site.halls[1].max_fibers", "fabric.core_hall"},
        "more trunk fibers",
    ),
    "network budget": (
        cluster(budget={"network_usd": 200_000}),
        {"budget.network_usd"},
        "budget.network_usd must be at least $",
    ),
    "network budget, with free spares": (
        cluster(budget={"network_usd": 200_000}, jobs=[JOB], objective="cost_per_token"),
        {"budget.network_usd"},
        "budget.network_usd must be at least $",
    ),
    "total budget": (
        cluster(budget={"total_usd": 5e6}),
        {"budget.total_usd"},
        "16 dgx-h100 servers cost $6.000M before any network",
    ),
    "slowdown": (
        cluster(
            jobs=[JOB | {"layout": {"tp": 1, "pp": 1, "cp": 1, "zero_stage": 3}}],
            fabric={"rails": 1, "tiers": [{"down": 32, "up": 2}, {}]},
            objective="cost",
        ),
        None,
        "max_slowdown must be at least",
    ),
    "bisection": (
        cluster(fabric={"rails": 1, "tiers": [{"down": 32, "up": 8}, {}], "min_bisection": 0.9}),
        {"fabric.min_bisection", "fabric.rails", "fabric.tiers[0].up", "fabric.tiers[0].down"},
        "fabric.min_bisection must be at most",
    ),
    "hops": (cluster(512, fabric={"max_hops": 1}), None, "fabric.max_hops must be at least 3"),
    "memory": (cluster(16, jobs=[JOB | {"model": "llama3-405b"}]), set(), "GiB of memory a GPU"),
    "batch": (
        cluster(jobs=[JOB | {"layout": {"dp": [3, 5], "tp": 8}}]),
        {"jobs[0].layout.dp"},
        "dp must divide global_batch",
    ),
    "spares in islands": (
        cluster(
            compute={"node": "dgx-h100", "gpus": 64, "spare_nodes": 2},
            fabric={"islands": [{"nodes": 10, "spare_nodes": 1}]},
        ),
        {"fabric.islands"},
        "with 1 named as spare",
    ),
    "islands": (
        cluster(fabric={"islands": [{"nodes": 10}]}),
        {"fabric.islands"},
        "The nodes of fabric.islands add up to 10",
    ),
    "islands between two sizes": (
        cluster([64, 128], fabric={"islands": [{"nodes": 10}]}),
        {"fabric.islands"},
        "Fix: buy 80 GPUs",
    ),
    "too few tiers": (
        cluster(20_000, fabric={"rails": 8}),
        {"fabric.switch", "fabric.tier_count"},
        "2 tiers of switches with at most",
    ),
    "ports": (
        cluster(fabric={"tiers": [{"down": 48, "up": 48}, {}]}),
        {"fabric.switch", "fabric.tiers[0].down", "fabric.tiers[0].up"},
        "cages, and qm9700 has 32",
    ),
    "no shared mode": (
        cluster(fabric={"switch": "sn2201"}),
        {"fabric.switch"},
        "shares no such mode with sn2201",
    ),
    "full rack": (
        cluster(144, "gb200-nvl72", fabric={"leaf_position": "top-of-rack"}),
        {"fabric.leaf_position"},
        "for a leaf beside a gb200-nvl72",
    ),
    "rails": (cluster(fabric={"rails": 3}), {"fabric.rails"}, "must divide the 8 NICs"),
    "media": (
        cluster(halls=[{"power_kw": 100}] * 2, fabric={"media": ["dac"]}),
        None,
        "The permitted media reach 3 m at most",
    ),
    "three at once": (
        cluster(halls=[{"power_kw": 100}], budget={"network_usd": 90_000}, fabric={"rails": 3}),
        None,
        "Nor does any design meet",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_way_to_be_infeasible_is_named_and_fixed(name):
    data, conflict, words = CASES[name]
    instance = fabopt.parse_instance(data)
    solution = fabopt.solve(instance)
    why = solution.explanation
    assert solution.status == "infeasible"
    assert words in " ".join(why.summary)
    assert conflict in (None, set(why.conflict))
    assert why.fixes
    for fix in why.fixes:
        assert fix.text in why.summary
        assert status_with(instance, fix.changes) == "optimal"
        if fix.step:
            assert status_with(instance, one_step_back(fix)) == "infeasible"


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 6, 7])
def test_a_fix_is_enough_and_a_smaller_one_is_not_by_brute_force(seed):
    rng, data = random.Random(seed), plain_instance(seed, "step_time")
    if seed in (3, 4):
        data["objective"], data["compute"]["spare_nodes"] = "goodput", {"max": 2}
    halls = data["site"]["halls"]
    servers_kw = 1.5 * data["compute"]["gpus"]
    data["budget"] = {"network_usd": rng.randrange(2_000, 6_000)} if seed % 2 else {}
    for hall in halls:
        share = 3 if seed % 2 else rng.uniform(0.7, 1)
        hall["power_kw"] = round(share * servers_kw / len(halls), 1)
    instance = fabopt.parse_instance(data)

    def is_feasible(changes):
        changed = fabopt.with_changes(instance, changes).model_dump(mode="json")
        return best_by_brute_force(changed) is not None

    fixes = fabopt.solve(instance, gap=0, explain="full").explanation.fixes
    assert not is_feasible([])
    assert fixes[0].step
    for fix in fixes:
        assert is_feasible(fix.changes)
        assert not (fix.step and is_feasible(one_step_back(fix)))


def test_a_unit_slip_comes_first():
    instance = fabopt.parse_instance(cluster(2_000, halls=[{"power_kw": 4}]))
    summary = fabopt.solve(instance).explanation.summary
    assert "a likely unit slip" in summary[0]
    assert "write 4000" in summary[0]


def test_a_run_without_a_design_says_so():
    solution = fabopt.solve(fabopt.parse_instance(cluster()), time_limit_s=1e-9)
    assert solution.status == "unknown"
    assert "no design before the time limit" in solution.explanation.summary[0]


def test_a_diagnosis_that_is_cut_short_still_names_the_limit(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fabopt.explain.infeasible.Diagnosis.run", interrupt)
    solution = fabopt.solve(fabopt.parse_instance(cluster(halls=[{"power_kw": 150}])))
    assert solution.status == "infeasible"
    assert solution.explanation.summary == (
        "16 dgx-h100 servers draw 163 kW before any network, and the site has 150 kW to give.",
        "The search for conflicts and fixes was cut short by the interrupt.",
    )
