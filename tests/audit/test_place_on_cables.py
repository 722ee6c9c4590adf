"""`place` on a file of cables, against the audit and against every placement."""

import pytest

import damage_cases as cases
import fabopt
from damage_cases import JOB, instance, of, small, small_data, swap, write_rows
from flow_cases import beside_every_placement

CROSSED = ("node0003", "node0004", "node0011", "node0012", "node0019", "node0020")


@pytest.fixture
def rows(tmp_path):
    return cases.exported(small(), tmp_path)


@pytest.fixture
def crossed(rows, tmp_path):
    for host in CROSSED:
        swap(*of(rows, host)[:2])
    return write_rows(tmp_path / "crossed.csv", rows)


@pytest.mark.parametrize(
    "damage", ["uplinks", "cut off", "slow host", "adapter", "leaf", "crossed"]
)
def test_jobs_are_placed_around_the_damage(damage, rows, tmp_path):
    if damage == "slow host":
        of(rows, "node0003")[2]["gbps"] = "50"
    if damage == "crossed":
        swap(*of(rows, "node0003")[:2])
    lost = {
        "uplinks": of(rows, "leaf0002")[1:],
        "cut off": [row for n in range(1, 9) for row in of(rows, f"leaf000{n}")],
        "adapter": of(rows, "node0003")[:3],
        "leaf": [row for row in rows if "leaf0002" in row.values()],
    }.get(damage, [])
    path = cases.write_records(tmp_path / "a.txt", [row for row in rows if row not in lost])
    placed, intact = (fabopt.place(instance(gpus=128), each) for each in (path, small()))
    assert "node0003" in intact.jobs[0].hosts and "node0003" not in placed.jobs[0].hosts
    assert placed.objective == pytest.approx(intact.objective, rel=0.005)
    assert fabopt.verify(placed).problems == ()


def test_crossed_hosts_in_every_block_are_left_idle(crossed):
    audit = fabopt.audit_fabric(crossed, instance=instance(gpus=128))
    placed = fabopt.place(instance(gpus=128), crossed)
    assert audit.step_time_s > 1.1 * audit.repaired_step_time_s
    assert set(CROSSED).isdisjoint(placed.jobs[0].hosts) and placed.status == "optimal"
    assert placed.objective == pytest.approx(audit.repaired_step_time_s, rel=1e-9)


def test_crossed_hosts_that_a_job_needs_cost_what_the_audit_says(crossed):
    audit = fabopt.audit_fabric(crossed, instance=instance(gpus=128))
    placed = fabopt.place(instance(gpus=128), crossed, nodes=audit.jobs[0].hosts)
    assert placed.objective == pytest.approx(audit.step_time_s, rel=1e-9)
    assert placed.bound <= audit.repaired_step_time_s * (1 + 1e-9) and placed.status == "feasible"


def test_blocks_that_lack_links_to_the_same_spine_share_an_all_to_all(tmp_path):
    data = small_data(tiers=[{"down": 8, "up": 4}, {"count": 4}])
    data["compute"]["gpus"] = 256
    rows = cases.exported(fabopt.solve(fabopt.parse_instance(data), explain="none"), tmp_path)
    for block in range(4):
        rows.remove(of(rows, f"leaf{8 * block + 1:04}")[block % 2])
    asked = fabopt.parse_instance(data | {"jobs": [JOB | {"layout": {"ep": 128, "pp": 2}}]})
    job = fabopt.place(asked, write_rows(tmp_path / "a.csv", rows)).jobs[0]
    assert {(int(host[4:]) - 1) // 8 for host in job.hosts[:16]} in ({0, 2}, {1, 3})
    assert job.baseline_step_time_s > 1.05 * job.step_time_s


@pytest.mark.parametrize("seed", range(6))
def test_the_time_is_the_flow_counts_and_no_placement_beats_the_bound(seed, tmp_path):
    placed, times_s = beside_every_placement(seed, tmp_path, job_hosts=2)
    assert placed.objective == pytest.approx(times_s[placed.jobs[0].hosts], rel=1e-9)
    assert placed.bound <= min(times_s.values()) * (1 + 1e-9) < max(times_s.values())
    assert placed.objective <= min(times_s.values()) * 1.005


def test_jobs_share_the_uplinks_as_they_do_on_the_solution(rows, tmp_path):
    job = JOB | {"gpus": 96, "global_batch": 192, "layout": {"ep": 32, "pp": 1}}
    jobs = [job | {"name": name} for name in "ab"]
    asked = fabopt.parse_instance(small_data() | {"jobs": jobs})
    on_links = fabopt.place(asked, write_rows(tmp_path / "a.csv", rows), time_limit_s=5)
    on_units = on_links.fabric.model_copy(update={"links": None})
    assert fabopt.verify(on_links.model_copy(update={"fabric": on_units})).problems == ()
    alone = fabopt.place(
        fabopt.parse_instance(small_data() | {"jobs": jobs[:1]}),
        small(),
        nodes=on_links.jobs[0].hosts,
    )
    assert on_links.jobs[0].step_time_s > alone.objective


def test_a_repair_takes_the_sound_spare(crossed):
    earlier = fabopt.place(instance(gpus=128), crossed)
    placed = fabopt.place(instance(gpus=128), crossed, repair=earlier, failed="node0001")
    assert list(placed.jobs[0].replaced) == ["node0001"]
    assert set(CROSSED).isdisjoint(placed.jobs[0].hosts) and fabopt.verify(placed).problems == ()


def test_a_saved_placement_is_rechecked_on_its_links(crossed, tmp_path):
    fabopt.place(instance(gpus=128), crossed, nodes="node[0001-0016]").save(
        path := tmp_path / "p.json"
    )
    assert fabopt.verify(fabopt.load_placement(path)).problems == ()
    text = path.read_text()
    for old, new, problem in (
        ('"gbps": 800.0', '"gbps": 1600.0', "step_time_s"),
        ('"peers": "s[', '"peers": "s9[', "cannot be rescored"),
        ('"port": 8', '"port": 9', "cannot be rescored"),
    ):
        path.write_text(text.replace(old, new))
        assert problem in fabopt.verify(fabopt.load_placement(path)).problems[0]
