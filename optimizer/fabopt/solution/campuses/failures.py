"""What a job that crosses is exposed to. A failure anywhere stops all of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace

from fabopt.catalog.catalog import Catalog
from fabopt.fabric.design import Design
from fabopt.instance.instance import Instance
from fabopt.instance.job import Job, Layout
from fabopt.performance.failures import Exposure, Training, layout_has_peer
from fabopt.solution.goal import exposure_of, spare_share, training_of, unused_hosts

OF_EACH_LEAF = ("nic_ports", "nodes_per_leaf", "uplinks_per_leaf")


def joined_exposure(designs: Iterable[Design]) -> Exposure:
    """The parts of all campuses. A leaf is taken to be like those of the first."""
    exposures = [exposure_of(design) for design in designs]
    totals = sum((Counter(asdict(exposure)) for exposure in exposures), Counter[str]())
    return replace(exposures[0], **{k: n for k, n in totals.items() if k not in OF_EACH_LEAF})


def crossing_training(
    instance: Instance,
    catalog: Catalog,
    designs: Iterable[Design],
    job: Job,
    layout: Layout,
    used: int,
    given: int,
) -> tuple[Training, int]:
    """Of a job that uses so many of the nodes that it is given, with its spare nodes."""
    contexts = [design.context for design in designs]
    node, nic = contexts[0].node, contexts[0].nic
    active = sum(context.active_nodes for context in contexts)
    spares, trays = spare_share(node, sum(one.spare_nodes for one in contexts), given, active)
    trays += unused_hosts(node, used, layout.gpus)
    has_peer = layout_has_peer(layout, node.gpus)
    server = catalog, job, node, nic
    return training_of(instance, *server, used, has_peer, given - used, trays), spares
