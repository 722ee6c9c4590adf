"""The links of a plan's fabric managers, and the plan's switch model."""

from functools import cache

import pytest

import damage_cases
import fabopt
from damage_cases import exported, write_ptm, write_rows

FABRIC = {"switch": "qm9700", "manager_ports": 4, "rails": 8, "planes": 1}
DATA = {"compute": {"node": "dgx-h100", "gpus": 248}, "fabric": FABRIC}


@cache
def plan():
    return fabopt.solve(fabopt.parse_instance(DATA), explain="none")


@pytest.fixture
def links(tmp_path):
    """Those of the compute hosts and the switches, and those of the managers."""
    rows = exported(plan(), tmp_path)
    managers = [row for row in rows if row["a_device"].startswith("manager")]
    return [row for row in rows if row not in managers], managers


def differences(folder, rows):
    audit = fabopt.audit_fabric(write_rows(folder / "built.csv", rows), plan=plan())
    return [(fault.difference, fault.device) for fault in audit.faults]


def test_managers_under_other_names_are_no_fault(links, tmp_path):
    rest, managers = links
    renamed = [row | {"a_device": row["a_device"].replace("manager", "ufm")} for row in managers]
    assert len(managers) == 4
    assert differences(tmp_path, rest + managers) == differences(tmp_path, rest + renamed) == []


def test_a_missing_link_a_slow_one_and_an_absent_manager_are_listed(links, tmp_path):
    rest, managers = links
    first, *others = managers
    name = first["a_device"]
    assert differences(tmp_path, rest + others) == [("missing-link", name)]
    assert differences(tmp_path, [*rest, *others, first | {"gbps": "100"}]) == [("speed", name)]
    kept = [row for row in managers if row["a_device"] != name]
    assert differences(tmp_path, rest + kept) == [("missing-device", name)]


def test_the_plan_says_which_of_the_instances_switches_was_bought(links, tmp_path):
    job = {"model": "llama3-8b", "seq_len": 4096, "global_batch": 248, "gpus": 64}
    data = DATA | {"fabric": {"switch": ["sn5600", "qm9700"]}, "jobs": [job]}
    path = write_rows(tmp_path / "built.csv", links[0])
    audit = fabopt.audit_fabric(path, instance=fabopt.parse_instance(data), plan=plan())
    assert audit.routing == "adaptive"


def test_a_manager_with_as_many_links_as_a_damaged_host_is_still_a_manager(tmp_path):
    fabric = {"switch": "qm9700", "manager_ports": 8, "planes": 1}
    data = {"compute": {"node": "hgx-h100", "gpus": 8}, "fabric": fabric | {"tier_count": 1}}
    solution = fabopt.solve(fabopt.parse_instance(data), explain="none")
    lost, *kept = sorted(exported(solution, tmp_path), key=lambda row: row["a_device"])[::-1]
    audit = fabopt.audit_fabric(write_ptm(tmp_path / "fabric.dot", kept), plan=solution)
    pair = frozenset([lost["a_device"], lost["b_device"]])
    assert damage_cases.differences(audit) == {("missing-link", pair): 1}


def test_a_manager_in_the_port_of_an_absent_link_does_not_hide_it(links, tmp_path):
    (lost, *rest), (manager, *others) = links
    moved = manager | {"b_port": lost["b_port"]}
    assert manager["b_device"] == lost["b_device"]
    assert ("missing-link", lost["a_device"]) in differences(tmp_path, [*rest, moved, *others])
