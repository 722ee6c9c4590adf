"""What a job that crosses is exposed to. A failure anywhere stops all of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from fabopt.catalog.catalog import Catalog
from fabopt.fabric.design import Design
from fabopt.instance.instance import Instance
from fabopt.instance.job import Job, Layout
from fabopt.performance.failures import Exposure, Pool, Training, layout_has_peer
from fabopt.solution.goal import exposure_of, spare_share, training_of, unused_hosts

OF_EACH_LEAF = ("nic_ports", "nodes_per_leaf", "uplinks_per_leaf")


def joined_exposure(designs: Iterable[Design]) -> Exposure:
    """The parts of all campuses. A leaf is taken to be like those of the first."""
    exposures = [exposure_of(design) for design in designs]
    totals = sum((Counter(asdict(exposure)) for exposure in exposures), Counter[str]())
    return replace(exposures[0], **{k: n for k, n in totals.items() if k not in OF_EACH_LEAF})


class Share(NamedTuple):
    """A job's part on one campus."""

    design: Design
    gpus: int
    used: int
    given: int
    """Nodes, as are those that it uses."""


def crossing_training(
    instance: Instance, catalog: Catalog, job: Job, layout: Layout, shares: Sequence[Share]
) -> tuple[Training, int]:
    """With its spare nodes."""
    node, nic = shares[0].design.context.node, shares[0].design.context.nic
    pools, spares, trays = [], 0, 0
    for design, gpus, used, given in shares:
        context = design.context
        own, own_trays = spare_share(node, context.spare_nodes, given, context.active_nodes)
        own_trays += unused_hosts(node, used, gpus)
        pools.append(Pool(used, (own + given - used) * node.hosts + own_trays))
        spares, trays = spares + own, trays + own_trays
    used, given = sum(one.used for one in shares), sum(one.given for one in shares)
    has_peer = layout_has_peer(layout, node.gpus)
    training = training_of(instance, catalog, job, node, nic, used, has_peer, given - used, trays)
    return replace(training, pools=tuple(pools)), spares
