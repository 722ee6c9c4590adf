"""A set of fields that no design meets together, and from which none can be left out."""

from collections.abc import Callable
from typing import NamedTuple

from fabopt.explain.probes import Finding, Prober
from fabopt.explain.restrictions import ANY_UPLINKS, Restriction
from fabopt.instance.edits import with_changes
from fabopt.instance.fabric import TierChoice
from fabopt.instance.instance import Instance

QUICK_HALLS = 4
"""With more halls, or a large cluster, a quick explanation names a field of all halls together."""


class Conflict(NamedTuple):
    """Restrictions that no design meets together."""

    members: list[Restriction]
    is_irreducible: bool
    """Whether, for each member, a design was found that meets all the others."""


def find_conflict(prober: Prober, instance: Instance, suspects: list[Restriction]) -> Conflict:
    """Lifts each restriction of an infeasible instance in turn, for good if it stays infeasible."""
    members: list[Restriction] = []
    is_irreducible = True

    def lifted(suspect: Restriction, ask: Callable[[Instance], Finding]) -> Finding:
        nonlocal instance
        # `tiers` as a whole stands only for their number, so its fields must have gone.
        blanks = TierChoice(), TierChoice(up=ANY_UPLINKS)
        is_pinned = any(tier not in blanks for tier in instance.fabric.tiers or ())
        if suspect.path == "fabric.tiers" and is_pinned:
            return Finding(None)
        variant = with_changes(instance, suspect.lifts)
        finding = ask(variant)
        instance = variant if finding.is_ruled_out else instance
        return finding

    # With all that plainly plays no part out of the way, designs are easier to find.
    whole = instance
    left = [one for one in suspects if not lifted(one, prober.glance).is_ruled_out]
    if instance is not whole and not prober.any_design(instance).is_ruled_out:
        instance, left = whole, suspects
    for suspect in left:
        finding = lifted(suspect, prober.any_design)
        is_implied = suspect.path == "fabric.tiers" and any("tiers[" in m.path for m in members)
        if finding.is_ruled_out or is_implied:
            continue
        parts, halls = [(suspect, finding)], len(suspect.lifts)
        if halls > 1 and (
            prober.is_thorough or (halls <= QUICK_HALLS and prober.is_small(instance))
        ):
            parts = [(part, lifted(part, prober.any_design)) for part in suspect.by_hall()]
        members += [part for part, found in parts if not found.is_ruled_out]
        is_irreducible &= all(found.is_decided for _, found in parts)
    return Conflict(members, is_irreducible)
