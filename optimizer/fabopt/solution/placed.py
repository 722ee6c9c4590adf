"""Jobs placed on a built cluster: one record that stands alone."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fabopt import files
from fabopt.catalog.catalog import Catalog
from fabopt.instance.instance import Instance
from fabopt.instance.job import Layout
from fabopt.performance.constants import TimeModel
from fabopt.record import Record
from fabopt.solution.blocks import SearchReport, Status

# Host names go into launch files, so a saved file may hold nothing else in their place.
HOST_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"
Host = Annotated[str, Field(pattern=HOST_NAME)]
MAX_HOST_PORTS = 1024


class SlurmRequest(Record):
    """How to get a baseline from Slurm."""

    plugin: Literal["topology/tree", "topology/block"]
    """Where the topology is not of blocks, the latter means a block for each scale-up domain."""
    options: tuple[Annotated[str, Field(pattern=r"^--[a-z-]+(=[0-9]+)?$")], ...] = ()
    """For `sbatch`, beside the number of nodes."""
    release: Literal["22.05"] | None = None
    """Set if that release chooses better than today's."""


class PlacedJob(Record):
    """Where one job runs, and how fast."""

    name: str
    gpus: int
    layout: Layout
    step_time_s: float
    step_time_error: float | None = None
    """The mean error on published runs of its class; null if there are none."""
    baseline_step_time_s: float | None
    """The same layout on Slurm's best choice, in name order; null if it cannot run there."""
    ideal_step_time_s: float
    exposed_s: float
    """The part of the step that waits on traffic."""
    baseline_exposed_s: float | None
    memory_gib: float
    mfu: float
    breakdown: dict[str, float]
    moved_ranks: int | None = None
    """By a repair."""
    replaced: dict[Host, Host] = {}
    """By a repair: each failed host, and the one that took its ranks."""
    baseline_request: SlurmRequest | None = None
    baseline_hosts: str
    """As a host list; empty if Slurm would keep the job waiting."""
    hosts: tuple[Host, ...]
    """In rank order: each runs the next `gpus_per_host` ranks."""
    idle_hosts: str = ""
    """As a host list: held without ranks, as in a solution, for their share of the uplinks."""


class PlacedUnit(Record):
    """A leaf group, pod, island, hall or whole fabric."""

    hosts: str
    """As a host list."""
    exit_gbps: NonNegativeFloat | None
    """Null is no limit."""


class PlacedLevel(Record):
    """All units of one kind."""

    name: str
    latency_s: NonNegativeFloat
    gpu_gbps: NonNegativeFloat | None
    units: tuple[PlacedUnit, ...]
    rails: PositiveInt = 1
    """Those that each unit keeps apart."""


class PlacedBundles(Record):
    """So many parallel links, of so many Gb/s in all, to each of some switches."""

    peers: str
    """As a host list, in which `s0` is the first of the `switches`."""
    links: PositiveInt
    gbps: PositiveFloat


class PlacedPorts(Record):
    """One port of each of some hosts."""

    hosts: str
    port: PositiveInt
    gbps: PositiveFloat


class PlacedSwitch(Record):
    """What is plugged into a switch. A link between two is listed at the earlier."""

    tier: NonNegativeInt
    bundles: tuple[PlacedBundles, ...]
    ports: tuple[PlacedPorts, ...]


class PlacedLinks(Record):
    """The links of a file of cables."""

    host_ports: Annotated[int, Field(gt=0, le=MAX_HOST_PORTS)]
    switches: tuple[PlacedSwitch, ...]


class PlacedFabric(Record):
    """The cluster as the time model saw it."""

    node: str
    nic: str
    gpus_per_host: int
    hosts: str
    free_hosts: str
    """Those that the search could use."""
    domains: tuple[str, ...]
    """The hosts of each scale-up domain, where a domain has several."""
    levels: tuple[PlacedLevel, ...]
    """Innermost first."""
    latency_s: NonNegativeFloat
    adaptive_routing: bool
    spraying: bool = False
    """With neither, flows are hashed."""
    uplink_gbps: PositiveFloat = 400
    gpu_ports: PositiveInt = 1
    rails_meet: bool
    sharp: bool
    links: PlacedLinks | None = None
    """If set, the jobs are timed flow by flow on these, and `levels` are only estimates."""


class Placed(Record):
    """The answer of `place`, with its proof, or the reason why there is none."""

    format_version: Literal[1, 2] = 2
    kind: Literal["placement"] = "placement"
    name: str
    status: Status
    objective: float | None = None
    """A lone job's step time, or the weighted mean of each job's time over its ideal."""
    bound: float | None = None
    """No assignment of the free hosts, under any permitted layouts, has a lower objective."""
    gap: float | None = None
    is_repair: bool = False
    """If so, the bound is for assignments that move no ranks but those of failed hosts."""
    missing_nodes: int | None = None
    """Slurm nodes, that is, hosts."""
    explanation: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The nodes that could get no ranks, and why."""
    jobs: tuple[PlacedJob, ...] = ()
    fabric: PlacedFabric | None = None
    search: SearchReport
    fabopt_version: str
    instance: Instance
    catalog: Catalog
    """The entries that the jobs use."""
    time_model: TimeModel

    def save(self, path: files.StrPath) -> None:
        """Writes the placement as JSON, whole or not at all."""
        files.write_record(path, self)
