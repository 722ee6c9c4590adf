"""Damage of known kinds, and what the audit makes of it."""

import json
import random
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import networkx as nx
import pytest
from click.testing import CliRunner

import damage_cases as cases
import fabopt
from damage_cases import found, instance, of, small, swap, write_rows
from fabopt.cli.main import main
from fabopt.export import compute_fabric
from fabopt.fabric.wiring import graph_of
from fabopt.host_lists import expand_hosts
from fabopt.report.audit_page import audit_page
from fabopt.solution.campuses import site_bill
from fabopt.solution.opening import design_of

HOSTILE = '=1+1,"><script>alert(1)</script>\x1b[2J'


@pytest.fixture
def rows(tmp_path):
    return cases.exported(small(), tmp_path)


@pytest.fixture
def audit(tmp_path):
    return lambda rows, **given: fabopt.audit_fabric(write_rows(tmp_path / "a.csv", rows), **given)


def without(rows, *devices):
    return [row for row in rows if {row["a_device"], row["b_device"]}.isdisjoint(devices)]


# Clos of two to four tiers, rail-only, Dragonfly+ and islands apart, in each of four formats.
@pytest.mark.parametrize("seed", [3, 7, 10, 11, 14, 17, 18, 28, 29, 72, 87, 93, 161])
def test_random_damage_comes_back_exactly(seed, tmp_path):
    faults, by_peers, by_plan = cases.round_trip(seed, tmp_path)
    assert faults and found(by_peers) == faults == found(by_plan)


@pytest.mark.parametrize("seed", range(3))
def test_damage_is_found_where_hardly_a_switch_is_whole(seed, audit, tmp_path):
    superpod = fabopt.load_solution(Path(__file__).parents[2] / "solutions/superpod-760.json")
    rows, rng = cases.exported(superpod, tmp_path), random.Random(seed)
    is_lost = [rng.random() < 0.1 for _ in rows]
    lost = Counter(row["a_device"] for row in compress(rows, is_lost))
    result = audit([row for row, gone in zip(rows, is_lost, strict=True) if not gone])
    assert {fault.device: fault.missing for fault in result.faults} == lost


@pytest.mark.parametrize("write", [cases.write_records, cases.write_plain])
def test_a_missing_leaf_is_one_fault_with_its_hosts(write, rows, tmp_path):
    audit = fabopt.audit_fabric(write(tmp_path / "a.txt", without(rows, "leaf0011")))
    assert audit.fault_counts() == {"missing-leaf": 1, "missing-adapter": 8}
    assert audit.faults[0].peers == tuple(f"node{n:04}" for n in range(9, 17))


def test_a_leaf_with_no_host_left_is_still_a_leaf(rows, audit):
    result = audit([row for row in rows if row["b_device"] != "leaf0011"])
    assert (len(result.tiers), result.fault_counts()) == (2, {"missing-adapter": 8})
    assert {fault.peers for fault in result.faults} == {("leaf0011",)}


def test_service_hosts_and_two_ways_to_name_adapters_are_no_faults(rows, audit):
    for row in (row for row in rows if cases.is_host(row["a_device"])):
        number = int(row["a_port"]) - 1
        number += 2 * (number > 3)
        row["a_port"] = f"mlx5_{number}" if row["a_device"][-1] in "13" else f"HCA-{number + 1}"
    extra = [("ufm1", "0", "leaf0001"), ("ufm1", "1", "leaf0010"), ("ufm2", "0", "spine0001")]
    rows += [
        rows[0] | {"a_device": a, "a_port": p, "b_device": b, "b_port": "64"} for a, p, b in extra
    ]
    swap(*of(rows, "node0003")[4:6])
    result = audit(rows)
    assert (result.hosts, len(result.tiers), len(result.blocks)) == (24, 2, 3)
    assert [(f.device, f.ports) for f in result.faults] == [("node0003", ("mlx5_6", "mlx5_7"))]


def test_a_switch_that_hangs_on_leaves_is_held_to_the_speed_of_uplinks(rows, audit):
    for row, leaf in zip(of(rows, "leaf0002"), ("03", "04", "05", "06"), strict=True):
        row.update(b_device=f"leaf00{leaf}", b_port="60", gbps="200")
    assert audit(rows).fault_counts() == {"slow-link": 4}


def test_a_cable_into_another_block_joins_no_blocks(rows, audit):
    swap(of(rows, "node0002")[0], of(rows, "node0020")[0])
    result = audit(rows)
    assert len(result.blocks) == 3
    assert set(found(result)) == {("crossed-rail", "node0002"), ("crossed-rail", "node0020")}


def test_every_difference_from_the_plan_is_listed_whatever_switches_are_called(rows, audit):
    swap(of(rows, "node0001")[0], of(rows, "node0002")[0])
    of(rows, "leaf0002")[0]["gbps"] = "800"
    rows.remove(of(rows, "leaf0003")[0])
    rows.append(of(rows, "leaf0004")[0] | {"a_port": "60", "b_port": "60"})
    rows.append(rows[0] | {"a_device": "store1", "b_port": "61"})
    rows = without(rows, "node0024")
    for row in rows:
        for end in ("a_device", "b_device"):
            row[end] = row[end] if cases.is_host(row[end]) else f"sw-{row[end][::-1]}"
    differences = [f for f in audit(rows, plan=small()).faults if f.kind == "differs-from-plan"]
    assert sorted((fault.difference, fault.device) for fault in differences) == [
        ("extra-device", "store1"),
        ("extra-link", "sw-4000fael"),
        ("missing-device", "node0024"),
        ("missing-link", "sw-3000fael"),
        ("moved-link", "node0001"),
        ("moved-link", "node0002"),
        ("speed", "sw-2000fael"),
    ]


@pytest.mark.parametrize("form", ["ptm", "netbox"])
@pytest.mark.parametrize("seed", [3, 26, 28])
def test_an_export_with_its_own_port_names_gives_back_its_damage(seed, form, tmp_path):
    done, audit = cases.export_round_trip(cases.varied_design(seed), form, seed, tmp_path)
    assert {"moved-link", "missing-link"} <= {difference for difference, _ in done}
    assert cases.differences(audit) == done


def test_ports_are_compared_only_if_they_are_spelled_as_planned(rows, tmp_path):
    swap(of(rows, "node0001")[0], of(rows, "node0002")[0])
    result = fabopt.audit_fabric(cases.write_ptm(tmp_path / "a.dot", rows), plan=small())
    assert result.faults[0].detail == "port eth1 to leaf0001 port 2 should lead to leaf0001 port 1"
    rows = [row | {"b_port": f"x{row['b_port']}y"} for row in rows]
    result = fabopt.audit_fabric(cases.write_ptm(tmp_path / "a.dot", rows), plan=small())
    assert result.faults == () and "not compared" in result.notes[-1]


def test_adapters_are_counted_where_no_host_has_them_all(rows, audit):
    lost = [of(rows, f"node{n + 1:04}")[n % 8] for n in range(24)]
    result = audit([row for row in rows if row not in lost])
    assert {(fault.device, *fault.ports, *fault.peers) for fault in result.faults} == {
        (row["a_device"], row["a_port"], row["b_device"]) for row in lost
    }


def test_an_adapter_that_every_host_lacks_moves_no_other(rows, audit):
    kept = [row for row in rows if not (cases.is_host(row["a_device"]) and row["a_port"] == "3")]
    found = Counter(fault.difference for fault in audit(kept, plan=small()).faults)
    assert (found["missing-link"], found["moved-link"]) == (24, 0)


def test_only_a_plan_shows_a_missing_spine(rows, audit):
    rows = without(rows, "spine0001")
    assert audit(rows).faults == ()
    result = audit(rows, plan=small(), instance=instance())
    assert found(result)["missing-switch", "spine0001"] == 1
    assert [repair.device for repair in result.repairs] == ["spine0001"]
    assert result.repairs[0].gain_s == pytest.approx(
        result.step_time_s - result.repaired_step_time_s
    )
    assert result.repairs[0].gain_s > 0


@pytest.mark.parametrize("routing", ["hashed", "adaptive", "sprayed"])
def test_a_repair_gives_back_what_a_new_audit_then_shows(routing, rows, audit):
    lost = {"leaf0002": of(rows, "leaf0002")[:1], "leaf0020": of(rows, "leaf0020")[:3]}

    def priced(*leaves):
        kept = [row for row in rows if not any(row in lost[leaf] for leaf in leaves)]
        return audit(kept, instance=instance(), routing=routing)

    both = priced(*lost)
    first, second = both.repairs
    assert (first.device, second.device) == ("leaf0020", "leaf0002")
    mild_s, intact_s = priced("leaf0002").step_time_s, priced().step_time_s
    assert both.repaired_step_time_s == pytest.approx(intact_s)
    assert first.gain_s == pytest.approx(both.step_time_s - mild_s, rel=0.02) and first.gain_s > 0
    assert second.alone_s == pytest.approx(mild_s - intact_s, rel=0.02) and second.alone_s > 0


def test_an_intact_fabric_is_timed_as_its_solution_is(rows, audit):
    placed = fabopt.place(instance(), small())
    assert audit(rows, instance=instance()).step_time_s == pytest.approx(placed.objective, rel=1e-3)


def test_a_fault_away_from_the_job_costs_nothing(rows, audit):
    of(rows, "node0024")[0]["gbps"] = of(rows, "node0001")[0]["gbps"] = "100"
    of(rows, "node0012")[0]["gbps"] = "100"
    result = audit(rows, instance=instance(gpus=128))
    used = expand_hosts(result.jobs[0].hosts, "hosts")
    assert [repair.device in used for repair in result.repairs] == [True, True, False]
    assert [repair.alone_s > 0 for repair in result.repairs] == [True, True, False]


def test_a_job_runs_on_a_graph_that_is_no_tree(tmp_path):
    edges = [f"s{a},s{b},400" for a, b in nx.random_regular_graph(3, 8, 2).edges]
    edges += [f"h{host},s{host // 2},400" for host in range(16) for _ in range(8)]
    edges[0] = edges[0].replace("400", "100")
    (tmp_path / "a.csv").write_text("\n".join(["a_device,b_device,gbps", *edges]))
    audit = fabopt.audit_fabric(tmp_path / "a.csv", instance=instance(), routing="hashed")
    assert audit.fault_counts() == {"slow-link": 1}
    assert audit.step_time_s >= audit.repaired_step_time_s > 0
    with pytest.raises(fabopt.InputError, match=r"not a Clos: line 2 links s\d to s\d"):
        fabopt.clos_pins(fabopt.read_fabric(tmp_path / "a.csv"))


@pytest.mark.parametrize("seed", [7, 9, 14, 17, 29, 32, 54, 57])
def test_the_pins_of_an_imported_clos_build_it_again(seed, tmp_path):
    solution = cases.varied_design(seed)
    rows, design = cases.exported(solution, tmp_path), design_of(solution)
    fabric = fabopt.read_fabric(write_rows(tmp_path / "a.csv", cases.damaged(rows, seed)[0]))
    pins = fabopt.clos_pins(fabric, design.context.node.hosts)
    asked = solution.instance.fabric
    pins = pins.model_copy(update={"switch": asked.switch, "manager_ports": asked.manager_ports})
    again = fabopt.solve(
        solution.instance.model_copy(update={"fabric": pins}), explain="none", gap=0.5
    )

    def degrees(rows):
        return Counter((row["a_device"], row["b_device"][:4], row["gbps"]) for row in rows)

    assert degrees(cases.exported(again, tmp_path)) == degrees(rows)


def test_the_page_has_a_column_of_lines_only_if_some_fault_has_one(rows, audit):
    rows.remove(of(rows, "leaf0002")[0])
    missing = audit(rows)
    on_a_line = missing.faults[0].model_copy(update={"line": 4321})
    assert "Line</th>" not in audit_page(missing)
    page = audit_page(missing.model_copy(update={"faults": (on_a_line,)}))
    assert "Line</th>" in page and "4321" in page


def test_the_command_saves_json_and_a_page_in_which_names_stay_text(rows, tmp_path):
    rows.remove(of(rows, "leaf0002")[0])
    rows = [
        {k: f"leaf {HOSTILE}" if v == "leaf0002" else v for k, v in row.items()} for row in rows
    ]
    random.Random(0).shuffle(rows)
    source, saved, page = (
        write_rows(tmp_path / "a.csv", rows),
        tmp_path / "a.json",
        tmp_path / "a.html",
    )
    small().save(plan := tmp_path / "plan.json")

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    for _ in range(2):
        result = run("audit", source, "--plan", plan, "-o", saved, "-o", page)
        assert result.exit_code == 0 and "has 3 of 4 uplinks" in result.output
    assert json.loads(saved.read_text())["faults"][0]["device"] == f"leaf {HOSTILE}"
    assert "\x1b" not in result.output and "<script" not in page.read_text()
    assert run("report", saved, "-o", tmp_path / "b.html").exit_code == 0
    assert (tmp_path / "b.html").read_text() == page.read_text()
    assert "would be lost" in run("audit", source, "-o", plan).stderr
    assert "page of an audit" in run("report", plan, "-o", page).stderr


def test_names_stay_text_in_the_exports(monkeypatch, tmp_path):
    graph, name = graph_of(design_of(small())), HOSTILE.partition("\x1b")[0]
    named = replace(graph, hosts=[name, *graph.host_names()[1:]])
    for module in (site_bill, compute_fabric):
        monkeypatch.setattr(module, "graph_of", lambda design: named)
    fabopt.export_solution(small(), "links", tmp_path / "a.csv")
    assert "\"'=1+1," in (tmp_path / "a.csv").read_text()
    assert name in fabopt.read_fabric(tmp_path / "a.csv").names
    fabopt.export_solution(small(), "graphml", tmp_path / "a.graphml")
    assert nx.read_graphml(tmp_path / "a.graphml").degree[name] >= 8
    with pytest.raises(fabopt.InputError, match="would end its quotes"):
        fabopt.export_solution(small(), "ibnetdiscover", tmp_path / "a.txt")


def test_a_zcube_has_no_rails_to_cross(tmp_path):
    side, links = 32, []
    for gpu in range(side * side):
        (a, b), (host, slot) = divmod(gpu, side), divmod(gpu, 8)
        links += [
            (f"node{host}", 2 * slot + 1, f"switch-a{a}", 200),
            (f"node{host}", 2 * slot + 2, f"switch-b{b}", 100 if gpu == 9 else 200),
            (f"switch-a{a}", side + b, f"switch-b{b}", 200),
        ]
    rows = [dict(zip(("a_device", "a_port", "b_device", "gbps"), x, strict=True)) for x in links]
    audit = fabopt.audit_fabric(write_rows(tmp_path / "zcube.csv", rows))
    assert found(audit) == {("slow-link", "node1"): 1}
    assert "follow no rails" in audit.notes[-1]
