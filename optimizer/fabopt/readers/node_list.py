"""The lists of nodes that Kubernetes and AWS print."""

import re
from collections.abc import Collection, Mapping, Sequence

from fabopt.errors import InputError
from fabopt.files import StrPath, read_text
from fabopt.instance.validation import within
from fabopt.readers.aws_instances import topology_of_instances
from fabopt.readers.json_file import read_json
from fabopt.readers.json_lines import with_line
from fabopt.readers.kubernetes_nodes import topology_of_nodes
from fabopt.readers.slurm.slurm_topology import SlurmTopology

# A node with its images and annotations takes some 20 kB.
MAX_LIST_BYTES = 256 * 2**20
_OWN_KEY = re.compile(r'"(?:apiVersion|items|Instances|InstanceId)"\s*:')
_AS_YAML = re.compile(r"^(?:apiVersion|Instances):", re.MULTILINE)


def is_node_list(text: str) -> bool:
    """Also if it is cut short, or is YAML, so that the error can say so."""
    return '"format_version"' not in text and bool(_OWN_KEY.search(text) or _AS_YAML.search(text))


def read_node_list(
    path: StrPath, labels: Sequence[str] = (), wanted: Collection[str] | None = None
) -> SlurmTopology:
    """Of several types of machine, that of the `wanted` nodes is read."""
    try:
        data = read_json(path, MAX_LIST_BYTES, with_lines=True)
    except InputError as error:
        raise InputError(
            f"{error}; give the whole output of kubectl get nodes -o json, "
            "or of aws ec2 describe-instance-topology --output json"
        ) from None
    is_lone = data.get("kind") == "Node"
    with within(path):
        try:
            return _topology({"items": [data]} if is_lone else data, labels, wanted)
        except InputError as error:
            text = read_text(path, MAX_LIST_BYTES)
            text = f'{{"items": [{text}]}}' if is_lone else text
            problems = (with_line(problem, text) for problem in str(error).split("\n"))
            raise InputError("\n".join(problems)) from None


def _topology(
    data: Mapping[str, object], labels: Sequence[str], wanted: Collection[str] | None
) -> SlurmTopology:
    """An error about the file starts with its field."""
    if "Instances" not in data:
        return topology_of_nodes(data, labels, wanted)
    if labels:
        raise InputError("topology_labels: only Kubernetes nodes have labels")
    return topology_of_instances(data, wanted)
