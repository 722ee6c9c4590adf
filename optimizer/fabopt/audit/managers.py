"""The fabric managers' links beside the plan's, by leaf and speed. A manager may take any port."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from fabopt.audit.records import Difference, Fault
from fabopt.fabric.graph import FabricGraph
from fabopt.fabric.imported.survey import ImportedFabric
from fabopt.wording import counted

_Speeds = dict[str, list[int]]
"""By leaf, the speed of each of one device's links to it."""


def judge_managers(
    fabric: ImportedFabric, planned: FabricGraph, built_name: Callable[[int], str]
) -> tuple[set[str], list[Fault]]:
    """The service hosts that are managers, and how they differ from the plan.

    A manager is the service host of its name, or else the one that shares most of its leaves.
    """
    due = _speeds(planned, planned.leaf_links_for("manager").nonzero()[0].tolist(), built_name)
    graph, computes = fabric.graph, set(fabric.compute_hosts.tolist())
    # In a tiny cluster a manager has enough links to pass for a compute host.
    computes -= {host for host in computes if graph.device_names[host] in due}
    services = [
        link
        for link, device in enumerate(graph.links.a.tolist() if due else ())
        if device < graph.hierarchy.hosts and device not in computes
    ]
    built = _speeds(graph, services, fabric.names.__getitem__)
    hosts = {name: name for name in due if name in built}
    shared = Counter(
        (name, host) for name in due for host in built for leaf in due[name] if leaf in built[host]
    )
    for (name, host), _ in shared.most_common():
        if name not in hosts and host not in hosts.values():
            hosts[name] = host
    faults: list[Fault] = []
    for name, links in due.items():
        if name in hosts:
            faults += _differences(hosts[name], links, built[hosts[name]])
        else:
            count = counted(sum(map(len, links.values())), "link")
            faults.append(_fault("missing-device", name, f"is planned with {count}, and absent"))
    return set(hosts.values()), faults


def _speeds(
    graph: FabricGraph, chosen: list[int], leaf_name: Callable[[int], str]
) -> dict[str, _Speeds]:
    links, devices = graph.links, defaultdict[str, _Speeds](dict)
    for link in chosen:
        leaves = devices[graph.device_names[links.a[link]]]
        leaves.setdefault(leaf_name(int(links.b[link])), []).append(int(links.gbps[link]))
    return dict(devices)


def _differences(host: str, due: _Speeds, built: _Speeds) -> Iterator[Fault]:
    for leaf in due | built:
        wanted, found = sorted(due.get(leaf, ())), sorted(built.get(leaf, ()))
        for _ in wanted[len(found) :]:
            yield _fault("missing-link", host, f"a link to {leaf} is absent", leaf)
        for _ in found[len(wanted) :]:
            yield _fault("extra-link", host, f"a link to {leaf} is not in the plan", leaf)
        for due_gbps, gbps in zip(wanted, found, strict=False):
            if gbps and gbps != due_gbps:
                words = f"a link to {leaf} runs at {gbps} Gb/s; the plan has {due_gbps}"
                fault = _fault("speed", host, words, leaf)
                yield fault.model_copy(update={"gbps": gbps, "expected_gbps": due_gbps})


def _fault(difference: Difference, device: str, detail: str, *peers: str) -> Fault:
    return Fault(
        kind="differs-from-plan", difference=difference, device=device, detail=detail, peers=peers
    )
