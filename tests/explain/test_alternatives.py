"""Binding limits and runners-up, checked by solving the instances that they describe."""

import pytest

import fabopt
from brute_force import best_by_brute_force
from small_instances import plain_instance

JOB = {"model": "llama3-8b", "seq_len": 8192, "global_batch": 256}
JOB["layout"] = {"tp": 1, "pp": 1, "cp": 1, "zero_stage": 3}
BASE = {
    "compute": {"node": "dgx-h100", "gpus": 256},
    "fabric": {"switch": "qm9700", "tier_count": 2, "planes": 1, "rails": 1},
}


def solved(data, **settings):
    return fabopt.solve(fabopt.parse_instance(data), **settings)


def with_fabric(**fields):
    return BASE | {"fabric": BASE["fabric"] | fields}


def with_halls(east, west):
    halls = [{"name": "east", **east}, {"name": "west", "position_m": [400, 0], **west}]
    return BASE | {"site": {"halls": halls}}


EXPERTS = JOB | {"model": "mixtral-8x7b", "seq_len": 4096}
EXPERTS["layout"] = {"tp": 1, "pp": 4, "cp": 1, "ep": 8}
BINDING = {
    "budget.network_usd": with_fabric(leaf_oversubscription={"max": 16})
    | {"jobs": [EXPERTS], "budget": {"network_usd": 725_000}}
    | {"compute": BASE["compute"] | {"spare_nodes": 0}},
    "max_slowdown": with_fabric(leaf_oversubscription={"max": 16})
    | {"jobs": [JOB], "objective": "cost", "max_slowdown": 1.02},
    "fabric.leaf_oversubscription": BASE,
    "fabric.min_bisection": with_fabric(leaf_oversubscription={"max": 4}, min_bisection=0.9),
    "site.halls[0].power_kw": with_halls({"power_kw": 300}, {"power_kw": 100}),
    "site.halls[0].rows": with_halls(
        {"rows": 3, "racks_per_row": 3}, {"rows": 2, "racks_per_row": 3}
    ),
    "site.halls[0].rack_power_kw": with_halls({"rack_power_kw": 12}, {"rack_power_kw": 12}),
}


@pytest.mark.parametrize("depth", ["quick", "full"])
@pytest.mark.parametrize("path", BINDING)
def test_relaxing_a_binding_limit_buys_at_least_what_is_said(path, depth):
    solution = solved(BINDING[path], gap=0, explain=depth)
    limit = next(one for one in solution.explanation.limits if one.path == path)
    assert "at least" in limit.text
    assert limit.text in solution.explanation.summary
    relaxed = fabopt.with_changes(solution.instance, limit.changes)
    best = fabopt.solve(relaxed, gap=0, explain="none")
    assert best.objective <= limit.outcome.objective * (1 + 1e-9) < solution.objective


def test_a_promise_holds_where_more_money_would_first_buy_a_spare():
    job = EXPERTS | {"global_batch": 384, "layout": JOB["layout"]}
    fabric = {"switch": "qm9700", "planes": 1, "tier_count": 2}
    data = {"compute": {"node": "dgx-h100", "gpus": 384}, "jobs": [job]}
    data["fabric"] = fabric | {"leaf_oversubscription": {"max": 8}}
    no_spares = {"compute": data["compute"] | {"spare_nodes": 0}, "max_slowdown": 100}
    cheapest = solved(data | no_spares | {"objective": "cost"}, explain="none")
    solution = solved(data | {"budget": {"network_usd": cheapest.cost.network_usd + 1}})
    (limit,) = (one for one in solution.explanation.limits if one.path == "budget.network_usd")
    assert "Set compute.spare_nodes to 0 too" in limit.text

    def with_changes(changes):
        return fabopt.solve(fabopt.with_changes(solution.instance, changes), gap=0, explain="none")

    assert with_changes(limit.changes).objective <= limit.outcome.objective * (1 + 1e-9)
    assert with_changes(limit.changes[:1]).compute.spare_nodes > 0


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_no_outcome_beats_brute_force_on_the_relaxed_instance(seed):
    data = plain_instance(seed, ["cost", "step_time"][seed % 2])
    solution = solved(data, gap=0, explain="full")
    assert solution.explanation.runners_up
    for rival in solution.explanation.runners_up:
        pins = {"rails": 3 - solution.fabric.rails} if rival.differs_in == "rails" else {}
        pinned = solved(data | {"fabric": data["fabric"] | pins}, gap=0, explain="none")
        assert pinned.objective <= rival.outcome.objective * (1 + 1e-9)
        if rival.differs_in == "rails" and rival.lost_on == "cost":
            assert rival.outcome.total_usd == pytest.approx(pinned.cost.total_usd)
    for limit in solution.explanation.limits:
        if limit.outcome and limit.path.startswith("site"):
            relaxed = fabopt.with_changes(solution.instance, limit.changes)
            objective, _ = best_by_brute_force(relaxed.model_dump(mode="json"))
            assert objective <= limit.outcome.objective * (1 + 1e-9)


def test_a_runner_up_wins_at_its_stated_price_and_not_a_little_above():
    data = with_fabric(switch=["qm9700", "rival"])
    rival_switch = {"based_on": "qm9700", "vendor": "other", "price_usd": 40_000}
    data["procurement"] = {"discounts": {"switches": 0.3}, "cold_spare_share": 0.05}

    def winner_at(usd):
        catalog = {"switches": {"rival": rival_switch | {"price_usd": usd}}}
        return solved(data | {"catalog": catalog}, gap=0, explain="full")

    (rival,) = winner_at(40_000).explanation.runners_up
    usd = rival.switch_prices_usd["rival"]
    assert (rival.differs_in, rival.lost_on) == ("vendor", "cost")
    # The two switches are alike but for their price.
    assert usd == pytest.approx(fabopt.builtin_catalog().switches["qm9700"].price_usd, abs=1.5)
    assert winner_at(usd).fabric.switch == "rival"
    assert winner_at(usd + 3).fabric.switch == "qm9700"


def test_a_quick_explanation_has_a_runner_up_of_each_kind_and_is_the_same_every_time():
    data = {"compute": {"node": "dgx-h100", "gpus": 512}}
    data["fabric"] = {"switch": ["qm9700", "tomahawk4"]}
    first, second = solved(data), solved(data)
    assert first.explanation == second.explanation
    rivals = first.explanation.runners_up
    assert {one.differs_in for one in rivals} == {"vendor", "tier_count", "rails"}
    assert all(one.outcome.total_usd >= first.cost.total_usd for one in rivals)
    assert all(one.wins_below_usd == pytest.approx(first.cost.network_usd) for one in rivals)


def test_ctrl_c_while_explaining_keeps_the_proven_design():
    def interrupt(progress):
        if progress.activity == "explaining the result":
            raise KeyboardInterrupt

    solution = solved(BASE, on_progress=interrupt)
    assert (solution.status, solution.search.stopped_by) == ("optimal", "interrupt")
    assert solution.explanation.summary == (
        "The search for alternatives was cut short by the interrupt.",
    )


def test_the_explanation_can_be_skipped():
    assert solved(BASE, explain="none").explanation.summary == ()
    with pytest.raises(fabopt.InputError, match="explain: must be one of none, quick, full"):
        solved(BASE, explain="all")
