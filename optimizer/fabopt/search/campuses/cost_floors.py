"""What the campuses' networks cost at least, found only as far as it matters."""

import math
from collections.abc import Sequence

from fabopt.instance.instance import Budget
from fabopt.search.campuses.fabrics import UNLIMITED_USD, CampusFabrics, Effort
from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.plans import node_splits, spares_of
from fabopt.search.line.next_fills import CENT
from fabopt.search.sizing import Sizing
from fabopt.solution.campuses.holding import Holding
from fabopt.stopping import StoppingRule


def allowed_usd(budget: Budget, sizing: Sizing) -> float:
    """For all networks."""
    total_usd = (budget.total_usd or math.inf) - sizing.servers_usd
    return min(min(budget.network_usd or math.inf, total_usd) + CENT / 4, UNLIMITED_USD)


def floor_by_turns_usd(
    fabrics: CampusFabrics,
    holdings: Sequence[Holding],
    slowdowns: Sequence[float],
    most_usd: float,
    effort: Effort,
) -> float:
    """Asks each campus in turn for a design within what the others' floors leave of `most_usd`."""
    pairs = list(zip(holdings, slowdowns, strict=True))
    keys = [(fabrics.twin(holding), slowdown) for holding, slowdown in pairs]
    floors_usd = [fabrics.floor_usd(*pair) for pair in pairs]
    for index, pair in enumerate(pairs):
        if (left_usd := most_usd - sum(floors_usd)) < 0:
            break
        # Campuses that are asked alike cost alike.
        own_usd = floors_usd[index] + left_usd / keys.count(keys[index])
        fabrics.ask(*pair, own_usd if most_usd < UNLIMITED_USD / 2 else math.inf, effort)
        floors_usd = [fabrics.floor_usd(*each) for each in pairs]
    return sum(floors_usd)


def floor_by_shares_usd(fabrics: CampusFabrics, bare: Sequence[Holding], usd: float) -> float:
    """Asks each campus only whether its share by nodes could do, which is soon ruled out."""
    nodes = sum(holding.nodes for holding in bare)
    for holding in bare if 0 < usd < UNLIMITED_USD / 2 else ():
        fabrics.ask(holding, math.inf, usd * holding.nodes / nodes, Effort.ANY)
    return sum(fabrics.floor_usd(holding, math.inf) for holding in bare)


def bare_holdings(fabrics: CampusFabrics, outline: Outline, split: Sequence[int]) -> list[Holding]:
    spares, servers = spares_of(outline, split), outline.sizing.servers
    return [
        fabrics.bare(Holding(campus, servers.node.name, servers.nic.name, nodes - its, its))
        for (campus, its), nodes in zip(spares.items(), split, strict=True)
    ]


def may_house(
    outlines: Outlines, fabrics: CampusFabrics, budget: Budget, stop: StoppingRule
) -> bool:
    """Whether the nodes may fit the halls and the budget at all, were there no traffic."""
    site, has_budget = outlines.site, bool(budget.network_usd or budget.total_usd)
    for sizing, spans in ((s, spans) for s in outlines.sizings for spans in site.campus_sets(s)):
        outline = Outline(outlines, sizing, spans, ())
        most_usd = allowed_usd(budget, sizing) - outline.pacing.lit(1).usd
        for split in node_splits(outline, stop):
            bare, slowdowns = bare_holdings(fabrics, outline, split), [math.inf] * len(split)
            if floor_by_shares_usd(fabrics, bare, most_usd) > most_usd:
                continue
            cheapest = (fabrics.designs(holding, math.inf)[:1] for holding in bare)
            usd = sum(own[0].evaluation.network_usd if own else math.inf for own in cheapest)
            if usd <= most_usd:
                return True
            effort = Effort.NEAR if has_budget else Effort.ANY
            if floor_by_turns_usd(fabrics, bare, slowdowns, most_usd, effort) <= most_usd:
                site.housed |= {spans.campuses: split} if has_budget else {}
                return True
            for holding in bare:
                fabrics.learn_room(holding, sizing)
    return False
