"""Upgrades at the installed size, against fresh solves and the exported bills."""

import csv
from collections import Counter
from functools import cache

import openpyxl
import pytest
from click.testing import CliRunner

import fabopt
from fabopt.cli.main import main
from fabopt.wording import money
from upgrade_cases import beside_every_upgrade, unmatched

# Every expert group spans the cluster, so the uplinks set the pace.
JOB = {
    "model": "qwen3-235b-a22b",
    "seq_len": 4096,
    "global_batch": 1024,
    "layout": {"tp": 1, "cp": 1, "pp": 2, "ep": 128, "micro_batch": 1},
}
FABRIC = {"switch": "qm9700", "rails": 8, "planes": 1, "uplink_gbps": 400}
THIN = FABRIC | {"tiers": [{"down": 8}, {}], "leaf_oversubscription": 4}


def instance(fabric, jobs=(), node="dgx-h200", gpus=256, **blocks):
    compute = {"node": node, "gpus": gpus, "spare_nodes": 0}
    data = {"compute": compute, "jobs": list(jobs), "fabric": fabric, "networks": "none"}
    return fabopt.parse_instance(data | blocks)


@cache
def installed(has_job=True):
    return fabopt.solve(instance(THIN, [JOB] * has_job), explain="none")


@cache
def upgraded(option=1):
    return fabopt.expand(installed(), 256, option=option)


def rows(solution, form, folder):
    fabopt.export_solution(solution, form, folder / f"{form}.csv")
    with (folder / f"{form}.csv").open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def test_the_summary_tells_where_new_leaves_stand_if_the_installed_ones_differ():
    racked = fabopt.solve(instance(FABRIC | {"leaf_position": "network-racks"}), explain="none")
    larger = instance(FABRIC | {"leaf_position": "middle-of-row"}, gpus=512)
    grown = fabopt.expand(racked, instance=larger)
    position = "new leaves in the middle" if grown.fabric.leaf_position != "network-racks" else ""
    assert position and position in repr(grown) and "new leaves" not in repr(racked)


def test_options_are_ranked_by_gain_per_dollar_and_each_is_a_solution():
    options = upgraded().upgrades.options
    assert {one.leaf_oversubscription for one in options} >= {1, 2}
    worth = [one.gain / one.buy_usd for one in options]
    assert worth == sorted(worth, reverse=True) and min(one.gain for one in options) > 0.05
    for number, one in enumerate(options, 1):
        solution = upgraded(number)
        assert fabopt.verify(solution).problems == ()
        assert solution.compute == installed().compute
        assert solution.expansion.buy.servers_usd == 0
        afresh = fabopt.solve(instance(solution.fabric.model_dump(), [JOB]), explain="none")
        speedup = installed().jobs[0].step_time_s / afresh.jobs[0].step_time_s
        assert one.gain == pytest.approx(speedup - 1, abs=1e-6)


# Seeds that are odd start from the exported links.
@pytest.mark.parametrize("seed", [10, 15])
def test_no_design_gains_more_for_its_price_than_the_options(seed, tmp_path):
    options, steps = beside_every_upgrade(seed, tmp_path)
    assert len(steps) > 30 and unmatched(options, steps) == []
    best = max(step.gain_per_million_usd for step in steps if step.gain > 0.005)
    assert options[0].gain_per_million_usd >= best * (1 - 1e-9)


def test_a_ratio_that_whole_ports_could_not_reach_asks_for_nothing():
    thin = instance(THIN | {"tiers": [{"down": 4}, {}]}, gpus=128)
    before = fabopt.solve(thin, explain="none")
    assert before.fabric.leaf_oversubscription == 2
    assert 1 in {one.leaf_oversubscription for one in fabopt.expand(before, 128).upgrades.options}


def test_islands_that_are_apart_gain_no_bandwidth_between_them():
    apart = THIN | {"topology": "frontend-joined", "island_gpus": 128}
    before = fabopt.solve(instance(apart, networks="lean"), explain="none")
    assert {one.gain for one in fabopt.expand(before, 256).upgrades.options} == {0}


def test_the_bill_is_what_the_installed_parts_lack(tmp_path):
    listed = [(one.leaf_oversubscription, one.text) for one in upgraded().upgrades.options]
    full = upgraded(listed.index((1, "keeps the leaves")) + 1)
    before, after = (
        Counter({row["item"]: int(row["quantity"]) for row in rows(each, "bom", tmp_path)})
        for each in (installed(), full)
    )
    bought = [row for row in rows(full, "purchases", tmp_path) if row["action"] == "buy"]
    assert {row["item"]: int(row["quantity"]) for row in bought} == after - before
    # The leaves have free ports, so no server is unplugged.
    assert not [row for row in rows(full, "moves", tmp_path) if row["a_device"][:4] == "node"]


def test_an_instance_may_ask_for_one_ratio_or_limit_the_bill():
    asked = instance(FABRIC | {"leaf_oversubscription": 1}, [JOB])
    options = fabopt.expand(installed(), instance=asked).upgrades.options
    assert {one.leaf_oversubscription for one in options} == {1}
    limited = instance(THIN, [JOB], budget={"total_usd": 0.9 * min(o.buy_usd for o in options)})
    solution = fabopt.expand(installed(), instance=limited)
    assert min(one.leaf_oversubscription for one in solution.upgrades.options) == 2
    assert "No way was found to 1:1 at the leaves." in solution.explanation.summary


def test_with_no_job_the_gain_is_in_bandwidth_until_nothing_blocks():
    full = fabopt.expand(installed(False), instance=instance(FABRIC | {"leaf_oversubscription": 1}))
    gain = full.figures.all_to_all_gbps / installed(False).figures.all_to_all_gbps - 1
    assert full.upgrades.options[0].gain == pytest.approx(gain) and gain > 1
    again = fabopt.expand(full, 256)
    assert again.fabric is None and "non-blocking already" in again.explanation.summary[0]


def test_an_edited_option_fails_verification():
    upgrades = upgraded().upgrades
    options = (upgrades.options[0].model_copy(update={"buy_usd": 1.0}), *upgrades.options[1:])
    edited = upgrades.model_copy(update={"options": options})
    (problem,) = fabopt.verify(upgraded().model_copy(update={"upgrades": edited})).problems
    assert "upgrades.options[0].buy_usd" in problem


@pytest.fixture
def dump(tmp_path):
    """The installed links, less one uplink."""
    links = rows(installed(), "links", tmp_path)
    links.remove(next(row for row in links if row["a_device"].startswith("leaf")))
    lines = [f"{row['a_device']},{row['b_device']},{row['gbps']}" for row in links]
    (tmp_path / "built.csv").write_text("\n".join(["a_device,b_device,gbps", *lines]))
    return tmp_path / "built.csv"


def test_an_imported_clos_has_the_options_of_its_solution(dump):
    position = {"leaf_position": installed().fabric.leaf_position}
    solution = fabopt.expand(fabopt.read_fabric(dump), instance=instance(FABRIC | position, [JOB]))
    assert solution.expansion.before.fabric.tiers == installed().fabric.tiers
    assert solution.upgrades == upgraded().upgrades
    assert fabopt.verify(solution).problems == ()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (None, "names no servers"),
        (instance({}), "does not name its switches"),
        (instance(FABRIC, node="dgx-a100"), "have 8 x 400G"),
        (instance({"switch": "qm8790"}), "not built from"),
    ],
)
def test_an_imported_clos_needs_its_own_parts(asked, message, dump):
    with pytest.raises(fabopt.InputError, match=message):
        fabopt.expand(fabopt.read_fabric(dump), instance=asked)


@pytest.mark.parametrize(("gpus", "option"), [(256, 0), (256, 9), (512, 2)])
def test_an_option_that_is_not_on_the_list_is_refused(gpus, option):
    with pytest.raises(fabopt.InputError, match="option: "):
        fabopt.expand(installed(False), gpus, option=option)


def test_the_command_lists_the_options_and_saves_one(dump, tmp_path):
    installed().save(source := tmp_path / "today.json")
    result = CliRunner().invoke(main, ["expand", str(source), "--upgrade", "--option", "2"])
    assert result.exit_code == 0 and "2 (this)" in result.output
    saved = fabopt.load_solution(tmp_path / "instance-upgrade.json")
    assert saved.fabric == upgraded(2).fabric and "Upgrading takes" in fabopt.report_html(saved)
    (asked := tmp_path / "asked.json").write_text(instance(FABRIC).model_dump_json())
    result = CliRunner().invoke(main, ["expand", str(dump), "--instance", str(asked)])
    assert result.exit_code == 0 and "taken as repaired" in result.output


def test_an_imported_rack_counts_whole_though_trays_are_missing(tmp_path):
    racks = instance(
        FABRIC | {"rails": 4, "tiers": [{"down": 18}, {}]}, node="gb200-nvl72", gpus=216
    )
    links = rows(fabopt.solve(racks, explain="none"), "links", tmp_path)
    trays = list(dict.fromkeys(row["a_device"] for row in links if row["b_device"][:4] == "leaf"))
    gone = trays[18:28] + trays[36:46]
    lines = [f"{r['a_device']},{r['b_device']},400" for r in links if r["a_device"] not in gone]
    (tmp_path / "built.csv").write_text("\n".join(["a_device,b_device,gbps", *lines]))
    grown = fabopt.expand(fabopt.read_fabric(tmp_path / "built.csv"), 288, instance=racks)
    assert (grown.expansion.from_gpus, grown.compute.gpus) == (216, 288)


def test_the_page_and_the_workbook_lead_with_what_is_bought(tmp_path):
    usd = upgraded().expansion.buy.total_usd
    assert f"GPUs, for {money(usd)}</h1>" in fabopt.report_html(upgraded())
    fabopt.export_solution(upgraded(), "xlsx", tmp_path / "a.xlsx")
    *lines, total = openpyxl.load_workbook(tmp_path / "a.xlsx", data_only=True)["To buy"].values
    assert sum(count * unit_usd for _, _, count, unit_usd, _ in lines[1:]) == total[-1] == usd


def test_a_cheap_recabling_does_not_outrank_adding_a_spine():
    job = {"model": "qwen3-235b-a22b", "seq_len": 4096, "global_batch": 2048, "layout": {"ep": 128}}
    fabric = {"switch": "qm9700", "rails": 1, "planes": 1, "uplink_gbps": 400}
    fabric |= {"leaf_oversubscription": 2, "tiers": [{"down": 32}, {}]}
    compute = {"node": "dgx-h200", "gpus": 512, "spare_nodes": 0}
    thin = fabopt.parse_instance({"compute": compute, "jobs": [job], "fabric": fabric})
    options = fabopt.expand(fabopt.solve(thin, explain="none"), 512).upgrades.options
    assert max(options, key=lambda one: one.gain / one.buy_usd).cables_unplugged > 300
    assert options[0].cables_unplugged == 0
