"""Whether a design is one that its instance allows."""

import math
from collections import Counter

from fabopt.catalog.catalog import SECTIONS
from fabopt.fabric.description import Fabric
from fabopt.fabric.port_rules import (
    FEWEST_UPLINKS,
    ISLAND_RATIO,
    LEAF_RATIO,
    PATH_RATIO,
    POD_RATIO,
    rules_of,
)
from fabopt.fabric.topology.kinds import topology_named
from fabopt.instance.choice import Range, allows, listed
from fabopt.instance.fabric import DEFAULT_TOPOLOGY, FabricChoice
from fabopt.solution.blocks import ComputeResult, Cost
from fabopt.solution.goal import objective_of
from fabopt.solution.growth_records import Purchase
from fabopt.solution.solution import Solution
from fabopt.verification.counts import island_tier, tier_ratios
from fabopt.verification.faults import Problems, differences, shown

_AS_GIVEN = ("nodes_per_rack", "media", "branded_optics", "manager_ports", "peer_links", "sharp")
_ALWAYS_MADE = ("rails", "planes", "nic_ports", "leaf_position")
_MADE_BY_SOME = ("rails_meet_tier", "pod_gpus", "uplink_gbps")
_MARGIN = 1e-6


def obeys(field: str, choice: object, value: object) -> Problems:
    if not allows(choice, value):
        yield f"{field}: is {shown(value)}, and the instance asks for {shown(choice)}"


def check_compute(solution: Solution, compute: ComputeResult) -> Problems:
    """The servers are permitted ones, in whole nodes."""
    asked = solution.instance.compute
    node = solution.catalog.nodes.get(compute.node)
    if node is None or compute.nic not in solution.catalog.nics:
        yield f"compute: the solution's catalog lacks {compute.node} or {compute.nic}"
        return
    yield from obeys("compute.node", asked.node, compute.node)
    yield from obeys("compute.nic", asked.nic or node.nic, compute.nic)
    yield from obeys("compute.gpus", asked.gpus, compute.gpus)
    if compute.gpus < 1 or compute.gpus % node.gpus or compute.spare_nodes < 0:
        yield f"compute: its GPUs and spares are not whole nodes of {node.name}"
    spares, islands = asked.spare_nodes, solution.instance.fabric.islands
    is_free = objective_of(solution.instance).counts_failures or (solution.jobs and not islands)
    if spares is None and not is_free:
        spares = sum(island.spare_nodes or 0 for island in islands or ())
    yield from obeys("compute.spare_nodes", spares, compute.spare_nodes)


def check_own_figures(solution: Solution) -> Problems:
    """The embedded parts and constants carry the numbers that the instance gives for them."""
    overlay = solution.instance.catalog
    given = [("time_model", overlay.time_model, solution.time_model)]
    for section in SECTIONS:
        entries, patches = getattr(solution.catalog, section), getattr(overlay, section)
        given += [
            (f"catalog.{section}.{n}", patches[n], entries[n]) for n in entries if n in patches
        ]
    for where, patch, entry in given:
        for field, value in patch.items():
            if isinstance(value, int | float):
                yield from obeys(f"{where}.{field}", value, getattr(entry, field, value))


def check_budget(solution: Solution, cost: Cost | Purchase) -> Problems:
    for field, limit_usd in solution.instance.budget:
        if limit_usd is not None and (usd := getattr(cost, field)) > limit_usd + 0.005:
            yield f"budget.{field}: is ${limit_usd:,.2f}, and the design costs ${usd:,.2f}"


def check_decisions(solution: Solution, compute: ComputeResult, fabric: Fabric) -> Problems:
    """A decision that the design does not have, such as pods in two tiers, binds nothing."""
    asked = solution.instance.fabric
    for name in _AS_GIVEN:
        yield from obeys(f"fabric.{name}", (getattr(asked, name),), getattr(fabric, name))
    yield from obeys("fabric.tier_count", asked.tier_count, fabric.tier_count)
    yield from obeys("fabric.core_hall", asked.core_hall, fabric.core_hall)
    yield from _islands(asked, fabric)
    if asked.tiers and len(asked.tiers) != len(fabric.tiers):
        yield from obeys("fabric.tier_count", len(asked.tiers), len(fabric.tiers))
    elif fabric.tiers:
        yield from obeys("fabric.topology", asked.topology or DEFAULT_TOPOLOGY, fabric.topology)
        for name in (*_ALWAYS_MADE, *_MADE_BY_SOME):
            if (value := getattr(fabric, name)) is not None:
                yield from obeys(f"fabric.{name}", getattr(asked, name), value)
        if island_tier(fabric) is not None or not topology_named(fabric.topology).joins_islands:
            yield from obeys("fabric.island_gpus", asked.island_gpus, fabric.island_gpus)
        yield from _switches(solution, fabric)
        yield from _ports_and_counts(solution, fabric)
        yield from _ratios(solution, compute, fabric)


def _islands(asked: FabricChoice, fabric: Fabric) -> Problems:
    if not asked.islands:
        return
    left = Counter((island.hall, island.nodes, island.spare_nodes) for island in fabric.islands)
    # Those that say most go first, so that a vaguer one does not take their match.
    for island in sorted(asked.islands, key=lambda island: island.spare_nodes is None):
        wanted = island.hall, island.nodes, island.spare_nodes
        match = next((key for key in left if left[key] and all(map(allows, wanted, key))), None)
        if match is None:
            yield f"fabric.islands: none is the {shown(island)} that the instance asks for"
            return
        left[match] -= 1
    yield from differences("fabric.islands: their number", len(fabric.islands), len(asked.islands))


def _switches(solution: Solution, fabric: Fabric) -> Problems:
    asked = solution.instance.fabric
    choices = [tier.switch or asked.switch for tier in asked.tiers or ()]
    choices = choices or [asked.switch] * len(fabric.tiers)
    models = [solution.catalog.switches[tier.switch] for tier in fabric.tiers]
    for index, (choice, model) in enumerate(zip(choices, models, strict=True)):
        yield from obeys(f"fabric.tiers[{index}].switch", choice, model.name)
        if choice is None and not model.is_tried_by_default:
            yield f"fabric.tiers[{index}].switch: {model.name} serves there only when named"
        if fabric.sharp and not model.sharp:
            yield f"fabric.sharp: {model.name} cannot reduce in the network"
    each_is_named = asked.tiers and all(len(listed(choice)) == 1 for choice in choices[:2])
    if len({model.vendor for model in models}) > 1 and not each_is_named:
        yield "fabric.tiers: the switches come from several vendors"


def _ports_and_counts(solution: Solution, fabric: Fabric) -> Problems:
    pairs = zip(solution.instance.fabric.tiers or (), fabric.tiers, strict=False)
    for index, (asked, tier) in enumerate(pairs):
        field = f"fabric.tiers[{index}]"
        yield from obeys(f"{field}.count", asked.count, tier.count)
        if tier.up:  # On the top tier, `up` only holds ports free.
            yield from obeys(f"{field}.up", asked.up, tier.up)
        if index == 0:
            yield from obeys(f"{field}.spare", asked.spare, tier.spare)
        if index == 0 or tier.up or not topology_named(fabric.topology).joins_islands:
            yield from obeys(f"{field}.down", asked.down, tier.down)
        elif asked.down is not None:
            # The top tier may be part-filled, and its ports are counted in whole cages.
            most = asked.down.max if isinstance(asked.down, Range) else max(listed(asked.down))
            modes = solution.catalog.switches[tier.switch].modes
            cage = max(mode.ports_per_cage for mode in modes if mode.gbps == fabric.uplink_gbps)
            if most is not None and tier.down >= most + cage:
                yield from obeys(f"{field}.down", Range[int](max=most), tier.down)


def _ratios(solution: Solution, compute: ComputeResult, fabric: Fabric) -> Problems:
    """A ratio stands for the fewest uplinks that do not exceed it. Default limits hold too."""
    instance = solution.instance
    islands = island_tier(fabric)
    rules = rules_of(instance.fabric, instance.has_workload)
    ratios = tier_ratios(fabric, solution.catalog.nics[compute.nic].gbps // fabric.nic_ports)
    for index, (tier, ratio) in enumerate(zip(fabric.tiers, ratios, strict=True)):
        rule = POD_RATIO
        field = f"tiers[{index}]: its ratio"
        if index == 0:
            rule, field = LEAF_RATIO, "leaf_oversubscription"
        elif index == islands:
            rule, field = ISLAND_RATIO, "island_oversubscription"
        choice = getattr(instance.fabric, field, None)
        low = choice.min if isinstance(choice, Range) else None
        wanted = [_fewest_uplinks(ratio * tier.up, each) for each in listed(choice)]
        if tier.up and (
            ratio > rules[rule].high * (1 + _MARGIN)
            or tier.up not in (wanted or [tier.up])
            or (low and tier.up > _fewest_uplinks(ratio * tier.up, low))
        ):
            limit = shown(choice) if choice else f"at most {rules[rule].high:g} by default"
            yield f"fabric.{field}: is {ratio:g}, and the instance asks for {limit}"
    path = max(ratios[0], 1) * ratios[islands] if islands else 1
    if path > rules[PATH_RATIO].high * (1 + _MARGIN):
        yield f"fabric: a whole path is at {path:g}:1, over the limit of {rules[PATH_RATIO].high:g}"


def _fewest_uplinks(down_in_uplinks: float, ratio: float) -> int:
    return max(math.ceil(down_in_uplinks / ratio - _MARGIN), FEWEST_UPLINKS)
