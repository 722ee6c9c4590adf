"""`verify` passes what `solve` returns, and catches each kind of tampering."""

import json
import subprocess
import sys
from functools import reduce

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

import fabopt
from fabopt.cli.main import main
from fabopt.search import results
from varied_instances import varied_instance
from verify_cases import INSTANCES, solved


def tampered(path, change):
    data = json.loads(solved().model_dump_json())
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    holder = reduce(lambda inner, step: inner[step], steps, data)
    holder[last] = change(holder[last]) if callable(change) else change
    return fabopt.Solution.model_validate(data)


def plus(amount):
    return lambda value: value + amount


def times(factor):
    return lambda value: value * factor


@pytest.mark.parametrize("seed", [*range(12), 113, 117, 207, 370])
def test_varied_designs_verify_after_saving(seed, tmp_path):
    solution = fabopt.solve(
        fabopt.parse_instance(varied_instance(seed, jobs=False)), explain="none"
    )
    solution.save(tmp_path / "solution.json")
    assert fabopt.verify(fabopt.load_solution(tmp_path / "solution.json")).problems == ()


TAMPERINGS = [
    ("cost.network_usd", plus(-1), "cost.network_usd"),
    ("cost.total_usd", plus(0.01), "cost.total_usd"),
    ("cost.by_network.frontend", plus(1), "cost.by_network.frontend"),
    ("catalog.nodes.dgx-h100.price_usd", plus(1), "cost.servers_usd"),
    ("catalog.switches.tomahawk5.price_usd", plus(1), "the instance asks for 30,000"),
    ("catalog.switches.tomahawk5.cages", 4, "no such cage"),
    ("catalog.switches", {}, "cannot be rebuilt"),
    ("catalog.media", {}, "cannot be rebuilt: no medium"),
    ("catalog.nodes", {}, "lacks dgx-h100"),
    ("halls.0.power_kw", plus(-0.001), "halls[0].power_kw"),
    ("halls.1.racks", plus(-1), "halls[1].racks"),
    ("halls.1.gpus", plus(8), "halls[1].gpus"),
    ("halls", lambda halls: halls[:1], "halls: has 1 entries"),
    ("compute.gpus", plus(8), "compute.gpus"),
    ("compute.spare_nodes", 0, "compute.spare_nodes"),
    ("fabric.tiers.0.count", plus(-1), "fabric.tiers[0].count"),
    ("fabric.tiers.1.count", plus(1), "tiers[1].count"),
    ("fabric.tiers.2.count", 10**9, "over the limit"),
    ("fabric.tiers.1.down", plus(2), "fabric.tiers[1].down"),
    ("fabric.tiers.0.up", times(2), "fabric."),
    ("fabric.tiers.1.switch", "sn4600c", "share no port mode"),
    ("fabric.tiers", [], "fabric.tier_count"),
    ("fabric.leaf_oversubscription", 1, "fabric.leaf_oversubscription"),
    ("fabric.island_oversubscription", 1, "fabric.island_oversubscription"),
    ("fabric.rails", 3, "rails: do not fit"),
    ("fabric.core_hall", "nowhere", "cannot be rebuilt"),
    ("fabric.islands.0.nodes", plus(1), "do not add up"),
    ("fabric.branded_optics", True, "fabric.branded_optics"),
    ("figures.bisection_share", 1, "figures.bisection_share"),
    ("figures.gpus_cut_off", 0, "figures.gpus_cut_off"),
    ("jobs.0.step_time_s", times(0.999999), "jobs[0].step_time_s"),
    ("jobs.0.ideal_step_time_s", times(1.001), "jobs[0].ideal_step_time_s"),
    ("jobs.1.memory_gib", plus(-1), "jobs[1].memory_gib"),
    ("jobs.0.breakdown.compute", times(0.9), "jobs[0].breakdown.compute"),
    ("jobs.0.layout.micro_batch", 5, "must divide global_batch"),
    ("jobs.0.layout.dp", times(1000), "and the job has 192"),
    ("jobs.0.placement.nodes", [[0, 10**12]], "lacks"),
    ("jobs.0.placement.nodes", [[0, 3]], "its layout needs"),
    ("jobs.1.placement.idle_nodes", [[0, 40]], "lacks"),
    ("jobs.1.placement.nodes", [[0, 40]], "hot spare"),
    ("jobs.1.placement.nodes", lambda _: solved().jobs[0].placement.nodes, "another job has"),
    ("jobs.0.placement.island_nodes.0", plus(1), "island_nodes[0]"),
    ("jobs.0.placement.pattern.stages", 7, "stages must divide"),
    ("jobs", lambda jobs: jobs[:1], "jobs: has 1 entries"),
    ("catalog.gpus.h100-sxm.memory_gb", 1, "GiB"),
    ("time_model.matmul_efficiency", times(0.9), "step_time_s"),
    ("time_model", lambda old: old | {"version": 0, "jitter": 0.5}, "other equations"),
    ("reliability.goodput", 1, "reliability.goodput"),
    ("objective", plus(-1), "objective: is"),
    ("objective_name", "goodput", "objective_name"),
    ("bound", plus(-50_000), "gap: is"),
    ("bound", plus(1), "bound: is"),
    ("gap", 0.3, "status: is optimal"),
    ("status", "feasible", "status: is feasible"),
    ("status", "infeasible", "holds a design"),
    ("fabric", None, "holds no design"),
    ("search.cost_bound_usd", plus(10**6), "cost_bound_usd"),
    # The design stays as it is, and no longer answers its instance.
    ("instance.budget.network_usd", 1e5, "budget.network_usd"),
    ("instance.budget.total_usd", 1e6, "budget.total_usd"),
    ("instance.max_slowdown", 1, "max_slowdown"),
    ("instance.site.halls.0.power_kw", 100, "hall A: takes"),
    ("instance.site.halls.0.reserved_racks", 46, "racks, over its limit of 2"),
    ("instance.site.halls", lambda halls: [h | {"max_fibers": 1} for h in halls], "trunk fibers"),
    ("instance.site.halls.0.rack_power_kw", 41, "kW, over its limit of 41"),
    ("instance.site.halls.0.rack_units", 33, "rack units, over its limit of 33"),
    ("instance.compute.node", "dgx-a100", "compute.node"),
    ("instance.fabric.topology", "rail-only", "fabric.topology"),
    ("instance.fabric.switch", ["sn5600", "qm9700"], "fabric.tiers[0].switch"),
    ("instance.fabric.rails", {"min": 4}, "fabric.rails"),
    ("instance.fabric.island_gpus", 128, "fabric.island_gpus"),
    ("instance.fabric.leaf_oversubscription", 4, "fabric.leaf_oversubscription"),
    ("instance.fabric.island_oversubscription", {"max": 1.5}, "fabric.island_oversubscription"),
    ("instance.fabric.tiers.2.count", 999, "fabric.tiers[2].count"),
    ("instance.fabric.tiers.2.down", 2, "fabric.tiers[2].down"),
    ("instance.fabric.islands", [{"hall": "A", "nodes": 41, "spare_nodes": 1}], "fabric.islands"),
    ("instance.fabric.min_bisection", 0.9, "fabric.min_bisection"),
    ("instance.fabric.max_hops", 3, "fabric.max_hops"),
    ("instance.jobs.0.layout.pp", 31, "jobs[0].layout.pp"),
]


@pytest.mark.parametrize(("path", "change", "expected"), TAMPERINGS)
def test_tampering_is_caught(path, change, expected):
    result = fabopt.verify(tampered(path, change))
    assert not result.ok
    assert any(expected in problem for problem in result.problems), result.problems


@pytest.mark.filterwarnings("error")
def test_a_hall_whose_racks_hold_no_node_is_named():
    found = fabopt.verify(tampered("instance.site.halls.0.rack_power_kw", 5)).problems
    assert any("its racks hold no node" in problem for problem in found)


def test_no_number_of_the_design_can_change_unnoticed_or_raise():
    def numbers(value, path):
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from numbers(inner, f"{path}.{key}")
        elif type(value) is int:
            yield path, value

    data = json.loads(solved().model_dump_json())
    for block in ("compute", "fabric"):
        for path, value in numbers(data[block], block):
            for other in {-1, 0, value + 1, 10**7, 10**30} - {value}:
                try:
                    solution = tampered(path, other)
                except ValidationError:
                    continue
                assert not fabopt.verify(solution).ok, (path, other)


def test_solve_does_not_return_a_design_that_fails(monkeypatch):
    describe = results.describe
    monkeypatch.setattr(results, "describe", lambda d: describe(d).model_copy(update={"rails": 8}))
    with pytest.raises(RuntimeError, match="failed verification"):
        fabopt.solve(fabopt.parse_instance(INSTANCES["planes"]), explain="none")


def test_the_command_exits_with_0_1_or_2(tmp_path):
    solved().save(tmp_path / "right.json")
    tampered("fabric.rails", 3).save(tmp_path / "wrong.json")
    for name, code, text in (("right", 0, "verified"), ("wrong", 1, "rails"), ("none", 2, "read")):
        result = CliRunner().invoke(main, ["verify", str(tmp_path / f"{name}.json")])
        assert (result.exit_code, text in result.output) == (code, True)


def test_the_command_imports_no_solver():
    solvers = {"pulp", "highspy", "ortools", "fabopt.search", "fabopt_formulations"}
    module = "fabopt.cli.commands.verify_command"
    code = f"import sys, {module}; sys.exit(len({solvers} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
