"""Odd hosts, cables and switches must not change what the rest is taken to be."""

import pytest

import fabopt
from damage_cases import found, of, swap, write_ptm, write_records, write_rows


def link(a, a_port, b):
    return {"a_device": a, "a_port": str(a_port), "b_device": b, "gbps": "400"}


def cluster(leaves, hosts=6, blocks=4):
    """Hosts of four ports, with so many leaves in each block, under two spines."""
    return [
        link(f"node{host}", port + 1, f"leaf{host // hosts * leaves + port * leaves // 4}")
        for host in range(hosts * blocks)
        for port in range(4)
    ] + [
        link(f"leaf{leaf}", 60 + spine, f"spine{spine}")
        for leaf in range(leaves * blocks)
        for spine in range(2)
    ]


def host(name, *leaves):
    return [link(name, port, f"leaf{leaf}") for port, leaf in enumerate(leaves, 1)]


@pytest.fixture
def audit(tmp_path):
    def audited(rows, write=write_records):
        rows = [row | {"b_port": str(port)} for port, row in enumerate(rows, 100)]
        return fabopt.audit_fabric(write(tmp_path / "a.txt", rows))

    return audited


@pytest.mark.parametrize("name", ["manager", "svc"])
def test_service_hosts_on_the_leaves_of_two_blocks_join_none(name, audit):
    result = audit(cluster(2) + host(f"{name}1", 4, 5, 6, 7) + host(f"{name}2", 4, 5, 6, 7))
    assert (result.faults, result.hosts) == ((), 24)
    assert [len(block) for block in result.blocks] == [6] * 4


@pytest.mark.parametrize("hosts", [2, 6])
def test_cables_swapped_between_two_racks_are_the_only_faults(hosts, audit):
    rows = [row | {"b_port": ""} for row in cluster(1, hosts)]
    swap(of(rows, "node0")[0], of(rows, f"node{hosts}")[0])
    result = audit(rows)
    assert set(found(result)) == {("crossed-rail", "node0"), ("crossed-rail", f"node{hosts}")}
    assert [len(block) for block in result.blocks] == [hosts] * 4


def test_a_manager_that_is_cabled_as_a_compute_host_is_known_by_its_name(audit):
    assert audit(cluster(2) + host("ufm1", 0, 0, 1, 1)).hosts == 24
    assert audit(cluster(2) + host("spare1", 0, 0, 1, 1)).hosts == 25


def test_a_cluster_that_is_named_like_a_manager_still_computes(audit):
    rows = [row | {"a_device": row["a_device"].replace("node", "ufm-lab")} for row in cluster(2)]
    assert audit(rows + host("login1", 0)).hosts == 24


def test_one_oddly_named_host_may_lack_a_link_but_two_alike_are_service_hosts(audit):
    one = cluster(2) + host("spare1", 0, 0, 1)
    assert found(audit(one)) == {("missing-adapter", "spare1"): 1}
    assert audit(one + host("spare2", 0, 0, 1)).faults == ()


def test_hosts_of_another_name_compute_on_leaves_of_their_own(audit):
    rows = cluster(2)
    for row in (row for number in range(6) for row in of(rows, f"node{number}")):
        row["a_device"] = row["a_device"].replace("node", "gpu")
    assert audit(rows).hosts == 24


@pytest.mark.parametrize("write", [write_ptm, write_rows])
def test_a_manager_with_many_links_is_no_switch_in_a_file_without_roles(write, audit):
    result = audit(cluster(2) + host("manager1", *range(6)), write)
    assert (result.faults, result.tiers) == ((), (8, 2))


def test_a_manager_with_fewer_links_than_its_twin_is_a_note(audit):
    rows = cluster(2) + host("manager1", 6, 7) + host("manager2", 6, 7)
    whole, short = audit(rows), audit(rows[:-1])
    (note,) = set(short.notes) - set(whole.notes)
    assert short.faults == () and note.startswith("Short of the 2 links of manager1: manager2.")


@pytest.mark.parametrize(("planes", "core"), [(1, "core"), (2, "spine")])
def test_a_spine_with_no_link_down_is_no_tier_above_the_cores(planes, core, audit):
    """Its name tells, or else that half of the cores have no link to it."""
    rows = [row for row in cluster(1, blocks=5) if row["a_device"].startswith("node")]
    for spine in range(10):
        rows.append(link(f"leaf{spine // 2}", 60 + spine % 2, f"spine{spine}"))
        first = 20 + spine % planes * 2
        rows += [link(f"spine{spine}", 60 + n, f"{core}{first + n}") for n in range(2)]
    result = audit([row for row in rows if row["b_device"] != "spine9"])
    assert (result.tiers, found(result)) == ((5, 10, 2 * planes), {("missing-uplink", "leaf4"): 1})
