"""Hot spares that the solver picks."""

import pytest

import fabopt

JOB = {"model": "llama3-70b", "seq_len": 8192, "global_batch": 1024}
FABRIC = {"switch": "qm9700", "rails": 8, "planes": 1}


def solved(gpus=1024, *, spares=None, node="dgx-h100", explain="none", **more):
    compute = {"node": node, "gpus": gpus, "spare_nodes": spares}
    data = {"compute": compute, "jobs": [JOB], "fabric": FABRIC} | more
    return fabopt.solve(fabopt.parse_instance(data), explain=explain)


@pytest.mark.parametrize("objective", ["step_time", "cost"])
def test_no_other_number_of_spares_gives_a_notably_cheaper_token(objective):
    chosen = solved(objective=objective)
    count = chosen.compute.spare_nodes
    assert chosen.reliability.goodput > 0.97 * chosen.reliability.goodput_with_ample_spares
    for other in (0, count - 1, count + 1, 4 * count):
        rival = solved(spares=other, objective=objective)
        assert rival.economics.cost_per_token_usd > 0.995 * chosen.economics.cost_per_token_usd


def test_a_cluster_too_small_for_a_spare_to_pay_gets_none():
    assert solved(64).compute.spare_nodes == 0


def test_idle_racks_serve_in_place_of_bought_spares():
    solution = solved(4608, node="gb200-nvl72", fabric={})
    assert solution.reliability.idle_nodes or solution.reliability.spare_hosts
    assert solution.compute.spare_nodes == 0
    assert solution.reliability.goodput > 0.95


@pytest.mark.parametrize("room", [0, 1])
def test_a_budget_keeps_as_many_spares_as_it_has_room_for(room):
    loose = {"objective": "cost", "max_slowdown": 10}
    usd = solved(spares=room, **loose).cost.total_usd
    solution = solved(budget={"total_usd": usd + 1}, explain="quick")
    assert (solution.status, solution.compute.spare_nodes) == ("optimal", room)
    assert "would lower the cost of a useful token" in solution.explanation.summary[0]


def test_a_spare_gives_way_where_it_would_thin_the_whole_fabric():
    job = {"model": "qwen3-235b-a22b", "seq_len": 4096, "global_batch": 2048, "layout": {"ep": 128}}
    tight = {"jobs": [job], "fabric": {"switch": "qm9700"}, "budget": {"network_usd": 1_830_000}}
    chosen, spared = (
        solved(512, spares=spares, node="dgx-h200", explain="quick", **tight)
        for spares in (None, 1)
    )
    assert (chosen.status, chosen.compute.spare_nodes) == ("optimal", 0)
    assert chosen.economics.cost_per_token_usd < 0.8 * spared.economics.cost_per_token_usd
    assert "a design with none is faster" in chosen.explanation.summary[0]


def test_a_fabric_that_is_pinned_full_gets_no_spares():
    full = FABRIC | {"tier_count": 2, "leaf_oversubscription": 1, "uplink_gbps": 400}
    assert solved(2048, fabric=full).compute.spare_nodes == 0
    assert solved(2048, spares=1, fabric=full).status == "infeasible"


def test_a_range_limits_the_spares_and_pasted_islands_pin_them():
    assert solved(spares={"max": 1}).compute.spare_nodes == 1
    first = solved(spares=7)
    assert solved(fabric=first.fabric.model_dump()).compute.spare_nodes == 7


def test_every_point_of_a_frontier_has_the_same_spares():
    data = {"compute": {"node": "dgx-h100", "gpus": 1024}, "jobs": [JOB], "fabric": FABRIC}
    rows = fabopt.frontier(fabopt.parse_instance(data)).rows
    assert {row.spare_nodes for row in rows} == {solved().compute.spare_nodes}
