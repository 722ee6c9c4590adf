"""Designs on several campuses from the fastest to the cheapest.

Bandwidth comes in far too many sizes to list, so each point may be twice as far from the bound on
the score as the one before.
"""

from collections.abc import Iterator
from copy import copy

from fabopt.search.campuses.site_proof import SiteProof
from fabopt.search.proof import FINEST_PROBE

SLOWEST = 2.0
"""Times the bound."""


def cheaper_and_slower(proof: SiteProof, resolution: float) -> Iterator[SiteProof]:
    """After a proof that has run, each later design with that proof's bound."""
    room = max(resolution, FINEST_PROBE)
    while proof.best and 1 + room <= SLOWEST:
        faster, limit = proof.best, proof.least_score * (1 + room)
        room *= 2
        if limit > faster.score * (1 + resolution):
            looser = copy(proof)
            looser.break_tie(limit)
            if looser.best and looser.best.total_usd < faster.total_usd - 1:
                yield (proof := looser)
