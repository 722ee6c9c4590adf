"""What the campuses' networks cost at least, found only as far as it matters."""

import math
from collections.abc import Sequence

from fabopt.instance.instance import Budget
from fabopt.instance.site import MAX_LIMIT
from fabopt.search.campuses.fabrics import UNLIMITED_USD, CampusFabrics, Effort
from fabopt.search.campuses.part_limits import Slowdowns
from fabopt.search.line.next_fills import CENT
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import Holding

Asked = Sequence[tuple[Holding, Slowdowns]]
"""Each campus, with the limits on its parts."""


def allowed_usd(budget: Budget, sizing: Sizing) -> float:
    """For all networks."""
    total_usd = (budget.total_usd or math.inf) - sizing.servers_usd
    return min(min(budget.network_usd or math.inf, total_usd) + CENT / 4, UNLIMITED_USD)


def is_unlimited(usd: float) -> bool:
    return usd > MAX_LIMIT


def floor_by_turns_usd(
    fabrics: CampusFabrics, asked: Asked, most_usd: float, effort: Effort
) -> float:
    """Asks each campus in turn for a design within what the others' floors leave of `most_usd`."""
    keys = [(fabrics.twin(holding), limits) for holding, limits in asked]
    floors_usd = [fabrics.floor_usd(*pair) for pair in asked]
    for index, pair in enumerate(asked):
        if (left_usd := most_usd - sum(floors_usd)) < 0:
            break
        # Campuses that are asked alike cost alike.
        own_usd = floors_usd[index] + left_usd / keys.count(keys[index])
        fabrics.ask(*pair, math.inf if is_unlimited(most_usd) else own_usd, effort)
        floors_usd = [fabrics.floor_usd(*each) for each in asked]
    return sum(floors_usd)


def can_afford(fabrics: CampusFabrics, asked: Asked, most_usd: float) -> bool:
    """Where each has a design: it seeks cheaper ones until they fit, or their floors do not."""
    while True:
        found_usd = [fabrics.found_usd(*pair) for pair in asked]
        floors_usd = [fabrics.floor_usd(*pair) for pair in asked]
        doubts_usd = [found - floor for found, floor in zip(found_usd, floors_usd, strict=True)]
        excess_usd, doubt_usd = sum(found_usd) - most_usd, max(doubts_usd)
        if excess_usd <= 0 or sum(floors_usd) > most_usd or doubt_usd <= 3 * CENT:
            return excess_usd <= 0
        index = doubts_usd.index(doubt_usd)
        saving_usd = min(max(excess_usd, doubt_usd / 4), doubt_usd - CENT)
        fabrics.ask(*asked[index], found_usd[index] - max(saving_usd, 2 * CENT), Effort.NEAR)
