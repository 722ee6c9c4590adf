"""Why fields conflict, where plain arithmetic shows it. Each reason holds for all the servers."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import combinations

from fabopt.catalog.parts import Switch
from fabopt.explain.hall_needs import halls_named
from fabopt.explain.reach import reach_reasons
from fabopt.fabric.context import DesignContext
from fabopt.fabric.costing.link_types import uplink_kind
from fabopt.fabric.floor.distances import campus_m
from fabopt.instance.choice import Range, listed
from fabopt.performance.training.layouts import why_no_layout
from fabopt.search.bounds.room import leaves_fit, most_ports, most_tiers, tiers_reach
from fabopt.search.problem import Problem
from fabopt.search.sizing import Sizing
from fabopt.wording import counted, in_words, money, power

_NEAR = 1.15
"""A site with so many times the servers' power is short of something else."""

Reason = Callable[[Sizing], Iterator[str]]


def reasons_for(problem: Problem, fields: Collection[str]) -> list[str]:
    """`fields` are the last words of the paths in conflict."""
    if not problem.sizings:
        return list(_islands(problem))
    # The fewest nodes of each kind ask least of the site, and the most give a job most memory.
    fewest = _fewest(problem)
    most = list({one.servers: one for one in problem.sizings}.values())
    checks: list[tuple[Reason, list[Sizing]]] = [(_no_layout, most)]
    checks += [(check, fewest) for check, names in _CHECKS if not fields or names & set(fields)]
    return [sentence for check, sizings in checks for sentence in _if_true_of_all(check, sizings)]


def reach_reasons_for(problem: Problem) -> list[str]:
    return _if_true_of_all(lambda sizing: reach_reasons(sizing.context), _fewest(problem))


def _if_true_of_all(reason: Reason, sizings: list[Sizing]) -> list[str]:
    """The sentences for the last sizing, if each one has some."""
    found = [list(reason(sizing)) for sizing in sizings]
    return found[-1] if found and all(found) else []


def _fewest(problem: Problem) -> list[Sizing]:
    return list({one.servers: one for one in reversed(problem.sizings)}.values())


def _islands(problem: Problem) -> Iterator[str]:
    if islands := problem.instance.fabric.islands:
        nodes = sum(island.nodes for island in islands)
        node, spares = problem.servers[0].node, sum(island.spare_nodes or 0 for island in islands)
        yield (
            f"The nodes of fabric.islands add up to {nodes:,} ({nodes * node.gpus:,} GPUs of "
            f"{node.name}), with {spares:,} named as spare. That is not compute.gpus with its "
            "spare nodes."
        )


def _no_layout(sizing: Sizing) -> Iterator[str]:
    for task, ideal_s in enumerate(sizing.ideals_s):
        if math.isinf(ideal_s):
            gpus = min(sizing.allotments[task] * sizing.servers.node.gpus, sizing.max_gpus[task])
            why = why_no_layout(sizing.servers.scorers_of(task)[0].scorer.workload, gpus)
            yield f"{why[0].upper()}{why[1:]}."


def _servers(sizing: Sizing) -> str:
    return counted(sizing.nodes, f"{sizing.servers.node.name} server")


def _money(sizing: Sizing) -> Iterator[str]:
    if sizing.servers_usd > (sizing.instance.budget.total_usd or math.inf):
        yield f"{_servers(sizing)} cost {money(sizing.servers_usd)} before any network."


def _power(sizing: Sizing) -> Iterator[str]:
    halls = sizing.instance.site.halls
    site_kw = sum((hall.power_kw or math.inf) - hall.reserved_kw for hall in halls)
    servers_kw = sizing.nodes * sizing.servers.node_w / 1000
    if site_kw < _NEAR * servers_kw and not any(reach_reasons(sizing.context)):
        yield (
            f"{_servers(sizing)} draw {power(servers_kw)} before any network, and the site has "
            f"{power(site_kw)} to give."
        )


def _racks(sizing: Sizing) -> Iterator[str]:
    node = sizing.servers.node
    node_kw = sizing.servers.node_w / 1000
    halls = sizing.instance.site.halls
    obstacles = {
        "needs liquid cooling, and there is only air in": (
            hall for hall in halls if (hall.cooling, node.cooling) == ("air", "liquid")
        ),
        f"is {node.rack_units} rack units high, more than a rack in": (
            hall for hall in halls if hall.rack_units < node.rack_units
        ),
        f"draws {power(node_kw)}, more than a rack may in": (
            hall for hall in halls if (hall.rack_power_kw or math.inf) < node_kw
        ),
    }
    for obstacle, unfit in obstacles.items():
        if names := [hall.name for hall in unfit]:
            yield f"One {node.name} {obstacle} {halls_named(names)}."
    rows = sizing.context.halls
    room = sum(int(hall.racks) * int(hall.nodes_per_rack) for hall in rows)
    if 0 < room < sizing.nodes:
        yield f"The racks hold {room:,} of the {_servers(sizing)}, before any switch."


def _modes(sizing: Sizing) -> Iterator[str]:
    context = sizing.context
    if not context.compute_links.from_hosts:
        modes = in_words(
            [f"{m.gbps}G {m.protocol} on {m.lane_gbps}G lanes" for m in context.nic.modes]
        )
        leaves = in_words([switch.name for switch in context.switches(0)] or ["the catalog"])
        yield f"The NIC, {context.nic.name}, runs {modes}, and shares no such mode with {leaves}."
    for tier in range(1, len(context.instance.fabric.tiers or ())):
        lower, upper = ([switch.name for switch in context.switches(t)] for t in (tier - 1, tier))
        kinds = {uplink_kind(switch) for switch in context.switches(tier - 1)}
        links = context.compute_links.between_switches
        if not any(kind in kinds and above in upper for kind, above, _ in links):
            yield f"No link can join {in_words(lower)} to {in_words(upper)}: they share no mode."


def _ports(sizing: Sizing) -> Iterator[str]:
    context = sizing.context
    for index, tier in enumerate(context.instance.fabric.tiers or ()):
        down = _least(tier.down) + (tier.spare or 0)
        up = _least(tier.up)
        models = context.switches(index)
        cages = [_cages(context, model, down, up) for model in models]
        if models and all(n > m.cages + m.uplink_cages for n, m in zip(cages, models, strict=True)):
            yield (
                f"The {down:,} ports down and {up:,} up of fabric.tiers[{index}] take at least "
                f"{cages[0]:,} cages, and {models[0].name} has "
                f"{models[0].cages + models[0].uplink_cages:,}."
            )


def _cages(context: DesignContext, model: Switch, down: int, up: int) -> int:
    """With each cage split as far as any link of the fabric could split it."""
    numbers = (
        *context.compute_links.from_hosts.values(),
        *context.compute_links.between_switches.values(),
    )
    links = [context.link_types[number] for number in numbers]
    below = [math.ceil(down / one.cabling.ends.upper_ports) for one in links if one.upper == model]
    above = [
        math.ceil(up / one.cabling.ends.lower_ports)
        for one in links
        if one.lower and uplink_kind(one.lower) == uplink_kind(model)
    ]
    return min(below, default=0) + min(above, default=0)


def _least(choice: int | tuple[int, ...] | Range[int] | None) -> int:
    return (choice.min or 0) if isinstance(choice, Range) else min(listed(choice), default=0)


def _reach_of_tiers(sizing: Sizing) -> Iterator[str]:
    context = sizing.context
    if context.compute_links.from_hosts and not tiers_reach(context):
        yield (
            f"{counted(most_tiers(context), 'tier')} of switches with at most "
            f"{most_ports(context):,} ports cannot join {sizing.nodes * context.node.nics:,} NICs."
        )


def _top_of_rack(sizing: Sizing) -> Iterator[str]:
    if not leaves_fit(sizing.context):
        yield f"No rack has the height and power for a leaf beside a {sizing.servers.node.name}."


def _rails(sizing: Sizing) -> Iterator[str]:
    node = sizing.servers.node
    if not sizing.instance.fabric.rail_counts(node.host_nics):
        yield f"The rails must divide the {counted(node.host_nics, 'NIC')} of a {node.name} host."


def _media(sizing: Sizing) -> Iterator[str]:
    context, kinds = sizing.context, sizing.instance.fabric.media
    media = [medium for medium in context.catalog.media.values() if medium.kind in (kinds or ())]
    if not media:
        return
    reach = f"The permitted media reach {max(medium.reach_m for medium in media):,g} m at most"
    apart_m = min((campus_m(*pair) for pair in combinations(context.halls, 2)), default=0)
    if apart_m and context.halls["max_nodes"].max() < sizing.nodes:
        reach += f"; the servers need several halls, which are at least {apart_m:,.0f} m apart"
        if not any(medium.fiber for medium in media):
            reach += " and are joined by transceivers only"
    yield f"{reach}."


_CHECKS: list[tuple[Reason, set[str]]] = [
    (_money, {"total_usd"}),
    (_power, {"power_kw"}),
    (_racks, {"rows", "rack_power_kw", "rack_units", "cooling", "nodes_per_rack"}),
    (_modes, {"switch", "uplink_gbps"}),
    (_ports, {"down", "up", "spare"}),
    (_reach_of_tiers, {"tier_count", "tiers"}),
    (_top_of_rack, {"leaf_position"}),
    (_rails, {"rails"}),
    (_media, {"media"}),
]
