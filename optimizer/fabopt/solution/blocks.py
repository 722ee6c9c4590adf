"""The blocks of a solution: its servers, halls, cost and jobs, and how its search ended."""

from typing import Literal

from fabopt.fabric.costing.hookups import Joint
from fabopt.fabric.description import Fabric
from fabopt.fabric.figures import Figures
from fabopt.instance.instance import ObjectiveName
from fabopt.instance.job import Layout
from fabopt.performance.goodput import ReliabilityReport
from fabopt.performance.pattern import Pattern
from fabopt.performance.reliability.economics import EconomicsReport
from fabopt.record import Record
from fabopt.solution.campuses.records import Crossing, SpanResult
from fabopt.solution.fleet_records import FleetResult
from fabopt.solution.source import Source
from fabopt.solution.stress import OtherWorkloads, StressCase
from fabopt.stop_reason import Stop as Stop

Status = Literal["optimal", "feasible", "infeasible", "unknown"]
NodeRanges = tuple[tuple[int, int], ...]


class ComputeResult(Record):
    """The servers. Pasted into an instance, it pins them."""

    node: str
    gpus: int
    """Hot spares come on top."""
    spare_nodes: int
    nic: str


class HallResult(Record):
    """What stands in a hall."""

    name: str
    gpus: int
    """Hot spares included."""
    power_kw: float
    power_limit_kw: float | None
    """Less what is reserved."""
    racks: int
    rack_limit: int | None
    trunk_fibers: int


class Cost(Record):
    """Capital, equal to the bill of materials."""

    network_usd: float
    by_network: dict[str, float]
    servers_usd: float
    total_usd: float
    builtin_price_share: float
    """The share of `network_usd` that rests on fabopt's own prices."""
    builtin_server_price: bool


class Cables(Record):
    """The links of one network that have the same parts and length. End `a` is the lower."""

    network: str
    links: int
    gbps: int
    length_m: float
    """Without the cords of a trunk."""
    a_part: str
    a_count: int
    """How many are bought. A whole cable is named at both ends, and counted at its wide one."""
    b_part: str
    b_count: int
    fiber: str | None
    fiber_count: int
    """The jumpers or splitters that are plugged into the transceivers."""
    joint: Joint
    is_trunk: bool


class Placement(Record):
    """Where a job's ranks run."""

    pattern: Pattern
    nodes: NodeRanges
    """First and last node of each run, in the order that the pattern is laid along."""
    idle_nodes: NodeRanges
    """Given to the job, but of no use to its layout."""
    island_nodes: tuple[int, ...]
    """How many of `nodes` are in each of the fabric's islands."""


class JobResult(Record):
    """How one job runs on the design."""

    name: str
    scenario: str | None = None
    gpus: int
    layout: Layout
    placement: Placement
    step_time_s: float
    step_time_error: float | None = None
    """The mean error on published runs of its class; null if there are none."""
    ideal_step_time_s: float
    memory_gib: float
    mfu: float
    tokens_per_s: float
    """While it runs; failures are in `reliability`."""
    breakdown: dict[str, float]
    reliability: ReliabilityReport
    crossing: Crossing | None = None
    """If it runs on several campuses."""


class SearchReport(Record):
    """What was asked of the search, and how it ended."""

    gap_asked: float
    solver: str
    stopped_by: Stop | None = None
    cost_bound_usd: float | None = None
    """No design within the gap has a lower `total_usd`."""
    source: Source | None = None
    """The files that were read, if a command saved the result."""


class DesignResult(Record):
    """The first fields of a solution: its status and, if it has a design, what that achieves."""

    format_version: Literal[1, 2] = 2
    name: str
    status: Status
    objective_name: ObjectiveName
    objective: float | None = None
    bound: float | None = None
    gap: float | None = None
    compute: ComputeResult | None = None
    fabric: Fabric | None = None
    figures: Figures | None = None
    halls: tuple[HallResult, ...] = ()
    spans: tuple[SpanResult, ...] = ()
    cost: Cost | None = None
    jobs: tuple[JobResult, ...] = ()
    fleet: FleetResult | None = None
    reliability: ReliabilityReport | None = None
    """Of the job with the most GPUs."""
    economics: EconomicsReport | None = None
    stress: tuple[StressCase, ...] = ()
    other_workloads: OtherWorkloads | None = None
    cabling: tuple[Cables, ...] = ()
    """Files in format 1 have none."""

    def leaf_positions(self) -> set[str]:
        """Several, if it has grown out of a design whose leaves stand elsewhere."""
        return {self.fabric.leaf_position} if self.fabric else set()
