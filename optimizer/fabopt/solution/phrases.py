"""The wording that the terminal, the report and the notebook share. All of it is plain text."""

import math

from fabopt.fabric.costing.bill import Item
from fabopt.fabric.description import Fabric
from fabopt.fabric.topology.kinds import topology_named
from fabopt.instance.fabric import DEFAULT_TOPOLOGY
from fabopt.instance.job import Layout
from fabopt.objectives import OBJECTIVES
from fabopt.solution.blocks import Cost, DesignResult, JobResult, SearchReport
from fabopt.solution.campuses.records import SpanResult
from fabopt.wording import (
    bandwidth,
    counted,
    duration,
    percent,
    ratio,
    seconds,
    step_seconds,
)

ESTIMATED = "built in, estimated"
_LEAF_POSITIONS = {
    "top-of-rack": "at the top of each rack",
    "middle-of-row": "in the middle of each row",
    "network-racks": "in network racks",
}
_RECOMPUTE = {"none": "no", "selective": "selective", "full": "full"}


def switch_models(fabric: Fabric) -> str:
    """Leaf first: `sn5600 + tomahawk5`."""
    return " + ".join(dict.fromkeys(tier.switch for tier in fabric.tiers))


def tier_name(index: int, tier_count: int) -> str:
    if tier_count > 3:
        return ("leaf", "spine", "super-spine", "core")[index]
    return ("leaf", "spine", "core")[index]


def leaf_position(fabric: Fabric) -> str:
    return _LEAF_POSITIONS[fabric.leaf_position]


def design_sentence(solution: DesignResult) -> str:
    """What to build, or that there is nothing to."""
    compute, fabric = solution.compute, solution.fabric
    if compute is None:
        if solution.status == "infeasible":
            return "No design meets the instance's limits."
        return "No design was found, and none is ruled out."
    servers = f"{counted(compute.gpus, 'GPU')} ({compute.node})"
    if compute.spare_nodes:
        servers += f" and {counted(compute.spare_nodes, 'hot spare node')}"
    if fabric is None:
        campuses = {name for span in solution.spans for name in (span.from_, span.to)}
        site = counted(len(campuses) or 1, "campus", "campuses")
        return f"{servers} on {site}{_joined(solution.spans)}."
    leaves = "new leaves" if len(solution.leaf_positions()) > 1 else "leaves"
    return f"{servers} {fabric_phrase(fabric, leaves)}."


def _joined(spans: tuple[SpanResult, ...]) -> str:
    if len(spans) == 1:
        return f", joined by {bandwidth(spans[0].gbps)} over {spans[0].km:,g} km"
    longest_km = max((span.km for span in spans), default=0)
    return f", joined by {len(spans)} routes of up to {longest_km:,g} km" if spans else ""


def fabric_phrase(fabric: Fabric, leaves: str = "leaves") -> str:
    """What follows the servers in a sentence."""
    if not fabric.tiers:
        return "with no compute fabric"
    switches = counted(
        sum(tier.count for tier in fabric.tiers),
        f"{switch_models(fabric)} switch",
        f"{switch_models(fabric)} switches",
    )
    topology = topology_named(fabric.topology).title
    traits = [counted(fabric.rails, "rail")]
    if fabric.planes > 1:
        traits.append(counted(fabric.planes, "plane"))
    traits += [f"{leaves} {leaf_position(fabric)}", thinning(fabric)]
    return f"on a {fabric.tier_count}-tier {topology} of {switches}: {', '.join(traits)}"


def thinning(fabric: Fabric) -> str:
    """Where the fabric is oversubscribed."""
    leaf, between = fabric.leaf_oversubscription, fabric.island_oversubscription
    at_leaf = f"{ratio(leaf)} at the leaf"
    islands = f"{counted(len(fabric.islands), 'island')} of up to {fabric.island_gpus:,} GPUs"
    if between is None:
        return f"{at_leaf}, {islands} joined only by the front-end network"
    if fabric.tier_count > 2 or between > 1:
        places = f"{at_leaf}, {ratio(between)} between {islands}"
        pod = fabric.tiers[1].down / fabric.tiers[1].up if fabric.pod_gpus else 1
        whole = math.prod(max(each, 1) for each in (leaf, pod, between))
        return places + f", {ratio(whole)} end to end" * (whole > max(leaf, between, 1) * 1.005)
    return "non-blocking" if leaf <= 1 and fabric.topology == DEFAULT_TOPOLOGY else at_leaf


def layout_phrase(layout: Layout) -> str:
    """`tp 4, pp 4, dp 128; 20 virtual stages, micro-batch 1, no recompute, ZeRO-1`."""
    degrees = [
        f"{name} {degree}"
        for name in ("tp", "cp", "ep", "pp", "dp")
        if (degree := getattr(layout, name)) > 1 or name not in ("cp", "ep")
    ]
    settings = [f"{layout.virtual_stages} virtual stages"] if layout.virtual_stages > 1 else []
    settings += [f"micro-batch {layout.micro_batch}", f"{_RECOMPUTE[layout.recompute]} recompute"]
    if layout.sequence_parallel:
        settings.append("sequence parallel")
    if layout.zero_stage > 0:
        settings.append(f"ZeRO-{layout.zero_stage}")
    return f"{', '.join(degrees)}; {', '.join(settings)}"


def job_label(job: JobResult) -> str:
    return f"{job.scenario}: {job.name}" if job.scenario else job.name


def step_phrase(job: JobResult) -> str:
    """The step time against that on an ideal network."""
    slowdown = job.step_time_s / job.ideal_step_time_s - 1
    step = step_seconds(job.step_time_s, job.step_time_error)
    if slowdown <= 1e-9:
        return f"{step}, as fast as on an ideal network"
    ideal = f"the {seconds(job.ideal_step_time_s)} of an ideal network"
    return f"{step}, {percent(slowdown, 2)} over {ideal}"


def goodput_phrase(job: JobResult) -> str:
    """Goodput as built, and with enough spares that the job never waits for a repair."""
    report = job.reliability
    pools: tuple[tuple[int, str], ...] = (
        (report.spare_nodes, "hot spare"),
        (report.idle_nodes, "idle node"),
    )
    pools += ((report.spare_hosts, "idle tray"),)
    spares = " and ".join(counted(nodes, noun) for nodes, noun in pools if nodes)
    spares = (
        spares + " as spares" * bool(report.idle_nodes or report.spare_hosts) or "no hot spares"
    )
    ample = f"{percent(report.goodput_with_ample_spares)} with ample spares"
    failures = f"a failure every {duration(report.mtbf_h * 3600)}"
    return f"{percent(report.goodput)} with {spares}, {ample}; {failures}"


def price_caveat(cost: Cost) -> str | None:
    """How far the cost rests on built-in prices; None if it rests on the user's alone."""
    share = cost.builtin_price_share
    network = "the network" if share >= 1 else f"{percent(share)} of the network"
    parts = [network] if share > 0 else []
    if cost.builtin_server_price:
        # Last, they would read as part of a share.
        parts.insert(len(parts) if share >= 1 else 0, "the servers")
    if not parts:
        return None
    return f"Rests on built-in prices for {' and '.join(parts)}; put your quotes in `catalog`."


def price_origin(item: Item) -> str:
    """Whose price an item of the bill has, and whether it has a published source."""
    if item.entry is None or not item.has_builtin_price:
        return "your figure"
    is_estimate = set(item.price_fields).intersection(item.entry.estimates)
    return ESTIMATED if is_estimate else "built in, published"


def objective_label(solution: DesignResult) -> str:
    return OBJECTIVES[solution.objective_name].label(len(solution.jobs))


def objective_phrase(solution: DesignResult, value: float) -> str:
    """An objective or a bound, in its unit."""
    return OBJECTIVES[solution.objective_name].phrase(value, len(solution.jobs))


def headline_phrase(name: str | None, value: float | None) -> str:
    """For a table's row, an objective that none of its usual columns shows."""
    goal = OBJECTIVES.get(name or "")
    return goal.phrase(value) if goal and goal.headline and value is not None else ""


def gap(share: float) -> str:
    return "over 1,000%" if share > 10 else percent(share, 2)


def stop_sentence(search: SearchReport) -> str:
    """What cut the search short, with a space after it; or nothing."""
    stops = {"time limit": "Stopped at the time limit. ", "interrupt": "Interrupted. "}
    return stops.get(search.stopped_by or "", "")


def bound_sentence(solution: DesignResult, gap_asked: float) -> str:
    """The objective against its bound."""
    if solution.objective is None or solution.bound is None or solution.gap is None:
        return "Infeasible." if solution.status == "infeasible" else "Nothing is proven."
    reached = f"{objective_label(solution)} {objective_phrase(solution, solution.objective)}"
    if solution.gap == 0:
        return f"Optimal: {reached}, and no design does better (gap 0%)."
    verdict = "Optimal" if solution.status == "optimal" else "Not proven optimal"
    basis = " without the servers" * OBJECTIVES[solution.objective_name].minimizes_capital
    asked = f"gap {gap(solution.gap)}{basis}, asked {100 * gap_asked:g}%"
    bound = objective_phrase(solution, solution.bound)
    return f"{verdict}: {reached}, and no design beats {bound} ({asked})."
