"""NetBox's tables and the PTM graph."""

import csv
import io
import re
import zipfile
from collections import Counter
from functools import cache

import pytest
from click.testing import CliRunner

import fabopt
from fabopt.cli.main import main
from fabopt.fabric.port_names import switch_port_name

# From NetBox's dcim/forms/bulk_import.py: what each form requires, and what else we may give it.
FORMS = {
    "sites": ("name slug status", ""),
    "locations": ("site name slug status", ""),
    "racks": ("site name status width u_height", "location"),
    "manufacturers": ("name slug", ""),
    "device-types": ("manufacturer model slug u_height", "is_full_depth"),
    "device-roles": ("name slug color", ""),
    "devices": ("role manufacturer device_type status site", "name location rack position face"),
    "interfaces": ("device name type", "speed enabled mgmt_only"),
    "cables": (
        "side_a_device side_a_type side_a_name side_b_device side_b_type side_b_name",
        "type status length length_unit",
    ),
}
CASES = {
    "infiniband": ("dgx-h100", 512, {"switch": "qm9700"}),
    "racks": ("gb200-nvl72", 288, {"switch": "sn5600"}),
    "white-box": ("hgx-h100", 256, {"switch": "tomahawk5"}),
}


@cache
def solved(name):
    node, gpus, fabric = CASES[name]
    halls = [{"name": "Hall é 1"}]
    data = {"compute": {"node": node, "gpus": gpus}, "fabric": fabric, "site": {"halls": halls}}
    return fabopt.solve(fabopt.parse_instance(data), explain="none")


def netbox_tables(solution, folder):
    fabopt.export_solution(solution, "netbox", folder / "netbox.zip")
    with zipfile.ZipFile(folder / "netbox.zip") as archive:
        texts = {name[2:-4]: archive.read(name).decode("utf-8-sig") for name in archive.namelist()}
    return {name: list(csv.DictReader(io.StringIO(text))) for name, text in texts.items()}


@pytest.mark.parametrize("name", CASES)
def test_netbox_finds_all_that_a_row_refers_to(name, tmp_path):
    tables = netbox_tables(solved(name), tmp_path)
    assert list(tables) == list(FORMS)
    for table, (required, optional) in FORMS.items():
        assert set(tables[table][0]) <= {*required.split(), *optional.split()}
        assert all(row[column] for row in tables[table] for column in required.split())
        slugs = [row["slug"] for row in tables[table] if "slug" in row]
        assert len(set(slugs)) == len(slugs) and all(re.fullmatch("[-a-z0-9]+", s) for s in slugs)
    heights = {(r["manufacturer"], r["model"]): int(r["u_height"]) for r in tables["device-types"]}
    racks = {(r["location"], r["name"]): int(r["u_height"]) for r in tables["racks"]}
    units = Counter()
    for row in tables["devices"]:
        assert row["role"] in {role["name"] for role in tables["device-roles"]}
        low, height = int(row["position"]), heights[row["manufacturer"], row["device_type"]]
        assert 1 <= low <= racks[row["location"], row["rack"]] - height + 1
        units.update((row["rack"], u) for u in range(low, low + height))
    assert max(units.values()) == 1
    interfaces = Counter((row["device"], row["name"]) for row in tables["interfaces"])
    ends = Counter(
        (row[f"side_{x}_device"], row[f"side_{x}_name"]) for row in tables["cables"] for x in "ab"
    )
    assert ends == interfaces and max(ends.values()) == 1


@pytest.mark.parametrize("name", CASES)
def test_the_graph_holds_the_links(name, tmp_path):
    fabopt.export_solution(solved(name), "ptm", tmp_path / "topology.dot")
    fabopt.export_solution(solved(name), "links", tmp_path / "links.csv")
    edges = re.findall(r'"(\S+)":"\S+" -- "(\S+)":"\S+"', (tmp_path / "topology.dot").read_text())
    rows = csv.DictReader((tmp_path / "links.csv").read_text().splitlines())
    assert edges == [(row["a_device"], row["b_device"]) for row in rows]


@pytest.mark.parametrize(
    ("switch", "cage", "leg", "legs", "expected"),
    [
        ("sn4600c", 0, 0, 1, "swp1"),
        ("sn5600", 2, 1, 2, "swp3s1"),
        ("sn2201", 48, 0, 1, "swp49"),
        ("sn2201", 52, 0, 1, "eth0"),
        ("tomahawk5", 1, 1, 2, "Ethernet12"),
        ("arista-7800r4", 36, 1, 2, "Ethernet4/1/5"),
        ("arista-7800r4", 576, 0, 1, "Management1/1"),
        ("qm8790", 4, 0, 1, "IB1/5"),
        ("qm9700", 4, 1, 2, "IB1/5/2"),
        ("qm9700", 4, 2, 4, "IB1/5/2/1"),
        ("q3400", 71, 1, 2, "sw72p2"),
        ("ce16808", 37, 0, 2, "400GE2/0/2:1"),
    ],
)
def test_ports_are_named_as_the_switch_names_them(switch, cage, leg, legs, expected):
    assert switch_port_name(fabopt.builtin_catalog().switches[switch], cage, leg, legs) == expected


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("format", "file"), [("ptm", "topology.dot"), ("netbox", "cables.csv")])
def test_an_audit_of_the_export_finds_the_plan(name, format, file, tmp_path):
    solution = solved(name)
    fabopt.export_solution(solution, format, tmp_path / file)
    audit = fabopt.audit_fabric(tmp_path / file, plan=solution)
    assert audit.faults == ()
    assert audit.switches == sum(tier.count for tier in solution.fabric.tiers)


def test_a_users_own_archive_and_graph_are_not_replaced(tmp_path):
    with zipfile.ZipFile(tmp_path / "netbox", "w") as archive:
        archive.writestr("notes.txt", "mine")
    (tmp_path / "ptm").write_text('graph G {\n  "a":"swp1" -- "b":"swp1"\n}\n')
    solved("infiniband").save(tmp_path / "solution.json")
    for format in ("netbox", "ptm"):
        mine = (tmp_path / format).read_bytes()
        export = ["export", tmp_path / "solution.json", "-f", format, "-o", tmp_path / format]
        assert CliRunner().invoke(main, list(map(str, export))).exit_code == 2
        assert (tmp_path / format).read_bytes() == mine
