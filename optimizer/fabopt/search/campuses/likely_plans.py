"""For each outline, the plan that is likeliest to have good fabrics."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice, product

from fabopt.search.campuses.outlines import Outline, Outlines
from fabopt.search.campuses.plan_listing import PlanListing, Split, node_splits
from fabopt.search.campuses.plans import Lie, Plan
from fabopt.search.campuses.splits import in_proportion
from fabopt.stopping import StoppingRule

RANKED_OUTLINES, EVEN_SPLITS = 300, 40
FILLS = 0.25, 0.5, 0.75, 1.0
"""Of the room that an even split leaves a campus, what one made for the jobs may take."""
NEAR, NEAR_SHARE = 1.02, 0.5
"""Plans go first that are so near their outline's score, and take so much of the room at most."""
RANK_WORK, OUTLINE_WORK = 1_000, 30_000

Rank = Callable[[Outline], tuple[float, ...]]


def likely_plans(
    outlines: Outlines, limit: float, rank: Rank, stop: StoppingRule
) -> Iterator[Plan]:
    """The outlines come in batches of rising score, each in the order of their ranks."""
    listed = outlines.within(limit)
    while batch := list(islice(listed, RANKED_OUTLINES)):
        stop.count(RANK_WORK * len(batch))
        put_off = []
        for outline in sorted(batch, key=rank):
            # A plan that only just reaches the limit leaves its fabrics no time.
            near = outline.least_score + NEAR_SHARE * (limit - outline.least_score)
            if plan := _first_plan(outline, min(near, outline.least_score * NEAR), stop):
                yield plan
            else:
                put_off.append(outline)
        for share, outline in product((NEAR_SHARE, 1), put_off):
            near = outline.least_score + share * (limit - outline.least_score)
            if plan := _first_plan(outline, near, stop):
                yield plan


def _first_plan(outline: Outline, limit: float, stop: StoppingRule) -> Plan | None:
    listing = PlanListing(outline, limit, stop, is_thorough=False)
    if listing.is_empty:
        return None
    for splits in (islice(node_splits(outline, stop), EVEN_SPLITS), _fitted_splits(listing)):
        with stop.allowing(OUTLINE_WORK):
            if plan := next(chain.from_iterable(map(listing.on, splits)), None):
                return plan
        stop.check()
    return None


def _fitted_splits(listing: PlanListing) -> Iterator[Split]:
    """A few that are made for the jobs of one scenario, the least crowded first."""
    outline, sizing = listing.outline, listing.outline.sizing
    site, campuses = outline.lister.site, outline.spans.campuses
    rooms = {c: min(site.rooms(sizing.servers)[c], sizing.nodes) for c in campuses}
    even = min(sizing.nodes / sum(rooms.values()), 1)
    for fill in FILLS if outline.ways else ():
        share = (even + fill * (1 - even)) * sizing.active_nodes / sizing.nodes
        most = {campus: math.ceil(share * room) for campus, room in rooms.items()}
        for lies in islice(listing.lies(most), 1):
            for needs in _needs(outline, lies[0]):
                active = [max(needs[c], site.fewest_nodes[c], 1) for c in campuses]
                left = [max(most[c] - n, 0) for c, n in zip(campuses, active, strict=True)]
                idle = in_proportion(max(sizing.active_nodes - sum(active), 0), left)
                active = [a + b for a, b in zip(active, idle, strict=True)]
                spares = in_proportion(sizing.spare_nodes, active)
                split = tuple(a + b for a, b in zip(active, spares, strict=True))
                fits = all(n <= rooms[c] for c, n in zip(campuses, split, strict=True))
                if fits and sum(split) == sizing.nodes:
                    yield split


def _needs(outline: Outline, lie: Lie) -> Iterator[dict[int, int]]:
    """The nodes of each campus, for each way to pack the job that crosses."""
    needs = dict.fromkeys(outline.spans.campuses, 0)
    for task, (campus, nodes) in lie.whole.items():
        needs[campus] += min(nodes, outline.sizing.allotments[task])
    if (spread := lie.spread) is None:
        yield needs
        return
    for used in sorted({one.nodes for one in outline.packings(outline.ways[0].task)}):
        parts = {c: -(-used * spread.gpus(c) // spread.layout.gpus) for c in spread.shares}
        yield {campus: nodes + parts.get(campus, 0) for campus, nodes in needs.items()}
