"""A topology from the labels in `kubectl get nodes -o json`."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import BaseModel

from fabopt.errors import InputError
from fabopt.instance.validation import validate
from fabopt.readers.node_paths import NodePath, check_names, of_one_type, sentences, topology_of
from fabopt.readers.slurm.slurm_topology import SlurmTopology

HOSTNAME_KEY = "kubernetes.io/hostname"
TIER_KEY = "fabric.topograph.run/tier-{}"
DOMAIN_KEY = "accelerator.topograph.run/domain"

_HOST_KEYS = (HOSTNAME_KEY, "cloud.google.com/gce-topology-host")
_DOMAIN_KEYS = (
    *("nvidia.com/gpu.clique", DOMAIN_KEY),
    *("network.topology.nvidia.com/accelerator", "topology.k8s.aws/ultraserver-id"),
)
_CLOUD_KEYS = (
    [f"cloud.google.com/gce-topology-{unit}" for unit in ("block", "subblock")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(1, 6)],
)
# Each scheme's keys, from the top down.
_SCHEMES = (
    [TIER_KEY.format(tier) for tier in range(7, -1, -1)],
    [f"network.topology.nvidia.com/{u}" for u in ("core", "datacenter", "spine", "leaf", "block")],
    *_CLOUD_KEYS,
)
_GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")


class _Metadata(BaseModel, defer_build=True):
    name: str
    labels: dict[str, str] | None = None


class _Spec(BaseModel, defer_build=True):
    unschedulable: bool = False


class _Condition(BaseModel, defer_build=True):
    type: str
    status: str


class _Status(BaseModel, defer_build=True):
    allocatable: dict[str, str] = {}
    conditions: list[_Condition] = []


class _Item(BaseModel, defer_build=True):
    kind: str = "Node"
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class _List(BaseModel, defer_build=True):
    items: list[_Item]
    metadata: dict[str, object] = {}


class _Node(NamedTuple):
    name: str
    labels: dict[str, str]
    gpus: int | None
    is_up: bool
    field: str
    """Of its labels."""


def topology_of_nodes(
    data: Mapping[str, object], keys: Sequence[str], wanted: Collection[str] | None
) -> SlurmTopology:
    """`keys` are the labels of the levels from the top down; with none, known ones are sought."""
    listed = _nodes(data)
    with_gpus = [node for node in listed if node.gpus is not None] or listed
    sought = _given_keys(with_gpus, keys) if keys else _known_keys(with_gpus)
    labeled = [node for node in with_gpus if any(node.labels.get(key) for key in sought)]
    types = {node.name: node.labels.get("node.kubernetes.io/instance-type", "") for node in labeled}
    alike = of_one_type(types, wanted)
    chosen = [node for node in labeled if node.name in alike]
    found = [key for key in sought if any(node.labels.get(key) for node in chosen)]
    nodes = [node for node in chosen if node.labels.get(found[-1])]
    domain_key = max(_DOMAIN_KEYS, key=lambda key: sum(key in node.labels for node in nodes))
    notes = [f"The levels, from the top, are the labels {', '.join(found)}."]
    topology = topology_of((_path(node, found, domain_key) for node in nodes), notes)

    usual = max(Counter(node.gpus or 0 for node in nodes).items(), key=lambda n: n[::-1])[0]
    down = {node.name for node in nodes if not node.is_up}
    short = {node.name for node in nodes if (node.gpus or 0) < usual} - down
    other_types = types.keys() - alike
    unplaced = {node.name for node in with_gpus}.difference(topology.hosts, other_types)
    reasons = sentences(
        {
            "cordoned or not ready": down,
            f"fewer than {usual} GPUs to allocate": short,
            f"no label {found[-1]}": unplaced,
            "no GPUs": {node.name for node in listed} - {node.name for node in with_gpus},
        }
    )
    others = frozenset(node.name for node in listed).difference(topology.hosts)
    return replace(topology, other_hosts=others, left_out=reasons, down=frozenset(down | short))


def _nodes(data: Mapping[str, object]) -> list[_Node]:
    listing = validate(_List, data)
    if listing.metadata.get("continue"):
        raise InputError("metadata.continue: this is one page of a longer list; save all of it")
    for index, item in enumerate(listing.items):
        if item.kind != "Node":
            raise InputError(
                f"items[{index}].kind: lists a {item.kind[:40]!r}; "
                "give the output of kubectl get nodes -o json"
            )
    if not listing.items:
        raise InputError("items: lists no nodes")
    check_names([item.metadata.name for item in listing.items], "items[{}].metadata.name")
    return [_node(item, f"items[{index}]") for index, item in enumerate(listing.items)]


def _node(item: _Item, field: str) -> _Node:
    status, name = item.status or _Status(), item.metadata.name
    counts = [status.allocatable[key] for key in _GPU_RESOURCES if key in status.allocatable]
    if not all(count.isdecimal() and len(count) < 10 for count in counts):
        raise InputError(f"{field}.status.allocatable: the GPUs of {name} are not a whole number")
    is_ready = all(each.status == "True" for each in status.conditions if each.type == "Ready")
    is_up = is_ready and not (item.spec and item.spec.unschedulable)
    gpus = max(map(int, counts), default=None)
    return _Node(name, item.metadata.labels or {}, gpus, is_up, f"{field}.metadata.labels")


def _given_keys(nodes: Sequence[_Node], keys: Sequence[str]) -> list[str]:
    levels = [key for key in dict.fromkeys(keys) if key not in _HOST_KEYS]
    if not levels:
        raise InputError("topology_labels: give at least one level above the host")
    for key in levels:
        if not any(node.labels.get(key) for node in nodes):
            raise InputError(f"topology_labels: no node has the label {key[:320]!r}")
    counts = [len({node.labels[key] for node in nodes if key in node.labels}) for key in levels]
    paths = {
        tuple(node.labels.get(key) for key in levels) for node in nodes if levels[0] in node.labels
    }
    if counts[0] == len(paths) > counts[-1] > 1:
        raise InputError(f"topology_labels: {levels[-1]} holds {levels[0]}; list the top first")
    return levels


def _known_keys(nodes: Sequence[_Node]) -> list[str]:
    """The scheme that most nodes have. Failing all, NVLink domains are the only level."""

    def labeled(keys: Sequence[str]) -> int:
        return sum(any(node.labels.get(key) for key in keys) for node in nodes)

    for schemes in (_SCHEMES, [[key] for key in _DOMAIN_KEYS]):
        if labeled(keys := max(schemes, key=labeled)):
            return keys
    raise InputError(
        "no node has the topology labels of Topograph, GKE or EKS; "
        "list your own keys from the top down with --topology-labels"
    )


def _path(node: _Node, keys: Sequence[str], domain_key: str) -> NodePath:
    if missing := [key for key in keys if not node.labels.get(key)]:
        raise InputError(
            f"{node.field}: node {node.name} has the label {keys[-1]} but not {missing[0]}; "
            "label it, or list the keys to use with --topology-labels"
        )
    # On one's own site, a zone may be no more than a rack.
    in_cloud = any(keys[-1] in scheme for scheme in _CLOUD_KEYS)
    zone = node.labels.get("topology.kubernetes.io/zone", "") if in_cloud else ""
    units = tuple(node.labels[key] for key in keys)
    return NodePath(node.name, zone, units, node.labels.get(domain_key, ""), node.field)
