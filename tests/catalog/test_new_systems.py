import pytest

import fabopt

JOB = {"model": "llama3-8b", "seq_len": 4096, "global_batch": 288}


@pytest.mark.parametrize(
    ("node", "switch"),
    [
        ("gb300-nvl72", "q3400"),
        ("hgx-b200", "qm9700"),
        ("hgx-b300", "sn5640"),
        ("hgx-h800", "qm9700"),
        ("vera-rubin-nvl72", "sn6600-ld"),
        ("mi325x", "tomahawk5"),
        ("mi355x", "tomahawk5"),
        ("helios", "tomahawk6"),
        ("gb300-nvl72", "q3450-ld"),
        ("vera-rubin-nvl72", "sn6810-ld"),
        ("helios", "tomahawk6-cpo"),
        ("rtx-pro-pcie", "sn5600"),
    ],
)
def test_each_system_gets_a_fabric_and_runs_a_job(node, switch):
    compute = {"node": node, "gpus": 144, "spare_nodes": 0}
    data = {"compute": compute, "fabric": {"switch": switch}, "jobs": [JOB]}
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    assert {tier.switch for tier in solution.fabric.tiers} == {switch}
    assert 0.05 < solution.jobs[0].mfu < 0.8
