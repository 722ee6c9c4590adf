import json

import pytest
from click.testing import CliRunner

import fabopt
from fabopt.cli.main import main
from fabopt.readers.node_list import read_node_list
from node_lists import TOPOGRAPH, aws, kubernetes, node

TREE = (tuple(n % 4 for n in range(16)), tuple(n % 2 for n in range(16)), (0,) * 16)
JOB = {"model": "llama3-8b", "seq_len": 4096, "global_batch": 64, "gpus": 32}
INSTANCE = {
    "compute": {"node": "dgx-h100", "gpus": 128},
    "fabric": {"leaf_oversubscription": 7},
    "jobs": [JOB],
}


@pytest.fixture
def saved(tmp_path):
    def save(data, name="nodes.json"):
        (tmp_path / name).write_text(data if isinstance(data, str) else json.dumps(data, indent=1))
        return tmp_path / name

    return save


def labels(data, number):
    return data["items"][number]["metadata"]["labels"]


@pytest.mark.parametrize(
    "data",
    [
        kubernetes(),
        kubernetes([f"network.topology.nvidia.com/{unit}" for unit in ("spine", "leaf")]),
        kubernetes([f"network.topology.nvidia.com/{unit}" for unit in ("datacenter", "block")]),
        kubernetes([f"cloud.google.com/gce-topology-{unit}" for unit in ("block", "subblock")]),
        kubernetes([f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2)]),
        aws(),
    ],
)
def test_each_source_gives_the_tree(saved, data):
    assert read_node_list(saved(data)).levels == TREE


def test_nodes_place_as_the_same_tree_of_slurm_does(saved):
    racks = [f"SwitchName=r{r} Nodes=n[{r},{r + 4},{r + 8},{r + 12}]\n" for r in range(4)]
    above = "SwitchName=a Switches=r[0,2]\nSwitchName=b Switches=r[1,3]\nSwitchName=c Switches=a,b"
    files = saved("".join(racks) + above, "conf"), saved(kubernetes()), saved(aws(), "aws.json")
    slurm, labeled, cloud = (fabopt.place(fabopt.parse_instance(INSTANCE), f) for f in files)
    assert labeled.jobs == slurm.jobs
    assert cloud.objective == slurm.objective
    assert not fabopt.verify(cloud).problems


def test_the_command_takes_keys_of_ones_own(saved, tmp_path):
    nodes, out = saved(kubernetes(["x.io/row", "x.io/rack"])), tmp_path / "out.json"
    command = ["place", saved(INSTANCE, "job.json"), "--topology", nodes, "-o", out]
    refused = CliRunner().invoke(main, list(map(str, command)))
    assert (refused.exit_code, "--topology-labels" in refused.output) == (2, True)
    command += ["--topology-labels", "x.io/row, x.io/rack,kubernetes.io/hostname"]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    assert len({int(host[1:]) % 4 for host in fabopt.load_placement(out).jobs[0].hosts}) == 1


def test_nodes_that_can_run_nothing_get_no_ranks(saved):
    data = kubernetes()
    data["items"][0] = node("n0", labels(data, 0), unschedulable=True)
    data["items"][1] = node("n1", labels(data, 1), ready="Unknown")
    data["items"][2] = node("n2", labels(data, 2), gpus=7)
    data["items"] += [node("control", labels(data, 3), gpus=0), node("new", {})]
    placed = fabopt.place(fabopt.parse_instance(INSTANCE), saved(data))
    assert placed.fabric.free_hosts == "n[3-15]"
    assert [text.split(":")[0] for text in placed.left_out] == ["n[0-1]", "n2", "new", "control"]


def test_a_repair_leaves_a_node_that_is_no_longer_ready(saved):
    instance, data = fabopt.parse_instance(INSTANCE), kubernetes()
    before = fabopt.place(instance, saved(data))
    lost = before.jobs[0].hosts[0]
    data["items"][int(lost[1:])]["status"]["conditions"][0]["status"] = "False"
    after = fabopt.place(instance, saved(data), repair=before)
    assert list(after.jobs[0].replaced) == [lost]
    assert not fabopt.verify(after).problems


def test_nvlink_domains_are_those_of_the_file(saved):
    data = aws(36)
    for n, each in enumerate(data["Instances"]):
        each["CapacityBlockId"] = f"cb-{n % 2}"
    racks = {"compute": {"node": "gb200-nvl72", "gpus": 144}, "jobs": [JOB | {"gpus": 64}]}
    placed = fabopt.place(fabopt.parse_instance(racks), saved(data))
    assert len({int(host[-2:]) % 2 for host in placed.jobs[0].hosts}) == 1
    assert not fabopt.verify(placed).problems
    data["Instances"][0]["CapacityBlockId"] = "cb-1"
    with pytest.raises(fabopt.InputError, match="has 19 nodes, but gb200-nvl72 has 18"):
        fabopt.place(fabopt.parse_instance(racks), saved(data))


def test_a_job_stays_in_one_zone(saved):
    data = aws(6)
    for n, each in enumerate(data["Instances"]):
        each |= {"AvailabilityZone": f"zone{n % 2}", "NetworkNodes": [f"nn-{n % 2}"]}
    assert fabopt.place(fabopt.parse_instance(INSTANCE), saved(data)).status == "infeasible"


def test_the_free_nodes_pick_one_of_several_types(saved):
    data = aws()
    data["Instances"][0]["InstanceType"] = "p4d.24xlarge"
    with pytest.raises(fabopt.InputError, match="several types"):
        read_node_list(saved(data))
    assert len(read_node_list(saved(data), wanted=[data["Instances"][1]["InstanceId"]]).hosts) == 15


def with_item(item):
    return kubernetes() | {"items": [*kubernetes()["items"], item]}


def with_instance(*units):
    odd = aws()["Instances"][0] | {"InstanceId": "i-odd", "NetworkNodes": units}
    return {"Instances": [*aws()["Instances"], odd]}


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (json.dumps(kubernetes(), indent=1)[:900], (), r"line \d+, .*whole output"),
        ("apiVersion: v1\nitems: []\n", (), "kubectl get nodes -o json"),
        (kubernetes() | {"metadata": {"continue": "x"}}, (), "one page"),
        (aws() | {"NextToken": "x"}, (), "one page"),
        (with_item(node("n3", {})), (), "n3 is listed 2 times"),
        (with_item(node("a;$(b)", {})), (), "is not a node's name"),
        (with_item(node("odd", {TOPOGRAPH[1]: "r0"})), (), "odd has the label .* but not .*tier-1"),
        (with_item(node("odd", {}) | {"kind": "Pod"}), (), "lists a 'Pod'"),
        (with_instance("nn-top", "nn-p1", "nn-r0"), (), "i-odd put .*'nn-r0' in two places"),
        (with_instance("nn-top", "nn-p1"), (), "i-odd has 2 NetworkNodes"),
        (kubernetes(), ["rack"], "no node has the label 'rack'"),
        (aws(), ["rack"], "only Kubernetes"),
        ("SwitchName=a Nodes=n[0-9]", ["rack"], "not a list of Kubernetes nodes"),
    ],
)
def test_a_cut_or_contradictory_file_is_refused(saved, data, keys, message):
    with pytest.raises(fabopt.InputError, match=message):
        fabopt.place(fabopt.parse_instance(INSTANCE), saved(data), topology_labels=keys)


def in_clique(name, pod):
    return node(name, {TOPOGRAPH[0]: pod, TOPOGRAPH[1]: "r0", "nvidia.com/gpu.clique": "c"})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("data", "last"),
    [
        (kubernetes() | {"metadata": {"continue": "x"}}, '"continue"'),
        (aws() | {"NextToken": "x"}, '"NextToken"'),
        (with_item(node("n3", {})), '"name"'),
        (with_item(node("a;$(b)", {"note": '}], "name": {'})), '"name":'),
        (with_item(node("odd", {TOPOGRAPH[1]: "r0"})), '"labels"'),
        (with_item(node("odd", {"example.com/rack": 7})), '"example.com/rack"'),
        (with_item(node("odd", {}) | {"kind": "Pod"}), '"Pod"'),
        (with_item(node("odd", {}, gpus="many")), '"allocatable"'),
        (with_item({"metadata": {"uid": "1"}}), '"metadata": {\n    "uid"'),
        (node("lone", {}, gpus="many"), '"allocatable"'),
        ({"items": [in_clique("a", "p0"), in_clique("b", "p1")]}, '"labels"'),
        (with_instance("nn-top", "nn-p1", "nn-r0"), '"NetworkNodes"'),
        (with_instance("nn-top", "nn-p1"), '"NetworkNodes"'),
        ({"Instances": aws(1)["Instances"] * 2}, '"InstanceId"'),
    ],
)
def test_a_contradiction_is_named_by_its_line(data, last, newline, tmp_path):
    text = json.dumps(data, indent=1)
    (tmp_path / "nodes.json").write_text(text, encoding="utf-8-sig", newline=newline)
    line = text[: text.rindex(last)].count("\n") + 1
    with pytest.raises(fabopt.InputError, match=f"nodes.json: line {line}: "):
        read_node_list(tmp_path / "nodes.json")


def test_a_repeated_key_is_named_by_its_line(saved):
    with pytest.raises(fabopt.InputError, match=r"line 2: items\[0\].kind: is given twice"):
        read_node_list(saved('{"items": [\n{"kind": "Node", "kind": "Pod"}]}'))


def test_keys_from_the_bottom_up_are_refused(saved):
    data = kubernetes(["row", "rack"])
    for n in range(16):
        labels(data, n)["rack"] = f"r{n % 4}"
    with pytest.raises(fabopt.InputError, match="row holds rack"):
        read_node_list(saved(data), ["rack", "row"])
