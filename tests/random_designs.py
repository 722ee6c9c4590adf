"""Random designs of an instance's design space, with the partial topologies that they grew from."""

import itertools
import math

import numpy as np

import fabopt
from fabopt.fabric.records import Shape
from fabopt.fabric.stages import fullest_cages, stage_of
from fabopt.search.bounds.hall_fills import fills_of
from fabopt.search.bounds.partial_cost import PartialCost
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.candidates.tiers import Output, Sweep, add_tier
from fabopt.search.problem import Problem
from fabopt.stopping import StoppingRule
from fabopt.structs import new_record, new_table
from varied_instances import TIER_COUNTS

ROOM = 8192


def space_of(data):
    """Of its cheapest servers."""
    instance = fabopt.parse_instance(data)
    return DesignSpace(
        Problem(instance, fabopt.catalog_of(instance)).sizings[0], StoppingRule(0, math.inf)
    )


def crowded_campus(rng):
    """Up to four jobs of odd sizes, in up to seven halls with little power to spare."""
    node, per_node, node_kw = rng.choice([("hgx-h100", 8, 11)] * 3 + [("gb200-nvl72", 72, 135)])
    sizes = [
        per_node * rng.randint(3, 40 if per_node == 8 else 6) for _ in range(rng.randint(1, 4))
    ]
    jobs = [
        {"name": f"j{index}", "model": rng.choice(["llama3-8b", "mixtral-8x7b"]), "gpus": gpus}
        | {"seq_len": 4096, "global_batch": rng.choice([96, 240]), "weight": rng.choice([1, 3])}
        | {"layout": {"cp": 1, "virtual_stages": 1, "micro_batch": 1, "recompute": "full"}}
        for index, gpus in enumerate(sizes)
    ]
    shares = [rng.uniform(1, 3) for _ in range(rng.randint(2, 7))]
    each_kw = rng.uniform(1.15, 1.5) * node_kw * sum(sizes) / per_node / sum(shares)
    halls = [
        {"name": f"h{index}", "power_kw": each_kw * share + node_kw + 30}
        | {"position_m": [rng.randrange(900), 50 * index]}
        for index, share in enumerate(shares)
    ]
    topology = rng.choice(["clos", "clos", *TIER_COUNTS])
    return {
        "compute": {"node": node, "gpus": sum(sizes), "spare_nodes": rng.choice([0, 0, 2])},
        "site": {"halls": halls},
        "jobs": jobs,
        "fabric": {"topology": topology, "switch": ["qm9700", "tomahawk4"]},
        "objective": rng.choice(["step_time", "cost", "goodput", "cost_per_token"]),
    }


def random_designs(space, rng, shapes=10):
    """Each comes with a one-row table for each tier, of which the last is its finished shape."""
    for _ in range(shapes):
        if partials := _random_shape(space, rng):
            shape, core = partials[-1].shapes[0], rng.randrange(len(space.context.halls))
            # No bound has a say in what the halls can hold.
            rooms = np.minimum(space.context.halls["max_nodes"], space.context.nodes)
            for hall_nodes in _random_fills(space, shape, core, rooms, rng):
                design = space.design(shape, core, hall_nodes)
                if _can_be_built(design):
                    yield partials, design


def cheapest_designs(design, space, count):
    """Of all the ways to fill the halls with a design's shape and core hall."""
    context = space.context
    rooms = np.minimum(context.halls["max_nodes"], context.nodes)
    *first, last = fills_of(design.shape, design.core, rooms, space.campus).usd
    priced = []
    for nodes in itertools.product(*(np.flatnonzero(np.isfinite(usd)).tolist() for usd in first)):
        if 0 <= (left := context.nodes - sum(nodes)) < len(last) and math.isfinite(last[left]):
            usd = last[left] + sum(own[held] for own, held in zip(first, nodes, strict=True))
            priced.append((usd, (*nodes, left)))
    designs = (space.design(design.shape, design.core, nodes) for _, nodes in sorted(priced))
    return list(itertools.islice(filter(_can_be_built, designs), count))


def _random_shape(space, rng):
    starts = space.starts.take(slice(None))
    choices, partials, only_round = starts, [], rng.random() < 0.5
    while len(choices.shapes):
        one = choices.take(np.array([rng.randrange(len(choices.shapes))]))
        if choices is not starts:
            partials.append(one)
        if len(partials) > one.shapes[0].top:
            return partials
        choices = _with_tier(space, one, len(partials), only_round)
    return None


def _with_tier(space, one, tier, only_round, room=ROOM):
    sweep = new_record(
        Sweep, low_usd=-math.inf, high_usd=1e300, only_round=only_round, most_steps=1
    )
    out = Output(new_table(Shape, room), new_table(PartialCost, room), sweep)
    add_tier(one.shapes, one.costs, space.parts, tier, out)
    if not sweep.rows_done:
        return _with_tier(space, one, tier, only_round, 8 * room)
    return PartialTopologies(out.shapes, out.costs).take(slice(sweep.written))


def _random_fills(space, shape, core, rooms, rng):
    offered = [
        np.flatnonzero(np.isfinite(usd)).tolist()
        for usd in fills_of(shape, core, rooms, space.campus).usd
    ]
    found = set()
    for _ in range(12 if all(offered) else 0):
        nodes = [rng.choice(its) for its in offered[:-1]]
        nodes.append(space.context.nodes - sum(nodes))
        if nodes[-1] in offered[-1] and len(found) < 3:
            found.add(tuple(nodes))
    return sorted(found)


def _can_be_built(design):
    shape, context, plans = design.shape, design.context, design.footprints
    stage = stage_of(shape, context.links, int(shape.top))
    islands = [len(design.top_sizes(hall)) for hall in range(len(context.halls))]
    return (
        plans["holds_core"][design.core]
        and plans["holds_nodes"][np.array(design.hall_nodes) > 0].all()
        and sum(islands) <= shape.children[shape.top]
        and (not stage.fan or sum(fullest_cages(stage, n) for n in islands) <= shape.core_cages)
        and (design.hall_totals[:, 1] <= context.halls["power_w"] + 1e-6).all()
        and math.isfinite(design.totals.usd)
    )


def five_jobs(rng):
    data = crowded_campus(rng) | {"objective": "cost"}
    nodes = data["compute"]["gpus"] // 8
    if data["compute"]["node"] != "hgx-h100" or nodes < 20:
        return None
    job = data["jobs"][0] | {"gpus": nodes // 5 * 8}
    models = ["llama3-8b", "mixtral-8x7b"]
    jobs = [
        job | {"name": f"j{n}", "model": models[n % 2], "seq_len": 2048 << n // 2} for n in range(5)
    ]
    return data | {"jobs": jobs}
