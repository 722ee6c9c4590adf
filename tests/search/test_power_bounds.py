"""The bounds on power, racks and cages keep a design whose halls have just what it needs."""

import itertools
import math
import random

import numpy as np
import pytest

from fabopt.fabric.costing.totals import WATTS
from fabopt.fabric.records import OPTICS
from fabopt.fabric.stages import Stage, fullest_cages
from fabopt.search.bounds.core_cost import core_bounds
from fabopt.search.bounds.hall_fills import tighten_bounds
from fabopt.search.bounds.shape_cost import cages_house
from fabopt.search.candidates import growing
from fabopt.search.candidates.growing import Grower, LeafQueue
from fabopt.stopping import StoppingRule
from random_designs import random_designs, space_of
from varied_instances import varied_instance


def campus(seed):
    """Up to six halls, some of them beyond the reach of the coolest optics."""
    rng = random.Random(seed)
    node, per_node = rng.choice([("hgx-h100", 8), ("dgx-b300", 8), ("gb200-nvl72", 72)])
    halls = [
        {"name": f"h{index}", "position_m": [rng.choice([0, 150, 400, 700]), 60 * index]}
        | {"power_kw": rng.uniform(1_500, 4_000)}
        for index in range(rng.randint(2, 6))
    ]
    return {
        "compute": {"node": node, "gpus": rng.randint(500, 1_400) // per_node * per_node},
        "site": {"halls": halls},
        "fabric": {"switch": ["qm9700", "tomahawk5"], "island_oversubscription": {"max": 4}},
    }


def with_no_power_to_spare(data, design):
    drawn_kw = design.hall_totals[:, WATTS] / 1000
    halls = [
        hall | {"power_kw": kw + hall.get("reserved_kw", 0) + 1e-6}
        for hall, kw in zip(data["site"]["halls"], drawn_kw.tolist(), strict=True)
    ]
    return data | {"site": data["site"] | {"halls": halls}}


def grown_again(space, partials):
    """The same topologies tier by tier, as another space lists them. None if it drops one."""
    grower = Grower(space.parts, bool(partials[-1].costs[0].is_round), StoppingRule(0, math.inf))
    rows = space.starts.take(slice(None))
    rows = rows.take(rows.costs["family"] == partials[0].costs[0].family)
    for tier, ((shape,), (cost,)) in enumerate(partials):
        is_alike = rows.costs["block_nodes"] == cost.block_nodes
        for name in ("topology", "tier_count", "position", "nic_ports", "spare_children"):
            is_alike &= rows.shapes[name] == shape[name]
        is_alike &= (rows.shapes["slices"] == shape.slices).all(axis=1)
        grown = [some for some, _ in grower.with_tier(rows.take(is_alike), tier, -math.inf, 1e300)]
        if not grown:
            return None
        rows = grown[0].joined(*grown[1:])
        is_same = (rows.shapes["up"][:, :tier] == shape.up[:tier]).all(axis=1)
        for name in ("link", "children", "spread", "classes"):
            is_same &= (rows.shapes[name][:, : tier + 1] == shape[name][: tier + 1]).all(axis=1)
        rows = rows.take(is_same)
    return rows if len(rows.shapes) else None


def check_tight_halls(data, rng):
    checked = 0
    if not data.get("site", {}).get("halls"):
        return 0
    for partials, loose in itertools.islice(random_designs(space_of(data), rng, 6), 0, None, 3):
        space = space_of(with_no_power_to_spare(data, loose))
        context, design = space.context, space.design(loose.shape, loose.core, loose.hall_nodes)
        # The side networks may follow the halls' sizes.
        if not np.allclose(design.hall_totals, loose.hall_totals, rtol=1e-12):
            continue
        shapes, (cost,) = grown_again(space, partials).take(slice(1))
        site = context.links, context.halls, context.site
        bounds_usd, rooms = core_bounds(shapes, *site, space.side_floors)
        assert (rooms[0] >= design.hall_nodes).all()
        tighten_bounds(shapes, bounds_usd, rooms, space.campus, math.inf)
        assert max(cost.bound_usd, bounds_usd[0, design.core]) <= design.totals.usd + 1e-3
        checked += 1
    return checked


@pytest.mark.parametrize("instance", [campus, lambda seed: varied_instance(seed, jobs=False)])
def test_a_design_that_takes_all_the_power_of_every_hall_is_kept(instance):
    assert sum(check_tight_halls(instance(seed), random.Random(seed)) for seed in range(40)) > 20


def test_the_cages_house_the_nodes_just_if_some_number_of_islands_in_each_hall_does():
    rng, answers = random.Random(0), set()
    for _ in range(200):
        stage = Stage(8, 4, rng.randint(1, 5), 1, rng.randint(1, 3), 2, 2, 1, OPTICS)
        rooms, size, cages = [rng.randint(0, 25) for _ in range(3)], rng.randint(3, 9), 6
        most = max(
            sum(min(count * size, room) for count, room in zip(counts, rooms, strict=True))
            for counts in itertools.product(*(range(room // size + 2) for room in rooms))
            if sum(fullest_cages(stage, count) for count in counts) <= cages
        )
        assert cages_house(np.array(rooms), size, stage, cages, most)
        assert not cages_house(np.array(rooms), size, stage, cages, most + 1)
        answers.add(most == sum(rooms))
    assert answers == {True, False}


def test_a_queue_with_little_room_hands_out_the_same_leaves(monkeypatch):
    space = space_of(campus(0))

    def handed_out():
        queue = LeafQueue(space, space.starts, Grower(space.parts, True, StoppingRule(0, math.inf)))
        sweeps, high_usd = [], 1e6
        while queue.least_usd < math.inf:
            least_usd, high_usd = queue.least_usd, high_usd * 1.2
            batches = list(queue.up_to(high_usd, math.inf))
            bounds_usd = sorted(batches[0].joined(*batches[1:]).costs["bound_usd"].tolist())
            assert all(least_usd <= usd <= high_usd for usd in bounds_usd)
            sweeps += bounds_usd
        return sweeps

    roomy = handed_out()
    monkeypatch.setattr(growing, "MOST_WAITING_LEAVES", 20)
    monkeypatch.setattr(growing, "BATCH_STARTS", 50)
    assert handed_out() == roomy and len(roomy) > 200
