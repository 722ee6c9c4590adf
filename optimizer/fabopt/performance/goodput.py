"""Goodput: the share of wall-clock time that becomes training progress at full speed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from fabopt.instance.running import SECONDS_PER_HOUR, CheckpointTarget, Reliability
from fabopt.performance.failures import Exposure, Hazard, Training, failure_rates, hazards
from fabopt.performance.reliability.recovery import (
    Plan,
    Progress,
    checkpoint_gb,
    progress,
    recovery_plans,
)
from fabopt.performance.reliability.spares import (
    chance_spares_suffice,
    running_share,
    slow_swap_weight,
)
from fabopt.record import Record

LEAST_GOODPUT = 1e-200
"""Keeps the time and cost of a hopeless run finite."""
AMPLE_SPARES = 10**12
"""So many that a job never waits: with these, goodput bounds that of every pool."""


class TimeLost(Record):
    """Shares of wall-clock time. With goodput they sum to 1."""

    waiting_for_repair: float
    detection: float
    restart: float
    checkpoints: float
    lost_work: float
    slowed_by_outages: float


class ReliabilityReport(Record):
    """How often a job stops, how it recovers, and what that leaves."""

    mtbf_h: float
    """Between failures that stop the job, not counting waits for a repair."""
    checkpoint_interval_s: float
    goodput: float
    spare_nodes: int
    idle_nodes: int = 0
    """The job's own nodes that its layout leaves unused. They serve as spares too."""
    spare_hosts: int = 0
    """Spare trays beside those of whole nodes."""
    goodput_with_ample_spares: float
    chance_all_nodes_up: float
    chance_spares_suffice: float
    """With all spares in one pool."""
    chance_spares_suffice_in_every_island: float
    """With no island borrowing from another."""
    checkpoint_to: CheckpointTarget
    checkpoint_gb: float
    checkpoint_s: float
    """The pause for one checkpoint."""
    recovery_from: Literal["storage", "host_memory", "peer"]
    recovery_s: float
    """Detection, restart and loading, if nothing else fails meanwhile."""
    nodes_per_leaf: int
    """The job's nodes that one leaf's failure takes down or slows."""
    leaf_failure_stops_job: bool
    """The same holds for a host link."""
    failures_per_day: dict[str, float]
    """By cause, including those that only slow the job."""
    time_lost: TimeLost


class _Outcome(NamedTuple):
    goodput: float
    running_share: float
    hazard: Hazard
    plan: Plan
    progress: Progress


def goodput_share(
    settings: Reliability, exposure: Exposure, training: Training, spare_nodes: int
) -> float:
    """Useful time over wall-clock time, in (0, 1], under the best permitted way to recover.

    It never rises with a count of parts or `nodes_per_leaf`, and never falls with `spare_nodes`,
    `nic_ports`, `uplinks_per_leaf`, `has_peer` or a node's bandwidths (to a relative 1e-9).
    `exposure.nodes` only sets the job's share of the parts.
    """
    return _best_outcome(settings, exposure, training, spare_nodes).goodput


def goodput_ceiling(
    settings: Reliability, exposure: Exposure, training: Training, spare_nodes: int
) -> float:
    """A goodput that the job does not exceed, however many of its idle nodes it puts to work.

    More nodes fail more often, which outweighs their shorter checkpoints unless the interval
    between those is fixed. Where a node has several hosts, a layout on more nodes may leave more
    trays unused, so no pool is ruled out.
    """
    if training.hosts_per_node > 1:
        spare_nodes = AMPLE_SPARES
    if settings.checkpoint_interval_s and training.idle_nodes:
        given = training.nodes + training.idle_nodes
        gpus, hosts = (each * given // training.nodes for each in (training.gpus, training.hosts))
        busy = replace(training, nodes=given, gpus=gpus, hosts=hosts, idle_nodes=0)
        pause_s = min(plan.checkpoint_s for plan in recovery_plans(settings, busy))
        settings = settings.model_copy(update={"checkpoint_s": pause_s})
    return goodput_share(settings, exposure, training, spare_nodes)


def _leaf_hosts(exposure: Exposure, training: Training) -> int:
    return (min(exposure.nodes_per_leaf, training.nodes) or 1) * training.hosts_per_node


def pool_hosts(training: Training, spare_nodes: int) -> int:
    return (spare_nodes + training.idle_nodes) * training.hosts_per_node + training.spare_hosts


def _running_apart(training: Training, hazard: Hazard, leaf_hosts: int, slow_swap: float) -> float:
    """A job that waits for one pool breaks nothing in the others, so the odds of waiting add up."""
    odds = 0.0
    for nodes, spare_hosts in training.pools:
        share = nodes / training.nodes
        loads = share * hazard.node_load, share * hazard.leaf_load
        own = running_share(spare_hosts, *loads, leaf_hosts, slow_swap)
        odds += 1 / max(own, LEAST_GOODPUT) - 1
    return 1 / (1 + odds)


def _best_outcome(
    settings: Reliability, exposure: Exposure, training: Training, spare_nodes: int
) -> _Outcome:
    plans = recovery_plans(settings, training)
    leaves = _leaf_hosts(exposure, training), slow_swap_weight(settings)
    pool = pool_hosts(training, spare_nodes)
    outcomes = []
    for hazard in hazards(settings, exposure, failure_rates(settings, exposure, training.nodes)):
        running = running_share(pool, hazard.node_load, hazard.leaf_load, *leaves)
        if training.pools and spare_nodes < AMPLE_SPARES:
            running = min(running, _running_apart(training, hazard, *leaves))
        for plan in plans:
            made = progress(settings, plan, hazard.stops_per_h / SECONDS_PER_HOUR)
            goodput = max(running * made.useful_share * hazard.speed, LEAST_GOODPUT)
            outcomes.append(_Outcome(goodput, running, hazard, plan, made))
    return max(outcomes)


def reliability_report(
    settings: Reliability,
    exposure: Exposure,
    training: Training,
    spare_nodes: int,
    islands: Sequence[tuple[int, int]] = (),
) -> ReliabilityReport:
    """Explain `goodput_share`. `islands` gives the job's nodes and the spares in each island."""
    best = _best_outcome(settings, exposure, training, spare_nodes)
    hazard, plan = best.hazard, best.plan
    rates = failure_rates(settings, exposure, training.nodes)
    leaf_hosts, each = _leaf_hosts(exposure, training), training.hosts_per_node

    def suffice(nodes: int, spare_hosts: int) -> float:
        leaf_load = hazard.leaf_load * nodes / training.nodes
        host_load = hazard.node_load / (training.nodes * each)
        return chance_spares_suffice(nodes * each, spare_hosts, host_load, leaf_load, leaf_hosts)

    pooled = suffice(training.nodes, pool_hosts(training, spare_nodes))
    in_every_island = 1.0
    for nodes, spares in islands:
        in_every_island *= suffice(
            nodes, spares * each + training.spare_hosts * nodes // training.nodes
        )
    return ReliabilityReport(
        mtbf_h=1 / hazard.stops_per_h,
        checkpoint_interval_s=best.progress.interval_s,
        goodput=best.goodput,
        spare_nodes=spare_nodes,
        idle_nodes=training.idle_nodes,
        spare_hosts=training.spare_hosts,
        goodput_with_ample_spares=goodput_share(settings, exposure, training, AMPLE_SPARES),
        chance_all_nodes_up=suffice(training.nodes, 0),
        chance_spares_suffice=pooled,
        chance_spares_suffice_in_every_island=in_every_island if islands else pooled,
        checkpoint_to=plan.target,
        checkpoint_gb=checkpoint_gb(settings, training),
        checkpoint_s=plan.checkpoint_s,
        recovery_from="peer" if plan.peer_share else plan.target,
        recovery_s=settings.detection_s + (plan.rebuild_s if plan.peer_share else plan.reload_s),
        nodes_per_leaf=min(exposure.nodes_per_leaf, training.nodes),
        leaf_failure_stops_job=hazard == hazards(settings, exposure, rates)[0],
        failures_per_day={cause: 24 * rate for cause, rate in rates._asdict().items()},
        time_lost=_time_lost(settings, best),
    )


def _time_lost(settings: Reliability, outcome: _Outcome) -> TimeLost:
    running, made = outcome.running_share, outcome.progress
    detection = outcome.hazard.stops_per_h / SECONDS_PER_HOUR * settings.detection_s
    detecting = detection / (1 + detection)
    saving = made.useful_share * outcome.plan.checkpoint_s / made.interval_s
    return TimeLost(
        waiting_for_repair=1 - running,
        detection=running * detecting,
        restart=running * max(1 - detecting - made.working_share, 0),
        checkpoints=running * saving,
        lost_work=running * max(made.working_share - made.useful_share - saving, 0),
        slowed_by_outages=running * made.useful_share * (1 - outcome.hazard.speed),
    )
