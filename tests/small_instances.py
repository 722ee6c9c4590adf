"""Seeded instances that are small enough for brute force, with limits that often bind."""

import math
import random
from itertools import islice

import fabopt
from brute_force import DesignScorer
from every_design import POSITIONS, designs_of, every_context, every_shape, every_way
from fabopt.fabric.costing.totals import RACKS, TRUNK_FIBERS, WATTS

OBJECTIVES = ("step_time", "step_time", "cost", "goodput", "cost_per_token", None)
NODE = {"gpu": "h100-sxm", "gpus": 2, "nic": "connectx-7", "nics": 2}


def small_instance(seed, objective=None, most_designs=1_500):
    """A few two-GPU nodes on switches of 6 to 12 ports. Without `objective`, any or no job."""
    rng = random.Random(seed)
    halls = rng.choice([1, 2, 2, 3, 3, 4, 4, 5])
    nodes = rng.randint(max(3, halls + 1), 10 if halls < 3 else 8)
    objective = objective or rng.choice(OBJECTIVES)
    data = {
        "name": f"small-{seed}",
        "compute": {"node": "pair", "gpus": 2 * nodes, "spare_nodes": rng.choice([0, 0, 0, 1])},
        "catalog": _catalog(rng, rng.choice([6, 8, 10])),
        "fabric": _fabric(rng),
    }
    sides = ["lean", {"endpoints": []}]
    data["networks"] = rng.choice(
        sides + ["none"] * 5 * ("frontend-joined" not in data["fabric"]["topology"])
    )
    more = rng.choices(range(halls), k=nodes - halls + rng.randint(2, 3))
    data["site"] = {"halls": [_hall(rng, h, 1 + more.count(h)) for h in range(halls)]}
    if objective:
        data |= _work(rng, nodes) | {"objective": objective}
    if objective in ("goodput", "cost_per_token"):
        data["compute"]["spare_nodes"] = rng.choice([None, None, None, 0, 1, [0, 2]])
        data["reliability"] = {
            "optical_link_mttf_years": rng.choice([0.2, 70]),
            "gpu_mttf_years": 0.3,
            "node_repair_h": rng.choice([24, 150]),
        }
    if objective and rng.random() < 0.2:
        data["compute"]["gpus"] = [2 * nodes, 2 * nodes + 2]
    for pin in _pins(rng, data):
        if _has_at_most(data, most_designs):
            break
        pinned = data | {"fabric": data["fabric"] | pin}
        if _some_designs(pinned, random.Random(seed), 1, most_shapes=40):
            data = pinned
    _set_limits(data, rng)
    return data


def _set_limits(data, rng):
    """Close to what one design takes, so that they leave room and yet rule out others.

    In one case of five they fall just short of it.
    """
    halls, objective = data["site"]["halls"], data.get("objective")
    is_short, has_budget = rng.random() < 0.2, rng.random() < 0.45
    is_narrow = [rng.random() < (0.1 if has_budget else 0.6) for _ in halls]
    designs = _some_designs(data, rng, 40 if has_budget else 6)
    if not designs:
        return
    design = min(designs, key=lambda design: design.totals.usd)
    if objective == "cost":
        slowdown = DesignScorer(design.context).worst_slowdown
        design = min(designs[:6], key=slowdown)
        data["max_slowdown"] = round(min(slowdown(design), 9) + 1e-6, 6)
    for hall, taken, narrow in zip(halls, design.hall_totals.tolist(), is_narrow, strict=True):
        needed_kw = taken[WATTS] / 1000 + (-0.1 if is_short else rng.uniform(0.01, 0.3))
        hall["power_kw"] = round(max(hall["power_kw"], needed_kw + has_budget), 2)
        hall["rows"] = max(hall["rows"], math.ceil(taken[RACKS] / hall["racks_per_row"]))
        if narrow:
            racks = max(int(taken[RACKS]) - is_short, 1)
            hall["reserved_racks"] = hall["rows"] * hall["racks_per_row"] - racks
        if rng.random() < 0.1:
            hall["max_fibers"] = int(taken[TRUNK_FIBERS]) + rng.randint(1, 8)
    if has_budget:
        usd = round(design.totals.usd * rng.uniform(0.8 if is_short else 1, 1.02))
        total_usd = usd + design.context.servers_usd
        data["budget"] = rng.choice([{"network_usd": usd}, {"total_usd": total_usd}])


def _some_designs(data, rng, count, most_shapes=300):
    """Of the fewest nodes, and that can be cabled, whatever they take of the halls."""
    context = next(every_context(fabopt.parse_instance(data)))
    shapes, ways = list(islice(every_shape(context), most_shapes)), every_way(context)
    by_shape = (list(designs_of(context, shape, ways)) for shape in rng.sample(shapes, len(shapes)))
    drawn = (one for designs in by_shape for one in rng.sample(designs, min(len(designs), 2)))
    return list(islice((one for one in drawn if math.isfinite(one.totals.usd)), count))


def plain_instance(seed, objective):
    """One job on up to two tiers, in one or two halls with room to spare."""
    rng = random.Random(seed)
    nodes, count = rng.randint(4, 8), rng.choice([1, 2])
    fabric = {"switch": ["twin", "plain"], "tier_count": [1, 2], "planes": 1}
    data = {
        "compute": {"node": "pair", "gpus": 2 * nodes, "spare_nodes": 0},
        "catalog": _catalog(rng, 10),
        "fabric": fabric | {"uplink_gbps": 400, "leaf_position": "middle-of-row"},
        "networks": "none",
        "jobs": [_job(rng)],
        "objective": objective,
        "max_slowdown": 10,
    }
    halls = [
        _hall(rng, index, nodes // count + 2, 0.8) | {"rows": 9} | _fibers(rng)
        for index in range(count)
    ]
    return data | {"site": {"halls": halls}}


def _catalog(rng, plain_cages):
    return {
        "nodes": {"pair": NODE | {"rack_units": 4, "power_kw": 3, "price_usd": 50_000}},
        "nics": {"connectx-7": {"adaptive_routing": ["ethernet"], "spraying": True}},
        "switches": {
            "twin": _switch(rng, rng.choice([3, 4]), 2),
            "plain": _switch(rng, plain_cages, 1),
        },
    }


def _has_at_most(data, designs):
    """Counting those that turn out not to fit."""
    for context in every_context(fabopt.parse_instance(data)):
        if not len(ways := every_way(context)):
            continue
        cores = 1 if "core_hall" in data["fabric"] else len(context.halls)
        each = 2 + cores * len(ways)
        designs -= each * len(list(islice(every_shape(context), designs // each + 1)))
        if designs < 0:
            return False
    return True


def _switch(rng, cages, per_cage):
    splits = rng.choice([(1, 2), (1, 2), (1, 2, 4)])
    return {
        "vendor": "acme",
        "cages": cages,
        "modes": [
            {
                "protocol": "ethernet",
                "gbps": 400 // n,
                "lane_gbps": 100,
                "ports_per_cage": n * per_cage,
            }
            for n in splits
        ],
        "rack_units": rng.choice([1, 2, 4]),
        "power_w": rng.choice([100, 200, 500]),
        "latency_ns": rng.choice([300, 700]),
        "price_usd": rng.randrange(1000, 9000, 100),
        "adaptive_routing": (draw := rng.random()) < 0.4,
        "spraying": 0.3 < draw < 0.6,
    }


def _fabric(rng):
    others = [
        ["rail-only"],
        ["dragonfly+"],
        ["frontend-joined"],
        ["clos", "rail-only", "dragonfly+"],
    ]
    topology = rng.choice([["clos"]] * 4 + others)
    tiers = rng.choice([[1, 2], [1, 2], [1, 2, 3], [2, 3], [3], [4]])
    if topology[-1] in ("dragonfly+", "frontend-joined"):
        tiers = [1, 2, 3] if topology == ["frontend-joined"] else [1, 2]
    fabric = {"topology": topology, "tier_count": tiers, "switch": ["twin", "plain"]}
    if "rail-only" not in topology and rng.random() < 0.1:
        fabric |= {"nic_ports": 2, "planes": 1}
    return fabric


def _pins(rng, data):
    fabric = data["fabric"]
    pins = [
        {"switch": rng.choice(fabric["switch"])},
        {"leaf_position": rng.choice(POSITIONS[1:] * 2 + POSITIONS)},
        {"planes": fabric.get("planes") or rng.choice([1, 1, 2])},
        {"uplink_gbps": rng.choice([400, 400, 200])},
        {"rails": 2 if "rail-only" in fabric["topology"] else rng.choice([1, 2])},
        {"core_hall": max(data["site"]["halls"], key=lambda hall: hall["power_kw"])["name"]},
    ]
    last = [{field: [rng.choice(fabric[field])]} for field in ("topology", "tier_count")]
    return rng.sample(pins, len(pins)) + last


def _hall(rng, index, nodes, least_network_kw=0.1):
    return {
        "name": f"h{index}",
        "power_kw": round(3 * nodes + rng.uniform(least_network_kw, 2.9), 1),
        "rack_power_kw": rng.choice([7, 11, 20]),
        "rows": rng.choice([1, 3, 9]),
        "racks_per_row": rng.choice([7, 12]),
        "position_m": [index * rng.choice([20, 300, 1500]), 40 * index],
    }


def _fibers(rng):
    return {"max_fibers": rng.randint(4, 20)} if rng.random() < 0.1 else {}


def _work(rng, nodes):
    if rng.random() < 0.2:
        return {"scenarios": [{"name": name, "jobs": _jobs(rng, nodes, name)} for name in "xy"]}
    return {"jobs": _jobs(rng, nodes, "j")}


def _jobs(rng, nodes, prefix):
    count = min(rng.choice([1, 1, 2, 2, 3, 4]), nodes - 2)
    cuts = [0, *sorted(rng.sample(range(1, nodes), count - 1)), nodes]
    jobs = [_job(rng) | {"name": f"{prefix}{index}"} for index in range(count)]
    for index, job in enumerate(jobs if count > 1 else ()):
        job |= {"gpus": 2 * (cuts[index + 1] - cuts[index]), "weight": rng.choice([1, 1, 3])}
    return jobs


def _job(rng):
    model = {"layers": 4, "hidden": 2048, "ffn_hidden": 8192, "heads": 16, "vocab": 8192}
    layout = {"cp": 1, "virtual_stages": 1, "micro_batch": 2, "recompute": "none"}
    layout |= rng.choice([{"tp": 1}, {"tp": 2}, {"tp": [1, 2], "pp": rng.choice([1, 2])}])
    layout["zero_stage"] = rng.choice([1, 1, [1, 3], [0, 1]])
    if rng.random() < 0.4:
        model |= {"experts": 8, "experts_per_token": 2, "expert_ffn_hidden": 4096}
        layout["zero_stage"] = 1
    batch = rng.choice([48, 120, 240])
    return {
        "model": model,
        "seq_len": rng.choice([1024, 4096]),
        "global_batch": batch,
        "layout": layout,
    }
