"""`audit_fabric`: from a file of cables to its faults and their prices."""

from importlib.metadata import version
from pathlib import Path
from typing import get_args

import numpy as np

from fabopt.audit.faults import Findings
from fabopt.audit.intended import Intended, has_rails, intended_by_peers
from fabopt.audit.managers import judge_managers
from fabopt.audit.plan import Plan
from fabopt.audit.records import Audit, AuditedSwitch, Fault
from fabopt.audit.service_links import uneven_service_notes
from fabopt.errors import InputError
from fabopt.fabric.graph import UNKNOWN, FabricGraph
from fabopt.fabric.imported.peers import link_counts
from fabopt.fabric.imported.survey import ImportedFabric, read_fabric
from fabopt.fabric.routing import RoutingMode
from fabopt.files import StrPath
from fabopt.instance.choice import listed
from fabopt.instance.instance import Instance
from fabopt.solution.campuses.opening import one_campus, with_host_names
from fabopt.solution.solution import Solution


def audit_fabric(
    path: StrPath,
    *,
    instance: Instance | None = None,
    plan: Solution | None = None,
    routing: RoutingMode | None = None,
    host_names: str | None = None,
    campus: str | None = None,
) -> Audit:
    """The faults in the output of `ibnetdiscover`, a table of links or a PTM graph.

    With `plan`, also every difference from that solution, whose hosts `host_names` may rename.
    Of a plan on several campuses, `campus` names the one that the file is of.
    With `instance`, the repairs, ranked by the step time that each gives back to its jobs under
    `routing`: by default that of the instance's switches, or else of the plan's.
    """
    _check_options(instance, plan, routing, host_names)
    if plan:
        plan = one_campus(with_host_names(plan, host_names) if host_names else plan, campus)
    elif campus is not None:
        raise InputError("campus: it names a campus of a plan, so give a plan too")
    fabric = read_fabric(path)
    intended, differences, notes = intended_by_peers(fabric), [], fabric.notes
    managers: set[str] = set()
    of_managers: list[Fault] = []
    if plan:
        planned = _graph(plan)
        beside = Plan(fabric, planned)
        managers, of_managers = judge_managers(fabric, planned, beside.built_name)
        intended, differences = beside.intended(intended), list(beside.differences(managers))
        notes += tuple(beside.notes)
    else:
        notes += tuple(uneven_service_notes(fabric))
        if not has_rails(fabric):
            notes += ("The hosts' ports follow no rails, so only their speeds are judged.",)
    findings = Findings(fabric, intended)
    faults = *findings.faults, *differences
    graph, hierarchy = fabric.graph, fabric.graph.hierarchy
    blocks = fabric.groups[0][fabric.compute_hosts]
    names = np.array(fabric.names, object)[fabric.compute_hosts]
    members = np.split(names, np.searchsorted(blocks, np.arange(1, len(fabric.homes))))
    audit = Audit(
        name=Path(path).name,
        format=fabric.format,
        switches=len(fabric.names) - hierarchy.hosts,
        adapters=int((graph.links.a < hierarchy.hosts).sum()) + fabric.aggregation_nodes,
        links=len(fabric.cables) + fabric.aggregation_nodes,
        aggregation_nodes=fabric.aggregation_nodes,
        hosts=hierarchy.active_nodes,
        tiers=tuple(np.bincount(graph.devices.tier)[1:].tolist()),
        rails=fabric.rails,
        planes=fabric.planes,
        islands=_islands(fabric),
        plan=plan.name if plan else None,
        faults=(*(f for f in faults if f.device not in managers), *of_managers),
        notes=notes,
        blocks=tuple(tuple(hosts) for hosts in members),
        topology=_switches(fabric, intended),
        fabopt_version=version("fabopt"),
    )
    if instance is None:
        return audit
    from fabopt.audit.pricing import price

    if (
        plan
        and plan.fabric
        and not (len(listed(instance.fabric.switch)) == 1 or instance.fabric.tiers)
    ):
        tiers = plan.fabric.as_choice().tiers
        instance = instance.model_copy(
            update={"fabric": instance.fabric.model_copy(update={"tiers": tiers})}
        )
    prices = price(fabric, intended, findings.works, instance, routing)
    return audit.model_copy(update=prices._asdict() | {"notes": audit.notes + prices.notes})


def _check_options(
    instance: Instance | None, plan: Solution | None, routing: str | None, host_names: str | None
) -> None:
    if routing and routing not in get_args(RoutingMode):
        raise InputError(f"routing: {routing!r} is none of {', '.join(get_args(RoutingMode))}")
    if routing and not instance:
        raise InputError("routing: it prices repairs, so give an instance too")
    if host_names and not plan:
        raise InputError("host_names: it names the hosts of a plan, so give a plan too")
    if instance and not instance.jobs:
        raise InputError(f"{instance.name}: jobs: there is none to price; list those that run now")


def _graph(plan: Solution) -> FabricGraph:
    from fabopt.fabric.wiring import graph_of
    from fabopt.solution.opening import design_of

    return graph_of(design_of(plan))


def _islands(fabric: ImportedFabric) -> int:
    """Under two tiers with a core, the whole fabric is one."""
    hierarchy = fabric.graph.hierarchy
    is_whole = hierarchy.topology.has_core and hierarchy.tier_count < 3
    return 1 if is_whole else len(np.unique(fabric.groups[hierarchy.top - 1][fabric.compute_hosts]))


def _switches(fabric: ImportedFabric, intended: Intended) -> tuple[AuditedSwitch, ...]:
    hosts, links, count = fabric.graph.hierarchy.hosts, fabric.graph.links, len(intended.names)
    uplinks = link_counts(links.a, links.b, (count, count))
    blocks = np.append(fabric.groups[0], [UNKNOWN] * (count - len(fabric.names))).astype(int)
    of_hosts, ports = np.nonzero(intended.port_leaves >= len(fabric.names))
    blocks[intended.port_leaves[of_hosts, ports]] = blocks[of_hosts]
    return tuple(
        AuditedSwitch(
            name=intended.names[switch],
            tier=intended.tier[switch],
            block=None if blocks[switch] == UNKNOWN else int(blocks[switch]),
            uplinks=tuple(
                (uplinks.indices[slice(*uplinks.indptr[switch : switch + 2])] - hosts).tolist()
            ),
            is_absent=switch >= len(fabric.names),
        )
        for switch in range(hosts, count)
    )
