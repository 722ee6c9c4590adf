"""A topology from `aws ec2 describe-instance-topology`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from fabopt.errors import InputError
from fabopt.instance.validation import validate
from fabopt.readers.node_paths import NodePath, check_names, of_one_type, sentences, topology_of
from fabopt.readers.slurm.slurm_topology import SlurmTopology


class _Instance(BaseModel, defer_build=True):
    name: str = Field(alias="InstanceId")
    type: str | None = Field(None, alias="InstanceType")
    network_nodes: list[str] | None = Field(None, alias="NetworkNodes")
    zone: str | None = Field(None, alias="AvailabilityZone")
    ultraserver: str | None = Field(None, alias="CapacityBlockId")


class _Response(BaseModel, defer_build=True):
    instances: list[_Instance] = Field(alias="Instances")
    next_token: str | None = Field(None, alias="NextToken")


def topology_of_instances(
    data: Mapping[str, object], wanted: Collection[str] | None
) -> SlurmTopology:
    """The response has no host names, so nodes go by their instance IDs."""
    response = validate(_Response, data)
    if response.next_token:
        raise InputError(
            "NextToken: this is one page of a longer list; "
            "save it again without --no-paginate, --max-items or --max-results"
        )
    names = [each.name for each in response.instances]
    check_names(names, "Instances[{}].InstanceId")
    types = {each.name: each.type or "" for each in response.instances if each.network_nodes}
    if not types:
        raise InputError("Instances: none has NetworkNodes; only running ones of some types do")
    alike = of_one_type(types, wanted)
    paths = [
        NodePath(
            each.name,
            each.zone or "",
            tuple(each.network_nodes or ()),
            each.ultraserver or "",
            f"Instances[{index}].NetworkNodes",
        )
        for index, each in enumerate(response.instances)
        if each.name in alike
    ]
    _check_tree(paths)
    return replace(
        topology_of(paths, ["Nodes go by their instance IDs."]),
        other_hosts=frozenset(names) - alike,
        left_out=sentences({"no NetworkNodes": set(names) - types.keys()}),
    )


def _check_tree(paths: Sequence[NodePath]) -> None:
    """AWS names each network node once, so it has one place."""
    first_under: dict[str, NodePath] = {}
    for path in paths:
        if len(path.units) != len(paths[0].units):
            raise InputError(
                f"{path.field}: {path.name} has {len(path.units)} NetworkNodes, "
                f"but {paths[0].name} has {len(paths[0].units)}"
            )
        for depth, unit in enumerate(path.units):
            other = first_under.setdefault(unit, path)
            if (other.zone, other.units[: other.units.index(unit)]) != (
                path.zone,
                path.units[:depth],
            ):
                raise InputError(
                    f"{path.field}: {other.name} and {path.name} put the network node "
                    f"{unit[:80]!r} in two places"
                )
