"""Solutions that version 0.1.0 saved, before media had plugs, lanes and sockets."""

import hashlib
import json
from pathlib import Path

import pytest

import fabopt
from cabling_cases import exported

SAVED = Path(__file__).with_name("saved")
# Of the compute network in the `devices` and `links` that 0.1.0 itself exports.
DIGESTS = {
    "xdr": "c0b171b90cebdc25",
    "split-ports": "56a331df4cdc1d92",
    "infiniband-40km": "5fd2d77a5706518f",
    "expanded": "7cb31049ab4c4b6b",
    "growth": "142b35efd7adb273",
    "gpt3-4k": "2aff57d7fe798272",
    "dragonfly": "b8f4414e323cb605",
}
COLUMNS = {
    "devices": ("device", "tier", "model", "hall", "rack"),
    "links": ("a_device", "a_port", "b_device", "b_port", "gbps"),
}


def opened(name):
    return fabopt.load_solution(SAVED / f"{name}.json")


@pytest.mark.parametrize("name", DIGESTS)
def test_it_keeps_its_figures_devices_ports_and_links(name, tmp_path):
    solution, saved = opened(name), json.loads((SAVED / f"{name}.json").read_text())
    assert solution.model_dump(mode="json")["cost"] == saved["cost"]
    digest = hashlib.sha256()
    for kind, columns in COLUMNS.items():
        for row in exported(solution, kind, tmp_path):
            if row["network"] == "compute":
                digest.update((",".join(row[column] for column in columns) + "\n").encode())
    assert digest.hexdigest()[:16] == DIGESTS[name]
    solution.save(tmp_path / "again.json")
    assert fabopt.verify(fabopt.load_solution(tmp_path / "again.json")).problems == ()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xdr", "800g-2xdr4 to 1600g-2xdr4 as saved, and 800g-dr4 to 1600g-2xdr4"),
        ("split-ports", "through a shuffle"),
        ("infiniband-40km", "nothing can cable them, so the bill keeps 800g-zr"),
    ],
)
def test_verify_report_and_export_give_both_figures(name, expected, tmp_path):
    solution = opened(name)
    today_usd = sum(
        float(line["total_usd"])
        for line in exported(solution, "bom", tmp_path)
        if line["network"] != "none"
    )
    both = f"is {solution.cost.network_usd:,.13g} as saved, and {today_usd:,.13g} by"
    fabopt.write_report(solution, tmp_path / "report.html")
    for text in (
        "\n".join(fabopt.verify(solution).notes),
        "\n".join(fabopt.export_solution(solution, "xlsx", tmp_path / "book.xlsx")),
        (tmp_path / "report.html").read_text(encoding="utf-8"),
    ):
        assert both in text
        assert expected in text


def cheaper(data):
    for field in ("network_usd", "total_usd"):
        data["cost"][field] -= 1000
    data["cost"]["by_network"]["compute"] -= 1000


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data["cost"].update(network_usd=data["cost"]["network_usd"] - 1),
        lambda data: data["cost"].update(servers_usd=1.0),
        cheaper,
        lambda data: data["halls"][0].update(power_kw=data["halls"][0]["power_kw"] - 1),
        lambda data: data["halls"][0].update(racks=3),
        lambda data: data["fabric"]["tiers"][0].update(up=200),
        lambda data: data["instance"]["site"]["halls"][0].update(power_kw=470.0),
        lambda data: data.update(format_version=2),
    ],
)
def test_tampering_ports_racks_and_power_still_fail(edit):
    data = json.loads((SAVED / "xdr.json").read_text())
    edit(data)
    assert not fabopt.verify(fabopt.Solution.model_validate(data)).ok


@pytest.mark.parametrize(("name", "gpus"), [("split-ports", 512), ("growth", None)])
def test_it_can_still_grow(name, gpus):
    assert fabopt.verify(fabopt.expand(opened(name), gpus)).problems == ()
